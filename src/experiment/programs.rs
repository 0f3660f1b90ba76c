//! What is known of the programs in a command, by their names.

use std::path::Path;

use super::shell::{KEYWORDS, LAUNCHERS, SYSTEM, is_system_tool};

/// Programs that run one of their arguments.
pub(super) const WRAPPERS: &str = "env exec time timeout nice nohup stdbuf ionice chrt setsid setarch prlimit \
                                   flock numactl taskset sh bash ksh dash source . perl python \
                                   python3 julia valgrind compute-sanitizer";
/// Programs that read all of their arguments but the last, which they write.
pub(super) const COPIERS: &str = "cp ln install rsync";
/// Programs that may write or remove any of their arguments.
pub(super) const WRITERS: &str = "mv rm rmdir unlink mkdir touch tee chmod strip truncate";
/// Programs that make no file but by redirection.
pub(super) const PRINTERS: &str = "echo printf cat awk sed export unset set ulimit umask module test [ [[ true : \
                        date pwd ls hostname sleep for";

/// What the shell does itself, besides some of the above.
const BUILT_IN: &str = "cd pushd popd source . eval exec read local declare typeset readonly let shift \
                        return exit break continue wait trap type command hash alias shopt function ml";

pub(super) fn among(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|known| known == name)
}

pub(super) fn last_part(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

/// Whether the program does more than answer a question or keep house.
pub(super) fn may_be_model(text: &str) -> bool {
    // As in mpirun.openmpi and python3.11.
    let name = last_part(text).split('.').next().unwrap_or_default();
    let is_tool = match text.contains('/') {
        true => is_system_tool(Path::new(text)),
        false => SYSTEM.iter().any(|folder| Path::new(folder).join(text).is_file()),
    };
    let assigns = text.contains("+=") || text.contains('[');
    !(among(BUILT_IN, text) || among(PRINTERS, text) || KEYWORDS.contains(&text) || assigns)
        && (!is_tool || LAUNCHERS.contains(&name) || among(WRAPPERS, name))
}
