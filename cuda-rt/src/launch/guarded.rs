//! The parameter that a guarded kernel has after its own, as `cuda_rt_ptx::guard::Contract` lays it out.

use std::ffi::c_void;
use std::sync::Arc;

use super::{Argument, Layout};
use crate::Stream;
use crate::context::Guard;
use crate::error::Result;
use crate::memory::Span;
use crate::order::{Access, Timeline, TimelineState, guards_slot};
use crate::stream::AllocationTable;
use crate::sync::lock;

/// The words that every guarded kernel is given.
pub(super) const REPORT_WORDS: usize = 4;

/// A table has room for this many allocations at least. That of a graph cannot grow later.
const MIN_CAPACITY: usize = 4096;

/// The addresses of a launch's arguments. The driver reads only as many as the kernel has.
#[repr(C)]
pub(super) struct Values<const N: usize> {
    own: [*mut c_void; N],
    added: *mut c_void,
}

impl<const N: usize> Values<N> {
    #[inline(always)]
    pub(super) fn of(arguments: &[Argument<'_>; N], added: *mut c_void) -> Self {
        Self { own: arguments.map(|argument| argument.value), added }
    }

    #[inline(always)]
    pub(super) fn as_mut_slice(&mut self) -> &mut [*mut c_void] {
        // SAFETY: `repr(C)` puts one more pointer right after the array.
        unsafe { std::slice::from_raw_parts_mut((&raw mut *self).cast(), N + 1) }
    }
}

impl Guard {
    /// Tells the kernel where to report, as `state`'s latest operation.
    #[inline(always)]
    pub(super) fn report_words(
        &self,
        timeline: &Timeline,
        state: &TimelineState,
    ) -> [u64; REPORT_WORDS] {
        let record = timeline.ledger.device_address();
        let number = state.issued;
        [record, self.label.site(number).0, number, guards_slot(record, number)]
    }
}

impl Stream {
    /// Appends the address of the table of live allocations, and what each pointer may reach.
    /// The launch has to read the table that this gives.
    ///
    /// # Safety
    /// Each argument must have the value that its layout says.
    pub(super) unsafe fn describe_allocations(
        &self,
        arguments: &[Argument<'_>],
        words: &mut impl Extend<u64>,
    ) -> Result<Arc<AllocationTable>> {
        let table = self.current_table()?;
        words.extend([table.address]);
        let directory = self.context().directory().lock();
        for argument in arguments.iter().filter(|it| matches!(it.layout, Layout::Pointer { .. })) {
            // SAFETY: the value is a pointer.
            let used = argument.tracked.or(unsafe { argument.pointer_at(0, Access::Read) });
            let memory = used.and_then(|used| directory.allocation_of(used.target)).unwrap_or(0..0);
            words.extend([memory.start, memory.end - memory.start]);
        }
        Ok(table)
    }

    fn current_table(&self) -> Result<Arc<AllocationTable>> {
        let mut own = lock(self.allocation_table());
        let live = self.context().directory().lock().allocations().count();
        let table = match &*own {
            Some(table) if table.capacity >= live || self.is_capturing() => table.clone(),
            _ => own.insert(self.new_table((2 * live).max(MIN_CAPACITY))?).clone(),
        };
        // A graph does this at each replay.
        if !self.is_capturing() {
            self.refresh_table(&table)?;
        }
        Ok(table)
    }

    fn new_table(&self, capacity: usize) -> Result<Arc<AllocationTable>> {
        // That of a graph is written before each replay, so it is no temporary.
        let stream = self.recording().map_or(self, |recording| &recording.origin);
        let Span { resource, address, .. } = stream.alloc::<u64>(1 + 2 * capacity)?.span().clone();
        let resource = resource.expect("memory that is not empty has a resource");
        Ok(Arc::new(AllocationTable { resource, address, capacity, contents: Default::default() }))
    }

    /// Has `table` list the allocations that are alive now, for work that is issued from now on.
    pub(crate) fn refresh_table(&self, table: &AllocationTable) -> Result<()> {
        let mut contents = lock(&table.contents);
        let mut words = vec![0];
        let directory = self.context().directory().lock();
        for memory in directory.allocations().filter(|memory| memory.start != table.address) {
            if (words[0] as usize) < table.capacity {
                words[0] += 1;
                words.extend([memory.start, memory.end]);
            } else {
                // To miss a bad access is better than to stop a good one.
                words[2 * table.capacity] = memory.end;
            }
        }
        drop(directory);
        if *contents != words {
            contents.clear();
            let resource = Some(table.resource.clone());
            let mut span = Span { resource, address: table.address, len: words.len() };
            self.upload_into(&words, span.as_mut_slice())?;
            *contents = words;
        }
        Ok(())
    }
}
