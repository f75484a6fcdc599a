//! A crate outside the workspace, which renames the dependency and turns on `build-check`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

struct UserCrate {
    root: PathBuf,
}

impl UserCrate {
    fn new(name: &str) -> Self {
        let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("user crates é").join(name);
        let _ = fs::remove_dir_all(&root);
        let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let this = Self { root };
        let manifest = format!(
            "[package]\nname = {name:?}\nedition = \"2021\"\n[workspace]\n[dependencies]\n\
             gpu = {{ package = \"cuda-rt\", path = {:?}, default-features = false, features = [\"build-check\"] }}\n",
            workspace.join("cuda-rt"),
        );
        this.write("Cargo.toml", &manifest);
        fs::copy(workspace.join("Cargo.lock"), this.root.join("Cargo.lock")).unwrap();
        this
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Whether `cargo check` passes, and what it prints.
    fn check(&self, environment: &[(&str, &str)]) -> (bool, String) {
        let output = Command::new(env!("CARGO"))
            .args(["check", "--quiet", "--color=never", "--target-dir"])
            .arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("user-target"))
            .envs(environment.iter().copied())
            .current_dir(&self.root)
            .output()
            .unwrap();
        (output.status.success(), String::from_utf8_lossy(&output.stderr).into_owned())
    }

    #[track_caller]
    fn assert_says(&self, passes: bool, parts: &[&str]) -> String {
        let (passed, output) = self.check(&[]);
        assert_eq!(passed, passes, "{output}");
        parts.iter().for_each(|part| assert!(output.contains(part), "{part:?} in:\n{output}"));
        output
    }
}

#[test]
fn editing_a_nested_header_rebuilds_the_crate() {
    let user = UserCrate::new("rebuild");
    user.write("src/lib.rs", "#[gpu::kernel(crate = gpu, file = \"cu/k.cu\")] pub fn k(n: i32);");
    user.write("cu/k.cu", "#include \"a/outer.cuh\"\n__global__ void k(count n) {}");
    user.write("cu/a/outer.cuh", "#include \"../inner.cuh\"");
    user.write("cu/inner.cuh", "typedef int count;");
    assert_eq!(user.assert_says(true, &[]), "");

    user.write("cu/inner.cuh", "\ntypedef integer count;");
    user.assert_says(false, &["error: cu/inner.cuh:2: ", "typedef integer count;"]);

    user.write("cu/inner.cuh", "typedef float count;");
    user.assert_says(false, &["`n`", "i32", "f32"]);

    user.write("cu/inner.cuh", "typedef int count;");
    assert_eq!(user.assert_says(true, &[]), "");
}

#[test]
fn cpp_errors_and_warnings_become_rustc_diagnostics() {
    let user = UserCrate::new("diagnostics");
    let kernel = |generics: &str, body: &str| {
        let head = "#[gpu::kernel(crate = gpu)]\npub fn k";
        format!("{head}{generics}(x: &mut [f32]) {{ r\"\n{body}\n\" }}")
    };
    user.write("src/lib.rs", &kernel("", "x[0] = typo;"));
    let parts = ["error: src/lib.rs:3: identifier \"typo\" is undefined", "--> src/lib.rs:2:"];
    user.assert_says(false, &parts);

    user.write("src/lib.rs", &kernel("", "int unused; x[0] = 1;"));
    user.assert_says(true, &["warning: ", "src/lib.rs:3: variable \"unused\"", "int unused; x[0]"]);

    user.write("src/lib.rs", &kernel("<const N: usize>", "x[0] = N\nx[1] = N;"));
    user.assert_says(false, &["error: src/lib.rs:4: expected a \";\""]);

    user.write("src/lib.rs", &kernel("", "x[0] = typo;"));
    let (passed, output) = user.check(&[("CUDA_RT_NVRTC", "no such folder")]);
    assert!(passed && output.contains("`build-check` did not check this C++"), "{output}");
}

#[test]
fn what_the_macro_cannot_see_causes_no_false_error() {
    let user = UserCrate::new("unseen");
    user.write("src/lib.rs", include_str!("unseen.rs"));
    assert_eq!(user.assert_says(true, &[]), "");
}

/// rustc words these errors, differently in each release, so only our part of them is compared.
#[test]
fn types_that_a_device_cannot_hold_are_refused_with_a_remedy() {
    let user = UserCrate::new("types");
    let lines = [
        "extern crate gpu as cuda_rt; use cuda_rt::prelude::*;",
        "#[kernel] fn host(x: Vec<f32>) { \"\" }",
        "#[derive(Clone, Copy, DeviceCopy)] #[repr(C)] struct Flag(bool);",
        "#[derive(Clone, Copy, DeviceCopy)] #[repr(u8)] enum Mode { A }",
        "fn upload(stream: &Stream) { stream.upload(&[Mode::A]); }",
        "#[kernel(defines(X = const { 0.5 }))] fn rounded() { \"\" }",
        "#[kernel] fn one(x: &f32) { \"\" }",
        "#[kernel(checked)] fn view(x: TensorView<f32, 2>) { \"\" }",
        "fn call(s: &Stream, x: &DeviceBuffer<f32>) { view(s, LaunchConfig::linear(1), x); }",
    ];
    user.write("src/lib.rs", &lines.join("\n"));
    let parts = [
        "a kernel cannot take `Vec<f32>`",
        "--> src/lib.rs:2:22",
        "device memory cannot hold `bool`",
        "--> src/lib.rs:3:59",
        "store `Bool` for `bool`",
        "device memory cannot hold `Mode`",
        "--> src/lib.rs:6:",
        "need `#[kernel(elementwise)]`",
        "`buffer.tensor(shape)?` makes a `TensorView`",
    ];
    let output = user.assert_says(false, &parts);
    assert_eq!(output.matches("error[").count(), 6, "one for each mistake in:\n{output}");
}

#[test]
fn a_slice_of_a_struct_without_its_derive_is_told_so_first() {
    let user = UserCrate::new("elements");
    let lines = [
        "#[derive(Clone, Copy)] pub struct Particle(pub f32);",
        "#[gpu::kernel(crate = gpu)] pub fn step(particles: &mut [Particle]) { \"\" }",
    ];
    user.write("src/lib.rs", &lines.join("\n"));
    let output = user.assert_says(false, &["add `#[derive(Clone, Copy, DeviceCopy)]`"]);
    assert!(output.starts_with("error[E0277]: device memory cannot hold `Particle`"), "{output}");
}

#[test]
fn bind_all_declares_what_the_module_does_not() {
    let user = UserCrate::new("bind_all");
    let library = |call: &str| {
        format!(
            "#![deny(warnings, missing_docs)] //! Docs.
             #[gpu::kernels(crate = gpu, file = \"varied.cu\", bind_all)]
             /// Docs.
             pub mod varied {{
                 /// Docs.
                 #[kernel(name = \"fill_byte\")]
                 pub fn by_hand(out: gpu::DevicePtr<u8>);
             }}
             /// Docs.
             pub fn call(_: varied::Window) {{ let _ = {call}; }}"
        )
    };
    user.write("varied.cu", include_str!("../kernels/varied.cu"));
    user.write(
        "src/lib.rs",
        &library("(varied::by_hand_handle(), varied::repeat_handle::<f32, 2, true>())"),
    );
    assert_eq!(user.assert_says(true, &[]), "");

    user.write("src/lib.rs", &library("varied::fill_byte_handle()"));
    user.assert_says(false, &["cannot find function `fill_byte_handle`"]);

    user.write("src/lib.rs", &library("varied::apply()"));
    user.assert_says(false, &["`apply` is not bound: it has a function"]);

    user.write("src/lib.rs", "#[gpu::kernels(crate = gpu, source = \"\", bind_all)] mod empty {}");
    user.assert_says(false, &["defines no kernel"]);
}
