//! The statement that runs an elementwise kernel's body for each element, and the headers behind it.

use crate::description::{Kernel, Reduction, Role, Text, Type};
use crate::elementwise::{Grain, PLAN, SCRATCH};
use crate::source::{GENERATED_MARK, identifier, line_directive};

pub(super) const HEADERS: [(&str, &str); 3] = [
    ("cuda_rt/elementwise/plan.cuh", include_str!("plan.cuh")),
    ("cuda_rt/elementwise/operands.cuh", include_str!("operands.cuh")),
    ("cuda_rt/elementwise/walks.cuh", include_str!("walks.cuh")),
];

/// What goes before and after the statements of `kernel`, which become a lambda. Its parameters are
/// the elements, and hide the kernel's own of the same names. `spell` gives the C++ of a type.
pub(super) fn around_body(
    kernel: &Kernel<'_>,
    mut spell: impl FnMut(Type) -> String,
) -> (String, String) {
    let roles = || kernel.options.roles.iter().zip(kernel.parameters);
    let mut parameters = Vec::new();
    let mut operands = String::new();
    let mut column = 0;
    for (role, parameter) in roles() {
        let name = identifier(parameter.name);
        let ty = spell(element(parameter.ty));
        let place = format!("cuda_rt_this_grain, {column}");
        let (declared, operand) = match role {
            Role::Value => continue,
            Role::Input => (format!("{ty} const&"), format!("cuda_rt_input<{place}>({name})")),
            Role::Output => (format!("{ty}&"), format!("cuda_rt_output<{place}>({name})")),
            Role::Reduced(reduction) => {
                let declared = match reduction {
                    Reduction::Expression { .. } => format!("{ty}&"),
                    _ => format!("cuda_rt_widened<{ty}>&"),
                };
                let reduction = reducer(reduction, &ty);
                (declared, format!("cuda_rt_reduced<{place}>({name}, {reduction})"))
            }
            Role::Index(_) => {
                let ty = format!("decltype({name})");
                (format!("const {ty}"), format!("cuda_rt_index<{place}, {ty}>()"))
            }
        };
        parameters.push(format!("{declared} {name}"));
        operands += &format!(", {operand}");
        column += role.columns();
    }

    let reduces = roles().any(|(role, _)| matches!(role, Role::Reduced(_)));
    let streams = roles().filter(|(role, _)| matches!(role, Role::Input | Role::Output));
    let sizes = streams.map(|(_, parameter)| element(parameter.ty).size());
    let Grain { pack, depth, tile_width } = Grain::of(sizes, reduces);
    let call = match reduces {
        true => format!("cuda_rt_reduce<cuda_rt_this_grain>({PLAN}, {SCRATCH}"),
        false => format!("cuda_rt_map<cuda_rt_this_grain>({PLAN}"),
    };
    let before = format!(
        "typedef cuda_rt_grain<{column}, {pack}, {depth}, {tile_width}> cuda_rt_this_grain; \
         {call}, [=]({}) __attribute__((always_inline)) -> void {{",
        parameters.join(", ")
    );
    (before, format!("}}{operands});"))
}

fn element(ty: Type) -> Type {
    match ty {
        Type::Slice { element, .. } => *element,
        other => other,
    }
}

fn reducer(reduction: &Reduction, ty: &str) -> String {
    // On lines of its own, an expression has its errors there, and may end in a comment.
    let returning = |Text { text, file, line }: &Text<&str>| {
        let place = line_directive(*line, file);
        format!("-> {ty} {{ return {GENERATED_MARK}\n{place}{text}\n{place}; }}")
    };
    match reduction {
        Reduction::Sum => format!("cuda_rt_sum<{ty}>()"),
        Reduction::Min => format!("cuda_rt_min<{ty}>()"),
        Reduction::Max => format!("cuda_rt_max<{ty}>()"),
        Reduction::Expression { combine, identity } => format!(
            "cuda_rt_expression<{ty}>([=]({ty} const& a, {ty} const& b) {}, [=]() {})",
            returning(combine),
            returning(identity)
        ),
    }
}
