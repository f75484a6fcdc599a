//! Long runs, large sizes and bad endings, each in a process of its own.
//!
//! Those named `stress_alone_*` fill or measure the whole device, so nothing else may use it: run
//! them with `--test-threads 1`, and skip them otherwise.

#![cfg(target_os = "linux")]

use std::thread;

use cuda_rt::graph::Graph;
use cuda_rt::memory::PinnedBuffer;
use cuda_rt::prelude::*;
use cuda_rt::{ErrorKind, Result};

use crate::support::{isolated, own_context, stream};

const MIB: usize = 1 << 20;

#[kernels]
mod device {
    #[kernel(unsafe(trusted))]
    pub fn count(total: &mut [u32]) {
        "total[0] += 1;"
    }

    /// Gives each element a value that depends on all bits of its index.
    #[kernel(unsafe(trusted))]
    pub fn number(data: &mut [u8]) {
        "size_t index = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
        if (index < data.size()) data[index] = index % 251;"
    }

    #[kernel(unsafe(trusted))]
    pub fn churn(data: &mut [u32], rounds: u32) {
        "for (unsigned round = 0; round < rounds; round++) atomicAdd(&data[0], data[1]);"
    }

    #[kernel]
    pub fn crash() {
        "*(volatile int*)16 = 1;"
    }
}

fn one_thread() -> LaunchConfig {
    LaunchConfig::new(1, 1)
}

/// The memory of this process that is in RAM.
fn host_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}

/// Runs ten rounds, each of which gives the device memory in use. Neither that nor the host's
/// may grow by more than `slack` from the early rounds to the late ones.
fn assert_flat(slack: usize, mut round: impl FnMut() -> Result<usize>) -> Result<()> {
    let start = std::time::Instant::now();
    let mut usage = Vec::new();
    for _ in 0..10 {
        let device = round()?;
        let host = host_bytes();
        println!("{:.1?}: device {device} bytes, host {host} bytes", start.elapsed());
        usage.push((device, host));
    }
    // The host's allocator gives memory back in bursts, so the least of three rounds counts.
    let least = |rounds: &[(usize, usize)]| {
        rounds.iter().fold(rounds[0], |least, next| (least.0.min(next.0), least.1.min(next.1)))
    };
    let early = least(&usage[1..4]);
    let late = least(&usage[7..]);
    assert!(late.0 <= early.0 + slack && late.1 <= early.1 + slack, "{usage:?}");
    Ok(())
}

/// Runs `work` on a thread for each item.
fn side_by_side<T: Send>(items: &mut [T], work: fn(&mut T) -> Result<()>) -> Result<()> {
    thread::scope(|scope| {
        let threads: Vec<_> =
            items.iter_mut().map(|item| scope.spawn(move || work(item))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

#[test]
#[ignore = "needs a GPU, for about 25 s"]
fn stress_ten_million_launches_keep_memory_flat() -> Result<()> {
    isolated(&[], || {
        let context = Context::auto()?;
        let lane = |_| Ok((context.new_stream()?, context.new_stream()?.zeros::<u32>(1)?));
        let mut lanes = (0..4).map(lane).collect::<Result<Vec<_>>>()?;
        assert_flat(4 * MIB, || {
            side_by_side(&mut lanes, |(stream, total)| {
                (0..250_000).try_for_each(|_| device::count(stream, one_thread(), total))
            })?;
            Ok(context.memory_pool()?.usage()?.reserved)
        })?;
        for (stream, total) in &lanes {
            assert_eq!(stream.download(total)?, [2_500_000]);
        }
        Ok(())
    })
}

#[test]
#[ignore = "needs a GPU"]
fn stress_a_hundred_thousand_buffers_keep_memory_flat() -> Result<()> {
    isolated(&[], || {
        let context = Context::auto()?;
        let pool = context.memory_pool()?;
        let mut random = fastrand::Rng::with_seed(1);
        assert_flat(4 * MIB, || {
            let streams = [context.new_stream()?, context.new_stream()?];
            for turn in 0..10_000 {
                let mut buffer = streams[turn % 2].zeros(random.usize(1..1 << 16))?;
                device::count(&streams[random.usize(..2)], one_thread(), &mut buffer)?;
                if turn % 100 == 0 {
                    assert_eq!(streams[0].download(&buffer.slice(..1))?, [1]);
                }
            }
            context.synchronize()?;
            pool.trim_to(0)?;
            assert_eq!(pool.usage()?.used, 0);
            Ok(pool.usage()?.reserved)
        })
    })
}

#[test]
#[ignore = "needs a GPU to itself, for about 25 s"]
fn stress_alone_a_hundred_contexts_keep_memory_flat() -> Result<()> {
    isolated(&[], || {
        let primary = Context::auto()?;
        assert_flat(64 * MIB, || {
            side_by_side(&mut [(); 10], |()| {
                let stream = own_context()?.new_stream()?;
                let mut buffer = stream.zeros(MIB)?;
                device::count(&stream, one_thread(), &mut buffer)?;
                assert_eq!(stream.download(&buffer.slice(..1))?, [1]);
                Ok(())
            })?;
            Ok(primary.device().total_memory()? - primary.free_memory()?)
        })
    })
}

#[test]
#[ignore = "needs a GPU with 9 GiB"]
fn stress_a_buffer_may_have_more_than_2_to_the_32_elements() -> Result<()> {
    const BOUNDARY: usize = 1 << 32;
    const LEN: usize = BOUNDARY + 1000;
    let stream = own_context()?.new_stream()?;
    let mut data = stream.zeros::<u8>(LEN)?;
    let mut copy = stream.alloc(LEN)?;
    let tail = BOUNDARY - 1000..LEN;
    stream.fill(&mut copy, 9)?;
    assert_eq!(stream.download(&copy.slice(tail.clone()))?, [9; 2000]);

    device::number(&stream, LaunchConfig::linear(LEN), &mut data)?;
    stream.copy(&data, &mut copy)?;
    let mut host = stream.download(&copy)?;
    let expected: Vec<_> = tail.clone().map(|index| (index % 251) as u8).collect();
    assert_eq!((&host[..3], &host[tail]), (&[0, 1, 2][..], &expected[..]));

    host[LEN - 1] = 255;
    stream.upload_into(&host, &mut data)?;
    assert_eq!(stream.download(&data.slice(LEN - 2..))?, host[LEN - 2..]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU to itself"]
fn stress_alone_the_device_recovers_from_running_out_of_memory() -> Result<()> {
    let stream = own_context()?.new_stream()?;
    let mut survivor = stream.zeros(1)?;
    device::count(&stream, one_thread(), &mut survivor)?;
    let mut hoard = Vec::new();
    for size in [4096 * MIB, 64 * MIB, MIB] {
        let error = loop {
            match stream.zeros::<u8>(size) {
                Ok(buffer) => hoard.push(buffer),
                Err(error) => break error,
            }
        };
        assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}");
        assert!(error.context_is_usable() && error.to_string().contains("is free"), "{error}");
    }
    device::count(&stream, one_thread(), &mut survivor)?;

    // What was dropped a moment ago serves an allocation outside the pool, and then one inside.
    let most = hoard.iter().map(|buffer| buffer.len()).sum::<usize>() / 4 * 3;
    drop(hoard);
    stream.fill(&mut stream.context().alloc_ipc(most)?.0, 1_u8)?;
    assert_eq!(stream.download(&stream.zeros::<u8>(most)?.slice(most - 1..))?, [0]);
    assert_eq!(stream.download(&survivor)?, [2]);
    Ok(())
}

/// One of each thing that can have work in flight.
struct Busy {
    streams: [Stream; 2],
    data: DeviceBuffer<u32>,
    pinned: PinnedBuffer<u32>,
    graph: Graph,
}

impl Busy {
    fn new() -> Result<Self> {
        let streams = [stream()?, stream()?];
        let mut data = streams[0].zeros(2)?;
        let pinned = streams[0].context().alloc_pinned(2)?;
        let graph = streams[0].capture(|main| device::churn(main, one_thread(), &mut data, 50_000));
        Ok(Self { streams, data, pinned, graph: graph? })
    }

    fn issue(&mut self) -> Result<()> {
        let [first, second] = &self.streams;
        self.graph.launch(first)?;
        second.copy(&self.data, &mut self.pinned)?;
        let doomed = second.upload(&[0_u32; 100])?;
        second.run_on_host(move || drop(doomed))?;
        drop(first.download_async(&self.data));
        Ok(())
    }
}

#[test]
fn after_a_fault_everything_can_be_dropped_and_the_process_exits_cleanly() -> Result<()> {
    isolated(&[], || {
        let mut busy = Busy::new()?;
        busy.issue()?;
        // SAFETY: the kernel harms nothing but this process's contexts.
        unsafe { device::crash(&busy.streams[0], one_thread())? };
        let error = busy.issue().and_then(|()| busy.streams[1].synchronize()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Fault, "{error}");
        assert!(busy.issue().is_err() && busy.streams[0].download(&busy.data).is_err());
        Ok(())
    })
}

#[test]
fn a_process_may_exit_with_work_in_flight() -> Result<()> {
    isolated(&[], || {
        let mut busy = Busy::new()?;
        (0..40).try_for_each(|_| busy.issue())?;
        assert!(!busy.streams[1].is_idle()?);
        std::mem::forget(busy);
        Ok(())
    })
}
