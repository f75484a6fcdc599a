//! Random numbers.

use cuda_rt::Result;
use cuda_rt::prelude::*;
use cuda_rt::sim::Simulator;
use cuda_rt_algorithms::Random;

use crate::support::*;

/// The known answers that Random123 publishes for Philox4x32-10: a counter, a key and their words.
const KNOWN: [([u32; 4], [u32; 2], [u32; 4]); 3] = [
    ([0; 4], [0; 2], [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]),
    ([u32::MAX; 4], [u32::MAX; 2], [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]),
    (
        [0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344],
        [0xa4093822, 0x299f31d0],
        [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1],
    ),
];

#[kernel(checked)]
fn words_of(seed: u64, sequence: u64, position: u64, out: &mut [u32]) {
    r#"
    #include <cuda_rt/philox.cuh>
    cuda_rt::philox generator(seed, sequence, position);
    for (unsigned& word : out) word = generator.next();
    "#
}

/// Words as a kernel of the user's draws them, one after the other.
fn words(stream: &Stream, [seed, sequence, position]: [u64; 3], len: usize) -> Result<Vec<u32>> {
    let mut out = stream.alloc(len)?;
    words_of(stream, LaunchConfig::new(1, 1), seed, sequence, position, &mut out)?;
    stream.download(&out)
}

#[test]
fn a_kernels_generator_gives_the_published_vectors() -> Result<()> {
    let stream = stream()?;
    let joined = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
    for ([a, b, c, d], [low, high], expected) in KNOWN {
        assert_eq!(words(&stream, [joined(low, high), joined(c, d), joined(a, b)], 4)?, expected);
    }
    Ok(())
}

#[test]
fn fills_and_replays_go_on_through_the_seeds_words() -> Result<()> {
    let stream = stream()?;
    let seed = 0x1234_5678_9abc;
    let all = words(&stream, [seed, 0, 0], 5000)?;
    let mut rest = &all[..];
    let mut random = Random::new(seed);
    let mut out = stream.alloc::<u32>(6)?;
    let graph = stream.capture(|stream| random.fill_integers(stream, &mut out, 0..=u32::MAX))?;
    for len in [0, 1, 4, 1023, 3001] {
        graph.launch(&stream)?;
        assert_eq!(stream.download(&out)?, rest[..6]);
        rest = &rest[8..];

        let mut floats = stream.alloc::<f32>(len + len % 3)?.into_slice(len % 3..);
        random.fill_uniform(&stream, &mut floats)?;
        let expected: Vec<_> =
            rest[..len].iter().map(|word| (word >> 8) as f32 / 16_777_216.0).collect();
        assert_same(&stream.download(&floats)?, &expected, len);
        rest = &rest[len.next_multiple_of(4)..];
    }
    Ok(())
}

#[test]
fn integers_have_no_bias() -> Result<()> {
    let stream = stream()?;
    // A remainder alone would put half of them in the first third.
    let third = 1 << 30;
    let mut out = stream.alloc::<u32>(9000)?;
    Random::new(1).fill_integers(&stream, &mut out, 5..=3 * third + 4)?;
    let mut counts = [0_u32; 3];
    stream.download(&out)?.iter().for_each(|x| counts[((x - 5) / third) as usize] += 1);
    assert!(counts.iter().all(|count| count.abs_diff(3000) < 200), "{counts:?}");
    Ok(())
}

#[track_caller]
fn assert_normal(x: &[f64]) {
    let share = |limit| x.iter().filter(|&&x| x < limit).count() as f64 / x.len() as f64;
    for (limit, expected) in
        [(-2.0, 0.0228), (-1.0, 0.1587), (0.0, 0.5), (0.5, 0.6915), (2.0, 0.9772), (7.0, 1.0)]
    {
        assert!((share(limit) - expected).abs() < 0.012, "{} lie below {limit}", share(limit));
    }
    let correlation = x.windows(2).map(|pair| pair[0] * pair[1]).sum::<f64>() / x.len() as f64;
    assert!(correlation.abs() < 0.03, "{correlation}");
}

#[test]
fn normal_numbers_are_normal_and_the_same_on_another_device() -> Result<()> {
    let draw = |stream: Stream| {
        let mut out = stream.alloc::<f32>(20_000)?;
        Random::new(2).fill_normal(&stream, &mut out)?;
        stream.download(&out)
    };
    let x = draw(stream()?)?;
    assert_normal(&x.iter().copied().map(f64::from).collect::<Vec<_>>());
    for (pair, words) in x.chunks(2).zip(words(&stream()?, [2, 0, 0], 4000)?.chunks(2)) {
        let radius = (-2.0 * f64::from((words[0] as f32 + 0.5) / 2_f32.powi(32)).ln()).sqrt();
        let (sine, cosine) =
            (f64::from(words[1] as i32) / 2_f64.powi(32) * std::f64::consts::PI).sin_cos();
        let exact = [if words[1] % 2 == 1 { -cosine } else { cosine }, sine].map(|it| it * radius);
        assert!(
            (0..2).all(|i| (f64::from(pair[i]) - exact[i]).abs() < 2e-6),
            "{pair:?} for {exact:?}"
        );
    }
    assert_same(&draw(simulated(Simulator::builder().seed(9))?)?, &x, "the simulator");
    Ok(())
}

#[test]
#[ignore = "compiles many kernels"]
fn every_width_of_number_is_drawn() -> Result<()> {
    let stream = stream()?;
    let all = words(&stream, [3, 0, 0], 400)?;
    let mut halves = stream.alloc::<bf16>(400)?;
    Random::new(3).fill_uniform(&stream, &mut halves)?;
    let expected: Vec<_> =
        all.iter().map(|word| bf16::from_f32((word >> 24) as f32 / 256.0)).collect();
    assert_same(&stream.download(&halves)?, &expected, "bf16");
    let mut doubles = stream.alloc::<f64>(200)?;
    Random::new(3).fill_uniform(&stream, &mut doubles)?;
    let double = |pair: &[u32]| {
        ((u64::from(pair[1]) << 32 | u64::from(pair[0])) >> 11) as f64 / 2_f64.powi(53)
    };
    assert_same(&stream.download(&doubles)?, &all.chunks(2).map(double).collect::<Vec<_>>(), "f64");

    let mut doubles = stream.alloc::<f64>(20_000)?;
    Random::new(4).fill_normal(&stream, &mut doubles)?;
    assert_normal(&stream.download(&doubles)?);
    macro_rules! integers {
        ($($type:ty)*) => {$(
            let mut out = stream.alloc::<$type>(999)?;
            Random::new(5).fill_integers(&stream, &mut out, -2..=2)?;
            let mut seen = stream.download(&out)?;
            seen.sort();
            seen.dedup();
            assert_eq!(seen, [-2, -1, 0, 1, 2]);
        )*};
    }
    integers!(i8 i16 i64 i128);
    Ok(())
}
