//! Runs a program on the simulator once for each of its driver calls, with that call failing.
//!
//! A program checks every result that it is given. After a failure it runs once more in the same
//! context, which shows that the failure left nothing half done.

use cuda_rt::sim::{Resource, Simulator};
use cuda_rt::sys::{CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, CUDA_ERROR_UNKNOWN, CUcontext};
use cuda_rt::{Context, Device, Result};

/// Calls that give something back. Their failure goes unreported, and that thing stays.
const RELEASES: &[&str] = &["Destroy", "Free", "Release", "Unload", "Unmap", "Unregister"];

/// Calls that destructors make too, or that the runtime can do without: binding a context, polls,
/// markers, staging memory, and the pool's threshold.
const DISPENSABLE: &[&str] = &[
    "cuCtxGetCurrent",
    "cuCtxSetCurrent",
    "cuCtxPushCurrent_v2",
    "cuCtxPopCurrent_v2",
    "cuEventCreate",
    "cuEventQuery",
    "cuEventRecord",
    "cuEventSynchronize",
    "cuStreamWaitEvent",
    "cuMemHostAlloc",
    "cuMemHostGetDevicePointer_v2",
    "cuMemPoolSetAttribute",
];

/// A machine with two devices, whose primary contexts stay so that they hide no leak.
pub fn machine() -> Simulator {
    let simulator = Simulator::builder().devices(2).build().unwrap();
    let driver = simulator.driver();
    // SAFETY: the pointer is valid for the write.
    unsafe {
        driver.cuInit(0).unwrap();
        for device in 0..2 {
            driver.cuDevicePrimaryCtxRetain(&mut CUcontext::default(), device).unwrap();
        }
    }
    simulator
}

/// Fails each call that `program` makes, and each that dropping what `prepare` gave makes.
pub fn fail_each_call<T>(prepare: fn(&Simulator) -> Result<T>, program: fn(&T) -> Result<()>) {
    fail_each_call_excusing(&[], prepare, program);
}

/// [`fail_each_call`], for a program whose destructors also make the `excused` calls.
pub fn fail_each_call_excusing<T>(
    excused: &[&str],
    prepare: fn(&Simulator) -> Result<T>,
    program: fn(&T) -> Result<()>,
) {
    let mut wrong = Vec::new();
    for nth in 1.. {
        let simulator = machine();
        let prepared = prepare(&simulator).unwrap();
        simulator.fail_call(nth, CUDA_ERROR_UNKNOWN);
        let outcome = program(&prepared);
        if let Err(error) = &outcome {
            assert_eq!(error.code(), Some(CUDA_ERROR_UNKNOWN), "call {nth}: {error}");
            program(&prepared).unwrap_or_else(|again| panic!("{again}\nafter: {error}"));
        }
        drop(prepared);

        let mut failures = simulator.failures();
        // A second run may find what the first one enabled.
        failures.retain(|failure| failure.code != CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
        let Some((injected, others)) = failures.split_first() else {
            assert_eq!(simulator.leaks(), [(Resource::Context, 2)]);
            assert!(nth > 20, "the program made only {nth} calls");
            break;
        };
        let function = injected.function;
        let mut complain = |what: String| wrong.push(format!("call {nth}, {function}: {what}"));
        let is_release = RELEASES.iter().any(|word| function.contains(word));
        let is_dispensable = DISPENSABLE.contains(&function) || excused.contains(&function);
        if outcome.is_ok() && !is_release && !is_dispensable {
            complain("no error came back".into());
        }
        if !is_release && !others.is_empty() {
            complain(format!("the driver then refused {others:?}"));
        }
        if !is_release && simulator.leaks() != [(Resource::Context, 2)] {
            complain(format!("{:?} remain", simulator.leaks()));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

pub fn context(simulator: &Simulator) -> Result<Context> {
    Device::simulated(simulator, 0)?.primary_context()
}
