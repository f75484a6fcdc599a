//! The ways of giving a kernel's C++, and of naming the function in it.

use cuda_rt::Result;
use cuda_rt::prelude::*;

use super::{assert_fails, stream, threads};

#[test]
fn a_body_may_be_named_like_a_function_that_it_calls() -> Result<()> {
    #[kernel(unsafe(trusted), helpers = "__device__ int twice(int x) { return 2 * x; }")]
    fn max(data: &mut [i32]) {
        "data[threadIdx.x] = twice(max(data[threadIdx.x], 0));"
    }
    let stream = stream();
    let mut data = stream.upload(&[-4, 5])?;
    max(&stream, threads(2), &mut data)?;
    assert_eq!(stream.download(&data)?, [0, 10]);
    Ok(())
}

#[kernels(source = r#"
    namespace a { namespace b { __global__ void put(int* out) { *out = 1; } } }
    namespace { __global__ void hidden(int* out) { *out = 2; } }
    static __global__ void local(int* out, int value = 9) { *out = value; }
    __global__ void pick(const float*, size_t, int* out) { *out = 4; }
    __global__ void pick(const float*, int, int* out) { *out = 5; }
    __global__ void pick(int* out) { *out = 6; }
    template <class T, int Value = 7> __global__ void deduced(T* out) { *out = Value; }
"#)]
mod lookup {
    use cuda_rt::prelude::*;

    #[kernel(name = "a::b::put")]
    pub fn nested(out: DevicePtr<i32>);
    pub fn hidden(out: DevicePtr<i32>);
    pub fn local(out: DevicePtr<i32>, value: i32);
    #[kernel(name = "pick")]
    pub fn pick_wide(input: DevicePtr<f32>, n: u64, out: DevicePtr<i32>);
    #[kernel(name = "pick")]
    pub fn pick_narrow(input: DeviceConstPtr<f32>, n: i32, out: DevicePtr<i32>);
    pub fn pick(out: DevicePtr<i32>);
    pub fn deduced(out: DevicePtr<i32>);
    #[kernel(name = "deduced<int, 8>")]
    pub fn explicit(out: DevicePtr<i32>);
}

#[test]
fn namespaces_overloads_templates_and_static_kernels_are_found() -> Result<()> {
    let stream = stream();
    let out = stream.zeros::<i32>(8)?;
    let at = |index| out.ptr().offset(index);
    // SAFETY: each kernel writes one element, and reads nothing.
    unsafe {
        lookup::nested(&stream, threads(1), at(0))?;
        lookup::hidden(&stream, threads(1), at(1))?;
        lookup::local(&stream, threads(1), at(2), 3)?;
        lookup::pick_wide(&stream, threads(1), DevicePtr::null(), 0, at(3))?;
        lookup::pick_narrow(&stream, threads(1), DeviceConstPtr::null(), 0, at(4))?;
        lookup::pick(&stream, threads(1), at(5))?;
        lookup::deduced(&stream, threads(1), at(6))?;
        lookup::explicit(&stream, threads(1), at(7))?;
    }
    assert_eq!(stream.download(&out)?, [1, 2, 3, 4, 5, 6, 7, 8]);
    Ok(())
}

#[test]
fn the_block_and_shared_memory_that_a_kernel_needs_are_enforced() -> Result<()> {
    #[kernel(unsafe(trusted), block = 4, shared_bytes = 16)]
    fn reverse(data: &mut [u32]) {
        r"
        extern __shared__ unsigned tile[];
        tile[threadIdx.x] = data[threadIdx.x];
        __syncthreads();
        data[threadIdx.x] = tile[3 - threadIdx.x];
        "
    }
    let stream = stream();
    let mut data = stream.upload(&[1, 2, 3, 4])?;
    assert_fails(reverse(&stream, threads(8), &mut data), &["reverse", "4", "8"]);
    reverse(&stream, threads(4), &mut data)?;
    assert_eq!(stream.download(&data)?, [4, 3, 2, 1]);
    Ok(())
}

#[test]
fn a_module_is_one_image_in_which_only_undefined_kernels_fail() -> Result<()> {
    #[kernels(source = "__global__ void first() {} __global__ void declared();")]
    mod library {
        pub fn first();
        pub fn declared();
        pub fn second() {
            ""
        }
    }
    let first = library::first_handle().image("sm_80")?;
    assert!(std::sync::Arc::ptr_eq(&first, &library::second_handle().image("sm_80")?));
    assert_fails(library::declared_handle().check("sm_80"), &["`declared`", "does not define"]);
    Ok(())
}

#[test]
fn launch_bounds_reach_the_compiler() -> Result<()> {
    #[kernel(launch_bounds(128, 2))]
    fn bounded() {
        ""
    }
    let image = bounded_handle().image("sm_80")?;
    let ptx = image.ptx();
    assert!(ptx.contains(".maxntid 128") && ptx.contains(".minnctapersm 2"), "{ptx}");
    Ok(())
}

#[test]
fn a_malformed_architecture_is_an_error() {
    assert_fails(lookup::pick_handle().check("80"), &["`80`", "sm_80"]);
}
