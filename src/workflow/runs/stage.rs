//! Putting inputs into a run folder, so that the model cannot reach the user's own files.
//!
//! Each run gets a copy, which costs nothing where the file system can share blocks. Elsewhere a
//! large file is copied once for the experiment, made read-only, and linked into each run.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use twox_hash::XxHash3_64;

use crate::experiment::{Staged, digest_of};
use crate::formats::files;
use crate::formats::run::Patterns;

const WORTH_SHARING: u64 = 32 << 20;
/// Deeper than the reader looks.
const DEEPEST: usize = 20;

/// Held while a shared copy is made, so that the first slots do not all make it.
static SHARING: Mutex<()> = Mutex::new(());

/// A file's length and date. Staged files are dated back, so that any write changes this.
type SizeAndDate = (u64, SystemTime);

pub(super) type Copies = Vec<(String, String)>;

pub(super) struct Stage<'a> {
    folder: &'a Path,
    /// When the folder was made, by its file system's clock.
    made: SystemTime,
    /// Where the experiment's shared copies lie.
    shared: &'a Path,
    writable: Patterns,
    /// Each file as it was staged, and the shared copy that it is a link to.
    files: BTreeMap<String, (SizeAndDate, Option<PathBuf>)>,
}

impl<'a> Stage<'a> {
    pub fn new(folder: &'a Path, shared: &'a Path, writable: &[String]) -> Result<Self> {
        Ok(Self {
            folder,
            made: size_and_date(folder)?.1,
            shared,
            writable: Patterns::paths(writable)?,
            files: BTreeMap::new(),
        })
    }

    /// Has `make` write the file `name`, which takes its permissions from `source`.
    pub fn put(
        &mut self,
        name: &str,
        source: &Path,
        make: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<()> {
        let target = self.vacate(name)?;
        make(&target)?;
        let original = fs::metadata(source)?;
        fs::set_permissions(
            &target,
            Permissions::from_mode(original.permissions().mode() & 0o777 | 0o600),
        )?;
        File::open(&target)?.set_modified(dated_back(original.modified()?))?;
        self.files.insert(name.to_owned(), (size_and_date(&target)?, None));
        Ok(())
    }

    pub fn copy(&mut self, name: &str, source: &Path) -> Result<()> {
        self.put(
            name,
            source,
            |target| Ok(reflink_copy::reflink_or_copy(source, target).map(drop)?),
        )
    }

    pub fn input(&mut self, name: &str, input: &Staged) -> Result<()> {
        let source = &input.source;
        if input.stamp.len < WORTH_SHARING || self.writable.matches(name) {
            return self.copy(name, source);
        }
        if self.put(name, source, |target| Ok(reflink_copy::reflink(source, target)?)).is_ok() {
            return Ok(());
        }
        let (copy, target) = (self.share(input)?, self.vacate(name)?);
        fs::hard_link(&copy, &target).or_else(|_| std::os::unix::fs::symlink(&copy, &target))?;
        self.files.insert(name.to_owned(), (size_and_date(&target)?, Some(copy)));
        Ok(())
    }

    /// Has `make(old, new)` write a changed copy of a staged folder, and stages that in its place.
    pub fn replace_folder<T>(
        &mut self,
        name: &str,
        make: impl FnOnce(&Path, &Path) -> Result<T>,
    ) -> Result<T> {
        let parent = files::folder_of(self.folder);
        let new = tempfile::Builder::new().prefix(".probe-").tempdir_in(parent)?;
        let made = make(&self.folder.join(name), new.path())?;
        for entry in walkdir::WalkDir::new(new.path()).sort_by_file_name() {
            let file = entry?.into_path();
            if file.is_file() {
                let name = Path::new(name).join(file.strip_prefix(new.path())?);
                let (name, staged) = (name.to_string_lossy(), self.folder.join(&name));
                self.put(&name, &staged, |target| Ok(fs::rename(&file, target)?))?;
            }
        }
        Ok(made)
    }

    fn vacate(&self, name: &str) -> Result<PathBuf> {
        let target = self.folder.join(name);
        fs::create_dir_all(files::folder_of(&target))?;
        files::remove_file(&target)?;
        Ok(target)
    }

    fn share(&self, input: &Staged) -> Result<PathBuf> {
        let _turn = SHARING.lock();
        let place = XxHash3_64::oneshot(input.source.as_os_str().as_encoded_bytes());
        let folder = self.shared.join(format!("{place:016x}"));
        let copy = folder.join(format!("{:016x}", input.digest));
        let original = fs::metadata(&input.source)?;
        let date = dated_back(original.modified()?);
        // Some file systems keep whole seconds.
        let same_date =
            |other: SystemTime| date.duration_since(other).is_ok_and(|by| by.as_secs() < 1);
        if size_and_date(&copy).is_ok_and(|(len, other)| len == input.stamp.len && same_date(other))
        {
            return Ok(copy);
        }
        for older in fs::read_dir(&folder).into_iter().flatten().flatten() {
            if older.file_name().len() == 16 && older.path() != copy {
                let _ = fs::remove_file(older.path());
            }
        }
        super::folder::remove_abandoned_drafts(&folder);
        files::replace(&copy, |draft| {
            fs::copy(&input.source, draft)?;
            input.verify()?;
            File::open(draft)?.set_modified(date)?;
            Ok(fs::set_permissions(
                draft,
                Permissions::from_mode(original.permissions().mode() & 0o555),
            )?)
        })?;
        Ok(copy)
    }

    /// What to add to the cause of a crash, if read-only files may be behind it.
    pub fn hint(&self, log_tail: &[String]) -> &'static str {
        let denied = log_tail.iter().any(|line| line.to_lowercase().contains("permission denied"));
        if denied && self.files.values().any(|(_, shared)| shared.is_some()) {
            " (large inputs are read-only unless they are named in `writable`)"
        } else {
            ""
        }
    }

    /// The files and whole folders that the run did not write, which are no output: untouched
    /// inputs, copies of them, and anything older than the run that its script linked in. The
    /// copies come a second time, each with the name of its input.
    pub fn untouched(&self, inputs: &BTreeMap<String, Staged>) -> Result<(Vec<String>, Copies)> {
        for (name, (before, shared)) in &self.files {
            // Root, or a chmod, gets past the permissions.
            ensure!(
                shared
                    .as_ref()
                    .is_none_or(|copy| size_and_date(copy).ok().is_none_or(|now| now == *before)),
                "the model wrote to {name}, which all runs share; add writable = [\"{name}\"] to [model]"
            );
        }
        let (mut files, mut written) = (Vec::new(), HashSet::new());
        let (mut copies, mut originals) = (Vec::new(), HashMap::new());
        let tree = walkdir::WalkDir::new(self.folder).follow_links(true).max_depth(DEEPEST);
        // What cannot be listed is for the reader to report.
        for entry in tree.into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
            let name = entry.path().strip_prefix(self.folder)?;
            let staged = name.to_str().and_then(|name| self.files.get(name));
            let is_old = |now: SizeAndDate| {
                now.1 < self.made || staged.is_some_and(|(before, _)| *before == now)
            };
            let now = size_and_date(entry.path()).ok();
            let mut original = || {
                let len = now?.0;
                let known = originals.entry(len).or_insert_with(|| self.digests(len, inputs));
                let digest = (!known.is_empty()).then(|| digest_of(entry.path()).ok())??;
                known.get(&digest).cloned()
            };
            if now.is_some_and(is_old) {
                files.push(name.to_owned());
            } else if let Some(input) = original() {
                copies.push((name.to_string_lossy().into_owned(), input));
                files.push(name.to_owned());
            } else {
                written.extend(name.ancestors().map(Path::to_owned));
            }
        }
        let outermost = files.iter().filter_map(|name| {
            let unwritten = |part: &&Path| !written.contains(*part) && !part.as_os_str().is_empty();
            Some(name.ancestors().take_while(unwritten).last()?.to_string_lossy().into_owned())
        });
        Ok((outermost.collect::<BTreeSet<_>>().into_iter().collect(), copies))
    }

    /// The inputs of this length by their content, as the user has them and as they were staged.
    fn digests(&self, len: u64, inputs: &BTreeMap<String, Staged>) -> HashMap<u64, String> {
        let given = inputs.iter().filter(|(_, input)| input.stamp.len == len);
        let staged = self.files.iter().filter(|(_, (before, _))| before.0 == len);
        let staged = staged.filter_map(|(name, (before, _))| {
            let path = self.folder.join(name);
            size_and_date(&path).ok().filter(|now| now == before)?;
            Some((digest_of(&path).ok()?, name.clone()))
        });
        given.map(|(name, input)| (input.digest, name.clone())).chain(staged).collect()
    }
}

fn dated_back(date: SystemTime) -> SystemTime {
    date.checked_sub(Duration::from_secs(10)).unwrap_or(date)
}

fn size_and_date(path: &Path) -> Result<SizeAndDate> {
    let file = fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok((file.len(), file.modified()?))
}

/// Models seldom notice a full disk, and leave files that look whole.
pub(super) fn ensure_space(folder: &Path) -> Result<()> {
    let full =
        rustix::fs::statvfs(folder).is_ok_and(|disk| disk.f_blocks > 0 && disk.f_bavail == 0);
    ensure!(!full, "the disk that holds {} is full; make room and run again", folder.display());
    Ok(())
}
