//! The arithmetic and the layouts of `wgmma`, for one of its four warps: 16 rows of the product.

use super::Type::{self, *};
use super::fp8::Fp8;
use super::ieee::Format;
use super::matrix::Element;
use super::{LANES, Modifiers, Register};

/// The rows of A and of the sums that a warp has.
pub(crate) const WARP_ROWS: usize = 16;
/// The bytes of a row of A, whatever its type.
pub(crate) const DEPTH_BYTES: usize = 32;

/// `D = A * B + D`. A factor is given as lines of [`DEPTH_BYTES`]: A's rows, and B's columns.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GroupProduct {
    pub(crate) columns: usize,
    factors: [Element; 2],
    sums: Type,
    saturate: bool,
}

/// The bytes of one line of a factor.
pub(crate) type Line = [u8; DEPTH_BYTES];

impl GroupProduct {
    /// Decodes the modifiers after `mma_async`.
    pub(crate) fn decode(modifiers: &[&str]) -> Option<Self> {
        let (types, mut words) = Modifiers::split(modifiers);
        let shape = modifiers.iter().find(|word| word.starts_with("m64n"))?;
        words.take(shape);
        let (columns, depth) = shape.strip_prefix("m64n")?.split_once('k')?;
        let columns: usize = columns.parse().ok()?;
        let (sums, factors) = match types[..] {
            [sums @ (F16 | F32)] => {
                (sums, [Fp8::take(&mut words)?, Fp8::take(&mut words)?].map(Element::Fp8))
            }
            [sums, a, b] => {
                let exists = matches!(
                    (sums, a, b),
                    (F16 | F32, F16, F16)
                        | (F32, Bf16, Bf16)
                        | (F32, Tf32, Tf32)
                        | (S32, S8 | U8, S8 | U8)
                );
                exists.then_some((sums, [a, b].map(Element::Plain)))?
            }
            _ => return None,
        };
        let product =
            Self { columns, factors, sums, saturate: sums == S32 && words.take("satfinite") };
        let is_valid = depth.parse() == Ok(DEPTH_BYTES / product.element_bytes())
            && (8..=256).contains(&columns)
            && columns.is_multiple_of(8);
        (is_valid && words.take("sync") && words.take("aligned") && words.all_taken())
            .then_some(product)
    }

    /// The size of an element of either factor.
    pub(crate) fn element_bytes(&self) -> usize {
        self.factors[0].bits() / 8
    }

    pub(crate) fn is_integer(&self) -> bool {
        self.sums == S32
    }

    /// How many registers each lane has of the sums.
    pub(crate) fn registers(&self) -> usize {
        self.columns * self.sums.bits() as usize / 64
    }

    /// The rows of an A that is in four registers.
    pub(crate) fn rows_of(registers: &[Register]) -> Vec<Line> {
        let mut rows = vec![[0; DEPTH_BYTES]; WARP_ROWS];
        for (index, register) in registers.iter().enumerate() {
            for (lane, &value) in register.iter().enumerate() {
                let row = &mut rows[index % 2 * 8 + lane / 4];
                row[index / 2 * 16 + lane % 4 * 4..][..4]
                    .copy_from_slice(&(value as u32).to_le_bytes());
            }
        }
        rows
    }

    /// For each of the sums: its register, lane and shift, and its row and column.
    pub(crate) fn places(&self) -> impl Iterator<Item = ([usize; 3], [usize; 2])> {
        let bits = self.sums.bits() as usize;
        (0..self.columns / 2).flat_map(move |element| {
            (0..LANES).map(move |lane| {
                let row = element / 2 % 2 * 8 + lane / 4;
                let column = element / 4 * 8 + lane % 4 * 2 + element % 2;
                ([element * bits / 32, lane, element * bits % 32], [row, column])
            })
        })
    }

    /// The bits of a register that one of the sums takes, from its shift on.
    pub(crate) fn sum_mask(&self) -> u64 {
        self.sums.mask()
    }

    /// Adds the product, or its negative, to `sums`. As for `mma`, floats are added in `f64`.
    pub(crate) fn execute(&self, sums: &mut [Register], a: &[Line], b: &[Line], negates: bool) {
        let size = self.element_bytes();
        let numbers = |lines: &[Line], element: Element| -> Vec<f64> {
            let bits =
                |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
            lines.as_flattened().chunks(size).map(|bytes| element.number(bits(bytes))).collect()
        };
        let a = numbers(a, self.factors[0]);
        let b = numbers(b, self.factors[1]);
        let depth = DEPTH_BYTES / size;
        let mask = self.sum_mask();
        for ([register, lane, shift], [row, column]) in self.places() {
            let terms = a[row * depth..][..depth].iter().zip(&b[column * depth..]);
            let product: f64 = terms.map(|(a, b)| a * b).sum();
            let value = &mut sums[register][lane];
            let old = Element::Plain(self.sums).number(*value >> shift & mask);
            let sum = if negates { old - product } else { old + product };
            let bits = match self.sums {
                S32 if self.saturate => u64::from(sum as i32 as u32),
                S32 => u64::from(sum as i64 as u32),
                float => Format::of(float).nearest(sum + 0.0),
            };
            *value = *value & !(mask << shift) | bits << shift;
        }
    }
}
