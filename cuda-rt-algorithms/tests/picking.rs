//! Selection, top-k, and the places of extremes.

use cuda_rt::Result;
use cuda_rt::prelude::*;
use cuda_rt::types::{Bool, F8E5M2};
use cuda_rt_algorithms::*;
use fastrand::Rng;

use crate::support::*;

#[test]
fn a_predicate_keeps_its_elements_in_order() -> Result<()> {
    let stream = stream()?;
    let mut rng = Rng::with_seed(1);
    let predicate = Predicate::new("x > previous || i % 7 == 0");
    for len in around(&[32, 352, 2816, 5632]).into_iter().chain([45_057, 190_000]) {
        let x = i32::samples(&mut rng, len);
        let passes = |&i: &usize| i % 7 == 0 || x[i] > x[i - 1];
        let expected: Vec<_> = (0..len).filter(passes).map(|i| x[i]).collect();
        let found = select(&stream, &upload_at(&stream, &x, len % 3)?, &predicate)?;
        assert_same(&stream.download(&found)?, &expected, len);
    }
    Ok(())
}

#[test]
fn flags_part_structs_at_any_density() -> Result<()> {
    let stream = stream()?;
    let mut rng = Rng::with_seed(2);
    for (len, tenths) in around(&[224, 448, 1792])
        .into_iter()
        .chain([9000; 3])
        .zip([0, 5, 10, 1].into_iter().cycle())
    {
        let x = Affine::samples(&mut rng, len);
        // Any byte but zero is true.
        let bytes: Vec<u8> =
            (0..len).map(|_| if rng.u8(..10) < tenths { rng.u8(1..) } else { 0 }).collect();
        let flags = stream.upload(&bytes)?;
        let flags = flags.cast::<Bool>()?;
        let (passed, rest) = partition(&stream, &stream.upload(&x)?, &Predicate::flags(&flags))?;
        for (found, is_set) in [(passed, true), (rest, false)] {
            let expected: Vec<_> =
                (0..len).filter(|&i| (bytes[i] != 0) == is_set).map(|i| x[i]).collect();
            assert_same(&stream.download(&found)?, &expected, len);
        }
    }
    Ok(())
}

fn check_unique<T: Sample>(stream: &Stream, lengths: &[usize]) -> Result<()> {
    let mut rng = Rng::with_seed(3);
    for &len in lengths {
        let mut x = T::samples(&mut rng, len);
        x.sort_by(T::order);
        let mut expected = bits(x.clone());
        expected.dedup();
        assert_same(&bits(stream.download(&unique(stream, &stream.upload(&x)?)?)?), &expected, len);
    }
    Ok(())
}

#[test]
fn unique_goes_by_the_bits() -> Result<()> {
    check_unique::<f16>(&stream()?, &around(&[32, 352, 2816]))
}

/// The indices of each row's `k` first in `order`, where the earlier of equals wins.
fn best<T: Sample>(
    x: &[T],
    len: usize,
    k: usize,
    order: fn(&T, &T) -> std::cmp::Ordering,
) -> Vec<usize> {
    let of_row = |row: &[T]| {
        let mut indices: Vec<_> = (0..len).collect();
        indices.sort_by(|&i, &j| order(&row[i], &row[j]));
        indices[..k].to_vec()
    };
    x.chunks(len).flat_map(of_row).collect()
}

fn check_top<T: Sample>(stream: &Stream, x: &[T], [rows, len, k]: [usize; 3]) -> Result<()> {
    let on_device = upload_at(stream, x, 1)?;
    let (values, indices) = top_k(stream, on_device.tensor([rows, len])?, k)?;
    let expected = best(x, len, k, |a, b| b.order(a));
    assert_same(&stream.download(&indices)?, &expected, [rows, len, k]);
    let expected = expected.iter().enumerate().map(|(at, index)| x[at / k * len + index]);
    assert_same(&bits(stream.download(&values)?), &bits(expected), [rows, len, k]);
    Ok(())
}

#[test]
fn top_k_descends_and_prefers_the_earlier_of_equals() -> Result<()> {
    let stream = stream()?;
    let mut rng = Rng::with_seed(4);
    let cases = [
        [1, 1, 1],
        [3, 5, 0],
        [2, 512, 512],
        [1, 4095, 50],
        [1, 4097, 1],
        [1, 8192, 512],
        [2, 20_001, 40],
        [2, 700, 513],
    ];
    for case @ [rows, len, _] in cases {
        check_top(&stream, &f32::samples(&mut rng, rows * len), case)?;
        check_top(&stream, &(0..rows * len).map(|_| rng.f32()).collect::<Vec<_>>(), case)?;
    }
    // Each tile replaces all that came before it, or ties with it.
    let rising: Vec<_> = (0..65_000).map(|i| (i / 3) as f32).collect();
    check_top(&stream, &rising, [5, 13_000, 100])?;
    check_top(&stream, &[f32::from_bits(u32::MAX); 9000], [1, 9000, 7])
}

fn check_extremes<T: Sample>(stream: &Stream, shapes: &[[usize; 2]]) -> Result<()> {
    let mut rng = Rng::with_seed(5);
    for &[rows, len] in shapes {
        let x = T::samples(&mut rng, rows * len);
        let on_device = stream.upload(&x)?;
        let view = on_device.tensor([rows, len])?;
        assert_same(&stream.download(&arg_min(stream, view)?)?, &best(&x, len, 1, T::order), len);
        assert_same(
            &stream.download(&arg_max(stream, view)?)?,
            &best(&x, len, 1, |a, b| b.order(a)),
            len,
        );
    }
    Ok(())
}

#[test]
fn the_first_extreme_of_each_row_is_found() -> Result<()> {
    let stream = stream()?;
    check_extremes::<f32>(
        &stream,
        &[[1, 1], [0, 4], [7, 3], [1, 8191], [2, 8192], [3, 8193], [1, 25_000]],
    )?;
    let x = stream.upload(&[1.0_f32, 9.0, 5.0, 7.0, 2.0, 6.0])?;
    assert_eq!(stream.download(&arg_max(&stream, x.tensor([2, 3])?.transposed())?)?, [1, 0, 1]);
    assert_eq!(stream.download(&arg_max(&stream, &x)?)?, [1]);
    Ok(())
}

#[test]
#[ignore = "compiles many kernels"]
fn every_width_of_number_is_picked() -> Result<()> {
    fn check<T: Sample>(stream: &Stream) -> Result<()> {
        check_unique::<T>(stream, &[77, 30_000])?;
        check_extremes::<T>(stream, &[[3, 9001]])?;
        check_top(stream, &T::samples(&mut Rng::with_seed(6), 40_000), [2, 20_000, 300])
    }
    let stream = stream()?;
    [check::<i8>, check::<F8E5M2>, check::<bf16>, check::<u32>, check::<f64>, check::<i128>]
        .iter()
        .try_for_each(|check| check(&stream))
}
