//! Chooses the compiler, the architecture and the kind of image for a GPU and its driver.

use cuda_rt_sys::nvrtc::Needs;

use super::{Arch, Target};

type Version = (u32, u32);

const CUDA_12: Version = (12, 0);

/// What is asked for: a target, and the architecture that the program's options name.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub(super) target: Target,
    pub(super) named: Option<Arch>,
}

/// An architecture that NVRTC has, and whether to make a cubin for it or PTX alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Codegen {
    pub(super) arch: Arch,
    pub(super) cubin: bool,
}

impl Choice {
    /// Which NVRTC to look for.
    pub(super) fn compiler(self) -> Needs {
        let device = self.target.arch();
        let mut needs = Needs::of_driver(self.target.driver());
        // CUDA 13 dropped the GPUs before sm_75, and calls sm_101 sm_110.
        if device < Arch::new(7, 5) || device.portable() == Arch::new(10, 1) {
            needs.newest_major = CUDA_12.0;
        }
        needs.oldest = first_to_know(device).max(self.named.map_or(CUDA_12, first_to_know));
        needs
    }

    /// The images that will run, best first, from an NVRTC that has `version` and knows `archs`.
    pub(super) fn images(self, version: Version, archs: &[u32]) -> Vec<Codegen> {
        let device = self.target.arch();
        let wanted = self.named.unwrap_or(device);
        // Code for an earlier GPU can stand in only if it needs no GPU's special instructions.
        let nearest = |wanted: Arch, runs: fn(Arch, Arch) -> bool| {
            let known = archs.iter().map(|&number| Arch::from_number(number));
            if known.clone().any(|arch| arch == wanted.portable()) {
                return Some(wanted).filter(|&arch| runs(arch, device));
            }
            known.filter(|&arch| wanted.is_portable() && arch < wanted && runs(arch, device)).max()
        };
        let cubin =
            |wanted| Some(Codegen { arch: nearest(wanted, Arch::cubin_runs_on)?, cubin: true });
        let ptx = nearest(wanted, Arch::ptx_runs_on).map(|arch| Codegen { arch, cubin: false });
        if self.target.is_ptx() {
            return Vec::from_iter(ptx);
        }
        let candidates = [
            cubin(wanted),
            ptx.filter(|_| self.target.loads_ptx_of(version)),
            cubin(device).filter(|&own| wanted.is_portable() && Some(own) != cubin(wanted)),
        ];
        candidates.into_iter().flatten().collect()
    }

    /// What besides the architecture and the compiler decides the image. Mostly nothing does, and
    /// then a compile with no driver serves every driver.
    pub(super) fn circumstances(self) -> Option<(Option<u32>, u8)> {
        let Self { target, named } = self;
        let is_own_cubin = first_to_know(target.arch()) == CUDA_12
            && named.is_none_or(|named| named.cubin_runs_on(target.arch()));
        (!is_own_cubin || target.refusals() > 0).then_some((target.driver(), target.refusals()))
    }
}

/// The first NVRTC that compiles for `arch`.
fn first_to_know(arch: Arch) -> Version {
    let first = match (arch.major(), arch.minor()) {
        (8, 8) | (11, 0) => (13, 0),
        (..=8, _) | (9, 0) => CUDA_12,
        (10, 0 | 1) | (12, 0) => (12, 8),
        (10, 3) | (12, 1) => (12, 9),
        _ => (13, 1),
    };
    if arch.is_family() { first.max((12, 9)) } else { first }
}

impl Codegen {
    pub(super) fn option(self) -> String {
        format!("-arch={}_{}", if self.cubin { "sm" } else { "compute" }, self.arch.code())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What `nvrtcGetSupportedArchs` gives.
    const COMPILERS: [(Version, &[u32]); 5] = [
        ((12, 4), &[50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90]),
        ((12, 8), &[50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 101, 120]),
        (
            (12, 9),
            &[50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 101, 103, 120, 121],
        ),
        ((13, 0), &[75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121]),
        ((13, 5), &[75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121]),
    ];

    fn choice(device: &str, driver: u32, named: &str) -> Choice {
        let target = Target::cubin(device.parse().unwrap()).for_driver(driver);
        Choice { target, named: named.parse().ok() }
    }

    #[test]
    fn the_images_for_each_gpu_driver_and_compiler() {
        for (device, driver, nvrtc, named, expected) in [
            ("sm_61", 12000, (12, 9), "", "sm_61"),
            ("sm_61", 13000, (12, 9), "", "sm_61 compute_61"),
            ("sm_70", 13000, (13, 0), "", ""),
            ("sm_75", 12040, (12, 4), "", "sm_75 compute_75"),
            ("sm_86", 12020, (12, 4), "sm_80", "sm_80 sm_86"),
            ("sm_87", 12060, (12, 4), "sm_80", "compute_80 sm_87"),
            ("sm_87", 12060, (12, 9), "sm_80", "sm_87"),
            ("sm_89", 13000, (13, 0), "sm_87", "compute_87 sm_89"),
            ("sm_90", 12040, (12, 9), "sm_80", "sm_90"),
            ("sm_90", 12090, (12, 9), "sm_80", "compute_80 sm_90"),
            ("sm_90", 13000, (13, 5), "sm_80", "sm_90"),
            ("sm_90", 13000, (13, 0), "sm_90a", "sm_90a compute_90a"),
            ("sm_100", 12080, (12, 4), "sm_100a", ""),
            ("sm_101", 12090, (12, 4), "", "compute_90"),
            ("sm_103", 12090, (12, 8), "", "sm_100 compute_101"),
            ("sm_103", 13000, (13, 0), "sm_100f", "sm_100f compute_100f"),
            ("sm_110", 13000, (13, 0), "", "sm_110 compute_110"),
            ("sm_120", 12080, (12, 4), "", "compute_90"),
            ("sm_120", 12080, (12, 9), "sm_120a", "sm_120a"),
            ("sm_121", 13000, (12, 8), "", "sm_120 compute_120"),
            ("sm_130", 14000, (13, 5), "", "compute_121"),
        ] {
            let (_, archs) = COMPILERS.into_iter().find(|it| it.0 == nvrtc).unwrap();
            let images = choice(device, driver, named).images(nvrtc, archs);
            let options: Vec<_> =
                images.iter().map(|it| it.option().replace("-arch=", "")).collect();
            assert_eq!(options.join(" "), expected, "{device}, {driver}, {nvrtc:?}, {named}");
        }
    }

    #[test]
    fn the_compilers_that_are_looked_for_are_those_that_know_the_gpu_and_suit_the_driver() {
        for number in [61, 70, 72, 75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 110, 120, 121] {
            for driver in [12000, 12040, 12080, 12090, 13000, 13050, 14000] {
                let choice = choice(&format!("sm_{number}"), driver, "");
                let needs = choice.compiler();
                for (version, archs) in COMPILERS {
                    let is_sought = version.0 <= needs.newest_major && version >= needs.oldest;
                    let suits = archs.contains(&number) && version.0 <= driver / 1000;
                    assert_eq!(is_sought, suits, "sm_{number}, {driver}, {version:?}");
                    if suits {
                        let own = Codegen { arch: Arch::from_number(number), cubin: true };
                        assert_eq!(choice.images(version, archs)[0], own);
                    }
                }
            }
        }
    }
}
