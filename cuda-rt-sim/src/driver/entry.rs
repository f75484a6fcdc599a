//! The function table's way into a machine, and what every call goes through.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_uint, c_ulonglong, c_void};
use std::sync::Arc;

use cuda_rt_sys::driver::*;

use super::arguments::FromC;
use super::queue::executor::Executor;
use super::{Failure, Result, State, Wait, require};

const USABLE_BEFORE_INIT: [&str; 3] = ["cuInit", "cuDriverGetVersion", "cuGetErrorString"];

thread_local! {
    static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// Runs a function of the user's, which may not call the driver.
pub(crate) fn in_callback<T>(callback: impl FnOnce() -> T) -> T {
    IN_CALLBACK.set(true);
    let result = callback();
    IN_CALLBACK.set(false);
    result
}

pub(crate) struct EntryPoints(pub(crate) Arc<Executor>);

impl EntryPoints {
    fn call<W: Into<Wait>>(
        &self,
        function: &'static str,
        since: Option<u32>,
        body: impl FnOnce(&mut State) -> Result<W>,
    ) -> CUresult {
        let mut state = self.0.lock();
        let injected = state.calls.begin(function);
        let wait = match (state.admit(function, since), injected) {
            (Err(refusal), _) => Err(refusal),
            (Ok(()), None) => body(&mut state).map(Into::into),
            (Ok(()), Some(code)) => {
                // The caller may give up its buffers now, as it could after a real failure.
                state.schedule.hurry_pageable_copies();
                Err(Failure { code, report: "this failure was injected".into() })
            }
        };
        let (mut state, outcome) = self.0.conclude(state, wait);
        let Err(Failure { code, report }) = outcome else { return CUDA_SUCCESS };
        state.calls.failed(function, code);
        state.thread().refusal = report;
        code
    }
}

impl State {
    fn admit(&mut self, function: &'static str, since: Option<u32>) -> Result {
        let present = since.is_none_or(|version| version <= self.config.driver_version);
        require(present, CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER)?;
        if IN_CALLBACK.get() {
            let report = format!("{function} was called from a host function, which CUDA forbids");
            return Err(Failure { code: CUDA_ERROR_NOT_PERMITTED, report });
        }
        let ready = self.initialized || USABLE_BEFORE_INIT.contains(&function);
        require(ready, CUDA_ERROR_NOT_INITIALIZED)?;
        self.check_capture_modes(function)
    }
}

macro_rules! entry_points {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(since $version:literal)?;)*) => {
        /// Stands in for each function that `State` has no method of its own for.
        #[allow(dead_code)]
        trait Unsupported {$(
            fn $name(&mut self, $(_: $type),*) -> Result {
                let report = concat!("the simulator does not support ", stringify!($name)).into();
                Err(Failure { code: CUDA_ERROR_NOT_SUPPORTED, report })
            }
        )*}

        impl Unsupported for State {}

        impl DriverApi for EntryPoints {
            fn image_kind(&self) -> ImageKind {
                ImageKind::PtxWithLineInfo
            }

            fn last_fault(&self, context: CUcontext) -> Option<String> {
                let mut state = self.0.lock();
                let device = state.contexts.get(&context).map(|context| context.device);
                let fault = device.and_then(|device| state.devices[device].fault.clone());
                let report = fault.map_or_else(|| state.thread().refusal.clone(), |f| f.report);
                Some(report).filter(|report| !report.is_empty())
            }

            fn name_kernel(&self, function: CUfunction, name: &str) {
                if let Some(function) = self.0.lock().functions.get(&function) {
                    function.kernel.rename(name);
                }
            }

            fn introduce_kernel(&self, module: CUmodule, symbol: &str, facts: &dyn KernelFacts) {
                let state = self.0.lock();
                let is_profiled = state.config.kernels.profile;
                let code = state.modules.get(&module).map(|module| module.code.clone());
                // The answers may take a compile.
                drop(state);
                if let Some(kernel) = code.and_then(|code| code.kernel(symbol)) {
                    kernel.learn(facts, is_profiled);
                }
            }

            fn checks_loans(&self) -> bool {
                self.0.lock().config.kernels.is_watchful()
            }

            fn lend(&self, function: CUfunction, lending: Lending) {
                self.0.lock().thread().lending = (function, lending);
            }

            $(#[allow(unused_unsafe)]
            unsafe fn $name(&self, $($argument: $type),*) -> CUresult {
                self.call(stringify!($name), None$(.or(Some($version)))?, |state| {
                    // SAFETY: the caller has met the C function's requirements.
                    unsafe { State::$name(state, $(FromC::from_c($argument)?),*) }
                })
            })*
        }
    };
}

cuda_rt_sys::with_driver_functions!(entry_points);
