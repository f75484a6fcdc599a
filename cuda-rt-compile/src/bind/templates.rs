//! Reads the parameters of a template of kernels, which the compiler describes only in instances.
//!
//! A copy of its declaration is instantiated with a marker for each type, and with two sets of
//! numbers. A parameter that is not plain from that, such as `Options<T>*`, gets a generic of its own
//! in Rust, and the proof says of each instance whether its caller has chosen the right type.
//!
//! No marker suits a template that looks inside its argument, as with `typename Config::Element*`.
//! That gets a loose copy instead, which has a marker in place of every type that is computed.

use std::ops::Range;

use super::Generic;
use super::names::{camel_case, screaming_case, unique};
use crate::source::outline::{Code, Item, Outline};

/// How C++ spells each type of a constant that Rust has too, without the words that add nothing.
const CONSTANTS: [(&str, &[&str]); 10] = [
    ("bool", &["bool"]),
    ("i8", &["char", "signed char", "int8_t"]),
    ("u8", &["unsigned char", "uint8_t"]),
    ("i16", &["short", "int16_t"]),
    ("u16", &["unsigned short", "uint16_t", "ushort"]),
    ("i32", &["int", "int32_t", "auto"]),
    ("u32", &["unsigned", "uint", "uint32_t"]),
    ("i64", &["long", "long long", "int64_t"]),
    ("u64", &["unsigned long", "unsigned long long", "uint64_t"]),
    ("usize", &["size_t"]),
];

/// The words that may stand around a type without computing another from it.
const QUALIFIERS: [&str; 5] =
    ["const", "volatile", "__restrict__", "__restrict", "__grid_constant__"];

/// How many aliases of aliases are followed.
const MAX_ALIASES: usize = 8;

#[derive(Clone)]
pub(super) struct Template {
    pub(super) generics: Vec<Generic>,
    /// For each, the type of an enum or the like that its value is cast to.
    casts: Vec<Option<String>>,
    /// The parameters of the template and those of the function, as the source spells them.
    declared: Vec<String>,
    parameters: String,
    /// The function's, with markers for all that the template's arguments go into.
    loose_parameters: String,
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
            parameters: with_conditions(code, parameters.clone(), |at| code.words[at].text.into()),
            loose_parameters: String::new(),
            is_looked_up: each.map(|parameter| has(parameter, "typename")).collect(),
            with_defaults: has(head.clone(), "=").then(|| code.spelling(head.clone())),
        };
        let mut cpp_names = Vec::new();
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
            let plain = shortest(ty);
            let known = CONSTANTS.iter().find(|(_, spellings)| spellings.contains(&&*plain));
            let is_cast = !is_type && known.is_none();
            if is_cast && (ty.contains(&"<") || is_address(outline, ty)) {
                return Err(format!("Rust has no generic like `{spelling}`"));
            }
            // In `template <class T, T Value>`, the type is whatever Rust gives for `T`.
            let cast = is_cast.then(|| match cpp_names.iter().position(|it| ty == [*it]) {
                Some(position) => format!("{{{}}}", template.generics[position].name),
                None => scoped(outline, ty),
            });
            cpp_names.push(*name);
            let name =
                unique(if is_type { camel_case(name) } else { screaming_case(name) }, |it| {
                    template.generics.iter().any(|known| known.name == it)
                });
            let constant = (!is_type).then(|| known.map_or("i32", |(rust, _)| rust));
            template.generics.push(Generic { name, constant });
            template.casts.push(cast);
            template.declared.push(spelling);
        }
        let loose = template.loosened(code, parameters.clone(), &cpp_names);
        template.loose_parameters =
            with_conditions(code, parameters.clone(), |at| loose[at - parameters.start].clone());
        Ok(template)
    }

    /// What stands for each word of the function's `parameters` in the loose probe. `cpp_names` are
    /// those of the template's.
    fn loosened(
        &self,
        code: &Code<'_>,
        parameters: Range<usize>,
        cpp_names: &[&str],
    ) -> Vec<String> {
        let text = |at: usize| code.words[at].text;
        let generic = |at: usize| cpp_names.iter().position(|name| *name == text(at));
        let mut words: Vec<_> = parameters.clone().map(|at| text(at).to_owned()).collect();
        let mut replace = |range: Range<usize>, first: String| {
            let range = range.start - parameters.start..range.end - parameters.start;
            words[range.clone()].fill(String::new());
            words[range].iter_mut().take(1).for_each(|word| word.clone_from(&first));
        };
        let is_decoration =
            |at: &usize| QUALIFIERS.contains(&text(*at)) || matches!(text(*at), "*" | "&");
        for whole in comma_separated(code, parameters.clone()) {
            let end = (whole.start..whole.end)
                .find(|&at| text(at) == "=" && is_outside_brackets(code, whole.start..at));
            let end = end.unwrap_or(whole.end);
            replace(end..whole.end, String::new());
            if !(whole.start..end).any(|at| generic(at).is_some()) {
                continue;
            }
            // What is left without the qualifiers, the stars and the name.
            let start = (whole.start..end).find(|at| !is_decoration(at)).unwrap_or(end);
            let has_name = end > start + 1
                && code.words[end - 1].is_name()
                && text(end - 2) != ":"
                && !is_decoration(&(end - 1));
            let last = (start..end - usize::from(has_name)).rfind(|at| !is_decoration(at));
            let Some(last) = last else { continue };
            // An array or a function has its name in the middle, and only the exact probe can read it.
            if matches!(text(last), "]" | ")") && text(start) != "decltype" {
                continue;
            }
            let own = generic(start).filter(|_| start == last).unwrap_or(self.generics.len());
            replace(start..last + 1, format!("cuda_rt_argument<{own}>"));
        }
        words
    }

    /// A kernel of this name that stands for every instance. It compiles only if each constant that
    /// is cast has a type that can be switched on, which is an integer or an enum.
    pub(super) fn loose_probe(&self, name: &str) -> String {
        let casts = self.casts.iter().flatten().filter(|cast| !cast.starts_with('{'));
        let checks: String =
            casts.map(|cast| format!("switch (({cast})0) {{ default:; }} ")).collect();
        format!("__global__ void {name}({}) {{ {checks}}}\n", self.loose_parameters)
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
                    (_, Some(cast)) if cast.starts_with('{') => round.to_string(),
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

/// One spelling for all those of a type: `unsigned short` for `short unsigned int`.
fn shortest(words: &[&str]) -> String {
    let has = |word| words.contains(&word);
    let is_implied = |word: &str| match word {
        "int" => has("short") || has("long") || has("unsigned"),
        "signed" => !has("char"),
        _ => false,
    };
    let mut words: Vec<_> = words.iter().copied().filter(|word| !is_implied(word)).collect();
    words.sort_by_key(|word| !word.ends_with("signed"));
    if words.is_empty() { "int".into() } else { words.join(" ").replace("std : : ", "") }
}

/// Whether a type is a pointer or a reference, or an alias of one.
fn is_address(outline: &Outline<'_>, words: &[&str]) -> bool {
    let mut words = words.to_vec();
    for _ in 0..MAX_ALIASES {
        // Template arguments may have a product.
        if words.iter().take_while(|word| **word != "<").any(|word| matches!(*word, "*" | "&")) {
            return true;
        }
        let is_its_alias = |item: &&Item<'_>| {
            matches!(outline.words(item)[0].text, "typedef" | "using")
                && item.head.names.first().is_some_and(|name| words.contains(name))
        };
        let Some(alias) = outline.items.iter().find(is_its_alias) else { break };
        words = outline.words(alias).iter().map(|word| word.text).collect();
        words.retain(|word| alias.head.names.first() != Some(word));
    }
    false
}

/// The words of `range`, each as `text` gives it, with the `#if`s that choose among them.
fn with_conditions(code: &Code<'_>, range: Range<usize>, text: impl Fn(usize) -> String) -> String {
    let mut all = String::new();
    let mut depth = 0_usize;
    for at in range.start..=range.end {
        for directive in code.directives_inside(at.saturating_sub(1)..at + 1) {
            let closes = directive.keyword() == "endif";
            if directive.opens_condition()
                || (depth > 0 && (closes || directive.starts_alternative()))
            {
                depth = depth + usize::from(directive.opens_condition()) - usize::from(closes);
                all += &format!("\n{}\n", &code.text[directive.span()]);
            }
        }
        if at < range.end {
            let follows = at > range.start && code.words[at - 1].span().end == code.words[at].start;
            all += if follows { "" } else { " " };
            all += &text(at);
        }
    }
    // A condition may end after the parenthesis.
    all + &"\n#endif\n".repeat(depth)
}

/// Whether all brackets that `before` opens are closed in it.
fn is_outside_brackets(code: &Code<'_>, before: Range<usize>) -> bool {
    let count = |brackets: [&str; 4]| {
        code.words[before.clone()].iter().filter(|it| brackets.contains(&it.text)).count()
    };
    count(["(", "[", "{", "<"]) <= count([")", "]", "}", ">"])
}

/// A type's words as a name that holds at file scope too.
fn scoped(outline: &Outline<'_>, words: &[&str]) -> String {
    let name: String = words.iter().filter(|word| **word != "enum").copied().collect();
    let declaration =
        outline.items.iter().find(|it| it.parent.is_none() && it.head.names.contains(&&*name));
    declaration.map(|it| outline.scope_of(it)).unwrap_or_default() + &name
}

fn comma_separated(code: &Code<'_>, range: Range<usize>) -> Vec<Range<usize>> {
    let mut commas = Vec::new();
    // For each open `<`, how many commas came before it. One that stays open is a comparison or a shift.
    let mut angles = Vec::new();
    let mut brackets = 0_usize;
    for at in range.clone() {
        match code.words[at].text {
            "(" | "[" | "{" => brackets += 1,
            ")" | "]" | "}" => brackets = brackets.saturating_sub(1),
            "<" if brackets == 0 => angles.push(commas.len()),
            ">" if brackets == 0 => commas.truncate(angles.pop().unwrap_or(commas.len())),
            "," if brackets == 0 => commas.push(at),
            _ => {}
        }
    }
    let starts = [range.start].into_iter().chain(commas.iter().map(|comma| comma + 1));
    starts.zip(commas.iter().chain([&range.end])).map(|(start, &end)| start..end).collect()
}

#[cfg(test)]
pub(super) mod tests {
    use crate::bind::{ByHand, bind};
    use crate::description::{Text, Unit};

    /// Checks that the bindings of `text` have each of `parts`, whatever the layout.
    #[track_caller]
    pub(in crate::bind) fn assert_binds(text: &str, parts: &[&str]) {
        let unit = Unit {
            name: "source",
            sources: &[Text { text, file: "source.cu", line: 1 }],
            linked: &[],
            include_dirs: &[],
            headers: &[],
            defines: &[],
            options: &[],
            kernels: &[],
            variables: &[],
        };
        let printed = bind(&unit, &ByHand::default(), false).unwrap().tidy();
        let dense = |text: &str| text.replace(char::is_whitespace, "");
        for part in parts {
            assert!(dense(&printed).contains(&dense(part)), "`{part}` in:\n{printed}");
        }
    }

    #[test]
    fn a_type_that_is_looked_up_in_an_argument_gets_a_generic() {
        assert_binds(
            "template <class C> __global__ void k(const typename C::T* __restrict__ a, typename C::Options, C* c, int n = C::N) {}",
            &["\"k<{C}>\"", "a: DeviceConstPtr<A>, unnamed: Unnamed, c: DevicePtr<C>, n: i32"],
        );
        assert_binds(
            "template <class C> using Element = typename C::T;\ntemplate <class C> __global__ void k(Element<C>** a) {}",
            &["k<C: DeviceCopy, A: DeviceCopy>(a: DevicePtr<DevicePtr<A>>)"],
        );
    }

    #[test]
    fn a_type_that_refuses_the_marker_gets_a_generic_and_costs_other_kernels_nothing() {
        let text = "template <class T> struct Word { static_assert(sizeof(T) == 4, \"\"); T x; };
                    template <class T> __global__ void k(Word<T> a) {}
                    __global__ void plain(float* x) { *x = Word<float>{1}.x; }";
        for host_code in ["", "int main() {}"] {
            assert_binds(
                &format!("{text}\n{host_code}"),
                &["k<T: DeviceCopy, A: DeviceCopy>(a: A)", "fn plain(x: DevicePtr<f32>)"],
            );
        }
    }

    #[test]
    fn constants_have_any_spelling_and_any_default() {
        assert_binds(
            "template <long int A, short unsigned int B, bool C = B < 4, signed D = 1 << 3> __global__ void k() {}",
            &["k<const A: i64, const B: u16, const C: bool, const D: i32>()"],
        );
        assert_binds("template <class T, T V> __global__ void k() {}", &["\"k<{T}, ({T}){V}>\""]);
    }

    #[test]
    fn conditions_choose_among_the_parameters() {
        assert_binds(
            "template <class T> __global__ void k(\n#ifdef A\nint a,\n#else\nshort b,\n#endif\nT c\n#ifdef D\n, int d\n#endif\n) {}",
            &["k<T: DeviceCopy>(b: i16, c: T)"],
        );
    }

    #[test]
    fn an_alias_does_not_hide_that_a_constant_is_an_address() {
        assert_binds(
            "typedef void (*Function)();\nusing Callback = Function;\ntemplate <Callback call> __global__ void k() {}",
            &["Rust has no generic like `Callback call`"],
        );
    }
}
