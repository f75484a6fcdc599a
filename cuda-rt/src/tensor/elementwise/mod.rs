//! Launches elementwise kernels. It allocates nothing on the host for shapes of up to eight axes.
//!
//! Each argument becomes an `operand`. `space` broadcasts them, and orders and merges the axes.
//! `map` or `reduce` deals those out to threads in `packs`, and writes that down in a `plan`.
//!
//! The whole kernel is guarded, so a mistake here gives a wrong result or a report, and no bad access.

mod map;
mod operand;
mod packs;
mod plan;
mod reduce;
mod space;

use cuda_rt_compile::elementwise::{Grain, THREADS};
pub use operand::Operand;
pub use plan::Plan;

use self::operand::Kind;
use self::space::Space;
use crate::error::{Error, Result};
use crate::{DeviceSlice, KernelHandle, LaunchConfig, Stream};

/// Calls `launch` for each launch that `kernel` needs for `operands`, with its plan and scratch memory.
#[inline]
pub fn launch_elementwise<const C: usize>(
    stream: &Stream,
    kernel: &KernelHandle,
    operands: &[Operand<'_>; C],
    mut launch: impl FnMut(LaunchConfig, &mut Plan<C>, Option<&mut DeviceSlice<u8>>) -> Result<()>,
) -> Result<()> {
    launch_each(stream, kernel, operands, &mut launch)
}

type Launch<'a, const C: usize> =
    dyn FnMut(LaunchConfig, &mut Plan<C>, Option<&mut DeviceSlice<u8>>) -> Result<()> + 'a;

/// Kernels with as many operands share this code.
fn launch_each<const C: usize>(
    stream: &Stream,
    kernel: &KernelHandle,
    operands: &[Operand<'_>; C],
    launch: &mut Launch<'_, C>,
) -> Result<()> {
    let mut space = Space::of(operands).map_err(|reason| {
        Error::invalid(format_args!("could not launch `{}`: {reason}", kernel.name()))
    })?;
    let reduces = operands.iter().any(|operand| operand.kind == Kind::Reduced);
    let streams = operands.iter().filter(|operand| operand.is_stream());
    let grain = Grain::of(streams.map(|operand| operand.element_bytes), reduces);
    let mut plan = Plan::default();
    if !reduces {
        let blocks = map::schedule(&mut plan, &mut space, operands, grain);
        return launch(LaunchConfig::new(blocks, THREADS), &mut plan, None);
    }
    let (blocks, parts) = reduce::schedule(&mut plan, &space, operands, grain);
    if parts == 1 {
        return launch(LaunchConfig::new(blocks, THREADS), &mut plan, None);
    }
    let mut scratch = stream.alloc(reduce::place_partials(&mut plan, operands, grain, parts))?;
    launch(LaunchConfig::new((blocks, parts), THREADS), &mut plan, Some(&mut scratch))?;
    let blocks = reduce::finish(&mut plan, grain, parts);
    let mut config = LaunchConfig::new(blocks, THREADS);
    // A graph leaves little gap between kernels, and only recent drivers let it hold an overlap.
    if !stream.is_capturing() {
        // SAFETY: a launch that finishes waits for the one before it, before it touches memory.
        config = unsafe { config.overlap_previous() };
    }
    launch(config, &mut plan, Some(&mut scratch))
}
