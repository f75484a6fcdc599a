//! The same for what came after sm_80, with answers of its own in `hopper.txt`.

use cuda_rt::compile::KernelSource;
use cuda_rt::memory::PitchedLayout;
use cuda_rt::prelude::*;
use cuda_rt::sim::Simulator;
use cuda_rt::tensor_map::{Swizzle, TensorElement, TensorLayout, TensorMap, TensorMapMut};
use cuda_rt::texture::{ArrayOptions, Filter, Sampling, Surface, Texture};
use cuda_rt::{Device, Result};

use super::program::{Form, Program};
use super::record::Answers;
use super::values::mix;
use super::{Outcomes, compare_with_gpu, compare_with_record, outcomes_of};

const SOURCE: &str = include_str!("hopper.cu");
const ROUND: &str = "(.rn|.rz|.rm|.rp)";
const RELATIONS: &str = "(eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu|num|nan)";

macro_rules! groups {
    ($($name:ident),*) => {
        const GROUPS: &[fn(&Context) -> Result<Outcomes>] = &[$($name),*];

        mod the_simulator_gives_the_recorded_answers {$(
            #[test]
            fn $name() {
                super::compare_with_record(&super::recorded(), super::$name(&super::simulated()));
            }
        )*}
    };
}

groups!(instructions, group_products, tensor_copies, clusters, layers_and_cubes);

fn recorded() -> Answers {
    Answers::parse(include_str!("hopper.txt"))
}

fn simulated() -> Context {
    let simulator = Simulator::builder().architecture("sm_90a").build().unwrap();
    Device::simulated(&simulator, 0).unwrap().primary_context().unwrap()
}

#[test]
#[ignore = "needs an H100 or an H200"]
fn the_simulator_agrees_with_the_gpu() {
    compare_with_gpu("hopper.txt", GROUPS, simulated);
}

fn outcome(name: String, words: impl IntoIterator<Item = u32>) -> (Form, Vec<u64>) {
    (Form::named(name), words.into_iter().map(u64::from).collect())
}

fn noise(count: u64) -> impl Iterator<Item = u32> {
    (0..count).map(|index| mix(index) as u32)
}

fn instructions(context: &Context) -> Result<Outcomes> {
    outcomes_of(context, &Program::new(forms))
}

fn forms(p: &mut Program) {
    p.exact("bf16 bf16x2", "(add|sub|mul)(|.rn).$T >$T, <$T, <$T");
    p.exact("f16 f16x2 bf16 bf16x2 f32", "(min|max)(|.NaN).xorsign.abs.$T >$T, <$T, <$T");
    p.exact("bf16", &format!("setp.{RELATIONS}.$T >pred, <$T, <$T"));
    p.exact("bf16x2", &format!("setp.{RELATIONS}.$T >pred|>pred, <$T, <$T"));
    p.exact("bf16x2", "set.(lt|neu).($T|u32).$T >b32, <$T, <$T");
    p.exact("bf16", "set.(lt|neu).(u32.$T >b32|u16.$T >b16), <$T, <$T");
    p.exact("f16 f32 s32", "set.lt.bf16.$T >bf16, <$T, <$T");
    p.within(2, 0.0, "bf16 bf16x2", "ex2.approx.ftz.$T >$T, <$T");
    p.within(1, (-8_f64).exp2(), "bf16 bf16x2", "tanh.approx.$T >$T, <$T");

    let integers = "u16 u32 u64 s16 s32 s64";
    p.exact(&format!("{integers} f16 f32 f64"), &format!("cvt{ROUND}.bf16.$T >bf16, <$T"));
    p.exact(&format!("{integers} bf16"), "cvt(.rni|.rzi|.rmi|.rpi).$T.bf16 >$T, <bf16");
    p.exact("", "cvt(.f64.bf16 >f64|.ftz.f32.bf16 >f32|.rn.f16.bf16 >f16), <bf16");
    p.exact("tf32", "cvt(.rn|.rz)(|.relu).$T.f32 >$T, <f32");
    p.exact(
        "",
        "cvt.rn.satfinite(|.relu).(e4m3x2|e5m2x2).(f32 >b16, <f32, <f32|f16x2 >b16, <f16x2)",
    );
    p.exact("", "cvt.rn(|.relu).f16x2.(e4m3x2|e5m2x2) >f16x2, <b16");

    for space in ["global", "shared"] {
        let slot = format!("[<{space}_slot]");
        let update = format!("atom.{space}.add.noftz.$T >$T, {slot}, <$T");
        p.exact(
            "bf16 bf16x2",
            &format!("st.{space}.$B {slot}, <$T; {update}; ld.{space}.$B >$T, {slot}"),
        );
    }
    p.exact("", "elect.sync >b32|>pred, -1");
    for n in [1, 2, 4] {
        let steps = [
            "st.shared.v2.b64 [<shared_slot], <b64*2",
            &format!(
                "stmatrix.sync.aligned.m8n8.x{n}(|.trans).shared.b16 [<shared_slot], <bytes*{n}"
            ),
            "ld.shared.v2.b64 >b64*2, [<shared_slot]",
        ];
        p.exact("", &steps.join("; bar.warp.sync -1; "));
    }
    // Whole `f16`s are pairs of bytes that are zero, or powers of two, in either 8-bit format.
    let mma = "mma.sync.aligned.m16n8k32.row.col.f32.(e4m3|e5m2).(e4m3|e5m2).f32";
    p.exact("", &format!("{mma} >f32*4, <whole_f16x2*4, <whole_f16x2*2, <whole_f32*4"));
}

/// Each with the bits of 0, 1, 2, -1 and -2, which make every sum exact.
const FACTORS: [(&str, usize, [u32; 5]); 6] = [
    ("f16", 16, [0, 0x3c00, 0x4000, 0xbc00, 0xc000]),
    ("bf16", 16, [0, 0x3f80, 0x4000, 0xbf80, 0xc000]),
    ("tf32", 32, [0, 0x3f80_0000, 0x4000_0000, 0xbf80_0000, 0xc000_0000]),
    ("e4m3", 8, [0, 0x38, 0x40, 0xb8, 0xc0]),
    ("e5m2", 8, [0, 0x3c, 0x40, 0xbc, 0xc0]),
    ("s8", 8, [0, 1, 2, 0xff, 0xfe]),
];

/// The shape and types, the registers of the sums, whether A is in registers, and the last operands.
const PRODUCTS: [(&str, usize, bool, &str); 13] = [
    ("m64n24k16.f32.f16.f16", 12, false, ", 1, 1, 0, 0"),
    ("m64n72k16.f32.f16.f16", 36, false, ", -1, 1, 1, 1"),
    ("m64n8k16.f32.bf16.bf16", 4, false, ", -1, -1, 1, 0"),
    ("m64n72k16.f32.bf16.bf16", 36, true, ", 1, -1, 1"),
    ("m64n32k16.f16.f16.f16", 8, false, ", 1, 1, 0, 1"),
    ("m64n16k8.f32.tf32.tf32", 8, false, ", 1, 1"),
    ("m64n16k8.f32.tf32.tf32", 8, true, ", -1, 1"),
    ("m64n16k32.f32.e4m3.e4m3", 8, false, ", 1, 1"),
    ("m64n16k32.f32.e4m3.e5m2", 8, true, ", 1, -1"),
    ("m64n16k32.f16.e5m2.e5m2", 4, false, ", 1, 1"),
    ("m64n24k32.s32.s8.s8", 12, false, ""),
    ("m64n8k32.s32.s8.u8", 4, true, ""),
    ("m64n8k32.satfinite.s32.u8.s8", 4, false, ""),
];

fn group_products(context: &Context) -> Result<Outcomes> {
    let texts = PRODUCTS.map(|(name, registers, is_held, options)| {
        let sums: Vec<_> = (0..registers).map(|register| format!("%{register}")).collect();
        let a = if is_held { "{%36, %37, %38, %39}" } else { "%40" };
        format!("{name} {{{}}}, {a}, %41, keep{options}", sums.join(", "))
    });
    let kernels =
        texts.iter().enumerate().map(|(index, text)| format!("PRODUCT(p{index}, \"{text}\")\n"));
    let source = KernelSource::new(SOURCE.to_owned() + &kernels.collect::<String>());
    type Params = (DeviceConstPtr<u32>, DevicePtr<u32>, u64);
    let image = source.option("-arch=sm_90a").kernel::<Params>("p0")?.image("sm_90a")?;
    let module = context.load_ptx(image.ptx())?;
    let stream = context.new_stream()?;
    let mut outcomes = Vec::new();
    for (index, text) in texts.iter().enumerate() {
        let kernel = module.kernel::<Params>(&format!("p{index}"))?;
        let types: Vec<_> = PRODUCTS[index].0.split('.').collect();
        let factor = FACTORS.into_iter().find(|(ty, ..)| types[types.len() - 2..].contains(ty));
        let (_, bits, values) = factor.unwrap();
        let word = |seed: u32| {
            (0..32).step_by(bits).map(|at| values[(seed >> at) as usize % 5] << at).sum()
        };
        let input = stream.upload(&noise(10240).map(word).collect::<Vec<u32>>())?;
        // The swizzle, and where the matrix starts: within a wide one, also part of the way in.
        for (swizzle, start) in [(0, 48), (1, 0), (1, 32), (2, 0), (3, 0)] {
            if start == 32 && text.contains("k16") && !text.ends_with("0, 0") {
                continue;
            }
            let layout = swizzle << 62 | (1024 / 16) << 32 | (3072 / 16) << 16 | (start / 16);
            let mut out = stream.zeros::<u32>(36 * 128)?;
            // SAFETY: the buffers have the sizes that the kernel addresses.
            unsafe {
                kernel.launch(&stream, LaunchConfig::new(1, 128), (&input, &mut out, layout))?
            };
            outcomes.push(outcome(format!("wgmma {text} in {layout:#x}"), stream.download(&out)?));
        }
    }
    Ok(outcomes)
}

/// What is done with a box after it was loaded.
#[derive(Clone, Copy, Debug)]
enum Then {
    Nothing,
    Store,
    Add,
    StoreOnes,
    AddOnes,
}

/// Moves boxes of a tensor of `T`.
struct Boxes<T: TensorElement> {
    stream: Stream,
    values: Vec<T>,
    bits: fn(T) -> u32,
    outcomes: Outcomes,
}

impl<T: TensorElement> Boxes<T> {
    fn new(context: &Context, value: fn(u16) -> T, bits: fn(T) -> u32) -> Result<Self> {
        let values = (1..=8192).map(value).collect();
        Ok(Self { stream: context.new_stream()?, values, bits, outcomes: Vec::new() })
    }

    /// The box has `elements`, and goes `skip` bytes into shared memory.
    fn run<const RANK: usize>(
        &mut self,
        name: &str,
        layout: TensorLayout<RANK>,
        corner: [i32; RANK],
        [elements, skip]: [usize; 2],
        then: Then,
    ) -> Result<()> {
        type Params<T> = (TensorMap<T>, TensorMapMut<T>, DeviceConstPtr<i32>, DevicePtr<u32>);
        let stream = &self.stream;
        let kernel = KernelSource::new(SOURCE).kernel::<Params<T>>("boxes")?;
        let source = stream.upload(&self.values)?;
        let mut target = stream.upload(&self.values.iter().copied().rev().collect::<Vec<_>>())?;
        let from = stream.context().tensor_map(&source, layout)?;
        let to = stream.context().tensor_map_mut(&mut target, layout)?;
        let mut numbers =
            [0, 0, 0, 0, 0, RANK, elements * size_of::<T>(), skip, then as usize].map(|n| n as i32);
        numbers[..RANK].copy_from_slice(&corner);
        let numbers = stream.upload(&numbers)?;
        let mut out = stream.zeros::<u32>(2049)?;
        // SAFETY: the buffers have the sizes that the kernel addresses, and the box fits.
        unsafe {
            kernel.launch(stream, LaunchConfig::new(1, 1), (&from, &to, &numbers, &mut out))?
        };
        let stored = stream.download(&target)?.into_iter().map(self.bits);
        let name = format!("{name} of {} bytes at {corner:?}, {then:?}", size_of::<T>());
        self.outcomes.push(outcome(name, stream.download(&out)?.into_iter().chain(stored)));
        Ok(())
    }
}

fn tensor_copies(context: &Context) -> Result<Outcomes> {
    use Then::*;
    let mut b = Boxes::new(context, |n| f16::from_bits(0x3000 + n), |it| it.to_bits().into())?;
    let matrix = |tile| TensorLayout::new([99, 40], tile).strides([1, 104]);
    b.run("a line", TensorLayout::new([1001], [64]), [960], [64, 0], Store)?;
    b.run("a box", matrix([24, 5]), [8, 3], [120, 128], Add)?;
    b.run("a box over the end", matrix([24, 5]), [88, 37], [120, 0], Store)?;
    b.run("a box over the end", matrix([24, 5]), [88, 37], [120, 0], StoreOnes)?;
    b.run("a box over the end", matrix([24, 5]), [88, 37], [120, 0], AddOnes)?;
    b.run("a box over the start", matrix([24, 5]), [-8, -2], [120, 0], Nothing)?;
    b.run("NaNs", matrix([24, 5]).nan_fill(true), [88, 37], [120, 0], Nothing)?;
    b.run("every third row", matrix([16, 10]).steps([1, 3]), [16, 32], [64, 0], Store)?;
    for (swizzle, width) in
        [(Swizzle::Bytes32, 16), (Swizzle::Bytes64, 32), (Swizzle::Bytes128, 64)]
    {
        let name = format!("{swizzle:?}");
        b.run(&name, matrix([width, 20]).swizzle(swizzle), [48, 25], [width * 20, 0], Store)?;
        b.run(&name, matrix([width, 9]).swizzle(swizzle), [0, 0], [width * 9, 384], Nothing)?;
        b.run(&name, matrix([width / 2, 12]).swizzle(swizzle), [8, 1], [width * 6, 0], Store)?;
    }
    let mut w = Boxes::new(context, f32::from, f32::to_bits)?;
    w.run(
        "NaNs",
        TensorLayout::new([12, 5, 7], [8, 2, 3]).nan_fill(true),
        [8, 4, 2],
        [48, 0],
        Nothing,
    )?;
    w.run(
        "a block",
        TensorLayout::new([8, 3, 4, 5, 6], [4, 2, 3, 2, 2]),
        [4, 2, 0, 1, 5],
        [96, 0],
        Add,
    )?;
    Ok(b.outcomes.into_iter().chain(w.outcomes).collect())
}

fn clusters(context: &Context) -> Result<Outcomes> {
    let kernel =
        KernelSource::new(SOURCE).kernel::<(DeviceConstPtr<u32>, DevicePtr<u32>)>("clusters")?;
    let stream = context.new_stream()?;
    let input = stream.upload(&noise(512).collect::<Vec<_>>())?;
    let mut out = stream.zeros::<u32>(16 * 256)?;
    // SAFETY: the buffers have the sizes that the kernel addresses.
    unsafe { kernel.launch(&stream, LaunchConfig::new((4, 2, 2), 32), (&input, &mut out))? };
    let sent = send(context, true)?;
    Ok(vec![outcome("clusters".into(), stream.download(&out)?), outcome("st.async".into(), sent)])
}

fn send(context: &Context, waits: bool) -> Result<Vec<u32>> {
    type Params = (DeviceConstPtr<u32>, DevicePtr<u32>, bool);
    let kernel = KernelSource::new(SOURCE).kernel::<Params>("sends")?;
    let stream = context.new_stream()?;
    let input = stream.upload(&noise(512).collect::<Vec<_>>())?;
    let mut out = stream.zeros::<u32>(2 * 256)?;
    // SAFETY: the buffers have the sizes that the kernel addresses.
    unsafe { kernel.launch(&stream, LaunchConfig::new(2, 32), (&input, &mut out, waits))? };
    stream.download(&out)
}

#[test]
fn a_value_that_another_block_sends_must_be_waited_for() {
    let report = send(&simulated(), false).unwrap_err().to_string();
    assert!(report.contains("data race") && report.contains("`inbox`"), "{report}");
}

/// Each thread has one of 512 directions, whose parts are odd numbers from -7 to 7. So many are on
/// an edge of a cube, and none on the edge of one of its 4 x 4 texels.
#[kernel(block = 512)]
fn sample(
    layers: Texture<f32, 3>,
    blended: Texture<f32, 3>,
    cube: Texture<f32, 3>,
    cubes: Texture<f32, 3>,
    surface: Surface<f32, 3>,
    out: &mut [f32],
) {
    r#"
    int t = threadIdx.x;
    float x = t % 8 * 2 - 7, y = t / 8 % 8 * 2 - 7, z = t / 64 * 2 - 7;
    out[t] = tex2DLayered<float>(layers, x / 2 + 1, y / 2 + 1, t / 32);
    out[512 + t] = tex2DLayered<float>(blended, x / 4 + 2, y / 4 + 1, t / 64);
    out[1024 + t] = texCubemap<float>(cube, x, y, z);
    out[1536 + t] = texCubemapLayered<float>(cubes, x, y, z, t % 3);
    out[2048 + t] = surf2DLayeredread<float>(surface, t % 4 * 4, t / 4 % 4, t / 16 % 12);
    "#
}

fn layers_and_cubes(context: &Context) -> Result<Outcomes> {
    let stream = context.new_stream()?;
    let numbers = stream.upload(&(0..192_u8).map(f32::from).collect::<Vec<_>>())?;
    let planes = |options, depth| -> Result<_> {
        let mut array = context.alloc_array_with([4, 4, depth], options)?;
        stream.copy_to_array(
            &numbers,
            PitchedLayout::planes(4, 4),
            &mut array,
            [0; 3],
            [4, 4, depth],
        )?;
        Ok(array)
    };
    let layered = ArrayOptions::new().layered(true);
    let plain = Sampling::new();
    let layers = planes(layered, 12)?.texture(plain)?;
    let blended = planes(layered, 12)?.texture(plain.filter(Filter::Linear))?;
    let cube = planes(ArrayOptions::new().cubemap(true), 6)?.texture(plain)?;
    let cubes = planes(layered.cubemap(true), 12)?.texture(plain)?;
    let surface = planes(layered.surface(true), 12)?.surface()?;
    let mut out = stream.zeros(5 * 512)?;
    // SAFETY: the kernel only reads the surface, and within it.
    unsafe {
        sample(
            &stream,
            LaunchConfig::new(1, 512),
            &layers,
            &blended,
            &cube,
            &cubes,
            &surface,
            &mut out,
        )?
    };
    let out = stream.download(&out)?;
    let names = ["layers", "blended layers", "a cube", "cubes", "a layered surface"];
    let rows = names.into_iter().zip(out.chunks(512));
    Ok(rows.map(|(name, row)| outcome(name.into(), row.iter().map(|it| it.to_bits()))).collect())
}
