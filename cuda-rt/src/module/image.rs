//! Compiled code from the user, checked so that the driver, which gets no length, stays inside it.

use cuda_rt_sys::driver::*;

const ELF_MAGIC: &[u8] = b"\x7fELF";
const ELF_64_BIT: u8 = 2;
const ELF_MACHINE_CUDA: u64 = 190;
const FATBIN_MAGIC: &[u8] = &0xba55_ed50_u32.to_le_bytes();
const ARCHIVE_MAGIC: &[u8] = b"!<arch>\n";
/// The machine field with which an object file for 64-bit Windows begins.
const COFF_MAGIC: &[u8] = &0x8664_u16.to_le_bytes();
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A copy of the code, aligned and followed by a NUL.
pub(super) struct Code {
    words: Vec<u64>,
    /// In bytes. For PTX it counts the NUL.
    len: usize,
    pub(super) kind: CUjitInputType,
}

impl Code {
    /// Anything that can be linked. The error completes the words "could not load it:".
    pub(super) fn new(bytes: &[u8]) -> Result<Self, &'static str> {
        const CUT_SHORT: &str = "it is cut short: its header describes more bytes than it has";
        let (kind, bytes) = if bytes.starts_with(ELF_MAGIC) {
            elf_is_whole(bytes).ok_or(CUT_SHORT)?;
            let is_cubin = number(bytes, 18, 2) == Some(ELF_MACHINE_CUDA);
            (if is_cubin { CU_JIT_INPUT_CUBIN } else { CU_JIT_INPUT_OBJECT }, bytes)
        } else if bytes.starts_with(FATBIN_MAGIC) {
            fatbin_is_whole(bytes).ok_or(CUT_SHORT)?;
            (CU_JIT_INPUT_FATBINARY, bytes)
        } else if bytes.starts_with(ARCHIVE_MAGIC) {
            (CU_JIT_INPUT_LIBRARY, bytes)
        } else if bytes.starts_with(COFF_MAGIC) {
            (CU_JIT_INPUT_OBJECT, bytes)
        } else {
            (CU_JIT_INPUT_PTX, ptx_text(bytes)?)
        };
        let mut words = vec![0_u64; bytes.len() / size_of::<u64>() + 1];
        // SAFETY: the words have room for the bytes, and one more.
        unsafe { words.as_mut_ptr().cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
        Ok(Self { words, len: bytes.len() + usize::from(kind == CU_JIT_INPUT_PTX), kind })
    }

    pub(super) fn ptx(bytes: &[u8]) -> Result<Self, &'static str> {
        let code = Self::loadable(bytes)?;
        (code.kind == CU_JIT_INPUT_PTX).then_some(code).ok_or("it is a binary; use `load_module`")
    }

    /// What can be loaded without linking.
    pub(super) fn loadable(bytes: &[u8]) -> Result<Self, &'static str> {
        let code = Self::new(bytes)?;
        match code.kind {
            CU_JIT_INPUT_OBJECT | CU_JIT_INPUT_LIBRARY => {
                Err("it is a host object or archive; `Context::link` makes a cubin of one")
            }
            _ => Ok(code),
        }
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        // SAFETY: the words hold at least that many bytes.
        unsafe { std::slice::from_raw_parts(self.words.as_ptr().cast(), self.len) }
    }
}

fn ptx_text(bytes: &[u8]) -> Result<&[u8], &'static str> {
    let mut text = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
    while let [rest @ .., 0] = text {
        text = rest;
    }
    let has = |word: &[u8]| text.windows(word.len()).any(|window| window == word);
    // The driver takes other first bytes for the magic numbers of formats that hold pointers.
    let starts_as_text =
        text.iter().take(4).all(|b| b.is_ascii_graphic() || b.is_ascii_whitespace());
    if text.contains(&0) || !(starts_as_text || text.starts_with(b"/")) {
        Err("it is not a cubin, a fatbin or PTX, which has to be saved as ASCII or UTF-8")
    } else if !has(b".version") {
        Err("it is not PTX, which has a `.version` line; for CUDA C++, use `KernelSource`")
    } else {
        Ok(text)
    }
}

/// The little-endian number of `width` bytes at `offset`.
fn number(bytes: &[u8], offset: u64, width: usize) -> Option<u64> {
    let field = bytes.get(usize::try_from(offset).ok()?..)?.get(..width)?;
    Some(field.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

/// `None` unless `size` bytes at `offset` lie inside the file.
fn holds(bytes: &[u8], offset: u64, size: u64) -> Option<()> {
    (offset.checked_add(size)? <= bytes.len() as u64).then_some(())
}

/// Checks that each entry, a header and its code, lies inside the fatbin.
fn fatbin_is_whole(bytes: &[u8]) -> Option<()> {
    let header_size = number(bytes, 6, 2)?;
    let contents_size = number(bytes, 8, 8)?;
    holds(bytes, header_size, contents_size)?;
    let mut entry = header_size;
    let end = header_size + contents_size;
    while entry < end {
        let header_size = number(bytes, entry + 4, 4)?;
        let size = number(bytes, entry + 8, 8)?;
        entry = (entry + header_size).checked_add(size).filter(|&next| next > entry)?;
    }
    holds(bytes, entry, 0)
}

/// Checks that both tables of a 64-bit ELF file, and all that they describe, lie inside it.
fn elf_is_whole(bytes: &[u8]) -> Option<()> {
    /// Where the header has a table's offset, entry size and count, and an entry its offset and size.
    const SEGMENTS: [u64; 5] = [32, 54, 56, 8, 32];
    const SECTIONS: [u64; 5] = [40, 58, 60, 24, 32];
    const SECTION_TYPE: u64 = 4;
    const NO_BITS: u64 = 8;
    /// From here on types are the processor's. Those for shared memory have a size and no bytes.
    const FIRST_CUDA_TYPE: u64 = 0x7000_0000;

    if *bytes.get(4)? != ELF_64_BIT {
        return None;
    }
    for layout @ [table, entry_size, count, offset, size] in [SEGMENTS, SECTIONS] {
        let table = number(bytes, table, 8)?;
        let entry_size = number(bytes, entry_size, 2)?;
        let count = number(bytes, count, 2)?;
        holds(bytes, table, entry_size * count)?;
        for entry in (0..count).map(|index| table + index * entry_size) {
            let kind = number(bytes, entry + SECTION_TYPE, 4)?;
            let is_bare = layout == SECTIONS && (kind == NO_BITS || kind >= FIRST_CUDA_TYPE);
            let size = if is_bare { 0 } else { number(bytes, entry + size, 8)? };
            holds(bytes, number(bytes, entry + offset, 8)?, size)?;
        }
    }
    Some(())
}
