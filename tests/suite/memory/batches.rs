//! Batched copies.

use cuda_rt::Result;
use cuda_rt::memory::BatchedCopy;
use cuda_rt::prelude::*;
use cuda_rt::sim::Simulator;

use super::context_on;
use crate::support::{assert_refused, stream};

/// Copies between kinds of memory, of what another stream writes.
fn copy_a_batch(context: &Context, captured: bool) -> Result<()> {
    let stream = context.new_stream()?;
    let other = context.new_stream()?;
    let bytes = other.upload(&[1_u8, 2, 3])?;
    let mut pinned = context.alloc_pinned(2)?;
    pinned.write()?.copy_from_slice(&[0.5_f64, 1.5]);
    let mut a = stream.alloc(2)?;
    let mut b = context.alloc_pinned(3)?;
    let mut c = stream.alloc(2)?;
    let mut empty = stream.alloc(0)?;
    let mut copy = |stream: &Stream| {
        stream.copy_batch([
            BatchedCopy::new(&bytes.slice(1..), &mut a),
            BatchedCopy::new(&bytes.slice(..0), &mut empty),
            BatchedCopy::new(&bytes, &mut b).overlap_with_compute(),
            BatchedCopy::new(&pinned, &mut c),
        ])
    };
    if captured {
        stream.capture(copy)?.launch(&stream)?
    } else {
        copy(&stream)?
    }
    assert_eq!(*b.read()?, [1, 2, 3]);
    assert_eq!((other.download(&a)?, other.download(&c)?), (vec![2, 3], vec![0.5, 1.5]));
    Ok(())
}

#[test]
fn a_batch_copies_each_pair_directly_or_in_a_graph() -> Result<()> {
    copy_a_batch(&Context::auto()?, false)?;
    copy_a_batch(&Context::auto()?, true)
}

#[test]
fn each_driver_gets_the_call_that_it_has() -> Result<()> {
    for (version, function, calls) in [
        (12000, "cuMemcpyAsync", 3),
        (12080, "cuMemcpyBatchAsync", 1),
        (13000, "cuMemcpyBatchAsync_v2", 1),
    ] {
        let simulator = Simulator::builder().driver_version(version).build().unwrap();
        copy_a_batch(&context_on(&simulator, 0)?, false)?;
        assert_eq!(simulator.calls_to(function), calls, "{function}");
    }
    Ok(())
}

#[test]
fn one_bad_pair_stops_the_whole_batch() -> Result<()> {
    let stream = stream()?;
    let source = stream.upload(&[1, 2])?;
    let mut fits = stream.zeros(2)?;
    let mut short = stream.zeros(1)?;
    let batch = [BatchedCopy::new(&source, &mut fits), BatchedCopy::new(&source, &mut short)];
    assert_refused(stream.copy_batch(batch), &["2 elements into 1", "copy 1 of the batch"]);
    assert_eq!(stream.download(&fits)?, [0, 0]);
    Ok(())
}
