//! Tokens a second at batch 1, beside PyTorch. It needs a GPU, and a `python3` that has PyTorch.
//!
//! All contestants read one random text with one random model of GPT-2's shape, in `f32`, and give
//! the host their choice after each token.

#![forbid(unsafe_code)]

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use cuda_rt::Context;
use gpt2::{Config, Generator, Sampling, Weights, write_random_model};

const GPT2: Config = Config {
    layers: 12,
    heads: 12,
    width: 768,
    positions: 1024,
    vocabulary: 50257,
    end_of_text: 50256,
    epsilon: 1e-5,
};
const TOKENS: usize = 256;
const ROUNDS: usize = 5;
const PEERS: [&str; 4] = [
    "eager fused_attention",
    "eager plain_attention",
    "graphed fused_attention",
    "graphed plain_attention",
];

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    write_random_model(&GPT2, folder.path())?;
    let mut random = fastrand::Rng::with_seed(2);
    let text: Vec<u32> = (0..TOKENS).map(|_| random.u32(..GPT2.end_of_text)).collect();

    let mut python = Command::new("python3")
        .args(["-c", include_str!("pytorch.py")])
        .arg(folder.path())
        .args(text.iter().map(u32::to_string))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot start python3")?;
    let mut questions = python.stdin.take().context("no pipe to Python")?;
    let mut answers = BufReader::new(python.stdout.take().context("no pipe from Python")?).lines();

    let stream = Context::new(0)?.new_stream()?;
    let weights = Weights::read(&stream, &GPT2, &folder.path().join("model.safetensors"))?;
    let mut seconds = [const { Vec::new() }; 1 + PEERS.len()];
    for _ in 0..=ROUNDS {
        let mut generator = Generator::new(&stream, &weights, Sampling::GREEDY)?;
        let start = Instant::now();
        let ours = text.iter().map(|&token| generator.next_after(&[token]));
        let ours = ours.collect::<Result<Vec<_>>>()?;
        seconds[0].push(start.elapsed().as_secs_f64());

        for (peer, seconds) in PEERS.iter().zip(&mut seconds[1..]) {
            writeln!(questions, "{peer}")?;
            let answer = answers.next().context("PyTorch failed")??;
            let (time, theirs) = answer.split_once(' ').context("PyTorch chose no tokens")?;
            seconds.push(time.parse()?);
            // Rounding may decide between two logits that are all but equal.
            let same = theirs.split(' ').zip(&ours).filter(|(a, b)| *a == b.to_string()).count();
            ensure!(same + 1 >= TOKENS, "{peer} agrees on only {same} of {TOKENS} tokens");
        }
    }
    drop(questions);
    python.wait()?;

    // The first round warms up.
    let rates = seconds.map(|mut seconds| {
        seconds[1..].sort_by(f64::total_cmp);
        TOKENS as f64 / seconds[1 + ROUNDS / 2]
    });
    println!("{}, {TOKENS} tokens, medians of {ROUNDS}", stream.context().device().name()?);
    println!("{:<34} {:>6.0} tokens/s", "cuda-rt", rates[0]);
    for (peer, rate) in PEERS.iter().zip(&rates[1..]) {
        println!("PyTorch, {peer:<25} {rate:>6.0} tokens/s, ours over it {:.2}", rates[0] / rate);
    }
    Ok(())
}
