//! C++ that is put together while the program runs.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::panic::Location;
use std::path::PathBuf;

use cuda_rt_compile::description::{
    Defines, EmbeddedHeader, Form, KernelOptions, OwnedKernel, Parameter, Text,
};
use cuda_rt_compile::source::{Reader, SourceError, line_directive};

use super::define::define;
use crate::types::{KernelParams, Type};
use crate::{Error, ErrorKind, KernelHandle, Result, TypedKernel};

/// What diagnostics call a text that came from no file.
const TEXT_NAME: &str = "source.cu";

/// CUDA C++ that is only known at run time. Its kernels are typed and proved like any other.
///
/// ```
/// use cuda_rt::compile::KernelSource;
/// use cuda_rt::prelude::*;
///
/// let text = "__global__ void map(float a, float* x) { x[threadIdx.x] OPERATOR a; }";
/// let source = KernelSource::new(text).define("OPERATOR", "*=");
/// let map = source.kernel::<(f32, &mut [f32])>("map")?.checked()?;
///
/// let stream = Context::auto()?.new_stream()?;
/// let mut x = stream.upload(&[1.0_f32, 2.0])?;
/// map.launch(&stream, LaunchConfig::new(1, 2), (3.0, &mut x))?;
/// assert_eq!(stream.download(&x)?, [3.0, 6.0]);
/// # Ok::<(), cuda_rt::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct KernelSource {
    main: Main,
    linked: Vec<Main>,
    include_dirs: Vec<PathBuf>,
    headers: BTreeMap<String, String>,
    defines: Defines,
    options: Vec<String>,
}

#[derive(Clone, Debug)]
enum Main {
    Text(String),
    File(PathBuf),
}

impl KernelSource {
    /// A translation unit with this text.
    #[doc(alias("nvrtcCreateProgram", "nvrtcCompileProgram"))]
    pub fn new(text: impl Into<String>) -> Self {
        Self::of(Main::Text(text.into()))
    }

    /// The translation unit in a file, which [`KernelSource::kernel`] reads with its headers.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self::of(Main::File(path.into()))
    }

    fn of(main: Main) -> Self {
        Self {
            main,
            linked: Vec::new(),
            include_dirs: Vec::new(),
            headers: BTreeMap::new(),
            defines: Defines::default(),
            options: Vec::new(),
        }
    }

    /// Adds a file that is compiled by itself and linked to this source, as `nvcc -rdc=true` does. It has
    /// the same headers, defines and options, and kernels may come from either.
    pub fn link(mut self, path: impl Into<PathBuf>) -> Self {
        self.linked.push(Main::File(path.into()));
        self
    }

    /// Defines a preprocessor macro, in place of any earlier one of that name.
    ///
    /// A number arrives with its type and its exact value: `2.0_f32` as `2.0f`, and `2_usize` as
    /// `2ull`. Any other value is its text.
    pub fn define(mut self, name: impl Into<String>, value: impl Display) -> Self {
        self.defines.set(define(name.into(), &value));
        self
    }

    /// Supplies the header that `#include` lines call `name`. As on a disk, `lib/a.h` finds `lib/b.h`
    /// by `#include "b.h"`.
    pub fn header(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.headers.insert(name.into(), text.into());
        self
    }

    /// Adds a folder to look for headers in.
    pub fn include_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.include_dirs.push(folder.into());
        self
    }

    /// Adds an option for NVRTC, such as `--use_fast_math`.
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.options.push(option.into());
        self
    }

    /// The kernel with this C++ name, such as `scale` or `ops::scale<float>`, and with the parameter
    /// types in the tuple `Params`. Each kernel made this way is a module of its own, with its own
    /// variables, but the source's code is generated once for all that are no templates.
    #[track_caller]
    pub fn kernel<Params: KernelParams>(&self, name: &str) -> Result<TypedKernel<Params>> {
        self.handle(name, Params::TYPES).map(TypedKernel::new)
    }

    /// Like [`KernelSource::kernel`], for parameters that are only known while the program runs.
    /// [Load](KernelHandle::load) it, and launch it with an [`ArgumentList`](crate::module::ArgumentList).
    #[track_caller]
    pub fn handle(&self, name: &str, parameters: &[Type]) -> Result<KernelHandle> {
        let unreadable = |error: SourceError| {
            let message = format_args!("could not read the source of `{name}`: {error}");
            Error::new(ErrorKind::Compile, message)
        };
        let reader =
            Reader::default().include_dirs(&self.include_dirs).supplied(self.headers.keys());
        let mut batch = reader.batch();
        let mut texts = Vec::new();
        let mut included = Vec::new();
        for main in [&self.main].into_iter().chain(&self.linked) {
            let source = match main {
                Main::Text(text) => batch.text(TEXT_NAME, 1, text),
                Main::File(path) => batch.file(path),
            };
            let source = source.map_err(unreadable)?;
            texts.push(Text { text: source.text, file: source.name, line: source.line });
            included.extend(source.headers);
        }
        let mut headers = Vec::new();
        for (name, text) in &self.headers {
            let header = batch.supplied(name, text).map_err(unreadable)?;
            let text = line_directive(1, name) + &header.text;
            headers.push(EmbeddedHeader { name: name.clone(), text });
            included.extend(header.headers);
        }
        headers
            .extend(included.into_iter().map(|it| EmbeddedHeader { name: it.name, text: it.text }));

        let place = Location::caller();
        let unnamed = |&ty| Parameter { name: String::new(), ty, grid_constant: false };
        Ok(KernelHandle::of_description(OwnedKernel {
            name: name.to_owned(),
            file: place.file().to_owned(),
            line: place.line(),
            form: Form::Declared { cpp_name: None },
            parameters: parameters.iter().map(unnamed).collect(),
            template_arguments: Vec::new(),
            options: KernelOptions::default(),
            linked: texts.split_off(1),
            sources: texts,
            include_dirs: self.include_dirs.iter().map(|it| it.display().to_string()).collect(),
            headers,
            defines: self.defines.clone(),
            compiler_options: self.options.clone(),
            siblings: Vec::new(),
            variables: &[],
        }))
    }
}
