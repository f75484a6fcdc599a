//! Outputs that are reduced.

use cuda_rt::Result;
use cuda_rt::prelude::*;

use super::{assert_bad_index, counting};
use crate::support::{assert_refused, stream};

#[kernel(elementwise)]
pub(super) fn total<T: DeviceCopy>(x: &T, #[reduce(sum)] out: &mut T) {
    "out = x;"
}

#[kernel(elementwise)]
fn extremes<T: DeviceCopy>(x: &T, #[reduce(min)] low: &mut T, #[reduce(max)] high: &mut T) {
    "low = high = x;"
}

fn extremes_of<T: DeviceCopy>(values: &[T]) -> Result<[T; 2]> {
    let stream = stream()?;
    let mut found = stream.alloc(2)?;
    let (mut low, mut high) = found.split_at_mut(1);
    extremes::<T>(&stream, &stream.upload(values)?, &mut low, &mut high)?;
    Ok([stream.download(&low)?[0], stream.download(&high)?[0]])
}

#[test]
fn min_and_max_start_from_the_ends_of_the_type_and_keep_a_nan() -> Result<()> {
    assert_eq!(extremes_of::<i64>(&[])?, [i64::MAX, i64::MIN]);
    assert_eq!(extremes_of::<i64>(&[-3, -9, -4])?, [-9, -3]);
    assert_eq!(extremes_of::<u16>(&[])?, [u16::MAX, 0]);
    assert_eq!(extremes_of::<f32>(&[])?, [f32::INFINITY, f32::NEG_INFINITY]);
    for position in [0, 3, 150, 300] {
        let mut values = [1.0; 301];
        values[position] = f32::NAN;
        assert_eq!(extremes_of(&values)?.map(f32::is_nan), [true; 2]);
    }
    Ok(())
}

#[test]
fn narrow_floats_are_summed_as_f32() -> Result<()> {
    let stream = stream()?;
    // In bf16, 256 + 1 is 256.
    let mut values = vec![bf16::ONE; 2 * 40_000];
    values[..8].fill(bf16::from_f32(8192.0));
    let values = stream.upload(&values)?;
    let mut sums = stream.alloc(2)?;
    total(&stream, &values.tensor([40_000, 2])?, &mut sums)?;
    assert_eq!(stream.download(&sums)?, [bf16::from_f32(39_996.0 + 32_768.0); 2]);
    total::<bf16>(&stream, &values.tensor([2, 40_000])?, &mut sums.tensor_mut([2, 1])?)?;
    assert_eq!(stream.download(&sums)?, [39_992.0 + 65_536.0, 40_000.0].map(bf16::from_f32));
    Ok(())
}

#[test]
fn long_columns_are_reduced_in_parts() -> Result<()> {
    let stream = stream()?;
    let array =
        ndarray::Array::from(counting(3_001 * 40)).into_shape_with_order([3_001, 40]).unwrap();
    let values = stream.upload(array.as_slice().unwrap())?;
    let mut sums = stream.alloc(39)?;
    total(&stream, &values.tensor([3_001, 40])?.narrow(1, ..39), &mut sums)?;
    assert_eq!(stream.download(&sums)?, array.sum_axis(ndarray::Axis(0)).to_vec()[..39]);
    Ok(())
}

#[test]
fn an_expression_reduces_a_struct() -> Result<()> {
    #[derive(Clone, Copy, Debug, PartialEq, DeviceCopy)]
    #[repr(C)]
    struct Best {
        value: f32,
        index: u64,
    }

    #[kernel(elementwise)]
    fn argmax(
        x: &f32,
        #[index] at: [usize; 1],
        #[reduce(
            "a.value > b.value || (a.value == b.value && a.index < b.index) ? a : b // The first wins.",
            identity = "{-INFINITY, ~0ull}"
        )]
        best: &mut Best,
    ) {
        "if (x < 100) best = {x, at[0]};"
    }

    let stream = stream()?;
    let mut values = vec![0.0; 2 * 45_001];
    for (position, value) in [(7, 500.0), (900, 3.0), (44_000, 3.0), (90_001, 2.0)] {
        values[position] = value;
    }
    let mut best = stream.alloc(2)?;
    argmax(&stream, &stream.upload(&values)?.tensor([2, 45_001])?, &mut best.tensor_mut([2, 1])?)?;
    assert_eq!(
        stream.download(&best)?,
        [Best { value: 3.0, index: 900 }, Best { value: 2.0, index: 45_000 }]
    );
    Ok(())
}

#[test]
fn reduced_outputs_must_agree_on_their_axes() -> Result<()> {
    let stream = stream()?;
    let (x, mut low, mut high) = (stream.zeros(4)?, stream.zeros(2)?, stream.zeros(2)?);
    let refused =
        extremes::<f32>(&stream, &x.tensor([2, 2])?, &mut low, &mut high.tensor_mut([2, 1])?);
    assert_refused(refused, &["`low` has the shape [2]", "`high` has [2, 1]"]);
    let refused = total::<f32>(&stream, &x.slice(..3).tensor([1, 3])?, &mut low);
    assert_refused(refused, &["has the shape [2]", "`[rows, 1]`"]);
    Ok(())
}

#[test]
fn an_element_that_cannot_be_reduced_is_refused_with_the_remedy() {
    #[kernel(elementwise)]
    fn first<T: DeviceCopy>(x: &T, #[reduce("a", identity = "{}")] out: &mut T) {
        "out = x;"
    }
    #[derive(Clone, Copy, DeviceCopy)]
    #[repr(C)]
    struct Wide {
        words: [u32; 49],
    }

    for (kernel, remedy) in [
        (total_handle::<Wide>(), "sum needs an operator+"),
        (first_handle::<Wide>(), "192 bytes at most"),
        (first_handle::<std::marker::PhantomData<u8>>(), "parameter `x`: C++ has no type without"),
    ] {
        let message = kernel.check("sm_80").unwrap_err().to_string();
        assert!(message.contains(remedy), "{message}");
    }
}

#[test]
fn a_sum_has_the_same_bits_on_every_run_and_at_every_address() -> Result<()> {
    const SIDE: usize = 320;
    let stream = stream()?;
    let mut random = fastrand::Rng::with_seed(1);
    let values: Vec<_> =
        (0..SIDE * SIDE).map(|_| (random.f32() - 0.5) * 2_f32.powi(random.i32(0..20))).collect();
    let mut memory = stream.alloc(values.len() + 3)?;
    for shape @ [rows, columns] in [[1, 1], [SIDE, 1], [1, SIDE]] {
        let mut results = Vec::new();
        for start in [0, 0, 1, 3] {
            let mut placed = memory.slice_mut(start..start + values.len());
            let mut sums = stream.alloc(rows * columns)?;
            stream.upload_into(&values, &mut placed)?;
            total::<f32>(&stream, &placed.tensor([SIDE; 2])?, &mut sums.tensor_mut(shape)?)?;
            results.push(stream.download(&sums)?.into_iter().map(f32::to_bits).collect::<Vec<_>>());
        }
        assert!(results.iter().all(|bits| *bits == results[0]), "{shape:?}");
    }
    Ok(())
}

#[test]
fn a_reduction_ends_after_a_bad_look_up_and_the_next_is_right() -> Result<()> {
    #[kernel(elementwise)]
    fn total_of(key: &i32, table: &[i32], #[reduce(sum)] out: &mut i32) {
        "out = table[key];"
    }

    let stream = stream()?;
    let (keys, mut sum) = (stream.upload(&counting(3000))?, stream.zeros(1)?);
    total_of(&stream, &keys, &keys.slice(..2990), &mut sum)?;
    assert_bad_index(stream.synchronize(), &["`total_of`", "`table`"]);
    total_of(&stream, &keys, &keys, &mut sum)?;
    assert_eq!(stream.download(&sum)?, [counting(3000).iter().sum::<i32>()]);
    Ok(())
}
