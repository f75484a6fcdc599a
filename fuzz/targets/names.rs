//! A user's names, defines and paths, which must stay text in the C++ that is generated.

#![no_main]

use cuda_rt::compile::KernelSource;
use cuda_rt::{DeviceCopy, KernelParam};
use cuda_rt_compile::source::{TokenKind, is_identifier, line_directive, tokens};

#[derive(Clone, Copy, DeviceCopy)]
#[repr(C)]
struct Cell {
    value: u32,
}

fn listing(source: KernelSource, name: &str) -> Option<String> {
    let program =
        source.handle(name, &[Cell::PARAM_TYPE]).and_then(|kernel| kernel.source()).ok()?;
    // There is such a line for each word of the proof that has our prefix, a user's too.
    let is_shield = |line: &str| line.strip_prefix("#undef ").is_some_and(is_identifier);
    Some(program.split_inclusive('\n').filter(|line| !is_shield(line.trim_end())).collect())
}

/// What gives a program its shape: the ends of statements, braces and the lines of directives, each
/// with its depth in parentheses.
fn skeleton(program: &str) -> Vec<(&str, i32)> {
    let mut skeleton = Vec::new();
    let mut depth = 0;
    for token in tokens(program) {
        match token.text {
            _ if token.in_directive && token.kind != TokenKind::LineEnd => {}
            "(" => depth += 1,
            ")" => depth -= 1,
            ";" | "{" | "}" | "\n" => skeleton.push((token.text, depth)),
            _ => {}
        }
    }
    skeleton
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut fields = text.split('\x0c');
    let [source, name, define, value, path] = [(); 5].map(|()| fields.next().unwrap_or_default());

    // The source decides whether `Cell` is generated.
    if !source.contains("include") {
        listing(KernelSource::new(source), "k");
    }

    let with = |name, define, value| listing(KernelSource::new("").define(define, value), name);
    let plain = with("k", "A", "1").unwrap();
    for program in [with(name, "A", "1"), with("k", define, value)].into_iter().flatten() {
        assert_eq!(skeleton(&program), skeleton(&plain));
    }

    let directive = line_directive(1, path);
    let kinds: Vec<_> = tokens(&directive).filter(|it| !it.is_blank()).map(|it| it.kind).collect();
    assert_eq!(kinds[3..], [TokenKind::Literal, TokenKind::LineEnd]);
});
