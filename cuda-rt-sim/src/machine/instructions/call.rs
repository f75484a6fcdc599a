//! `call` and `ret`.

use cuda_rt_sys::driver::{CUDA_ERROR_HARDWARE_STACK_ERROR, CUDA_ERROR_INVALID_PC};

use super::Op;
use super::builtin::Builtin;
use crate::isa::Type;
use crate::machine::Settings;
use crate::machine::address::{FramePart, MAX_SLOT_BYTES};
use crate::machine::decode::{Binding, Decoded, Decoder, MAX_REGISTERS, Modifiers, Refusal};
use crate::machine::module::Symbol;
use crate::machine::program::{Area, Function, Slots};
use crate::machine::run::{Executor, Flow, Frame, Path, Step, lanes};
use cuda_rt_ptx::Operand;
use cuda_rt_ptx::demangle;

/// How deep calls may nest.
const MAX_DEPTH: u32 = 1024;

#[derive(Clone, Copy, Debug)]
enum Callee {
    /// An index into the program's functions.
    Function(usize),
    /// Whichever the input points to.
    Pointer,
    Builtin(Builtin),
}

/// Arguments and results are parameters in the caller's frame.
#[derive(Debug)]
pub(in crate::machine) struct Call {
    callee: Callee,
    pub(super) arguments: Vec<Area>,
    pub(super) results: Vec<Area>,
}

impl Decoder<'_> {
    pub(super) fn call(
        &mut self,
        mut modifiers: Modifiers<'_>,
        operands: &[Operand<'_>],
    ) -> Decoded {
        modifiers.ignore(&["uni"]);
        modifiers.finish()?;
        let (results, rest) = self.parameter_list(operands)?;
        let [target @ Operand::Name(name), rest @ ..] = rest else {
            return Err(Refusal::UnknownForm);
        };
        let (arguments, _prototype) = self.parameter_list(rest)?;
        let mut inputs = Vec::new();
        let callee = match (self.lookup(name)?, self.module.symbols.get(*name)) {
            (Binding::Fixed(..), Some(&Symbol::Function(index))) => {
                let function = &self.module.functions[index];
                if function.body.is_some() && !function.is_kernel {
                    Callee::Function(self.require(index))
                } else {
                    // The driver's and the device runtime's functions have the names of C.
                    let missing = || match name.starts_with("_Z") {
                        true => Refusal::Invalid(format!(
                            "`{}` is declared but not defined; define it, or link the file that does",
                            demangle(name)
                        )),
                        false => Refusal::Lacks(format!("the function `{name}`")),
                    };
                    Callee::Builtin(Builtin::named(name, arguments.len()).ok_or_else(missing)?)
                }
            }
            _ => {
                self.calls_pointers = true;
                inputs.push(self.input(target, Type::U64)?);
                Callee::Pointer
            }
        };
        self.program.makes_calls = true;
        self.emit(Op::Call(Box::new(Call { callee, arguments, results })), &[], &inputs)
    }

    /// The list that `operands` may start with, and what follows it.
    fn parameter_list<'o, 't>(
        &mut self,
        operands: &'o [Operand<'t>],
    ) -> Decoded<(Vec<Area>, &'o [Operand<'t>])> {
        let [Operand::List(list), rest @ ..] = operands else { return Ok((Vec::new(), operands)) };
        let area = |operand: &Operand<'_>| {
            if let Operand::Name(name) = operand
                && let Binding::Frame(FramePart::Parameters, area) = self.lookup(name)?
            {
                return Ok(area);
            }
            Err(Refusal::Lacks("an argument that is not in `.param` space".into()))
        };
        Ok((list.iter().map(area).collect::<Decoded<_>>()?, rest))
    }
}

/// The least stack that a GPU needs for the calls from the first to `callee` on, if it is called
/// again. The driver makes room for calls that do not recur, whatever the limit.
fn recursion_bytes(frames: &[Frame], callee: usize, functions: &[Function]) -> usize {
    const RETURN_ADDRESS_BYTES: usize = 8;
    let Some(first) = frames.iter().position(|frame| frame.function == callee) else { return 0 };
    let calls = frames[first..].iter().map(|frame| frame.function).chain([callee]);
    calls.map(|function| functions[function].variable_bytes + RETURN_ADDRESS_BYTES).sum()
}

impl Executor<'_> {
    pub(super) fn call(&mut self, call: &Call, slots: Slots<'_>) -> Step<Flow> {
        let mut paths = Vec::new();
        for lane in lanes(self.active) {
            let function = match call.callee {
                Callee::Function(index) => index,
                Callee::Pointer => self.pointee(lane, self.read(slots.inputs[0])[lane])?,
                Callee::Builtin(builtin) => {
                    self.builtin(builtin, call, lane)?;
                    continue;
                }
            };
            self.enter(function, call, lane)?.join(&mut paths);
        }
        let flow = if paths.is_empty() { Flow::Next } else { Flow::Leave };
        paths.into_iter().try_for_each(|path| self.transfer(path))?;
        Ok(flow)
    }

    fn pointee(&self, lane: usize, pointer: u64) -> Step<usize> {
        let found = self.run.program.pointers.get(&pointer).filter(|&&index| index != 0);
        found.copied().ok_or_else(|| {
            let problem = format!("a call through {pointer:#x}, which is not a function");
            let advice = "A function pointer must come from device code in the same module.";
            self.fault(lane, CUDA_ERROR_INVALID_PC, &problem, advice)
        })
    }

    fn enter(&mut self, function: usize, call: &Call, lane: usize) -> Step<Path> {
        let functions = &self.run.program.functions;
        let caller = self.path;
        let callee = &functions[function];
        let stack = &mut self.warp.stacks[lane];
        let base = caller.base + functions[stack.frames[caller.depth as usize].function].registers;
        let depth = caller.depth + 1;
        let bytes = stack.bytes() + callee.variable_bytes + callee.parameter_bytes;
        if depth > MAX_DEPTH || bytes > MAX_SLOT_BYTES || base + callee.registers > MAX_REGISTERS {
            let problem = format!("stack overflow: {depth} nested calls need {bytes} bytes");
            let advice = format!(
                "Does the recursion end? A thread may have {MAX_DEPTH} calls, {MAX_SLOT_BYTES} \
                 bytes of local memory and {MAX_REGISTERS} registers."
            );
            return Err(self.fault(lane, CUDA_ERROR_HARDWARE_STACK_ERROR, &problem, &advice));
        }
        let Settings { strict, stack_bytes: limit, .. } = self.run.launch.settings;
        let needed = recursion_bytes(&stack.frames, function, functions);
        if needed > limit {
            let problem = format!(
                "stack overflow: {depth} nested calls need at least {needed} bytes, and the limit is {limit}"
            );
            let advice = "Does the recursion end? If so, raise `Limit::StackSize`.";
            return Err(self.fault(lane, CUDA_ERROR_HARDWARE_STACK_ERROR, &problem, advice));
        }
        let frame = Frame { function, call: caller.pc, caller_base: caller.base };
        stack.push(frame, callee, strict);
        stack.pass((caller.depth, &call.arguments), (depth, &callee.parameters));
        self.warp.reserve(base + callee.registers, strict);
        let path = Path { pc: callee.entry, lanes: 1 << lane, base, depth };
        if strict {
            self.warp.unset(path, callee.registers);
        }
        Ok(path)
    }

    pub(super) fn ret(&mut self) -> Step<Flow> {
        let program = self.run.program;
        let depth = self.path.depth;
        if depth == 0 {
            return self.exit();
        }
        for lane in lanes(self.active) {
            let stack = &mut self.warp.stacks[lane];
            let frame = stack.frames[depth as usize];
            if let Op::Call(call) = &program.instructions[frame.call as usize].op {
                let results = &program.functions[frame.function].results;
                stack.pass((depth, results), (depth - 1, &call.results));
            }
            stack.truncate(depth as usize, self.run.launch.settings.strict);
            let caller =
                Path { pc: frame.call, lanes: 0, base: frame.caller_base, depth: depth - 1 };
            caller.next(1 << lane).join(&mut self.warp.ready);
        }
        Ok(Flow::Leave)
    }
}
