//! How cache entries and bundles are laid out.
//!
//! A file is 8 bytes that say what it is, a 32-bit version, the contents, and the XXH3-128 of all
//! that. Numbers are little-endian, and a string is a 64-bit length and its bytes.

use twox_hash::XxHash3_128;

use super::image::Compiled;

/// A kind of file, in the version that this release writes.
pub(crate) struct Format {
    pub(crate) magic: [u8; 8],
    pub(crate) version: u32,
}

/// Why bytes cannot be read.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Unreadable {
    Foreign,
    Version(u32),
    Damaged,
}

impl Format {
    pub(crate) fn write(&self, contents: impl FnOnce(&mut Writer)) -> Vec<u8> {
        let mut writer = Writer(self.magic.into());
        writer.u32(self.version);
        contents(&mut writer);
        writer.u128(writer.digest());
        writer.0
    }

    /// Reads this version or an earlier one, which `contents` is told.
    pub(crate) fn read<T>(
        &self,
        bytes: &[u8],
        contents: impl FnOnce(&mut Reader<'_>, u32) -> Option<T>,
    ) -> Result<T, Unreadable> {
        let mut reader = Reader(bytes.strip_prefix(&self.magic).ok_or(Unreadable::Foreign)?);
        let version = reader.u32().ok_or(Unreadable::Damaged)?;
        if !(1..=self.version).contains(&version) {
            return Err(Unreadable::Version(version));
        }
        let (body, checksum) = reader.0.split_last_chunk().ok_or(Unreadable::Damaged)?;
        if XxHash3_128::oneshot(&bytes[..bytes.len() - checksum.len()]).to_le_bytes() != *checksum {
            return Err(Unreadable::Damaged);
        }
        let mut reader = Reader(body);
        contents(&mut reader, version).filter(|_| reader.0.is_empty()).ok_or(Unreadable::Damaged)
    }
}

/// Collects values so that no two sequences of them give the same bytes.
#[derive(Default)]
pub(crate) struct Writer(Vec<u8>);

impl Writer {
    pub(crate) fn u32(&mut self, value: u32) {
        self.0.extend(value.to_le_bytes());
    }

    pub(crate) fn u128(&mut self, value: u128) {
        self.0.extend(value.to_le_bytes());
    }

    pub(crate) fn count(&mut self, count: usize) {
        self.0.extend((count as u64).to_le_bytes());
    }

    pub(crate) fn bytes(&mut self, bytes: impl AsRef<[u8]>) {
        self.count(bytes.as_ref().len());
        self.0.extend_from_slice(bytes.as_ref());
    }

    pub(crate) fn compiled(&mut self, compiled: &Compiled) {
        self.bytes(compiled.arch.to_string());
        self.u32(compiled.nvrtc.0);
        self.u32(compiled.nvrtc.1);
        self.u32(compiled.accepted.into());
        self.bytes(&compiled.ptx);
        self.bytes(&compiled.cubin);
        self.bytes(&compiled.log);
        self.count(compiled.lowered_names.len());
        for (expression, name) in &compiled.lowered_names {
            self.bytes(expression);
            self.bytes(name);
        }
    }

    pub(crate) fn digest(&self) -> u128 {
        XxHash3_128::oneshot(&self.0)
    }
}

/// Reads what a [`Writer`] wrote. It allocates only for bytes that are there.
pub(crate) struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    pub(crate) fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub(crate) fn u128(&mut self) -> Option<u128> {
        self.array().map(u128::from_le_bytes)
    }

    pub(crate) fn count(&mut self) -> Option<usize> {
        u64::from_le_bytes(self.array()?).try_into().ok()
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.count()?;
        self.0.split_off(..length)
    }

    pub(crate) fn string(&mut self) -> Option<String> {
        str::from_utf8(self.bytes()?).ok().map(str::to_owned)
    }

    pub(crate) fn compiled(&mut self) -> Option<Compiled> {
        Some(Compiled {
            arch: self.string()?.parse().ok()?,
            nvrtc: (self.u32()?, self.u32()?),
            accepted: self.u32()? != 0,
            ptx: self.string().filter(|ptx| ptx.ends_with('\0'))?,
            cubin: self.bytes()?.to_vec(),
            log: self.string()?,
            lowered_names: (0..self.count()?)
                .map(|_| Some((self.string()?, self.string()?)))
                .collect::<Option<_>>()?,
        })
    }
}

/// What the tests of both kinds of file share.
#[cfg(test)]
pub(crate) mod samples {
    use super::*;
    use crate::Arch;

    pub(crate) fn compiled(cubin_bytes: usize) -> Compiled {
        Compiled {
            arch: Arch::new(8, 0),
            nvrtc: (13, 0),
            accepted: true,
            ptx: ".version 9.0\n\0".into(),
            cubin: vec![7; cubin_bytes],
            log: "k(1): warning: é".into(),
            lowered_names: [("k<1>".into(), "_Z1kILi1EEvv".into())].into(),
        }
    }

    /// Expects `reads` to refuse every seeded mutation of `file`, and to survive the same
    /// mutations with their checksums made right.
    pub(crate) fn mutate(file: &[u8], reads: impl Fn(&[u8]) -> bool) {
        assert!(reads(file));
        let mut random = fastrand::Rng::with_seed(5);
        let mut resealed_and_read = 0;
        for round in 0..20_000 {
            let mut bytes = file.to_vec();
            let at = random.usize(..bytes.len() - 8);
            match random.u8(..5) {
                0 => bytes[at] ^= 1 << random.u8(..8),
                1 => bytes.truncate(at),
                2 => bytes.insert(at, random.u8(..)),
                3 => drop(bytes.drain(at..at + random.usize(1..8))),
                _ => {
                    bytes[at..at + 8].copy_from_slice(&(u64::MAX >> random.u8(..64)).to_le_bytes())
                }
            }
            assert!(bytes == file || !reads(&bytes), "round {round} read damaged bytes");
            if let Some((body, checksum)) = bytes.split_last_chunk_mut() {
                *checksum = XxHash3_128::oneshot(body).to_le_bytes();
                resealed_and_read += u32::from(reads(&bytes));
            }
        }
        assert!(resealed_and_read > 0, "no mutation got past the checksum to the parser");
    }
}
