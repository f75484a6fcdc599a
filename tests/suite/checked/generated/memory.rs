//! The memory of a generated kernel, and the registers that point into it.

/// What a kernel without races does to a region. Any order of threads then gives the same bits.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Read,
    /// Sets all bits.
    Mark,
    Add,
    /// It is the thread's own.
    Any,
}

pub struct Region {
    /// A variable, or the end of a parameter's name.
    pub name: &'static str,
    pub space: &'static str,
    pub role: Role,
    /// `None` if each launch decides.
    pub bytes: Option<u32>,
}

const fn region(name: &'static str, space: &'static str, role: Role, bytes: Option<u32>) -> Region {
    Region { name, space, role, bytes }
}

/// The first regions are the slices, whose elements have these sizes.
pub const SLICES: [u32; 4] = [16, 4, 1, 4];
pub const DYNAMIC: usize = 4;

pub const REGIONS: [Region; 10] = [
    region("numbers", "global", Role::Read, None),
    region("indices", "global", Role::Read, None),
    region("marks", "global", Role::Mark, None),
    region("sums", "global", Role::Add, None),
    region("dynamic", "shared", Role::Mark, None),
    region("tile", "shared", Role::Read, Some(1024)),
    region("flags", "shared", Role::Mark, Some(1000)),
    region("own", "local", Role::Any, Some(320)),
    region("table", "const", Role::Read, Some(800)),
    region("spare", "global", Role::Add, Some(1500)),
];

pub struct Pointer {
    pub register: &'static str,
    /// Empty for a generic pointer.
    pub space: &'static str,
    pub role: Role,
}

const fn pointer(register: &'static str, space: &'static str, role: Role) -> Pointer {
    Pointer { register, space, role }
}

/// Only the first is 32 bits wide.
pub const POINTERS: [Pointer; 9] = [
    pointer("%s0", "shared", Role::Read),
    pointer("%p0", "global", Role::Read),
    pointer("%p1", "global", Role::Mark),
    pointer("%p2", "global", Role::Add),
    pointer("%p3", "local", Role::Any),
    pointer("%p4", "const", Role::Read),
    pointer("%p5", "", Role::Mark),
    pointer("%p6", "", Role::Read),
    pointer("%p7", "", Role::Any),
];
pub const GENERIC_READER: usize = 7;

impl Pointer {
    pub fn bits(&self) -> u32 {
        if self.space == "shared" { 32 } else { 64 }
    }

    pub fn may_point_to(&self, region: &Region) -> bool {
        self.role == region.role && (self.space.is_empty() || self.space == region.space)
    }
}
