use super::*;

const MODULE: &str = r#"// A comment.
.version 8.0
.target sm_90, debug
.address_size 64
.pragma "nounroll";
.invented 1, 2
.extern .func (.param .b32 status) vprintf(.param .b64 format, .param .b64 values);
.visible .global .attribute(.managed) .align 4 .b8 table[4] = {1, 2}, other;
.func helper .noreturn { trap; }
.alias twin, helper;
.visible .entry kernel(.param .u64 .ptr .global .align 8 out) .maxntid 32, 2 .reqnctapercluster 2
{
    .reg .b64 %rd<3>, %spare; /* two names */
    .loc 1 7 3, function_name $L__name, inlined_at 1 9 1
again:
    .pragma "nounroll";
    {
        shape: .callprototype ()_ (.param .b32 _);
        @!%p1 ld.global.v2.u32 {%r1, %r2}, [%rd1+-8];
    }
    ret;
}
.file 1 "caf\303\251\\k.cu", 1700000000, 12
.section .debug_info { start: .b8 1, 255 .b32 .debug_abbrev .b16 258 .b64 $L__name+3 }
"#;

/// The characters that no span covers, less white space.
fn uncovered(text: &str, spans: Vec<Span>) -> String {
    let is_covered = |at: &usize| spans.iter().any(|span| span.contains(at));
    let left = text.char_indices().filter(|(at, c)| !is_covered(at) && !c.is_whitespace());
    left.map(|(_, character)| character).collect()
}

#[test]
fn only_comments_lie_outside_the_spans() {
    let outline = Outline::parse(MODULE).unwrap();
    let mut spans: Vec<_> = outline.variables.iter().map(|it| it.span.clone()).collect();
    spans.extend(outline.files.iter().map(|it| it.span.clone()));
    spans.extend(outline.sections.iter().map(|it| it.span.clone()));
    spans.extend(outline.directives.iter().map(|it| it.span.clone()));
    for function in &outline.functions {
        let Some(body) = function.body else {
            spans.push(function.span.clone());
            continue;
        };
        spans.push(function.span.start..function.parameter_list.end);
        spans.extend(function.directives.iter().map(|it| it.span.clone()));
        spans.extend(parse_body(MODULE, body).unwrap().into_iter().map(|it| it.span));
    }
    assert_eq!(uncovered(MODULE, spans), "//Acomment./*twonames*/");
}

#[test]
fn a_statement_is_replaced_by_its_span() {
    let kernel = Outline::parse(MODULE).unwrap().functions.pop().unwrap();
    let body = parse_body(MODULE, kernel.body.unwrap()).unwrap();
    let load = body.iter().find(|it| matches!(it.kind, StatementKind::Instruction(_))).unwrap();
    let mut edits = Edits::default();
    edits.replace(load.span.clone(), "third;");
    edits.insert(load.span.start, "first; ");
    edits.insert(load.span.start, "second; ");
    let expected =
        MODULE.replace("@!%p1 ld.global.v2.u32 {%r1, %r2}, [%rd1+-8];", "first; second; third;");
    assert_eq!(edits.apply(MODULE), expected);
}

#[test]
fn paths_and_sections_are_decoded() {
    let outline = Outline::parse(MODULE).unwrap();
    assert_eq!(outline.files[0].path, "café\\k.cu");
    assert_eq!(quote("café\\k.cu"), r#""caf\303\251\\k.cu""#);
    let bytes = outline.sections[0].bytes(MODULE).unwrap();
    assert_eq!(bytes, [1, 255, 0, 0, 0, 0, 2, 1, 3, 0, 0, 0, 0, 0, 0, 0]);
}
