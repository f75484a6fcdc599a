//! Kernels whose source or defines are chosen while the program runs.

use cuda_rt::compile::KernelSource;
use cuda_rt::prelude::*;
use cuda_rt::sim::{Resource, Simulator};
use cuda_rt::{Device, Result};

use super::{assert_fails, stream, threads};

const MAP: &str = r#"
    #include "operation.h"
    __device__ float bias;
    __global__ void map(float a, cuda_rt::slice<const float> x, float* y) {
        y[threadIdx.x] = apply(a, x[threadIdx.x]) + bias;
    }
"#;

type Map<'a> = (f32, &'a [f32], DevicePtr<f32>);

fn map_source(operator: &str) -> KernelSource {
    let header = "__device__ float apply(float a, float b) { return a OPERATOR b; }";
    KernelSource::new(MAP).header("operation.h", header).define("OPERATOR", operator)
}

#[test]
fn each_choice_of_defines_gives_its_own_kernel() -> Result<()> {
    let stream = stream();
    let x = stream.upload(&[2.0_f32, 4.0])?;
    let mut y = stream.zeros::<f32>(2)?;
    for (operator, expected) in [("+", [10.5, 12.5]), ("*", [16.5, 32.5]), ("/", [4.5, 2.5])] {
        let map = map_source(operator).kernel::<Map>("map")?;
        map.variable::<f32>("bias").write(&stream, &0.5)?;
        // SAFETY: `y` has an element for each thread.
        unsafe { map.launch(&stream, threads(2), (8.0, &x, &mut y))? };
        drop(map);
        assert_eq!(stream.download(&y)?, expected);
    }
    Ok(())
}

#[test]
fn a_dropped_kernel_is_unloaded_after_its_launches() -> Result<()> {
    let simulator = Simulator::builder().build().expect("a simulator");
    let context = Device::simulated(&simulator, 0)?.primary_context()?;
    let stream = context.new_stream()?;
    let x = stream.upload(&[2.0_f32])?;
    let mut y = stream.zeros::<f32>(1)?;
    let map = map_source("+").kernel::<Map>("map")?;
    for a in [1.0, 5.0] {
        // SAFETY: `y` has an element for the thread.
        unsafe { map.clone().launch(&stream, threads(1), (a, &x, &mut y))? };
    }
    assert_eq!(simulator.live(Resource::Module), 1);
    drop(map);
    assert_eq!(stream.download(&y)?, [7.0]);
    context.synchronize()?;
    assert_eq!(simulator.live(Resource::Module), 0);
    Ok(())
}

#[test]
fn a_macro_kernel_takes_defines_at_run_time() -> Result<()> {
    #[kernel(defines(TIMES = 1, PLUS = 7))]
    fn scale(data: &mut [i32]) {
        "data[0] = data[0] * TIMES + PLUS;"
    }
    let stream = stream();
    let mut data = stream.upload(&[5])?;
    let tripled = scale_handle().with_defines::<(&mut [i32],)>([("TIMES", 3)])?;
    // SAFETY: the kernel touches only a checked slice.
    unsafe { tripled.launch(&stream, threads(1), (&mut data,))? };
    assert_eq!(stream.download(&data)?, [22]);

    let wrong = scale_handle().with_defines::<(&mut [u32],)>([("TIMES", 3)]);
    assert_fails(wrong, &["`scale`", "(&mut [i32])", "(&mut [u32])"]);
    Ok(())
}

#[test]
fn a_file_and_its_headers_are_read_when_the_kernel_is_made() -> Result<()> {
    let folder = tempfile::tempdir().expect("a folder");
    let file = folder.path().join("mön kernel.cu");
    std::fs::write(folder.path().join("value.h"), "#define VALUE 6").expect("a header");
    let text = "\u{feff}#include \"value.h\"\r\n__global__ void put(int* out) { *out = VALUE; }";
    std::fs::write(&file, text).expect("a source");
    let put = KernelSource::file(&file).kernel::<(DevicePtr<i32>,)>("put")?;
    drop(folder);

    let stream = stream();
    let mut out = stream.zeros::<i32>(1)?;
    // SAFETY: the kernel writes one element.
    unsafe { put.launch(&stream, threads(1), (&mut out,))? };
    assert_eq!(stream.download(&out)?, [6]);
    assert_fails(KernelSource::file(&file).kernel::<()>("put"), &["mön kernel.cu"]);
    Ok(())
}

#[test]
fn headers_are_found_in_the_folders_that_were_added() -> Result<()> {
    let folder = tempfile::tempdir().expect("a folder");
    std::fs::write(folder.path().join("number.h"), "typedef short number;").expect("a header");
    let source = KernelSource::new("#include \"number.h\"\n__global__ void take(number) {}");
    source.include_dir(folder.path()).kernel::<(i16,)>("take")?.check("sm_80")
}

#[test]
fn the_later_define_holds_with_or_without_parameters() -> Result<()> {
    let source = KernelSource::new("static_assert(F(0) == 2, \"\"); __global__ void k() {}");
    let check = |source: KernelSource| source.kernel::<()>("k")?.check("sm_80");
    check(source.clone().define("F(x)", 1).define("F", "2 + "))?;
    check(source.define("F", "1 + ").define("F(x)", 2))
}

#[test]
fn names_and_defines_cannot_add_code() {
    let check = |source: KernelSource, name| source.kernel::<Map>(name)?.check("sm_80");
    assert_fails(check(map_source("+"), "map) int x; //"), &["not a C++ name"]);
    assert_fails(check(map_source("+").define("A B", 1), "map"), &["\"A B\"", "name"]);
    for value in ["+\n#error", "+ \\", "+ /*", "+ ??/"] {
        assert_fails(check(map_source(value), "map"), &["OPERATOR", "one line"]);
    }
}

#[test]
fn supplied_headers_find_their_siblings() -> Result<()> {
    let text = "#include \"lib/outer.h\"\n__global__ void k() { static_assert(SUM == 111, \"\"); }";
    let outer =
        "#include \"inner.h\"\n#include \"./deep/leaf.h\"\n#define SUM (INNER + LEAF + TOP)";
    let source = KernelSource::new(text)
        .header("lib/outer.h", outer)
        .header("lib/inner.h", "#define INNER 1")
        .header("inner.h", "#error the header beside the includer comes first")
        .header("lib/deep/leaf.h", "#include \"../../top.h\"\n#define LEAF 10")
        .header("top.h", "#define TOP 100");
    source.kernel::<()>("k")?.check("sm_80")
}
