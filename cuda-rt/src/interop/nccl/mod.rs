//! Collectives and messages between GPUs, through NCCL, which is loaded on first use.
//!
//! Each rank has a [`Communicator`]. Its methods describe an [`Operation`], which is issued alone
//! or in a [`group`], and is ordered like any other use of its buffers. A graph can capture it.
//!
//! ```no_run
//! # use cuda_rt::prelude::*;
//! use cuda_rt::interop::nccl::{Communicator, Rank, Reduction, UniqueId};
//!
//! let rank = Rank::from_environment()?;
//! let timeout = std::time::Duration::from_secs(60);
//! let context = Context::new(rank.local)?;
//! let id = UniqueId::exchange("127.0.0.1:29600", rank, timeout)?;
//! let communicator = Communicator::new(&context, id, rank, timeout)?;
//!
//! let stream = context.new_stream()?;
//! let mut ones = stream.upload(&[1.0_f32; 4])?;
//! communicator.all_reduce_in_place(&stream, &mut ones, Reduction::Sum).issue()?;
//! assert_eq!(stream.download(&ones)?, [rank.count as f32; 4]);
//! # Ok::<(), cuda_rt::Error>(())
//! ```

mod collectives;
mod communicator;
mod link;
mod membership;
mod neighbours;
mod operation;
mod rank;
mod rendezvous;

use std::ffi::{CStr, c_char};
use std::fmt::Display;

pub use collectives::{Element, Reduction};
pub use communicator::Communicator;
use cuda_rt_sys::nccl::{Nccl, ncclComm_t, ncclInProgress, ncclResult_t, ncclSuccess};
pub use operation::{Operation, group};
pub use rank::Rank;
pub use rendezvous::UniqueId;

use crate::error::{Error, ErrorKind, Result};

fn library() -> Result<&'static Nccl> {
    Nccl::load().map_err(|error| Error::new(ErrorKind::NotFound, error))
}

/// `doing` completes the words "could not".
fn failure(doing: impl Display, reason: impl Display) -> Error {
    Error::new(ErrorKind::Communication, format_args!("could not {doing}: {reason}"))
}

/// Whether a call has finished, or else NCCL's words for why it failed.
fn has_finished(nccl: &Nccl, status: ncclResult_t) -> Result<bool, String> {
    if status == ncclSuccess || status == ncclInProgress {
        return Ok(status == ncclSuccess);
    }
    // SAFETY: both functions return a C string that is never freed. The second ignores its argument.
    let (class, detail) = unsafe {
        let text = |text: *const c_char| CStr::from_ptr(text).to_string_lossy();
        let none = ncclComm_t(std::ptr::null_mut());
        (text((nccl.ncclGetErrorString)(status)), text((nccl.ncclGetLastError)(none)))
    };
    Err(format!("NCCL reports: {class}\n{detail}").trim_end().to_owned())
}
