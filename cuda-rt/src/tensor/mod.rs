//! Views with a shape and strides, and what elementwise kernels take.
//!
//! A tensor owns nothing and computes nothing. Its strides count elements, and its outermost axis
//! comes first, as in NumPy, ndarray and DLPack. The extents of copies and textures run the other way.
//!
//! ```
//! # use cuda_rt::prelude::*;
//! #[kernel(elementwise)]
//! fn add(x: &f32, y: &f32, sum: &mut f32) {
//!     "sum = x + y;"
//! }
//!
//! let stream = Context::auto()?.new_stream()?;
//! let (x, row) = (stream.upload(&[1.0, 2.0, 3.0, 4.0])?, stream.upload(&[10.0, 20.0])?);
//! let mut sum = stream.alloc(4)?;
//! add(&stream, &x.tensor([2, 2])?.transposed(), &row, &mut sum.tensor_mut([2, 2])?)?;
//! assert_eq!(stream.download(&sum)?, [11.0, 23.0, 12.0, 24.0]);
//! # Ok::<(), cuda_rt::Error>(())
//! ```

// `layout` is the arithmetic of shapes, `view` puts it over memory, and `shaping` makes the first
// view of a buffer. `passing` hands views to kernels, `elements` forgets their rank, and `elementwise`
// launches kernels of that form.
mod copy;
pub(crate) mod elements;
pub(crate) mod elementwise;
pub(crate) mod layout;
mod passing;
mod shaping;
mod view;

pub use copy::copy_handle;
pub use elements::{Elements, ElementsArg, ElementsMut};
pub use view::{OneMoreThan, Rank, TensorView, TensorViewMut};
