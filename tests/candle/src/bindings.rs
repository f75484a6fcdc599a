//! A module for each top-level `.cu` file, with a generic function for each family of kernels.
//!
//! `info` is a tensor's dimensions followed by each input's strides, or null if it is contiguous.

use std::ffi::c_void;

use cuda_rt::prelude::*;

type Info = DeviceConstPtr<usize>;
type In<T> = DeviceConstPtr<T>;
type Out<T> = DevicePtr<T>;

macro_rules! bind {
    ($($file:ident { $($kernels:tt)* })*) => {$(
        #[kernels(file = concat!(env!("CANDLE_KERNELS"), "/", stringify!($file), ".cu"))]
        pub mod $file {
            use super::*;
            $($kernels)*
        }
    )*};
}

bind! {
    affine {
        #[kernel(name = "affine_{T}")]
        pub fn affine<T: DeviceCopy>(n: usize, rank: usize, info: Info, x: In<T>, out: Out<T>, mul: T, add: T);
    }
    binary {
        #[kernel(name = "badd_{T}")]
        pub fn add<T: DeviceCopy>(n: usize, rank: usize, info: Info, x: In<T>, y: In<T>, out: Out<T>);
        #[kernel(name = "bmul_{T}")]
        pub fn mul<T: DeviceCopy>(n: usize, rank: usize, info: Info, x: In<T>, y: In<T>, out: Out<T>);
        #[kernel(name = "bdiv_{T}")]
        pub fn div<T: DeviceCopy>(n: usize, rank: usize, info: Info, x: In<T>, y: In<T>, out: Out<T>);
        #[kernel(name = "lt_{T}")]
        pub fn less<T: DeviceCopy>(n: usize, rank: usize, info: Info, x: In<T>, y: In<T>, out: Out<u8>);
    }
    cast {
        #[kernel(name = "cast_{S}_{T}")]
        pub fn cast<S: DeviceCopy, T: DeviceCopy>(n: usize, rank: usize, info: Info, x: In<S>, out: Out<T>);
    }
    conv {
        pub fn upsample_nearest2d_f32(width: usize, height: usize, x_scale: f64, y_scale: f64, info: Info, x: In<f32>, out: Out<f32>);
    }
    fill {
        pub fn fill_bf16(out: Out<bf16>, value: bf16, n: usize);
    }
    indexing {
        #[kernel(name = "is_u32_{T}")]
        pub fn index_select<T: DeviceCopy>(
            n: usize, rank: usize, info: Info, ids: In<u32>, x: In<T>, out: Out<T>,
            left: usize, selected_from: usize, selected: usize, right: usize,
        );
    }
    mmvq_gguf {
        pub fn mmvq_gguf_quantize_q8_1_f32(x: In<f32>, out: Out<c_void>, n: i32, padded: i32);
    }
    quantized {
        pub fn quantize_q8_1(x: In<f32>, out: Out<c_void>, n: i32, padded: i32);
    }
    reduce {
        #[kernel(name = "softmax_{T}")]
        pub fn softmax<T: DeviceCopy>(x: In<T>, out: Out<T>, columns: i32);
        #[kernel(name = "rmsnorm_{T}")]
        pub fn rms_norm<T: DeviceCopy>(x: In<T>, out: Out<T>, weights: In<T>, columns: i32, threads: i32, epsilon: f32);
    }
    sort {
        #[kernel(name = "asort_asc_{T}")]
        pub fn ascending<T: DeviceCopy>(x: In<T>, out: Out<u32>, columns: i32, padded: i32);
        #[kernel(name = "asort_desc_{T}")]
        pub fn descending<T: DeviceCopy>(x: In<T>, out: Out<u32>, columns: i32, padded: i32);
    }
    ternary {
        pub fn where_u8_f16(n: usize, rank: usize, info: Info, condition: In<u8>, x: In<f16>, y: In<f16>, out: Out<f16>);
    }
    unary {
        #[kernel(name = "uexp_{T}")]
        pub fn exp<T: DeviceCopy>(n: usize, rank: usize, info: Info, x: In<T>, out: Out<T>);
        #[kernel(name = "urelu_{T}")]
        pub fn relu<T: DeviceCopy>(n: usize, rank: usize, info: Info, x: In<T>, out: Out<T>);
        #[kernel(name = "usilu_{T}")]
        pub fn silu<T: DeviceCopy>(n: usize, rank: usize, info: Info, x: In<T>, out: Out<T>);
        #[kernel(name = "utanh_{T}")]
        pub fn tanh<T: DeviceCopy>(n: usize, rank: usize, info: Info, x: In<T>, out: Out<T>);
    }
}
