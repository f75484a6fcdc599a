//! Finds each variant of a Rust enum among the enumerators of a C++ one.
//!
//! The languages spell them differently: `Add` may be `ADD`, `kAdd` or `OP_ADD`. So letter case and
//! underscores do not count, nor does a prefix that most of an enum's names have, nor whatever stands
//! before and after several variants alike.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::description::{Enum, Variant};

/// A sentence for each variant that C++ has with another value.
pub(super) fn disagreements(
    ours: &Enum,
    cpp_name: &str,
    enumerators: &[(String, i128)],
) -> Vec<String> {
    let plain: Vec<_> = enumerators.iter().map(|(name, _)| plain_name(name)).collect();
    let labels = ["k", ours.name, cpp_name].map(plain_name);
    let own_prefix = common_words(ours.variants);
    let frame = common_frame(ours.variants, &plain);
    // Only the bits are passed, so -1 and 255 are the same byte.
    let bits = |value: i128| value << (i128::BITS as usize - 8 * ours.repr.size());

    let disagreement = |variant: &Variant| {
        let exact = enumerators.iter().position(|(name, _)| name == variant.name);
        let twins = exact.map(|position| vec![position]).or_else(|| {
            let spellings = [variant.name, &variant.name[own_prefix..]];
            let by_prefix =
                spellings.into_iter().find_map(|name| twins(&plain_name(name), &plain, &labels));
            by_prefix.or_else(|| Some(vec![framed(variant, frame?, &plain)?]))
        })?;
        if twins.iter().any(|&twin| bits(enumerators[twin].1) == bits(variant.value)) {
            return None;
        }
        let (name, value) = &enumerators[twins[0]];
        Some(format!(
            "`{}::{}` is {} in Rust, but {value} in C++, as `{name}`; give both the same value, or \
             name its enumerator with `#[device_copy(name = \"..\")]`",
            ours.name, variant.name, variant.value
        ))
    };
    ours.variants.iter().filter_map(disagreement).collect()
}

fn plain_name(name: &str) -> String {
    name.replace('_', "").to_ascii_lowercase()
}

/// The positions of the names that are `wanted` behind the shortest prefix that means nothing: one
/// that most of them have, or one of `labels`.
fn twins(wanted: &str, names: &[String], labels: &[String]) -> Option<Vec<usize>> {
    let means_nothing = |prefix: &&str| {
        let sharing = names.iter().filter(|name| name.starts_with(prefix)).count();
        2 * sharing > names.len() || labels.iter().any(|label| label == prefix)
    };
    let prefixes = names.iter().filter_map(|name| name.strip_suffix(wanted));
    let twin =
        prefixes.filter(means_nothing).min_by_key(|prefix| prefix.len())?.to_owned() + wanted;
    Some((0..names.len()).filter(|&position| names[position] == twin).collect())
}

/// What stands before and after a variant's name in an enumerator's.
type Frame<'a> = (&'a str, &'a str);

fn framed(variant: &Variant, (before, after): Frame<'_>, names: &[String]) -> Option<usize> {
    let wanted = format!("{before}{}{after}", plain_name(variant.name));
    names.iter().position(|name| *name == wanted)
}

/// The shortest frame that most variants have, if that is several: `kop` in `kOpAdd` and `kOpMul`.
fn common_frame<'a>(variants: &[Variant], names: &'a [String]) -> Option<Frame<'a>> {
    let mut counts = BTreeMap::<Frame<'a>, usize>::new();
    for variant in variants {
        let wanted = plain_name(variant.name);
        for frame in names.iter().filter_map(|name| name.split_once(&wanted)) {
            *counts.entry(frame).or_default() += 1;
        }
    }
    let several = counts.into_iter().filter(|&(_, count)| count > 1);
    let best = several
        .max_by_key(|&((before, after), count)| (count, Reverse(before.len() + after.len())));
    best.map(|(frame, _)| frame)
}

/// How many bytes of whole words all the variants start with: those of `Op` in `OpAdd` and `OpMul`.
fn common_words(variants: &[Variant]) -> usize {
    let [first, _, ..] = variants else { return 0 };
    let starts_a_word = |name: &str, at: usize| {
        name.get(at..).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()))
            && name[..at].ends_with(|c: char| !c.is_ascii_uppercase())
    };
    let is_common = |&at: &usize| {
        variants.iter().all(|it| starts_a_word(it.name, at) && it.name[..at] == first.name[..at])
    };
    (1..first.name.len()).rev().find(is_common).unwrap_or(0)
}
