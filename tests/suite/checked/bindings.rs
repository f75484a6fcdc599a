//! What `cuda-rt bind --checked` prints runs. The command's own test keeps `bounded.rs` current.

#![forbid(unsafe_code)]

use cuda_rt::Result;

use self::bounded::Point;
use super::{assert_caught, threads};
use crate::support::stream;

include!("bounded.rs");

#[test]
fn each_kind_of_pointer_is_a_slice() -> Result<()> {
    let stream = stream()?;
    let points = stream.upload(&[Point { x: 3.0, y: 4.0 }])?;
    let mut out = stream.zeros(2)?;
    bounded::lengths(&stream, threads(2), &points, &mut out)?;
    assert_caught(stream.synchronize(), &["`points`", "bounded.cu:20"]);
    assert_eq!(stream.download(&out)?, [5.0, 0.0]);

    let rows = stream.upload(&[[1.0, 2.0], [3.0, 4.0]])?;
    bounded::diagonal::<f32>(&stream, threads(2), &rows, &mut out)?;
    assert_eq!(stream.download(&out)?, [1.0, 4.0]);

    bounded::first(
        &stream,
        threads(1),
        points.tensor([1, 1])?,
        out.slice_mut(1..).tensor_mut([])?,
    )?;
    assert_eq!(stream.download(&out)?, [1.0, 3.0]);

    let mut bytes = stream.upload(&[1, 1, 1])?;
    bounded::clear(&stream, threads(2), &mut bytes)?;
    assert_eq!(stream.download(&bytes)?, [0, 0, 1]);
    Ok(())
}
