//! Kernels that take views.

use cuda_rt::Result;
use cuda_rt::compile::KernelSource;
use cuda_rt::prelude::*;

use super::{assert_bad_index, counting};
use crate::support::stream;

fn one_thread() -> LaunchConfig {
    LaunchConfig::new(1, 1)
}

/// Declares the same kernels with these options.
macro_rules! accessors {
    ($module:ident, $($options:tt)*) => {
        #[kernels]
        mod $module {
            use cuda_rt::prelude::*;

            #[kernel($($options)*)]
            pub fn pick(matrix: TensorView<i32, 2>, row: i64, column: i64, out: TensorViewMut<'_, i32, 0>) {
                "out() = matrix(row, column);"
            }

            #[kernel($($options)*)]
            pub fn describe(matrix: TensorView<i32, 2>, axis: i32, out: &mut [i64]) {
                "out[0] = matrix.shape(axis); out[1] = matrix.stride(axis); out[2] = matrix.size(); out[3] = *matrix.data();"
            }
        }
    };
}
accessors!(checked, checked);
accessors!(trusted, unsafe(trusted));

#[test]
fn each_axis_is_checked_by_itself() -> Result<()> {
    let stream = stream()?;
    let (values, mut out) = (stream.upload(&counting(12))?, stream.zeros(1)?);
    let matrix = values.tensor([3, 4])?.narrow(1, 1..3).flip(0);
    for is_checked in [true, false] {
        let mut pick = |row: i64, column: i64| {
            let mut scalar = out.tensor_mut([])?;
            match is_checked {
                true => checked::pick(&stream, one_thread(), matrix, row, column, &mut scalar)?,
                false => trusted::pick(&stream, one_thread(), matrix, row, column, scalar)?,
            }
            stream.download(&out)
        };
        assert_eq!(pick(2, 1)?, [2]);
        // This one is inside the buffer, and between the view's lowest and highest elements.
        assert_bad_index(
            pick(1, 2).map(drop),
            &["index 2", "axis 1 of", "`matrix`", "length is 2"],
        );
        assert_bad_index(pick(-1, 0).map(drop), &["index -1", "axis 0 of", "length is 3"]);
    }
    Ok(())
}

#[test]
fn a_kernel_sees_shape_and_strides() -> Result<()> {
    let stream = stream()?;
    let (values, mut out) = (stream.upload(&counting(12))?, stream.zeros(4)?);
    let matrix = values.tensor([3, 4])?.flip(0).step_by(1, 2);
    checked::describe(&stream, one_thread(), matrix, 0, &mut out)?;
    assert_eq!(stream.download(&out)?, [3, -4, 6, 8]);
    trusted::describe(&stream, one_thread(), matrix, 1, &mut out)?;
    assert_eq!(stream.download(&out)?, [2, 2, 6, 8]);
    trusted::describe(&stream, one_thread(), matrix, 2, &mut out)?;
    assert_bad_index(stream.synchronize(), &["index 2", "the shape of", "`matrix`"]);
    checked::describe(&stream, one_thread(), matrix.narrow(0, ..0), 0, &mut out)?;
    assert_bad_index(stream.synchronize(), &["`matrix`"]);
    Ok(())
}

#[test]
fn a_checked_kernel_cannot_leave_a_view_through_its_pointer() -> Result<()> {
    #[kernel(checked)]
    fn poke<T: DeviceCopy, const N: usize>(view: TensorViewMut<T, N>, offset: i32) {
        "view.data()[offset] = N;"
    }

    let stream = stream()?;
    let mut values = stream.zeros::<i32>(4)?;
    let mut middle = values.tensor_mut([4])?.narrow(0, 1..3).flip(0);
    poke::<i32, 1>(&stream, one_thread(), &mut middle, -1)?;
    poke::<i32, 1>(&stream, one_thread(), &mut middle, 1)?;
    assert_bad_index(stream.synchronize(), &["`view`", "out of bounds"]);
    assert_eq!(stream.download(&values)?, [0, 1, 0, 0]);
    Ok(())
}

#[test]
fn a_source_declares_tensors_and_they_are_proved() -> Result<()> {
    #[derive(Clone, Copy, DeviceCopy)]
    #[repr(C)]
    struct Pair {
        left: i32,
        right: i32,
    }

    let source = KernelSource::new(
        "struct Pair { int left, right; };
         __device__ int last(cuda_rt::tensor<const Pair, 1> pairs) { return pairs(pairs.size() - 1).right; }
         __global__ void copy(cuda_rt::tensor<Pair, 1> pairs) { pairs(0).left = last(pairs); }",
    );
    let stream = stream()?;
    let mut pairs = stream.upload(&[Pair { left: 1, right: 2 }, Pair { left: 3, right: 4 }])?;
    let copy = source.kernel::<(TensorViewMut<Pair, 1>,)>("copy")?.checked()?;
    copy.launch(&stream, one_thread(), (pairs.tensor_mut([2])?,))?;
    assert_eq!(stream.download(&pairs)?[0].left, 4);

    let refusal = |kernel: &cuda_rt::KernelHandle| kernel.check("sm_80").unwrap_err().to_string();
    assert!(refusal(&*source.kernel::<(TensorView<Pair, 1>,)>("copy")?).contains("may write"));
    assert!(refusal(&*source.kernel::<(TensorViewMut<Pair, 2>,)>("copy")?).contains("rank"));
    assert!(refusal(&*source.kernel::<(TensorViewMut<u64, 1>,)>("copy")?).contains("element type"));
    assert!(refusal(&*source.kernel::<(&mut [Pair],)>("copy")?).contains("`&mut [Pair]`"));
    Ok(())
}

#[test]
fn brackets_index_a_tensor_of_one_axis_by_its_stride() -> Result<()> {
    #[kernel(checked)]
    fn at(line: TensorView<i32, 1>, index: u32, out: &mut [i32]) {
        "out[0] = line[index];"
    }
    let stream = stream()?;
    let (values, mut out) = (stream.upload(&counting(6))?, stream.zeros(1)?);
    let odd = values.tensor([6])?.flip(0).step_by(0, 2);
    at(&stream, one_thread(), odd, 1, &mut out)?;
    assert_eq!(stream.download(&out)?, [3]);
    at(&stream, one_thread(), odd, 3, &mut out)?;
    assert_bad_index(stream.synchronize(), &["index 3", "axis 0 of `line`"]);
    Ok(())
}

#[test]
fn two_pairs_of_brackets_get_the_remedy() {
    #[kernel]
    fn clear(matrix: TensorViewMut<f32, 2>) {
        "matrix[0][1] = 0;"
    }
    let message = clear_handle().check("sm_80").unwrap_err().to_string();
    assert!(message.contains("`matrix(row, column)`"), "{message}");
}

#[test]
fn an_unknown_name_is_not_blamed_on_a_slice() {
    #[kernel(helpers = "template <class X> __device__ void set(X x) { x[0] = nowhere(x); }")]
    fn clear(data: &mut [f32]) {
        "set(data);"
    }
    let message = clear_handle().check("sm_80").unwrap_err().to_string();
    assert!(message.contains("cuda_rt::slice<") && !message.contains("help:"), "{message}");
}
