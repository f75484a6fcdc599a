//! Making views, and copying them.

use std::panic::{AssertUnwindSafe, catch_unwind};

use cuda_rt::Result;
use cuda_rt::prelude::*;

use super::counting;
use crate::support::{Gate, assert_refused, own_context, stream};

#[test]
fn bad_shapes_are_errors_that_show_them() -> Result<()> {
    let mut six = stream()?.zeros::<i32>(6)?;
    assert_refused(six.tensor([2, 4]), &["6 elements", "[2, 4]", "has 8"]);
    assert_refused(six.tensor([1 << 32, 1 << 32]), &["[4294967296, 4294967296]", "overflows"]);
    assert_refused(six.slice(..0).tensor([0, 1 << 40, 1 << 40]), &["overflows"]);
    assert_refused(six.strided_tensor([2, 2], [5, 1]), &["[2, 2]", "[5, 1]", "needs 7"]);
    assert_refused(six.strided_tensor([3], [isize::MIN]), &["overflows"]);
    for strides in [[0, 1], [1, 1], [2, -1]] {
        assert_eq!(six.strided_tensor([2, 3], strides)?.strides(), strides);
        assert_refused(six.strided_tensor_mut([2, 3], strides), &["overlap itself"]);
    }

    let matrix = six.tensor([2, 3])?;
    assert_refused(matrix.reshape([4]), &["[2, 3] to [4]", "6 elements"]);
    assert_refused(matrix.reshape([usize::MAX, 2]), &["overflows"]);
    assert_refused(matrix.transposed().reshape([6]), &["[3, 2] to [6]", "[1, 3]", "copy_tensor"]);
    assert_refused(matrix.permute([1, 1]), &["[2, 3]", "[1, 1]"]);
    assert_refused(matrix.broadcast([3]), &["[2, 3] to [3]"]);
    assert_refused(matrix.broadcast([4, 3]), &["[2, 3] to [4, 3]"]);
    assert_refused(matrix.broadcast([1 << 60, 2, 3]), &["overflows"]);
    Ok(())
}

#[test]
fn a_range_out_of_bounds_panics_and_has_a_twin_that_does_not() -> Result<()> {
    let six = stream()?.zeros::<i32>(6)?;
    let matrix = six.tensor([2, 3])?;
    let message = |action: &dyn Fn()| {
        *catch_unwind(AssertUnwindSafe(action)).unwrap_err().downcast::<String>().unwrap()
    };
    let beyond = "is out of bounds for axis 1 of the shape [2, 3]";
    assert_eq!(message(&|| _ = matrix.narrow(1, 1..4)), format!("range 1..4 {beyond}"));
    assert_eq!(message(&|| _ = matrix.index_axis(1, 3)), format!("index 3 {beyond}"));
    assert_eq!(message(&|| _ = matrix.split_at(1, 4)), format!("a split at 4 {beyond}"));
    assert_eq!(message(&|| _ = matrix.flip(2)), "there is no axis 2 in the shape [2, 3]");

    assert!(matrix.get(1, 1..4).is_none() && matrix.get(2, ..).is_none());
    assert!(matrix.get(0, ..=usize::MAX).is_none() && matrix.get_index(0, usize::MAX).is_none());
    assert!(matrix.split_at_checked(1, 4).is_none());
    assert_eq!(matrix.get(1, 3..).map(|it| it.shape()), Some([2, 0]));
    assert_eq!(matrix.step_by(1, usize::MAX).shape(), [2, 1]);
    Ok(())
}

#[test]
fn the_parts_of_a_split_are_written_apart() -> Result<()> {
    let stream = stream()?;
    let mut buffer = stream.zeros::<i32>(6)?;
    let mut matrix = buffer.tensor_mut([2, 3])?;
    let (mut left, mut right) = matrix.reborrow().split_at(1, 1);
    stream.upload_tensor_into(&[1, 2], &mut left)?;
    stream.copy_tensor(&left, &mut right)?;
    assert_eq!(stream.download_tensor(&matrix)?, [1, 1, 1, 2, 2, 2]);

    assert_refused(stream.upload_tensor_into(&[1], &mut matrix), &["1 elements", "[2, 3]"]);
    assert_refused(stream.copy_tensor(&stream.zeros(2)?, &mut matrix), &["[2] to [2, 3]"]);
    Ok(())
}

#[test]
fn a_pitched_buffer_is_seen_without_its_padding() -> Result<()> {
    let stream = stream()?;
    let mut volume = stream.upload_pitched(&counting(12), [3, 2, 2])?;
    assert_refused(volume.as_tensor::<2>(), &["[2, 2, 3]", "2 axes"]);
    assert_eq!(stream.download_tensor(&volume.as_tensor::<4>()?)?, counting(12));
    let mut column = volume.as_tensor_mut::<3>()?.index_axis(0, 1).index_axis(1, 2);
    stream.upload_tensor_into(&[-1, -2], &mut column)?;
    assert_eq!(stream.download_pitched(&volume)?, [0, 1, 2, 3, 4, 5, 6, 7, -1, 9, 10, -2]);
    Ok(())
}

#[test]
fn views_of_pinned_and_managed_memory_are_copied() -> Result<()> {
    let stream = stream()?;
    let mut pinned = stream.context().alloc_pinned::<i32>(4)?;
    let mut managed = stream.context().alloc_managed::<i32>(4)?;
    stream.upload_tensor_into(&[1, 2, 3, 4], &mut pinned.tensor_mut([2, 2])?.transposed())?;
    stream.copy_tensor(&pinned.tensor([4])?.flip(0), &mut managed)?;
    assert_eq!(stream.download(&managed)?, [4, 2, 3, 1]);
    Ok(())
}

#[test]
fn a_copy_takes_elements_that_cpp_has_never_heard_of() -> Result<()> {
    #[derive(Clone, Copy, Debug, PartialEq, DeviceCopy)]
    #[repr(C)]
    #[device_copy(opaque)]
    struct State([i32; 3]);

    let stream = stream()?;
    let states = stream.upload(&[[1, 2, 3], [4, 5, 6], [7, 8, 9]].map(State))?;
    let ends = states.tensor([3])?.flip(0).step_by(0, 2);
    assert_eq!(stream.download_tensor(&ends)?, [[7, 8, 9], [1, 2, 3]].map(State));
    Ok(())
}

#[test]
fn work_on_a_view_is_ordered_across_streams() -> Result<()> {
    let context = own_context()?;
    let (writer, reader) = (context.new_stream()?, context.new_stream()?);
    cuda_rt::tensor::copy_handle::<i32>().load(&context)?;
    let source = writer.upload(&[1, 2, 3, 4])?;
    let (mut middle, mut last) = (writer.zeros(4)?, writer.zeros(4)?);
    writer.synchronize()?;
    let gate = Gate::close(&writer)?;
    writer.copy_tensor(&source.tensor([4])?.flip(0), &mut middle)?;
    reader.copy_tensor(&middle.tensor([2, 2])?.transposed(), &mut last.tensor_mut([2, 2])?)?;
    assert!(gate.holds(&reader)?);
    gate.open();
    assert_eq!(reader.download(&last)?, [4, 2, 3, 1]);
    Ok(())
}

#[test]
fn a_tensor_over_a_part_or_a_cast_lasts_as_long_as_the_buffers_borrow() -> Result<()> {
    // The elements start at an offset that is no multiple of their size.
    fn pairs(file: &DeviceSlice<i32>) -> Result<TensorView<'_, [i32; 2], 2>> {
        file.slice(1..9).cast()?.tensor([2, 2])
    }
    fn columns(cache: &mut DeviceSlice<i32>) -> Result<Vec<TensorViewMut<'_, i32, 1>>> {
        cache.chunks_mut(4).map(|layer| layer.into_strided_tensor([2], [-3])).collect()
    }

    let stream = stream()?;
    let mut buffer = stream.upload(&counting(12))?;
    let turned = pairs(&buffer)?.transposed();
    assert_eq!(stream.download_tensor(&turned)?, [[1, 2], [5, 6], [3, 4], [7, 8]]);
    for mut column in columns(&mut buffer)? {
        stream.upload_tensor_into(&[-1, -2], &mut column)?;
    }
    let mut middle = buffer.slice_mut(5..7).into_tensor([2, 1])?;
    stream.upload_tensor_into(&[50, 60], &mut middle)?;
    assert_eq!(stream.download(&buffer)?, [-2, 1, 2, -1, -2, 50, 60, -1, -2, 9, 10, -1]);
    assert_refused(buffer.slice_mut(..6).into_strided_tensor([2], [0]), &["overlap itself"]);
    Ok(())
}
