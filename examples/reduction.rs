//! A sum in two steps: each block reduces its share in shared memory, then adds that atomically.

use cuda_rt::prelude::*;

/// Adds the sum of `values` to `total[0]`. The `block` option is enforced at each launch, so the
/// kernel can rely on it for the size of its shared array.
#[kernel(checked, block = 256)]
fn sum(values: &[u32], total: &mut [u64]) {
    r#"
    __shared__ unsigned long long partial[256];
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    partial[threadIdx.x] = i < values.size() ? values[i] : 0;
    __syncthreads();

    for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
        __syncthreads();
    }
    if (threadIdx.x == 0) atomicAdd(&total[0], partial[0]);
    "#
}

fn main() -> cuda_rt::Result<()> {
    let values: Vec<u32> = (0..100_003_u32).map(|i| i.wrapping_mul(2_654_435_761)).collect();

    let stream = Context::auto()?.new_stream()?;
    let on_device = stream.upload(&values)?;
    let mut total = stream.zeros::<u64>(1)?;
    sum(&stream, LaunchConfig::linear(values.len()), &on_device, &mut total)?;
    let total = stream.download(&total)?[0];

    assert_eq!(total, values.iter().map(|&value| u64::from(value)).sum::<u64>());
    println!("the sum of {} values is {total}, as on the host", values.len());
    Ok(())
}

#[test]
fn examples_reduction() -> cuda_rt::Result<()> {
    sum_handle().check("sm_90")?;
    main()
}
