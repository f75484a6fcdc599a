//! Decoding, cleaning and include scanning, of files that include each other.

#![no_main]

use std::fs;
use std::sync::LazyLock;

use cuda_rt_compile::source::{Reader, directives, tokens, with_angle_includes};

/// The input is split into these at each form feed.
const FILES: [&str; 3] = ["k.cu", "a.h", "b.h"];

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

/// Whether an include might lead out of the folder.
fn strays(bytes: &[u8]) -> bool {
    let visible: Vec<_> = bytes.iter().copied().filter(u8::is_ascii_graphic).collect();
    visible.windows(2).any(|pair| matches!(pair, [b'.', b'.'] | [b'"' | b'<', b'/' | b'\\']))
}

fn read(bytes: &[u8]) {
    let mut parts = bytes.splitn(FILES.len(), |&byte| byte == b'\x0c');
    for name in FILES {
        fs::write(FOLDER.path().join(name), parts.next().unwrap_or_default()).unwrap();
    }
    let Ok(source) = Reader::new(FOLDER.path()).include_dirs(["."]).file(FILES[0]) else { return };
    let unfollowed = Reader::default().file(FOLDER.path().join(FILES[0])).unwrap();
    assert_eq!(source.text.lines().count(), unfollowed.text.lines().count(), "no line moves");
    assert!(source.headers.len() <= FILES.len(), "each file is read once");
    for text in source.headers.iter().map(|header| &header.text).chain([&source.text]) {
        assert!(text.ends_with('\n') && !text.ends_with("\\\n") && !text.contains(['\r', '\0']));
        assert_eq!(tokens(text).map(|token| token.text).collect::<String>(), *text);
        let angled = with_angle_includes(text);
        assert_eq!(angled.len(), text.len());
        directives(&angled).for_each(|directive| _ = directive.header());
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if !strays(bytes) {
        read(bytes);
    }
});
