//! The object files of two builds, loose or in static archives, paired by name.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use object::read::archive::ArchiveFile;
use twox_hash::XxHash3_64;

use crate::formats::files;
use crate::formats::run::Patterns;

/// So many paths fit into one call of `ar`.
const MEMBERS_AT_ONCE: usize = 500;

/// The objects of one build.
pub(super) struct Objects {
    /// The folder or archive, as the user gave it.
    given: PathBuf,
    pub all: BTreeMap<ObjectName, Object>,
}

/// What is the same in both builds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ObjectName {
    /// From the build's folder.
    file: PathBuf,
    /// An archive's member, and how many before it have its name.
    member: Option<(PathBuf, usize)>,
}

#[derive(Debug)]
pub(super) struct Object {
    pub digest: u64,
    /// The file that holds it, and its offset and length in that.
    source: (PathBuf, u64, usize),
}

impl ObjectName {
    pub fn is_member(&self) -> bool {
        self.member.is_some()
    }

    /// A name for its copy.
    pub fn file_name(&self) -> &OsStr {
        let path = self.member.as_ref().map_or(&self.file, |(member, _)| member);
        path.file_name().unwrap_or(OsStr::new("only.o"))
    }
}

impl Objects {
    /// All `*.o` and `*.a` at or under `given`, but for those in the folders `apart`.
    pub fn list(given: &Path, apart: &[PathBuf], exclude: &Patterns) -> Result<Self> {
        ensure!(given.exists(), "{} does not exist; give a build's folder", given.display());
        let mut objects = Self { given: given.to_owned(), all: BTreeMap::new() };
        let entries = walkdir::WalkDir::new(given).follow_links(true).into_iter();
        let entries = entries.filter_entry(|entry| {
            entry.depth() == 0
                || !entry.path().canonicalize().is_ok_and(|real| apart.contains(&real))
        });
        for entry in entries {
            let entry = match entry {
                // Build folders are full of links to sources and data.
                Err(error) if error.depth() > 0 && !error.path().is_some_and(is_linked) => continue,
                entry => entry.with_context(|| format!("cannot list {}", given.display()))?,
            };
            let (path, file) = (entry.path(), entry.path().strip_prefix(given)?);
            if entry.file_type().is_file()
                && is_linked(path)
                && !exclude.matches(&file.to_string_lossy())
            {
                objects
                    .add(path, file)
                    .with_context(|| format!("cannot read {}", path.display()))?;
            }
        }
        ensure!(
            !objects.all.is_empty(),
            "{} holds no object file (*.o) and no static archive (*.a); build with -c, and keep them",
            given.display()
        );
        objects.drop_archived_files();
        Ok(objects)
    }

    /// A build leaves its objects beside the archive that it made of them. Only one of the two would
    /// be linked, and the other would seem innocent.
    fn drop_archived_files(&mut self) {
        let members = self.all.iter().filter(|(name, _)| name.is_member());
        let archived: HashSet<_> = members.map(|(_, object)| object.digest).collect();
        self.all.retain(|name, object| name.is_member() || !archived.contains(&object.digest));
    }

    fn add(&mut self, path: &Path, file: &Path) -> Result<()> {
        let bytes = fs::read(path)?;
        if path.extension().is_some_and(|end| end == "o") {
            self.all.insert(
                ObjectName { file: file.into(), member: None },
                Object::of(path, 0, &bytes),
            );
            return Ok(());
        }
        for member in ArchiveFile::parse(&*bytes)?.members() {
            let member = member?;
            let own = PathBuf::from(OsStr::from_bytes(member.name()));
            let object = if member.is_thin() {
                let path = files::folder_of(path).join(&own);
                Object::of(&path, 0, &fs::read(&path).with_context(|| path.display().to_string())?)
            } else {
                Object::of(path, member.file_range().0, member.data(&*bytes)?)
            };
            let mut names = (0..)
                .map(|count| ObjectName { file: file.into(), member: Some((own.clone(), count)) });
            let free = names.find(|name| !self.all.contains_key(name));
            self.all.extend(free.map(|name| (name, object)));
        }
        Ok(())
    }

    /// Its path, as linkers write it: `build/libphysics.a(rain.o)`.
    pub fn shown(&self, ObjectName { file, member }: &ObjectName) -> String {
        let path: PathBuf = self.given.join(file).components().collect();
        match member {
            None => path.display().to_string(),
            Some((member, 0)) => format!("{}({})", path.display(), member.display()),
            Some((member, count)) => {
                format!("{}({}#{})", path.display(), member.display(), count + 1)
            }
        }
    }

    /// The names in either build.
    pub fn names<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a ObjectName> {
        self.all.keys().chain(other.all.keys()).collect()
    }
}

fn is_linked(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "o" || end == "a")
}

impl Object {
    fn of(path: &Path, start: u64, bytes: &[u8]) -> Self {
        Self { digest: XxHash3_64::oneshot(bytes), source: (path.into(), start, bytes.len()) }
    }

    /// Its content, unless that has changed since it was listed.
    pub fn read(&self) -> Result<Vec<u8>> {
        let (path, start, len) = &self.source;
        let (file, mut bytes) = (fs::File::open(path), vec![0; *len]);
        let read = file.and_then(|file| file.read_exact_at(&mut bytes, *start));
        read.with_context(|| format!("cannot read {}", path.display()))?;
        let is_same = XxHash3_64::oneshot(&bytes) == self.digest;
        ensure!(is_same, "{} has changed; search again", path.display());
        Ok(bytes)
    }
}

/// Packs members into one archive, so that the linker takes only those that it needs, and finds
/// them whichever library calls which.
pub(super) fn pack(archive: &Path, members: &[PathBuf]) -> Result<()> {
    let ar = std::env::var_os("AR").filter(|name| !name.is_empty()).unwrap_or("ar".into());
    // GNU's ar takes `qs` for `r`, which would replace a member of the same name.
    let additions = members.chunks(MEMBERS_AT_ONCE).map(|some| ("qcS", some));
    for (operation, some) in additions.chain([("s", &[][..])]) {
        let ended = Command::new(&ar).arg(operation).arg(archive).args(some).output();
        let ended = ended.with_context(|| format!("cannot start {}; set AR", ar.display()))?;
        ensure!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr).trim());
    }
    Ok(())
}
