//! The first kernel: `y = a * x + y`, with one thread for each element.

use cuda_rt::prelude::*;

#[kernel(checked)]
fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
    r#"
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i < y.size()) y[i] += a * x[i];
    "#
}

fn main() -> cuda_rt::Result<()> {
    let n = 100_003;
    let x: Vec<f32> = (0..n).map(|i| i as f32).collect();
    let y: Vec<f32> = (0..n).map(|i| (i % 7) as f32).collect();

    let context = Context::auto()?;
    let stream = context.new_stream()?;
    let x_on_device = stream.upload(&x)?;
    let mut y_on_device = stream.upload(&y)?;
    saxpy(&stream, LaunchConfig::linear(n), 2.0, &x_on_device, &mut y_on_device)?;
    let result = stream.download(&y_on_device)?;

    let expected: Vec<f32> = x.iter().zip(&y).map(|(x, y)| 2.0 * x + y).collect();
    assert_eq!(result, expected);
    println!("saxpy of {n} elements on {} matches the host", context.device().name()?);
    Ok(())
}

#[test]
fn examples_saxpy() -> cuda_rt::Result<()> {
    saxpy_handle().check("sm_90")?;
    main()
}
