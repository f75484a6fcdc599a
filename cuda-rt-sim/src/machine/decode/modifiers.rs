//! The dotted words after an opcode.

use super::{Decoded, Refusal};
use crate::isa::Type;

/// More than any instruction has.
const MAX_MODIFIERS: usize = 24;

/// The modifiers that decoding has not yet accounted for.
pub(in crate::machine) struct Modifiers<'a>(Vec<&'a str>);

impl<'a> Modifiers<'a> {
    pub(super) fn new(modifiers: &[&'a str]) -> Decoded<Self> {
        if modifiers.len() > MAX_MODIFIERS {
            return Err(Refusal::UnknownForm);
        }
        Ok(Self(modifiers.to_vec()))
    }

    pub(in crate::machine) fn rest(&self) -> &[&'a str] {
        &self.0
    }

    /// Takes the first modifier that has a `meaning`.
    pub(in crate::machine) fn take_with<T>(
        &mut self,
        meaning: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let (index, found) =
            self.0.iter().enumerate().find_map(|(index, name)| Some((index, meaning(name)?)))?;
        self.0.remove(index);
        Some(found)
    }

    pub(in crate::machine) fn take(&mut self, wanted: &str) -> bool {
        self.take_with(|name| (name == wanted).then_some(())).is_some()
    }

    /// Takes the first modifier that `table` lists.
    pub(in crate::machine) fn take_from<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        self.take_with(|name| table.iter().find(|entry| entry.0 == name).map(|entry| entry.1))
    }

    pub(in crate::machine) fn take_type(&mut self) -> Decoded<Type> {
        self.take_with(Type::parse).ok_or(Refusal::UnknownForm)
    }

    /// Drops modifiers that make no difference here.
    pub(in crate::machine) fn ignore(&mut self, names: &[&str]) {
        self.0.retain(|name| !names.contains(name));
    }

    /// Drops hints for the caches. True if one of them comes with an operand, which is the last.
    pub(in crate::machine) fn ignore_cache_hints(&mut self) -> bool {
        let has_operand = self.take("L2::cache_hint");
        self.ignore(&["ca", "cg", "cs", "lu", "wb", "wt", "nc"]);
        self.0.retain(|name| !name.starts_with("L1::") && !name.starts_with("L2::"));
        has_operand
    }

    /// Refuses the instruction if any modifier is left.
    pub(in crate::machine) fn finish(self) -> Decoded {
        if self.0.is_empty() { Ok(()) } else { Err(Refusal::UnknownForm) }
    }
}
