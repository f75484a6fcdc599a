//! The trace of launches, copies and allocations that the `log` feature gives.

use std::fmt::Arguments;

/// Whether a logger wants the trace. It is one load, or none without the `log` feature.
#[inline]
pub(crate) fn is_tracing() -> bool {
    #[cfg(feature = "log")]
    return log::Level::Trace <= log::STATIC_MAX_LEVEL && log::Level::Trace <= log::max_level();
    #[cfg(not(feature = "log"))]
    false
}

/// Logs a line, if a logger wants the trace.
#[inline]
#[cfg_attr(not(feature = "log"), expect(unused_variables))]
pub(crate) fn trace(line: Arguments<'_>) {
    #[cfg(feature = "log")]
    if is_tracing() {
        // The caller may be in the middle of a copy, which a logger's panic must not abandon.
        let _ = crate::host_function::as_host_function(|| log::trace!(target: "cuda_rt", "{line}"));
    }
}
