//! A baseline as a folder. The same runs give the same bytes, so its numbers' files hold no date
//! and no path.

use std::hash::Hasher;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use twox_hash::XxHash3_64;

use super::origin::{self, Origin};
use super::{folder, outside, spread, table};
use crate::formats::files;
use crate::formats::run::Reading;
use crate::tolerance::{Baseline, ByStep, Derived, Deviation, Provenance, Reliability, Safeguard};

pub const FORMAT: u32 = Baseline::FORMAT;

const INDEX: &str = "baseline.json";
const REFERENCE: &str = "reference.parquet";
const SPREAD: &str = "spread.csv";
const SPREAD_COPY: &str = "spread.parquet";
const DEVIATIONS: &str = "members.parquet";
const TABLES: [&str; 4] = [REFERENCE, SPREAD, SPREAD_COPY, DEVIATIONS];
pub(super) const FILES: [&str; 7] =
    [INDEX, REFERENCE, SPREAD, SPREAD_COPY, DEVIATIONS, outside::POINTER, origin::FILE];

/// What an experiment adds to the numbers of its baseline.
#[derive(Clone, Debug, Default)]
pub struct Keeping {
    pub origin: Option<Origin>,
    /// Where the tables go, if not into the baseline's folder.
    pub store: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct BaselineIndex {
    format: u32,
    #[serde(flatten)]
    provenance: Provenance,
    reliability: Reliability,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unreached: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    safeguards: Vec<Safeguard>,
    checksums: Checksums,
}

/// They tie the files together: a merge or an edit that changes only one is noticed.
#[derive(Serialize, Deserialize)]
struct Checksums {
    reference: String,
    spread: String,
    members: String,
    /// Of all else in the index. Format 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    settings: Option<String>,
}

impl BaselineIndex {
    /// The name of its tables' folder in a store. A rebuilt reference with the same numbers keeps it.
    fn key(&self) -> String {
        let Checksums { reference, spread, members, .. } = &self.checksums;
        let names = self.provenance.members.iter().map(|member| &member.name);
        let all: Vec<_> = [reference, spread, members].into_iter().chain(names).cloned().collect();
        format!("{:016x}", XxHash3_64::oneshot(all.join("\n").as_bytes()))
    }
}

pub fn is_baseline(path: &Path) -> bool {
    let path = folder::current(path);
    FILES.iter().filter(|name| path.join(name).is_file()).count() > 1
}

/// Refuses a place that holds something other than a baseline.
pub fn check_place(path: &Path) -> Result<()> {
    let here = std::env::current_dir().unwrap_or_default();
    let is_here = path.canonicalize().is_ok_and(|path| here.starts_with(path));
    ensure!(
        !is_here,
        "a baseline's folder is replaced as a whole, so it cannot be the current folder; name a \
         subfolder"
    );
    // It would look empty now, and lead to a baseline when it is written.
    ensure!(
        path.exists() || !files::once_made(path).exists(),
        "{} goes through a folder that does not exist; give the direct path",
        path.display()
    );
    let is_empty = || path.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    ensure!(
        !path.exists() || is_empty() || is_baseline(path),
        "{} exists and is not a baseline; choose a new folder",
        path.display()
    );
    Ok(())
}

/// Writes the folder, or replaces the baseline in it, as a whole.
pub fn write(path: &Path, derived: &Derived, keeping: &Keeping) -> Result<()> {
    check_place(path)?;
    folder::replace(path, &FILES, |draft| fill(draft, derived, keeping))
}

/// Copies the baseline in `path`, damaged or not, in the place of any in `copy`.
pub fn copy(path: &Path, copy: &Path) -> Result<()> {
    check_place(copy)?;
    folder::replace(copy, &FILES, |draft| folder::copy(&folder::current(path), &FILES, draft))
}

/// Copies the baseline in `path` into an empty folder, with its tables even if a store has them.
pub(super) fn gather(path: &Path, draft: &Path) -> Result<()> {
    folder::copy(&folder::current(path), &[INDEX, origin::FILE], draft)?;
    folder::copy(&open(path)?.1, &TABLES, draft)
}

/// Moves the tables of a baseline's draft to the store, if there is one.
pub(super) fn store_tables(draft: &Path, store: Option<&str>) -> Result<()> {
    store.map_or(Ok(()), |store| outside::move_tables(draft, &TABLES, store, &index(draft)?.key()))
}

/// Writes a baseline's files into an empty folder.
pub(super) fn fill(draft: &Path, derived: &Derived, keeping: &Keeping) -> Result<()> {
    let Derived { baseline, deviations } = derived;
    let Baseline { format, reference, spread, safeguards, unreached, provenance, reliability } =
        baseline;
    let the_rest = || {
        let checksums = Checksums {
            reference: table::checksum(reference),
            spread: spread::checksum(*format, spread.iter().flatten()),
            members: deviations_checksum(*format, deviations),
            settings: None,
        };
        let mut index = BaselineIndex {
            format: *format,
            provenance: provenance.clone(),
            reliability: reliability.clone(),
            unreached: unreached.clone(),
            safeguards: safeguards.clone(),
            checksums,
        };
        if *format > 1 {
            index.checksums.settings = Some(settings_checksum(serde_json::to_value(&index)?));
        }
        spread::write(&draft.join(SPREAD), reference, spread)?;
        spread::write(&draft.join(SPREAD_COPY), reference, spread)?;
        spread::write_deviations(
            &draft.join(DEVIATIONS),
            reference,
            &provenance.members,
            deviations,
        )?;
        files::write(&draft.join(INDEX), serde_json::to_string_pretty(&index)? + "\n")
    };
    let (first, rest) = rayon::join(|| table::write(&draft.join(REFERENCE), reference), the_rest);
    first.and(rest)?;
    keeping.origin.iter().try_for_each(|own| origin::write(draft, own))?;
    store_tables(draft, keeping.store.as_deref())
}

fn deviations_checksum(format: u32, deviations: &[ByStep<Deviation>]) -> String {
    let all = || deviations.iter().flatten().flatten();
    let numbers = spread::checksum(format, all().map(|deviation| &deviation.by));
    if format == 1 {
        return numbers;
    }
    let flags = all().map(|deviation| u8::from(deviation.bits_differ));
    format!("{:016x}", XxHash3_64::oneshot(&Vec::from_iter(numbers.bytes().chain(flags))))
}

/// A hash of what the index says, however it is laid out. It leaves out only itself.
fn settings_checksum(mut index: Value) -> String {
    if let Some(checksums) = index.get_mut("checksums").and_then(Value::as_object_mut) {
        checksums.remove("settings");
    }
    format!("{:016x}", XxHash3_64::oneshot(canonical(index).to_string().as_bytes()))
}

/// With keys in order and every number as a float, since formatters sort keys and write 5 for 5.0.
fn canonical(value: Value) -> Value {
    match value {
        Value::Number(number) => number.as_f64().into(),
        Value::Array(items) => items.into_iter().map(canonical).collect(),
        Value::Object(mut entries) => {
            entries.sort_keys();
            entries.into_iter().map(|(key, value)| (key, canonical(value))).collect()
        }
        other => other,
    }
}

fn index(path: &Path) -> Result<BaselineIndex> {
    ensure!(
        is_baseline(path),
        "there is no baseline in {}; derive one with `probe tolerance`",
        path.display()
    );
    let file = path.join(INDEX);
    let text = files::read_text(&file, 1 << 28)?;
    let damaged =
        || format!("{} is damaged; restore it, or derive the baseline again", file.display());
    let json: Value = serde_json::from_str(&text).with_context(damaged)?;
    let format = u32::deserialize(&json["format"]).with_context(damaged)?;
    ensure!(
        format <= FORMAT,
        "{} has format {format}, and this probe reads up to {FORMAT}; upgrade probe",
        path.display()
    );
    let index = BaselineIndex::deserialize(&json).with_context(damaged)?;
    ensure!(
        index.checksums.settings == (format != 1).then(|| settings_checksum(json)),
        "{} does not match its checksum, so it was edited or merged. Restore it, or derive the \
         baseline again; for another factor, use --factor",
        file.display()
    );
    index.provenance.validate().with_context(damaged)?;
    Ok(index)
}

fn changed(file: &Path) -> String {
    format!(
        "{} does not match the checksum in {INDEX}, so one of them was edited or merged. Restore both, or derive \
         the baseline again; to loosen a limit, use an override",
        file.display()
    )
}

/// What the baseline was derived from, without reading its tables.
pub fn provenance(path: &Path) -> Result<Provenance> {
    Ok(index(&folder::current(path))?.provenance)
}

/// What an older baseline needs of a run's reading, so that its verdicts do not change. Today
/// dimensions are inferred otherwise than in format 1, and text is read otherwise.
pub fn older_reading(path: &Path) -> Option<Reading> {
    let (BaselineIndex { format, .. }, tables) = open(path).ok()?;
    let mut reading = table::read(&tables.join(REFERENCE)).ok()?.reading;
    if format != 1 {
        reading.axes.clear();
    }
    Some(reading)
}

/// The index, and the folder that has the tables.
fn open(path: &Path) -> Result<(BaselineIndex, PathBuf)> {
    let path = folder::current(path);
    let index = index(&path)?;
    let tables = outside::tables(&path, &index.key())?;
    Ok((index, tables))
}

/// All that a check needs.
pub fn read(path: &Path) -> Result<Baseline> {
    let (BaselineIndex { format, provenance, reliability, unreached, safeguards, checksums }, path) =
        open(path)?;
    let (reference, values) = rayon::join(
        || table::read_with_checksum(&path.join(REFERENCE)),
        || spread::read(&path.join(SPREAD)),
    );
    let (reference, checksum) = reference?;
    ensure!(checksum == checksums.reference, changed(&path.join(REFERENCE)));
    let spread = spread::arrange(&reference, &values?)
        .filter(|spread| spread::checksum(format, spread.iter().flatten()) == checksums.spread);
    let spread = spread.with_context(|| changed(&path.join(SPREAD)))?;
    Ok(Baseline { format, spread, reference, safeguards, unreached, provenance, reliability })
}

/// The baseline with its members' deviations.
pub fn read_whole(path: &Path) -> Result<Derived> {
    let baseline = read(path)?;
    let (index, path) = open(path)?;
    let (file, members) = (path.join(DEVIATIONS), baseline.provenance.members.len());
    let deviations = spread::read_deviations(&file, &baseline.reference, members)?;
    let checksum = deviations_checksum(baseline.format, &deviations);
    ensure!(checksum == index.checksums.members, changed(&file));
    Ok(Derived { baseline, deviations })
}

/// A hash of the baseline's numbers.
pub fn identity(baseline: &Baseline) -> String {
    let mut hasher = XxHash3_64::new();
    hasher.write(table::rows_checksum(&baseline.reference).as_bytes());
    for class in baseline.reference.inventory.digests() {
        hasher.write(serde_json::to_string(class).unwrap_or_default().as_bytes());
    }
    baseline.spread.iter().flatten().for_each(|own| hasher.write(bytemuck::cast_slice(&own.0)));
    format!("{:016x}", hasher.finish())
}
