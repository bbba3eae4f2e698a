//! A launched program is one job or an error, never a job in each process.

use tests::launch::{Launch, is_launched, relaunch};

const SRUN: [(&str, &str); 3] = [("SLURM_PROCID", "0"), ("SLURM_NTASKS", "3"), ("SLURM_STEP_NUM_TASKS", "3")];
/// Keeps an MPI process that finds itself alone off the network, and from starting a daemon.
const ISOLATED: [(&str, &str); 4] = [
    ("OMPI_MCA_ess_singleton_isolated", "1"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "self"),
    ("UCX_TLS", "self,sm"),
];
const REFUSAL: &str = if cfg!(feature = "mpi") { "would run as separate jobs" } else { "built without" };

fn report_size() {
    println!("ranks in all: {}.", ampi::run(|world| Ok(world.size())).unwrap());
}

fn assert_ends(Launch { succeeded, output }: Launch, success: bool, words: &str) {
    assert!(succeeded == success && output.contains(words), "expected {words:?} in:\n{output}");
}

#[test]
fn a_slurm_step_is_held_to_its_size_as_under_mpirun() {
    if is_launched() {
        return report_size();
    }
    let with = |choice| relaunch(&[&SRUN[..], &ISOLATED, &[("AMPI_TRANSPORT", choice)]].concat());
    assert_ends(with(""), false, "launched by srun (SLURM_STEP_NUM_TASKS=3)");
    assert_ends(with(""), false, REFUSAL);
    assert_ends(with("threads"), true, "ranks in all: 4.");
    assert_ends(
        with("mpi"),
        cfg!(feature = "mpi"),
        if cfg!(feature = "mpi") { "ranks in all: 1." } else { REFUSAL },
    );
    assert_ends(with("fast"), false, "neither `mpi` nor `threads`");
    // The script of `sbatch`.
    assert_ends(relaunch(&SRUN[..2]), true, "ranks in all: 4.");
}

/// Whichever library this is built for, some of these launchers are its own and some are not.
#[cfg(feature = "mpi")]
#[test]
fn one_job_or_an_error_under_mpirun_of_either_library() {
    if is_launched() {
        return report_size();
    }
    let named = |variable, usual: &str| std::env::var(variable).unwrap_or(usual.into());
    let (open_mpi, hydra) = (named("OPEN_MPIRUN", "mpirun.openmpi"), named("MPICH_MPIRUN", "mpirun.mpich"));
    let mut joined = 0;
    for (launcher, options) in
        [(&open_mpi, &[][..]), (&hydra, &[]), (&hydra, &["-pmi-port", "-localhost", "127.0.0.1"])]
    {
        let environment = [("AMPI_TEST_MPIRUN", launcher.as_str()), ISOLATED[0]];
        let Launch { succeeded, output } = tests::launch::mpirun_with(options, 3, &environment);
        let (jobs, whole) =
            (output.matches("ranks in all").count(), output.matches("ranks in all: 3.").count());
        let refused = jobs == 0 && output.contains(REFUSAL);
        assert!(
            if succeeded { (jobs, whole) == (3, 3) } else { refused },
            "{launcher} {options:?}:\n{output}"
        );
        joined += usize::from(succeeded);
    }
    assert!((1..3).contains(&joined), "{joined} launchers made one job");
}
