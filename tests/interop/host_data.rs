//! `ndarray` and `num-complex`.

use cuda_rt::prelude::*;
use cuda_rt::{ErrorKind, Result};
use ndarray::{Array2, array, s};
use num_complex::{Complex32, Complex64};

use crate::support::{assert_refused, stream};

#[test]
fn arrays_of_any_layout_are_row_major_on_the_device() -> Result<()> {
    let stream = stream()?;
    let matrix = array![[1, 2, 3], [4, 5, 6]];
    let uploaded = |view| stream.download(&stream.upload_ndarray::<i32, _>(view)?);
    let transposed = matrix.t();
    let stepped = matrix.slice(s![..;-1, ..;2]);
    assert_eq!(uploaded(&transposed)?, [1, 4, 2, 5, 3, 6]);
    assert_eq!(uploaded(&stepped)?, [4, 6, 1, 3]);

    let buffer = stream.upload_ndarray(&matrix)?;
    assert_eq!(stream.download_ndarray(&buffer, (3, 2))?, array![[1, 2], [3, 4], [5, 6]]);
    let mut target = Array2::zeros((3, 3));
    stream.download_ndarray_into(&buffer, &mut target.slice_mut(s![.., ..;2]))?;
    assert_eq!(target, array![[1, 0, 2], [3, 0, 4], [5, 0, 6]]);
    stream.download_ndarray_into(&buffer, &mut target.slice_mut(s![1.., ..]))?;
    assert_eq!(target, array![[1, 0, 2], [1, 2, 3], [4, 5, 6]]);
    Ok(())
}

#[test]
fn arrays_cross_to_and_from_views_with_the_strides_of_both() -> Result<()> {
    let stream = stream()?;
    let matrix = array![[1, 2, 3], [4, 5, 6]];
    let mut buffer = stream.zeros::<i32>(9)?;
    let mut sides = buffer.tensor_mut([3, 3])?.step_by(1, 2);
    assert_refused(stream.upload_ndarray_into_tensor(&matrix, &mut sides), &["[2, 3]", "[3, 2]"]);
    stream.upload_ndarray_into_tensor(&matrix.t(), &mut sides)?;
    assert_eq!(stream.download_tensor_as_ndarray(sides.as_view().transposed())?, matrix);
    assert_eq!(stream.download(&buffer)?, [1, 0, 4, 2, 0, 5, 3, 0, 6]);
    Ok(())
}

#[test]
fn a_shape_must_fit_its_buffer() -> Result<()> {
    let stream = stream()?;
    let mut buffer = stream.zeros::<i32>(6)?;
    assert_refused(stream.download_ndarray(&buffer, (4, 2)), &["[4, 2]", "6 elements"]);
    assert_refused(stream.download_ndarray(&buffer, [usize::MAX, 2]), &["6 elements"]);
    assert_refused(stream.download_ndarray(&buffer.slice(..0), [0, usize::MAX]), &["array"]);
    assert_refused(stream.upload_ndarray_into(&array![1], &mut buffer), &["[1]", "6 elements"]);
    Ok(())
}

#[test]
fn a_kernel_computes_with_complex_numbers() -> Result<()> {
    #[kernel(unsafe(trusted))]
    fn rotate(by: Complex64, from: &[Complex32], to: &mut [Complex64]) {
        "to[threadIdx.x] = by * cuda::std::complex<double>(from[threadIdx.x]);"
    }
    let stream = stream()?;
    let from =
        stream.upload_ndarray(&array![Complex32::new(1.0, 2.0), Complex32::new(-3.0, 0.5)])?;
    let mut to = stream.zeros(2)?;
    rotate(&stream, LaunchConfig::new(1, 2), Complex64::I, &from, &mut to)?;
    assert_eq!(stream.download(&to)?, [Complex64::new(-2.0, 1.0), Complex64::new(-0.5, -3.0)]);
    Ok(())
}

#[test]
fn a_cast_to_complex_numbers_needs_the_alignment_that_cpp_assumes() -> Result<()> {
    let stream = stream()?;
    let parts = stream.upload(&[1.0_f32, 2.0, 3.0, 4.0])?;
    assert_eq!(
        stream.download(&*parts.slice(2..).cast::<Complex32>()?)?,
        [Complex32::new(3.0, 4.0)]
    );
    assert_refused(parts.slice(1..3).cast::<Complex32>(), &["aligned to 8 bytes"]);
    Ok(())
}

#[test]
fn a_complex_field_that_cpp_would_place_elsewhere_is_refused() {
    #[derive(Clone, Copy, DeviceCopy)]
    #[repr(C)]
    struct Wave {
        weight: f32,
        amplitude: Complex32,
    }
    #[kernel]
    fn scale(waves: &mut [Wave]) {
        "waves[0].amplitude *= waves[0].weight;"
    }
    let error = scale_handle().check("sm_90").map(drop).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Compile
            && error.to_string().contains("`Wave::amplitude` is a complex"),
        "{error}"
    );
}
