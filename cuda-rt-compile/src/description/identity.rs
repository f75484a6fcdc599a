//! Digests of what a user wrote, which hold wherever the files lie and whatever C++ we generate.
//!
//! Both are parts of stored formats. Every struct is taken apart in full, so that a new field does
//! not compile until it is decided here. A new option must add nothing while it has its default,
//! or what users have stored stops serving.

use std::any::TypeId;
use std::fmt::{Display, Write};

use twox_hash::XxHash3_128;

use super::{
    Contents, Define, EmbeddedHeader, Enum, Field, Form, Kernel, KernelOptions, LaunchBounds,
    Opaque, Origin, Parameter, Reduction, Role, Struct, TemplateArgument, TemplateValue, Text,
    Type, Unit, Variable, Variant,
};
use crate::elementwise;
use crate::source::without_places;

/// Labelled texts, of which no two sequences read the same.
#[derive(Debug, Default)]
struct Listing(String);

impl Listing {
    fn add(&mut self, kind: &str, text: impl Display) {
        let text = text.to_string();
        let _ = writeln!(self.0, "{kind} {} {text}", text.len());
    }

    fn add_options(&mut self, options: KernelOptions) {
        let KernelOptions { block, shared_bytes, launch_bounds, checked, roles } = options;
        let [x, y, z] = block.unwrap_or_default();
        let bounds = launch_bounds.unwrap_or(LaunchBounds { max_threads: 0, min_blocks: None });
        let threads = bounds.max_threads;
        let blocks = bounds.min_blocks.unwrap_or(0);
        self.add("shape", format_args!("{x} {y} {z} {shared_bytes} {threads} {blocks}"));
        if checked {
            self.add("checked", "");
        }
        if !roles.is_empty() {
            self.add("elementwise", elementwise::CONVENTION);
        }
        roles.iter().for_each(|role| self.add_role(role));
    }

    fn add_role(&mut self, role: &Role) {
        match role {
            Role::Value => self.add("role", "value"),
            Role::Input => self.add("role", "input"),
            Role::Output => self.add("role", "output"),
            Role::Index(count) => self.add("index", count),
            Role::Reduced(Reduction::Sum) => self.add("reduce", "sum"),
            Role::Reduced(Reduction::Min) => self.add("reduce", "min"),
            Role::Reduced(Reduction::Max) => self.add("reduce", "max"),
            Role::Reduced(Reduction::Expression { combine, identity }) => {
                self.add("combine", combine.text);
                self.add("identity", identity.text);
            }
        }
    }

    fn digest(&self) -> u128 {
        XxHash3_128::oneshot(self.0.as_bytes())
    }
}

/// Names a tuner's candidates in its stored results.
///
/// It leaves out what cannot make one candidate faster than another, or is left out by format 1.
#[derive(Debug, Default)]
pub struct Fingerprint(Listing);

impl Fingerprint {
    /// Starts the next candidate.
    pub fn add_candidate(&mut self, label: &str) {
        self.0.add("candidate", label);
    }

    /// Adds a kernel of that candidate.
    pub fn add_kernel(&mut self, kernel: &Kernel<'_>) {
        let Kernel {
            unit,
            name: _,
            file: _,
            line: _,
            form,
            parameters,
            template_arguments: _,
            options,
        } = *kernel;
        let Unit {
            name: _,
            sources,
            linked,
            include_dirs: _,
            headers,
            defines,
            options: flags,
            kernels: _,
            variables: _,
        } = *unit;
        self.0.add("kernel", kernel.instance_name());
        let body = match form {
            Form::Body(body) => Some(body),
            Form::Declared { cpp_name } => {
                cpp_name.iter().for_each(|name| self.0.add("name", name));
                None
            }
        };
        for Parameter { name, ty, grid_constant: _ } in parameters {
            self.0.add(name, ty);
        }
        body.iter().for_each(|body| self.add_code("body", body.text));
        sources.iter().for_each(|source| self.add_code("source", source.text));
        linked.iter().for_each(|file| self.add_code("linked", file.text));
        headers.iter().for_each(|header| self.add_code("header", header.text));
        for Define { name, value, number: _ } in defines {
            self.0.add("define", format_args!("{name} {value}"));
        }
        flags.iter().for_each(|flag| self.0.add("option", flag));
        self.0.add_options(options);
    }

    /// The digest.
    pub fn finish(&self) -> u128 {
        self.0.digest()
    }

    fn add_code(&mut self, kind: &str, code: &str) {
        let lines: Vec<_> = code.lines().filter(|line| !line.starts_with("#line ")).collect();
        self.0.add(kind, lines.join("\n"));
    }
}

/// Names all that decides what `contents` compile to, for a bundle.
pub(crate) fn identity(contents: &Contents<'_>) -> u128 {
    let Contents { unit, kernels, variables } = contents;
    let Unit {
        name: _,
        sources,
        linked,
        include_dirs: _,
        headers,
        defines,
        options,
        kernels: _,
        variables: _,
    } = **unit;
    let bodies = kernels.iter().filter_map(|kernel| match kernel.form {
        Form::Body(body) => Some(body.text),
        Form::Declared { .. } => None,
    });
    let mut texts = unit.texts().chain(bodies).chain(defines.iter().map(|define| define.value));
    let lines_matter = texts.any(|text| text.contains("__LINE__"));
    let mut identity = Identity { listing: Listing::default(), lines_matter, structs: Vec::new() };

    sources.iter().for_each(|source| identity.add_text("source", *source));
    linked.iter().for_each(|file| identity.add_text("linked", *file));
    for &EmbeddedHeader { name, text } in headers {
        identity.listing.add("header", name);
        identity.listing.add("text", without_places(text, lines_matter));
    }
    for Define { name, value, number } in defines {
        identity.listing.add("define", name);
        identity.listing.add("as", value);
        number.iter().for_each(|number| identity.listing.add("number", number.exactly()));
    }
    options.iter().for_each(|option| identity.listing.add("option", option));
    kernels.iter().for_each(|kernel| identity.add_kernel(kernel));
    // Such an image has only that kernel guarded.
    if contents.has_checked() && contents.sole_kernel().is_some() {
        identity.listing.add("sole", "");
    }
    for &&Variable { unit: _, name, file: _, line: _, ty } in variables {
        identity.listing.add("variable", name);
        identity.add_type(ty);
    }
    identity.listing.digest()
}

struct Identity {
    listing: Listing,
    lines_matter: bool,
    /// Those that are listed already, and are referred to by position from then on.
    structs: Vec<TypeId>,
}

impl Identity {
    fn add_text(&mut self, kind: &str, Text { text, file: _, line }: Text<&str>) {
        self.listing.add(kind, without_places(text, self.lines_matter));
        if self.lines_matter {
            self.listing.add("line", line);
        }
    }

    fn add_kernel(&mut self, kernel: &Kernel<'_>) {
        let Kernel {
            unit: _,
            name,
            file: _,
            line: _,
            form,
            parameters,
            template_arguments,
            options,
        } = *kernel;
        self.listing.add("kernel", name);
        match form {
            Form::Body(body) => self.add_text("body", body),
            Form::Declared { cpp_name } => self.listing.add("name", cpp_name.unwrap_or(name)),
        }
        for &Parameter { name, ty, grid_constant } in parameters {
            self.listing.add(if grid_constant { "grid constant" } else { "parameter" }, name);
            self.add_type(ty);
        }
        self.add_arguments(template_arguments);
        self.listing.add_options(options);
    }

    fn add_arguments(&mut self, arguments: &[TemplateArgument]) {
        self.listing.add("arguments", arguments.len());
        for &TemplateArgument { name, value } in arguments {
            self.listing.add("argument", name);
            match value {
                TemplateValue::Type(ty) => self.add_type(ty),
                TemplateValue::Const(scalar, value) => self.listing.add(scalar.rust_name(), value),
            }
        }
    }

    fn add_type(&mut self, ty: Type) {
        match ty {
            Type::Void => self.listing.add("void", ""),
            Type::Scalar(scalar) => self.listing.add("scalar", scalar.rust_name()),
            Type::Complex(part) => self.listing.add("complex", part.rust_name()),
            Type::Pointer { pointee, mutable } => {
                self.listing.add("pointer", mutable);
                self.add_type(*pointee);
            }
            Type::Slice { element, mutable } => {
                self.listing.add("slice", mutable);
                self.add_type(*element);
            }
            Type::Tensor { element, rank, mutable } => {
                self.listing.add("tensor", format_args!("{rank} {mutable}"));
                self.add_type(*element);
            }
            Type::Array { element, len } => {
                self.listing.add("array", len);
                self.add_type(*element);
            }
            Type::Struct(definition) => self.add_struct(definition),
            Type::Enum(Enum { name, cpp_name, id: _, repr, variants }) => {
                self.listing.add("enum", format_args!("{name} {cpp_name} {}", repr.rust_name()));
                for Variant { name, value } in *variants {
                    self.listing.add("variant", format_args!("{name} {value}"));
                }
            }
            Type::Opaque(Opaque { name, cpp_name, header: _, size, holds_pointer: _ }) => {
                self.listing.add("opaque", format_args!("{name} {cpp_name} {size}"));
            }
            Type::Deferred(describe) => self.add_type(describe()),
        }
    }

    fn add_struct(&mut self, definition: &Struct) {
        let Struct { name, cpp_name, origin, id, template_arguments, size, align, fields } =
            *definition;
        if let Some(position) = self.structs.iter().position(|known| *known == id()) {
            return self.listing.add("again", position);
        }
        self.structs.push(id());
        let count = fields.len();
        self.listing.add("struct", format_args!("{name} {cpp_name} {size} {align} {count}"));
        if origin == Origin::Opaque {
            self.listing.add("opaque", "");
        }
        self.add_arguments(template_arguments);
        for &Field { name, offset, ty } in fields {
            self.listing.add("field", format_args!("{name} {offset}"));
            self.add_type(ty);
        }
    }
}
