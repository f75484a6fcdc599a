//! Adds a kernel to a program that uses cudarc: its output goes to cuBLAS, and cuBLAS's to it.
//!
//! Needs a GPU and cuBLAS: `cargo run --features interop --example cublas`.

use std::error::Error;

use cuda_rt::interop::cudarc::Bridge;
use cuda_rt::prelude::*;
use cudarc::cublas::sys::cublasOperation_t::CUBLAS_OP_N;
use cudarc::cublas::{CudaBlas, Gemm, GemmConfig};
use cudarc::driver::CudaContext;

const N: usize = 96;

#[kernel(checked)]
fn relu(input: &[f32], output: &mut [f32]) {
    r#"
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i < output.size()) output[i] = fmaxf(input[i], 0.0f);
    "#
}

fn main() -> Result<(), Box<dyn Error>> {
    // Small whole numbers, so that every sum is exact.
    let x: Vec<f32> = (0..N * N).map(|i| (i % 7) as f32 - 3.0).collect();
    let w: Vec<f32> = (0..N * N).map(|i| (i % 5) as f32 - 2.0).collect();

    // The program as it was: cudarc's stream, slices and cuBLAS.
    let theirs = CudaContext::new(0)?.new_stream()?;
    let blas = CudaBlas::new(theirs.clone())?;
    let x_slice = theirs.clone_htod(&x)?;
    let w_slice = theirs.clone_htod(&w)?;
    let mut product = theirs.alloc_zeros::<f32>(N * N)?;

    let bridge = Bridge::new(&theirs)?;
    let stream = bridge.stream();
    let config = LaunchConfig::linear(N * N);
    let mut activations = stream.alloc::<f32>(N * N)?;

    bridge.scope(|scope| relu(stream, config, &scope.view(&x_slice)?, &mut activations))?;
    bridge.scope(|scope| -> Result<(), Box<dyn Error>> {
        let activations = scope.lend(&activations)?;
        // SAFETY: each matrix has N * N elements.
        unsafe { blas.gemm(square_product(), &w_slice, &activations, &mut product)? };
        Ok(())
    })?;
    bridge.scope(|scope| relu(stream, config, &scope.view(&product)?, &mut activations))?;

    let expected = |i: usize| {
        let term = |k: usize| x[i / N * N + k].max(0.0) * w[k * N + i % N];
        (0..N).map(term).sum::<f32>().max(0.0)
    };
    assert_eq!(stream.download(&activations)?, Vec::from_iter((0..N * N).map(expected)));
    println!("relu(relu(x) * w), with the product from cuBLAS, matches the host");
    Ok(())
}

/// cuBLAS is column-major, so given `a` and `b` in row-major order it computes `b * a`.
fn square_product() -> GemmConfig<f32> {
    let n = N as i32;
    let transa = CUBLAS_OP_N;
    let transb = CUBLAS_OP_N;
    GemmConfig { transa, transb, m: n, n, k: n, alpha: 1.0, lda: n, ldb: n, beta: 0.0, ldc: n }
}

#[test]
#[ignore = "needs a GPU and cuBLAS"]
fn examples_cublas() -> Result<(), Box<dyn Error>> {
    main()
}
