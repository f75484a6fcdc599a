//! What tests of every topic use.

use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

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

/// Checks that a call was refused as bad input, in a message that has all of `words`.
#[track_caller]
pub fn assert_refused<T>(result: Result<T>, words: &[&str]) {
    let Err(error) = result else { panic!("no error, where one should say {words:?}") };
    assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{words:?} in: {error}");
}

/// Holds back a stream's later work until it is opened or dropped.
///
/// Use it in an [`own_context`]: some driver calls wait for a whole context.
pub struct Gate {
    _opens_on_drop: Sender<()>,
}

impl Gate {
    pub fn close(stream: &Stream) -> Result<Self> {
        let (sender, opened) = channel();
        // The time-out turns a deadlock into a failed test.
        stream.run_on_host(move || _ = opened.recv_timeout(Duration::from_secs(20)))?;
        Ok(Self { _opens_on_drop: sender })
    }

    /// Whether `stream` stays busy however often it is asked, as it must if it waits for the gate.
    pub fn holds(&self, stream: &Stream) -> Result<bool> {
        (0..5000).try_fold(true, |held, _| Ok(held && !stream.is_idle()?))
    }

    pub fn open(self) {}
}
