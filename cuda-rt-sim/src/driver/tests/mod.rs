//! The driver's semantics, tested through the function table.
//!
//! A test in `on_both!` holds for NVIDIA's driver too, and has an ignored twin that runs there.

/// Calls a driver function, and gives its result code.
macro_rules! code {
    ($rig:ident.$function:ident($($argument:expr),* $(,)?)) => {{
        #[allow(unused_unsafe, reason = "one call may be an argument of another")]
        // SAFETY: the tests pass pointers that are valid, and keep them so while work uses them.
        let outcome = unsafe { $rig.driver.$function($($argument),*) };
        outcome.map_or_else(|error| error.code, |()| CUDA_SUCCESS)
    }};
}

/// Calls a driver function that must succeed, or after `=>`, give that code.
macro_rules! call {
    ($rig:ident.$function:ident $arguments:tt) => {
        call!($rig.$function $arguments => CUDA_SUCCESS)
    };
    ($rig:ident.$function:ident $arguments:tt => $code:expr) => {
        assert_eq!(error_name(code!($rig.$function $arguments)), error_name($code))
    };
}

/// Calls a driver function whose first parameter is its result, and gives that.
macro_rules! get {
    ($rig:ident.$function:ident($($argument:expr),* $(,)?)) => {{
        let mut result = Default::default();
        call!($rig.$function(&raw mut result, $($argument),*));
        result
    }};
}

/// Makes two tests of each function: one on the simulator, one on a GPU.
macro_rules! on_both {
    ($($name:ident,)*) => {$(
        mod $name {
            use super::Rig;

            #[test]
            fn simulated() {
                super::$name(&Rig::new());
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn on_gpu() {
                Rig::with_gpu(super::$name);
            }
        }
    )*};
}

mod contexts;
mod graphs;
mod kernels;
mod memory;
mod ordering;
mod textures;

use std::ffi::{CStr, c_void};
use std::ptr::{self, null_mut};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use cuda_rt_sys::driver::*;

use crate::{Resource, Simulator, SimulatorBuilder};

/// How long a test waits for something that must happen, before it fails instead of hanging.
const PATIENCE: Duration = Duration::from_secs(30);

/// A driver with device 0's primary context current.
struct Rig {
    driver: Arc<Driver>,
    context: CUcontext,
}

impl Rig {
    fn on(driver: Arc<Driver>) -> Self {
        let mut rig = Self { driver, context: CUcontext::default() };
        call!(rig.cuInit(0));
        rig.context = get!(rig.cuDevicePrimaryCtxRetain(0));
        call!(rig.cuCtxSetCurrent(rig.context));
        rig
    }

    fn new() -> Self {
        Self::built(Simulator::builder().seed(0)).0
    }

    fn built(builder: SimulatorBuilder) -> (Self, Simulator) {
        let simulator = builder.build().unwrap();
        (Self::on(simulator.driver()), simulator)
    }

    /// The tests share one context on a GPU, so they take turns.
    fn with_gpu(test: fn(&Self)) {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        test(&Self::on(Driver::load().unwrap()));
    }

    fn stream(&self) -> CUstream {
        get!(self.cuStreamCreate(CU_STREAM_NON_BLOCKING))
    }

    fn event_on(&self, stream: CUstream) -> CUevent {
        let event = get!(self.cuEventCreate(0));
        call!(self.cuEventRecord(event, stream));
        event
    }

    /// Device memory that holds `words`.
    fn upload(&self, words: &[u32]) -> CUdeviceptr {
        let address = get!(self.cuMemAlloc_v2(size_of_val(words)));
        call!(self.cuMemcpyHtoD_v2(address, words.as_ptr().cast(), size_of_val(words)));
        call!(self.cuStreamSynchronize(CU_STREAM_LEGACY));
        address
    }

    /// Reads device memory after the work of `stream`.
    fn read<const N: usize>(&self, address: CUdeviceptr, stream: CUstream) -> [u32; N] {
        let mut words = [0; N];
        call!(self.cuMemcpyDtoHAsync_v2(words.as_mut_ptr().cast(), address, 4 * N, stream));
        call!(self.cuStreamSynchronize(stream));
        words
    }

    fn host_function<F: FnOnce() + Send + 'static>(&self, stream: CUstream, function: F) {
        unsafe extern "C" fn run<F: FnOnce()>(data: *mut c_void) {
            // SAFETY: it is the box made below, and a host function runs once.
            let function = unsafe { Box::from_raw(data.cast::<F>()) };
            function();
        }
        let data = Box::into_raw(Box::new(function));
        call!(self.cuLaunchHostFunc(stream, Some(run::<F>), data.cast()));
    }

    /// Holds a stream back until the result is dropped.
    fn gate(&self, stream: CUstream) -> Sender<()> {
        let (key, lock) = channel();
        self.host_function(stream, move || _ = lock.recv_timeout(PATIENCE));
        key
    }

    fn function(&self, ptx: &CStr, name: &CStr) -> CUfunction {
        let module = get!(self.cuModuleLoadData(ptx.as_ptr().cast()));
        get!(self.cuModuleGetFunction(module, name.as_ptr()))
    }

    /// Launches one block of a kernel whose parameters are no wider than 64 bits.
    fn launch(&self, kernel: CUfunction, threads: u32, stream: CUstream, values: &[u64]) -> u32 {
        let mut pointers: Vec<_> = values.iter().map(|v| ptr::from_ref(v) as *mut c_void).collect();
        let arguments = pointers.as_mut_ptr();
        code!(self.cuLaunchKernel(kernel, 1, 1, 1, threads, 1, 1, 0, stream, arguments, null_mut()))
    }

    fn report(&self) -> String {
        self.driver.last_fault(self.context).unwrap_or_default()
    }
}

fn device_location(id: CUdevice) -> CUmemLocation {
    CUmemLocation { r#type: CU_MEM_LOCATION_TYPE_DEVICE, id }
}
