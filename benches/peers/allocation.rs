//! What it costs to allocate a buffer and drop it.

use std::hint::black_box;

use cuda_rt::prelude::*;
use cuda_rt_sys::driver::*;
use cudarc::driver::CudaContext;

use crate::Outcome;
use crate::measure::{compare, time};

const MIB: usize = 1 << 20;
/// The temporaries of a transformer's layer, in bytes.
const LAYER: [usize; 8] = [128 << 10, 384 << 10, 2 << 10, 8 * MIB, 96 << 10, MIB, 512 << 10, 64];

pub fn run(context: &Context) -> Outcome {
    let ours = context.new_stream()?;
    let for_raw = context.new_stream()?;
    let theirs = CudaContext::new(0)?.new_stream()?;
    let pool = context.new_memory_pool()?;
    pool.set_release_threshold(usize::MAX)?;
    let driver = Driver::load()?;
    let raw_pool = pool.as_raw();
    let raw_stream = for_raw.as_raw();

    let take = |bytes| {
        let mut address = 0;
        // SAFETY: the pool and the stream are alive, and their context is current.
        unsafe { driver.cuMemAllocFromPoolAsync(&mut address, bytes, raw_pool, raw_stream) }
            .map(|()| address)
    };
    // SAFETY: as above, and each address is freed once.
    let free = |address| unsafe { driver.cuMemFreeAsync(address, raw_stream) };
    let through_driver = |bytes| free(take(bytes)?);
    // SAFETY: nothing reads the memory.
    let through_cudarc = |bytes| unsafe { theirs.alloc::<u8>(bytes) }.map(black_box).map(drop);
    let through_ours = |bytes| ours.alloc::<u8>(bytes).map(black_box).map(drop);

    let small = |job| {
        compare(
            job,
            200,
            &mut [
                ("driver's pool", &mut || Ok(time(200, || through_driver(MIB))?)),
                ("cudarc", &mut || Ok(time(200, || through_cudarc(MIB))?)),
                ("cuda-rt", &mut || Ok(time(200, || through_ours(MIB))?)),
            ],
        )
    };
    let large = |job| {
        compare(
            job,
            20,
            &mut [
                ("driver's pool", &mut || {
                    time(10, || {
                        through_driver(256 * MIB)?;
                        // SAFETY: the stream is alive.
                        unsafe { driver.cuStreamSynchronize(raw_stream) }.map_err(Into::into)
                    })
                }),
                ("cudarc", &mut || {
                    Ok(time(10, || through_cudarc(256 * MIB).and_then(|()| theirs.synchronize()))?)
                }),
                ("cuda-rt", &mut || {
                    Ok(time(10, || through_ours(256 * MIB).and_then(|()| ours.synchronize()))?)
                }),
            ],
        )
    };
    small("Allocate and drop 1 MiB")?;
    compare(
        "Allocate eight sizes, then drop them",
        200,
        &mut [
            ("driver's pool", &mut || {
                let layer = || LAYER.map(take).into_iter().try_for_each(|address| free(address?));
                Ok(time(25, layer)? / 8)
            }),
            ("cudarc", &mut || {
                // SAFETY: nothing reads the memory.
                let layer = || LAYER.map(|bytes| unsafe { theirs.alloc::<u8>(bytes) });
                Ok(time(25, || layer().into_iter().try_for_each(|it| it.map(drop)))? / 8)
            }),
            ("cuda-rt", &mut || {
                let layer = || LAYER.map(|bytes| ours.alloc::<u8>(bytes));
                Ok(time(25, || layer().into_iter().try_for_each(|it| it.map(drop)))? / 8)
            }),
        ],
    )?;
    let many = (0..10_000).map(|_| ours.alloc::<u8>(256)).collect::<Result<Vec<_>, _>>()?;
    small("Among 10,000 live buffers, allocate and drop 1 MiB")?;
    drop(many);
    context.set_block_cache(false);
    small("With no block to reuse, allocate and drop 1 MiB")?;
    context.set_block_cache(true);
    large("Allocate 256 MiB, drop, synchronize")?;

    let _live = ours.alloc::<u8>(context.free_memory()? / 4)?;
    large("The same, with a quarter of the device in a live buffer")?;
    Ok(())
}
