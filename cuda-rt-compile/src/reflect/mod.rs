//! What C++ declares, as the compiler itself describes it for a debugger.
//!
//! A template can ask about a member by name, but cannot list the members, see a private one or
//! list an enum's values. The DWARF of a `-G` compile has them all. It is taken from PTX, with no
//! optimiser and no assembler, so it costs about as much as parsing the source.

mod dwarf;

use std::collections::HashMap;
use std::sync::Arc;

use crate::{Error, Image, Program, Target, compile};

/// Names a type within one [`Declarations`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TypeRef(usize);

/// The kernels, variables and types of a program.
#[derive(Debug, Default)]
pub(crate) struct Declarations {
    /// Each by its symbol.
    pub(crate) functions: HashMap<String, Function>,
    pub(crate) variables: HashMap<String, Variable>,
    types: HashMap<TypeRef, CppType>,
}

/// The number of a file of the PTX, and a line.
pub(crate) type Line = (u32, u32);

#[derive(Debug)]
pub(crate) struct Function {
    /// Without its scopes.
    pub(crate) name: String,
    pub(crate) line: Line,
    /// The name of each, which may be empty, and its type.
    pub(crate) parameters: Vec<(String, TypeRef)>,
}

#[derive(Debug)]
pub(crate) struct Variable {
    pub(crate) line: Line,
    pub(crate) ty: TypeRef,
}

#[derive(Debug)]
pub(crate) enum CppType {
    /// A number or a `bool`.
    Plain {
        name: String,
        size: u64,
    },
    Void,
    /// A function, a reference, or whatever else no argument can be.
    Other,
    /// A typedef, which has a name, or a qualifier.
    Alias {
        name: String,
        is_const: bool,
        target: TypeRef,
    },
    Pointer(TypeRef),
    /// Its lengths are outermost first.
    Array {
        element: TypeRef,
        lengths: Vec<u64>,
    },
    /// A struct, class or union. One whose definition no code needs has the size 0.
    Record {
        name: String,
        size: u64,
        members: Vec<Member>,
    },
    Enum {
        name: String,
        size: u64,
        enumerators: Vec<(String, i128)>,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Member {
    /// `None` for a base class and for an anonymous struct or union.
    pub(crate) name: Option<String>,
    pub(crate) offset: u64,
    pub(crate) ty: TypeRef,
    pub(crate) is_bit_field: bool,
}

impl Declarations {
    /// Compiles `program` for a debugger.
    pub(crate) fn of(mut program: Program, target: &Target) -> Result<(Self, Arc<Image>), Error> {
        if !program.options.iter().any(|option| option == "-G" || option == "--device-debug") {
            program.options.push("-G".into());
        }
        let image = compile(&program, &target.as_ptx())?;
        let declarations = dwarf::read(image.ptx()).map_err(|cause| Error::Unreadable {
            program: program.name,
            cause: cause.to_string(),
        })?;
        Ok((declarations, image))
    }

    pub(crate) fn get(&self, ty: TypeRef) -> &CppType {
        self.types.get(&ty).unwrap_or(&CppType::Other)
    }

    /// The type behind any typedefs and qualifiers.
    pub(crate) fn resolve(&self, mut ty: TypeRef) -> &CppType {
        while let CppType::Alias { target, .. } = self.get(ty) {
            ty = *target;
        }
        self.get(ty)
    }

    /// How many bytes a value spans. An empty class holds none.
    pub(crate) fn data_bytes(&self, ty: TypeRef) -> u64 {
        match self.resolve(ty) {
            CppType::Record { .. } if self.fields(ty).is_empty() => 0,
            _ => self.size_of(ty),
        }
    }

    pub(crate) fn size_of(&self, ty: TypeRef) -> u64 {
        match self.resolve(ty) {
            CppType::Plain { size, .. }
            | CppType::Record { size, .. }
            | CppType::Enum { size, .. } => *size,
            CppType::Void => 0,
            CppType::Pointer(_) | CppType::Alias { .. } | CppType::Other => size_of::<u64>() as u64,
            CppType::Array { element, lengths } => {
                self.size_of(*element) * lengths.iter().product::<u64>()
            }
        }
    }

    /// The named members of a record, with those of its bases and of its anonymous members.
    pub(crate) fn fields(&self, record: TypeRef) -> Vec<Member> {
        let CppType::Record { members, .. } = self.resolve(record) else { return Vec::new() };
        let mut fields = Vec::new();
        for member in members {
            if member.name.is_some() {
                fields.push(member.clone());
            } else {
                let inner = self.fields(member.ty).into_iter();
                fields.extend(inner.map(|it| Member { offset: member.offset + it.offset, ..it }));
            }
        }
        fields
    }
}
