//! The programs and files that a command seems to name.
//!
//! These are guesses from its words. They give an early sign that stored runs are stale, and a
//! clear error for a wrong path. They never change the command.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Stamp;
use super::shell::{Scripts, Word, is_harmless};

const LAUNCHERS: [&str; 4] = ["mpirun", "mpiexec", "srun", "aprun"];

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && Stamp::from(&file).executable)
}

/// The system's own tools are not the model, and differ between machines.
pub(super) fn is_system_tool(path: &Path) -> bool {
    ["/bin", "/usr/bin", "/sbin", "/usr/sbin"].iter().any(|own| path.starts_with(own))
}

/// Such a path means one thing to probe and another to the command, or changes all the time.
pub(super) fn is_per_process(path: &str) -> bool {
    ["/proc/", "/sys/", "/dev/std", "/dev/fd/"].iter().any(|own| path.starts_with(own))
}

/// Where a shell finds `name` on `search_path`, which by default is `$PATH`.
pub fn find_program(name: &str, search_path: Option<&str>) -> Option<PathBuf> {
    let folders = search_path.map(Into::into).or_else(|| std::env::var_os("PATH"))?;
    let places = std::env::split_paths(&folders).map(|folder| folder.join(name));
    places.filter(|path| path.is_absolute()).find(|path| is_executable(path))
}

/// The error for a relative `path` that was written as if it started at the experiment file.
pub fn misplaced(path: &str) -> anyhow::Error {
    let plain = path.trim_start_matches("./");
    anyhow::anyhow!(
        "{path} starts in the run folder, where the command runs; write {{dir}}/{plain} to start \
         at the experiment file, or {{run}}/{plain} if you mean the run folder"
    )
}

impl Word {
    /// The word itself, and the paths inside one such as `--grid=/data/grid`.
    pub fn parts(&self) -> impl Iterator<Item = &str> {
        let after_equals = self.text.split_once('=').map(|(_, value)| value);
        let inner = self.text.split_whitespace().filter(|part| part.starts_with('/'));
        [self.text.as_str()].into_iter().chain(after_equals).chain(inner)
    }
}

impl Scripts {
    /// Its words, without the targets of redirections.
    pub fn arguments(&self) -> impl Iterator<Item = &Word> {
        self.words.iter().filter(|word| word.arrows == 0)
    }

    /// The relative paths that start in the run folder. After a `cd`, there is no telling.
    pub fn relative_paths(&self) -> impl Iterator<Item = &str> {
        let words = self.arguments().map(|word| word.text.as_str());
        words
            .take_while(|text| *text != "cd")
            .filter(|text| text.find('/').is_some_and(|at| at > 0))
    }

    /// The paths that may lead out of the run folder, each with whether it is only added to, by `>>`.
    pub fn outer_paths(&self) -> Vec<(String, bool)> {
        let mut paths = BTreeMap::new();
        for word in &self.words {
            let outer =
                word.parts().filter(|part| part.starts_with('/') || part.starts_with("../"));
            for path in outer.filter(|path| !is_per_process(path)) {
                *paths.entry(path.to_owned()).or_insert(true) &= word.arrows > 1;
            }
        }
        paths.into_iter().collect()
    }

    /// The path of the program that starts before anything could have made it: the first word, or
    /// `exe` right behind a launcher and its options. `None` if only the shell can tell.
    pub fn first_program(&self, exe: Option<&str>) -> Option<String> {
        let mut words = self.arguments().map(|word| word.text.as_str());
        let mut program = words.next()?;
        if LAUNCHERS.contains(&program) {
            let is_option = |word: &&str| word.starts_with('-') || word.parse::<u32>().is_ok();
            let mut rest = words.skip_while(|word| is_option(word) && !word.contains("container"));
            program = rest.next().filter(|word| Some(*word) == exe)?;
        }
        (program.contains('/') && is_harmless(program)).then(|| program.to_owned())
    }
}
