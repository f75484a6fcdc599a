//! Reads a failed proof out of the compiler's messages, and says it in the user's terms.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Display;

use super::claims::{Claim, Claims, KERNEL_PROOF, SITE_PATH, Site, binds_pointers};
use crate::description::{Kernel, Type};
use crate::engine::is_error_type;
use crate::source::is_word;
use crate::source::outline::{Kind, Outline};
use crate::{Class, Diagnostic, Problem, Severity};

/// The arguments of a `verdict` that failed.
struct Verdict<'a> {
    site: usize,
    /// `None` if the claim is about the site as a whole.
    claim: Option<usize>,
    value: i64,
    found: &'a str,
}

impl<'a> Verdict<'a> {
    fn of(diagnostic: &'a Diagnostic) -> Option<Self> {
        let arguments = diagnostic.template_arguments("Holds")?;
        let (site, rest) = arguments.strip_prefix("false, Site=")?.split_once(", Claim=")?;
        let (claim, rest) = rest.split_once(", Value=")?;
        let (value, found) = rest.split_once(", Found=")?;
        Some(Self {
            site: site.parse().ok()?,
            claim: claim.parse().ok(),
            value: value.trim_end_matches('L').parse().ok()?,
            found,
        })
    }
}

/// The disagreements behind a failed compile. There are none if the fault lies in the C++ itself.
pub(super) fn explain(claims: &Claims<'_>, diagnostics: &[Diagnostic]) -> Vec<Problem> {
    let mut problems = Vec::new();
    // The sites whose name expression failed, those whose name is missing, and the claims reported.
    let mut unlowered = BTreeSet::new();
    let mut unnamed = HashSet::<usize>::new();
    let mut said = HashSet::new();
    for diagnostic in diagnostics.iter().filter(|it| it.severity == Severity::Error) {
        let file = diagnostic.file.as_deref().unwrap_or_default();
        if let Some(verdict) = Verdict::of(diagnostic) {
            // A struct is proved for each parameter that has it, and reported for the first.
            let is_new = verdict.claim.is_none_or(|claim| said.insert((claim, verdict.found)));
            if is_new && !unnamed.contains(&verdict.site) && !is_error_type(verdict.found) {
                problems.extend(refutation(claims, &verdict));
            }
        } else if let Some(site) = file.strip_prefix(SITE_PATH).and_then(|it| it.parse().ok()) {
            if unnamed.insert(site) {
                problems.extend(claims.sites.get(site).map(|it| missing(it, &diagnostic.message)));
            }
        } else if diagnostic.class() == Class::NameExpression {
            unlowered.extend(site_in_expression(&diagnostic.message));
        } else if diagnostic.is_in_users_code() {
            return Vec::new();
        }
    }
    // A failed proof spoils its name expression too, so these only count by themselves.
    if problems.is_empty() {
        problems
            .extend(unlowered.iter().filter_map(|&site| claims.sites.get(site)).map(not_global));
    }
    problems
}

impl Site<'_> {
    /// A problem with what stands here in the `.rs` file.
    pub(super) fn problem(self, text: impl Display) -> Problem {
        let (file, line, parameter) = match self {
            Self::Kernel(kernel) => (kernel.file, kernel.line, None),
            Self::Parameter(kernel, position) => (kernel.file, kernel.line, Some(position)),
            Self::Variable(variable) => (variable.file, variable.line, None),
        };
        let text = format!("{}: {text}", self.subject());
        Problem { place: Some((file.to_owned(), line)), parameter, text }
    }

    fn subject(self) -> String {
        match self {
            Self::Kernel(kernel) => format!("kernel `{}`", kernel.instance_name()),
            Self::Parameter(kernel, position) => {
                let owner = Self::Kernel(kernel).subject();
                match kernel.parameters[position].name {
                    "" => format!("{owner}, parameter {}", position + 1),
                    name => format!("{owner}, parameter `{name}`"),
                }
            }
            Self::Variable(variable) => format!("variable `{}`", variable.name),
        }
    }
}

fn missing((site, name): &(Site<'_>, String), reason: &str) -> Problem {
    site.problem(format_args!(
        "the source has no `{name}` ({reason}). Check the spelling, the namespace, the template \
         arguments and any `#if` around it; the `name` option gives the C++ name"
    ))
}

/// The site of the kernel whose name expression a message quotes.
fn site_in_expression(message: &str) -> Option<usize> {
    message.split_once(KERNEL_PROOF)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn not_global((site, name): &(Site<'_>, String)) -> Problem {
    if let Site::Kernel(kernel) = site
        && let Some(position) = kernel.parameters.iter().position(|it| has_empty_array(it.ty))
    {
        return Site::Parameter(kernel, position).problem(
            "C++ has no type without a size, such as `[T; 0]` or `PhantomData`; leave the parameter out",
        );
    }
    site.problem(format_args!("`{name}` is not a `__global__` function"))
}

fn has_empty_array(ty: Type) -> bool {
    match ty {
        Type::Array { element, len } => len == 0 || has_empty_array(*element),
        Type::Slice { element, .. }
        | Type::Tensor { element, .. }
        | Type::Pointer { pointee: element, .. } => has_empty_array(*element),
        _ => false,
    }
}

fn refutation(claims: &Claims<'_>, verdict: &Verdict<'_>) -> Option<Problem> {
    let (site, name) = claims.sites.get(verdict.site)?;
    let Verdict { value, found, .. } = *verdict;
    let problem = match (verdict.claim, *site) {
        (Some(claim), _) => refuted_claim(*claims.claims.get(claim)?, value, found),
        (None, Site::Kernel(kernel)) => wrong_function(kernel, name, value, found),
        (None, Site::Parameter(kernel, position)) => {
            wrong_type(kernel.parameters[position].ty, found, value, binds_pointers(kernel))
        }
        (None, Site::Variable(_)) if value < 0 => format!(
            "C++ declares it `{found}`, so kernels would not see a new value; remove the `const`"
        ),
        (None, Site::Variable(variable)) => wrong_type(variable.ty, found, value, false),
    };
    Some(site.problem(problem))
}

fn wrong_function(kernel: &Kernel<'_>, name: &str, count: i64, found: &str) -> String {
    let types: Vec<_> = kernel.parameters.iter().map(|it| it.ty.to_string()).collect();
    let ours = types.len();
    let types = types.join(", ");
    if let Some(parameters) =
        template_parameters(kernel, name).filter(|_| found.ends_with("::absent"))
    {
        format!(
            "no overload or instance of `{name}` takes ({types}). It is a template of <{parameters}>: correct the \
             signature, and give a template's arguments in the `name` option or as generics"
        )
    } else if found.ends_with("::absent") {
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

/// The parameters of the template of kernels that has this name, as the source spells them.
fn template_parameters(kernel: &Kernel<'_>, name: &str) -> Option<String> {
    let name = name.split('<').next()?.rsplit("::").next()?;
    let texts: Vec<_> =
        kernel.unit.texts().filter(|text| text.contains(name)).map(|text| ("", text)).collect();
    let outline = Outline::of(&texts, |_| false);
    let mut kernels =
        outline.items.iter().filter(|it| it.head.kind == Kind::Kernel && it.head.names == [name]);
    kernels.find_map(|item| {
        Some(outline.files[item.file].spelling(item.head.template.clone()?))
            .filter(|it| !it.is_empty())
    })
}

/// What a `number` of `proof.cuh` stands for, in brackets, if `found` hides it behind a typedef.
fn behind_typedef(found: &str, number: i64) -> String {
    const BUILT_IN: [&str; 7] = ["char", "short", "int", "long", "unsigned", "float", "double"];
    if number == 0 || found.split(|c| !is_word(c)).any(|word| BUILT_IN.contains(&word)) {
        return String::new();
    }
    // A width is a multiple of 8, and `proof.cuh` adds the kind to it.
    let kind = match number % 8 {
        0 => 'u',
        1 => 'i',
        _ => 'f',
    };
    format!(" (based on Rust's `{kind}{}`)", number - number % 8)
}

fn wrong_type(ours: Type, found: &str, number: i64, binds_pointers: bool) -> String {
    let is_read_only = found.contains("const ");
    let remedy = match ours.resolved() {
        Type::Slice { .. }
            if !binds_pointers && found.contains('*') && !found.contains("slice<") =>
        {
            "for a C++ pointer declare a `DevicePtr` or `DeviceConstPtr`, make the kernel \
             `checked`, or take a `cuda_rt::slice` in C++"
        }
        Type::Pointer { mutable: false, .. } if found.contains('*') && !is_read_only => {
            "the kernel may write through it, so declare a `DevicePtr` or add `const` in C++"
        }
        Type::Slice { mutable: false, .. } if found.contains("slice<") && !is_read_only => {
            "the kernel may write to it, so declare `&mut` or add `const` in C++"
        }
        Type::Tensor { mutable: false, .. } if found.contains("tensor<") && !is_read_only => {
            "the kernel may write to it, so declare a `TensorViewMut` or add `const` in C++"
        }
        Type::Tensor { .. } => {
            "take a `cuda_rt::tensor` with the same element type and rank in C++"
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
        Claim::FieldExists(owner, field) => format!(
            "`{}` has a field `{}` in Rust, but `{found}` has no public one of that name in C++; \
             rename it, or add `#[device_copy(name = \"..\")]` to it. If only the device looks into the \
             type, mark it `#[device_copy(opaque)]`",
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
            let problem = wrong_type(field.ty, found, value, false);
            format!("field `{}` of `{}`: {problem}", field.name, Type::Struct(owner))
        }
        Claim::FieldConstant(owner, field) => format!(
            "field `{}` of `{found}` is `mutable`, so the kernel could write to a `{}` that is only \
             lent for reading; remove `mutable`, or declare `&mut` or a `DevicePtr`",
            field.name,
            Type::Struct(owner)
        ),
    }
}
