//! The error for a kernel or variable that C++ does not have as Rust describes it.

use std::fmt;

/// How many disagreements a message spells out. One wrong struct can cause hundreds.
const SHOWN: usize = 12;

/// Rust's description of a kernel or variable does not match the C++ source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignatureError {
    problems: Vec<String>,
}

impl SignatureError {
    pub(super) fn new(problem: String) -> Self {
        Self { problems: vec![problem] }
    }

    pub(super) fn from_problems(problems: Vec<String>) -> Option<Self> {
        (!problems.is_empty()).then_some(Self { problems })
    }

    /// Each disagreement, starting with its file and line where it has one.
    pub fn problems(&self) -> &[String] {
        &self.problems
    }
}

impl fmt::Display for SignatureError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shown, others) = self.problems.split_at(self.problems.len().min(SHOWN));
        f.write_str(&shown.join("\n"))?;
        if !others.is_empty() {
            write!(f, "\n... and {} more", others.len())?;
        }
        Ok(())
    }
}

impl std::error::Error for SignatureError {}
