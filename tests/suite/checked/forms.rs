//! The option in each form, and what it lets a slice bind to.

#![forbid(unsafe_code)]

use cuda_rt::Result;
use cuda_rt::prelude::*;

use super::{assert_caught, assert_fails, threads};
use crate::support::{own_context, stream};

#[test]
fn a_body_is_checked_through_its_pointers_too() -> Result<()> {
    const LINE: u32 = line!() + 3;
    #[kernel(checked)]
    fn number(out: &mut [u32]) {
        "out.data()[threadIdx.x] = 10 + threadIdx.x;"
    }
    let stream = stream()?;
    let mut out = stream.zeros(5)?;
    number(&stream, threads(4), &mut out.slice_mut(1..4))?;
    let place = format!("forms.rs:{LINE}");
    assert_caught(stream.synchronize(), &["`number`", "`out`", &place, "thread (3, 0, 0)"]);
    assert_eq!(stream.download(&out)?, [0, 10, 11, 12, 0]);
    Ok(())
}

#[test]
fn an_index_of_a_slice_is_checked_in_a_body_and_in_a_source() -> Result<()> {
    #[kernel(checked)]
    fn body(data: &mut [u32], index: i32) {
        "data[index] = 7;"
    }
    #[kernel(checked)]
    fn source(data: &mut [u32], index: i32) {
        "__global__ void source(cuda_rt::slice<unsigned> data, int index) { data[index] = 7; }"
    }
    let stream = stream()?;
    for launch in [body, source] {
        let mut data = stream.zeros(4)?;
        for index in [-1, 2] {
            launch(&stream, threads(1), &mut data.slice_mut(1..3), index)?;
            assert_caught(stream.synchronize(), &["`data`", "forms.rs:"]);
        }
        launch(&stream, threads(1), &mut data.slice_mut(1..3), 1)?;
        assert_eq!(stream.download(&data)?, [0, 0, 7, 0]);
    }
    Ok(())
}

#[test]
fn an_input_binds_a_pointer_without_const_and_cannot_be_written_through_it() -> Result<()> {
    #[kernel(checked)]
    fn take(from: &[i32], to: &mut [i32], clears: bool) {
        "__global__ void take(int* from, int* __restrict__ to, bool clears) {
             *to = *from;
             if (clears) *from = 0;
         }"
    }
    let stream = stream()?;
    let from = stream.upload(&[5])?;
    let mut to = stream.zeros(1)?;
    take(&stream, threads(1), &from, &mut to, false)?;
    assert_eq!(stream.download(&to)?, [5]);

    take(&stream, threads(1), &from, &mut to, true)?;
    assert_caught(stream.synchronize(), &["`from`", "write"]);
    assert_eq!(stream.download(&from)?, [5]);
    Ok(())
}

#[test]
fn a_void_pointer_takes_any_elements_and_has_their_bytes() -> Result<()> {
    #[kernel(checked)]
    fn bytes(from: &[u16], to: &mut [[u8; 2]]) {
        "__global__ void bytes(const void* from, void* to) {
             ((char*)to)[threadIdx.x] = ((const char*)from)[threadIdx.x];
         }"
    }
    let stream = stream()?;
    let from = stream.upload(&[0x0201, 0x0403, 0x0605])?;
    let mut to = stream.zeros(2)?;
    bytes(&stream, threads(5), &from, &mut to)?;
    assert_caught(stream.synchronize(), &["`to`", "offset 4"]);
    assert_eq!(stream.download(&to)?, [[1, 2], [3, 4]]);
    Ok(())
}

#[test]
fn elements_of_no_size_lend_no_bytes() -> Result<()> {
    #[derive(Clone, Copy, DeviceCopy)]
    #[device_copy(opaque)]
    #[repr(C)]
    struct Nothing([u32; 0]);

    #[kernel(checked)]
    fn poke(data: &mut [Nothing]) {
        "__global__ void poke(void* data) { *(char*)data = 1; }"
    }
    let stream = stream()?;
    poke(&stream, threads(1), &mut stream.alloc(usize::MAX)?)?;
    assert_caught(stream.synchronize(), &["`data`"]);
    Ok(())
}

#[test]
fn a_view_that_is_cast_to_a_wider_type_must_be_aligned_for_that() -> Result<()> {
    #[kernel(checked)]
    fn wide(data: &mut [f32]) {
        "*(float4*)data.data() = make_float4(1, 2, 3, 4);"
    }
    let stream = stream()?;
    let mut data = stream.zeros(8)?;
    wide(&stream, threads(1), &mut data.slice_mut(1..))?;
    assert_caught(stream.synchronize(), &["`data`", "align"]);
    wide(&stream, threads(1), &mut data.slice_mut(4..))?;
    assert_eq!(stream.download(&data)?, [0.0, 0.0, 0.0, 0.0, 1.0, 2.0, 3.0, 4.0]);
    Ok(())
}

#[test]
fn what_a_pointer_points_to_is_still_proved() {
    #[derive(Clone, Copy, DeviceCopy)]
    #[repr(C)]
    struct Pair {
        first: i32,
        second: i32,
    }
    #[kernel(checked)]
    fn numbers(data: &[f32]) {
        "typedef int* ints; __global__ void numbers(ints data) {}"
    }
    #[kernel(checked)]
    fn pairs(data: &[Pair]) {
        "struct Pair { int second, first; }; __global__ void pairs(Pair* data) {}"
    }
    assert_fails(numbers_handle().check("sm_80"), &["`data`", "`&[f32]`", "signedness"]);
    assert_fails(pairs_handle().check("sm_80"), &["field `first`", "byte 4"]);
}

#[kernels(
    source = r#"
    __device__ unsigned calls;
    __global__ void fill(float* out) { out[threadIdx.x] = 1.5f; }
    __global__ void fill(int* out) { out[threadIdx.x] = 2; }
    __global__ void count(unsigned* out) { out[threadIdx.x] = ++calls; }
    __global__ void absent(int* out);
    extern "C" __global__ void twice_u32(unsigned* x) { x[threadIdx.x] *= 2; }
    extern "C" __global__ void twice_f32(float* x) { x[threadIdx.x] *= 2; }
    template <class T> __global__ void tell(T* out) { out[threadIdx.x] = calls; }
    template __global__ void tell<short>(short*);
    template <class T, int N> __global__ void add(T* x) { x[threadIdx.x] += N; }
"#,
    checked
)]
mod library {
    #[kernel(name = "calls")]
    pub static CALLS: u32;

    #[kernel(name = "fill")]
    pub fn fill_floats(out: &mut [f32]);
    #[kernel(name = "fill")]
    pub fn fill_ints(out: &mut [i32]);
    pub fn count(out: &mut [u32]);
    #[kernel(name = "count")]
    pub fn count_into_input(out: &[u32]);
    pub fn absent(out: &mut [i32]);
    #[kernel(name = "twice_{T}")]
    pub fn twice<T: cuda_rt::DeviceCopy>(x: &mut [T]);
    pub fn tell<T: cuda_rt::DeviceCopy>(out: &mut [T]);
    #[kernel(name = "tell<int>")]
    pub fn tell_int(out: &mut [i32]);
    pub fn add<T: cuda_rt::DeviceCopy, const N: i32>(x: &mut [T]);

    pub fn allocate(out: &mut [u64]) {
        "out[0] = (size_t)malloc(8);"
    }
}

#[test]
fn overloads_are_told_apart_by_their_elements() -> Result<()> {
    let stream = stream()?;
    let mut floats = stream.zeros(1)?;
    let mut ints = stream.zeros(1)?;
    library::fill_floats(&stream, threads(1), &mut floats)?;
    library::fill_ints(&stream, threads(1), &mut ints)?;
    assert_eq!(stream.download(&floats)?, [1.5]);
    assert_eq!(stream.download(&ints)?, [2]);
    Ok(())
}

#[test]
fn two_bindings_of_one_kernel_have_their_own_rights_and_share_its_variables() -> Result<()> {
    let stream = own_context()?.new_stream()?;
    let mut out = stream.zeros(1)?;
    library::CALLS.write(&stream, &40)?;
    library::count_into_input(&stream, threads(1), &out)?;
    assert_caught(stream.synchronize(), &["`count_into_input`", "`out`"]);
    library::CALLS.write(&stream, &50)?;
    library::count(&stream, threads(1), &mut out)?;
    assert_eq!(stream.download(&out)?, [51]);
    assert_eq!(library::CALLS.read(&stream)?, 51);
    Ok(())
}

#[test]
fn instances_and_members_of_a_family_are_checked() -> Result<()> {
    let stream = stream()?;
    let mut x = stream.upload(&[1_u32, 2, 3])?;
    library::twice::<u32>(&stream, threads(3), &mut x.slice_mut(..2))?;
    assert_caught(stream.synchronize(), &["`twice<u32>`", "`x`"]);
    library::add::<u32, 10>(&stream, threads(2), &mut x.slice_mut(..1))?;
    assert_caught(stream.synchronize(), &["`add<u32, 10>`", "`x`"]);
    assert_eq!(stream.download(&x)?, [12, 4, 3]);
    Ok(())
}

#[test]
fn an_instance_that_uses_variables_runs_only_where_its_module_has_it_checked() -> Result<()> {
    let stream = own_context()?.new_stream()?;
    let mut out = stream.zeros(2)?;
    library::CALLS.write(&stream, &9)?;
    library::tell::<i32>(&stream, threads(2), &mut out.slice_mut(..1))?;
    assert_caught(stream.synchronize(), &["`tell<i32>`"]);
    assert_eq!(stream.download(&out)?, [9, 0]);

    // The source instantiates this one, but that copy has no guards.
    assert_fails(library::tell_handle::<i16>().check("sm_80"), &["`calls`", "checked function"]);
    Ok(())
}

#[test]
fn a_kernel_that_cannot_be_checked_is_refused_alone_with_its_line() -> Result<()> {
    let line =
        include_str!("forms.rs").lines().position(|it| it.contains("malloc(8)")).unwrap() + 1;
    let words = ["`allocate`", "cannot be checked", &format!("forms.rs:{line}")];
    assert_fails(library::allocate_handle().check("sm_80"), &words);
    let stream = stream()?;
    assert_fails(library::allocate(&stream, threads(1), &mut stream.zeros(1)?), &words);
    assert_fails(library::absent_handle().check("sm_80"), &["does not define it"]);
    library::count_handle().check("sm_80")
}

#[test]
fn linked_files_are_checked_as_one() -> Result<()> {
    #[kernels(file = ["tests/kernels/linked/main.cu", "tests/kernels/linked/library.cu"], checked)]
    mod linked {
        pub fn first(out: &mut [i32]);
        pub fn second(out: &mut [i32]);
    }
    let stream = stream()?;
    let mut out = stream.upload(&[4])?;
    linked::first(&stream, threads(1), &mut out)?;
    assert_eq!(stream.download(&out)?, [2 * 4 + 100 + 1]);
    linked::second(&stream, threads(1), &mut out.slice_mut(..0))?;
    assert_caught(stream.synchronize(), &["`second`", "library.cu:7"]);
    Ok(())
}

#[test]
fn the_compilers_warnings_are_kept() -> Result<()> {
    #[kernel(checked)]
    fn wasteful() {
        "int unused;"
    }
    let image = wasteful_handle().image("sm_80")?;
    let warning = image.warnings().first().expect("a warning").to_string();
    assert!(warning.contains("forms.rs:") && warning.contains("int unused;"), "{warning}");
    Ok(())
}

#[test]
fn an_instance_that_reads_a_variable_is_told_how_to_bind_it() -> Result<()> {
    #[kernels(
        source = "namespace image {
            __constant__ int gain;
            template <int N> __global__ void scale(int* x) { *x = N * gain; }
        }",
        checked
    )]
    mod image {
        #[kernel(name = "image::gain")]
        pub static GAIN: i32;
        #[kernel(name = "image::scale")]
        pub fn scale<const N: i32>(x: &mut [i32]);
        #[kernel(name = "image::scale<3>")]
        pub fn triple(x: &mut [i32]);
    }
    let words = ["variable `image::gain`", r#"`#[kernel(name = "image::scale<2>")]`"#];
    assert_fails(image::scale_handle::<2>().check("sm_80"), &words);

    let stream = stream()?;
    let mut x = stream.zeros(1)?;
    image::GAIN.write(&stream, &5)?;
    image::scale::<3>(&stream, threads(1), &mut x)?;
    assert_eq!(stream.download(&x)?, [15]);
    Ok(())
}
