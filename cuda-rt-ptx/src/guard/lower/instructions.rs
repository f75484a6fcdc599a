//! What each instruction does to memory. One that is not listed here is refused.

use super::names::Scopes;
use super::{Lowered, Lowering};
use crate::StateSpace::{self, Constant, Global, Local, Parameter, Shared};
use crate::guard::code::{Access, Kind, LINE_ALIGNMENT, Operand, RegisterId, Size, Step, Target};
use crate::{Instruction, Literal, Type};

/// Opcodes that touch no memory, as long as they have no address among their operands.
#[rustfmt::skip]
const PLAIN: &[&str] = &[
    "abs", "add", "addc", "and", "bfe", "bfi", "bfind", "bmsk", "brev", "clz", "cnot", "copysign",
    "cos", "cvt", "div", "dp2a", "dp4a", "ex2", "fma", "fns", "lg2", "lop3", "mad", "mad24", "madc",
    "max", "min", "mov", "mul", "mul24", "neg", "not", "or", "popc", "prmt", "rcp", "rem", "rsqrt",
    "sad", "selp", "set", "setp", "shf", "shl", "shr", "sin", "slct", "sqrt", "sub", "subc",
    "szext", "tanh", "testp", "xor", "vabsdiff", "vabsdiff2", "vabsdiff4", "vadd", "vadd2", "vadd4",
    "vavrg2", "vavrg4", "vmad", "vmax", "vmax2", "vmax4", "vmin", "vmin2", "vmin4", "vset", "vset2",
    "vset4", "vshl", "vshr", "vsub", "vsub2", "vsub4", "activemask", "createpolicy", "fence",
    "griddepcontrol", "isspacep", "membar", "nanosleep",
];
const COLLECTIVE: &[&str] = &["elect", "match", "redux", "shfl", "vote"];
/// Hints, which are dropped because they take an address.
const DROPPED: &[&str] = &["applypriority", "discard", "pmevent", "prefetch", "prefetchu"];

/// The modifiers of loads, stores and atomics that have no bearing on which bytes they touch.
#[rustfmt::skip]
const HARMLESS_MODIFIERS: &[&str] = &[
    "weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "cta", "cluster", "gpu", "sys",
    "nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "noftz", "and", "or", "xor", "cas", "exch",
    "add", "inc", "dec", "min", "max",
];

const ANYWHERE: &[StateSpace] = &[Global, Shared, Local, Constant, Parameter];
const BETWEEN_THREADS: &[StateSpace] = &[Global, Shared];

/// Whether an instruction needs a branch around it, in place of a predicate.
pub(super) fn cannot_be_predicated(opcode: &str) -> bool {
    matches!(opcode, "ret" | "exit" | "trap" | "brkpt" | "call" | "brx")
        || matches!(opcode, "mma" | "wmma" | "ldmatrix" | "stmatrix" | "movmatrix")
}

fn unknown(step: &Step<'_>) -> String {
    let name = [&[step.opcode], &step.modifiers[..]].concat().join(".");
    format!("the instruction `{name:.120}` cannot be guarded; do without it")
}

fn space_named(modifier: &str) -> Option<StateSpace> {
    Some(match modifier {
        "global" => Global,
        "shared" | "shared::cta" => Shared,
        "local" => Local,
        "const" => Constant,
        "param" | "param::entry" | "param::func" => Parameter,
        _ => return None,
    })
}

fn is_cache_hint(modifier: &str) -> bool {
    modifier.starts_with("L1::") || modifier.starts_with("L2::")
}

/// The bytes that a load, a store or an atomic moves.
fn bytes_moved(step: &Step<'_>) -> Option<u32> {
    let mut bytes = None;
    let mut count = None;
    for &modifier in &step.modifiers {
        let (slot, value) = match (modifier, Type::parse(modifier)) {
            (_, Some(ty)) if ty != Type::Pred => (&mut bytes, ty.bits() / 8),
            ("b128", _) => (&mut bytes, 16),
            ("v2", _) => (&mut count, 2),
            ("v4", _) => (&mut count, 4),
            ("v8", _) => (&mut count, 8),
            _ if space_named(modifier).is_some() || is_cache_hint(modifier) => continue,
            _ if HARMLESS_MODIFIERS.contains(&modifier) => continue,
            _ => return None,
        };
        if slot.replace(value).is_some() {
            return None;
        }
    }
    Some(bytes? * count.unwrap_or(1))
}

/// The lines of the matrix that a `wmma` loads or stores: how many, their elements, and their size.
fn matrix_lines(step: &Step<'_>) -> Option<(u32, u32, u32)> {
    let [m, n, k] = step.modifiers.iter().find_map(|&modifier| match modifier {
        "m16n16k16" => Some([16, 16, 16]),
        "m8n32k16" => Some([8, 32, 16]),
        "m32n8k16" => Some([32, 8, 16]),
        "m16n16k8" => Some([16, 16, 8]),
        "m8n8k4" => Some([8, 8, 4]),
        _ => None,
    })?;
    let (rows, columns) = match *step.modifiers.get(1)? {
        "a" => (m, k),
        "b" => (k, n),
        "c" | "d" => (m, n),
        _ => return None,
    };
    let element_bytes = step.modifiers.iter().find_map(|it| Type::parse(it))?.bits() / 8;
    match (step.has("row"), step.has("col")) {
        (true, false) => Some((rows, columns, element_bytes)),
        (false, true) => Some((columns, rows, element_bytes)),
        _ => None,
    }
}

impl<'a> Lowering<'a> {
    /// Appends an instruction that does not branch.
    pub(super) fn step(
        &mut self,
        instruction: &Instruction<'a>,
        guard: Option<(RegisterId, bool)>,
        scopes: &mut Scopes,
    ) -> Lowered {
        let &Instruction { opcode, ref modifiers, ref operands, .. } = instruction;
        if DROPPED.contains(&opcode) {
            return Ok(());
        }
        if let Some(moves) = self.moves_of_argument(instruction, scopes)? {
            return moves.into_iter().try_for_each(|step| self.append(Step { guard, ..step }));
        }
        let operands = operands.iter().map(|it| self.operand(it, scopes));
        let operands = operands.collect::<Lowered<_>>()?;
        self.append(Step {
            guard,
            opcode,
            modifiers: modifiers.clone(),
            operands,
            ..Step::default()
        })
    }

    fn append(&mut self, mut step: Step<'a>) -> Lowered {
        if step.modifiers.iter().any(|it| it.contains("::cluster") || *it == "bulk") {
            return Err(unknown(&step));
        }
        // A policy is a descriptor for the memory system, and the kernel could make one up.
        if step.has("L2::cache_hint") {
            step.modifiers.retain(|&it| it != "L2::cache_hint");
            step.operands.pop();
        }
        self.classify(&mut step)?;

        let addresses = step.operands.iter().filter(|it| matches!(it, Operand::Address(_)));
        let understood = match step.kind {
            Kind::Texture | Kind::Surface => 1,
            _ => step.accesses.iter().filter(|it| !matches!(it.size, Size::Bytes(0))).count(),
        };
        let is_plain = |it: &Operand<'_>| match it {
            Operand::Register(_, offset) => *offset == 0,
            Operand::Pair(parts) | Operand::Vector(parts) => parts.iter().all(|part| {
                matches!(part, Operand::Register(_, 0) | Operand::Literal(_) | Operand::Word(_))
            }),
            _ => true,
        };
        if addresses.count() != understood || !step.operands.iter().all(is_plain) {
            return Err(unknown(&step));
        }
        self.note_literals(&step);
        self.push(step);
        Ok(())
    }

    fn classify(&mut self, step: &mut Step<'a>) -> Lowered {
        let first = step.modifiers.first().copied().unwrap_or_default();
        match step.opcode {
            opcode if PLAIN.contains(&opcode) => {}
            opcode if COLLECTIVE.contains(&opcode) => step.kind = Kind::Collective,
            "cvta" => self.conversion(step)?,
            "ld" | "ldu" | "st" | "atom" | "red" => {
                let bytes = bytes_moved(step).ok_or_else(|| unknown(step))?;
                let (position, writes, mut spaces) = match step.opcode {
                    "ld" | "ldu" => (1, false, ANYWHERE),
                    "st" => (0, true, ANYWHERE),
                    "atom" => (1, true, BETWEEN_THREADS),
                    _ => (0, true, BETWEEN_THREADS),
                };
                // Only global memory has atomics on vectors, and accesses of more than 16 bytes.
                let is_vector = ["v2", "v4", "v8"].iter().any(|it| step.has(it));
                if bytes > 16 || (is_vector && matches!(step.opcode, "atom" | "red")) {
                    spaces = &[Global];
                }
                // `ldu` asks that all lanes have the same address.
                if step.opcode == "ldu" {
                    step.opcode = "ld";
                }
                self.access(step, position, spaces, Size::Bytes(bytes), bytes, writes)?;
            }
            "bar" | "barrier" => barrier(step)?,
            "cp" if first == "async" => self.async_copy(step)?,
            "mbarrier" if first == "pending_count" => {}
            "mbarrier" => {
                let position = usize::from(!matches!(step.operands[..], [Operand::Address(_), ..]));
                // Waiting on one can take a while.
                step.kind = Kind::Collective;
                self.access(step, position, &[Shared], Size::Bytes(8), 8, true)?;
            }
            "mma" | "movmatrix" => step.kind = Kind::Matrix,
            "wmma" if first == "mma" => step.kind = Kind::Matrix,
            "wmma" if matches!(first, "load" | "store") => {
                let (count, elements, element_bytes) =
                    matrix_lines(step).ok_or_else(|| unknown(step))?;
                let dense = Operand::integer(elements.into());
                let writes = first == "store";
                step.kind = Kind::Matrix;
                let stride = step.operands.get(2).cloned().unwrap_or(dense);
                let size = Size::Lines { count, elements, element_bytes, stride };
                let position = usize::from(!writes);
                self.access(step, position, BETWEEN_THREADS, size, LINE_ALIGNMENT, writes)?;
            }
            "ldmatrix" | "stmatrix" if step.has("m8n8") && step.has("b16") => {
                let writes = step.opcode == "stmatrix";
                let position = usize::from(!writes);
                step.kind = Kind::Matrix;
                let lanes = match (step.has("x1"), step.has("x2")) {
                    _ if !self.module.ignores_spare_rows => 32,
                    (true, false) => 8,
                    (false, true) => 16,
                    _ => 32,
                };
                let size = Size::Row { lanes };
                self.access(step, position, &[Shared], size, LINE_ALIGNMENT, writes)?;
            }
            "tex" | "tld4" if matches!(step.operands.get(1), Some(Operand::Address(it)) if it.len() > 2) =>
            {
                return Err(
                    "this sampler could be any; leave it out, so that the texture's own is used"
                        .into(),
                );
            }
            "tex" | "tld4" | "txq" => step.kind = Kind::Texture,
            "suld" | "sust" | "sured" if step.has("trap") => {
                return Err(
                    "a surface access with `cudaBoundaryModeTrap` would ruin the context; \
                            pass `cudaBoundaryModeClamp` or `cudaBoundaryModeZero`"
                        .into(),
                );
            }
            "suld" | "sust" | "sured" | "suq" => step.kind = Kind::Surface,
            _ => return Err(unknown(step)),
        }
        Ok(())
    }

    /// Turns the conversions that kernels compute with into sums, which they are on every GPU.
    fn conversion(&mut self, step: &mut Step<'a>) -> Lowered {
        let (is_back, space) = match step.modifiers[..] {
            ["to", space, "u64"] => (true, space_named(space)),
            [space, "u64"] => (false, space_named(space)),
            _ => (false, None),
        };
        let (Some(space), [_, source]) = (space, &step.operands[..]) else {
            return Err(unknown(step));
        };
        if !is_back && !self.code.converted.contains(&space) {
            self.code.converted.push(space);
        }
        if space == Global {
            step.opcode = "mov";
            step.modifiers = vec!["u64"];
        } else if space == Shared {
            let source = self.compute("mov", &["u64"], Type::B64, std::slice::from_ref(source));
            step.opcode = if is_back { "sub" } else { "add" };
            step.modifiers = vec!["s64"];
            step.operands.splice(1.., [source, self.window].map(Operand::register));
        }
        Ok(())
    }

    fn async_copy(&mut self, step: &mut Step<'a>) -> Lowered {
        match (step.modifiers.get(1).copied(), &step.operands[..]) {
            (Some("commit_group" | "wait_group" | "wait_all"), [] | [Operand::Literal(_)]) => {
                Ok(())
            }
            (Some("mbarrier"), _) => self.access(step, 0, &[Shared], Size::Bytes(8), 8, true),
            (
                Some("ca" | "cg"),
                [_, _, Operand::Literal(Literal::Integer(bytes @ (4 | 8 | 16))), rest @ ..],
            ) if rest.len() <= 1 => {
                let bytes = *bytes as u32;
                let mut read = rest.first().cloned();
                let [none, all] = [0, bytes.into()].map(Operand::integer);
                // A predicate says to ignore the source.
                let choices = match rest {
                    [ignores] if self.bits_of(ignores) == Some(1) => {
                        Some([none, all, ignores.clone()])
                    }
                    &[Operand::Not(copies)] => Some([all, none, Operand::register(copies)]),
                    _ => None,
                };
                if let Some(choices) = choices {
                    let count = self.compute("selp", &["u32"], Type::B32, &choices);
                    step.operands[3] = Operand::register(count);
                    read = Some(Operand::register(count));
                }
                self.access_in(step, 0, Target::In(Shared), Size::Bytes(bytes), bytes, true)?;
                let Some(read) = read else {
                    return self.access_in(
                        step,
                        1,
                        Target::In(Global),
                        Size::Bytes(bytes),
                        bytes,
                        false,
                    );
                };
                self.access_in(step, 1, Target::In(Global), Size::Bytes(0), bytes, false)?;
                self.access_in(step, 1, Target::In(Global), Size::UpTo(read, bytes), 1, false)
            }
            _ => Err(unknown(step)),
        }
    }

    /// Notes an access through the operand at `position`, in the one space that the step names.
    fn access(
        &mut self,
        step: &mut Step<'a>,
        position: usize,
        spaces: &'static [StateSpace],
        size: Size<'a>,
        alignment: u32,
        writes: bool,
    ) -> Lowered {
        let named: Vec<_> = step.modifiers.iter().filter_map(|it| space_named(it)).collect();
        let target = match named[..] {
            [] => Target::Generic(spaces),
            [space] if spaces.contains(&space) => Target::In(space),
            _ => return Err(unknown(step)),
        };
        self.access_in(step, position, target, size, alignment, writes)
    }

    fn access_in(
        &mut self,
        step: &mut Step<'a>,
        position: usize,
        mut target: Target,
        size: Size<'a>,
        alignment: u32,
        writes: bool,
    ) -> Lowered {
        let Some(Operand::Address(parts)) = step.operands.get(position) else {
            return Err(unknown(step));
        };
        let mut address = match parts[..] {
            [Operand::Register(..) | Operand::Symbol(..)] => parts[0].clone(),
            [Operand::Literal(Literal::Integer(_))] => {
                Operand::register(self.compute("mov", &["u64"], Type::B64, &parts.clone()))
            }
            _ => return Err(unknown(step)),
        };
        let home = match address {
            Operand::Symbol(symbol, _) => Some(self.code.symbols[symbol].space),
            _ => None,
        };
        let is_argument = home.map_or(!self.callers.is_empty(), |home| home == Local);
        if target == Target::In(Parameter) && is_argument {
            target = Target::In(Local);
            step.modifiers.retain(|it| space_named(it).is_none());
            step.modifiers.insert(0, "local");
        }
        match (target, &mut address) {
            (Target::In(space), Operand::Symbol(..)) if home == Some(space) => {}
            (Target::Generic(_), Operand::Symbol(..)) if home == Some(Global) => {}
            (_, Operand::Register(base, _)) => {
                match (target, self.code.registers[*base].bits()) {
                    // Shared addresses have 32 bits, and checks are cheaper in those.
                    (Target::In(Shared), 64) => {
                        let wide = [Operand::register(*base)];
                        *base = self.compute("cvt", &["u32", "u64"], Type::B32, &wide);
                    }
                    (Target::In(Shared | Local | Constant), 32) | (_, 64) => {}
                    _ => return Err(unknown(step)),
                }
                // A load that is skipped has its outputs cleared first.
                if step.outputs().contains(base) {
                    *base = self.copy(*base)?;
                }
            }
            _ => return Err(unknown(step)),
        }
        let outputs = step.outputs();
        let inputs = step.operands.iter_mut().skip(1).flat_map(|operand| match operand {
            Operand::Vector(parts) => &mut parts[..],
            single => std::slice::from_mut(single),
        });
        for operand in inputs {
            if let Operand::Register(input, _) = operand
                && outputs.contains(input)
            {
                *input = self.copy(*input)?;
            }
        }
        step.operands[position] = Operand::Address(vec![address.clone()]);
        step.accesses.push(Access { address, target, size, alignment, writes });
        Ok(())
    }
}

/// A thread that has ended counts as having arrived, but only where the whole block is expected.
fn barrier(step: &mut Step<'_>) -> Lowered {
    let words = step.modifiers.iter().copied().filter(|it| !matches!(*it, "cta" | "aligned"));
    step.kind = match (&words.collect::<Vec<_>>()[..], &step.operands[..]) {
        (["warp", "sync"], _) => Kind::Collective,
        (["sync"], [Operand::Literal(_)]) | (["red", ..], [_, Operand::Literal(_), _]) => {
            Kind::Barrier
        }
        (["sync" | "arrive" | "red", ..], _) => {
            return Err("a barrier with a count of threads, or a computed number, would wait for \
                        ever for a thread that has failed; use `__syncthreads` or `cuda::barrier`"
                .into());
        }
        _ => return Err(unknown(step)),
    };
    Ok(())
}
