//! Copies to, from and within the device, from 4 bytes to 1 GiB, of random data.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cuda_rt::prelude::*;
use cudarc::driver::{CudaContext, CudaStream};

use crate::Outcome;
use crate::measure::{compare, time};

const SIZES: [(&str, usize); 18] = [
    ("4 bytes", 4),
    ("64 bytes", 64),
    ("256 bytes", 256),
    ("4 KiB", 4 << 10),
    ("16 KiB", 16 << 10),
    ("64 KiB", 64 << 10),
    ("96 KiB", 96 << 10),
    ("128 KiB", 128 << 10),
    ("256 KiB", 256 << 10),
    ("384 KiB", 384 << 10),
    ("512 KiB", 512 << 10),
    ("768 KiB", 768 << 10),
    ("1 MiB", 1 << 20),
    ("2 MiB", 2 << 20),
    ("4 MiB", 4 << 20),
    ("16 MiB", 16 << 20),
    ("64 MiB", 64 << 20),
    ("1 GiB", 1 << 30),
];
/// Up to this size a sample is several copies, and their cost in a row is measured too.
const SMALL: usize = 1 << 20;

pub fn run(context: &Context) -> Outcome {
    up_to(context, usize::MAX)
}

/// Only the sizes whose cost in a row is measured, which takes about a second.
pub fn run_small(context: &Context) -> Outcome {
    up_to(context, SMALL)
}

fn up_to(context: &Context, largest: usize) -> Outcome {
    let ours = context.new_stream()?;
    let theirs = CudaContext::new(0)?.new_stream()?;
    let mut data = vec![0; SIZES[SIZES.len() - 1].1.min(largest)];
    fastrand::fill(&mut data);
    let mut sizes = SIZES.iter().filter(|(_, bytes)| *bytes <= largest);
    sizes.try_for_each(|(size, bytes)| one_size(&ours, &theirs, size, &data[..*bytes]))
}

/// The time for each of `count` calls, with one wait after the last.
fn in_a_row<E>(
    count: u32,
    mut call: impl FnMut() -> Result<(), E>,
    wait: impl Fn() -> Result<(), E>,
) -> Result<Duration, E> {
    Ok(time(1, || time(count, &mut call).and_then(|_| wait()))? / count)
}

fn one_size(ours: &Stream, theirs: &Arc<CudaStream>, size: &str, data: &[u8]) -> Outcome {
    let bytes = data.len();
    let (count, rounds) = match bytes {
        ..=SMALL => (20, 21),
        _ => (1, ((1 << 30) / bytes).clamp(3, 21)),
    };
    let mut our_buffer = ours.zeros(bytes)?;
    let mut their_buffer = theirs.alloc_zeros(bytes)?;
    let mut pinned = ours.context().alloc_pinned(bytes)?;
    let mut beside = ours.alloc(bytes)?;
    pinned.write()?.copy_from_slice(data);
    let our_wait = || ours.synchronize();
    let their_wait = || theirs.synchronize();

    let mut their_upload = || theirs.memcpy_htod(data, &mut their_buffer);
    let mut our_upload = || ours.upload_into(data, &mut our_buffer);
    compare(
        &format!("Upload {size} and wait"),
        rounds,
        &mut [
            ("cudarc", &mut || Ok(time(count, || their_upload().and_then(|()| their_wait()))?)),
            ("pinned", &mut || {
                Ok(time(count, || ours.copy(&pinned, &mut beside).and(our_wait()))?)
            }),
            ("cuda-rt", &mut || Ok(time(count, || our_upload().and_then(|()| our_wait()))?)),
        ],
    )?;
    if bytes <= SMALL {
        compare(
            &format!("Upload {size}, {count} in a row"),
            rounds,
            &mut [
                ("cudarc", &mut || Ok(in_a_row(count, &mut their_upload, their_wait)?)),
                ("cuda-rt", &mut || Ok(in_a_row(count, &mut our_upload, our_wait)?)),
            ],
        )?;
    }

    let mut our_vec = vec![1; bytes];
    let mut their_vec = vec![1; bytes];
    compare(
        &format!("Download {size} into a Vec"),
        rounds,
        &mut [
            ("cudarc", &mut || {
                Ok(time(count, || theirs.memcpy_dtoh(&their_buffer, &mut their_vec))?)
            }),
            ("pinned", &mut || {
                Ok(time(count, || ours.copy(&beside, &mut pinned).and(our_wait()))?)
            }),
            ("cuda-rt", &mut || Ok(time(count, || ours.download_into(&our_buffer, &mut our_vec))?)),
        ],
    )?;
    assert!(our_vec == data && their_vec == data && *pinned.read()? == *data);

    if bytes <= SMALL {
        compare(
            &format!("Round trip of {size}"),
            rounds,
            &mut [
                ("cudarc", &mut || {
                    Ok(time(count, || {
                        theirs.memcpy_htod(data, &mut their_buffer)?;
                        theirs.memcpy_dtoh(&their_buffer, &mut their_vec)
                    })?)
                }),
                ("cuda-rt", &mut || {
                    Ok(time(count, || {
                        ours.upload_into(data, &mut our_buffer)?;
                        ours.download_into(&our_buffer, &mut our_vec)
                    })?)
                }),
            ],
        )?;
        assert!(our_vec == data && their_vec == data);
    }

    // Checking and freeing the result are left out of the time.
    let fresh = |download: &dyn Fn() -> Outcome<Vec<u8>>| {
        let sample = |_| {
            let start = Instant::now();
            let result = download()?;
            let elapsed = start.elapsed();
            assert!(result == data);
            Ok(elapsed / count)
        };
        (0..count).map(sample).sum::<Outcome<Duration>>()
    };
    compare(
        &format!("Download {size} into a new Vec"),
        rounds,
        &mut [
            ("cudarc", &mut || fresh(&|| Ok(theirs.clone_dtoh(&their_buffer)?))),
            ("cuda-rt", &mut || fresh(&|| Ok(ours.download(&our_buffer)?))),
        ],
    )?;

    let mut our_copy = ours.zeros(bytes)?;
    let mut their_copy = theirs.alloc_zeros(bytes)?;
    compare(
        &format!("Copy {size} on the device, {count} in a row"),
        rounds,
        &mut [
            ("cudarc", &mut || {
                Ok(in_a_row(
                    count,
                    || theirs.memcpy_dtod(&their_buffer, &mut their_copy),
                    their_wait,
                )?)
            }),
            ("cuda-rt", &mut || {
                Ok(in_a_row(count, || ours.copy(&our_buffer, &mut our_copy), our_wait)?)
            }),
        ],
    )?;
    ours.download_into(&our_copy, &mut our_vec)?;
    theirs.memcpy_dtoh(&their_copy, &mut their_vec)?;
    assert!(our_vec == data && their_vec == data);
    Ok(())
}
