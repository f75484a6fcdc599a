//! A CUDA driver for a simulated GPU, which executes PTX on the CPU.

#[allow(dead_code, unused_imports)]
mod isa;
#[allow(dead_code, unused_imports)]
mod machine;
#[allow(dead_code, unused_imports)]
mod memory;
