//! MITgcm's pairs of files: big-endian values in `NAME.data`, which `NAME.meta` describes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;

use super::flat::Flat;
use super::{Arrays, Attributes, Element, bytes_of, json, named};
use crate::formats::{Attribute, Dataset, Dimension, Scalar, files};

const LARGEST_META: u64 = 1 << 20;

/// The `.data` and the `.meta` file, if `path` is one of such a pair. The first may be lost.
pub fn pair(path: &Path) -> Option<[PathBuf; 2]> {
    path.extension().filter(|end| *end == "data" || *end == "meta")?;
    let [data, meta] = ["data", "meta"].map(|end| path.with_extension(end));
    // Only the start is read, so that `open` can say why it refuses a long one.
    let (file, mut start) = (meta.is_file().then(|| File::open(&meta).ok())??, Vec::new());
    file.take(LARGEST_META).read_to_end(&mut start).ok()?;
    String::from_utf8_lossy(&start).contains("dimList").then_some([data, meta])
}

/// Gives a copy of a `.data` file its `.meta` file. It does nothing for any other file.
pub fn copy_meta(data: &Path, copy: &Path) -> Result<()> {
    match pair(data).filter(|_| copy.extension().is_some_and(|end| end == "data")) {
        Some([_, meta]) => files::write(&copy.with_extension("meta"), std::fs::read(meta)?),
        None => Ok(()),
    }
}

/// The items of each `key = [ 1, 2 ];` or `key = { 'a' 'b' };`.
struct Meta(BTreeMap<String, Vec<String>>);

impl Meta {
    fn parse(text: &str) -> Result<Self> {
        static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            let statement =
                r"(?s)\A\s*(?://[^\n]*|/\*.*?\*/|(\w+)\s*=\s*[\[{]((?:'[^']*'|[^'\]}])*)[\]}]\s*;)";
            [statement, r"'[^']*'|[^\s,]+"].map(|pattern| Regex::new(pattern).expect("it is valid"))
        });
        let ([statement, item], mut rest, mut all) = (&*PATTERNS, text.trim(), BTreeMap::new());
        while !rest.is_empty() {
            let found = statement.captures(rest).context("it is cut short or corrupt")?;
            if let Some(key) = found.get(1) {
                let items = item.find_iter(&found[2]);
                let items = items.map(|item| item.as_str().trim_matches(['\'', ' ']).to_owned());
                let earlier = all.insert(key.as_str().to_owned(), items.collect());
                ensure!(earlier.is_none(), "it has {} twice", key.as_str());
            }
            rest = &rest[found[0].len()..];
        }
        Ok(Self(all))
    }

    fn sizes(&mut self, key: &str) -> Result<Vec<usize>> {
        let items = self.0.remove(key).with_context(|| format!("it has no {key}"))?;
        let sizes = items.iter().map(|item| item.parse().ok()).collect::<Option<_>>();
        sizes.with_context(|| format!("its {key} is corrupt"))
    }

    fn element(&mut self) -> Result<Element> {
        let precision = self.0.remove("dataprec").or_else(|| self.0.remove("format"));
        match &*precision.unwrap_or_default().concat() {
            "float32" => Ok(Element::plain(Scalar::F32, true)),
            "float64" => Ok(Element::plain(Scalar::F64, true)),
            other => bail!("its dataprec is '{other}', not float32 or float64"),
        }
    }

    /// In row-major order. `dimList` has the domain's size, and the file's first and last index.
    fn dimensions(&mut self) -> Result<Vec<Dimension>> {
        let (rank, list) = (self.sizes("nDims")?, self.sizes("dimList")?);
        let (triples, rest) = list.as_chunks();
        let fits = |&[size, first, last]: &[usize; 3]| 1 <= first && first <= last && last <= size;
        ensure!(
            rank == [triples.len()] && rest.is_empty() && triples.iter().all(fits),
            "its dimList is corrupt"
        );
        // The place of a tile is compared too.
        self.0.insert("dimList".into(), list.iter().map(usize::to_string).collect());
        let dimension = |(d, [_, first, last]): (usize, &[usize; 3])| {
            let name = ["x", "y", "z"].get(d).map_or(format!("dim{d}"), |name| (*name).into());
            named(&name, last - first + 1)
        };
        Ok(triples.iter().enumerate().rev().map(dimension).collect())
    }
}

fn attribute(items: &[String]) -> Attribute {
    if let Ok(integers) = items.iter().map(|item| item.parse()).collect() {
        Attribute::Integers(integers)
    } else if let Ok(floats) = items.iter().map(|item| item.parse()).collect() {
        Attribute::Floats(floats)
    } else {
        Attribute::Text(items.join(" "))
    }
}

pub fn open(path: &Path) -> Result<Dataset> {
    let [data, meta] = pair(path).context("its .meta file is gone")?;
    let len = data.metadata().with_context(|| format!("{} is missing", data.display()))?.len();
    let (arrays, expected) = describe(&data, len, &files::read_text(&meta, LARGEST_META)?)
        .with_context(|| format!("{} has to be written again", meta.display()))?;
    files::refuse_lfs_pointer(&data)?;
    ensure!(
        len == expected as u64,
        "{} has {len} bytes, where its .meta file promises {expected}; wait for the run or the copy \
         to finish, or write the file again",
        data.display()
    );
    arrays.finish(&data)
}

/// The variables, and the size that the `.data` file must have.
fn describe(data: &Path, len: u64, meta: &str) -> Result<(Arrays, usize)> {
    let mut meta = Meta::parse(meta)?;
    let (element, mut dimensions) = (meta.element()?, meta.dimensions()?);
    let [records] = meta.sizes("nrecords")?[..] else { bail!("its nrecords is corrupt") };
    // nrecords is the record that was written last, and an adjoint writes them backwards.
    let record: Vec<_> = dimensions.iter().map(|dimension| dimension.len).collect();
    let records = records.max(len as usize / bytes_of(&record, element.size)?);
    // Only a list with a name for each record tells where a field starts. A pickup's does not.
    let names = match meta.0.get("fldList").filter(|names| names.len() == records && records > 0) {
        Some(_) => meta.0.remove("fldList").unwrap_or_default(),
        None => {
            dimensions.splice(..0, (records != 1).then(|| named("level", records)));
            let name = data.file_name().unwrap_or_default().to_string_lossy();
            vec![name.split('.').next().unwrap_or_default().to_owned()]
        }
    };
    let shape: Vec<_> = dimensions.iter().map(|dimension| dimension.len).collect();
    let size = bytes_of(&shape, element.size)?;
    let total = bytes_of(&[names.len()], size)?;
    let missing = meta.0.remove("missingValue");
    let attributes: Attributes =
        missing.iter().map(|items| ("missing_value".into(), attribute(items))).collect();
    let mut arrays = Arrays::default();
    for (number, name) in names.iter().enumerate() {
        let (offset, shape) = ((number * size) as u64, shape.clone());
        let records = Flat { file: None, offset, shape, record_size: element.size };
        arrays.add(name, &dimensions, &attributes, &element, records);
    }
    for (key, items) in meta.0 {
        let (mut variable, values) = json::variable(key, attribute(&items));
        if variable.name == "timeStepNumber" {
            variable.attributes.push(("standard_name".into(), Attribute::Text("time".into())));
        }
        arrays.add_known((variable, values));
    }
    Ok((arrays, total))
}
