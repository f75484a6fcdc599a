//! A process's place among its peers, as its launcher tells it.

use crate::error::{Error, Result};

/// Which of how many ranks this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rank {
    /// The number of this rank, from 0.
    pub index: usize,
    /// How many ranks there are.
    pub count: usize,
    /// Its number among those on the same machine, which usually picks its GPU.
    pub local: usize,
}

/// The variables for index, count and local number. A launcher that may run under another comes first.
const LAUNCHERS: [[&str; 3]; 4] = [
    ["RANK", "WORLD_SIZE", "LOCAL_RANK"],
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"],
    ["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"],
    // SLURM_NTASKS is set in a batch script too, where only one process runs.
    ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"],
];

impl Rank {
    /// The rank that `torchrun`, `mpirun` (Open MPI's or MPICH's) or `srun` gave this process.
    /// Without any of them it is the only one.
    pub fn from_environment() -> Result<Self> {
        Self::from_variables(|name| Some(std::env::var_os(name)?.to_string_lossy().into_owned()))
    }

    fn from_variables(get: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let get = |name| get(name).filter(|value| !value.trim().is_empty());
        let number = |name| {
            let text = get(name).unwrap_or_default();
            text.trim().parse().map_err(|_| {
                Error::invalid(format_args!(
                    "could not read this process's rank: {name} is {text:?}, not a whole number"
                ))
            })
        };
        let Some([index, count, _]) =
            LAUNCHERS.into_iter().find(|[index, count, _]| get(index).and(get(count)).is_some())
        else {
            return Ok(Self { index: 0, count: 1, local: 0 });
        };
        // `srun` sets MPICH's variables too, but for this one.
        let locals = LAUNCHERS.into_iter().skip_while(|names| names[0] != index);
        let local = locals.map(|names| names[2]).find(|name| get(name).is_some());
        let index = number(index)?;
        let count = number(count)?;
        Self { index, count, local: local.map_or(Ok(index), number)? }.checked()
    }

    pub(super) fn checked(self) -> Result<Self> {
        let Self { index, count, .. } = self;
        if index < count && i32::try_from(count).is_ok() {
            return Ok(self);
        }
        Err(Error::invalid(format_args!(
            "there is no rank {index} of {count}: ranks count from 0, and number at most 2^31 - 1"
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &str) -> Result<(usize, usize, usize)> {
        let pairs = || variables.split(' ').filter_map(|pair| pair.split_once('='));
        Rank::from_variables(|name| Some(pairs().find(|pair| pair.0 == name)?.1.to_owned()))
            .map(|Rank { index, count, local }| (index, count, local))
    }

    #[test]
    fn each_launcher_is_understood_alone_and_under_slurm() -> Result<()> {
        let srun = "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_LOCALID=0";
        assert_eq!(read(srun)?, (1, 2, 0));
        assert_eq!(read(&format!("{srun} PMI_RANK=1 PMI_SIZE=2"))?, (1, 2, 0));
        for launcher in [
            "RANK=5 WORLD_SIZE=8 LOCAL_RANK=1",
            "OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=8 OMPI_COMM_WORLD_LOCAL_RANK=1",
            "PMI_RANK=5 PMI_SIZE=8 MPI_LOCALRANKID=1",
        ] {
            assert_eq!(read(launcher)?, (5, 8, 1));
            assert_eq!(read(&format!("{srun} {launcher}"))?, (5, 8, 1));
        }
        Ok(())
    }

    #[test]
    fn a_process_without_a_launcher_is_alone() -> Result<()> {
        for variables in ["", "RANK= WORLD_SIZE=", "SLURM_PROCID=0 SLURM_NTASKS=8"] {
            assert_eq!(read(variables)?, (0, 1, 0));
        }
        Ok(())
    }

    #[test]
    fn nonsense_is_named() {
        assert!(read("RANK=-1 WORLD_SIZE=2").unwrap_err().to_string().contains("RANK is \"-1\""));
        assert!(read("RANK=2 WORLD_SIZE=2").unwrap_err().to_string().contains("no rank 2 of 2"));
    }
}
