//! Having bash tell of the programs that die of a signal, in the command and in its scripts.
//!
//! bash prints a line for most of those, but for none at the start of a pipeline, and a script may
//! send the line anywhere. So `trap.bash` also notes them in a file of probe's.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV, SIGSYS, SIGTRAP, SIGXCPU, SIGXFSZ};

use crate::experiment::quote;

/// Not SIGPIPE or SIGTERM, by which sound scripts end `yes | head` and their monitors.
const FAULTS: [i32; 10] =
    [SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGKILL, SIGSEGV, SIGSYS, SIGXCPU, SIGXFSZ];

/// The file that each bash reads first, and the one that it writes to.
pub(super) struct Trap {
    script: PathBuf,
    notes: PathBuf,
}

impl Trap {
    /// Writes the files beside `log`, where other nodes see them too. `users_file` is the value
    /// that `BASH_ENV` would have had.
    pub fn set(log: &Path, users_file: &str) -> Result<Self> {
        let log = std::path::absolute(log)?;
        let trap =
            Self { script: log.with_file_name(".trap"), notes: log.with_file_name(".signals") };
        let faults = String::from_iter(FAULTS.map(|signal| format!(" {}", 128 + signal)));
        let script = format!(
            "__probe_notes={}\n__probe_faults='{faults} '\n__probe_users_file={}\n{}",
            quote(&trap.notes.to_string_lossy()),
            as_bash_expands(users_file),
            include_str!("trap.bash")
        );
        for (path, text) in [(&trap.notes, ""), (&trap.script, &script)] {
            // What is left of an earlier attempt may still have the old file open.
            let _ = fs::remove_file(path);
            fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(trap)
    }

    /// The value for `BASH_ENV`, which bash expands as if it stood in double quotes.
    pub fn bash_env(&self) -> String {
        let path = self.script.to_string_lossy();
        ['\\', '$', '`', '"']
            .iter()
            .fold(path.into(), |path, c| path.replace(*c, &format!("\\{c}")))
    }

    /// A line for each death so far, such as "SIGSEGV at job.sh: ./model".
    pub fn deaths(&self) -> Result<Vec<String>> {
        let mut deaths = Vec::new();
        super::log::scan(&self.notes, 0, |line| {
            let (status, place) = line.split_once(' ').unwrap_or_default();
            let signal = status.parse().ok().and_then(super::process::signal_in);
            deaths.push(format!("{} at {place}", signal.unwrap_or("a signal")));
        })?;
        Ok(deaths)
    }
}

/// A word of shell for the file that bash would read if `BASH_ENV` had this value.
fn as_bash_expands(value: &str) -> String {
    let (start, rest) = match value.strip_prefix("~/") {
        Some(rest) => ("~/", rest),
        // Unlike `.`, bash does not look for the file on the search path.
        None if !value.contains(['/', '$', '`']) => ("./", value),
        None => ("", value),
    };
    format!("{start}\"{}\"", rest.replace("\\\"", "\"").replace('"', "\\\""))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_users_file_is_found_as_bash_finds_it() {
        let words = ["/etc/env", "$HOME/a b", "~/env", "env", "/a\"b"].map(super::as_bash_expands);
        assert_eq!(
            words,
            [r#""/etc/env""#, r#""$HOME/a b""#, r#"~/"env""#, r#"./"env""#, r#""/a\"b""#]
        );
    }
}
