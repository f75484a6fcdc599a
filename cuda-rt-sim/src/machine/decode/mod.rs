//! Turns a kernel, and the functions that it may call, into a [`Program`].

mod arrays;
mod intent;
mod modifiers;
mod names;
mod operands;
mod ranks;
mod registers;

use std::collections::HashMap;

use cuda_rt_sys::driver::{CUDA_ERROR_INVALID_PTX, CUDA_ERROR_NOT_SUPPORTED};

pub(super) use modifiers::Modifiers;
pub(super) use names::Binding;
use names::Names;
pub(super) use operands::Addressing;
pub(super) use registers::MAX_REGISTERS;

use super::address::{MAX_SLOT_BYTES, array_mark, function_address};
use super::instructions::Op;
use super::kernel::Parameter;
use super::program::{Area, Function, Guard, Instruction, Program, Slot};
use super::{Failure, Module};
use crate::isa::Type;
use cuda_rt_ptx::Tracker;
use cuda_rt_ptx::{self as ptx, Operand, Statement, StatementKind};

/// Why an instruction cannot be decoded.
pub(super) enum Refusal {
    /// Its opcode, modifiers or operands are of no form that the simulator has.
    UnknownForm,
    /// It needs this, which the simulator lacks.
    Lacks(String),
    /// It needs a GPU of this compute capability.
    TooNew(u32),
    /// It is not valid PTX, for this reason.
    Invalid(String),
}

pub(super) type Decoded<T = ()> = Result<T, Refusal>;

/// Decodes the kernel with index `kernel` in `module`.
pub(super) fn link(module: &Module, kernel: usize, parameters: &[Parameter]) -> Program {
    let mut decoder = Decoder {
        module,
        program: Program { files: module.files.clone(), ..Program::default() },
        queue: Vec::new(),
        constants: HashMap::new(),
        shared_slots: HashMap::new(),
        calls_pointers: false,
        names: Names::default(),
        arrays: Vec::new(),
        source: Tracker::default(),
        guard: None,
    };
    decoder.require(kernel);
    decoder.drain(parameters);
    if decoder.calls_pointers {
        // A pointer may lead to any function, but those count against the kernel only if called.
        let refusal = decoder.program.refusal.take();
        let shared_bytes = decoder.program.static_shared_bytes;
        for (index, function) in module.functions.iter().enumerate() {
            if !function.is_kernel && function.body.is_some() {
                decoder.require(index);
            }
        }
        decoder.drain(parameters);
        decoder.program.refusal = refusal;
        decoder.program.static_shared_bytes = shared_bytes;
    }
    decoder.program
}

pub(super) struct Decoder<'a> {
    pub(super) module: &'a Module,
    pub(super) program: Program,
    /// The module's index for each of the program's functions, decoded or not.
    queue: Vec<usize>,
    constants: HashMap<u64, Slot>,
    /// The address of each of the module's shared variables that is in use.
    shared_slots: HashMap<usize, Binding>,
    pub(super) calls_pointers: bool,
    pub(super) names: Names,
    /// The local arrays of the current function.
    arrays: Vec<Area>,
    source: Tracker,
    guard: Option<Guard>,
}

impl Decoder<'_> {
    /// Gives one of the module's functions a place in the program.
    pub(super) fn require(&mut self, index: usize) -> usize {
        *self.program.pointers.entry(function_address(index)).or_insert_with(|| {
            self.queue.push(index);
            self.queue.len() - 1
        })
    }

    fn drain(&mut self, kernel_parameters: &[Parameter]) {
        while let Some(&index) = self.queue.get(self.program.functions.len()) {
            let function = self.function(&self.module.functions[index], kernel_parameters);
            self.program.functions.push(function);
        }
    }

    fn function(&mut self, source: &ptx::Function, kernel_parameters: &[Parameter]) -> Function {
        let entry = self.program.instructions.len();
        self.names = Names::new(source.is_kernel);
        self.source = Tracker::default();
        let (parameters, results) = self.names.declare_signature(source, kernel_parameters);
        match source.body.map(|start| ptx::parse_body(&self.module.text, start)) {
            Some(Ok(statements)) => self.body(&statements),
            Some(Err(error)) => self.refuse(CUDA_ERROR_INVALID_PTX, error.to_string()),
            None => self.refuse(CUDA_ERROR_INVALID_PTX, format!("`{}` has no body", source.name)),
        }
        self.emit_unguarded(Op::Return, &[], &[]);
        for instruction in &mut self.program.instructions[entry..] {
            for target in instruction.op.targets_mut() {
                *target = self.names.label_positions[*target as usize];
            }
        }
        intent::mark(&mut self.program, entry);
        ranks::assign(&mut self.program.instructions, entry);
        let registers = registers::allocate(&mut self.program, entry, &self.names.widths);
        let [variable_bytes, parameter_bytes] = self.names.frame_bytes;
        if registers > MAX_REGISTERS || variable_bytes + parameter_bytes > MAX_SLOT_BYTES {
            let report = format!(
                "`{}` needs {registers} registers and {} bytes of local memory; the limits are \
                 {MAX_REGISTERS} and {MAX_SLOT_BYTES}",
                source.name,
                variable_bytes + parameter_bytes,
            );
            self.refuse(CUDA_ERROR_NOT_SUPPORTED, report);
        }
        let entry = entry as u32;
        let arrays = std::mem::take(&mut self.arrays);
        Function { entry, registers, variable_bytes, arrays, parameter_bytes, parameters, results }
    }

    fn body(&mut self, statements: &[Statement<'_>]) {
        self.arrays = arrays::find(statements);
        let mut labels = names::labels_by_scope(statements).into_iter();
        for statement in statements {
            let position = self.program.instructions.len() as u32;
            match &statement.kind {
                StatementKind::OpenScope => {
                    self.names.open_scope(&labels.next().unwrap_or_default(), position)
                }
                StatementKind::CloseScope => self.names.close_scope(),
                StatementKind::Label(name) => self.names.place_label(name, position),
                StatementKind::Targets(name, labels) => self.names.declare_targets(name, labels),
                StatementKind::Declaration(variable) => self.declare(variable),
                StatementKind::Source(point, caller) => {
                    self.source.visit(*point, *caller, &self.module.files);
                }
                StatementKind::Directive(_) => {}
                StatementKind::Instruction(instruction) => {
                    self.source.current.ptx_line = instruction.line;
                    if let Err(refusal) = self.guarded(instruction) {
                        self.refuse_instruction(instruction, refusal);
                    }
                }
            }
        }
    }

    fn guarded(&mut self, instruction: &ptx::Instruction<'_>) -> Decoded {
        self.guard = None;
        if let Some((name, negated)) = instruction.guard {
            let predicate = self.input(&Operand::Name(name), Type::Pred)?;
            self.guard = Some(Guard { predicate, negated });
        }
        if let Some(start) = arrays::start_of(instruction)
            && let Ok(index) = self.arrays.binary_search_by_key(&start, |array| array.start)
        {
            let offset = start as i64 + array_mark(index);
            return self.offset(offset, Type::U64, &instruction.operands[..2]);
        }
        let modifiers = Modifiers::new(&instruction.modifiers)?;
        self.instruction(instruction.opcode, modifiers, &instruction.operands)
    }

    fn refuse_instruction(&mut self, instruction: &ptx::Instruction<'_>, refusal: Refusal) {
        let name = [&[instruction.opcode], &instruction.modifiers[..]].concat().join(".");
        let place = self.source.current.describe(&self.module.files);
        let remedy = "Run this kernel on a GPU.";
        let (code, problem) = match refusal {
            Refusal::UnknownForm => (CUDA_ERROR_NOT_SUPPORTED, format!("is unsupported. {remedy}")),
            Refusal::Lacks(what) => {
                (CUDA_ERROR_NOT_SUPPORTED, format!("needs {what}, which is unsupported. {remedy}"))
            }
            Refusal::TooNew(needed) => {
                let problem = format!(
                    "needs sm_{needed}, and this code is for sm_{}. Choose a newer GPU with the \
                     simulator's `architecture`, or with CUDA_RT_SIM_ARCH.",
                    self.module.capability
                );
                (CUDA_ERROR_NOT_SUPPORTED, problem)
            }
            Refusal::Invalid(reason) => (CUDA_ERROR_INVALID_PTX, format!("is invalid: {reason}")),
        };
        self.refuse(code, format!("the instruction `{name:.200}` at {place} {problem}"));
    }

    fn refuse(&mut self, code: u32, report: String) {
        let fault = Failure { code, report };
        self.program.refusal.get_or_insert_with(|| fault.clone());
        self.emit_unguarded(Op::Refused(Box::new(fault)), &[], &[]);
    }

    /// Appends an instruction, under the guard of the one being decoded.
    pub(super) fn emit(&mut self, op: Op, outputs: &[Slot], inputs: &[Slot]) -> Decoded {
        self.push(op, false, outputs, inputs);
        Ok(())
    }

    /// Appends an instruction that prepares an operand.
    pub(super) fn emit_unguarded(&mut self, op: Op, outputs: &[Slot], inputs: &[Slot]) {
        self.push(op, true, outputs, inputs);
    }

    fn push(&mut self, op: Op, is_helper: bool, outputs: &[Slot], inputs: &[Slot]) {
        let program = &mut self.program;
        program.instructions.push(Instruction {
            op,
            guard: self.guard.filter(|_| !is_helper),
            is_helper,
            rank: 0,
            first_slot: program.slots.len() as u32,
            outputs: outputs.len() as u8,
            inputs: inputs.len() as u8,
        });
        program.slots.extend(outputs.iter().chain(inputs));
        program.origins.push(self.source.current);
    }
}
