//! Letting one device's kernels use another's memory.

use std::sync::Arc;

use cuda_rt_sys::driver::*;

use crate::error::{Error, Result};
use crate::raw::out;
use crate::{Context, Device};

/// What one device can do with another's memory. See [`Device::peer_link`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PeerLink {
    /// The driver's rank for the link's speed, to compare it with others.
    pub rank: i32,
    /// Whether atomic operations work across it.
    pub atomics: bool,
    /// Whether arrays can be used across it.
    pub arrays: bool,
}

impl Device {
    /// The link over which this device's kernels can use `peer`'s memory. `None` if they cannot,
    /// or if `peer` is this device.
    #[doc(alias("cuDeviceCanAccessPeer", "cuDeviceGetP2PAttribute"))]
    pub fn peer_link(&self, peer: &Device) -> Result<Option<PeerLink>> {
        if self == peer || !Arc::ptr_eq(&self.platform, &peer.platform) {
            return Ok(None);
        }
        // SAFETY: the pointers are valid for the write.
        self.platform.call("describe the link between two devices", |d| unsafe {
            if out(|can| d.cuDeviceCanAccessPeer(can, self.raw, peer.raw))? == 0 {
                return Ok(None);
            }
            let get =
                |name| out(|value| d.cuDeviceGetP2PAttribute(value, name, self.raw, peer.raw));
            Ok(Some(PeerLink {
                rank: get(CU_DEVICE_P2P_ATTRIBUTE_PERFORMANCE_RANK)?,
                atomics: get(CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED)? != 0,
                arrays: get(CU_DEVICE_P2P_ATTRIBUTE_CUDA_ARRAY_ACCESS_SUPPORTED)? != 0,
            }))
        })
    }
}

impl Context {
    /// Lets this context's kernels and graphs use `peer`'s buffers, under the usual ordering.
    /// It holds in one direction. Enabling it again, or for the context itself, does nothing.
    ///
    /// [`Stream::copy`](crate::Stream::copy) works without it.
    #[doc(alias("cuCtxEnablePeerAccess", "cuMemPoolSetAccess"))]
    pub fn enable_peer_access(&self, peer: &Context) -> Result<()> {
        if self == peer {
            return Ok(());
        }
        let from = self.device().ordinal();
        let to = peer.device().ordinal();
        let doing = format_args!("give a context on GPU {from} access to one on GPU {to}");
        if !Arc::ptr_eq(self.platform(), peer.platform()) {
            let reason = "a simulated machine shares no memory with another machine";
            return Err(Error::invalid(format_args!("could not {doing}: {reason}")));
        }
        self.call(doing, |d| {
            // SAFETY: both contexts are alive.
            match unsafe { d.cuCtxEnablePeerAccess(peer.raw_context().raw, 0) } {
                Err(error) if error.code != CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED => Err(error),
                _ => peer.allocator().open_to(self.device().raw),
            }
        })
        .map_err(|error| error.note("`Stream::copy` moves data between contexts without it."))?;
        let mut directory = self.directory().lock();
        directory.add_peer(self.raw_context().id, self.device().raw, peer.raw_context().id);
        Ok(())
    }

    /// Takes back [`Context::enable_peer_access`], if it was called, after waiting for this
    /// context's work.
    #[doc(alias = "cuCtxDisablePeerAccess")]
    pub fn disable_peer_access(&self, peer: &Context) -> Result<()> {
        if !self.directory().lock().remove_peer(self.raw_context().id, peer.raw_context().id) {
            return Ok(());
        }
        self.call("take back peer access", |d| {
            self.reaper().wait_for_all()?;
            // SAFETY: both contexts are alive, and no work relies on the access any more.
            match unsafe { d.cuCtxDisablePeerAccess(peer.raw_context().raw) } {
                Err(error) if error.code != CUDA_ERROR_PEER_ACCESS_NOT_ENABLED => Err(error),
                _ => Ok(()),
            }
        })
    }
}
