//! Times a kernel with and without its checks, in turns.

use std::time::Duration;

use cuda_rt::Result;
use cuda_rt::prelude::*;

/// The floats in an array.
pub(crate) const LEN: usize = 1 << 27;
pub(crate) const ROUNDS: usize = 31;

#[kernel(checked)]
fn count_differences<T: DeviceCopy>(left: &[T], right: &[T], count: &mut [u32]) {
    r"
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i >= left.size()) return;
    const char* a = reinterpret_cast<const char*>(&left[i]);
    const char* b = reinterpret_cast<const char*>(&right[i]);
    for (size_t byte = 0; byte < sizeof(T); ++byte) {
        if (a[byte] != b[byte]) count[0] = 1;
    }
    "
}

fn differ<T: DeviceCopy>(stream: &Stream, a: &DeviceSlice<T>, b: &DeviceSlice<T>) -> Result<bool> {
    let mut count = stream.zeros(1)?;
    count_differences(stream, LaunchConfig::linear(a.len()), a, b, &mut count)?;
    Ok(stream.download(&count)? != [0])
}

/// Times `launch(checked, output)` both ways, after seeing that both give the same output. Gives their ratio.
pub(crate) fn compare<T: DeviceCopy>(
    stream: &Stream,
    name: &str,
    output_len: usize,
    launch: impl Fn(bool, &mut DeviceSlice<T>) -> Result<()>,
) -> Result<f64> {
    let mut output = stream.zeros(output_len)?;
    let mut reference = stream.zeros(output_len)?;
    launch(true, &mut output)?;
    assert!(differ(stream, &output, &reference)?, "{name} wrote nothing");
    launch(false, &mut reference)?;
    assert!(!differ(stream, &output, &reference)?, "the check changes the result of {name}");

    let mut events = Vec::new();
    for turn in 0..2 * ROUNDS {
        let start = stream.record_timed()?;
        launch(turn % 2 == 1, &mut output)?;
        events.push((start, stream.record_timed()?));
    }
    stream.synchronize()?;
    let median = |first: usize| -> Result<Duration> {
        let turns = events[first..].iter().step_by(2);
        let times = turns.map(|(start, end)| end.elapsed_since(start));
        let mut times = times.collect::<Result<Vec<_>>>()?;
        times.sort();
        Ok(times[ROUNDS / 2])
    };
    let raw = median(0)?;
    let checked = median(1)?;
    let ratio = checked.div_duration_f64(raw);
    println!("{name:<28} {raw:>12.1?} {checked:>12.1?} {ratio:>8.3}");
    Ok(ratio)
}
