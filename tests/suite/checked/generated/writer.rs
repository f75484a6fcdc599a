//! Writes a random kernel in PTX, and a reference that judges each of its accesses.
//!
//! The reference carries the bounds of each pointer beside it, and so needs no analysis.

use std::fmt::Write;

use fastrand::Rng;

use super::memory::{DYNAMIC, GENERIC_READER, POINTERS, REGIONS, Role, SLICES};

const MAX_LOOP_DEPTH: usize = 3;
const EDGES: [i64; 12] = [
    -1,
    -2,
    -32,
    24,
    50,
    128,
    1 << 20,
    1 << 30,
    (1 << 31) - 2,
    (1 << 31) - 1,
    -(1 << 31),
    -(1 << 30),
];

pub struct Generated {
    /// It has the entries `kernel` and `reference`.
    pub ptx: String,
    /// Whether its results may differ from run to run. It has no use for its reference then.
    pub has_races: bool,
    /// Whether the pass can tell which region each pointer is meant for.
    pub is_plain: bool,
}

pub fn generate(random: &mut Rng) -> Generated {
    let mut writer = Writer {
        wildness: [0.0, 0.0, 0.01, 0.05, 0.3][random.usize(..5)],
        has_races: random.u8(..6) == 0,
        is_plain: true,
        // Few pointers make for accesses that are checked together.
        used: (0..random.usize(1..4)).map(|_| random.usize(..POINTERS.len())).collect(),
        homes: [0; POINTERS.len()],
        strides: Rng::with_seed(!random.get_seed()),
        random,
        kernel: String::new(),
        reference: String::new(),
        labels: 0,
        depth: 0,
    };
    writer.body();
    let entry = |name, extra, body| {
        let frame = include_str!("frame.ptx");
        frame.replace("EXTRA", extra).replace("BODY", body).replace("NAME", name)
    };
    let ptx = include_str!("module.ptx").to_owned()
        + &entry("kernel", "", &writer.kernel)
        + &entry("reference", ", .param .u64 verdict", &writer.reference);
    Generated { ptx, has_races: writer.has_races, is_plain: writer.is_plain }
}

struct Writer<'a> {
    random: &'a mut Rng,
    /// Chooses strides apart from the rest, so that the seeds which tests name keep their loops.
    strides: Rng,
    /// How likely each choice is to pay no heed to bounds.
    wildness: f32,
    has_races: bool,
    is_plain: bool,
    used: Vec<usize>,
    /// The region that each pointer starts in.
    homes: [usize; POINTERS.len()],
    kernel: String,
    reference: String,
    labels: usize,
    /// Of loops.
    depth: usize,
}

/// Appends to both kernels.
macro_rules! both {
    ($writer:expr, $($format:tt)*) => {{
        let line = format!($($format)*) + "\n";
        $writer.kernel += &line;
        $writer.reference += &line;
    }};
}

macro_rules! reference {
    ($writer:expr, $($format:tt)*) => { writeln!($writer.reference, $($format)*).unwrap() };
}

impl Writer<'_> {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn one_in(&mut self, count: u8) -> bool {
        self.random.u8(..count) == 0
    }

    fn is_wild(&mut self) -> bool {
        self.random.f32() < self.wildness
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!("L{}", self.labels)
    }

    fn constant(&mut self) -> i64 {
        if self.is_wild() { self.pick(&EDGES) } else { self.pick(&[0, 1, 1, 2, 3, 4]) }
    }

    /// A 32-bit register. `%r4` starts as any number at all.
    fn register(&mut self) -> String {
        match self.is_wild() {
            true if self.has_races && self.one_in(4) => "%unset".into(),
            true => self.pick(&["%r4", "%sum"]).into(),
            false if self.depth > 0 && !self.one_in(3) => {
                format!("%i{}", self.random.usize(..self.depth))
            }
            false => self.pick(&["%r0", "%r1", "%r3", "%r5"]).into(),
        }
    }

    fn operand(&mut self) -> String {
        if self.one_in(2) { self.register() } else { self.constant().to_string() }
    }

    fn body(&mut self) {
        reference!(self, "ld.param.u64 %verdict, [verdict];");
        for depth in 0..MAX_LOOP_DEPTH {
            both!(self, "mov.u32 %i{depth}, 0; mov.u32 %end{depth}, 3; mov.u32 %step{depth}, 1;");
            both!(self, "cvt.u64.u32 %w{depth}, %r{depth}; setp.lt.u32 %c{depth}, %r0, 9;");
        }
        for pointer in self.used.clone() {
            let homes =
                (0..REGIONS.len()).filter(|&it| POINTERS[pointer].may_point_to(&REGIONS[it]));
            self.homes[pointer] = self.pick(&homes.collect::<Vec<_>>());
            self.point(pointer, self.homes[pointer], "");
        }
        for _ in 0..self.random.usize(1..4) {
            self.statements(0);
            if self.one_in(4) {
                both!(self, "bar.sync 0;");
            }
        }
        // The verdict's first word says whether an access was bad.
        reference!(self, "bra GOOD; BAD: st.global.u64 [%verdict], 1; exit; GOOD:");
    }

    fn statements(&mut self, nesting: usize) {
        for _ in 0..self.random.usize(1..4) {
            let pointer = self.pick(&self.used.clone());
            match self.random.u8(..16) {
                0..3 => self.arithmetic(),
                3 => self.move_pointer(pointer),
                4..8 if nesting < 4 && self.depth < MAX_LOOP_DEPTH => self.looped(pointer, nesting),
                8 | 9 if nesting < 4 => {
                    let after = self.label();
                    let condition = self.condition();
                    both!(self, "@{condition} bra {after};");
                    self.statements(nesting + 1);
                    both!(self, "{after}:");
                }
                10 if pointer == GENERIC_READER => self.call(),
                _ => self.accesses(pointer),
            }
        }
    }

    fn condition(&mut self) -> String {
        let result = format!("%c{}", self.random.u8(..3));
        if !self.one_in(4) {
            let comparison =
                self.pick(&["lt.s32", "lt.u32", "ge.s32", "gt.u32", "eq.s32", "ne.s32"]);
            both!(self, "setp.{comparison} {result}, {}, {};", self.register(), self.operand());
        }
        if self.one_in(3) { format!("!{result}") } else { result }
    }

    /// Mostly nothing.
    fn guard(&mut self) -> String {
        if self.one_in(6) { format!("@{}", self.condition()) } else { String::new() }
    }

    fn arithmetic(&mut self) {
        let guard = self.guard();
        let result = self.pick(&["%r1", "%r3", "%r5"]);
        let left = self.register();
        let right = self.operand();
        let positive = self.pick(&[1, 2, 3, 7, 8, 15, 16, 31]);
        let tame = ["add.s32", "and.b32", "or.b32", "xor.b32", "min.s32", "max.u32", "shr.u32"];
        let wild =
            ["sub.s32", "mul.lo.s32", "shl.b32", "shr.s32", "min.u32", "max.s32", "mul.hi.u32"];
        let opcode = if self.is_wild() { self.pick(&wild) } else { self.pick(&tame) };
        match self.random.u8(..8) {
            0 => {
                let opcode = self.pick(&["rem.u32", "rem.s32", "div.u32", "div.s32", "and.b32"]);
                both!(self, "{guard} {opcode} {result}, {left}, {positive};");
            }
            1 => both!(self, "{guard} and.b32 {result}, %sum, {positive};"),
            2 => both!(self, "{guard} selp.b32 {result}, {left}, {right}, %c0;"),
            3 => {
                let narrow = self.pick(&["u32.u8", "s32.s8", "u32.u16", "s32.s16"]);
                both!(self, "{guard} cvt.{narrow} {result}, {left};");
            }
            4 => {
                let sign = self.pick(&['s', 'u']);
                both!(
                    self,
                    "{guard} mul.wide.{sign}32 %w{}, {left}, {right};",
                    self.random.u8(..3)
                );
            }
            5 if self.is_wild() => {
                let shift = self.pick(&[30, 32, 60, 62, 63]);
                both!(self, "{guard} shl.b64 %w{}, %w0, {shift};", self.random.u8(..3));
            }
            _ => both!(self, "{guard} {opcode} {result}, {left}, {right};"),
        }
    }

    /// Sets a pointer to the start of a region.
    fn point(&mut self, pointer: usize, id: usize, guard: &str) {
        let (region, register) = (&REGIONS[id], POINTERS[pointer].register);
        let name = region.name;
        match id < SLICES.len() {
            true => both!(self, "ld.param.u64 %address, [NAME_{name}];"),
            false => both!(self, "mov.u64 %address, {name};"),
        }
        if POINTERS[pointer].space.is_empty() {
            both!(self, "cvta.{}.u64 %address, %address;", region.space);
        }
        both!(self, "{guard} cvt.u{}.u64 {register}, %address;", POINTERS[pointer].bits());
        reference!(self, "{guard} mov.u64 %start{pointer}, %address;");
        reference!(self, "{guard} mov.u64 %region{pointer}, {id};");
        match region.bytes {
            Some(bytes) => reference!(self, "{guard} mov.u64 %bytes{pointer}, {bytes};"),
            // The verdict starts with their sizes, after 16 words.
            None => reference!(
                self,
                "{guard} ld.global.u64 %bytes{pointer}, [%verdict+{}];",
                128 + 8 * id
            ),
        }
        debug_assert!(region.bytes.is_some() == (id > DYNAMIC));
    }

    fn move_pointer(&mut self, pointer: usize) {
        let register = POINTERS[pointer].register;
        let bits = POINTERS[pointer].bits();
        let guard = self.guard();
        let other = self.random.usize(..REGIONS.len());
        match self.random.u8(..8) {
            0..3 if POINTERS[pointer].may_point_to(&REGIONS[other]) => {
                self.is_plain &= other == self.homes[pointer];
                self.point(pointer, other, &guard);
            }
            3 => both!(self, "{guard} and.b{bits} {register}, {register}, -16;"),
            // No analysis follows this.
            4 => {
                self.is_plain = false;
                both!(
                    self,
                    "brev.b{bits} {register}, {register}; brev.b{bits} {register}, {register};"
                );
            }
            _ => {
                let scale = if self.is_wild() { self.pick(&[1, -16, 4]) } else { 16 };
                self.advance(register, register, bits, scale, &guard);
            }
        }
    }

    /// Sets `result` to `base` and some index times `scale`.
    fn advance(&mut self, result: &str, base: &str, bits: u32, scale: i64, guard: &str) {
        let mut index = self.register();
        match self.random.u8(..6) {
            0 => both!(self, "mad.lo.s32 %t, {index}, {}, {};", self.operand(), self.operand()),
            1 => both!(self, "sub.s32 %t, {}, {index};", self.pick(&[40, 70])),
            2 | 3 => both!(self, "and.b32 %t, {index}, {};", self.pick(&[1, 3, 7, 31])),
            _ => both!(self, "add.s32 %t, {index}, {};", self.operand()),
        }
        if !self.one_in(4) {
            index = "%t".into();
        }
        let sign = self.pick(&['s', 'u']);
        match (bits, self.random.u8(..4)) {
            (32, _) => both!(self, "{guard} mad.lo.s32 {result}, {index}, {scale}, {base};"),
            (_, 0) => {
                both!(self, "cvt.{sign}64.{sign}32 %d0, {index};");
                both!(self, "add.s64 %d0, %d0, %w{};", self.random.u8(..3));
                both!(self, "{guard} mad.lo.s64 {result}, %d0, {scale}, {base};");
            }
            _ => both!(self, "{guard} mad.wide.{sign}32 {result}, {index}, {scale}, {base};"),
        }
    }

    fn looped(&mut self, pointer: usize, nesting: usize) {
        let depth = self.depth;
        let [top, inside, after] = [(); 3].map(|()| self.label());
        let [i, end, step] = ["%i", "%end", "%step"].map(|name| format!("{name}{depth}"));
        let turns = self.random.i32(0..5);
        let is_wild = self.is_wild();
        let is_down = self.one_in(5);
        // A jump into a loop makes it no loop to a compiler.
        let is_tangled = self.one_in(12);
        if is_tangled {
            both!(self, "@{} bra {inside};", self.condition());
        }
        let stride = match self.random.u8(..4) {
            _ if is_wild => self.operand(),
            0 => "%r2".into(),
            _ => self.random.u8(1..4).to_string(),
        };
        let start = self.operand();
        both!(self, "mov.u32 {step}, {stride}; mov.u32 {i}, {start};");
        let comparison = match is_down {
            true => self.pick(&["gt.s32", "ge.s32", "ne.s32", "gt.u32"]),
            false => self.pick(&["lt.s32", "lt.u32", "le.s32", "le.u32", "ne.s32"]),
        };
        both!(self, "mad.lo.s32 {end}, {step}, {}, {i};", turns + 1);
        if is_down {
            both!(
                self,
                "mov.u32 %t, {i}; mov.u32 {i}, {end}; mov.u32 {end}, %t; neg.s32 {step}, {step};"
            );
        }
        // It may then never meet its end.
        let is_off = self.one_in(4);
        if is_off {
            both!(self, "add.s32 {end}, {end}, {};", self.constant() - 2);
        }
        let test = format!("setp.{comparison} %c3, {i}, {end};");
        let tests_first = self.one_in(3);
        both!(self, "{top}:");
        if tests_first {
            both!(self, "{test} @!%c3 bra {after};");
        }
        self.depth += 1;
        if !self.one_in(3) {
            self.accesses(pointer);
        }
        both!(self, "{inside}:");
        self.statements(nesting + 1);
        self.depth -= 1;
        if self.one_in(3) {
            let register = POINTERS[pointer].register;
            match POINTERS[pointer].bits() {
                64 if self.one_in(2) => {
                    both!(self, "mad.wide.s32 {register}, {step}, 16, {register};")
                }
                bits => both!(
                    self,
                    "add.s{bits} {register}, {register}, {};",
                    16 * self.constant() as i32 as i64
                ),
            }
        }
        if self.one_in(8) {
            both!(self, "@{} bra {after};", self.condition());
        }
        // Whatever its numbers, a loop ends: after a few turns, unless it is sure to by itself.
        let may_wrap = comparison != "ne.s32" && (self.wildness > 0.0 || is_down);
        // A register may hold a negative number, and then the end may be the greatest there is.
        let may_have_no_end = comparison.starts_with("le") && start.starts_with('%');
        if is_wild || is_tangled || is_off || may_wrap || may_have_no_end {
            both!(self, "sub.s32 %fuel, %fuel, 1; setp.lt.s32 %yes, %fuel, 0; @%yes bra {after};");
        }
        both!(self, "add.s32 {i}, {i}, {step};");
        match tests_first {
            true => both!(self, "bra {top};"),
            false => both!(self, "{test} @%c3 bra {top};"),
        }
        both!(self, "{after}:");
    }

    /// Some accesses at constant distances from one address, or at multiples of a register.
    fn accesses(&mut self, id: usize) {
        let pointer = &POINTERS[id];
        let bytes = if pointer.role == Role::Add { 4 } else { self.pick(&[1, 2, 4, 4, 4, 8, 16]) };
        let address = if pointer.bits() == 32 { "%v3" } else { "%d1" };
        let scale = if self.is_wild() { self.pick(&[1, 2, -4, 1 << 29]) } else { bytes };
        let index = self.register();
        let sign = self.pick(&['s', 'u']);
        let by_index = pointer.bits() == 64 && self.one_in(3);
        let by_stride = pointer.bits() == 64 && !by_index && self.strides.u8(..3) == 0;
        for position in 0..self.pick(&[1, 1, 2, 4, 5]) {
            let mut offset =
                if self.is_wild() { self.random.i64(-20..20) } else { bytes * position };
            if by_index {
                both!(self, "add.s32 %t, {index}, {};", std::mem::take(&mut offset) / bytes);
                both!(self, "mad.wide.{sign}32 {address}, %t, {scale}, {};", pointer.register);
            } else if position == 0 || pointer.bits() == 32 {
                self.advance(address, pointer.register, pointer.bits(), scale, "");
            } else if by_stride {
                let step = scale * [1, 1, 1, 1, 1, 1, 2, -1][self.strides.usize(..8)];
                both!(self, "mad.wide.{sign}32 {address}, {index}, {step}, {address};");
                offset -= bytes * position;
            }
            self.access(id, address, offset, bytes);
        }
    }

    fn access(&mut self, id: usize, address: &str, offset: i64, bytes: i64) {
        let pointer = &POINTERS[id];
        let guard = self.guard();
        let role = match pointer.role {
            _ if pointer.space == "const" => Role::Read,
            Role::Any => self.pick(&[Role::Read, Role::Any]),
            _ if self.has_races => self.pick(&[Role::Read, Role::Any]),
            Role::Read if pointer.space == "global" && self.is_wild() => Role::Mark,
            role => role,
        };
        self.judge(id, &guard, address, offset, bytes);
        if role == Role::Mark && pointer.role == Role::Read {
            reference!(self, "{guard} bra BAD;");
        }
        // The simulator would stop at a race of plain accesses.
        let is_volatile =
            (self.has_races || role == Role::Mark) && !matches!(pointer.space, "local" | "const");
        let volatile = if is_volatile { ".volatile" } else { "" };
        let space =
            if pointer.space.is_empty() { String::new() } else { format!(".{}", pointer.space) };
        let (ty, values) = match bytes {
            8 => ("v2.u32".into(), "{%v0, %v1}"),
            16 => ("v4.u32".into(), "{%v0, %v1, %v2, %t}"),
            _ => (format!("u{}", 8 * bytes), "%v0"),
        };
        let at = format!("[{address}+{offset}]");
        match role {
            Role::Read => {
                both!(self, "{guard} ld{volatile}{space}.{ty} {values}, {at};");
                both!(self, "{guard} add.s32 %sum, %sum, %v0;");
                if self.one_in(4) {
                    let mask = if self.is_wild() { -1 } else { 7 };
                    both!(self, "{guard} and.b32 %r5, %v0, {mask};");
                }
            }
            Role::Add => both!(self, "{guard} red{space}.add.u32 {at}, %r0;"),
            Role::Mark | Role::Any => {
                let value = if role == Role::Mark { "-1" } else { "%sum" };
                both!(
                    self,
                    "mov.u32 %v0, {value}; mov.u32 %v1, %v0; mov.u32 %v2, %v0; mov.u32 %t, %v0;"
                );
                both!(self, "{guard} st{volatile}{space}.{ty} {at}, {values};");
            }
        }
    }

    fn call(&mut self) {
        let index = self.register();
        let register = POINTERS[GENERIC_READER].register;
        reference!(self, "mad.wide.s32 %d1, {index}, 4, {register};");
        self.judge(GENERIC_READER, "", "%d1", 0, 4);
        both!(self, "{{ .param .b64 pointer; .param .b32 index, result;");
        both!(self, "st.param.b64 [pointer], {register}; st.param.b32 [index], {index};");
        both!(self, "call (result), fetch, (pointer, index); ld.param.b32 %t, [result]; }}");
        both!(self, "add.s32 %sum, %sum, %t;");
    }

    /// Has the reference stop at a bad access, and note in the verdict how far a good one reaches.
    fn judge(&mut self, id: usize, guard: &str, address: &str, offset: i64, bytes: i64) {
        let bits = POINTERS[id].bits();
        reference!(self, "cvt.u64.u{bits} %at, {address}; add.s64 %at, %at, {offset};");
        reference!(self, "sub.s64 %at, %at, %start{id}; cvt.u64.u{bits} %at, %at;");
        // Every region starts at a multiple of 16.
        reference!(self, "and.b64 %limit, %at, {}; setp.ne.u64 %yes, %limit, 0;", bytes - 1);
        reference!(self, "setp.ge.or.u64 %yes, %at, %bytes{id}, %yes; add.s64 %at, %at, {bytes};");
        reference!(self, "setp.gt.or.u64 %yes, %at, %bytes{id}, %yes;");
        if let Some(condition) = guard.strip_prefix('@') {
            reference!(self, "and.pred %yes, %yes, {condition};");
        }
        reference!(self, "@%yes bra BAD; mad.lo.s64 %limit, %region{id}, 8, %verdict;");
        reference!(self, "{guard} red.global.max.u64 [%limit+8], %at;");
    }
}
