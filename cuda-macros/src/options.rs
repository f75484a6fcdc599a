//! The options of `#[kernel(..)]` and `#[kernels(..)]`.

use proc_macro2::{Span, TokenStream, TokenTree};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Expr, Ident, Lit, LitStr, Path, Token, UnOp, parenthesized, parse_quote, token};

use crate::errors::Errors;
use crate::names;
use crate::string::{RustString, ungrouped};

/// What an attribute stands on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    Function,
    Module,
    FunctionInModule,
    Variable,
}

/// Each option, an example of it, and the places that take it.
const OPTIONS: &[(&str, &str, &[Place])] = {
    use Place::{Function, FunctionInModule, Module, Variable};
    const UNIT: &[Place] = &[Function, Module];
    const KERNEL: &[Place] = &[Function, FunctionInModule];
    &[
        ("name", "name = \"ns::scan<float>\"", &[Function, FunctionInModule, Variable]),
        ("file", "file = \"kernels/ops.cu\"", UNIT),
        ("source", "source = \"...\"", &[Module]),
        ("bind_all", "bind_all", &[Module]),
        ("helpers", "helpers = \"...\"", UNIT),
        ("include_dirs", "include_dirs(\"include\")", UNIT),
        ("defines", "defines(N = 4)", UNIT),
        ("options", "options(\"--use_fast_math\")", UNIT),
        ("launch_bounds", "launch_bounds(256, 2)", KERNEL),
        ("block", "block = (16, 16)", KERNEL),
        ("shared_bytes", "shared_bytes = 4096", KERNEL),
        ("checked", "checked", &[Function, Module, FunctionInModule]),
        ("elementwise", "elementwise", KERNEL),
        ("unsafe", "unsafe(trusted)", KERNEL),
        ("crate", "crate = path", UNIT),
    ]
};

/// The options that shape the translation unit.
#[derive(Default)]
pub(crate) struct UnitOptions {
    pub file: Option<RustString>,
    /// The files after the first, which are linked to it.
    pub linked: Vec<RustString>,
    pub bind_all: Option<Span>,
    pub source: Option<RustString>,
    pub helpers: Option<RustString>,
    pub include_dirs: Vec<RustString>,
    pub defines: Vec<Define>,
    pub options: Vec<RustString>,
    pub crate_path: Option<Path>,
}

/// The options of one kernel or variable.
#[derive(Default)]
pub(crate) struct KernelOptions {
    pub name: Option<RustString>,
    /// One or two numbers, or none without the option.
    pub launch_bounds: Vec<Expr>,
    /// One to three numbers, or none without the option.
    pub block: Vec<Expr>,
    pub shared_bytes: Option<Expr>,
    pub trusted: Option<Span>,
    pub checked: Option<Span>,
    pub elementwise: Option<Span>,
}

pub(crate) struct Define {
    pub name: Ident,
    pub value: DefineValue,
    /// The environment variables that went into the value.
    pub variables: Vec<LitStr>,
}

pub(crate) enum DefineValue {
    Cpp(String),
    /// `const { .. }`: an integer or a `bool` that only rustc can evaluate.
    Rust(Box<Expr>),
}

impl Define {
    /// The replacement text, if it is known here.
    pub(crate) fn text(&self) -> Option<&str> {
        match &self.value {
            DefineValue::Cpp(text) => Some(text),
            DefineValue::Rust(_) => None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Options {
    pub unit: UnitOptions,
    pub kernel: KernelOptions,
    /// Whether an option was lost to an error, so that its absence means nothing.
    pub incomplete: bool,
}

impl UnitOptions {
    /// The path of the `cuda_rt` crate.
    pub(crate) fn runtime(&self) -> Path {
        self.crate_path.clone().unwrap_or_else(|| parse_quote!(::cuda_rt))
    }
}

impl Options {
    /// Parses a list of options. After a bad one it goes on at the next comma.
    pub(crate) fn parse(list: TokenStream, place: Place, errors: &mut Errors) -> Self {
        let mut options = Self::default();
        let mut seen = Vec::new();
        let parser = |input: ParseStream<'_>| {
            while !input.is_empty() {
                let parsed = options.parse_one(input, place, &mut seen);
                if errors.keep(parsed).is_none() {
                    options.incomplete = true;
                    while !input.is_empty() && !input.peek(Token![,]) {
                        input.parse::<TokenTree>()?;
                    }
                }
                input.parse::<Option<Token![,]>>()?;
            }
            Ok(())
        };
        let parsed = parser.parse2(list);
        if !options.incomplete {
            errors.keep(parsed);
        }
        options
    }

    fn parse_one(
        &mut self,
        input: ParseStream<'_>,
        place: Place,
        seen: &mut Vec<Ident>,
    ) -> syn::Result<()> {
        let key = Ident::parse_any(input)
            .map_err(|error| syn::Error::new(error.span(), "expected the name of an option"))?;
        let example = example_of(&key, place)?;
        if seen.contains(&key) {
            return Err(syn::Error::new(key.span(), format!("`{key}` is given twice; keep one")));
        }
        seen.push(key.clone());
        let malformed = || syn::Error::new(key.span(), format!("write this option as `{example}`"));
        let equals = || input.parse::<Token![=]>().map_err(|_| malformed());
        let numbers = |most: usize| {
            let numbers = list(input, &malformed)?;
            if (1..=most).contains(&numbers.len()) {
                return Ok(numbers);
            }
            let message = format!("`{key}` takes 1 to {most} numbers, as in `{example}`");
            Err(syn::Error::new(key.span(), message))
        };
        let string = || equals().and_then(|_| input.parse().map(Some));
        let strings = || -> syn::Result<_> {
            list(input, &malformed)?.iter().map(RustString::evaluate).collect()
        };
        let unit = &mut self.unit;
        let kernel = &mut self.kernel;
        match key.to_string().as_str() {
            "name" => kernel.name = string()?,
            "file" => {
                let mut files: Vec<RustString> = strings()?;
                unit.linked = files.split_off(files.len().min(1));
                unit.file = Some(files.pop().ok_or_else(malformed)?);
            }
            "bind_all" => unit.bind_all = Some(key.span()),
            "checked" => kernel.checked = Some(key.span()),
            "elementwise" => kernel.elementwise = Some(key.span()),
            "source" => unit.source = string()?,
            "helpers" => unit.helpers = string()?,
            "include_dirs" => unit.include_dirs = strings()?,
            "options" => unit.options = strings()?,
            "defines" if input.peek(token::Paren) => unit.defines = in_parentheses(input)?,
            "launch_bounds" => kernel.launch_bounds = numbers(2)?,
            "block" => kernel.block = numbers(3)?,
            "shared_bytes" => kernel.shared_bytes = Some(equals().and_then(|_| input.parse())?),
            "crate" => unit.crate_path = Some(equals().and_then(|_| Path::parse_mod_style(input))?),
            "unsafe" => match in_parentheses::<Ident>(input).as_deref() {
                Ok([word]) if word == "trusted" => kernel.trusted = Some(word.span()),
                _ => return Err(malformed()),
            },
            _ => return Err(malformed()),
        }
        if input.is_empty() || input.peek(Token![,]) {
            Ok(())
        } else {
            Err(input.error("expected a comma between options"))
        }
    }
}

/// The example of the option `key`, if `place` takes it.
fn example_of(key: &Ident, place: Place) -> syn::Result<&'static str> {
    let message = match (OPTIONS.iter().find(|(name, ..)| key == name), place) {
        (Some((_, example, places)), _) if places.contains(&place) => return Ok(example),
        (_, Place::Variable) => "a variable takes only the `name` option".to_owned(),
        (Some(_), Place::Function) if key == "bind_all" => {
            "`bind_all` fills a module; put `#[kernels(..)]` on `mod name {}`".to_owned()
        }
        (Some(_), Place::Function) => "a function's source is its body; move it there".to_owned(),
        (Some(_), Place::Module) => {
            format!("`{key}` belongs to one kernel; move it to a `#[kernel(..)]` on the function")
        }
        (Some(_), Place::FunctionInModule) => {
            format!("`{key}` applies to the whole module; move it to `#[kernels(..)]`")
        }
        (None, _) if key == "trusted" => {
            "a promise needs the keyword; write `unsafe(trusted)`, or `checked` to need none"
                .to_owned()
        }
        (None, _) => {
            let known = OPTIONS.iter().filter(|(.., places)| places.contains(&place));
            let known: Vec<_> = known.map(|(name, ..)| format!("`{name}`")).collect();
            let known = known.join(", ").replace("unsafe", "unsafe(trusted)");
            format!("unknown option `{key}`; the options here are {known}")
        }
    };
    Err(syn::Error::new(key.span(), message))
}

/// Takes `(a, b)`, `= (a, b)`, `= [a, b]` and `= a` alike.
fn list(input: ParseStream<'_>, malformed: &dyn Fn() -> syn::Error) -> syn::Result<Vec<Expr>> {
    if input.peek(token::Paren) {
        return in_parentheses(input);
    }
    input.parse::<Token![=]>().map_err(|_| malformed())?;
    Ok(match ungrouped(&input.parse()?) {
        Expr::Tuple(tuple) => tuple.elems.iter().cloned().collect(),
        Expr::Array(array) => array.elems.iter().cloned().collect(),
        Expr::Paren(single) => vec![(*single.expr).clone()],
        single => vec![single.clone()],
    })
}

fn in_parentheses<T: Parse>(input: ParseStream<'_>) -> syn::Result<Vec<T>> {
    let content;
    parenthesized!(content in input);
    Ok(Punctuated::<T, Token![,]>::parse_terminated(&content)?.into_iter().collect())
}

impl Parse for Define {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let name = Ident::parse_any(input)?;
        let plain = names::plain(&name);
        let define = |value, variables| Ok(Self { name, value, variables });
        if input.parse::<Option<Token![=]>>()?.is_none() {
            return define(DefineValue::Cpp("1".to_owned()), Vec::new());
        }
        let expression: Expr = input.parse()?;
        if let Some(literal) = cpp_literal(&expression) {
            return define(DefineValue::Cpp(literal), Vec::new());
        }
        let message = match (ungrouped(&expression), RustString::evaluate(&expression)) {
            (Expr::Const(_), _) => return define(DefineValue::Rust(expression.into()), Vec::new()),
            (_, Ok(text))
                if text.value.contains(['\n', '\r', '\0']) || text.value.ends_with('\\') =>
            {
                format!("`{plain}` must fit on one line; `#define` it in `helpers`")
            }
            (_, Ok(text)) => return define(DefineValue::Cpp(text.value), text.variables),
            (Expr::Macro(_), Err(error)) => return Err(error),
            (_, Err(_)) => format!(
                "expected a literal; write C++ as `{plain} = \"float\"`, and a Rust constant as \
                 `{plain} = const {{ TILE }}`"
            ),
        };
        Err(syn::Error::new_spanned(expression, message))
    }
}

/// A number or a `bool` as C++ spells it.
fn cpp_literal(expression: &Expr) -> Option<String> {
    let literal = match ungrouped(expression) {
        Expr::Unary(unary) if matches!(unary.op, UnOp::Neg(_)) => {
            return Some(format!("-{}", cpp_literal(&unary.expr)?));
        }
        Expr::Lit(literal) => &literal.lit,
        _ => return None,
    };
    let (digits, suffix) = match literal {
        Lit::Bool(truth) => return Some(truth.value.to_string()),
        Lit::Float(number) => (number.base10_digits().to_owned(), number.suffix()),
        Lit::Int(number) if number.suffix().starts_with('f') => {
            (format!("{}.0", number.base10_digits()), number.suffix())
        }
        // In C++ the base decides the type: 0xffffffff is unsigned, and 4294967295 is 64 bits wide.
        Lit::Int(number) if number.to_string().starts_with("0x") => {
            (format!("{:#x}", number.base10_parse::<u128>().ok()?), number.suffix())
        }
        Lit::Int(number) => (number.base10_digits().to_owned(), number.suffix()),
        _ => return None,
    };
    let suffix = match suffix {
        "f32" => "f",
        "u32" => "u",
        "i64" | "isize" => "ll",
        "u64" | "usize" => "ull",
        "f64" | "i8" | "u8" | "i16" | "u16" | "i32" => "",
        cpp_suffix => cpp_suffix,
    };
    Some(digits + suffix)
}
