//! An experiment whose model is a line of shell that writes a text table.

// Each test program uses its own part of this.
#![allow(dead_code)]

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::common::Scratch;

/// Notes that it was called, and writes two steps that depend on the seed.
pub const SOLVE: &str =
    r"echo {name} >> {dir}/calls; printf 'time,t\n0,1.5\n1,2.5000000000000{seed}\n' > out.csv";

/// Open MPI may run as root, and stays on shared memory and the loopback interface.
pub const MPI: [(&str, &str); 6] = [
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "self,vader"),
    ("OMPI_MCA_oob_tcp_if_include", "127.0.0.1/8"),
    ("PRTE_MCA_if_include", "127.0.0.1/8"),
];

const FILE: &str = "experiments/case.toml";

pub struct Case(Scratch);

impl std::ops::Deref for Case {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl Case {
    /// `extra` goes on in the `[model]` table.
    pub fn new(command: &str, extra: &str) -> Self {
        let tables = "[ensemble]\nmembers = 3\n[output.out]\nfiles = 'out.csv'";
        Self::of(&format!("{tables}\n[model]\ncommand = '''{command}\n'''\n{extra}\n"))
    }

    pub fn of(text: &str) -> Self {
        let case = Self(Scratch::new());
        case.write(FILE, text);
        case
    }

    #[track_caller]
    pub fn edit(&self, old: &str, new: &str) {
        let text = self.read(FILE);
        assert!(text.contains(old), "no '{old}' in {text}");
        self.write(FILE, text.replacen(old, new, 1));
    }

    pub fn script(&self, name: &str, body: &str) {
        let path = self.write(name, format!("#!/bin/sh\n{body}\n"));
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }

    /// `$PATH` with `folder` in front.
    pub fn search_path(&self, folder: &str) -> String {
        format!("{}:{}", self.root().join(folder).display(), std::env::var("PATH").unwrap())
    }

    /// The runs that were started since the last call of this, sorted.
    pub fn take_calls(&self) -> Vec<String> {
        let path = self.path("experiments/calls");
        let text = std::fs::read_to_string(&path).unwrap_or_default();
        let _ = std::fs::remove_file(path);
        let mut calls: Vec<_> = text.lines().map(str::to_owned).collect();
        calls.sort();
        calls
    }

    /// What the model wrote to `experiments/pid-*`.
    pub fn pids(&self) -> Vec<u32> {
        let files = self.root().join("experiments").read_dir().unwrap().flatten();
        let files = files.filter(|file| file.file_name().to_string_lossy().starts_with("pid-"));
        files
            .filter_map(|file| std::fs::read_to_string(file.path()).ok()?.trim().parse().ok())
            .collect()
    }

    pub fn table(&self, run: &str) -> probe::internal::Table {
        probe::internal::read_table(
            &self.root().join(format!("ensembles/case/{run}/table.parquet")),
        )
        .unwrap()
    }

    pub fn steps(&self, run: &str) -> usize {
        self.table(run).series.iter().map(|series| series.steps.len()).max().unwrap()
    }
}

#[track_caller]
pub fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(180), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(30));
    }
}

pub fn signal(pid: u32, name: &str) {
    let kill = format!("kill -s {name} {pid}");
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

/// A zombie that nobody reaps, as in a container, is dead too.
pub fn alive(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}
