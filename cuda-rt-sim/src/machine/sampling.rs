//! The arithmetic of a texture unit: which texels a coordinate picks, and how they are blended.
//!
//! As in hardware, weights have eight fractional bits, and a blend is as precise as its format.

use half::f16;

use crate::memory::{Edge, Encoding, Sampler, TexelFormat, Texture};

/// A weight of one.
const ONE: i64 = 256;

/// A texel, or `None` for the border, and its share of a sample out of [`ONE`].
pub(super) type Tap = (Option<[usize; 3]>, i64);

/// The texel that `index` stands for on an axis with `len` of them.
fn fold(index: i64, len: usize, edge: Edge) -> Option<usize> {
    let len = len as i64;
    let folded = match edge {
        Edge::Wrap => index.rem_euclid(len),
        Edge::Clamp => index.clamp(0, len - 1),
        Edge::Mirror => index.rem_euclid(2 * len).min((-1 - index).rem_euclid(2 * len)),
        Edge::Border => index,
    };
    (0..len).contains(&folded).then_some(folded as usize)
}

/// The texel at whole coordinates.
pub(super) fn texel(texture: &Texture, sampler: &Sampler, at: [i64; 3]) -> Option<[usize; 3]> {
    let [x, y, z] = [0, 1, 2].map(|axis| fold(at[axis], texture.size[axis], sampler.edges[axis]));
    Some([x?, y?, z?])
}

/// A coordinate in texels.
fn scale(coordinate: f32, len: usize, edge: Edge, sampler: &Sampler) -> f64 {
    let repeats = matches!(edge, Edge::Wrap | Edge::Mirror);
    let coordinate = match f64::from(coordinate) {
        lost if lost.is_nan() || (repeats && lost.is_infinite()) => 0.0,
        far if repeats => far.rem_euclid(2.0),
        near => near.clamp(-1e9, 1e9),
    };
    if sampler.normalized_coordinates { coordinate * len as f64 } else { coordinate }
}

/// The texels of a sample that has `dimensions` coordinates, and zeros for the others.
pub(super) fn taps(
    texture: &Texture,
    sampler: &Sampler,
    at: [f32; 3],
    dimensions: usize,
) -> Vec<Tap> {
    let at =
        [0, 1, 2].map(|axis| scale(at[axis], texture.size[axis], sampler.edges[axis], sampler));
    if !sampler.interpolates {
        return vec![(texel(texture, sampler, at.map(|at| at.floor() as i64)), ONE)];
    }
    let mut fixed = at.map(|at| ((at - 0.5) * ONE as f64 + 0.5).floor() as i64);
    for axis in (0..3).filter(|&axis| sampler.edges[axis] == Edge::Clamp) {
        fixed[axis] = fixed[axis].clamp(0, (texture.size[axis] as i64 - 1) * ONE);
    }
    // Hardware has no 1D filter: it samples at y = 0, which is half border if there is one.
    if dimensions < 3 {
        fixed[2] = 0;
    }
    let [x, y, z] = fixed.map(|at| at >> 8);
    let [a, b, c] = fixed.map(|at| at & (ONE - 1));
    let part = |whole: i64, fraction: i64| (whole * fraction + ONE / 2) / ONE;
    let mut taps = Vec::with_capacity(8);
    for (z, plane) in [(z, ONE - c), (z + 1, c)] {
        let right = part(plane, a);
        let left = plane - right;
        let upper_left = part(left, ONE - b);
        let lower_right = part(right, b);
        let corners = [
            ([x, y, z], upper_left),
            ([x + 1, y, z], right - lower_right),
            ([x, y + 1, z], left - upper_left),
            ([x + 1, y + 1, z], lower_right),
        ];
        let used = corners.into_iter().filter(|&(_, weight)| weight != 0);
        taps.extend(used.map(|(at, weight)| (texel(texture, sampler, at), weight)));
    }
    taps
}

/// The face of a cube that a direction points at, and the place on it, from 0 to 1.
pub(super) fn on_cube([x, y, z]: [f32; 3]) -> (usize, [f32; 3]) {
    let (axis, major, s, t) = if z.abs() >= x.abs().max(y.abs()) {
        (2, z, x * z.signum(), -y)
    } else if y.abs() >= x.abs() {
        (1, y, x, z * y.signum())
    } else {
        (0, x, -z * x.signum(), -y)
    };
    let place = |along: f32| (along / major.abs() + 1.0) / 2.0;
    (2 * axis + usize::from(major.is_sign_negative()), [place(s), place(t), 0.0])
}

/// How a channel's bits become the 32 that a kernel gets.
#[derive(Clone, Copy)]
pub(super) struct Channel {
    encoding: Encoding,
    bits: u32,
    normalized: bool,
}

impl Channel {
    pub(super) fn new(format: TexelFormat, sampler: &Sampler) -> Self {
        let encoding = format.encoding;
        let bits = format.channel_bytes as u32 * 8;
        Self { encoding, bits, normalized: sampler.normalized_values }
    }

    /// The largest integer.
    fn max(self, bits: u32) -> f32 {
        ((1_u64 << (bits - u32::from(self.encoding == Encoding::Signed))) - 1) as f32
    }

    pub(super) fn decode(self, raw: u32) -> u32 {
        let unused = 32 - self.bits;
        let integer = match self.encoding {
            Encoding::Float if self.bits == 32 => return raw,
            Encoding::Float => return f16::from_bits(raw as u16).to_f32().to_bits(),
            Encoding::Unsigned => raw << unused >> unused,
            Encoding::Signed => ((raw << unused) as i32 >> unused) as u32,
        };
        if !self.normalized {
            return integer;
        }
        (integer as i32 as f32 / self.max(self.bits)).max(-1.0).to_bits()
    }

    /// The border's colour, as a texel would hold it.
    pub(super) fn border(self, colour: f32) -> u32 {
        let least = if self.encoding == Encoding::Signed { -1.0 } else { 0.0 };
        self.decode(match (self.encoding, self.bits) {
            (Encoding::Float, 16) => f16::from_f32(colour).to_bits().into(),
            _ if self.normalized => {
                (colour.clamp(least, 1.0) * self.max(self.bits)).round() as i32 as u32
            }
            _ => colour.to_bits(),
        })
    }

    /// Blends decoded values, which are floats unless there is only one.
    pub(super) fn blend(self, values: &[(u32, i64)]) -> u32 {
        if let [(only, _)] = values {
            return *only;
        }
        let terms = values.iter().map(|&(v, weight)| f64::from(f32::from_bits(v)) * weight as f64);
        let mean = terms.sum::<f64>() / ONE as f64;
        let rounded = match (self.encoding, self.bits) {
            (Encoding::Float, 32) => mean as f32,
            // The lowest bit makes ties round away from zero.
            (Encoding::Float, _) => {
                f16::from_f32(f32::from_bits((mean as f32).to_bits() | 1)).to_f32()
            }
            _ => (mean * f64::from(self.max(16))).round() as f32 / self.max(16),
        };
        rounded.to_bits()
    }
}
