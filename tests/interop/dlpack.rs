//! DLPack's C structures, against a producer and a consumer that are written out here.

use std::ptr::{NonNull, null_mut, without_provenance_mut};
use std::sync::Arc;

use cuda_rt::Result;
use cuda_rt::interop::dlpack::ffi::*;
use cuda_rt::interop::dlpack::{Abi, Managed, StridedTensor, Tensor};
use cuda_rt::prelude::*;

use crate::support::{Gate, assert_refused, own_context, stream};
use crate::sweep;

#[repr(C)]
struct Produced {
    managed: DLManagedTensorVersioned,
    shape: Vec<i64>,
    strides: Vec<i64>,
    _alive: Arc<()>,
}

/// A tensor of `i32` over `memory`, and a count that falls to 1 when its deleter has run.
fn produce(
    memory: &DeviceSlice<i32>,
    shape: &[i64],
    strides: &[i64],
    change: impl FnOnce(&mut DLManagedTensorVersioned),
) -> (Managed, Arc<()>) {
    unsafe extern "C" fn delete(managed: *mut DLManagedTensorVersioned) {
        // SAFETY: it is the first field of a leaked box.
        drop(unsafe { Box::from_raw(managed.cast::<Produced>()) });
    }
    let mut shape = shape.to_vec();
    let mut strides = strides.to_vec();
    let alive = Arc::new(());
    let device_id = Context::auto().unwrap().device().ordinal() as i32;
    let mut managed = DLManagedTensorVersioned {
        version: DLPackVersion { major: 1, minor: 0 },
        manager_ctx: null_mut(),
        deleter: Some(delete),
        flags: 0,
        dl_tensor: DLTensor {
            data: without_provenance_mut(memory.ptr().address() as usize),
            device: DLDevice { device_type: DLDeviceType(2), device_id },
            ndim: shape.len() as i32,
            dtype: DLDataType { code: 0, bits: 32, lanes: 1 },
            shape: shape.as_mut_ptr(),
            strides: if strides.is_empty() { null_mut() } else { strides.as_mut_ptr() },
            byte_offset: 0,
        },
    };
    change(&mut managed);
    let produced = Box::leak(Box::new(Produced { managed, shape, strides, _alive: alive.clone() }));
    // SAFETY: the structure is valid, and the tests keep the memory.
    (unsafe { Managed::from_raw(NonNull::from(produced).cast(), Abi::Versioned) }, alive)
}

#[test]
fn managed_memory_is_imported_whatever_its_device_index() -> Result<()> {
    let stream = stream()?;
    let mut memory = stream.context().alloc_managed::<i32>(1)?;
    memory.write()?[0] = 7;
    let (managed, _) = produce(&memory, &[1], &[], |it| {
        it.dl_tensor.device = DLDevice { device_type: DLDeviceType::kDLCUDAManaged, device_id: 5 };
    });
    assert_eq!(stream.download(&Tensor::<i32>::import(&stream, managed)?)?, [7]);
    Ok(())
}

#[test]
fn every_dense_row_major_layout_is_imported() -> Result<()> {
    let stream = stream()?;
    let memory = stream.upload(&[0, 1, 2, 3, 4, 5, 6])?;
    let layouts: [(&[i64], &[i64], &[i32]); 5] = [
        (&[2, 3], &[3, 1], &[1, 2, 3, 4, 5, 6]),
        (&[2, 2], &[], &[1, 2, 3, 4]),
        (&[1, 2, 1], &[99, 1, 0], &[1, 2]),
        (&[], &[], &[1]),
        (&[3, 0], &[-5, 7], &[]),
    ];
    for (shape, strides, expected) in layouts {
        let (managed, _) = produce(&memory, shape, strides, |it| it.dl_tensor.byte_offset = 4);
        let tensor = Tensor::<i32>::import(&stream, managed)?;
        assert!(tensor.shape().iter().map(|&n| n as i64).eq(shape.iter().copied()));
        assert_eq!(stream.download(&tensor)?, expected);
    }
    Ok(())
}

#[test]
fn any_strides_are_imported_and_exported_again() -> Result<()> {
    let stream = stream()?;
    let memory = stream.upload(&[0, 1, 2, 3, 4, 5])?;
    let layouts: [(_, _, u64, &[i32]); 4] = [
        ([3, 2], [1, 3], 0, &[0, 3, 1, 4, 2, 5]),
        ([2, 2], [-3, 2], 3, &[3, 5, 0, 2]),
        ([2, 2], [0, -1], 5, &[5, 4, 5, 4]),
        ([2, 0], [i64::MIN, 9], 0, &[]),
    ];
    for (shape, strides, first, expected) in layouts {
        let (managed, _) =
            produce(&memory, &shape, &strides, |it| it.dl_tensor.byte_offset = 4 * first);
        let tensor = StridedTensor::<i32>::import(&stream, managed)?;
        assert_eq!(stream.download_tensor(&tensor)?, expected);
        assert_eq!(tensor.is_read_only(), strides[0] == 0);
        let again =
            StridedTensor::<i32>::import(&stream, tensor.export(Some(&stream), Abi::Versioned)?)?;
        assert_eq!(again.view::<2>()?.ptr(), tensor.view::<2>()?.ptr());
        assert_eq!(stream.download_tensor(&again.view::<2>()?)?, expected);
    }

    let import = |shape, strides| {
        StridedTensor::<i32>::import(&stream, produce(&memory, shape, strides, |_| ()).0)
    };
    assert_refused(import(&[3], &[i64::MAX]), &["too large"]);
    assert_refused(import(&[2], &[1 << 40]), &["the allocation there is only"]);
    assert_refused(import(&[2], &[0])?.view_mut::<1>(), &["read-only"]);
    assert_refused(import(&[2], &[1])?.view::<2>(), &["[2]", "2 axes"]);
    Ok(())
}

#[test]
fn tensors_are_copied_with_their_shapes() -> Result<()> {
    let stream = stream()?;
    let context = stream.context();
    let column = Tensor::new(context, stream.upload(&[1, 2])?, &[2, 1])?;
    let mut sides =
        StridedTensor::new(context, stream.zeros(6)?, |it| Ok(it.tensor([2, 3])?.step_by(1, 2)))?;
    stream.copy_tensor(&column, &mut sides.writable()?)?;
    stream.upload_tensor_into(&[7], &mut sides.view_mut::<2>()?.index_axis(0, 1).narrow(0, 1..))?;
    assert_eq!(stream.download_tensor(&sides)?, [1, 1, 2, 7]);

    let values = stream.upload(&[1, 2, 3, 4])?;
    let end = StridedTensor::new(context, values, |it| Ok(it.slice(2..).tensor([2])?.flip(0)))?;
    assert_eq!(stream.download_tensor(&end)?, [4, 3]);

    let other: &'static _ =
        Box::leak(Box::new(Context::simulated()?.new_stream()?.zeros::<i32>(1)?));
    assert_refused(
        StridedTensor::new(context, stream.zeros(1)?, |_| other.tensor([1])),
        &["other memory"],
    );
    Ok(())
}

#[test]
fn a_tensor_that_does_not_fit_is_refused_and_deleted() -> Result<()> {
    let stream = stream()?;
    let memory = stream.zeros::<i32>(6)?;
    let refused =
        |shape: &[i64], strides: &[i64], change: fn(&mut DLManagedTensorVersioned), words| {
            let (managed, alive) = produce(&memory, shape, strides, change);
            assert_refused(Tensor::<i32>::import(&stream, managed), &[words]);
            assert_eq!(Arc::strong_count(&alive), 1);
        };
    refused(&[2, 3], &[1, 2], |_| (), "strides [1, 2], not the row-major [3, 1]");
    refused(&[3], &[0], |_| (), "contiguous");
    refused(&[3], &[-1], |_| (), "contiguous");
    refused(&[-3], &[], |_| (), "negative or too large");
    refused(&[1 << 40, 0, 1 << 40], &[], |_| (), "negative or too large");
    refused(&[1 << 40], &[], |_| (), "the allocation there is only");
    refused(&[1], &[], |it| it.dl_tensor.ndim = -1, "-1 dimensions");
    refused(&[1], &[], |it| it.dl_tensor.dtype.code = 2, "holds float32, not int32");
    refused(&[1], &[], |it| it.dl_tensor.dtype.lanes = 2, "vectors of 2 int32");
    refused(&[1], &[], |it| it.dl_tensor.device.device_type.0 = 1, "in host memory");
    refused(&[1], &[], |it| it.dl_tensor.device.device_id = 99, "on GPU 99");
    refused(&[1], &[], |it| it.dl_tensor.byte_offset = 2, "not aligned");
    refused(&[1], &[], |it| it.version.major = 2, "DLPack 2.0");
    let huge = Tensor::new(stream.context(), stream.zeros::<u8>(0)?, &[0, usize::MAX]);
    assert_refused(huge, &["shape"]);
    assert_refused(Tensor::new(stream.context(), memory, &[2, 2]), &["[2, 2]", "6 elements"]);
    Ok(())
}

#[test]
fn the_producers_deleter_waits_for_the_work() -> Result<()> {
    let stream = own_context()?.new_stream()?;
    let memory = stream.zeros::<i32>(2)?;
    let (managed, alive) = produce(&memory, &[2], &[1], |_| ());
    let mut tensor = Tensor::<i32>::import(&stream, managed)?;
    let gate = Gate::close(&stream)?;
    stream.fill(tensor.writable()?, 9)?;
    drop(tensor);
    assert_eq!((stream.context().census().pending_releases, Arc::strong_count(&alive)), (1, 2));
    gate.open();
    stream.synchronize()?;
    assert_eq!((Arc::strong_count(&alive), stream.download(&memory)?), (1, vec![9, 9]));
    Ok(())
}

#[test]
fn an_export_that_is_deleted_during_a_capture_lasts_until_that_ends() -> Result<()> {
    let context = own_context()?;
    let stream = context.new_stream()?;
    let memory = stream.zeros::<i32>(2)?;
    let mut captured = stream.zeros::<i32>(1)?;
    let (managed, alive) = produce(&memory, &[2], &[1], |_| ());
    let exported = Tensor::<i32>::import(&stream, managed)?.export(None, Abi::Versioned)?;
    let graph = stream.capture(|capturing| {
        drop(exported);
        context.synchronize()?;
        assert_eq!(Arc::strong_count(&alive), 2);
        capturing.fill(&mut captured, 3)
    })?;
    graph.launch(&stream)?;
    context.synchronize()?;
    assert_eq!((Arc::strong_count(&alive), stream.download(&captured)?), (1, vec![3]));
    Ok(())
}

#[test]
fn read_only_holds_through_import_and_export() -> Result<()> {
    let stream = stream()?;
    let memory = stream.zeros::<i32>(2)?;
    let mut tensor =
        Tensor::<i32>::import(&stream, produce(&memory, &[2], &[], |it| it.flags = 1).0)?;
    assert_refused(tensor.writable(), &["read-only"]);
    assert_refused(tensor.export(None, Abi::Legacy), &["read-only"]);
    assert!(Tensor::<i32>::import(&stream, tensor.export(None, Abi::Versioned)?)?.is_read_only());
    Ok(())
}

#[test]
fn an_export_describes_its_memory_orders_the_consumer_and_outlives_the_tensor() -> Result<()> {
    let context = own_context()?;
    let producer = context.new_stream()?;
    let consumer = context.new_stream()?;
    let mut tensor = Tensor::new(&context, producer.zeros::<bf16>(6)?, &[3, 1, 2])?;
    let address = tensor.ptr().address();
    let gate = Gate::close(&producer)?;
    producer.fill(tensor.writable()?, bf16::ONE)?;
    let raw = tensor.export(Some(&consumer), Abi::Legacy)?.into_raw();
    drop(tensor);
    assert!(gate.holds(&consumer)?);
    gate.open();

    // SAFETY: it is a legacy structure of three dimensions, which goes back to its owner.
    let managed = unsafe {
        let DLTensor { data, device, ndim, dtype, shape, strides, byte_offset } =
            raw.cast::<DLManagedTensor>().as_ref().dl_tensor;
        assert_eq!((data as u64 + byte_offset, device.device_type.0, ndim), (address, 2, 3));
        assert_eq!((dtype.code, dtype.bits, dtype.lanes), (4, 16, 1));
        assert_eq!([shape, strides].map(|it| it.cast::<[i64; 3]>().read()), [[3, 1, 2], [2, 2, 1]]);
        Managed::from_raw(raw, Abi::Legacy)
    };
    assert_eq!(consumer.download(&Tensor::<bf16>::import(&consumer, managed)?)?, [bf16::ONE; 6]);
    Ok(())
}

#[test]
fn an_export_without_elements_has_a_null_pointer() -> Result<()> {
    let stream = stream()?;
    let memory = stream.zeros::<i32>(1)?;
    let tensor = Tensor::<i32>::import(&stream, produce(&memory, &[2, 0], &[], |_| ()).0)?;
    let raw = tensor.export(None, Abi::Legacy)?.into_raw();
    // SAFETY: it is a legacy structure, which goes back to its owner.
    let (data, _managed) = unsafe {
        (raw.cast::<DLManagedTensor>().as_ref().dl_tensor.data, Managed::from_raw(raw, Abi::Legacy))
    };
    assert!(data.is_null());
    Ok(())
}

#[test]
fn each_driver_call_may_fail_while_a_tensor_is_shared() {
    // The deleter opens the default stream, and has no one to report to.
    sweep::fail_each_call_excusing(&["cuStreamGetCtx"], sweep::context, |context| {
        let producer = context.new_stream()?;
        let consumer = context.default_stream()?;
        let tensor = Tensor::new(context, producer.upload(&[4, 5])?, &[2])?;
        let managed = tensor.export(Some(&consumer), Abi::Versioned)?;
        assert_eq!(consumer.download(&Tensor::<i32>::import(&consumer, managed)?)?, [4, 5]);
        Ok(())
    });
}

fn later_work_follows(context: &Context, consumer: &Stream) -> Result<()> {
    let stream = context.new_stream()?;
    let mut tensor = Tensor::new(context, stream.zeros::<u32>(4)?, &[4])?;
    let managed = tensor.export(Some(consumer), Abi::Versioned)?;
    let gate = Gate::close(consumer)?;
    drop(managed);
    stream.fill(tensor.writable()?, 1)?;
    assert!(gate.holds(&stream)?);
    Ok(())
}

#[test]
fn after_the_deleter_work_follows_a_consumer_on_the_default_stream() -> Result<()> {
    let context = own_context()?;
    later_work_follows(&context, &context.default_stream()?)
}

#[test]
#[ignore = "needs a GPU"]
fn after_the_deleter_work_follows_a_consumer_on_any_stream() -> Result<()> {
    let context = own_context()?;
    later_work_follows(&context, &context.new_stream()?)
}
