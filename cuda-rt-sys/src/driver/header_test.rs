//! Holds every declaration to `cuda.h`, by having a C compiler check assertions made from them.

use std::path::PathBuf;
use std::process::Command;

use super::*;

/// The macro makes the header declare the older symbols too, each under its exact name.
const PREAMBLE: &str = "
#define __CUDA_API_VERSION_INTERNAL
#include <stddef.h>
#include <cuda.h>
typedef char c_char; typedef int c_int; typedef unsigned c_uint; typedef void c_void;
typedef unsigned long long c_ulonglong; typedef size_t usize; typedef float f32;
typedef uint8_t u8; typedef uint16_t u16; typedef uint32_t u32; typedef uint64_t u64;
";

/// The version of the header that declarations marked `newer` were taken from.
const NEWER: u32 = 13000;
/// The same, for `newest`.
const NEWEST: u32 = 13050;

/// C source that compiles only if the header agrees with the Rust declarations.
pub(super) struct Claims {
    source: String,
    /// The oldest header that the next claims hold for.
    since: u32,
}

/// A Rust type, as `stringify!` spells it, in C.
fn c_type(rust: &str) -> String {
    let rust = rust.replace(char::is_whitespace, "");
    if let Some(pointee) = rust.strip_prefix("*mut") {
        format!("{} *", c_type(pointee))
    } else if let Some(pointee) = rust.strip_prefix("*const") {
        format!("{} const *", c_type(pointee))
    } else if let Some((element, len)) = rust.strip_prefix('[').and_then(|r| r.split_once(';')) {
        format!("{element}[{len}")
    } else if let Some((_, signature)) = rust.split_once("fn(") {
        let (arguments, result) = signature.trim_end_matches('>').split_once(')').unwrap();
        let result = result.strip_prefix("->").unwrap_or("void");
        format!("{result} (*)({})", c_types(arguments.split(',')))
    } else {
        rust
    }
}

fn c_types<'a>(rust: impl Iterator<Item = &'a str>) -> String {
    rust.map(c_type).reduce(|list, next| format!("{list}, {next}")).unwrap_or("void".into())
}

impl Claims {
    fn new() -> Self {
        Self { source: PREAMBLE.into(), since: 0 }
    }

    fn claim(&mut self, condition: String) {
        let since = self.since;
        self.source += &format!(
            "#if CUDA_VERSION >= {since}\n_Static_assert({condition}, {condition:?});\n#endif\n"
        );
    }

    fn marked(&mut self, mark: &str) {
        self.since = match mark {
            "" => 0,
            "newer" => NEWER,
            _ => NEWEST,
        };
    }

    pub(super) fn same_type(&mut self, c: &str, rust: &str) {
        self.claim(format!("__builtin_types_compatible_p({c}, {})", c_type(rust)));
    }

    pub(super) fn constant(&mut self, name: &str, value: i64) {
        self.claim(format!("(long long){name} == {value}"));
    }

    pub(super) fn enumeration(&mut self, name: &str, values: &[(&str, u32, &str)]) {
        for &(constant, value, mark) in values {
            self.marked(mark);
            self.constant(constant, value.into());
            self.same_type(name, "u32");
        }
        self.since = 0;
    }

    /// Gives C a name for the type of a member such as `Outer.inner`.
    pub(super) fn name_member(&mut self, name: &str, member: &str) {
        let (outer, path) = member.split_once('.').unwrap();
        self.source += &format!("typedef __typeof__((({outer} *)0)->{path}) {name};\n");
    }

    pub(super) fn layout<T>(&mut self, name: &str, mark: &str, fields: &[(&str, &str, usize)]) {
        self.marked(mark);
        self.claim(format!("sizeof({name}) == {}", size_of::<T>()));
        self.claim(format!("_Alignof({name}) == {}", align_of::<T>()));
        for &(field, rust, offset) in fields {
            let field = field.trim_start_matches("r#");
            let member = format!("(({name} *)0)->{field}");
            self.claim(format!("offsetof({name}, {field}) == {offset}"));
            if field == "reserved" {
                self.claim(format!("sizeof({member}) == sizeof({})", c_type(rust)));
            } else {
                self.same_type(&format!("__typeof__({member})"), rust);
            }
        }
        self.since = 0;
    }

    pub(super) fn function(&mut self, name: &str, arguments: &[&str]) {
        self.since = introduced_in(name).unwrap_or(0);
        self.source += &format!("#undef {name}\n");
        let prototype = format!("CUresult({})", c_types(arguments.iter().copied()));
        self.claim(format!("__builtin_types_compatible_p(__typeof__({name}), {prototype})"));
        self.since = 0;
    }

    /// The compiler's complaints, if it has any.
    fn check(&self) -> Result<(), String> {
        let folders: &[PathBuf] =
            crate::nvrtc::find(crate::nvrtc::Needs::of_driver(None)).unwrap().include_dirs();
        let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
        std::fs::write(&file, &self.source).unwrap();
        let output = Command::new("cc")
            .args(["-fsyntax-only", "-w"])
            .args(folders.iter().map(|folder| format!("-I{}", folder.display())))
            .arg(file.path())
            .output()
            .expect("this test needs a C compiler");
        if output.status.success() {
            return Ok(());
        }
        Err(String::from_utf8_lossy(&output.stderr).into())
    }
}

#[test]
fn every_declaration_matches_the_header() {
    let mut claims = Claims::new();
    attributes::claim_enums(&mut claims);
    codes::claim_enums(&mut claims);
    enums::claim_enums(&mut claims);
    enums::claim_constants(&mut claims);
    handles::claim_aliases(&mut claims);
    structs::claim_structs(&mut claims);
    functions::claim_functions(&mut claims);
    claims.constant("CU_STREAM_LEGACY", CU_STREAM_LEGACY.0 as i64);
    claims.constant("CU_STREAM_PER_THREAD", CU_STREAM_PER_THREAD.0 as i64);
    claims.check().unwrap_or_else(|complaints| panic!("{complaints}"));
}

#[test]
fn wrong_declarations_are_caught() {
    let mut claims = Claims::new();
    claims.constant("CU_JIT_INPUT_PTX", 0);
    claims.layout::<CUmemLocation>("CUmemLocation", "", &[("id", "c_int", 0)]);
    // The symbol without a suffix takes 32-bit sizes, whatever the plain C name means.
    claims.function("cuMemAlloc", &["*mut CUdeviceptr", "usize"]);
    let complaints = claims.check().unwrap_err();
    assert_eq!(complaints.matches("error: static").count(), 3, "{complaints}");
}
