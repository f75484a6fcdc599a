//! What C++ declares, as the compiler itself describes it for a debugger.
//!
//! A template can ask about a member by name, but cannot list the members, see a private one or
//! list an enum's values. The DWARF of a `-G` compile has them all. It is taken from PTX, with no
//! optimiser and no assembler, so it costs about as much as parsing the source.

mod dwarf;

use std::collections::HashMap;

use crate::{Error, Program, Target, compile};

/// Names a type within one [`Declarations`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TypeRef(usize);

/// The kernels, variables and types of a program.
#[derive(Debug, Default)]
pub(crate) struct Declarations {
    /// The parameters of each function, by its symbol.
    pub(crate) functions: HashMap<String, Vec<TypeRef>>,
    /// The type of each variable, by its symbol.
    pub(crate) variables: HashMap<String, TypeRef>,
    types: HashMap<TypeRef, CppType>,
}

#[derive(Debug)]
pub(crate) enum CppType {
    /// A number, or whatever else has no parts.
    Plain {
        size: u64,
    },
    /// A typedef, or a qualifier such as `const`.
    Alias(TypeRef),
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
}

impl Declarations {
    /// Compiles `program` for a debugger. Also gives the symbols of its name expressions.
    pub(crate) fn of(mut program: Program, target: &Target) -> Result<(Self, Vec<String>), Error> {
        if !program.options.iter().any(|option| option == "-G" || option == "--device-debug") {
            program.options.push("-G".into());
        }
        let image = compile(&program, &target.as_ptx())?;
        let declarations = dwarf::read(image.ptx()).map_err(|cause| Error::Unreadable {
            program: program.name,
            cause: cause.to_string(),
        })?;
        let symbols = image.compiled().lowered_names.iter().map(|(_, symbol)| symbol.clone());
        Ok((declarations, symbols.collect()))
    }

    /// The type behind any typedefs and qualifiers.
    pub(crate) fn resolve(&self, mut ty: TypeRef) -> &CppType {
        loop {
            match self.types.get(&ty) {
                Some(CppType::Alias(inner)) => ty = *inner,
                Some(other) => return other,
                None => return &CppType::Plain { size: 0 },
            }
        }
    }

    /// How many bytes a value spans. An empty class holds none.
    pub(crate) fn data_bytes(&self, ty: TypeRef) -> u64 {
        match self.resolve(ty) {
            CppType::Record { .. } if self.fields(ty).is_empty() => 0,
            CppType::Plain { size } | CppType::Record { size, .. } | CppType::Enum { size, .. } => {
                *size
            }
            CppType::Pointer(_) | CppType::Alias(_) => size_of::<u64>() as u64,
            CppType::Array { element, lengths } => {
                self.data_bytes(*element) * lengths.iter().product::<u64>()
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
