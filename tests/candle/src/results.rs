//! The kernels against references computed on the host in `f64`, for each type of float.
//!
//! Every launch here follows candle's own conventions for shapes, which is what makes it sound.

use cuda_rt::Result;
use cuda_rt::prelude::*;

use crate::bindings::*;

/// Odd sizes, which leave tails after vector loads and partly filled warps.
const ROWS: usize = 5;
const COLUMNS: usize = 77;
const N: usize = ROWS * COLUMNS;

trait Float: DeviceCopy {
    /// The distance from 1 to the next value.
    const STEP: f64;
    fn round(value: f64) -> Self;
    fn widen(self) -> f64;
}

macro_rules! floats {
    ($($float:ident: $round:expr,)*) => {$(
        impl Float for $float {
            const STEP: f64 = 1.0 / (1_u32 << ($float::MANTISSA_DIGITS - 1)) as f64;
            fn round(value: f64) -> Self {
                $round(value)
            }
            fn widen(self) -> f64 {
                self.into()
            }
        }
    )*};
}

floats! {
    f32: |value| value as f32,
    f16: f16::from_f64,
    bf16: bf16::from_f64,
}

/// A tensor on the device, and its exact values on the host.
struct Tensor<T: Float> {
    device: DeviceBuffer<T>,
    host: Vec<f64>,
}

/// Scattered values between -3 and 3, none of them zero.
fn tensor<T: Float>(stream: &Stream, len: usize, seed: usize) -> Result<Tensor<T>> {
    let value = |i: usize| T::round(((i * 7919 + seed * 131) % 601) as f64 / 100.0 - 3.003);
    let values: Vec<T> = (0..len).map(value).collect();
    Ok(Tensor { device: stream.upload(&values)?, host: values.into_iter().map(T::widen).collect() })
}

/// Runs `launch` on a fresh output, and returns what it wrote.
fn output<T: DeviceCopy>(
    stream: &Stream,
    len: usize,
    launch: impl FnOnce(DevicePtr<T>) -> Result<()>,
) -> Result<Vec<T>> {
    let out = stream.zeros::<T>(len)?;
    launch(out.ptr())?;
    stream.download(&out)
}

/// Allows `steps` rounding steps of `T`, relative to each expected value.
#[track_caller]
fn assert_close<T: Float>(actual: &[T], expected: impl IntoIterator<Item = f64>, steps: f64) {
    let expected: Vec<_> = expected.into_iter().collect();
    assert_eq!(actual.len(), expected.len());
    for (index, (actual, expected)) in actual.iter().map(|it| it.widen()).zip(expected).enumerate()
    {
        // Below its smallest normal value, f16 has a fixed step.
        let allowed = steps * T::STEP * expected.abs().max(f16::MIN_POSITIVE.into());
        assert!((actual - expected).abs() <= allowed, "at {index}: {actual}, not {expected}");
    }
}

fn stream() -> Result<Stream> {
    Context::auto()?.new_stream()
}

fn flat() -> LaunchConfig {
    LaunchConfig::new(2, 64)
}

const CONTIGUOUS: DeviceConstPtr<usize> = DeviceConstPtr::null();

fn affine<T: Float>() -> Result<()> {
    let stream = &stream()?;
    let x = tensor::<T>(stream, N, 1)?;
    let transposed = stream.upload(&[COLUMNS, ROWS, 1, COLUMNS])?;
    let mul = T::round(1.5);
    let add = T::round(8.0);
    let out = output(stream, N, |out| unsafe {
        affine::affine::<T>(stream, flat(), N, 2, &transposed, &x.device, out, mul, add)
    })?;
    assert_close(&out, (0..N).map(|i| x.host[i % ROWS * COLUMNS + i / ROWS] * 1.5 + 8.0), 2.0);
    Ok(())
}

fn unary<T: Float>() -> Result<()> {
    let stream = &stream()?;
    let x = tensor::<T>(stream, N, 2)?;
    macro_rules! check {
        ($kernel:ident, $reference:expr, $steps:expr) => {
            let out = output(stream, N, |out| unsafe {
                unary::$kernel::<T>(stream, flat(), N, 1, CONTIGUOUS, &x.device, out)
            })?;
            assert_close(&out, x.host.iter().copied().map($reference), $steps);
        };
    }
    check!(exp, f64::exp, 2.0);
    check!(relu, |x| x.max(0.0), 0.0);
    check!(silu, |x| x / (1.0 + (-x).exp()), 4.0);
    check!(tanh, f64::tanh, 2.0);
    Ok(())
}

fn binary<T: Float>() -> Result<()> {
    let stream = &stream()?;
    let x = tensor::<T>(stream, N, 3)?;
    let y = tensor::<T>(stream, N, 4)?;
    let pairs = || x.host.iter().zip(&y.host);
    macro_rules! run {
        ($kernel:ident, $info:expr) => {
            output(stream, N, |out| unsafe {
                binary::$kernel::<T>(stream, flat(), N, 2, $info, &x.device, &y.device, out)
            })?
        };
    }
    assert_close(&run!(add, CONTIGUOUS), pairs().map(|(x, y)| x + y), 0.5);
    assert_close(&run!(mul, CONTIGUOUS), pairs().map(|(x, y)| x * y), 0.5);
    assert_close(&run!(div, CONTIGUOUS), pairs().map(|(x, y)| x / y), 1.0);
    assert_eq!(run!(less, CONTIGUOUS), pairs().map(|(x, y)| u8::from(x < y)).collect::<Vec<_>>());

    let first_row_of_y = stream.upload(&[ROWS, COLUMNS, COLUMNS, 1, 0, 1])?;
    let sums = (0..N).map(|i| x.host[i] + y.host[i % COLUMNS]);
    assert_close(&run!(add, &first_row_of_y), sums, 0.5);
    Ok(())
}

fn cast<S: Float>() -> Result<()> {
    fn to<S: Float, T: Float>(stream: &Stream, x: &Tensor<S>) -> Result<()> {
        let out = output(stream, N, |out| unsafe {
            cast::cast::<S, T>(stream, flat(), N, 1, CONTIGUOUS, &x.device, out)
        })?;
        assert_close(&out, x.host.iter().copied(), 0.5);
        Ok(())
    }
    let stream = &stream()?;
    let x = tensor::<S>(stream, N, 5)?;
    to::<S, f32>(stream, &x)?;
    to::<S, f16>(stream, &x)?;
    to::<S, bf16>(stream, &x)
}

fn softmax<T: Float>() -> Result<()> {
    let stream = &stream()?;
    let x = tensor::<T>(stream, N, 6)?;
    let out = output(stream, N, |out| unsafe {
        let config = LaunchConfig::new(ROWS, (1, 32));
        reduce::softmax::<T>(stream, config, &x.device, out, COLUMNS as i32)
    })?;
    let expected = x.host.chunks(COLUMNS).flat_map(|row| {
        let sum: f64 = row.iter().map(|x| x.exp()).sum();
        row.iter().map(move |x| x.exp() / sum)
    });
    // The kernel rounds `x - max`, of up to 6, to `T`, which alone costs two steps.
    assert_close(&out, expected, 6.0);
    Ok(())
}

fn rms_norm<T: Float>() -> Result<()> {
    let stream = &stream()?;
    let x = tensor::<T>(stream, N, 7)?;
    let weights = tensor::<T>(stream, COLUMNS, 8)?;
    for threads in [32, 1024] {
        let out = output(stream, N, |out| unsafe {
            let config = LaunchConfig::new(ROWS, threads);
            let columns = COLUMNS as i32;
            reduce::rms_norm::<T>(
                stream,
                config,
                &x.device,
                out,
                &weights.device,
                columns,
                threads,
                0.25,
            )
        })?;
        let expected = x.host.chunks(COLUMNS).flat_map(|row| {
            let mean = row.iter().map(|x| x * x).sum::<f64>() / COLUMNS as f64;
            row.iter().zip(&weights.host).map(move |(x, weight)| x * weight / (mean + 0.25).sqrt())
        });
        assert_close(&out, expected, 4.0);
    }
    Ok(())
}

fn index_select<T: Float>() -> Result<()> {
    let stream = &stream()?;
    let x = tensor::<T>(stream, N, 9)?;
    let rows = [4_u32, 0, 2, 4];
    let ids = stream.upload(&rows)?;
    let info = stream.upload(&[ROWS, COLUMNS, COLUMNS, 1])?;
    let n = rows.len() * COLUMNS;
    let out = output(stream, n, |out| unsafe {
        indexing::index_select::<T>(
            stream,
            flat(),
            n,
            2,
            &info,
            &ids,
            &x.device,
            out,
            1,
            ROWS,
            rows.len(),
            COLUMNS,
        )
    })?;
    let expected = rows.iter().flat_map(|&row| &x.host[row as usize * COLUMNS..][..COLUMNS]);
    assert_close(&out, expected.copied(), 0.0);
    Ok(())
}

fn argsort<T: Float>() -> Result<()> {
    let stream = &stream()?;
    let x = tensor::<T>(stream, N, 10)?;
    let padded = COLUMNS.next_power_of_two();
    let config = LaunchConfig::new(ROWS, padded).shared_bytes(4 * padded);
    let columns = COLUMNS as i32;
    let padded = padded as i32;
    let up = output(stream, N, |out| unsafe {
        sort::ascending::<T>(stream, config, &x.device, out, columns, padded)
    })?;
    let down = output(stream, N, |out| unsafe {
        sort::descending::<T>(stream, config, &x.device, out, columns, padded)
    })?;
    for (order, sign) in [(up, 1.0), (down, -1.0)] {
        for (order, row) in order.chunks(COLUMNS).zip(x.host.chunks(COLUMNS)) {
            // Equal values may come in either order.
            assert!(order.iter().map(|&i| sign * row[i as usize]).is_sorted(), "{order:?}");
            assert!((0..columns as u32).all(|column| order.contains(&column)), "{order:?}");
        }
    }
    Ok(())
}

macro_rules! for_each_float {
    ($($check:ident),*) => {$(
        #[test]
        fn $check() -> cuda_rt::Result<()> {
            super::$check::<Tested>()
        }
    )*};
    ($($module:ident = $float:ty),*) => {$(
        mod $module {
            type Tested = $float;
            for_each_float!(affine, unary, binary, cast, softmax, rms_norm, index_select, argsort);
        }
    )*};
}

for_each_float!(in_f32 = f32, in_f16 = cuda_rt::f16, in_bf16 = cuda_rt::bf16);
