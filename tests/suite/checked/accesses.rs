//! Each kind of memory and of instruction, at the edge of what it may reach.

use cuda_rt::Result;
use cuda_rt::compile::KernelSource;
use cuda_rt::prelude::*;

use super::{assert_caught, assert_fails, threads};
use crate::support::stream;

const SOURCE: &str = include_str!("../../kernels/accesses.cu");

macro_rules! kernels {
    ($($name:ident)*) => {
        #[kernels(file = "tests/kernels/accesses.cu", checked)]
        mod file {
            $(pub fn $name(input: &[i32], out: &mut [i32], at: i32);)*
        }
    };
}

kernels! {
    vector atomic constant variable loaded_pointer assembly shared dynamic local called looped
    asserted trapped printed block_scan group_sum async_copy async_barrier matrix_rows matrix_tile
    recursive indirect allocating counted_barrier any_format any_texture
}

/// The words that name the line which has `text`.
fn line_with(text: &str) -> String {
    format!("accesses.cu:{}", 1 + SOURCE.lines().position(|line| line.contains(text)).unwrap())
}

/// Tests for a kernel that gives `first` with `good`, and is caught with `bad` at the line of `text`.
///
/// Its input is 0 to 255 and its output has 256 elements. Both lie inside larger buffers.
macro_rules! edges {
    ($($kernel:ident: $good:literal => $first:expr, $bad:literal => $text:literal $words:expr;)*) => {$(
        #[test]
        fn $kernel() -> Result<()> {
            let stream = stream()?;
            let numbers = stream.upload(&(-64..320).collect::<Vec<i32>>())?;
            let mut padded = stream.zeros::<i32>(384)?;
            let mut launch = |at| {
                let config = threads(32).shared_bytes(128);
                let mut out = padded.slice_mut(64..320);
                file::$kernel(&stream, config, &numbers.slice(64..320), &mut out, at)?;
                stream.download(&out)
            };
            let line = line_with($text);
            let name = concat!("`", stringify!($kernel), "`");
            assert_caught(launch($bad), &[&[name, &line, "block (0, 0, 0)"][..], &$words].concat());
            assert_eq!(launch($good)?[0], $first);
            let padded = stream.download(&padded)?;
            assert_eq!([&padded[..64], &padded[320..]], [[0; 64]; 2]);
            Ok(())
        }
    )*};
}

mod is_caught_only_past_its_edge {
    use super::*;

    edges! {
        vector: 252 => 252 + 255, 2 => "(vector)" ["read of 16 bytes at offset 8 of `input`", "aligned"];
        atomic: 0 => 32, -1 => "(atomic)" ["write of 4 bytes at offset -4", "`out`", "1024 bytes"];
        constant: 4 => 11, 5 => "(constant)" ["`primes`", "offset 20"];
        variable: 4 => 16, 5 => "(variable)" ["`squares`", "offset 20"];
        loaded_pointer: 4 => 16, 5 => "(loaded_pointer)" ["`squares`", "offset 20"];
        assembly: 254 => 255, 255 => "(assembly)" ["`input`", "element 256 of 256"];
        shared: 31 => 31, 32 => "tile[at]" ["`tile`", "offset 128"];
        dynamic: 31 => 31, 32 => "pool[at]" ["shared memory `pool`", "`LaunchConfig::shared_bytes`", "128 bytes"];
        local: 15 => 15, 16 => "own[at];" ["local arrays", "offset 64"];
        called: 31 => 31, 32 => "return data[" ["`tile`", "offset 128"];
        looped: 255 => (0..256).sum::<i32>(), 256 => "sum += in[i]" ["`input`", "thread (0, 0, 0)"];
        asserted: 2 => 2, 3 => "(asserted)" ["assertion `at < 3` failed"];
        trapped: 2 => 2, 3 => "(trapped)" ["trap"];
        printed: 3 => 1, 4 => "(printed)" ["string literal"];
        block_scan: 192 => (192..256).sum::<i32>(), 193 => "LoadDirectBlocked" ["`input`", "thread (31, 0, 0)"];
        group_sum: 224 => (224..256).sum::<i32>(), 225 => "cg::reduce" ["`input`", "thread (31, 0, 0)"];
        async_copy: 128 => 255, 132 => "__pipeline_memcpy_async" ["`input`", "16 bytes at offset 1024"];
        async_barrier: 224 => 224, 225 => "value = in[" ["`input`", "thread (31, 0, 0)"];
        matrix_rows: 0 => 16, 4 => "(row))" ["`ones`", "offset 512"];
        matrix_tile: 16 => 0, 20 => "load_matrix_sync" ["`input`", "stride"];
    }
}

#[test]
fn what_cannot_be_guarded_is_refused_with_its_line_and_a_remedy() {
    for (kernel, text, remedy) in [
        (file::recursive_handle(), "int depth(", "write it as a loop"),
        (file::indirect_handle(), "(indirect)", "use a template"),
        (file::allocating_handle(), "(allocating)", "pass a buffer"),
        (file::counted_barrier_handle(), "(counted_barrier)", "use `__syncthreads`"),
        (file::any_format_handle(), "(any_format)", "must be a string literal"),
        (file::any_texture_handle(), "(any_texture)", "use a parameter"),
    ] {
        assert_fails(kernel.check("sm_80"), &[&line_with(text), remedy]);
    }
}

#[test]
fn a_checked_kernel_has_room_for_as_many_warps_as_its_original() -> Result<()> {
    let source = KernelSource::new(
        "__global__ void gather(const int* x, float* y, int n) {
            float sums[COUNT] = {};
            for (int i = 0; i < n; i++)
                for (int k = 0; k < COUNT; k++) sums[k] += y[x[i + k * n]] * sums[COUNT - 1 - k];
            for (int k = 0; k < COUNT; k++) y[k * n] = sums[k];
        }",
    );
    let warps = |kernel: &cuda_rt::KernelHandle| -> Result<u32> {
        let registers = kernel.resources("sm_90")?.registers;
        Ok(512 / registers.max(64).next_multiple_of(8))
    };
    for count in [14, 24, 40] {
        let source = source.clone().define("COUNT", count);
        let original = source.kernel::<(DeviceConstPtr<i32>, DevicePtr<f32>, i32)>("gather")?;
        let checked = source.kernel::<(&[i32], &mut [f32], i32)>("gather")?.checked()?;
        assert!(warps(&checked)? >= warps(&original)?, "{count}");
    }
    Ok(())
}

#[test]
fn the_checks_of_a_small_kernel_cost_it_no_warps() -> Result<()> {
    let source = KernelSource::new(
        "__device__ float total(float value) {
            extern __shared__ float parts[];
            parts[threadIdx.x] = value;
            for (int half = blockDim.x / 2; __syncthreads(), half > 0; half /= 2)
                if (threadIdx.x < half) parts[threadIdx.x] += parts[threadIdx.x + half];
            return parts[0];
        }
        #define EACH for (int i = threadIdx.x; i < n; i += blockDim.x)
        __global__ void scale(const float* x, float* y, int n) {
            const int row = blockIdx.x * n;
            float mean = 0, sum = 0;
            EACH mean += (x + row)[i];
            mean = total(mean) / n;
            EACH y[row + i] = expf((x + row)[i] - mean);
            EACH sum += (y + row)[i];
            sum = total(sum);
            EACH y[row + i] = (y + row)[i] / sum;
        }",
    );
    let checked = source.kernel::<(&[f32], &mut [f32], i32)>("scale")?.checked()?;
    let used = checked.resources("sm_90")?;
    assert!(used.registers <= 32 && used.spill_store_bytes == 0, "{used:?}");
    Ok(())
}
