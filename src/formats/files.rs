//! Reading text, and writing files so that a crash leaves the old one or the new one.

use std::fs::{self, File, Permissions};
use std::io::{BufReader, BufWriter, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

/// What git leaves in place of a large file that git-LFS has not fetched. The second is its old name.
const LFS_POINTERS: [&[u8]; 2] =
    [b"version https://git-lfs.github.com/spec/", b"version https://hawser.github.com/spec/"];

pub(super) fn is_lfs_pointer(head: &[u8]) -> bool {
    LFS_POINTERS.iter().any(|start| head.starts_with(start))
}

pub(super) fn lfs_error(path: &Path) -> anyhow::Error {
    anyhow!(
        "{} is a git-LFS pointer, not the file itself; fetch it with `git lfs pull`",
        path.display()
    )
}

/// Fails if `path` is a git-LFS pointer. Whoever opens it next reports any other trouble.
pub fn refuse_lfs_pointer(path: &Path) -> Result<()> {
    // Opening a pipe would wait for a writer.
    let is_pointer = path.is_file() && head(path, 64).is_ok_and(|head| is_lfs_pointer(&head));
    if is_pointer { Err(lfs_error(path)) } else { Ok(()) }
}

/// For reading a file from start to end, with few calls: each may take a millisecond.
pub fn stream(path: &Path) -> std::io::Result<BufReader<File>> {
    Ok(BufReader::with_capacity(1 << 18, File::open(path)?))
}

/// The first bytes of a file, at `most` so many.
pub fn head(path: &Path, most: usize) -> std::io::Result<Vec<u8>> {
    let mut head = Vec::with_capacity(most);
    File::open(path)?.take(most as u64).read_to_end(&mut head).map(|_| head)
}

/// The whole of a UTF-8 file of at most `limit` bytes, without a byte order mark.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    let unreadable = || format!("cannot read {}", path.display());
    let file = File::open(path).with_context(unreadable)?;
    let len = file.metadata().with_context(unreadable)?.len();
    let too_large = || {
        format!("{} is larger than the limit of {} MB for such a file", path.display(), limit >> 20)
    };
    ensure!(len <= limit, too_large());
    let mut bytes = Vec::with_capacity(len as usize);
    file.take(limit + 1).read_to_end(&mut bytes).with_context(unreadable)?;
    ensure!(bytes.len() as u64 <= limit, too_large());
    if is_lfs_pointer(&bytes) {
        return Err(lfs_error(path));
    }
    let mut text = String::from_utf8(bytes)
        .ok()
        .with_context(|| format!("{} is not UTF-8 text; save it as UTF-8", path.display()))?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}

/// Has `fill` write a hidden neighbour of `path`, given by name, and then renames it to `path`.
/// The folder is made if need be.
pub fn replace(path: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let folder = folder_of(path);
    (|| {
        fs::create_dir_all(folder)?;
        let draft = tempfile::Builder::new()
            .prefix(".probe-")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        fill(draft.path())?;
        draft.persist(path).map_err(|error| error.error)?;
        anyhow::Ok(())
    })()
    .with_context(|| format!("cannot write {}", path.display()))
}

/// The empty file that [`replace`] has made. Truncating it would make ext4 write it out on closing.
pub fn open_draft(draft: &Path) -> std::io::Result<File> {
    File::options().write(true).open(draft)
}

/// [`replace`] for content that is written as a stream.
pub fn write_with(
    path: &Path,
    fill: impl FnOnce(&mut BufWriter<File>) -> Result<()>,
) -> Result<()> {
    replace(path, |draft| {
        let mut out = BufWriter::with_capacity(1 << 20, open_draft(draft)?);
        fill(&mut out)?;
        Ok(out.flush()?)
    })
}

/// [`replace`] for content that is in memory.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    write_with(path, |out| Ok(out.write_all(content.as_ref())?))
}

/// Makes a folder and those above it, unless they are there.
pub fn make_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| format!("cannot make {}", path.display()))
}

/// Removes a file, if it is there.
pub fn remove_file(path: &Path) -> Result<()> {
    removed(path, fs::remove_file(path))
}

/// Removes a folder with all that it holds, if it is there.
pub fn remove_folder(path: &Path) -> Result<()> {
    removed(path, fs::remove_dir_all(path))
}

fn removed(path: &Path, result: std::io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        result => result.with_context(|| format!("cannot remove {}", path.display())),
    }
}

/// Whether `path` is a folder in which something can be seen.
pub fn has_entries(path: &Path) -> bool {
    path.read_dir().is_ok_and(|mut entries| entries.next().is_some())
}

/// The folder that holds `path`; `.` for a bare name.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Where `folder` will be once it is made. A link is followed, and `new/..` leads back.
pub fn once_made(folder: &Path) -> PathBuf {
    let mut real = std::env::current_dir().unwrap_or_default();
    for part in folder.components() {
        match part {
            Component::ParentDir => _ = real.pop(),
            part => real.push(part),
        }
        real = real.canonicalize().unwrap_or(real);
    }
    real
}

/// Whether a rename onto `output` would replace `input`, or the file that it links to.
pub fn replaces(output: &Path, input: &Path) -> bool {
    let identity = |found: std::io::Result<fs::Metadata>| found.ok().map(|m| (m.dev(), m.ino()));
    let made = output.file_name().map(|name| once_made(folder_of(output)).join(name));
    let target = identity(fs::symlink_metadata(made.as_deref().unwrap_or(output)));
    let inputs = [fs::metadata(input), fs::symlink_metadata(input)].map(identity);
    target.is_some() && inputs.contains(&target)
}
