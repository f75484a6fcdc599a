//! Prints bindings as the items of a `#[kernels]` module, laid out as rustfmt would.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::types::{Body, Definition, Rust};
use super::{Bindings, Kernel, Variable};

const WIDTH: usize = 100;
const INDENT: &str = "    ";

struct Writer<'a> {
    /// The path of cuda-rt, if every name is to be spelled in full.
    runtime: Option<&'a str>,
    imports: BTreeSet<String>,
    text: String,
}

impl Bindings {
    /// The items, for a macro to add to a module whose imports it does not know.
    pub fn with_full_paths(&self, runtime: &str) -> String {
        self.write(Some(runtime)).text
    }

    /// The items with their imports and with comments on what is left out, indented for a module.
    pub fn tidy(&self) -> String {
        let Writer { imports, text, .. } = self.write(None);
        let (mut ours, standard): (Vec<_>, Vec<_>) =
            imports.into_iter().partition(|it| it.starts_with("cuda_rt"));
        let is_at_root = |path: &String| path.matches("::").count() == 1;
        if ours.iter().filter(|path| is_at_root(path)).count() > 1 {
            let names: Vec<_> = ours.extract_if(.., |path| is_at_root(path)).collect();
            ours.push(format!("cuda_rt::{{{}}}", names.join(", ").replace("cuda_rt::", "")));
        }
        let mut all = String::new();
        for group in [standard, ours].into_iter().filter(|group| !group.is_empty()) {
            group.iter().for_each(|path| _ = writeln!(all, "use {path};"));
            all.push('\n');
        }
        all += &text;
        self.left_out
            .iter()
            .for_each(|it| _ = writeln!(all, "// {}", it.reason.replace(char::is_control, " ")));
        let indented =
            |line: &str| if line.is_empty() { "\n".into() } else { format!("{INDENT}{line}\n") };
        all.trim_end().lines().map(indented).collect()
    }

    fn write<'a>(&self, runtime: Option<&'a str>) -> Writer<'a> {
        let mut writer = Writer { runtime, imports: BTreeSet::new(), text: String::new() };
        self.types.iter().for_each(|definition| writer.definition(definition));
        self.variables.iter().for_each(|variable| writer.variable(variable));
        self.kernels.iter().for_each(|kernel| writer.kernel(kernel));
        writer
    }
}

impl Writer<'_> {
    fn line(&mut self, line: impl AsRef<str>) {
        self.text.extend([line.as_ref(), "\n"]);
    }

    /// `otherwise` is said if C++ says nothing, so that every public item has docs.
    fn docs(&mut self, docs: &[String], otherwise: &str) {
        if docs.is_empty() && self.runtime.is_some() {
            self.line(format!("/// {otherwise}"));
        }
        docs.iter().for_each(|line| self.line(format!("/// {line}").trim_end()));
    }

    fn path(&mut self, path: &str) -> String {
        let within = path.strip_prefix("crate::");
        match (self.runtime, within) {
            (Some(runtime), Some(within)) => format!("{runtime}::{within}"),
            (Some(_), None) => format!("::{path}"),
            (None, _) => {
                self.imports
                    .insert(within.map_or(path.into(), |within| format!("cuda_rt::{within}")));
                path.rsplit("::").next().unwrap_or(path).into()
            }
        }
    }

    fn ty(&mut self, ty: &Rust) -> String {
        match ty {
            Rust::Plain(name) => name.clone(),
            Rust::Imported(path) => self.path(path),
            Rust::Pointer { pointee, mutable } => {
                let pointer =
                    self.path(if *mutable { "crate::DevicePtr" } else { "crate::DeviceConstPtr" });
                format!("{pointer}<{}>", self.ty(pointee))
            }
            Rust::Slice { element, mutable } => {
                format!("&{}[{}]", if *mutable { "mut " } else { "" }, self.ty(element))
            }
            Rust::Tensor { element, rank, mutable } => {
                let view =
                    self.path(if *mutable { "crate::TensorViewMut" } else { "crate::TensorView" });
                format!("{view}<{}, {rank}>", self.ty(element))
            }
            Rust::Array { element, len } => format!("[{}; {len}]", self.ty(element)),
        }
    }

    fn definition(&mut self, Definition { name, cpp_name, docs, body }: &Definition) {
        self.docs(docs, "A type of the C++ source.");
        let device_copy = self.path("crate::DeviceCopy");
        self.line(format!("#[derive(Clone, Copy, Debug, PartialEq, {device_copy})]"));
        let mut options = Vec::from_iter(cpp_name.as_ref().map(|it| format!("name = {it:?}")));
        options.extend(matches!(body, Body::Opaque { .. }).then(|| "opaque".into()));
        options.extend(self.runtime.map(|runtime| format!("crate = {runtime}")));
        if !options.is_empty() {
            self.line(format!("#[device_copy({})]", options.join(", ")));
        }
        if self.runtime.is_some() {
            self.line("#[allow(dead_code, missing_docs, non_camel_case_types, clippy::enum_variant_names)]");
        }
        let member = |this: &mut Self, name: &str, cpp_name: &str, declaration: String| {
            if name != cpp_name {
                this.line(format!("{INDENT}#[device_copy(name = {cpp_name:?})]"));
            }
            this.line(format!("{INDENT}{declaration},"));
        };
        match body {
            Body::Opaque { size, alignment } => {
                return self.line(format!(
                    "#[repr(C, align({alignment}))]\npub struct {name}(pub [u8; {size}]);\n"
                ));
            }
            Body::Struct { fields, alignment } => {
                let alignment = alignment.map(|it| format!(", align({it})")).unwrap_or_default();
                self.line(format!("#[repr(C{alignment})]\npub struct {name} {{"));
                for (name, cpp_name, ty) in fields {
                    let ty = self.ty(ty);
                    member(self, name, cpp_name, format!("pub {name}: {ty}"));
                }
            }
            Body::Enum { repr, variants } => {
                self.line(format!("#[repr({repr})]\npub enum {name} {{"));
                for (name, cpp_name, value) in variants {
                    member(self, name, cpp_name, format!("{name} = {value}"));
                }
            }
        }
        self.line("}\n");
    }

    fn name_option(&mut self, name: &str, cpp_name: &str) {
        if name != cpp_name {
            self.line(format!("#[kernel(name = {cpp_name:?})]"));
        }
    }

    fn variable(&mut self, Variable { name, cpp_name, docs, ty }: &Variable) {
        self.docs(docs, &format!("The variable `{cpp_name}`."));
        if self.runtime.is_some() {
            self.line("#[allow(dead_code)]");
        }
        self.name_option(name, cpp_name);
        let ty = self.ty(ty);
        self.line(format!("pub static {name}: {ty};\n"));
    }

    fn kernel(&mut self, Kernel { name, cpp_name, docs, generics, parameters }: &Kernel) {
        self.docs(docs, &format!("Launches the kernel `{cpp_name}`."));
        self.name_option(name, cpp_name);
        let mut declared = Vec::new();
        for generic in generics {
            declared.push(match generic.constant {
                Some(ty) => format!("const {}: {ty}", generic.name),
                None => format!("{}: {}", generic.name, self.path("crate::DeviceCopy")),
            });
        }
        let parameters: Vec<_> =
            parameters.iter().map(|(name, ty)| format!("{name}: {}", self.ty(ty))).collect();
        let fits = |line: &str| INDENT.len() + line.len() <= WIDTH;
        let one_each = |items: &[String]| {
            format!("\n{}", items.iter().map(|it| format!("{INDENT}{it},\n")).collect::<String>())
        };
        let mut head = format!("pub fn {name}<{}>(", declared.join(", ")).replace("<>", "");
        if !fits(&head) && !declared.is_empty() {
            head = format!("pub fn {name}<{}>(", one_each(&declared));
        }
        let mut whole = format!("{head}{});", parameters.join(", "));
        if !fits(&whole) && !parameters.is_empty() {
            whole = format!("{head}{});", one_each(&parameters));
        }
        self.line(whole + "\n");
    }
}
