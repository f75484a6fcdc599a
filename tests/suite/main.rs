//! The test suite. It runs on the device that `CUDA_RT_DEVICE` selects.
