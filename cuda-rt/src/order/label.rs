//! Names of kernels and parameters, as numbers that a launch can pass and a timeline can keep.

use std::sync::{Arc, LazyLock, Mutex};

use cuda_rt_ptx::guard::Sites;
use rustc_hash::FxHashMap;

use crate::sync::lock;

/// A site holds a parameter's label above this many bits of its launch's number.
const NUMBER_BITS: u32 = 40;

/// The name of a kernel or a parameter, as a number that stays valid after the kernel is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Label(u32);

/// The legends of kernels that are gone are kept up to this number, for reports that are still due.
const MAX_UNUSED_LEGENDS: usize = 1024;

/// What the reports of one guarded kernel mean.
#[derive(PartialEq, Eq)]
pub(crate) struct Legend {
    pub(crate) kernel: String,
    pub(crate) parameters: Vec<String>,
    pub(crate) sites: Sites,
}

#[derive(Default)]
struct Labels {
    texts: Vec<Arc<str>>,
    numbers: FxHashMap<Arc<str>, Label>,
    /// Oldest first.
    legends: Vec<(Label, Arc<Legend>)>,
}

static LABELS: LazyLock<Mutex<Labels>> = LazyLock::new(Mutex::default);

impl Label {
    pub(crate) fn new(text: &str) -> Self {
        let mut labels = lock(&LABELS);
        labels.numbers.get(text).copied().unwrap_or_else(|| {
            let label = Self(labels.texts.len() as u32);
            let text = Arc::<str>::from(text);
            labels.texts.push(text.clone());
            labels.numbers.insert(text, label);
            label
        })
    }

    /// A label that leads to `legend` for at least as long as the second result is kept.
    pub(crate) fn of_legend(legend: Legend) -> (Self, Arc<Legend>) {
        // This also keeps the label, and so each of its sites, from being zero.
        let name = Self::new(&legend.kernel).text();
        let mut labels = lock(&LABELS);
        if let Some(known) = labels.legends.iter().find(|(_, known)| **known == legend) {
            return known.clone();
        }
        let is_unused = |(_, legend): &(Label, Arc<Legend>)| Arc::strong_count(legend) == 1;
        let unused = labels.legends.iter().filter(|it| is_unused(it)).count();
        if let Some(oldest) = labels.legends.iter().position(is_unused)
            && unused >= MAX_UNUSED_LEGENDS
        {
            labels.legends.remove(oldest);
        }
        let new = (Self(labels.texts.len() as u32), Arc::new(legend));
        labels.texts.push(name);
        labels.legends.push(new.clone());
        new
    }

    pub(super) fn legend(self) -> Option<Arc<Legend>> {
        lock(&LABELS).legends.iter().find(|(label, _)| *label == self).map(|it| it.1.clone())
    }

    pub(crate) fn text(self) -> Arc<str> {
        lock(&LABELS).texts.get(self.0 as usize).cloned().unwrap_or_else(|| "a slice".into())
    }

    /// What a slice or a guarded kernel with this label carries in operation `number`, to hand back at a bad index.
    #[inline]
    pub(crate) fn site(self, number: u64) -> Site {
        Site(u64::from(self.0) << NUMBER_BITS | number & ((1 << NUMBER_BITS) - 1))
    }
}

/// A [`Label`] and the low bits of an operation's number, in one word.
#[derive(Clone, Copy)]
pub(crate) struct Site(pub(crate) u64);

impl Site {
    pub(super) fn label(self) -> Label {
        Label((self.0 >> NUMBER_BITS) as u32)
    }

    /// The operation's whole number, which is the one with these low bits that is nearest to `near`.
    pub(super) fn number(self, near: u64) -> u64 {
        let unused = u64::BITS - NUMBER_BITS;
        let distance = (self.0.wrapping_sub(near) << unused).cast_signed() >> unused;
        near.saturating_add_signed(distance)
    }
}
