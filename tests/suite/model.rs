//! Random programs over several streams and threads give the same result as running them in order.

use std::ops::Range;
use std::sync::Mutex;

use cuda_rt::Result;
use cuda_rt::graph::Graph;
use cuda_rt::memory::PinnedBuffer;
use cuda_rt::prelude::*;

use crate::support::own_context;

const SLOTS: usize = 6;
const MAX_LEN: usize = 96;

#[kernel(unsafe(trusted))]
fn mix(salt: u32, source: &[u32], target: &mut [u32]) {
    "target[threadIdx.x] = target[threadIdx.x] * 31 + (source[threadIdx.x] ^ salt);"
}

#[kernel]
fn mix_pointers(salt: u32, source: DeviceConstPtr<u32>, target: DevicePtr<u32>) {
    "target[threadIdx.x] = target[threadIdx.x] * 31 + (source[threadIdx.x] ^ salt);"
}

/// One piece of work between two buffers, which the host can do too.
#[derive(Clone)]
struct Step {
    kind: Kind,
    source: (usize, Range<usize>),
    target: (usize, Range<usize>),
    salt: u32,
}

#[derive(Clone, Copy)]
enum Kind {
    Slices,
    Pointers,
    Copy,
    Fill,
    Upload,
}

impl Step {
    fn issue(&self, stream: &Stream, slots: &mut [Slot]) -> Result<()> {
        let [source, target] = slots.get_disjoint_mut([self.source.0, self.target.0]).unwrap();
        let source = source.elements().slice(self.source.1.clone());
        let mut target = target.elements().slice_mut(self.target.1.clone());
        let config = LaunchConfig::new(1, target.len());
        match self.kind {
            Kind::Slices => mix(stream, config, self.salt, &source, &mut target),
            // SAFETY: both views have one element for each thread.
            Kind::Pointers => unsafe {
                mix_pointers(stream, config, self.salt, source.ptr(), target.ptr())
            },
            Kind::Copy => stream.copy(&source, &mut target),
            Kind::Fill => stream.fill(&mut target, self.salt),
            Kind::Upload => stream.upload_into(&vec![self.salt; target.len()], &mut target),
        }
    }

    /// `memory` is indexed by a buffer's serial number, so that a graph's dropped buffers live on.
    fn model(&self, serials: &[usize], memory: &mut [Vec<u32>]) {
        let source = memory[serials[self.source.0]][self.source.1.clone()].to_vec();
        let target = &mut memory[serials[self.target.0]][self.target.1.clone()];
        for (target, source) in target.iter_mut().zip(source) {
            *target = match self.kind {
                Kind::Slices | Kind::Pointers => {
                    target.wrapping_mul(31).wrapping_add(source ^ self.salt)
                }
                Kind::Copy => source,
                Kind::Fill | Kind::Upload => self.salt,
            };
        }
    }
}

struct Slot {
    buffer: Buffer,
    serial: usize,
}

enum Buffer {
    Device(DeviceBuffer<u32>),
    Pinned(PinnedBuffer<u32>),
}

impl Slot {
    fn elements(&mut self) -> &mut DeviceSlice<u32> {
        match &mut self.buffer {
            Buffer::Device(buffer) => buffer,
            Buffer::Pinned(buffer) => buffer,
        }
    }
}

struct Recorded {
    graph: Graph,
    steps: Vec<Step>,
    serials: Vec<usize>,
}

struct Program {
    random: fastrand::Rng,
    streams: Vec<Stream>,
    slots: Vec<Slot>,
    graphs: Vec<Recorded>,
    memory: Vec<Vec<u32>>,
}

impl Program {
    fn new(context: &Context, seed: u64) -> Result<Self> {
        let streams = (0..4).map(|_| context.new_stream()).collect::<Result<_>>()?;
        let random = fastrand::Rng::with_seed(seed);
        let mut program =
            Self { random, streams, slots: Vec::new(), graphs: Vec::new(), memory: Vec::new() };
        for slot in 0..SLOTS {
            let slot = program.allocate(slot)?;
            program.slots.push(slot);
        }
        Ok(program)
    }

    fn stream(&mut self) -> Stream {
        self.streams[self.random.usize(..self.streams.len())].clone()
    }

    fn allocate(&mut self, slot: usize) -> Result<Slot> {
        let (stream, len) = (self.stream(), self.random.usize(1..=MAX_LEN));
        self.memory.push(vec![0; len]);
        // Pinning is slow, so only the last slot has such memory.
        let buffer = match slot == SLOTS - 1 && self.random.bool() {
            true => Buffer::Pinned(stream.context().alloc_pinned(len)?),
            false => Buffer::Device(stream.zeros(len)?),
        };
        Ok(Slot { buffer, serial: self.memory.len() - 1 })
    }

    fn serials(&self) -> Vec<usize> {
        self.slots.iter().map(|slot| slot.serial).collect()
    }

    fn step(&mut self) -> Step {
        let random = &mut self.random;
        let source = random.usize(..SLOTS);
        let target = (source + random.usize(1..SLOTS)) % SLOTS;
        let lens = [source, target].map(|slot| self.slots[slot].elements().len());
        let len = random.usize(1..=lens[0].min(lens[1]));
        let [from, to] = lens.map(|whole| random.usize(..=whole - len));
        let kinds =
            [Kind::Slices, Kind::Slices, Kind::Pointers, Kind::Copy, Kind::Fill, Kind::Upload];
        let (kind, salt) = (random.choice(kinds).unwrap(), random.u32(..));
        Step { kind, source: (source, from..from + len), target: (target, to..to + len), salt }
    }

    fn check(&mut self, slot: usize) -> Result<()> {
        let (stream, slot) = (self.stream(), &mut self.slots[slot]);
        let found = stream.download(slot.elements())?;
        assert_eq!(found, self.memory[slot.serial], "buffer {}", slot.serial);
        Ok(())
    }

    /// Reads or changes the pinned buffer in place, if there is one.
    fn touch_on_host(&mut self) -> Result<()> {
        let Slot { buffer: Buffer::Pinned(buffer), serial } = &mut self.slots[SLOTS - 1] else {
            return Ok(());
        };
        if self.random.bool() {
            assert_eq!(*buffer.read()?, self.memory[*serial], "pinned buffer {serial}");
        } else {
            buffer.write()?.reverse();
            self.memory[*serial].reverse();
        }
        Ok(())
    }

    fn capture(&mut self) -> Result<()> {
        let steps: Vec<Step> = (0..self.random.usize(1..6)).map(|_| self.step()).collect();
        let graph = self.stream().capture(|main| {
            let branches = [main.clone(), main.fork()?, main.fork()?];
            let mut issue =
                |step: &Step| step.issue(&branches[self.random.usize(..3)], &mut self.slots);
            steps.iter().try_for_each(&mut issue)
        })?;
        if self.graphs.len() == 3 {
            self.graphs.remove(0);
        }
        self.graphs.push(Recorded { graph, steps, serials: self.serials() });
        Ok(())
    }

    fn operate(&mut self) -> Result<()> {
        let (stream, slot) = (self.stream(), self.random.usize(..SLOTS));
        match self.random.u32(..100) {
            0..8 => self.slots[slot] = self.allocate(slot)?,
            8..10 => self.streams[slot % 4] = stream.context().new_stream()?,
            10..13 => self.check(slot)?,
            13..16 => stream.wait(&self.stream().record()?)?,
            16 => stream.synchronize()?,
            17..19 => self.capture()?,
            19..27 if !self.graphs.is_empty() => {
                let Recorded { graph, steps, serials } = &self.graphs[slot % self.graphs.len()];
                graph.launch(&stream)?;
                steps.iter().for_each(|step| step.model(serials, &mut self.memory));
            }
            27..30 => self.touch_on_host()?,
            _ => {
                let step = self.step();
                step.issue(&stream, &mut self.slots)?;
                step.model(&self.serials(), &mut self.memory);
            }
        }
        Ok(())
    }
}

/// Four threads take turns at two programs, so they meet both within a program and in the context.
fn run(seed: u64, operations: usize) -> Result<()> {
    let context = own_context()?;
    let programs = [Program::new(&context, seed)?, Program::new(&context, !seed)?].map(Mutex::new);
    let work =
        || (0..operations / 4).try_for_each(|turn| programs[turn % 2].lock().unwrap().operate());
    std::thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(work))
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap())
    })?;
    programs.into_iter().try_for_each(|program| {
        let mut program = program.into_inner().unwrap();
        (0..SLOTS).try_for_each(|slot| program.check(slot))
    })
}

#[test]
fn random_programs_run_as_if_in_order() -> Result<()> {
    (1..=4).try_for_each(|seed| run(seed, 3000))
}

#[test]
#[ignore = "needs a GPU: too long for the simulator"]
fn stress_a_million_random_operations() -> Result<()> {
    run(5, 1_000_000)
}
