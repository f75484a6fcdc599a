//! What the names in one function mean.

use std::collections::HashMap;
use std::rc::Rc;

use super::{Decoded, Decoder, Refusal};
use crate::machine::address::Space;
use crate::machine::address::{
    FramePart, MAX_SLOT_BYTES, SHARED_SPAN, SLOTS, function_address, slot_address,
};
use crate::machine::kernel::Parameter;
use crate::machine::module::Symbol;
use crate::machine::program::{Area, SharedKind, SharedVariable, Slot};
use cuda_rt_ptx::{Function, StateSpace, Statement, StatementKind, Variable};

#[derive(Clone, Debug)]
pub(in crate::machine) enum Binding {
    Register {
        slot: Slot,
        bits: u32,
    },
    /// A variable or function whose address is the same for every thread.
    Fixed(Space, u64),
    /// A variable in the frame of the current call.
    Frame(FramePart, Area),
    Label(u32),
    Targets(Rc<[u32]>),
    /// Something that the simulator lacks, which matters only if it is used.
    Lacking(&'static str),
}

/// `%r<count>`. Its registers are numbered as they are first used.
struct Family {
    count: u32,
    bits: u32,
    used: HashMap<u32, Slot>,
}

#[derive(Default)]
struct Scope {
    bindings: HashMap<String, Binding>,
    families: HashMap<String, Family>,
    /// The bytes of parameters that were in use when it opened.
    outer_parameter_bytes: usize,
}

#[derive(Default)]
pub(in crate::machine) struct Names {
    pub(in crate::machine) in_kernel: bool,
    scopes: Vec<Scope>,
    /// The bits of each register, before any are shared. Those that the decoder adds have none.
    pub(super) widths: Vec<u32>,
    carry: Option<Slot>,
    pub(super) label_positions: Vec<u32>,
    /// For each [`FramePart`], the bytes now in use, and the most ever.
    bytes_in_use: [usize; 2],
    pub(super) frame_bytes: [usize; 2],
}

/// The labels of each scope, in the order in which the scopes open.
pub(super) fn labels_by_scope<'a>(statements: &[Statement<'a>]) -> Vec<Vec<&'a str>> {
    let mut scopes = Vec::<Vec<_>>::new();
    let mut open = Vec::new();
    for statement in statements {
        match (&statement.kind, open.last()) {
            (StatementKind::OpenScope, _) => {
                open.push(scopes.len());
                scopes.push(Vec::new());
            }
            (StatementKind::CloseScope, _) => drop(open.pop()),
            (StatementKind::Label(name), Some(&scope)) => scopes[scope].push(*name),
            _ => {}
        }
    }
    scopes
}

fn add_register(widths: &mut Vec<u32>, bits: u32) -> Slot {
    widths.push(bits);
    Slot::Register(widths.len() as u32 - 1)
}

impl Names {
    pub(super) fn new(in_kernel: bool) -> Self {
        Self { in_kernel, scopes: vec![Scope::default()], ..Self::default() }
    }

    /// Binds a function's parameters and results, and gives their places in its frame.
    pub(super) fn declare_signature(
        &mut self,
        function: &Function,
        kernel_parameters: &[Parameter],
    ) -> (Vec<Area>, Vec<Area>) {
        if function.is_kernel {
            for (variable, place) in function.parameters.iter().zip(kernel_parameters) {
                self.bind(&variable.name, Binding::Fixed(Space::Parameter, place.offset as u64));
            }
            return Default::default();
        }
        let mut declare = |variable| self.declare_in_frame(variable, FramePart::Parameters);
        let parameters = function.parameters.iter().map(&mut declare).collect();
        (parameters, function.results.iter().map(declare).collect())
    }

    pub(super) fn open_scope(&mut self, labels: &[&str], position: u32) {
        let outer_parameter_bytes = self.bytes_in_use[FramePart::Parameters as usize];
        self.scopes.push(Scope { outer_parameter_bytes, ..Scope::default() });
        for label in labels {
            self.bind(label, Binding::Label(self.label_positions.len() as u32));
            self.label_positions.push(position);
        }
    }

    pub(super) fn close_scope(&mut self) {
        if let Some(scope) = self.scopes.pop() {
            self.bytes_in_use[FramePart::Parameters as usize] = scope.outer_parameter_bytes;
        }
    }

    pub(super) fn place_label(&mut self, name: &str, position: u32) {
        if let Some(Binding::Label(label)) = self.find(name) {
            self.label_positions[label as usize] = position;
        }
    }

    pub(super) fn declare_targets(&mut self, name: &str, labels: &[&str]) {
        let label = |name: &&str| match self.find(name) {
            Some(Binding::Label(label)) => Some(label),
            _ => None,
        };
        if let Some(labels) = labels.iter().map(label).collect() {
            self.bind(name, Binding::Targets(labels));
        }
    }

    /// A register that nothing else uses.
    pub(in crate::machine) fn fresh(&mut self) -> Slot {
        add_register(&mut self.widths, 0)
    }

    /// The register that stands for the carry flag.
    pub(in crate::machine) fn carry(&mut self) -> Slot {
        let slot = self.carry.unwrap_or_else(|| self.fresh());
        *self.carry.insert(slot)
    }

    fn declare_in_frame(&mut self, variable: &Variable, part: FramePart) -> Area {
        let in_use = &mut self.bytes_in_use[part as usize];
        let area = Area { start: in_use.next_multiple_of(variable.alignment), len: variable.size };
        *in_use = area.start + area.len;
        self.frame_bytes[part as usize] = self.frame_bytes[part as usize].max(*in_use);
        let binding = match variable.space {
            StateSpace::Register => Binding::Lacking("a parameter passed in a register"),
            _ => Binding::Frame(part, area),
        };
        self.bind(&variable.name, binding);
        area
    }

    fn declare_register(&mut self, variable: &Variable) {
        let Some(bits) = variable.ty.filter(|_| variable.vector == 1).map(|ty| ty.bits()) else {
            return self.bind(&variable.name, Binding::Lacking("a vector or 128-bit register"));
        };
        if let (Some(count), Some(scope)) = (variable.family, self.scopes.last_mut()) {
            let family = Family { count, bits, used: HashMap::new() };
            scope.families.insert(variable.name.clone(), family);
        } else {
            let slot = add_register(&mut self.widths, bits);
            self.bind(&variable.name, Binding::Register { slot, bits });
        }
    }

    fn bind(&mut self, name: &str, binding: Binding) {
        if let Some(scope) = self.scopes.last_mut() {
            scope.bindings.insert(name.into(), binding);
        }
    }

    fn find(&mut self, name: &str) -> Option<Binding> {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let number = name[stem.len()..].parse::<u32>().ok();
        self.scopes.iter_mut().rev().find_map(|scope| {
            if let Some(binding) = scope.bindings.get(name) {
                return Some(binding.clone());
            }
            let family = scope.families.get_mut(stem)?;
            let number = number.filter(|&number| number < family.count)?;
            let slot = *family
                .used
                .entry(number)
                .or_insert_with(|| add_register(&mut self.widths, family.bits));
            Some(Binding::Register { slot, bits: family.bits })
        })
    }
}

/// Where in its slot a shared variable goes that follows `earlier`. See [`SHARED_SPAN`].
fn distance_into_slot(earlier: &[SharedVariable], kind: SharedKind) -> u64 {
    let SharedKind::Static(len) = kind else { return 0 };
    let last = earlier.iter().rfind(|variable| matches!(variable.kind, SharedKind::Static(_)));
    // No instruction needs more, and kernels often count on more than they declare.
    let alignment = (len as u64).next_power_of_two().clamp(128, 1024);
    let start = last.map_or(0, |variable| variable.address).wrapping_sub(len as u64) % SHARED_SPAN;
    start / alignment * alignment
}

impl Decoder<'_> {
    pub(super) fn declare(&mut self, variable: &Variable) {
        let binding = match variable.space {
            StateSpace::Register => return self.names.declare_register(variable),
            StateSpace::Local | StateSpace::Parameter => {
                let is_local = variable.space == StateSpace::Local;
                let part = if is_local { FramePart::Variables } else { FramePart::Parameters };
                self.names.declare_in_frame(variable, part);
                return;
            }
            StateSpace::Shared => self.declare_shared(variable),
            StateSpace::Global | StateSpace::Constant => {
                Binding::Lacking("a global variable declared inside a function")
            }
        };
        self.names.bind(&variable.name, binding);
    }

    fn declare_shared(&mut self, variable: &Variable) -> Binding {
        if variable.external {
            return self.shared_slot(&variable.name, SharedKind::Dynamic);
        }
        let total = &mut self.program.static_shared_bytes;
        *total = total.next_multiple_of(variable.alignment) + variable.size;
        if *total > MAX_SLOT_BYTES {
            return Binding::Lacking("more shared memory than any GPU has");
        }
        self.shared_slot(&variable.name, SharedKind::Static(variable.size))
    }

    /// Gives a shared variable its address.
    pub(in crate::machine) fn shared_slot(&mut self, name: &str, kind: SharedKind) -> Binding {
        let shared = &mut self.program.shared;
        let existing = match kind {
            SharedKind::Static(_) => None,
            _ => shared.iter().position(|variable| variable.kind == kind),
        };
        let slot = existing.unwrap_or(shared.len());
        if slot == SLOTS {
            return Binding::Lacking("more than 4,095 shared variables");
        }
        if existing.is_none() {
            let address = slot_address(slot) + distance_into_slot(shared, kind);
            shared.push(SharedVariable { name: name.into(), kind, address });
        }
        Binding::Fixed(Space::Shared, shared[slot].address)
    }

    /// What `name` means here, if it is declared.
    pub(in crate::machine) fn find(&mut self, name: &str) -> Decoded<Option<Binding>> {
        let found = self.names.find(name).or_else(|| {
            Some(match *self.module.symbols.get(name)? {
                Symbol::Global { address, .. } => Binding::Fixed(Space::Global, address),
                Symbol::Function(index) => Binding::Fixed(Space::Generic, function_address(index)),
                Symbol::Shared(index) => self.module_shared(index),
            })
        });
        match found {
            Some(Binding::Lacking(what)) => Err(Refusal::Lacks(what.into())),
            found => Ok(found),
        }
    }

    pub(in crate::machine) fn lookup(&mut self, name: &str) -> Decoded<Binding> {
        if let Some((vector, _)) = name.split_once('.') {
            self.find(vector)?;
        }
        self.find(name)?.ok_or_else(|| Refusal::Invalid(format!("`{name:.80}` is not defined")))
    }

    fn module_shared(&mut self, index: usize) -> Binding {
        if let Some(binding) = self.shared_slots.get(&index) {
            return binding.clone();
        }
        let binding = self.declare_shared(&self.module.variables[index]);
        self.shared_slots.insert(index, binding.clone());
        binding
    }
}
