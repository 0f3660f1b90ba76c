//! A copy of a Zarr store, a folder of Serialbox archives, a NumPy file or raw binary.
//!
//! All is copied first, following links, and then edited. So no write can reach the input.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use walkdir::WalkDir;

use super::cells::NewValues;
use super::copy::Writer;
use crate::formats::arrays::raw::Raw;
use crate::formats::arrays::{Editor, serialbox, zarr};
use crate::formats::{Dataset, Format, HALO, Sniffed, files};

/// `None` if the input is a file in some other format.
pub(super) fn open(input: &Path, raw: Option<&Raw>) -> Result<Option<(Dataset, Writer)>> {
    let shown = input.display();
    if let Some(raw) = raw {
        return Ok(Some((raw.open(input)?, write)));
    }
    if input.is_dir() && !zarr::is_node(input) {
        let dataset = serialbox::open(input).with_context(|| format!("cannot read {shown}"))?;
        ensure!(
            !dataset.variables.is_empty(),
            "the folder {shown} is no Zarr store and holds no Serialbox archive; name one of its files"
        );
        return Ok(Some((dataset, write_serialbox)));
    }
    let sniffed = Sniffed::new(input)?;
    match sniffed.format {
        Some(Format::Serialbox) => bail!("{shown} is only a part of an archive; name its folder"),
        Some(Format::Mitgcm) if input.extension().is_some_and(|end| end == "meta") => {
            bail!("{shown} holds no values; name its .data file")
        }
        Some(Format::Zarr | Format::Numpy | Format::Mitgcm) => Ok(Some((sniffed.open()?, write))),
        _ => Ok(None),
    }
}

/// The variables that are this field of a Serialbox archive. Only those declare a halo.
pub(super) fn at_all_savepoints(dataset: &Dataset, field: &str) -> Vec<usize> {
    let (end, variables) = (format!("/{field}"), dataset.variables.iter().enumerate());
    let found =
        variables.filter(|(_, own)| own.name.ends_with(&end) && own.attribute(HALO).is_some());
    found.map(|(position, _)| position).collect()
}

fn write(values: &NewValues, draft: &Path) -> Result<()> {
    copy(&values.dataset.path, draft)?;
    edit(values, values.dataset, draft)
}

fn write_serialbox(values: &NewValues, draft: &Path) -> Result<()> {
    copy(&values.dataset.path, draft)?;
    let names = values.chosen.iter().map(|&position| &*values.dataset.variables[position].name);
    serialbox::separate(draft, &names.collect())?;
    // It has the same variables, but some have new records.
    edit(values, &serialbox::open(draft)?, draft)
}

fn edit(values: &NewValues, layout: &Dataset, draft: &Path) -> Result<()> {
    for &position in values.chosen {
        Editor::new(layout, position, draft)
            .and_then(|editor| {
                let put = |region: &_, bytes: &mut _| editor.put(region, bytes);
                values.each_slab(position, Some(&editor.unit()), put)
            })
            .with_context(|| format!("cannot perturb {}", layout.variables[position].name))?;
    }
    Ok(())
}

fn copy(input: &Path, draft: &Path) -> Result<()> {
    if !input.is_dir() {
        std::io::copy(&mut File::open(input)?, &mut files::open_draft(draft)?)?;
        return Ok(());
    }
    for entry in WalkDir::new(input).follow_links(true).min_depth(1) {
        let entry = entry?;
        let (source, target) = (entry.path(), draft.join(entry.path().strip_prefix(input)?));
        if entry.file_type().is_dir() {
            fs::create_dir(target)?;
            continue;
        }
        ensure!(entry.file_type().is_file(), "{} is not a plain file", source.display());
        reflink_copy::reflink_or_copy(source, &target)
            .with_context(|| format!("cannot copy {}", source.display()))?;
        let mode = entry.metadata()?.permissions().mode();
        fs::set_permissions(target, Permissions::from_mode(mode & 0o777 | 0o600))?;
    }
    Ok(())
}
