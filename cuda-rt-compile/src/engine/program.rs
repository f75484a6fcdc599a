//! What the compiler is given: a translation unit and all that it needs, in memory.

/// A CUDA C++ translation unit, with everything that decides what it compiles to.
///
/// ```
/// let mut program = cuda_rt_compile::Program::new("fill", "__global__ void fill(int* x) { *x = N; }");
/// program.options.push("-DN=7".into());
/// program.name_expressions.push("fill".into());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Program {
    /// What messages and dumps call the program.
    pub name: String,
    /// The text to compile, with `#line` directives that say where each part came from.
    pub source: String,
    /// Headers, as the name that `#include` spells and the contents.
    ///
    /// Names that start with `cuda_rt/` mark code that the user did not write.
    pub headers: Vec<(String, String)>,
    /// NVRTC options, one to an element. The language is C++17 unless `-std` says otherwise.
    pub options: Vec<String>,
    /// Kernels, template instances and `&variables` whose lowered names are wanted.
    pub name_expressions: Vec<String>,
    /// The user's folders in which the headers were looked for, to name when one is missing.
    pub searched: Vec<String>,
}

impl Program {
    /// A program with no headers and no options.
    pub fn new(name: impl Into<String>, source: impl Into<String>) -> Self {
        Self { name: name.into(), source: source.into(), ..Self::default() }
    }

    /// The whole program as one text to read: options, source, and then each header, which is
    /// under `#if 0`.
    pub fn listing(&self) -> String {
        let mut listing = format!("// options: {:?}\n{}\n", self.options, self.source);
        for (name, text) in &self.headers {
            listing += &format!("\n#if 0 // header {name:?}\n{text}\n#endif\n");
        }
        listing
    }
}
