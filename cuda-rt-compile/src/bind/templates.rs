//! Reads the parameters of a template of kernels, which the compiler describes only in instances.
//!
//! A copy of its declaration is instantiated with a marker for each type, and with two sets of
//! numbers. A parameter that is not plain from that, such as `Options<T>*`, gets a generic of its own
//! in Rust, and the proof says of each instance whether its caller has chosen the right type.

use std::ops::Range;

use super::Generic;
use super::names::{camel_case, screaming_case, unique};
use crate::source::outline::{Code, Item, Outline};

/// How C++ spells each type of a constant that Rust has too, without `const`.
const CONSTANTS: [(&str, &[&str]); 10] = [
    ("bool", &["bool"]),
    ("i8", &["char", "signed char", "int8_t"]),
    ("u8", &["unsigned char", "uint8_t"]),
    ("i16", &["short", "int16_t"]),
    ("u16", &["unsigned short", "uint16_t", "ushort"]),
    ("i32", &["int", "int32_t", "auto"]),
    ("u32", &["unsigned", "unsigned int", "uint", "uint32_t"]),
    ("i64", &["long", "long long", "int64_t"]),
    ("u64", &["unsigned long", "unsigned long long", "uint64_t"]),
    ("usize", &["size_t"]),
];

#[derive(Clone)]
pub(super) struct Template {
    pub(super) generics: Vec<Generic>,
    /// For each, the type of an enum or the like that its value is cast to.
    casts: Vec<Option<String>>,
    /// The parameters of the template and those of the function, as the source spells them.
    declared: Vec<String>,
    parameters: String,
    /// For each of the function's, whether its type is looked up in another template, whose
    /// specialisations the markers do not reach.
    pub(super) is_looked_up: Vec<bool>,
    /// Its first line, if that gives default arguments, which Rust's functions cannot have.
    pub(super) with_defaults: Option<String>,
}

impl Template {
    /// An error says why Rust has no such generics.
    pub(super) fn of(outline: &Outline<'_>, item: &Item<'_>) -> Result<Self, String> {
        let code = &outline.files[item.file];
        let parameters = item.head.parameters.clone().unwrap_or_default();
        let head = item.head.template.clone().unwrap_or_default();
        let has = |range: Range<usize>, word| code.words[range].iter().any(|it| it.text == word);
        let each = comma_separated(code, parameters.clone()).into_iter();
        let mut template = Self {
            generics: Vec::new(),
            casts: Vec::new(),
            declared: Vec::new(),
            parameters: code.spelling(parameters),
            is_looked_up: each.map(|parameter| has(parameter, "typename")).collect(),
            with_defaults: has(head.clone(), "=").then(|| code.spelling(head.clone())),
        };
        let mut names = Vec::new();
        for range in comma_separated(code, head) {
            let default = range.clone().find(|&at| code.words[at].text == "=");
            let range = range.start..default.unwrap_or(range.end);
            let spelling = code.spelling(range.clone());
            let words: Vec<_> = code.words[range.clone()]
                .iter()
                .map(|it| it.text)
                .filter(|it| *it != "const")
                .collect();
            if spelling.contains("...") || words.first() == Some(&"template") {
                return Err(format!("Rust has no generic like `{spelling}`"));
            }
            // One without a name only constrains the others.
            let (name, ty) = match words.split_last() {
                Some((name, ty)) if !ty.is_empty() && code.words[range.end - 1].is_name() => {
                    (name, ty)
                }
                _ if default.is_some() => break,
                _ => return Err(format!("its parameter `{spelling}` has no name")),
            };
            let is_type = matches!(ty, ["typename" | "class"]);
            let plain = ty.join(" ").replace("std : : ", "");
            let known = CONSTANTS.iter().find(|(_, spellings)| spellings.contains(&&*plain));
            let cast = (!is_type && known.is_none()).then(|| scoped(outline, ty));
            if cast.as_ref().is_some_and(|it| it.contains(['*', '&', '<'])) {
                return Err(format!("Rust has no generic like `{spelling}`"));
            }
            let name =
                unique(if is_type { camel_case(name) } else { screaming_case(name) }, |it| {
                    names.iter().any(|known| known == it)
                });
            names.push(name.clone());
            let constant = (!is_type).then(|| known.map_or("i32", |(rust, _)| rust));
            template.generics.push(Generic { name, constant });
            template.casts.push(cast);
            template.declared.push(spelling);
        }
        Ok(template)
    }

    /// A template of this name with the same parameters, and its instances, each on a line of its own.
    pub(super) fn probe(&self, name: &str) -> String {
        let mut text = format!(
            "template <{}> __global__ void {name}({}) {{}}\n",
            self.declared.join(", "),
            self.parameters
        );
        let has_numbers = self.generics.iter().any(|it| it.constant.is_some());
        for round in 0..=usize::from(has_numbers) {
            let argument =
                |(position, (generic, cast)): (usize, (&Generic, &Option<String>))| match (
                    generic.constant,
                    cast,
                ) {
                    (None, _) => format!("cuda_rt_argument<{position}>"),
                    (_, Some(cast)) => format!("({cast}){round}"),
                    (Some("bool"), _) => round.to_string(),
                    _ => (32 << round).to_string(),
                };
            let arguments: Vec<_> =
                self.generics.iter().zip(&self.casts).enumerate().map(argument).collect();
            let instance = format!("{name}<{}>", arguments.join(", "));
            text += &format!("template __global__ decltype({instance}) {instance};\n");
        }
        text
    }

    /// The `name` option for the template `name`, which spells the arguments only if they
    /// are not simply the `generics` in Rust.
    pub(super) fn pattern(&self, name: String, generics: &[Generic]) -> String {
        if self.casts.iter().all(Option::is_none) && generics == self.generics {
            return name;
        }
        let argument = |(generic, cast): (&Generic, &Option<String>)| match cast {
            Some(cast) => format!("({cast}){{{}}}", generic.name),
            None => format!("{{{}}}", generic.name),
        };
        format!(
            "{name}<{}>",
            self.generics.iter().zip(&self.casts).map(argument).collect::<Vec<_>>().join(", ")
        )
    }
}

/// A type's words as a name that holds at file scope too.
fn scoped(outline: &Outline<'_>, words: &[&str]) -> String {
    let name: String = words.iter().filter(|word| **word != "enum").copied().collect();
    let declaration =
        outline.items.iter().find(|it| it.parent.is_none() && it.head.names.contains(&&*name));
    declaration.map(|it| outline.scope_of(it)).unwrap_or_default() + &name
}

fn comma_separated(code: &Code<'_>, range: Range<usize>) -> Vec<Range<usize>> {
    let mut parts = Vec::new();
    let mut start = range.start;
    let mut angles = 0_usize;
    let mut brackets = 0_usize;
    for at in range.clone() {
        match code.words[at].text {
            "(" | "[" | "{" => brackets += 1,
            ")" | "]" | "}" => brackets = brackets.saturating_sub(1),
            "<" if brackets == 0 => angles += 1,
            ">" if brackets == 0 => angles = angles.saturating_sub(1),
            "," if brackets + angles == 0 => parts.push(std::mem::replace(&mut start, at + 1)..at),
            _ => {}
        }
    }
    parts.push(start..range.end);
    parts
}
