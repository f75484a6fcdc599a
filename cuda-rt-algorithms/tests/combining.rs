//! Reductions and scans.

use std::fmt::Debug;

use cuda_rt::prelude::*;
use cuda_rt::types::F8E4M3;
use cuda_rt::{ErrorKind, Result};
use cuda_rt_algorithms::*;
use fastrand::Rng;

use crate::support::*;

/// What the host makes of `x`: an exclusive scan, and after it the total.
fn prefixes<T: Copy>(x: &[T], identity: T, combine: impl Fn(T, T) -> T) -> Vec<T> {
    let mut all = vec![identity];
    x.iter().for_each(|&next| all.push(combine(all[all.len() - 1], next)));
    all
}

fn check<T: DeviceCopy + PartialEq + Debug>(
    stream: &Stream,
    x: &[T],
    operator: &Operator<T>,
    expected: &[T],
) -> Result<()> {
    let len = x.len();
    let x = upload_at(stream, x, len % 2)?;
    assert_same(&stream.download(&reduce(stream, &x, operator)?)?, &expected[len..], len);
    assert_same(&stream.download(&inclusive_scan(stream, &x, operator)?)?, &expected[1..], len);
    let mut out = stream.alloc(len + 1)?.into_slice(1..);
    exclusive_scan_into(stream, &x, operator, &mut out)?;
    assert_same(&stream.download(&out)?, &expected[..len], len);
    Ok(())
}

#[test]
fn integer_sums_wrap_at_every_boundary() -> Result<()> {
    let stream = stream()?;
    let mut rng = Rng::with_seed(1);
    for len in around(&[4, 128, 1024, 2560, 8192, 10_240, 20_480]) {
        let x = i32::samples(&mut rng, len);
        check(&stream, &x, &Operator::sum(), &prefixes(&x, 0, i32::wrapping_add))?;
    }
    Ok(())
}

#[test]
fn an_operator_that_does_not_commute_meets_structs_in_order() -> Result<()> {
    let stream = stream()?;
    let mut rng = Rng::with_seed(2);
    let operator = Operator::new(Affine::THEN, Affine::IDENTITY);
    // The last has two levels of tiles.
    for len in around(&[32, 256, 1024, 2048]).into_iter().chain([70_001]) {
        let x = Affine::samples(&mut rng, len);
        check(&stream, &x, &operator, &prefixes(&x, Affine::IDENTITY, Affine::then))?;
    }
    Ok(())
}

#[test]
fn narrow_floats_are_summed_as_f32() -> Result<()> {
    let x = vec![bf16::ONE; 13_000];
    let expected: Vec<_> = (0..=x.len()).map(|count| bf16::from_f32(count as f32)).collect();
    check(&stream()?, &x, &Operator::sum(), &expected)
}

#[test]
fn min_and_max_keep_a_nan_and_start_from_infinity() -> Result<()> {
    let stream = stream()?;
    let x = stream.upload(&[2.0, -1.0, 3.0, f32::NAN, 4.0, -5.0])?;
    let highest = stream.download(&exclusive_scan(&stream, &x, &Operator::max())?)?;
    assert_eq!(format!("{highest:?}"), "[-inf, 2.0, 2.0, 3.0, NaN, NaN]");
    let lowest = |len| stream.download(&reduce(&stream, &x.slice(..len), &Operator::min())?);
    assert_eq!(format!("{:?}", [lowest(0)?, lowest(3)?, lowest(6)?]), "[[inf], [-1.0], [NaN]]");
    Ok(())
}

#[test]
fn segments_of_any_length_are_combined_apart() -> Result<()> {
    let stream = stream()?;
    let mut rng = Rng::with_seed(3);
    let operator = Operator::sum();
    for (len, cuts) in [(0, 2), (1, 0), (100, 300), (4096, 5), (4097, 2000), (20_000, 2)] {
        let x = i32::samples(&mut rng, len);
        let mut offsets: Vec<_> = (0..cuts).map(|_| rng.usize(..=len)).chain([0, len]).collect();
        offsets.sort();
        let each =
            || offsets.windows(2).map(|ends| prefixes(&x[ends[0]..ends[1]], 0, i32::wrapping_add));

        let on_device = stream.upload(&x)?;
        let offsets_on_device = stream.upload(&offsets)?;
        let segments = Segments::new(&offsets_on_device);
        let mut out = stream.alloc(len)?;
        segments.inclusive_scan_into(&stream, &on_device, &operator, &mut out)?;
        assert_same(
            &stream.download(&out)?,
            &each().flat_map(|it| it[1..].to_vec()).collect::<Vec<_>>(),
            len,
        );
        segments.exclusive_scan_into(&stream, &on_device, &operator, &mut out)?;
        let expected: Vec<_> = each().flat_map(|it| it[..it.len() - 1].to_vec()).collect();
        assert_same(&stream.download(&out)?, &expected, len);
        let mut totals = stream.alloc(cuts + 1)?;
        segments.reduce_into(&stream, &on_device, &operator, &mut totals)?;
        assert_same(
            &stream.download(&totals)?,
            &each().map(|it| it[it.len() - 1]).collect::<Vec<_>>(),
            len,
        );
    }
    Ok(())
}

#[test]
fn segments_take_a_users_operator() -> Result<()> {
    let stream = stream()?;
    let x = Affine::samples(&mut Rng::with_seed(4), 5000);
    let offsets = [0, 7, 7, 3500, 5000];
    let mut totals = stream.alloc(4)?;
    let operator = Operator::new(Affine::THEN, Affine::IDENTITY);
    Segments::new(&stream.upload(&offsets)?).reduce_into(
        &stream,
        &stream.upload(&x)?,
        &operator,
        &mut totals,
    )?;
    let total =
        |ends: &[usize]| x[ends[0]..ends[1]].iter().copied().fold(Affine::IDENTITY, Affine::then);
    assert_eq!(stream.download(&totals)?, offsets.windows(2).map(total).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn bad_offsets_are_reported_with_their_rule() -> Result<()> {
    let stream = stream()?;
    let x = stream.upload(&[1, 2, 3])?;
    for (offsets, rule) in
        [([1, 2, 3], "start_at_zero"), ([0, usize::MAX, 3], "ascend"), ([0, 1, 4], "end_at")]
    {
        let mut out = stream.alloc(2)?;
        Segments::new(&stream.upload(&offsets)?).reduce_into(
            &stream,
            &x,
            &Operator::<i32>::sum(),
            &mut out,
        )?;
        let error = stream.synchronize().unwrap_err();
        assert!(error.kind() == ErrorKind::BadIndex && error.to_string().contains(rule), "{error}");
    }
    Ok(())
}

#[test]
#[ignore = "compiles many kernels"]
fn every_width_of_number_is_combined() -> Result<()> {
    let stream = stream()?;
    let mut rng = Rng::with_seed(5);
    macro_rules! integers {
        ($($type:ty)*) => {$(
            for len in [77, 30_000, 30_001] {
                let x = <$type>::samples(&mut rng, len);
                check(&stream, &x, &Operator::sum(), &prefixes(&x, 0, <$type>::wrapping_add))?;
                check(&stream, &x, &Operator::min(), &prefixes(&x, <$type>::MAX, Ord::min))?;
            }
        )*};
    }
    integers!(i8 u16 isize u64 i128);
    let small: Vec<f64> = (0..30_000).map(|_| rng.i8(-2..=2).into()).collect();
    let sums = prefixes(&small, 0.0, |a, b| a + b);
    check(&stream, &small, &Operator::sum(), &sums)?;
    let halves = |x: &[f64]| x.iter().copied().map(f16::from_f64).collect::<Vec<_>>();
    check(&stream, &halves(&small), &Operator::sum(), &halves(&sums))?;
    let bytes = |x: &[f64]| x.iter().map(|&x| F8E4M3::from_f32(x as f32)).collect::<Vec<_>>();
    check(&stream, &bytes(&small), &Operator::max(), &bytes(&prefixes(&small, -448.0, f64::max)))
}

#[test]
#[ignore = "takes long on the simulator"]
fn the_largest_elements_are_combined_through_three_levels_of_tiles() -> Result<()> {
    #[derive(Clone, Copy, Debug, PartialEq, DeviceCopy)]
    #[repr(C)]
    struct Value {
        words: [u64; 16],
    }
    let first_and_sum = "{{a.words[0] ? a.words[0] : b.words[0], a.words[1] + b.words[1]}}";
    let value = |first, sum| Value { words: std::array::from_fn(|i| [first, sum, 0][i.min(2)]) };
    let x: Vec<_> = (1..280_000).map(|i| value(i, 1)).collect();
    let expected: Vec<_> = (0..280_000).map(|i| value(i.min(1), i)).collect();
    check(&stream()?, &x, &Operator::new(first_and_sum, value(0, 0)), &expected)
}

#[test]
#[ignore = "compiles many kernels"]
fn arrays_and_padded_structs_are_elements() -> Result<()> {
    let stream = stream()?;
    let x: Vec<_> = (0..3000_i16).map(|i| [i, 1, -1]).collect();
    let operator = Operator::new(
        "{b[0] > a[0] ? b[0] : a[0], short(a[1] + b[1]), short(a[2] + b[2])}",
        [0; 3],
    );
    let expected = prefixes(&x, [0; 3], |a, b| [b[0], a[1] + b[1], a[2] + b[2]]);
    check(&stream, &x, &operator, &expected)?;
    let x = stream.upload(&x)?;
    let mut totals = stream.alloc(2)?;
    Segments::new(&stream.upload(&[0, 3000, 3000])?).reduce_into(
        &stream,
        &x,
        &operator,
        &mut totals,
    )?;
    assert_eq!(stream.download(&totals)?, [expected[3000], [0; 3]]);
    assert_eq!(stream.download(&select(&stream, &x, &Predicate::new("x[0] == 7"))?)?, [[7, 1, -1]]);

    #[derive(Clone, Copy, Debug, PartialEq, DeviceCopy)]
    #[repr(C)]
    struct Key {
        tag: u8,
        sum: u64,
    }
    let x: Vec<_> = (0..3000).map(|i| Key { tag: i as u8, sum: i }).collect();
    let zero = Key { tag: 0, sum: 0 };
    let expected = prefixes(&x, zero, |a, b| Key { tag: a.tag ^ b.tag, sum: a.sum + b.sum });
    check(
        &stream,
        &x,
        &Operator::new("{(unsigned char)(a.tag ^ b.tag), a.sum + b.sum}", zero),
        &expected,
    )?;

    let mut sums = stream.alloc(5000)?;
    let offsets = stream.upload(&[0, 1, 5000])?;
    Segments::new(&offsets).inclusive_scan_into(
        &stream,
        &stream.upload(&[1.0_f64; 5000])?,
        &Operator::sum(),
        &mut sums,
    )?;
    assert_eq!(stream.download(&sums.slice(4999..))?, [4999.0]);
    Ok(())
}
