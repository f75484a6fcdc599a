//! Type and const parameters, as template arguments and as parts of a name.

use cuda_rt::Result;
use cuda_rt::prelude::*;

use super::{assert_fails, stream, threads};

#[kernel(unsafe(trusted), block = LANES)]
fn fill<T: DeviceCopy, const LANES: usize, const STEP: i32>(data: &mut [T], first: T) {
    "static_assert(LANES > 0); data[threadIdx.x] = first + T(STEP * int(threadIdx.x));"
}

#[test]
fn each_instance_gets_its_own_arguments() -> Result<()> {
    let stream = stream();
    let mut ints = stream.zeros::<i64>(3)?;
    fill::<i64, 3, -2>(&stream, threads(3), &mut ints, 1 << 40)?;
    assert_eq!(stream.download(&ints)?, [1 << 40, (1 << 40) - 2, (1 << 40) - 4]);
    fill::<i64, 2, 5>(&stream, threads(2), &mut ints, 0)?;
    assert_eq!(stream.download(&ints)?, [0, 5, (1 << 40) - 4]);

    let mut floats = stream.zeros::<f32>(2)?;
    fill::<f32, 2, 5>(&stream, threads(2), &mut floats, 0.5)?;
    assert_eq!(stream.download(&floats)?, [0.5, 5.5]);
    assert_fails(fill::<f32, 2, 5>(&stream, threads(1), &mut floats, 0.5), &["fill<f32, 2, 5>"]);
    Ok(())
}

#[test]
fn a_branch_for_another_type_is_discarded() -> Result<()> {
    #[kernel(unsafe(trusted))]
    fn first_lane<T: DeviceCopy, const IS_VECTOR: bool>(value: T, out: &mut [f32]) {
        "if constexpr (IS_VECTOR) out[0] = value.x; else out[1] = value;"
    }
    use cuda_rt::vector::Float2;
    let stream = stream();
    let mut out = stream.zeros(2)?;
    first_lane::<_, true>(&stream, threads(1), Float2::new(1.0, 9.0), &mut out)?;
    first_lane::<f32, false>(&stream, threads(1), 2.0, &mut out)?;
    assert_eq!(stream.download(&out)?, [1.0, 2.0]);
    Ok(())
}

#[test]
fn the_extremes_of_constants_arrive_whole() -> Result<()> {
    #[kernel(unsafe(trusted))]
    fn extremes<const LOW: i64, const HIGH: u64>(out: &mut [u64]) {
        "out[0] = LOW; out[1] = HIGH;"
    }
    let stream = stream();
    let mut out = stream.zeros(2)?;
    extremes::<{ i64::MIN }, { u64::MAX }>(&stream, threads(1), &mut out)?;
    assert_eq!(stream.download(&out)?, [1 << 63, u64::MAX]);
    Ok(())
}

#[kernels(source = r#"
    #define AFFINE(NAME, T) extern "C" __global__ void NAME(T* x, T a, T b) { *x = a * *x + b; }
    AFFINE(affine_f32, float)
    AFFINE(affine_u8, unsigned char)
    AFFINE(affine_i32, unsigned)
    namespace ops {
    template <int Times, class T> __global__ void repeat(T* x) { *x *= Times; }
    template <class T, bool Negate> __global__ void sign(T* x) { if (Negate) *x = -*x; }
    }
"#)]
mod library {
    use cuda_rt::prelude::*;

    #[kernel(name = "affine_{T}")]
    pub fn affine<T: DeviceCopy>(x: DevicePtr<T>, a: T, b: T);
    #[kernel(name = "ops::repeat<3, {T}>")]
    pub fn triple<T: DeviceCopy>(x: DevicePtr<T>);
    #[kernel(name = "ops::sign")]
    pub fn sign<T: DeviceCopy, const NEGATE: bool>(x: DevicePtr<T>);
}

#[test]
fn families_and_templates_bind_as_generic_functions() -> Result<()> {
    let stream = stream();
    let mut float = stream.upload(&[2.0_f32])?;
    let mut byte = stream.upload(&[3_u8])?;
    // SAFETY: each kernel touches one element.
    unsafe {
        library::affine::<f32>(&stream, threads(1), &mut float, 4.0, 0.5)?;
        library::affine::<u8>(&stream, threads(1), &mut byte, 5, 1)?;
        library::triple::<u8>(&stream, threads(1), &mut byte)?;
        library::sign::<f32, true>(&stream, threads(1), &mut float)?;
    }
    assert_eq!(stream.download(&float)?, [-8.5]);
    assert_eq!(stream.download(&byte)?, [48]);
    Ok(())
}

#[test]
fn each_member_of_a_family_is_proved() {
    let wrong = library::affine_handle::<i32>().check("sm_80");
    assert_fails(wrong, &["kernel `affine<i32>`, parameter `a`", "`i32`", "`unsigned int`"]);
    assert_fails(library::affine_handle::<f64>().check("sm_80"), &["has no `affine_f64`"]);
}

#[test]
fn a_family_shares_one_image() -> Result<()> {
    let float = library::affine_handle::<f32>().image("sm_80")?;
    let byte = library::affine_handle::<u8>().image("sm_80")?;
    assert!(std::sync::Arc::ptr_eq(&float, &byte));
    Ok(())
}
