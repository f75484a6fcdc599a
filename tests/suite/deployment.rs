//! Warm-up, bundles and inspection.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::{env, fs};

use cuda_rt::compile::{Bundle, KernelSource, Provenance};
use cuda_rt::prelude::*;
use cuda_rt::tune::Tuner;
use cuda_rt::{ErrorKind, KernelHandle, Result, TypedKernel};

use crate::support::{child, expect_pass, is_child, output_of};

#[kernel(unsafe(trusted))]
fn store<const N: u32>(out: &mut [u32]) {
    "out[0] = N;"
}

#[kernels(source = r#"
    __constant__ unsigned OFFSET;
    extern "C" __global__ void twice_u32(unsigned* x) { *x = *x * 2; }
    extern "C" __global__ void twice_f32(float* x) { *x = *x * 2; }
"#)]
mod library {
    use cuda_rt::prelude::*;

    pub static OFFSET: u32;

    #[kernel(unsafe(trusted))]
    pub fn shift(out: &mut [u32]) {
        "out[0] += OFFSET;"
    }

    #[kernel(name = "twice_{T}")]
    pub fn twice<T: DeviceCopy>(x: DevicePtr<T>);
}

type Generated = TypedKernel<(DevicePtr<u32>,)>;

fn generated(statement: &str) -> Generated {
    let text = format!(
        "__device__ unsigned step; __global__ void generated(unsigned* x) {{ {statement} }}"
    );
    KernelSource::new(text).kernel("generated").unwrap()
}

fn handle(kernel: &Generated) -> KernelHandle {
    KernelHandle::clone(kernel)
}

/// The device's own, which gives a GPU a cubin.
fn arch() -> String {
    let (major, minor) = Context::auto().unwrap().device().compute_capability().unwrap();
    format!("sm_{major}{minor}")
}

#[test]
fn a_warm_up_reports_each_kernel_and_goes_on_after_a_failure() -> Result<()> {
    let (report, reports) = mpsc::channel();
    let kernels = [handle(&generated("oops;")), store_handle::<1>(), store_handle::<2>()];
    let warm_up = Context::auto()?.warm_up(kernels, move |step| {
        report.send(((step.done, step.total), (step.kernel.name(), step.error.is_some()))).unwrap();
    })?;
    assert!(warm_up.wait().unwrap_err().to_string().contains("\"oops\" is undefined"));

    let (counts, mut outcomes): (Vec<_>, Vec<_>) = reports.iter().unzip();
    outcomes.sort();
    assert_eq!(counts, [(1, 3), (2, 3), (3, 3)]);
    assert_eq!(
        outcomes,
        [("generated".into(), true), ("store<1>".into(), false), ("store<2>".into(), false)]
    );
    Context::auto()?.warm_up([], |_| panic!("there is nothing to report"))?.wait()
}

#[test]
fn launches_do_not_wait_for_a_warm_up() -> Result<()> {
    let stream = Context::auto()?.new_stream()?;
    let (open, gate) = mpsc::channel::<()>();
    let kernels = std::iter::repeat_n(store_handle::<1>(), 20).chain([store_handle::<3>()]);
    let warm_up = stream.context().warm_up(kernels, move |_| gate.recv().unwrap_or_default())?;
    let open = open; // Dropped before the warm-up, should an assertion fail.

    let mut out = stream.zeros(1)?;
    store::<3>(&stream, LaunchConfig::new(1, 1), &mut out)?;
    assert_eq!(stream.download(&out)?, [3]);
    assert!(!warm_up.is_finished());
    drop(open);
    warm_up.wait()
}

#[test]
fn a_bundle_runs_in_a_process_without_nvrtc() -> Result<()> {
    if is_child() {
        return run_from_bundle();
    }
    let arch = arch();
    let kernel = generated("*x += step;");
    // What this process has compiled already must get into the bundle all the same.
    library::shift_handle().check(&arch)?;
    kernel.check(&arch)?;

    let mut bundle = Bundle::new();
    let kernels = [
        store_handle::<1>(),
        library::shift_handle(),
        library::twice_handle::<u32>(),
        handle(&kernel),
    ];
    bundle.add(kernels, &[&arch])?;
    bundle.add_variable(&kernel.variable::<u32>("step"), &[&arch])?;
    let folder = tempfile::tempdir().unwrap();
    bundle.save(folder.path().join("mes noyaux é.bundle"))?;

    let path = folder.path().join("mes noyaux é.bundle");
    expect_pass(child().env("BUNDLE", path).env("CUDA_RT_NVRTC", "none").spawn());
    Ok(())
}

fn run_from_bundle() -> Result<()> {
    Bundle::load(env::var_os("BUNDLE").unwrap())?.install();
    let stream = Context::auto()?.new_stream()?;
    let one = LaunchConfig::new(1, 1);
    let mut out = stream.zeros(1)?;
    let kernel = generated("*x += step;");
    library::OFFSET.write(&stream, &10)?;
    kernel.variable::<u32>("step").write(&stream, &100)?;

    store::<1>(&stream, one, &mut out)?;
    library::shift(&stream, one, &mut out)?;
    // SAFETY: each kernel touches one element.
    unsafe {
        library::twice::<u32>(&stream, one, &mut out)?;
        kernel.launch(&stream, one, (&mut out,))?;
    }
    assert_eq!(stream.download(&out)?, [(1 + 10) * 2 + 100]);

    let missing = store::<2>(&stream, one, &mut out).unwrap_err().to_string();
    assert!(
        missing.contains("`store<2>`") && missing.contains("Build the bundle again"),
        "{missing}"
    );
    let stale = generated("*x -= step;").load(stream.context()).unwrap_err().to_string();
    assert!(stale.contains("`generated` is stale"), "{stale}");
    Ok(())
}

#[test]
fn a_kernel_that_has_only_moved_is_not_stale() -> Result<()> {
    mod before {
        #[cuda_rt::kernel]
        pub fn moved(x: &mut [cuda_rt::f16]) {
            "assert(x.size());"
        }
    }
    mod after {
        #[cuda_rt::kernel]
        pub fn moved(x: &mut [cuda_rt::f16]) {
            "assert(x.size());"
        }
    }
    assert_ne!(before::moved_handle().source()?, after::moved_handle().source()?);

    let mut bundle = Bundle::new();
    bundle.add([before::moved_handle()], &["sm_80"])?;
    bundle.install();
    assert_eq!(after::moved_handle().image("sm_80")?.provenance(), Provenance::Bundle);
    Ok(())
}

#[test]
fn a_kernel_that_the_bundle_lacks_is_compiled() -> Result<()> {
    let mut bundle = Bundle::new();
    bundle.add([handle(&generated("*x = 1;"))], &[&arch()])?;
    bundle.install();

    let stream = Context::auto()?.new_stream()?;
    let mut out = stream.zeros(1)?;
    // SAFETY: the kernel writes one element.
    unsafe { generated("*x = 2;").launch(&stream, LaunchConfig::new(1, 1), (&mut out,)) }?;
    assert_eq!(stream.download(&out)?, [2]);
    Ok(())
}

#[test]
fn a_bundle_takes_a_kernel_only_for_what_can_run_it_and_is_unchanged_by_errors() -> Result<()> {
    let hopper = KernelSource::new("__global__ void hopper(unsigned* x) {}").option("-arch=sm_90a");
    let hopper = || handle(&hopper.kernel("hopper").unwrap());
    let mut bundle = Bundle::new();
    for (archs, words) in
        [(&["sm_80"][..], "written for sm_90a"), (&["80"], "like `sm_80`"), (&[], "at least one")]
    {
        let error = bundle.add([store_handle::<1>(), hopper()], archs).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
    bundle.add([hopper()], &["sm_80", "sm_90"])?;
    assert_eq!(format!("{bundle:?}"), r#"{"hopper": [sm_90a]}"#);
    Ok(())
}

#[test]
fn a_bad_bundle_file_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("kernels.bundle");
    assert_eq!(Bundle::load(&path).unwrap_err().kind(), ErrorKind::NotFound);
    fs::write(&path, &Bundle::new().to_bytes()[..20]).unwrap();
    let error = Bundle::load(&path).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert!(error.to_string().contains("kernels.bundle is damaged or cut short"), "{error}");
}

#[test]
fn a_kernel_shows_its_source_and_its_line_info_names_this_file() -> Result<()> {
    let kernel = store_handle::<1>();
    assert!(kernel.source()?.contains("out[0] = N;"));
    assert!(kernel.image("sm_80")?.ptx().contains(&format!("{:?}", file!())));
    assert!((1..=32).contains(&kernel.resources("sm_80")?.registers));
    assert_eq!(kernel.resources("sm_250").unwrap_err().kind(), ErrorKind::Unsupported);
    Ok(())
}

#[test]
#[cfg(unix)]
fn saving_follows_a_link_and_keeps_the_files_mode() -> Result<()> {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("current.bundle");
    let target = folder.path().join("v1.bundle");
    symlink("v1.bundle", &link).unwrap();
    Bundle::new().save(&link)?;
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();

    let mut bundle = Bundle::new();
    bundle.add([store_handle::<1>()], &["sm_80"])?;
    bundle.save(&link)?;
    assert!(link.is_symlink());
    assert_eq!(fs::read(&target).unwrap(), bundle.to_bytes());
    assert_eq!(fs::metadata(&target).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    Ok(())
}

/// Its candidates launch `store` this many times, so the first is the fastest.
fn tuner(folder: &Path) -> Tuner<u32> {
    let tuner = Tuner::new("shipped").store_in(folder).candidate("few", [store_handle::<7>()], 1);
    tuner.candidate("many", [store_handle::<8>()], 200)
}

fn choose(tuner: &Tuner<u32>, problem: usize) -> Result<u32> {
    let stream = Context::auto()?.new_stream()?;
    let mut out = stream.zeros(1)?;
    let launch = |stream: &Stream, &count: &u32| {
        let store = if count == 1 { store::<7> } else { store::<8> };
        (0..count).try_for_each(|_| store(stream, LaunchConfig::new(1, 1), &mut out))
    };
    tuner.choose(&stream, &[problem], launch).copied()
}

#[test]
fn a_tuner_travels_in_a_bundle_and_one_that_lacks_a_candidate_is_an_error() -> Result<()> {
    if is_child() {
        let folder = PathBuf::from(env::var_os("BUNDLES").unwrap());
        let choices = folder.join("empty");
        Bundle::load(folder.join("partial"))?.install();
        let error = choose(&tuner(&choices), 1).unwrap_err().to_string();
        assert!(error.contains("`store<7>`") && error.contains("add_tuner"), "{error}");

        Bundle::load(folder.join("whole"))?.install();
        let stream = Context::auto()?.new_stream()?;
        for problem in [1, 2] {
            assert_eq!(*tuner(&choices).choose(&stream, &[problem], |_, _| panic!("tuned"))?, 1);
        }
        assert!(!choices.exists());
        return Ok(());
    }
    let folder = tempfile::tempdir().unwrap();
    let mut bundle = Bundle::new();
    bundle.add([store_handle::<8>()], &[&arch()])?;
    bundle.save(folder.path().join("partial"))?;

    // One choice is on disk from an earlier tuner, and one only in memory.
    choose(&tuner(folder.path()), 1)?;
    bundle.add_tuner(&tuner(folder.path()), &[&arch()])?;
    let forgetful = tuner(folder.path()).store_nothing();
    choose(&forgetful, 2)?;
    bundle.add_tuner(&forgetful, &[&arch()])?;
    bundle.save(folder.path().join("whole"))?;
    expect_pass(child().env("BUNDLES", folder.path()).env("CUDA_RT_NVRTC", "none").spawn());
    Ok(())
}

#[test]
fn a_choice_without_some_candidate_is_reported_and_not_stored() -> Result<()> {
    let output = output_of(&[], || {
        let folder = tempfile::tempdir().unwrap();
        let tuner = Tuner::new("partial").store_in(folder.path()).candidate("good", [], true);
        let tuner = tuner.candidate("typo", [], false);
        let stream = Context::auto()?.new_stream()?;
        let mut out = stream.zeros(1)?;
        tuner.choose(&stream, &[], |stream, &is_good| {
            let kernel = generated(if is_good { "" } else { "oops;" });
            // SAFETY: the kernel touches nothing.
            unsafe { kernel.launch(stream, LaunchConfig::new(1, 1), (&mut out,)) }
        })?;
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
        let mut bundle = Bundle::new();
        bundle.add_tuner(&tuner, &["sm_80"])?;
        assert_eq!(bundle.to_bytes(), Bundle::new().to_bytes());
        Ok(())
    })?;
    let expected = "not stored: it was made without \"typo\"";
    assert!(output.as_ref().is_none_or(|text| text.contains(expected)), "{output:?}");
    Ok(())
}
