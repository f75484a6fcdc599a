//! What the tests share.

use std::cmp::Ordering;
use std::fmt::Debug;

use cuda_rt::prelude::*;
use cuda_rt::sim::{Simulator, SimulatorBuilder};
use cuda_rt::types::{F8E4M3, F8E5M2};
use cuda_rt::{Device, ErrorKind, Result};
use cuda_rt_algorithms::Number;
use fastrand::Rng;

/// A stream on the GPU under test, or else on a strict simulator.
pub(crate) fn stream() -> Result<Stream> {
    let context = Context::auto()?;
    if context.device().name()?.contains("simulated") {
        simulated(Simulator::builder())
    } else {
        context.new_stream()
    }
}

pub(crate) fn simulated(settings: SimulatorBuilder) -> Result<Stream> {
    let simulator = settings.strict(true).build().expect("valid settings");
    Device::simulated(&simulator, 0)?.primary_context()?.new_stream()
}

/// Nothing, one, and each boundary with its neighbours.
pub(crate) fn around(boundaries: &[usize]) -> Vec<usize> {
    [0, 1].into_iter().chain(boundaries.iter().flat_map(|&it| [it - 1, it, it + 1])).collect()
}

/// `values` on the device, `offset` elements into an allocation.
pub(crate) fn upload_at<T: DeviceCopy>(
    stream: &Stream,
    values: &[T],
    offset: usize,
) -> Result<DeviceBuffer<T>> {
    let mut buffer = stream.alloc(offset + values.len())?.into_slice(offset..);
    stream.upload_into(values, &mut buffer)?;
    Ok(buffer)
}

/// Names the first difference, where `assert_eq` would print everything.
#[track_caller]
pub(crate) fn assert_same<T: PartialEq + Debug>(found: &[T], expected: &[T], case: impl Debug) {
    assert_eq!(found.len(), expected.len(), "the length, for {case:?}");
    if let Some(i) = found.iter().zip(expected).position(|(found, expected)| found != expected) {
        panic!("for {case:?}, element {i} is {:?}, and not {:?}", found[i], expected[i]);
    }
}

#[track_caller]
pub(crate) fn assert_refused<T>(result: Result<T>, words: &str) {
    let Err(error) = result else { panic!("no error, where one should say {words:?}") };
    assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
    assert!(error.to_string().contains(words), "{words:?} in: {error}");
}

/// A number that the host can make up, order and compare by its bits.
pub(crate) trait Sample: Number {
    fn with_bits(bits: u128) -> Self;
    fn bits(self) -> u128;
    fn order(&self, other: &Self) -> Ordering;

    /// Any bits at all, NaNs included, with many repeats.
    fn samples(rng: &mut Rng, len: usize) -> Vec<Self> {
        let common = [0, u128::MAX, 1 << (8 * size_of::<Self>() - 1), rng.u128(..)];
        let mut draw = || if rng.usize(..4) == 0 { common[rng.usize(..4)] } else { rng.u128(..) };
        (0..len).map(|_| Self::with_bits(draw())).collect()
    }
}

pub(crate) fn bits<T: Sample>(numbers: impl IntoIterator<Item = T>) -> Vec<u128> {
    numbers.into_iter().map(T::bits).collect()
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl Sample for $type {
            fn with_bits(bits: u128) -> Self {
                bits as Self
            }

            fn bits(self) -> u128 {
                self as u128
            }

            fn order(&self, other: &Self) -> Ordering {
                self.cmp(other)
            }
        }
    )*};
}

integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

macro_rules! floats {
    ($($type:ty: $order:expr;)*) => {$(
        impl Sample for $type {
            fn with_bits(bits: u128) -> Self {
                Self::from_bits(bits as _)
            }

            fn bits(self) -> u128 {
                self.to_bits().into()
            }

            fn order(&self, other: &Self) -> Ordering {
                $order(self, other)
            }
        }
    )*};
}

/// A byte as a sign and a magnitude, with a negative zero below the other.
fn signed(byte: u8) -> i16 {
    if byte < 128 { byte.into() } else { 127 - i16::from(byte) }
}

floats! {
    f16: f16::total_cmp;
    bf16: bf16::total_cmp;
    f32: f32::total_cmp;
    f64: f64::total_cmp;
    F8E4M3: |a: &Self, b: &Self| signed(a.to_bits()).cmp(&signed(b.to_bits()));
    F8E5M2: |a: &Self, b: &Self| signed(a.to_bits()).cmp(&signed(b.to_bits()));
}

/// The map `x -> scale * x + shift`, whose composition does not commute. Its size is no power of two.
#[derive(Clone, Copy, Debug, PartialEq, DeviceCopy)]
#[repr(C)]
pub(crate) struct Affine {
    pub(crate) scale: u32,
    pub(crate) shift: u32,
    pub(crate) count: u16,
}

impl Affine {
    pub(crate) const IDENTITY: Self = Self { scale: 1, shift: 0, count: 0 };
    pub(crate) const THEN: &str = "{a.scale * b.scale, a.shift * b.scale + b.shift,
                                    (unsigned short)(a.count + b.count)}";

    pub(crate) fn then(self, next: Self) -> Self {
        Self {
            scale: self.scale.wrapping_mul(next.scale),
            shift: self.shift.wrapping_mul(next.scale).wrapping_add(next.shift),
            count: self.count.wrapping_add(next.count),
        }
    }

    pub(crate) fn samples(rng: &mut Rng, len: usize) -> Vec<Self> {
        (0..len)
            .map(|_| Self { scale: rng.u32(..) | 1, shift: rng.u32(..), count: rng.u16(..50) })
            .collect()
    }
}
