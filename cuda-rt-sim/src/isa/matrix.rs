//! The matrix instructions.
//!
//! Every fragment is a list of tiles, one in each register. A tile has eight lines, and four
//! adjacent lanes share a line. Where a line holds eight 32-bit sums, the tile takes two registers.

use super::Type::{self, *};
use super::fp8::Fp8;
use super::ieee::Format;
use super::{LANES, Mode, Modifiers, Operands, Operation, Register};

/// `[m, n, k]`: A is `m` by `k`, B is `k` by `n`, and C and D are `m` by `n`.
type Shape = [usize; 3];

const WMMA_SHAPES: [(&str, Shape); 4] = [
    ("m16n16k8", [16, 16, 8]),
    ("m16n16k16", [16, 16, 16]),
    ("m32n8k16", [32, 8, 16]),
    ("m8n32k16", [8, 32, 16]),
];
const MMA_SHAPES: [(&str, Shape); 5] = [
    ("m16n8k4", [16, 8, 4]),
    ("m16n8k8", [16, 8, 8]),
    ("m16n8k16", [16, 8, 16]),
    ("m16n8k32", [16, 8, 32]),
    ("m8n8k16", [8, 8, 16]),
];
/// Whether memory holds the matrix column by column.
const ORDERS: [(&str, bool); 2] = [("row", false), ("col", true)];

/// The most elements that a fragment has.
const MAX_ELEMENTS: usize = 512;

/// What a matrix is made of.
#[derive(Clone, Copy, Debug)]
pub(super) enum Element {
    Plain(Type),
    Fp8(Fp8),
}

impl Element {
    pub(super) fn bits(self) -> usize {
        match self {
            Self::Plain(ty) => ty.bits() as usize,
            Self::Fp8(_) => 8,
        }
    }

    #[inline]
    pub(super) fn number(self, bits: u64) -> f64 {
        match self {
            Self::Plain(F16) => half::f16::from_bits(bits as u16).to_f64_const(),
            Self::Plain(Bf16) => f32::from_bits((bits as u32) << 16).into(),
            Self::Plain(Tf32) => f32::from_bits(bits as u32 & u32::MAX << 13).into(),
            Self::Plain(F32) => f32::from_bits(bits as u32).into(),
            Self::Plain(integer) => integer.value(bits) as i32 as f64,
            Self::Fp8(format) => format.number(bits as u8),
        }
    }
}

/// How a matrix lies in a warp's registers.
#[derive(Clone, Copy, Debug)]
struct Layout {
    ty: Type,
    /// What its elements are, if `ty` is only their size.
    fp8: Option<Fp8>,
    rows: usize,
    columns: usize,
    /// How many adjacent elements of a line each lane holds.
    run: usize,
    /// Whether the lines of a tile are columns.
    transposed: bool,
    /// Whether successive tiles go along their lines first, and only then to further lines.
    along_first: bool,
}

impl Layout {
    /// The layouts of A, B and the sums. PTX fixes those of `mma`, and leaves `wmma`'s open.
    /// A wide product is laid out as the transpose of a tall one.
    fn all([m, n, k]: Shape, [a, b, sums]: [Type; 3]) -> [Self; 3] {
        let factor = |ty: Type, rows, columns, transposed| {
            let run = 32 / ty.bits() as usize;
            Self {
                ty,
                fp8: None,
                rows,
                columns,
                run,
                transposed,
                along_first: transposed && m >= n,
            }
        };
        [
            factor(a, m, k, false),
            factor(b, k, n, true),
            Self {
                ty: sums,
                fp8: None,
                rows: m,
                columns: n,
                run: 2,
                transposed: m < n,
                along_first: false,
            },
        ]
    }

    /// The number of elements in each lane.
    fn elements(&self) -> usize {
        self.rows * self.columns / LANES
    }

    fn registers(&self) -> usize {
        self.elements() * self.ty.bits() as usize / 32
    }

    /// The row and column of a lane's `element`. Elements beyond the last repeat the first ones.
    fn position(&self, lane: usize, element: usize) -> (usize, usize) {
        let (lines, length) =
            if self.transposed { (self.columns, self.rows) } else { (self.rows, self.columns) };
        let tile = element % self.elements() / self.run;
        let tile_length = 4 * self.run;
        let along = length / tile_length;
        let across = (lines / 8).min(2);
        let (tile_line, tile_place) = if self.along_first {
            (tile / along, tile % along)
        } else {
            (tile % across + tile / (across * along) * across, tile / across % along)
        };
        let line = tile_line * 8 + lane / 4;
        let place = tile_place * tile_length + lane % 4 * self.run + element % self.run;
        if self.transposed { (place, line) } else { (line, place) }
    }

    /// Each element's lane, register, shift within that, and index in the row-major matrix.
    fn places(&self) -> impl Iterator<Item = (usize, usize, usize, usize)> {
        (0..self.elements()).flat_map(move |element| {
            let bit = element * self.ty.bits() as usize;
            let (row, column) = self.position(0, element);
            (0..LANES).map(move |lane| {
                let line = lane / 4;
                let place = lane % 4 * self.run;
                let (down, right) = if self.transposed { (place, line) } else { (line, place) };
                (lane, bit / 32, bit % 32, (row + down) * self.columns + column + right)
            })
        })
    }

    fn gather(&self, registers: &[Register]) -> [f64; MAX_ELEMENTS] {
        let mut matrix = [0.0; MAX_ELEMENTS];
        self.places().for_each(|(lane, register, shift, index)| {
            let bits = registers[register][lane] >> shift & self.ty.mask();
            matrix[index] = self.fp8.map_or(Element::Plain(self.ty), Element::Fp8).number(bits);
        });
        matrix
    }
}

/// How `ldmatrix`, `wmma.load` or `wmma.store` spreads a matrix in memory over a warp.
///
/// Memory holds the matrix as lines of adjacent elements. For `ldmatrix`, lane `n` gives the
/// address of line `n`. For `wmma`, line `n` starts `n * stride` elements after the one address.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fragment {
    /// The number of 32-bit registers in each lane.
    pub(crate) registers: usize,
    /// The size of an element: 2 or 4. Elements fill a register from its low bits up.
    pub(crate) element_bytes: usize,
    /// The number of elements in a line, which is also `wmma`'s default stride.
    pub(crate) line_length: usize,
    layout: Layout,
    by_columns: bool,
}

impl Fragment {
    /// Decodes `ldmatrix`, or `wmma` with modifiers from `load` or `store` on, less the state space.
    pub(crate) fn decode(opcode: &str, modifiers: &[&str]) -> Option<Self> {
        let (types, mut words) = warp_wide(modifiers)?;
        let (layout, by_columns) = match (opcode, &types[..]) {
            ("ldmatrix" | "stmatrix", [B16]) if words.take("m8n8") => {
                let lines = words.pick(&[("x1", 8), ("x2", 16), ("x4", 32)])?;
                let [rows, columns, _] = Layout::all([lines, 8, 8], [B16; 3]);
                let columns = Layout { rows: 8, columns: lines, ..columns };
                if words.take("trans") {
                    (Layout { transposed: false, ..columns }, true)
                } else {
                    (rows, false)
                }
            }
            ("wmma", &[ty]) => {
                let shape @ [.., k] = words.pick(&WMMA_SHAPES)?;
                let [a, b, sums] = Layout::all(shape, [ty; 3]);
                let layout = match (modifiers.get(..2)?, (ty, k)) {
                    (["load", "a"], (F16 | Bf16, 16) | (Tf32, 8)) => a,
                    (["load", "b"], (F16 | Bf16, 16) | (Tf32, 8)) => b,
                    (["load", "c"] | ["store", "d"], (F16, 16) | (F32, _)) => sums,
                    _ => return None,
                };
                words.take(modifiers[0]);
                words.take(modifiers[1]);
                (layout, words.pick(&ORDERS)?)
            }
            _ => return None,
        };
        let is_factor = opcode == "wmma" && matches!(modifiers[1], "a" | "b");
        words.all_taken().then(|| Self {
            registers: if is_factor { wmma_factor_registers(&layout) } else { layout.registers() },
            element_bytes: layout.ty.bits() as usize / 8,
            line_length: if by_columns { layout.rows } else { layout.columns },
            layout,
            by_columns,
        })
    }

    /// The line, and the place in it, of a lane's `element`, counted through all its registers.
    pub(crate) fn locate(&self, lane: usize, element: usize) -> (usize, usize) {
        let (row, column) = self.layout.position(lane, element);
        if self.by_columns { (column, row) } else { (row, column) }
    }
}

/// `wmma` gives an `f16` factor eight registers, however few it needs.
fn wmma_factor_registers(layout: &Layout) -> usize {
    if layout.ty == F16 { 8 } else { layout.registers() }
}

/// Splits the modifiers of an instruction that all lanes execute together.
fn warp_wide<'a>(modifiers: &[&'a str]) -> Option<(Vec<Type>, Modifiers<'a>)> {
    let (types, mut words) = Modifiers::split(modifiers);
    (words.take("sync") && words.take("aligned")).then_some((types, words))
}

/// A warp's `D = A * B + C`: `mma` or `wmma.mma`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mma {
    /// The number of registers in D, A, B and C. None is above 8.
    pub(crate) registers: [usize; 4],
    layouts: [Layout; 4],
    saturate: bool,
}

impl Mma {
    /// Decodes `mma`, or `wmma` with modifiers from `mma` on.
    pub(crate) fn decode(opcode: &str, modifiers: &[&str]) -> Option<Self> {
        let (types, mut words) = warp_wide(modifiers)?;
        let orders = [words.pick(&ORDERS)?, words.pick(&ORDERS)?];
        let is_wmma = opcode == "wmma" && words.take("mma");
        let fp8 = [Fp8::take(&mut words), Fp8::take(&mut words)];
        let (shape, [d, a, b, c]) = if fp8 != [None; 2] {
            let shape = words.pick(&MMA_SHAPES)?;
            let exists =
                opcode == "mma" && shape == [16, 8, 32] && types == [F32; 2] && fp8[1].is_some();
            (exists && orders == [false, true]).then_some((shape, [F32, B8, B8, F32]))?
        } else if is_wmma {
            let shape @ [.., k] = words.pick(&WMMA_SHAPES)?;
            let types = match (&types[..], k) {
                (&[d @ (F16 | F32), c @ (F16 | F32)], 16) => [d, F16, F16, c],
                ([F32, Bf16, Bf16, F32], 16) => [F32, Bf16, Bf16, F32],
                ([F32, Tf32, Tf32, F32], 8) => [F32, Tf32, Tf32, F32],
                _ => return None,
            };
            (shape, types)
        } else {
            let shape = words.pick(&MMA_SHAPES)?;
            let types = <[Type; 4]>::try_from(types).ok()?;
            let exists = matches!(
                (shape, types),
                (
                    [16, 8, 8 | 16],
                    [F16, F16, F16, F16] | [F32, F16, F16, F32] | [F32, Bf16, Bf16, F32]
                ) | ([16, 8, 4 | 8], [F32, Tf32, Tf32, F32])
                    | ([_, 8, 16 | 32], [S32, S8 | U8, S8 | U8, S32])
            );
            (opcode == "mma" && exists && orders == [false, true]).then_some((shape, types))?
        };
        let saturate = d == S32 && words.take("satfinite");
        let [a, b, c] = Layout::all(shape, [a, b, c]);
        let a = Layout { fp8: fp8[0], ..a };
        let b = Layout { fp8: fp8[1], ..b };
        let d = Layout { ty: d, ..c };
        let factor = if is_wmma { wmma_factor_registers } else { Layout::registers };
        let registers = [d.registers(), factor(&a), factor(&b), c.registers()];
        words.all_taken().then_some(Self { registers, layouts: [d, a, b, c], saturate })
    }

    /// Computes D in all lanes. The slices have the lengths in [`Self::registers`].
    ///
    /// PTX leaves the order and rounding of float sums open. These are made in `f64`.
    pub(crate) fn execute(
        &self,
        d: &mut [Register],
        a: &[Register],
        b: &[Register],
        c: &[Register],
    ) {
        let [result, left, right, addend] = &self.layouts;
        let a = left.gather(a);
        let b = right.gather(b);
        let mut sums = addend.gather(c);
        let rows = sums.chunks_exact_mut(result.columns).take(result.rows);
        for (sums, a) in rows.zip(a.chunks_exact(left.columns)) {
            for (a, b) in a.iter().zip(b.chunks_exact(right.columns)) {
                sums.iter_mut().zip(b).for_each(|(sum, b)| *sum += a * b);
            }
        }
        d.fill([0; LANES]);
        result.places().for_each(|(lane, register, shift, index)| {
            let bits = match result.ty {
                S32 if self.saturate => u64::from(sums[index] as i32 as u32),
                S32 => u64::from(sums[index] as i64 as u32),
                // A sum of negative zeros is positive here.
                float => Format::of(float).nearest(sums[index] + 0.0),
            };
            d[register][lane] |= bits << shift;
        });
    }
}

/// `movmatrix`, which transposes one tile.
pub(super) fn decode_transpose(
    opcode: &str,
    types: &[Type],
    words: &mut Modifiers,
) -> Option<Operation> {
    unsafe fn transpose(_: &Operation, operands: &Operands, mask: u32) {
        // SAFETY: the caller vouches for the source.
        let tile = unsafe { *operands.sources[0] };
        let at =
            |row: usize, column: usize| tile[row * 4 + column / 2] >> (column % 2 * 16) & 0xffff;
        // SAFETY: the caller vouches for the destination, and the source has been copied.
        let destination = unsafe { &mut *operands.destinations[0] };
        for lane in (0..LANES).filter(|lane| mask >> lane & 1 == 1) {
            let row = lane / 4;
            let column = lane % 4 * 2;
            destination[lane] = at(column, row) | at(column + 1, row) << 16;
        }
    }
    let complete = ["sync", "aligned", "m8n8", "trans"].iter().all(|word| words.take(word));
    let operation = Operation::uniform(1, Mode::of(B32), |_, [a, ..]| a);
    (opcode == "movmatrix" && types == [B16] && complete)
        .then_some(Operation { warp: transpose, ..operation })
}
