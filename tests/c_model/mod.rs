//! A model in C with any number of source files, for the searches.

// Each test program uses its own part of this.
#![allow(dead_code)]

use std::process::Command;

use crate::common::{Ended, Scratch};

pub const EXPERIMENT: &str = "experiments/case.toml";

const TOML: &str = "[model]\ncommand = '{exe} {seed}'\nvars.exe = '{dir}/../trusted'\n\
                    [builds.new]\nvars.exe = '{dir}/../new'\n[ensemble]\nmembers = 4\n";

const MAIN: &str = r#"#include <stdio.h>
#include <stdlib.h>
int main(int count, char **words) {
  double x = 1 + 1e-14 * (atoi(words[1]) % 19);
  FILE *out = fopen("out.txt", "w");
  fputs("step x\n", out);
  for (int step = 0; step < 4; step++) { CALLS fprintf(out, "%d %.16e\n", step, x); }
  return fclose(out);
}
"#;

/// What each part computes in the trusted build.
pub const SOUND: &str = "return x * 1.01;";
pub const WRONG: &str = "return x * 1.01f;";
/// Other bits, within the baseline's limits.
pub const ROUNDED: &str = "return x * 1.0100000000000002;";

pub struct Project(Scratch);

impl std::ops::Deref for Project {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl Project {
    /// With `part0.c` and so on, a trusted program and its baseline.
    pub fn new(parts: usize) -> Self {
        let project = Self(Scratch::new());
        (0..parts).for_each(|part| project.part(part, SOUND));
        let calls = (0..parts).map(|n| format!("double part{n}(double); x = part{n}(x);"));
        project.write("main.c", MAIN.replace("CALLS", &String::from_iter(calls)));
        project.write(EXPERIMENT, TOML);
        project.shell("cc *.c -o trusted");
        project.probe("ensemble").exits(0);
        project.probe("tolerance").exits(0);
        project
    }

    pub fn part(&self, number: usize, body: &str) {
        self.write(
            &format!("part{number}.c"),
            format!("double part{number}(double x) {{ {body} }}\n"),
        );
    }

    #[track_caller]
    pub fn edit(&self, old: &str, new: &str) {
        let text = self.read(EXPERIMENT);
        assert!(text.contains(old), "no '{old}' in {text}");
        self.write(EXPERIMENT, text.replacen(old, new, 1));
    }

    /// Runs a script with a git that knows nothing of the user, and gives what it printed.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        let mut shell = Command::new("bash");
        shell.args(["-ec", script]).current_dir(self.root()).env("GIT_CONFIG_GLOBAL", "/dev/null");
        for role in ["AUTHOR", "COMMITTER"] {
            shell
                .env(format!("GIT_{role}_NAME"), "Ada")
                .env(format!("GIT_{role}_EMAIL"), "ada@localhost");
            shell.env(format!("GIT_{role}_DATE"), "2027-01-01T00:00:00Z");
        }
        Ended::of(&mut shell).exits(0).stdout.trim().to_owned()
    }

    /// probe with `line` split at spaces, and then `command` as one word.
    pub fn search(&self, line: &str, command: &str) -> Command {
        self.command(line.split_whitespace().chain([command]))
    }

    /// Moves the experiment into a common file, and leaves its builds to the platform `alps`.
    pub fn use_platform(&self) {
        self.edit("[builds.new]", "[platforms.alps.builds.new]");
        self.edit("../new", "../{name}");
        self.edit("[model]", "common = true\n[model]");
        self.write(
            "experiments/common/base.toml",
            self.read(EXPERIMENT).replace("{dir}/..", "{top}"),
        );
        self.write(EXPERIMENT, "extends = 'common/base.toml'\nmodel.vars.top = '/nowhere'\nplatforms.alps.vars.top = '{dir}/..'");
        self.probe("ensemble --platform alps").exits(0);
        self.probe("tolerance --platform alps").exits(0);
        self.shell("rm -r tolerances/case");
    }

    /// Sends its runs to the cluster of scripts/with-slurm. A site's own Slurm is never used.
    pub fn use_slurm(&self) {
        assert!(
            std::env::var_os("PROBE_TEST_CLUSTER").is_some(),
            "run this under scripts/with-slurm"
        );
        self.edit(
            "[model]",
            "executor = 'slurm'\nslurm = { poll = '300ms', preflight = false }\n[model]",
        );
        self.edit("[builds.new]", "[builds.new]\ncommand = ['test $SLURM_JOB_ID', '{command}']");
    }
}
