//! Has cargo download candle-kernels, and tells the tests where its sources are.
//!
//! As an ordinary dependency it would be built, and its build script needs nvcc. So a scratch
//! manifest depends on it, and `cargo metadata` fetches it without building anything.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const MANIFEST: &str = r#"
[package]
name = "fetch"
edition = "2024"
[lib]
path = "unused.rs"
[dependencies]
candle-kernels = "=0.11.1"
[workspace]
"#;

fn main() -> Result<(), Box<dyn Error>> {
    let manifest = PathBuf::from(env::var("OUT_DIR")?).join("Cargo.toml");
    fs::write(&manifest, MANIFEST)?;
    let output = Command::new(env::var("CARGO")?)
        .args(["metadata", "--format-version=1", "--filter-platform", &env::var("HOST")?])
        .arg("--manifest-path")
        .arg(&manifest)
        .output()?;
    if !output.status.success() {
        let cause = String::from_utf8_lossy(&output.stderr);
        return Err(format!("could not download candle-kernels: {cause}").into());
    }
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let candle = packages.find(|package| package["name"] == "candle-kernels");
    let path = candle.and_then(|package| package["manifest_path"].as_str());
    let sources = Path::new(path.ok_or("cargo did not list candle-kernels")?).with_file_name("src");
    println!("cargo::rustc-env=CANDLE_KERNELS={}", sources.display());
    println!("cargo::rerun-if-changed={}", sources.display());
    Ok(())
}
