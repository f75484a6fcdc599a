//! The model's parameters, from a `model.safetensors` to the device.

use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use cuda_rt::prelude::*;
use safetensors::{Dtype, SafeTensors};

use crate::Config;

/// A layer norm, or a linear layer whose weight has one row for each output.
pub(crate) struct Affine {
    pub(crate) weight: DeviceBuffer<f32>,
    pub(crate) bias: DeviceBuffer<f32>,
}

pub(crate) struct Block {
    pub(crate) attention_norm: Affine,
    pub(crate) query_key_value: Affine,
    pub(crate) attention_out: Affine,
    pub(crate) mlp_norm: Affine,
    pub(crate) mlp_in: Affine,
    pub(crate) mlp_out: Affine,
}

/// A model on the device, in `f32`.
pub struct Weights {
    pub(crate) config: Config,
    /// One row for each token. It also turns the last block's output into logits.
    pub(crate) tokens: DeviceBuffer<f32>,
    pub(crate) positions: DeviceBuffer<f32>,
    pub(crate) blocks: Vec<Block>,
    pub(crate) final_norm: Affine,
}

impl Weights {
    /// Uploads a file of `f32`, `f16` or `bf16` tensors, which must have the shapes of `config`.
    pub fn read(stream: &Stream, config: &Config, path: &Path) -> Result<Self> {
        config.check()?;
        let read = || {
            let bytes = std::fs::read(path)?;
            let tensors = SafeTensors::deserialize(&bytes).context("the file is damaged")?;
            Reader { stream, config, tensors }.model()
        };
        read().with_context(|| format!("cannot use {}", path.display()))
    }
}

struct Reader<'a> {
    stream: &'a Stream,
    config: &'a Config,
    tensors: SafeTensors<'a>,
}

impl Reader<'_> {
    fn model(&self) -> Result<Weights> {
        let Config { layers, width, positions, vocabulary, .. } = *self.config;
        let surplus = format!("h.{layers}.ln_1.weight");
        ensure!(self.find(&surplus).is_none(), "it has more than the {layers} layers expected");
        Ok(Weights {
            config: self.config.clone(),
            tokens: self.upload("wte.weight", &[vocabulary, width])?,
            positions: self.upload("wpe.weight", &[positions, width])?,
            blocks: (0..layers).map(|layer| self.block(layer)).collect::<Result<_>>()?,
            final_norm: self.norm("ln_f")?,
        })
    }

    fn block(&self, layer: usize) -> Result<Block> {
        let width = self.config.width;
        Ok(Block {
            attention_norm: self.norm(&format!("h.{layer}.ln_1"))?,
            query_key_value: self.linear(&format!("h.{layer}.attn.c_attn"), width, 3 * width)?,
            attention_out: self.linear(&format!("h.{layer}.attn.c_proj"), width, width)?,
            mlp_norm: self.norm(&format!("h.{layer}.ln_2"))?,
            mlp_in: self.linear(&format!("h.{layer}.mlp.c_fc"), width, 4 * width)?,
            mlp_out: self.linear(&format!("h.{layer}.mlp.c_proj"), 4 * width, width)?,
        })
    }

    fn norm(&self, name: &str) -> Result<Affine> {
        Ok(Affine {
            weight: self.upload(&format!("{name}.weight"), &[self.config.width])?,
            bias: self.upload(&format!("{name}.bias"), &[self.config.width])?,
        })
    }

    /// The file has one row for each input. A product with a vector is faster the other way round.
    fn linear(&self, name: &str, inputs: usize, outputs: usize) -> Result<Affine> {
        let stored = self.upload(&format!("{name}.weight"), &[inputs, outputs])?;
        let mut weight = self.stream.alloc(stored.len())?;
        self.stream.copy_tensor(
            &stored.tensor([inputs, outputs])?.transposed(),
            &mut weight.tensor_mut([outputs, inputs])?,
        )?;
        Ok(Affine { weight, bias: self.upload(&format!("{name}.bias"), &[outputs])? })
    }

    /// A model that was saved with its head has a prefix on each name.
    fn find(&self, name: &str) -> Option<safetensors::tensor::TensorView<'_>> {
        let prefixed = format!("transformer.{name}");
        self.tensors.tensor(name).or_else(|_| self.tensors.tensor(&prefixed)).ok()
    }

    fn upload(&self, name: &str, shape: &[usize]) -> Result<DeviceBuffer<f32>> {
        let tensor = self.find(name).with_context(|| format!("it has no tensor `{name}`"))?;
        ensure!(
            tensor.shape() == shape,
            "`{name}` has the shape {:?}, where the configuration calls for {shape:?}",
            tensor.shape()
        );
        let values = match tensor.dtype() {
            Dtype::F32 => decode(tensor.data(), f32::from_le_bytes),
            Dtype::F16 => decode(tensor.data(), |bytes| f16::from_le_bytes(bytes).into()),
            Dtype::BF16 => decode(tensor.data(), |bytes| bf16::from_le_bytes(bytes).into()),
            other => bail!("`{name}` holds {other}, and only F32, F16 and BF16 can be run"),
        };
        ensure!(values.iter().all(|it| it.is_finite()), "`{name}` holds a NaN or an infinity");
        Ok(self.stream.upload(&values)?)
    }
}

fn decode<const BYTES: usize>(data: &[u8], number: impl Fn([u8; BYTES]) -> f32) -> Vec<f32> {
    data.as_chunks().0.iter().copied().map(number).collect()
}
