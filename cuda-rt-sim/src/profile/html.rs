//! A profile as one web page. All that came from the user goes through [`Text`].

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter, Write};

use super::findings::{Finding, Waste};
use super::text::EMPTY;
use super::{Counts, KernelProfile, Profile};

/// A heading, what it means, the waste that colours it, and its figure.
type Column = (&'static str, &'static str, Option<Waste>, fn(&Counts) -> u64);

const COLUMNS: [Column; 7] = [
    ("Instructions", "PTX instructions, once for a warp", None, |it| it.instructions),
    ("Lanes", "Active lanes in the mean, of 32", Some(Waste::IdleLanes), |it| {
        it.lanes_per_instruction().round() as u64
    }),
    ("Sectors", "32-byte sectors of global memory", Some(Waste::Sectors), |it| it.global_sectors),
    ("Fewest", "The fewest sectors that hold the same bytes", None, |it| it.ideal_global_sectors),
    ("Bank conflicts", "Extra passes of shared memory", Some(Waste::Banks), |it| it.bank_conflicts),
    ("Local bytes", "Traffic of arrays in local memory", Some(Waste::Local), |it| it.local_bytes),
    ("Atomic conflicts", "Atomics on another lane's address", Some(Waste::Atomics), |it| {
        it.atomic_conflicts
    }),
];

/// Shows its text as such, in an element or in a quoted attribute.
struct Text<'a>(&'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(c)),
            _ if c.is_control() && c != '\t' => f.write_char(char::REPLACEMENT_CHARACTER),
            _ => f.write_char(c),
        })
    }
}

pub(super) struct Page<'a>(pub(super) &'a Profile);

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(include_str!("head.html"))?;
        match &self.0.kernels[..] {
            [] => writeln!(f, "<p>{}</p>", Text(EMPTY))?,
            [_] => {}
            kernels => {
                f.write_str("<nav>")?;
                for (index, kernel) in kernels.iter().enumerate() {
                    writeln!(f, "<a href=\"#kernel-{index}\">{}</a>", Text(&kernel.name))?;
                }
                f.write_str("</nav>")?;
            }
        }
        self.0.kernels().enumerate().try_for_each(|(index, kernel)| section(f, index, kernel))
    }
}

fn section(f: &mut Formatter<'_>, index: usize, kernel: &KernelProfile) -> fmt::Result {
    writeln!(f, "<h2 id=\"kernel-{index}\">{}</h2>", Text(&kernel.name))?;
    writeln!(f, "<p>{}</p>", kernel.summary())?;
    kernel.advice().try_for_each(|advice| writeln!(f, "<p class=\"note\">{advice}</p>"))?;
    f.write_str(
        "<div class=\"scroll\"><table><thead><tr><th>Line</th><th class=\"code\">Source</th>",
    )?;
    for (heading, meaning, ..) in COLUMNS {
        write!(f, "<th title=\"{}\">{heading}</th>", Text(meaning))?;
    }
    f.write_str("</tr></thead><tbody>\n")?;
    rows(f, kernel)?;
    f.write_str("</tbody></table></div>\n")
}

fn rows(f: &mut Formatter<'_>, kernel: &KernelProfile) -> fmt::Result {
    let findings = kernel.findings();
    let worst = findings.first().map_or(1, |finding| finding.amount);
    let busiest = kernel.lines.iter().map(|line| line.instructions).max().unwrap_or(1);
    let mut lines: BTreeMap<_, _> =
        kernel.source.places().map(|place| (place.clone(), Counts::default())).collect();
    lines.extend(kernel.lines.iter().map(|line| ((line.file.clone(), line.number), line.counts)));
    let mut previous = None;
    for (place @ (file, number), counts) in &lines {
        match previous.replace((file, *number)) {
            Some((last, above)) if last == file && above + 1 == *number => {}
            Some((last, _)) if last == file => f.write_str("<tr><td>&#8942;</td></tr>\n")?,
            _ => writeln!(f, "<tr><th class=\"file\" colspan=\"9\">{}</th></tr>", Text(file))?,
        }
        let is_here = |it: &&Finding<'_>| it.line.file == *file && it.line.number == *number;
        let here: Vec<_> = findings.iter().filter(is_here).collect();
        let text = Text(kernel.source.get(place).map_or("", String::as_str));
        let heat = Shade("heat", here.first().map_or(0, |finding| finding.amount), worst);
        write!(f, "<tr><td>{number}</td><td class=\"code\"{heat}>{text}</td>")?;
        for (index, (_, _, waste, figure)) in COLUMNS.into_iter().enumerate() {
            let shade = match here.iter().find(|finding| Some(finding.kind) == waste) {
                Some(finding) => Shade("heat", finding.amount, worst),
                None => Shade("work", if index == 0 { counts.instructions } else { 0 }, busiest),
            };
            match figure(counts) {
                0 => f.write_str("<td></td>")?,
                figure => write!(f, "<td{shade}>{figure}</td>")?,
            }
        }
        f.write_str("</tr>\n")?;
        for finding in here {
            let note = format!("{}. {}", finding.problem(), finding.remedy());
            writeln!(f, "<tr><td></td><td class=\"note\" colspan=\"8\">{note}</td></tr>")?;
        }
    }
    Ok(())
}

/// The attribute that gives a cell one of the page's colours, as strongly as a part is of the most.
struct Shade(&'static str, u64, u64);

impl Display for Shade {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let &Self(colour, part, most) = self;
        if part == 0 {
            return Ok(());
        }
        let opacity = 0.08 + 0.42 * part as f64 / most as f64;
        write!(f, " style=\"background: rgb(var(--{colour}) / {opacity:.2})\"")
    }
}
