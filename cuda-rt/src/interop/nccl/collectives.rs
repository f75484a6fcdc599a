//! What ranks can do together, with the types and lengths that each operation needs.

use std::ffi::{c_int, c_void};

use cuda_rt_sys::nccl::*;

use super::operation::Call;
use super::{Communicator, Operation};
use crate::order::Access::{Read, Write};
use crate::{DeviceCopy, DeviceSlice, Stream, bf16, f16};

/// A number that NCCL can reduce. The operations that only move data take any [`DeviceCopy`] type.
///
/// # Safety
/// `DATA_TYPE` must have the size of the type.
pub unsafe trait Element: DeviceCopy {
    /// NCCL's `ncclDataType_t` for the type.
    const DATA_TYPE: u32;
}

macro_rules! elements {
    ($($type:ident $name:ident),*) => {$(
        // SAFETY: it is NCCL's name for this very type.
        unsafe impl Element for $type {
            const DATA_TYPE: u32 = $name;
        }
    )*};
}

elements!(i8 ncclInt8, i32 ncclInt32, i64 ncclInt64, u8 ncclUint8, u32 ncclUint32, u64 ncclUint64);
elements!(f16 ncclFloat16, bf16 ncclBfloat16, f32 ncclFloat32, f64 ncclFloat64);

/// How the ranks' values for one element become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u32)]
#[non_exhaustive]
pub enum Reduction {
    /// Their sum.
    Sum = ncclSum,
    /// Their product.
    Product = ncclProd,
    /// The largest.
    Max = ncclMax,
    /// The smallest.
    Min = ncclMin,
    /// Their sum, divided by the number of ranks.
    Average = ncclAvg,
}

impl Communicator {
    /// Reduces all ranks' `source` into every rank's `target`, which must be as long.
    pub fn all_reduce<'a, T: Element>(
        &'a self,
        stream: &'a Stream,
        source: &'a DeviceSlice<T>,
        target: &'a mut DeviceSlice<T>,
        reduction: Reduction,
    ) -> Operation<'a> {
        self.all_reduce_between(stream, source, target, reduction)
    }

    /// Like [`Communicator::all_reduce`], with `buffer` as both source and target.
    pub fn all_reduce_in_place<'a, T: Element>(
        &'a self,
        stream: &'a Stream,
        buffer: &'a mut DeviceSlice<T>,
        reduction: Reduction,
    ) -> Operation<'a> {
        self.all_reduce_between(stream, buffer, buffer, reduction)
    }

    fn all_reduce_between<'a, T: Element>(
        &'a self,
        stream: &'a Stream,
        source: &'a DeviceSlice<T>,
        target: &'a DeviceSlice<T>,
        reduction: Reduction,
    ) -> Operation<'a> {
        let call = Call::AllReduce { count: source.len(), datatype: T::DATA_TYPE, reduction };
        let lengths = one_part_each(("target", target.len()), ("source", source.len()), 1);
        self.describe(stream, Some(source), Some(target), lengths.map(|()| call), "all-reduce")
    }

    /// Reduces all ranks' `source`, and gives each rank its part of the result, in the order of
    /// ranks. `source` must be as long as all ranks' `target` together.
    pub fn reduce_scatter<'a, T: Element>(
        &'a self,
        stream: &'a Stream,
        source: &'a DeviceSlice<T>,
        target: &'a mut DeviceSlice<T>,
        reduction: Reduction,
    ) -> Operation<'a> {
        let call = Call::ReduceScatter { count: target.len(), datatype: T::DATA_TYPE, reduction };
        let lengths =
            one_part_each(("source", source.len()), ("target", target.len()), self.rank().count);
        self.describe(stream, Some(source), Some(target), lengths.map(|()| call), "reduce-scatter")
    }

    /// Fills every rank's `target` with all ranks' `source`, in the order of ranks.
    pub fn all_gather<'a, T: DeviceCopy>(
        &'a self,
        stream: &'a Stream,
        source: &'a DeviceSlice<T>,
        target: &'a mut DeviceSlice<T>,
    ) -> Operation<'a> {
        let call = Call::AllGather { bytes: source.size_in_bytes() };
        let lengths =
            one_part_each(("target", target.len()), ("source", source.len()), self.rank().count);
        self.describe(stream, Some(source), Some(target), lengths.map(|()| call), "all-gather")
    }

    /// Copies the `buffer` of rank `root` to that of every other rank.
    pub fn broadcast<'a, T: DeviceCopy>(
        &'a self,
        stream: &'a Stream,
        buffer: &'a mut DeviceSlice<T>,
        root: usize,
    ) -> Operation<'a> {
        let call =
            self.peer(root).map(|root| Call::Broadcast { bytes: buffer.size_in_bytes(), root });
        self.describe(stream, Some(buffer), Some(buffer), call, "broadcast")
    }

    /// Sends `source` to rank `to`, which must receive as much. It holds up the stream until then,
    /// so ranks that send to each other must put the send and the receive in one [`group`](super::group).
    pub fn send<'a, T: DeviceCopy>(
        &'a self,
        stream: &'a Stream,
        source: &'a DeviceSlice<T>,
        to: usize,
    ) -> Operation<'a> {
        let call = self.peer(to).map(|peer| Call::Send { bytes: source.size_in_bytes(), peer });
        self.describe(stream, Some(source), None, call, "send")
    }

    /// Fills `target` with what rank `from` sends.
    pub fn receive<'a, T: DeviceCopy>(
        &'a self,
        stream: &'a Stream,
        target: &'a mut DeviceSlice<T>,
        from: usize,
    ) -> Operation<'a> {
        let call =
            self.peer(from).map(|peer| Call::Receive { bytes: target.size_in_bytes(), peer });
        self.describe(stream, None, Some(target), call, "receive")
    }

    fn peer(&self, index: usize) -> Result<c_int, String> {
        let count = self.rank().count;
        (index < count)
            .then_some(index as c_int)
            .ok_or_else(|| format!("there is no rank {index} of {count}"))
    }

    fn describe<'a, T>(
        &'a self,
        stream: &'a Stream,
        source: Option<&'a DeviceSlice<T>>,
        target: Option<&'a DeviceSlice<T>>,
        call: Result<Call, String>,
        name: &'static str,
    ) -> Operation<'a> {
        let address = |slice: Option<&DeviceSlice<T>>| -> *mut c_void {
            std::ptr::without_provenance_mut(slice.map_or(0, |it| it.ptr().address() as usize))
        };
        let uses = [source.and_then(|it| it.used(Read)), target.and_then(|it| it.used(Write))];
        let source = address(source);
        let target = address(target);
        Operation {
            link: &self.link,
            membership: self.membership(),
            stream,
            name,
            call,
            source,
            target,
            uses,
        }
    }
}

/// Checks that `whole` is `parts` times as long as `part`. Each is a name and a length.
fn one_part_each(whole: (&str, usize), part: (&str, usize), parts: usize) -> Result<(), String> {
    if part.1.checked_mul(parts) == Some(whole.1) {
        return Ok(());
    }
    let (whole, len) = whole;
    let (part, each) = part;
    let times = if parts == 1 { String::new() } else { format!(" for each of {parts} ranks") };
    Err(format!("the {whole} has {len} elements, and needs the {part}'s {each}{times}"))
}
