//! Finds what each name stands for.

use std::collections::HashMap;

use super::{Input, Lowered, Lowering};
use crate::guard::code::{BlockId, Operand, Register, RegisterId, Step, Symbol, SymbolId};
use crate::guard::contract::SLICE_BYTES;
use crate::guard::print::{ADDED_PARAMETER, SCRATCH};
use crate::guard::{Contract, Parameter};
use crate::{Function, StateSpace, Statement, StatementKind, Type, Variable};

/// How the names of PTX's special registers start.
const SPECIAL_REGISTERS: &str = "tid. ntid. ctaid. nctaid. laneid warpid nwarpid smid nsmid gridid \
    lanemask_ clock globaltimer envreg pm total_smem_size aggr_smem_size dynamic_smem_size \
    reserved_smem_offset_ cluster nclusterid is_explicit_cluster current_graph_exec";

#[derive(Clone)]
pub(super) enum Binding {
    Register(RegisterId),
    /// `%r<n>`, whose members get their registers when they are first used.
    Family(Register, u32),
    Symbol(SymbolId),
    /// A number that is passed to a function or returned by it, which is kept in a register.
    Argument(RegisterId),
    Label(BlockId),
    Targets(Vec<BlockId>),
}

/// The names of one function, outermost scope first.
pub(super) struct Scopes(Vec<HashMap<String, Binding>>);

impl Scopes {
    pub(super) fn new() -> Self {
        Self(vec![HashMap::new()])
    }

    pub(super) fn open(&mut self) {
        self.0.push(HashMap::new());
    }

    pub(super) fn close(&mut self) {
        self.0.pop();
    }

    pub(super) fn bind(&mut self, name: &str, binding: Binding) -> Lowered {
        let innermost = self.0.len() - 1;
        match self.0[innermost].insert(name.into(), binding) {
            Some(_) => Err(format!("`{name:.80}` is declared twice")),
            None => Ok(()),
        }
    }

    fn find(&self, name: &str) -> Option<&Binding> {
        self.0.iter().rev().find_map(|scope| scope.get(name))
    }

    pub(super) fn label(&self, name: &str) -> Lowered<BlockId> {
        match self.find(name) {
            Some(&Binding::Label(block)) => Ok(block),
            _ => Err(format!("`{name:.80}` is not a label")),
        }
    }

    pub(super) fn targets(&self, name: &str) -> Lowered<Vec<BlockId>> {
        match self.find(name) {
            Some(Binding::Targets(targets)) => Ok(targets.clone()),
            _ => Err(format!("`{name:.80}` is not a list of labels")),
        }
    }
}

/// The labels of each scope, in the order in which the scopes open.
pub(super) fn labels_of_scopes<'a>(statements: &[Statement<'a>]) -> Vec<Vec<&'a str>> {
    let mut labels: Vec<Vec<&str>> = Vec::new();
    let mut open = Vec::new();
    for statement in statements {
        match statement.kind {
            StatementKind::OpenScope => {
                open.push(labels.len());
                labels.push(Vec::new());
            }
            StatementKind::CloseScope => drop(open.pop()),
            StatementKind::Label(name) => labels[open[open.len() - 1]].push(name),
            _ => {}
        }
    }
    labels
}

/// The key of a family in its scope, which no name can be.
fn family_key(stem: &str) -> String {
    format!("{stem}<>")
}

/// What a string literal says. NVRTC gives those these names, and nothing may write to them.
fn literal_text(variable: &Variable) -> Option<Vec<u8>> {
    let is_literal = ["$str", "__unnamed_"].iter().any(|it| variable.name.starts_with(it));
    let ends_in_nul = variable.initial.len() < variable.size || variable.initial.last() == Some(&0);
    let is_plain = variable.space == StateSpace::Global && variable.relocations.is_empty();
    let text = variable.initial.iter().copied().take_while(|&byte| byte != 0);
    (is_literal && ends_in_nul && is_plain && !variable.external).then(|| text.collect())
}

fn symbol(variable: &Variable) -> Symbol {
    Symbol {
        name: variable.name.clone(),
        original: variable.name.clone(),
        space: variable.space,
        size: variable.size,
        alignment: variable.alignment,
        is_dynamic: variable.space == StateSpace::Shared && variable.external,
        is_in_body: false,
        text: literal_text(variable),
    }
}

impl<'a> Lowering<'a> {
    /// Gives the kernel's parameters their symbols, and the scope that has their names.
    pub(super) fn parameters(&mut self, kernel: &Function, contract: &Contract) -> Lowered<Scopes> {
        let expected = contract.parameters.len() + usize::from(self.input == Input::Guarded);
        if kernel.parameters.len() != expected {
            return Err(format!("it has {} parameters, not {expected}", kernel.parameters.len()));
        }
        let mut scopes = Scopes::new();
        for (position, (variable, parameter)) in
            kernel.parameters.iter().zip(&contract.parameters).enumerate()
        {
            let (size, alignment) = match (parameter, variable.size) {
                _ if variable.space != StateSpace::Parameter => {
                    return Err(format!("its parameter {} is not a `.param`", position + 1));
                }
                (Parameter::Value, size) => (size, variable.alignment),
                (Parameter::Slice { .. }, size @ (8 | SLICE_BYTES..)) => (size.max(SLICE_BYTES), 8),
                (_, 8) => (8, variable.alignment),
                (_, size) => {
                    return Err(format!("its parameter {} has {size} bytes", position + 1));
                }
            };
            let name = format!("{}_param_{position}", contract.guarded_symbol);
            self.code.symbols.push(Symbol { name, size, alignment, ..symbol(variable) });
            scopes.bind(&variable.name, Binding::Symbol(position))?;
        }
        self.code.symbols.push(Symbol {
            name: ADDED_PARAMETER.into(),
            original: String::new(),
            space: StateSpace::Parameter,
            size: 8 * contract.added_words(),
            alignment: 8,
            is_dynamic: false,
            is_in_body: false,
            text: None,
        });
        if self.input == Input::Guarded {
            scopes.bind(ADDED_PARAMETER, Binding::Symbol(contract.parameters.len()))?;
        }
        Ok(scopes)
    }

    /// Takes a declaration in a function's body. Structs that are passed become local variables.
    pub(super) fn declare(&mut self, variable: &Variable, scopes: &mut Scopes) -> Lowered {
        let Variable { name, space, .. } = variable;
        let is_scratch = self.input == Input::Guarded && name.starts_with(SCRATCH);
        let register = Register { ty: variable.ty, is_scratch };
        match (space, variable.family) {
            (StateSpace::Register, _) if variable.size > register.bits().div_ceil(8) as usize => {
                Err(format!("`{name:.80}` is a vector register; declare one for each element"))
            }
            (StateSpace::Register, Some(count)) => {
                scopes.bind(&family_key(name), Binding::Family(register, count))
            }
            (StateSpace::Register, None) => {
                self.code.registers.push(register);
                scopes.bind(name, Binding::Register(self.code.registers.len() - 1))
            }
            (StateSpace::Parameter, None)
                if matches!((register.bits(), variable.size), (32, 4) | (64, 8)) =>
            {
                let argument =
                    self.new_register(if variable.size == 4 { Type::B32 } else { Type::B64 });
                scopes.bind(name, Binding::Argument(argument))
            }
            (StateSpace::Shared | StateSpace::Local | StateSpace::Parameter, None) => {
                // Nothing is recursive, so all calls of a function can have the same variables.
                let next = self.code.symbols.len();
                let id =
                    *self.declared.entry((Some(variable.span.start), name.clone())).or_insert(next);
                if id == next {
                    // Tools show a C++ name, so it is kept unless that would hide another.
                    let is_free = name.starts_with("_ZZ")
                        && !self.module.variables.contains_key(name.as_str())
                        && self.code.symbols.iter().all(|it| it.name != *name);
                    self.code.symbols.push(Symbol {
                        name: if is_free { name.clone() } else { format!("$cuda_rt_v{id}") },
                        space: if *space == StateSpace::Shared {
                            *space
                        } else {
                            StateSpace::Local
                        },
                        is_in_body: true,
                        // Kernels often read a tile in vectors without asking for their alignment.
                        alignment: variable
                            .alignment
                            .max(1 << (variable.size | 16).trailing_zeros()),
                        ..symbol(variable)
                    });
                }
                scopes.bind(name, Binding::Symbol(id))
            }
            _ => Err(format!("`{name:.80}` is declared in a function; move it to file scope")),
        }
    }

    /// The symbol of a variable at file scope. Those that its initial value points to get one too.
    fn module_symbol(&mut self, name: &str) -> Option<SymbolId> {
        let key = |variable: &Variable| (None, variable.name.clone());
        let wanted = *self.module.variables.get(name)?;
        let mut pending = vec![wanted];
        while let Some(variable) = pending.pop() {
            let next = self.code.symbols.len();
            if *self.declared.entry(key(variable)).or_insert(next) == next {
                self.code.symbols.push(symbol(variable));
                let targets = variable.relocations.iter().map(|it| it.symbol.as_str());
                pending.extend(targets.filter_map(|target| self.module.variables.get(target)));
                if !variable.relocations.is_empty() {
                    self.code.converted.push(StateSpace::Constant);
                }
            }
        }
        Some(self.declared[&key(wanted)])
    }

    fn binding(&mut self, name: &str, scopes: &mut Scopes) -> Option<Binding> {
        let digits = name.trim_end_matches(|it: char| it.is_ascii_digit()).len()..name.len();
        for scope in scopes.0.iter_mut().rev() {
            if let Some(binding) = scope.get(name) {
                return Some(binding.clone());
            }
            for (stem, number) in digits.clone().map(|split| name.split_at(split)) {
                if let Some(&Binding::Family(register, count)) = scope.get(&family_key(stem))
                    && number.parse().is_ok_and(|number: u32| number < count)
                {
                    self.code.registers.push(register);
                    let binding = Binding::Register(self.code.registers.len() - 1);
                    scope.insert(name.into(), binding.clone());
                    return Some(binding);
                }
            }
        }
        self.module_symbol(name).map(Binding::Symbol)
    }

    /// What a call passes, by its name.
    pub(super) fn argument(&mut self, name: &str, scopes: &mut Scopes) -> Lowered<Binding> {
        let is_argument = |binding: &Binding| match *binding {
            Binding::Symbol(id) => self.code.symbols[id].space == StateSpace::Local,
            _ => matches!(binding, Binding::Argument(_)),
        };
        let found = scopes.find(name).filter(|it| is_argument(it)).cloned();
        found.ok_or_else(|| format!("`{name:.80}` is not a `.param` variable"))
    }

    pub(super) fn register_of(
        &mut self,
        name: &str,
        bits: u32,
        scopes: &mut Scopes,
    ) -> Lowered<RegisterId> {
        match self.binding(name, scopes) {
            Some(Binding::Register(id)) if self.code.registers[id].bits() == bits => Ok(id),
            _ => Err(format!("`{name:.80}` is not a register of {bits} bits")),
        }
    }

    pub(super) fn operand(
        &mut self,
        operand: &crate::Operand<'a>,
        scopes: &mut Scopes,
    ) -> Lowered<Operand<'a>> {
        use crate::Operand as Parsed;
        let mut each = |parts: &[Parsed<'a>]| -> Lowered<Vec<_>> {
            parts.iter().map(|part| self.operand(part, scopes)).collect()
        };
        match *operand {
            Parsed::Literal(literal) => Ok(Operand::Literal(literal)),
            Parsed::Pair(ref parts) => each(&parts[..]).map(Operand::Pair),
            Parsed::Vector(ref parts) => each(parts).map(Operand::Vector),
            Parsed::Address(ref parts) => each(parts).map(Operand::Address),
            Parsed::List(_) => Err("only a call has a list of operands".into()),
            Parsed::Not(name) => self.register_of(name, 1, scopes).map(Operand::Not),
            Parsed::Name(name) => self.named(name, 0, scopes),
            Parsed::Offset(name, offset) => self.named(name, offset, scopes),
        }
    }

    fn named(&mut self, name: &'a str, offset: i64, scopes: &mut Scopes) -> Lowered<Operand<'a>> {
        // The assembler's offsets are 32 bits wide, and it does not say what it makes of more.
        if i32::try_from(offset).is_err() {
            return Err(format!("the offset {offset} does not fit in 32 bits"));
        }
        match self.binding(name, scopes) {
            Some(Binding::Register(register)) => Ok(Operand::Register(register, offset)),
            Some(Binding::Symbol(symbol)) => Ok(Operand::Symbol(symbol, offset)),
            None if offset == 0 && self.is_word(name) => Ok(Operand::Word(name)),
            _ => Err(format!("`{name:.80}` is not a register or a variable")),
        }
    }

    fn is_word(&self, name: &str) -> bool {
        let is_special = name.strip_prefix('%').is_some_and(|rest| {
            SPECIAL_REGISTERS.split_whitespace().any(|start| rest.starts_with(start))
        });
        is_special || name == "_" || self.module.functions.contains_key(name)
    }

    /// The width of an operand that is a register.
    pub(super) fn bits_of(&self, operand: &Operand<'_>) -> Option<u32> {
        match *operand {
            Operand::Register(register, _) => Some(self.code.registers[register].bits()),
            _ => None,
        }
    }

    /// A new register with the same type and value.
    pub(super) fn copy(&mut self, register: RegisterId) -> Lowered<RegisterId> {
        let original = self.code.registers[register];
        let name = match original.bits() {
            16 => "b16",
            32 => "b32",
            64 => "b64",
            128 => "b128",
            bits => return Err(format!("it both reads and writes a register of {bits} bits")),
        };
        self.code.registers.push(Register { is_scratch: false, ..original });
        let copy = self.code.registers.len() - 1;
        let operands = [copy, register].map(Operand::register).into();
        self.push(Step { opcode: "mov", modifiers: vec![name], operands, ..Step::default() });
        Ok(copy)
    }
}
