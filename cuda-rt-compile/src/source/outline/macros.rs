//! What each macro of a program may expand to, whichever of its definitions holds.

use std::collections::HashMap;
use std::ops::BitOr;

use super::Code;
use crate::source::{Directive, Token};

/// What a word is, or may expand to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Traits(u8);

impl Traits {
    pub(crate) const KERNEL: Self = Self(1);
    /// `__device__`, `__constant__` or the like.
    pub(crate) const DEVICE: Self = Self(2);
    pub(crate) const CONST: Self = Self(4);
    pub(crate) const CONSTEXPR: Self = Self(8);
    /// A keyword that declares a type or opens a namespace.
    pub(crate) const TYPE: Self = Self(16);
    pub(crate) const VIRTUAL: Self = Self(32);

    const ALL: Self = Self(u8::MAX);

    fn among(self, others: Self) -> Self {
        Self(self.0 & others.0)
    }

    /// Whether it has any of `others`.
    pub(crate) fn has(self, others: Self) -> bool {
        self.0 & others.0 != 0
    }

    fn of_keyword(word: &str) -> Self {
        match word {
            "__global__" => Self::KERNEL,
            "__device__" | "__constant__" | "__shared__" | "__managed__" => Self::DEVICE,
            "const" => Self::CONST,
            "constexpr" | "consteval" => Self::CONSTEXPR,
            "struct" | "class" | "union" | "enum" | "typedef" | "using" | "namespace" => Self::TYPE,
            "virtual" => Self::VIRTUAL,
            // The marks of libraries whose headers are not read here.
            _ if ["CUTE_", "CUTLASS_", "_CCCL_", "THRUST_"]
                .iter()
                .any(|it| word.starts_with(it)) =>
            {
                let mark = |suffix, traits| if word.ends_with(suffix) { traits } else { Self(0) };
                mark("_DEVICE", Self::DEVICE) | mark("_GLOBAL", Self::KERNEL)
            }
            _ => Self(0),
        }
    }
}

impl BitOr for Traits {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

#[derive(Default)]
pub(crate) struct Macros<'a>(HashMap<&'a str, Macro<'a>>);

#[derive(Default)]
pub(crate) struct Macro<'a> {
    /// The words of all its definitions.
    pub(crate) words: Vec<&'a str>,
    pub(super) takes_arguments: bool,
    /// Whether a use of it is a whole declaration, with no semicolon.
    pub(super) is_whole: bool,
    /// Whether it opens or closes a block, as `BEGIN_NAMESPACE` does.
    pub(super) is_unbalanced: bool,
    traits: Traits,
}

/// The replacement text of a `#define`, and whether it takes arguments.
pub(crate) fn replacement<'d, 'a>(define: &'d Directive<'a>) -> (&'d [Token<'a>], bool) {
    match &define.tokens[..] {
        [_, _, name, open, rest @ ..] if open.text == "(" && open.start == name.end() => {
            let close = rest.iter().position(|token| token.text == ")");
            (close.map_or(&[][..], |close| &rest[close + 1..]), true)
        }
        [_, _, _, body @ ..] => (body, false),
        _ => (&[], false),
    }
}

impl<'a> Macros<'a> {
    pub(super) fn of(files: &[Code<'a>]) -> Self {
        let mut all = HashMap::<_, Macro<'a>>::new();
        // For each word, the macros that have it, and those whose text ends with a use of it.
        let mut users = HashMap::<_, Vec<_>>::new();
        let mut enders = HashMap::<_, Vec<_>>::new();
        let directives = files.iter().flat_map(|file| &file.directives);
        for (_, define) in directives.filter(|(_, directive)| directive.keyword() == "define") {
            let (body, takes_arguments) = replacement(define);
            let count = |brace| body.iter().filter(|token| token.text == brace).count();
            let known = all.entry(define.operand()).or_default();
            known.takes_arguments |= takes_arguments;
            known.is_unbalanced |= count("{") != count("}");
            known.is_whole |= body.last().is_some_and(|last| matches!(last.text, "}" | ";"));
            let mut depth = 0_usize;
            for token in body {
                depth = (depth + usize::from(token.text == "{"))
                    .saturating_sub(usize::from(token.text == "}"));
                // A `const` in a function's body says nothing of what the macro declares.
                let shown = if depth == 0 { Traits::ALL } else { Traits::KERNEL | Traits::DEVICE };
                known.words.push(token.text);
                known.traits = known.traits | Traits::of_keyword(token.text).among(shown);
                users.entry(token.text).or_default().push((define.operand(), shown));
            }
            if let Some(last) = last_use(body) {
                enders.entry(last).or_default().push(define.operand());
            }
        }

        // A macro is looked at again only when it gains something, which happens a few times at most.
        let mut changed: Vec<_> = all.keys().copied().collect();
        while let Some(name) = changed.pop() {
            let Macro { traits, is_whole, .. } = all[name];
            let gains = users
                .get(name)
                .into_iter()
                .flatten()
                .map(|(user, shown)| (user, traits.among(*shown), false));
            let endings =
                enders.get(name).into_iter().flatten().map(|user| (user, traits, is_whole));
            for (&user, traits, is_whole) in gains.chain(endings) {
                let known = all.entry(user).or_default();
                if known.traits | traits != known.traits || (is_whole && !known.is_whole) {
                    known.traits = known.traits | traits;
                    known.is_whole |= is_whole;
                    changed.push(user);
                }
            }
        }
        Self(all)
    }

    pub(crate) fn get(&self, word: &str) -> Option<&Macro<'a>> {
        self.0.get(word)
    }

    pub(crate) fn traits(&self, word: &str) -> Traits {
        Traits::of_keyword(word) | self.get(word).map_or(Traits::default(), |known| known.traits)
    }
}

/// The word that a text ends with, or that its last parentheses follow.
fn last_use<'a>(body: &[Token<'a>]) -> Option<&'a str> {
    let mut depth = 0_usize;
    for token in body.iter().rev() {
        match token.text {
            ")" => depth += 1,
            "(" => depth = depth.checked_sub(1)?,
            word if depth == 0 => return Some(word),
            _ => {}
        }
    }
    None
}
