//! A CUDA driver for a simulated GPU, which executes PTX on the CPU.
