//! Keeping the elements that pass a test, in their order.

use std::marker::PhantomData;

use cuda_rt::prelude::*;
use cuda_rt::types::Bool;
use cuda_rt::{CheckedKernel, KernelHandle, Result};

use crate::expression::Expression;
use crate::refusal::{expect_element, expect_len, refusal};
use crate::tiling::{fitting, resident};
use crate::{Number, scratch};

// `select.cu` has the same numbers.
const FLAGGED: u32 = 0;
const FIRST_OF_RUN: u32 = 1;
const USERS_TEST: u32 = 2;

const THREADS: usize = 256;
const BLOCKS: usize = 4;
const SPACING: usize = 16;

/// The elements that a thread loads together.
const fn items<T>() -> usize {
    fitting(88, size_of::<T>(), 11)
}

/// How often it may do so. The tile has to fit in shared memory.
const fn most_rounds<T>() -> usize {
    fitting(176, items::<T>() * size_of::<T>(), 4)
}

#[kernel(
    file = "kernels/select.cu",
    name = "algorithms::select",
    defines(
        THREADS = const { THREADS },
        ITEMS = const { items::<T>() },
        ROUNDS = const { most_rounds::<T>() },
        SPACING = const { SPACING },
    )
)]
fn select_tiles<T: DeviceCopy, const TEST: u32, const KEEPS_REST: bool>(
    x: &[T],
    flags: Option<&[Bool]>,
    rounds: u32,
    passed: &mut [T],
    rest: Option<&mut [T]>,
    count: &mut [usize],
    zeros: &mut [u64],
);

type Params<T> = (
    &'static [T],
    Option<&'static [Bool]>,
    u32,
    &'static mut [T],
    Option<&'static mut [T]>,
    &'static mut [usize],
    &'static mut [u64],
);

fn checked<T: DeviceCopy, const KEEPS_REST: bool>(
    expression: &Expression,
) -> Result<CheckedKernel<Params<T>>> {
    expression.kernel(select_tiles_handle::<T, USERS_TEST, KEEPS_REST>(), KEEPS_REST)
}

/// Which elements of a buffer of `T`s to keep.
#[derive(Debug)]
pub struct Predicate<'a, T>(Test<'a>, PhantomData<fn(T)>);

#[derive(Debug)]
enum Test<'a> {
    Flagged(&'a DeviceSlice<Bool>),
    FirstOfRun,
    Users(Expression),
}

impl<'a, T: DeviceCopy> Predicate<'a, T> {
    /// A C++ expression in the element `x`, its index `i`, and the element `previous` to it, which for the
    /// first is itself. It runs in checked kernels, which are compiled at their first use and stay loaded for
    /// as long as the predicate lives.
    pub fn new(expression: impl Into<String>) -> Self {
        Self(Test::Users(Expression::new(expression.into())), PhantomData)
    }

    /// Those whose flag is set. There must be one for each element.
    pub fn flags(flags: &'a DeviceSlice<Bool>) -> Self {
        Self(Test::Flagged(flags), PhantomData)
    }

    pub(crate) fn handle<const KEEPS_REST: bool>(&self) -> Result<KernelHandle> {
        Ok(match &self.0 {
            Test::Flagged(_) => select_tiles_handle::<T, FLAGGED, KEEPS_REST>(),
            Test::FirstOfRun => unique_handle::<T>(),
            Test::Users(text) => KernelHandle::clone(&*checked::<T, KEEPS_REST>(text)?),
        })
    }

    /// There is a `rest` exactly if `KEEPS_REST`.
    fn run<const KEEPS_REST: bool>(
        &self,
        stream: &Stream,
        x: &DeviceSlice<T>,
        passed: &mut DeviceSlice<T>,
        rest: Option<&mut DeviceSlice<T>>,
        count: &mut DeviceSlice<usize>,
    ) -> Result<()> {
        const DOING: &str = "select";
        expect_element::<T>(DOING)?;
        expect_len(DOING, "out", passed.len(), x.len())?;
        if KEEPS_REST {
            expect_len(DOING, "rest", rest.as_ref().map_or(0, |rest| rest.len()), x.len())?;
        }
        expect_len(DOING, "count", count.len(), 1)?;
        let flags = if let Test::Flagged(flags) = self.0 { Some(flags) } else { None };
        expect_len(DOING, "flags", flags.map_or(x.len(), |flags| flags.len()), x.len())?;

        // Large tiles make few waits, and small ones give a short input enough blocks.
        let round = THREADS * items::<T>();
        let rounds =
            x.len().div_ceil(round * resident(stream, BLOCKS)?).clamp(1, most_rounds::<T>());
        let tiles = x.len().div_ceil(round * rounds).max(1);
        let rounds = rounds as u32;
        let config = LaunchConfig::new(tiles, THREADS);
        let zeros =
            &mut scratch::zeros(stream, scratch::tree_words(tiles, size_of::<usize>(), SPACING))?;
        // SAFETY: the grid covers `x`, the others have the lengths above, and the zeros are the tree's.
        unsafe {
            match &self.0 {
                Test::Flagged(_) => select_tiles::<T, FLAGGED, KEEPS_REST>(
                    stream, config, x, flags, rounds, passed, rest, count, zeros,
                ),
                Test::FirstOfRun => select_tiles::<T, FIRST_OF_RUN, false>(
                    stream, config, x, flags, rounds, passed, rest, count, zeros,
                ),
                Test::Users(text) => checked::<T, KEEPS_REST>(text)?.launch(
                    stream,
                    config,
                    (x, flags, rounds, passed, rest, count, zeros),
                ),
            }
        }
    }
}

/// The elements of `x` that pass, in their order. It waits for the device, to learn how many they are.
pub fn select<T: DeviceCopy>(
    stream: &Stream,
    x: &DeviceSlice<T>,
    predicate: &Predicate<'_, T>,
) -> Result<DeviceBuffer<T>> {
    let mut out = stream.alloc(x.len())?;
    let mut count = stream.alloc(1)?;
    select_into(stream, x, predicate, &mut out, &mut count)?;
    shortened(stream, out, read_count(stream, &count)?)
}

/// Writes the elements that pass to the start of `out`, which is as long as `x`, and their number to the one
/// element of `count`. The rest of `out` stays as it is.
pub fn select_into<T: DeviceCopy>(
    stream: &Stream,
    x: &DeviceSlice<T>,
    predicate: &Predicate<'_, T>,
    out: &mut DeviceSlice<T>,
    count: &mut DeviceSlice<usize>,
) -> Result<()> {
    predicate.run::<false>(stream, x, out, None, count)
}

/// Like [`select`], and also the elements that do not pass, in their order.
pub fn partition<T: DeviceCopy>(
    stream: &Stream,
    x: &DeviceSlice<T>,
    predicate: &Predicate<'_, T>,
) -> Result<(DeviceBuffer<T>, DeviceBuffer<T>)> {
    let mut out = stream.alloc(x.len())?;
    let mut rest = stream.alloc(x.len())?;
    let mut count = stream.alloc(1)?;
    partition_into(stream, x, predicate, &mut out, &mut rest, &mut count)?;
    let count = read_count(stream, &count)?;
    Ok((shortened(stream, out, count)?, shortened(stream, rest, x.len().saturating_sub(count))?))
}

/// Like [`select_into`], and writes the other elements to the start of `rest`, which is as long as `x` too.
pub fn partition_into<T: DeviceCopy>(
    stream: &Stream,
    x: &DeviceSlice<T>,
    predicate: &Predicate<'_, T>,
    out: &mut DeviceSlice<T>,
    rest: &mut DeviceSlice<T>,
    count: &mut DeviceSlice<usize>,
) -> Result<()> {
    predicate.run::<true>(stream, x, out, Some(rest), count)
}

/// The first of each run of numbers with the same bits, which after a sort are the distinct ones. It waits
/// for the device.
pub fn unique<T: Number>(stream: &Stream, x: &DeviceSlice<T>) -> Result<DeviceBuffer<T>> {
    select(stream, x, &Predicate(Test::FirstOfRun, PhantomData))
}

/// Like [`unique`], in the way of [`select_into`].
pub fn unique_into<T: Number>(
    stream: &Stream,
    x: &DeviceSlice<T>,
    out: &mut DeviceSlice<T>,
    count: &mut DeviceSlice<usize>,
) -> Result<()> {
    select_into(stream, x, &Predicate(Test::FirstOfRun, PhantomData), out, count)
}

pub(crate) fn flagged_handles<T: DeviceCopy>() -> [KernelHandle; 2] {
    [select_tiles_handle::<T, FLAGGED, false>(), select_tiles_handle::<T, FLAGGED, true>()]
}

pub(crate) fn unique_handle<T: DeviceCopy>() -> KernelHandle {
    select_tiles_handle::<T, FIRST_OF_RUN, false>()
}

fn read_count(stream: &Stream, count: &DeviceSlice<usize>) -> Result<usize> {
    if stream.is_capturing() {
        let reason = "it waits for the count, which a graph cannot; \
                      use `select_into`, `partition_into` or `unique_into`";
        return Err(refusal("capture a selection", reason));
    }
    Ok(stream.download(count)?[0])
}

/// The first `count` elements, which are copied where they would hold on to much more memory than their own.
fn shortened<T: DeviceCopy>(
    stream: &Stream,
    buffer: DeviceBuffer<T>,
    count: usize,
) -> Result<DeviceBuffer<T>> {
    // A user's C++ could have written any count.
    let count = count.min(buffer.len());
    if count < buffer.len() / 4 {
        return buffer.slice(..count).try_clone(stream);
    }
    Ok(buffer.into_slice(..count))
}
