//! Ranges, marks and names that NVIDIA's profilers show.
//!
//! Without a profiler each call is one test of a flag, and its text is never formatted.
//!
//! ```
//! # use cuda_rt::prelude::*;
//! use cuda_rt::interop::nvtx;
//!
//! let stream = Context::auto()?.new_stream()?;
//! stream.set_name("uploads");
//! for step in 0..3 {
//!     let _range = nvtx::range(format_args!("step {step}"));
//!     stream.upload(&[step])?;
//! }
//! # Ok::<(), cuda_rt::Error>(())
//! ```

use std::ffi::CString;
use std::fmt::Display;
use std::marker::PhantomData;

use cuda_rt_sys::driver::ImageKind;
use cuda_rt_sys::nvtx::Profiler;

use crate::Stream;

/// A named span of this thread's time, which ends when it is dropped. See [`range`].
#[derive(Debug)]
#[must_use = "the range ends when this is dropped"]
pub struct Range {
    profiler: Option<Profiler>,
    /// Each thread has its own stack of ranges.
    stays_on_its_thread: PhantomData<*const ()>,
}

/// Starts a range. Ranges nest, and a profiler ties them to the work that is issued in them.
pub fn range(name: impl Display) -> Range {
    let profiler = Profiler::attached().inspect(|profiler| profiler.push_range(&c_text(&name)));
    Range { profiler, stays_on_its_thread: PhantomData }
}

impl Drop for Range {
    fn drop(&mut self) {
        if let Some(profiler) = self.profiler {
            profiler.pop_range();
        }
    }
}

/// Notes a moment on this thread's time line.
pub fn mark(text: impl Display) {
    if let Some(profiler) = Profiler::attached() {
        profiler.mark(&c_text(&text));
    }
}

impl Stream {
    /// Names the stream in profiles. A profiler sees no simulated stream.
    pub fn set_name(&self, name: impl Display) {
        let is_real = self.context().device().driver().image_kind() == ImageKind::Cubin;
        if let Some(profiler) = Profiler::attached().filter(|_| is_real) {
            // SAFETY: the stream is alive and NVIDIA's. A default stream needs its context current.
            let set = || unsafe { profiler.name_stream(self.raw(), &c_text(&name)) };
            // A ruined context has no more work to profile.
            let _ = self.context().while_current(set);
        }
    }
}

fn c_text(text: &dyn Display) -> CString {
    CString::new(text.to_string().replace('\0', "\u{fffd}")).unwrap_or_default()
}
