//! The simulator: it loads PTX and runs its first kernel, and may refuse either.

#![no_main]

use std::ffi::{CString, c_void};
use std::ptr::null_mut;

use cuda_rt::sim::Simulator;
use cuda_rt::{Device, Result};
use cuda_rt_sys::driver::CUfunction;

/// No launch has more, in all its parameters together.
const PARAMETER_BYTES: usize = 32 << 10;

fn run(ptx: &[u8]) -> Result<()> {
    let settings = Simulator::builder().seed(0).strict(ptx.len().is_multiple_of(2));
    let simulator = settings.memory_limit(16 << 20).instruction_budget(2000).build().unwrap();
    let context = Device::simulated(&simulator, 0)?.primary_context()?;
    let module = context.load_ptx(ptx)?;
    let Some(name) = module.kernel_names()?.into_iter().next() else { return Ok(()) };
    let stream = context.new_stream()?;
    let name = CString::new(name).unwrap();
    let data = stream.zeros::<u64>(4096)?;

    // Read as a pointer, a slice or a count, this lets a kernel get some way.
    let mut value = vec![64_u64; PARAMETER_BYTES / 8];
    value[0] = data.ptr().address();
    let mut values = vec![value.as_mut_ptr().cast::<c_void>(); ptx.len()];
    let driver = simulator.driver();
    let mut kernel = CUfunction::default();
    // SAFETY: there are more and larger arguments than parameters, and the simulator checks what
    // the kernel does with them.
    let _ = context.while_current(|| unsafe {
        driver.cuModuleGetFunction(&mut kernel, module.as_raw(), name.as_ptr())?;
        let stream = stream.as_raw();
        let values = values.as_mut_ptr();
        driver.cuLaunchKernel(kernel, 2, 1, 1, 64, 1, 1, 1024, stream, values, null_mut())
    })?;
    context.synchronize()
}

libfuzzer_sys::fuzz_target!(|ptx: &[u8]| drop(run(ptx)));
