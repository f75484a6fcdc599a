//! A tiny random model against the host, bad models, and on request the published one.

use std::path::Path;

use anyhow::{Error, Result};
use cuda_rt::prelude::*;
use safetensors::SafeTensors;
use tempfile::TempDir;
use tokenizers::EncodeOptions;

use crate::generator::Pass;
use crate::kernels::{Step, THREADS, attend};
use crate::{Config, Files, Generator, Sampling, Weights, write_random_model};

const TINY: Config = Config {
    layers: 2,
    heads: 2,
    width: 128,
    positions: 6,
    vocabulary: 51,
    end_of_text: 50,
    epsilon: 1e-5,
};
const TEXT: [u32; 6] = [7, 50, 0, 7, 31, 18];

fn tiny_model() -> Result<TempDir> {
    let folder = tempfile::tempdir()?;
    write_random_model(&TINY, folder.path())?;
    Ok(folder)
}

fn load(stream: &Stream, model: &Path) -> Result<Weights> {
    let files = Files::new(model)?;
    Weights::read(stream, &files.config()?, &files.weights()?)
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn softmax(scores: &[f64]) -> Vec<f64> {
    let total: f64 = scores.iter().map(|score| score.exp()).sum();
    scores.iter().map(|score| score.exp() / total).collect()
}

/// GPT-2 as it is defined, in `f64` and with no cache.
struct Reference<'a>(SafeTensors<'a>);

impl Reference<'_> {
    fn get(&self, name: &str) -> Vec<f64> {
        let tensor = self.0.tensor(name).unwrap();
        tensor.data().as_chunks().0.iter().map(|&it| f32::from_le_bytes(it).into()).collect()
    }

    fn norm(&self, name: &str, x: &[f64]) -> Vec<f64> {
        let mean = x.iter().sum::<f64>() / x.len() as f64;
        let variance = x.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / x.len() as f64;
        let gain = self.get(&format!("{name}.weight"));
        let bias = self.get(&format!("{name}.bias"));
        (0..x.len()).map(|i| (x[i] - mean) / (variance + 1e-5).sqrt() * gain[i] + bias[i]).collect()
    }

    fn linear(&self, name: &str, x: &[f64]) -> Vec<f64> {
        let mut y = self.get(&format!("{name}.bias"));
        for (x, row) in x.iter().zip(self.get(&format!("{name}.weight")).chunks(y.len())) {
            y.iter_mut().zip(row).for_each(|(y, weight)| *y += x * weight);
        }
        y
    }

    /// What the last of `parts`, each a query, a key and a value, takes from all of them.
    fn attend(parts: &[Vec<f64>]) -> Vec<f64> {
        let Config { width, heads, .. } = TINY;
        let size = width / heads;
        let output = |i: usize| {
            let head = i / size * size;
            let query = &parts[parts.len() - 1][head..][..size];
            let score = |part: &Vec<f64>| dot(query, &part[width + head..]) / (size as f64).sqrt();
            let values: Vec<_> = parts.iter().map(|part| part[2 * width + i]).collect();
            dot(&softmax(&parts.iter().map(score).collect::<Vec<_>>()), &values)
        };
        (0..width).map(output).collect()
    }

    /// The logits after each token of the text.
    fn logits(&self) -> Vec<Vec<f64>> {
        let add = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a + b).collect::<Vec<_>>();
        let gelu = |x: f64| {
            let inner = (2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3));
            0.5 * x * (1.0 + inner.tanh())
        };
        let tokens = self.get("wte.weight");
        let rows: Vec<_> = tokens.chunks(TINY.width).collect();
        let positions = self.get("wpe.weight");
        let embedded = positions.chunks(TINY.width).zip(TEXT);
        let mut xs: Vec<_> = embedded.map(|(at, token)| add(at, rows[token as usize])).collect();
        for layer in 0..TINY.layers {
            let name = |part: &str| format!("h.{layer}.{part}");
            let parts =
                |x: &Vec<f64>| self.linear(&name("attn.c_attn"), &self.norm(&name("ln_1"), x));
            let parts: Vec<_> = xs.iter().map(parts).collect();
            for (t, x) in xs.iter_mut().enumerate() {
                *x = add(x, &self.linear(&name("attn.c_proj"), &Self::attend(&parts[..=t])));
                let hidden = self.linear(&name("mlp.c_fc"), &self.norm(&name("ln_2"), x));
                let hidden: Vec<_> = hidden.into_iter().map(gelu).collect();
                *x = add(x, &self.linear(&name("mlp.c_proj"), &hidden));
            }
        }
        let logits = |x: Vec<f64>| rows.iter().map(|row| dot(row, &x)).collect();
        xs.iter().map(|x| logits(self.norm("ln_f", x))).collect()
    }
}

fn expected_logits(folder: &TempDir) -> Result<Vec<Vec<f64>>> {
    let bytes = std::fs::read(folder.path().join("model.safetensors"))?;
    Ok(Reference(SafeTensors::deserialize(&bytes)?).logits())
}

#[test]
fn the_logits_and_the_greedy_tokens_are_the_hosts() -> Result<()> {
    let folder = tiny_model()?;
    let stream = &Context::auto()?.new_stream()?;
    let weights = &load(stream, folder.path())?;
    let mut cache = stream.alloc(TINY.layers * 2 * TINY.width * TINY.positions)?;
    let mut generator = Generator::new(stream, weights, Sampling::GREEDY)?;

    for ((position, token), expected) in (0..).zip(TEXT).zip(expected_logits(&folder)?) {
        let step = &stream.upload(&[Step { token, position }])?;
        let logits = stream.download(&Pass { stream, weights, step }.logits(&mut cache)?)?;
        assert_eq!(logits.len(), expected.len());
        for (&logit, expected) in logits.iter().zip(&expected) {
            assert!((f64::from(logit) - expected).abs() < 1e-4, "{logit} is not {expected}");
        }
        let chosen = expected[generator.next_after(&[token])? as usize];
        assert!(expected.iter().all(|&logit| logit <= chosen));
    }
    let error = generator.next_after(&[0]).unwrap_err();
    assert_eq!(error.to_string(), "the model has only 6 positions");
    Ok(())
}

#[test]
fn attention_is_the_hosts_after_several_turns_of_its_loop() -> Result<()> {
    let stream = Context::auto()?.new_stream()?;
    let mut random = fastrand::Rng::with_seed(1);
    let mut part = || (0..3 * TINY.width).map(|_| 4.0 * random.f32() - 2.0).collect::<Vec<_>>();
    let parts: Vec<_> = (0..300).map(|_| part()).collect();
    let (newest, earlier) = parts.split_last().unwrap();
    let mut cache: Vec<_> = earlier.iter().flat_map(|it| &it[TINY.width..]).copied().collect();
    cache.resize(parts.len() * 2 * TINY.width, 0.0);

    let step = stream.upload(&[Step { token: 0, position: earlier.len().try_into()? }])?;
    let mut out = stream.alloc(TINY.width)?;
    let heads = LaunchConfig::new(TINY.heads, THREADS);
    attend(&stream, heads, &step, &stream.upload(newest)?, &mut stream.upload(&cache)?, &mut out)?;

    let wide = |part: &Vec<f32>| part.iter().copied().map(f64::from).collect();
    let expected = Reference::attend(&parts.iter().map(wide).collect::<Vec<_>>());
    for (found, expected) in stream.download(&out)?.into_iter().zip(expected) {
        assert!((f64::from(found) - expected).abs() < 1e-5, "{found} is not {expected}");
    }
    Ok(())
}

#[test]
fn samples_follow_their_seed() -> Result<()> {
    let stream = Context::auto()?.new_stream()?;
    let weights = load(&stream, tiny_model()?.path())?;
    let samples = |seed| -> Result<Vec<u32>> {
        let mut generator = Generator::new(&stream, &weights, Sampling::new(100.0, seed)?)?;
        TEXT[..4].iter().map(|&token| generator.next_after(&[token])).collect()
    };
    let first = samples(1)?;
    assert_eq!(first, samples(1)?);
    assert_ne!(first, samples(2)?);
    assert!(first.iter().any(|&token| token != first[0]), "each replay has noise of its own");
    Ok(())
}

#[test]
fn a_token_that_the_model_lacks_is_an_error() -> Result<()> {
    let stream = Context::auto()?.new_stream()?;
    let weights = load(&stream, tiny_model()?.path())?;
    let error = Generator::new(&stream, &weights, Sampling::GREEDY)?.next_after(&[51]).unwrap_err();
    assert!(error.to_string().contains("`tokens`"), "{error}");
    Ok(())
}

#[test]
fn a_damaged_or_foreign_model_is_refused_with_the_reason() -> Result<()> {
    let stream = Context::auto()?.new_stream()?;
    let refuses = |file: &str, damage: &dyn Fn(Vec<u8>) -> Vec<u8>, reason: &str| -> Result<()> {
        let folder = tiny_model()?;
        let path = folder.path().join(file);
        std::fs::write(&path, damage(std::fs::read(&path)?))?;
        let error = format!("{:#}", load(&stream, folder.path()).err().unwrap());
        assert!(error.contains(reason), "{error}");
        Ok(())
    };
    for (old, new, reason) in [
        (r#""gpt2""#, r#""llama""#, r#"config.json: its `model_type` is "llama""#),
        ("{", r#"{"activation_function":"relu","#, r#"`activation_function` is "relu""#),
        ("{", "<html>", "config.json: expected value"),
        (r#""n_head":2"#, r#""n_head":0"#, "0 heads for a width of 128"),
        (r#""n_head":2"#, r#""n_head":4"#, "only heads of 64"),
        (r#""n_layer":2"#, r#""n_layer":1"#, "more than the 1 layers"),
        (r#""n_layer":2"#, r#""n_layer":3000000000"#, "no tensor `h.2.ln_1.weight`"),
        (r#""vocab_size":51"#, r#""vocab_size":52"#, "`wte.weight` has the shape [51, 128]"),
    ] {
        let edit = |bytes| String::from_utf8(bytes).unwrap().replace(old, new).into_bytes();
        refuses("config.json", &edit, reason)?;
    }
    let shortened = |bytes: Vec<u8>| bytes[..bytes.len() - 4].to_vec();
    refuses("model.safetensors", &shortened, "model.safetensors: the file is damaged")?;
    refuses("model.safetensors", &|bytes| [shortened(bytes), vec![0xff; 4]].concat(), "a NaN")?;

    let weights = tiny_model()?;
    let one_head = Config { heads: 1, ..TINY };
    let read = Weights::read(&stream, &one_head, &weights.path().join("model.safetensors"));
    assert!(read.err().unwrap().to_string().contains("only heads of 64"));

    let error = Files::new(Path::new("./no such folder")).err().unwrap();
    assert!(error.to_string().contains("neither a folder nor the name of a model"));
    Ok(())
}

/// The tokens are those of `generate(do_sample=False)` in Hugging Face's `transformers`.
#[test]
#[ignore = "downloads distilgpt2"]
fn distilgpt2_gives_the_tokens_that_transformers_does() -> Result<()> {
    let model = Path::new("distilbert/distilgpt2");
    let stream = Context::auto()?.new_stream()?;
    let weights = load(&stream, model)?;
    let tokenizer = Files::new(model)?.tokenizer()?;
    for (prompt, expected) in [
        (
            "The best way to learn a language is",
            [284, 2193, 340, 422, 262, 3303, 2346, 13, 198, 198, 198, 198],
        ),
        (
            "In 1969, the first astronauts to walk on",
            [262, 6869, 547, 262, 717, 284, 2513, 319, 262, 6869, 13, 198],
        ),
        (
            "Café owners in Zürich say that “business is",
            [407, 257, 1597, 447, 250, 13, 447, 251, 198, 198, 198, 198],
        ),
    ] {
        let encoded = tokenizer.encode(prompt, &EncodeOptions::default()).wait();
        let mut generator = Generator::new(&stream, &weights, Sampling::GREEDY)?;
        let mut tokens = vec![generator.next_after(encoded.map_err(Error::from_boxed)?[0].ids())?];
        while tokens.len() < expected.len() {
            tokens.push(generator.next_after(&tokens[tokens.len() - 1..])?);
        }
        assert_eq!(tokens, expected, "{prompt}");
    }
    Ok(())
}
