//! Joins modules that were compiled apart into one, as a linker does.
//!
//! A name that is private to a later module gets a suffix if an earlier one has it too. Of weak
//! definitions the first stays. PTX wants a declaration before each use, so all prototypes come
//! first, then all variables, and then all functions.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use crate::{Function, Outline, Span, SyntaxError};

/// Why modules cannot be joined.
#[derive(Debug)]
pub enum LinkError {
    /// One is not PTX.
    Syntax(SyntaxError),
    /// Two define this symbol.
    Duplicate(String),
    /// One declares this variable with another size than the one that defines it.
    Mismatch(String),
}

impl LinkError {
    /// Says what is wrong. `name` gives what to call a symbol.
    pub fn describe(&self, name: fn(&str) -> String) -> String {
        match self {
            Self::Syntax(error) => error.to_string(),
            Self::Duplicate(symbol) => {
                format!("two files define `{}`; make it `static` or `inline`", name(symbol))
            }
            Self::Mismatch(symbol) => format!("two files give `{}` different sizes", name(symbol)),
        }
    }
}

/// The result of [`link`].
#[derive(Debug)]
pub struct LinkedModule {
    /// The text.
    pub ptx: String,
    /// For each module, the symbols that had to change, and what they are now.
    pub renamed: Vec<HashMap<String, String>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Linkage {
    Private,
    Visible,
    Weak,
    Declared,
}

/// A function or a variable of one module.
struct Symbol<'a> {
    module: usize,
    name: &'a str,
    span: Span,
    linkage: Linkage,
    function: Option<&'a Function>,
    size: usize,
}

/// Joins `modules`, which have the same version and target. What none defines stays external.
pub fn link(modules: &[&str]) -> Result<LinkedModule, LinkError> {
    let outlines = modules
        .iter()
        .map(|text| Outline::parse(text))
        .collect::<Result<Vec<_>, _>>()
        .map_err(LinkError::Syntax)?;
    let symbols: Vec<_> =
        (0..modules.len()).flat_map(|at| symbols_of(at, modules[at], &outlines[at])).collect();
    let renamed = private_names(&symbols, modules.len());
    let chosen = choose(&symbols)?;

    let mut first_files = vec![0];
    for outline in &outlines {
        let last = outline.files.iter().map(|file| file.number).max().unwrap_or(0);
        first_files.push(first_files[first_files.len() - 1] + last);
    }
    let text = |module: usize, span: Span| {
        relocated(&modules[module][span], &renamed[module], module, first_files[module])
    };
    let mut ptx = String::new();
    for directive in outlines.iter().take(1).flat_map(|first| &first.directives) {
        let _ = writeln!(ptx, "{}", text(0, directive.span.clone()).replace(", debug", ""));
    }
    for symbol in &chosen {
        let Some(function) = symbol.function else { continue };
        let last = function.directives.last().filter(|_| !function.is_kernel);
        let end = last.map_or(function.parameter_list.end, |directive| directive.span.end);
        let is_named_early =
            |other: &Symbol<'_>| other.name == symbol.name && other.linkage == Linkage::Declared;
        if !function.is_kernel || symbols.iter().any(is_named_early) {
            let _ = writeln!(ptx, "{};", text(symbol.module, symbol.span.start..end));
        }
    }
    let variables = chosen.iter().filter(|symbol| symbol.function.is_none());
    let functions =
        chosen.iter().filter(|symbol| symbol.function.is_some_and(|it| it.body.is_some()));
    for symbol in variables.chain(functions) {
        let _ = writeln!(ptx, "{}", text(symbol.module, symbol.span.clone()));
    }
    for (module, outline) in outlines.iter().enumerate() {
        // The names of inlined functions are all of a debugger's data that line info needs.
        let strings = outline.sections.iter().filter(|section| section.name == "debug_str");
        for span in outline.files.iter().map(|it| &it.span).chain(strings.map(|it| &it.span)) {
            let _ = writeln!(ptx, "{}", text(module, span.clone()));
        }
    }
    Ok(LinkedModule { ptx, renamed })
}

fn symbols_of<'a>(
    module: usize,
    text: &'a str,
    outline: &'a Outline,
) -> impl Iterator<Item = Symbol<'a>> {
    let linkage = |span: &Span, is_defined: bool| match text[span.clone()].split_whitespace().next()
    {
        _ if !is_defined => Linkage::Declared,
        Some(".visible") => Linkage::Visible,
        Some(".weak" | ".common") => Linkage::Weak,
        _ => Linkage::Private,
    };
    let variables = outline.variables.iter().map(move |it| {
        let linkage = linkage(&it.span, !it.external);
        Symbol {
            module,
            name: &it.name,
            span: it.span.clone(),
            linkage,
            function: None,
            size: it.size,
        }
    });
    variables.chain(outline.functions.iter().map(move |it| {
        let linkage = linkage(&it.span, it.body.is_some());
        Symbol {
            module,
            name: &it.name,
            span: it.span.clone(),
            linkage,
            function: Some(it),
            size: 0,
        }
    }))
}

/// For each module, new names for its private symbols that another module has too.
fn private_names(symbols: &[Symbol<'_>], modules: usize) -> Vec<HashMap<String, String>> {
    let mut owners = HashMap::<_, HashSet<_>>::new();
    symbols.iter().for_each(|it| _ = owners.entry(it.name).or_default().insert(it.module));
    let mut renamed = vec![HashMap::new(); modules];
    for Symbol { module, name, .. } in symbols.iter().filter(|it| it.linkage == Linkage::Private) {
        if owners[name].len() > 1 {
            renamed[*module].insert((*name).to_owned(), format!("{name}${module}"));
        }
    }
    renamed
}

/// The one definition of each symbol, or one declaration where there is none, in their order.
fn choose<'s, 'a>(symbols: &'s [Symbol<'a>]) -> Result<Vec<&'s Symbol<'a>>, LinkError> {
    let private: HashSet<_> = symbols
        .iter()
        .filter(|it| it.linkage == Linkage::Private)
        .map(|it| (it.module, it.name))
        .collect();
    let is_private = |symbol: &Symbol<'_>| private.contains(&(symbol.module, symbol.name));
    let mut best = HashMap::<_, &Symbol<'_>>::new();
    for symbol in symbols.iter().filter(|it| !is_private(it)) {
        let known = best.entry(symbol.name).or_insert(symbol);
        if known.size != symbol.size && known.size.min(symbol.size) > 0 {
            return Err(LinkError::Mismatch(symbol.name.into()));
        }
        match (known.linkage, symbol.linkage) {
            (Linkage::Visible, Linkage::Visible) if known.module != symbol.module => {
                return Err(LinkError::Duplicate(symbol.name.into()));
            }
            (_, Linkage::Visible) | (Linkage::Declared, Linkage::Weak) => *known = symbol,
            _ => {}
        }
    }
    let stays = |symbol: &&Symbol<'_>| match is_private(symbol) {
        true => symbol.linkage == Linkage::Private,
        false => std::ptr::eq(best[symbol.name], *symbol),
    };
    Ok(symbols.iter().filter(stays).collect())
}

/// `text` with its module's private names changed, and `first_file` added to each file's number.
fn relocated(
    text: &str,
    renamed: &HashMap<String, String>,
    module: usize,
    first_file: u32,
) -> String {
    let is_name = |character: char| character.is_ascii_alphanumeric() || "_$%.".contains(character);
    let mut result = String::with_capacity(text.len());
    let mut previous = "";
    for piece in text.split_inclusive(|character| !is_name(character)) {
        let word = piece.trim_end_matches(|character| !is_name(character));
        match (previous, word.parse::<u32>(), renamed.get(word)) {
            (".loc" | ".file" | "inlined_at", Ok(file), _) => {
                _ = write!(result, "{}", file + first_file)
            }
            (_, _, Some(new)) => result += new,
            _ if word.starts_with("$L__info_string") => _ = write!(result, "{word}${module}"),
            _ => result += word,
        }
        result += &piece[word.len()..];
        if !word.is_empty() {
            previous = word;
        }
    }
    result
}
