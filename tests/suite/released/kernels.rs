//! The kernels in the stored files. Their text and their types must never change.

use cuda_rt::compile::{Bundle, KernelSource};
use cuda_rt::prelude::*;
use cuda_rt::types::Complex32;
use cuda_rt::vector::Float4;
use cuda_rt::{DeviceVariable, KernelHandle, Result, TypedKernel};

#[kernel(unsafe(trusted))]
pub fn body(amount: u32, out: &mut [u32]) {
    "out[threadIdx.x] += amount;"
}

#[kernel]
pub fn source(out: DevicePtr<u32>) {
    "__global__ void source(unsigned* out) { *out += 20; }"
}

/// Its C++ types are not exactly Rust's.
#[kernel]
pub fn respelled(from: DevicePtr<u32>, count: u64, out: DevicePtr<u32>) {
    "__global__ void respelled(const unsigned* from, size_t count, unsigned* out) {
         *out = *from * count;
     }"
}

#[kernel(file = "tests/suite/released/ops.cu", name = "ops::advance<unsigned>")]
pub fn from_file(x: DevicePtr<u32>);

#[kernels(file = "tests/suite/released/ops.cu", helpers = "__constant__ unsigned OFFSET;")]
pub mod module {
    use cuda_rt::prelude::*;

    pub static OFFSET: u32;

    #[kernel(unsafe(trusted))]
    pub fn shift(out: &mut [u32]) {
        "out[0] += OFFSET;"
    }

    #[kernel(name = "twice_{T}")]
    pub fn twice<T: DeviceCopy>(x: DevicePtr<T>);

    #[kernel(name = "ops::advance")]
    pub fn advance<T: DeviceCopy>(x: DevicePtr<T>);
}

#[derive(Clone, Copy, DeviceCopy)]
#[repr(C)]
pub struct Padded {
    pub scale: f64,
    pub count: i32,
}

#[derive(Clone, Copy, DeviceCopy)]
#[repr(C)]
pub struct Node<T> {
    pub values: [T; 2],
    pub padded: Padded,
    pub next: DevicePtr<Node<T>>,
}

#[derive(Clone, Copy, DeviceCopy)]
#[repr(u8)]
pub enum Sign {
    Plus,
    Minus,
}

#[kernel]
pub fn generated_types(node: Node<u32>, sign: Sign, out: &mut [u32]) {
    "out[0] = node.padded.count + (sign == Sign::Minus ? -node.values[1] : node.values[1]);"
}

#[kernel(unsafe(trusted))]
pub fn own_types(padded: Padded, sign: Sign, out: &mut [u32]) {
    r#"
    struct Padded { double scale; int count; };
    enum class Sign : unsigned char { Plus, Minus };
    __global__ void own_types(Padded padded, Sign sign, cuda_rt::slice<unsigned> out) {
        out[0] = padded.scale * padded.count + (sign == Sign::Plus);
    }
    "#
}

/// A definition that only the compiler sees, so that the generated one collides with it.
#[kernel(
    unsafe(trusted),
    helpers = "#define S(N) struct N { double scale; int count; };\nS(Padded)"
)]
pub fn hidden_type(padded: Padded, out: &mut [u32]) {
    "out[0] = padded.count;"
}

const BASE: i64 = -7;

#[kernel(
    unsafe(trusted),
    block = LANES,
    defines(BASE = const { BASE }, GAIN = 2.0, FAST),
    options("--use_fast_math")
)]
pub fn generic<T: DeviceCopy, const LANES: usize>(factor: T, out: &mut [u32]) {
    "if (threadIdx.x == 0) out[0] = float(factor) * GAIN * LANES * FAST + BASE;"
}

#[kernel(unsafe(trusted), launch_bounds(64, 2))]
pub fn builtin_types(
    #[grid_constant] vector: Float4,
    complex: Complex32,
    wide: u128,
    list: [u16; 3],
    out: &mut [u32],
) {
    "out[0] = vector.w + complex.imag() + unsigned(wide >> 64) + list[2];"
}

#[kernel(unsafe(trusted), defines(TIMES = 1))]
pub fn scale(out: &mut [u32]) {
    "out[0] *= TIMES;"
}

pub type OnSlice = TypedKernel<(&'static mut [u32],)>;

pub fn scale_by(times: usize) -> Result<OnSlice> {
    scale_handle().with_defines([("TIMES", times)])
}

pub fn made_at_run_time() -> Result<OnSlice> {
    let text = "#include \"sum.h\"
        __device__ unsigned extra;
        __global__ void made(cuda_rt::slice<unsigned> out) { out[0] = SUM + extra + __LINE__; }";
    KernelSource::new(text)
        .header("sum.h", "#define SUM (SIGNED + UNSIGNED + SINGLE * DOUBLE + TEXT)")
        .define("SIGNED", -3)
        .define("UNSIGNED", 10_u32)
        .define("SINGLE", 2.5_f32)
        .define("DOUBLE", 4.0)
        .define("TEXT", "(1 << 2)")
        .kernel("made")
}

pub fn extra(kernel: &OnSlice) -> DeviceVariable<u32> {
    kernel.variable("extra")
}

pub fn bundle() -> Result<Bundle> {
    const ARCHITECTURES: [&str; 2] = ["sm_80", "sm_90"];
    let made = made_at_run_time()?;
    let kernels = [
        body_handle(),
        source_handle(),
        respelled_handle(),
        from_file_handle(),
        module::shift_handle(),
        module::twice_handle::<u32>(),
        module::advance_handle::<u32>(),
        generated_types_handle(),
        own_types_handle(),
        hidden_type_handle(),
        generic_handle::<f16, 32>(),
        builtin_types_handle(),
        KernelHandle::clone(&*scale_by(5)?),
        KernelHandle::clone(&made),
    ];
    let mut bundle = Bundle::new();
    bundle.add(kernels, &ARCHITECTURES)?;
    bundle.add_variable(&extra(&made), &ARCHITECTURES)?;
    Ok(bundle)
}
