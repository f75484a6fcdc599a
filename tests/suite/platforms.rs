//! What differs between hosts, GPUs, drivers and versions of NVRTC.

use cuda_rt::compile::{Bundle, KernelSource};
use cuda_rt::prelude::*;
use cuda_rt::sim::Simulator;
use cuda_rt::sys::CUDA_ERROR_NO_BINARY_FOR_GPU;
use cuda_rt::vector::Double4;
use cuda_rt::{Device, Result};

use crate::support::{isolated, output_of, stream};

fn one() -> LaunchConfig {
    LaunchConfig::new(1, 1)
}

#[test]
fn the_limits_of_char_and_its_rust_type_follow_its_sign() -> Result<()> {
    #[kernel(unsafe(trusted))]
    fn chars(out: &mut [i32]) {
        "out[0] = CHAR_MIN; out[1] = CHAR_MAX; out[2] = (char)200;"
    }
    let stream = stream()?;
    let mut out = stream.zeros(3)?;
    chars(&stream, one(), &mut out)?;
    let host = [std::ffi::c_char::MIN, std::ffi::c_char::MAX, 200_u8 as std::ffi::c_char];
    assert_eq!(stream.download(&out)?, host.map(i32::from));

    let takes_char = KernelSource::new("__global__ void k(char c) {}").kernel::<(i8,)>("k")?;
    assert_eq!(takes_char.check("sm_80").is_ok(), host[0] != 0);
    Ok(())
}

#[test]
fn printf_takes_a_long_as_wide_as_the_hosts() -> Result<()> {
    #[kernel(unsafe(trusted))]
    fn say(value: i32) {
        r#"printf("<%ld %d %lld %d %zu>\n", (long)value, 7, (long long)value, int(sizeof(long)), sizeof(long));"#
    }
    let output = output_of(&[], || {
        let stream = stream()?;
        say(&stream, one(), -5)?;
        stream.synchronize()
    })?;
    // CUDA's `printf` has no `z`.
    let expected = format!("<-5 7 -5 {} %zu>", size_of::<std::ffi::c_long>());
    assert!(output.as_ref().is_none_or(|text| text.contains(&expected)), "{output:?}");
    Ok(())
}

#[test]
fn assembling_a_checked_kernel_prints_nothing() -> Result<()> {
    #[kernel(checked)]
    fn quiet(x: &mut [u8]) {
        "x[0] = 1;"
    }
    let uncached = [("CUDA_RT_CACHE_MAX_MB", "0")];
    let output = output_of(&uncached, || quiet_handle().image("sm_80").map(drop))?;
    assert!(output.as_ref().is_none_or(|text| !text.contains("kernel_quiet")), "{output:?}");
    Ok(())
}

#[test]
fn cudas_headers_are_found_and_its_deprecations_are_not_the_users() -> Result<()> {
    #[kernel]
    fn widen(halves: &[f16], wide: &mut [Double4]) {
        "#include <limits>\n wide[0].x = float(halves[0]) * std::numeric_limits<float>::max();"
    }
    let version = stream()?.context().device().compiler_version()?;
    let oldest = if version.major < 13 { "sm_61" } else { "sm_75" };
    assert_eq!(widen_handle().image(oldest)?.warnings(), []);
    Ok(())
}

#[test]
fn an_image_does_not_hold_the_working_directory() -> Result<()> {
    let source = KernelSource::new("__global__ void k(int* x) { *x = 1; }");
    let image = source.kernel::<(DevicePtr<i32>,)>("k")?.image("sm_90")?;
    let folder = std::env::current_dir().unwrap().display().to_string();
    let holds = |code: &[u8]| code.windows(folder.len()).any(|part| part == folder.as_bytes());
    assert!(!holds(image.cubin().unwrap()) && !holds(image.ptx().as_bytes()));
    Ok(())
}

#[kernels(source = "__device__ unsigned TOTAL;")]
mod counter {
    pub static TOTAL: u32;

    #[kernel(unsafe(trusted))]
    pub fn count() {
        "TOTAL += 1;"
    }
}

#[test]
fn after_a_refused_image_kernels_and_variables_share_the_next_best() -> Result<()> {
    isolated(&[], || {
        let mut bundle = Bundle::new();
        bundle.add([counter::count_handle()], &["sm_80"])?;
        bundle.install();
        let machine = Simulator::builder().build().unwrap();
        let stream = Device::simulated(&machine, 0)?.primary_context()?.new_stream()?;
        machine.fail_function("cuModuleLoadDataEx", CUDA_ERROR_NO_BINARY_FOR_GPU);
        counter::TOTAL.write(&stream, &4)?;
        counter::count(&stream, one())?;
        assert_eq!(counter::TOTAL.read(&stream)?, 5);
        assert_eq!(machine.calls_to("cuModuleLoadDataEx"), 2);
        Ok(())
    })
}

#[test]
fn the_drivers_refusal_is_the_error_when_no_image_is_left() -> Result<()> {
    let machine = Simulator::builder().build().unwrap();
    let stream = Device::simulated(&machine, 0)?.primary_context()?.new_stream()?;
    machine.fail_function("cuModuleLoadDataEx", CUDA_ERROR_NO_BINARY_FOR_GPU);
    let error = counter::count(&stream, one()).unwrap_err();
    assert_eq!(error.code(), Some(CUDA_ERROR_NO_BINARY_FOR_GPU), "{error}");
    Ok(())
}
