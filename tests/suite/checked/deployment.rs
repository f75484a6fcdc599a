//! Checked kernels in bundles and in the cache.

use std::{env, fs};

use cuda_rt::Result;
use cuda_rt::compile::{Bundle, Provenance};
use cuda_rt::prelude::*;

use super::{assert_caught, assert_fails, threads};
use crate::support::{child, expect_pass, is_child, stream};

/// Declares a kernel `fill` that differs from the others only in its options.
macro_rules! fill {
    ($module:ident, $($options:tt)*) => {
        mod $module {
            #[cuda_rt::kernel($($options)*)]
            pub fn fill<T: cuda_rt::DeviceCopy>(value: T, out: &mut [T]) {
                "out.data()[threadIdx.x] = value;"
            }
        }
    };
}
fill!(checked, checked);
fill!(unchecked,);

#[kernels(source = "__constant__ int BASE;", checked)]
mod library {
    pub static BASE: i32;

    pub fn offset(out: &mut [i32]) {
        "out[threadIdx.x] += BASE;"
    }

    pub fn allocate(out: &mut [u64]) {
        "out[0] = (size_t)malloc(8);"
    }
}

fn arch() -> Result<String> {
    let (major, minor) = Context::auto()?.device().compute_capability()?;
    Ok(format!("sm_{major}{minor}"))
}

#[test]
fn a_bundle_keeps_guards_reports_and_refusals_and_has_no_stand_in_for_them() -> Result<()> {
    if !is_child() {
        let kernels = [
            checked::fill_handle::<i32>(),
            unchecked::fill_handle::<u8>(),
            library::offset_handle(),
        ];
        let mut bundle = Bundle::new();
        bundle.add(kernels, &[&arch()?])?;
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("checked.bundle");
        bundle.save(&path)?;
        expect_pass(child().env("BUNDLE", path).env("CUDA_RT_NVRTC", "none").spawn());
        return Ok(());
    }
    Bundle::load(env::var_os("BUNDLE").unwrap())?.install();
    let stream = stream()?;
    let mut out = stream.zeros(3)?;
    checked::fill::<i32>(&stream, threads(3), 4, &mut out.slice_mut(..2))?;
    assert_caught(stream.synchronize(), &["`fill<i32>`", "`out`", "deployment.rs:"]);
    library::BASE.write(&stream, &10)?;
    library::offset(&stream, threads(3), &mut out)?;
    assert_eq!(stream.download(&out)?, [14, 14, 10]);

    let context = stream.context();
    assert_fails(library::allocate_handle().load(context), &["cannot be checked"]);
    assert_fails(checked::fill_handle::<u8>().load(context), &["Build the bundle again"]);
    assert_fails(unchecked::fill_handle::<i32>().load(context), &["Build the bundle again"]);
    Ok(())
}

#[test]
fn a_second_process_runs_neither_the_compiler_nor_the_assembler() -> Result<()> {
    if is_child() {
        let image = checked::fill_handle::<f32>().image("sm_80")?;
        assert!(image.cubin().is_some());
        if env::var_os("WARM").is_some() {
            assert_eq!(image.provenance(), Provenance::Cache);
            let libraries = fs::read_to_string("/proc/self/maps").unwrap_or_default();
            assert!(!libraries.contains("libnvrtc") && !libraries.contains("libnvJitLink"));
        }
        return Ok(());
    }
    let cache = tempfile::tempdir().unwrap();
    expect_pass(child().env("CUDA_RT_CACHE_DIR", cache.path()).spawn());
    expect_pass(child().env("CUDA_RT_CACHE_DIR", cache.path()).env("WARM", "1").spawn());
    Ok(())
}
