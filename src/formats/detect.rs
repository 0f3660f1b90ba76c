//! Telling a file's format by its content.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use parquet::file::metadata::ParquetMetaDataReader;

use super::arrays::{mitgcm, numpy, serialbox, zarr};
use super::{Dataset, Variable, files, grib, netcdf, text, unformatted, yuprtest};

/// Where in Parquet's metadata a table of probe's has its label.
pub const LABEL_KEY: &str = "probe";
/// How much of a file is read to tell its format.
const HEAD: usize = 4096;

/// The most dimensions that a variable may have.
pub const MAX_RANK: usize = 32;
/// A file may hold this many values whatever its size, since unwritten ones take no room.
const FREE_VALUES: u64 = 1 << 32;
/// Beyond that, this many for each of its bytes: twice what deflate can reach.
const VALUES_PER_BYTE: u64 = 2048;

/// The kinds of file that probe tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Any HDF5 file too.
    Netcdf,
    Grib,
    Yuprtest,
    Text,
    Unformatted,
    /// `.npy` or `.npz`.
    Numpy,
    /// The folder of a group or an array.
    Zarr,
    /// The `MetaData` file of an archive.
    Serialbox,
    /// Either file of a pair, or the name of a field that is stored in tiles.
    Mitgcm,
    /// Bare values. Only the user can tell.
    Raw,
    /// One of probe's own CSV files, or any Parquet file.
    Table,
    /// What git leaves in place of a file that git-LFS has not fetched. Opening it is an error.
    LfsPointer,
}

/// A file and what its first bytes say it is.
pub struct Sniffed<'a> {
    path: &'a Path,
    head: Vec<u8>,
    pub format: Option<Format>,
}

impl<'a> Sniffed<'a> {
    pub fn new(path: &'a Path) -> Result<Self> {
        let unreadable = || format!("cannot read {}", path.display());
        let found = path.metadata();
        if let Some(format) = store_at(path, found.as_ref().is_ok_and(|found| found.is_dir())) {
            return Ok(Self { path, head: Vec::new(), format: Some(format) });
        }
        // Opening a pipe would wait for a writer.
        ensure!(
            found.with_context(unreadable)?.is_file(),
            "{} is not a plain file",
            path.display()
        );
        let head = files::head(path, HEAD).with_context(unreadable)?;
        let format = match () {
            () if netcdf::recognise(&head) => Some(Format::Netcdf),
            () if numpy::recognise(&head) => Some(Format::Numpy),
            () if files::is_lfs_pointer(&head) => Some(Format::LfsPointer),
            () if is_table(&head) => Some(Format::Table),
            () if grib::recognise(&head) => Some(Format::Grib),
            () if yuprtest::recognise(&head) => Some(Format::Yuprtest),
            () if text::recognise_file(path, &head) => Some(Format::Text),
            () if unformatted::recognise(path) => Some(Format::Unformatted),
            () => None,
        };
        Ok(Self { path, head, format })
    }

    /// Whether it is an executable, an object file or a library.
    pub fn is_program(&self) -> bool {
        self.head.starts_with(b"\x7fELF") || self.head.starts_with(b"!<arch>\n")
    }

    /// Whether it is a table of probe's, and not some other Parquet file.
    pub fn is_own_table(&self) -> bool {
        self.format == Some(Format::Table)
            && (!self.head.starts_with(b"PAR1")
                || super::catch_library_panic(|| has_label(self.path)).unwrap_or(false))
    }

    pub fn open(&self) -> Result<Dataset> {
        let path = self.path;
        let unreadable = || format!("cannot read {}", path.display());
        let dataset = match self.format {
            Some(Format::Netcdf) => netcdf::open(path, &self.head).with_context(unreadable),
            Some(Format::Numpy) => numpy::open(path, &self.head).with_context(unreadable),
            Some(Format::Zarr) => zarr::open(path).with_context(unreadable),
            Some(Format::Serialbox) => serialbox::open(path).with_context(unreadable),
            Some(Format::Mitgcm) => mitgcm::open(path),
            Some(Format::Grib) => grib::open(path),
            Some(Format::Yuprtest) => yuprtest::open(path),
            Some(Format::Text) => text::open(path),
            Some(Format::Unformatted) => unformatted::open(path),
            Some(Format::Table) => {
                bail!("{} is a table of statistics, not model output", path.display())
            }
            Some(Format::LfsPointer) => Err(files::lfs_error(path)),
            None if self.head.is_empty() => {
                bail!("{} is empty; did the run or the copy finish?", path.display())
            }
            None | Some(Format::Raw) => bail!(
                "{} is corrupt, or in a format that probe does not read. If it is raw binary, \
                 give its type with --raw. Otherwise write it as NetCDF or as a UTF-8 text table",
                path.display()
            ),
        }?;
        // Serialbox has been held to the sizes of its files, and its savepoints share records.
        if self.format != Some(Format::Serialbox) {
            plausible(path, &dataset).with_context(unreadable)?;
        }
        Ok(dataset)
    }
}

/// The formats that are made of several files, which their names tell.
fn store_at(path: &Path, is_folder: bool) -> Option<Format> {
    match () {
        () if is_folder => zarr::is_node(path).then_some(Format::Zarr),
        () if mitgcm::pair(path).is_some() || mitgcm::tile_files(path).is_some() => {
            Some(Format::Mitgcm)
        }
        () => serialbox::Archive::at(path).map(|_| Format::Serialbox),
    }
}

/// Reads the header of a file in any format.
pub fn open(path: &Path) -> Result<Dataset> {
    Sniffed::new(path)?.open()
}

/// Even one that was saved again with a title or other separators: it must not pass for output.
fn is_table(head: &[u8]) -> bool {
    let is_ours = |line: &str| {
        let words = line.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let words: Vec<_> = words.take(3).map(str::to_lowercase).collect();
        words == ["stream", "variable", "step"]
            || words.starts_with(&["probe".into(), "kind".into()])
    };
    head.starts_with(b"PAR1") || String::from_utf8_lossy(head).lines().take(8).any(is_ours)
}

/// Whether probe wrote this Parquet file.
fn has_label(path: &Path) -> Result<bool> {
    let footer = ParquetMetaDataReader::new().parse_and_finish(&File::open(path)?)?;
    let keys = footer.file_metadata().key_value_metadata();
    Ok(keys.into_iter().flatten().any(|entry| entry.key == LABEL_KEY))
}

fn plausible(path: &Path, dataset: &Dataset) -> Result<()> {
    let count = |variable: &Variable| {
        variable
            .dimensions
            .iter()
            .fold(1u64, |values, d| values.saturating_mul(d.len.max(1) as u64))
    };
    // A store may have a million files, which are measured only if that matters.
    let is_free = dataset.variables.iter().map(count).fold(0, u64::saturating_add) <= FREE_VALUES;
    let roots = match is_free {
        true => Vec::new(),
        false => mitgcm::tile_files(path).unwrap_or_else(|| vec![dataset.path.clone()]),
    };
    let files =
        roots.iter().flat_map(|root| walkdir::WalkDir::new(root).follow_links(true)).flatten();
    let sizes = files.flat_map(|file| file.metadata()).map(|file| file.len());
    let len: u64 = sizes.sum();
    let mut room = len.saturating_mul(VALUES_PER_BYTE).max(FREE_VALUES);
    for variable in &dataset.variables {
        let (name, rank) = (&variable.name, variable.dimensions.len());
        ensure!(
            rank <= MAX_RANK,
            "variable {name} has {rank} dimensions, and the limit is {MAX_RANK}"
        );
        room = room.checked_sub(count(variable)).with_context(|| {
            format!("its header gives {name} the shape {:?}, far more than {len} bytes can hold; it is corrupt or was never filled", variable.shape())
        })?;
    }
    Ok(())
}
