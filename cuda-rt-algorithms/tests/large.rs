//! Sizes that only a GPU gets through: more blocks than run at once, and more than 2^32 elements.

use cuda_rt::Result;
use cuda_rt::prelude::*;
use cuda_rt_algorithms::*;
use fastrand::Rng;

use crate::matmul::{self, Layout::*};
use crate::sorting;
use crate::support::*;

/// Strict mode would take too much time and memory.
fn gpu() -> Result<Stream> {
    Context::auto()?.new_stream()
}

#[test]
#[ignore = "needs a GPU"]
fn float_sums_have_the_same_bits_on_every_run() -> Result<()> {
    let stream = gpu()?;
    let mut x = stream.alloc::<f32>(15_000_001)?;
    Random::new(1).fill_normal(&stream, &mut x)?;
    let run = || -> Result<_> {
        let sums = stream.download(&inclusive_scan(&stream, &x, &Operator::sum())?)?;
        Ok((sums, stream.download(&reduce(&stream, &x, &Operator::sum())?)?[0]))
    };
    let first = run()?;
    let (ref sums, total) = first;
    let mut exact = 0.0;
    for (x, &sum) in stream.download(&x)?.into_iter().zip(sums) {
        exact += f64::from(x);
        assert!((exact - f64::from(sum)).abs() < 0.01, "{sum} is far from {exact}");
    }
    assert!((exact - f64::from(total)).abs() < 0.01);
    (0..5).try_for_each(|_| run().map(|again| assert!(again == first)))
}

#[test]
#[ignore = "needs a GPU"]
fn millions_of_keys_are_sorted() -> Result<()> {
    let stream = gpu()?;
    let mut rng = Rng::with_seed(2);
    let len = 2_200_003;
    let even: Vec<_> = (0..len).map(|_| rng.u32(..)).collect();
    sorting::check(&stream, &even, [1, len], false, false)?;
    sorting::check(&stream, &f32::samples(&mut rng, len), [1, len], true, true)?;
    sorting::check(&stream, &u16::samples(&mut rng, len), [1, len], false, true)?;
    sorting::check(&stream, &i64::samples(&mut rng, len), [1, len], true, false)
}

#[test]
#[ignore = "needs a GPU"]
fn products_of_many_tiles_are_exact() -> Result<()> {
    let stream = gpu()?;
    for (a, b) in [(Rows, Rows), (Rows, Columns), (Columns, Rows), (Columns, Columns)] {
        for sizes in
            [[1, 2309, 2056, 24], [1, 1024, 3072, 72], [3, 129, 264, 1096], [1, 16, 520, 9000]]
        {
            matmul::check::<bf16, bf16>(&stream, sizes, [a, b, Rows])?;
        }
        matmul::check::<f16, f32>(&stream, [1, 1500, 1501, 70], [a, b, Rows])?;
        matmul::check::<f32, f32>(&stream, [1, 1500, 1501, 33], [a, b, Rows])?;
        matmul::check::<bf16, bf16>(&stream, [1, 1, 2048, 5000], [a, b, Rows])?;
    }
    matmul::check::<bf16, bf16>(&stream, [1, 1500, 1501, 70], [Scattered; 3])
}

#[test]
#[ignore = "needs a GPU with 16 GiB"]
fn more_than_2_to_the_32_elements_are_reached() -> Result<()> {
    let stream = gpu()?;
    let len = (1 << 32) + 100_003;
    let peak = len - 7;
    let mut x = stream.alloc::<u8>(len)?;
    Random::new(3).fill_integers(&stream, &mut x, 1..=1)?;
    stream.upload_into(&[9, 0], &mut x.slice_mut(peak..peak + 2))?;
    let total = (len + 7) as u8;
    let last = |x: &DeviceSlice<u8>, count| stream.download(&x.slice(x.len() - count..));

    assert_eq!(stream.download(&reduce(&stream, &x, &Operator::sum())?)?, [total]);
    assert_eq!(last(&inclusive_scan(&stream, &x, &Operator::sum())?, 1)?, [total]);
    assert_eq!(stream.download(&arg_max(&stream, &x)?)?, [peak]);
    assert_eq!(stream.download(&top_k(&stream, &x, 2)?.1)?, [peak, 0]);
    assert_eq!(stream.download(&histogram(&stream, &x, 0..=2, 3)?)?, [1, len as u64 - 2, 0]);
    assert_eq!(stream.download(&unique(&stream, &x)?)?, [1, 9, 0, 1]);
    let nonzero = select(&stream, &x, &Predicate::new("x != 0"))?;
    assert_eq!((nonzero.len(), last(&nonzero, 6)?), (len - 1, vec![9, 1, 1, 1, 1, 1]));
    drop(nonzero);
    let mut merged = x.try_clone(&stream)?;
    Order::new("a > b").sort(&stream, &mut merged)?;
    assert_eq!((stream.download(&merged.slice(..2))?, last(&merged, 2)?), (vec![9, 1], vec![1, 0]));
    drop(merged);
    sort(&stream, &mut x)?;
    assert_eq!(
        (stream.download(&unique(&stream, &x)?)?, last(&x, 2)?),
        (vec![0, 1, 9], vec![1, 9])
    );
    Ok(())
}
