//! Where a model's files are: in a folder, or on Hugging Face.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use tokenizers::Tokenizer;

use crate::Config;
#[cfg(feature = "hub")]
use crate::hub::download;

#[cfg(not(feature = "hub"))]
fn download(_model: &str, _file: &str) -> Result<PathBuf> {
    Err(anyhow!("this program was built without the feature `hub`"))
}

/// The files of one model. Each is downloaded when it is first asked for.
pub struct Files(Source);

enum Source {
    Folder(PathBuf),
    Hub(String),
}

impl Files {
    /// `model` is a folder, or else a name such as `distilbert/distilgpt2`.
    pub fn new(model: &Path) -> Result<Self> {
        if model.is_dir() {
            return Ok(Self(Source::Folder(model.into())));
        }
        let name = model.to_str().unwrap_or_default();
        let is_word = |part: &str| {
            part.starts_with(|first: char| first.is_ascii_alphanumeric())
                && part.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
        };
        ensure!(
            name.splitn(2, '/').all(is_word) && !model.exists(),
            "{model:?} is neither a folder nor the name of a model on Hugging Face"
        );
        Ok(Self(Source::Hub(name.into())))
    }

    fn get(&self, file: &str) -> Result<PathBuf> {
        match &self.0 {
            Source::Folder(folder) => Ok(folder.join(file)),
            Source::Hub(name) => download(name, file).with_context(|| {
                format!("there is no folder {name}, and Hugging Face did not give its {file}")
            }),
        }
    }

    /// The model's shape. Ask for it first, so that a foreign model is not downloaded.
    pub fn config(&self) -> Result<Config> {
        Config::read(&self.get("config.json")?)
    }

    /// What turns text into tokens, and back.
    pub fn tokenizer(&self) -> Result<Tokenizer> {
        let path = self.get("tokenizer.json")?;
        tokenizers::from_file(&path).map_err(|why| anyhow!("cannot use {}: {why}", path.display()))
    }

    /// The file for [`Weights::read`](crate::Weights::read).
    pub fn weights(&self) -> Result<PathBuf> {
        self.get("model.safetensors")
    }
}
