//! Buffers, views, copies and fills.

use cuda_rt::prelude::*;
use cuda_rt::{ErrorKind, Result};

use crate::support::{assert_refused, stream};

#[derive(Clone, Copy, Debug, PartialEq, DeviceCopy)]
#[repr(C)]
struct Padded {
    small: u8,
    wide: u16,
}

#[test]
fn views_copy_only_their_own_range() -> Result<()> {
    let stream = stream()?;
    let source = stream.upload(&[1_u16, 2, 3, 4, 5])?;
    let mut target = stream.zeros::<u16>(6)?;
    stream.copy(&source.slice(1..4).slice(1..), &mut target.slice_mut(3..=4))?;
    stream.upload_into(&[9], &mut target.slice_mut(..1))?;
    assert_eq!(stream.download(&target)?, [9, 0, 0, 3, 4, 0]);

    let (front, mut back) = target.split_at_mut(3);
    stream.copy(&front, &mut back)?;
    let mut host = [7; 4];
    stream.download_into(&target.slice(2..), &mut host)?;
    assert_eq!(host, [0, 9, 0, 0]);
    Ok(())
}

#[test]
fn fill_takes_values_of_any_size() -> Result<()> {
    fn check<T: DeviceCopy + PartialEq + std::fmt::Debug>(around: T, value: T) -> Result<()> {
        let stream = stream()?;
        let mut expected = vec![around; 1003];
        let mut buffer = stream.upload(&expected)?;
        stream.fill(&mut buffer.slice_mut(1..1002), value)?;
        expected[1..1002].fill(value);
        assert_eq!(stream.download(&buffer)?, expected);
        Ok(())
    }
    check(1_u8, 0xab)?;
    check(1_i16, -2)?;
    check(1.0_f32, 2.5)?;
    check(1.0_f64, -0.1)?;
    check(1_u64, 0x1234_5678_1234_5678)?;
    check([1_u8; 3], [4, 5, 6])?;
    check([1_u8; 6], [4, 5, 4, 5, 4, 5])?;
    check(Padded { small: 1, wide: 2 }, Padded { small: 3, wide: 0x405 })
}

#[test]
fn empty_buffers_do_nothing() -> Result<()> {
    let stream = stream()?;
    let source = stream.upload::<f32>(&[])?;
    let mut target = stream.zeros::<f32>(0)?;
    stream.copy(&source, &mut target)?;
    stream.fill(&mut target, 1.0)?;
    assert!(target.is_empty() && target.ptr().is_null());
    assert!(stream.download(&target)?.is_empty());
    assert!(stream.download(&stream.upload(&[1, 2])?.slice(2..))?.is_empty());
    Ok(())
}

#[test]
fn unequal_lengths_are_refused_and_nothing_is_copied() -> Result<()> {
    let stream = stream()?;
    let three = stream.upload(&[1, 2, 3])?;
    let mut two = stream.upload(&[8, 9])?;
    assert_refused(stream.copy(&three, &mut two), &["copy 3 elements into 2"]);
    assert_refused(stream.upload_into(&[1], &mut two), &["upload 1 elements into 2"]);
    assert_refused(stream.download_into(&three, &mut [0; 4]), &["download 3 elements into 4"]);
    assert_eq!(stream.download(&two)?, [8, 9]);
    Ok(())
}

#[test]
#[expect(clippy::reversed_empty_ranges)]
fn ranges_out_of_bounds_give_none() -> Result<()> {
    let mut buffer = stream()?.zeros::<u8>(4)?;
    assert_eq!(buffer.get(4..).map(|view| view.len()), Some(0));
    assert!(buffer.get(..5).is_none() && buffer.get(3..2).is_none());
    assert!(buffer.get_mut(..=usize::MAX).is_none() && buffer.split_at_mut_checked(5).is_none());
    Ok(())
}

#[test]
#[should_panic(expected = "range 2..9 is out of bounds for 4 elements")]
fn slicing_out_of_bounds_panics() {
    _ = stream().unwrap().zeros::<u8>(4).unwrap().slice(2..9);
}

#[test]
fn a_size_that_overflows_is_refused() -> Result<()> {
    let len = usize::MAX / 4;
    assert_refused(stream()?.zeros::<u64>(len), &[&len.to_string(), "u64", "overflows"]);
    Ok(())
}

#[test]
fn running_out_of_memory_says_what_was_asked_and_what_is_free() -> Result<()> {
    let stream = stream()?;
    let error = stream.alloc::<u8>(1 << 42).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}");
    assert!(error.to_string().contains("4.0 TiB") && error.to_string().contains("free"), "{error}");
    assert!(error.context_is_usable());
    assert_eq!(stream.download(&stream.upload(&[5])?.slice(..))?, [5]);
    Ok(())
}
