//! A matrix product in tiles, in the source form: the kernel as it would stand in a `.cu` file.

use cuda_rt::prelude::*;

/// `c = a * b` for row-major matrices of `m x k`, `k x n` and `m x n` elements.
/// Each slice binds to a pointer, and a matrix that is too small is an error.
#[kernel(checked, block = (16, 16))]
fn matmul(a: &[f32], b: &[f32], c: &mut [f32], m: i32, n: i32, k: i32) {
    r#"
    constexpr int TILE = 16;

    __global__ void matmul(const float* a, const float* b, float* c, int m, int n, int k) {
        __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
        int x = threadIdx.x, column = blockIdx.x * TILE + x;
        int y = threadIdx.y, row = blockIdx.y * TILE + y;

        float sum = 0;
        for (int start = 0; start < k; start += TILE) {
            a_tile[y][x] = row < m && start + x < k ? a[row * k + start + x] : 0;
            b_tile[y][x] = start + y < k && column < n ? b[(start + y) * n + column] : 0;
            __syncthreads();
            for (int i = 0; i < TILE; ++i) sum += a_tile[y][i] * b_tile[i][x];
            __syncthreads();
        }
        if (row < m && column < n) c[row * n + column] = sum;
    }
    "#
}

fn main() -> cuda_rt::Result<()> {
    let m = 67;
    let n = 45;
    let k = 83;
    // Small whole numbers make every sum exact, in whichever order it is taken.
    let a: Vec<f32> = (0..m * k).map(|i| (i % 13 - 6) as f32).collect();
    let b: Vec<f32> = (0..k * n).map(|i| (i % 7 - 3) as f32).collect();

    let stream = Context::auto()?.new_stream()?;
    let a_on_device = stream.upload(&a)?;
    let b_on_device = stream.upload(&b)?;
    let mut c = stream.alloc::<f32>((m * n) as usize)?;
    let config = LaunchConfig::cover((n, m), (16, 16));
    matmul(&stream, config, &a_on_device, &b_on_device, &mut c, m, n, k)?;

    let element = |row, column| -> f32 {
        (0..k).map(|i| a[(row * k + i) as usize] * b[(i * n + column) as usize]).sum()
    };
    let expected: Vec<f32> = (0..m * n).map(|i| element(i / n, i % n)).collect();
    assert_eq!(stream.download(&c)?, expected);
    println!("the product of {m} x {k} and {k} x {n} matches the host");
    Ok(())
}

#[test]
fn examples_matmul() -> cuda_rt::Result<()> {
    matmul_handle().check("sm_90")?;
    main()
}
