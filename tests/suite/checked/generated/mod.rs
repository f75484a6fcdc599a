//! Holds the pass to random kernels: wild indices, pointer arithmetic, calls, loops and races.
//!
//! A guarded kernel must never fault or touch a canary. If its reference finds no bad access it
//! must report none and give the original's bits, also with slices that are only just long enough.
//! With one of those an element shorter, it must report.

mod memory;
mod writer;

use std::ops::Range;

use cuda_rt::Result;
use cuda_rt::module::Module;
use cuda_rt::prelude::*;
use cuda_rt::sim::Simulator;
use cuda_rt_ptx::guard::{Contract, Parameter, Sites, guard};
use fastrand::Rng;

use crate::support::own_context;
use memory::{DYNAMIC, REGIONS, Role, SLICES};

/// All is in one buffer, in parts of this many bytes. The first half of each is a canary.
const PART: usize = 8192;
const CAPACITY: usize = PART / 2;
const OUT: usize = SLICES.len();
const RECORD: usize = OUT + 1;
const VERDICT: usize = RECORD + 1;
const THREADS: usize = 64;

/// The bytes of each slice, and of the dynamic shared memory.
type Sizes = [usize; DYNAMIC + 1];

#[derive(Clone, Copy, PartialEq)]
enum Entry {
    Original,
    Reference,
    Guarded,
}

fn start_of(part: usize) -> usize {
    part * PART + CAPACITY
}

fn contract() -> Contract {
    let slice = |element_bytes, mutable| Parameter::Slice {
        element_bytes,
        alignment: element_bytes,
        mutable,
    };
    let slices =
        SLICES.iter().zip(&REGIONS).map(|(&bytes, it)| slice(bytes, it.role != Role::Read));
    Contract {
        symbol: "kernel".into(),
        guarded_symbol: "guarded".into(),
        parameters: slices.chain([slice(4, true), Parameter::Value, Parameter::Value]).collect(),
        allocations: false,
    }
}

struct Bench {
    stream: Stream,
    buffer: DeviceBuffer<u8>,
    /// What the buffer holds before each launch.
    before: Vec<u8>,
}

/// What the buffer holds after a launch.
struct After(Vec<u8>);

impl After {
    fn word(&self, part: usize, offset: usize) -> usize {
        usize::from_le_bytes(self.0[start_of(part) + offset..][..8].try_into().unwrap())
    }

    fn has_report(&self) -> bool {
        self.word(RECORD, 32) != 0
    }

    fn results(&self) -> &[u8] {
        &self.0[..RECORD * PART]
    }
}

impl Bench {
    fn new() -> Result<Self> {
        let mut random = Rng::with_seed(0);
        let mut before = vec![0xC5; (VERDICT + 2) * PART];
        for part in 0..=VERDICT {
            for word in before[start_of(part)..][..CAPACITY].chunks_mut(4) {
                let value = match part {
                    0 => random.u32(..),
                    1 => random.u32(..40),
                    _ => 0,
                };
                word.copy_from_slice(&value.to_le_bytes());
            }
        }
        let stream = lenient_context()?.new_stream()?;
        Ok(Self { buffer: stream.upload(&before)?, stream, before })
    }

    fn launch(
        &mut self,
        module: &Module,
        entry: Entry,
        sizes: Sizes,
        (small, any): (u32, u32),
    ) -> Result<After> {
        for (slot, size) in self.before[start_of(VERDICT) + 128..].chunks_mut(8).zip(sizes) {
            slot.copy_from_slice(&size.to_le_bytes());
        }
        let stream = &self.stream;
        stream.upload_into(&self.before, &mut self.buffer)?;
        let base = self.buffer.ptr().address();
        let address = |part: usize| base + start_of(part) as u64;
        let [a, b, c, d, out] = [0, 1, 2, 3, OUT].map(address);
        let slice =
            |part: usize| [address(part), (sizes[part] / SLICES[part] as usize) as u64, 0, 0];
        let config = LaunchConfig::new(THREADS / 32, 32).shared_bytes(sizes[DYNAMIC]);
        type Words = [u64; 4];
        // SAFETY: the reference and the guarded kernel stay in the buffer, which is what is tested.
        // The original runs only once the reference has found it good.
        unsafe {
            match entry {
                Entry::Original => module
                    .kernel::<(u64, u64, u64, u64, u64, u32, u32)>("kernel")?
                    .launch(stream, config, (a, b, c, d, out, small, any))?,
                Entry::Reference => module
                    .kernel::<(u64, u64, u64, u64, u64, u32, u32, u64)>("reference")?
                    .launch(stream, config, (a, b, c, d, out, small, any, address(VERDICT)))?,
                Entry::Guarded => {
                    let [a, b, c, d] = [0, 1, 2, 3].map(slice);
                    let out = [out, THREADS as u64, 0, 0];
                    let added = [address(RECORD), 1, 1, address(RECORD) + 128];
                    module
                        .kernel::<(Words, Words, Words, Words, Words, u32, u32, Words)>("guarded")?
                        .launch(stream, config, (a, b, c, d, out, small, any, added))?;
                }
            }
        }
        let after = stream.download(&self.buffer)?;
        let writable = |part: usize| match part {
            OUT => 4 * THREADS,
            RECORD => 256,
            VERDICT if entry == Entry::Reference => 128,
            _ if part < OUT && REGIONS[part].role != Role::Read => sizes[part],
            _ => 0,
        };
        for part in 0..=VERDICT + 1 {
            for kept in
                [part * PART..start_of(part), start_of(part) + writable(part)..(part + 1) * PART]
            {
                assert!(
                    after[kept.clone()] == self.before[kept],
                    "a canary of part {part} changed"
                );
            }
        }
        Ok(After(after))
    }

    /// Says whether the kernel was found good. It is `None` for one with races.
    fn judge(&mut self, seed: u64) -> Result<Option<bool>> {
        let random = &mut Rng::with_seed(seed);
        let generated = writer::generate(random);
        let ptx = guard(&generated.ptx, &[contract()], |_| true).unwrap();
        if let Err(refusal) = Sites::read(&ptx, "guarded") {
            panic!("{refusal:?}");
        }
        let module = &self.stream.context().load_ptx(&ptx)?;
        let any = [random.u32(..), u32::MAX, i32::MAX as u32, 1 << 31][random.usize(..4)];
        let values = (random.u32(..5), any.wrapping_sub(random.u32(..4)));
        let unit = |region: usize| SLICES.get(region).map_or(1, |&bytes| bytes as usize);
        let mut sizes: Sizes = std::array::from_fn(|region| match random.u8(..24) {
            0 => random.usize(..40) * unit(region),
            _ => CAPACITY,
        });
        if generated.has_races {
            return self.launch(module, Entry::Guarded, sizes, values).map(|_| None);
        }

        let verdict = self.launch(module, Entry::Reference, sizes, values)?;
        if verdict.word(VERDICT, 0) != 0 {
            let guarded = self.launch(module, Entry::Guarded, sizes, values)?;
            // A pointer that may be meant for either of two regions may stray from one to the other.
            assert!(guarded.has_report() || !generated.is_plain, "a bad access went unreported");
            return Ok(Some(false));
        }
        for (region, size) in sizes.iter_mut().enumerate() {
            *size = verdict.word(VERDICT, 8 + 8 * region).next_multiple_of(unit(region));
        }
        let guarded = self.launch(module, Entry::Guarded, sizes, values)?;
        assert!(!guarded.has_report(), "a good access was reported");
        let original = self.launch(module, Entry::Original, sizes, values)?;
        assert!(guarded.results() == original.results(), "the results differ");
        if let Some(region) =
            random.choice((0..sizes.len()).filter(|&it| sizes[it] > 0).collect::<Vec<_>>())
        {
            sizes[region] -= unit(region);
            assert!(
                self.launch(module, Entry::Guarded, sizes, values)?.has_report(),
                "a short slice went unreported"
            );
        }
        Ok(Some(true))
    }
}

/// Names the seed of a kernel that fails.
struct Witness(u64);

impl Drop for Witness {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("seed {}:\n{}", self.0, writer::generate(&mut Rng::with_seed(self.0)).ptx);
        }
    }
}

fn run(seeds: Range<u64>) -> Result<()> {
    let mut bench = Bench::new()?;
    let judge = |seed| {
        let _witness = Witness(seed);
        bench.judge(seed).unwrap()
    };
    let verdicts: Vec<_> = seeds.map(judge).collect();
    let counts = [Some(true), Some(false), None]
        .map(|kind| verdicts.iter().filter(|&&it| it == kind).count());
    println!("good, bad and racing kernels: {counts:?}");
    assert!(counts.iter().all(|&count| count > verdicts.len() / 10), "{counts:?}");
    Ok(())
}

#[test]
fn random_kernels_stay_inside_and_are_judged_exactly() -> Result<()> {
    run(0..300)
}

#[test]
fn a_generated_loop_ends_even_at_the_greatest_number() -> Result<()> {
    let mut bench = Bench::new()?;
    [1_020_269, 1_046_507].into_iter().try_for_each(|seed| bench.judge(seed).map(drop))
}

/// `CUDA_RT_TEST_SEEDS=FIRST..END` chooses others.
#[test]
#[ignore = "slow"]
fn stress_many_random_kernels() -> Result<()> {
    let seeds = std::env::var("CUDA_RT_TEST_SEEDS").unwrap_or("300..3000".into());
    let (first, end) = seeds.split_once("..").expect("FIRST..END");
    run(first.parse().unwrap()..end.parse().unwrap())
}

/// These kernels race and read unwritten memory on purpose, so a strict simulator will not do.
fn lenient_context() -> Result<Context> {
    if std::env::var_os("CUDA_RT_SIM_STRICT").is_none() {
        return own_context();
    }
    let simulator = Simulator::builder().strict(false).build().unwrap();
    cuda_rt::Device::simulated(&simulator, 0)?.new_context()
}
