//! CUB, cooperative groups, libcu++ and the maths library give the host's answers, and no report.

use cuda_rt::Result;
use cuda_rt::prelude::*;

use super::{on_both, scrambled, simulated};

const BLOCK: usize = 256;

#[kernels(file = "tests/suite/simulator/libraries.cu")]
mod kernels {
    use cuda_rt::prelude::*;

    pub fn cub_reduce(input: DeviceConstPtr<i32>, out: DevicePtr<i32>);
    pub fn cub_scan(input: DeviceConstPtr<i32>, out: DevicePtr<i32>);
    pub fn cub_sort(input: DeviceConstPtr<i32>, out: DevicePtr<i32>);
    pub fn cub_merge_sort(input: DeviceConstPtr<i32>, out: DevicePtr<i32>);
    pub fn tiles(input: DeviceConstPtr<i32>, out: DevicePtr<i32>);
    pub fn tiles_of_several_warps(input: DeviceConstPtr<i32>, out: DevicePtr<i32>);
    pub fn partitions(input: DeviceConstPtr<i32>, out: DevicePtr<i32>);
    pub fn copy_behind_a_barrier(input: DeviceConstPtr<i32>, out: DevicePtr<i32>);
    pub fn tensor_cores(input: DeviceConstPtr<i32>, out: DevicePtr<i32>);
    pub fn grid_rounds(input: DeviceConstPtr<i32>, out: DevicePtr<i32>);
    pub fn sine_and_power(x: DeviceConstPtr<f64>, sine: DevicePtr<f64>, power: DevicePtr<f64>);
}

fn sum(values: &[i32]) -> i32 {
    values.iter().sum()
}

/// The tile of `size` values that holds index `t`, and the place of `t` in it.
fn tile(x: &[i32], t: usize, size: usize) -> (&[i32], usize) {
    (&x[t / size * size..][..size], t % size)
}

/// A test for each row: the kernel gives thread `t` this function of its block's input `x`.
macro_rules! computes {
    ($($kernel:ident => |$x:ident, $t:ident| $expected:expr;)*) => {$(
        #[test]
        fn $kernel() -> Result<()> {
            let input = scrambled(3 * BLOCK);
            let blocks = input.chunks(BLOCK);
            let expected: Vec<i32> = blocks.flat_map(|$x| (0..BLOCK).map(|$t| $expected)).collect();
            on_both(|stream| {
                let (input, mut out) = (stream.upload(&input)?, stream.alloc(input.len())?);
                // SAFETY: there is an element for each thread.
                unsafe { kernels::$kernel(stream, LaunchConfig::new(3, BLOCK), &input, &mut out)? };
                assert_eq!(stream.download(&out)?, expected);
                Ok(())
            })
        }
    )*};
}

computes! {
    cub_reduce => |x, t| if t == 0 { sum(x) - 2 * sum(&x[..100]) } else { 0 };
    cub_scan => |x, t| sum(&x[..=t]) + sum(&x[..t]);
    cub_sort => |x, t| *x.to_vec().select_nth_unstable(t).1 - 500;
    cub_merge_sort => |x, t| *x.to_vec().select_nth_unstable(t).1;
    tiles => |x, t| {
        let (tile, rank) = tile(x, t, 8);
        sum(&tile[..=rank]) + tile.iter().max().unwrap()
    };
    tiles_of_several_warps => |x, t| {
        let (tile, rank) = tile(x, t, 128);
        sum(tile) + tile[70] + sum(&tile[..rank])
    };
    partitions => |x, t| {
        let (warp, lane) = tile(x, t, 32);
        let is_alike = |value: &&i32| *value % 3 == warp[lane] % 3;
        warp.iter().filter(is_alike).sum::<i32>() + warp[..lane].iter().filter(is_alike).count() as i32
    };
    copy_behind_a_barrier => |x, t| 2 * x[255 - (t ^ 64)];
    tensor_cores => |x, t| {
        1 + (0..16).map(|k| (x[t / 16 * 16 + k] % 10) * (x[k * 16 + t % 16] % 10)).sum::<i32>()
    };
}

#[test]
fn a_cooperative_grid_of_many_blocks_synchronises() -> Result<()> {
    let x = scrambled(120 * 64);
    let gathered = |i| (0..3).map(|round| x[(i + 64 * round) % x.len()]).sum();
    let expected: Vec<i32> = (0..x.len()).map(gathered).collect();
    on_both(|stream| {
        let input = stream.upload(&x)?;
        let mut out = stream.alloc(x.len())?;
        let config = LaunchConfig::new(120, 64).cooperative();
        // SAFETY: there is an element for each thread.
        unsafe { kernels::grid_rounds(stream, config, &input, &mut out)? };
        assert_eq!(stream.download(&out)?, expected);
        Ok(())
    })
}

#[test]
fn a_grid_sync_in_an_ordinary_launch_is_explained() -> Result<()> {
    let stream = simulated(false, 0, 1 << 20)?;
    let input = stream.zeros(64)?;
    let mut out = stream.zeros(64)?;
    // SAFETY: there is an element for each thread.
    unsafe { kernels::grid_rounds(&stream, LaunchConfig::new(2, 32), &input, &mut out)? };
    let report = stream.synchronize().unwrap_err().to_string();
    assert!(report.contains("needs a cooperative launch"), "{report}");
    assert!(report.contains("libraries.cu:"), "{report}");
    Ok(())
}

#[test]
fn double_precision_sine_and_power_are_within_their_stated_error() -> Result<()> {
    // Large arguments take a slow path through a call, a table and local memory.
    let x: Vec<f64> = (0..64).map(|i| (-1.9_f64).powi(3 * i - 30)).collect();
    on_both(|stream| {
        let input = stream.upload(&x)?;
        let mut sine = stream.alloc(64)?;
        let mut power = stream.alloc(64)?;
        let config = LaunchConfig::new(1, 64);
        // SAFETY: there is an element for each thread.
        unsafe { kernels::sine_and_power(stream, config, &input, &mut sine, &mut power)? };
        let results = stream.download(&sine)?.into_iter().zip(stream.download(&power)?);
        for (x, (sine, power)) in x.iter().zip(results) {
            // CUDA allows itself 2 ulp in both, and the host's library may be 1 off.
            assert!(sine.to_bits().abs_diff(libm::sin(*x).to_bits()) <= 3, "sin({x}) = {sine}");
            assert!(
                power.to_bits().abs_diff(libm::pow(x.abs(), 0.37).to_bits()) <= 3,
                "{x}: {power}"
            );
        }
        Ok(())
    })
}
