//! A safety net for a command that builds in the user's own folders, by a full path in a script.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::experiment::{digest_of, is_executable};
use crate::formats::files;
use crate::workflow::runs::shown;

/// Copies of the user's programs. Each is named after its content, so that a search which was
/// killed leaves its copies to the user whatever the next one finds.
pub(super) struct Backup(Vec<SavedFile>);

struct SavedFile {
    program: PathBuf,
    digest: u64,
    folder: PathBuf,
}

impl Backup {
    /// Copies the programs among `paths` into `folder`.
    pub fn keep<'a>(paths: impl Iterator<Item = &'a Path>, folder: &Path) -> Result<Self> {
        let mut all = Vec::new();
        for program in paths.filter(|path| is_executable(path)) {
            let digest = digest_of(program)?;
            let folder = folder.join(format!("{digest:016x}-{}", all.len()));
            copy(program, &folder.join("before"))?;
            all.push(SavedFile { program: program.to_owned(), digest, folder });
        }
        Ok(Self(all))
    }

    /// Puts back the programs that have changed, and fails if any has.
    pub fn restore(self) -> Result<()> {
        let mut changed = None;
        for SavedFile { program, digest, folder } in self.0 {
            if digest_of(&program).ok() == Some(digest) {
                files::remove_folder(&folder)?;
                // This fails while other copies are there.
                let _ = fs::remove_dir(files::folder_of(&folder));
                continue;
            }
            // It may have been the user who built it.
            if program.exists() {
                copy(&program, &folder.join("after"))?;
            }
            copy(&folder.join("before"), &program)?;
            changed = Some((program, folder));
        }
        let Some((program, folder)) = changed else { return Ok(()) };
        bail!(
            "the command changed your own {}, so probe has put it back (both are in {}); have the \
             command write to a relative path, or to {{exe}}",
            shown(&program).display(),
            shown(&folder).display()
        )
    }
}

/// Copies a file with its permissions and its date, which `make` goes by.
pub(super) fn copy(from: &Path, to: &Path) -> Result<()> {
    let date = from.metadata().and_then(|file| file.modified());
    let date = date.with_context(|| format!("cannot read {}", from.display()))?;
    files::replace(to, |draft| {
        fs::copy(from, draft)?;
        Ok(File::open(draft)?.set_modified(date)?)
    })
}
