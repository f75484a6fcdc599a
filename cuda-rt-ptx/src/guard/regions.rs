//! The memory that a kernel may touch.

use std::collections::HashMap;

use super::algebra::{Algebra, Atom, Linear, Operation, Width};
use super::code::{Code, Symbol, SymbolId, Target};
use super::sites::Name;
use super::{Contract, Parameter};
use crate::{StateSpace, demangle};

pub(super) type RegionId = usize;

/// The shared memory that the driver sets aside for cooperative groups, as their header has it.
const RESERVED_SHARED: (&str, i64) = ("%reserved_smem_offset_1", 288);
/// The halves of the address of a grid's barrier, which is null unless the launch is cooperative.
const GRID_WORKSPACE: ([&str; 2], i64) = (["%envreg1", "%envreg2"], 8);

pub(super) struct Region {
    pub(super) name: Name,
    pub(super) space: StateSpace,
    /// Its address in its space. This and the next two are wide.
    start: Linear,
    generic_start: Linear,
    /// In units.
    pub(super) length: Linear,
    pub(super) unit: u32,
    pub(super) is_mutable: bool,
    is_literal: bool,
}

impl Region {
    /// Whether an access of this kind can lie in it.
    pub(super) fn serves(&self, target: Target) -> bool {
        match target {
            Target::In(space) => self.space == space,
            Target::Generic(spaces) => spaces.contains(&self.space),
            Target::Literal => self.is_literal,
        }
    }

    /// How far `address` is from its start.
    pub(super) fn offset(&self, algebra: &mut Algebra, target: Target, address: &Linear) -> Linear {
        let start = if matches!(target, Target::In(_)) { &self.start } else { &self.generic_start };
        address.clone() - &algebra.resized(false, start, address.width)
    }

    pub(super) fn bytes(&self) -> Linear {
        self.length.clone() * i64::from(self.unit)
    }

    fn global(name: Name, start: Linear, length: Linear, is_mutable: bool) -> Self {
        let generic_start = start.clone();
        let space = StateSpace::Global;
        Self { name, space, start, generic_start, length, unit: 1, is_mutable, is_literal: false }
    }
}

#[derive(Default)]
pub(super) struct Regions {
    pub(super) all: Vec<Region>,
    /// The region that each of these atoms points into.
    pub(super) anchors: HashMap<Atom, RegionId>,
}

impl Regions {
    /// Those of the arguments and the variables. Tells `algebra` how they are aligned.
    pub(super) fn declared(code: &Code<'_>, contract: &Contract, algebra: &mut Algebra) -> Self {
        let mut regions = Self::default();
        /// No access is wider than 32 bytes.
        const ENOUGH: usize = 32;
        aligned(algebra, Atom::Window, ENOUGH);
        let added = contract.parameters.len();
        let mut bounds = (5..).map(|word| Atom::Parameter(added, 8 * word, Width::Wide));
        for (position, parameter) in contract.parameters.iter().enumerate() {
            let name = Name::Parameter(position);
            let pointer = Atom::Parameter(position, 0, Width::Wide);
            let region = match *parameter {
                Parameter::Slice { element_bytes: 0, mutable, .. } => {
                    Region::global(name, algebra.atom(pointer.clone()), Linear::wide(0), mutable)
                }
                Parameter::Slice { element_bytes, alignment, mutable } => {
                    let start = aligned(algebra, pointer.clone(), alignment as usize);
                    let length = algebra.atom(Atom::Parameter(position, 8, Width::Wide));
                    Region { unit: element_bytes, ..Region::global(name, start, length, mutable) }
                }
                Parameter::Pointer { mutable } => {
                    let mut words = bounds.by_ref().map(|word| algebra.atom(word));
                    let (Some(start), Some(length)) = (words.next(), words.next()) else {
                        continue;
                    };
                    Region::global(name, start, length, mutable)
                }
                Parameter::Value | Parameter::Texture | Parameter::Surface => continue,
            };
            regions.add(region, [pointer]);
        }
        for (id, symbol) in code.symbols.iter().enumerate() {
            regions.add(variable(algebra, id, symbol), [Atom::Symbol(id), Atom::Generic(id)]);
        }
        regions
    }

    /// Adds the memory that the driver supplies, if the kernel asks where it is.
    pub(super) fn add_the_drivers(&mut self, algebra: &mut Algebra) {
        let (register, bytes) = RESERVED_SHARED;
        let anchor = Atom::Special(register);
        if algebra.find(&anchor).is_some() {
            let start = algebra.atom(anchor.clone());
            let start = algebra.widened(&start);
            let name = Name::Other("the shared memory of cooperative groups".into());
            let generic_start = algebra.atom(Atom::Window) + &start;
            let region = Region::global(name, start, Linear::wide(bytes), true);
            self.add(Region { space: StateSpace::Shared, generic_start, ..region }, [anchor]);
        }
        let (registers, bytes) = GRID_WORKSPACE;
        let anchors = registers.map(Atom::Special);
        if anchors.iter().all(|half| algebra.find(half).is_some()) {
            let [high, low] = anchors.clone().map(|half| {
                let half = algebra.atom(half);
                algebra.widened(&half)
            });
            let start = high * (1 << 32) + &low;
            let minimum = Operation::Min { signed: false };
            let length = algebra.operation(minimum, start.clone(), Linear::wide(bytes));
            let name = Name::Other("the grid's barrier".into());
            self.add(Region::global(name, start, length, true), anchors);
        }
    }

    fn add(&mut self, region: Region, anchors: impl IntoIterator<Item = Atom>) {
        self.anchors.extend(anchors.into_iter().map(|anchor| (anchor, self.all.len())));
        self.all.push(region);
    }
}

fn aligned(algebra: &mut Algebra, atom: Atom, alignment: usize) -> Linear {
    let address = algebra.atom(atom);
    algebra.assume_zeros(address.terms[0].0, alignment.max(1).trailing_zeros());
    address
}

fn variable(algebra: &mut Algebra, id: SymbolId, symbol: &Symbol) -> Region {
    let start = aligned(algebra, Atom::Symbol(id), symbol.alignment);
    let generic_start = match symbol.space {
        StateSpace::Global => start.clone(),
        StateSpace::Shared => algebra.atom(Atom::Window) + &start,
        _ => aligned(algebra, Atom::Generic(id), symbol.alignment),
    };
    let length = if symbol.is_dynamic {
        let bytes = algebra.atom(Atom::Special("%dynamic_smem_size"));
        algebra.widened(&bytes)
    } else {
        Linear::wide(symbol.size as i64)
    };
    let is_literal = symbol.text.is_some();
    let cpp_name = demangle(&symbol.original);
    // A variable in a function has that function's signature in its name.
    let in_function = cpp_name.rsplit("::").next().filter(|_| symbol.original.starts_with("_ZZ"));
    let cpp_name = in_function.unwrap_or(&cpp_name);
    let name = match symbol.space {
        StateSpace::Parameter => Name::Parameter(id),
        // The compiler puts all of a function's arrays into one variable.
        StateSpace::Local => Name::Other("the thread's local arrays".into()),
        _ if is_literal => Name::Other("a string literal".into()),
        _ if symbol.is_dynamic => Name::Other(format!(
            "the dynamic shared memory `{cpp_name}` that `LaunchConfig::shared_bytes` asks for"
        )),
        _ => Name::Other(format!("`{cpp_name}`")),
    };
    let is_mutable =
        !is_literal && !matches!(symbol.space, StateSpace::Constant | StateSpace::Parameter);
    Region {
        name,
        space: symbol.space,
        start,
        generic_start,
        length,
        unit: 1,
        is_mutable,
        is_literal,
    }
}
