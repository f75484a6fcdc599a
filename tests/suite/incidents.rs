//! Spoilt data never reaches the host as `Ok` before its bad index is reported, no bad index is
//! lost, and work after the report succeeds.

use std::io::{BufRead, BufReader};

use cuda_rt::compile::KernelSource;
use cuda_rt::prelude::*;
use cuda_rt::sim::Simulator;
use cuda_rt::{Device, ErrorKind, Result};
use pollster::block_on;

use crate::support::{child, is_child, output_of, own_context};

/// Adds one to `source[index]`.
#[kernel(unsafe(trusted))]
fn next(source: &[u32], index: u32, out: &mut [u32]) {
    "out[0] = source[index] + 1;"
}

/// A context of its own, a stream, and a table of one element.
struct Rig {
    context: Context,
    stream: Stream,
    table: DeviceBuffer<u32>,
}

impl Rig {
    fn new() -> Result<Self> {
        let context = own_context()?;
        let stream = context.new_stream()?;
        Ok(Self { table: stream.upload(&[5])?, context, stream })
    }

    /// A buffer that is written from the table's element `index`, on `stream`.
    fn look_up(&self, stream: &Stream, index: u32) -> Result<DeviceBuffer<u32>> {
        let mut out = stream.zeros(1)?;
        next(stream, one(), &self.table, index, &mut out)?;
        Ok(out)
    }
}

fn one() -> LaunchConfig {
    LaunchConfig::new(1, 1)
}

#[track_caller]
fn assert_reports<T>(result: Result<T>, indices: &[u32]) {
    let Err(error) = result else { panic!("no error, where {indices:?} are bad") };
    assert_eq!(error.kind(), ErrorKind::BadIndex, "{error}");
    let text = error.to_string();
    let named =
        text.split(" is out of bounds").filter_map(|it| it.rsplit(' ').next()?.parse().ok());
    assert_eq!(named.collect::<Vec<u32>>(), indices, "{text}");
}

#[test]
fn the_report_names_the_line_the_block_and_the_thread() -> Result<()> {
    let line = line!() + 5;
    #[kernel(unsafe(trusted))]
    fn many(x: &[f32], y: &mut [f32]) {
        r#"
        if (blockIdx.y == 0) return;
        y[threadIdx.x] = x[threadIdx.x + 2];
        y[threadIdx.x] += x[1];
        "#
    }
    let stream = own_context()?.new_stream()?;
    many(&stream, LaunchConfig::new((1, 2), 3), &stream.zeros(4)?, &mut stream.zeros(4)?)?;
    let text = stream.synchronize().unwrap_err().to_string();
    assert!(text.contains("in block (0, 1, 0), thread (2, 0, 0)"), "{text}");
    let version = stream.context().device().compiler_version()?;
    if (version.major, version.minor) < (12, 9) {
        return Ok(());
    }
    assert!(text.contains(&format!("at {}:{line} in", file!())), "{text}");

    let header = "template <class T> __device__ T at(cuda_rt::slice<T> x) {\nreturn x[x[0] + 1]; }";
    let path = "long/".repeat(20) + "at.h";
    let source =
        format!("#include <{path}>\n__global__ void k(cuda_rt::slice<int> x) {{ at(x); }}");
    let kernel = KernelSource::new(source).header(&path, header).kernel::<(&mut [i32],)>("k")?;
    // SAFETY: the kernel only indexes its slice.
    unsafe { kernel.launch(&stream, one(), (&mut stream.zeros(1)?,))? };
    let text = stream.synchronize().unwrap_err().to_string();
    assert!(text.contains(&format!("at ...{}:2 in", &path[path.len() - 63..])), "{text}");
    Ok(())
}

#[test]
fn what_is_computed_from_spoilt_data_is_spoilt_across_dropped_streams() -> Result<()> {
    let rig = Rig::new()?;
    let mut data = rig.look_up(&rig.context.new_stream()?, 7)?;
    for _ in 0..3 {
        let helper = rig.context.new_stream()?;
        let mut computed = helper.zeros(1)?;
        next(&helper, one(), &data, 0, &mut computed)?;
        helper.synchronize()?;
        data = computed;
    }
    assert_reports(rig.stream.download(&data), &[7]);
    assert_eq!(rig.stream.download(&data)?, [3]);
    rig.context.synchronize()
}

#[test]
fn streams_that_only_copy_pass_a_bad_index_on() -> Result<()> {
    let rig = Rig::new()?;
    let mut data = rig.look_up(&rig.context.new_stream()?, 7)?;
    for _ in 0..20 {
        data = data.try_clone(&rig.context.new_stream()?)?;
    }
    assert_reports(rig.stream.download(&data), &[7]);
    Ok(())
}

#[test]
fn the_context_reports_for_a_dropped_stream_and_a_dropped_graph() -> Result<()> {
    let rig = Rig::new()?;
    rig.look_up(&rig.context.new_stream()?, 7)?;
    let graph = rig.stream.capture(|stream| rig.look_up(stream, 8).map(drop))?;
    graph.launch(&rig.context.new_stream()?)?;
    drop(graph);
    rig.stream.synchronize()?;
    assert_reports(rig.context.synchronize(), &[7, 8]);
    rig.context.synchronize()
}

#[test]
fn what_nothing_is_left_to_report_goes_to_stderr() -> Result<()> {
    let output = output_of(&[], || {
        let rig = Rig::new()?;
        rig.look_up(&rig.stream, 7).map(drop)
    })?;
    let expected = "no wait or download was left to report this: index 7";
    assert!(output.as_ref().is_none_or(|text| text.contains(expected)), "{output:?}");
    Ok(())
}

#[test]
fn each_way_to_the_host_reports_for_another_stream() -> Result<()> {
    let rig = Rig::new()?;
    let reader = rig.context.new_stream()?;
    let spoilt = |index| rig.look_up(&rig.stream, index);
    assert_reports(reader.download_into(&spoilt(1)?, &mut [0]), &[1]);
    assert_reports(block_on(reader.download_async(&spoilt(2)?)), &[2]);

    let mut pinned = rig.context.alloc_pinned(1)?;
    reader.copy(&spoilt(3)?, &mut pinned)?;
    assert_reports(pinned.read(), &[3]);
    reader.copy(&spoilt(4)?, &mut pinned)?;
    assert_reports(pinned.write(), &[4]);
    reader.copy(&spoilt(5)?, &mut pinned)?;
    assert_reports(reader.download(&pinned), &[5]);
    Ok(())
}

#[test]
fn an_event_carries_a_bad_index_past_a_variable() -> Result<()> {
    #[kernels(source = "__device__ unsigned passed;")]
    mod relay {
        #[kernel(unsafe(trusted))]
        pub fn put(table: &[u32], index: u32) {
            "passed = table[index];"
        }

        #[kernel(unsafe(trusted))]
        pub fn get(out: &mut [u32]) {
            "out[0] = passed;"
        }
    }
    let rig = Rig::new()?;
    let reader = rig.context.new_stream()?;
    let reusable = rig.context.new_event()?;
    let mut out = reader.zeros(1)?;
    for index in [1, 2] {
        relay::put(&rig.stream, one(), &rig.table, index)?;
        rig.stream.record_into(&reusable)?;
        let fixed = rig.stream.record()?;
        reader.wait(if index == 1 { &fixed } else { &reusable })?;
        relay::get(&reader, one(), &mut out)?;
        assert_reports(reader.download(&out), &[index]);
    }
    Ok(())
}

#[test]
fn each_spoilt_buffer_gets_its_own_error_in_any_order() -> Result<()> {
    let rig = Rig::new()?;
    let stream = &rig.stream;
    let [first, second] = [rig.look_up(stream, 1)?, rig.look_up(stream, 2)?];
    assert_reports(stream.download(&first), &[1]);
    assert_reports(stream.download(&second), &[2]);

    let [first, second] = [rig.look_up(stream, 3)?, rig.look_up(stream, 4)?];
    assert_reports(stream.download(&second), &[3, 4]);
    assert_reports(stream.download(&first), &[3]);
    stream.synchronize()
}

#[test]
fn a_download_of_other_data_does_not_take_the_error_from_a_buffer() -> Result<()> {
    let rig = Rig::new()?;
    let spoilt = rig.look_up(&rig.stream, 1)?;
    assert_reports(rig.stream.download(&rig.table), &[1]);
    assert_reports(rig.stream.download(&spoilt), &[1]);
    assert_eq!(rig.stream.download(&spoilt)?, [0]);

    let mut rewritten = rig.look_up(&rig.stream, 2)?;
    assert_reports(rig.stream.download(&rig.table), &[2]);
    next(&rig.stream, one(), &rig.table, 0, &mut rewritten)?;
    assert_eq!(rig.stream.download(&rewritten)?, [6]);
    Ok(())
}

#[test]
fn a_pipeline_of_guards_fails_only_where_it_should() -> Result<()> {
    const INDICES: [u32; 6] = [0, 9, 0, 0, 7, 0];
    let rig = Rig::new()?;
    let copier = rig.context.new_stream()?;
    let mut results = Vec::new();
    for index in INDICES {
        let mut host = rig.context.alloc_pinned(1)?;
        copier.copy(&rig.look_up(&rig.stream, index)?, &mut host)?;
        results.push(host);
    }
    rig.context.synchronize()?;
    for (index, host) in INDICES.into_iter().zip(results) {
        match index {
            0 => assert_eq!(*host.read()?, [6]),
            _ => assert_reports(host.read(), &[index]),
        }
    }
    rig.look_up(&rig.stream, 0)?;
    rig.stream.synchronize()
}

#[test]
fn more_bad_launches_than_a_record_holds_are_not_lost() -> Result<()> {
    let rig = Rig::new()?;
    let buffers: Vec<_> =
        (1..=40).map(|index| rig.look_up(&rig.stream, index)).collect::<Result<_>>()?;
    rig.context.synchronize()?;
    for buffer in &buffers {
        assert_eq!(rig.stream.download(buffer).unwrap_err().kind(), ErrorKind::BadIndex);
    }
    assert_eq!(rig.stream.download(&rig.look_up(&rig.stream, 0)?)?, [6]);
    Ok(())
}

#[test]
fn each_bad_replay_is_reported_and_a_later_good_one_is_not() -> Result<()> {
    #[kernel(unsafe(trusted))]
    fn gather(table: &[u32], index: &[u32], out: &mut [u32]) {
        "out[0] = table[index[0]];"
    }
    let rig = Rig::new()?;
    let mut index = rig.stream.upload(&[3])?;
    let mut out = rig.stream.zeros(1)?;
    let graph = rig.stream.capture(|stream| gather(stream, one(), &rig.table, &index, &mut out))?;
    let replay = || {
        let mut host = rig.context.alloc_pinned(1)?;
        graph.launch(&rig.context.new_stream()?)?;
        rig.stream.copy(&out, &mut host).map(|()| host)
    };
    let [first, second] = [replay()?, replay()?];
    rig.stream.synchronize()?;
    assert_reports(first.read(), &[3]);
    assert_reports(second.read(), &[3]);
    rig.stream.fill(&mut index, 0)?;
    assert_eq!(*replay()?.read()?, [5]);
    Ok(())
}

/// The first thread ends before the barrier, at which the others wait for ever.
#[kernel(unsafe(trusted))]
fn shift(x: &mut [u32]) {
    r#"
    #include <cooperative_groups.h>
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned left = x[i - 1];
    cooperative_groups::this_grid().sync();
    x[i] = left;
    "#
}

fn hang_on_simulator(budget: u64) -> Result<()> {
    let simulator = Simulator::builder().instruction_budget(budget).build().unwrap();
    let stream = Device::simulated(&simulator, 0)?.primary_context()?.new_stream()?;
    shift(&stream, LaunchConfig::new(2, 32).cooperative(), &mut stream.zeros(64)?)?;
    stream.synchronize()
}

#[test]
fn a_fault_that_follows_names_the_bad_index() {
    let error = hang_on_simulator(100_000).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Fault);
    let cause = "cause came first: index -1 is out of bounds for parameter `x` of kernel `shift`";
    assert!(error.to_string().contains(cause), "{error}");
}

#[test]
fn a_fault_of_the_device_under_test_names_it_too() -> Result<()> {
    #[kernel(unsafe(trusted))]
    fn check(x: &[u32]) {
        r#"
        __shared__ unsigned arrived;
        if (threadIdx.x == 0) arrived = 0;
        __syncthreads();
        atomicAdd(&arrived, x[threadIdx.x] + 1);
        __syncthreads();
        if (arrived != blockDim.x) __trap();
        "#
    }
    crate::support::isolated(&[], || {
        let stream = own_context()?.new_stream()?;
        check(&stream, LaunchConfig::new(1, 64), &stream.zeros(63)?)?;
        let error = stream.synchronize().unwrap_err();
        assert!(!error.context_is_usable() && error.to_string().contains("index 63"), "{error}");
        Ok(())
    })
}

#[test]
fn a_hang_that_follows_names_the_bad_index_on_stderr() -> Result<()> {
    if is_child() {
        return hang_on_simulator(u64::MAX);
    }
    let mut hanging = child().spawn().unwrap();
    let mut lines = BufReader::new(hanging.stderr.take().unwrap()).lines().map_while(|it| it.ok());
    let (sender, heard) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(lines.find(|line| line.contains("hangs"))));
    let line = heard.recv_timeout(std::time::Duration::from_secs(60));
    hanging.kill().and_then(|()| hanging.wait()).unwrap();
    assert!(line.unwrap().unwrap().contains("index -1 is out of bounds for parameter `x`"));
    Ok(())
}
