//! What `cuda-rt bind` prints is proved, and runs. The command's own test keeps `varied.rs` current.

use cuda_rt::prelude::*;
use cuda_rt::types::Bool;
use cuda_rt::vector::Short2;
use cuda_rt::{Result, f16};

use self::varied::{Counter, Operation, Range, Window};
use crate::support::{own_context, stream};

include!("varied.rs");

fn one() -> LaunchConfig {
    LaunchConfig::new(1, 1)
}

#[test]
fn enums_typedefs_and_managed_variables() -> Result<()> {
    let stream = own_context()?.new_stream()?;
    let right = stream.upload(&[4.0])?;
    let mut out = stream.zeros(1)?;
    for (operation, expected) in [(Operation::Add, 7.0), (Operation::TakeLarger, 4.0)] {
        // SAFETY: it touches one element of each.
        unsafe { varied::combine_two(&stream, one(), operation, 3.0, &right, &mut out)? };
        assert_eq!(stream.download(&out)?, [expected]);
    }
    assert_eq!(varied::LAUNCHES.read(&stream)?, 2);
    Ok(())
}

#[test]
fn nested_structs_and_constant_arrays() -> Result<()> {
    let stream = stream()?;
    let levels = [Range { lowest: 0.0, highest: 1.0 }, Range { lowest: 2.0, highest: 3.0 }];
    let window = Window { top_left: Short2::new(1, 2), levels, is_open: Bool::from(true) };
    let mut out = stream.zeros(1)?;
    varied::FILTER_TAPS.write(&stream, &[[0.0; 3], [0.0, 0.0, 5.0]])?;
    // SAFETY: it writes one element, and there is a second level.
    unsafe { varied::measure(&stream, one(), window, 1, &mut out)? };
    assert_eq!(stream.download(&out)?, [f16::from_f32(17.0)]);
    Ok(())
}

#[test]
fn an_opaque_type_keeps_its_state_on_the_device() -> Result<()> {
    let stream = stream()?;
    let mut counter = stream.zeros::<Counter>(1)?;
    let mut out = stream.zeros(1)?;
    for _ in 0..3 {
        // SAFETY: it touches one element of each.
        unsafe { varied::count(&stream, one(), &mut counter, &mut out)? };
    }
    assert_eq!(stream.download(&out)?, [3]);
    Ok(())
}

#[test]
fn an_opaque_type_is_proved_by_size_and_alignment() {
    #[derive(Clone, Copy, DeviceCopy)]
    #[device_copy(name = "Counter", opaque)]
    #[repr(C, align(8))]
    struct Longer([u8; 16]);

    #[derive(Clone, Copy, DeviceCopy)]
    #[device_copy(name = "Counter", opaque)]
    #[repr(C)]
    struct Looser([u8; 8]);

    #[kernel(file = "tests/kernels/varied.cu", name = "count")]
    fn longer(counter: DevicePtr<Longer>, out: DevicePtr<u64>);
    #[kernel(file = "tests/kernels/varied.cu", name = "count")]
    fn looser(counter: DevicePtr<Looser>, out: DevicePtr<u64>);

    let message = longer_handle().check("sm_80").unwrap_err().to_string();
    assert!(message.contains("16 bytes"), "{message}");
    let message = looser_handle().check("sm_80").unwrap_err().to_string();
    assert!(message.contains("aligned to 1"), "{message}");
}

#[test]
fn templates_and_kernels_that_macros_make() -> Result<()> {
    #[derive(Clone, Copy, DeviceCopy)]
    #[device_copy(name = "Interval<int>")]
    #[repr(C)]
    struct Interval {
        low: i32,
        high: i32,
    }

    let stream = stream()?;
    let mut number = stream.zeros(1)?;
    let mut byte = stream.zeros(1)?;
    // SAFETY: each touches one element.
    unsafe {
        varied::width::<i32, Interval>(&stream, one(), Interval { low: 2, high: 7 }, &mut number)?;
        varied::repeat::<i32, 3, true>(&stream, one(), &mut number)?;
        varied::fill_byte(&stream, one(), &mut byte)?;
    }
    assert_eq!(stream.download(&number)?, [-15]);
    assert_eq!(stream.download(&byte)?, [1]);
    assert!(varied::width_handle::<f32, Interval>().check("sm_80").is_err());
    Ok(())
}

#[test]
fn a_template_takes_a_type_that_only_cpp_looks_into() -> Result<()> {
    #[derive(Clone, Copy, DeviceCopy)]
    #[device_copy(name = "Config<short, 3>", opaque)]
    #[repr(C)]
    struct Shorts([u8; 1]);

    #[kernel(name = "scale<{C}, {T}, ({T}){V}>")]
    fn scale<C: DeviceCopy, T: DeviceCopy, const V: i32, X: DeviceCopy>(x: DevicePtr<X>) {
        "template <class T, int N> struct Config { typedef T Element; enum { FACTOR = N }; };
         template <class C, class T, T V>
         __global__ void scale(typename C::Element* x) { *x = *x * C::FACTOR + V; }"
    }

    let stream = stream()?;
    let mut x = stream.upload(&[2_i16])?;
    // SAFETY: it touches the one element.
    unsafe { scale::<Shorts, u8, 1, i16>(&stream, one(), &mut x)? };
    assert_eq!(stream.download(&x)?, [7]);
    assert!(scale_handle::<Shorts, u8, 1, f32>().check("sm_80").is_err());
    Ok(())
}
