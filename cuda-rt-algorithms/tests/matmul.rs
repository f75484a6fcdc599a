//! Matrix products. Small integers make every sum exact, so only the last rounding remains.

use cuda_rt::Result;
use cuda_rt::prelude::*;
use cuda_rt::sim::Simulator;
use cuda_rt_algorithms::*;
use fastrand::Rng;

use crate::support::*;

pub(crate) trait Rounded: Number {
    fn of(exact: i32) -> Self;
}

impl Rounded for f32 {
    fn of(exact: i32) -> Self {
        exact as f32
    }
}

impl Rounded for f16 {
    fn of(exact: i32) -> Self {
        Self::from_f32(exact as f32)
    }
}

impl Rounded for bf16 {
    fn of(exact: i32) -> Self {
        Self::from_f32(exact as f32)
    }
}

/// How a batch of matrices lies in memory.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Layout {
    /// Row-major, with rows that are padded to a multiple of 8.
    Rows,
    Columns,
    /// With gaps, and backwards.
    Scattered,
    /// One row-major matrix for the whole batch.
    Shared,
}
use Layout::*;

impl Layout {
    /// The strides, the position of the first element, and the length.
    fn of(self, [batch, rows, columns]: [usize; 3]) -> ([isize; 3], isize, usize) {
        let padded = |len: usize| len.max(1).next_multiple_of(8) as isize;
        let (down, across) = match self {
            Rows | Shared => (padded(columns), 1),
            Columns => (1, padded(rows)),
            Scattered => (2 * columns as isize + 1, -2),
        };
        let size = 2 * (padded(rows) + 1) * (padded(columns) + 4);
        let first = if across < 0 { 2 * (columns.max(1) as isize - 1) } else { 0 };
        ([if let Shared = self { 0 } else { size }, down, across], first, batch * size as usize)
    }
}

pub(crate) fn check<T: Factor + Rounded, C: ProductOf<T> + Rounded>(
    stream: &Stream,
    sizes @ [batch, m, n, k]: [usize; 4],
    layouts: [Layout; 3],
) -> Result<()> {
    let mut rng = Rng::with_seed((m * n + k) as u64);
    let shapes = [[batch, m, k], [batch, k, n], [batch, m, n]];
    let placed: [_; 3] = std::array::from_fn(|i| layouts[i].of(shapes[i]));
    let [a, b, mut c] =
        placed.map(|(_, _, len)| (0..len).map(|_| rng.i32(-3..=3)).collect::<Vec<_>>());
    let upload = |x: &[i32]| stream.upload(&x.iter().copied().map(T::of).collect::<Vec<_>>());
    let rounded = |x: &[i32]| x.iter().copied().map(C::of).collect::<Vec<_>>();
    let mut out = stream.upload(&rounded(&c))?;
    matmul_into(
        stream,
        upload(&a)?.strided_tensor(shapes[0], placed[0].0)?,
        upload(&b)?.strided_tensor(shapes[1], placed[1].0)?,
        out.strided_tensor_mut(shapes[2], placed[2].0)?,
    )?;

    let at = |which: usize, layer: usize, row: usize, column: usize| {
        let ([deep, down, across], first, _) = placed[which];
        (first + layer as isize * deep + row as isize * down + column as isize * across) as usize
    };
    for index in 0..batch * m * n {
        let (layer, i, j) = (index / (m * n), index / n % m, index % n);
        let mut sum = 0;
        let (mut left, mut right) = (at(0, layer, i, 0), at(1, layer, 0, j));
        for _ in 0..k {
            sum += a[left] * b[right];
            left = left.wrapping_add_signed(placed[0].0[2]);
            right = right.wrapping_add_signed(placed[1].0[1]);
        }
        c[at(2, layer, i, j)] = sum;
    }
    // This compares the gaps too, which must be as they were.
    assert_same(&stream.download(&out)?, &rounded(&c), (sizes, layouts));
    Ok(())
}

#[test]
fn a_vector_meets_a_matrix_in_either_layout() -> Result<()> {
    let stream = stream()?;
    for layout in [Rows, Columns] {
        for sizes in
            [[1, 1, 8, 8], [2, 1, 136, 72], [1, 1, 67, 131], [1, 1, 16, 2056], [1, 1, 1, 9001]]
        {
            check::<bf16, f32>(&stream, sizes, [Rows, layout, Rows])?;
        }
        check::<bf16, f32>(&stream, [2, 40, 1, 24], [layout, Shared, Scattered])?;
    }
    check::<bf16, f32>(&stream, [1, 1, 33, 70], [Scattered; 3])
}

#[test]
fn f32_tiles_take_any_size_and_strides() -> Result<()> {
    let stream = stream()?;
    for sizes in
        [[0, 2, 2, 2], [1, 3, 0, 2], [1, 1, 5, 0], [1, 64, 64, 16], [2, 65, 63, 17], [1, 5, 3, 700]]
    {
        check::<f32, f32>(&stream, sizes, [Rows, Shared, Rows])?;
    }
    check::<f32, f32>(&stream, [2, 9, 70, 33], [Scattered; 3])?;
    check::<f32, f32>(&stream, [1, 129, 130, 20], [Columns, Columns, Rows])
}

#[test]
fn tensor_cores_take_any_size() -> Result<()> {
    let stream = stream()?;
    check::<bf16, bf16>(&stream, [2, 65, 63, 33], [Rows, Columns, Rows])?;
    check::<f16, f16>(&stream, [1, 136, 129, 40], [Columns, Rows, Columns])
}

#[test]
fn hopper_multiplies_through_its_copy_engine() -> Result<()> {
    let stream = simulated(Simulator::builder().architecture("sm_90a"))?;
    check::<bf16, bf16>(&stream, [2, 70, 72, 65], [Rows, Shared, Rows])?;
    check::<f16, f16>(&stream, [1, 250, 500, 72], [Columns, Columns, Scattered])
}

#[test]
fn batches_of_several_axes_stretch() -> Result<()> {
    let stream = stream()?;
    let a = stream.upload(&[1.0_f32, 2.0, 3.0, 4.0])?;
    let b = stream.upload(&[1.0, 0.0, 0.0, 1.0, 10.0, 10.0])?;
    let c = matmul(&stream, a.tensor([2, 1, 1, 2])?, b.tensor([1, 3, 2, 1])?)?;
    assert_eq!(stream.download(&c)?, [1.0, 2.0, 30.0, 3.0, 4.0, 70.0]);
    let mut c = stream.alloc::<f32>(6)?;
    let swapped = c.tensor_mut([3, 2, 1, 1])?.permute([1, 0, 2, 3])?;
    matmul_into(&stream, a.tensor([2, 1, 1, 2])?, b.tensor([1, 3, 2, 1])?, swapped)?;
    assert_eq!(stream.download(&c)?, [1.0, 3.0, 2.0, 4.0, 30.0, 70.0]);
    Ok(())
}

#[test]
#[ignore = "compiles many kernels"]
fn every_layout_is_multiplied_on_every_generation() -> Result<()> {
    let generation = |name| simulated(Simulator::builder().architecture(name));
    for stream in [generation("sm_75")?, generation("sm_80")?, generation("sm_90a")?] {
        for (a, b) in [(Rows, Rows), (Rows, Columns), (Columns, Rows), (Columns, Columns)] {
            check::<bf16, bf16>(&stream, [1, 130, 136, 70], [a, b, Rows])?;
            check::<f16, f32>(&stream, [1, 9, 20, 2000], [a, b, Rows])?;
        }
    }
    // Each of these fills Hopper's four simulated multiprocessors with another of its tilings.
    let hopper = generation("sm_90a")?;
    for [m, n] in [[500, 56], [250, 248], [250, 376], [250, 504]] {
        check::<bf16, bf16>(&hopper, [1, m, n, 200], [Rows, Columns, Rows])?;
        check::<bf16, bf16>(&hopper, [1, m, n, 200], [Columns, Rows, Rows])?;
    }
    Ok(())
}
