//! The search, on folders laid out as each kind of install lays them out.

use std::fs;

use super::*;

struct Machine {
    root: tempfile::TempDir,
    host: Host,
}

impl Machine {
    fn new(windows: bool) -> Self {
        let root = tempfile::Builder::new().prefix("état de ").tempdir().unwrap();
        let host = Host { windows, root: root.path().into(), variables: Some([].into()) };
        Self { root, host }
    }

    fn files(self, folder: &str, files: &[&str]) -> Self {
        for file in files {
            let path = self.root.path().join(folder).join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        self
    }

    /// Sets a variable. A value that starts with a slash is a path on this machine.
    fn var(mut self, name: &'static str, value: &str) -> Self {
        let value =
            value.strip_prefix('/').map_or(value.into(), |path| self.root.path().join(path));
        self.host.variables.as_mut().unwrap().insert(name, value.into());
        self
    }

    fn toolkit(self, folder: &str, major: u32) -> Self {
        let headers = if major == 13 { HEADERS_13 } else { HEADERS_12 };
        self.files(folder, &[&format!("lib64/libnvrtc.so.{major}")]).files(folder, headers)
    }

    fn choose(&self, driver: u32) -> Result<Install, Error> {
        choose(&self.host, Needs::of_driver(Some(driver)), |_| panic!("installed without consent"))
    }

    /// Expects these paths, each relative to `folder`: the library, then the include folders.
    #[track_caller]
    fn finds(&self, driver: u32, folder: &str, expected: &[&str]) {
        let install = self.choose(driver).unwrap();
        let mut found = vec![install.library().to_owned()];
        found.extend_from_slice(install.include_dirs());
        let folder = self.root.path().join(folder);
        assert_eq!(found, expected.iter().map(|path| folder.join(path)).collect::<Vec<_>>());
    }
}

const HEADERS_13: &[&str] = &[
    "include/cuda_fp16.h",
    "include/crt/mma.h",
    "include/cccl/cub/cub.cuh",
    "include/cccl/cuda/std/limits",
];
const HEADERS_12: &[&str] =
    &["include/cuda_fp16.h", "include/crt/mma.h", "include/cub/cub.cuh", "include/cuda/std/limits"];
const TOOLKIT_13: &[&str] = &["lib64/libnvrtc.so.13", "include", "include/cccl"];
const TOOLKIT_12: &[&str] = &["lib64/libnvrtc.so.12", "include"];
const WHEEL_HEADERS_12: &[&str] = &[
    "cuda_runtime/include/cuda_fp16.h",
    "cuda_cccl/include/cub/cub.cuh",
    "cuda_cccl/include/cuda/std/limits",
    "cuda_nvcc/include/crt/mma.h",
];

#[test]
fn the_toolkit_that_suits_the_driver_is_taken() {
    let machine = Machine::new(false)
        .toolkit("usr/local/cuda", 13)
        .toolkit("usr/local/cuda-12.4", 12)
        .toolkit("usr/local/cuda-12.10", 12);
    machine.finds(13000, "usr/local/cuda", TOOLKIT_13);
    machine.finds(14000, "usr/local/cuda", TOOLKIT_13);
    machine.finds(12040, "usr/local/cuda-12.10", TOOLKIT_12);
    machine.toolkit("sdk", 12).var("CUDA_PATH", "/sdk").finds(13000, "sdk", TOOLKIT_12);
}

#[test]
fn a_toolkit_is_found_through_nvcc_and_the_loader_path() {
    let machine = || Machine::new(false).toolkit("sdk", 13).files("sdk", &["bin/nvcc"]);
    machine().var("PATH", "/sdk/bin").finds(13000, "sdk", TOOLKIT_13);
    machine().var("LD_LIBRARY_PATH", "/sdk/lib64").finds(13000, "sdk", TOOLKIT_13);
}

#[test]
fn debian_packages_are_found() {
    let library = "lib/x86_64-linux-gnu/libnvrtc.so.12";
    let machine = Machine::new(false).files("usr", &[library]).files("usr", HEADERS_12);
    machine.finds(12040, "usr", &[library, "include"]);
}

#[test]
fn wheels_of_both_versions_are_found_in_one_environment() {
    let nvidia = "venv/lib/python3.12/site-packages/nvidia";
    let machine = Machine::new(false)
        .files(nvidia, &["cu13/lib/libnvrtc.so.13", "cuda_nvrtc/lib/libnvrtc.so.12"])
        .files(&format!("{nvidia}/cu13"), HEADERS_13)
        .files(nvidia, WHEEL_HEADERS_12)
        .var("VIRTUAL_ENV", "/venv");
    machine.finds(13000, nvidia, &["cu13/lib/libnvrtc.so.13", "cu13/include", "cu13/include/cccl"]);
    let cuda_12 = [
        "cuda_nvrtc/lib/libnvrtc.so.12",
        "cuda_runtime/include",
        "cuda_cccl/include",
        "cuda_nvcc/include",
    ];
    machine.finds(12080, nvidia, &cuda_12);
}

#[test]
fn wheels_are_found_for_the_user_the_system_and_pyenv() {
    for site in [
        "home/.local/lib/python3.9/site-packages",
        "usr/local/lib/python3.12/dist-packages",
        "home/.pyenv/versions/3.11.7/lib/python3.11/site-packages",
    ] {
        let folder = format!("{site}/nvidia/cu13");
        Machine::new(false)
            .files(&folder, &["lib/libnvrtc.so.13"])
            .files(&folder, HEADERS_13)
            .files("home/.pyenv/shims", &["python3"])
            .var("HOME", "/home")
            .var("PATH", "/home/.pyenv/shims")
            .finds(13000, &folder, &["lib/libnvrtc.so.13", "include", "include/cccl"]);
    }
}

#[test]
fn conda_keeps_headers_under_targets() {
    Machine::new(false)
        .files("env", &["lib/libnvrtc.so.12", "include/zlib.h"])
        .files("env/targets/x86_64-linux", HEADERS_12)
        .var("CONDA_PREFIX", "/env")
        .finds(12040, "env", &["lib/libnvrtc.so.12", "targets/x86_64-linux/include"]);
}

#[test]
fn wsl_ignores_the_toolkit_of_windows() {
    let windows = "mnt/c/Program Files/NVIDIA GPU Computing Toolkit/CUDA/v13.0";
    let machine = Machine::new(false)
        .files("usr/lib/wsl/lib", &["libcuda.so.1"])
        .files(windows, &["bin/x64/nvrtc64_130_0.dll", "bin/nvcc.exe"])
        .files(windows, HEADERS_13)
        .var("CUDA_PATH", &format!("/{windows}"))
        .var("LD_LIBRARY_PATH", "/usr/lib/wsl/lib");
    assert!(matches!(machine.choose(13000), Err(Error::NotFound { .. })));
    machine.toolkit("usr/local/cuda", 12).finds(13000, "usr/local/cuda", TOOLKIT_12);
}

#[test]
fn windows_toolkits_wheels_and_conda_are_found() {
    let new = "pf/NVIDIA GPU Computing Toolkit/CUDA/v13.0";
    let old = "pf/NVIDIA GPU Computing Toolkit/CUDA/v12.8";
    let machine = Machine::new(true)
        .files(new, &["bin/x64/nvrtc64_130_0.dll"])
        .files(new, HEADERS_13)
        .files(old, &["bin/nvrtc64_120_0.dll"])
        .files(old, HEADERS_12)
        .var("ProgramFiles", "/pf");
    machine.finds(13000, new, &["bin/x64/nvrtc64_130_0.dll", "include", "include/cccl"]);
    machine.finds(12080, old, &["bin/nvrtc64_120_0.dll", "include"]);

    let wheels = "venv/Lib/site-packages/nvidia/cu13";
    Machine::new(true)
        .files(wheels, &["bin/x86_64/nvrtc64_130_0.dll"])
        .files(wheels, HEADERS_13)
        .var("VIRTUAL_ENV", "/venv")
        .finds(13000, wheels, &["bin/x86_64/nvrtc64_130_0.dll", "include", "include/cccl"]);

    Machine::new(true)
        .files("env/Library", &["bin/nvrtc64_120_0.dll"])
        .files("env/Library", HEADERS_12)
        .var("CONDA_PREFIX", "/env")
        .finds(12080, "env/Library", &["bin/nvrtc64_120_0.dll", "include"]);
}

#[test]
fn an_install_without_headers_is_the_last_resort_and_borrows_none() {
    let machine = Machine::new(false).files("usr/local/cuda", &["lib64/libnvrtc.so.13"]);
    machine.finds(13000, "usr/local/cuda", &["lib64/libnvrtc.so.13"]);
    assert_eq!(machine.choose(13000).unwrap().missing_headers(), ["runtime", "crt", "cccl"]);
    machine.toolkit("opt/cuda", 12).finds(13000, "opt/cuda", TOOLKIT_12);
}

#[test]
fn the_variable_overrides_the_search_and_is_never_ignored() {
    let machine = |value| {
        Machine::new(false)
            .toolkit("usr/local/cuda", 12)
            .toolkit("sdk", 13)
            .var("CUDA_RT_NVRTC", value)
    };
    for value in ["/sdk", "/sdk/lib64", "/sdk/lib64/libnvrtc.so.13"] {
        machine(value).finds(13000, "sdk", TOOLKIT_13);
    }
    let too_new = machine("/sdk").choose(12040).unwrap_err().to_string();
    assert!(too_new.contains("NVRTC 13 is too new"), "{too_new}");
    let typo =
        machine("/skd").var("CUDA_RT_INSTALL_NVRTC", "1").choose(13000).unwrap_err().to_string();
    assert!(typo.contains("skd (CUDA_RT_NVRTC): no NVRTC"), "{typo}");
    assert!(matches!(machine("none").choose(13000), Err(Error::Disabled)));
}

#[test]
fn finding_nothing_lists_the_places_and_installs_only_with_consent() {
    let machine = Machine::new(false).toolkit("opt/cuda", 13).var("CONDA_PREFIX", "/env");
    let message = machine.choose(12040).unwrap_err().to_string();
    for part in ["usr/local/cuda (toolkit)", "env (conda)", "too new", "CUDA_RT_INSTALL_NVRTC=1"] {
        assert!(message.contains(part), "{message}");
    }
    let machine = machine.var("CUDA_RT_INSTALL_NVRTC", "1");
    let offline = |major| Err(Error::Install { major, cause: "offline".into() });
    assert!(matches!(
        choose(&machine.host, Needs::of_driver(Some(12000)), offline),
        Err(Error::Install { major: 12, .. })
    ));
}

#[test]
fn an_upgraded_library_is_another_install_and_a_damaged_one_does_not_load() {
    let machine = Machine::new(false).toolkit("usr/local/cuda", 13);
    let before = machine.choose(13000).unwrap();
    assert_eq!(machine.choose(13000).unwrap(), before);
    fs::write(before.library(), "not a library").unwrap();
    assert_ne!(machine.choose(13000).unwrap(), before);
    let message = before.load().err().unwrap().to_string();
    assert!(message.contains("libnvrtc.so.13") && message.contains("reinstall"), "{message}");
}

#[test]
fn one_that_knows_the_gpu_is_preferred_to_an_earlier_find() {
    let blackwell = Needs { newest_major: 13, oldest: (12, 8) };
    let old = Machine::new(false)
        .toolkit("sdk", 12)
        .files("sdk/lib64", &["libnvrtc-builtins.so.12.4"])
        .var("CUDA_PATH", "/sdk");
    let chosen = |machine: &Machine| {
        let install = choose(&machine.host, blackwell, |_| panic!("installed without consent"));
        install.unwrap().library().strip_prefix(machine.root.path()).unwrap().to_owned()
    };
    assert!(chosen(&old).starts_with("sdk"));
    let both = old
        .toolkit("usr/local/cuda-12.10", 12)
        .files("usr/local/cuda-12.10/lib64", &["libnvrtc-builtins.so.12.10"]);
    assert!(chosen(&both).starts_with("usr/local/cuda-12.10"));
    both.finds(13000, "sdk", TOOLKIT_12);
}

#[test]
fn conda_on_windows_has_cccl_in_a_folder_of_its_own() {
    let cccl = ["cub/cub.cuh", "cuda/std/limits"];
    let machine = Machine::new(true)
        .files("env/Library/bin", &["nvrtc64_120_0.dll", "nvrtc-builtins64_124.dll"])
        .files("env/Library/include", &["cuda_fp16.h", "crt/mma.h"])
        .files("env/Library/include/targets/x64", &cccl)
        .var("CONDA_PREFIX", "/env");
    let install = machine.choose(12040).unwrap();
    assert_eq!(install.missing_headers(), [""; 0]);
    assert!(install.is_older_than((12, 5)) && !install.is_older_than((12, 4)));
}

#[test]
fn a_cccl_without_its_standard_headers_is_incomplete() {
    let machine = Machine::new(false)
        .files("usr/local/cuda", &["lib64/libnvrtc.so.12"])
        .files("usr/local/cuda/include", &["cuda_fp16.h", "crt/mma.h", "cub/cub.cuh"]);
    assert_eq!(machine.choose(12040).unwrap().missing_headers(), ["cccl"]);
}
