//! Reads what a declaration declares, and on which side of CUDA it belongs.

use std::ops::Range;

use super::{Macros, Traits, Word};
use crate::source::TokenKind;

/// Words whose parentheses are no list of parameters.
const NOT_FUNCTIONS: [&str; 26] = [
    "__align__",
    "__attribute__",
    "__builtin_align__",
    "__cluster_dims__",
    "__declspec",
    "__launch_bounds__",
    "__maxnreg__",
    "_Pragma",
    "alignas",
    "alignof",
    "asm",
    "auto",
    "bool",
    "char",
    "const",
    "decltype",
    "double",
    "float",
    "int",
    "long",
    "noexcept",
    "requires",
    "short",
    "sizeof",
    "unsigned",
    "void",
];

/// What a declaration is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A `__global__` function, or a macro that makes some.
    Kernel,
    /// A `__device__` function or variable, or a macro that makes some.
    Device,
    /// A function that is neither, nor `constexpr`.
    HostFunction,
    /// A variable that is neither the device's nor constant.
    HostVariable,
    /// A `constexpr` function, a `const` variable, or `using std::max`. Both sides may use it.
    Shared,
    /// A class, an enum, an alias or a member variable.
    Type,
    /// `using namespace`, or a macro that makes types or constants whose names do not show.
    Unnamed,
    /// A `static_assert`.
    Assertion,
    /// A macro that opens or closes a block, a declaration without an end, or a part of a header that
    /// is included into another declaration. It is never touched.
    Fragment,
}

/// What the start of a declaration says. Positions are among its file's words.
pub(crate) struct Head<'a> {
    pub(crate) kind: Kind,
    pub(crate) traits: Traits,
    pub(crate) names: Vec<&'a str>,
    /// What is between the angle brackets after `template`. It is empty in a specialisation.
    pub(crate) template: Option<Range<usize>>,
    /// What is between a function's parentheses.
    pub(crate) parameters: Option<Range<usize>>,
    /// Where a function's body starts, or a constructor's list of members.
    pub(crate) body: Option<usize>,
    /// What is between a class's braces.
    pub(super) members: Option<Range<usize>>,
    /// Whether its name has a scope before it, as a member's has outside its class.
    pub(crate) is_qualified: bool,
    /// Whether its name has template arguments, or it is an explicit instantiation.
    pub(crate) is_instance: bool,
    /// Whether it is a use of a macro, which may declare any names.
    pub(crate) is_macro: bool,
    pub(super) ends_with_block: bool,
}

/// The state of one pass over a head.
#[derive(Default)]
struct Scan<'a> {
    /// The words outside all brackets, up to a function's body. Each has its position.
    outside: Vec<(usize, &'a str)>,
    traits: Traits,
    /// The position of a function's name, and what is between its parentheses.
    function: Option<(usize, Range<usize>)>,
    /// The names in parentheses, as in `void (*name)()` and in a macro's arguments.
    enclosed: Vec<&'a str>,
    /// The first braces, or for a constructor all from its colon on.
    block: Option<Range<usize>>,
    is_assigned: bool,
}

impl<'a> Head<'a> {
    pub(crate) fn read(words: &[Word<'a>], range: Range<usize>, macros: &Macros<'_>) -> Self {
        let words = &words[..range.end];
        let text = |at: usize| words.get(at).map_or("", |word| word.text);
        let mut start = range.start;
        let mut template = None;
        while text(start) == "template" && text(start + 1) == "<" {
            let close = angle_end(words, start + 1);
            template = Some(start + 2..close.max(start + 2));
            start = close + 1;
        }
        let scan = Scan::of(words, start, macros);
        let has = |wanted: &[&str]| scan.outside.iter().any(|(_, word)| wanted.contains(word));
        let known = macros.get(text(start));
        let is_macro = scan.function.is_none()
            && !scan.is_assigned
            && known.is_some_and(|it| it.is_whole || it.takes_arguments)
            && scan.outside.iter().filter(|(at, _)| words[*at].is_name()).count() == 1;
        let is_alias = has(&["typedef", "using", "namespace", "concept"]);
        let function = scan.function.clone().filter(|_| !is_alias);
        let is_record = function.is_none() && has(&["struct", "class", "union", "enum"]);
        let traits = match is_macro {
            true => {
                words[start..].iter().fold(scan.traits, |all, word| all | macros.traits(word.text))
            }
            false => scan.traits,
        };

        let kind = if known.is_some_and(|it| it.is_unbalanced) || text(start) == "_Pragma" {
            Kind::Fragment
        } else if traits.has(Traits::KERNEL) {
            Kind::Kernel
        } else if traits.has(Traits::DEVICE) {
            Kind::Device
        } else if matches!(text(start), "static_assert" | "_Static_assert") {
            Kind::Assertion
        } else if [text(start), text(start + 1)] == ["using", "namespace"] {
            Kind::Unnamed
        } else if is_macro {
            let declares = traits.has(Traits::TYPE | Traits::CONSTEXPR | Traits::CONST);
            if declares && scan.block.is_none() { Kind::Unnamed } else { Kind::HostFunction }
        } else if function.is_some() {
            if traits.has(Traits::CONSTEXPR) { Kind::Shared } else { Kind::HostFunction }
        } else if text(start) == "using" && !scan.is_assigned {
            Kind::Shared
        } else if is_alias || (is_record && !scan.is_assigned) {
            Kind::Type
        } else if traits.has(Traits::CONST | Traits::CONSTEXPR) {
            Kind::Shared
        } else {
            Kind::HostVariable
        };

        let name = function.as_ref().map(|(name, _)| *name).or_else(|| {
            let after_keyword =
                scan.outside.iter().skip_while(|(_, word)| !matches!(*word, "struct" | "class"));
            after_keyword
                .map(|(at, _)| *at)
                .find(|&at| matches!(text(at + 1), "<" | "{" | ":") && text(at + 2) != ":")
        });
        let inside = |block: &Range<usize>| block.start + 1..(block.end - 1).max(block.start + 1);
        let enumerators = scan.block.as_ref().filter(|_| has(&["enum"])).map(inside);
        Self {
            kind,
            traits,
            names: match &function {
                _ if kind == Kind::Assertion => Vec::new(),
                Some((name, _)) if words[*name].is_name() => vec![text(*name)],
                _ => scan.names(words, enumerators.clone()),
            },
            template,
            is_qualified: name
                .is_some_and(|name| name > start && [":", "~"].contains(&text(name - 1))),
            is_instance: text(start) == "template"
                || name.is_some_and(|name| text(name + 1) == "<" && text(name) != "operator"),
            is_macro,
            ends_with_block: !is_record
                && !is_alias
                && !scan.is_assigned
                && (function.is_some() || is_macro || !scan.enclosed.is_empty()),
            body: scan.block.as_ref().filter(|_| function.is_some()).map(|block| block.start),
            members: scan
                .block
                .as_ref()
                .filter(|_| is_record && enumerators.is_none() && !scan.is_assigned)
                .map(inside),
            parameters: function.map(|(_, parameters)| parameters),
        }
    }
}

impl<'a> Scan<'a> {
    fn of(words: &[Word<'a>], start: usize, macros: &Macros<'_>) -> Self {
        let text = |at: usize| words.get(at).map_or("", |word| word.text);
        let mut scan = Self::default();
        let mut operator = None;
        let mut in_initialiser = false;
        let mut at = start;
        while at < words.len() {
            let mut end = at + 1;
            match text(at) {
                // The word after `operator` is its name, even if that is a bracket.
                "operator" if scan.function.is_none() => {
                    operator = Some(at);
                    let name = (at + 2..words.len()).find(|&after| text(after) == "(");
                    end = name.unwrap_or(words.len());
                }
                "<" if !in_initialiser && at > start => end = angle_end(words, at) + 1,
                "[" => end = group_end(words, at),
                "(" => {
                    end = group_end(words, at);
                    if !scan.is_assigned && scan.function.is_none() && scan.block.is_none() {
                        scan.take_parentheses(words, at..end, operator, macros);
                    }
                }
                ":" if text(at + 1) == ":" => end = at + 2,
                "{" | ":" if scan.function.is_some() => {
                    scan.block = Some(at..words.len());
                    break;
                }
                "{" => {
                    end = group_end(words, at);
                    scan.block.get_or_insert(at..end);
                }
                "=" => {
                    scan.is_assigned = true;
                    in_initialiser = true;
                }
                "," | ";" => in_initialiser = false,
                word if !in_initialiser => scan.traits = scan.traits | macros.traits(word),
                _ => {}
            }
            if !in_initialiser || text(at) == "=" {
                scan.outside.push((at, text(at)));
            }
            at = end;
        }
        scan
    }

    /// Decides whether `group` is a function's parameters.
    fn take_parentheses(
        &mut self,
        words: &[Word<'a>],
        group: Range<usize>,
        operator: Option<usize>,
        macros: &Macros<'_>,
    ) {
        let inside = group.start + 1..(group.end - 1).max(group.start + 1);
        // Template arguments may stand between the name and the parentheses.
        let Some(&(name, before)) =
            self.outside.iter().rev().take(2).find(|(_, word)| *word != "<")
        else {
            return;
        };
        let first = words.get(inside.start).filter(|_| !inside.is_empty());
        let is_declarator = first.is_some_and(|first| matches!(first.text, "*" | "&"));
        let is_value =
            first.is_some_and(|it| matches!(it.kind, TokenKind::Number | TokenKind::Literal));
        let is_macro = macros.get(before).is_some_and(|it| it.takes_arguments);
        if let Some(operator) = operator {
            self.function = Some((operator, inside));
        } else if is_declarator || is_macro {
            self.enclosed
                .extend(words[inside].iter().filter(|word| word.is_name()).map(|word| word.text));
        } else if !NOT_FUNCTIONS.contains(&before)
            && !is_value
            && (words[name].is_name() || !self.enclosed.is_empty())
        {
            self.function = Some((name, inside));
        }
    }

    /// The names of types, variables and enumerators, with a few too many rather than too few.
    fn names(&self, words: &[Word<'a>], enumerators: Option<Range<usize>>) -> Vec<&'a str> {
        let mut names = self.enclosed.clone();
        for (position, &(at, word)) in self.outside.iter().enumerate() {
            let mut following = self.outside[position + 1..].iter().map(|(at, word)| (*at, *word));
            let next = following.next().map(|(at, word)| {
                if word == "<" { following.next().unwrap_or((at, ";")) } else { (at, word) }
            });
            let is_scope = |at: usize| words.get(at + 1).is_some_and(|next| next.text == ":");
            let ends_name = next.is_none_or(|(at, next)| {
                matches!(
                    next,
                    ";" | "," | "=" | "[" | "{" | "(" | "final" | "__attribute__" | "__align__"
                ) || (next == ":" && !is_scope(at))
            });
            if words[at].is_name()
                && ends_name
                && !NOT_FUNCTIONS.contains(&word)
                && !is_type_keyword(word)
            {
                names.push(word);
            }
        }
        for at in enumerators.into_iter().flatten().filter(|&at| at < words.len()) {
            if words[at].is_name() && matches!(words[at - 1].text, "{" | "," | "(") {
                names.push(words[at].text);
            }
        }
        names
    }
}

fn is_type_keyword(word: &str) -> bool {
    matches!(word, "struct" | "class" | "union" | "enum" | "public" | "final")
}

pub(super) fn is_in_capitals(word: &str) -> bool {
    word.len() > 2 && !word.contains(|c: char| c.is_ascii_lowercase())
}

/// The position after the bracket that closes the one at `open`.
fn group_end(words: &[Word<'_>], open: usize) -> usize {
    let mut depth = 0_usize;
    for (at, word) in words.iter().enumerate().skip(open) {
        match word.text {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth -= 1,
            _ => {}
        }
        if depth == 0 {
            return at + 1;
        }
    }
    words.len()
}

/// The position of the `>` that closes the `<` at `open`. If a comparison has upset the count, it is
/// that of the last word that can belong there.
fn angle_end(words: &[Word<'_>], open: usize) -> usize {
    let mut depth = 0_usize;
    let mut at = open;
    while let Some(word) = words.get(at) {
        match word.text {
            "<" => depth += 1,
            ">" if depth == 1 => return at,
            ">" => depth -= 1,
            "(" | "[" => at = group_end(words, at) - 1,
            ";" | "__global__" | "__device__" | "__host__" => return at - 1,
            "{" if words.get(at + 1).is_none_or(|next| next.text != "}") => return at - 1,
            _ => {}
        }
        at += 1;
    }
    words.len()
}
