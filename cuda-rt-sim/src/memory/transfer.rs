//! Copies and fills on the host's behalf. A range may span regions that touch.

use std::ptr;
use std::sync::Arc;

use super::{Memory, Region};

/// The first address of a range that no region covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Unmapped(pub(crate) u64);

/// The part of a range that lies in one region.
struct Piece {
    region: Arc<Region>,
    address: u64,
    /// Its distance from the start of the range.
    offset: usize,
    len: usize,
}

impl Memory {
    fn pieces(&self, start: u64, len: usize) -> Result<Vec<Piece>, Unmapped> {
        let mut pieces = Vec::new();
        let mut offset = 0;
        while offset < len {
            let address = start + offset as u64;
            let region = self.find(address).ok_or(Unmapped(address))?;
            let len = (len - offset).min((region.extent.end() - address) as usize);
            pieces.push(Piece { region, address, offset, len });
            offset += len;
        }
        Ok(pieces)
    }

    /// Checks that a whole range is mapped.
    pub(crate) fn check(&self, address: u64, len: usize) -> Result<(), Unmapped> {
        self.pieces(address, len).map(drop)
    }

    /// The first element in a range of which nothing was written, and its region.
    pub(crate) fn first_unwritten(&self, address: u64, len: usize) -> Option<(u64, Arc<Region>)> {
        self.pieces(address, len).ok()?.into_iter().find_map(|piece| {
            Some((piece.region.first_unwritten(piece.address, piece.len)?, piece.region))
        })
    }

    /// Has a range count as written, if it is mapped.
    pub(crate) fn mark_written(&self, address: u64, len: usize) {
        for Piece { region, address, len, .. } in self.pieces(address, len).unwrap_or_default() {
            region.mark_written(address, len);
        }
    }

    pub(crate) fn read(&self, address: u64, into: &mut [u8]) -> Result<(), Unmapped> {
        // SAFETY: a slice is valid for its length.
        unsafe { self.read_raw(address, into.as_mut_ptr(), into.len()) }
    }

    /// As `read`, into memory that may be uninitialised.
    ///
    /// # Safety
    /// `into` must be valid for writing `len` bytes.
    pub(crate) unsafe fn read_raw(
        &self,
        address: u64,
        into: *mut u8,
        len: usize,
    ) -> Result<(), Unmapped> {
        for Piece { region, address, offset, len } in self.pieces(address, len)? {
            // SAFETY: the piece lies inside its region, and the caller vouches for `into`.
            unsafe { ptr::copy(region.pointer(address), into.add(offset), len) };
        }
        Ok(())
    }

    pub(crate) fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Unmapped> {
        for Piece { region, address, offset, len } in self.pieces(address, bytes.len())? {
            // SAFETY: the piece lies inside both its region and `bytes`.
            unsafe { ptr::copy(bytes[offset..].as_ptr(), region.pointer(address), len) };
            region.mark_written(address, len);
        }
        Ok(())
    }

    /// Writes `count` copies of `pattern`.
    pub(crate) fn fill(&self, address: u64, pattern: &[u8], count: usize) -> Result<(), Unmapped> {
        const COPIES_AT_ONCE: usize = 1 << 14;
        let len = pattern.len().checked_mul(count).ok_or(Unmapped(address))?;
        self.check(address, len)?;
        let chunk = pattern.repeat(count.min(COPIES_AT_ONCE));
        (0..len).step_by(chunk.len().max(1)).try_for_each(|offset| {
            self.write(address + offset as u64, &chunk[..chunk.len().min(len - offset)])
        })
    }

    /// Copies between two ranges. What was unwritten in the source is so in the copy.
    pub(crate) fn copy(&self, to: u64, from: u64, len: usize) -> Result<(), Unmapped> {
        self.check(from, len)?;
        for target in self.pieces(to, len)? {
            for source in self.pieces(from + target.offset as u64, target.len)? {
                let Piece { region, address: from, offset, len } = source;
                let to = target.address + offset as u64;
                // SAFETY: both ranges lie inside their regions.
                unsafe { ptr::copy(region.pointer(from), target.region.pointer(to), len) };
                target.region.inherit_undefined(to, &region, from, len);
            }
        }
        Ok(())
    }
}
