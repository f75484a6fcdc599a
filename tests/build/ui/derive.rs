use cuda_rt::prelude::*;

#[derive(Clone, Copy, DeviceCopy)]
struct NoRepr { a: u8 }

#[derive(Clone, Copy, DeviceCopy)]
#[repr(C)]
struct Empty;

#[derive(Clone, Copy, DeviceCopy)]
#[repr(C)]
struct Borrowed<'a> { a: &'a u8 }

#[derive(Clone, Copy, DeviceCopy)]
#[repr(transparent)]
struct TwoFields(u8, ());

#[derive(Clone, Copy, DeviceCopy)]
#[repr(C)]
#[device_copy(rename = "a")]
struct Names { class: u8, #[device_copy(name = "a b")] b: u8 }

#[derive(Clone, Copy, DeviceCopy)]
#[repr(C)]
union Either { a: u8, b: i8 }

#[derive(Clone, Copy, DeviceCopy)]
enum NoWidth { A, B(u8) }

#[derive(Clone, Copy, DeviceCopy)]
#[repr(u8, align(4))]
enum Aligned { A }

#[derive(Clone, Copy, DeviceCopy)]
#[repr(C)]
#[allow(warnings)]
enum TooWide { A = 1 << 40 }

#[derive(Clone, Copy, DeviceCopy)]
#[repr(u8)]
enum Generic<const N: usize> { A }

mod impostor {
    pub type PhantomData = cuda_rt::DevicePtr<u8>;
}

#[derive(Clone, Copy, DeviceCopy)]
#[repr(C)]
struct Hidden { a: u64, b: impostor::PhantomData }

// A refused type raises no errors where it is used.
fn upload(stream: &Stream) {
    let _ = stream.upload(&[NoRepr { a: 1 }]);
}

fn main() {}
