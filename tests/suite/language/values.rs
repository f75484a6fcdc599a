//! Every built-in kind of parameter arrives as it was passed.

use std::ffi::c_void;

use cuda_rt::Result;
use cuda_rt::prelude::*;
use cuda_rt::types::{Bool, Complex64, F8E4M3, F8E5M2};
use cuda_rt::vector::*;

use super::{stream, threads};

#[test]
fn scalars_arrive_whole() -> Result<()> {
    #[kernel(unsafe(trusted))]
    fn widen(
        a: i8,
        b: u8,
        c: i16,
        d: u16,
        e: i32,
        f: u32,
        g: isize,
        h: bool,
        i: f32,
        j: f64,
        k: i128,
        out: &mut [f64],
    ) {
        r"
        double all[] = {1.0 * a, 1.0 * b, 1.0 * c, 1.0 * d, 1.0 * e, 1.0 * f, 1.0 * g, 1.0 * h, i, j,
                        1.0 * (long long)(k >> 64)};
        for (int n = 0; n < 11; ++n) out[n] = all[n];
        "
    }
    let stream = stream();
    let mut out = stream.zeros(11)?;
    let one = threads(1);
    let big = -(1_isize << 40);
    widen(&stream, one, -1, 255, -2, 65535, -3, u32::MAX, big, true, 0.5, 0.1, -7 << 64, &mut out)?;
    let expected =
        [-1.0, 255.0, -2.0, 65535.0, -3.0, 4294967295.0, big as f64, 1.0, 0.5, 0.1, -7.0];
    assert_eq!(stream.download(&out)?, expected);
    Ok(())
}

#[test]
fn every_vector_type_has_cudas_layout() -> Result<()> {
    macro_rules! check {
        ($($vector:ident)*) => {{
            #[derive(Clone, Copy, DeviceCopy)]
            #[repr(C)]
            struct All($($vector),*);
            #[kernel]
            fn take(all: All) {
                ""
            }
            take_handle().check("sm_80")
        }};
    }
    check!(
        Char1 Char2 Char3 Char4 UChar1 UChar2 UChar3 UChar4 Short1 Short2 Short3 Short4
        UShort1 UShort2 UShort3 UShort4 Int1 Int2 Int3 Int4 UInt1 UInt2 UInt3 UInt4
        LongLong1 LongLong2 LongLong3 LongLong4 ULongLong1 ULongLong2 ULongLong3 ULongLong4
        Float1 Float2 Float3 Float4 Double1 Double2 Double3 Double4 Half2 BFloat162
    )
}

#[test]
fn vectors_and_small_floats_arrive_whole() -> Result<()> {
    #[kernel(unsafe(trusted))]
    fn gather(a: UChar3, b: Float4, c: f16, d: bf16, e: F8E4M3, out: &mut [Float4]) {
        "out[0] = make_float4(a.z + b.w, float(c), float(d), float(e));"
    }
    let stream = stream();
    let mut out = stream.zeros(1)?;
    let a = UChar3::new(1, 2, 3);
    let b = Float4::new(0.0, 0.0, 0.0, 0.5);
    let c = f16::from_f32(1.25);
    let d = bf16::from_f32(-3.0);
    let e = F8E4M3::from_f32(448.0);
    gather(&stream, threads(1), a, b, c, d, e, &mut out)?;
    assert_eq!(stream.download(&out)?, [Float4::new(3.5, 1.25, -3.0, 448.0)]);
    Ok(())
}

#[test]
fn the_host_rounds_to_fp8_as_cuda_does() -> Result<()> {
    #[kernel(unsafe(trusted))]
    fn narrow(values: &[f16], e4m3: &mut [F8E4M3], e5m2: &mut [F8E5M2]) {
        r"
        size_t i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i >= values.size()) return;
        e4m3[i] = __nv_fp8_e4m3(float(values[i]));
        e5m2[i] = __nv_fp8_e5m2(float(values[i]));
        "
    }
    let all = (0..=u16::MAX).step_by(16).map(f16::from_bits);
    let values: Vec<_> = all.filter(|value| !value.is_nan()).collect();
    let stream = stream();
    let mut e4m3 = stream.zeros(values.len())?;
    let mut e5m2 = stream.zeros(values.len())?;
    let config = LaunchConfig::linear(values.len());
    narrow(&stream, config, &stream.upload(&values)?, &mut e4m3, &mut e5m2)?;
    let results = stream.download(&e4m3)?.into_iter().zip(stream.download(&e5m2)?);
    for (value, (e4m3, e5m2)) in values.iter().map(|value| value.to_f32()).zip(results) {
        assert_eq!(F8E4M3::from_f32(value).to_bits(), e4m3.to_bits(), "{value}");
        assert_eq!(F8E5M2::from_f32(value).to_bits(), e5m2.to_bits(), "{value}");
    }
    Ok(())
}

#[test]
fn complex_numbers_have_arithmetic() -> Result<()> {
    #[kernel(unsafe(trusted))]
    fn rotate(by: Complex64, data: &mut [Complex64]) {
        "data[0] *= by;"
    }
    let stream = stream();
    let mut data = stream.upload(&[Complex64::new(1.0, 2.0)])?;
    rotate(&stream, threads(1), Complex64::new(0.0, 1.0), &mut data)?;
    assert_eq!(stream.download(&data)?, [Complex64::new(-2.0, 1.0)]);
    Ok(())
}

#[test]
fn void_null_bool_and_double_pointers_work() -> Result<()> {
    #[kernel]
    fn follow(
        bytes: DeviceConstPtr<c_void>,
        absent: DevicePtr<f32>,
        rows: DeviceConstPtr<DevicePtr<u32>>,
        flags: DevicePtr<Bool>,
    ) {
        "rows[1][0] = *static_cast<const unsigned*>(bytes); flags[1] = absent == nullptr;"
    }
    let stream = stream();
    let source = stream.upload(&[77_u32])?;
    let target = stream.zeros::<u32>(2)?;
    let rows = stream.upload(&[target.ptr(), target.ptr().offset(1)])?;
    let mut flags = stream.zeros::<Bool>(2)?;
    // SAFETY: every pointer that the kernel follows is in bounds, and all work is on one stream.
    unsafe { follow(&stream, threads(1), &source, DevicePtr::null(), &rows, &mut flags)? };
    assert_eq!(stream.download(&target)?, [0, 77]);
    assert_eq!(stream.download(&flags)?, [Bool::FALSE, Bool::TRUE]);
    Ok(())
}
