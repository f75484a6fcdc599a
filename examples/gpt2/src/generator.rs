//! The model's forward pass, captured once as a graph and replayed for each token.

use anyhow::{Result, ensure};
use cuda_rt::KernelHandle;
use cuda_rt::graph::Graph;
use cuda_rt::prelude::*;
use cuda_rt_algorithms::{Random, arg_max_into, matmul};

use crate::Config;
use crate::kernels::{self, Step, THREADS};
use crate::weights::{Affine, Block, Weights};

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
    pub fn kernels() -> [KernelHandle; 5] {
        [
            kernels::embed_handle(),
            kernels::add_and_normalize_handle(),
            kernels::attend_handle(),
            kernels::add_bias_and_gelu_handle(),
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

/// A linear layer's product, and the bias that the next kernel is to add on its way.
struct Product<'a> {
    values: Vector,
    bias: &'a DeviceSlice<f32>,
}

impl<'a> Pass<'a> {
    /// A score for each token that could come next. `cache` has each layer's keys and values.
    pub(crate) fn logits(&self, cache: &mut DeviceSlice<f32>) -> cuda_rt::Result<Vector> {
        let Weights { config, tokens, positions, blocks, final_norm } = self.weights;
        let mut x = self.stream.alloc(config.width)?;
        kernels::embed(
            self.stream,
            self.step,
            tokens.tensor([config.vocabulary, config.width])?,
            positions.tensor([config.positions, config.width])?,
            &mut x,
        )?;

        let mut update = None;
        for (block, mut cache) in blocks.iter().zip(cache.chunks_mut(cache.len() / blocks.len())) {
            let input = self.add_and_normalize(update, &mut x, &block.attention_norm)?;
            let attended = self.attention(block, &input, &mut cache)?;
            let input = self.add_and_normalize(Some(attended), &mut x, &block.mlp_norm)?;
            let mut hidden = self.linear(&block.mlp_in, &input)?;
            kernels::add_bias_and_gelu(self.stream, hidden.bias, &mut hidden.values)?;
            update = Some(self.linear(&block.mlp_out, &hidden.values)?);
        }
        self.multiply(tokens, &self.add_and_normalize(update, &mut x, final_norm)?)
    }

    fn attention(
        &self,
        block: &'a Block,
        input: &Vector,
        cache: &mut DeviceSlice<f32>,
    ) -> cuda_rt::Result<Product<'a>> {
        let Config { heads, width, positions, .. } = self.weights.config;
        let size = width / heads;
        let parts = self.linear(&block.query_key_value, input)?;
        let (mut keys, mut values) = cache.split_at_mut(cache.len() / 2);
        let mut out = self.stream.alloc(width)?;
        kernels::attend(
            self.stream,
            LaunchConfig::new(heads, THREADS).shared_bytes((size + positions) * size_of::<f32>()),
            self.step,
            parts.values.tensor([3, heads, size])?,
            parts.bias.tensor([3, heads, size])?,
            keys.tensor_mut([heads, size, positions])?,
            values.tensor_mut([heads, size, positions])?,
            out.tensor_mut([heads, size])?,
        )?;
        self.linear(&block.attention_out, &out)
    }

    fn add_and_normalize(
        &self,
        update: Option<Product<'_>>,
        x: &mut Vector,
        norm: &Affine,
    ) -> cuda_rt::Result<Vector> {
        let mut out = self.stream.alloc(x.len())?;
        kernels::add_and_normalize(
            self.stream,
            LaunchConfig::new(1, THREADS),
            update.as_ref().map(|update| &*update.values),
            update.as_ref().map(|update| update.bias),
            x,
            &norm.weight,
            &norm.bias,
            self.weights.config.epsilon,
            &mut out,
        )?;
        Ok(out)
    }

    fn linear(&self, layer: &'a Affine, x: &Vector) -> cuda_rt::Result<Product<'a>> {
        Ok(Product { values: self.multiply(&layer.weight, x)?, bias: &layer.bias })
    }

    fn multiply(&self, matrix: &Vector, x: &Vector) -> cuda_rt::Result<Vector> {
        let matrix = matrix.tensor([matrix.len() / x.len(), x.len()])?;
        matmul(self.stream, matrix, x.tensor([x.len(), 1])?)
    }
}
