//! Continues a text with GPT-2, on a GPU or else on the simulator.

#![forbid(unsafe_code)]

use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Error, Result, ensure};
use clap::Parser;
use cuda_rt::Context;
use gpt2::{Files, Generator, Sampling, Weights};
use tokenizers::{DecodeOptions, EncodeOptions};

/// Continues a text with GPT-2, on a GPU or else on the simulator.
#[derive(Parser)]
struct Arguments {
    /// The beginning of the text
    #[arg(default_value = "The best way to learn a language is")]
    prompt: String,
    /// A model's name on Hugging Face, or a folder with its config.json, tokenizer.json and model.safetensors
    #[arg(long, default_value = "distilbert/distilgpt2")]
    model: PathBuf,
    /// The most tokens to add
    #[arg(long, default_value_t = 20)]
    tokens: usize,
    /// 0 always takes the likeliest token, and 1 samples as the model predicts
    #[arg(long, default_value_t = 0.0)]
    temperature: f32,
    /// The same seed gives the same samples
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

fn main() -> Result<()> {
    let Arguments { prompt, model, tokens, temperature, seed } = Arguments::parse();
    let sampling = Sampling::new(temperature, seed)?;
    let files = Files::new(&model)?;
    let config = files.config()?;
    let tokenizer = files.tokenizer()?;
    let encoded = tokenizer.encode(&prompt, &EncodeOptions::default()).wait();
    let mut ids = encoded.map_err(Error::from_boxed)?[0].ids().to_vec();
    if ids.is_empty() {
        ids.push(config.end_of_text);
    }
    ensure!(
        ids.len().saturating_add(tokens) <= config.positions,
        "the prompt's {} tokens and {tokens} more exceed the model's {} positions",
        ids.len(),
        config.positions
    );

    let path = files.weights()?;
    let context = Context::auto()?;
    let stream = context.new_stream()?;
    let compiling = context.warm_up(Generator::kernels(), |step| {
        eprintln!("compiled {} of {}: {}", step.done, step.total, step.kernel.name());
    })?;
    eprintln!("loading {}", path.display());
    let weights = Weights::read(&stream, &config, &path)?;
    compiling.wait()?;
    eprintln!("capturing the graph, which compiles the algorithms that it needs");
    let mut generator = Generator::new(&stream, &weights, sampling)?;

    let mut out = std::io::stdout();
    write!(out, "{prompt}")?;
    out.flush()?;
    let start = Instant::now();
    let mut text = tokenizer.decode_stream(Vec::new(), DecodeOptions::default());
    for _ in 0..tokens {
        let token = generator.next_after(&ids)?;
        if token == config.end_of_text {
            break;
        }
        // A token may end in the middle of a character.
        write!(out, "{}", text.step(&[token]).map_err(Error::from_boxed)?.unwrap_or_default())?;
        out.flush()?;
        ids = vec![token];
    }
    writeln!(out)?;
    eprintln!("read {} tokens in {:.1?}", generator.position(), start.elapsed());
    Ok(())
}
