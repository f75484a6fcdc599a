//! Checking a launch's shape against its device and its kernel.

use std::fmt::Display;

use super::config::{Dim3, Extent, LaunchConfig};
use crate::context::Loaded;
use crate::device::LaunchLimits;
use crate::error::{Error, Result};

/// The block of [`LaunchConfig::linear`], for a kernel that allows it and asks for no other.
const DEFAULT_BLOCK: u32 = 256;
/// The limits of every device since compute capability 3.0.
const PORTABLE_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
const PORTABLE_BLOCK: [u32; 3] = [1024, 1024, 64];

/// A launch's shape, within all limits. The grid may be empty.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) grid: [u32; 3],
    pub(crate) block: [u32; 3],
    pub(crate) shared_bytes: u32,
}

impl Shape {
    /// The threads of one block.
    pub(crate) fn threads(&self) -> u32 {
        self.block.iter().product()
    }

    pub(crate) fn of(
        config: &LaunchConfig,
        kernel: &Loaded,
        limits: &LaunchLimits,
    ) -> Result<Self> {
        Self::fit(
            config,
            kernel,
            limits.grid,
            limits.block,
            limits.dynamic_shared_bytes(kernel.static_shared_bytes),
        )
        .map_err(|misfit| misfit.explain(kernel))
    }

    /// The shape, if it is not empty, every device allows it, and it needs no opt-in.
    #[inline(always)]
    pub(super) fn if_ready(config: &LaunchConfig, kernel: &Loaded) -> Option<Self> {
        let shape =
            Self::fit(config, kernel, PORTABLE_GRID, PORTABLE_BLOCK, kernel.allowed_shared_bytes());
        shape.ok().filter(|Shape { grid: [x, y, z], .. }| *x != 0 && *y != 0 && *z != 0)
    }

    #[inline(always)]
    fn fit(
        config: &LaunchConfig,
        kernel: &Loaded,
        max_grid: [u32; 3],
        max_block: [u32; 3],
        limit: u32,
    ) -> Result<Self, Misfit> {
        let needs = &kernel.signature.options;
        let usual = || needs.block.unwrap_or([DEFAULT_BLOCK.min(kernel.max_threads), 1, 1]).into();
        let block = extents("block", config.block.unwrap_or_else(usual), 1, max_block)?;
        let [x, y, z] = block;
        if needs.block.is_some_and(|[nx, ny, nz]| (nx, ny, nz) != (x, y, z))
            || u64::from(x) * u64::from(y) * u64::from(z) > u64::from(kernel.max_threads)
        {
            return Err(Misfit::Block(block));
        }

        let blocks = match config.extent {
            Extent::Blocks(grid) => grid,
            Extent::Threads(Dim3([px, py, pz])) => Dim3([cover(px, x), cover(py, y), cover(pz, z)]),
        };
        let grid = extents("grid", blocks, 0, max_grid)?;

        let least = needs.shared_bytes as usize;
        let bytes = config.shared_bytes.unwrap_or(least);
        if !(least..=limit as usize).contains(&bytes) {
            return Err(Misfit::SharedBytes { bytes, limit });
        }
        Ok(Self { grid, block, shared_bytes: bytes as u32 })
    }
}

/// The blocks that cover `threads`. A negative number stays as it is, for the error.
#[inline]
fn cover(threads: i64, block: u32) -> i64 {
    if threads <= 1 { threads } else { threads.unsigned_abs().div_ceil(block.into()) as i64 }
}

pub(super) fn within(
    kernel: &Loaded,
    what: &'static str,
    asked: Dim3,
    least: i64,
    most: [u32; 3],
) -> Result<[u32; 3]> {
    extents(what, asked, least, most).map_err(|misfit| misfit.explain(kernel))
}

#[inline(always)]
fn extents(
    what: &'static str,
    asked: Dim3,
    least: i64,
    most: [u32; 3],
) -> Result<[u32; 3], Misfit> {
    let fit = |axis, value: i64, most: u32| match value {
        _ if least <= value && value <= most.into() => Ok(value as u32),
        _ => Err(Misfit::Extent { what, axis, value, least, most }),
    };
    let Dim3([x, y, z]) = asked;
    Ok([fit('x', x, most[0])?, fit('y', y, most[1])?, fit('z', z, most[2])?])
}

/// What is wrong with a shape.
enum Misfit {
    Extent { what: &'static str, axis: char, value: i64, least: i64, most: u32 },
    Block([u32; 3]),
    SharedBytes { bytes: usize, limit: u32 },
}

impl Misfit {
    #[cold]
    fn explain(self, kernel: &Loaded) -> Error {
        let needs = &kernel.signature.options;
        let most_threads = kernel.max_threads;
        let reason = match self {
            Self::Extent { what, axis, value, least, most } => {
                format!("its {what} has {axis} = {value}, and the device allows {least} to {most}")
            }
            Self::Block(block) => match needs.block.filter(|needed| *needed != block) {
                Some(needed) => format!(
                    "it needs a block of {:?}, not {:?}",
                    Dim3::from(needed),
                    Dim3::from(block)
                ),
                None => {
                    let threads: u64 = block.map(u64::from).iter().product();
                    format!(
                        "a block of {threads} threads is past this kernel's limit of {most_threads}"
                    )
                }
            },
            Self::SharedBytes { bytes, .. } if bytes < needs.shared_bytes as usize => {
                format!(
                    "it needs {} bytes of dynamic shared memory, not {bytes}",
                    needs.shared_bytes
                )
            }
            Self::SharedBytes { bytes, limit } => format!(
                "{bytes} bytes of dynamic shared memory is past the limit of {limit} that the \
                 device leaves beside its {} static ones",
                kernel.static_shared_bytes
            ),
        };
        refuse(kernel, reason)
    }
}

#[cold]
pub(super) fn refuse(kernel: &Loaded, reason: impl Display) -> Error {
    Error::invalid(format_args!("could not launch `{}`: {reason}", kernel.signature.name))
}
