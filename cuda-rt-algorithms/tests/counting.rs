//! Histograms.

use std::ops::RangeInclusive;

use cuda_rt::Result;
use cuda_rt::prelude::*;
use cuda_rt_algorithms::*;
use fastrand::Rng;

use crate::support::*;

fn check<T: Number>(
    stream: &Stream,
    x: &[T],
    range: RangeInclusive<T>,
    bins: usize,
    bin_of: impl Fn(T) -> usize,
) -> Result<()> {
    let mut expected = vec![0; bins];
    x.iter().filter(|x| range.contains(x)).for_each(|&x| expected[bin_of(x)] += 1);
    let mut out = stream.upload(&vec![99; bins])?;
    histogram_into(stream, &upload_at(stream, x, x.len() % 7)?, range.clone(), &mut out)?;
    assert_same(&stream.download(&out)?, &expected, (x.len(), range, bins));
    Ok(())
}

fn check_integers<T: Sample + Into<i128>>(
    stream: &Stream,
    x: &[T],
    range: RangeInclusive<T>,
    bins: usize,
) -> Result<()> {
    let low: i128 = (*range.start()).into();
    let width = (*range.end()).into() - low + 1;
    check(stream, x, range, bins, |x| ((x.into() - low) * bins as i128 / width) as usize)
}

#[test]
fn bytes_are_counted_at_every_boundary() -> Result<()> {
    let stream = stream()?;
    let mut rng = Rng::with_seed(1);
    for len in around(&[16, 16_384]).into_iter().chain([70_000]) {
        check_integers(&stream, &i8::samples(&mut rng, len), i8::MIN..=i8::MAX, 256)?;
    }
    let x = i8::samples(&mut rng, 999);
    check_integers(&stream, &x, -3..=100, 7)?;
    check_integers(&stream, &x, -3..=100, 9000)
}

#[test]
fn integers_fall_in_exactly_their_bins() -> Result<()> {
    let stream = stream()?;
    let mut rng = Rng::with_seed(2);
    for bins in [1, 3, 256, 257, 8192, 8193] {
        for (low, high) in [(i64::MIN, i64::MAX), (-5, 11), (7, 7), (-1 << 40, 3 << 59)] {
            let edge = |bin| {
                (i128::from(low) + (i128::from(high) - i128::from(low) + 1) * bin / bins as i128)
                    as i64
            };
            let near_edges =
                (0..600).map(|_| edge(rng.i128(0..=bins as i128)).wrapping_add(rng.i64(-1..=1)));
            check_integers(&stream, &near_edges.collect::<Vec<_>>(), low..=high, bins)?;
        }
    }
    Ok(())
}

#[test]
fn floats_include_the_end_and_leave_out_nans() -> Result<()> {
    let stream = stream()?;
    let quarters = (-20..9000).map(|i| (i % 250) as f32 / 4.0);
    let x: Vec<_> = quarters.chain([f32::NAN, f32::INFINITY, -0.0]).collect();
    check(&stream, &x, 0.0..=49.0, 49, |x| (x as usize).min(48))?;
    check(&stream, &x, f32::MIN..=f32::MAX, 3, |_| 1)
}

#[test]
#[ignore = "compiles many kernels"]
fn every_width_of_number_is_counted() -> Result<()> {
    let stream = stream()?;
    let mut rng = Rng::with_seed(3);
    check_integers(&stream, &u16::samples(&mut rng, 50_000), 5..=60_000, 1000)?;
    check_integers(&stream, &u32::samples(&mut rng, 50_000), 0..=u32::MAX, (1 << 24) - 3)?;
    check(&stream, &u128::samples(&mut rng, 50_000), 0..=u128::MAX, 16, |x| (x >> 124) as usize)?;
    let range = bf16::from_f32(-2.0)..=bf16::from_f32(2.0);
    let x: Vec<_> = (0..999).map(|i| bf16::from_f32(i as f32 / 64.0 - 3.0)).collect();
    check(&stream, &x, range, 8, |x| ((x.to_f32() * 2.0 + 4.0) as usize).min(7))?;
    check(&stream, &[0.1, 0.25, 0.75, 1.5], 0.0..=1.0, 4, |x: f64| (x * 4.0) as usize)
}
