//! Cooperative grids, clusters, and overlap with the previous kernel.

use cuda_rt::prelude::*;
use cuda_rt::{ErrorKind, Result};

use super::{assert_fails, shared, threads};
use crate::support::{assert_refused, hopper_context, stream};

#[kernel(unsafe(trusted), block = 64)]
fn count_all(seen: &mut [u32]) {
    "#include <cooperative_groups.h>
     if (threadIdx.x == 0) atomicAdd(&seen[0], 1);
     cooperative_groups::this_grid().sync();
     if (threadIdx.x == 0) seen[1 + blockIdx.x] = *(volatile unsigned*)&seen[0];"
}

#[kernels(source = r#"
    #include <cooperative_groups.h>

    // Each block takes the number of the next block of its cluster from that one's shared memory.
    __device__ void pass_on(unsigned* numbers) {
        auto cluster = cooperative_groups::this_cluster();
        __shared__ unsigned mine;
        mine = blockIdx.x;
        cluster.sync();
        auto next = (cluster.block_rank() + 1) % cluster.num_blocks();
        numbers[blockIdx.x] = *cluster.map_shared_rank(&mine, next);
        cluster.sync();
    }
    __global__ void any_size(unsigned* numbers) { pass_on(numbers); }
    __global__ void __cluster_dims__(2, 1, 1) in_pairs(unsigned* numbers) { pass_on(numbers); }
"#)]
mod clustered {
    #[kernel]
    pub fn any_size(numbers: cuda_rt::DevicePtr<u32>);
    #[kernel]
    pub fn in_pairs(numbers: cuda_rt::DevicePtr<u32>);
}

#[test]
fn the_blocks_of_a_cooperative_launch_wait_for_each_other() -> Result<()> {
    let stream = stream()?;
    let mut seen = stream.zeros(4)?;
    count_all(&stream, LaunchConfig::new(3, 64).cooperative(), &mut seen)?;
    assert_eq!(stream.download(&seen)?, [3; 4]);
    Ok(())
}

#[test]
fn a_cooperative_launch_may_fill_the_device_but_no_more() -> Result<()> {
    let stream = stream()?;
    let function = count_all_handle().load(stream.context())?;
    let most = function.occupancy(LaunchConfig::linear(1))?.resident_blocks;
    let mut seen = stream.zeros(most as usize + 1)?;
    let too_many = count_all(&stream, LaunchConfig::new(most + 1, 64).cooperative(), &mut seen);
    assert_refused(too_many, &[&format!("room for {most}"), "resident_config"]);
    count_all(&stream, function.resident_config()?.cooperative(), &mut seen)?;
    assert!(stream.download(&seen)?.iter().all(|&count| count == most));
    Ok(())
}

#[test]
fn a_device_without_clusters_refuses_them_and_ignores_overlap() -> Result<()> {
    let stream = Context::simulated()?.new_stream()?;
    let mut data = stream.zeros(2)?;
    let mut add = |config| shared::add(&stream, config, &mut data, 1);
    assert_fails(add(LaunchConfig::new(2, 1).cluster(2)), ErrorKind::Unsupported, &["9.0"]);
    assert_refused(add(threads(1).cluster(0)), &["cluster has x = 0"]);
    assert_refused(add(threads(1).cluster((1, -3))), &["cluster has y = -3"]);
    add(unsafe { threads(2).cluster(1).overlap_previous() })?;
    assert_eq!(stream.download(&data)?, [1, 1]);
    clustered::in_pairs_handle().check("sm_90")
}

#[test]
fn the_blocks_of_a_cluster_reach_each_others_shared_memory() -> Result<()> {
    let stream = hopper_context()?.new_stream()?;
    let function = clustered::any_size_handle().load(stream.context())?;
    let largest = function.max_cluster_size(threads(1))?;
    assert!(largest >= 8);
    for size in [1, 3, 8, largest] {
        let mut numbers = stream.zeros(2 * size as usize)?;
        let rounded_up = LaunchConfig::cover(size + 1, 1).cluster(size);
        unsafe { clustered::any_size(&stream, rounded_up, &mut numbers)? };
        let expected: Vec<_> = (0..2 * size).map(|n| n / size * size + (n + 1) % size).collect();
        assert_eq!(stream.download(&numbers)?, expected);
        let resident = function.occupancy(rounded_up)?.resident_blocks;
        assert!(resident > 0 && resident % size == 0, "{resident} in clusters of {size}");
    }
    let mut numbers = stream.zeros(64)?;
    let mut launch = |config| unsafe { clustered::any_size(&stream, config, &mut numbers) };
    assert_refused(launch(LaunchConfig::new(5, 1).cluster(2)), &["no multiple"]);
    assert_refused(launch(LaunchConfig::new(32, 1).cluster(32)), &["cluster of 32 blocks"]);
    stream.synchronize()
}

#[test]
fn a_declared_cluster_is_used_enforced_and_captured() -> Result<()> {
    let stream = hopper_context()?.new_stream()?;
    let function = clustered::in_pairs_handle().load(stream.context())?;
    assert_eq!(function.attributes()?.cluster, Some([2, 1, 1]));
    assert!(function.max_cluster_size(threads(1))? >= 2);
    let mut numbers = stream.zeros(4)?;
    let mut launch =
        |stream: &Stream, config| unsafe { clustered::in_pairs(stream, config, &mut numbers) };
    assert_refused(launch(&stream, LaunchConfig::new(3, 1)), &["no multiple"]);
    assert_refused(launch(&stream, LaunchConfig::new(4, 1).cluster(4)), &["__cluster_dims__(2"]);
    stream.capture(|stream| launch(stream, LaunchConfig::cover(3, 1)))?.launch(&stream)?;
    assert_eq!(stream.download(&numbers)?, [1, 0, 3, 2]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_dependent_launch_starts_before_its_predecessor_ends() -> Result<()> {
    /// Waits a bounded time for its successor to start, and notes whether it did.
    #[kernel]
    fn early(state: DevicePtr<u32>) {
        r#"asm volatile("griddepcontrol.launch_dependents;");
           volatile unsigned* started = state;
           for (long long start = clock64(); !*started && clock64() - start < 200000000;) {}
           state[1] = 10 + *started;"#
    }
    #[kernel]
    fn late(state: DevicePtr<u32>) {
        r#"atomicExch(state, 1);
           asm volatile("griddepcontrol.wait;" ::: "memory");
           state[2] = state[1];"#
    }
    let stream = stream()?;
    let overlapping = unsafe { threads(1).overlap_previous() };
    for (config, seen) in [(threads(1), 10), (overlapping, 11)] {
        let mut state = stream.zeros(3)?;
        // In a graph both kernels are issued at once, however busy the host is.
        let graph = stream.capture(|stream| unsafe {
            early(stream, threads(1), &mut state)?;
            late(stream, config, &mut state)
        })?;
        graph.launch(&stream)?;
        assert_eq!(stream.download(&state)?, [1, seen, seen]);
    }
    Ok(())
}
