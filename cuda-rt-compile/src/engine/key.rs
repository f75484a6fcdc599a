//! The names under which images are kept.

use std::hash::{Hash, Hasher};

use cuda_rt_sys::nvrtc::Install;
use twox_hash::XxHash3_128;

use super::choice::Choice;
use super::invoke::Depth;
use super::{Program, Target, stand_ins};

/// Raise this with any change to what NVRTC is told, or to what is done with its output.
const REVISION: u32 = 7;

/// Names a request within this process.
pub(super) fn in_process(program: &Program, target: &Target, depth: Depth) -> u128 {
    digest((program, target, depth))
}

/// Names an entry of the disk cache, by everything that goes into it.
///
/// `Hash` may change with Rust's version, which costs a miss and no more.
pub(super) fn on_disk(program: &Program, choice: Choice, depth: Depth, install: &Install) -> u128 {
    let Program { name, source, headers, options, name_expressions, searched: _ } = program;
    let ours = (env!("CARGO_PKG_VERSION"), REVISION, stand_ins::HEADERS);
    let device = (choice.target.arch(), choice.target.is_ptx(), choice.circumstances());
    digest((name, source, headers, options, name_expressions, device, depth, install, ours))
}

fn digest(value: impl Hash) -> u128 {
    /// Hashing one buffer is much quicker than hashing its many small parts.
    struct Buffer(Vec<u8>);

    impl Hasher for Buffer {
        fn write(&mut self, bytes: &[u8]) {
            self.0.extend_from_slice(bytes);
        }

        fn finish(&self) -> u64 {
            XxHash3_128::oneshot(&self.0) as u64
        }
    }

    let mut buffer = Buffer(Vec::with_capacity(16 << 10));
    value.hash(&mut buffer);
    XxHash3_128::oneshot(&buffer.0)
}
