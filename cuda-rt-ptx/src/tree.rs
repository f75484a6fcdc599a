//! What the parser makes of a module. Nothing here knows what an instruction means.

use std::collections::HashSet;
use std::ops::Range;

use crate::Type;

/// Bytes of the module's text.
pub type Span = Range<usize>;

/// A module, less the bodies of its functions.
#[derive(Debug, Default)]
pub struct Outline {
    /// The variables at file scope.
    pub variables: Vec<Variable>,
    /// Definitions and prototypes, in the order written.
    pub functions: Vec<Function>,
    /// The paths that `.loc` refers to.
    pub files: Vec<File>,
    /// The data for debuggers.
    pub sections: Vec<Section>,
    /// All else at file scope: `.version`, `.target`, `.pragma`, `.alias` and so on.
    pub directives: Vec<Directive>,
}

impl Outline {
    /// The functions that the module declares and does not define, other than the driver's own.
    pub fn unresolved_functions(&self) -> impl Iterator<Item = &str> {
        const SYSTEM_CALLS: [&str; 4] = ["vprintf", "malloc", "free", "__assertfail"];
        let defined = self.functions.iter().filter(|it| it.body.is_some());
        let defined: HashSet<_> = defined.map(|it| it.name.as_str()).chain(SYSTEM_CALLS).collect();
        self.functions.iter().map(|it| it.name.as_str()).filter(move |name| !defined.contains(name))
    }

    /// The `__device__` and `__constant__` variables that the module defines.
    pub fn module_variables(&self) -> impl Iterator<Item = &Variable> {
        let is_in_memory = |space| matches!(space, StateSpace::Global | StateSpace::Constant);
        self.variables.iter().filter(move |it| is_in_memory(it.space) && !it.external)
    }
}

/// A `.file`.
#[derive(Debug)]
pub struct File {
    /// The whole directive, with the time and the size that may follow the path.
    pub span: Span,
    /// What `.loc` calls it.
    pub number: u32,
    /// The path.
    pub path: String,
    /// The path as it is written between the quotes.
    pub spelling: String,
}

/// A `.section`.
#[derive(Debug)]
pub struct Section {
    /// The whole directive.
    pub span: Span,
    /// Its name, without the dot.
    pub name: String,
    pub(crate) contents: Position,
}

/// A directive that declares nothing.
#[derive(Clone, Debug)]
pub struct Directive {
    /// The directive, with its operands and any label.
    pub span: Span,
    /// Its name, without the dot.
    pub name: String,
}

/// An `.entry` or a `.func`.
#[derive(Debug)]
pub struct Function {
    /// From its linkage to the end of its body.
    pub span: Span,
    /// Its symbol.
    pub name: String,
    /// Whether it is an `.entry`.
    pub is_kernel: bool,
    /// What it returns.
    pub results: Vec<Variable>,
    /// What it takes.
    pub parameters: Vec<Variable>,
    /// The list of parameters with its parentheses. Without one, this is empty and follows the name.
    pub parameter_list: Span,
    /// What stands between the parameters and the body.
    pub directives: Vec<Directive>,
    /// The extents of `.maxntid`.
    pub max_block: Option<[u32; 3]>,
    /// The extents of `.reqntid`.
    pub required_block: Option<[u32; 3]>,
    /// Where the text after the opening brace starts. `None` for a prototype.
    pub body: Option<Position>,
}

/// A place in the text.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    pub(crate) offset: usize,
    pub(crate) line: u32,
}

/// Where a variable lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each is the space of that name in PTX")]
pub enum StateSpace {
    Register,
    Global,
    Constant,
    Shared,
    Local,
    Parameter,
}

/// One declared name.
#[derive(Clone, Debug)]
pub struct Variable {
    /// The whole declaration, which may have other names too.
    pub span: Span,
    /// Its symbol.
    pub name: String,
    /// Where it lives.
    pub space: StateSpace,
    /// `None` for an opaque type, or one of 128 bits.
    pub ty: Option<Type>,
    /// The `n` of `.vn`, else 1.
    pub vector: usize,
    /// In bytes.
    pub alignment: usize,
    /// In bytes, and zero for an array of unknown length.
    pub size: usize,
    /// The `n` of `%r<n>`, which declares `%r0` to `%r(n-1)`.
    pub family: Option<u32>,
    /// Whether it is only declared here.
    pub external: bool,
    /// Whether the host can reach it too.
    pub managed: bool,
    /// The first bytes of its value; the rest are zero.
    pub initial: Vec<u8>,
    /// The addresses in its value.
    pub relocations: Vec<Relocation>,
}

/// A part of an initial value that is an address: `size` bytes of `(symbol + addend) >> shift`.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the formula explains them")]
pub struct Relocation {
    pub offset: usize,
    pub size: usize,
    pub symbol: String,
    pub addend: i64,
    pub shift: u32,
}

/// A constant.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Literal {
    /// A whole number.
    Integer(i64),
    /// The bits of an `f32`, from `0f...`.
    Single(u32),
    /// The bits of an `f64`.
    Double(u64),
}

impl Literal {
    /// The bits of this constant as a value of type `ty`.
    pub fn encode(self, ty: Type) -> u64 {
        let bits = match (self, ty) {
            (Self::Integer(value), Type::Pred) => u64::from(value != 0),
            (Self::Integer(value), Type::F32) => (value as f32).to_bits().into(),
            (Self::Integer(value), Type::F64) => (value as f64).to_bits(),
            (Self::Integer(value), _) => value as u64,
            (Self::Single(bits), Type::F64) => f64::from(f32::from_bits(bits)).to_bits(),
            (Self::Single(bits), _) => bits.into(),
            (Self::Double(bits), _) if ty.bits() == 64 => bits,
            (Self::Double(bits), Type::F16) => {
                half::f16::from_f64(f64::from_bits(bits)).to_bits().into()
            }
            (Self::Double(bits), _) => (f64::from_bits(bits) as f32).to_bits().into(),
        };
        bits & ty.mask()
    }
}

/// One step of a function's body, and its text.
#[derive(Debug)]
pub struct Statement<'a> {
    /// With its `;`. The names of one declaration share it.
    pub span: Span,
    /// What it is.
    pub kind: StatementKind<'a>,
}

/// What a [`Statement`] is.
#[derive(Debug)]
pub enum StatementKind<'a> {
    /// `{`
    OpenScope,
    /// `}`
    CloseScope,
    /// `name:`
    Label(&'a str),
    /// A `.branchtargets` list, and its name.
    Targets(&'a str, Vec<&'a str>),
    /// Registers or a variable.
    Declaration(Box<Variable>),
    /// A `.loc`, and the call that it was inlined at.
    Source(SourcePoint, Option<SourcePoint>),
    /// A `.pragma`, `.callprototype` or `.calltargets`, by that name.
    Directive(&'a str),
    /// Something to execute.
    Instruction(Instruction<'a>),
}

/// A place in the C++ source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourcePoint {
    /// The number of a [`File`].
    pub file: u32,
    /// From 1, or 0 for code that the compiler made up.
    pub line: u32,
    /// From 1.
    pub column: u32,
}

/// `@guard opcode.modifiers operands;`
#[derive(Debug)]
pub struct Instruction<'a> {
    /// Its line in the PTX.
    pub line: u32,
    /// The predicate, and whether it is negated.
    pub guard: Option<(&'a str, bool)>,
    /// What precedes the first dot.
    pub opcode: &'a str,
    /// Without their dots.
    pub modifiers: Vec<&'a str>,
    /// In order.
    pub operands: Vec<Operand<'a>>,
}

/// What an instruction is applied to.
#[derive(Clone, Debug, PartialEq)]
pub enum Operand<'a> {
    /// A register, variable, function or label, or the sink `_`.
    Name(&'a str),
    /// `!p`
    Not(&'a str),
    /// `name + 4`
    Offset(&'a str, i64),
    /// A constant.
    Literal(Literal),
    /// `a|b`
    Pair(Box<[Operand<'a>; 2]>),
    /// `{a, b}`
    Vector(Vec<Operand<'a>>),
    /// `[a]`, or a texture's `[a, {x, y}]`.
    Address(Vec<Operand<'a>>),
    /// A call's `(a, b)`.
    List(Vec<Operand<'a>>),
}
