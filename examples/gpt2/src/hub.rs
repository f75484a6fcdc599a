//! Downloads from Hugging Face, into its usual cache.

use std::path::PathBuf;

use anyhow::Result;
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, split_id};
use indicatif::{ProgressBar, ProgressStyle};

struct Bar(ProgressBar);

impl ProgressHandler for Bar {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else { return };
        match event {
            DownloadEvent::Start { total_bytes, .. } => self.0.set_length(*total_bytes),
            DownloadEvent::Progress { files } => {
                files.iter().for_each(|file| self.0.set_position(file.bytes_completed));
            }
            DownloadEvent::AggregateProgress { bytes_completed, .. } => {
                self.0.set_position(*bytes_completed);
            }
            DownloadEvent::Complete => self.0.finish_and_clear(),
        }
    }
}

pub(crate) fn download(model: &str, file: &str) -> Result<PathBuf> {
    let style = ProgressStyle::with_template("downloading {msg} {wide_bar} {bytes}/{total_bytes}")?;
    let bar = ProgressBar::no_length().with_style(style).with_message(file.to_owned());
    let (owner, name) = split_id(model);
    let repository = HFClientSync::new()?.model(owner, name);
    Ok(repository.download_file().filename(file).progress(Bar(bar)).send()?)
}
