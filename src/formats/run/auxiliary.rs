//! A guess at which files of a run are inputs or restart files.
//!
//! Such a file is judged like any other. The guess only keeps it from standing in for lost output,
//! and lets a candidate lack it where runs were made by hand.

use std::path::Path;

const WORDS: &str = "restart restarts rst wrfrst checkpoint pickup init initial input inputs wrfinput \
                     wrfbdy wrflowinp extpar lrff laf lbff lbfd";
/// FMS's and CESM's marks, which count only between dots.
const MARKS: [&str; 6] = [".res.", ".r.", ".rs.", ".rh0.", ".rh1.", ".i."];

/// `run` is the run's folder, with links resolved.
pub fn is_auxiliary(name: &str, path: &Path, run: &Path) -> bool {
    let run_name = run.file_name().unwrap_or_default().to_string_lossy();
    is_named_so(name, &run_name)
        || (path.is_symlink() && path.canonicalize().is_ok_and(|target| !target.starts_with(run)))
}

pub fn is_named_so(name: &str, run_name: &str) -> bool {
    // An experiment called "restart_test" writes restart_test_atm.nc.
    // But in a folder called "init", init.nc is still an input.
    let rest = name
        .strip_prefix(run_name)
        .filter(|rest| rest.starts_with(['_', '-']) || rest.matches('.').count() > 1);
    let lower = rest.unwrap_or(name).to_lowercase();
    let mut words = lower.split(|c: char| !c.is_ascii_alphabetic());
    name.split('/').any(|part| part.starts_with('.'))
        || MARKS.iter().any(|mark| lower.contains(mark))
        || words.any(|word| WORDS.split(' ').any(|known| known == word))
}

#[cfg(test)]
mod tests {
    use super::is_named_so;

    #[test]
    fn the_run_s_own_name_does_not_count() {
        assert!(is_named_so("RESTART/ocean.nc", "run") && is_named_so("atm.r.0001.nc", "run"));
        assert!(is_named_so("init.nc", "init") && is_named_so(".DS_Store", "run"));
        assert!(!is_named_so("restart_test_atm.nc", "restart_test"));
        assert!(!is_named_so("first.nc", "run"));
    }
}
