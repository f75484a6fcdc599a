//! What a program is compiled for.

use std::fmt;
use std::str::FromStr;

use super::Error;

/// A GPU architecture, such as `sm_80` or `sm_90a`.
///
/// ```
/// use cuda_rt_compile::Arch;
///
/// assert_eq!("compute_86".parse::<Arch>()?, Arch::new(8, 6));
/// assert_eq!("sm_90a".parse::<Arch>()?.to_string(), "sm_90a");
/// # Ok::<(), cuda_rt_compile::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch {
    major: u32,
    minor: u32,
    features: Features,
}

/// The instructions that code may use, which decide where else it runs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Features {
    /// Those that all later GPUs have.
    Portable,
    /// Suffix `f`: those of later GPUs with the same major version.
    Family,
    /// Suffix `a`: those of this compute capability alone.
    Specific,
}

impl Arch {
    /// The architecture of a device with this compute capability.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor, features: Features::Portable }
    }

    /// From NVRTC's form: 86 for 8.6.
    pub(super) const fn from_number(number: u32) -> Self {
        Self::new(number / 10, number % 10)
    }

    /// The same compute capability, without a suffix.
    pub(super) const fn portable(self) -> Self {
        Self::new(self.major, self.minor)
    }

    pub(super) fn is_portable(self) -> bool {
        self.features == Features::Portable
    }

    pub(super) fn is_family(self) -> bool {
        self.features == Features::Family
    }

    /// Whether this is a Tegra, such as a Jetson, which shares machine code with no other GPU.
    fn is_tegra(self) -> bool {
        matches!(
            (self.major, self.minor),
            (5, 3) | (6, 2) | (7, 2) | (8, 7 | 8) | (10, 1) | (11, 0)
        )
    }

    /// Whether `device` is this GPU, or a later one that runs its machine code.
    fn is_kin(self, device: Arch) -> bool {
        if self.is_tegra() || device.is_tegra() {
            return self.portable() == device.portable();
        }
        self.major == device.major && self.minor <= device.minor
    }

    /// The major number of the compute capability.
    pub const fn major(self) -> u32 {
        self.major
    }

    /// The minor number of the compute capability.
    pub const fn minor(self) -> u32 {
        self.minor
    }

    /// Whether a cubin for this architecture loads on `device`.
    pub fn cubin_runs_on(self, device: Arch) -> bool {
        self.is_kin(device) && self.ptx_runs_on(device)
    }

    /// Whether PTX for this architecture loads on `device`.
    pub fn ptx_runs_on(self, device: Arch) -> bool {
        match self.features {
            Features::Portable => (self.major, self.minor) <= (device.major, device.minor),
            Features::Family => self.is_kin(device),
            Features::Specific => (self.major, self.minor) == (device.major, device.minor),
        }
    }

    /// What follows `sm_` or `compute_`.
    pub(super) fn code(self) -> String {
        let suffix = match self.features {
            Features::Portable => "",
            Features::Family => "f",
            Features::Specific => "a",
        };
        format!("{}{}{suffix}", self.major, self.minor)
    }
}

impl FromStr for Arch {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = || Error::InvalidArch { text: text.to_owned() };
        let code =
            text.strip_prefix("sm_").or(text.strip_prefix("compute_")).ok_or_else(invalid)?;
        let (digits, features) = match (code.strip_suffix('a'), code.strip_suffix('f')) {
            (Some(digits), _) => (digits, Features::Specific),
            (_, Some(digits)) => (digits, Features::Family),
            _ => (code, Features::Portable),
        };
        match digits.parse::<u32>() {
            Ok(number @ 10..1000) if number.to_string() == digits => {
                Ok(Self { major: number / 10, minor: number % 10, features })
            }
            _ => Err(invalid()),
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("sm_{}", self.code()))
    }
}

impl fmt::Debug for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The device that code is for, and the form in which its driver wants it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    arch: Arch,
    ptx_only: bool,
    driver: Option<u32>,
    /// How many better images the driver has refused.
    refusals: u8,
    recorder: Option<u64>,
    guards_all: bool,
}

impl Target {
    /// Machine code for a GPU, or PTX if the GPU is newer than NVRTC.
    pub const fn cubin(arch: Arch) -> Self {
        Self { arch, ptx_only: false, driver: None, refusals: 0, recorder: None, guards_all: false }
    }

    /// PTX with line info, which is what the simulator executes.
    pub const fn ptx(arch: Arch) -> Self {
        Self { ptx_only: true, ..Self::cubin(arch) }
    }

    /// Chooses an NVRTC whose output this driver can load.
    ///
    /// `version` is what `cuDriverGetVersion` gives: 12040 for CUDA 12.4.
    #[must_use]
    pub const fn for_driver(self, version: u32) -> Self {
        Self { driver: Some(version), ..self }
    }

    /// Has kernels guarded even if they are not checked, as far as that can be done.
    #[must_use]
    pub const fn guarding_all(self) -> Self {
        Self { guards_all: true, ..self }
    }

    pub(crate) const fn guards_all(&self) -> bool {
        self.guards_all
    }

    /// The same device, with no need for machine code.
    pub(crate) const fn as_ptx(self) -> Self {
        // Whoever refuses PTX must run out of images too.
        let refusals = if self.ptx_only { self.refusals } else { 0 };
        Self { ptx_only: true, refusals, ..self }
    }

    /// The same device, with machine code.
    #[must_use]
    pub const fn assembled(self) -> Self {
        Self { ptx_only: false, refusals: 0, ..self }
    }

    /// Asks for the next best image, after the driver has refused this target's.
    #[must_use]
    pub const fn next_best(self) -> Self {
        self.after_refusals(self.refusals + 1)
    }

    pub(crate) const fn after_refusals(self, refusals: u8) -> Self {
        Self { refusals, ..self }
    }

    pub(crate) const fn refusals(&self) -> u8 {
        self.refusals
    }

    /// A driver loads any cubin of its major version, but no PTX from an NVRTC newer than itself.
    pub(crate) fn loads_ptx_of(&self, nvrtc: (u32, u32)) -> bool {
        self.driver.is_none_or(|version| nvrtc <= (version / 1000, version % 1000 / 10))
    }

    /// The device's architecture.
    pub const fn arch(&self) -> Arch {
        self.arch
    }

    /// Whether only PTX will do.
    pub const fn is_ptx(&self) -> bool {
        self.ptx_only
    }

    /// The driver's version, if one was given.
    pub const fn driver(&self) -> Option<u32> {
        self.driver
    }

    pub(crate) const fn recorded_by(self, recorder: u64) -> Self {
        Self { recorder: Some(recorder), ..self }
    }

    pub(crate) const fn recorder(&self) -> Option<u64> {
        self.recorder
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arch(text: &str) -> Arch {
        text.parse().unwrap()
    }

    #[test]
    fn names_round_trip() {
        for name in ["sm_50", "sm_90a", "sm_100f", "sm_121"] {
            assert_eq!(arch(name).to_string(), name);
        }
        assert_eq!(arch("compute_120"), Arch::new(12, 0));
    }

    #[test]
    fn malformed_names_are_refused() {
        for name in ["", "80", "sm_", "sm_8", "sm_+80", "sm_080", "sm_90b", "sm_90aa", "sm_8.0"] {
            let message = name.parse::<Arch>().unwrap_err().to_string();
            assert!(message.contains(&format!("`{name}`")), "{message}");
        }
    }

    #[test]
    fn compatibility_follows_the_programming_guide() {
        for (code, device, cubin, ptx) in [
            ("sm_80", "sm_86", true, true),
            ("sm_86", "sm_80", false, false),
            ("sm_80", "sm_90", false, true),
            ("sm_80", "sm_87", false, true),
            ("sm_87", "sm_87", true, true),
            ("sm_87", "sm_89", false, true),
            ("sm_70", "sm_72", false, true),
            ("sm_100", "sm_101", false, true),
            ("sm_100f", "sm_101", false, false),
            ("sm_90a", "sm_90", true, true),
            ("sm_100a", "sm_103", false, false),
            ("sm_100f", "sm_103", true, true),
            ("sm_100f", "sm_120", false, false),
        ] {
            assert_eq!(arch(code).cubin_runs_on(arch(device)), cubin, "{code} on {device}");
            assert_eq!(arch(code).ptx_runs_on(arch(device)), ptx, "{code} on {device}");
        }
    }
}
