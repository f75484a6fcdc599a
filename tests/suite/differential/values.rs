//! The inputs: every pair of edge values, and then seeded random ones.

/// The number of threads that run each form, each on its own inputs.
pub const CASES: usize = 4096;

/// The number of edge values of each kind.
const EDGES: usize = 40;

/// Scrambles `state` (the SplitMix64 finaliser). Recorded answers depend on this never changing.
pub fn mix(state: u64) -> u64 {
    let z = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ z >> 31
}

struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = mix(self.0);
        self.0
    }

    fn below(&mut self, limit: u64) -> u64 {
        self.next() % limit
    }

    fn between(&mut self, low: i64, high: i64) -> i64 {
        low + self.below((high - low + 1) as u64) as i64
    }
}

/// The layout of a floating-point type.
#[derive(Clone, Copy)]
pub struct Float {
    exponent_bits: u32,
    fraction_bits: u32,
}

impl Float {
    /// The layout of a PTX type, or of each half of a pair.
    pub fn of(ty: &str) -> Option<Self> {
        let (exponent_bits, fraction_bits) = match ty {
            "f16" | "f16x2" => (5, 10),
            "bf16" | "bf16x2" => (8, 7),
            "f32" | "tf32" => (8, 23),
            "f64" => (11, 52),
            _ => return None,
        };
        Some(Self { exponent_bits, fraction_bits })
    }

    pub fn bits(self) -> u32 {
        1 + self.exponent_bits + self.fraction_bits
    }

    pub fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    fn bias(self) -> i64 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    /// `2^exponent`, or zero or infinity where that is not a normal number.
    fn power(self, exponent: i64) -> u64 {
        ((exponent + self.bias()).clamp(0, 2 * self.bias() + 1) as u64) << self.fraction_bits
    }

    pub fn number(self, bits: u64) -> f64 {
        let field = ((bits & (self.sign() - 1)) >> self.fraction_bits) as i64;
        let unit = 1_u64 << self.fraction_bits;
        let fraction = (bits % unit) as f64 / unit as f64;
        let magnitude = match field {
            0 => fraction * 2_f64.powi(1 - self.bias() as i32),
            _ if field <= 2 * self.bias() => {
                (1.0 + fraction) * 2_f64.powi((field - self.bias()) as i32)
            }
            _ if fraction == 0.0 => f64::INFINITY,
            _ => f64::NAN,
        };
        if bits & self.sign() == 0 { magnitude } else { -magnitude }
    }

    fn edge(self, index: usize) -> u64 {
        let normal = 1 << self.fraction_bits;
        let one = self.power(0);
        let infinity = self.power(9999);
        let half = normal / 2;
        let magnitudes: [u64; EDGES / 2] = [
            0,
            1,
            half,
            normal - 1,
            normal,
            normal + 1,
            self.power(-1),
            one - 2,
            one - 1,
            one,
            one + 1,
            one + half,
            self.power(1) + half / 2,
            self.power(-1 - i64::from(self.fraction_bits)),
            self.power(self.fraction_bits.into()) + 1,
            self.power(self.bias() - 1) + 1,
            infinity - 1,
            infinity,
            infinity + half + 5,
            infinity + half / 2 + 3,
        ];
        magnitudes[index / 2] | (index as u64 % 2 * self.sign())
    }

    /// All sources of a `case` have the same sort of exponent, so that they cancel and tie.
    fn random(self, case: usize, random: &mut Random) -> u64 {
        /// Where some type's range ends, or its values become whole.
        const LIMITS: [i64; 16] =
            [-150, -149, -134, -127, -126, -25, -24, -15, 7, 15, 23, 31, 52, 63, 127, 1023];
        let bias = self.bias();
        let exponent = match case % 6 {
            0 => random.between(-bias, bias + 1),
            1 => random.between(-2, 2),
            2 => random.between(-bias.min(30), bias.min(66)),
            3 => LIMITS[random.below(16) as usize].clamp(-bias, bias - 1) + random.between(0, 1),
            4 => -bias / 2 + random.between(-6, 2),
            _ => [-bias, 1 - bias, -1, 0, bias][random.below(5) as usize],
        };
        self.with_exponent(exponent, random)
    }

    fn with_exponent(self, exponent: i64, random: &mut Random) -> u64 {
        let cut = random.below(self.fraction_bits.into());
        let fraction = match random.below(6) {
            0 | 1 => random.next() << cut,
            2 => u64::MAX << cut,
            _ => random.next(),
        };
        (random.next() & self.sign())
            | self.power(exponent)
            | (fraction % (1 << self.fraction_bits))
    }
}

fn integer(bits: u32, edge: Option<usize>, random: &mut Random) -> u64 {
    let top = 1_u64 << (bits - 1);
    let magnitudes: [u64; EDGES / 2] = [
        0,
        1,
        2,
        3,
        7,
        0x7f,
        0x80,
        0xff,
        0x100,
        0x7fff,
        0x8000,
        0xffff,
        0x7f_ffff,
        0x100_0001,
        0x7fff_ffff,
        0xffff_ffff,
        0x5555_5555_5555_5555,
        top / 2,
        top - 2,
        top - 1,
    ];
    let (magnitude, complement) = match edge {
        Some(index) => (magnitudes[index / 2], index % 2 == 1),
        None => {
            let length = bits - random.below(2) as u32 * random.below(bits.into()) as u32;
            let zeros = random.below(2) * random.below(length.into());
            (random.next() >> (64 - length) >> zeros << zeros, random.below(2) == 1)
        }
    };
    (if complement { !magnitude } else { magnitude }) & u64::MAX >> (64 - bits)
}

/// The width of the register that holds a value of `kind`.
pub fn register_bits(kind: &str) -> u32 {
    match kind.rsplit('_').next().unwrap_or(kind) {
        "b8" | "u8" | "s8" | "b16" | "u16" | "s16" | "f16" | "bf16" => 16,
        "b64" | "u64" | "s64" | "f64" => 64,
        _ => 32,
    }
}

/// The values of a form's `nth` source, which is of `kind`: a PTX type, or one of those below.
pub fn column(kind: &str, nth: usize) -> Vec<u64> {
    let seed = kind.bytes().fold(nth as u64, |seed, byte| mix(seed ^ u64::from(byte)));
    let mut random = Random(seed);
    let (range, ty) = kind.split_once('_').unwrap_or(("", kind));
    let mut value = |case: usize, high_half: bool| {
        let edge = (case < EDGES * EDGES).then(|| match (nth, high_half) {
            (0, false) | (1, true) => case % EDGES,
            (1, false) | (0, true) => case / EDGES,
            _ => random.below(EDGES as u64) as usize,
        });
        match (range, ty, Float::of(ty)) {
            // Products of these, and sums of sixteen products, are exact in every type.
            // Among the "wild" ones, a few are infinite or NaN.
            ("wild", _, Some(float)) if random.below(100) == 0 => {
                float.edge(EDGES - 1 - random.below(6) as usize)
            }
            ("whole" | "wild", _, Some(float)) => {
                let magnitudes = [0, float.power(0), float.power(1), float.power(2)];
                magnitudes[random.below(4) as usize] | random.next() & float.sign()
            }
            // Below 2 in magnitude.
            ("small", _, Some(float)) => float.with_exponent(random.between(-5, 0), &mut random),
            // Within the range for which PTX bounds the error of a sine, or not finite.
            ("angle", _, Some(float)) => match edge.map(|index| float.edge(index)) {
                Some(bits) if !(6.0..f64::INFINITY).contains(&float.number(bits).abs()) => bits,
                _ => float.with_exponent(random.between(-12, 1), &mut random),
            },
            (_, _, Some(float)) => {
                edge.map_or_else(|| float.random(case, &mut random), |i| float.edge(i))
            }
            (_, "pred", _) => random.below(2),
            // True in all of a warp, in none of it, or in some.
            (_, "vote", _) => [0, 1, random.below(2), u64::from(case % 32 == 7)][case / 256 % 4],
            // Equal in many lanes, or in all.
            ("few", ..) => mix(random.below(case as u64 / 32 % 5 + 1)) >> (64 - register_bits(ty)),
            (_, "lane", _) => random.below(32),
            (_, "offset", _) => random.between(-20, 20) as u32 as u64,
            (_, "count", _) if random.below(4) > 0 => random.below(70),
            (_, "bytes", _) => random.next() >> 32,
            (_, "noise", _) => random.next(),
            _ => integer(register_bits(ty), edge, &mut random),
        }
    };
    let paired = ty.ends_with("x2");
    (0..CASES)
        .map(|case| value(case, false) | if paired { value(case, true) << 16 } else { 0 })
        .collect()
}
