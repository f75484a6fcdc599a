//! What holds for all calls: refusals, guards, graphs, streams, memory and bundles.

use cuda_rt::compile::Bundle;
use cuda_rt::prelude::*;
use cuda_rt::sim::Simulator;
use cuda_rt::{Device, ErrorKind, Result};
use cuda_rt_algorithms::*;

use crate::support::*;

#[test]
fn what_does_not_fit_is_refused() -> Result<()> {
    let s = &stream()?;
    let x = s.upload(&[1.0_f32, 2.0, 3.0])?;
    let mut two = s.zeros::<f32>(2)?;
    let mut three = s.zeros::<f32>(3)?;
    let mut one = s.zeros::<usize>(1)?;
    let sum = Operator::sum();
    assert_refused(
        reduce_into(s, &x, &sum, &mut two),
        "`out` has a length of 2, and needs one of 1",
    );
    assert_refused(inclusive_scan_into(s, &x, &sum, &mut two), "`out`");
    assert_refused(Segments::new(&one).reduce_into(s, &x, &sum, &mut two), "`offsets`");
    assert_refused(
        Segments::new(&one.slice(..0)).inclusive_scan_into(s, &x, &sum, &mut three),
        "no offsets",
    );
    assert_refused(unique_into(s, &x, &mut two, &mut one), "`out`");
    assert_refused(unique_into(s, &x, &mut three, &mut one.slice_mut(..0)), "`count`");
    assert_refused(select(s, &x, &Predicate::flags(&s.zeros(2)?)), "`flags`");
    assert_refused(
        partition_into(s, &x, &Predicate::new("true"), &mut three, &mut two, &mut one),
        "`rest`",
    );
    assert_refused(sort_by_key(s, &mut three, &mut two), "[3], but the values [2]");
    assert_refused(Order::ascending().argsort_into(s, &x, &mut one), "`out`");
    assert_refused(top_k(s, &x, usize::MAX), "only 3");
    assert_refused(top_k_into(s, &x, 2, &mut two, &mut one), "`indices`");
    assert_refused(arg_max(s, &x.slice(..0)), "none to choose from");
    assert_refused(histogram(s, &x, 0.0..=1.0, usize::MAX), "2^24 bins");
    assert_refused(histogram(s, &x, 0.0..=f32::NAN, 4), "empty");
    assert_refused(histogram(s, &x, 0.0..=f32::INFINITY, 4), "too wide");
    assert_refused(
        Random::new(0).fill_integers(s, &mut one, std::ops::RangeInclusive::new(2, 1)),
        "2..=1 is empty",
    );
    assert_refused(matmul(s, x.tensor([1, 3])?, x.tensor([1, 3])?), "as many columns");
    assert_refused(matmul(s, x.tensor([3, 1, 1])?, two.tensor([2, 1, 1])?), "batch");
    assert_refused(
        matmul_into(s, x.tensor([1, 3])?, x.tensor([3, 1])?, two.tensor_mut([1, 2])?),
        "[1, 1], but `c` [1, 2]",
    );
    assert_refused(
        reduce(s, &s.zeros::<[u8; 129]>(1)?, &Operator::new("a", [0; 129])),
        "129 bytes",
    );
    assert_refused(Order::new("false").sort(s, &mut s.zeros::<[u8; 0]>(5)?), "0 bytes");
    assert_eq!(s.download(&two)?, [0.0; 2]);
    Ok(())
}

#[test]
fn an_operator_that_leaves_its_memory_is_reported_and_hangs_nothing() -> Result<()> {
    // Strict mode would stop at the first shuffle from the thread that has ended.
    let stream = Context::auto()?.new_stream()?;
    // One thread of the first tile ends, and the other tiles are waiting for that one.
    let mut x = vec![1_u32; 20_000];
    x[5] = 1 << 30;
    let x = stream.upload(&x)?;
    let wild = Operator::new("b == 1 << 30 ? *(volatile unsigned*)size_t(b) : a + b", 0);
    let error = inclusive_scan(&stream, &x, &wild).and_then(|_| stream.synchronize()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BadIndex, "{error}");
    let x = x.cast::<i32>()?;
    assert_eq!(stream.download(&reduce(&stream, &x, &Operator::sum())?)?, [19_999 + (1 << 30)]);
    Ok(())
}

#[test]
fn an_expression_that_is_no_cpp_is_a_compile_error() -> Result<()> {
    let stream = stream()?;
    let x = stream.upload(&[1, 2])?;
    for (text, words) in [
        ("y > 0", "\"y\" is undefined"),
        ("y > 0", "EXPRESSION y > 0`"),
        ("x >", "EXPRESSION x >`"),
        ("x > 0 // one\n && x < 2", "one line"),
    ] {
        let error = select(&stream, &x, &Predicate::new(text)).unwrap_err();
        assert!(error.kind() == ErrorKind::Compile && error.to_string().contains(words), "{error}");
    }
    Ok(())
}

#[test]
fn a_captured_selection_is_told_which_call_does_not_wait() -> Result<()> {
    let stream = stream()?;
    let x = stream.upload(&[1_u32, 1, 2])?;
    let error = stream.capture(|stream| unique(stream, &x).map(drop)).unwrap_err();
    assert!(error.to_string().contains("`unique_into`"), "{error}");
    Ok(())
}

#[test]
fn a_graph_replays_the_calls_on_new_data() -> Result<()> {
    let stream = stream()?;
    let len = 13_000;
    let mut x = stream.alloc::<f32>(len)?;
    let mut sums = stream.alloc::<f32>(len)?;
    let mut best = stream.alloc(2)?;
    let mut places = stream.alloc(2)?;
    let mut counts = stream.alloc(1)?;
    let graph = stream.capture(|stream| {
        top_k_into(stream, &x, 2, &mut best, &mut places)?;
        histogram_into(stream, &x, 0.0..=100.0, &mut counts)?;
        sort(stream, &mut x)?;
        exclusive_scan_into(stream, &x, &Operator::max(), &mut sums)
    })?;
    for lowest in [0, 50] {
        stream.upload_into(
            &(lowest..lowest + len).rev().map(|i| i as f32).collect::<Vec<_>>(),
            &mut x,
        )?;
        graph.launch(&stream)?;
        let expected: Vec<_> = (lowest..lowest + len - 1).map(|i| i as f32).collect();
        assert_same(&stream.download(&sums)?[1..], &expected, lowest);
        assert_eq!(stream.download(&best)?, [lowest + len - 1, lowest + len - 2].map(|i| i as f32));
        assert_eq!(stream.download(&counts)?, [101 - lowest as u64]);
    }
    Ok(())
}

#[test]
fn threads_share_a_stream_and_its_scratch() -> Result<()> {
    let stream = stream()?;
    let work = |value: i32| {
        let x = stream.upload(&vec![value; 9000])?;
        let totals: Vec<_> =
            (0..8).map(|_| reduce(&stream, &x, &Operator::sum())).collect::<Result<_>>()?;
        totals
            .iter()
            .try_for_each(|total| stream.download(total).map(|it| assert_eq!(it, [9000 * value])))
    };
    std::thread::scope(|scope| {
        let other = scope.spawn(|| work(2));
        work(3).and(other.join().unwrap())
    })
}

#[test]
fn running_out_of_memory_leaves_the_input_whole_and_nothing_behind() -> Result<()> {
    let simulator = Simulator::builder().memory_limit(1 << 20).build().expect("valid settings");
    {
        let stream = Device::simulated(&simulator, 0)?.primary_context()?.new_stream()?;
        let x: Vec<_> = (0..150_000).rev().map(|i| i as f32).collect();
        let mut keys = stream.upload(&x)?;
        arg_max(&stream, &keys.slice(..9000))?;
        for shape in [[1, 150_000], [2, 75_000]] {
            assert_eq!(
                sort(&stream, keys.tensor_mut(shape)?).unwrap_err().kind(),
                ErrorKind::OutOfMemory
            );
        }
        assert_same(&stream.download(&keys)?, &x, "the keys");
    }
    assert_eq!(simulator.leaks(), []);
    Ok(())
}

/// Runs some calls in a process without NVRTC, from a bundle of `kernels`.
fn run_from_bundle(
    kernels: impl FnOnce() -> Result<Vec<Vec<cuda_rt::KernelHandle>>>,
    calls: impl FnOnce(&Stream) -> Result<()>,
) -> Result<()> {
    const BUNDLE: &str = "CUDA_RT_TEST_BUNDLE";
    if let Some(path) = std::env::var_os(BUNDLE) {
        Bundle::load(path)?.install();
        let stream = Context::simulated()?.new_stream()?;
        return calls(&stream).and_then(|()| stream.synchronize());
    }
    let mut bundle = Bundle::new();
    bundle.add(kernels()?.concat(), &["sm_80"])?;
    let file = tempfile::NamedTempFile::new().expect("a temporary file");
    bundle.save(file.path())?;
    let thread = std::thread::current();
    let output = std::process::Command::new(std::env::current_exe().expect("the test binary"))
        .args(["--exact", thread.name().expect("the test's name"), "--include-ignored"])
        .env(BUNDLE, file.path())
        .envs([("CUDA_RT_NVRTC", "none"), ("CUDA_RT_CACHE_MAX_MB", "0")])
        .output()
        .expect("a child process");
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.contains("1 passed"), "{text}");
    Ok(())
}

#[test]
fn a_bundle_serves_built_in_and_users_operators() -> Result<()> {
    let then = Operator::new(Affine::THEN, Affine::IDENTITY);
    run_from_bundle(
        || Ok(vec![handles::scan(&Operator::<i32>::sum())?, handles::reduce(&then)?]),
        |stream| {
            let sums = inclusive_scan(stream, &stream.upload(&[1, 2])?, &Operator::sum())?;
            assert_eq!(stream.download(&sums)?, [1, 3]);
            assert_eq!(
                stream.download(&reduce(stream, &stream.alloc(0)?, &then)?)?,
                [Affine::IDENTITY]
            );
            Ok(())
        },
    )
}

#[test]
#[ignore = "compiles many kernels"]
fn a_bundle_serves_every_call() -> Result<()> {
    let order = Order::<f32>::ascending();
    let positive = Predicate::new("x > 0");
    let kernels = || {
        Ok(vec![
            handles::arg_min_and_max::<f32>(),
            handles::segments(&Operator::<f32>::max())?,
            handles::sort(&order)?,
            handles::sort_by_key::<_, usize>(&order)?,
            handles::select(&positive)?,
            handles::select_flagged::<f32>(),
            handles::unique::<f32>(),
            handles::top_k::<f32>(),
            handles::histogram::<f32>(),
            handles::random_floats::<f32>(),
            handles::random_integers::<u8>(),
            handles::matmul::<f32, f32>((8, 0)),
        ])
    };
    run_from_bundle(kernels, |s| {
        let mut x = s.alloc::<f32>(10_000)?;
        let mut flags = s.alloc::<u8>(10_000)?;
        Random::new(1).fill_normal(s, &mut x)?;
        Random::new(1).fill_integers(s, &mut flags, 0..=1)?;
        let columns = x.tensor([1000, 10])?.transposed();
        arg_min(s, columns)?;
        top_k(s, columns, 3)?;
        top_k(s, &x, 600)?;
        matmul(s, columns, columns.transposed())?;
        matmul(s, columns.narrow(0, ..1), columns.transposed())?;
        Segments::new(&s.upload(&[0, 10_000])?).reduce_into(
            s,
            &x,
            &Operator::max(),
            &mut s.alloc(1)?,
        )?;
        partition(s, &x, &positive)?;
        select(s, &x, &Predicate::flags(&flags.cast()?))?;
        histogram(s, &x, 0.0..=1.0, 5)?;
        unique(s, &x)?;
        sort(s, &mut x.slice_mut(..400))?;
        sort(s, &mut x)
    })
}
