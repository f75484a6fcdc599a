//! Choosing between a GPU and the simulator.

use std::sync::Mutex;

use super::Context;
use crate::device::Device;
use crate::error::{Error, ErrorKind, Result};
use crate::sync::lock;

const VARIABLE: &str = "CUDA_RT_DEVICE";

impl Context {
    /// The context that the environment asks for, or else the best there is.
    ///
    /// `CUDA_RT_DEVICE` may be a GPU's number or `sim`. Without it this is GPU 0 or, where the
    /// machine has no driver or no GPU, the simulator, which is announced on stderr. A broken
    /// driver is an error. Repeated calls give the same context, for as long as it is in use.
    pub fn auto() -> Result<Self> {
        static CHOSEN: Mutex<Option<Device>> = Mutex::new(None);
        let mut chosen = lock(&CHOSEN);
        let device = match &*chosen {
            Some(device) => device.clone(),
            None => chosen.insert(choose()?).clone(),
        };
        drop(chosen);
        device.primary_context()
    }
}

fn choose() -> Result<Device> {
    let setting = std::env::var_os(VARIABLE).unwrap_or_default();
    match setting.to_string_lossy().trim() {
        "" => Device::new(0).or_else(fall_back),
        name if name.eq_ignore_ascii_case("sim") => simulated_device(),
        number => match number.parse() {
            Ok(ordinal) => Device::new(ordinal).map_err(|error| {
                error
                    .note(format_args!("{VARIABLE}={number} asked for it; `sim` is the simulator."))
            }),
            Err(_) => Err(Error::invalid(format_args!(
                "{VARIABLE} is `{number}`: set it to `sim` or a GPU's number"
            ))),
        },
    }
}

fn fall_back(error: Error) -> Result<Device> {
    if error.kind() != ErrorKind::NoDevice || cfg!(not(feature = "sim")) {
        return Err(error);
    }
    let device = simulated_device()?;

    // Unlike `eprintln!`, this is not swallowed by the test harness, and cannot panic.
    let line = format!(
        "cuda-rt: no GPU found, so kernels run on the simulator ({VARIABLE}=sim hides this)\n"
    );
    let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
    Ok(device)
}

#[cfg(not(feature = "sim"))]
fn simulated_device() -> Result<Device> {
    let message = "this program was built without the simulator: turn on cuda-rt's `sim` feature";
    Err(Error::new(ErrorKind::Unsupported, message))
}

#[cfg(feature = "sim")]
fn simulated_device() -> Result<Device> {
    Device::simulated(&cuda_rt_sim::Simulator::builder().build().map_err(Error::invalid)?, 0)
}

#[cfg(feature = "sim")]
impl Context {
    /// A context on a fresh simulated device, which shares nothing with any other.
    pub fn simulated() -> Result<Self> {
        simulated_device()?.primary_context()
    }
}

#[cfg(feature = "sim")]
impl Device {
    /// Device number `ordinal` of a simulated machine with settings of your own.
    pub fn simulated(simulator: &cuda_rt_sim::Simulator, ordinal: usize) -> Result<Self> {
        Self::from_platform(crate::device::Platform::of(simulator.driver())?, ordinal)
    }
}
