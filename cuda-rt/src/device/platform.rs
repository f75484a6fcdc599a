//! What all devices of one driver share.

use std::fmt::Display;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

use cuda_rt_sys::driver::*;
use rustc_hash::FxHashMap;

use crate::Context;
use crate::context::WeakContext;
use crate::error::{Error, ErrorKind, Result};
use crate::host_function::may_call_cuda;
use crate::order::{Directory, Ranked};
use crate::raw::out;
use crate::sync::lock;
use crate::version::Version;

/// An initialised driver: NVIDIA's, or one simulated machine's. It is one address space.
pub(crate) struct Platform {
    pub(crate) driver: Arc<Driver>,
    /// As `cuDriverGetVersion` gives it: 12040 for CUDA 12.4.
    pub(crate) version: u32,
    pub(crate) directory: Arc<Ranked<Directory>>,
    pub(crate) contexts: Mutex<FxHashMap<CUcontext, WeakContext>>,
}

impl Platform {
    /// NVIDIA's driver.
    pub(crate) fn nvidia() -> Result<Arc<Self>> {
        Self::of(Driver::load()?)
    }

    /// The one platform of `driver`.
    pub(crate) fn of(driver: Arc<Driver>) -> Result<Arc<Self>> {
        static LIVE: Mutex<Vec<Weak<Platform>>> = Mutex::new(Vec::new());
        // SAFETY: `cuInit` may be called any number of times, and the pointer is valid.
        let version =
            unsafe { driver.cuInit(0).and_then(|()| out(|v| driver.cuDriverGetVersion(v))) }
                .map_err(|error| {
                    Error::driver(&driver, "initialise the CUDA driver", error).note(diagnosis())
                })?;

        let mut live = lock(&LIVE);
        live.retain(|platform| platform.strong_count() > 0);
        let known = live.iter().filter_map(Weak::upgrade).find(|p| Arc::ptr_eq(&p.driver, &driver));
        Ok(known.unwrap_or_else(|| {
            let platform = Arc::new(Self {
                driver,
                version: version.unsigned_abs(),
                directory: Arc::default(),
                contexts: Mutex::default(),
            });
            live.push(Arc::downgrade(&platform));
            platform
        }))
    }

    /// Calls driver functions that need no context. `doing` completes the words "could not".
    pub(crate) fn call<R>(
        &self,
        doing: impl Display,
        call: impl FnOnce(&Driver) -> Result<R, DriverError>,
    ) -> Result<R> {
        let result = may_call_cuda().and_then(|()| call(&self.driver));
        result.map_err(|error| Error::driver(&self.driver, doing, error))
    }

    /// Fails unless the driver has at least `version`. `doing` completes the words "could not".
    pub(crate) fn require(&self, version: u32, doing: &str) -> Result<()> {
        if self.version >= version {
            return Ok(());
        }
        let needed = Version::decode(version);
        let found = Version::decode(self.version);
        Err(Error::new(
            ErrorKind::Unsupported,
            format_args!(
                "could not {doing}: this needs a driver for CUDA {needed} or later, and this \
                 machine's is for CUDA {found}"
            ),
        ))
    }

    /// The context with this handle, if this crate works in it.
    pub(crate) fn context(&self, raw: CUcontext) -> Option<Context> {
        lock(&self.contexts).get(&raw)?.upgrade()
    }

    /// All contexts that this crate works in.
    pub(crate) fn contexts(&self) -> Vec<Context> {
        lock(&self.contexts).values().filter_map(WeakContext::upgrade).collect()
    }

    pub(crate) fn device_count(&self) -> Result<usize> {
        // SAFETY: the pointer is valid for the write.
        let count = self.call("count the GPUs", |d| out(|n| unsafe { d.cuDeviceGetCount(n) }))?;
        Ok(count.unsigned_abs() as usize)
    }
}

/// What this process can see of the machine's GPUs, for when the driver does not start.
fn diagnosis() -> String {
    let mut facts = vec![match std::env::var_os("CUDA_VISIBLE_DEVICES") {
        Some(value) => format!("CUDA_VISIBLE_DEVICES is {value:?}."),
        None => "CUDA_VISIBLE_DEVICES is not set.".into(),
    }];
    // Under WSL the GPU is behind this file, and there is no kernel module of NVIDIA's.
    if cfg!(target_os = "linux") && !Path::new("/dev/dxg").exists() {
        facts.push(match std::fs::read_to_string("/proc/driver/nvidia/version") {
            Ok(text) => format!("The kernel module says: {}.", text.lines().next().unwrap_or("")),
            Err(_) => "NVIDIA's kernel module is not loaded.".into(),
        });
        if !Path::new("/dev/nvidiactl").exists() {
            facts.push("There is no /dev/nvidiactl: a container needs `--gpus all`.".into());
        }
    }
    facts.join(" ")
}
