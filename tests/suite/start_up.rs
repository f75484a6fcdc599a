//! What `Context::auto` does on a machine without a working GPU, or with a bad setting.

use cuda_rt::prelude::*;
use cuda_rt::{ErrorKind, Result};

use crate::support::{assert_refused, isolated, output_of};

const NO_GPU: (&str, &str) = ("CUDA_VISIBLE_DEVICES", "-1");

fn round_trip() -> Result<()> {
    let first = Context::auto()?;
    let second = Context::auto()?;
    let data = first.new_stream()?.upload(&[1, 2])?;
    assert_eq!(second.new_stream()?.download(&data)?, [1, 2]);
    Ok(())
}

#[test]
fn without_a_gpu_one_line_announces_the_simulator() -> Result<()> {
    if let Some(text) = output_of(&[NO_GPU, ("CUDA_RT_DEVICE", "")], round_trip)? {
        let ours: Vec<_> = text.lines().filter(|line| line.contains("cuda-rt")).collect();
        assert!(matches!(ours[..], [line] if line.contains("simulator")), "{text}");
    }
    Ok(())
}

#[test]
fn a_simulator_that_was_asked_for_is_not_announced() -> Result<()> {
    if let Some(text) = output_of(&[("CUDA_RT_DEVICE", " Sim ")], round_trip)? {
        assert!(!text.contains("cuda-rt"), "{text}");
    }
    Ok(())
}

#[test]
fn a_gpu_that_was_asked_for_is_never_simulated() -> Result<()> {
    isolated(&[NO_GPU, ("CUDA_RT_DEVICE", "0")], || {
        let error = Context::auto().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NoDevice, "{error}");
        let remedies = ["install one for CUDA 12.0", "CUDA_VISIBLE_DEVICES is \"-1\""];
        assert!(remedies.iter().any(|words| error.to_string().contains(words)), "{error}");
        Ok(())
    })
}

#[test]
fn a_bad_setting_is_named_with_its_value() -> Result<()> {
    isolated(&[("CUDA_RT_DEVICE", "cuda:0")], || {
        assert_refused(Context::auto(), &["CUDA_RT_DEVICE is `cuda:0`", "`sim`"]);
        Ok(())
    })
}

/// Checks the error in a process that finds `library` in place of the driver.
#[cfg(target_os = "linux")]
fn with_driver(library: Vec<u8>, check: fn(cuda_rt::Error)) -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("libcuda.so.1"), library).unwrap();
    let variables = [("LD_LIBRARY_PATH", folder.path().to_str().unwrap()), ("CUDA_RT_DEVICE", "")];
    isolated(&variables, || {
        check(Context::auto().unwrap_err());
        Ok(())
    })
}

#[test]
#[cfg(target_os = "linux")]
fn a_damaged_driver_is_an_error_and_not_a_reason_to_simulate() -> Result<()> {
    with_driver(Vec::new(), |error| {
        assert_eq!(error.kind(), ErrorKind::Driver, "{error}");
        assert!(error.to_string().contains("reinstall the driver"), "{error}");
    })
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs the CUDA toolkit in /usr/local/cuda"]
fn the_toolkits_stub_is_recognised() -> Result<()> {
    with_driver(std::fs::read("/usr/local/cuda/lib64/stubs/libcuda.so").unwrap(), |error| {
        assert_eq!((error.kind(), error.code()), (ErrorKind::Driver, Some(34)), "{error}");
        assert!(error.to_string().contains("`stubs` folder"), "{error}");
    })
}
