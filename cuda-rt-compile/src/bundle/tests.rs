//! The bundle format, and the choice of an image in it.

use super::*;
use crate::engine::format::samples;
use crate::{Arch, Program};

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

fn lookup(program: &Program, target: Target) -> Option<Lookup> {
    let bundle = Bundle::from_bytes(VERSION_1).unwrap();
    let entry = bundle.programs.get(&format_1::key(program, Depth::Code))?;
    Some(entry.lookup(&target, Depth::Code))
}

fn miss(target: Target) -> String {
    match lookup(&program("k.rs", 1, "*x = N;"), target) {
        Some(Lookup::Miss(reason)) => reason,
        _ => panic!("found an image, or no entry"),
    }
}

#[test]
fn a_version_1_bundle_serves_its_program_wherever_the_source_has_moved() {
    let moved = program("/elsewhere/k.rs", 90, "*x = N;");
    let Some(Lookup::Ready(image)) = lookup(&moved, target("sm_86").for_driver(13020)) else {
        panic!("found no cubin");
    };
    assert!(image.cubin.starts_with(b"\x7fELF") && image.ptx.contains(", 42;"));
    assert_eq!(image.lowered_names, [("k".into(), "_Z1kPi".into())]);
    let bundle = Bundle::from_bytes(VERSION_1).unwrap();
    assert_eq!(Bundle::from_bytes(&bundle.to_bytes()).unwrap(), bundle);
}

#[test]
fn ptx_serves_newer_gpus_and_the_simulator() {
    let program = program("k.rs", 1, "*x = N;");
    let newer = lookup(&program, target("sm_120"));
    assert!(matches!(newer, Some(Lookup::Fallback { image, .. }) if image.cubin.is_empty()));
    let simulated = lookup(&program, Target::ptx(Arch::new(8, 0)));
    assert!(matches!(simulated, Some(Lookup::Ready(image)) if image.cubin.is_empty()));
}

#[test]
fn a_miss_says_why() {
    assert_eq!(miss(target("sm_75")), "is in the bundle for sm_80 (CUDA 13.0), but not for sm_75");
    assert!(miss(target("sm_80").for_driver(12040)).ends_with("driver of CUDA 12.4"));
}

#[test]
fn any_edit_makes_a_version_1_program_stale() {
    let edits: [fn(&mut Program); 4] = [
        |program| program.source += "int y;",
        |program| program.headers[0].1 += "int y;",
        |program| program.options[0] += "0",
        |program| program.name_expressions.clear(),
    ];
    for edit in edits {
        let mut edited = program("k.rs", 1, "*x = N;");
        edit(&mut edited);
        assert!(lookup(&edited, target("sm_80")).is_none());
    }
    let key = |line| format_1::key(&program("k.rs", line, "*x = __LINE__;"), Depth::Code);
    assert_ne!(key(1).digest, key(2).digest);
}

#[test]
fn unreadable_bytes_are_told_apart() {
    let message = |bytes: &[u8]| Bundle::from_bytes(bytes).unwrap_err().to_string();
    assert!(message(b"").contains("is not a cuda-rt bundle"));
    assert!(message(&VERSION_1[..100]).contains("damaged or cut short"));
    assert!(
        message(b"cudartBN\x03\0\0\0").contains("format 3, and this release reads up to format 2")
    );
}

#[test]
#[cfg(unix)]
fn a_huge_or_endless_file_is_refused_unread() {
    let message = |path: &Path| Bundle::load(path).unwrap_err().to_string();
    assert!(message(Path::new("/dev/zero")).contains("is not a cuda-rt bundle"));

    let sparse = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&sparse, VERSION_1).unwrap();
    sparse.as_file().set_len(MAX_FILE_BYTES + 1).unwrap();
    assert!(message(sparse.path()).contains("limit of 4 GiB"));
}

#[test]
fn no_mutation_of_a_bundle_is_misread() {
    let mut bundle = Bundle::default();
    for convention in [1, 2] {
        bundle.insert(
            Key { convention, digest: 7 },
            Entry { name: "k".into(), images: vec![samples::compiled(9), samples::compiled(0)] },
        );
    }
    bundle.add_choice("a subject".into(), 3);
    assert_eq!(Bundle::from_bytes(&bundle.to_bytes()).unwrap(), bundle);
    samples::mutate(&bundle.to_bytes(), |bytes| Bundle::from_bytes(bytes).is_ok());
}
