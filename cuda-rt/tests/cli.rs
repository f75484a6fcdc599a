//! The `cuda-rt` command, run as a user runs it.

use std::path::Path;
use std::process::Command;

/// Whether it succeeded, and all that it printed.
fn run(cache: &Path, variables: &[(&str, &str)], arguments: &[&str]) -> (bool, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_cuda-rt"))
        .args(arguments)
        .env("CUDA_RT_CACHE_DIR", cache)
        .env("CUDA_RT_DEVICE", "sim")
        .env_remove("CUDA_RT_CACHE_MAX_MB")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn the_doctors_kernel_enters_the_cache_and_clear_removes_it() {
    let cache = tempfile::tempdir().unwrap();
    let (succeeded, report) = run(cache.path(), &[], &["doctor"]);
    assert!(
        succeeded && report.contains("ran correctly") && report.contains("with headers"),
        "{report}"
    );
    assert!(run(cache.path(), &[], &["cache", "info"]).1.contains("entries: 1,"));

    let tuning = cache.path().join("tuning");
    std::fs::create_dir(&tuning).unwrap();
    std::fs::write(tuning.join("result.txt"), "a tuning result").unwrap();
    assert!(run(cache.path(), &[], &["cache", "clear"]).1.contains("entries: 0,"));
    assert!(tuning.join("result.txt").exists());
}

#[test]
fn the_doctor_names_each_problem_and_fails() {
    let cache = tempfile::tempdir().unwrap();
    let broken = [("CUDA_RT_NVRTC", "/no/such/folder"), ("CUDA_RT_CACHE_MAX_MB", "1GB")];
    let (succeeded, report) = run(cache.path(), &broken, &["doctor"]);
    assert!(!succeeded);
    for words in
        ["/no/such/folder", "Point CUDA_RT_NVRTC at", "\"1GB\"", "with: NVRTC, cache, kernel"]
    {
        assert!(report.contains(words), "{report}");
    }
}

#[test]
fn without_a_gpu_devices_fails_and_says_so() {
    let cache = tempfile::tempdir().unwrap();
    let (succeeded, report) = run(cache.path(), &[("CUDA_VISIBLE_DEVICES", "")], &["devices"]);
    assert!(!succeeded && report.contains("driver"), "{report}");
}

#[cfg(unix)]
#[test]
fn install_without_pip_says_what_to_do() {
    let home = tempfile::tempdir().unwrap();
    let folder = home.path().to_str().unwrap();
    let (succeeded, report) =
        run(home.path(), &[("XDG_CACHE_HOME", folder), ("PATH", folder)], &["install"]);
    assert!(!succeeded && report.contains("install Python 3 with pip"), "{report}");
    assert!(run(home.path(), &[], &["install", "--cuda", "11"]).1.contains("12..=13"));
}

#[test]
fn bind_prints_the_module_that_the_suite_runs() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut command = Command::new(env!("CARGO_BIN_EXE_cuda-rt"));
    let output =
        command.args(["bind", "tests/kernels/varied.cu"]).current_dir(&workspace).output().unwrap();
    let expected =
        std::fs::read_to_string(workspace.join("tests/suite/programs/varied.rs")).unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), expected);
    assert!(String::from_utf8(output.stderr).unwrap().contains("warning: `apply` is not bound"));
}

#[test]
fn bind_with_checked_prints_slices_and_leaves_out_what_has_no_bounds() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut command = Command::new(env!("CARGO_BIN_EXE_cuda-rt"));
    command.args(["bind", "--checked", "tests/kernels/bounded.cu"]).current_dir(&workspace);
    let expected =
        std::fs::read_to_string(workspace.join("tests/suite/checked/bounded.rs")).unwrap();
    assert_eq!(String::from_utf8(command.output().unwrap().stdout).unwrap(), expected);
}

#[test]
fn bind_refuses_a_file_whose_kernels_are_all_hidden() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("hidden.cu");
    std::fs::write(&file, "#ifdef ON_GPU\n__global__ void k() {}\n#endif\n").unwrap();
    let file = file.to_str().unwrap();
    let (succeeded, output) = run(folder.path(), &[], &["bind", file]);
    assert!(!succeeded && output.contains("defines no kernel"), "{output}");
    assert!(run(folder.path(), &[], &["bind", "-DON_GPU", file]).1.contains("pub fn k("));
}
