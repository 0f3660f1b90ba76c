//! One small project that has the files, experiments, builds and commits that the manual names.

use std::os::unix::fs::symlink;
use std::process::Command;

use crate::common::{Ended, PROBE, Scratch};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/manual/project");

pub struct Project(Scratch);

impl Project {
    pub fn new() -> Self {
        let scratch = Scratch::new();
        let script =
            format!("cp -R '{SOURCES}' work; cd work; . ./prepare.sh > ../log; cp -Rp . ../clean");
        shell(&scratch, &script).exits(0);
        Self(scratch)
    }

    /// Always in the same folder, so that the stored runs stay valid.
    pub fn run(&self, script: &str) -> Ended {
        let fresh = "rm -rf work; cp -Rp clean work; cd work; PATH=$PWD/bin:$PATH";
        shell(&self.0, &format!("{fresh}\n{script}"))
    }
}

/// Runs a script that finds probe on its search path, and has `scratch` as its home.
pub fn shell(scratch: &Scratch, script: &str) -> Ended {
    let link = scratch.path("bin/probe");
    if !link.exists() {
        symlink(PROBE, &link).unwrap();
    }
    let path = format!("{}:{}", scratch.path("bin").display(), std::env::var("PATH").unwrap());
    let mut bash = Command::new("bash");
    bash.args(["-ec", script]).current_dir(scratch.root()).env("PATH", path);
    for (name, _) in std::env::vars_os() {
        if ["PROBE_", "GIT_"].iter().any(|start| name.to_string_lossy().starts_with(start)) {
            bash.env_remove(name);
        }
    }
    Ended::of(bash.env("HOME", scratch.root()))
}
