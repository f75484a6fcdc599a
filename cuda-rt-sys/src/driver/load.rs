//! Finding and loading NVIDIA's driver library.

use std::error::Error;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use libloading::Library;

use super::functions::Symbols;
use super::{Driver, introduced_in};

/// Never `libcuda.so`, which may be the toolkit's stub.
#[cfg(not(windows))]
const CANDIDATES: &[&str] = &["libcuda.so.1", "/usr/lib/wsl/lib/libcuda.so.1"];
#[cfg(windows)]
const CANDIDATES: &[&str] = &["nvcuda.dll"];

/// Why NVIDIA's driver library could not be loaded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoadError {
    /// The machine has no driver library.
    #[error(
        "no NVIDIA driver was found (tried {}); install one for CUDA 12.0 or later, or in a \
         container, pass the GPU through",
        tried.join(", ")
    )]
    NotFound {
        /// The names and paths that were tried.
        tried: Vec<String>,
    },
    /// There is a driver library, but it cannot be loaded or lacks a function of CUDA 12.0.
    #[error(
        "the NVIDIA driver library {library} is unusable: {reason}; reinstall the driver, in a \
         version for CUDA 12.0 or later"
    )]
    Broken {
        /// The name or path of the library.
        library: String,
        /// The loader's message, or the missing function.
        reason: String,
    },
}

impl Driver {
    /// NVIDIA's driver. The library is loaded once, and the outcome is remembered.
    ///
    /// This does not call `cuInit`, so a process may still fork afterwards.
    #[doc(hidden)]
    pub fn load() -> Result<Arc<Self>, LoadError> {
        static LOADED: OnceLock<Result<Arc<Driver>, LoadError>> = OnceLock::new();
        LOADED.get_or_init(|| load_first(CANDIDATES)).clone()
    }
}

fn load_first(candidates: &[&str]) -> Result<Arc<Driver>, LoadError> {
    let mut first_broken = None;
    for &candidate in candidates {
        // SAFETY: the driver's initialisers ask nothing of the process that loads it.
        let reason = match unsafe { Library::new(candidate) }.map(Symbols::resolve) {
            Ok(Ok(symbols)) => return Ok(Driver::new(symbols)),
            Ok(Err(function)) => format!("it has no function {function}"),
            Err(error) => {
                let message = error.source().unwrap_or(&error).to_string();
                if is_absent(candidate, &message) {
                    continue;
                }
                message
            }
        };
        first_broken.get_or_insert(LoadError::Broken { library: candidate.into(), reason });
    }
    let tried = candidates.iter().map(ToString::to_string).collect();
    Err(first_broken.unwrap_or(LoadError::NotFound { tried }))
}

/// Whether the loader's `message` means that there is no such library, rather than a damaged one.
fn is_absent(candidate: &str, message: &str) -> bool {
    if Path::new(candidate).is_absolute() {
        !Path::new(candidate).exists()
    } else if cfg!(windows) {
        message.contains("os error 126") // ERROR_MOD_NOT_FOUND
    } else {
        // The words depend on the locale, but a file that the loader found, or a dependency that
        // it missed, is given by its own path or name.
        let about_the_name = [format!("{candidate}: "), format!("dlopen({candidate},")];
        about_the_name.iter().any(|start| message.starts_with(start))
            || message.contains(&format!("library {candidate}: "))
    }
}

/// Looks up a function. It is an error, with its name, if a required one is missing.
///
/// # Safety
/// `F` must be the function's type, and must not be called once `library` is dropped.
pub(super) unsafe fn symbol<F: Copy>(
    library: &Library,
    name: &'static str,
) -> Result<Option<F>, &'static str> {
    // SAFETY: the caller vouches for the type.
    match unsafe { library.get::<F>(name) } {
        Ok(function) => Ok(Some(*function)),
        Err(_) if introduced_in(name).is_some() => Ok(None),
        Err(_) => Err(name),
    }
}

#[cfg(all(test, target_os = "linux", target_env = "gnu"))]
mod tests {
    use super::*;

    #[test]
    fn a_missing_library_lists_what_was_tried() {
        let candidates = ["libabsent.so.1", "/absent/libcuda.so.1"];
        let tried = candidates.map(String::from).to_vec();
        assert_eq!(load_first(&candidates).unwrap_err(), LoadError::NotFound { tried });
    }

    #[test]
    fn a_library_without_the_functions_is_broken() {
        let error = load_first(&["libabsent.so.1", "libc.so.6"]).unwrap_err();
        let reason = "it has no function cuInit".into();
        assert_eq!(error, LoadError::Broken { library: "libc.so.6".into(), reason });
    }

    #[test]
    fn a_file_that_is_no_library_is_broken() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let error = load_first(&[file.path().to_str().unwrap()]).unwrap_err();
        assert!(matches!(error, LoadError::Broken { .. }), "{error}");
    }
}
