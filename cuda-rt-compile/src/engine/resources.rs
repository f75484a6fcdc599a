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

impl Resources {
    pub(super) fn from_log(log: &str, symbol: &str) -> Option<Self> {
        let (_, report) = log.split_once(&format!("Compiling entry function '{symbol}'"))?;
        let report = report.split("Compiling entry function").next()?;
        let usage = report.split_once(": Used ")?.1.lines().next()?;
        let own = report.split_once(&format!("Function properties for {symbol}\n"));
        let frame = own.and_then(|(_, rest)| rest.lines().next()).unwrap_or("");
        Some(Self {
            registers: figure(usage, " registers")?,
            shared_bytes: figure(usage, " bytes smem").unwrap_or(0),
            stack_bytes: figure(frame, " bytes stack frame").unwrap_or(0),
            spill_store_bytes: figure(frame, " bytes spill stores").unwrap_or(0),
            spill_load_bytes: figure(frame, " bytes spill loads").unwrap_or(0),
        })
    }
}

/// The number in front of `unit`.
fn figure(line: &str, unit: &str) -> Option<u32> {
    line.split_once(unit)?.0.rsplit(' ').next()?.parse().ok()
}
