//! A Rust type as C++ must see it. Every description can be built in a constant.

use std::any::TypeId;
use std::collections::HashSet;
use std::fmt;

/// The size of a `cuda_rt::slice`: an address, a length, and two words for reporting a bad index.
pub const SLICE_BYTES: usize = 4 * size_of::<u64>();

/// The layout and meaning of a type that crosses between Rust and CUDA C++.
///
/// Take one from `DeviceCopy::TYPE` or `KernelParam::PARAM_TYPE`. Its variants are not a stable
/// interface.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Type {
    /// `c_void`, which only exists behind a pointer.
    #[doc(hidden)]
    Void,
    /// A number or a truth value that both languages have built in.
    #[doc(hidden)]
    Scalar(Scalar),
    /// A real and an imaginary part, aligned to their joint size.
    #[doc(hidden)]
    Complex(Scalar),
    /// A device address.
    #[doc(hidden)]
    Pointer {
        /// What it points to.
        pointee: &'static Type,
        /// Whether the kernel may write through it.
        mutable: bool,
    },
    /// A `cuda_rt::slice`, whose indices are checked.
    #[doc(hidden)]
    Slice {
        /// What it holds.
        element: &'static Type,
        /// Whether the kernel may write to it.
        mutable: bool,
    },
    /// A `cuda_rt::tensor`, whose indices are checked on each axis. It starts like a slice.
    #[doc(hidden)]
    Tensor {
        /// What it holds.
        element: &'static Type,
        /// How many axes it has.
        rank: usize,
        /// Whether the kernel may write to it.
        mutable: bool,
    },
    /// A fixed number of elements, inline.
    #[doc(hidden)]
    Array {
        /// What it holds.
        element: &'static Type,
        /// How many.
        len: usize,
    },
    /// A `repr(C)` struct, proved field by field.
    #[doc(hidden)]
    Struct(&'static Struct),
    /// An enum without fields.
    #[doc(hidden)]
    Enum(&'static Enum),
    /// A C++ type that is known by its name, such as `__half` or `CUtensorMap`.
    #[doc(hidden)]
    Opaque(&'static Opaque),
    /// A type that is described on demand, which lets a struct point to itself.
    #[doc(hidden)]
    Deferred(fn() -> Type),
}

/// A number or a truth value that both languages have built in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each is the Rust type of the same name")]
pub enum Scalar {
    Bool,
    I8,
    I16,
    I32,
    I64,
    I128,
    Isize,
    U8,
    U16,
    U32,
    U64,
    U128,
    Usize,
    F32,
    F64,
}

/// What scalars of one width must also share to be interchangeable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Bool,
    Signed,
    Unsigned,
    Float,
}

impl Scalar {
    /// Rust name, C++ name, kind and size.
    const fn row(self) -> (&'static str, &'static str, Kind, usize) {
        match self {
            Self::Bool => ("bool", "bool", Kind::Bool, 1),
            Self::I8 => ("i8", "signed char", Kind::Signed, 1),
            Self::I16 => ("i16", "short", Kind::Signed, 2),
            Self::I32 => ("i32", "int", Kind::Signed, 4),
            Self::I64 => ("i64", "long long", Kind::Signed, 8),
            Self::I128 => ("i128", "__int128", Kind::Signed, 16),
            Self::Isize => ("isize", "ptrdiff_t", Kind::Signed, size_of::<isize>()),
            Self::U8 => ("u8", "unsigned char", Kind::Unsigned, 1),
            Self::U16 => ("u16", "unsigned short", Kind::Unsigned, 2),
            Self::U32 => ("u32", "unsigned int", Kind::Unsigned, 4),
            Self::U64 => ("u64", "unsigned long long", Kind::Unsigned, 8),
            Self::U128 => ("u128", "unsigned __int128", Kind::Unsigned, 16),
            Self::Usize => ("usize", "size_t", Kind::Unsigned, size_of::<usize>()),
            Self::F32 => ("f32", "float", Kind::Float, 4),
            Self::F64 => ("f64", "double", Kind::Float, 8),
        }
    }

    /// The type's name in Rust.
    pub const fn rust_name(self) -> &'static str {
        self.row().0
    }

    /// The type's name in C++.
    pub const fn cpp_name(self) -> &'static str {
        self.row().1
    }

    pub(crate) const fn kind(self) -> Kind {
        self.row().2
    }

    /// The type's size in bytes.
    pub const fn size(self) -> usize {
        self.row().3
    }
}

/// A `repr(C)` struct.
#[derive(Debug)]
pub struct Struct {
    /// Its name in Rust, without path or generic arguments.
    pub name: &'static str,
    /// Its name in C++, without template arguments. It may include namespaces.
    pub cpp_name: &'static str,
    /// Who defines it in C++.
    pub origin: Origin,
    /// Tells it from other types of the same name.
    pub id: fn() -> TypeId,
    /// Its generic arguments.
    pub template_arguments: &'static [TemplateArgument],
    /// Its size in bytes.
    pub size: usize,
    /// Its alignment in bytes.
    pub align: usize,
    /// Its fields, in order.
    pub fields: &'static [Field],
}

impl Struct {
    /// Whether any of its bytes belong to no field.
    pub fn has_padding(&self) -> bool {
        self.fields.iter().map(|field| field.ty.size()).sum::<usize>() < self.size
    }
}

/// Who defines a struct in C++.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The kernel's source if it has a definition; otherwise one is generated.
    Derived,
    /// The kernel's source, with any fields: only its size and its alignment are proved.
    Opaque,
    /// CUDA.
    Cuda {
        /// The header with the definition, unless it is built in.
        header: Option<&'static str>,
    },
}

/// A field of a [`Struct`].
#[derive(Debug)]
pub struct Field {
    /// Its name in C++.
    pub name: &'static str,
    /// Its distance in bytes from the start of the struct.
    pub offset: usize,
    /// Its type.
    pub ty: Type,
}

/// An enum without fields.
#[derive(Debug)]
pub struct Enum {
    /// Its name in Rust, without a path.
    pub name: &'static str,
    /// Its name in C++. It may include namespaces.
    pub cpp_name: &'static str,
    /// Tells it from other types of the same name.
    pub id: fn() -> TypeId,
    /// The integer that represents it.
    pub repr: Scalar,
    /// Its variants.
    pub variants: &'static [Variant],
}

/// A variant of an [`Enum`].
#[derive(Debug)]
pub struct Variant {
    /// Its name in C++.
    pub name: &'static str,
    /// Its discriminant.
    pub value: i128,
}

/// A C++ type that is proved by its name and size.
#[derive(Debug)]
pub struct Opaque {
    /// Its name in Rust.
    pub name: &'static str,
    /// Its name in C++.
    pub cpp_name: &'static str,
    /// The header with its definition, unless it is built in.
    pub header: Option<&'static str>,
    /// Its size in bytes.
    pub size: usize,
    /// Whether it refers to memory without keeping that alive, which bars it from safe launchers.
    pub holds_pointer: bool,
}

/// A generic parameter of a kernel or a struct, and what one instance gives for it.
#[derive(Clone, Copy, Debug)]
pub struct TemplateArgument {
    /// The parameter's name.
    pub name: &'static str,
    /// The argument.
    pub value: TemplateValue,
}

/// What an instance gives for a generic parameter.
#[derive(Clone, Copy, Debug)]
pub enum TemplateValue {
    /// A type.
    Type(Type),
    /// A constant of the given type, cast with `as i128`.
    Const(Scalar, i128),
}

impl Type {
    /// This type, with [`Type::Deferred`] replaced by what it stands for.
    #[doc(hidden)]
    pub fn resolved(self) -> Type {
        match self {
            Self::Deferred(describe) => describe().resolved(),
            other => other,
        }
    }

    /// Whether there is a pointer anywhere inside, which bars the type from safe launchers.
    #[doc(hidden)]
    pub const fn holds_pointer(&self) -> bool {
        match self {
            Self::Void | Self::Scalar(_) | Self::Complex(_) | Self::Enum(_) => false,
            Self::Pointer { .. } | Self::Deferred(_) => true,
            Self::Slice { element, .. }
            | Self::Tensor { element, .. }
            | Self::Array { element, .. } => element.holds_pointer(),
            Self::Opaque(opaque) => opaque.holds_pointer,
            Self::Struct(definition) => {
                let mut fields = definition.fields;
                while let [field, rest @ ..] = fields {
                    if field.ty.holds_pointer() {
                        return true;
                    }
                    fields = rest;
                }
                false
            }
        }
    }

    /// Whether a C++ parameter that was read as `declared` might accept this type.
    ///
    /// This is the check that runs during `cargo build`. It refuses only what the C++ compiler's
    /// proof would refuse too.
    #[doc(hidden)]
    pub const fn may_be_declared_as(&self, declared: &Type) -> bool {
        match (self, declared) {
            (Self::Deferred(_), Self::Void | Self::Scalar(_) | Self::Pointer { .. }) => false,
            (Self::Deferred(_), _) | (_, Self::Deferred(_)) | (Self::Void, Self::Void) => true,
            (Self::Scalar(ours), Self::Scalar(theirs)) => {
                ours.kind() as u8 == theirs.kind() as u8 && ours.size() == theirs.size()
            }
            (Self::Enum(ours), Self::Scalar(theirs)) => {
                matches!(theirs.kind(), Kind::Signed | Kind::Unsigned)
                    && ours.repr.size() == theirs.size()
            }
            (Self::Opaque(ours), Self::Scalar(theirs)) => {
                ours.header.is_none() && ours.size == theirs.size()
            }
            (
                Self::Pointer { pointee, mutable },
                Self::Pointer { pointee: theirs, mutable: written },
            )
            | (
                Self::Slice { element: pointee, mutable },
                Self::Slice { element: theirs, mutable: written },
            ) => (*mutable || !*written) && pointee.may_be_declared_as(theirs),
            (Self::Void | Self::Scalar(_) | Self::Pointer { .. } | Self::Slice { .. }, _)
            | (_, Self::Void | Self::Scalar(_) | Self::Pointer { .. } | Self::Slice { .. }) => {
                false
            }
            _ => true,
        }
    }

    /// Like [`Type::may_be_declared_as`], for a checked kernel, whose slices bind to pointers too.
    #[doc(hidden)]
    pub const fn may_be_declared_when_checked(&self, declared: &Type) -> bool {
        match (self, declared) {
            (Self::Slice { element, .. }, Self::Pointer { pointee, .. }) => {
                matches!(pointee, Self::Void) || element.may_be_declared_as(pointee)
            }
            _ => self.may_be_declared_as(declared),
        }
    }

    /// Whether this is a tensor map.
    #[doc(hidden)]
    pub const fn is_tensor_map(&self) -> bool {
        matches!(self, Self::Opaque(it) if matches!(it.cpp_name.as_bytes(), b"CUtensorMap"))
    }

    /// The type's size in bytes.
    pub fn size(&self) -> usize {
        match *self {
            Self::Void => 0,
            Self::Scalar(scalar) => scalar.size(),
            Self::Complex(part) => 2 * part.size(),
            Self::Pointer { .. } => size_of::<u64>(),
            Self::Slice { .. } => SLICE_BYTES,
            Self::Tensor { rank, .. } => SLICE_BYTES + (1 + 2 * rank) * size_of::<u64>(),
            Self::Array { element, len } => element.size() * len,
            Self::Struct(definition) => definition.size,
            Self::Enum(definition) => definition.repr.size(),
            Self::Opaque(opaque) => opaque.size,
            Self::Deferred(describe) => describe().size(),
        }
    }

    /// An alignment that the type needs at the least. A struct with less is packed.
    #[doc(hidden)]
    pub fn least_align(&self) -> usize {
        match *self {
            Self::Scalar(_) | Self::Complex(_) | Self::Pointer { .. } | Self::Enum(_) => {
                self.size()
            }
            Self::Array { element, .. } => element.least_align(),
            Self::Struct(definition) => definition.align,
            Self::Opaque(opaque) => opaque.size.min(2),
            _ => 1,
        }
    }

    /// An alignment that every value of the type has in Rust.
    pub(crate) fn sure_align(&self) -> usize {
        match self.resolved() {
            // `num_complex` aligns its numbers like their parts.
            Self::Complex(part) => part.size(),
            Self::Array { element, .. } => element.sure_align(),
            other => other.least_align(),
        }
    }

    /// Whether this type, or anything that it holds or points to, passes the test.
    pub(crate) fn any_inside(self, test: &dyn Fn(Type) -> bool) -> bool {
        let mut visited = HashSet::new();
        let mut open = vec![self];
        while let Some(ty) = open.pop() {
            match ty.resolved() {
                ty if test(ty) => return true,
                Self::Pointer { pointee: inner, .. }
                | Self::Slice { element: inner, .. }
                | Self::Tensor { element: inner, .. }
                | Self::Array { element: inner, .. } => open.push(*inner),
                Self::Struct(definition) if visited.insert((definition.id)()) => {
                    open.extend(definition.fields.iter().map(|field| field.ty));
                }
                Self::Enum(definition) => open.push(Self::Scalar(definition.repr)),
                _ => {}
            }
        }
        false
    }

    /// Calls `found` with the byte offset and the mutability of each pointer inside a value.
    #[doc(hidden)]
    pub fn for_each_pointer(&self, found: &mut dyn FnMut(usize, bool)) {
        match self.resolved() {
            Self::Pointer { mutable, .. } => found(0, mutable),
            Self::Array { element, len } if element.holds_pointer() => {
                for start in (0..len).map(|index| index * element.size()) {
                    element.for_each_pointer(&mut |offset, mutable| found(start + offset, mutable));
                }
            }
            Self::Struct(definition) => {
                for Field { offset: start, ty, .. } in definition.fields {
                    ty.for_each_pointer(&mut |offset, mutable| found(start + offset, mutable));
                }
            }
            _ => {}
        }
    }
}

/// Types are equal if they describe the same Rust type, or two that C++ cannot tell apart.
impl PartialEq for Type {
    fn eq(&self, other: &Self) -> bool {
        match (self.resolved(), other.resolved()) {
            (Self::Void, Self::Void) => true,
            (Self::Scalar(a), Self::Scalar(b)) | (Self::Complex(a), Self::Complex(b)) => a == b,
            (
                Self::Pointer { pointee: a, mutable },
                Self::Pointer { pointee: b, mutable: also },
            )
            | (Self::Slice { element: a, mutable }, Self::Slice { element: b, mutable: also }) => {
                (a, mutable) == (b, also)
            }
            (Self::Array { element: a, len }, Self::Array { element: b, len: also }) => {
                (a, len) == (b, also)
            }
            (
                Self::Tensor { element: a, rank, mutable },
                Self::Tensor { element: b, rank: axes, mutable: also },
            ) => (a, rank, mutable) == (b, axes, also),
            (Self::Struct(a), Self::Struct(b)) => (a.id)() == (b.id)(),
            (Self::Enum(a), Self::Enum(b)) => (a.id)() == (b.id)(),
            (Self::Opaque(a), Self::Opaque(b)) => (a.name, a.cpp_name) == (b.name, b.cpp_name),
            _ => false,
        }
    }
}

/// Writes the type as Rust spells it.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Void => f.write_str("c_void"),
            Self::Scalar(scalar) => f.write_str(scalar.rust_name()),
            Self::Complex(part) => write!(f, "Complex{}", 8 * part.size()),
            Self::Pointer { pointee, mutable: true } => write!(f, "DevicePtr<{pointee}>"),
            Self::Pointer { pointee, mutable: false } => write!(f, "DeviceConstPtr<{pointee}>"),
            Self::Slice { element, mutable: true } => write!(f, "&mut [{element}]"),
            Self::Slice { element, mutable: false } => write!(f, "&[{element}]"),
            Self::Tensor { element, rank, mutable } => {
                write!(f, "TensorView{}<{element}, {rank}>", if mutable { "Mut" } else { "" })
            }
            Self::Array { element, len } => write!(f, "[{element}; {len}]"),
            Self::Struct(definition) => {
                f.write_str(&instance_name(definition.name, definition.template_arguments))
            }
            Self::Enum(definition) => f.write_str(definition.name),
            Self::Opaque(opaque) => f.write_str(opaque.name),
            Self::Deferred(describe) => describe().fmt(f),
        }
    }
}

/// Writes the argument as Rust spells it.
impl fmt::Display for TemplateValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Type(ty) => ty.fmt(f),
            Self::Const(Scalar::Bool, value) => (value != 0).fmt(f),
            Self::Const(Scalar::U128, value) => value.cast_unsigned().fmt(f),
            Self::Const(_, value) => value.fmt(f),
        }
    }
}

/// `name<arguments>` as Rust spells it, or just `name`.
pub(crate) fn instance_name(name: &str, arguments: &[TemplateArgument]) -> String {
    if arguments.is_empty() {
        return name.to_owned();
    }
    let arguments: Vec<_> = arguments.iter().map(|argument| argument.value.to_string()).collect();
    format!("{name}<{}>", arguments.join(", "))
}
