//! What tests of every topic use.

use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use cuda_rt::prelude::*;
use cuda_rt::{ErrorKind, Result};

/// A new stream on the device under test.
pub fn stream() -> Result<Stream> {
    Context::auto()?.new_stream()
}

/// A context on the device under test that no other test uses.
pub fn own_context() -> Result<Context> {
    Context::auto()?.device().new_context()
}

/// Likewise, but on a simulated Hopper if the device under test is older than that.
pub fn hopper_context() -> Result<Context> {
    let own = own_context()?;
    if own.device().compute_capability()? >= (9, 0) {
        return Ok(own);
    }
    let simulator = cuda_rt::sim::Simulator::builder().architecture("sm_90a").build().unwrap();
    cuda_rt::Device::simulated(&simulator, 0)?.new_context()
}

/// Checks that a call was refused as bad input, in a message that has all of `words`.
#[track_caller]
pub fn assert_refused<T>(result: Result<T>, words: &[&str]) {
    let Err(error) = result else { panic!("no error, where one should say {words:?}") };
    assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{words:?} in: {error}");
}

const IN_CHILD: &str = "CUDA_RT_TEST_CHILD";

/// Whether this process was started by [`child`].
pub fn is_child() -> bool {
    std::env::var_os(IN_CHILD).is_some()
}

/// The command that runs the calling test again, in a process for which [`is_child`] holds.
pub fn child() -> Command {
    let thread = std::thread::current();
    let test = thread.name().expect("the harness names a thread after its test");
    let mut command = Command::new(std::env::current_exe().expect("the test binary"));
    command.args(["--exact", test, "--include-ignored", "--nocapture"]).env(IN_CHILD, "1");
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Checks that a [`child`] passes and exits cleanly, and gives all that it wrote.
#[track_caller]
pub fn expect_pass(child: std::io::Result<Child>) -> String {
    let output = child.and_then(Child::wait_with_output).expect("a child process");
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("1 passed"), "{}: {text}", output.status);
    text
}

/// Runs `body` in a process of its own, and gives what that wrote. In that process it gives `None`.
pub fn output_of(
    variables: &[(&str, &str)],
    body: impl FnOnce() -> Result<()>,
) -> Result<Option<String>> {
    if is_child() {
        return body().map(|()| None);
    }
    Ok(Some(expect_pass(child().envs(variables.iter().copied()).spawn())))
}

/// Runs the body of a test in a process of its own, which it may ruin or hook.
pub fn isolated(variables: &[(&str, &str)], body: impl FnOnce() -> Result<()>) -> Result<()> {
    output_of(variables, body).map(drop)
}

/// Whether `scripts/run-on-gpu` runs this under compute-sanitizer. That tool makes calls wait which
/// otherwise do not: destroying a busy stream, and waiting for a kernel while another stream is busy.
fn is_sanitized() -> bool {
    std::env::var_os("CUDA_RT_TEST_SANITIZED").is_some()
}

/// Holds back a stream's later work until it is opened or dropped.
///
/// Use it in an [`own_context`]: some driver calls wait for a whole context.
pub struct Gate {
    _opens_on_drop: Sender<()>,
    gives_up: Instant,
}

impl Gate {
    pub fn close(stream: &Stream) -> Result<Self> {
        let (sender, opened) = channel();
        // The time-out turns a deadlock into a failed test.
        let patience = Duration::from_secs(if is_sanitized() { 4 } else { 20 });
        let gives_up = Instant::now() + patience;
        stream.run_on_host(move || _ = opened.recv_timeout(patience))?;
        Ok(Self { _opens_on_drop: sender, gives_up })
    }

    /// Whether `stream` stays busy however often it is asked, as it must if it waits for the gate.
    ///
    /// Where the sanitizer has sat the gate out, the test goes on to its results unasked.
    pub fn holds(&self, stream: &Stream) -> Result<bool> {
        let poll = |held: bool, _| stream.is_idle().map(|idle| held && !idle);
        Ok((0..5000).try_fold(true, poll)? || self.was_sat_out())
    }

    /// Whether a call has blocked until the gate timed out, which only the sanitizer may cause.
    pub fn was_sat_out(&self) -> bool {
        let timed_out = Instant::now() >= self.gives_up;
        assert!(!timed_out || is_sanitized(), "a call blocked until the gate timed out");
        timed_out
    }

    pub fn open(self) {}
}
