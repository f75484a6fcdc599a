//! Collects what a thread compiles, for a bundle.
//!
//! Proving one kernel can take several compilations, some of which are meant to fail. A bundle
//! must answer them all, so it is made by watching the very code that will ask.

use std::cell::RefCell;
use std::rc::Rc;

use super::image::Compiled;
use super::invoke::Depth;
use super::memo::Memo;
use super::{Bundle, Program};

struct Recording {
    bundle: Bundle,
    /// The process's own would hide what it has compiled before.
    memo: Rc<Memo>,
}

thread_local! {
    static CURRENT: RefCell<Option<Recording>> = const { RefCell::new(None) };
}

/// Runs `work`, and returns a bundle of what it compiled.
pub(super) fn record<T>(work: impl FnOnce() -> T) -> (T, Bundle) {
    /// Ends the recording even if `work` panics.
    struct Restore(Option<Recording>);

    impl Drop for Restore {
        fn drop(&mut self) {
            CURRENT.set(self.0.take());
        }
    }

    let fresh = Recording { bundle: Bundle::new(), memo: Rc::new(Memo::new()) };
    let _restore = Restore(CURRENT.replace(Some(fresh)));
    let result = work();
    (result, CURRENT.take().map(|recording| recording.bundle).unwrap_or_default())
}

/// Whether this thread is making a bundle, so that no request may be answered from memory.
pub(crate) fn is_active() -> bool {
    memo().is_some()
}

pub(super) fn memo() -> Option<Rc<Memo>> {
    CURRENT.try_with(|current| Some(current.borrow().as_ref()?.memo.clone())).ok()?
}

pub(super) fn note(program: &Program, depth: Depth, compiled: &Compiled) {
    let _ = CURRENT.try_with(|current| {
        if let Some(recording) = &mut *current.borrow_mut() {
            recording.bundle.add_image(program, depth, compiled.clone());
        }
    });
}
