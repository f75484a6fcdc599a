//! Gathers an item's C++: strings, files and the headers that they include.

use std::path::{Path, PathBuf};

use cuda_rt_compile::source::{Batch, Header, Piece, Reader, Source, SourceError, pieces, tokens};
use proc_macro2::{Span, TokenStream};

use crate::ast::{Annotated, Body, Function, conditions};
use crate::errors::Errors;
use crate::string::RustString;
use crate::valid;

/// NVRTC options, by prefix, that bring in headers or macros which cannot be seen from here.
const OPTIONS_THAT_HIDE_TEXT: [&str; 6] =
    ["-I", "--include-path", "-include", "--pre-include", "-D", "--define-macro"];

/// A translation unit, ready to embed.
#[derive(Default)]
pub(crate) struct Unit {
    /// The C++ at file scope, in order.
    pub sources: Vec<Text>,
    /// The files that are compiled by themselves.
    pub linked: Vec<Text>,
    /// For each function, its statements if it is in the body form.
    pub bodies: Vec<Option<Text>>,
    pub headers: Vec<Header>,
    /// The files whose change must rebuild the crate.
    pub files: Vec<String>,
    /// Whether the compiler will see text that is not here.
    pub partly_hidden: bool,
}

/// C++, and where it came from.
#[derive(Clone)]
pub(crate) struct Text {
    pub text: String,
    pub file: String,
    pub line: u32,
    /// The string that holds it or names its file.
    #[cfg_attr(not(feature = "build-check"), expect(dead_code))]
    pub span: Span,
    /// The `#[cfg]` attributes of the function that it belongs to.
    pub conditions: TokenStream,
}

pub(crate) fn read(annotated: &Annotated, errors: &mut Errors) -> Unit {
    let options = &annotated.options;
    let root = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
    for dir in options.include_dirs.iter().filter(|dir| !root.join(&dir.value).is_dir()) {
        errors.at(dir.span, format!("there is no folder `{}`; {PATHS}", dir.value));
    }
    let reader = Reader::new(&root).include_dirs(options.include_dirs.iter().map(|d| &d.value));
    let hides_text = |option: &RustString| {
        OPTIONS_THAT_HIDE_TEXT.iter().any(|prefix| option.value.starts_with(prefix))
    };
    let partly_hidden = annotated.incomplete || options.options.iter().any(hides_text);
    let unit = Unit { partly_hidden, ..Unit::default() };
    let mut gatherer = Gatherer { batch: reader.batch(), unit, errors };

    for string in [&options.helpers, &options.source].into_iter().flatten() {
        let text = gatherer.string(string);
        gatherer.unit.sources.extend(text.map(|text| text.with_true_lines(string)));
    }
    let main = options.file.as_ref().and_then(|file| gatherer.file(&root, file));
    gatherer.unit.sources.extend(main);
    gatherer.unit.linked =
        options.linked.iter().filter_map(|file| gatherer.file(&root, file)).collect();
    for function in &annotated.functions {
        let body = gatherer.function(function);
        gatherer.unit.bodies.push(body);
    }
    gatherer.unit
}

const PATHS: &str = "paths start at the folder of the crate's Cargo.toml";

struct Gatherer<'a> {
    batch: Batch<'a>,
    unit: Unit,
    errors: &'a mut Errors,
}

impl Gatherer<'_> {
    /// Adds what the function has at file scope, and returns its statements.
    fn function(&mut self, function: &Function) -> Option<Text> {
        let string = match &function.body {
            Body::Cpp(string) => string,
            Body::Absent => {
                valid::check_form(function, false, self.errors);
                return None;
            }
            Body::Invalid => return None,
        };
        let conditions = conditions(&function.attributes);
        let mut text = Text { conditions, ..self.string(string)? };
        let is_source = function.options.name.is_some()
            || tokens(&text.text).any(|token| token.text == "__global__");
        if is_source && function.options.elementwise.is_some() {
            let message = "an elementwise kernel's body is the statements for one element; remove \
                           the `__global__` function, and put others in `helpers`";
            self.errors.at(string.span, message);
            return None;
        }
        valid::check_form(function, !is_source, self.errors);
        if is_source {
            self.unit.sources.push(text.with_true_lines(string));
            return None;
        }
        if let Some(includes) = text.split_off_includes() {
            self.unit.sources.push(includes.with_true_lines(string));
        }
        Some(text.with_true_lines(string))
    }

    fn file(&mut self, root: &Path, file: &RustString) -> Option<Text> {
        if !root.join(&file.value).exists() {
            self.errors.at(file.span, format!("there is no file `{}`; {PATHS}", file.value));
            return None;
        }
        let source = self.batch.file(&file.value);
        self.embed(source, file.span)
    }

    fn string(&mut self, string: &RustString) -> Option<Text> {
        let source = self.batch.text(&string.file, string.first_line(), &string.value);
        self.embed(source, string.span)
    }

    fn embed(&mut self, source: Result<Source, SourceError>, span: Span) -> Option<Text> {
        let source = self.errors.keep(source.map_err(|error| syn::Error::new(span, error)))?;
        if !self.unit.partly_hidden {
            source.missing.iter().for_each(|missing| self.errors.at(span, missing));
        }
        for file in source.files {
            match std::path::absolute(&file).unwrap_or(file).into_os_string().into_string() {
                Ok(path) => self.unit.files.push(path),
                Err(path) => {
                    let path = path.display();
                    self.errors.at(span, format!("cargo cannot watch {path}, which is not UTF-8"));
                }
            }
        }
        self.unit.headers.extend(source.headers);
        let text = source.text;
        let file = source.name;
        let line = source.line;
        Some(Text { text, file, line, span, conditions: TokenStream::new() })
    }
}

impl Text {
    fn with_true_lines(self, string: &RustString) -> Self {
        Self { text: string.with_true_lines(&self.text), ..self }
    }

    /// Takes the directives that come before the first statement, as far as the last `#include` and
    /// the end of any `#if` around it. They leave empty lines behind.
    fn split_off_includes(&mut self) -> Option<Self> {
        let mut end = None;
        let mut include_pending = false;
        for piece in pieces(&self.text) {
            let Piece::Directive(directive) = piece else { break };
            include_pending |= directive.keyword() == "include";
            if include_pending && directive.depth == 0 {
                end = Some(directive.line_end);
                include_pending = false;
            }
        }
        let text = self.text[..end?].to_owned();
        self.text.replace_range(..text.len(), &text.matches('\n').collect::<String>());
        Some(Self { text, ..self.clone() })
    }
}
