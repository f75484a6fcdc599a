//! Every check reports its bug, and is silent about the same kernel without it.

use cuda_rt::prelude::*;

use super::simulated;

const BUDGET: u64 = 200_000;

macro_rules! kernels {
    ($($name:ident)*) => {
        #[kernels(file = "tests/suite/simulator/checks.cu")]
        mod kernels {
            use cuda_rt::prelude::*;

            $(pub fn $name(data: DevicePtr<i32>, bug: i32);)*
        }
    };
}

kernels! {
    global_overrun shared_overrun dynamic_overrun local_overrun overrun_in_a_header null_pointer
    use_after_free double_free misaligned read_after_write write_after_read race_in_a_warp
    unequal_writes atomics_before_clearing stuck_barrier outside_the_mask endless_loop endless_wait
    endless_recursion failed_assertion trapping unsupported unwritten_global unwritten_shared
    missing_wait race_between_blocks missing_fence
}

/// `checks.cu:N`, for the line that ends in this comment.
fn line(marker: &str) -> String {
    let comment = format!("// {marker}");
    let index = include_str!("checks.cu").lines().position(|line| line.ends_with(&comment));
    format!("checks.cu:{}", index.unwrap() + 1)
}

/// Launches two blocks of 64 threads on 128 zeros.
macro_rules! run {
    ($kernel:ident, $strict:expr, $bug:expr) => {
        simulated($strict, 0, BUDGET).and_then(|stream| {
            let mut data = stream.zeros::<i32>(128)?;
            let config = LaunchConfig::new(2, 64).shared_bytes(256);
            // SAFETY: whatever the kernel does wrong, the simulator stops it.
            unsafe { kernels::$kernel(&stream, config, &mut data, $bug)? };
            stream.synchronize()
        })
    };
}

/// A test for each row: the kernel, the error's code, and what the report says besides the
/// kernel's name and line.
macro_rules! reports {
    (strict: $strict:literal; $($kernel:ident => $code:literal, $($text:expr),+;)*) => {$(
        #[test]
        fn $kernel() {
            run!($kernel, $strict, 0).unwrap();
            if $strict {
                run!($kernel, false, 1).unwrap();
            }
            let error = run!($kernel, $strict, 1).unwrap_err();
            let name = stringify!($kernel);
            let report = error.to_string();
            for expected in [&format!("kernel `{name}`"), &line(name), $(&$text.to_string()),+] {
                assert!(report.contains(expected), "no {expected:?} in:\n{report}");
            }
            assert_eq!(error.code(), Some($code));
            assert!(!error.context_is_usable());
        }
    )*};
}

reports! {
    strict: false;
    global_overrun => 700, "out of bounds: write of 4 bytes in global memory",
        "offset 512 of an allocation of 512 bytes", "block (1, 0, 0), thread (63, 0, 0)";
    shared_overrun => 700, "out of bounds: read", "offset 256 of `first`, which has 256 bytes";
    dynamic_overrun => 700, "out of bounds", "offset 256 of the 256 bytes of dynamic shared";
    local_overrun => 700, "out of bounds", "local memory, at offset 32", "thread (7, 0, 0)";
    overrun_in_a_header => 700, "out of bounds: atomic operation of 2 bytes";
    null_pointer => 700, "The pointer is null";
    use_after_free => 700, "use after free", "offset 4 of a `malloc` block of 8 bytes";
    double_free => 700, "double free";
    misaligned => 716, "misaligned", "offset 4 of", "multiple of 16";
    read_after_write => 719, "data race", "shared memory", line("first_write");
    write_after_read => 719, "data race: write", format!("read at tests/suite/simulator/{}", line("first_read"));
    race_in_a_warp => 719, "data race: read of 1 byte", "__syncwarp", "thread (1, 0, 0)";
    unequal_writes => 719, "data race: write", "after the write";
    atomics_before_clearing => 719, "data race", "`bins`";
    stuck_barrier => 719, "a barrier cannot complete", line("stuck_shuffle"), "16 waiting", "48 waiting";
    outside_the_mask => 715, "lane 31 is not in its own mask, 0x7fffffff";
    endless_loop => 702, "runaway", "budget of 200000", "Does this loop end?";
    endless_wait => 702, "runaway", "waiting for a value";
    endless_recursion => 714, "stack overflow";
    failed_assertion => 710, "assertion `threadIdx.x + bug < 64` failed", "thread (63, 0, 0)";
    trapping => 719, "trap";
}

reports! {
    strict: true;
    unwritten_global => 719, "read of unwritten memory", "offset 4 of a `malloc` block";
    unwritten_shared => 719, "read of unwritten memory", "offset 256 of `tile`";
    missing_wait => 719, "read of unwritten memory", "`tile`";
    race_between_blocks => 719, "data race", "global memory", "block (0, 0, 0)", "block (1, 0, 0)";
    missing_fence => 719, "data race", line("unfenced_write");
}

#[test]
fn an_unsupported_instruction_is_named_with_its_line_and_harms_nothing() {
    let error = run!(unsupported, false, 0).unwrap_err();
    let report = error.to_string();
    assert!(report.contains("`griddepcontrol.wait`"), "{report}");
    assert!(report.contains(&line("unsupported")), "{report}");
    assert!(error.context_is_usable());
}

#[test]
fn a_whole_grid_that_waits_in_vain_is_stopped() -> cuda_rt::Result<()> {
    let stream = simulated(false, 0, BUDGET)?;
    let mut data = stream.zeros::<i32>(1)?;
    // SAFETY: the kernel reads one element.
    unsafe { kernels::endless_wait(&stream, LaunchConfig::new(i32::MAX, 256), &mut data, 1)? };
    let report = stream.synchronize().unwrap_err().to_string();
    assert!(report.contains("runaway"), "{report}");
    Ok(())
}

#[test]
fn the_lowest_faulty_block_is_reported_however_the_cores_race() -> cuda_rt::Result<()> {
    let stream = simulated(false, 0, BUDGET)?;
    let mut data = stream.zeros::<i32>(64 * 20_000)?;
    // SAFETY: the simulator stops the kernel at the end of the buffer.
    unsafe { kernels::global_overrun(&stream, LaunchConfig::new(i32::MAX, 64), &mut data, 0)? };
    let report = stream.synchronize().unwrap_err().to_string();
    assert!(report.contains("block (20000, 0, 0), thread (0, 0, 0)"), "{report}");
    Ok(())
}
