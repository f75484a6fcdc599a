//! Random programs over several streams and threads give the same result as running them in order.
//!
//! Some of their launches have a bad index. The model follows which buffers those spoil, and holds
//! the runtime to its rule: none is read as `Ok` before the report, no report is lost, and work
//! after all reports succeeds.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Mutex;

use cuda_rt::graph::Graph;
use cuda_rt::memory::PinnedBuffer;
use cuda_rt::prelude::*;
use cuda_rt::{ErrorKind, Result};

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

/// Like `mix`, but its last thread ends at the index `bad` first.
#[kernel(unsafe(trusted))]
fn mix_badly(salt: u32, bad: u32, source: &[u32], target: &mut [u32]) {
    "unsigned i = threadIdx.x; target[i] = target[i] * 31 + (source[i + 1 < blockDim.x ? i : bad] ^ salt);"
}

/// One piece of work between two buffers, which the host can do too.
#[derive(Clone)]
struct Step {
    kind: Kind,
    source: (usize, Range<usize>),
    target: (usize, Range<usize>),
    salt: u32,
    is_general: bool,
}

#[derive(Clone, Copy)]
enum Kind {
    Slices,
    Pointers,
    Copy,
    Fill,
    Upload,
    /// With an index that no other step has, by which its report is known.
    BadIndex(u32),
}

impl Step {
    fn issue(&self, stream: &Stream, buffers: &mut [Numbered]) -> Result<()> {
        let [source, target] = buffers.get_disjoint_mut([self.source.0, self.target.0]).unwrap();
        let source = source.elements().slice(self.source.1.clone());
        let mut target = target.elements().slice_mut(self.target.1.clone());
        let mut config = LaunchConfig::new(1, target.len());
        if self.is_general {
            // The quick path leaves every launch with attributes to the general one.
            config = config.cluster(1);
        }
        match self.kind {
            Kind::Slices => mix(stream, config, self.salt, &source, &mut target),
            // SAFETY: both views have one element for each thread.
            Kind::Pointers => unsafe {
                mix_pointers(stream, config, self.salt, source.ptr(), target.ptr())
            },
            Kind::BadIndex(bad) => mix_badly(stream, config, self.salt, bad, &source, &mut target),
            Kind::Copy => stream.copy(&source, &mut target),
            Kind::Fill => stream.fill(&mut target, self.salt),
            Kind::Upload => stream.upload_into(&vec![self.salt; target.len()], &mut target),
        }
    }

    fn model(&self, serials: &[usize], model: &mut Model) {
        let source = model.memory[serials[self.source.0]][self.source.1.clone()].to_vec();
        let mut target = &mut model.memory[serials[self.target.0]][self.target.1.clone()];
        let mut causes = model.spoilt_by[serials[self.source.0]].clone();
        match self.kind {
            Kind::BadIndex(bad) => {
                target.split_off_last_mut();
                causes.insert(bad);
                model.unreported.insert(bad);
            }
            Kind::Fill | Kind::Upload => causes.clear(),
            _ => {}
        }
        model.spoilt_by[serials[self.target.0]].extend(causes);
        for (target, source) in target.iter_mut().zip(source) {
            *target = match self.kind {
                Kind::Slices | Kind::Pointers | Kind::BadIndex(_) => {
                    target.wrapping_mul(31).wrapping_add(source ^ self.salt)
                }
                Kind::Copy => source,
                Kind::Fill | Kind::Upload => self.salt,
            };
        }
    }
}

/// What the host expects. Both lists are indexed by a buffer's serial number, so that a graph's
/// dropped buffers live on.
#[derive(Default)]
struct Model {
    memory: Vec<Vec<u32>>,
    /// The unreported bad indices that a buffer's data comes from.
    spoilt_by: Vec<BTreeSet<u32>>,
    unreported: BTreeSet<u32>,
    /// Those that have run since everything was last reported, and so may be named.
    suspects: BTreeSet<u32>,
}

impl Model {
    /// Notes the reports in the result of a wait, or of a read of the buffer `serial`.
    fn observe<T>(&mut self, result: Result<T>, serial: Option<usize>) -> Result<Option<T>> {
        self.suspects.extend(&self.unreported);
        let error = match result {
            Ok(value) => {
                let causes = serial.map(|serial| &self.spoilt_by[serial]);
                assert!(
                    causes.is_none_or(BTreeSet::is_empty),
                    "{serial:?} is spoilt by {causes:?}"
                );
                return Ok(Some(value));
            }
            Err(error) if error.kind() == ErrorKind::BadIndex => error.to_string(),
            Err(error) => return Err(error),
        };
        for before in error.split(" is out of bounds") {
            let Some(Ok(bad)) = before.rsplit(' ').next().map(str::parse) else { continue };
            assert!(self.suspects.contains(&bad), "an old or invented report: {error}");
            self.unreported.remove(&bad);
            self.spoilt_by.iter_mut().for_each(|causes| _ = causes.remove(&bad));
        }
        Ok(None)
    }
}

struct Numbered {
    buffer: Buffer,
    serial: usize,
}

enum Buffer {
    Device(DeviceBuffer<u32>),
    Pinned(PinnedBuffer<u32>),
}

impl Numbered {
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
    buffers: Vec<Numbered>,
    graphs: Vec<Recorded>,
    model: Model,
    /// The next step's bad index, if steps may have one.
    next_bad: Option<u32>,
}

impl Program {
    fn new(context: &Context, seed: u64, has_bad_indices: bool) -> Result<Self> {
        let streams = (0..4).map(|_| context.new_stream()).collect::<Result<_>>()?;
        let random = fastrand::Rng::with_seed(seed);
        let mut program = Self {
            random,
            streams,
            buffers: Vec::new(),
            graphs: Vec::new(),
            model: Model::default(),
            next_bad: has_bad_indices.then_some(MAX_LEN as u32),
        };
        for slot in 0..SLOTS {
            let slot = program.allocate(slot)?;
            program.buffers.push(slot);
        }
        Ok(program)
    }

    fn stream(&mut self) -> Stream {
        self.streams[self.random.usize(..self.streams.len())].clone()
    }

    fn allocate(&mut self, slot: usize) -> Result<Numbered> {
        let stream = self.stream();
        // Sizes repeat, so that cached blocks are reused.
        let len = if self.random.bool() { MAX_LEN } else { self.random.usize(1..=MAX_LEN) };
        self.model.memory.push(vec![0; len]);
        self.model.spoilt_by.push(BTreeSet::new());
        // Pinning is slow, so only the last slot has such memory.
        let buffer = match slot == SLOTS - 1 && self.random.bool() {
            true => Buffer::Pinned(stream.context().alloc_pinned(len)?),
            false => Buffer::Device(stream.zeros(len)?),
        };
        Ok(Numbered { buffer, serial: self.model.memory.len() - 1 })
    }

    fn serials(&self) -> Vec<usize> {
        self.buffers.iter().map(|slot| slot.serial).collect()
    }

    fn step(&mut self) -> Step {
        let random = &mut self.random;
        let source = random.usize(..SLOTS);
        let target = (source + random.usize(1..SLOTS)) % SLOTS;
        let lens = [source, target].map(|slot| self.buffers[slot].elements().len());
        let len = random.usize(1..=lens[0].min(lens[1]));
        let [from, to] = lens.map(|whole| random.usize(..=whole - len));
        let kinds =
            [Kind::Slices, Kind::Slices, Kind::Pointers, Kind::Copy, Kind::Fill, Kind::Upload];
        let mut kind = random.choice(kinds).unwrap();
        // One error describes only a few, and the model has to see each by name.
        let has_room = self.model.suspects.len() + self.model.unreported.len() < 4;
        if let Some(bad) = self.next_bad.as_mut().filter(|_| has_room && random.u8(..8) == 0) {
            *bad += 1;
            kind = Kind::BadIndex(*bad);
        }
        let source = (source, from..from + len);
        let target = (target, to..to + len);
        Step { kind, source, target, salt: random.u32(..), is_general: random.u8(..4) == 0 }
    }

    fn check(&mut self, slot: usize) -> Result<()> {
        let stream = self.stream();
        let slot = &mut self.buffers[slot];
        if let Some(found) =
            self.model.observe(stream.download(slot.elements()), Some(slot.serial))?
        {
            assert_eq!(found, self.model.memory[slot.serial], "buffer {}", slot.serial);
        }
        Ok(())
    }

    /// Waits for everything, which must report all that is left, and reads each buffer once. No
    /// error may come after that until there is a new bad index.
    fn report_all(&mut self) -> Result<()> {
        self.model.observe(self.streams[0].context().synchronize(), None)?;
        for stream in &self.streams {
            self.model.observe(stream.synchronize(), None)?;
        }
        assert_eq!(self.model.unreported, BTreeSet::new(), "these were lost");
        (0..SLOTS).try_for_each(|slot| self.check(slot))?;
        self.model.suspects.clear();
        Ok(())
    }

    /// Reads or changes the pinned buffer in place, if there is one.
    fn touch_on_host(&mut self) -> Result<()> {
        let Numbered { buffer: Buffer::Pinned(buffer), serial } = &mut self.buffers[SLOTS - 1]
        else {
            return Ok(());
        };
        if self.random.bool() {
            if let Some(found) = self.model.observe(buffer.read(), Some(*serial))? {
                assert_eq!(*found, self.model.memory[*serial], "pinned buffer {serial}");
            }
        } else if let Some(mut found) = self.model.observe(buffer.write(), Some(*serial))? {
            found.reverse();
            self.model.memory[*serial].reverse();
        }
        Ok(())
    }

    fn capture(&mut self) -> Result<()> {
        let steps: Vec<Step> = (0..self.random.usize(1..6)).map(|_| self.step()).collect();
        let graph = self.stream().capture(|main| {
            let branches = [main.clone(), main.fork()?, main.fork()?];
            let mut issue =
                |step: &Step| step.issue(&branches[self.random.usize(..3)], &mut self.buffers);
            steps.iter().try_for_each(&mut issue)
        })?;
        if self.graphs.len() == 3 {
            self.graphs.remove(0);
        }
        self.graphs.push(Recorded { graph, steps, serials: self.serials() });
        Ok(())
    }

    fn operate(&mut self) -> Result<()> {
        let stream = self.stream();
        let slot = self.random.usize(..SLOTS);
        match self.random.u32(..100) {
            0..8 => self.buffers[slot] = self.allocate(slot)?,
            8..10 => self.streams[slot % 4] = stream.context().new_stream()?,
            10..13 => self.check(slot)?,
            13..16 => stream.wait(&self.stream().record()?)?,
            16 => _ = self.model.observe(stream.synchronize(), None)?,
            17..19 => self.capture()?,
            19..27 if !self.graphs.is_empty() => {
                let Recorded { graph, steps, serials } = &self.graphs[slot % self.graphs.len()];
                graph.launch(&stream)?;
                steps.iter().for_each(|step| step.model(serials, &mut self.model));
            }
            27..30 => self.touch_on_host()?,
            30..32 if self.next_bad.is_some() => self.report_all()?,
            _ => {
                let step = self.step();
                step.issue(&stream, &mut self.buffers)?;
                step.model(&self.serials(), &mut self.model);
            }
        }
        Ok(())
    }
}

/// Four threads take turns at two programs, so they meet both within a program and in the context.
/// Only one has bad indices, and the other must never hear of them.
fn run(seed: u64, operations: usize) -> Result<()> {
    let context = own_context()?;
    context.set_block_cache(seed % 2 == 1);
    let programs = [Program::new(&context, seed, true)?, Program::new(&context, !seed, false)?];
    let programs = programs.map(Mutex::new);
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
        program.report_all()?;
        program.report_all()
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
