//! Asking git about the user's checkout, and making copies of it. Nothing here writes to it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::outcome::search::Commit;
use crate::runner::log;

/// An untracked file that is larger is data, and no part of the build's recipe.
const LARGEST_SCRIPT: u64 = 1 << 20;

/// A checkout, by its top folder. Any folder in it serves to ask about its commit.
pub(super) struct Checkout(pub PathBuf);

fn git(folder: &Path, arguments: &[&dyn AsRef<OsStr>]) -> Result<Vec<u8>> {
    let mut git = Command::new("git");
    git.args(["--no-optional-locks", "-c", "core.hooksPath=/dev/null"]).args(arguments);
    // Inside a hook these are set, and would lead a copy's git to the user's files.
    for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"] {
        git.env_remove(variable);
    }
    let ended = git.current_dir(folder).stdin(Stdio::null()).output();
    let ended = ended.context("cannot start git; install it")?;
    ensure!(ended.status.success(), "git: {}", String::from_utf8_lossy(&ended.stderr).trim());
    Ok(ended.stdout)
}

/// The items of a list that git wrote with `-z`.
fn items(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == 0).filter(|item| !item.is_empty())
}

impl Checkout {
    /// The one that holds the current folder.
    pub fn here() -> Result<Self> {
        let top = git(Path::new("."), &[&"rev-parse", &"--show-toplevel"])
            .context("run probe bisect in the model's git checkout")?;
        Ok(Self(Path::new(OsStr::from_bytes(top.trim_ascii_end())).canonicalize()?))
    }

    fn text(&self, arguments: &[&dyn AsRef<OsStr>]) -> Result<String> {
        Ok(String::from_utf8_lossy(&git(&self.0, arguments)?).trim_end().to_owned())
    }

    /// The full hash of a revision.
    pub fn resolve(&self, revision: &str) -> Result<String> {
        let commit = format!("{revision}^{{commit}}");
        let found = self.text(&[&"rev-parse", &"--verify", &"--end-of-options", &commit]);
        found.ok().with_context(|| {
            format!("{} has no commit '{revision}'; check the name, or fetch it", self.0.display())
        })
    }

    pub fn describe(&self, hash: &str) -> Result<Commit> {
        let format = "--format=%an%n%as%n%s";
        let text = self.text(&[&"rev-list", &"--max-count=1", &format, &hash, &"--"])?;
        let mut lines = text.lines().skip(1).map(str::to_owned);
        let [author, date, subject] = [(); 3].map(|()| lines.next().unwrap_or_default());
        Ok(Commit { hash: hash.to_owned(), author, date, subject })
    }

    pub fn parents(&self, hash: &str) -> Result<Vec<String>> {
        Ok(self.text(&[&"rev-parse", &format!("{hash}^@")])?.lines().map(str::to_owned).collect())
    }

    /// The newest commit that both descend from.
    pub fn merge_base(&self, one: &str, other: &str) -> Option<String> {
        self.text(&[&"merge-base", &one, &other]).ok()
    }

    /// A row of commits from `first` to its descendant `last`, each a parent of the next. It keeps
    /// to first parents where those descend from `first`.
    pub fn line(&self, first: &str, last: &str) -> Result<Vec<String>> {
        let range = format!("{first}..{last}");
        let listed = self.text(&[&"rev-list", &"--ancestry-path", &"--parents", &range, &"--"])?;
        let parents: std::collections::HashMap<_, _> =
            listed.lines().filter_map(|line| line.split_once(' ')).collect();
        let back = std::iter::successors(Some(last), |commit| {
            let mut own = parents.get(commit)?.split(' ');
            own.find(|parent| *parent == first || parents.contains_key(parent))
        });
        let mut line: Vec<_> = back.map(str::to_owned).collect();
        line.reverse();
        Ok(line)
    }

    /// The hash of HEAD, cut to about so many digits.
    pub fn head(&self, digits: usize) -> Result<String> {
        self.text(&[&"rev-parse", &format!("--short={digits}"), &"HEAD"])
    }

    /// Whether tracked files differ from HEAD.
    pub fn has_changes(&self) -> Result<bool> {
        Ok(!self.text(&[&"status", &"--porcelain", &"--untracked-files=no"])?.is_empty())
    }

    /// The small text files beside tracked ones that git neither tracks nor ignores, such as a
    /// build script. A folder with nothing tracked may hold an old build, and is left out.
    pub fn untracked_text(&self) -> Result<Vec<PathBuf>> {
        let list = git(
            &self.0,
            &[&"ls-files", &"-z", &"--others", &"--exclude-standard", &"--directory"],
        )?;
        let paths = items(&list).map(|name| self.0.join(OsStr::from_bytes(name)));
        let is_small = |path: &Path| {
            path.metadata().is_ok_and(|own| own.is_file() && own.len() < LARGEST_SCRIPT)
        };
        Ok(paths.filter(|path| is_small(path) && log::is_text(path)).collect())
    }

    /// Makes a clone at this commit, with the submodules that are checked out here. It borrows
    /// the objects, so it costs only the files.
    pub fn copy_to(&self, folder: &Path, hash: &str) -> Result<()> {
        git(
            &self.0,
            &[&"clone", &"--quiet", &"--shared", &"--no-checkout", &"--", &self.0, &folder],
        )?;
        git(folder, &[&"--git-dir=.git", &"checkout", &"--quiet", &"--detach", &hash])?;
        for entry in items(&git(folder, &[&"ls-tree", &"-r", &"-z", &hash])?) {
            let Some(link) = entry.strip_prefix(b"160000 commit ") else { continue };
            let Some(tab) = link.iter().position(|&byte| byte == b'\t') else { continue };
            let name = Path::new(OsStr::from_bytes(&link[tab + 1..]));
            if self.0.join(name).join(".git").exists() {
                Self(self.0.join(name))
                    .copy_to(&folder.join(name), &String::from_utf8_lossy(&link[..tab]))
                    .with_context(|| {
                        format!("cannot check out the submodule {}", name.display())
                    })?;
            }
        }
        Ok(())
    }
}
