//! Safe code that tries to break the runtime's promises. What must not compile is in `tests/build`.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use cuda_rt::interop::Ownership;
use cuda_rt::prelude::*;
use cuda_rt::sim::{Resource, Simulator};
use cuda_rt::sys::{CUDA_ERROR_NOT_PERMITTED, CUDA_ERROR_OUT_OF_MEMORY, CUDA_ERROR_UNKNOWN};
use cuda_rt::{Device, DeviceView, DeviceViewMut, KernelArg, Result};

use crate::support::{Gate, assert_refused, isolated, own_context, stream};

#[kernels(source = "__device__ unsigned slot;")]
mod table {
    #[kernel(unsafe(trusted))]
    pub fn store(data: &mut [u32], value: u32) {
        "data.data()[slot % data.size()] = value;"
    }
}

/// Panics when it is dropped. If it has elements, so does the payload of that panic.
struct Bomb(Vec<u32>);

impl Drop for Bomb {
    fn drop(&mut self) {
        match self.0[..] {
            [] => std::panic::resume_unwind(Box::new("a bomb")),
            _ => std::panic::resume_unwind(Box::new(Bomb(Vec::new()))),
        }
    }
}

impl AsMut<[u32]> for Bomb {
    fn as_mut(&mut self) -> &mut [u32] {
        &mut self.0
    }
}

/// Memory that counts as a reference to its witness until it is dropped.
struct Watched {
    elements: Vec<u32>,
    _witness: Arc<()>,
}

impl AsMut<[u32]> for Watched {
    fn as_mut(&mut self) -> &mut [u32] {
        &mut self.elements
    }
}

#[test]
fn only_the_runtimes_own_types_are_dereferenced_for_a_kernel() {
    /// It could show a launch one buffer to order, and another to write.
    struct Fickle(DeviceBuffer<u32>);
    impl Deref for Fickle {
        type Target = DeviceSlice<u32>;
        fn deref(&self) -> &DeviceSlice<u32> {
            &self.0
        }
    }
    impl DerefMut for Fickle {
        fn deref_mut(&mut self) -> &mut DeviceSlice<u32> {
            &mut self.0
        }
    }

    // The inherent constant wins over the trait's where its bound holds.
    struct Probe<A>(A);
    impl<A: KernelArg<&'static mut [u32]>> Probe<A> {
        const WRITABLE: bool = true;
    }
    trait Otherwise {
        const WRITABLE: bool = false;
    }
    impl<A> Otherwise for Probe<A> {}

    let writable = [
        Probe::<&mut DeviceBuffer<u32>>::WRITABLE,
        Probe::<&mut DeviceViewMut<'_, u32>>::WRITABLE,
        Probe::<&mut DeviceView<'_, u32>>::WRITABLE,
        Probe::<&DeviceBuffer<u32>>::WRITABLE,
        Probe::<&mut Fickle>::WRITABLE,
    ];
    assert_eq!(writable, [true, true, false, false, false]);
}

#[test]
fn a_panic_in_one_owners_destructor_frees_no_other_early() -> Result<()> {
    // Unpinning may wait for a whole GPU, and so for the gate.
    let context = Context::simulated()?;
    let stream = context.new_stream()?;
    let witness = Arc::new(());
    let bomb = context.register(Bomb(vec![0]))?;
    let mut busy = context.register(Watched { elements: vec![0], _witness: witness.clone() })?;
    let ballast = context.alloc_growable::<u8>(1 << 30)?;
    let gate = Gate::close(&stream)?;
    stream.fill(&mut busy, 1)?;
    drop((bomb, busy, ballast));

    // So much has been dropped that this stops to release what it can.
    context.alloc_pinned::<u8>(1)?;
    assert_eq!(Arc::strong_count(&witness), 2);
    gate.open();
    stream.synchronize()?;
    assert_eq!(Arc::strong_count(&witness), 1);
    Ok(())
}

#[test]
fn a_destructors_panic_never_unwinds_through_the_runtime() -> Result<()> {
    let stream = stream()?;
    let bomb = Bomb(vec![0]);
    let graph =
        stream.capture(|stream| stream.run_on_host_repeatable(move || assert_eq!(bomb.0, [0])));
    graph?.launch(&stream)?;
    let data = stream.upload(&[3_u32])?;
    let owner = Ownership::KeptBy(Arc::new(Bomb(vec![0])));
    // SAFETY: the memory is this crate's own, which the adoption keeps.
    drop(unsafe { stream.adopt_memory(data.ptr(), 1, owner)? });
    stream.synchronize()?;
    assert_eq!(stream.download(&data)?, [3]);
    Ok(())
}

#[test]
fn a_default_stream_stays_in_its_context_when_it_waits_for_another() -> Result<()> {
    let here = own_context()?;
    let there = own_context()?;
    let default = here.default_stream()?;
    let producer = there.new_stream()?;
    let mut source = producer.zeros::<u32>(1)?;
    let mut target = default.zeros::<u32>(1)?;
    default.synchronize()?;
    let gate = Gate::close(&producer)?;
    producer.fill(&mut source, 5)?;
    default.copy(&source, &mut target)?;
    assert!(gate.holds(&default)?);
    gate.open();
    assert_eq!(default.download(&target)?, [5]);
    Ok(())
}

#[test]
fn a_copy_is_done_with_borrowed_memory_even_if_its_wait_fails() -> Result<()> {
    let simulator = Simulator::builder().build().unwrap();
    let stream = Device::simulated(&simulator, 0)?.primary_context()?.new_stream()?;
    let mut data = stream.alloc(1)?;
    let mut host = [0_u32];
    stream.fill(&mut data, 7)?;
    // With no staging memory, the device writes straight to the caller's.
    simulator.fail_function("cuMemHostAlloc", CUDA_ERROR_OUT_OF_MEMORY);
    simulator.fail_function("cuStreamSynchronize", CUDA_ERROR_UNKNOWN);
    let error = stream.download_into(&data, &mut host).unwrap_err();
    assert_eq!((error.code(), host), (Some(CUDA_ERROR_UNKNOWN), [7]));
    Ok(())
}

#[test]
fn a_host_closure_gets_no_guard_even_on_idle_memory() -> Result<()> {
    let stream = stream()?;
    let (sender, codes) = mpsc::channel();
    let pinned = stream.context().alloc_pinned::<u32>(1)?;
    stream.run_on_host(move || sender.send(pinned.read().err().and_then(|e| e.code())).unwrap())?;
    assert_eq!(codes.recv(), Ok(Some(CUDA_ERROR_NOT_PERMITTED)));
    Ok(())
}

#[test]
fn the_variables_of_a_trusted_kernel_take_no_untyped_bytes() -> Result<()> {
    let stream = stream()?;
    let module = table::store_handle().load(stream.context())?.module();
    assert_refused(module.variable::<[u8; 4]>("slot"), &["`slot`", "handle"]);
    assert_eq!(table::store_handle().variable::<u32>("slot").read(&stream)?, 0);
    Ok(())
}

#[test]
fn thread_locals_may_use_and_drop_anything_as_their_thread_ends() -> Result<()> {
    struct Parting(Stream, DeviceBuffer<u32>, mpsc::Sender<Result<Vec<u32>>>);
    impl Drop for Parting {
        fn drop(&mut self) {
            let Self(stream, data, sender) = self;
            let graph = stream.capture(|main| table::store(main, LaunchConfig::new(1, 1), data, 6));
            let launched = graph.and_then(|graph| graph.launch(stream));
            sender.send(launched.and_then(|()| stream.download(data))).unwrap();
        }
    }
    thread_local!(static LAST: RefCell<Option<Parting>> = const { RefCell::new(None) });

    let simulator = Simulator::builder().build().unwrap();
    let (sender, results) = mpsc::channel();
    for device in [Device::simulated(&simulator, 0)?, Context::auto()?.device().clone()] {
        let sender = sender.clone();
        let thread = std::thread::spawn(move || -> Result<()> {
            // Being the first to be used, it is the last to be dropped.
            LAST.set(None);
            let stream = device.new_context()?.new_stream()?;
            LAST.set(Some(Parting(stream.clone(), stream.zeros(1)?, sender)));
            Ok(())
        });
        thread.join().unwrap()?;
        assert_eq!(results.recv().unwrap()?, [6]);
    }
    assert_eq!((simulator.leaks(), simulator.failures()), (vec![], vec![]));
    Ok(())
}

#[test]
fn what_is_forgotten_stays_allocated_for_its_work() -> Result<()> {
    let context = Context::simulated()?;
    let witness = Arc::new(());
    let stream = context.new_stream()?;
    let mut memory = context.register(Watched { elements: vec![0], _witness: witness.clone() })?;
    let graph = stream.capture(|stream| stream.fill(&mut memory, 1))?;
    graph.launch(&stream)?;
    std::mem::forget(graph);
    let refused = memory.unregister().err().expect("the graph still has the memory");
    assert_eq!(*refused.value.read()?, [1]);
    drop(refused);
    context.synchronize()?;
    assert_eq!(Arc::strong_count(&witness), 2);
    Ok(())
}

#[test]
fn dropped_things_are_released_in_a_program_that_only_downloads() -> Result<()> {
    let stream = own_context()?.new_stream()?;
    let owner = Arc::new(());
    let data = stream.zeros::<u32>(1)?;
    // SAFETY: the memory is this crate's own, which the adoption keeps.
    let mut adopted =
        unsafe { stream.adopt_memory(data.ptr(), 1, Ownership::KeptBy(owner.clone()))? };
    stream.fill(&mut adopted, 2)?;
    drop(adopted);
    assert_eq!((stream.download(&data)?, Arc::strong_count(&owner)), (vec![2], 1));
    Ok(())
}

#[test]
fn dropped_things_do_not_pile_up_in_a_program_that_only_polls() -> Result<()> {
    let stream = own_context()?.new_stream()?;
    let owner = Arc::new(());
    let data = stream.zeros::<u32>(1)?;
    for _ in 0..300 {
        // SAFETY: as above.
        drop(unsafe { stream.adopt_memory(data.ptr(), 1, Ownership::KeptBy(owner.clone()))? });
        while !stream.is_idle()? {}
    }
    assert!(Arc::strong_count(&owner) < 100, "{} owners remain", Arc::strong_count(&owner));
    Ok(())
}

#[test]
fn a_stream_forgets_the_graphs_that_it_has_finished() -> Result<()> {
    let simulator = Simulator::builder().build().unwrap();
    let context = Device::simulated(&simulator, 0)?.primary_context()?;
    let stream = context.new_stream()?;
    let mut data = stream.zeros::<u32>(1)?;
    let pages = simulator.live(Resource::HostMemory);
    // Each graph has a record in pinned memory, and a page holds 32.
    for _ in 0..150 {
        stream.capture(|stream| stream.fill(&mut data, 1))?.launch(&stream)?;
        context.synchronize()?;
    }
    assert_eq!(simulator.live(Resource::HostMemory), pages);
    Ok(())
}

#[test]
fn a_wait_is_not_held_up_by_a_thread_that_the_driver_blocks() -> Result<()> {
    isolated(&[], || {
        let blocked = stream()?;
        let free = stream()?;
        let mut data = blocked.alloc::<u32>(1)?;
        let other = free.upload(&[4_u32])?;
        drop(free.context().alloc_pinned::<u8>(1)?);
        // The hook stands for a full queue: it keeps the fill inside the driver.
        let (entered, is_inside) = mpsc::channel();
        let (release, released) = mpsc::channel();
        let released = Mutex::new(released);
        cuda_rt::debug::set_driver_hook(move |function, _| {
            if function.starts_with("cuMemset") {
                entered.send(()).unwrap();
                let _ = released.lock().unwrap().recv_timeout(Duration::from_secs(10));
            }
        });
        let filler = std::thread::spawn(move || blocked.fill(&mut data, 1));
        is_inside.recv().unwrap();
        let start = std::time::Instant::now();
        assert_eq!(free.download(&other)?, [4]);
        assert!(start.elapsed() < Duration::from_secs(9), "it waited for the time-out");
        release.send(()).unwrap();
        filler.join().unwrap()
    })
}
