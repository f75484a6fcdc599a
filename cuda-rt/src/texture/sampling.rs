//! How a texture turns coordinates into a sample.

use cuda_rt_sys::driver::*;

use super::ReadAs;

/// How a texture turns coordinates into a sample.
///
/// ```
/// use cuda_rt::texture::{Edge, Filter, Sampling};
///
/// let tiled = Sampling::new().filter(Filter::Linear).normalized(true).edge(Edge::Wrap);
/// assert_eq!(tiled.edges, [Edge::Wrap; 3]);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
#[must_use]
pub struct Sampling {
    /// What lies between the centres of texels.
    pub filter: Filter,
    /// What lies beyond the ends of `x`, `y` and `z`.
    pub edges: [Edge; 3],
    /// Whether coordinates run from 0 to 1, and not from 0 to the size.
    pub normalized: bool,
    /// The sample beyond an [`Edge::Border`].
    pub border: [f32; 4],
    /// Whether `u8` colours are converted from sRGB to linear light.
    pub srgb: bool,
}

/// What lies between the centres of texels. That of texel `i` is at `i + 0.5`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(u32)]
#[non_exhaustive]
pub enum Filter {
    /// The nearest texel.
    #[default]
    Nearest = CU_TR_FILTER_MODE_POINT,
    /// A blend of the neighbours, with weights in steps of 1/256. The sample must be of floats.
    Linear = CU_TR_FILTER_MODE_LINEAR,
}

/// What lies beyond the end of an axis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(u32)]
#[non_exhaustive]
pub enum Edge {
    /// The last texel.
    #[default]
    Clamp = CU_TR_ADDRESS_MODE_CLAMP,
    /// The border's colour.
    Border = CU_TR_ADDRESS_MODE_BORDER,
    /// The texture again. This needs normalized coordinates.
    Wrap = CU_TR_ADDRESS_MODE_WRAP,
    /// Its mirror image. This needs normalized coordinates.
    Mirror = CU_TR_ADDRESS_MODE_MIRROR,
}

impl Sampling {
    /// The nearest texel, with coordinates in texels that are clamped to the edges.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the filter.
    pub fn filter(self, filter: Filter) -> Self {
        Self { filter, ..self }
    }

    /// Sets the edge of every axis.
    pub fn edge(self, edge: Edge) -> Self {
        Self { edges: [edge; 3], ..self }
    }

    /// Makes coordinates run from 0 to 1.
    pub fn normalized(self, normalized: bool) -> Self {
        Self { normalized, ..self }
    }

    /// Surrounds the texture with a border of this colour.
    pub fn border(self, colour: [f32; 4]) -> Self {
        Self { border: colour, ..self.edge(Edge::Border) }
    }

    /// Converts `u8` colours from sRGB to linear light.
    pub fn srgb(self, srgb: bool) -> Self {
        Self { srgb, ..self }
    }

    /// The driver's form, or why the hardware would do something other than what this says.
    pub(super) fn encode<T: ReadAs<S>, S>(&self) -> Result<CUDA_TEXTURE_DESC, &'static str> {
        let repeats = self.edges.iter().any(|edge| matches!(edge, Edge::Wrap | Edge::Mirror));
        if repeats && !self.normalized {
            return Err("`Wrap` and `Mirror` need coordinates from 0 to 1: add `normalized`");
        }
        if T::IS_INTEGER && self.filter == Filter::Linear {
            return Err(
                "integers cannot be blended: read them as floats, or use `Filter::Nearest`",
            );
        }
        if T::IS_INTEGER && self.border != [0.0; 4] {
            return Err("the border around integers is zero: read them as floats for another");
        }
        if self.srgb && (T::IS_INTEGER || T::FORMAT != CU_AD_FORMAT_UNSIGNED_INT8) {
            return Err("`srgb` needs `u8` channels that are read as floats");
        }
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        Ok(CUDA_TEXTURE_DESC {
            addressMode: self.edges.map(|edge| edge as CUaddress_mode),
            filterMode: self.filter as CUfilter_mode,
            flags: flag(T::IS_INTEGER, CU_TRSF_READ_AS_INTEGER)
                | flag(self.normalized, CU_TRSF_NORMALIZED_COORDINATES)
                | flag(self.srgb, CU_TRSF_SRGB),
            borderColor: self.border,
            ..Default::default()
        })
    }

    pub(super) fn decode(raw: &CUDA_TEXTURE_DESC) -> Self {
        Self {
            filter: match raw.filterMode {
                CU_TR_FILTER_MODE_LINEAR => Filter::Linear,
                _ => Filter::Nearest,
            },
            edges: raw.addressMode.map(|mode| match mode {
                CU_TR_ADDRESS_MODE_BORDER => Edge::Border,
                CU_TR_ADDRESS_MODE_WRAP => Edge::Wrap,
                CU_TR_ADDRESS_MODE_MIRROR => Edge::Mirror,
                _ => Edge::Clamp,
            }),
            normalized: raw.flags & CU_TRSF_NORMALIZED_COORDINATES != 0,
            border: raw.borderColor,
            srgb: raw.flags & CU_TRSF_SRGB != 0,
        }
    }
}
