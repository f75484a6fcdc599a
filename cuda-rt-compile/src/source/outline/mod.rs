//! Cuts C++ into its top-level declarations, and says what each is, without a preprocessor.
//!
//! - `code` gives a text's tokens their places, and follows its conditions.
//! - `macros` knows what each macro may expand to, in any branch.
//! - `split` finds where declarations end, and `head` reads how one starts.
//!
//! All of it takes time in proportion to the text, and none of it can fail: what is not understood
//! is left for the compiler to judge.

mod code;
mod head;
mod macros;
mod split;

use std::collections::{HashMap, HashSet};
use std::ops::Range;

pub(crate) use self::code::{Code, Place, Word};
pub(crate) use self::head::{Head, Kind};
pub(crate) use self::macros::{Macros, Traits, replacement};
pub(crate) use self::split::split;

/// The words of the declaration that cuda-rt puts after a source.
pub(crate) const END_MARK: [&str; 7] = ["static_assert", "(", "true", ",", "\"\"", ")", ";"];

/// Members of classes are looked at down to this depth.
const MAX_CLASS_DEPTH: usize = 8;

/// The declarations of a translation unit.
pub(crate) struct Outline<'a> {
    pub(crate) files: Vec<Code<'a>>,
    /// In order, each class before its members.
    pub(crate) items: Vec<Item<'a>>,
    pub(crate) macros: Macros<'a>,
    /// The position among `files` of each header, by the name that includes it.
    pub(crate) headers: HashMap<&'a str, usize>,
}

/// One declaration.
pub(crate) struct Item<'a> {
    /// A position among the outline's files.
    pub(crate) file: usize,
    /// Positions among that file's words.
    pub(crate) words: Range<usize>,
    pub(crate) head: Head<'a>,
    /// The class that it is a member of.
    pub(crate) parent: Option<usize>,
    /// The innermost namespace around it, as a position among its file's.
    pub(crate) namespace: Option<usize>,
}

impl<'a> Outline<'a> {
    /// Reads a source and its headers, each as a name and a text. The source comes first.
    ///
    /// Only the macros are read of those for which `is_opaque` holds.
    pub(crate) fn of(texts: &[(&'a str, &'a str)], is_opaque: impl Fn(&Code<'_>) -> bool) -> Self {
        let mut files: Vec<_> = texts.iter().map(|(name, text)| Code::read(name, text)).collect();
        let macros = Macros::of(&files);
        let headers: HashMap<_, _> =
            texts.iter().zip(0..).skip(1).map(|(it, at)| (it.0, at)).collect();
        let mut items = Vec::new();
        for (file, code) in files.iter_mut().enumerate().filter(|(_, code)| !is_opaque(code)) {
            let pieces = split(code, 0..code.words.len(), &macros);
            for (words, namespace) in pieces.declarations {
                let mut head = Head::read(&code.words, words.clone(), &macros);
                // One that the source leaves open has swallowed what cuda-rt adds, which must stay.
                let mut after_first = code.words[words.clone()].iter().skip(1).rev();
                let has_end_mark = END_MARK
                    .iter()
                    .rev()
                    .all(|it| after_first.next().is_some_and(|word| word.text == *it));
                let is_open = has_end_mark
                    || (file == 0 && pieces.unfinished == Some(words.start))
                    || code.words[words.start].place.is_ours()
                        != code.words[words.end - 1].place.is_ours();
                if is_open && head.kind != Kind::Kernel {
                    head.kind = Kind::Fragment;
                }
                add(
                    &mut items,
                    Item { file, words, head, parent: None, namespace },
                    code,
                    &macros,
                    0,
                );
            }
            code.namespaces = pieces.namespaces;
        }
        let mut outline = Self { files, items, macros, headers };
        outline.forget_fragments();
        outline
    }

    pub(crate) fn words(&self, item: &Item<'_>) -> &[Word<'a>] {
        &self.files[item.file].words[item.words.clone()]
    }

    /// Whether cuda-rt has added `item`, or the end of it.
    pub(crate) fn is_ours(&self, item: &Item<'_>) -> bool {
        let words = self.words(item);
        words[0].place.is_ours() || words[words.len() - 1].place.is_ours()
    }

    /// The headers that are included in the middle of a declaration.
    pub(crate) fn included_by(&self, item: &Item<'_>) -> impl Iterator<Item = usize> {
        let inside = self.files[item.file].directives_inside(item.words.clone());
        inside
            .filter(|it| it.keyword() == "include")
            .filter_map(|it| self.headers.get(it.header()?).copied())
    }

    /// `ns::`, for each namespace with a name that is around `item`.
    pub(crate) fn scope_of(&self, item: &Item<'_>) -> String {
        let namespaces = &self.files[item.file].namespaces;
        let around = std::iter::successors(item.namespace, |&inner| namespaces[inner].parent);
        let names: Vec<_> =
            around.map(|it| &namespaces[it].name).filter(|it| !it.is_empty()).collect();
        names.iter().rev().map(|name| format!("{name}::")).collect()
    }

    /// A header that is included in the middle of a declaration holds statements, members or
    /// values, and so do those that it includes. What was taken for its declarations is none.
    fn forget_fragments(&mut self) {
        let outermost = self.items.iter().filter(|item| item.parent.is_none());
        let mut open: Vec<_> = outermost.flat_map(|item| self.included_by(item)).collect();
        let mut fragments = HashSet::new();
        while let Some(file) = open.pop() {
            if fragments.insert(file) {
                let included = self.files[file].directives.iter().filter_map(|(_, it)| it.header());
                open.extend(included.filter_map(|name| self.headers.get(name)));
            }
        }
        for item in self.items.iter_mut().filter(|item| fragments.contains(&item.file)) {
            item.head.kind = Kind::Fragment;
        }
    }
}

/// Adds `item`, and the members of a class.
fn add<'a>(
    items: &mut Vec<Item<'a>>,
    item: Item<'a>,
    code: &Code<'a>,
    macros: &Macros<'_>,
    depth: usize,
) {
    let Item { file, namespace, .. } = item;
    let members = item.head.members.clone().filter(|_| depth < MAX_CLASS_DEPTH);
    let parent = Some(items.len());
    items.push(item);
    for (words, _) in members.into_iter().flat_map(|body| split(code, body, macros).declarations) {
        let head = Head::read(&code.words, words.clone(), macros);
        add(items, Item { file, words, head, parent, namespace }, code, macros, depth + 1);
    }
}
