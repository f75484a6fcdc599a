//! Turns CUDA C++ source into a loadable image, with no GPU involved.
