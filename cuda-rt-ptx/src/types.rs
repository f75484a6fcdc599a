//! PTX's fundamental types.

macro_rules! types {
    ($($variant:ident $name:literal $bits:literal,)*) => {
        /// The type of an operand.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[allow(missing_docs, reason = "each is the type of that name in PTX")]
        pub enum Type {
            $($variant,)*
        }

        impl Type {
            /// The type that a modifier such as `u32` names.
            pub fn parse(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The width in bits.
            #[inline]
            pub const fn bits(self) -> u32 {
                match self {
                    $(Self::$variant => $bits,)*
                }
            }
        }
    };
}

types! {
    Pred "pred" 1,
    B8 "b8" 8, B16 "b16" 16, B32 "b32" 32, B64 "b64" 64,
    U8 "u8" 8, U16 "u16" 16, U32 "u32" 32, U64 "u64" 64,
    S8 "s8" 8, S16 "s16" 16, S32 "s32" 32, S64 "s64" 64,
    F16 "f16" 16, F16x2 "f16x2" 32, Bf16 "bf16" 16, Bf16x2 "bf16x2" 32,
    Tf32 "tf32" 32, F32 "f32" 32, F64 "f64" 64,
}

impl Type {
    /// Whether this is a signed integer.
    #[inline]
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::S8 | Self::S16 | Self::S32 | Self::S64)
    }

    /// Whether this is a floating-point number, or a pair of them.
    #[inline]
    pub const fn is_float(self) -> bool {
        use Type::*;
        matches!(self, F16 | F16x2 | Bf16 | Bf16x2 | Tf32 | F32 | F64)
    }

    /// The bits of a register that a value of this type occupies.
    #[inline]
    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// The type of each half of a pair, or else this type.
    #[inline]
    pub const fn element(self) -> Self {
        match self {
            Self::F16x2 => Self::F16,
            Self::Bf16x2 => Self::Bf16,
            other => other,
        }
    }

    /// Whether this is a signed or unsigned integer, as opposed to untyped bits.
    #[inline]
    pub const fn is_integer(self) -> bool {
        self.is_signed() || matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// The integer that the low bits of `bits` stand for.
    #[inline]
    pub const fn value(self, bits: u64) -> i128 {
        let unused = 64 - self.bits();
        if self.is_signed() {
            ((bits << unused) as i64 >> unused) as i128
        } else {
            (bits & self.mask()) as i128
        }
    }

    /// The integer of this type that is nearest to `value`, sign-extended to 64 bits.
    #[inline]
    pub fn saturate(self, value: i128) -> u64 {
        let max = i128::from(self.mask() >> u32::from(self.is_signed()));
        value.clamp(if self.is_signed() { -max - 1 } else { 0 }, max) as u64
    }
}
