//! The kernels of the `fast_kernels` example beside CuPy, Triton, PyTorch and cuBLAS.
//!
//! The peers run in a Python process, `benches/peers.py`, which maps this one's buffers. Both sides
//! so work on the same random data, and the script checks every contestant's result.

#[path = "../../examples/fast_kernels/kernels/mod.rs"]
mod fast;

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
const LEN: usize = 1 << 28;
const SQUARE: [u32; 2] = [16_384; 2];
const ROWS: [u32; 2] = [32_768, 4_096];

/// The Python process, which answers each line with a line.
struct Script {
    process: Child,
    answers: Lines<BufReader<ChildStdout>>,
    /// Triton reads its kernels' source from the file.
    _file: tempfile::NamedTempFile,
}

impl Script {
    fn start() -> Outcome<Self> {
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

    fn ask(&mut self, request: &str) -> Outcome<String> {
        let sent =
            writeln!(self.process.stdin.as_ref().ok_or("python3 has no input")?, "{request}");
        sent.and_then(|()| self.answers.next().transpose()).ok().flatten().ok_or_else(|| {
            format!("peers.py stopped at `{request}`; it needs PyTorch, Triton and CuPy").into()
        })
    }

    /// A buffer that the script knows as `name`, with elements of its type `dtype`.
    fn share<T: DeviceCopy>(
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
enum Work {
    Bytes(usize),
    Operations(usize),
}

struct Race {
    stream: Stream,
    script: RefCell<Script>,
}

impl Race {
    /// Checks and times the script's `job`, which `ours` does too.
    fn run(
        &self,
        job: &str,
        sizes: &[u32],
        work: Work,
        mut ours: impl FnMut(&Stream) -> Outcome,
    ) -> Outcome {
        let stream = &self.stream;
        let ask = |request: &str| self.script.borrow_mut().ask(request);
        let sizes: Vec<_> = sizes.iter().map(u32::to_string).collect();
        let peers = ask(&format!("prepare {job} {}", sizes.join(" ")))?;
        ours(stream)?;
        stream.synchronize()?;
        let error = ask("check")?;

        let mut our_sample = || {
            // The first run hides the host's time to queue the others.
            ours(stream)?;
            let start = stream.record_timed()?;
            (0..BURST).try_for_each(|_| ours(stream))?;
            let end = stream.record_timed()?;
            end.synchronize()?;
            Ok(end.elapsed_since(&start)? / BURST)
        };
        let their_sample = |peer| {
            move || Ok(Duration::from_secs_f64(ask(&format!("time {peer} {BURST}"))?.parse()?))
        };
        let mut theirs: Vec<_> = peers.split(' ').map(|peer| (peer, their_sample(peer))).collect();
        let mut contestants: Vec<Contestant> = vec![("cuda-rt", &mut our_sample)];
        contestants.extend(theirs.iter_mut().map(|(peer, sample)| (*peer, sample as _)));
        let title = format!("{job}, {}", sizes.join(" x "));
        let seconds = compare(&title, ROUNDS, &mut contestants)?[0].as_secs_f64();
        let rate = match work {
            Work::Bytes(bytes) => format!("{:.0} GB/s", bytes as f64 / seconds / 1e9),
            Work::Operations(count) => format!("{:.0} TFLOP/s", count as f64 / seconds / 1e12),
        };
        println!("  cuda-rt does {rate}, with a relative error of {error}");
        Ok(())
    }
}

pub fn run(context: &Context) -> Outcome {
    let mut script = Script::start()?;
    println!("\n{}", script.ask("versions")?);
    let cells = (ROWS[0] * ROWS[1]) as usize;
    let x = script.share::<f32>(context, "x", "float32", LEN)?;
    let mut y = script.share::<f32>(context, "y", "float32", LEN)?;
    let a = script.share::<bf16>(context, "a", "bfloat16", cells)?;
    let b = script.share::<bf16>(context, "b", "bfloat16", cells)?;
    let mut c = script.share::<bf16>(context, "c", "bfloat16", cells)?;
    // Declared after the buffers, so that the script ends before they are freed.
    let race = Race { stream: context.new_stream()?, script: RefCell::new(script) };

    let len = [LEN as u32];
    let weights = b.slice(..ROWS[1] as usize);
    race.run("saxpy", &len, Work::Bytes(12 * LEN), |s| fast::saxpy(s, 0.5, &x, &mut y))?;
    race.run("sum", &len, Work::Bytes(4 * LEN), |s| fast::sum(s, &x, &mut y))?;
    race.run("prefix_sum", &len, Work::Bytes(8 * LEN), |s| fast::prefix_sum(s, &x, &mut y))?;
    race.run("transpose", &SQUARE, Work::Bytes(8 * LEN), |s| {
        fast::transpose(s, &x, &mut y, SQUARE)
    })?;
    race.run("softmax", &ROWS, Work::Bytes(4 * cells), |s| fast::softmax(s, &a, &mut c, ROWS))?;
    race.run("rms_norm", &ROWS, Work::Bytes(4 * cells), |s| {
        fast::rms_norm(s, &a, &weights, &mut c, ROWS)
    })?;
    for side in [4_096, 8_192] {
        let sizes = [side as u32; 3];
        let len = side * side;
        race.run("matmul", &sizes, Work::Operations(2 * side * len), |s| {
            fast::matmul(s, &a.slice(..len), &b.slice(..len), &mut c.slice_mut(..len), sizes)
        })?;
    }
    Ok(())
}
