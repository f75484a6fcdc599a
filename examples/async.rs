//! Awaiting the GPU: one thread serves several requests, each on a stream of its own.
//!
//! The futures need no particular executor. This one is `pollster`; Tokio's works the same way.

use cuda_rt::Result;
use cuda_rt::prelude::*;
use futures_util::future::try_join_all;

/// How many steps each number from `first` on takes to reach 1, by halving or by 3n + 1.
#[kernel(checked)]
fn collatz(first: u64, steps: &mut [u32]) {
    r#"
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= steps.size()) return;
    unsigned count = 0;
    for (auto n = first + i; n > 1; n = n % 2 ? 3 * n + 1 : n / 2) count++;
    steps[i] = count;
    "#
}

/// The number among the `count` from `first` on that takes the most steps, and its steps.
async fn slowest(context: &Context, first: u64, count: usize) -> Result<(u64, u32)> {
    let stream = context.new_stream()?;
    let mut steps = stream.alloc(count)?;
    collatz(&stream, LaunchConfig::linear(count), first, &mut steps)?;

    // The thread serves the other requests until the result is here.
    let steps = stream.download_async(&steps).await?;
    Ok((first..).zip(steps).max_by_key(|&(_, steps)| steps).unwrap_or_default())
}

fn main() -> Result<()> {
    let context = Context::auto()?;
    let limits = [10, 100, 1_000, 10_000];
    let requests = limits.map(|limit| slowest(&context, 1, limit - 1));
    let answers = pollster::block_on(try_join_all(requests))?;

    for (limit, (number, steps)) in limits.iter().zip(&answers) {
        println!("below {limit}, {number} takes the most steps: {steps}");
    }
    assert_eq!(answers, [(9, 19), (97, 118), (871, 178), (6171, 261)]);
    Ok(())
}

#[test]
fn examples_async() -> Result<()> {
    main()
}
