//! A model with random weights, saved as a published one is.

use std::path::Path;

use anyhow::Result;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::json;

use crate::Config;

/// Writes a `config.json` and a `model.safetensors` into `folder`.
pub fn write_random_model(config: &Config, folder: &Path) -> Result<()> {
    let Config { layers, heads, width, positions, vocabulary, end_of_text, epsilon } = *config;
    let json = json!({
        "model_type": "gpt2", "n_layer": layers, "n_head": heads, "n_embd": width,
        "n_positions": positions, "vocab_size": vocabulary, "eos_token_id": end_of_text,
        "layer_norm_epsilon": epsilon,
    });
    std::fs::write(folder.join("config.json"), json.to_string())?;

    let mut shapes = vec![
        ("wte.weight".to_owned(), vec![vocabulary, width]),
        ("wpe.weight".to_owned(), vec![positions, width]),
    ];
    let mut affine = |name: String, shape: &[usize]| {
        shapes.push((format!("{name}.weight"), shape.to_vec()));
        shapes.push((format!("{name}.bias"), vec![shape[shape.len() - 1]]));
    };
    affine("ln_f".into(), &[width]);
    for layer in 0..layers {
        affine(format!("h.{layer}.ln_1"), &[width]);
        affine(format!("h.{layer}.attn.c_attn"), &[width, 3 * width]);
        affine(format!("h.{layer}.attn.c_proj"), &[width, width]);
        affine(format!("h.{layer}.ln_2"), &[width]);
        affine(format!("h.{layer}.mlp.c_fc"), &[width, 4 * width]);
        affine(format!("h.{layer}.mlp.c_proj"), &[4 * width, width]);
    }

    // With this spread a layer's outputs are about as large as its inputs, so every layer matters.
    let spread = 4.0 / (width as f32).sqrt();
    let mut random = fastrand::Rng::with_seed(1);
    let mut bytes_of = |(name, shape): &(String, Vec<usize>)| -> Vec<u8> {
        let centre = if name.contains("ln_") && name.ends_with("weight") { 1.0 } else { 0.0 };
        let values = (0..shape.iter().product()).map(|_| centre + (random.f32() - 0.5) * spread);
        values.flat_map(f32::to_le_bytes).collect()
    };
    let data: Vec<_> = shapes.iter().map(&mut bytes_of).collect();
    let mut tensors = Vec::new();
    for ((name, shape), data) in shapes.into_iter().zip(&data) {
        tensors.push((name, TensorView::new(Dtype::F32, shape, data)?));
    }
    Ok(safetensors::serialize_to_file(tensors, None, &folder.join("model.safetensors"))?)
}
