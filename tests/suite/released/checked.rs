//! The checked kernels in the stored files, from format 2 on. Their text and types must never change.

use cuda_rt::compile::Bundle;
use cuda_rt::prelude::*;
use cuda_rt::tensor::copy_handle;
use cuda_rt::types::InPlace;
use cuda_rt::{ErrorKind, Result};
use cuda_rt_algorithms::{Operator, handles, reduce};

#[kernels(
    source = r#"
    #include <vector>
    __constant__ int BIAS;
    __global__ void pick(const int* x, const int* gain, int* out, int at) {
        out[0] = x[at] * (gain ? *gain : 1) + BIAS;
    }
    int main() { std::vector<int> host; }
    "#,
    checked
)]
mod program {
    pub static BIAS: i32;

    pub fn pick(#[in_place(out)] x: &[i32], gain: Option<&[i32]>, out: &mut [i32], at: i32);
}

#[kernel(checked)]
fn corner(matrix: TensorView<i32, 2>, out: &mut [i32]) {
    "out[0] = matrix(matrix.shape(0) - 1, 0);"
}

#[kernel(elementwise)]
fn weigh(x: &i32, #[index] i: usize, out: &mut i32, #[reduce(sum)] total: &mut i32) {
    "total = out = x * int(i);"
}

pub fn bundle() -> Result<Bundle> {
    let own = [program::pick_handle(), corner_handle(), weigh_handle(), copy_handle::<i32>()];
    let mut bundle = Bundle::new();
    bundle.add(own, &["sm_80", "sm_90"])?;
    bundle.add(handles::reduce(&Operator::<i32>::sum())?, &["sm_80", "sm_90"])?;
    Ok(bundle)
}

pub fn run(stream: &Stream) -> Result<()> {
    let one = LaunchConfig::new(1, 1);
    let mut x = stream.upload(&[1, 2, 3, 4, 5, 6])?;
    let mut out = stream.zeros(6)?;
    let mut total = stream.zeros(1)?;

    program::BIAS.write(stream, &100)?;
    program::pick(stream, one, &x, Some(&x.slice(1..)), &mut total, 2)?;
    assert_eq!(stream.download(&total)?, [3 * 2 + 100]);
    program::pick(stream, one, InPlace, None, &mut x, 6)?;
    let error = stream.synchronize().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BadIndex);
    assert!(error.to_string().contains("element 6 of 6"), "{error}");

    let columns = x.tensor([2, 3])?.transposed();
    corner(stream, one, columns, &mut total)?;
    assert_eq!(stream.download(&total)?, [3]);
    assert_eq!(stream.download_tensor(&columns)?, [1, 4, 2, 5, 3, 6]);
    weigh(stream, &columns, &mut out.tensor_mut([3, 2])?, &mut total)?;
    assert_eq!(stream.download(&out)?, [0, 4, 4, 15, 12, 30]);
    assert_eq!(stream.download(&total)?, [65]);
    assert_eq!(stream.download(&reduce(stream, &x, &Operator::sum())?)?, [21]);
    Ok(())
}
