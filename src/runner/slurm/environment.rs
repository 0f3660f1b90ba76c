//! The variables by which Slurm's commands change each other's behaviour.

use std::env;

/// A user's defaults that could hide our jobs from us, or send them where we do not look.
const HIDING: [&str; 4] = ["SQUEUE_", "SCANCEL_", "SBATCH_ARRAY_INX", "SBATCH_CLUSTERS"];
/// What a job or a step learns about itself. In another job, `srun` and MPI would take it as theirs.
const OF_A_JOB: [&str; 5] = ["SLURM_", "SLURMD_", "SRUN_", "PMI_", "PMIX_"];
/// These describe the cluster, so they hold in every job.
const OF_THE_CLUSTER: [&str; 4] = ["SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_MPI_TYPE"];

/// The variables of this process that Slurm's commands, and the jobs that they submit, must not get.
pub(super) fn withheld() -> impl Iterator<Item = String> {
    let in_job = env::var_os("SLURM_JOB_ID").is_some();
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names.filter(move |name| is_withheld(name, in_job))
}

fn is_withheld(name: &str, in_job: bool) -> bool {
    let is_among = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    name == "SBATCH_WAIT"
        || is_among(&HIDING)
        || (in_job && is_among(&OF_A_JOB) && !is_among(&OF_THE_CLUSTER))
}

/// What a command needs so that its own `srun` and `sbatch` hand its variables on to the model.
/// Otherwise a build that differs by `env` would run as the reference, and pass.
pub fn exporting_all() -> impl Iterator<Item = (&'static str, &'static str)> {
    let names = ["SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV", "SBATCH_EXPORT"].into_iter();
    names
        .filter(|name| env::var(name).is_ok_and(|set| !set.starts_with("ALL")))
        .map(|name| (name, "ALL"))
}

#[cfg(test)]
mod tests {
    use super::is_withheld;

    #[test]
    fn a_job_keeps_its_own_variables_to_itself() {
        for name in ["SLURM_NTASKS", "SLURM_MEM_PER_NODE", "SLURM_CPU_BIND", "PMIX_RANK"] {
            assert!(is_withheld(name, true) && !is_withheld(name, false), "{name}");
        }
        for name in ["SLURM_CONF", "SLURM_CONF_SERVER", "SBATCH_ACCOUNT", "PATH"] {
            assert!(!is_withheld(name, true), "{name}");
        }
    }
}
