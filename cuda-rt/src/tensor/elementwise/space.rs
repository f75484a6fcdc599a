//! The elements that a launch goes through, as few axes as their strides allow.

use smallvec::SmallVec;

use super::operand::{Kind, Operand};
use crate::tensor::layout::{TOO_LARGE, element_count};

/// The most axes that may be left after merging.
pub(super) const MAX_AXES: usize = 8;

/// An axis, with the stride of each operand.
#[derive(Clone, Copy)]
pub(super) struct Axis<const C: usize> {
    pub(super) extent: usize,
    pub(super) strides: [isize; C],
    is_reduced: bool,
}

impl<const C: usize> Axis<C> {
    /// Stands in where there is no axis.
    pub(super) const SINGLE: Self = Self { extent: 1, strides: [0; C], is_reduced: false };
}

/// No axis has length 1.
pub(super) struct Space<const C: usize> {
    /// The kept axes and then the reduced ones, each from the finest in memory to the coarsest.
    axes: SmallVec<[Axis<C>; MAX_AXES]>,
    kept: usize,
    /// Whether the finest of all is reduced, or there is none.
    pub(super) is_finest_reduced: bool,
}

impl<const C: usize> Space<C> {
    /// The space, or why the shapes do not fit.
    pub(super) fn of(operands: &[Operand<'_>; C]) -> Result<Self, String> {
        let shape = joint_shape(operands)?;
        let mut space = Self { axes: SmallVec::new(), kept: 0, is_finest_reduced: true };
        let mut inner_count = 1;
        for (from_last, &extent) in shape.iter().rev().enumerate().filter(|(_, it)| **it != 1) {
            let strides = operands.each_ref().map(|operand| match operand.kind {
                Kind::Position => inner_count,
                Kind::Coordinate(own) => (own == from_last).into(),
                _ => operand.axis(from_last).1,
            });
            let is_reduced = is_reduced(operands, from_last, &shape)?;
            space.insert(Axis { extent, strides, is_reduced }, operands);
            inner_count *= extent.cast_signed();
        }
        space.is_finest_reduced = space.axes.first().is_none_or(|finest| finest.is_reduced);
        space.axes.sort_by_key(|axis| axis.is_reduced);
        space.axes.dedup_by(|outer, inner| {
            let continues =
                |(outer, stride): (&isize, &isize)| *outer == stride * inner.extent.cast_signed();
            let merges = outer.is_reduced == inner.is_reduced
                && outer.strides.iter().zip(&inner.strides).all(continues);
            inner.extent *= if merges { outer.extent } else { 1 };
            merges
        });
        if space.axes.len() > MAX_AXES {
            return Err(format!(
                "the shape {shape:?} has {} axes that the strides do not let merge, and the limit is \
                 {MAX_AXES}; launch it for each index of one",
                space.axes.len()
            ));
        }
        space.kept = space.axes.partition_point(|axis| !axis.is_reduced);
        Ok(space)
    }

    pub(super) fn kept(&self) -> &[Axis<C>] {
        &self.axes[..self.kept]
    }

    pub(super) fn reduced(&self) -> &[Axis<C>] {
        &self.axes[self.kept..]
    }

    /// Makes a kept axis, other than the first, the second.
    pub(super) fn make_second(&mut self, axis: usize) {
        self.axes[1..=axis].rotate_right(1);
    }

    /// Adds an axis after those that are finer. Outputs have the first say, as scattered writes cost
    /// more than scattered reads.
    fn insert(&mut self, axis: Axis<C>, operands: &[Operand<'_>; C]) {
        let is_finer_than = |other: &Axis<C>| {
            let by_kind = |kind| (0..C).filter(move |&column| operands[column].kind == kind);
            let columns = [Kind::Output, Kind::Input, Kind::Reduced].into_iter().flat_map(by_kind);
            let mut pairs = columns.map(|it| (axis.strides[it].abs(), other.strides[it].abs()));
            let telling = pairs.find(|&(own, theirs)| own != 0 && theirs != 0 && own != theirs);
            telling.is_some_and(|(own, theirs)| own < theirs)
        };
        let position = self.axes.iter().position(is_finer_than).unwrap_or(self.axes.len());
        self.axes.insert(position, axis);
    }
}

/// The shape to which all operands broadcast.
fn joint_shape(operands: &[Operand<'_>]) -> Result<SmallVec<[usize; MAX_AXES]>, String> {
    let rank = operands.iter().map(|operand| operand.shape.len()).max().unwrap_or(0);
    let mut shape = SmallVec::new();
    for from_last in (0..rank).rev() {
        let extent = |operand: &Operand<'_>| operand.axis(from_last).0;
        let mut deciding = operands.iter().filter(|operand| extent(operand) != 1);
        let first = deciding.next();
        if let Some(first) = first
            && let Some(other) = deciding.find(|other| extent(other) != extent(first))
        {
            return Err(format!(
                "`{}` has the shape {:?}, which does not broadcast with the {:?} of `{}`; counting \
                 from the last, their axes must have the same length or 1{}",
                other.name,
                other.shape,
                first.shape,
                first.name,
                advice([first, other])
            ));
        }
        shape.push(first.map_or(1, extent));
    }
    match element_count(&shape) {
        Some(_) => Ok(shape),
        None => Err(format!("its arguments broadcast to {shape:?}, and {TOO_LARGE}")),
    }
}

/// The likeliest remedy for two operands that do not broadcast, as the end of a sentence.
fn advice(pair: [&Operand<'_>; 2]) -> &'static str {
    let [lower, higher] =
        if pair[0].shape.len() < pair[1].shape.len() { pair } else { [pair[1], pair[0]] };
    if lower.shape.len() == higher.shape.len() {
        ""
    } else if lower.kind == Kind::Reduced {
        ". An axis that is reduced keeps its place with length 1, as in `[rows, 1]`"
    } else if lower.shape.len() == 1 {
        ". A buffer has one axis, until `tensor` or `tensor_mut` gives it a shape"
    } else {
        ""
    }
}

/// Whether the reduced outputs lack this axis of `shape`, whose length is not 1.
fn is_reduced(operands: &[Operand<'_>], from_last: usize, shape: &[usize]) -> Result<bool, String> {
    let lacks = |operand: &Operand<'_>| operand.axis(from_last).0 == 1;
    if let Some(output) = operands.iter().find(|it| it.kind == Kind::Output && lacks(it)) {
        return Err(format!(
            "the output `{}` has the shape {:?}, and the arguments broadcast to {shape:?}; give it \
             that shape, or mark it `#[reduce(..)]`",
            output.name, output.shape
        ));
    }
    let mut reduced = operands.iter().filter(|operand| operand.kind == Kind::Reduced);
    let Some(first) = reduced.next() else { return Ok(false) };
    match reduced.find(|other| lacks(other) != lacks(first)) {
        Some(other) => Err(format!(
            "`{}` has the shape {:?} and `{}` has {:?}, but one launch reduces along one set of \
             axes; give them the same shape",
            first.name, first.shape, other.name, other.shape
        )),
        None => Ok(lacks(first)),
    }
}
