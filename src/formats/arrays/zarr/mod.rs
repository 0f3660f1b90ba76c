//! Zarr 2 and 3 in a folder.
//!
//! A store is a tree of groups and arrays, each a folder with `metadata` in JSON. An array's folder
//! has a file for each of its `chunks` that was written, encoded by its `codecs`.

mod chunks;
mod codecs;
mod metadata;

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use twox_hash::XxHash3_64;
use walkdir::WalkDir;

use super::{Arrays, Element, RecordStore, json, unnamed};
use crate::formats::netcdf::matters;
use crate::formats::statements::Statements;
use crate::formats::{Dataset, Region, Scalar};
use chunks::Chunks;
use metadata::{ArrayLayout, Node};

const MAX_DEPTH: usize = 32;
const METADATA: [&str; 5] = ["zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata"];

/// Whether `folder` is a group or an array.
pub fn is_node(folder: &Path) -> bool {
    METADATA[..3].iter().any(|name| folder.join(name).is_file())
}

/// Whether all that `folder` holds belongs to an array. A group may hold other files too.
pub fn is_array(folder: &Path) -> bool {
    is_node(folder) && Node::read(folder).is_ok_and(|node| node.is_array())
}

/// Whether `path` is the metadata of a group, or a group or an array within one.
pub fn is_part(path: &Path, is_folder: bool) -> bool {
    let is_metadata = path.file_name().is_some_and(|name| METADATA.iter().any(|own| name == *own));
    (if is_folder { is_node(path) } else { is_metadata }) && path.parent().is_some_and(is_node)
}

pub fn open(root: &Path) -> Result<Dataset> {
    let mut store = Store {
        root,
        arrays: Arrays::default(),
        statements: Statements::default(),
        consolidated: Vec::new(),
    };
    store.add_node("")?;
    store.arrays.0.sort_by(|a, b| natord::compare(&a.0.name, &b.0.name));
    Ok(Dataset { statements: store.statements, ..store.arrays.finish(root)? })
}

struct Store<'a> {
    root: &'a Path,
    arrays: Arrays,
    statements: Statements,
    /// The copies that groups keep of the metadata below them, by the folder that each describes.
    consolidated: Vec<HashMap<String, Node>>,
}

impl Store<'_> {
    /// `name` is the folder within the store, with a slash after it.
    fn add_node(&mut self, name: &str) -> Result<()> {
        ensure!(
            name.matches('/').count() <= MAX_DEPTH,
            "its groups nest deeper than the limit of {MAX_DEPTH}"
        );
        self.arrays.check_count()?;
        let folder = self.root.join(name);
        let node = Node::read(&folder)?;
        for copy in self.consolidated.iter_mut().filter_map(|copies| copies.remove(name)) {
            ensure!(copy.means_the_same(&node), stale(name));
        }
        let own = if name.is_empty() && node.is_array() { super::numpy::ONLY_NAME } else { name };
        let own = own.trim_end_matches('/');
        let holder = if node.is_array() { own } else { name };
        for (key, value) in
            node.attributes.iter().filter(|(key, _)| !node.is_array() || !matters(key))
        {
            self.add_attribute(holder, key, value);
        }
        if node.is_array() {
            return self.add_array(name, own, &node).with_context(|| format!("in the array {own}"));
        }
        self.consolidated.push(node.consolidated(&folder, name)?);
        let mut children = Vec::new();
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            if is_node(&entry.path()) {
                let child = entry.file_name().into_string().ok();
                children.push(child.context("the name of a folder is not UTF-8")?);
            }
        }
        children.sort();
        children.iter().try_for_each(|child| self.add_node(&format!("{name}{child}/")))?;
        let lost = self.consolidated.pop().into_iter().flatten().map(|(name, _)| name).min();
        lost.map_or(Ok(()), |lost| Err(anyhow::anyhow!(stale(&lost))))
    }

    /// As in plain HDF5, numbers are variables, and text is stated.
    fn add_attribute(&mut self, holder: &str, key: &str, value: &Value) {
        if value.is_string() && json::float(value).is_none() {
            self.statements.add_attribute(holder, key, Scalar::Char, &json::attribute(value));
        }
        for (key, numbers) in json::numbers(key.to_owned(), value) {
            let key = key.replace('/', "_");
            self.arrays.add_known(json::variable(format!("{holder}@{key}"), numbers));
        }
    }

    fn add_array(&mut self, folder: &str, name: &str, node: &Node) -> Result<()> {
        let keys = chunk_files(&self.root.join(folder))?;
        let Some(layout) = ArrayLayout::of(node)? else {
            let mut files = Vec::from_iter(keys.into_iter().map(|key| format!("{folder}{key}")));
            files.sort();
            let digest = Digest { description: node.meaning().to_string(), files };
            self.arrays.add(name, &unnamed(&[8]), &Vec::new(), &Element::byte(), digest);
            return Ok(());
        };
        let ArrayLayout { element, dimensions, attributes, grid } = layout;
        let chunks = Chunks::new(folder, grid, keys)?;
        self.arrays.add(name, &dimensions, &attributes, &element, chunks);
        Ok(())
    }
}

fn stale(name: &str) -> String {
    format!(
        "its consolidated metadata disagrees with the folder {name}; copy the store again, or run zarr.consolidate_metadata"
    )
}

/// All files under an array's folder but its metadata, relative to it.
fn chunk_files(folder: &Path) -> Result<HashSet<String>> {
    let mut keys = HashSet::new();
    for entry in WalkDir::new(folder).follow_links(true) {
        let entry = entry?;
        let key = entry.path().strip_prefix(folder)?.to_string_lossy();
        if !entry.file_type().is_dir() && !METADATA.contains(&&*key) {
            ensure!(entry.file_type().is_file(), "{key} is not a plain file");
            keys.insert(key.into_owned());
        }
    }
    Ok(keys)
}

/// An array of a type that probe does not decode, such as strings, as a hash of its files.
struct Digest {
    description: String,
    files: Vec<String>,
}

impl RecordStore for Digest {
    fn unit(&self) -> Option<Vec<usize>> {
        Some(vec![8])
    }

    fn read(&self, root: &Path, region: &Region, bytes: &mut [u8]) -> Result<()> {
        let mut hash = XxHash3_64::oneshot(self.description.as_bytes());
        for file in &self.files {
            let mut content = fs::read(root.join(file))?;
            // gzip's header holds the time of writing.
            if content.starts_with(b"\x1f\x8b\x08") && content.len() > 8 {
                content[4..8].fill(0);
            }
            hash = XxHash3_64::oneshot_with_seed(hash, file.as_bytes());
            hash = XxHash3_64::oneshot_with_seed(hash, &content);
        }
        bytes.copy_from_slice(&hash.to_le_bytes()[region.start[0]..region.end(0)]);
        Ok(())
    }

    fn update(&self, _: &Path, _: &Region, _: &dyn Fn(&mut [u8])) -> Result<()> {
        anyhow::bail!("it holds no numbers")
    }
}

/// The name and the settings of a codec, a grid or a type. Zarr 2 calls the name `id`.
fn name_and_settings(value: &Value) -> (&str, &Value) {
    let name = value.as_str().or(value["name"].as_str()).or(value["id"].as_str());
    (name.unwrap_or_default(), value.get("configuration").unwrap_or(value))
}
