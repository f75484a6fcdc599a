//! The procedural macros of cuda-rt.
