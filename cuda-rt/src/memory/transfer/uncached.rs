//! Filling pinned memory without pulling it into the host's caches.

use std::mem::MaybeUninit;

/// Copies `source` to `target`, which is as long, with stores that go straight to memory. For large
/// uploads that saves reading each line first, and the device fetching it out of a core's cache.
#[cfg(target_arch = "x86_64")]
pub(super) fn copy_uncached(source: &[MaybeUninit<u8>], target: &mut [MaybeUninit<u8>]) {
    const LINE: usize = 64;
    let aligned = target.as_ptr().addr().is_multiple_of(LINE);
    let whole_lines = if aligned { source.len() / LINE * LINE } else { 0 };
    let (head, tail) = target.split_at_mut(whole_lines);
    tail.copy_from_slice(&source[whole_lines..]);
    if whole_lines == 0 {
        return;
    }
    // SAFETY: both sides have that many bytes, the target is aligned, and the fence orders the
    // stores. The intrinsics would not do, since padding is not initialised.
    unsafe {
        std::arch::asm!(
            "2:",
            "movdqu {a}, [{from} + {at}]",
            "movdqu {b}, [{from} + {at} + 16]",
            "movdqu {c}, [{from} + {at} + 32]",
            "movdqu {d}, [{from} + {at} + 48]",
            "movntdq [{to} + {at}], {a}",
            "movntdq [{to} + {at} + 16], {b}",
            "movntdq [{to} + {at} + 32], {c}",
            "movntdq [{to} + {at} + 48], {d}",
            "add {at}, 64",
            "cmp {at}, {end}",
            "jb 2b",
            "sfence",
            from = in(reg) source.as_ptr(),
            to = in(reg) head.as_mut_ptr(),
            end = in(reg) whole_lines,
            at = inout(reg) 0_usize => _,
            a = out(xmm_reg) _,
            b = out(xmm_reg) _,
            c = out(xmm_reg) _,
            d = out(xmm_reg) _,
            options(nostack),
        );
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) fn copy_uncached(source: &[MaybeUninit<u8>], target: &mut [MaybeUninit<u8>]) {
    target.copy_from_slice(source);
}
