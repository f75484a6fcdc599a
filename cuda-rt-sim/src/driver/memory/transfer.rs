//! Copies and fills as queued work: boxes of bytes, checked when issued and again when run.

use std::ptr;

use cuda_rt_sys::driver::{
    CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_LAUNCH_FAILED,
};

use crate::driver::{Failure, Result, State, valid};
use crate::memory::{HOST_ADDRESS_LIMIT, Kind, Memory, Unmapped};

/// The width of a box in bytes, its rows, and its slices.
pub(crate) type BoxSize = [usize; 3];

/// Where a box lies.
#[derive(Clone, Copy)]
pub(crate) struct Side {
    pub(crate) address: u64,
    /// Whether it is host memory that the driver knows nothing about.
    pub(crate) pageable: bool,
    pub(crate) row_pitch: usize,
    pub(crate) slice_pitch: usize,
}

impl Side {
    /// A single row in memory that the driver knows.
    pub(crate) fn device(address: u64) -> Self {
        Self { address, pageable: false, row_pitch: 0, slice_pitch: 0 }
    }

    /// A single row in any memory.
    pub(crate) fn any(address: u64, memory: &Memory) -> Self {
        let pageable = (1..HOST_ADDRESS_LIMIT).contains(&address) && memory.find(address).is_none();
        Self { pageable, ..Self::device(address) }
    }

    /// Refuses a box that does not lie within one allocation, or within mappings that touch.
    fn check(&self, size: BoxSize, state: &State) -> Result {
        let [width, rows, slices] = size;
        if size.contains(&0) {
            return Ok(());
        }
        let span = (rows - 1)
            .saturating_mul(self.row_pitch)
            .saturating_add((slices - 1).saturating_mul(self.slice_pitch))
            .saturating_add(width);
        valid(self.address.checked_add(span as u64).is_some_and(|end| end <= i64::MAX as u64))?;
        let usable =
            || state.memory.check(self.address, span).is_ok() && state.is_open(self.address);
        if !self.pageable && !usable() {
            let report =
                format!("{span} bytes at {:#x} are not in one live allocation", self.address);
            return Err(Failure { code: CUDA_ERROR_INVALID_VALUE, report });
        }
        Ok(())
    }

    fn rows(self, [_, rows, slices]: BoxSize) -> impl Iterator<Item = u64> {
        let offsets = (0..slices).flat_map(move |slice| {
            (0..rows).map(move |row| slice * self.slice_pitch + row * self.row_pitch)
        });
        offsets.map(move |offset| self.address + offset as u64)
    }

    /// Faults if the memory is not usable yet.
    fn check_begun(&self, what: &str, memory: &Memory) -> Result {
        let Some(region) = memory.find(self.address) else { return Ok(()) };
        if region.extent.kind != Kind::Device || region.allows(region.device, false) {
            return Ok(());
        }
        let report = format!(
            "a {what} used {} before the stream that allocates it got there; make the {what}'s \
             stream wait for that one",
            region.extent
        );
        Err(Failure { code: CUDA_ERROR_ILLEGAL_ADDRESS, report })
    }
}

impl State {
    /// False for memory whose free is queued, and for a mapping that no device may use.
    fn is_open(&self, address: u64) -> bool {
        self.memory.find(address).is_some_and(|region| match region.extent.kind {
            Kind::Device => {
                let base = region.extent.base;
                self.allocations.contains_key(&base)
                    || self.arrays.values().any(|array| array.address == base)
            }
            Kind::Mapped => (0..self.devices.len()).any(|device| region.allows(device, false)),
            _ => true,
        })
    }
}

fn use_after_free(what: &str, Unmapped(address): Unmapped, memory: &Memory) -> Failure {
    let freed = memory.find_freed(address).map_or(format!("{address:#x}"), |e| e.to_string());
    let report = format!("use after free: {freed} was freed before a {what} that uses it had run");
    Failure { code: CUDA_ERROR_ILLEGAL_ADDRESS, report }
}

/// A copy. Whoever queues one with a pageable side keeps that memory valid until it has run.
#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub(crate) to: Side,
    pub(crate) from: Side,
    pub(crate) size: BoxSize,
}

impl Transfer {
    pub(crate) fn new(to: Side, from: Side, size: BoxSize, state: &State) -> Result<Self> {
        to.check(size, state)?;
        from.check(size, state)?;
        Ok(Self { to, from, size })
    }

    pub(crate) fn run(&self, memory: &Memory) -> Result {
        if self.size.contains(&0) {
            return Ok(());
        }
        self.to.check_begun("copy", memory)?;
        self.from.check_begun("copy", memory)?;
        if memory.tracks_writes() {
            self.check_written(memory)?;
        }
        let mut rows = self.to.rows(self.size).zip(self.from.rows(self.size));
        rows.try_for_each(|(to, from)| self.copy_row(to, from, memory))
            .map_err(|unmapped| use_after_free("copy", unmapped, memory))
    }

    /// Faults if the host would get elements that nothing has written.
    fn check_written(&self, memory: &Memory) -> Result {
        let is_download = self.to.pageable
            || memory.find(self.to.address).is_some_and(|region| region.extent.kind.is_host());
        if !is_download || self.from.pageable {
            return Ok(());
        }
        let mut rows = self.from.rows(self.size);
        let found = rows.find_map(|row| memory.first_unwritten(row, self.size[0]));
        let Some((address, region)) = found else { return Ok(()) };
        let extent = &region.extent;
        let copier =
            region.copier().map(|place| format!("\n  Unwritten memory was copied to it {place}."));
        let report = format!(
            "download of unwritten memory: offset {} of {extent}{}\n  Does the launch cover every \
             element? Otherwise download only the part that was written, or start from zeros.",
            address - extent.base,
            copier.unwrap_or_default(),
        );
        Err(Failure { code: CUDA_ERROR_LAUNCH_FAILED, report })
    }

    fn copy_row(&self, to: u64, from: u64, memory: &Memory) -> std::result::Result<(), Unmapped> {
        let len = self.size[0];
        let [host_to, host_from] =
            [to, from].map(|address| ptr::with_exposed_provenance_mut::<u8>(address as usize));
        // SAFETY: pageable memory is valid until the copy has run.
        unsafe {
            match (self.to.pageable, self.from.pageable) {
                (false, false) => memory.copy(to, from, len),
                (false, true) => memory.write(to, std::slice::from_raw_parts(host_from, len)),
                (true, false) => memory.read_raw(from, host_to, len),
                (true, true) => {
                    ptr::copy(host_from, host_to, len);
                    Ok(())
                }
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Fill {
    pub(crate) to: Side,
    pub(crate) size: BoxSize,
    value: u32,
    element_size: usize,
}

impl Fill {
    /// Fills `rows` rows of `count` elements each.
    pub(crate) fn new(
        address: u64,
        pitch: usize,
        (value, element_size): (u32, usize),
        [count, rows]: [usize; 2],
        state: &State,
    ) -> Result<Self> {
        valid(matches!(element_size, 1 | 2 | 4) && address.is_multiple_of(element_size as u64))?;
        let width = count.checked_mul(element_size).ok_or(CUDA_ERROR_INVALID_VALUE)?;
        valid(rows <= 1 || (pitch >= width && pitch.is_multiple_of(element_size)))?;
        let to = Side { row_pitch: pitch, ..Side::device(address) };
        let size = [width, rows, 1];
        to.check(size, state)?;
        Ok(Self { to, size, value, element_size })
    }

    pub(crate) fn run(&self, memory: &Memory) -> Result {
        if self.size.contains(&0) {
            return Ok(());
        }
        self.to.check_begun("fill", memory)?;
        let pattern = &self.value.to_le_bytes()[..self.element_size];
        let mut rows = self.to.rows(self.size);
        rows.try_for_each(|row| memory.fill(row, pattern, self.size[0] / self.element_size))
            .map_err(|unmapped| use_after_free("fill", unmapped, memory))
    }
}
