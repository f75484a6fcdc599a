//! The model's shape, from its `config.json`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::kernels::HEAD_SIZE;

/// A block has at most 1,024 threads, each with eight of the MLP's `4 * width` numbers.
const MAX_WIDTH: usize = 2048;
/// An index into a layer's cache has 32 bits.
const MAX_POSITIONS: usize = 1 << 20;

/// The sizes of a GPT-2 model.
#[derive(Clone, Debug, Deserialize)]
pub struct Config {
    /// The transformer's blocks.
    #[serde(rename = "n_layer")]
    pub layers: usize,
    /// The attention heads of a block.
    #[serde(rename = "n_head")]
    pub heads: usize,
    /// The numbers that stand for one token.
    #[serde(rename = "n_embd")]
    pub width: usize,
    /// The longest text, in tokens.
    #[serde(rename = "n_positions")]
    pub positions: usize,
    /// How many different tokens there are.
    #[serde(rename = "vocab_size")]
    pub vocabulary: usize,
    /// The token that ends a text, and that begins an empty one.
    #[serde(rename = "eos_token_id")]
    pub end_of_text: u32,
    /// What layer norm adds to the variance.
    #[serde(rename = "layer_norm_epsilon")]
    pub epsilon: f32,
}

impl Config {
    /// Reads a `config.json`, and refuses any model that this program would compute wrongly.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || Self::parse(&std::fs::read_to_string(path)?);
        read().with_context(|| format!("cannot use {}", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let json: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
        let kind = &json["model_type"];
        ensure!(kind == "gpt2", "its `model_type` is {kind}, and only \"gpt2\" can be run");
        let variations = [
            ("activation_function", json!("gelu_new")),
            ("add_cross_attention", json!(false)),
            ("scale_attn_by_inverse_layer_idx", json!(false)),
            ("scale_attn_weights", json!(true)),
            ("tie_word_embeddings", json!(true)),
        ];
        for (key, usual) in variations {
            let value = json.get(key).unwrap_or(&usual);
            ensure!(*value == usual, "its `{key}` is {value}, and only {usual} can be run");
        }

        let config: Self = serde_json::from_value(json)?;
        config.check()?;
        Ok(config)
    }

    /// Refuses sizes that the kernels are not written for.
    pub(crate) fn check(&self) -> Result<()> {
        let Self { layers, heads, width, positions, epsilon, .. } = *self;
        ensure!(layers > 0, "`n_layer` must not be 0");
        ensure!(
            (HEAD_SIZE..=MAX_WIDTH).contains(&width),
            "`n_embd` must be from {HEAD_SIZE} to {MAX_WIDTH}"
        );
        ensure!(
            heads.checked_mul(HEAD_SIZE) == Some(width),
            "it has {heads} heads for a width of {width}, and only heads of {HEAD_SIZE} can be run"
        );
        ensure!(
            (1..=MAX_POSITIONS).contains(&positions),
            "`n_positions` must be from 1 to {MAX_POSITIONS}"
        );
        ensure!(epsilon > 0.0, "`layer_norm_epsilon` must be positive");
        Ok(())
    }
}
