//! The bundle format, and the choice of an image in it.

use super::*;
use crate::Arch;
use crate::engine::format::samples;

fn program(path: &str, line: u32, body: &str) -> Program {
    let source = format!(
        "#include <n.h>\n#line {line} \"{path}\"\n__global__ void k(int* x) {{ {body} }}\n"
    );
    Program {
        headers: vec![("n.h".into(), format!("#line 1 \"{path}.h\"\n#define N (M + 1)\n"))],
        options: vec!["-DM=41".into()],
        name_expressions: vec!["k".into()],
        ..Program::new("k", source)
    }
}

fn target(name: &str) -> Target {
    Target::cubin(name.parse().unwrap())
}

/// Written by cuda-rt 0.1.0 with NVRTC 13.0, of `program("src/k.rs", 7, "*x = N;")` for sm_80.
/// Never make it again: it stands for the bundles that users have.
const VERSION_1: &[u8] = include_bytes!("version-1.bundle");

fn miss(bundle: &Bundle, program: &Program, target: Target) -> String {
    match bundle.lookup(program, &target, Depth::Code) {
        Lookup::Miss(reason) => reason,
        _ => panic!("found an image"),
    }
}

#[test]
fn a_version_1_bundle_serves_its_program_wherever_the_source_has_moved() {
    let bundle = Bundle::from_bytes(VERSION_1).unwrap();
    let moved = program("/elsewhere/k.rs", 90, "*x = N;");
    let Lookup::Ready(image) =
        bundle.lookup(&moved, &target("sm_86").for_driver(13020), Depth::Code)
    else {
        panic!("found no cubin");
    };
    assert!(image.cubin.starts_with(b"\x7fELF") && image.ptx.contains(", 42;"));
    assert_eq!(image.lowered_names["k"], "_Z1kPi");
    assert_eq!(bundle.to_bytes(), VERSION_1);
}

#[test]
fn ptx_serves_newer_gpus_and_the_simulator() {
    let (bundle, program) = (Bundle::from_bytes(VERSION_1).unwrap(), program("k.rs", 1, "*x = N;"));
    let newer = bundle.lookup(&program, &target("sm_120"), Depth::Code);
    assert!(matches!(newer, Lookup::Fallback(image) if image.cubin.is_empty()));
    let simulated = bundle.lookup(&program, &Target::ptx(Arch::new(8, 0)), Depth::Code);
    assert!(matches!(simulated, Lookup::Ready(image) if image.cubin.is_empty()));
}

#[test]
fn a_miss_says_why() {
    let (bundle, good) = (Bundle::from_bytes(VERSION_1).unwrap(), program("k.rs", 1, "*x = N;"));
    assert_eq!(
        miss(&bundle, &good, target("sm_75")),
        "is in the bundle for sm_80 (CUDA 13.0), but not for sm_75"
    );
    assert!(
        miss(&bundle, &good, target("sm_80").for_driver(12040)).ends_with("driver of CUDA 12.4")
    );
    assert_eq!(miss(&bundle, &Program::new("other", ""), target("sm_80")), "is not in the bundle");
    let edits: [fn(&mut Program); 4] = [
        |program| program.source += "int y;",
        |program| program.headers[0].1 += "int y;",
        |program| program.options[0] += "0",
        |program| program.name_expressions.clear(),
    ];
    for edit in edits {
        let mut edited = good.clone();
        edit(&mut edited);
        assert!(miss(&bundle, &edited, target("sm_80")).starts_with("is stale"));
    }
}

#[test]
fn line_numbers_count_for_a_program_that_uses_them() {
    let key = |line| key::portable(&program("k.rs", line, "*x = __LINE__;"), Depth::Code);
    assert_ne!(key(1), key(2));
}

#[test]
fn unreadable_bytes_are_told_apart() {
    let message = |bytes: &[u8]| Bundle::from_bytes(bytes).unwrap_err().to_string();
    assert!(message(b"").contains("is not a cuda-rt bundle"));
    assert!(message(&VERSION_1[..100]).contains("damaged or cut short"));
    assert!(message(b"cudartBN\x02\0\0\0").contains("format 2, and this release reads format 1"));
}

#[test]
#[cfg(unix)]
fn a_huge_or_endless_file_is_refused_unread() {
    let message = |path: &Path| Bundle::load(path).unwrap_err().to_string();
    assert!(message(Path::new("/dev/zero")).contains("is not a cuda-rt bundle"));

    let sparse = tempfile::NamedTempFile::new().unwrap();
    fs::write(&sparse, VERSION_1).unwrap();
    sparse.as_file().set_len(MAX_FILE_BYTES + 1).unwrap();
    assert!(message(sparse.path()).contains("limit of 4 GiB"));
}

#[test]
fn no_mutation_of_a_bundle_is_misread() {
    let mut bundle = Bundle::default();
    for key in [1, 2] {
        bundle.insert(
            key,
            Entry { name: "k".into(), images: vec![samples::compiled(9), samples::compiled(0)] },
        );
    }
    assert_eq!(Bundle::from_bytes(&bundle.to_bytes()).unwrap(), bundle);
    samples::mutate(&bundle.to_bytes(), |bytes| Bundle::from_bytes(bytes).is_ok());
}
