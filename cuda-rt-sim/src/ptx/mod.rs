//! Reads PTX text. Nothing here knows what an instruction means.
//!
//! [`Outline::parse`] reads a module's declarations and skips the bodies of its functions, which
//! [`parse_body`] reads on demand: a module may hold hundreds of kernels, of which one is used.
//! Both take time and memory in proportion to the text.

mod body;
mod declaration;
mod expression;
mod lexer;
mod outline;

use std::collections::HashMap;

pub(crate) use body::parse_body;

use crate::isa::Type;

/// The largest module, in bytes.
pub(crate) const MAX_TEXT_BYTES: usize = 1 << 30;
/// The most bytes in one variable, and in a module's variables together.
pub(crate) const MAX_VARIABLE_BYTES: usize = u32::MAX as usize;
/// How deep scopes, initialisers and expressions may nest.
pub(crate) const MAX_NESTING: usize = 128;

/// Text that is not PTX, or exceeds a limit.
#[derive(Clone, Debug, thiserror::Error)]
#[error("line {line} of the PTX: {message}")]
pub(crate) struct SyntaxError {
    pub(crate) line: u32,
    pub(crate) message: String,
}

type Result<T> = std::result::Result<T, SyntaxError>;

/// A module, less the bodies of its functions.
#[derive(Debug, Default)]
pub(crate) struct Outline {
    pub(crate) variables: Vec<Variable>,
    /// Definitions and prototypes, in the order written.
    pub(crate) functions: Vec<Function>,
    /// The paths that `.loc` refers to by number.
    pub(crate) files: HashMap<u32, String>,
}

/// An `.entry` or a `.func`.
#[derive(Debug)]
pub(crate) struct Function {
    pub(crate) name: String,
    pub(crate) is_kernel: bool,
    pub(crate) results: Vec<Variable>,
    pub(crate) parameters: Vec<Variable>,
    pub(crate) max_block: Option<[u32; 3]>,
    pub(crate) required_block: Option<[u32; 3]>,
    /// Where the text after the opening brace starts. `None` for a prototype.
    pub(crate) body: Option<Position>,
}

/// A place in the text.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Position {
    offset: usize,
    line: u32,
}

/// Where a variable lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StateSpace {
    Register,
    Global,
    Constant,
    Shared,
    Local,
    Parameter,
}

/// One declared name.
#[derive(Clone, Debug)]
pub(crate) struct Variable {
    pub(crate) name: String,
    pub(crate) space: StateSpace,
    /// `None` for an opaque type, or one that the simulator lacks.
    pub(crate) ty: Option<Type>,
    /// The `n` of `.vn`, else 1.
    pub(crate) vector: usize,
    pub(crate) alignment: usize,
    /// Zero for an array of unknown length.
    pub(crate) size: usize,
    /// The `n` of `%r<n>`, which declares `%r0` to `%r(n-1)`.
    pub(crate) family: Option<u32>,
    pub(crate) external: bool,
    pub(crate) managed: bool,
    /// The first bytes of its value; the rest are zero.
    pub(crate) initial: Vec<u8>,
    pub(crate) relocations: Vec<Relocation>,
}

/// A part of an initial value that is an address: `size` bytes of `(symbol + addend) >> shift`.
#[derive(Clone, Debug)]
pub(crate) struct Relocation {
    pub(crate) offset: usize,
    pub(crate) size: usize,
    pub(crate) symbol: String,
    pub(crate) addend: i64,
    pub(crate) shift: u32,
}

/// A constant.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Literal {
    Integer(i64),
    /// The bits of an `f32`, from `0f...`.
    Single(u32),
    /// The bits of an `f64`.
    Double(u64),
}

impl Literal {
    /// The bits of this constant as a value of type `ty`.
    pub(crate) fn encode(self, ty: Type) -> u64 {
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

/// One step of a function's body.
#[derive(Debug)]
pub(crate) enum Statement<'a> {
    OpenScope,
    CloseScope,
    Label(&'a str),
    /// A `.branchtargets` list, and its name.
    Targets(&'a str, Vec<&'a str>),
    Declaration(Box<Variable>),
    /// A `.loc`, and the call that it was inlined at.
    Source(SourcePoint, Option<SourcePoint>),
    Instruction(Instruction<'a>),
}

/// A place in the C++ source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SourcePoint {
    pub(crate) file: u32,
    pub(crate) line: u32,
    pub(crate) column: u32,
}

/// `@guard opcode.modifiers operands;`
#[derive(Debug)]
pub(crate) struct Instruction<'a> {
    pub(crate) line: u32,
    /// The predicate, and whether it is negated.
    pub(crate) guard: Option<(&'a str, bool)>,
    pub(crate) opcode: &'a str,
    pub(crate) modifiers: Vec<&'a str>,
    pub(crate) operands: Vec<Operand<'a>>,
}

/// What an instruction is applied to.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Operand<'a> {
    /// A register, variable, function or label, or the sink `_`.
    Name(&'a str),
    /// `!p`
    Not(&'a str),
    /// `name + 4`
    Offset(&'a str, i64),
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
