//! Each file compiles to machine code as it is, and a kernel of it is proved.

use crate::bindings::*;

macro_rules! compiles {
    ($($file:ident: $kernel:expr,)*) => {$(
        #[test]
        fn $file() -> cuda_rt::Result<()> {
            $kernel.check("sm_80")
        }
    )*};
}

compiles! {
    affine: affine::affine_handle::<f32>(),
    binary: binary::add_handle::<f32>(),
    cast: cast::cast_handle::<f32, f32>(),
    conv: conv::upsample_nearest2d_f32_handle(),
    fill: fill::fill_bf16_handle(),
    indexing: indexing::index_select_handle::<f32>(),
    mmvq_gguf: mmvq_gguf::mmvq_gguf_quantize_q8_1_f32_handle(),
    quantized: quantized::quantize_q8_1_handle(),
    reduce: reduce::softmax_handle::<f32>(),
    sort: sort::ascending_handle::<f32>(),
    ternary: ternary::where_u8_f16_handle(),
    unary: unary::exp_handle::<f32>(),
}
