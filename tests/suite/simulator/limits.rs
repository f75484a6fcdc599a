//! What a GPU would refuse, each model's limits, and verdicts that take more than one kernel.

use cuda_rt::compile::KernelSource;
use cuda_rt::context::Limit;
use cuda_rt::prelude::*;
use cuda_rt::{Result, TypedKernel};

use super::{on, settings, simulated};

const BUDGET: u64 = 10_000_000;

/// The kernel `k(int* p)` with this body, after some declarations.
fn kernel(declarations: &str, body: &str) -> Result<TypedKernel<(DevicePtr<i32>,)>> {
    KernelSource::new(format!("{declarations}\n__global__ void k(int* p) {{ {body} }}")).kernel("k")
}

fn run(stream: &Stream, config: LaunchConfig, declarations: &str, body: &str) -> Result<Vec<i32>> {
    let mut data = stream.zeros(200)?;
    // SAFETY: whatever the kernel does wrong, the simulator stops it.
    unsafe { kernel(declarations, body)?.launch(stream, config, (&mut data,))? };
    stream.download(&data)
}

#[track_caller]
fn assert_says<T>(result: Result<T>, words: &[&str]) {
    let Err(error) = result else { panic!("no error, where one should say {words:?}") };
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{words:?} in: {error}");
}

#[test]
fn static_shared_memory_and_constants_have_a_gpus_limits() -> Result<()> {
    let stream = simulated(false, 0, BUDGET)?;
    let one = LaunchConfig::new(1, 1);
    let shared = |words| {
        let body = format!("__shared__ volatile int s[{words}]; s[*p] = 1; *p = s[0];");
        run(&stream, one, "", &body)
    };
    let constants =
        |words| run(&stream, one, &format!("__constant__ int c[{words}];"), "*p = c[*p];");
    assert_says(shared(12_289), &["49156 bytes of static shared", "dynamic"]);
    assert_says(constants(16_385), &["65540 bytes of `__constant__`"]);
    shared(12_288).and(constants(16_384)).map(drop)
}

#[test]
fn a_block_must_fit_in_the_register_file() -> Result<()> {
    const BODY: &str = r#"volatile int* v = p; int held[100];
        _Pragma("unroll") for (int i = 0; i < 100; i++) held[i] = v[i];
        _Pragma("unroll") for (int i = 0; i < 100; i++) v[100 + i] = held[99 - i];"#;
    let stream = simulated(false, 0, BUDGET)?;
    // Between 100 and 128 registers, a quarter of the file holds four warps.
    let function = kernel("", BODY)?.load(stream.context())?;
    assert_eq!(function.attributes()?.max_threads_per_block, 512);
    assert_says(run(&stream, LaunchConfig::new(1, 544), "", BODY), &["512"]);
    run(&stream, LaunchConfig::new(1, 512), "", BODY)?;

    let capped = KernelSource::new(format!("__global__ void k(int* p) {{ {BODY} }}"));
    let capped = capped.option("-maxrregcount=64").kernel::<(DevicePtr<i32>,)>("k")?;
    assert_eq!(capped.load(stream.context())?.attributes()?.max_threads_per_block, 1024);
    Ok(())
}

#[test]
fn recursion_has_the_stack_that_the_context_allows() -> Result<()> {
    const DEPTH: &str = "__device__ __noinline__ int depth(int n) {
        volatile int frame[64];
        frame[n & 63] = 1;
        return n ? depth(n - 1) + frame[n & 63] : 0;
    }";
    let with_stack = |bytes, depth| {
        let stream = simulated(false, 0, BUDGET)?;
        stream.context().set_limit(Limit::StackSize, bytes)?;
        run(&stream, LaunchConfig::new(1, 1), DEPTH, &format!("*p = depth(*p + {depth});"))
    };
    assert_eq!(with_stack(128 << 10, 200)?[0], 200);
    // An H200 gets as far, and no further.
    assert_eq!(with_stack(1 << 10, 2)?[0], 2);
    assert_says(with_stack(1 << 10, 3), &["stack overflow", "the limit is 1024"]);
    Ok(())
}

#[test]
fn each_model_has_the_programming_guides_limits() -> Result<()> {
    for (name, capability, shared_kib, blocks) in [
        ("sm_75", (7, 5), 64, [16, 1]),
        ("sm_80", (8, 0), 163, [32, 2]),
        ("sm_86", (8, 6), 99, [16, 1]),
        ("sm_89", (8, 9), 99, [24, 1]),
        ("sm_90a", (9, 0), 227, [32, 2]),
    ] {
        let stream = on(&settings().architecture(name).build().unwrap())?;
        assert_eq!(stream.context().device().compute_capability()?, capability);
        let body = "*p = __CUDA_ARCH__;";
        let with = |bytes| run(&stream, LaunchConfig::new(1, 1).shared_bytes(bytes), "", body);
        assert_eq!(with(shared_kib << 10)?[0] as u32, capability.0 * 100 + capability.1 * 10);
        assert_says(with((shared_kib << 10) + 1), &["shared"]);
        let function = kernel("", body)?.load(stream.context())?;
        for (threads, blocks) in [32, 1024].into_iter().zip(blocks) {
            let occupancy = function.occupancy(LaunchConfig::new(1, threads))?;
            assert_eq!(occupancy.blocks_per_multiprocessor, blocks, "{name}");
        }
    }
    let error = settings().architecture("sm_100").build().unwrap_err().to_string();
    assert!(error.contains("\"sm_100\"") && error.contains("sm_90a"), "{error}");
    Ok(())
}

#[test]
fn an_instruction_needs_a_model_that_has_it() -> Result<()> {
    for (instruction, lacks, has) in [
        ("redux.sync.add.s32 %0, %0, 1;", "sm_75", "sm_80"),
        ("{ .reg .b16 h; cvt.rn.satfinite.e4m3x2.f16x2 h, %0; }", "sm_86", "sm_89"),
        ("add.bf16x2 %0, %0, %0;", "sm_89", "sm_90"),
    ] {
        let body = format!("asm volatile(\"{instruction}\" : \"+r\"(*p));");
        let on = |name| {
            run(
                &on(&settings().architecture(name).build().unwrap())?,
                LaunchConfig::new(1, 1),
                "",
                &body,
            )
        };
        assert_says(on(lacks), &[&format!("needs {has}"), "CUDA_RT_SIM_ARCH"]);
        on(has)?;
    }
    let hopper = on(&settings().architecture("sm_90").build().unwrap())?;
    let body = "asm volatile(\"setmaxnreg.dec.sync.aligned.u32 40;\");";
    assert_says(run(&hopper, LaunchConfig::new(1, 128), "", body), &["-arch=sm_90a"]);
    Ok(())
}

#[test]
fn a_fault_in_a_later_kernel_points_back_at_fresh_memory() -> Result<()> {
    let scale = kernel("", "float* f = (float*)p; f[32 + threadIdx.x] = f[threadIdx.x] * 2;")?;
    // Among NaNs, every thread takes itself for the largest.
    let pick = kernel(
        "",
        "__shared__ int best; float* f = (float*)p + 32;
         if (!(f[threadIdx.x] < f[0])) best = threadIdx.x;
         __syncthreads(); p[64] = best;",
    )?;
    let report = |strict| -> Result<()> {
        let stream = simulated(strict, 0, BUDGET)?;
        let mut data = stream.alloc(65)?;
        for kernel in [&scale, &pick] {
            // SAFETY: the kernels keep within 65 elements.
            unsafe { kernel.launch(&stream, LaunchConfig::new(1, 32), (&mut data,))? };
        }
        stream.synchronize()
    };
    assert_says(report(false), &["data race", "pattern of fresh memory", "CUDA_RT_SIM_STRICT=1"]);
    assert_says(report(true), &["read of unwritten memory", "offset 0 of"]);
    Ok(())
}

#[test]
fn a_view_binds_a_kernel_only_if_it_has_no_other_pointer_to_the_buffer() -> Result<()> {
    #[kernel]
    fn reach(view: DevicePtr<i32>, raw: DevicePtr<i32>, table: &[u64], way: i32) {
        "(way == 0 ? view : way == 1 ? raw : (int*)table[0])[-1] = 1;"
    }
    let outcome = |way| {
        let stream = simulated(true, 0, BUDGET)?;
        let mut data = stream.zeros::<i32>(8)?;
        let other = stream.zeros::<i32>(1)?;
        let inside = data.slice(2..).ptr();
        let table = stream.upload(&[inside.address()])?;
        let raw = if way == 1 { inside } else { other.ptr() };
        let one = LaunchConfig::new(1, 1);
        // SAFETY: each way writes within `data`.
        unsafe { reach(&stream, one, &mut data.slice_mut(4..), raw, &table, way)? };
        stream.synchronize()
    };
    assert_says(outcome(0), &["offset -4 of the argument `view`, a view of 16 bytes"]);
    outcome(1).and(outcome(2))
}

#[test]
fn a_download_may_have_padding_but_no_unwritten_element() -> Result<()> {
    #[derive(Clone, Copy, DeviceCopy)]
    #[repr(C)]
    struct Tagged {
        tag: u8,
        value: f64,
    }
    #[kernel]
    fn fill(out: &mut [Tagged]) {
        "out[threadIdx.x].tag = 1; out[threadIdx.x].value = 2;"
    }
    let stream = simulated(true, 0, BUDGET)?;
    let mut data = stream.alloc::<Tagged>(4)?;
    // SAFETY: there is an element for each thread.
    unsafe { fill(&stream, LaunchConfig::new(1, 3), &mut data)? };
    assert!(stream.download(&data.slice(..3))?.iter().all(|it| (it.tag, it.value) == (1, 2.0)));
    assert_says(stream.download(&data), &["download of unwritten memory: offset 48"]);
    Ok(())
}
