//! Seeded views, broadcasts and reductions, held to ndarray.

use cuda_rt::Result;
use cuda_rt::prelude::*;
use fastrand::Rng;
use ndarray::{Array1, Array3, ArrayView3, ArrayViewMut3, Axis, Order, Slice, Zip};

use super::counting;
use crate::support::stream;

type Shape = [usize; 3];

/// A way to cut a view of some shape out of a larger array.
#[derive(Clone, Copy, Debug)]
struct Cut {
    shape: Shape,
    /// Each axis of the view is this one of the array.
    axes: [usize; 3],
    margins: [[usize; 2]; 3],
    steps: [usize; 3],
    flips: [bool; 3],
}

/// Applies a cut to either kind of device view.
macro_rules! cut_view {
    ($cut:expr, $whole:expr) => {{
        let mut view = $whole.permute($cut.axes)?;
        for axis in 0..3 {
            view = view.narrow(axis, $cut.range(axis)).step_by(axis, $cut.steps[axis]);
            view = if $cut.flips[axis] { view.flip(axis) } else { view };
        }
        view
    }};
}

impl Cut {
    fn random(random: &mut Rng, shape: Shape, is_tidy: bool) -> Self {
        let mut cut =
            Self { shape, axes: [0, 1, 2], margins: [[0; 2]; 3], steps: [1; 3], flips: [false; 3] };
        if random.u8(..if is_tidy { 4 } else { 2 }) == 0 {
            random.shuffle(&mut cut.axes);
        }
        for (axis, length) in shape.into_iter().enumerate() {
            match random.u8(..12) {
                0 => cut.margins[axis] = [0, length.next_multiple_of(8) - length],
                1 if is_tidy => cut.margins[axis] = [8 * usize::from(length >= 8), 0],
                _ if is_tidy => {}
                1 => cut.margins[axis] = [random.usize(..3), random.usize(..3)],
                2 => cut.steps[axis] = 2,
                3 => cut.flips[axis] = true,
                _ => {}
            }
        }
        cut
    }

    fn range(&self, axis: usize) -> std::ops::Range<usize> {
        self.margins[axis][0]..self.margins[axis][0] + self.shape[axis] * self.steps[axis]
    }

    fn whole(&self) -> Shape {
        let mut whole = [0; 3];
        (0..3)
            .for_each(|axis| whole[self.axes[axis]] = self.range(axis).end + self.margins[axis][1]);
        whole
    }

    fn of_array<'a, T>(&self, whole: &'a mut Array3<T>) -> ArrayViewMut3<'a, T> {
        let mut view = whole.view_mut().permuted_axes(self.axes);
        for axis in 0..3 {
            view.slice_axis_inplace(
                Axis(axis),
                Slice::from(self.range(axis)).step_by(self.steps[axis] as isize),
            );
            if self.flips[axis] {
                view.invert_axis(Axis(axis));
            }
        }
        view
    }
}

/// The same random elements on the host and on the device, and a cut of them.
struct Twins<T> {
    cut: Cut,
    host: Array3<T>,
    device: DeviceBuffer<T>,
}

impl<T: DeviceCopy + From<i8> + PartialEq> Twins<T> {
    fn random(stream: &Stream, random: &mut Rng, shape: Shape, is_tidy: bool) -> Result<Self> {
        let cut = Cut::random(random, shape, is_tidy);
        let host = Array3::from_shape_simple_fn(cut.whole(), || random.i8(..).into());
        Ok(Self { cut, device: stream.upload(host.as_slice().unwrap())?, host })
    }

    fn array(&mut self) -> ArrayViewMut3<'_, T> {
        self.cut.of_array(&mut self.host)
    }

    fn view(&mut self) -> Result<TensorViewMut<'_, T, 3>> {
        Ok(cut_view!(self.cut, self.device.tensor_mut(self.cut.whole())?))
    }

    /// Whether they still agree, outside the cut too.
    fn agree(&self, stream: &Stream) -> Result<bool> {
        Ok(stream.download(&self.device)? == self.host.as_slice().unwrap())
    }
}

/// Empty, tiny, ragged, several tiles wide, or long enough to be reduced in parts.
fn random_shape(random: &mut Rng, is_tidy: bool) -> Shape {
    let mut shape = match random.u8(..7) {
        0 => [0; 3].map(|_| random.usize(..3)),
        1 | 2 => [0; 3].map(|_| random.usize(1..20)),
        3 | 4 => [random.usize(1..3), random.usize(128..200), random.usize(128..200)],
        5 => [random.usize(1..3), random.usize(1..3), random.usize(30_000..50_000)],
        _ => [1, random.usize(8..24), random.usize(4_000..5_000)],
    };
    if !is_tidy {
        random.shuffle(&mut shape);
        return shape;
    }
    if shape[1] > 2 && random.bool() {
        shape.swap(1, 2);
    }
    shape.map(|extent| if extent > 2 { extent.next_multiple_of(8) } else { extent })
}

fn with_some_ones(random: &mut Rng, shape: Shape, one_in: u8) -> Shape {
    shape.map(|extent| if random.u8(..one_in) == 0 { 1 } else { extent })
}

/// Checks that `case` gives true for so many seeds. Every other one is to be tidy: only then do
/// packs align often enough in all operands at once to reach the fast paths.
fn for_seeds(count: u64, case: impl Fn(&Stream, &mut Rng, bool) -> Result<bool>) -> Result<()> {
    let stream = stream()?;
    for seed in 0..count {
        assert!(case(&stream, &mut Rng::with_seed(seed), seed % 2 == 1)?, "seed {seed}");
    }
    Ok(())
}

fn elements<T: Copy>(array: ArrayView3<'_, T>) -> Vec<T> {
    array.iter().copied().collect()
}

#[test]
fn views_have_the_elements_of_ndarrays() -> Result<()> {
    for_seeds(200, |stream, random, is_tidy| {
        let shape = [0; 3].map(|_| random.usize(..7));
        let cut = Cut::random(random, shape, is_tidy);
        let values = counting(cut.whole().iter().product());
        let buffer = stream.upload(&values)?;
        let mut whole = Array1::from(values).into_shape_with_order(cut.whole()).unwrap();
        let array = cut.of_array(&mut whole);
        let array = array.view();
        let view = cut_view!(cut, buffer.tensor(cut.whole())?);
        assert_eq!((view.shape(), view.is_contiguous()), (shape, array.is_standard_layout()));
        assert_eq!(stream.download_tensor(&view.transposed())?, elements(array.t()));

        let axis = random.usize(..3);
        let middle = random.usize(..=shape[axis]);
        let (ours, theirs) = (view.split_at(axis, middle), array.split_at(Axis(axis), middle));
        assert_eq!(stream.download_tensor(&ours.0)?, elements(theirs.0));
        assert_eq!(stream.download_tensor(&ours.1)?, elements(theirs.1));
        if let Some(plane) = view.get_index(axis, middle) {
            let expected = array.index_axis(Axis(axis), middle);
            let wider = [2, expected.nrows(), expected.ncols()];
            assert_eq!(
                stream.download_tensor(&plane.broadcast(wider)?)?,
                elements(expected.broadcast(wider).unwrap())
            );
        }

        let mut factors = [1, 1, 1];
        for mut extent in shape {
            for prime in [2, 2, 3].into_iter().filter(|_| random.bool()).collect::<Vec<_>>() {
                if extent.is_multiple_of(prime) {
                    extent /= prime;
                    factors[random.usize(..3)] *= prime;
                }
            }
            factors[random.usize(..3)] *= extent;
        }
        let expected = array.to_shape((factors, Order::RowMajor)).unwrap();
        Ok(match view.reshape(factors) {
            Ok(reshaped) => stream.download_tensor(&reshaped)? == elements(expected.view()),
            Err(_) => !expected.is_view(),
        })
    })
}

#[kernel(elementwise)]
fn blend<T: DeviceCopy>(
    x: &T,
    y: &i16,
    #[index] i: usize,
    #[index] at: [usize; 2],
    sum: &mut T,
    mark: &mut i16,
) {
    "sum += 3 * x - y; mark = i + 5 * at[0] + 7 * at[1];"
}

fn blends<T: DeviceCopy + From<i8> + From<i16> + PartialEq>(
    combine: fn(T, T, T) -> T,
) -> Result<()> {
    for_seeds(60, |stream, random, is_tidy| {
        let shape = random_shape(random, is_tidy);
        let shapes = [0; 2].map(|_| with_some_ones(random, shape, 5));
        let mut x = Twins::<T>::random(stream, random, shapes[0], is_tidy)?;
        let mut y = Twins::<i16>::random(stream, random, shapes[1], is_tidy)?;
        let mut sum = Twins::<T>::random(stream, random, shape, is_tidy)?;
        let mut mark = Twins::<i16>::random(stream, random, shape, is_tidy)?;
        blend::<T>(stream, &x.view()?, &y.view()?, &mut sum.view()?, &mut mark.view()?)?;

        let (x, y) = (x.array(), y.array());
        let zipped = Zip::from(sum.array()).and_broadcast(&x).and_broadcast(&y);
        zipped.for_each(|sum, x, y| *sum = combine(*sum, *x, (*y).into()));
        for (i, ((_, row, column), mark)) in mark.array().indexed_iter_mut().enumerate() {
            *mark = (i + 5 * row + 7 * column) as i16;
        }
        Ok(sum.agree(stream)? && mark.agree(stream)?)
    })
}

#[test]
fn maps_broadcast_as_ndarray_does() -> Result<()> {
    blends::<i16>(|sum, x, y| sum + 3 * x - y)?;
    blends::<f64>(|sum, x, y| sum + 3.0 * x - y)
}

#[kernel(elementwise)]
fn dot(
    x: &i32,
    y: &i32,
    #[reduce(sum)] sum: &mut i32,
    #[reduce("a ^ b", identity = "0")] parity: &mut i64,
) {
    "sum = x * y; parity = x;"
}

#[kernel(elementwise)]
fn doubled_and_highest(
    x: &i16,
    #[index] i: usize,
    doubled: &mut i16,
    #[reduce(max)] highest: &mut i16,
) {
    "doubled = 2 * x; highest = x + i % 1009;"
}

/// `array`, folded along each axis where `shape` has length 1.
fn folded<T: Copy>(
    mut array: Array3<T>,
    shape: Shape,
    identity: T,
    combine: fn(T, T) -> T,
) -> Array3<T> {
    for axis in (0..3).filter(|&axis| shape[axis] == 1).map(Axis) {
        array = array.fold_axis(axis, identity, |&a, &b| combine(a, b)).insert_axis(axis);
    }
    array
}

#[test]
fn reductions_fold_as_ndarray_does() -> Result<()> {
    for_seeds(100, |stream, random, is_tidy| {
        let shape = random_shape(random, is_tidy);
        let kept = with_some_ones(random, shape, 2);
        let narrower = with_some_ones(random, shape, 4);
        let mut x = Twins::<i32>::random(stream, random, shape, is_tidy)?;
        let mut y = Twins::<i32>::random(stream, random, narrower, is_tidy)?;
        let mut sum = Twins::<i32>::random(stream, random, kept, is_tidy)?;
        let mut parity = Twins::<i64>::random(stream, random, kept, is_tidy)?;
        dot(stream, &x.view()?, &y.view()?, &mut sum.view()?, &mut parity.view()?)?;

        sum.array().assign(&folded(&x.array() * &y.array(), kept, 0, i32::wrapping_add));
        parity.array().assign(&folded(x.array().mapv(i64::from), kept, 0, |a, b| a ^ b));
        Ok(sum.agree(stream)? && parity.agree(stream)?)
    })
}

#[test]
fn one_launch_maps_and_reduces() -> Result<()> {
    for_seeds(60, |stream, random, is_tidy| {
        let shape = random_shape(random, is_tidy);
        let kept = with_some_ones(random, shape, 2);
        let mut x = Twins::<i16>::random(stream, random, shape, is_tidy)?;
        let mut doubled = Twins::<i16>::random(stream, random, shape, is_tidy)?;
        let mut highest = Twins::<i16>::random(stream, random, kept, is_tidy)?;
        doubled_and_highest(stream, &x.view()?, &mut doubled.view()?, &mut highest.view()?)?;

        doubled.array().assign(&(&x.array() * 2));
        let raised = x.array().iter().enumerate().map(|(i, x)| x + (i % 1009) as i16).collect();
        let raised = Array3::from_shape_vec(shape, raised).unwrap();
        highest.array().assign(&folded(raised, kept, i16::MIN, i16::max));
        Ok(doubled.agree(stream)? && highest.agree(stream)?)
    })
}
