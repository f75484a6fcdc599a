//! Calls: a function of the module is inlined, and `printf` and `assert` are understood.

use super::names::{Binding, Scopes};
use super::{Input, Lowered, Lowering, format};
use crate::guard::code::{Access, End, Kind, Operand, RegisterId, Size, Step, SymbolId, Target};
use crate::{Function, Instruction, MAX_NESTING, StateSpace, Type, demangle};

const MISTYPED: &str = "an argument of a call does not have its declared type";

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
        let mut passed = Vec::new();
        for operand in results.iter().chain(arguments) {
            passed.push(match operand {
                Name(name) => self.argument(name, scopes)?,
                _ => return Err("the arguments of a call must be `.param` variables".into()),
            });
        }
        use Binding::Argument;
        match (name, &passed[..]) {
            _ if function.body.is_some() && self.input == Input::Original => {
                self.inline(function, passed)
            }
            ("vprintf", &[Argument(count), Argument(format), Argument(packed)])
                if [count, format, packed].map(|it| self.code.registers[it].bits())
                    == [32, 64, 64] =>
            {
                self.print(count, format, packed)
            }
            ("__assertfail", &[Argument(condition), ..]) => {
                let texts = self.literals_in(condition);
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

    /// `passed` are the caller's variables for the results and the arguments.
    fn inline(&mut self, function: &'a Function, passed: Vec<Binding>) -> Lowered {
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
        if function.is_kernel || formals.len() != passed.len() {
            return Err(format!("the call of `{:.120}` does not match it", demangle(name)));
        }
        let mut scopes = Scopes::new();
        for (formal, binding) in formals.into_iter().zip(passed) {
            scopes.bind(&formal.name, binding)?;
        }
        let after = self.new_block();
        self.callers.push((name, self.origin));
        let inlined = self.body(function, scopes, Some(after));
        self.callers.pop();
        inlined?;
        self.fall_into(after);
        Ok(())
    }

    /// The moves that a load or a store of an argument of a call is, if that lives in a register.
    pub(super) fn moves_of_argument(
        &mut self,
        instruction: &Instruction<'a>,
        scopes: &mut Scopes,
    ) -> Lowered<Option<Vec<Step<'a>>>> {
        use crate::Operand::{Address, Name, Offset};
        let (address, value, ty) =
            match (instruction.opcode, &instruction.operands[..], &instruction.modifiers[..]) {
                ("ld", [value, Address(address)], [_, ty] | [_, "v2" | "v4", ty])
                | ("st", [Address(address), value], [_, ty]) => (address, value, *ty),
                _ => return Ok(None),
            };
        let (name, offset) = match address[..] {
            [Name(name)] => (name, 0),
            [Offset(name, offset)] if offset == 0 || instruction.opcode == "ld" => (name, offset),
            _ => return Ok(None),
        };
        let Ok(Binding::Argument(argument)) = self.argument(name, scopes) else { return Ok(None) };
        let outputs = match self.operand(value, scopes)? {
            value if instruction.opcode == "st" => {
                return Ok(Some(vec![self.transfer(Operand::register(argument), value, ty)?]));
            }
            Operand::Vector(parts) => parts,
            single => vec![single],
        };
        // The compiler loads only the bytes that a function uses.
        let bits = Type::parse(ty).ok_or(MISTYPED)?.bits();
        let moves = (0..).zip(outputs).map(|(position, output)| {
            let start = offset.saturating_mul(8).saturating_add(position * i64::from(bits));
            let part = self.part_of(argument, start, bits)?;
            self.transfer(output, Operand::register(part), ty)
        });
        moves.collect::<Lowered<_>>().map(Some)
    }

    /// A register whose low `bits` are those of `argument` from `start` on.
    fn part_of(&mut self, argument: RegisterId, start: i64, bits: u32) -> Lowered<RegisterId> {
        let whole = self.code.registers[argument].bits();
        if !(0..=i64::from(whole) - i64::from(bits)).contains(&start) {
            return Err(MISTYPED.into());
        }
        let mut part = argument;
        if start > 0 {
            let (name, ty) = if whole == 64 { ("u64", Type::B64) } else { ("u32", Type::B32) };
            let inputs = [Operand::register(part), Operand::integer(start)];
            part = self.compute("shr", &[name], ty, &inputs);
        }
        // Only `mov` can give a float its bits, and that wants a register of the same width.
        if (whole, bits) == (64, 32) {
            part = self.compute("cvt", &["u32", "u64"], Type::B32, &[Operand::register(part)]);
        }
        Ok(part)
    }

    /// Moves a value of the type `ty`, between registers that may be wider than that.
    fn transfer(&self, to: Operand<'a>, from: Operand<'a>, ty: &'a str) -> Lowered<Step<'a>> {
        let operands = vec![to, from];
        let bits = Type::parse(ty).map(Type::bits);
        if operands.iter().all(|it| self.bits_of(it).is_none_or(|own| Some(own) == bits)) {
            return Ok(Step { opcode: "mov", modifiers: vec![ty], operands, ..Step::default() });
        }
        let integer = |bits| {
            let signed = ty.starts_with('s');
            let names =
                if signed { ["s8", "s16", "s32", "s64"] } else { ["u8", "u16", "u32", "u64"] };
            names.into_iter().find(|name| Type::parse(name).map(Type::bits) == bits)
        };
        let modifiers =
            [self.bits_of(&operands[0]), bits].map(integer).into_iter().collect::<Option<_>>();
        let modifiers = modifiers.ok_or(MISTYPED)?;
        Ok(Step { opcode: "cvt", modifiers, operands, ..Step::default() })
    }

    /// Follows string literals through registers.
    ///
    /// This is only a guess at what a register holds. A format is compared before its use.
    pub(super) fn note_literals(&mut self, step: &Step<'a>) {
        let ("mov" | "selp", [Operand::Register(output, _), inputs @ ..]) =
            (step.opcode, &step.operands[..])
        else {
            return;
        };
        for input in inputs {
            let literals = match *input {
                Operand::Symbol(id, 0) if self.code.symbols[id].text.is_some() => vec![id],
                Operand::Register(id, 0) => self.literals_in(id),
                _ => continue,
            };
            literals
                .into_iter()
                .for_each(|it| _ = self.literals.entry(*output).or_default().insert(it));
        }
    }

    fn literals_in(&self, register: RegisterId) -> Vec<SymbolId> {
        self.literals.get(&register).into_iter().flatten().copied().collect()
    }

    /// The compiler merges calls, so one may have several formats. Each gets a call of its own.
    fn print(&mut self, count: RegisterId, format: RegisterId, arguments: RegisterId) -> Lowered {
        let literals = self.literals_in(format);
        if literals.is_empty() {
            return Err("the format of `printf` must be a string literal".into());
        }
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
