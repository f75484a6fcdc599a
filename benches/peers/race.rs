//! Kernels beside those of peers that run in a Python process, `benches/peers.py`.
//!
//! That maps this one's buffers. Both sides so work on the same random data, and the script checks
//! every contestant's result.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use cuda_rt::prelude::*;

use crate::Outcome;
use crate::measure::{Contestant, compare};

const ROUNDS: usize = 31;
/// The runs between the two events of a sample.
const BURST: u32 = 10;
const BURST_OF_CALLS: u32 = 200;

/// The Python process, which answers each line with a line.
pub struct Script {
    process: Child,
    answers: Lines<BufReader<ChildStdout>>,
    /// Triton reads its kernels' source from the file.
    _file: tempfile::NamedTempFile,
}

impl Script {
    pub fn start() -> Outcome<Self> {
        let mut file = tempfile::Builder::new().prefix("peers").suffix(".py").tempfile()?;
        file.write_all(include_bytes!("../peers.py"))?;
        let mut process = Command::new("python3")
            .arg(file.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(|error| format!("could not start python3 for the peers' kernels: {error}"))?;
        let answers = BufReader::new(process.stdout.take().ok_or("python3 has no output")?).lines();
        Ok(Self { process, answers, _file: file })
    }

    pub fn ask(&mut self, request: &str) -> Outcome<String> {
        let sent =
            writeln!(self.process.stdin.as_ref().ok_or("python3 has no input")?, "{request}");
        sent.and_then(|()| self.answers.next().transpose()).ok().flatten().ok_or_else(|| {
            format!("peers.py stopped at `{request}`; it needs PyTorch, Triton and CuPy").into()
        })
    }

    /// A buffer that the script knows as `name`, with elements of its type `dtype`.
    pub fn share<T: DeviceCopy>(
        &mut self,
        context: &Context,
        name: &str,
        dtype: &str,
        len: usize,
    ) -> Outcome<DeviceBuffer<T>> {
        let (buffer, handle) = context.alloc_ipc(len)?;
        let hex = handle.as_raw().reserved.map(|byte| format!("{byte:02x}")).concat();
        self.ask(&format!("share {name} {dtype} {len} {hex}"))?;
        Ok(buffer)
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        // This closes its input, which ends it.
        let _ = self.process.wait();
    }
}

/// What a job's speed is counted in.
pub enum Work {
    Bytes(usize),
    Operations(usize),
    /// So little that the time is the call's.
    Call,
}

pub struct Race {
    stream: Stream,
    script: RefCell<Script>,
}

impl Race {
    pub fn new(context: &Context, script: Script) -> Outcome<Self> {
        Ok(Self { stream: context.new_stream()?, script: RefCell::new(script) })
    }

    /// Checks and times the script's `job`, which `ours` does too. Gives the first peer's time over ours.
    pub fn run(
        &self,
        job: &str,
        sizes: &[u32],
        work: Work,
        mut ours: impl FnMut(&Stream) -> Outcome,
    ) -> Outcome<f64> {
        let stream = &self.stream;
        let ask = |request: &str| self.script.borrow_mut().ask(request);
        let sizes: Vec<_> = sizes.iter().map(u32::to_string).collect();
        let peers = ask(&format!("prepare {job} {}", sizes.join(" ")))?;
        ours(stream)?;
        stream.synchronize()?;
        let error = ask("check")?;

        let burst = if matches!(work, Work::Call) { BURST_OF_CALLS } else { BURST };
        let mut our_sample = || {
            // The first run hides the host's time to queue the others.
            ours(stream)?;
            let start = stream.record_timed()?;
            (0..burst).try_for_each(|_| ours(stream))?;
            let end = stream.record_timed()?;
            end.synchronize()?;
            Ok(end.elapsed_since(&start)? / burst)
        };
        let their_sample = |peer| {
            move || Ok(Duration::from_secs_f64(ask(&format!("time {peer} {burst}"))?.parse()?))
        };
        let mut theirs: Vec<_> = peers.split(' ').map(|peer| (peer, their_sample(peer))).collect();
        let mut contestants: Vec<Contestant> = vec![("cuda-rt", &mut our_sample)];
        contestants.extend(theirs.iter_mut().map(|(peer, sample)| (*peer, sample as _)));
        let title = format!("{job}, {}", sizes.join(" x "));
        let times = compare(&title, ROUNDS, &mut contestants)?;
        let seconds = times[0].as_secs_f64();
        let rate = match work {
            Work::Bytes(bytes) => format!("{:.0} GB/s", bytes as f64 / seconds / 1e9),
            Work::Operations(count) => format!("{:.0} TFLOP/s", count as f64 / seconds / 1e12),
            Work::Call => format!("{:.0} calls/s", 1.0 / seconds),
        };
        println!("  cuda-rt does {rate}, with a relative error of {error}");
        Ok(times[1].as_secs_f64() / seconds)
    }
}
