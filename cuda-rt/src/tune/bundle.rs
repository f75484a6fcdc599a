//! Tuners in bundles: their kernels, and the choices that they have made.

use super::Tuner;
use super::store::{self, Subject};
use crate::Result;
use crate::compile::Bundle;
use crate::sync::lock;

impl Bundle {
    /// Adds the kernels of all of a tuner's candidates, as [`Bundle::add`] does, and its choices:
    /// those that it has made or used in this process, and those in its folder.
    ///
    /// Where the bundle is installed, a tuner with the same name and candidates does not tune again
    /// for those problems on those GPUs. A choice in its own folder goes first.
    pub fn add_tuner<C>(&mut self, tuner: &Tuner<C>, archs: &[&str]) -> Result<()> {
        for candidate in &tuner.candidates {
            self.add(candidate.kernels.clone(), archs).map_err(|error| {
                error.note(format_args!("That is the tuner's candidate `{}`.", candidate.label))
            })?;
        }
        let folder = tuner.folder.iter();
        let stored = folder.flat_map(|folder| store::all(folder, &tuner.name, tuner.fingerprint()));
        for (subject, position) in stored.chain(lock(&tuner.results).clone()) {
            self.0.add_choice(subject, position as u32);
        }
        Ok(())
    }
}

pub(super) fn installed_choice(subject: &Subject<'_>) -> Option<usize> {
    cuda_rt_compile::Bundle::installed_choice(&subject.heading()).map(|position| position as usize)
}
