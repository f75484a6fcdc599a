//! Rewrites a kernel so that it cannot leave its arguments.
//!
//! Each access of the result lies, aligned, inside one region that permits it: an argument, a
//! variable, shared memory or the thread's own arrays. A thread that would break that rule, or that
//! traps, reports it and ends. Loops that may be waiting for such a thread notice, and end too.
//!
//! | Stage | Modules | Gives |
//! |---|---|---|
//! | Read | `lower`, `code` | one function of known instructions, or a [`Refusal`] |
//! | Understand | `kernel`, with `flow`, `merges`, `evaluate`, `values`, `regions`, `influence` | a formula of `algebra` for each address |
//! | Decide | `plan`, with `groups`, `strides` and `sweep` | the tests, and where they go |
//! | Write | `print`, `sites` | the guarded kernel, and the table that explains its reports |
//! | Confirm | `verify` | a proof, from the text that was written |
//!
//! The verifier runs on every kernel, so a fault in deciding or writing costs a refusal, not safety.

mod algebra;
mod code;
mod contract;
mod evaluate;
mod flow;
mod groups;
mod influence;
mod kernel;
mod lower;
mod merges;
mod plan;
mod print;
mod regions;
mod sites;
mod strides;
mod sweep;
#[cfg(test)]
mod tests;
mod values;
mod verify;

use std::collections::{HashMap, HashSet};

pub use contract::{Contract, Parameter};
pub use sites::{Fault, Sites, describe_index};

use crate::{Edits, Files, Function, Origin, Outline, SyntaxError, Variable};
use kernel::Kernel;
use lower::{Input, lower};
use plan::{Care, Plan};

/// Why a kernel cannot be guarded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The file and the line of the cause.
    pub place: Option<(String, u32)>,
    /// The cause, and the remedy.
    pub text: String,
}

/// A guarded kernel's text and its sites.
type Outcome = Result<(String, Sites), Refusal>;

/// `ptx` with a guarded kernel for each contract, and without the kernels that `keeps` denies.
///
/// A kernel that cannot be guarded is left out, and [`Sites::read`] says why.
pub fn guard(
    ptx: &str,
    contracts: &[Contract],
    keeps: impl Fn(&str) -> bool,
) -> Result<String, SyntaxError> {
    let outline = Outline::parse(ptx)?;
    let module = Module::new(ptx, &outline);
    let mut tables = String::new();
    let mut entries = String::new();
    let mut done = HashSet::new();
    for contract in contracts.iter().filter(|it| done.insert(&it.guarded_symbol)) {
        let outcome = module.guard(contract);
        tables += &sites::table(&contract.guarded_symbol, outcome.as_ref().map(|(_, sites)| sites));
        entries.extend(outcome.map(|(entry, _)| print::with_reports(&entry)));
    }
    Ok(tables + &module.with_entries(&outline, entries, keeps))
}

/// A module's text, and what it declares.
#[derive(Clone)]
struct Module<'a> {
    text: &'a str,
    files: Files,
    variables: HashMap<&'a str, &'a Variable>,
    /// The definition of each function, or else its prototype.
    functions: HashMap<&'a str, &'a Function>,
    /// Whether `ldmatrix` ignores the addresses that it does not need, as it does from `sm_80` on.
    ignores_spare_rows: bool,
}

impl<'a> Module<'a> {
    fn new(text: &'a str, outline: &'a Outline) -> Self {
        let (defined, declared): (Vec<_>, Vec<_>) =
            outline.functions.iter().partition(|it| it.body.is_some());
        let (external, own): (Vec<_>, Vec<_>) =
            outline.variables.iter().partition(|it| it.external);
        let mut targets = outline.directives.iter().filter(|it| it.name == "target");
        Self {
            text,
            files: outline.files.iter().map(|file| (file.number, file.path.clone())).collect(),
            variables: external.into_iter().chain(own).map(|it| (it.name.as_str(), it)).collect(),
            functions: declared
                .into_iter()
                .chain(defined)
                .map(|it| (it.name.as_str(), it))
                .collect(),
            ignores_spare_rows: !targets.any(|it| text[it.span.clone()].contains("sm_7")),
        }
    }

    fn place(&self, origin: Origin) -> sites::Place {
        origin.point.and_then(|point| Some((self.files.get(&point.file)?.clone(), point.line)))
    }

    fn refusal(&self, origin: Origin, text: String) -> Refusal {
        Refusal { place: self.place(origin), text }
    }

    fn kernel(&self, symbol: &str) -> Result<&'a Function, Refusal> {
        let found = self.functions.get(symbol).filter(|it| it.is_kernel && it.body.is_some());
        found
            .copied()
            .ok_or_else(|| Refusal { place: None, text: "the source does not define it".into() })
    }

    fn guard(&self, contract: &Contract) -> Outcome {
        let original = self.kernel(&contract.symbol)?;
        let code = lower(self, original, contract, Input::Original)?;
        let (kernel, mut algebra) = Kernel::analyse(code, contract);
        verify::check_handles(self, &kernel, &algebra)?;
        let mut attempt = |care| {
            let plan = Plan::of(&kernel, &mut algebra, care);
            let (entry, sites) = print::print(self, original, &kernel, &mut algebra, &plan);
            self.verify(&entry, contract).map(|()| (entry, sites))
        };
        // The verifier now and then fails to follow a clever plan.
        attempt(Care::Fast).or_else(|_| attempt(Care::Plain))
    }

    /// Confirms the text of a guarded kernel, as it would be read in this module.
    fn verify(&self, entry: &str, contract: &Contract) -> Result<(), Refusal> {
        // The search of all allocations is beyond the verifier, and promises no safety.
        if contract.allocations {
            return Ok(());
        }
        let unreadable = |error| Refusal {
            place: None,
            text: format!("its guarded copy is unreadable: {error}"),
        };
        let text = &format!(".version 0.0\n{entry}");
        let outline = Outline::parse(text).map_err(unreadable)?;
        let mut written = Module { text, ..self.clone() };
        written.functions.extend(outline.functions.iter().map(|it| (it.name.as_str(), it)));
        verify::verify(&written, written.kernel(&contract.guarded_symbol)?, contract)
    }

    fn with_entries(
        &self,
        outline: &Outline,
        entries: String,
        keeps: impl Fn(&str) -> bool,
    ) -> String {
        let mut edits = Edits::default();
        let mut dropped: Vec<_> =
            outline.functions.iter().filter(|it| it.is_kernel && !keeps(&it.name)).collect();
        // What stays may name a kernel, to launch it or to take its address.
        let mut others = Edits::default();
        dropped.iter().for_each(|it| others.replace(it.span.clone(), ""));
        outline.sections.iter().for_each(|it| others.replace(it.span.clone(), ""));
        outline.files.iter().for_each(|it| others.replace(it.span.clone(), ""));
        let others = others.apply(self.text);
        let lines = others.lines().filter(|line| !line.trim_start().starts_with("//"));
        let is_between_words = |it: char| !it.is_ascii_alphanumeric() && !"_$".contains(it);
        let words: HashSet<_> = lines.flat_map(|line| line.split(is_between_words)).collect();
        dropped.retain(|it| !words.contains(it.name.as_str()));
        dropped.iter().for_each(|it| edits.replace(it.span.clone(), ""));

        // A debugger's data would describe code that is gone. Lines need only the strings.
        for section in outline.sections.iter().filter(|it| it.name != "debug_str") {
            edits.replace(section.span.clone(), "");
        }
        for target in outline.directives.iter().filter(|it| it.name == "target") {
            let words = self.text[target.span.clone()].split(',').filter(|it| it.trim() != "debug");
            edits.replace(target.span.clone(), words.collect::<Vec<_>>().join(","));
        }
        let functions = outline.functions.iter().map(|it| it.span.end);
        let end = functions.chain(outline.variables.iter().map(|it| it.span.end)).max();
        edits.insert(end.unwrap_or(self.text.len()), format!("\n{entries}"));
        edits.apply(self.text)
    }
}
