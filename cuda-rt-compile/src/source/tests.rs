//! Files as people save them, includes, limits, and damaged input.

use std::fs;
use std::path::Path;

use super::*;

const KERNEL: &str = "// größe\n#define TWO 1 + \\\n 1\n__global__ void k(int* x) { *x = TWO; }\n";

fn tree(files: &[(&str, &[u8])]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        write(root.path(), name, bytes);
    }
    root
}

fn write(root: &Path, name: &str, bytes: impl AsRef<[u8]>) {
    let path = root.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

fn read(bytes: &[u8]) -> Result<String, String> {
    let root = tree(&[("k.cu", bytes)]);
    Reader::new(root.path()).file("k.cu").map(|source| source.text).map_err(|e| e.to_string())
}

#[test]
fn every_way_of_saving_gives_the_same_text() {
    let marked = format!("\u{feff}{KERNEL}");
    let utf16 =
        |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
    let utf32 = |text: &str, order: fn(u32) -> [u8; 4]| {
        text.chars().map(u32::from).flat_map(order).collect()
    };
    let variants: [(&str, Vec<u8>); 18] = [
        ("BOM", marked.clone().into()),
        ("CRLF", KERNEL.replace('\n', "\r\n").into()),
        ("CR CR LF", KERNEL.replace('\n', "\r\r\n").into()),
        ("CR", KERNEL.replace('\n', "\r").into()),
        ("Latin-1", KERNEL.chars().map(|c| c as u8).collect()),
        ("UTF-16 LE", utf16(&marked.replace('\n', "\r\n"), u16::to_le_bytes)),
        ("UTF-16 BE", utf16(&marked, u16::to_be_bytes)),
        ("UTF-16 LE, no mark", utf16(KERNEL, u16::to_le_bytes)),
        ("UTF-16 BE, no mark", utf16(KERNEL, u16::to_be_bytes)),
        ("UTF-32 LE", utf32(&marked, u32::to_le_bytes)),
        ("UTF-32 BE", utf32(&marked, u32::to_be_bytes)),
        ("no final newline", KERNEL.trim_end().into()),
        ("NUL padding", format!("{KERNEL}\0\0\0").into()),
        ("Ctrl-Z", format!("{KERNEL}\x1a").into()),
        ("no-break space", KERNEL.replace("void ", "void\u{a0}").into()),
        ("zero-width space", KERNEL.replace("void", "\u{200b}void").into()),
        ("two files joined", KERNEL.replace("#define", "\u{feff}#define").into()),
        ("space after a backslash", KERNEL.replace('\\', "\\ \t").into()),
    ];
    for (name, bytes) in variants {
        assert_eq!(read(&bytes).as_deref(), Ok(KERNEL), "{name}");
    }
}

#[test]
fn literals_and_comments_keep_their_characters() {
    let text = "puts(\"a\u{a0}b\"); // c\u{a0}\\ \nR\"x(\u{a0}\\ \n)\")x\";\n";
    assert_eq!(read(text.as_bytes()).as_deref(), Ok(text));
    assert_eq!(read(b"// \xff\nint x;\n").as_deref(), Ok("// ÿ\nint x;\n"));
}

#[test]
fn a_final_backslash_cannot_swallow_what_is_appended() {
    assert_eq!(read(b"// C:\\").as_deref(), Ok("// C:\\\n\n"));
    assert_eq!(read(b"#define A \\\r\n").as_deref(), Ok("#define A \\\n\n"));
}

#[test]
fn what_cannot_be_read_is_refused_with_file_line_and_cause() {
    let cases: [(&[u8], &str); 4] = [
        (b"int a;\r\nint b;\rint\0 c;\n", "k.cu:3: a NUL character"),
        (b"\xff\xfea\0\n\0\x00\xd8a\0", "k.cu:2: the file starts as UTF-16"),
        (b"\xff\xfea\0b", "k.cu:1: the file starts as UTF-16"),
        (b"int a;\n// \x95\x5c\nint b;\n", "k.cu:2: the file is not UTF-8"),
    ];
    for (bytes, expected) in cases {
        let error = read(bytes).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
    let root = tree(&[("dir/k.cu", b"")]);
    let error = |path| Reader::new(root.path()).file(path).unwrap_err().to_string();
    assert!(error("absent.cu").starts_with("absent.cu: there is no file at"));
    assert!(error("dir").starts_with("dir: this is not a file"));
}

#[test]
fn includes_resolve_beside_their_file_and_then_in_the_include_folders() {
    let root = tree(&[
        ("src/k.cu", b"#include \"d/x.h\"\n#include <y.h>\n#include \"cuda_fp16.h\"\n"),
        ("src/d/x.h", b" # /* c */ include\"y.h\" // d\n#include \"..\\..\\my inc\\y.h\"\n"),
        ("src/d/y.h", b"near"),
        ("src/y.h", b"not for angle brackets"),
        ("my inc/y.h", b"far"),
    ]);
    let source = Reader::new(root.path()).include_dirs(["my inc"]).file("./src/k.cu").unwrap();
    assert_eq!(source.name, "src/k.cu");
    assert_eq!(
        source.text,
        "#include \"embedded/0/x.h\"\n#include \"embedded/1/y.h\"\n#include \"cuda_fp16.h\"\n"
    );
    let headers: Vec<_> = source.headers.iter().map(|h| (&*h.name, &*h.text)).collect();
    let x = "#line 1 \"src/d/x.h\"\n # /* c */ include\"embedded/2/y.h\" // d\n\
             #include \"embedded/1/y.h\"\n";
    assert_eq!(
        headers,
        [
            ("embedded/0/x.h", x),
            ("embedded/1/y.h", "#line 1 \"my inc/y.h\"\nfar\n"),
            ("embedded/2/y.h", "#line 1 \"src/d/y.h\"\nnear\n"),
        ]
    );
    assert_eq!((source.files.len(), source.missing.len()), (4, 0));
}

#[test]
fn includes_in_comments_and_literals_are_not_followed() {
    let root = tree(&[("a.h", b"")]);
    let text = "// #include \"a.h\"\n/*\n#include \"a.h\"\n*/ // \\\n#include \"a.h\"\n\
                auto s = R\"(\n#include \"a.h\"\n)\"; int n = 1'000; #include \"a.h\"\n";
    let source = Reader::new(root.path()).text("k.rs", 1, text).unwrap();
    assert_eq!((&*source.text, source.headers.len()), (text, 0));
}

#[test]
fn has_include_sees_the_users_headers() {
    let root = tree(&[("a.h", b"")]);
    let text = "#if __has_include( \\\n\"a.h\") && !__has_include(<b.h>)\n#endif\n";
    let source = Reader::new(root.path()).text("k.rs", 1, text).unwrap();
    assert_eq!(source.text, "#if (1)\\\n && !__has_include(<b.h>)\n#endif\n");
}

#[test]
fn only_a_header_that_is_surely_needed_counts_as_missing() {
    let text = "#ifdef HIP\n#include \"hip.cuh\"\n#endif\n#include \"mma.h\"\n\
                #include \"cub/block/block_scan.cuh\"\n#include \"typo.cuh\"\n";
    let missing = Reader::default().text("k.rs", 10, text).unwrap().missing;
    assert_eq!(missing.len(), 1);
    assert!(missing[0].to_string().starts_with("k.rs:15: cannot find the header `typo.cuh`"));
}

#[test]
fn cycles_end_and_each_header_is_read_once() {
    let root = tree(&[
        ("a.h", b"#include \"d/b.h\"\n#include \"./a.h\"\n"),
        ("d/b.h", b"#include \"../d/../a.h\"\n"),
    ]);
    let source = Reader::new(root.path()).text("k.rs", 1, "#include \"a.h\"").unwrap();
    assert_eq!(source.headers.len(), 2);
    assert!(source.headers[1].text.ends_with("#include \"embedded/0/a.h\"\n"));
}

#[test]
fn depth_and_size_are_limited() {
    let root = tree(&[]);
    for level in 0..=MAX_INCLUDE_DEPTH {
        // Each header includes the next twice: following every include would take 2^200 steps.
        let include = format!("#include \"../some folder with a long name/{}.h\"\n", level + 1);
        write(root.path(), &format!("some folder with a long name/{level}.h"), include.repeat(2));
    }
    let reader = Reader::new(root.path());
    let first = "some folder with a long name/0.h";
    assert_eq!(reader.file(first).unwrap().headers.len(), MAX_INCLUDE_DEPTH);
    write(root.path(), "some folder with a long name/201.h", "");
    let error = reader.file(first).unwrap_err().to_string();
    assert!(error.contains("/200.h:1: includes are nested more than 200 deep"), "{error}");

    let huge = fs::File::create(root.path().join("huge.cu")).unwrap();
    huge.set_len(MAX_SOURCE_BYTES as u64 + 1).unwrap();
    assert!(reader.file("huge.cu").unwrap_err().message.contains("limit of 64 MiB"));
}

#[test]
fn a_path_stays_text_in_a_line_directive() {
    assert_eq!(line_directive(7, "a \"é\"\\b\n.cu"), "#line 7 \"a \\\"é\\\"\\\\b\\012.cu\"\n");
}

#[test]
fn damaged_sources_never_panic_and_keep_their_lines() {
    const PIECES: [&str; 20] = [
        "\"",
        "'",
        "\\",
        "\n",
        "\\\n",
        "/*",
        "*/",
        "//",
        "R\"x(",
        ")x\"",
        "#",
        "include",
        "<",
        ">",
        "__has_include(",
        ")",
        "é",
        "\u{a0}",
        "\"a.h\"",
        "1'",
    ];
    let root = tree(&[("a.h", b"")]);
    let reader = Reader::new(root.path()).include_dirs(["."]);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..4000 {
        let seed = "#include \"a.h\"\n#if __has_include(<a.h>)\n#include <a.h>\n#endif\nint x;\n";
        let mut pieces: Vec<&str> = seed.split_inclusive(|c: char| !c.is_alphabetic()).collect();
        for _ in 0..random.usize(1..6) {
            let at = random.usize(..pieces.len());
            pieces.splice(at..at + random.usize(..2), random.choice(PIECES));
        }
        let text = pieces.concat() + "end\n";
        assert_eq!(tokens(&text).map(|token| token.text).collect::<String>(), text);
        let source = reader.text("k.rs", 1, &text).unwrap();
        assert_eq!(source.text.lines().count(), text.lines().count(), "{text:?}");

        let mut bytes = text.into_bytes();
        for _ in 0..3 {
            let at = random.usize(..4);
            bytes[at] = random.choice([0, 0xfe, 0xff, 0xd8, b'\r']).unwrap();
        }
        if let Ok(text) = decode::decode("k.cu", &bytes).and_then(|t| clean::clean("k.cu", 1, &t)) {
            assert!(!text.contains(['\0', '\r']) && text.ends_with('\n'), "{bytes:?}");
        }
    }
}

/// At quadratic cost, any one of these would run for hours.
#[test]
fn long_runs_of_unclosed_constructs_are_read_in_one_pass() {
    for piece in ["\"", "'\\", "/*", "//\\\n", "R\"(", "R\" ", "\\ ", "__has_include(<", "\n#if "] {
        let text = format!("#if {}x\n", piece.repeat(100_000));
        assert_eq!(Reader::default().text("k.rs", 1, &text).unwrap().text, text, "{piece}");
    }
}
