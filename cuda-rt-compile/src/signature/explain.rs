//! Reads a failed proof out of the compiler's messages, and says it in the user's terms.

use std::collections::{BTreeSet, HashSet};

use super::claims::{Claim, Claims, KERNEL_PROOF, SITE_PATH, Site};
use super::error::SignatureError;
use super::names::is_word;
use super::{Kernel, Type};
use crate::{Diagnostic, Severity};

/// What comes before the arguments of a failed `verdict`, in the chain of instantiations.
const VERDICT: &str = "[with Holds=false, Site=";

/// The file in which NVRTC places its errors about name expressions.
const NAME_EXPRESSIONS: &str = "__nv_name_map";

/// The arguments of a `verdict` that failed.
struct Verdict<'a> {
    site: usize,
    /// `None` if the claim is about the site as a whole.
    claim: Option<usize>,
    value: i64,
    found: &'a str,
}

impl<'a> Verdict<'a> {
    fn parse(note: &'a str) -> Option<Self> {
        let (site, rest) = note.split_once(VERDICT)?.1.split_once(", Claim=")?;
        let (claim, rest) = rest.split_once(", Value=")?;
        let (value, rest) = rest.split_once(", Found=")?;
        Some(Self {
            site: site.parse().ok()?,
            claim: claim.parse().ok(),
            value: value.trim_end_matches('L').parse().ok()?,
            found: rest.split_once("]\"")?.0,
        })
    }
}

/// The disagreements behind a failed compile, or `None` if the fault lies in the C++ itself.
pub(super) fn explain(claims: &Claims<'_>, diagnostics: &[Diagnostic]) -> Option<SignatureError> {
    let (mut problems, mut unlowered) = (Vec::new(), BTreeSet::new());
    let (mut unnamed, mut said) = (HashSet::<usize>::new(), HashSet::new());
    for diagnostic in diagnostics.iter().filter(|it| it.severity == Severity::Error) {
        let file = diagnostic.file.as_deref().unwrap_or_default();
        if let Some(verdict) = diagnostic.notes.iter().find_map(|note| Verdict::parse(note)) {
            // A struct is proved for each parameter that has it, and reported for the first.
            let is_new = verdict.claim.is_none_or(|claim| said.insert((claim, verdict.found)));
            if is_new && !unnamed.contains(&verdict.site) && !verdict.found.contains("<error") {
                problems.extend(refutation(claims, &verdict));
            }
        } else if let Some(site) = file.strip_prefix(SITE_PATH).and_then(|it| it.parse().ok()) {
            if unnamed.insert(site) {
                problems.extend(claims.sites.get(site).map(|it| missing(it, &diagnostic.message)));
            }
        } else if file.starts_with(NAME_EXPRESSIONS) {
            unlowered.extend(site_in_expression(&diagnostic.message));
        } else if !file.starts_with("cuda_rt/") {
            return None;
        }
    }
    // A failed proof spoils its name expression too, so these only count by themselves.
    if problems.is_empty() {
        problems
            .extend(unlowered.iter().filter_map(|&site| claims.sites.get(site)).map(not_global));
    }
    SignatureError::from_problems(problems)
}

/// The start of a message: the place in the `.rs` file, and what stands there.
pub(super) fn subject(site: Site<'_>) -> String {
    match site {
        Site::Kernel(kernel) => {
            format!("{}:{}: kernel `{}`", kernel.file, kernel.line, kernel.instance_name())
        }
        Site::Parameter(kernel, position) => {
            let name = kernel.parameters[position].name;
            let kernel = subject(Site::Kernel(kernel));
            match name.is_empty() {
                true => format!("{kernel}, parameter {}", position + 1),
                false => format!("{kernel}, parameter `{name}`"),
            }
        }
        Site::Variable(it) => format!("{}:{}: variable `{}`", it.file, it.line, it.name),
    }
}

fn missing((site, name): &(Site<'_>, String), reason: &str) -> String {
    format!(
        "{}: the source has no `{name}` ({reason}). Check the spelling, the namespace, the template \
         arguments and any `#if` around it; the `name` option gives the C++ name",
        subject(*site)
    )
}

/// The site of the kernel whose name expression a message quotes.
fn site_in_expression(message: &str) -> Option<usize> {
    message.split_once(KERNEL_PROOF)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn not_global((site, name): &(Site<'_>, String)) -> String {
    format!("{}: `{name}` is not a `__global__` function", subject(*site))
}

fn refutation(claims: &Claims<'_>, verdict: &Verdict<'_>) -> Option<String> {
    let (site, name) = claims.sites.get(verdict.site)?;
    let Verdict { value, found, .. } = *verdict;
    let problem = match (verdict.claim, *site) {
        (Some(claim), _) => refuted_claim(*claims.claims.get(claim)?, value, found),
        (None, Site::Kernel(kernel)) => wrong_function(kernel, name, value, found),
        (None, Site::Parameter(kernel, position)) => {
            wrong_type(kernel.parameters[position].ty, found, value)
        }
        (None, Site::Variable(_)) if value < 0 => format!(
            "C++ declares it `{found}`, so kernels would not see a new value; remove the `const`"
        ),
        (None, Site::Variable(variable)) => wrong_type(variable.ty, found, value),
    };
    Some(format!("{}: {problem}", subject(*site)))
}

fn wrong_function(kernel: &Kernel<'_>, name: &str, count: i64, found: &str) -> String {
    let types: Vec<_> = kernel.parameters.iter().map(|it| it.ty.to_string()).collect();
    let (ours, types) = (types.len(), types.join(", "));
    if found.ends_with("::absent") {
        format!(
            "no overload or instance of `{name}` takes ({types}); correct the signature, or give \
             a template's arguments in the `name` option"
        )
    } else if count < 0 {
        format!("`{name}` is not a `__global__` function: its type is `{found}`")
    } else {
        let parameters = if ours == 1 { "parameter" } else { "parameters" };
        format!(
            "Rust declares {ours} {parameters} ({types}), but `{name}` has {count} in C++: \
             `{found}`. Declare each one, including any with a default value"
        )
    }
}

/// What a `number` of `proof.cuh` stands for, in brackets, if `found` hides it behind a typedef.
fn behind_typedef(found: &str, number: i64) -> String {
    const BUILT_IN: [&str; 7] = ["char", "short", "int", "long", "unsigned", "float", "double"];
    if number == 0 || found.split(|c| !is_word(c)).any(|word| BUILT_IN.contains(&word)) {
        return String::new();
    }
    let kind = match number % 8 {
        0 => 'u',
        1 => 'i',
        _ => 'f',
    };
    format!(" (based on Rust's `{kind}{}`)", number - number % 8)
}

fn wrong_type(ours: Type, found: &str, number: i64) -> String {
    let is_read_only = found.contains("const ");
    let remedy = match ours.resolved() {
        Type::Slice { .. } if found.contains('*') && !found.contains("slice<") => {
            "for a C++ pointer declare a `DevicePtr` or `DeviceConstPtr`, or take a \
             `cuda_rt::slice` in C++"
        }
        Type::Pointer { mutable: false, .. } if found.contains('*') && !is_read_only => {
            "the kernel may write through it, so declare a `DevicePtr` or add `const` in C++"
        }
        Type::Slice { mutable: false, .. } if found.contains("slice<") && !is_read_only => {
            "the kernel may write to it, so declare `&mut` or add `const` in C++"
        }
        Type::Pointer { .. } if found.contains("void *") => "for `void*`, point to `c_void`",
        Type::Array { .. } => "change one of them so that element type and length agree",
        Type::Struct(_) | Type::Enum(_) => "change one of them so that they agree",
        _ => "change one of them so that kind, width and signedness agree",
    };
    let meaning = behind_typedef(found, number);
    format!("Rust declares `{ours}`, but C++ declares `{found}`{meaning}; {remedy}")
}

fn refuted_claim(claim: Claim, value: i64, found: &str) -> String {
    match claim {
        Claim::Size(owner) => format!(
            "`{}` has {} bytes in Rust, but `{found}` has {value} in C++; give both the same fields",
            Type::Struct(owner),
            owner.size
        ),
        Claim::Alignment(owner) => format!(
            "`{}` is aligned to {} bytes in Rust, but `{found}` to {value} in C++; match \
             `repr(align)` and `alignas`",
            Type::Struct(owner),
            owner.align
        ),
        Claim::FieldCount(owner) => format!(
            "`{found}` has more fields in C++ than the {} of `{}` in Rust; give both the same fields",
            owner.fields.len(),
            Type::Struct(owner)
        ),
        Claim::FieldExists(owner, field) => format!(
            "`{}` has a field `{}` in Rust, but `{found}` has no public one of that name in C++; \
             rename it, or add `#[device_copy(name = \"..\")]` to it",
            Type::Struct(owner),
            field.name
        ),
        Claim::FieldOffset(owner, field) => format!(
            "field `{}` of `{}` is at byte {} in Rust, but at byte {value} in C++; give the fields \
             the same order and types",
            field.name,
            Type::Struct(owner),
            field.offset
        ),
        Claim::FieldType(owner, field) => {
            let problem = wrong_type(field.ty, found, value);
            format!("field `{}` of `{}`: {problem}", field.name, Type::Struct(owner))
        }
        Claim::VariantValue(owner, variant) => format!(
            "`{}::{}` is {} in Rust, but {value} in C++; give both the same value",
            owner.name, variant.name, variant.value
        ),
    }
}
