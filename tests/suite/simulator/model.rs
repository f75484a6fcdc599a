//! The machine model, against answers worked out on the host.

use cuda_rt::Result;
use cuda_rt::prelude::*;

use super::{on_both, scrambled, simulated};
use crate::support::{child, expect_pass, is_child};

/// Three warps.
const THREADS: usize = 96;

macro_rules! kernels {
    ($($name:ident)*) => {
        #[kernels(file = "tests/suite/simulator/model.cu")]
        mod kernels {
            use cuda_rt::prelude::*;

            $(pub fn $name(input: DeviceConstPtr<i32>, out: DevicePtr<i32>);)*
        }
    };
}

kernels! {
    recursion indirect_calls state_spaces heap relay locked_sum swapped_maximum early_exit
    barrier_votes shuffles divergent_votes reconvergence block_relay last_block_sums coordinates
    asynchronous_copies printing
}

/// What a kernel leaves in zeros, as many as `input` has elements.
macro_rules! run {
    ($kernel:ident, $stream:expr, $config:expr, $input:expr) => {{
        let (input, mut out) = ($stream.upload($input)?, $stream.zeros::<i32>($input.len())?);
        // SAFETY: each kernel stays within buffers of the length that its test gives.
        unsafe { kernels::$kernel($stream, $config, &input, &mut out)? };
        $stream.download(&out)?
    }};
}

/// A test for each row: in one block, the kernel gives thread `t` this function of the input `x`.
macro_rules! computes {
    ($($test:ident: $kernel:ident => |$x:ident, $t:ident| $expected:expr;)*) => {$(
        #[test]
        fn $test() -> Result<()> {
            let $x = &scrambled(THREADS);
            let expected: Vec<i32> = (0..THREADS).map(|$t| $expected).collect();
            on_both(|stream| {
                assert_eq!(run!($kernel, stream, LaunchConfig::new(1, THREADS), $x), expected);
                Ok(())
            })
        }
    )*};
}

computes! {
    lanes_recurse_to_different_depths: recursion => |x, t| {
        (0..x[t] % 12).fold((0, 1), |(a, b), _| (b, a + b)).0
    };
    function_pointers_virtual_calls_and_structs_by_value: indirect_calls => |x, t| {
        [-1, 2][x[t] as usize % 2] * (x[t] * x[t] / [1, 2][t % 2]) + [7, 17, 27][t % 3]
    };
    a_generic_pointer_reaches_every_space: state_spaces => |x, t| {
        [x[t], 3 * t as i32, 2 * t as i32, 200][t % 4]
            + [1, -2, 3, 0][x[t] as usize % 4]
            + i32::from(b"gpu"[t % 3])
    };
    malloc_serves_each_thread_and_refuses_too_much: heap => |x, t| {
        (0..1 + t as i32 % 5).map(|i| x[t] + i).sum()
    };
    a_spin_wait_on_another_lane_or_warp_ends: relay => |x, t| x[t..].iter().sum();
    a_lock_is_passed_within_a_warp: locked_sum => |x, _t| x.iter().sum();
    a_swap_loop_may_start_from_a_plain_read: swapped_maximum => |x, _t| *x.iter().max().unwrap();
    threads_that_exited_count_as_arrived: early_exit => |x, t| if t < 40 { x[39 - t] } else { 0 };
    barriers_count_and_vote: barrier_votes => |x, _t| 4 * x.iter().map(|x| x % 2).sum::<i32>() + 1;
    shuffles_keep_to_their_segments: shuffles => |x, t| {
        x[if t % 8 < 3 { t } else { t - 3 }]
            + 2 * x[if t % 16 < 11 { t + 5 } else { t }]
            + 3 * x[t ^ 9]
            + 4 * x[t / 4 * 4 + 2]
    };
    parts_of_a_warp_vote_apart: divergent_votes => |x, t| {
        let peers = (t / 32 * 32..).take(32).filter(|&peer| x[peer] % 3 == x[t] % 3);
        let bit = |peer: usize| 1 << (peer % 32);
        match x[t] % 3 {
            0 => peers.map(|peer| x[peer]).sum(),
            1 => peers.filter(|&peer| x[peer] > 500).map(bit).sum(),
            _ => peers.map(bit).sum::<i32>() + 1,
        }
    };
    asynchronous_copies_arrive_by_group: asynchronous_copies => |x, t| {
        x[(95 - t) | 1] + 2 * x[t & !1]
    };
}

/// CUDA does not promise this, so only the simulator is held to it.
#[test]
fn lanes_join_again_after_branches_and_loops() -> Result<()> {
    let stream = &simulated(false, 0, 1 << 20)?;
    let config = LaunchConfig::new(1, THREADS);
    assert_eq!(run!(reconvergence, stream, config, &scrambled(THREADS)), [32; THREADS]);
    Ok(())
}

#[test]
fn a_block_may_wait_for_a_later_one() -> Result<()> {
    let x = &scrambled(40);
    let expected: Vec<i32> = (0..40).map(|block| 1 + x[block..].iter().sum::<i32>()).collect();
    on_both(|stream| {
        assert_eq!(run!(block_relay, stream, LaunchConfig::new(40, 1), x), expected);
        Ok(())
    })
}

#[test]
fn a_fence_and_an_atomic_order_blocks() -> Result<()> {
    let x = &scrambled(600 * 64);
    on_both(|stream| {
        let out = run!(last_block_sums, stream, LaunchConfig::new(600, 64), x);
        assert_eq!(out[..2], [x.iter().sum(), 600]);
        Ok(())
    })
}

#[test]
fn threads_fill_warps_along_x_then_y_then_z() -> Result<()> {
    let expected: Vec<i32> = (0..24 * 105).map(|i| 100 * (i / 105) + i % 105 % 32).collect();
    on_both(|stream| {
        let config = LaunchConfig::new((2, 3, 4), (7, 5, 3));
        assert_eq!(run!(coordinates, stream, config, &expected), expected);
        Ok(())
    })
}

/// Kernels print past the test harness, so this test runs itself again and reads that.
#[test]
fn printf_reaches_stdout() -> Result<()> {
    if is_child() {
        let stream = &Context::auto()?.new_stream()?;
        run!(printing, stream, LaunchConfig::new(1, 2), &[1, -10]);
        return stream.context().synchronize();
    }
    let text = expect_pass(child().spawn());
    assert!(text.contains("[thread 0:  0.25 gpu -1099511627776 z 0xff]\n"), "{text}");
    assert!(text.contains("[thread 1: -2.50 gpu -1099511627776 z 0xff]\n"), "{text}");
    Ok(())
}
