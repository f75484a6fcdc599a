//! What comes of compiling, with the real NVRTC.

use std::sync::Arc;
use std::thread;

use crate::{Arch, Error, Program, Severity, Target, check, compile};

const SM_80: Target = Target::cubin(Arch::new(8, 0));

fn refusal(source: &str) -> String {
    compile(&Program::new("k", source), &SM_80).unwrap_err().to_string()
}

#[test]
fn a_gpu_gets_a_cubin_and_the_simulator_or_a_newer_gpu_gets_ptx() {
    let program =
        Program::new("k", "#line 9 \"src/é k.rs\"\n__global__ void k(int* x) { *x = 1; }");
    let cubin = compile(&program, &SM_80).unwrap();
    assert!(cubin.code().starts_with(b"\x7fELF"));
    assert!(cubin.ptx().contains(".target sm_80"));

    for target in [Target::ptx(Arch::new(8, 0)), Target::cubin(Arch::new(25, 0))] {
        let ptx = compile(&program, &target).unwrap();
        assert_eq!(ptx.cubin(), None);
        assert_eq!(ptx.code(), [ptx.ptx().as_bytes(), b"\0"].concat());
        assert!(ptx.ptx().contains(r#""src/\303\251 k.rs""#) && ptx.ptx().contains(".loc\t1 9 "));
    }
}

#[test]
fn threads_that_ask_at_once_share_one_image() {
    let program = Program::new("shared", "__global__ void shared() {}");
    let images: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> = (0..8).map(|_| scope.spawn(|| compile(&program, &SM_80))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap().unwrap()).collect()
    });
    assert!(images.iter().all(|image| Arc::ptr_eq(image, &images[0])));
}

#[test]
fn an_error_shows_the_file_the_line_and_its_text() {
    let program =
        Program::new("k", "__global__ void k() {\n#line 41 \"src/main.rs\"\n\n  y = 1;\n}");
    let expected = "could not compile `k`\n\nerror: identifier \"y\" is undefined\n  \
                    --> src/main.rs:42\n   |\n42 |   y = 1;\n   |";
    assert_eq!(compile(&program, &SM_80).unwrap_err().to_string(), expected);
    assert_eq!(format!("{:?}", check(&program, &SM_80).unwrap_err()), expected);
}

#[test]
fn a_check_instantiates_the_templates_that_are_named() {
    let mut program =
        Program::new("k", "template <class T> __global__ void k(T x) { x.oops = 1; }");
    program.name_expressions.push("k<int>".into());
    assert!(check(&program, &SM_80).unwrap_err().to_string().contains("x.oops"));
}

#[test]
fn an_option_that_leaves_no_code_is_named() {
    for option in ["-dlto", "--optix-ir"] {
        let mut program = Program::new("k", "__global__ void k() {}");
        program.options.push(option.into());
        assert!(compile(&program, &SM_80).unwrap_err().to_string().contains(option));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn compiling_leaves_the_limits_of_the_process_alone() {
    let limits = || std::fs::read_to_string("/proc/self/limits").unwrap();
    let before = limits();
    // The source is new each time, so that no cache has it.
    let source = format!("// {:?}\n__global__ void k() {{}}", std::time::SystemTime::now());
    let compiler = thread::spawn(|| compile(&Program::new("k", source), &SM_80).unwrap());
    while !compiler.is_finished() {
        assert_eq!(limits(), before);
    }
    compiler.join().unwrap();
}

#[test]
fn warnings_are_data() {
    let program = Program::new("k.cu", "__global__ void k() {\n    int unused;\n}");
    let warnings = check(&program, &SM_80).unwrap();
    assert_eq!(compile(&program, &SM_80).unwrap().warnings(), warnings);
    let [warning] = &warnings[..] else { panic!("{warnings:?}") };
    assert_eq!(warning.severity, Severity::Warning);
    assert_eq!((warning.file.as_deref(), warning.line), (Some("k.cu"), Some(2)));
    assert_eq!(warning.source_text.as_deref(), Some("    int unused;"));
}

#[test]
fn each_kind_of_bad_source_is_named() {
    for (source, words) in [
        ("__global__ void k() {", "expected a \"}\""),
        ("__device__ void f(); __global__ void k() { f(); }", "Unresolved extern function"),
        ("__global__ void k() { asm(\"nonsense;\"); }", "'nonsense'"),
        ("// one\n// two\0\n", "NUL character"),
    ] {
        let message = refusal(source);
        assert!(message.contains(words), "{message}");
    }
    assert!(refusal(&" ".repeat((64 << 20) + 1)).contains("the limit is 67108864"));
}

#[test]
fn options_name_an_architecture_that_the_device_must_run() {
    let with = |option: &str| Program { options: vec![option.into()], ..Program::new("k", "") };
    let hopper = Target::cubin(Arch::new(9, 0));
    assert!(compile(&with("-arch=sm_90a"), &hopper).unwrap().ptx().contains(".target sm_90a"));
    assert!(matches!(compile(&with("-arch=sm_90a"), &SM_80), Err(Error::WrongDevice { .. })));
    assert!(matches!(compile(&with("-arch=hopper"), &SM_80), Err(Error::InvalidArch { .. })));
    assert!(compile(&with("--fast"), &SM_80).unwrap_err().to_string().contains("option --fast"));
    for option in ["-std=c++11", "--std=c++20", "-lineinfo", "-G", "-Xptxas=-O2"] {
        assert_eq!(compile(&with(option), &SM_80).unwrap().warnings(), [], "{option}");
    }
}

#[test]
fn deep_nesting_does_not_overflow_the_callers_stack() {
    let branches: String = (0..3000).map(|n| format!("if (*x == {n}) *x = 0; else ")).collect();
    let program = Program::new("k", format!("__global__ void k(int* x) {{ {branches} *x = 1; }}"));
    let small = thread::Builder::new().stack_size(256 << 10);
    small.spawn(move || check(&program, &SM_80)).unwrap().join().unwrap().unwrap();
}

#[test]
fn odd_line_ends_and_paths_lose_no_kernel() {
    for source in ["\u{feff}// a\r", "#line 1 \"a \\\"quoted\\\" name\"\n"] {
        let program = Program::new(
            "k",
            format!("{source}extern \"C\" __global__ void k(int* x) {{ *x = 1; }}"),
        );
        assert!(compile(&program, &SM_80).unwrap().resources("k").is_some(), "{source}");
    }
}

#[test]
fn resources_are_those_of_the_kernel_asked_for() {
    let source = r#"
        extern "C" __global__ void tile(int* x) {
            __shared__ int tile[300];
            tile[x[0]] = 1;
            __syncthreads();
            x[0] = tile[x[1]];
        }
        extern "C" __global__ void __launch_bounds__(1024, 2) hungry(volatile int* x) {
            int v[64];
            _Pragma("unroll") for (int i = 0; i < 64; i++) v[i] = x[i];
            _Pragma("unroll") for (int i = 0; i < 64; i++) x[i] = v[63 - i];
        }"#;
    let image = compile(&Program::new("k", source), &SM_80).unwrap();
    let tile = image.resources("tile").unwrap();
    let hungry = image.resources("hungry").unwrap();
    assert_eq!((tile.shared_bytes, tile.spill_store_bytes), (1200, 0));
    // 2,048 threads share 65,536 registers, so at least 32 of the 64 values are spilled.
    assert_eq!((hungry.registers, hungry.shared_bytes), (32, 0));
    assert!(hungry.spill_store_bytes >= 128 && hungry.spill_load_bytes >= 128, "{hungry:?}");
    assert_eq!(image.resources("til"), None);
}

#[test]
fn a_header_on_disk_is_read_anew_each_time() {
    let folder = tempfile::tempdir().unwrap();
    let header = folder.path().join("n.h");
    let kernel = "\n__global__ void k(int* x) { *x = N; }";
    let by_path = Program::new("k", format!("#include \"{}\"{kernel}", header.display()));
    let mut by_option = Program::new("k", format!("#include \"n.h\"{kernel}"));
    by_option.options.push(format!("-I{}", folder.path().display()));
    for value in [1234, 5678] {
        std::fs::write(&header, format!("#define N {value}\n")).unwrap();
        for program in [&by_path, &by_option] {
            assert!(compile(program, &SM_80).unwrap().ptx().contains(&format!(", {value};")));
        }
    }
}
