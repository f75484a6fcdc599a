//! Calls: a function of the module is inlined, and `printf` and `assert` are understood.

use super::names::{Binding, Scopes};
use super::{Input, Lowered, Lowering, format};
use crate::guard::code::{Access, End, Kind, Operand, RegisterId, Size, Step, SymbolId, Target};
use crate::{Function, Instruction, MAX_NESTING, StateSpace, Type, demangle};

pub(super) fn is_print(instruction: &Instruction<'_>) -> bool {
    instruction.opcode == "call" && instruction.operands.contains(&crate::Operand::Name("vprintf"))
}

impl<'a> Lowering<'a> {
    pub(super) fn call(&mut self, operands: &[crate::Operand<'a>], scopes: &mut Scopes) -> Lowered {
        use crate::Operand::{List, Name};
        let (results, name, arguments): (&[_], _, &[_]) = match operands {
            [Name(name)] => (&[], *name, &[]),
            [Name(name), List(arguments)] => (&[], *name, arguments),
            [List(results), Name(name)] => (results, *name, &[]),
            [List(results), Name(name), List(arguments)] => (results, *name, arguments),
            _ => (&[], "", &[]),
        };
        let Some(&function) = self.module.functions.get(name) else {
            return Err("a call through a function pointer or of a virtual function could lead \
                        anywhere; use a template or a `switch`"
                .into());
        };
        let mut symbols = Vec::new();
        for operand in results.iter().chain(arguments) {
            match self.operand(operand, scopes)? {
                Operand::Symbol(id, 0) if self.code.symbols[id].space == StateSpace::Local => {
                    symbols.push(id);
                }
                _ => return Err("the arguments of a call must be `.param` variables".into()),
            }
        }
        match (name, &symbols[..]) {
            _ if function.body.is_some() && self.input == Input::Original => {
                self.inline(function, &symbols)
            }
            ("vprintf", &[result, format, arguments]) => self.print(result, format, arguments),
            ("__assertfail", [condition, ..]) => {
                let texts = self.literals_in(*condition);
                let text = |&id: &SymbolId| self.code.symbols[id].text.as_deref();
                self.end(End::Fail(match texts.first().and_then(text) {
                    Some(text) if texts.len() == 1 => {
                        format!("assertion `{}` failed", String::from_utf8_lossy(text))
                    }
                    _ => "an assertion failed".into(),
                }));
                Ok(())
            }
            ("malloc" | "free", _) => {
                Err("memory from `malloc` or `new` has no known bounds; pass a buffer".into())
            }
            _ => Err(format!(
                "it calls `{:.120}`, whose code is not there to be guarded; do without it",
                demangle(name)
            )),
        }
    }

    /// `symbols` are the caller's variables for the results and the arguments.
    fn inline(&mut self, function: &'a Function, symbols: &[SymbolId]) -> Lowered {
        let name = function.name.as_str();
        if self.callers.iter().any(|&(caller, _)| caller == name) {
            return Err(format!(
                "`{:.120}` is recursive, and could overflow the stack; write it as a loop",
                demangle(name)
            ));
        }
        if self.callers.len() == MAX_NESTING {
            return Err(format!("its calls nest deeper than the limit of {MAX_NESTING}"));
        }
        let formals: Vec<_> = function.results.iter().chain(&function.parameters).collect();
        if function.is_kernel || formals.len() != symbols.len() {
            return Err(format!("the call of `{:.120}` does not match it", demangle(name)));
        }
        let mut scopes = Scopes::new();
        for (formal, &symbol) in formals.into_iter().zip(symbols) {
            scopes.bind(&formal.name, Binding::Symbol(symbol))?;
        }
        let after = self.new_block();
        self.callers.push((name, self.origin));
        let inlined = self.body(function, scopes, Some(after));
        self.callers.pop();
        inlined?;
        self.fall_into(after);
        Ok(())
    }

    /// Follows string literals through registers, and 64-bit values into the arguments of calls.
    ///
    /// The literals are only a guess at what a register holds. A format is compared before its use.
    pub(super) fn note_arguments(&mut self, step: &Step<'a>) {
        let mut literals = Vec::new();
        for operand in step.operands.iter().skip(1) {
            match *operand {
                Operand::Symbol(id, 0) if self.code.symbols[id].text.is_some() => literals.push(id),
                Operand::Register(id, 0) => {
                    literals.extend(self.literals.get(&id).into_iter().flatten());
                }
                _ => {}
            }
        }
        let output = match (step.opcode, &step.operands[..], &step.accesses[..]) {
            ("mov" | "selp", [Operand::Register(output, _), ..], _) => *output,
            ("st", [_, value], [Access { address: Operand::Symbol(id, 0), .. }])
                if step.modifiers == ["local", "b64"] || step.modifiers == ["local", "u64"] =>
            {
                let copy = self.compute("mov", &["b64"], Type::B64, std::slice::from_ref(value));
                self.passed.insert(*id, copy);
                copy
            }
            _ => return,
        };
        if !literals.is_empty() {
            self.literals.entry(output).or_default().extend(literals);
        }
    }

    fn literals_in(&self, argument: SymbolId) -> Vec<SymbolId> {
        let literals = self.passed.get(&argument).and_then(|register| self.literals.get(register));
        literals.into_iter().flatten().copied().collect()
    }

    /// The compiler merges calls, so one may have several formats. Each gets a call of its own.
    fn print(&mut self, result: SymbolId, format: SymbolId, arguments: SymbolId) -> Lowered {
        let literals = self.literals_in(format);
        let (Some(&format), Some(&arguments), false) =
            (self.passed.get(&format), self.passed.get(&arguments), literals.is_empty())
        else {
            return Err("the format of `printf` must be a string literal".into());
        };
        let count = self.new_register(Type::B32);
        let after = self.new_block();
        for literal in literals {
            let other = self.new_block();
            let address = self.compute("mov", &["u64"], Type::B64, &[Operand::Symbol(literal, 0)]);
            let both = [format, address].map(Operand::register);
            let differs = self.compute("setp", &["ne", "u64"], Type::Pred, &both);
            self.branch_if((differs, false), other);
            self.print_with(count, literal, arguments)?;
            self.end_before(End::Jump(after), other);
        }
        self.end_before(End::Fail("the format of `printf` is not a string literal".into()), after);
        let address = Operand::Symbol(result, 0);
        let operands = vec![Operand::Address(vec![address.clone()]), Operand::register(count)];
        let target = Target::In(StateSpace::Local);
        let size = Size::Bytes(4);
        let accesses = vec![Access { address, target, size, alignment: 4, writes: true }];
        let modifiers = vec!["local", "b32"];
        self.push(Step { opcode: "st", modifiers, operands, accesses, ..Step::default() });
        Ok(())
    }

    fn print_with(&mut self, count: RegisterId, format: SymbolId, packed: RegisterId) -> Lowered {
        let text = self.code.symbols[format].text.as_deref().unwrap_or_default();
        let arguments = format::arguments(text).ok_or_else(|| {
            format!(
                "it is not certain what `printf` reads for {:?}; use plain conversions, without \
                 `*`, and `%llu` for `%zu`",
                String::from_utf8_lossy(text)
            )
        })?;
        let read = |address, target, bytes, alignment| Step {
            operands: vec![Operand::Address(vec![Operand::register(address)])],
            accesses: vec![Access {
                address: Operand::register(address),
                target,
                size: Size::Bytes(bytes),
                alignment,
                writes: false,
            }],
            ..Step::default()
        };
        // In local memory, no other thread can change a pointer after it is checked.
        let local = Target::Generic(&[StateSpace::Local]);
        if arguments.bytes > 0 {
            self.push(read(packed, local, arguments.bytes, arguments.alignment));
        }
        // The verifier cannot tell that the pointers are still those that were checked.
        let strings = if self.input == Input::Original { arguments.strings } else { Vec::new() };
        for offset in strings {
            let string = self.new_register(Type::B64);
            let address = Operand::Register(packed, offset.into());
            let mut load =
                Step { opcode: "ld", modifiers: vec!["u64"], ..read(packed, local, 8, 8) };
            load.operands =
                vec![Operand::register(string), Operand::Address(vec![address.clone()])];
            load.accesses[0].address = address;
            self.push(load);
            self.push(read(string, Target::Literal, 1, 1));
        }
        let operands =
            vec![Operand::register(count), Operand::Symbol(format, 0), Operand::register(packed)];
        self.push(Step { opcode: "call", operands, kind: Kind::Print, ..Step::default() });
        Ok(())
    }
}
