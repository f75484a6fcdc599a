//! Sets the host code of a whole program aside, so that NVRTC takes the rest.
//!
//! What device code does not name is overwritten with spaces, so no line moves. `needs` follows the
//! names, `headers` decides about includes, and `blank` writes the result.
//!
//! A kernel must pick the overloads and specialisations that it picks under nvcc. So whatever it
//! names stays, under every declaration of that name, and a host function that it names stays as a
//! declaration without a body. The compiler has the last word, through [`Separation::learn`]: what it
//! refuses goes only if that cannot change another's meaning. That holds for host code, which device
//! code could not have used, and for device code together with all that names it, as long as none of
//! that is asked for.

mod blank;
mod headers;
mod needs;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

pub(crate) use self::headers::{Absent, is_library};
use self::needs::Index;
use super::outline::{Item, Kind, Outline, Place, Traits};
use super::{TokenKind, tokens};

/// What is known so far about which parts of a program are compiled.
pub(crate) struct Separation<'a> {
    outline: Outline<'a>,
    index: Index<'a>,
    /// For each item, whether what is asked for names it, however indirectly.
    required: Vec<bool>,
    /// For each item, whether it is compiled.
    kept: Vec<bool>,
    /// For each item, whether the compiler has refused it, or something that it needs.
    refused: Vec<bool>,
    /// The words that the kept items have.
    named: HashSet<&'a str>,
    /// The names that are asked for, and those that the compiler has missed.
    roots: Vec<&'a str>,
    missed: Vec<&'a str>,
    /// Whether an option says that functions and variables without a mark are the device's.
    default_device: bool,
}

/// An error of the compiler's.
pub(crate) struct Complaint<'e> {
    /// Its file and line, and then those that instantiated what is there.
    pub(crate) places: Vec<(&'e str, u32)>,
    /// The name that it misses.
    pub(crate) undefined: Option<&'e str>,
    pub(crate) is_failed_assertion: bool,
}

/// `text` without its host code, as it is first tried for the kernels that `wanted` names.
#[doc(hidden)]
pub fn without_host_code(text: &str, wanted: &[String]) -> String {
    let separation = Separation::new(&[("source", text)], wanted, false);
    separation.texts(&separation.absent_headers(&|_| false)).swap_remove(0)
}

impl<'a> Separation<'a> {
    /// `texts` are the names and texts of a source and then its headers. `wanted` are expressions
    /// that name what is asked for.
    pub(crate) fn new(
        texts: &[(&'a str, &'a str)],
        wanted: &'a [String],
        default_device: bool,
    ) -> Self {
        let outline = Outline::of(texts, headers::is_library);
        let words = wanted.iter().flat_map(|expression| tokens(expression));
        let roots = words.filter(|it| it.kind == TokenKind::Word).map(|it| it.text).collect();
        let count = outline.items.len();
        let mut separation = Self {
            index: Index::of(&outline),
            outline,
            required: Vec::new(),
            kept: Vec::new(),
            refused: vec![false; count],
            named: HashSet::new(),
            roots,
            missed: Vec::new(),
            default_device,
        };
        separation.follow_names();
        separation
    }

    /// Whether any of the program is evidently the host's.
    pub(crate) fn has_host_code(&self) -> bool {
        let is_hosts = |item: &Item<'_>| match item.head.kind {
            Kind::HostFunction => true,
            Kind::HostVariable => item.parent.is_none(),
            _ => false,
        };
        self.outline.items.iter().any(is_hosts) || !self.absent_headers(&|_| false).is_empty()
    }

    /// Whether an error lies in what only kernels that are not asked for need.
    pub(crate) fn spares_the_wanted(&self, complaints: &[Complaint<'_>]) -> bool {
        let kernels =
            self.positions().filter(|&at| self.outline.items[at].head.kind == Kind::Kernel);
        let (of_kernels, _) = self.reach(kernels.collect(), Vec::new());
        let mut culprits = complaints.iter().flat_map(|complaint| self.culprits(complaint));
        culprits.any(|at| of_kernels[at] && !self.required[at])
    }

    /// Sets aside what the compiler has refused and can go, and brings back what it has missed.
    /// Returns whether anything has changed.
    pub(crate) fn learn(&mut self, complaints: &[Complaint<'_>]) -> bool {
        // A name that a macro pastes together does not show in the text.
        let undefined = complaints.iter().filter_map(|complaint| complaint.undefined);
        let missed: Vec<_> = undefined
            .filter_map(|name| self.index.own(name))
            .filter(|name| !self.named.contains(name))
            .collect();
        let before = self.kept.clone();
        if !missed.is_empty() {
            self.missed.extend(missed);
            self.follow_names();
        }
        if self.kept == before {
            let culprits: Vec<_> =
                complaints.iter().flat_map(|complaint| self.culprits(complaint)).collect();
            self.refuse(culprits);
        }
        self.kept != before
    }

    /// Sets aside each kernel that is not asked for, since the assembler does not say which it refuses.
    /// Returns whether there was one.
    pub(crate) fn keep_only_wanted_kernels(&mut self) -> bool {
        let is_spare = |&at: &usize| {
            self.outline.items[at].head.kind == Kind::Kernel && self.kept[at] && !self.required[at]
        };
        let spare: Vec<_> = self.positions().filter(is_spare).collect();
        let has_any = !spare.is_empty();
        self.refuse(spare);
        has_any
    }

    /// Where the host's function or variable of this name is declared.
    pub(crate) fn host_declaration(&self, name: &str) -> Option<Place<'a>> {
        let items = self.index.declarations(name).iter().map(|&at| &self.outline.items[at]);
        let mut hosts =
            items.filter(|it| matches!(it.head.kind, Kind::HostFunction | Kind::HostVariable));
        hosts.next().map(|item| self.outline.words(item)[0].place)
    }

    pub(crate) fn declares(&self, name: &str) -> bool {
        self.index.own(name).is_some()
    }

    /// Whether the program has a `using namespace` of this name.
    pub(crate) fn uses_namespace(&self, name: &str) -> bool {
        let mut windows = self.outline.files.iter().flat_map(|code| code.words.windows(4));
        windows
            .any(|words| words.iter().map(|word| word.text).eq(["using", "namespace", name, ";"]))
    }

    /// The words of what is compiled.
    pub(crate) fn words(&self) -> &HashSet<&'a str> {
        &self.named
    }

    fn positions(&self) -> std::ops::Range<usize> {
        0..self.outline.items.len()
    }

    /// The items to set aside for an error: those that can go, at the first of its places that has any.
    fn culprits(&self, complaint: &Complaint<'_>) -> Vec<usize> {
        for &(path, line) in &complaint.places {
            let at_place =
                self.positions().filter(|&at| self.kept[at] && self.index.covers(at, path, line));
            let mut culprits: Vec<_> = at_place.filter(|&at| self.can_go(at, complaint)).collect();
            // A member goes rather than its class.
            if culprits.iter().any(|&at| self.outline.items[at].parent.is_some()) {
                culprits.retain(|&at| self.outline.items[at].parent.is_some());
            }
            if !culprits.is_empty() {
                return culprits;
            }
        }
        Vec::new()
    }

    fn can_go(&self, position: usize, complaint: &Complaint<'_>) -> bool {
        let item = &self.outline.items[position];
        let is_device_code = || {
            let words = self.outline.words(item).iter();
            words.map(|word| self.outline.macros.traits(word.text)).any(|it| it.has(Traits::DEVICE))
        };
        match item.head.kind {
            _ if self.outline.is_ours(item) => false,
            Kind::HostFunction => !self.default_device || !self.required[position],
            Kind::Fragment => false,
            _ if item.parent.is_some() => false,
            Kind::Assertion => !complaint.is_failed_assertion,
            Kind::Unnamed => true,
            // A constant that does not compile is a host object. Its uses then fail in turn.
            Kind::Shared if item.head.parameters.is_none() && item.head.template.is_none() => true,
            Kind::Type if self.index.extends_a_library(item) && !is_device_code() => true,
            _ => !self.required[position],
        }
    }
}
