//! Decides which kernels and variables are bound, and under which names.

use std::collections::HashSet;

use super::checked::with_bounds;
use super::names::{camel_case, screaming_case, snake_case, unique};
use super::probes::{Answers, Probes, demangled, parameter_list};
use super::templates::Template;
use super::types::{Rust, Translation, Types, Unknown};
use super::{Bindings, ByHand, Generic, Kernel, LeftOut, Variable, docs};
use crate::reflect::Function;

/// How many kernels that do not compile are compiled again to learn why.
const MAX_EXPLAINED: usize = 8;

#[derive(Clone)]
pub(super) struct Binder<'a> {
    by_hand: &'a ByHand,
    checked: bool,
    types: Types,
    bindings: Bindings,
    /// The Rust names of the kernels, their handles and the variables.
    names: HashSet<String>,
}

impl<'a> Binder<'a> {
    pub(super) fn new(by_hand: &'a ByHand, checked: bool) -> Self {
        Self {
            by_hand,
            checked,
            types: Types::default(),
            bindings: Bindings::default(),
            names: HashSet::new(),
        }
    }

    /// Adds all that one file defines, as far as the answers go.
    pub(super) fn add(&mut self, probes: &Probes<'_>, answers: &Answers) {
        let is_about_the_user = |it: &&crate::Diagnostic| {
            it.file.as_ref().is_none_or(|file| !file.starts_with("probe/"))
        };
        self.bindings
            .warnings
            .extend(answers.image.warnings().iter().filter(is_about_the_user).cloned());
        for symbol in &answers.variables {
            self.add_variable(symbol, probes, answers);
        }

        // Each kernel with its declaration's position, so that they come in the order of the source.
        let mut found = Vec::new();
        let mut generic = HashSet::new();
        let active = answers.active();
        for (position, template) in &probes.kernels {
            let Some(template) = template.as_ref().filter(|_| active.contains(position)) else {
                continue;
            };
            let item = &probes.outline.items[*position];
            let cpp_name = probes.outline.scope_of(item) + item.head.names.first().unwrap_or(&"");
            let kernel = match template {
                Ok(template) => self.template(template, *position, &cpp_name, probes, answers),
                Err(reason) => Err(Unknown::Refused(format!("is a template, and {reason}"))),
            };
            generic.extend(kernel.is_ok().then(|| cpp_name.clone()));
            found.push((*position, cpp_name, kernel));
        }
        for symbol in &answers.kernels {
            let Some(function) = answers.cpp.functions.get(symbol) else { continue };
            let Some(position) = probes.item_at(answers, function.line) else { continue };
            let scoped =
                || probes.outline.scope_of(&probes.outline.items[position]) + &function.name;
            let cpp_name = demangled(symbol, false).unwrap_or_else(scoped);
            if cpp_name.split_once('<').is_some_and(|(template, _)| generic.contains(template)) {
                continue;
            }
            let signature = parameter_list(symbol)
                .map_or(format!("decltype({cpp_name})"), |list| format!("void{list}"));
            let types = self.types_of(&cpp_name, function, &signature, &[], probes, answers);
            let parameters: Result<_, _> =
                parameter_names(function).zip(types).map(|(name, ty)| Ok((name, ty?))).collect();
            found.push((
                position,
                cpp_name.clone(),
                parameters.map(|it| (cpp_name, Vec::new(), it)),
            ));
        }
        found.sort_by_key(|(position, ..)| *position);
        for (position, name, kernel) in found {
            let mut docs = docs::above(&probes.outline, &probes.outline.items[position]);
            let template = probes
                .kernels
                .iter()
                .find(|it| it.0 == position)
                .and_then(|it| it.1.as_ref()?.as_ref().ok());
            if let Some(head) = template.and_then(|template| template.with_defaults.as_ref()) {
                docs.extend(docs.first().map(|_| String::new()));
                docs.push(format!(
                    "In C++ it is a `template <{}>`.",
                    head.replace(['`', '\n'], " ")
                ));
            }
            self.add_kernel(&name, docs, kernel);
        }
    }

    /// Notes the kernels that the compiler has refused.
    pub(super) fn explain_missing(&mut self, probes: &Probes<'_>, answers: &Answers) {
        let functions =
            answers.kernels.iter().filter_map(|symbol| answers.cpp.functions.get(symbol));
        let compiled: HashSet<_> = functions.map(|function| &*function.name).collect();
        let active = answers.active();
        let plain = probes
            .kernels
            .iter()
            .filter(|(position, template)| template.is_none() && active.contains(position));
        let items = plain.map(|(position, _)| &probes.outline.items[*position]);
        let is_missing =
            |name: &&&str| !compiled.contains(**name) && probes.outline.macros.get(name).is_none();
        let names = items.filter_map(|item| {
            Some(probes.outline.scope_of(item) + item.head.names.first().filter(is_missing)?)
        });
        for (count, name) in names.enumerate() {
            let why = if count < MAX_EXPLAINED { probes.why_refused(&name) } else { None };
            let reason =
                why.map_or("does not compile".into(), |why| format!("does not compile: {why}"));
            self.add_kernel(&name, Vec::new(), Err(Unknown::Refused(reason)));
        }
    }

    pub(super) fn take_questions(&mut self) -> Vec<String> {
        std::mem::take(&mut self.types.questions)
    }

    pub(super) fn finish(self) -> Bindings {
        Bindings { types: self.types.definitions, ..self.bindings }
    }

    fn translation<'t>(
        &'t mut self,
        generics: &'t [Generic],
        probes: &'t Probes<'t>,
        answers: &'t Answers,
    ) -> Translation<'t> {
        Translation {
            types: &mut self.types,
            by_hand: &self.by_hand.rust_names,
            probes,
            answers,
            generics,
        }
    }

    fn is_by_hand(&self, cpp_name: &str) -> bool {
        self.by_hand.cpp_names.contains(cpp_name.split('<').next().unwrap_or(cpp_name))
    }

    fn template(
        &mut self,
        template: &Template,
        position: usize,
        cpp_name: &str,
        probes: &Probes<'_>,
        answers: &Answers,
    ) -> Result<Signature, Unknown> {
        let probe = format!("cuda_rt_template_{position}");
        let Some((_, function)) = answers.instances(&probe).next() else {
            return Err(Unknown::Refused(
                "is a template whose parameters are known only for certain arguments".into(),
            ));
        };
        let mut instances = Vec::new();
        for (symbol, function) in answers.instances(&probe) {
            let signature = format!("void{}", parameter_list(symbol).unwrap_or_default());
            let generics = &template.generics;
            instances
                .push(self.types_of(cpp_name, function, &signature, generics, probes, answers));
        }
        let mut generics = template.generics.clone();
        let mut parameters = Vec::new();
        for (position, (name, ty)) in parameter_names(function).zip(&instances[0]).enumerate() {
            let is_plain = instances.iter().all(|other| other.get(position) == Some(ty))
                && template.is_looked_up.get(position) != Some(&true);
            let ty = match ty {
                Ok(ty) if is_plain => ty.clone(),
                Ok(_) | Err(Unknown::Dependent) => {
                    let own =
                        unique(camel_case(&name), |name| generics.iter().any(|it| it.name == name));
                    generics.push(Generic { name: own.clone(), constant: None });
                    self.translation(&[], probes, answers)
                        .around(function.parameters[position].1, Rust::Plain(own))
                }
                Err(unknown) => return Err(unknown.clone()),
            };
            parameters.push((name, ty));
        }
        Ok((template.pattern(cpp_name.into(), &generics), generics, parameters))
    }

    /// The type of each parameter. `signature` names the function's type in C++.
    fn types_of(
        &mut self,
        cpp_name: &str,
        function: &Function,
        signature: &str,
        generics: &[Generic],
        probes: &Probes<'_>,
        answers: &Answers,
    ) -> Vec<Result<Rust, Unknown>> {
        // Its types would only be in the way.
        if self.is_by_hand(cpp_name) {
            return Vec::new();
        }
        let checked = self.checked;
        let mut translation = self.translation(generics, probes, answers);
        let translate = |(position, (_, ty)): (usize, &(String, _))| {
            let expression = format!("cuda_rt_parameter<{position}, {signature}>");
            if checked {
                translation.refuse_unbounded(*ty, &expression)?;
            }
            translation.parameter(*ty, &expression)
        };
        function.parameters.iter().enumerate().map(translate).collect()
    }

    fn add_kernel(
        &mut self,
        cpp_name: &str,
        docs: Vec<String>,
        kernel: Result<Signature, Unknown>,
    ) {
        let own = own_name(cpp_name);
        let kernel = if self.checked { kernel.and_then(with_slices) } else { kernel };
        // A header that two linked files include brings its templates twice.
        let is_known = |(pattern, generics, parameters): &Signature| {
            self.bindings.kernels.iter().any(|it| {
                (&it.cpp_name, &it.generics, &it.parameters) == (pattern, generics, parameters)
            })
        };
        if self.is_by_hand(cpp_name)
            || self.by_hand.rust_names.contains(&snake_case(own))
            || kernel.as_ref().is_ok_and(is_known)
        {
            return;
        }
        let is_taken = |name: &str| {
            [name.to_owned(), format!("{name}_handle")]
                .iter()
                .any(|it| self.names.contains(it) || self.by_hand.rust_names.contains(it))
        };
        let scoped = Some(snake_case(cpp_name)).filter(|_| is_taken(&snake_case(own)));
        let name = unique(scoped.unwrap_or_else(|| snake_case(own)), is_taken);
        self.names.extend([name.clone(), format!("{name}_handle")]);
        match kernel {
            Ok((cpp_name, generics, parameters)) => {
                self.bindings.kernels.push(Kernel { name, cpp_name, docs, generics, parameters });
            }
            Err(unknown) => self.leave_out(name, cpp_name, unknown),
        }
    }

    fn add_variable(&mut self, symbol: &str, probes: &Probes<'_>, answers: &Answers) {
        // `_ZZ` marks a function's own static variable.
        let Some(variable) = answers.cpp.variables.get(symbol).filter(|_| !symbol.contains("_ZZ"))
        else {
            return;
        };
        let Some(position) = probes.item_at(answers, variable.line) else { return };
        let item = &probes.outline.items[position];
        let declared = || {
            item.head
                .names
                .iter()
                .filter(|name| symbol.ends_with(*name))
                .max_by_key(|name| name.len())
        };
        let Some(cpp_name) =
            demangled(symbol, false).or_else(|| Some(probes.outline.scope_of(item) + declared()?))
        else {
            return;
        };
        let wanted = screaming_case(own_name(&cpp_name));
        let is_known = self.bindings.variables.iter().any(|it| it.cpp_name == cpp_name);
        if is_known
            || self.is_by_hand(&cpp_name)
            || self.by_hand.rust_names.contains(&wanted)
            || cpp_name.contains('<')
        {
            return;
        }
        let mut translation = self.translation(&[], probes, answers);
        // The compiler may have put its value into the kernels, which would never see a new one.
        if translation.is_const(variable.ty) {
            return;
        }
        let ty = translation.in_memory(variable.ty, &format!("decltype(({cpp_name}))"));
        let name = unique(wanted, |name| self.names.contains(name));
        self.names.insert(name.clone());
        match ty {
            Ok((ty, _)) => self.bindings.variables.push(Variable {
                name,
                cpp_name,
                docs: docs::above(&probes.outline, item),
                ty,
            }),
            Err(unknown) => self.leave_out(name, &cpp_name, unknown),
        }
    }

    fn leave_out(&mut self, name: String, cpp_name: &str, unknown: Unknown) {
        let reason = match unknown {
            Unknown::Refused(reason) => reason,
            Unknown::Pending | Unknown::Dependent => {
                "has a type that the compiler does not describe".into()
            }
        };
        self.bindings
            .left_out
            .push(LeftOut { name, reason: format!("`{cpp_name}` is not bound: it {reason}") });
    }
}

/// A kernel's `name` option, its generics and its parameters.
type Signature = (String, Vec<Generic>, Vec<(String, Rust)>);

fn with_slices((pattern, generics, parameters): Signature) -> Result<Signature, Unknown> {
    let parameters = parameters.into_iter().map(|(name, ty)| Ok((name, with_bounds(ty)?)));
    Ok((pattern, generics, parameters.collect::<Result<_, _>>()?))
}

/// A name without its scopes, but with any template arguments.
fn own_name(cpp_name: &str) -> &str {
    let scopes = cpp_name.split('<').next().and_then(|it| it.rfind("::"));
    &cpp_name[scopes.map_or(0, |last| last + 2)..]
}

fn parameter_names(function: &Function) -> impl Iterator<Item = String> {
    let mut names: Vec<String> = Vec::new();
    for (name, _) in &function.parameters {
        let name = if name.is_empty() { "unnamed".into() } else { snake_case(name) };
        names.push(unique(name, |name| names.iter().any(|it| it == name)));
    }
    names.into_iter()
}
