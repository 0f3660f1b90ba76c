//! Serialbox 2 binary archives.
//!
//! `MetaData-PREFIX.json` lists the fields, and the savepoints in the order of execution. Each
//! field has a file `PREFIX_FIELD.dat` of records in Fortran order, and `ArchiveMetaData-PREFIX.json`
//! gives their offsets. Savepoints at which a field has the same values share one record.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::flat::Flat;
use super::{Arrays, Attributes, Element, bytes_of, json};
use crate::formats::known::Known;
use crate::formats::netcdf::matters;
use crate::formats::{Attribute, Dataset, Dimension, HALO, Scalar, Variable};

/// Serialbox's names for a field's dimensions, the fastest first.
const LETTERS: [&str; 4] = ["i", "j", "k", "l"];
const BOOLEAN: u8 = 1;
const FLOAT32: u8 = 4;

type MetaInfo = Option<BTreeMap<String, Typed>>;

#[derive(Deserialize, PartialEq)]
struct Typed {
    type_id: u8,
    value: Value,
}

#[derive(Deserialize)]
struct MetaData {
    global_meta_info: MetaInfo,
    field_map: Option<BTreeMap<String, FieldHeader>>,
    savepoint_vector: Option<Savepoints>,
}

#[derive(Deserialize)]
struct FieldHeader {
    type_id: u8,
    dims: Vec<usize>,
    meta_info: MetaInfo,
}

#[derive(Default, Deserialize)]
struct Savepoints {
    savepoints: Vec<SavepointHeader>,
    /// Under each savepoint's name, the number of each field's record.
    fields_per_savepoint: Vec<HashMap<String, Option<BTreeMap<String, usize>>>>,
}

#[derive(Deserialize)]
struct SavepointHeader {
    name: String,
    meta_info: MetaInfo,
}

#[derive(Deserialize)]
struct ArchiveIndex {
    archive_name: String,
    /// The offset and the checksum of each field's records.
    fields_table: Option<BTreeMap<String, Vec<(u64, String)>>>,
}

/// A place in a model at which it wrote some fields.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Savepoint {
    /// As the model calls it. Several savepoints may have the same name.
    pub name: String,
    /// As reports call it, such as `flux@step=2`. No other savepoint has the same label.
    pub label: String,
    /// What the model says of it, such as the step.
    pub meta_info: BTreeMap<String, Value>,
    /// In the order of their names.
    pub fields: Vec<Field>,
}

/// One field at one [`Savepoint`].
#[derive(Clone, Debug, Serialize)]
pub struct Field {
    /// As the model calls it.
    pub name: String,
    /// `bool`, `int32`, `int64`, `float32` or `float64`. A `bool` is read as `u8`.
    pub element: String,
    /// In Serialbox's order, which is Fortran's, and with the halo.
    pub shape: Vec<usize>,
    #[serde(skip)]
    pub(crate) variable: usize,
}

/// The names of one archive's files.
pub struct Archive {
    folder: PathBuf,
    prefix: String,
}

impl Archive {
    /// The archive that `path` is the `MetaData` file of. One that keeps its fields in NetCDF files
    /// is none, since those can be read as they are.
    pub fn at(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        let prefix = name.strip_prefix("MetaData-")?.strip_suffix(".json")?.to_owned();
        let archive = Self { folder: path.parent()?.to_owned(), prefix };
        let is_archive = match json::read::<ArchiveIndex>(&archive.index()) {
            Ok(index) => index.archive_name == "Binary",
            Err(_) => {
                archive.index().exists()
                    || json::read(path).is_ok_and(|all: Value| all["serialbox_version"].is_number())
            }
        };
        is_archive.then_some(archive)
    }

    pub fn all_in(folder: &Path) -> Vec<Self> {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut all: Vec<_> = entries.filter_map(|entry| Self::at(&entry.path())).collect();
        all.sort_by(|a, b| a.prefix.cmp(&b.prefix));
        all
    }

    fn metadata(&self) -> PathBuf {
        self.folder.join(format!("MetaData-{}.json", self.prefix))
    }

    fn index(&self) -> PathBuf {
        self.folder.join(format!("ArchiveMetaData-{}.json", self.prefix))
    }

    fn data(&self, field: &str) -> String {
        format!("{}_{field}.dat", self.prefix)
    }

    /// All that belong to it, as far as its index can be read.
    pub fn files(&self) -> Vec<PathBuf> {
        let table =
            json::read(&self.index()).ok().and_then(|index: ArchiveIndex| index.fields_table);
        let data = table.iter().flatten().map(|(field, _)| self.folder.join(self.data(field)));
        [self.metadata(), self.index()].into_iter().chain(data).collect()
    }

    fn describe(&self, qualifier: &str, arrays: &mut Arrays) -> Result<Vec<Savepoint>> {
        let metadata: MetaData = json::read(&self.metadata())?;
        let table = json::read::<ArchiveIndex>(&self.index())?.fields_table.unwrap_or_default();
        let fields = metadata.field_map.unwrap_or_default();
        let mut unused = HashSet::new();
        for (name, records) in &table {
            let field = fields.get(name).with_context(|| disagreement(name))?;
            self.check_size(name, field, records)?;
            unused.extend((0..records.len()).map(|record| (name, record)));
        }
        let global = metadata.global_meta_info.iter().flatten();
        add_meta_info(arrays, &format!("{qualifier}meta_info."), global);
        for (name, field) in &fields {
            // Serialbox's own keys repeat the type and the shape, and give the halo.
            let all = field.meta_info.iter().flatten();
            let own = all.filter(|(key, _)| !key.starts_with("__") && !matters(key));
            add_meta_info(arrays, &format!("{qualifier}{name}@"), own);
        }
        let (savepoints, mut contents) =
            (metadata.savepoint_vector.unwrap_or_default(), Vec::new());
        for (savepoint, label, written) in savepoints.labelled()? {
            let (group, mut places) = (format!("{qualifier}{label}/"), Vec::new());
            let meta_info = savepoint.meta_info.iter().flatten();
            add_meta_info(arrays, &format!("{group}meta_info."), meta_info.clone());
            for (name, &record) in written.into_iter().flatten() {
                let found = table.get(name).and_then(|records| records.get(record));
                let (offset, _) = *found.with_context(|| disagreement(name))?;
                let (field, file) = (&fields[name], Some(self.data(name)));
                let (element, (dimensions, attributes)) = (field.element()?, field.header());
                let shape = dimensions.iter().map(|dimension| dimension.len).collect();
                let records = Flat { file, offset, shape, record_size: element.size };
                let variable = arrays.0.len();
                arrays.add(&format!("{group}{name}"), &dimensions, &attributes, &element, records);
                places.push(field.listed(name, variable, &arrays.0[variable].0));
                unused.remove(&(name, record));
            }
            arrays.check_count()?;
            contents.push(Savepoint {
                name: savepoint.name.clone(),
                label: format!("{qualifier}{label}"),
                meta_info: meta_info
                    .map(|(key, typed)| (key.clone(), typed.value.clone()))
                    .collect(),
                fields: places,
            });
        }
        unused.into_iter().min().map_or(Ok(contents), |(name, _)| bail!(disagreement(name)))
    }

    /// The records have to fill the file, or some of its bytes would go unread.
    fn check_size(&self, name: &str, field: &FieldHeader, records: &[(u64, String)]) -> Result<()> {
        ensure!(!name.contains('/'), "the name of the field {name} holds a slash");
        let (path, size) = (self.folder.join(self.data(name)), field.bytes()? as u64);
        let len = fs::metadata(&path)
            .with_context(|| format!("{} is missing; write or copy it again", path.display()))?
            .len();
        let mut offsets = (0..).zip(records);
        ensure!(
            size.checked_mul(records.len() as u64) == Some(len)
                && offsets.all(|(number, (offset, _))| *offset == number * size),
            "{} has {len} bytes, which are not the {} × {size} that the metadata lists; \
             wait for the run to finish, or write the archive again",
            path.display(),
            records.len()
        );
        Ok(())
    }

    fn separate(&self, qualifier: &str, variables: &HashSet<&str>) -> Result<()> {
        let metadata: MetaData = json::read(&self.metadata())?;
        let savepoints = metadata.savepoint_vector.unwrap_or_default();
        let fields = metadata.field_map.unwrap_or_default();
        let (mut users, mut wanted) = (HashMap::<_, usize>::new(), Vec::new());
        for (at, (savepoint, label, written)) in savepoints.labelled()?.enumerate() {
            for (name, &record) in written.into_iter().flatten() {
                *users.entry((name, record)).or_default() += 1;
                if variables.contains(&*format!("{qualifier}{label}/{name}")) {
                    wanted.push((at, &savepoint.name, name, record));
                }
            }
        }
        if wanted.is_empty() {
            return Ok(());
        }
        let mut metadata: Value = json::read(&self.metadata())?;
        let mut index: Value = json::read(&self.index())?;
        for (at, savepoint, name, record) in wanted {
            let records = index["fields_table"][name].as_array_mut().context("no records")?;
            let others = users.entry((name, record)).or_default();
            *others -= 1;
            // Serialbox would take a record with the old checksum for the old values, and not
            // write those again. It has no other use for a checksum.
            if *others == 0 {
                records[record][1] = "".into();
                continue;
            }
            let end =
                repeat_record(&self.folder.join(self.data(name)), record, fields[name].bytes()?)?;
            metadata["savepoint_vector"]["fields_per_savepoint"][at][savepoint][name] =
                records.len().into();
            records.push(serde_json::json!([end, ""]));
        }
        fs::write(self.metadata(), serde_json::to_string_pretty(&metadata)?)?;
        Ok(fs::write(self.index(), serde_json::to_string_pretty(&index)?)?)
    }
}

/// Appends a copy of one record to its file, and gives the copy's offset.
fn repeat_record(path: &Path, record: usize, size: usize) -> Result<u64> {
    let mut file = File::options().read(true).append(true).open(path)?;
    let (mut bytes, end) = (vec![0; size], file.metadata()?.len());
    file.read_exact_at(&mut bytes, (record * size) as u64)?;
    file.write_all(&bytes)?;
    Ok(end)
}

fn disagreement(field: &str) -> String {
    format!(
        "its two metadata files disagree about {field}; wait for the run to finish, or write the archive again"
    )
}

/// The archive of a `MetaData` file, or those of a folder, each with what its variables' names start
/// with. That is its prefix if there are several.
fn qualified(path: &Path) -> Vec<(String, Archive)> {
    let all = if path.is_dir() { Archive::all_in(path) } else { Vec::from_iter(Archive::at(path)) };
    let is_alone = all.len() == 1;
    let qualifier =
        |own: &Archive| if is_alone { String::new() } else { format!("{}/", own.prefix) };
    all.into_iter().map(|archive| (qualifier(&archive), archive)).collect()
}

/// Opens the archive of a `MetaData` file, or all archives of a folder as one.
pub fn open(path: &Path) -> Result<Dataset> {
    Ok(open_with_savepoints(path)?.0)
}

/// The savepoints of each archive come in the order of execution.
pub fn open_with_savepoints(path: &Path) -> Result<(Dataset, Vec<Savepoint>)> {
    let (mut arrays, mut savepoints) = (Arrays::default(), Vec::new());
    for (qualifier, archive) in qualified(path) {
        savepoints.extend(archive.describe(&qualifier, &mut arrays)?);
    }
    Ok((arrays.finish(path)?, savepoints))
}

/// Edits the archives of `folder` so that none of these variables shares its record.
pub fn separate(folder: &Path, variables: &HashSet<&str>) -> Result<()> {
    qualified(folder).iter().try_for_each(|(qualifier, own)| own.separate(qualifier, variables))
}

fn add_meta_info<'a>(
    arrays: &mut Arrays,
    start: &str,
    entries: impl Iterator<Item = (&'a String, &'a Typed)>,
) {
    for (key, typed) in entries {
        let name = format!("{start}{}", key.replace('/', "_"));
        let (mut variable, mut values) = json::variable(name, typed.attribute());
        if let (FLOAT32, Attribute::Floats(all)) = (typed.type_id & 0xf, typed.attribute()) {
            variable.scalar = Scalar::F32;
            values = Known::of(all.into_iter().map(|one| one as f32));
        }
        arrays.add_known((variable, values));
    }
}

impl Typed {
    /// A list has the type of its items, plus 16.
    fn is_float(&self) -> bool {
        matches!(self.type_id & 0xf, FLOAT32 | 5)
    }

    fn attribute(&self) -> Attribute {
        match json::attribute(&self.value) {
            Attribute::Integers(all) if self.is_float() => {
                Attribute::Floats(all.into_iter().map(|one| one as f64).collect())
            }
            other => other,
        }
    }
}

type Written<'a> = Option<&'a BTreeMap<String, usize>>;

impl Savepoints {
    /// Each with a name that no other has, and with its fields' records.
    fn labelled(&self) -> Result<impl Iterator<Item = (&SavepointHeader, String, Written<'_>)>> {
        let pairs = self.savepoints.iter().zip(&self.fields_per_savepoint);
        ensure!(
            self.savepoints.len() == self.fields_per_savepoint.len()
                && pairs.clone().all(|(own, fields)| fields.keys().eq([&own.name])),
            "its list of savepoints is corrupt; write the archive again"
        );
        let labelled = pairs.zip(labels(&self.savepoints));
        Ok(labelled.map(|((own, fields), label)| (own, label, fields[&own.name].as_ref())))
    }
}

/// Where a name repeats, it gains the meta-info that tells the savepoints apart: `flux@step=2`.
/// Real numbers are left out, since rounding may change them, and a count stands in: `flux#2`.
fn labels(savepoints: &[SavepointHeader]) -> Vec<String> {
    let (mut firsts, mut varying) = (HashMap::new(), HashSet::new());
    for SavepointHeader { name, meta_info } in savepoints {
        let first = *firsts.entry(name).or_insert(meta_info);
        let differs = |(key, typed): &(&String, &Typed)| {
            first.as_ref().and_then(|first| first.get(*key)) != Some(typed)
        };
        varying.extend(meta_info.iter().flatten().filter(differs).map(|(key, _)| (name, key)));
    }
    let (mut labels, mut counts) = (Vec::new(), HashMap::<_, usize>::new());
    for SavepointHeader { name, meta_info } in savepoints {
        let mut label = name.clone();
        for (key, typed) in meta_info.iter().flatten() {
            if varying.contains(&(name, key)) && !typed.is_float() {
                let value = typed.value.as_str().map_or(typed.value.to_string(), str::to_owned);
                label += &format!("@{key}={value}");
            }
        }
        let label = label.replace('/', "_");
        let count = counts.entry(label.clone()).or_default();
        *count += 1;
        labels.push((label, *count));
    }
    let counted = |(label, count): (String, usize)| match counts[&label] {
        1 => label,
        _ => format!("{label}#{count}"),
    };
    labels.into_iter().map(counted).collect()
}

impl FieldHeader {
    fn element(&self) -> Result<Element> {
        let scalars = [Scalar::U8, Scalar::I32, Scalar::I64, Scalar::F32, Scalar::F64];
        let scalar = scalars.get(usize::from(self.type_id).wrapping_sub(1));
        let unknown =
            || format!("a field has the type {}, which probe does not know", self.type_id);
        Ok(Element::plain(*scalar.with_context(unknown)?, false))
    }

    /// A dimension of size 0 is one that the field does not have.
    fn bytes(&self) -> Result<usize> {
        let shape: Vec<_> = self.dims.iter().map(|&len| len.max(1)).collect();
        bytes_of(&shape, self.element()?.size)
    }

    fn size(&self, key: &str) -> Option<u64> {
        self.meta_info.as_ref()?.get(key)?.value.as_u64()
    }

    /// Fortran's interface leaves out of `dims` what has the size 0, so the second may be `k`.
    fn letter(&self, d: usize) -> Option<&'static str> {
        let mut kept =
            LETTERS.into_iter().filter(|letter| self.size(&format!("__{letter}size")) != Some(0));
        if self.dims.contains(&0) { LETTERS.get(d).copied() } else { kept.nth(d) }
    }

    fn halo(&self, d: usize) -> [i128; 2] {
        let size = |side| self.size(&format!("__{}{side}halosize", self.letter(d)?));
        ["minus", "plus"].map(|side| size(side).unwrap_or(0).into())
    }

    /// The dimension `i` counts cells. `j` does too on a plane, but in a model that
    /// works in blocks of columns it counts levels, so it is `y` only with a halo or in a square.
    fn dimension(&self, d: usize) -> Dimension {
        let (len, has_halo) = (self.dims[d], self.halo(d) != [0, 0]);
        let long = self.dims.iter().filter(|len| **len > 1).count();
        match self.letter(d) {
            Some("i") if has_halo || long > 1 => Dimension::named("x", len),
            Some("j") if has_halo || (d == 1 && len.abs_diff(self.dims[0]) <= 1) => {
                Dimension::named("y", len)
            }
            _ => Dimension::named(&format!("phony_dim_{d}"), len),
        }
    }

    fn listed(&self, name: &str, variable: usize, own: &Variable) -> Field {
        let element = if self.type_id == BOOLEAN { "bool".into() } else { own.scalar.to_string() };
        Field {
            name: name.into(),
            element,
            shape: own.shape().into_iter().rev().collect(),
            variable,
        }
    }

    /// The dimensions in row-major order, and the attributes.
    fn header(&self) -> (Vec<Dimension>, Attributes) {
        let present = || (0..self.dims.len()).rev().filter(|&d| self.dims[d] > 0);
        let meta_info = self.meta_info.iter().flatten().filter(|(key, _)| matters(key));
        let mut attributes: Attributes =
            meta_info.map(|(key, typed)| (key.clone(), typed.attribute())).collect();
        let halo = present().flat_map(|d| self.halo(d)).collect();
        attributes.push((HALO.into(), Attribute::Integers(halo)));
        (present().map(|d| self.dimension(d)).collect(), attributes)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_name_that_repeats_gains_what_tells_it_apart() {
        let at = |name: &str, step: u8, time: f64| {
            let typed = |type_id: u8, value| json!({"type_id": type_id, "value": value});
            let (step, time, rank) =
                (typed(2, json!(step)), typed(5, json!(time)), typed(2, json!(0)));
            json!({"name": name, "meta_info": {"step": step, "time": time, "rank": rank}})
        };
        let all =
            [at("a", 1, 0.0), at("b", 1, 0.1), at("c", 1, 0.1), at("a", 2, 0.2), at("c", 1, 0.3)];
        let savepoints: Vec<_> = serde_json::from_value(json!(all)).unwrap();
        assert_eq!(super::labels(&savepoints), ["a@step=1", "b", "c#1", "a@step=2", "c#2"]);
    }
}
