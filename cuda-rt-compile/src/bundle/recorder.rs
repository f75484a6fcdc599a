//! Collects what is compiled, for a bundle.
//!
//! One kernel can need several images and checks: its module's, its own, a family's. A bundle must
//! answer them all, so it is made by watching the very code that will ask.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{Bundle, Entry, Key};
use crate::description::Contents;
use crate::engine::Depth;
use crate::{Image, Target};

/// Makes a [`Bundle`] of everything that is compiled or checked for its targets.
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

pub(crate) fn record(contents: &Contents<'_>, target: &Target, depth: Depth, image: &Image) {
    if let Some(id) = target.recorder()
        && let Some(bundle) = recordings().get_mut(&id)
    {
        let entry =
            Entry { name: contents.unit.name.into(), images: vec![image.compiled().clone()] };
        bundle.insert(Key::of(contents, depth), entry);
    }
}

fn recordings() -> MutexGuard<'static, BTreeMap<u64, Bundle>> {
    static RECORDINGS: Mutex<BTreeMap<u64, Bundle>> = Mutex::new(BTreeMap::new());
    RECORDINGS.lock().unwrap_or_else(PoisonError::into_inner)
}
