//! The shared memory that bulk copies and `wgmma` are still using.

/// Those instructions use whole, aligned chunks of this size.
pub(in crate::machine) const CHUNK_BYTES: usize = 16;

#[derive(Clone, Copy, Default)]
struct Users {
    readers: u32,
    writers: u32,
    /// The instruction that began last.
    pc: u32,
}

/// The users of each chunk. It is empty for a kernel without such instructions.
#[derive(Default)]
pub(in crate::machine) struct InFlight(Vec<Users>);

impl InFlight {
    pub(in crate::machine) fn start(&mut self, bytes: usize) {
        self.0.clear();
        self.0.resize(bytes / CHUNK_BYTES, Users::default());
    }

    pub(in crate::machine) fn begin(&mut self, offset: usize, writes: bool, pc: u32) {
        let users = &mut self.0[offset / CHUNK_BYTES];
        *if writes { &mut users.writers } else { &mut users.readers } += 1;
        users.pc = pc;
    }

    pub(in crate::machine) fn end(&mut self, offset: usize, writes: bool) {
        let users = &mut self.0[offset / CHUNK_BYTES];
        *if writes { &mut users.writers } else { &mut users.readers } -= 1;
    }

    /// The instruction that an access should have waited for, if there is one.
    #[inline]
    pub(in crate::machine) fn conflict(
        &self,
        offset: usize,
        size: usize,
        writes: bool,
    ) -> Option<u32> {
        let chunks = self.0.get(offset / CHUNK_BYTES..(offset + size).div_ceil(CHUNK_BYTES))?;
        let users = chunks.iter().find(|it| it.writers > 0 || (writes && it.readers > 0))?;
        Some(users.pc)
    }
}
