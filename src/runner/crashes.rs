//! The lines that shells, Fortran run-times and MPI launchers print when a program dies.
//!
//! They are evidence besides the exit status and the `trap`, for scripts that hide the one and do
//! not run in bash. Each is matched from the start of its line, so that a traced `grep` for it or
//! a copy of a script is no crash.

use std::sync::LazyLock;

use regex::Regex;

/// What shells call the signals that nobody sends on purpose. "Killed" may be a script's monitor.
const FAULT: &str = "(?:Segmentation fault|Memory fault|Bus error|Illegal instruction|Aborted|\
                     Abort trap|Floating[ -]point exception|Floating exception|Bad system call|\
                     Trace/breakpoint trap|CPU time limit exceeded|File size limit exceeded)";

/// What `srun --label` and `mpirun --tag-output` put before a line.
const RANK: &str = r"(?: *\d+: |\[[\d,]+\](?:<std(?:out|err)>:)? ?)?";

const REPORTS: [&str; 20] = [
    // bash and ksh; a later program of bash's pipeline.
    r".*(?:: line \d+|\[\d+\]): +\d+:? (?:FAULT|Abort\b)",
    r" +\d+ FAULT.*\| ",
    // dash and csh, perhaps behind half a line of the model's.
    r"(?:[^+#!].*(?:[^ ]|[\d ] ))?FAULT(?: ?\(core ?dump(?:ed)?\))? ?$",
    // gfortran. Its note on floating-point exceptions is no crash.
    r"Program received signal SIG|Program aborted\. Backtrace",
    r"Fortran runtime error: |Operating system error: |Error termination\. Backtrace",
    r"(?:Fortran )?ERROR STOP\b",
    // Intel. Its other errors let the program go on.
    r"forrtl: (?:severe \(\d+\)|error \((?:65|72|73|75|76)\)):",
    // LLVM, NVIDIA and Cray.
    r"fatal Fortran runtime error",
    r"(?:PG)?FIO-F-\d+/",
    r" ?lib-\d+ : UNRECOVERABLE library error",
    // Open MPI.
    r"MPI_ABORT was invoked on rank",
    r"\S+ noticed that process rank \d+ with PID",
    r"\S+ detected that one or more processes exited with non-zero status",
    r"(?:Primary|Child) job .*terminated normally, but \d+ process",
    r"\S+ has exited due to process rank",
    r"(?:\[\S+\] )?\*\*\* (?:An error occurred in MPI_|Process received signal \*\*\*)",
    // MPICH, and Intel's and Cray's MPI, which come from it.
    r"(?:(?:Abort\(|Rank \d|MPICH ).*)?application called MPI_Abort\(",
    r"= +BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES",
    // Slurm.
    r"srun: error: \S+: tasks? [\d,-]+: (?:FAULT|Exited with exit code|Out Of Memory)",
    r"slurmstepd: error: Detected \d+ oom.kill event",
];

pub(super) fn is_report(line: &str) -> bool {
    static ANY: LazyLock<Regex> = LazyLock::new(|| {
        let reports = REPORTS.join("|").replace("FAULT", FAULT);
        // Unicode's digits and word ends would only make it slow.
        let pattern = format!("^{RANK}(?:{reports})").replace(r"\b", r"(?-u:\b)");
        Regex::new(&pattern.replace(r"\d", "[0-9]")).expect("it is valid")
    });
    ANY.is_match(line)
}

#[cfg(test)]
mod tests {
    use super::is_report;

    #[test]
    fn reports_of_a_crash_are_known() {
        for line in [
            "./job: line 3: 26010 Segmentation fault      (core dumped) ./model",
            "bash: line 1: 26196 Floating point exception./model",
            "     26011 Aborted                 | ./model",
            "job.ksh: line 3: 1234: Memory fault(coredump)",
            "Bus error (core dumped)",
            "step 12, mass 1.23Segmentation fault",
            "  3: forrtl: severe (174): SIGSEGV, segmentation fault occurred",
            "[1,0]<stderr>:ERROR STOP 3",
            "Abort(1) on node 0 (rank 0 in comm 0): application called MPI_Abort(MPI_COMM_WORLD, 1)",
            "MPI_ABORT was invoked on rank 0 in communicator MPI_COMM_WORLD",
            "=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES",
            "srun: error: nid003053: tasks 0-3,7: Segmentation fault (core dumped)",
        ] {
            assert!(is_report(line), "{line}");
        }
    }

    #[test]
    fn lines_of_a_sound_run_are_none() {
        for line in [
            "Note: The following floating-point exceptions are signalling: IEEE_DENORMAL",
            "Fortran runtime warning: An array temporary was created",
            "forrtl: error (63): output conversion error, unit -5, file Internal Formatted Write",
            "./job: line 9: 26160 Killed                  nvidia-smi -l 1",
            "Terminated",
            "srun: error: nid01: task 0: Terminated",
            "+ grep -q 'Segmentation fault' log",
            "# A small stack gives a Segmentation fault",
            "looking for Segmentation fault",
            "      ERROR STOP 'no grid'",
            "  12 Aborted particles",
        ] {
            assert!(!is_report(line), "{line}");
        }
    }
}
