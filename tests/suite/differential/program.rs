//! Turns templates of PTX into one kernel that runs them all.
//!
//! In a template, `(a|b)` stands for each alternative in turn, `$T` for each of the types given
//! with it, and `$B` for the untyped bits of that width. `<kind` is a source (see
//! [`values::column`]) or one of the [`ADDRESSES`], and `>type` is a result to compare. With `*n`
//! after it, either is a vector of `n`.

use std::fmt::Write;

use super::values::{self, Float};

/// The addresses that `kernel.cuh` provides.
const ADDRESSES: [&str; 10] = [
    "global_slot",
    "shared_slot",
    "local_slot",
    "generic_slot",
    "global_scratch",
    "shared_scratch",
    "global_tile",
    "shared_tile",
    "generic_tile",
    "shared_line",
];

/// How far an approximate result may be from the hardware's: by either of two measures.
#[derive(Clone, Copy)]
pub struct Tolerance {
    pub ulps: u64,
    pub absolute: f64,
}

/// One instruction form, with whatever it takes to feed it and to see its result.
#[derive(Clone)]
pub struct Form {
    pub ptx: String,
    /// The kind of each source.
    sources: Vec<String>,
    /// The type of each result. Each takes one row of the output.
    pub results: Vec<String>,
    /// `None` where every bit must match.
    pub tolerance: Option<Tolerance>,
}

impl Form {
    /// Stands for a whole kernel, whose words must match bit for bit.
    pub fn named(name: String) -> Self {
        Self { ptx: name, sources: Vec::new(), results: vec!["b32".into()], tolerance: None }
    }

    pub fn sources_of(&self, case: usize) -> Vec<u64> {
        self.sources.iter().enumerate().map(|(nth, kind)| values::column(kind, nth)[case]).collect()
    }

    /// Whether two values of the `nth` result count as the same answer.
    pub fn agree(&self, nth: usize, a: u64, b: u64) -> bool {
        let (Some(tolerance), Some(float)) =
            (self.tolerance, self.results.get(nth).and_then(|ty| Float::of(ty)))
        else {
            return a == b;
        };
        (0..64).step_by(float.bits() as usize).all(|shift| {
            let [a, b] = [a, b].map(|bits| bits >> shift & u64::MAX >> (64 - float.bits()));
            let x = float.number(a);
            let y = float.number(b);
            if x.is_nan() || y.is_nan() {
                return x.is_nan() && y.is_nan();
            }
            a.abs_diff(b) <= tolerance.ulps || (x - y).abs() < tolerance.absolute
        })
    }
}

/// A kernel in the making.
#[derive(Default)]
pub struct Program {
    pub forms: Vec<Form>,
    /// The kind and position of each source, in the order of the input's rows.
    columns: Vec<(String, usize)>,
    body: String,
}

impl Program {
    pub fn new(fill: fn(&mut Self)) -> Self {
        let mut program = Self::default();
        fill(&mut program);
        program
    }

    /// Adds forms whose results must match bit for bit.
    pub fn exact(&mut self, types: &str, template: &str) {
        self.add(types, template, None);
    }

    /// Adds forms whose results may be off by `ulps` units in the last place, or by `absolute`.
    pub fn within(&mut self, ulps: u64, absolute: f64, types: &str, template: &str) {
        self.add(types, template, Some(Tolerance { ulps, absolute }));
    }

    pub fn source(&self) -> String {
        let loads: String = (0..self.columns.len())
            .map(|row| format!("    const u64 source{row} = in[{row} * cases];\n"))
            .collect();
        include_str!("kernel.cuh").replace("    FORMS\n", &(loads + &self.body))
    }

    /// Rows of [`values::CASES`] values. The first two are noise, which fills the tiles.
    pub fn input(&self) -> Vec<u64> {
        let noise = (0..2).flat_map(|nth| values::column("noise", nth));
        noise
            .chain(self.columns.iter().flat_map(|(kind, nth)| values::column(kind, *nth)))
            .collect()
    }

    /// The number of rows in the output.
    pub fn rows(&self) -> usize {
        self.forms.iter().map(|form| form.results.len()).sum()
    }

    fn add(&mut self, types: &str, template: &str, tolerance: Option<Tolerance>) {
        for ty in types.split(' ') {
            let bits = format!("b{}", values::register_bits(ty));
            for ptx in alternatives(&template.replace("$T", ty).replace("$B", &bits)) {
                let Statement { kinds: sources, results, .. } = self.emit(&ptx);
                self.forms.push(Form { ptx, sources, results, tolerance });
            }
        }
    }

    /// Appends the `asm` statement for `ptx`.
    fn emit(&mut self, ptx: &str) -> Statement {
        let mut statement = Statement::default();
        let mut rest = ptx;
        while let Some(start) = rest.find(['<', '>']) {
            statement.text += &rest[..start];
            let is_result = rest[start..].starts_with('>');
            rest = &rest[start + 1..];
            let end = rest.find(|c: char| !c.is_alphanumeric() && !"_*".contains(c));
            let (operand, after) = rest.split_at(end.unwrap_or(rest.len()));
            let (kind, count) = match operand.split_once('*') {
                Some((kind, count)) => (kind, Some(count.parse().unwrap())),
                None => (operand, None),
            };
            let names: Vec<_> = (0..count.unwrap_or(1))
                .map(|_| {
                    if is_result {
                        statement.result(kind)
                    } else {
                        statement.source(kind, &mut self.columns)
                    }
                })
                .collect();
            let names = names.join(", ");
            statement.text += &if count.is_some() { format!("{{{names}}}") } else { names };
            rest = after;
        }
        statement.text += rest;
        statement.write(&mut self.body).unwrap();
        statement
    }
}

fn alternatives(template: &str) -> Vec<String> {
    let Some((before, rest)) = template.split_once('(') else { return vec![template.into()] };
    let (choices, after) = rest.split_once(')').unwrap();
    choices
        .split('|')
        .flat_map(|choice| alternatives(&format!("{before}{choice}{after}")))
        .collect()
}

/// An `asm` statement. Until it is written, `%<n>` in it is a source, as those follow the results.
#[derive(Default)]
struct Statement {
    before: String,
    text: String,
    after: String,
    results: Vec<String>,
    sources: Vec<String>,
    /// The kind of each source that is not an address.
    kinds: Vec<String>,
}

impl Statement {
    fn result(&mut self, ty: &str) -> String {
        let n = self.results.len();
        self.results.push(ty.into());
        if ty != "pred" {
            return format!("%{n}");
        }
        self.before += &format!(".reg .pred q{n}; ");
        self.after += &format!("selp.u32 %{n}, 1, 0, q{n}; ");
        format!("q{n}")
    }

    fn source(&mut self, kind: &str, columns: &mut Vec<(String, usize)>) -> String {
        let n = self.sources.len();
        if ADDRESSES.contains(&kind) {
            self.sources.push(format!("\"l\"({kind})"));
            return format!("%<{n}>");
        }
        let column = (kind.to_string(), self.kinds.len());
        self.kinds.push(kind.into());
        let row = columns.iter().position(|known| *known == column).unwrap_or_else(|| {
            columns.push(column);
            columns.len() - 1
        });
        let (constraint, ty) = operand_type(kind);
        self.sources.push(format!("\"{constraint}\"(as<{ty}>(source{row}))"));
        if !matches!(kind, "pred" | "vote") {
            return format!("%<{n}>");
        }
        self.before += &format!(".reg .pred p{n}; setp.ne.u32 p{n}, %<{n}>, 0; ");
        format!("p{n}")
    }

    fn write(&self, body: &mut String) -> std::fmt::Result {
        let mut text = format!("{{ {}{}; {}}}", self.before, self.text, self.after);
        for n in 0..self.sources.len() {
            text = text.replace(&format!("%<{n}>"), &format!("%{}", n + self.results.len()));
        }
        let mut declarations = String::new();
        let mut outputs = vec![];
        let mut stores = String::new();
        for (n, result) in self.results.iter().enumerate() {
            let (constraint, ty) = operand_type(result);
            write!(declarations, "{ty} d{n}; ")?;
            outputs.push(format!("\"={constraint}\"(d{n})"));
            write!(stores, "*out = bits(d{n}); out += cases; ")?;
        }
        let outputs = outputs.join(", ");
        let sources = self.sources.join(", ");
        writeln!(
            body,
            "    {{ {declarations}asm volatile(\"{text}\" : {outputs} : {sources} : \"memory\"); {stores}}}"
        )
    }
}

/// The `asm` constraint and the C++ type for a value of `kind`.
fn operand_type(kind: &str) -> (char, &'static str) {
    match (kind.rsplit('_').next(), values::register_bits(kind)) {
        (Some("f32"), _) => ('f', "float"),
        (Some("f64"), _) => ('d', "double"),
        (_, 16) => ('h', "u16"),
        (_, 32) => ('r', "u32"),
        _ => ('l', "u64"),
    }
}
