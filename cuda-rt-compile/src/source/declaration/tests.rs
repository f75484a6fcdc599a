//! What the reader reads, and above all what it leaves alone.

use super::*;

fn lookup(text: &str, name: &str) -> Lookup {
    let mut index = Index::default();
    index.read(0, 1, text);
    index.lookup(name)
}

/// The parameters of `k`, with `c` or `m` for each level of pointer and `?` for an unknown type.
fn types(text: &str) -> String {
    let Lookup::Declared(declaration) = lookup(text, "k") else { panic!("unread: {text}") };
    let types = declaration.parameters.iter().map(|parameter| {
        let Some(CppType { base, pointers }) = &parameter.ty else { return "?".to_owned() };
        let base = if let Base::Known(name) = base { name } else { "?" };
        pointers.iter().fold(base.to_owned(), |ty, &c| ty + if c { "*c" } else { "*m" })
    });
    types.collect::<Vec<_>>().join(" ")
}

#[test]
fn reads_types_however_they_are_spelled() {
    for (list, expected) in [
        ("", ""),
        ("void", ""),
        ("int, unsigned, unsigned n, short int s", "i32 u32 u32 i16"),
        ("long unsigned long int a, signed char b, const size_t c", "u64 i8 usize"),
        ("const float* __restrict__ a, float const *b, float* const c", "f32*c f32*c f32*m"),
        ("const void* const* a, volatile bool*, __half* h", "c_void*c*c bool*m f16*m"),
        ("/* a, b */ double x, // c, d\n uint8_t y", "f64 u8"),
        ("char a, long b, unsigned __int128, long double d, int& e, int f[]", "? ? ? ? ? ?"),
        ("Pair<int, float> a, void (*f)(int, int), const T* b, struct S* s", "? ? ?*c ?*m"),
        ("int a = f(1, 2), float b = 0.5f", "i32 f32"),
    ] {
        assert_eq!(types(&format!("__global__ void k({list}) {{}}")), expected, "{list}");
    }
}

#[test]
fn reads_past_attributes_templates_and_namespaces() {
    for head in [
        "extern \"C\" __global__ void",
        "static __global__ __launch_bounds__(f(1), 2) void",
        "void __global__ __cluster_dims__(2, 1, 1)",
        "#if A\n#endif\nnamespace n { template <typename T> __global__ void",
    ] {
        assert_eq!(types(&format!("{head} k(int n) {{}}")), "i32", "{head}");
    }
    let text = "namespace n {\n#line 40\n\ntemplate <class T> __global__ void k(T* x); }";
    let Lookup::Declared(declaration) = lookup(text, "n::k<{T}, a::b>") else { panic!() };
    assert_eq!(declaration.position.line, 41);
    assert_eq!(declaration.parameters[0].spelling, "T* x");
}

#[test]
fn a_name_that_the_source_redeclares_is_not_taken_at_face_value() {
    assert_eq!(types("typedef int size_t; __global__ void k(size_t n) {}"), "?");
    assert_eq!(types("using half = short; __global__ void k(half n) {}"), "?");
    assert_eq!(types("template <class half> __global__ void k(half* n) {}"), "?*m");
}

#[test]
fn what_a_preprocessor_or_an_overload_could_change_is_unreadable() {
    for text in [
        "#define float double\n__global__ void k(float x) {}",
        "#define MORE , int b\n__global__ void k(int a MORE) {}",
        "#define k other\n__global__ void k(int a) {}",
        "#define __global__\n__global__ void k(int a) {}",
        "#if 0\n__global__ void k(int a) {}\n#endif",
        "__global__ void k(int a\n#if B\n, int b\n#endif\n) {}",
        "__global__ void k(int a) {} __global__ void k(float a, int b) {}",
        "#define MAKE(n) __global__ void n(int a) {}\nMAKE(k)",
        "#define MAKE(n) __global__ void k##n() {}\nMAKE()\n__global__ void k(int a) {}",
        "#include HEADER\n",
        "DROP(__global__ void k(int a) {})",
        "__global__ void k(a)(int a, int b) {}",
        "template <class... A> __global__ void k(A... a) {}",
        "__global__ void k(int a = b<1, 2>::c) {}",
        "typedef void nothing; __global__ void k(nothing) {}",
        "using namespace library;",
    ] {
        assert_eq!(lookup(text, "k"), Lookup::Unreadable, "{text}");
    }
    assert_eq!(lookup("__global__ void ab\\\ncd() {}", "abcd"), Lookup::Unreadable);
    assert_eq!(lookup("__global__ void k_f32() {}", "k_{T}"), Lookup::Unreadable);
    assert_eq!(lookup("__global__ void k() {}", "cub::k<int>"), Lookup::Unreadable);
}

#[test]
fn a_name_that_occurs_nowhere_is_absent() {
    let text = "// __global__ void k() {}\n__global__ void other() { puts(\"k\"); }";
    assert_eq!(lookup(text, "k"), Lookup::Absent);
}

#[test]
fn damaged_declarations_never_panic() {
    let seed = "#ifdef A \n #define B ( x ) x \n #endif \n #line 7 \n template < class T > __global__ \
                void __launch_bounds__ ( 1 ) k ( const T * const * a , Pair < int , T > b , \
                unsigned n = f ( 1 , 2 ) ) { } int main ( ) { }";
    let pieces: Vec<_> = seed.split(' ').collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut still_read = 0;
    for _ in 0..10_000 {
        let mut damaged = pieces.clone();
        for _ in 0..random.usize(1..5) {
            let at = random.usize(..damaged.len());
            let replacement = random.choice(&pieces).filter(|_| random.bool());
            damaged.splice(at..at + random.usize(..2), replacement.copied());
        }
        if let Lookup::Declared(declaration) = lookup(&damaged.join(" "), "k") {
            let commas = damaged.iter().filter(|piece| **piece == ",").count();
            assert!(declaration.parameters.len() <= commas + 1);
            still_read += 1;
        }
    }
    assert!(still_read > 1000, "the damage should often leave a declaration to read");
}

/// At quadratic cost, any one of these would run for many minutes.
#[test]
fn long_runs_are_read_in_one_pass() {
    const RUN: usize = 50_000;
    for piece in ["__global__ ", "__global__ void k(", "__global__ __attribute__(", "#if\n"] {
        assert_ne!(lookup(&(piece.repeat(RUN) + " k"), "k"), Lookup::Absent);
    }
    assert_eq!(types(&format!("__global__ void k(int{} x);", "*".repeat(RUN))), "?");
    let many = types(&format!("__global__ void k({}int);", "int, ".repeat(RUN)));
    assert_eq!(many.matches("i32").count(), RUN + 1);
}
