//! Reads [`Declarations`] from the DWARF sections of NVRTC's PTX.

use std::collections::HashMap;
use std::error::Error;

use cuda_rt_ptx::Outline;
use gimli::{AttributeValue, DwAt, EndianSlice, LittleEndian, Operation, constants as dw};

use super::{CppType, Declarations, Function, Line, Member, TypeRef, Variable};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = gimli::DebuggingInformationEntry<Bytes<'a>>;

/// NVRTC describes a base class as a member whose name starts so.
const BASE_PREFIX: &str = "__b_";

/// Stands for the type of an entry that has none, such as `void`.
const NO_TYPE: TypeRef = TypeRef(usize::MAX);

pub(super) fn read(ptx: &str) -> Result<Declarations, Box<dyn Error>> {
    let mut sections = HashMap::new();
    for section in Outline::parse(ptx)?.sections {
        if ["debug_abbrev", "debug_info"].contains(&section.name.as_str()) {
            sections.insert(section.name.clone(), section.bytes(ptx)?);
        }
    }
    let section = |name| sections.get(name).map_or(&[][..], Vec::as_slice);
    let abbreviations = gimli::DebugAbbrev::new(section("debug_abbrev"), LittleEndian);
    let info = gimli::DebugInfo::new(section("debug_info"), LittleEndian);

    let mut declarations = Declarations::default();
    let mut read_unit = || -> gimli::Result<()> {
        let Some(unit) = info.units().next()? else { return Ok(()) };
        let abbreviations = unit.abbreviations(&abbreviations)?;
        let mut entries = unit.entries(&abbreviations);
        // The entries that the current one is inside.
        let mut parents: Vec<Entry<'_>> = Vec::new();
        while let Some(entry) = entries.next_dfs()? {
            parents.truncate(entry.depth().unsigned_abs());
            declarations.add(entry);
            if let Some(parent) = parents.last() {
                declarations.add_part(parent, entry, unit.encoding());
            }
            parents.push(entry.clone());
        }
        Ok(())
    };
    read_unit().map_err(|error| error.to_string())?;
    Ok(declarations)
}

impl Declarations {
    fn add(&mut self, entry: &Entry<'_>) {
        let size = number(entry, dw::DW_AT_byte_size).unwrap_or(0);
        let name = || source_name(entry).unwrap_or_default();
        let ty = match entry.tag() {
            dw::DW_TAG_subprogram => {
                let function =
                    || Function { name: name(), line: line(entry), parameters: Vec::new() };
                self.functions.extend(symbol(entry).map(|symbol| (symbol, function())));
                return;
            }
            dw::DW_TAG_variable => {
                let variable = Variable { line: line(entry), ty: type_of(entry) };
                self.variables.extend(symbol(entry).map(|symbol| (symbol, variable)));
                return;
            }
            dw::DW_TAG_base_type => CppType::Plain { name: name(), size },
            dw::DW_TAG_unspecified_type if name() == "void" => CppType::Void,
            dw::DW_TAG_typedef
            | dw::DW_TAG_const_type
            | dw::DW_TAG_volatile_type
            | dw::DW_TAG_restrict_type => {
                let is_const = entry.tag() == dw::DW_TAG_const_type;
                CppType::Alias { name: name(), is_const, target: type_of(entry) }
            }
            dw::DW_TAG_pointer_type => CppType::Pointer(type_of(entry)),
            dw::DW_TAG_array_type => {
                CppType::Array { element: type_of(entry), lengths: Vec::new() }
            }
            dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type => {
                CppType::Record { name: name(), size, members: Vec::new() }
            }
            dw::DW_TAG_enumeration_type => {
                CppType::Enum { name: name(), size, enumerators: Vec::new() }
            }
            _ => return,
        };
        self.types.insert(TypeRef(entry.offset().0), ty);
    }

    /// Adds a parameter, a member, a length or an enumerator to what it belongs to.
    fn add_part(&mut self, parent: &Entry<'_>, entry: &Entry<'_>, encoding: gimli::Encoding) {
        match (self.types.get_mut(&TypeRef(parent.offset().0)), entry.tag()) {
            (None, dw::DW_TAG_formal_parameter) => {
                let function = symbol(parent).and_then(|symbol| self.functions.get_mut(&symbol));
                let name = text(entry, dw::DW_AT_name).unwrap_or_default();
                if let Some(function) = function {
                    function.parameters.push((name, type_of(entry)));
                }
            }
            (Some(CppType::Record { members, .. }), dw::DW_TAG_member | dw::DW_TAG_inheritance) => {
                let name = text(entry, dw::DW_AT_name).filter(|it| !it.starts_with(BASE_PREFIX));
                let offset = member_offset(entry, encoding).unwrap_or(0);
                let is_bit_field = number(entry, dw::DW_AT_bit_size).is_some();
                members.push(Member { name, offset, ty: type_of(entry), is_bit_field });
            }
            (Some(CppType::Array { lengths, .. }), dw::DW_TAG_subrange_type) => {
                let from_bound = || number(entry, dw::DW_AT_upper_bound).map(|last| last + 1);
                lengths.push(number(entry, dw::DW_AT_count).or_else(from_bound).unwrap_or(0));
            }
            (Some(CppType::Enum { enumerators, .. }), dw::DW_TAG_enumerator) => {
                let value = entry.attr_value(dw::DW_AT_const_value).and_then(|value| {
                    value.udata_value().map(i128::from).or(value.sdata_value().map(i128::from))
                });
                enumerators.extend(source_name(entry).zip(value));
            }
            _ => {}
        }
    }
}

fn number(entry: &Entry<'_>, attribute: DwAt) -> Option<u64> {
    entry.attr_value(attribute)?.udata_value()
}

fn line(entry: &Entry<'_>) -> Line {
    let file = match entry.attr_value(dw::DW_AT_decl_file) {
        Some(AttributeValue::FileIndex(file)) => file,
        _ => 0,
    };
    (file as u32, number(entry, dw::DW_AT_decl_line).unwrap_or(0) as u32)
}

/// PTX has no section of strings, so each stands in its entry.
fn text(entry: &Entry<'_>, attribute: DwAt) -> Option<String> {
    let AttributeValue::String(text) = entry.attr_value(attribute)? else { return None };
    Some(String::from_utf8_lossy(text.slice()).into_owned())
}

fn symbol(entry: &Entry<'_>) -> Option<String> {
    text(entry, dw::DW_AT_MIPS_linkage_name).or_else(|| text(entry, dw::DW_AT_linkage_name))
}

/// A name without its scopes. NVRTC mangles those that are not at file scope.
fn source_name(entry: &Entry<'_>) -> Option<String> {
    let name = text(entry, dw::DW_AT_name)?;
    let symbol = cpp_demangle::Symbol::new(&name).ok().filter(|_| name.starts_with("_Z"));
    let Some(path) = symbol.and_then(|symbol| symbol.demangle().ok()) else { return Some(name) };
    let scopes = path.split('<').next()?.rfind("::").map_or(0, |last| last + 2);
    Some(path[scopes..].to_owned())
}

fn type_of(entry: &Entry<'_>) -> TypeRef {
    match entry.attr_value(dw::DW_AT_type) {
        Some(AttributeValue::UnitRef(offset)) => TypeRef(offset.0),
        // There is one unit, at the start of its section.
        Some(AttributeValue::DebugInfoRef(offset)) => TypeRef(offset.0),
        _ => NO_TYPE,
    }
}

/// DWARF 2 gives it as a program that adds a constant, and later versions as a number.
fn member_offset(entry: &Entry<'_>, encoding: gimli::Encoding) -> Option<u64> {
    let location = entry.attr_value(dw::DW_AT_data_member_location)?;
    let Some(program) = location.exprloc_value() else { return location.udata_value() };
    match program.operations(encoding).next() {
        Ok(Some(Operation::PlusConstant { value })) => Some(value),
        _ => None,
    }
}
