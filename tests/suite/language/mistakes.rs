//! The slips of a first kernel, and the remedy that each error gives.

use cuda_rt::prelude::*;

use super::{assert_fails, threads};

/// A test for each row: the kernel's statements, and what its error says.
macro_rules! mistakes {
    ($($name:ident: $body:literal => $($part:literal),+;)*) => {$(
        #[test]
        fn $name() {
            #[kernel]
            fn slip(x: &[f32], y: &mut [f32]) { $body }

            assert_fails(slip_handle().check("sm_80"), &[$($part),+]);
        }
    )*};
}

mistakes! {
    a_missing_last_semicolon_quotes_the_statement: "y[0] = x[0]" => "| y[0] = x[0]";
    len_leads_to_size: "y[0] = x.len();" => "`x.size()`";
    arithmetic_on_a_slice_leads_to_an_address: "atomicAdd(y + 1, x[0]);" => "`&x[i]`";
    a_write_to_a_shared_slice_leads_to_mut: "x[0] = y[0];" => "`&mut [T]`";
    half_leads_to_its_header: "y[0] = __float2half(x[0]);" => "<cuda_fp16.h>";
    bfloat_leads_to_its_header: "y[0] = __float2bfloat16(x[0]);" => "<cuda_bf16.h>";
    a_nested_function_leads_to_helpers: "__device__ int f() { return 1; }" => "`helpers`";
}

#[test]
fn a_simulators_report_has_the_rust_name() -> cuda_rt::Result<()> {
    #[kernel]
    fn overrun<T: DeviceCopy>(data: DevicePtr<T>) {
        "data[1000] = 1;"
    }

    let stream = Context::simulated()?.new_stream()?;
    let mut data = stream.zeros::<f32>(1)?;
    // SAFETY: the simulator stops the access.
    unsafe { overrun::<f32>(&stream, threads(1), &mut data)? };
    assert_fails(stream.synchronize(), &["in kernel `overrun<float>` at"]);
    Ok(())
}
