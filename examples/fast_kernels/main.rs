//! Kernels that run at the hardware's limit, each checked against the host at awkward sizes.
//!
//! The kernels are in `kernels/`. `cargo bench --bench peers -- kernels` times them.

mod kernels;

use cuda_rt::prelude::*;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Rounding to bf16 changes a value by at most this part of it.
const BF16_ROUNDING: f64 = 1.0 / 256.0;

fn main() -> Outcome {
    let stream = Context::auto()?.new_stream()?;
    println!("on {}:", stream.context().device().name()?);
    vectors(&stream, 30_011)?;
    rows(&stream, [5, 1_203])?;
    transpose(&stream, [67, 131])?;
    println!("saxpy, softmax, RMS norm and transpose match the host");
    Ok(())
}

/// Small integers, with which arithmetic is exact.
fn integers(len: usize) -> Vec<f32> {
    (0..len).map(|_| fastrand::i8(-8..=8).into()).collect()
}

fn reals(len: usize) -> Vec<bf16> {
    (0..len).map(|_| bf16::from_f32(fastrand::f32() * 8.0 - 4.0)).collect()
}

/// An output in which an element that is never written stands out.
fn poisoned<T: DeviceCopy + From<bf16>>(stream: &Stream, len: usize) -> Outcome<DeviceBuffer<T>> {
    Ok(stream.upload(&vec![T::from(bf16::NAN); len])?)
}

/// Compares with `expected`, allowing each element a relative error of `tolerance`.
fn compare<T: Copy + Into<f64>>(name: &str, actual: &[T], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    for (i, (&actual, expected)) in actual.iter().zip(expected).enumerate() {
        let actual = actual.into();
        let allowed = expected.abs() * tolerance;
        assert!((actual - expected).abs() <= allowed, "{name}[{i}] is {actual}, not {expected}");
    }
}

fn vectors(stream: &Stream, len: usize) -> Outcome {
    let x = integers(len + 1);
    let y = integers(len);
    let on_device = stream.upload(&x)?;
    // The second view is not aligned to 16 bytes.
    for range in [0..len, 1..len + 1] {
        let x = &x[range.clone()];
        let x_on_device = on_device.slice(range);

        let mut result = stream.upload(&y)?;
        kernels::saxpy(stream, 3.0, &x_on_device, &mut result)?;
        let expected: Vec<f64> = x.iter().zip(&y).map(|(x, y)| (3.0 * x + y).into()).collect();
        compare("saxpy", &stream.download(&result)?, &expected, 0.0);
    }
    Ok(())
}

fn rows(stream: &Stream, shape: [u32; 2]) -> Outcome {
    let [rows, columns] = shape.map(|n| n as usize);
    let x = reals(rows * columns);
    let weights = reals(columns);
    let mut softmax = Vec::new();
    let mut normalized = Vec::new();
    for row in x.chunks(columns.max(1)) {
        let row = || row.iter().map(|value| value.to_f64());
        let sum: f64 = row().map(f64::exp).sum();
        softmax.extend(row().map(|value| value.exp() / sum));
        let rms = (row().map(|value| value * value).sum::<f64>() / columns as f64 + 1e-6).sqrt();
        normalized.extend(row().zip(&weights).map(|(value, weight)| value / rms * weight.to_f64()));
    }

    let x = stream.upload(&x)?;
    let weights = stream.upload(&weights)?;
    let tolerance = 1.01 * BF16_ROUNDING;
    let mut y = poisoned(stream, x.len())?;
    kernels::softmax(stream, &x, &mut y, shape)?;
    compare("softmax", &stream.download(&y)?, &softmax, tolerance);
    let mut y = poisoned(stream, x.len())?;
    kernels::rms_norm(stream, &x, &weights, &mut y, shape)?;
    compare("RMS norm", &stream.download(&y)?, &normalized, tolerance);
    Ok(())
}

fn transpose(stream: &Stream, shape: [u32; 2]) -> Outcome {
    let [rows, columns] = shape.map(|n| n as usize);
    let x: Vec<f32> = (0..rows * columns).map(|i| i as f32).collect();
    let mut y = poisoned(stream, x.len())?;
    kernels::transpose(stream, &stream.upload(&x)?, &mut y, shape)?;
    let expected: Vec<f64> =
        (0..x.len()).map(|i| x[i % rows * columns + i / rows].into()).collect();
    compare("transpose", &stream.download(&y)?, &expected, 0.0);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn examples_fast_kernels() -> Outcome {
        main()
    }

    #[test]
    fn examples_take_empty_tiny_and_whole_tile_sizes() -> Outcome {
        let stream = Context::auto()?.new_stream()?;
        [0, 1, 5, 4_096].into_iter().try_for_each(|len| vectors(&stream, len))?;
        for shape in [[0, 3], [3, 0], [1, 1], [64, 64], [2, 1_208], [1, 16_384], [1, 32_768]] {
            rows(&stream, shape)?;
            transpose(&stream, shape)?;
        }
        Ok(())
    }

    #[test]
    fn examples_refuse_what_does_not_fit() -> Outcome {
        let stream = Context::simulated()?.new_stream()?;
        let x = stream.zeros(40_000)?;
        let mut y = stream.zeros(40_000)?;
        for (outcome, words) in [
            (kernels::softmax(&stream, &x, &mut y, [2, 3]), "`x` has 40000 elements"),
            (kernels::softmax(&stream, &x, &mut y, [1, 40_000]), "too long"),
        ] {
            let message = outcome.unwrap_err().to_string();
            assert!(message.contains(words), "{message}");
        }
        Ok(())
    }
}
