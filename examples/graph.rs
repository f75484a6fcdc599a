//! Heat spreading along a rod. The steps are tiny, so a graph replays many with one call.

use cuda_rt::prelude::*;

#[kernel(checked)]
fn diffuse(rate: f32, before: &[f32], after: &mut [f32]) {
    r#"
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x, n = before.size();
    if (i >= n) return;
    float left = before[i == 0 ? i : i - 1], right = before[i + 1 == n ? i : i + 1];
    after[i] = before[i] + rate * (left + right - 2 * before[i]);
    "#
}

const CELLS: usize = 500;
const STEPS: usize = 20;

fn main() -> cuda_rt::Result<()> {
    let mut expected = vec![0.0_f32; CELLS];
    expected[CELLS / 2] = 1000.0;

    let stream = Context::auto()?.new_stream()?;
    let mut rod = stream.upload(&expected)?;
    let mut steps = |stream: &Stream, rate| {
        // The graph keeps this buffer, as it does all that it uses.
        let mut scratch = stream.alloc(CELLS)?;
        for _ in 0..STEPS / 2 {
            diffuse(stream, LaunchConfig::linear(CELLS), rate, &rod, &mut scratch)?;
            diffuse(stream, LaunchConfig::linear(CELLS), rate, &scratch, &mut rod)?;
        }
        Ok(())
    };

    let mut graph = stream.capture(|stream| steps(stream, 0.25))?;
    graph.launch(&stream)?;
    graph.launch(&stream)?;
    // The same work with other arguments needs no new graph.
    graph.recapture(|stream| steps(stream, 0.1))?;
    graph.launch(&stream)?;

    for rate in [0.25, 0.25, 0.1].into_iter().flat_map(|rate| [rate; STEPS]) {
        let at = |i: usize| expected[i.min(CELLS - 1)];
        let step = |i: usize| at(i) + rate * (at(i.saturating_sub(1)) + at(i + 1) - 2.0 * at(i));
        expected = (0..CELLS).map(step).collect();
    }
    let rod = stream.download(&rod)?;
    assert!(rod.iter().zip(&expected).all(|(got, want)| (got - want).abs() < 1e-3));
    println!("after {} steps the middle is at {:.2}, as on the host", 3 * STEPS, rod[CELLS / 2]);
    Ok(())
}

#[test]
fn examples_graph() -> cuda_rt::Result<()> {
    diffuse_handle().check("sm_90")?;
    main()
}
