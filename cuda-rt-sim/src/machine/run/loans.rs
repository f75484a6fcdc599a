//! Holds a strict launch to the views that it was given.
//!
//! Addresses do not say which argument they were made from. So an access to an allocation must lie
//! in one of the views of it that allows it. That is unfair to a kernel that has another pointer to
//! the allocation, among its arguments or in memory, and so such a pointer lifts the rule.

use cuda_rt_sys::driver::{CUDA_ERROR_ILLEGAL_ADDRESS, Loan};

use super::report::bytes;
use super::{Executor, Run, Step, Target, Usage};
use crate::machine::address::Space;
use crate::machine::instructions::{Op, Traffic};
use crate::machine::program::{Instruction, Slots};
use crate::memory::Extent;

/// The views that are still enforced, each with its allocation.
#[derive(Default)]
pub(super) struct Loans(Vec<(Loan, Extent)>);

impl Run<'_> {
    /// The words of the arguments that are not the address of a view. Any may be a pointer.
    pub(super) fn other_words(&self) -> impl Iterator<Item = u64> {
        let offset_of = |loan: &Loan| Some(self.kernel.parameters.get(loan.parameter)?.offset);
        let loans = &self.launch.lending.loans;
        let is_view = move |index: usize| loans.iter().any(|it| offset_of(it) == Some(8 * index));
        let words = self.parameters.iter().enumerate();
        words.filter(move |&(index, _)| !is_view(index)).map(|(_, &word)| word)
    }
}

impl Loans {
    pub(super) fn new(run: &Run<'_>) -> Self {
        let mut loans = Self::default();
        if !run.launch.settings.strict {
            return loans;
        }
        for loan in &run.launch.lending.loans {
            if let Some(region) = run.memory.find(loan.address) {
                region.note_element_bytes(loan.element_bytes);
                loans.0.push((loan.clone(), region.extent.clone()));
            }
        }
        run.other_words().for_each(|word| loans.lift(word));
        loans
    }

    /// Stops watching the allocation that `pointer` leads to, if it is a pointer.
    fn lift(&mut self, pointer: u64) {
        self.0.retain(|(_, allocation)| !(allocation.base..=allocation.end()).contains(&pointer));
    }

    /// The view that an access was meant for, unless the access is allowed.
    fn broken_by(&self, target: &Target, usage: Usage) -> Option<&Loan> {
        let views = self.0.iter().filter(|(_, allocation)| allocation.contains(target.address));
        let views = views.map(|(loan, _)| loan);
        let end = target.address + target.size as u64;
        let distance = |loan: &&Loan| {
            let beyond = end.saturating_sub(loan.address + loan.bytes as u64);
            beyond.max(loan.address.saturating_sub(target.address))
        };
        let allows = |loan: &Loan| distance(&loan) == 0 && (loan.writable || usage == Usage::Read);
        if views.clone().any(allows) { None } else { views.min_by_key(distance) }
    }
}

impl Executor<'_> {
    /// Checks the accesses of the instruction that has just been executed.
    pub(super) fn check_loans(&mut self, instruction: &Instruction, slots: Slots<'_>) -> Step {
        // Textures and tensor maps are arguments of their own.
        if self.core.loans.0.is_empty() || matches!(instruction.op, Op::Fetch(_) | Op::Surface(_)) {
            return Ok(());
        }
        let is_checked = instruction.op.traffic().is_some_and(|kind| kind != Traffic::Bulk);
        for position in 0..self.core.touched.len() {
            let (target, usage) = self.core.touched[position];
            if is_checked
                && target.space == Space::Global
                && let Some(loan) = self.core.loans.broken_by(&target, usage)
            {
                return Err(self.broken_loan(&target, usage, loan));
            }
            if matches!(target.space, Space::Global | Space::Shared) && target.size >= 8 {
                for &slot in slots.outputs {
                    let value = self.read(slot)[target.lane];
                    self.core.loans.lift(value);
                }
            }
        }
        Ok(())
    }

    #[cold]
    fn broken_loan(
        &self,
        target: &Target,
        usage: Usage,
        loan: &Loan,
    ) -> Box<crate::machine::Failure> {
        let offset = target.address.wrapping_sub(loan.address) as i64;
        let access = format!(
            "{} of {} at offset {offset} of the argument `{}`",
            usage.noun(),
            bytes(target.size),
            loan.name
        );
        let (problem, advice) = if offset >= 0 && offset as usize + target.size <= loan.bytes {
            let advice = "Declare the parameter as `&mut [T]` or `DevicePtr<T>`.";
            (format!("illegal {access}, which is read-only"), advice)
        } else {
            let advice = "The rest of its buffer is not the kernel's. Check the index, or pass a wider view.";
            (format!("out of bounds: {access}, a view of {}", bytes(loan.bytes)), advice)
        };
        self.fault(target.lane, CUDA_ERROR_ILLEGAL_ADDRESS, &problem, advice)
    }
}
