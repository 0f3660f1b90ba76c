//! Driving the real binary in a scratch folder.

// Each test program uses its own part of this.
#![allow(dead_code, unused_imports)]

mod transcript;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use transcript::Transcript;

pub const PROBE: &str = env!("CARGO_BIN_EXE_probe");

/// A temporary folder that commands run in.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    /// The full path of `name`, whose folder is made.
    pub fn path(&self, name: &str) -> PathBuf {
        let path = self.root().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.root().join(name)).unwrap()
    }

    pub fn command<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Command {
        let mut command = Command::new(PROBE);
        command.args(args).current_dir(self.root()).env_remove("HDF5_USE_FILE_LOCKING");
        command.env_remove("PROBE_PLATFORM");
        command
    }

    /// Runs probe with `line` split at spaces.
    pub fn probe(&self, line: &str) -> Ended {
        Ended::of(&mut self.command(line.split_whitespace()))
    }
}

#[derive(Debug)]
pub struct Ended {
    command: String,
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let words = std::iter::once(command.get_program()).chain(command.get_args());
        Self {
            command: words.fold("$".into(), |line, word| format!("{line} {}", word.display())),
            status: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that either output holds `words`, wherever lines were wrapped. This is for facts,
    /// such as a name or a count. Wording goes into a [`Transcript`].
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        let flat = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        let said =
            [&self.stdout, &self.stderr].iter().any(|text| flat(text).contains(&flat(words)));
        assert!(said, "no '{words}' in stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }
}
