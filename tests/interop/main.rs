//! The integrations. A test that needs the real other side is ignored.

mod cudarc;
mod dlpack;
mod host_data;
mod nccl;
#[cfg(target_os = "linux")]
mod nvtx;
mod ranks;
#[path = "../suite/support.rs"]
#[allow(dead_code)]
mod support;
#[path = "../suite/sweep.rs"]
#[allow(dead_code)]
mod sweep;
