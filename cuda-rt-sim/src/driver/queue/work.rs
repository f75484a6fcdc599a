//! What a stream or a graph node can be asked to do.

use std::ffi::c_void;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use cuda_rt_sys::driver::{CUresult, CUstream};

use crate::driver::Result;
use crate::driver::entry::in_callback;
use crate::driver::memory::transfer::{Fill, Transfer};
use crate::driver::module::launch::KernelLaunch;
use crate::memory::Memory;

/// How long a host function stays queued if nobody waits for its stream. It must run in the end,
/// because the host may be waiting for its effects.
const HOST_FUNCTION_PATIENCE: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub(crate) enum Work {
    /// Only orders other work.
    Nothing,
    /// Notes when the stream got here.
    Timestamp(Arc<OnceLock<Instant>>),
    /// The point from which a stream-ordered allocation may be used.
    Allocate {
        address: u64,
    },
    Free {
        address: u64,
        len: usize,
    },
    Copy(Transfer),
    Fill(Fill),
    Launch(Arc<KernelLaunch>),
    /// Skipped once the context has faulted.
    HostFunction(unsafe extern "C" fn(*mut c_void), UserData),
    /// Runs in any case, and is told the context's status.
    Callback(unsafe extern "C" fn(CUstream, CUresult, *mut c_void), CUstream, UserData),
}

#[derive(Clone, Copy)]
pub(crate) struct UserData(pub(crate) *mut c_void);

// SAFETY: it is only handed back to a function that CUDA may call on any thread.
unsafe impl Send for UserData {}

impl Work {
    /// How soon this must make its stream progress with nobody waiting, if at all.
    pub(crate) fn patience(&self) -> Option<Duration> {
        match self {
            Self::HostFunction(..) => Some(HOST_FUNCTION_PATIENCE),
            Self::Callback(..) => Some(Duration::ZERO),
            _ => None,
        }
    }

    pub(crate) fn is_pageable(&self) -> bool {
        matches!(self, Self::Copy(transfer) if transfer.to.pageable || transfer.from.pageable)
    }

    /// Runs the kinds of work that take effect as soon as they can, and tells if this is one.
    pub(crate) fn run_if_prompt(&self, memory: &Memory) -> bool {
        match self {
            Self::Nothing => {}
            Self::Timestamp(time) => _ = time.set(Instant::now()),
            Self::Free { address, .. } => _ = memory.free(*address),
            _ => return false,
        }
        true
    }

    /// Runs the kinds of work that take time, in a context whose status is `status`.
    pub(crate) fn run(&self, memory: &Memory, status: CUresult) -> Result {
        match *self {
            Self::Copy(ref transfer) => return transfer.run(memory),
            Self::Fill(ref fill) => return fill.run(memory),
            Self::Launch(ref launch) => return launch.run(memory),
            // SAFETY: whoever queued the function vouched for calling it with its data.
            Self::HostFunction(function, data) => in_callback(|| unsafe { function(data.0) }),
            Self::Callback(function, stream, data) => {
                // SAFETY: as above.
                in_callback(|| unsafe { function(stream, status, data.0) });
            }
            Self::Nothing | Self::Timestamp(_) | Self::Allocate { .. } | Self::Free { .. } => {}
        }
        Ok(())
    }
}
