//! Texture and surface objects: how a region's bytes are arranged as texels, and how to sample.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

pub(crate) const CUBE_FACES: usize = 6;

/// How the bits of one channel are meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Unsigned,
    Signed,
    Float,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct TexelFormat {
    pub(crate) encoding: Encoding,
    pub(crate) channel_bytes: usize,
    pub(crate) channels: usize,
}

impl TexelFormat {
    pub(crate) fn bytes(self) -> usize {
        self.channel_bytes * self.channels
    }
}

/// What a coordinate outside the texture refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Edge {
    Wrap,
    Clamp,
    Mirror,
    Border,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Sampler {
    pub(crate) edges: [Edge; 3],
    pub(crate) interpolates: bool,
    /// Whether coordinates run from 0 to 1.
    pub(crate) normalized_coordinates: bool,
    /// Whether integers are read as floats from 0 or -1 to 1.
    pub(crate) normalized_values: bool,
    pub(crate) border: [f32; 4],
}

#[derive(Debug)]
pub(crate) struct Texture {
    pub(crate) address: u64,
    /// In texels, and 1 for a dimension that it lacks.
    pub(crate) size: [usize; 3],
    pub(crate) row_pitch: usize,
    pub(crate) format: TexelFormat,
    /// `None` for a surface.
    pub(crate) sampler: Option<Sampler>,
}

impl Texture {
    /// One of its planes, as a texture of its own.
    pub(crate) fn layer(&self, z: usize) -> Self {
        Self { address: self.row(0, z), size: [self.size[0], self.size[1], 1], ..*self }
    }

    pub(crate) fn row(&self, y: usize, z: usize) -> u64 {
        self.address + ((z * self.size[1] + y) * self.row_pitch) as u64
    }
}

/// A machine's texture and surface objects, by the handle that kernels get.
#[derive(Debug, Default)]
pub(crate) struct Textures(RwLock<HashMap<u64, Arc<Texture>>>);

impl Textures {
    pub(crate) fn insert(&self, handle: u64, texture: Texture) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).insert(handle, Arc::new(texture));
    }

    pub(crate) fn remove(&self, handle: u64) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).remove(&handle);
    }

    pub(crate) fn get(&self, handle: u64) -> Option<Arc<Texture>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).get(&handle).cloned()
    }
}
