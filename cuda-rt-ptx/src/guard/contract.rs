//! What a guarded kernel is given, and so what it may touch.

/// The bytes of a slice parameter: its address, its length in elements, and two words that the
/// pass does not need.
pub(super) const SLICE_BYTES: usize = 32;

/// One kernel to guard.
///
/// The guarded kernel has the same parameters, except that a slice is 32 bytes even where the
/// source takes a pointer. A tensor is a longer parameter that starts as a slice. One more parameter
/// follows them, of these 64-bit words:
///
/// | Word | Holds |
/// |---|---|
/// | 0 | the address of the record that a [`Fault`](super::Fault) is written to |
/// | 1 | the launch's site, which is not zero, with the launch's number in its low 40 bits |
/// | 2 | the launch's whole number, which is not zero |
/// | 3 | the address of the launch's slot in that record |
/// | 4 | only with `allocations`: the address of their table |
/// | 5 and on | for each [`Parameter::Pointer`], the start and the size in bytes of what it may reach |
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Contract {
    /// The kernel's symbol.
    pub symbol: String,
    /// The symbol that its guarded copy gets.
    pub guarded_symbol: String,
    /// One for each of its parameters.
    pub parameters: Vec<Parameter>,
    /// Whether an address of unknown origin may also lie in any live allocation. Their table is a
    /// count, and then each one's start and end in ascending order, all as 64-bit words.
    pub allocations: bool,
}

/// What a parameter lets the kernel do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Parameter {
    /// Nothing.
    Value,
    /// Reach a run of elements.
    Slice {
        /// The size of one element.
        element_bytes: u32,
        /// A power of two that divides the address.
        alignment: u32,
        /// Whether the kernel may write.
        mutable: bool,
    },
    /// Reach the bytes that the last parameter names. This needs [`Contract::allocations`].
    Pointer {
        /// Whether the kernel may write.
        mutable: bool,
    },
    /// Use this texture.
    Texture,
    /// Use this surface.
    Surface,
}

impl Contract {
    /// The size of the parameter that is added, in 64-bit words.
    pub fn added_words(&self) -> usize {
        let is_pointer = |it: &&Parameter| matches!(it, Parameter::Pointer { .. });
        4 + usize::from(self.allocations) + 2 * self.parameters.iter().filter(is_pointer).count()
    }
}
