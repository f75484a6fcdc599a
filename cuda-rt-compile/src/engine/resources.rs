//! What the assembler says a kernel uses.

/// What one kernel uses, as the assembler reported it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resources {
    /// Registers for each thread.
    pub registers: u32,
    /// Static shared memory for each block, in bytes.
    pub shared_bytes: u32,
    /// The stack frame of each thread, in bytes of local memory.
    pub stack_bytes: u32,
    /// Bytes stored to local memory for want of registers.
    pub spill_store_bytes: u32,
    /// Bytes loaded back.
    pub spill_load_bytes: u32,
}
