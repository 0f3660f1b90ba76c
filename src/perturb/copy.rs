//! A copy of an input in which only some variables' values differ.
//!
//! [`open`] gives each format's variables and its [`Writer`]. The writer asks [`NewValues`] for
//! them and stores them in its own way: by byte range (`ranges`), through a library, or by writing
//! a file or a folder anew.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::cells::{Change, Changed, NewValues, changeable};
use super::{arrays, hdf5};
use crate::formats::arrays::raw::Raw;
use crate::formats::{self, Dataset, Format, Sniffed, Variable, files};

/// Fills a draft of the copy: an empty file, or an empty folder if the input is a folder.
pub(super) type Writer = fn(&NewValues, draft: &Path) -> Result<()>;

fn open(input: &Path, raw: Option<&Raw>) -> Result<(Dataset, Writer)> {
    files::refuse_lfs_pointer(input)?;
    if let Some(opened) = arrays::open(input, raw)? {
        return Ok(opened);
    }
    let sniffed = Sniffed::new(input)?;
    Ok(match sniffed.format {
        Some(Format::Netcdf) => (sniffed.open()?, hdf5::write),
        Some(Format::Text) | None if formats::text::input::recognise(input) => {
            (super::text::open(input)?, super::text::write)
        }
        _ => bail!(
            "{} is in a format that probe cannot perturb; if it is raw binary, give its type in [raw] \
             or with --raw. Otherwise convert it to NetCDF or HDF5, or let the model or a script of yours add the noise from {{seed}} and {{amplitude}}",
            input.display()
        ),
    })
}

/// The variables of an input that are to change.
pub struct Targets {
    dataset: Dataset,
    writer: Writer,
    chosen: Vec<usize>,
    missing: Vec<f64>,
}

impl Targets {
    /// `missing` are stored values that mark a missing cell although the file does not say so.
    pub fn find(
        input: &Path,
        raw: Option<&Raw>,
        names: &[String],
        missing: &[f64],
    ) -> Result<Self> {
        let (dataset, writer) = open(input, raw)?;
        let mut chosen = Vec::new();
        for name in names.iter().map(|name| name.trim().trim_start_matches('/')) {
            let positions = match dataset.position(name) {
                Some(position) => vec![position],
                None => arrays::at_all_savepoints(&dataset, name),
            };
            ensure!(!positions.is_empty(), absent(&dataset, name));
            for position in positions {
                changeable(&dataset.variables[position])
                    .with_context(|| format!("cannot perturb {name} in {}", input.display()))?;
                if !chosen.contains(&position) {
                    chosen.push(position);
                }
            }
        }
        Ok(Self { dataset, writer, chosen, missing: missing.to_vec() })
    }

    pub fn variables(&self) -> Vec<&Variable> {
        self.chosen.iter().map(|&position| &self.dataset.variables[position]).collect()
    }

    /// Writes the copy, unless `accept` objects to what was changed.
    pub fn write(
        &self,
        output: &Path,
        change: &Change,
        accept: impl FnOnce(&[Changed]) -> Result<()>,
    ) -> Result<Vec<Changed>> {
        let input = &self.dataset.path;
        ensure!(
            !files::replaces(output, input),
            "{} is the input, which probe never overwrites; choose another output",
            output.display()
        );
        let reader = self.dataset.open()?;
        let values = NewValues::new(&self.dataset, &*reader, &self.chosen, &self.missing, change);
        let mut changes = Vec::new();
        let fill = |draft: &Path| {
            (self.writer)(&values, draft)?;
            changes = values.changes()?;
            accept(&changes)
        };
        if input.is_dir() {
            new_folder(input, output, fill)
        } else {
            files::replace(output, fill)
        }?;
        Ok(changes)
    }
}

/// As [`files::replace`], but a folder that holds anything is never replaced.
fn new_folder(input: &Path, output: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let (parent, shown) = (files::folder_of(output), output.display());
    ensure!(
        !files::has_entries(output),
        "{shown} is not empty; remove it, or choose another output"
    );
    ensure!(
        !files::once_made(parent).starts_with(input.canonicalize()?),
        "{shown} is inside the input, which probe never changes; choose another output"
    );
    (|| {
        fs::create_dir_all(parent)?;
        let mut builder = tempfile::Builder::new();
        builder.prefix(".probe-").permissions(fs::Permissions::from_mode(0o777));
        let draft = builder.tempdir_in(parent)?;
        fill(draft.path())?;
        anyhow::Ok(fs::rename(draft.path(), output)?)
    })()
    .with_context(|| format!("cannot write {shown}"))
}

fn absent(dataset: &Dataset, name: &str) -> String {
    let advice = match formats::nearest(name, &dataset.variables, |own| own.short_name()) {
        Some(near) => format!("did you mean '{}'?", near.name),
        // `probe stats` reads text as output, and names its numbers otherwise.
        None if formats::text::input::recognise(&dataset.path) => super::text::names(dataset),
        None => "`probe stats` lists them".into(),
    };
    format!("{} has no variable '{name}'; {advice}", dataset.path.display())
}
