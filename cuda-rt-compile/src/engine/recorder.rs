//! Collects what is compiled, for a bundle.
//!
//! Proving one kernel can take several compilations, some of which are meant to fail. A bundle
//! must answer them all, so it is made by watching the very code that will ask.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::image::Compiled;
use super::invoke::Depth;
use super::{Bundle, Program, Target};

/// Makes a [`Bundle`] of everything that is compiled or checked for its targets.
///
/// ```
/// use cuda_rt_compile::{Arch, Program, Recorder, Target, compile};
///
/// let recorder = Recorder::default();
/// let target = recorder.watch(Target::cubin(Arch::new(8, 0)));
/// compile(&Program::new("nothing", "__global__ void nothing() {}"), &target)?;
/// assert_eq!(format!("{:?}", recorder.finish()), r#"{"nothing": [sm_80]}"#);
/// # Ok::<(), cuda_rt_compile::Error>(())
/// ```
#[derive(Debug)]
pub struct Recorder(u64);

impl Default for Recorder {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let id = NEXT.fetch_add(1, Ordering::Relaxed);
        recordings().insert(id, Bundle::default());
        Self(id)
    }
}

impl Recorder {
    /// A target like this one, whose results are recorded. It is equal to no earlier target, so
    /// nothing that remembers results by their target can hide one.
    pub fn watch(&self, target: Target) -> Target {
        target.recorded_by(self.0)
    }

    /// What was recorded.
    pub fn finish(self) -> Bundle {
        recordings().remove(&self.0).unwrap_or_default()
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        recordings().remove(&self.0);
    }
}

pub(super) fn note(program: &Program, target: &Target, depth: Depth, compiled: &Compiled) {
    if let Some(id) = target.recorder()
        && let Some(bundle) = recordings().get_mut(&id)
    {
        bundle.add_image(program, depth, compiled.clone());
    }
}

fn recordings() -> MutexGuard<'static, BTreeMap<u64, Bundle>> {
    static RECORDINGS: Mutex<BTreeMap<u64, Bundle>> = Mutex::new(BTreeMap::new());
    RECORDINGS.lock().unwrap_or_else(PoisonError::into_inner)
}
