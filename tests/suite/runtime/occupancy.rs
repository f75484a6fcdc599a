//! A kernel's attributes and occupancy.

use cuda_rt::Result;
use cuda_rt::module::CachePreference;
use cuda_rt::prelude::*;

use super::shared;
use crate::support::{assert_refused, own_context, stream};

#[kernel(unsafe(trusted), launch_bounds = 128)]
fn reverse(data: &mut [u32]) {
    "__shared__ unsigned staged[1000];
     staged[threadIdx.x] = data[threadIdx.x];
     __syncthreads();
     data[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];"
}

#[test]
fn attributes_describe_the_kernel_and_take_hints() -> Result<()> {
    let context = own_context()?;
    let function = reverse_handle().load(&context)?;
    let attributes = function.attributes()?;
    assert_eq!((attributes.max_threads_per_block, attributes.static_shared_bytes), (128, 4000));
    assert_eq!((attributes.cluster, attributes.shared_memory_carveout), (None, None));
    assert!(attributes.registers > 0 && attributes.binary_version >= 50);

    function.set_cache_preference(CachePreference::L1)?;
    for percent in [Some(50), None] {
        function.set_shared_memory_carveout(percent)?;
        assert_eq!(function.attributes()?.shared_memory_carveout, percent);
    }
    assert_refused(function.set_shared_memory_carveout(Some(101)), &["101"]);
    Ok(())
}

#[test]
fn occupancy_follows_the_devices_threads_and_shared_memory() -> Result<()> {
    let context = Context::auto()?;
    let add = shared::add_handle().load(&context)?;
    let device = context.device().properties()?;
    let blocks = device.attributes["max_threads_per_multiprocessor"] as u32 / 256;
    let config = LaunchConfig::new(1, 256);
    let full = add.occupancy(config)?;
    assert_eq!((full.blocks_per_multiprocessor, full.fraction), (blocks, 1.0));
    assert_eq!(full.resident_blocks, blocks * device.multiprocessor_count);

    let with =
        |bytes| add.occupancy(config.shared_bytes(bytes)).map(|it| it.blocks_per_multiprocessor);
    let bytes = add.available_shared_bytes(config, 2)?;
    let all = device.max_shared_bytes_per_block;
    assert_eq!([with(bytes)?, with(bytes + 1)?, with(all as usize)?], [2, 1, 1]);
    assert_refused(add.available_shared_bytes(config, 1000), &["1000"]);
    assert_refused(add.occupancy(LaunchConfig::new(1, 2048)), &["2048"]);
    Ok(())
}

#[test]
fn the_best_block_is_the_one_that_the_driver_would_choose() -> Result<()> {
    extern "C" fn per_thread(threads: i32) -> usize {
        40 * threads as usize
    }
    let context = own_context()?;
    for kernel in [shared::add_handle(), reverse_handle()] {
        let function = kernel.load(&context)?;
        let mut theirs = 0;
        let driver = context.device().driver();
        let raw = function.as_raw();
        let choose = || unsafe {
            let bytes = Some(per_thread as _);
            driver.cuOccupancyMaxPotentialBlockSizeWithFlags(
                &mut 0,
                &mut theirs,
                raw,
                bytes,
                0,
                0,
                0,
            )
        };
        context.while_current(choose)?.unwrap();
        assert_eq!(function.best_block(|threads| per_thread(threads as i32))?, theirs as u32);
        assert_refused(function.best_block(|_| usize::MAX), &["none fits"]);
    }
    Ok(())
}

#[test]
fn shapes_chosen_from_occupancy_cover_the_problem_or_fill_the_device() -> Result<()> {
    #[kernel(unsafe(trusted), block = 64)]
    fn shape(seen: &mut [u32]) {
        "if (blockIdx.x + threadIdx.x == 0) { seen[0] = gridDim.x; seen[1] = blockDim.x; }"
    }
    let stream = stream()?;
    let function = shape_handle().load(stream.context())?;
    let mut seen = stream.zeros(2)?;
    shape(&stream, function.linear_config(129)?, &mut seen)?;
    assert_eq!(stream.download(&seen)?, [3, 64]);
    shape(&stream, function.resident_config()?, &mut seen)?;
    let resident = function.occupancy(LaunchConfig::linear(1))?.resident_blocks;
    assert_eq!(stream.download(&seen)?, [resident, 64]);
    Ok(())
}
