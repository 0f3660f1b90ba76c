//! MITgcm's pairs of files: big-endian values in `NAME.data`, which `NAME.meta` describes.

mod tiles;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;

use super::flat::Flat;
use super::{Arrays, Attributes, Element, bytes_of, json};
use crate::formats::{Attribute, Dataset, Dimension, Region, Scalar, files};
use tiles::{Tile, Tiled, tiles};
pub use tiles::{tile_files, whole_of};

const LARGEST_META: u64 = 1 << 20;

/// The `.data` and the `.meta` file, if `path` is one of such a pair. The first may be lost.
pub fn pair(path: &Path) -> Option<[PathBuf; 2]> {
    path.extension().filter(|end| *end == "data" || *end == "meta")?;
    let [data, meta] = ["data", "meta"].map(|end| path.with_extension(end));
    // Only the start is read, so that `open` can say why it refuses a long one.
    let start = meta.is_file().then(|| files::head(&meta, LARGEST_META as usize).ok())??;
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
#[derive(PartialEq)]
struct Meta(BTreeMap<String, Vec<String>>);

impl Meta {
    fn read(path: &Path) -> Result<Self> {
        Self::parse(&files::read_text(path, LARGEST_META)?)
    }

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

    /// The domain's shape and the file's cells in it, in row-major order. `dimList` has the
    /// domain's size, and the file's first and last index.
    fn place(&mut self) -> Result<(Vec<usize>, Region)> {
        let (rank, list) = (self.sizes("nDims")?, self.sizes("dimList")?);
        let (triples, rest) = list.as_chunks();
        let fits = |&[size, first, last]: &[usize; 3]| 1 <= first && first <= last && last <= size;
        ensure!(
            rank == [triples.len()] && rest.is_empty() && triples.iter().all(fits),
            "its dimList is corrupt"
        );
        let each = |of: fn(&[usize; 3]) -> usize| triples.iter().rev().map(of).collect();
        let (start, count) =
            (each(|[_, first, _]| first - 1), each(|[_, first, last]| last - first + 1));
        Ok((each(|[size, ..]| *size), Region { start, count }))
    }

    /// The place of a tile is compared too.
    fn set_place(&mut self, domain: &[usize], place: &Region) {
        let list =
            (0..domain.len()).rev().flat_map(|d| [domain[d], place.start[d] + 1, place.end(d)]);
        self.0.insert("dimList".into(), list.map(|index| index.to_string()).collect());
    }
}

fn dimensions(shape: &[usize]) -> Vec<Dimension> {
    let dimension = |(d, &len): (usize, &usize)| {
        Dimension::named(
            &["x", "y", "z"].get(d).map_or(format!("dim{d}"), |name| (*name).into()),
            len,
        )
    };
    shape.iter().rev().enumerate().rev().map(dimension).collect()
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

/// `path` is either file of a pair, or the name of the whole that [`tiles`] make up.
pub fn open(path: &Path) -> Result<Dataset> {
    let tiles = tiles(path).unwrap_or_default();
    let mut pairs = Vec::from_iter(tiles.iter().map(|tile| tile.files.clone()));
    pairs.extend(pair(path));
    let [first, meta] = pairs.first().context("its .meta file is gone")?;
    let (arrays, expected) = describe(first, len_of(first)?, meta, &tiles)
        .with_context(|| format!("{} has to be written again", meta.display()))?;
    for [data, _] in &pairs {
        files::refuse_lfs_pointer(data)?;
        let len = len_of(data)?;
        ensure!(
            len == expected as u64,
            "{} has {len} bytes, where its .meta file promises {expected}; wait for the run or the copy \
             to finish, or write the file again",
            data.display()
        );
    }
    arrays.finish(first)
}

fn len_of(data: &Path) -> Result<u64> {
    Ok(data.metadata().with_context(|| format!("{} is missing", data.display()))?.len())
}

/// The variables, and the size that the `.data` file must have. It may be the first of `tiles`.
fn describe(data: &Path, len: u64, meta: &Path, tiles: &[Tile]) -> Result<(Arrays, usize)> {
    let mut meta = Meta::read(meta)?;
    let (element, (domain, place)) = (meta.element()?, meta.place()?);
    let covered = if tiles.is_empty() { place.clone() } else { Region::whole(&domain) };
    meta.set_place(&domain, &covered);
    let (mut dimensions, mut shape) = (dimensions(&covered.count), place.count);
    let [records] = meta.sizes("nrecords")?[..] else { bail!("its nrecords is corrupt") };
    // nrecords is the record that was written last, and an adjoint writes them backwards.
    let records = records.max(len as usize / bytes_of(&shape, element.size)?);
    // Only a list with a name for each record tells where a field starts. A pickup's does not.
    let names = match meta.0.get("fldList").filter(|names| names.len() == records && records > 0) {
        Some(_) => meta.0.remove("fldList").unwrap_or_default(),
        None => {
            dimensions.splice(..0, (records != 1).then(|| Dimension::named("level", records)));
            shape.splice(..0, (records != 1).then_some(records));
            let name = data.file_name().unwrap_or_default().to_string_lossy();
            vec![name.split('.').next().unwrap_or_default().to_owned()]
        }
    };
    let size = bytes_of(&shape, element.size)?;
    let total = bytes_of(&[names.len()], size)?;
    let missing = meta.0.remove("missingValue");
    let attributes: Attributes =
        missing.iter().map(|items| ("missing_value".into(), attribute(items))).collect();
    let mut arrays = Arrays::default();
    for (number, name) in names.iter().enumerate() {
        let (offset, shape) = ((number * size) as u64, shape.clone());
        let records = Flat { file: None, offset, shape, record_size: element.size };
        match tiles {
            [] => arrays.add(name, &dimensions, &attributes, &element, records),
            _ => arrays.add(name, &dimensions, &attributes, &element, Tiled::new(tiles, &records)),
        }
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
