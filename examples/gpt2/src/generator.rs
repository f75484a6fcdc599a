//! The model's forward pass, captured once as a graph and replayed for each token.

use anyhow::{Result, ensure};
use cuda_rt::KernelHandle;
use cuda_rt::graph::Graph;
use cuda_rt::prelude::*;
use cuda_rt_algorithms::{Random, arg_max_into, matmul};

use crate::Config;
use crate::kernels::{self, ROWS, Step, THREADS, threads_for};
use crate::weights::{Affine, Weights};

type Vector = DeviceBuffer<f32>;

/// How a token is chosen from the model's predictions.
#[derive(Clone, Copy)]
pub struct Sampling {
    temperature: f32,
    seed: u64,
}

impl Sampling {
    /// Always the likeliest token.
    pub const GREEDY: Self = Self { temperature: 0.0, seed: 0 };

    /// A sample from the softmax of the logits over `temperature`.
    pub fn new(temperature: f32, seed: u64) -> Result<Self> {
        ensure!((0.0..=100.0).contains(&temperature), "the temperature must be from 0 to 100");
        Ok(Self { temperature, seed })
    }
}

/// One text, which grows by a token at a time.
pub struct Generator {
    stream: Stream,
    /// It keeps the weights, the KV cache and its temporaries alive.
    graph: Graph,
    step: DeviceBuffer<Step>,
    chosen: DeviceBuffer<usize>,
    position: usize,
    positions: usize,
}

impl Generator {
    /// The kernels of `kernels.rs`, to compile them side by side.
    pub fn kernels() -> [KernelHandle; 6] {
        [
            kernels::embed_handle(),
            kernels::normalize_and_project_handle(),
            kernels::attend_handle(),
            kernels::project_and_add_handle(),
            kernels::normalize_handle(),
            kernels::add_gumbel_noise_handle(),
        ]
    }

    /// An empty text.
    pub fn new(stream: &Stream, weights: &Weights, sampling: Sampling) -> Result<Self> {
        let Config { layers, width, positions, .. } = weights.config;
        let step = stream.alloc(1)?;
        let mut chosen = stream.alloc(1)?;
        let mut cache = stream.alloc(layers * 2 * width * positions)?;
        let mut random = Random::new(sampling.seed);

        let graph = stream.capture(|stream| {
            let mut logits = Pass { stream, weights, step: &step }.logits(&mut cache)?;
            if sampling.temperature > 0.0 {
                let mut uniform = stream.alloc(logits.len())?;
                random.fill_uniform(stream, &mut uniform)?;
                kernels::add_gumbel_noise(stream, sampling.temperature, &uniform, &mut logits)?;
            }
            arg_max_into(stream, &logits, &mut chosen)
        })?;
        Ok(Self { stream: stream.clone(), graph, step, chosen, position: 0, positions })
    }

    /// Appends `tokens` to the text, and chooses one that could follow them.
    pub fn next_after(&mut self, tokens: &[u32]) -> Result<u32> {
        ensure!(!tokens.is_empty(), "there is no token to go on from");
        ensure!(
            tokens.len() <= self.positions - self.position,
            "the model has only {} positions",
            self.positions
        );
        for &token in tokens {
            let step = Step { token, position: self.position.try_into()? };
            self.stream.upload_into(&[step], &mut self.step)?;
            self.graph.launch(&self.stream)?;
            self.position += 1;
        }
        Ok(self.stream.download(&self.chosen)?[0].try_into()?)
    }

    /// How many tokens the text has.
    pub fn position(&self) -> usize {
        self.position
    }
}

/// The way of one token through the model.
pub(crate) struct Pass<'a> {
    pub(crate) stream: &'a Stream,
    pub(crate) weights: &'a Weights,
    pub(crate) step: &'a DeviceSlice<Step>,
}

impl Pass<'_> {
    /// A score for each token that could come next. `cache` has each layer's keys and values.
    pub(crate) fn logits(&self, cache: &mut DeviceSlice<f32>) -> cuda_rt::Result<Vector> {
        let Weights { config, tokens, positions, blocks, final_norm } = self.weights;
        let tokens = tokens.tensor([config.vocabulary, config.width])?;
        let positions = positions.tensor([config.positions, config.width])?;
        let mut x = self.stream.alloc(config.width)?;
        kernels::embed(self.stream, self.step, tokens, positions, &mut x)?;

        for (block, mut cache) in blocks.iter().zip(cache.chunks_mut(cache.len() / blocks.len())) {
            let parts = self.project(&x, &block.attention_norm, &block.query_key_value, false)?;
            let mut attended = self.stream.alloc(config.width)?;
            let heads = LaunchConfig::new(config.heads, THREADS);
            kernels::attend(self.stream, heads, self.step, &parts, &mut cache, &mut attended)?;
            self.add_projection(&attended, &block.attention_out, &mut x)?;
            let hidden = self.project(&x, &block.mlp_norm, &block.mlp_in, true)?;
            self.add_projection(&hidden, &block.mlp_out, &mut x)?;
        }

        let mut last = self.stream.alloc(config.width)?;
        kernels::normalize(
            self.stream,
            LaunchConfig::new(1, threads_for(x.len())),
            &x,
            &final_norm.weight,
            &final_norm.bias,
            config.epsilon,
            &mut last,
        )?;
        matmul(self.stream, tokens, last.tensor([config.width, 1])?)
    }

    fn project(
        &self,
        x: &Vector,
        norm: &Affine,
        layer: &Affine,
        with_gelu: bool,
    ) -> cuda_rt::Result<Vector> {
        let mut out = self.stream.alloc(layer.bias.len())?;
        kernels::normalize_and_project(
            self.stream,
            LaunchConfig::new(out.len() / ROWS, threads_for(x.len())),
            x,
            &norm.weight,
            &norm.bias,
            self.weights.config.epsilon,
            &layer.weight,
            &layer.bias,
            with_gelu,
            &mut out,
        )?;
        Ok(out)
    }

    fn add_projection(
        &self,
        input: &Vector,
        layer: &Affine,
        x: &mut Vector,
    ) -> cuda_rt::Result<()> {
        let config = LaunchConfig::new(x.len() / ROWS, threads_for(input.len()));
        kernels::project_and_add(self.stream, config, input, &layer.weight, &layer.bias, x)
    }
}
