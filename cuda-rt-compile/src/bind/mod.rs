//! Writes the Rust declarations of a source's kernels, variables and types.
//!
//! The facts come from the compiler, by way of `reflect`, so macros and typedefs are no obstacle.
//! `probes` adds kernels to the source that make it tell what it would not: the signatures of
//! `templates`, and the names, alignments and fields of types. `declarations` and `types` turn that
//! into the items of this module, with `names`, `docs` and `checked`, and `write` prints them.
//!
//! The result is ordinary declarations, which are proved like those written by hand.

mod checked;
mod declarations;
mod docs;
mod names;
mod probes;
mod templates;
mod types;
mod write;

use std::collections::HashSet;

use self::declarations::Binder;
use self::probes::Probes;
use self::types::{Definition, Rust};
use crate::description::Unit;
use crate::signature::bare_program;
use crate::signature::linking::{part, part_options};
use crate::{Diagnostic, Error};

/// What a module declares by hand, and so does not want generated.
#[derive(Debug, Default)]
pub struct ByHand {
    /// The C++ names of its kernels and variables, without template arguments.
    pub cpp_names: HashSet<String>,
    /// The names of all its items.
    pub rust_names: HashSet<String>,
}

/// The declarations for one unit.
#[derive(Clone, Debug, Default)]
pub struct Bindings {
    types: Vec<Definition>,
    variables: Vec<Variable>,
    kernels: Vec<Kernel>,
    /// What could not be bound.
    pub left_out: Vec<LeftOut>,
    /// What the compiler warns of.
    pub warnings: Vec<Diagnostic>,
}

impl Bindings {
    /// What to tell the user if the source had nothing to bind or to leave out.
    pub fn lack(&self) -> Option<&'static str> {
        let is_empty =
            self.kernels.is_empty() && self.variables.is_empty() && self.left_out.is_empty();
        is_empty.then_some(
            "the source defines no kernel and no device variable; name the file that does, or \
             define the macro of the `#if` that hides them",
        )
    }
}

/// A kernel or a variable without a binding.
#[derive(Clone, Debug)]
pub struct LeftOut {
    /// The name that it would have had in Rust.
    pub name: String,
    /// A sentence with its name in C++, and why.
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq)]
struct Kernel {
    name: String,
    cpp_name: String,
    docs: Vec<String>,
    /// Each as Rust declares it.
    generics: Vec<Generic>,
    parameters: Vec<(String, Rust)>,
}

#[derive(Clone, Debug, PartialEq)]
struct Generic {
    name: String,
    /// The type of a constant, or `None` for a type.
    constant: Option<&'static str>,
}

#[derive(Clone, Debug)]
struct Variable {
    name: String,
    cpp_name: String,
    docs: Vec<String>,
    ty: Rust,
}

/// What to call the module for a file with this stem.
pub fn module_name(stem: &str) -> String {
    names::snake_case(stem)
}

/// Finds all that the sources and the linked files of `unit` define. For a module that is
/// `checked`, pointers become slices.
pub fn bind(unit: &Unit<'_>, by_hand: &ByHand, checked: bool) -> Result<Bindings, Error> {
    let options = part_options(unit);
    let mut binder = Binder::new(by_hand, checked);
    for position in [None].into_iter().chain((0..unit.linked.len()).map(Some)) {
        let program = bare_program(&part(unit, position, &options))?;
        let mut probes = Probes::new(&program)?;
        // Each round learns of the types one level further down.
        binder = loop {
            let answers = probes.ask()?;
            let mut next = binder.clone();
            next.add(&probes, &answers);
            if !probes.add_types(next.take_questions()) {
                next.explain_missing(&probes, &answers);
                break next;
            }
        };
    }
    Ok(binder.finish())
}
