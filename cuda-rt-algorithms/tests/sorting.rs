//! Sorts.

use cuda_rt::Result;
use cuda_rt::prelude::*;
use cuda_rt::types::F8E4M3;
use cuda_rt_algorithms::*;
use fastrand::Rng;

use crate::support::*;

/// The indices of a stable sort of each row.
fn ranking<T>(x: &[T], len: usize, order: impl Fn(&T, &T) -> std::cmp::Ordering) -> Vec<usize> {
    let of_row = |row: &[T]| {
        let mut indices: Vec<_> = (0..len).collect();
        indices.sort_by(|&i, &j| order(&row[i], &row[j]));
        indices
    };
    x.chunks(len.max(1)).flat_map(of_row).collect()
}

fn permuted<T: Copy>(x: &[T], len: usize, indices: &[usize]) -> Vec<T> {
    indices.iter().enumerate().map(|(at, index)| x[at / len * len + index]).collect()
}

/// Sorts the keys alone, or else takes their indices.
pub(crate) fn check<T: Sample>(
    stream: &Stream,
    x: &[T],
    shape: [usize; 2],
    descending: bool,
    indexes: bool,
) -> Result<()> {
    let order = if descending { Order::descending() } else { Order::ascending() };
    let expected = ranking(x, shape[1], |a, b| if descending { b.order(a) } else { a.order(b) });
    let mut keys = upload_at(stream, x, x.len() % 2)?;
    if indexes {
        let mut indices = stream.alloc(x.len())?;
        order.argsort_into(stream, keys.tensor(shape)?, &mut indices)?;
        assert_same(&stream.download(&indices)?, &expected, shape);
    } else {
        order.sort(stream, keys.tensor_mut(shape)?)?;
        assert_same(&bits(stream.download(&keys)?), &bits(permuted(x, shape[1], &expected)), shape);
    }
    Ok(())
}

#[test]
fn floats_follow_total_cmp_at_every_boundary() -> Result<()> {
    let stream = stream()?;
    let mut rng = Rng::with_seed(1);
    for len in around(&[9, 288, 512, 4608, 8192]).into_iter().chain([13_000]) {
        check(&stream, &f32::samples(&mut rng, len), [1, len], len % 2 == 1, false)?;
    }
    let even: Vec<_> = (0..10_000).map(|_| f32::from_bits(rng.u32(..))).collect();
    check(&stream, &even, [1, even.len()], false, false)
}

#[test]
fn equal_keys_keep_their_order() -> Result<()> {
    let stream = stream()?;
    let mut rng = Rng::with_seed(2);
    for len in [0, 2, 289, 511, 4608, 4609, 7167, 7168, 8193, 30_000] {
        check(&stream, &i8::samples(&mut rng, len), [1, len], len % 2 == 0, true)?;
    }
    check(&stream, &f32::samples(&mut rng, 7000), [1, 7000], true, true)
}

#[test]
fn each_row_is_sorted_by_itself() -> Result<()> {
    let stream = stream()?;
    let mut rng = Rng::with_seed(3);
    for shape @ [rows, len] in [
        [0, 5],
        [3, 0],
        [600, 1],
        [513, 9],
        [300, 10],
        [5, 1153],
        [2, 4608],
        [2, 4609],
        [2, 14_000],
    ] {
        check(&stream, &f32::samples(&mut rng, rows * len), shape, rows % 2 == 1, true)?;
    }
    Ok(())
}

#[test]
fn the_rows_of_a_strided_view_are_sorted_in_place() -> Result<()> {
    let stream = stream()?;
    let mut x = stream.upload(&[3.0_f32, 9.0, 1.0, 1.0, 8.0, 2.0, 2.0, 7.0, 0.0])?;
    sort(&stream, x.tensor_mut([3, 3])?.step_by(1, 2).transposed())?;
    assert_eq!(stream.download(&x)?, [1.0, 9.0, 0.0, 2.0, 8.0, 1.0, 3.0, 7.0, 2.0]);
    Ok(())
}

#[test]
fn a_users_comparison_sorts_structs_and_their_values() -> Result<()> {
    let stream = stream()?;
    let mut rng = Rng::with_seed(4);
    let order = Order::new("a.count > b.count");
    for shape @ [rows, len] in [[1, 2559], [1, 2561], [40, 33], [1, 11_000]] {
        let x = Affine::samples(&mut rng, rows * len);
        let tags = u8::samples(&mut rng, x.len());
        let mut keys = stream.upload(&x)?;
        let mut values = stream.upload(&tags)?;
        order.sort_by_key(&stream, keys.tensor_mut(shape)?, values.tensor_mut(shape)?)?;
        let expected = ranking(&x, len, |a, b| b.count.cmp(&a.count));
        assert_same(&stream.download(&keys)?, &permuted(&x, len, &expected), shape);
        assert_same(&stream.download(&values)?, &permuted(&tags, len, &expected), shape);
    }
    Ok(())
}

#[test]
fn a_comparison_that_is_no_order_stays_within_each_row() -> Result<()> {
    let stream = stream()?;
    let len = 10_000;
    let mut x = stream.upload(&(0..2 * len as u32).collect::<Vec<_>>())?;
    Order::new("(a * 2654435761u ^ b * 40503u) >> 13 & 1")
        .sort(&stream, x.tensor_mut([2, len])?)?;
    let x = stream.download(&x)?;
    assert!(x.iter().enumerate().all(|(at, &key)| key as usize / len == at / len));
    Ok(())
}

#[test]
#[ignore = "compiles many kernels"]
fn every_width_of_number_is_sorted() -> Result<()> {
    fn of<T: Sample>(stream: &Stream) -> Result<()> {
        let x = T::samples(&mut Rng::with_seed(5), 12_000);
        for shape @ [rows, len] in [[1, 12_000], [2, 6000], [1, 500], [1, 2048]] {
            check(stream, &x[..rows * len], shape, false, false)?;
            check(stream, &x[..rows * len], shape, true, true)?;
        }
        Ok(())
    }
    let stream = stream()?;
    [of::<F8E4M3>, of::<u16>, of::<bf16>, of::<i32>, of::<f64>, of::<isize>, of::<i128>]
        .iter()
        .try_for_each(|of| of(&stream))
}

#[test]
#[ignore = "compiles many kernels"]
fn the_largest_elements_are_keys_and_values() -> Result<()> {
    let stream = stream()?;
    let x: Vec<_> = (0..5000).map(|i| [i * 7919 % 5000; 32]).collect();
    let expected: Vec<_> = (0..5000).map(|i| [i; 32]).collect();
    let mut values = stream.upload(&x)?;
    sort_by_key(
        &stream,
        &mut stream.upload(&x.iter().map(|it| it[0]).collect::<Vec<u32>>())?,
        &mut values,
    )?;
    assert_same(&stream.download(&values)?, &expected, "values");

    let mut keys = stream.upload(&x)?;
    Order::new("a[31] < b[31]").sort(&stream, &mut keys)?;
    assert_same(&stream.download(&keys)?, &expected, "keys");
    Ok(())
}
