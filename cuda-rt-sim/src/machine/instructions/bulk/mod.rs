//! The copy engine: `cp.async.bulk` and `cp.reduce.async.bulk`, of plain bytes and of tensors, and
//! `st.async`, which is a load whose source is a register.
//!
//! A copy is checked and reads its source when it is issued. Its shared memory then counts as in
//! flight, and its data arrives as late as it may: that of a load when a thread waits at its barrier,
//! that of a store when its thread waits for it or exits. `layout` says which bytes go where.

mod layout;
mod transfer;

pub(in crate::machine) use transfer::{BulkLoads, BulkStores};

use cuda_rt_ptx::{Literal, Operand};

use super::Op;
use crate::isa::{Atomic, Type};
use crate::machine::address::Space;
use crate::machine::decode::{Addressing, Decoded, Decoder, Modifiers, Refusal};
use crate::machine::program::Slots;
use crate::machine::race::CHUNK_BYTES;
use crate::machine::run::{Executor, Step, lanes};

const RANKS: [(&str, usize); 5] = [("1d", 1), ("2d", 2), ("3d", 3), ("4d", 4), ("5d", 5)];
const REDUCTIONS: [&str; 8] = ["add", "min", "max", "inc", "dec", "and", "or", "xor"];

#[derive(Debug)]
pub(in crate::machine) enum Bulk {
    Copy(Copy),
    /// Its inputs are the bases of the two addresses, and then the elements.
    Send {
        to: Addressing,
        barrier: Addressing,
        element_bytes: usize,
    },
    Commit,
    /// Finishes the stores that at least `age` commits have followed, or only their reading.
    Wait {
        age: u64,
        writes: bool,
    },
}

/// Its inputs are the bases of `near`, `far` and `barrier`, the blocks that it goes to, and then the
/// number of bytes or the coordinates of the box.
#[derive(Debug)]
pub(in crate::machine) struct Copy {
    /// Where a load puts its data, or a store takes it from.
    near: Addressing,
    /// The other side, or its tensor map.
    far: Addressing,
    /// Only a load has one.
    barrier: Option<Addressing>,
    is_tensor: bool,
    is_multicast: bool,
    /// How a store combines its data with what is there.
    reduction: Option<&'static str>,
    /// The type of a reduction that has no tensor map to give one.
    ty: Option<Type>,
}

/// The arithmetic of a reduction on elements of type `ty`.
fn combiner(operation: &str, ty: Type) -> Option<Atomic> {
    let name = match (operation, ty.bits()) {
        ("and" | "or" | "xor", bits) => format!("b{bits}"),
        _ => format!("{ty:?}").to_lowercase(),
    };
    Atomic::decode(&[operation, &name]).or_else(|| Atomic::decode(&[operation, "noftz", &name]))
}

impl Decoder<'_> {
    pub(super) fn bulk(
        &mut self,
        mut modifiers: Modifiers<'_>,
        operands: &[Operand<'_>],
    ) -> Decoded {
        modifiers.ignore(&["async", "bulk"]);
        self.program.is_asynchronous = true;
        let op = match (modifiers.rest(), operands) {
            (["prefetch", ..], _) => return Ok(()),
            (["commit_group"], []) => Bulk::Commit,
            (["wait_group", read @ ..], &[Operand::Literal(Literal::Integer(newest @ 0..))])
                if matches!(read, [] | ["read"]) =>
            {
                Bulk::Wait { age: newest as u64 + 1, writes: read.is_empty() }
            }
            _ => return self.bulk_copy(modifiers, operands),
        };
        self.emit(Op::Bulk(Box::new(op)), &[], &[])
    }

    pub(super) fn send(
        &mut self,
        mut modifiers: Modifiers<'_>,
        operands: &[Operand<'_>],
    ) -> Decoded {
        let [to, values, barrier] = operands else { return Err(Refusal::UnknownForm) };
        let space = modifiers.take_space();
        let ty = modifiers.take_type()?;
        let count = modifiers.take_from(&[("v2", 2), ("v4", 4)]).unwrap_or(1);
        modifiers.ignore(&["async", "weak", "cluster", "mbarrier::complete_tx::bytes"]);
        modifiers.finish()?;
        let element_bytes = ty.bits() as usize / 8;
        if !(4..=CHUNK_BYTES).contains(&(count * element_bytes)) {
            return Err(Refusal::UnknownForm);
        }
        let (to_base, to) = self.address(to, space, count * element_bytes)?;
        let (barrier_base, barrier) = self.address(barrier, space, 8)?;
        let inputs = [vec![to_base, barrier_base], self.inputs(values, count, ty)?].concat();
        self.emit(Op::Bulk(Box::new(Bulk::Send { to, barrier, element_bytes })), &[], &inputs)
    }

    fn bulk_copy(&mut self, mut modifiers: Modifiers<'_>, operands: &[Operand<'_>]) -> Decoded {
        let hints = usize::from(modifiers.ignore_cache_hints());
        let spaces = [modifiers.take_space(), modifiers.take_space()];
        let rank = modifiers.take_from(&RANKS).filter(|_| modifiers.take("tensor"));
        let is_load = modifiers.take("mbarrier::complete_tx::bytes");
        let is_multicast = modifiers.take("multicast::cluster");
        let reduction = modifiers.take_with(|name| REDUCTIONS.into_iter().find(|&it| it == name));
        let ty = modifiers.take_type().ok();
        modifiers.ignore(&["tile", "bulk_group", "reduce", "noftz"]);
        modifiers.finish()?;
        let [to, from, rest @ ..] = &operands[..operands.len().saturating_sub(hints)] else {
            return Err(Refusal::UnknownForm);
        };
        let (near, far, far_space) = match (spaces, is_load, reduction) {
            ([Space::Shared, space @ (Space::Global | Space::Shared)], true, None) => {
                (to, from, space)
            }
            ([Space::Global, Space::Shared], false, _) => (from, to, Space::Global),
            _ => return Err(Refusal::UnknownForm),
        };
        let (near_base, near) = self.address(near, Space::Shared, CHUNK_BYTES)?;
        let ((far_base, far), extent, rest) = match (rank, far, rest) {
            (Some(rank), Operand::Address(parts), _) if parts.len() == 2 => {
                // A box may end at any element.
                self.program.note_access(Space::Global, 1);
                let map = Operand::Address(parts[..1].to_vec());
                (
                    self.address(&map, Space::Generic, 8)?,
                    self.inputs(&parts[1], rank, Type::S32)?,
                    rest,
                )
            }
            (None, _, [size, rest @ ..]) if reduction.is_some() == ty.is_some() => {
                let unit = ty.map_or(CHUNK_BYTES, |ty| ty.bits().div_ceil(8) as usize);
                (self.address(far, far_space, unit)?, vec![self.input(size, Type::U32)?], rest)
            }
            _ => return Err(Refusal::UnknownForm),
        };
        if rest.len() != usize::from(is_load) + usize::from(is_load && is_multicast) {
            return Err(Refusal::UnknownForm);
        }
        let barrier = rest.first().map(|it| self.address(it, Space::Shared, 8)).transpose()?;
        let blocks = rest.get(1).map(|it| self.input(it, Type::B16)).transpose()?;
        let none = self.constant(0);
        let mut inputs =
            vec![near_base, far_base, barrier.map_or(none, |it| it.0), blocks.unwrap_or(none)];
        inputs.extend(extent);
        let barrier = barrier.map(|(_, addressing)| addressing);
        let copy =
            Copy { near, far, barrier, is_tensor: rank.is_some(), is_multicast, reduction, ty };
        self.emit(Op::Bulk(Box::new(Bulk::Copy(copy))), &[], &inputs)
    }
}

impl Executor<'_> {
    pub(super) fn bulk(&mut self, bulk: &Bulk, slots: Slots<'_>) -> Step {
        match bulk {
            Bulk::Commit => self.warp.stores.commit(self.active),
            &Bulk::Wait { age, writes } => self.finish_stores(age, writes)?,
            &Bulk::Send { to, barrier, element_bytes } => {
                for lane in lanes(self.active) {
                    let inputs: Vec<_> =
                        slots.inputs.iter().map(|&it| self.read(it)[lane]).collect();
                    let bytes: Vec<_> = (inputs[2..].iter())
                        .flat_map(|value| value.to_le_bytes().into_iter().take(element_bytes))
                        .collect();
                    let to = (to.space, to.apply(inputs[0]));
                    self.start_send(lane, &bytes, to, (barrier.space, barrier.apply(inputs[1])))?;
                }
            }
            Bulk::Copy(copy) => {
                for lane in lanes(self.active) {
                    let inputs: Vec<_> =
                        slots.inputs.iter().map(|&it| self.read(it)[lane]).collect();
                    let plan = self.plan(lane, copy, &inputs)?;
                    match copy.barrier {
                        Some(barrier) => {
                            let blocks = copy.is_multicast.then_some(inputs[3] as u32);
                            self.start_load(lane, &plan, barrier.apply(inputs[2]), blocks)?;
                        }
                        None => self.start_store(lane, &plan)?,
                    }
                }
            }
        }
        Ok(())
    }
}
