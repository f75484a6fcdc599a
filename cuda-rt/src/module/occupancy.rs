//! How many of a kernel's blocks the device runs at once, and launch shapes chosen from that.

use cuda_rt_sys::driver::*;

use super::Function;
use crate::context::Loaded;
use crate::error::{Error, Result};
use crate::launch::{Extended, Shape};
use crate::raw::out;
use crate::{Context, LaunchConfig};

/// How far launches of one shape fill the device. See [`Function::occupancy`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Occupancy {
    /// The blocks that one multiprocessor holds at once.
    pub blocks_per_multiprocessor: u32,
    /// The blocks that the device holds at once, in whole clusters if there are any.
    pub resident_blocks: u32,
    /// The part of a multiprocessor's warps that these blocks fill, from 0 to 1.
    pub fraction: f64,
}

impl Function {
    /// How far blocks like those of `config` fill the device. Its grid does not matter.
    ///
    /// ```
    /// # use cuda_rt::prelude::*;
    /// #[kernel]
    /// fn clear(data: &mut [f32]) {
    ///     "data[threadIdx.x] = 0;"
    /// }
    ///
    /// let clear = clear_handle().load(&Context::auto()?)?;
    /// assert!(clear.occupancy(LaunchConfig::new(1, 256))?.fraction > 0.5);
    /// let one_thread_each = clear.linear_config(1_000_000)?;
    /// # Ok::<(), cuda_rt::Error>(())
    /// ```
    #[doc(alias("cuOccupancyMaxActiveBlocksPerMultiprocessor", "cuOccupancyMaxActiveClusters"))]
    pub fn occupancy(&self, config: LaunchConfig) -> Result<Occupancy> {
        let context = &self.context;
        let kernel = &*self.loaded;
        let launch = self.one_cluster(config)?;
        let blocks = kernel.blocks_per_multiprocessor(context, launch.shape)?;
        let warp = context.device().unsigned_attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE)?;
        let most = context
            .device()
            .unsigned_attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?;
        let threads = blocks * launch.shape.threads().next_multiple_of(warp);
        Ok(Occupancy {
            blocks_per_multiprocessor: blocks,
            resident_blocks: kernel.resident_blocks(context, &launch)?,
            fraction: f64::from(threads) / f64::from(most),
        })
    }

    /// The largest number of threads in a block that gives the highest occupancy, where a block of
    /// `n` threads needs `shared_bytes(n)` of dynamic shared memory. A kernel's `block` option wins.
    #[doc(alias = "cuOccupancyMaxPotentialBlockSize")]
    pub fn best_block(&self, shared_bytes: impl Fn(u32) -> usize) -> Result<u32> {
        let context = &self.context;
        let kernel = &*self.loaded;
        if let Some(block) = kernel.signature.options.block {
            return Ok(block.iter().fold(1, |threads, &extent| extent.saturating_mul(threads)));
        }
        let warp = context.device().unsigned_attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE)?;
        let room = context.limits().dynamic_shared_bytes(kernel.static_shared_bytes);
        let mut best = (0, 0);
        for threads in (1..=kernel.max_threads.div_ceil(warp)).map(|warps| warps * warp) {
            let threads = threads.min(kernel.max_threads);
            let bytes = shared_bytes(threads).max(kernel.signature.options.shared_bytes as usize);
            if bytes <= room as usize {
                let config = LaunchConfig::new(0, threads).shared_bytes(bytes);
                let shape = self.one_cluster(config)?.shape;
                let resident = threads * kernel.blocks_per_multiprocessor(context, shape)?;
                best = best.max((resident, threads));
            }
        }
        match best {
            (0, _) => Err(Error::invalid(format_args!(
                "could not choose a block for `{}`: none fits in the {room} bytes of dynamic \
                 shared memory that the device has for it",
                self.name()
            ))),
            (_, threads) => Ok(threads),
        }
    }

    /// Like [`LaunchConfig::linear`], in blocks of [`Function::best_block`].
    pub fn linear_config(&self, threads: usize) -> Result<LaunchConfig> {
        Ok(LaunchConfig::cover(threads, self.best_shape()?))
    }

    /// As many blocks of [`Function::best_block`] as run at once: the shape for a grid-stride loop,
    /// a persistent kernel or a cooperative launch.
    pub fn resident_config(&self) -> Result<LaunchConfig> {
        let block = self.best_shape()?;
        let blocks = self.occupancy(LaunchConfig::new(0, block))?.resident_blocks;
        let [_, y, z] = self.loaded.cluster.unwrap_or([1; 3]);
        Ok(LaunchConfig::new([blocks / (y * z), y, z], block))
    }

    /// The most dynamic shared memory that each block like those of `config` can have, for `blocks` of them
    /// to share a multiprocessor.
    #[doc(alias = "cuOccupancyAvailableDynamicSMemPerBlock")]
    pub fn available_shared_bytes(&self, config: LaunchConfig, blocks: u32) -> Result<usize> {
        let context = &self.context;
        let kernel = &*self.loaded;
        let fits = |bytes: u32| -> Result<bool> {
            let config = config.shared_bytes(bytes as usize);
            Ok(kernel.blocks_per_multiprocessor(context, self.one_cluster(config)?.shape)?
                >= blocks)
        };
        // The driver has a call for this, but it forgets what it reserves for itself in each block.
        let mut least = kernel.signature.options.shared_bytes;
        let mut most = context.limits().dynamic_shared_bytes(kernel.static_shared_bytes);
        if !fits(least)? {
            return Err(Error::invalid(format_args!(
                "{blocks} such blocks of `{}` do not fit on one multiprocessor",
                self.name()
            )));
        }
        while least < most {
            let middle = most - (most - least) / 2;
            (least, most) = if fits(middle)? { (middle, most) } else { (least, middle - 1) };
        }
        Ok(least as usize)
    }

    /// The most blocks like those of `config` that a cluster can have. It is 1 without clusters.
    #[doc(alias = "cuOccupancyMaxPotentialClusterSize")]
    pub fn max_cluster_size(&self, config: LaunchConfig) -> Result<u32> {
        let shape = self.one_cluster(config)?.shape;
        if !self.context.limits().clusters {
            return Ok(1);
        }
        self.loaded.allow_large_clusters(&self.context)?;
        self.loaded.max_cluster_size(&self.context, shape)
    }

    fn best_shape(&self) -> Result<[u32; 3]> {
        self.loaded.signature.options.block.map_or_else(|| Ok([self.best_block(|_| 0)?, 1, 1]), Ok)
    }

    /// A checked launch of a single cluster of `config`, or else of a single block.
    fn one_cluster(&self, config: LaunchConfig) -> Result<Extended> {
        let context = &self.context;
        let kernel = &*self.loaded;
        let config = config.of_one_thread();
        let shape = Shape::of(&config, kernel, context.limits())?;
        kernel.allow_shared_bytes(context, shape.shared_bytes)?;
        Extended::of(&config, shape, kernel, context)
    }
}

impl Loaded {
    fn blocks_per_multiprocessor(&self, context: &Context, shape: Shape) -> Result<u32> {
        let threads = shape.threads() as i32;
        let bytes = shape.shared_bytes as usize;
        // SAFETY: the function is loaded, and the pointer is valid for the write.
        self.count(context, |d, blocks| unsafe {
            d.cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
                blocks,
                self.raw,
                threads,
                bytes,
                CU_OCCUPANCY_DEFAULT,
            )
        })
    }

    /// How many blocks like those of `launch` the device runs at once.
    pub(crate) fn resident_blocks(&self, context: &Context, launch: &Extended) -> Result<u32> {
        let Some(cluster) = launch.cluster else {
            let each = self.blocks_per_multiprocessor(context, launch.shape)?;
            return Ok(each * context.device().multiprocessor_count()?);
        };
        let clusters = self.count(context, |d, clusters| {
            // SAFETY: the function is loaded, and the pointers are valid.
            launch.with_raw(CUstream::default(), |config| unsafe {
                d.cuOccupancyMaxActiveClusters(clusters, self.raw, config)
            })
        })?;
        Ok(clusters * cluster.iter().product::<u32>())
    }

    pub(crate) fn max_cluster_size(&self, context: &Context, shape: Shape) -> Result<u32> {
        self.count(context, |d, blocks| {
            // SAFETY: the function is loaded, and the pointers are valid.
            Extended::plain(shape).with_raw(CUstream::default(), |config| unsafe {
                d.cuOccupancyMaxPotentialClusterSize(blocks, self.raw, config)
            })
        })
    }

    fn count(
        &self,
        context: &Context,
        ask: impl FnOnce(&Driver, *mut i32) -> Result<(), DriverError>,
    ) -> Result<u32> {
        let doing = format_args!("compute the occupancy of `{}`", self.signature.name);
        context.call(doing, |driver| out(|count| ask(driver, count))).map(i32::unsigned_abs)
    }
}
