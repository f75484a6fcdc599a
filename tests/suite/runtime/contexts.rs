//! Devices and contexts.

use std::collections::HashSet;

use cuda_rt::Result;
use cuda_rt::context::{ContextOptions, CurrentContext, Limit, Waiting};
use cuda_rt::device::Version;
use cuda_rt::sim::Simulator;
use cuda_rt::sys::*;
use cuda_rt::{Context, Device, ErrorKind};

use super::{assert_fails, isolated};
use crate::support::{assert_refused, own_context};

#[test]
fn properties_agree_with_single_queries_and_print_as_a_table() -> Result<()> {
    let device = Context::auto()?.device().clone();
    let properties = device.properties()?;
    assert_eq!((properties.warp_size, properties.max_threads_per_block), (32, 1024));
    assert_eq!(properties.max_grid, [i32::MAX as u32, 65535, 65535]);
    assert_eq!(properties.multiprocessor_count, device.multiprocessor_count()?);
    let l2 = device.attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?;
    assert_eq!(properties.attributes["l2_cache_size"], l2);
    assert!(properties.attributes.len() >= 115 && properties.uuid != [0; 16]);
    let bus = format!(":{:02X}:", properties.attributes["pci_bus_id"]);
    assert!(properties.pci_bus_id.to_uppercase().contains(&bus), "{properties}");

    let table = properties.to_string();
    let row = |name| table.lines().find_map(|line| line.trim().strip_prefix(name)).map(str::trim);
    assert!(table.starts_with(&device.name()?));
    assert_eq!((row("warp_size"), row("compute_mode")), (Some("32"), Some("0 (default)")));
    assert_refused(device.attribute(100_000), &["100000"]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_is_found_by_its_place_on_the_bus() -> Result<()> {
    for device in Device::all()? {
        assert_eq!(Device::by_pci_bus_id(&device.properties()?.pci_bus_id)?, device);
    }
    assert_fails(Device::by_pci_bus_id("ffff:ff:1f.0"), ErrorKind::NoDevice, &["ffff:ff:1f.0"]);
    assert_refused(Device::by_pci_bus_id("the fast one"), &["nvidia-smi"]);
    Ok(())
}

#[test]
fn hidden_gpus_are_an_error_value() -> Result<()> {
    isolated(&[("CUDA_VISIBLE_DEVICES", "-1")], || {
        assert_fails(Device::all(), ErrorKind::NoDevice, &[]);
        assert_fails(Context::new(0), ErrorKind::NoDevice, &[]);
        Ok(())
    })
}

#[test]
fn a_failed_start_names_the_call_and_describes_the_machine() {
    let start = |code| Device::simulated(&Simulator::builder().fail_init(code).build().unwrap(), 0);
    let error = start(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH).unwrap_err();
    assert_eq!(error.function(), Some("cuInit"));
    assert_eq!(error.code_name(), Some("CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"));
    assert_fails::<()>(Err(error), ErrorKind::Driver, &["reboot", "CUDA_VISIBLE_DEVICES is"]);
    let unknown = start(4242).unwrap_err();
    assert_eq!((unknown.code(), unknown.code_name()), (Some(4242), None));
}

#[test]
fn versions_are_known_and_a_newer_feature_says_which_it_needs() -> Result<()> {
    let device = Context::auto()?.device().clone();
    let cuda_12 = Version { major: 12, minor: 0 };
    assert!(device.driver_version() >= cuda_12 && device.compiler_version()? >= cuda_12);

    let old = Device::simulated(&Simulator::builder().driver_version(12000).build().unwrap(), 0)?;
    assert_eq!(old.driver_version(), cuda_12);
    let context = old.new_context_with(ContextOptions::new().core_dumps(true));
    assert_fails(context, ErrorKind::Unsupported, &["12.1", "12.0"]);
    Ok(())
}

#[test]
fn a_context_has_the_options_that_it_was_given() -> Result<()> {
    let device = Context::auto()?.device().clone();
    let sleeping = ContextOptions::new().waiting(Waiting::Sleep);
    for options in [sleeping, sleeping.waiting(Waiting::Yield).synchronous_copies(true)] {
        assert_eq!(device.new_context_with(options)?.options()?, options);
    }
    Ok(())
}

#[test]
fn limits_can_be_read_and_raised() -> Result<()> {
    let context = own_context()?;
    for limit in [Limit::StackSize, Limit::PrintfBufferSize, Limit::HeapSize] {
        let doubled = 2 * context.limit(limit)?;
        assert!(doubled > 0 && context.set_limit(limit, doubled)? >= doubled, "{limit:?}");
    }
    assert_eq!(context.set_limit(Limit::L2FetchGranularity, 32)?, 32);
    assert!(context.limit(Limit::PendingDeviceLaunches)? > 0);
    Ok(())
}

#[test]
fn the_primary_context_takes_options_and_resets_only_when_unused() -> Result<()> {
    isolated(&[], || {
        let context = Context::auto()?;
        let device = context.device().clone();
        let driver = context.device().clone();
        let options = ContextOptions::new().waiting(Waiting::Yield);
        device.set_primary_context_options(options)?;
        assert_eq!(context.options()?, options);
        assert_refused(unsafe { device.reset_primary_context() }, &["in use"]);

        // Another library keeps the context, with memory in it.
        let driver = driver.driver();
        let mut address = 0;
        let exists = |address| unsafe { driver.cuMemGetAddressRange_v2(&mut 0, &mut 0, address) };
        unsafe { driver.cuDevicePrimaryCtxRetain(&mut CUcontext::default(), device.as_raw()) }
            .unwrap();
        context.while_current(|| unsafe { driver.cuMemAlloc_v2(&mut address, 1 << 26) })?.unwrap();
        drop(context);
        assert!(device.primary_context()?.while_current(|| exists(address + (1 << 25)))?.is_ok());
        unsafe { device.reset_primary_context()? };
        let stream = device.primary_context()?.new_stream()?;
        assert!(stream.context().while_current(|| exists(address + (1 << 25)))?.is_err());
        assert_eq!(stream.download(&stream.upload(&[4])?)?, [4]);
        Ok(())
    })
}

#[test]
fn scopes_nest_and_survive_calls_on_other_contexts_and_panics() -> Result<()> {
    let outer = own_context()?;
    let inner = own_context()?;
    let current = || outer.device().current_context().unwrap();
    let before = current();
    outer.while_current(|| {
        let inside = inner.while_current(current).unwrap();
        assert_eq!(inside, CurrentContext::Own(inner.clone()));
        inner.new_stream().unwrap().synchronize().unwrap();
        let panicking = std::panic::AssertUnwindSafe(|| inner.while_current(|| panic!("inside")));
        assert!(std::panic::catch_unwind(panicking).is_err());
        assert_eq!(current(), CurrentContext::Own(outer.clone()));
    })?;
    assert_eq!(current(), before);
    assert_eq!(std::thread::scope(|s| s.spawn(current).join().unwrap()), CurrentContext::None);
    Ok(())
}

#[test]
fn handles_compare_and_hash_by_identity() -> Result<()> {
    let shared = Context::auto()?;
    let own = own_context()?;
    let streams = [own.new_stream()?, own.new_stream()?];
    assert_eq!(HashSet::from([&streams[0], &streams[1], &streams[0].clone()]).len(), 2);
    assert_eq!(HashSet::from([shared.device(), own.device()]).len(), 1);
    assert_eq!(HashSet::from([&shared, &own, &Context::auto()?]).len(), 2);
    Ok(())
}
