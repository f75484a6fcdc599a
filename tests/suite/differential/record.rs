//! A GPU's answers in a form small enough to keep.
//!
//! After its header, a file of answers has a line for each form, in hexadecimal: a hash of the form's
//! text, and then a digest of all its results or, if it is approximate, a sample of them.

use std::collections::HashMap;

use super::program::Form;
use super::values::mix;

const HEADER: &str = "differential answers, format 1, from ";

/// Of an approximate form's results, every so manyth is kept. It is prime, so that the sample has
/// every lane and every edge value.
pub const SAMPLING: usize = 17;

fn hash(values: impl Iterator<Item = u64>) -> u64 {
    values.fold(0, |hash, value| mix(hash ^ value))
}

fn key(form: &Form) -> u64 {
    hash(form.ptx.bytes().map(u64::from)) >> 24
}

/// What is kept of the `results` of `form`.
pub fn summary(form: &Form, results: &[u64]) -> Vec<u64> {
    match form.tolerance {
        None => vec![hash(results.iter().copied())],
        Some(_) => results.iter().copied().step_by(SAMPLING).collect(),
    }
}

pub fn header(gpu: &str) -> String {
    format!("{HEADER}{gpu}\n")
}

pub fn line(form: &Form, results: &[u64]) -> String {
    let values: String = summary(form, results).iter().map(|value| format!(" {value:x}")).collect();
    format!("{:010x}{values}\n", key(form))
}

/// The answers that are built into this binary.
pub struct Answers(HashMap<u64, &'static str>);

impl Answers {
    pub fn parse(text: &'static str) -> Self {
        let mut lines = text.lines();
        assert!(lines.next().is_some_and(|line| line.starts_with(HEADER)), "unknown format");
        let entries = lines.map(|line| line.split_once(' ').unwrap());
        Self(entries.map(|(key, values)| (hexadecimal(key), values)).collect())
    }

    /// The [`summary`] of what the GPU answered to `form`.
    pub fn to(&self, form: &Form) -> Option<Vec<u64>> {
        Some(self.0.get(&key(form))?.split(' ').map(hexadecimal).collect())
    }
}

fn hexadecimal(digits: &str) -> u64 {
    u64::from_str_radix(digits, 16).unwrap()
}
