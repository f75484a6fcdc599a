//! What the host pays for a launch, alone, on eight threads, and in a graph.

use std::ffi::{CString, c_void};
use std::ptr::null_mut;
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};

use cuda_rt::prelude::*;
use cuda_rt_sys::driver::*;
use cudarc::driver::{CudaContext, PushKernelArg};
use cudarc::nvrtc::Ptx;

use crate::Outcome;
use crate::measure::{allocations, compare, time};

const BURST: u32 = 200;
const LEN: usize = 32;
const ONE_WARP: (u32, u32) = (1, LEN as u32);

#[kernel]
fn axpy(a: u32, x: DeviceConstPtr<u32>, y: DevicePtr<u32>, n: u32) {
    r#"
    extern "C" __global__ void axpy(unsigned a, const unsigned* x, unsigned* y, unsigned n) {
        if (threadIdx.x < n) y[threadIdx.x] += a * x[threadIdx.x];
    }
    "#
}

#[kernel]
fn generic_axpy<T: DeviceCopy>(a: T, x: DeviceConstPtr<T>, y: DevicePtr<T>, n: u32) {
    "if (threadIdx.x < n) y[threadIdx.x] += a * x[threadIdx.x];"
}

#[kernel(unsafe(trusted))]
fn checked_axpy(a: u32, x: &[u32], y: &mut [u32]) {
    "if (threadIdx.x < y.size()) y[threadIdx.x] += a * x[threadIdx.x];"
}

#[kernel(checked)]
fn guarded_axpy(a: u32, x: &[u32], y: &mut [u32]) {
    "if (threadIdx.x < y.size()) y[threadIdx.x] += a * x[threadIdx.x];"
}

fn config() -> LaunchConfig {
    LaunchConfig::new(ONE_WARP.0, ONE_WARP.1)
}

/// One contestant's stream and operands. `y` counts its launches, which checks that they ran.
struct Lane {
    stream: Stream,
    x: DeviceBuffer<u32>,
    y: DeviceBuffer<u32>,
}

impl Lane {
    fn new(context: &Context) -> Outcome<Self> {
        Self::on(context.new_stream()?)
    }

    fn on(stream: Stream) -> Outcome<Self> {
        let x = stream.upload(&[1; LEN])?;
        let y = stream.zeros(LEN)?;
        stream.synchronize()?;
        Ok(Self { stream, x, y })
    }

    fn launch(&mut self) -> cuda_rt::Result<()> {
        // SAFETY: both buffers have `LEN` elements.
        unsafe { axpy(&self.stream, config(), 1, &self.x, &mut self.y, LEN as u32) }
    }

    fn burst(
        &mut self,
        mut launch: impl FnMut(&mut Self) -> cuda_rt::Result<()>,
    ) -> Outcome<Duration> {
        let each = time(BURST, || launch(self))?;
        self.stream.synchronize()?;
        Ok(each)
    }

    fn expect_launches(&self, count: usize) -> Outcome {
        assert_eq!(self.stream.download(&self.y)?, [count as u32; LEN]);
        Ok(())
    }
}

/// The same kernel through the driver's own calls.
struct Raw {
    driver: Arc<Driver>,
    context: CUcontext,
    function: CUfunction,
    stream: CUstream,
    operands: Lane,
}

impl Raw {
    fn new(context: &Context, cubin: &[u8]) -> Outcome<Self> {
        let driver = Driver::load()?;
        let operands = Lane::new(context)?;
        let name = CString::new("axpy")?;
        let context = context.as_raw();
        let stream = operands.stream.as_raw();
        let (mut module, mut function) = Default::default();
        // SAFETY: the pointers are valid, and making the operands left their context current.
        unsafe {
            driver.cuModuleLoadData(&mut module, cubin.as_ptr().cast())?;
            driver.cuModuleGetFunction(&mut function, module, name.as_ptr())?;
        }
        Ok(Self { driver, context, function, stream, operands })
    }

    #[inline]
    fn launch(&self) -> Result<(), DriverError> {
        let mut a = 1_u32;
        let mut x = self.operands.x.ptr();
        let mut y = self.operands.y.ptr();
        let mut n = LEN as u32;
        let mut values: [*mut c_void; 4] =
            [(&raw mut a).cast(), (&raw mut x).cast(), (&raw mut y).cast(), (&raw mut n).cast()];
        let Self { driver, function, stream, .. } = self;
        let (grid, block) = ONE_WARP;
        // SAFETY: the values match the kernel, and both buffers have `n` elements.
        unsafe {
            driver.cuLaunchKernel(
                *function,
                grid,
                1,
                1,
                block,
                1,
                1,
                0,
                *stream,
                values.as_mut_ptr(),
                null_mut(),
            )
        }
    }

    fn burst(&self) -> Outcome<Duration> {
        // SAFETY: the context is alive.
        unsafe { self.driver.cuCtxSetCurrent(self.context)? };
        let each = time(BURST, || self.launch())?;
        self.wait()?;
        Ok(each)
    }

    fn wait(&self) -> Result<(), DriverError> {
        // SAFETY: the stream is alive.
        unsafe { self.driver.cuStreamSynchronize(self.stream) }
    }
}

pub fn run(context: &Context) -> Outcome {
    let (major, minor) = context.device().compute_capability()?;
    let image = axpy_handle().image(&format!("sm_{major}{minor}"))?;
    single(context, image.code())?;
    threads(context, image.code())?;
    graphs(context, image.code())
}

fn single(context: &Context, cubin: &[u8]) -> Outcome {
    const ROUNDS: usize = 300;
    let raw = Raw::new(context, cubin)?;
    // Streams differ by a percent or so, so these use the raw driver's.
    let [mut plain, mut generic, mut checked, mut guarded, mut pointers] =
        [(); 5].map(|()| Lane::on(raw.operands.stream.clone()).unwrap());
    let crowd: Vec<_> =
        (0..100_000).map(|_| pointers.stream.alloc::<u32>(LEN)).collect::<Result<_, _>>()?;
    let mut inside = pointers.stream.upload(&[1_u32; 2 * LEN])?;
    let inside = inside.slice_mut(LEN..).ptr();

    let theirs = CudaContext::new(0)?;
    let function = theirs.load_module(Ptx::from_binary(cubin.to_vec()))?.load_function("axpy")?;
    let stream = theirs.new_stream()?;
    let x = stream.clone_htod(&[1_u32; LEN])?;
    let mut y = stream.alloc_zeros::<u32>(LEN)?;
    let shape = cudarc::driver::LaunchConfig {
        grid_dim: (1, 1, 1),
        block_dim: (ONE_WARP.1, 1, 1),
        shared_mem_bytes: 0,
    };
    let n = LEN as u32;
    let mut through_cudarc = || -> Outcome<Duration> {
        // SAFETY: the arguments match the kernel, and both buffers have `n` elements.
        let each = time(BURST, || unsafe {
            stream
                .launch_builder(&function)
                .arg(&1_u32)
                .arg(&x)
                .arg(&mut y)
                .arg(&n)
                .launch(shape)
                .map(drop)
        })?;
        stream.synchronize()?;
        Ok(each)
    };

    // SAFETY: in both, each operand has `n` elements.
    let generic_launch =
        |l: &mut Lane| unsafe { generic_axpy::<u32>(&l.stream, config(), 1, &l.x, &mut l.y, n) };
    // SAFETY: as above.
    let pointer_launch =
        |l: &mut Lane| unsafe { axpy(&l.stream, config(), 1, inside, l.y.ptr(), n) };
    let checked_launch = |l: &mut Lane| checked_axpy(&l.stream, config(), 1, &l.x, &mut l.y);
    let guarded_launch = |l: &mut Lane| guarded_axpy(&l.stream, config(), 1, &l.x, &mut l.y);
    compare(
        "One launch, in bursts of 200",
        ROUNDS,
        &mut [
            ("raw driver", &mut || raw.burst()),
            ("cudarc", &mut through_cudarc),
            ("cuda-rt", &mut || plain.burst(Lane::launch)),
            ("cuda-rt, generic", &mut || generic.burst(generic_launch)),
            ("cuda-rt, checked slices", &mut || checked.burst(checked_launch)),
            ("cuda-rt, a checked kernel", &mut || guarded.burst(guarded_launch)),
            ("cuda-rt, pointers among 100,000 buffers", &mut || pointers.burst(pointer_launch)),
        ],
    )?;
    let launches = (ROUNDS + 1) * BURST as usize;
    assert_eq!(stream.clone_dtoh(&y)?, [launches as u32; LEN]);
    for lane in [&raw.operands, &plain, &generic, &checked, &guarded, &pointers] {
        lane.expect_launches(launches)?;
    }

    let before = allocations();
    plain.burst(Lane::launch)?;
    generic.burst(generic_launch)?;
    checked.burst(checked_launch)?;
    guarded.burst(guarded_launch)?;
    pointers.burst(pointer_launch)?;
    println!("  heap allocations in {} launches of cuda-rt: {}", 5 * BURST, allocations() - before);
    drop(crowd);
    Ok(())
}

/// The time for each launch when every one of `lanes` has a thread that runs a burst.
fn together<L: Send>(
    lanes: &mut [L],
    burst: impl Fn(&mut L) -> Outcome<Duration> + Sync,
) -> Outcome<Duration> {
    let count = lanes.len() as u32;
    let start = Barrier::new(lanes.len());
    std::thread::scope(|scope| {
        let run = |lane: &mut L| {
            burst(lane)?;
            start.wait();
            burst(lane)
        };
        let threads: Vec<_> = lanes.iter_mut().map(|lane| scope.spawn(move || run(lane))).collect();
        let times = threads.into_iter().map(|thread| thread.join().unwrap());
        Ok(times.collect::<Outcome<Vec<_>>>()?.into_iter().max().unwrap_or_default() / count)
    })
}

fn threads(context: &Context, cubin: &[u8]) -> Outcome {
    const ROUNDS: usize = 30;
    let mut raw = [(); 8].map(|()| Raw::new(context, cubin).unwrap());
    let mut ours = [(); 8].map(|()| Lane::new(context).unwrap());
    compare(
        "One launch, from 8 threads on 8 streams",
        ROUNDS,
        &mut [
            ("raw driver", &mut || together(&mut raw, |raw| raw.burst())),
            ("cuda-rt", &mut || together(&mut ours, |lane| lane.burst(Lane::launch))),
        ],
    )?;
    let mut lanes = raw.iter().map(|raw| &raw.operands).chain(&ours);
    lanes.try_for_each(|lane| lane.expect_launches(2 * (ROUNDS + 1) * BURST as usize))
}

fn graphs(context: &Context, cubin: &[u8]) -> Outcome {
    const KERNELS: u32 = 100;
    const REPLAYS: u32 = 10;
    const ROUNDS: usize = 100;
    let raw = Raw::new(context, cubin)?;
    let (mut template, mut executable) = Default::default();
    // SAFETY: the pointers are valid, and the stream is alive.
    unsafe {
        raw.driver.cuStreamBeginCapture_v2(raw.stream, CU_STREAM_CAPTURE_MODE_RELAXED)?;
        (0..KERNELS).try_for_each(|_| raw.launch())?;
        raw.driver.cuStreamEndCapture(raw.stream, &mut template)?;
        raw.driver.cuGraphInstantiateWithFlags(&mut executable, template, 0)?;
    }

    let [mut captured, mut built, mut plain] = [(); 3].map(|()| Lane::new(context).unwrap());
    // SAFETY: both buffers have `LEN` elements.
    let launch = |stream: &Stream, x: &DeviceSlice<u32>, y: &mut DeviceSlice<u32>| unsafe {
        axpy(stream, config(), 1, x, y, LEN as u32)
    };
    let by_capture = captured.stream.capture(|stream| {
        (0..KERNELS).try_for_each(|_| launch(stream, &captured.x, &mut captured.y))
    })?;
    let mut builder = cuda_rt::graph::GraphBuilder::new(context)?;
    for _ in 0..KERNELS {
        builder.add(&[], |stream| launch(stream, &built.x, &mut built.y))?;
    }
    let by_nodes = builder.build()?;

    let per_kernel = |work: &mut dyn FnMut() -> Outcome| {
        let start = Instant::now();
        work().map(|()| start.elapsed() / (KERNELS * REPLAYS))
    };
    let replay = |graph: &cuda_rt::graph::Graph, stream: &Stream| {
        per_kernel(&mut || {
            (0..REPLAYS).try_for_each(|_| graph.launch(stream))?;
            Ok(stream.synchronize()?)
        })
    };
    compare(
        "One kernel of a graph of 100, to completion",
        ROUNDS,
        &mut [
            ("raw driver", &mut || {
                per_kernel(&mut || {
                    // SAFETY: the graph, its buffers and the stream are alive.
                    (0..REPLAYS).try_for_each(|_| unsafe {
                        raw.driver.cuGraphLaunch(executable, raw.stream)
                    })?;
                    Ok(raw.wait()?)
                })
            }),
            ("plain launches", &mut || {
                per_kernel(&mut || {
                    (0..KERNELS * REPLAYS).try_for_each(|_| plain.launch())?;
                    Ok(plain.stream.synchronize()?)
                })
            }),
            ("cuda-rt, captured", &mut || replay(&by_capture, &captured.stream)),
            ("cuda-rt, from nodes", &mut || replay(&by_nodes, &built.stream)),
        ],
    )?;
    let lanes = [&raw.operands, &plain, &captured, &built];
    lanes
        .iter()
        .try_for_each(|lane| lane.expect_launches((ROUNDS + 1) * (KERNELS * REPLAYS) as usize))
}
