//! What kernels did, counted for each line of their source.
//!
//! `machine` fills in [`Counts`] for each instruction, with the hardware's rules from `traffic`.
//! A `recorder` adds them up by line, `findings` picks out the waste, and `text` and `html` show it.

mod findings;
mod html;
mod recorder;
mod source;
mod text;
pub(crate) mod traffic;

use std::ops::{AddAssign, Deref};
use std::sync::Arc;

pub(crate) use recorder::{Recorder, record_for_file};
pub(crate) use source::{Excerpt, Place};

macro_rules! counts {
    ($($(#[$doc:meta])* $field:ident,)*) => {
        /// What some code did, over all its warps and launches.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Counts {
            $($(#[$doc])* pub $field: u64,)*
        }

        impl AddAssign for Counts {
            fn add_assign(&mut self, other: Self) {
                $(self.$field += other.$field;)*
            }
        }
    };
}

counts! {
    /// PTX instructions, each counted once for a warp.
    instructions,
    /// The lanes that took part in them: 32 for each, unless a warp has diverged or is not full.
    active_lanes,
    /// The 32-byte sectors of global memory that each instruction touched, added up.
    global_sectors,
    /// The fewest sectors that could have held the same bytes.
    ideal_global_sectors,
    /// The passes that shared memory needed. One pass serves one word of each bank.
    shared_wavefronts,
    /// Those passes that were needed only because lanes wanted different words of one bank.
    bank_conflicts,
    /// The bytes read from and written to arrays in local memory. Spills are not among them.
    local_bytes,
    /// Atomic operations, each counted once for a thread.
    atomics,
    /// Those of them that had the same address as a lower lane of the same instruction.
    atomic_conflicts,
}

impl Counts {
    /// The mean number of lanes in an instruction, up to 32.
    pub fn lanes_per_instruction(&self) -> f64 {
        self.active_lanes as f64 / self.instructions.max(1) as f64
    }
}

/// One line of one kernel. It dereferences to its [`Counts`].
///
/// Code from CUDA's and cuda-rt's headers counts for the line that calls it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LineProfile {
    /// The path of its file, or `PTX` for code without line information.
    pub file: String,
    /// Its number in the file, from 1.
    pub number: u32,
    /// What it did.
    pub counts: Counts,
}

impl Deref for LineProfile {
    type Target = Counts;

    fn deref(&self) -> &Counts {
        &self.counts
    }
}

/// All the launches of one kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelProfile {
    /// Its name, with any template arguments.
    pub name: String,
    /// How often it ran.
    pub launches: u64,
    /// The registers of each thread, if cuda-rt compiled the kernel and so can ask the assembler.
    pub registers: Option<u32>,
    /// The bytes of stores and loads in its code that spill registers, likewise.
    pub spill_bytes: Option<u32>,
    /// The share of a multiprocessor's threads that its blocks can fill, in the worst launch.
    pub occupancy: f64,
    /// The lines that ran, by file and number.
    pub lines: Vec<LineProfile>,
    source: Arc<Excerpt>,
}

impl KernelProfile {
    /// The sum of its lines.
    pub fn total(&self) -> Counts {
        let mut total = Counts::default();
        self.lines.iter().for_each(|line| total += line.counts);
        total
    }

    /// The text of a line, which is empty if it is not known.
    fn text_of(&self, line: &LineProfile) -> &str {
        self.source.get(&(line.file.clone(), line.number)).map_or("", String::as_str)
    }
}

/// What a simulator's kernels have done. It counts, and says nothing of time.
///
/// As text, it lists each kernel's most wasteful lines, with the usual remedy.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    kernels: Vec<KernelProfile>,
}

impl Profile {
    /// The kernels, in the order in which they first ran.
    pub fn kernels(&self) -> impl Iterator<Item = &KernelProfile> {
        self.kernels.iter()
    }

    /// The first kernel with this name.
    pub fn kernel(&self, name: &str) -> Option<&KernelProfile> {
        self.kernels().find(|kernel| kernel.name == name)
    }

    /// The lines of every kernel. One that several kernels share comes once for each.
    pub fn lines(&self) -> impl Iterator<Item = &LineProfile> {
        self.kernels().flat_map(|kernel| &kernel.lines)
    }

    /// A web page that shows the source as a heat map. It has no scripts, and loads nothing.
    pub fn to_html(&self) -> String {
        html::Page(self).to_string()
    }
}
