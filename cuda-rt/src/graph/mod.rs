//! Graphs: work that is recorded once and replayed with one call.

mod capture;

pub(crate) use capture::Recording;
