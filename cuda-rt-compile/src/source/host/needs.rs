//! Follows names from what is asked for, and from device code, to the declarations that they need.

use std::collections::{HashMap, HashSet};
use std::ops::{Range, RangeInclusive};

use super::Separation;
use crate::source::outline::{Item, Kind, Outline, Place, Traits};

/// What is looked up again and again.
pub(super) struct Index<'a> {
    /// The items of each name: those outside classes, and host methods.
    by_name: HashMap<&'a str, Vec<usize>>,
    /// The names of the templates and classes that the program itself declares.
    primaries: HashSet<&'a str>,
    /// The host methods of each class, with those of the classes inside it.
    methods: HashMap<usize, Vec<usize>>,
    /// For each item, the one outside classes that it is, or is a member of.
    outermost: Vec<usize>,
    /// For each item, a place in it and its lines.
    lines: Vec<(Place<'a>, RangeInclusive<u32>)>,
}

/// A word of a declaration.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Mention<'a> {
    word: &'a str,
    /// Whether it follows `.` or `->`, and so means nothing outside a class.
    is_member: bool,
}

impl<'a> Index<'a> {
    pub(super) fn of(outline: &Outline<'a>) -> Self {
        let mut index = Self {
            by_name: HashMap::new(),
            primaries: HashSet::new(),
            methods: HashMap::new(),
            outermost: Vec::new(),
            lines: Vec::new(),
        };
        for (position, item) in outline.items.iter().enumerate() {
            let outermost = item.parent.map_or(position, |parent| index.outermost[parent]);
            index.outermost.push(outermost);
            let words = outline.words(item);
            let lines = || words.iter().map(|word| word.place.line);
            index
                .lines
                .push((words[0].place, lines().min().unwrap_or(0)..=lines().max().unwrap_or(0)));
            if item.parent.is_some() && item.head.kind != Kind::HostFunction {
                continue;
            }
            if item.parent.is_some() {
                index.methods.entry(outermost).or_default().push(position);
            }
            for name in &item.head.names {
                index.by_name.entry(name).or_default().push(position);
            }
            if !item.head.is_instance {
                index.primaries.extend(&item.head.names);
            }
        }
        index
    }

    pub(super) fn declarations(&self, name: &str) -> &[usize] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }

    /// The program's own copy of a name that it declares.
    pub(super) fn own(&self, name: &str) -> Option<&'a str> {
        self.by_name.get_key_value(name).map(|(own, _)| *own)
    }

    pub(super) fn methods(&self, class: usize) -> &[usize] {
        self.methods.get(&class).map_or(&[], Vec::as_slice)
    }

    pub(super) fn covers(&self, item: usize, path: &str, line: u32) -> bool {
        let (place, lines) = &self.lines[item];
        lines.contains(&line) && place.is_in(path)
    }

    /// Whether `item` specialises a template that the program does not declare. Only the library
    /// then names it.
    pub(super) fn extends_a_library(&self, item: &Item<'_>) -> bool {
        let is_specialisation = item.head.is_instance && item.head.template.is_some();
        is_specialisation
            && item.head.names.first().is_some_and(|name| !self.primaries.contains(name))
    }
}

impl<'a> Separation<'a> {
    /// Works out what is required and what is kept.
    pub(super) fn follow_names(&mut self) {
        let items = &self.outline.items;
        let outermost = || self.positions().filter(|&at| items[at].parent.is_none());
        let words: Vec<_> = self.roots.iter().chain(&self.missed).copied().collect();
        // A macro may paste the name of a kernel together.
        let is_undeclared = |word: &&str| {
            !word.starts_with("cuda_rt") && *word != "static_cast" && self.index.own(word).is_none()
        };
        let may_be_pasted = self.roots.iter().any(is_undeclared);
        // Of a program that asks for nothing by name, any kernel may be looked up later.
        let wants_all = self.roots.is_empty();
        let is_needed_unnamed = |&at: &usize| {
            let item = &items[at];
            match item.head.kind {
                _ if self.outline.is_ours(item) => true,
                Kind::Kernel => wants_all || (item.head.is_macro && may_be_pasted),
                Kind::Device => item.head.is_macro || item.head.names == ["operator"],
                Kind::Shared => item.head.names == ["operator"],
                Kind::Type => self.index.extends_a_library(item),
                kind => kind == Kind::Unnamed,
            }
        };
        let (required, _) =
            self.reach(outermost().filter(is_needed_unnamed).collect(), words.clone());
        let is_device_code = |&at: &usize| {
            required[at] || matches!(items[at].head.kind, Kind::Kernel | Kind::Device)
        };
        let mut starts: Vec<_> = outermost().filter(is_device_code).collect();
        let (kept, _) = self.reach(starts.clone(), words.clone());

        // An assertion about device code or about constants still holds, and one about host code goes.
        let is_at_hand = |&at: &usize| {
            kept[at] || items[at].head.kind == Kind::Shared || items[at].parent.is_some()
        };
        let stays = |&at: &usize| {
            let mut words = self.outline.words(&items[at]).iter();
            items[at].head.kind == Kind::Assertion
                && words
                    .all(|word| self.index.declarations(word.text).iter().take(8).all(is_at_hand))
        };
        starts.extend(outermost().filter(stays));
        (self.kept, self.named) = self.reach(starts, words);
        self.required = required;
    }

    /// Sets `culprits` aside, with all device code that names any of them.
    pub(super) fn refuse(&mut self, mut culprits: Vec<usize>) {
        // For each word, the kept items and the macros that have it.
        let mut users = HashMap::<&str, Vec<usize>>::new();
        let mut macros = HashMap::<&str, Vec<&str>>::new();
        for at in self.positions().filter(|&at| {
            self.kept[at] && !self.required[at] && self.outline.items[at].parent.is_none()
        }) {
            self.mentions(at)
                .iter()
                .filter(|it| !it.is_member)
                .for_each(|it| users.entry(it.word).or_default().push(at));
        }
        for &name in &self.named {
            let words = self.outline.macros.get(name).into_iter().flat_map(|it| &it.words);
            words.for_each(|word| macros.entry(word).or_default().push(name));
        }
        while let Some(at) = culprits.pop() {
            let head = &self.outline.items[at].head;
            let is_hosts = head.kind == Kind::HostFunction || self.required[at];
            // The arguments of a macro that makes kernels are types too, which stay.
            if std::mem::replace(&mut self.refused[at], true) || is_hosts || head.is_macro {
                continue;
            }
            let mut names = head.names.clone();
            while let Some(name) = names.pop() {
                culprits.extend(users.remove(name).into_iter().flatten());
                names.extend(macros.remove(name).into_iter().flatten());
            }
        }
        self.follow_names();
    }

    /// For each item, whether `items` or `words` lead to it, and all the words on the way.
    pub(super) fn reach(
        &self,
        mut items: Vec<usize>,
        words: Vec<&'a str>,
    ) -> (Vec<bool>, HashSet<&'a str>) {
        let mut reached = vec![false; self.outline.items.len()];
        let mut named = HashSet::new();
        let mut seen = HashSet::new();
        let mut open: Vec<_> =
            words.into_iter().map(|word| Mention { word, is_member: false }).collect();
        loop {
            if let Some(at) = items.pop() {
                if self.refused[at]
                    || !self.may_stay(at)
                    || std::mem::replace(&mut reached[at], true)
                {
                    continue;
                }
                open.extend(self.mentions(at));
                let is_needed = |&&method: &&usize| {
                    self.shapes_its_class(method)
                        || self.outline.items[method].head.names.iter().any(|it| named.contains(it))
                };
                items.extend(self.index.methods(at).iter().filter(is_needed));
            } else if let Some(mention) = open.pop() {
                if !seen.insert(mention) {
                    continue;
                }
                named.insert(mention.word);
                let expansion =
                    self.outline.macros.get(mention.word).into_iter().flat_map(|it| &it.words);
                open.extend(expansion.map(|word| Mention { word, is_member: false }));
                let is_meant = |&&at: &&usize| match self.outline.items[at].parent {
                    Some(_) => reached[self.index.outermost[at]],
                    None => !mention.is_member || self.outline.items[at].head.is_qualified,
                };
                items.extend(self.index.declarations(mention.word).iter().filter(is_meant));
            } else {
                return (reached, named);
            }
        }
    }

    /// Whether a declaration is of any use to device code that names it.
    fn may_stay(&self, position: usize) -> bool {
        let Item { head, parent, .. } = &self.outline.items[position];
        let is_instantiation = head.is_instance && head.template.is_none();
        match head.kind {
            Kind::Kernel | Kind::Device => true,
            _ if is_instantiation => false,
            _ if self.default_device => true,
            Kind::HostVariable => false,
            // A member that is defined outside its class is declared inside it.
            Kind::HostFunction => parent.is_some() || !(head.is_qualified || head.is_macro),
            _ => true,
        }
    }

    /// Whether a host method changes what its class is, even if nothing names it.
    fn shapes_its_class(&self, method: usize) -> bool {
        let Item { head, parent, .. } = &self.outline.items[method];
        let class = parent.map_or(&[][..], |parent| &self.outline.items[parent].head.names);
        let is_special = |name| name == &"operator" || class.iter().take(2).any(|own| own == name);
        head.traits.has(Traits::VIRTUAL) || head.is_macro || head.names.iter().any(is_special)
    }

    /// The words of a kept item that are compiled: a host function has no body.
    pub(super) fn compiled_words(&self, position: usize) -> Range<usize> {
        let Item { words, head, .. } = &self.outline.items[position];
        match head.body {
            // An empty constructor lets its class be a `__shared__` or `__device__` variable.
            Some(body)
                if head.kind == Kind::HostFunction
                    && !self.default_device
                    && body + 3 < words.end =>
            {
                words.start..body
            }
            _ => words.clone(),
        }
    }

    /// The words of an item, less those of its host methods, with those of the headers inside it.
    fn mentions(&self, position: usize) -> Vec<Mention<'a>> {
        let item = &self.outline.items[position];
        let code = &self.outline.files[item.file];
        let own = self.compiled_words(position);
        let mut ranges = vec![own.clone()];
        for &method in self.index.methods(position) {
            let method = &self.outline.items[method].words;
            let last = ranges.len() - 1;
            ranges[last].end = method.start.max(ranges[last].start);
            ranges.push(method.end..own.end);
        }
        let mut mentions = Vec::new();
        for at in ranges.into_iter().flatten().filter(|&at| code.words[at].is_name()) {
            let before = |count| at.checked_sub(count).map_or("", |at: usize| code.words[at].text);
            let is_member =
                (before(1) == "." && before(2) != ".") || [before(2), before(1)] == ["-", ">"];
            mentions.push(Mention { word: code.words[at].text, is_member });
        }
        let mut fragments: Vec<_> = self.outline.included_by(item).collect();
        let mut seen = HashSet::new();
        while let Some(file) = fragments.pop() {
            let code = &self.outline.files[file];
            if seen.insert(file) {
                mentions.extend(
                    code.words.iter().map(|it| Mention { word: it.text, is_member: false }),
                );
                let included = code.directives.iter().filter_map(|(_, it)| it.header());
                fragments.extend(included.filter_map(|name| self.outline.headers.get(name)));
            }
        }
        mentions
    }
}
