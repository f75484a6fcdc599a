//! Arrays, and the textures and surfaces through which kernels reach them.
//!
//! A [`Texture`] or [`Surface`] keeps its [`DeviceArray`] or buffer alive, and a launch with it is
//! ordered as a use of that memory.

mod array;
mod copy;
mod object;
mod sampled;
mod sampling;
mod surface;
mod texel;

pub use array::{ArrayOptions, DeviceArray};
pub use sampled::{LinearTexture, Texture, TextureSource};
pub use sampling::{Edge, Filter, Sampling};
pub use surface::Surface;
pub use texel::{ReadAs, Texel};
