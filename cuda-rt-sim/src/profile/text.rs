//! A profile as text.

use std::fmt::{self, Display, Formatter};

use super::{KernelProfile, Profile};

/// How many findings are listed for each kernel.
const WORST: usize = 10;
/// Longer lines of source are cut short.
const MAX_COLUMNS: usize = 160;

pub(super) const EMPTY: &str =
    "No kernel has been profiled. Build the simulator with `profile(true)`, and wait for its work.";

/// `text`, less what a terminal would take for a command.
fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { ' ' } else { c }).collect()
}

impl Display for KernelProfile {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "kernel `{}`: {}", printable(&self.name), self.summary())?;
        self.advice().try_for_each(|advice| writeln!(f, "  {advice}"))?;
        let findings = self.findings();
        for finding in findings.iter().take(WORST) {
            let line = finding.line;
            writeln!(f, "  {}:{}: {}", printable(&line.file), line.number, finding.problem())?;
            let text = printable(self.text_of(line).trim());
            if !text.is_empty() {
                writeln!(f, "    | {text:.MAX_COLUMNS$}")?;
            }
            writeln!(f, "    {}", finding.remedy())?;
        }
        match findings.len() {
            0 => writeln!(f, "  No line stands out."),
            1..=WORST => Ok(()),
            all => writeln!(f, "  {} lesser findings are left out.", all - WORST),
        }
    }
}

impl Display for Profile {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some((first, rest)) = self.kernels.split_first() else { return writeln!(f, "{EMPTY}") };
        first.fmt(f)?;
        rest.iter().try_for_each(|kernel| write!(f, "\n{kernel}"))
    }
}
