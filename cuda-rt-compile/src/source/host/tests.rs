use super::without_host_code;

/// What stays of `text` when `k` is asked for, with single spaces.
fn kept(text: &str) -> String {
    let device_code = without_host_code(text, &["k".into()]);
    assert_eq!(device_code.matches('\n').count(), text.matches('\n').count(), "{device_code}");
    device_code.split_whitespace().collect::<Vec<_>>().join(" ")
}

const K: &str = "__global__ void k() {}";

#[test]
fn what_only_the_host_uses_goes() {
    for host in [
        "int main() { k<<<1, 1>>>(); }",
        "void set_up(int n);",
        "static std::vector<int> history{1, 2};",
        "const char* title = \"}\";",
        "void (*callback)(int) = nullptr;",
        "template <class T> std::ostream& operator<<(std::ostream& to, T it) { return to; }",
        "struct Timer { Timer() : start{0}, end(1) {} int start, end; };",
        "Timer::~Timer() try { stop(); } catch (...) {}",
        "template void launch<float>(float*);",
        "static_assert(sizeof(std::string) > sizeof(title)); char* title;",
        "#include <vector>\n#include \"absent.h\"\n",
        "TEST(Suite, Name) { EXPECT_EQ(1, 1); }",
        "REGISTER(k)\n",
    ] {
        assert_eq!(kept(&format!("{host}\n{K}\n")), K, "{host}");
    }
}

#[test]
fn what_a_kernel_names_stays_however_indirectly() {
    for program in [
        "constexpr int A = 1; const int B = A; __global__ void k() { B; }",
        "const int A = 1; static_assert(A == 1); __global__ void k() {}",
        "enum { ONE, TWO }; __global__ void k() { TWO; }",
        "struct In {}; typedef struct { In in; } Out; __global__ void k(Out) {}",
        "constexpr int n() { return 1; }\n#define N n()\n__global__ void k() { N; }",
        "namespace a { inline namespace b { using T = int; } } __global__ void k(a::T) {}",
        "template <class> struct S; template <> struct S<int> {}; __global__ void k(S<int>) {}",
        "#define API __host__ __device__\nAPI int f() { return 1; } __global__ void k() { f(); }",
        "#define MAKE(name) __global__ void name() {}\nMAKE(k)",
    ] {
        assert_eq!(kept(program), program.replace('\n', " "));
    }
}

#[test]
fn a_host_overload_stays_as_a_declaration_so_that_no_call_changes() {
    let device = "__device__ int f(long) { return 1; } __global__ void k() { f(1); }";
    assert_eq!(
        kept(&format!("int f(int) {{ return g(); }} {device}")),
        format!("int f(int) ; {device}")
    );
}

#[test]
fn a_kept_struct_loses_its_host_methods() {
    let kernel = "__global__ void k(S) {}";
    assert_eq!(
        kept(&format!(
            "struct S {{ int a; std::string text() const {{ return {{}}; }} }}; {kernel}"
        )),
        format!("struct S {{ int a; }}; {kernel}")
    );
}

#[test]
fn blocks_and_conditions_keep_their_shape() {
    assert_eq!(
        kept(&format!("extern \"C\" {{ namespace n {{ void f() {{}} {K} }} }}")),
        format!("extern \"C\" {{ namespace n {{ {K} }} }}")
    );
    assert_eq!(
        kept(&format!("#if A\nvoid f(int) {{\n#else\nvoid f(long) {{\n#endif\n}}\n{K}")),
        format!("#if A #else #endif {K}")
    );
}

#[test]
fn a_declaration_without_an_end_is_left_for_the_compiler_to_refuse() {
    assert_eq!(kept(&format!("{K} int main() {{")), format!("{K} int main() {{"));
}

#[test]
fn no_sequence_of_tokens_moves_a_line() {
    let words: Vec<_> = "k f S ( ) { } [ ] < > ; , : :: = __global__ __device__ struct enum template operator \
                         namespace extern \"C\" const using M \n \n#if\tA\n \n#else\n \n#endif\n \n#define\tM( \
                         \n#define\tM \n#include\t<x>\n \\\n /* */ //"
        .split(' ')
        .collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let text: Vec<_> =
            (0..random.usize(..24)).map(|_| words[random.usize(..words.len())]).collect();
        kept(&text.join(" "));
    }
}
