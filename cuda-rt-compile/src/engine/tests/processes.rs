//! The disk cache and the environment, with real processes and files.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fs, thread};

use cuda_rt_sys::nvrtc;

use crate::{Arch, Program, Target, compile};

const SM_80: Target = Target::cubin(Arch::new(8, 0));
const COLD: &str = "Nvrtc, library loaded";
const WARM: &str = "Cache, library not loaded";

/// Compiles a kernel that stores the sum of its settings, checks that, and says how it went.
#[test]
#[ignore = "the other tests run this in processes of its own"]
fn child() {
    let setting = |name| env::var(name).map_or(100, |value| value.parse::<u32>().unwrap());
    let [source, header, option] = ["IN_SOURCE", "IN_HEADER", "IN_OPTION"].map(setting);
    let text = format!(
        "#include \"a.h\"\n#line 5 \"src/k.rs\"\n\
         namespace {{ __global__ void k(int* x) {{ int unused; *x = {source} + H + O + __CUDA_ARCH__; }} }}"
    );
    let program = Program {
        headers: vec![("a.h".into(), format!("#include \"cuda_fp16.h\"\n#define H {header}"))],
        options: vec![format!("-DO={option}")],
        name_expressions: vec!["k".into()],
        ..Program::new("my::k", text)
    };
    let major = if env::var_os("HOPPER").is_some() { 9 } else { 8 };
    let image = compile(&program, &Target::cubin(Arch::new(major, 0))).unwrap();
    assert!(image.ptx().contains(&format!(", {};", source + header + option + major * 100)));
    assert!(image.resources(image.lowered_name("k").unwrap()).is_some());
    assert_eq!(image.warnings()[0].line, Some(5));

    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    assert!(!maps.contains("libcuda.so"), "compiling loaded the driver");
    let not = if maps.contains("libnvrtc") { "" } else { "not " };
    println!("<<{:?}, library {not}loaded>>", image.provenance());
}

#[test]
#[ignore = "another test runs this in a process of its own"]
fn child_that_wants_cutlass() {
    let install = nvrtc::find(nvrtc::Needs::of_driver(None)).unwrap();
    let error = nvrtc::Extra::Cutlass.provide(install).unwrap_err();
    assert!(error.to_string().contains("CUDA_RT_INSTALL_NVRTC=1"), "{error}");
}

/// A home folder of its own, and the means to start processes that live in it.
struct User {
    home: tempfile::TempDir,
}

impl User {
    fn new() -> Self {
        Self { home: tempfile::tempdir().unwrap() }
    }

    fn cache(&self) -> PathBuf {
        self.home.path().join(".cache/cuda-rt/kernels")
    }

    fn files(&self, extension: &str) -> Vec<PathBuf> {
        let paths = fs::read_dir(self.cache()).unwrap().map(|entry| entry.unwrap().path());
        paths.filter(|path| path.extension() == Some(OsStr::new(extension))).collect()
    }

    /// Runs one of this file's ignored tests, after some shell commands.
    fn command(&self, setup: &str, test: &str) -> Command {
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", &format!("{setup}\nexec \"$0\" \"$@\"")])
            .arg(env::current_exe().unwrap())
            .args([
                "--exact",
                "--ignored",
                "--nocapture",
                &format!("engine::tests::processes::{test}"),
            ])
            .env_clear()
            .env("HOME", self.home.path())
            .env("CUDA_RT_NVRTC", nvrtc::find(nvrtc::Needs::of_driver(None)).unwrap().library())
            .current_dir(self.home.path())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    #[track_caller]
    fn run(&self, setup: &str) -> String {
        report(self.command(setup, "child").output().unwrap())
    }
}

#[track_caller]
fn report(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let stdout = String::from_utf8(output.stdout).unwrap();
    stdout.split_once("<<").unwrap().1.split_once(">>").unwrap().0.to_owned()
}

#[test]
fn a_warm_start_loads_no_nvrtc_and_any_change_is_a_cold_one() {
    let user = User::new();
    assert_eq!([user.run(""), user.run("")], [COLD, WARM]);
    for change in
        ["IN_SOURCE=1", "IN_HEADER=1", "IN_OPTION=1", "HOPPER=1", "CUDA_RT_CACHE_DIR=moved"]
    {
        assert_eq!(user.run(&format!("export {change}")), COLD, "{change}");
    }
    assert_eq!(user.run("export CUDA_RT_CACHE_DIR=moved"), WARM);
    assert_eq!(user.run("export CUDA_RT_CACHE_MAX_MB=0"), COLD);

    let install = nvrtc::find(nvrtc::Needs::of_driver(None)).unwrap();
    let root = install
        .library()
        .ancestors()
        .find(|dir| install.include_dirs()[0].starts_with(dir))
        .unwrap();
    std::os::unix::fs::symlink(root, user.home.path().join("other")).unwrap();
    let library = install.library().strip_prefix(root).unwrap();
    assert_eq!(user.run(&format!("export CUDA_RT_NVRTC='other/{}'", library.display())), COLD);
}

#[test]
fn a_damaged_entry_is_compiled_again_and_mended() {
    let user = User::new();
    user.run("export IN_SOURCE=1");
    let another_kernel = user.files("kernel").remove(0);
    user.run("");
    let entry = user.files("kernel").into_iter().find(|path| *path != another_kernel).unwrap();
    let good = fs::read(&entry).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;
    for bad in [&flipped, &good[..good.len() / 2], &[], &fs::read(another_kernel).unwrap()] {
        fs::write(&entry, bad).unwrap();
        assert_eq!([user.run(""), user.run("")], [COLD, WARM]);
    }
}

#[test]
fn a_full_disk_costs_only_time() {
    let user = User::new();
    assert_eq!(user.run("trap '' XFSZ; ulimit -f 2"), COLD);
    assert_eq!((user.files("kernel"), user.files("scratch")), (vec![], vec![]));
    assert_eq!([user.run(""), user.run("")], [COLD, WARM]);
}

#[test]
fn a_writer_killed_halfway_leaves_no_entry() {
    let user = User::new();
    let killed = user.command("ulimit -c 0; ulimit -f 2", "child").output().unwrap();
    assert!(killed.status.signal().is_some());
    assert_eq!((user.files("kernel").len(), user.files("scratch").len()), (0, 1));
    assert_eq!([user.run(""), user.run("")], [COLD, WARM]);
}

#[test]
fn a_missing_or_read_only_home_costs_only_time() {
    let user = User::new();
    fs::write(user.home.path().join("file"), "").unwrap();
    // Not even root can make a folder in /proc.
    for setup in ["unset HOME", "HOME=/proc", "HOME=$HOME/file", "export CUDA_RT_CACHE_MAX_MB=lots"]
    {
        assert_eq!(user.run(setup), COLD, "{setup}");
    }
}

#[test]
fn entries_that_others_could_have_written_are_not_used() {
    let user = User::new();
    user.run("");
    fs::set_permissions(user.cache(), fs::Permissions::from_mode(0o777)).unwrap();
    assert_eq!(user.run(""), COLD);
}

#[test]
fn sixteen_processes_at_once_all_get_their_kernels() {
    let user = User::new();
    let start = |n| user.command(&format!("export IN_SOURCE={}", n % 2), "child").spawn().unwrap();
    for process in (0..16).map(start).collect::<Vec<_>>() {
        report(process.wait_with_output().unwrap());
    }
    assert_eq!((user.files("kernel").len(), user.files("scratch").len()), (2, 0));
    assert_eq!(user.run("export IN_SOURCE=1"), WARM);
}

#[test]
fn the_working_directory_is_neither_read_nor_remembered() {
    for name in ["projet", "projet d'été"] {
        let user = User::new();
        let project = user.home.path().join(name);
        fs::create_dir_all(project.join("src")).unwrap();
        fs::write(project.join("src/k.rs"), "fn k() {}").unwrap();
        fs::write(project.join("cuda_fp16.h"), "#error read from the working directory").unwrap();
        report(user.command("", "child").current_dir(project).output().unwrap());

        let entry = fs::read(&user.files("kernel")[0]).unwrap();
        let in_line_table = entry.windows(6).position(|bytes| bytes == b"k.rs\0\x01").unwrap();
        assert_eq!(entry[in_line_table + 6] & 0x7f, 0, "the file's time is recorded");
        let entry = String::from_utf8_lossy(&entry);
        assert!(!entry.contains("projet"));
        assert!(entry.contains("\"src/k.rs\"\n") && entry.contains("src\0"));
        assert_eq!(user.run("cd /"), WARM);
    }
}

#[test]
fn the_dump_has_every_stage_even_on_a_warm_start() {
    let user = User::new();
    user.run("");
    assert_eq!(user.run("export CUDA_RT_DUMP=dump"), WARM);
    let files: Vec<_> =
        fs::read_dir(user.home.path().join("dump")).unwrap().map(|f| f.unwrap().path()).collect();
    for (extension, words) in
        [("cu", "#define H 100"), ("ptx", ".entry"), ("cubin", "ELF"), ("log", "registers")]
    {
        let file = files.iter().find(|file| file.extension().unwrap() == extension).unwrap();
        assert!(file.file_name().unwrap().to_str().unwrap().starts_with("my__k-sm_80-"));
        assert!(String::from_utf8_lossy(&fs::read(file).unwrap()).contains(words), "{extension}");
    }
}

/// Compiles CUB kernels that differ in a header and an option, and counts precompiled headers.
#[test]
#[ignore = "the other tests run this in processes of its own"]
fn child_with_cub() {
    let source = "#line 3 \"k.rs\"\n#include \"scale.h\"\n#include <cub/warp/warp_reduce.cuh>\n\
        __global__ void k(int* x) {
            __shared__ cub::WarpReduce<int>::TempStorage shared;
            x[1] = cub::WarpReduce<int>(shared).Sum(x[threadIdx.x]);
            x[0] = SCALE * FACTOR;
        }";
    for n in [2, 3] {
        let program = Program {
            headers: vec![("scale.h".into(), format!("#define SCALE {n}000"))],
            options: vec![format!("-DFACTOR={n}")],
            ..Program::new("k", source)
        };
        let image = compile(&program, &SM_80).unwrap();
        assert!(image.ptx().contains(&format!(", {}000;", n * n)));
        // NVRTC warns if it is given a precompiled header that it cannot use.
        assert_eq!(image.warnings(), []);
    }
    let open =
        fs::read_dir("/proc/self/fd").unwrap().flat_map(|fd| fs::read_link(fd.unwrap().path()));
    println!(
        "<<{}>>",
        open.filter(|file| file.to_string_lossy().ends_with(".scratch (deleted)")).count()
    );
}

#[test]
fn cub_kernels_share_a_precompiled_header_that_leaves_no_file() {
    let user = User::new();
    let has_them =
        nvrtc::find(nvrtc::Needs::of_driver(None)).unwrap().load().unwrap().version() >= (12, 8);
    let count = report(user.command("", "child_with_cub").output().unwrap());
    assert_eq!(count, if has_them { "1" } else { "0" });
    assert_eq!(user.files("scratch"), [] as [PathBuf; 0]);
}

/// Exits while two threads are compiling.
#[test]
#[ignore = "the other tests run this in processes of its own"]
fn child_that_exits() {
    let Ok(delay) = env::var("DELAY_MS") else { return };
    let (compiled, has_compiled) = mpsc::channel();
    for (thread, compiled) in [compiled.clone(), compiled].into_iter().enumerate() {
        thread::spawn(move || {
            for n in 0.. {
                let source = format!(
                    "__global__ void k(double* x) {{ x[{thread}] = pow(sin(*x), {n}.5); }}"
                );
                compile(&Program::new("k", source), &SM_80).unwrap();
                let _ = compiled.send(());
            }
        });
    }
    if env::var_os("IN_FIRST_COMPILE").is_none() {
        has_compiled.recv().unwrap();
    }
    // Not a wait for anything: it chooses the stage that the exit interrupts.
    thread::sleep(Duration::from_millis(delay.parse().unwrap()));
    println!("<<exiting>>");
}

#[test]
fn a_process_can_exit_in_the_middle_of_a_compile() {
    let user = User::new();
    for delay in (0..120).step_by(10) {
        let setup = format!("export CUDA_RT_CACHE_MAX_MB=0 DELAY_MS={delay}");
        assert_eq!(report(user.command(&setup, "child_that_exits").output().unwrap()), "exiting");
    }
}

#[test]
fn a_process_can_exit_while_its_first_compile_starts() {
    let user = User::new();
    for delay in (0..60).step_by(2) {
        let setup = format!("export CUDA_RT_CACHE_MAX_MB=0 IN_FIRST_COMPILE=1 DELAY_MS={delay}");
        assert_eq!(report(user.command(&setup, "child_that_exits").output().unwrap()), "exiting");
    }
}

#[test]
fn no_install_is_announced_or_begun_for_an_nvrtc_that_the_user_chose() {
    let user = User::new();
    let output = user.command("", "child_that_wants_cutlass").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert_eq!(fs::read_dir(user.home.path()).unwrap().count(), 0);
}
