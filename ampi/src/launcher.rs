//! Tells from the environment whether a launcher started this process as one of several.

use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

const CHOICE: &str = "AMPI_TRANSPORT";
const ALONE: &str = "to run each process as a job of its own, set AMPI_TRANSPORT=threads";

const STEP_TASKS: &str = "SLURM_STEP_NUM_TASKS";
/// Slurm numbers its batch and interactive steps above this.
const LAST_ORDINARY_STEP: usize = 0xffff_fff0;

/// The variables that a launcher sets in each process.
struct Marks {
    launcher: &'static str,
    rank: &'static str,
    /// The number of processes: all of them, or else those on this node.
    size: Option<&'static str>,
    /// Whether it also starts shells and serial programs, so that one process alone is no sign of MPI.
    general: bool,
}

const fn marks(launcher: &'static str, rank: &'static str, size: Option<&'static str>) -> Marks {
    Marks { launcher, rank, size, general: false }
}

/// A launcher that runs inside another passes that one's variables on, so the inner ones come first. The
/// scripts of `sbatch` and `flux batch` have none of the sizes here.
const LAUNCHERS: [Marks; 9] = [
    marks("Open MPI's mpirun", "OMPI_COMM_WORLD_RANK", Some("OMPI_COMM_WORLD_SIZE")),
    marks("MVAPICH's mpirun_rsh", "MV2_COMM_WORLD_RANK", Some("MV2_COMM_WORLD_SIZE")),
    // Hydra, which is also Intel MPI's; Slurm with PMI-2; Flux.
    marks("a launcher that speaks PMI", "PMI_RANK", Some("PMI_SIZE")),
    marks("Hydra's mpirun -pmi-port", "PMI_ID", Some("MPI_LOCALNRANKS")),
    Marks { general: true, ..marks("Flux", "FLUX_TASK_RANK", Some("FLUX_JOB_SIZE")) },
    Marks { general: true, ..marks("srun", "SLURM_PROCID", Some(STEP_TASKS)) },
    marks("Cray PALS", "PALS_RANKID", Some("PALS_LOCAL_SIZE")),
    marks("Cray ALPS", "ALPS_APP_PE", None),
    marks("a launcher that speaks PMIx", "PMIX_RANK", None),
];

/// How the ranks of a job are to be had.
#[derive(Debug, PartialEq)]
pub(crate) enum Choice {
    /// Nothing says: threads, unless the program has started MPI.
    Open,
    Threads,
    Mpi(Launch),
}

/// Why MPI is chosen, and the fewest ranks that it must then have.
#[derive(Debug, PartialEq)]
pub(crate) struct Launch {
    evidence: String,
    fewest: usize,
}

impl Choice {
    pub fn from_environment() -> Result<Self> {
        Self::from(|name| std::env::var(name).ok())
    }

    fn from(variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        match variable(CHOICE).as_deref() {
            None | Some("") => {}
            Some("threads") => return Ok(Self::Threads),
            Some("mpi") => {
                return Ok(Self::Mpi(Launch { evidence: format!("{CHOICE}=mpi is set"), fewest: 1 }));
            }
            Some(other) => {
                let cause = format!("{CHOICE}={other:?} is neither `mpi` nor `threads`");
                return Err(Error::new(ErrorKind::Argument, cause));
            }
        }
        let number = |name: &'static str| Some((name, variable(name)?.trim().parse::<usize>().ok()?));
        // A wrapper may pass on only the allocation's size, which the script of `sbatch` has too.
        let is_step = ["SLURM_STEP_ID", "SLURM_STEPID"].into_iter().find_map(number);
        let is_step = is_step.is_some_and(|(_, step)| step <= LAST_ORDINARY_STEP)
            || number("SLURM_PROCID").is_some_and(|(_, rank)| rank > 0);
        let size_in =
            |name| number(name).or(number("SLURM_NTASKS").filter(|_| name == STEP_TASKS && is_step));
        let launch = LAUNCHERS.iter().find_map(|Marks { launcher, rank, size, general }| {
            let (rank, size) = (number(rank)?, size.and_then(size_in));
            if *general && size?.1 <= 1 {
                return None;
            }
            let (name, value) = size.filter(|size| size.1 > rank.1).unwrap_or(rank);
            let evidence = format!("this process was launched by {launcher} ({name}={value})");
            Some(Launch { evidence, fewest: size.map_or(0, |size| size.1).max(rank.1.saturating_add(1)) })
        });
        Ok(launch.map_or(Self::Open, Self::Mpi))
    }
}

impl Launch {
    /// Checks the number of ranks that MPI has found, or `None` if there is no MPI, against the launcher's.
    pub fn check(&self, size: Option<usize>) -> Result<()> {
        let Self { evidence, fewest } = self;
        ensure!(size.is_some(), Mpi, "{evidence}, but it was built without ampi's feature `mpi`; {ALONE}");
        let size = size.unwrap_or(0);
        ensure!(
            size >= *fewest,
            Mpi,
            "{evidence} as one of at least {fewest}, but MPI has found only {size}, so they would run as separate \
             jobs; use the launcher of the MPI library that the program was built for, or give `srun` the `--mpi` \
             option that this library needs; {ALONE}"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Choice;

    /// The fewest ranks that MPI must have, or `None` for threads.
    fn fewest(environment: &str) -> Option<usize> {
        let settings = || environment.split(' ').filter_map(|setting| setting.split_once('='));
        match Choice::from(|name| settings().find(|it| it.0 == name).map(|it| it.1.into())).unwrap() {
            Choice::Mpi(launch) => Some(launch.fewest),
            _ => None,
        }
    }

    #[test]
    fn each_launcher_is_known_by_its_variables() {
        for (what, environment, expected) in [
            ("a shell", "", None),
            ("Open MPI", "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=3 PMIX_RANK=0", Some(3)),
            ("Hydra", "PMI_RANK=0 PMI_SIZE=8 MPI_LOCALNRANKS=4", Some(8)),
            ("Hydra, one process", "PMI_RANK=0 PMI_SIZE=1", Some(1)),
            ("Hydra with a port", "PMI_ID=0 MPI_LOCALNRANKS=3", Some(3)),
            ("Hydra with a port, on a later node", "PMI_ID=5 MPI_LOCALNRANKS=1", Some(6)),
            ("sbatch", "SLURM_PROCID=0 SLURM_NTASKS=64 SLURM_JOB_ID=9", None),
            ("an interactive step", "SLURM_PROCID=0 SLURM_NTASKS=64 SLURM_STEP_NUM_TASKS=1", None),
            ("srun", "SLURM_PROCID=0 SLURM_NTASKS=64 SLURM_STEP_NUM_TASKS=3", Some(3)),
            ("srun, wrapped", "SLURM_PROCID=0 SLURM_NTASKS=3 SLURM_STEP_ID=0", Some(3)),
            ("srun, wrapped, a later task", "SLURM_PROCID=1 SLURM_NTASKS=3", Some(3)),
            ("an interactive step, wrapped", "SLURM_PROCID=0 SLURM_NTASKS=3 SLURM_STEP_ID=4294967290", None),
            ("srun with PMIx", "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=3 PMIX_RANK=0", Some(3)),
            ("srun with PMIx, one process", "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0", Some(1)),
            (
                "mpirun in a larger step",
                "SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=8 PMI_RANK=1 PMI_SIZE=2",
                Some(2),
            ),
            ("Flux", "FLUX_TASK_RANK=0 FLUX_JOB_SIZE=4", Some(4)),
            ("PALS", "PALS_RANKID=0 PALS_LOCAL_SIZE=12 PMIX_RANK=0", Some(12)),
            ("ALPS", "ALPS_APP_PE=2", Some(3)),
            ("threads by choice", "AMPI_TRANSPORT=threads PMI_RANK=0 PMI_SIZE=8", None),
            ("MPI by choice", "AMPI_TRANSPORT=mpi PMI_RANK=0 PMI_SIZE=8", Some(1)),
        ] {
            assert_eq!(fewest(environment), expected, "{what}");
        }
    }
}
