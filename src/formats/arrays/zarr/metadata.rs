//! What the JSON of Zarr 2 and 3 says of an array.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use super::chunks::{ChunkGrid, Shards};
use super::codecs::Codecs;
use super::name_and_settings;
use crate::formats::arrays::{Attributes, Element, Member, bytes_of, json, unnamed};
use crate::formats::netcdf::matters;
use crate::formats::{Attribute, Dimension, Number, Scalar};
use crate::with_scalar;

/// Where xarray keeps the names of the dimensions in Zarr 2.
const DIMENSIONS: &str = "_ARRAY_DIMENSIONS";
/// Zarr 3's specification has a reader refuse any other key, unless it is marked as optional.
const KEYS: &str = "zarr_format node_type shape data_type chunk_grid chunk_key_encoding fill_value \
                    codecs attributes dimension_names";

/// A group or an array.
pub struct Node {
    json: Value,
    pub attributes: Map<String, Value>,
}

impl Node {
    pub fn read(folder: &Path) -> Result<Self> {
        let read = |name: &str| -> Result<Option<Map<_, _>>> {
            let path = folder.join(name);
            path.exists().then(|| json::read(&path)).transpose()
        };
        let (node, version) = match (read("zarr.json")?, read(".zarray")?, read(".zgroup")?) {
            (Some(json), None, None) => (Self::of_version_3(json.into()), 3),
            (None, Some(json), None) | (None, None, Some(json)) => {
                (Self { json: json.into(), attributes: read(".zattrs")?.unwrap_or_default() }, 2)
            }
            _ => bail!("{} mixes the metadata of two stores; write it anew", folder.display()),
        };
        let kind = if node.is_array() { "array" } else { "group" };
        let is_kind = match version {
            2 => folder.join(format!(".z{kind}")).exists(),
            _ => node.json["node_type"] == kind,
        };
        ensure!(
            node.json["zarr_format"] == version && is_kind,
            "{} is no group or array of Zarr 2 or 3; write it again",
            folder.display()
        );
        Ok(node)
    }

    fn of_version_3(json: Value) -> Self {
        Self { attributes: json["attributes"].as_object().cloned().unwrap_or_default(), json }
    }

    pub fn is_array(&self) -> bool {
        self.json.get("shape").is_some()
    }

    /// A group's copies of the metadata below it, by folder. `name` is the group's own.
    pub fn consolidated(&self, folder: &Path, name: &str) -> Result<HashMap<String, Self>> {
        let entries = |all: &Value| all["metadata"].as_object().cloned().unwrap_or_default();
        let copies = entries(&self.json["consolidated_metadata"]).into_iter();
        let mut copies: HashMap<_, _> =
            copies.map(|(own, json)| (format!("{name}{own}/"), Self::of_version_3(json))).collect();
        if folder.join(".zmetadata").exists() {
            let files = entries(&json::read(&folder.join(".zmetadata"))?);
            for (file, json) in &files {
                let Some(own) = file.strip_suffix("/.zarray") else { continue };
                let attributes = files.get(&format!("{own}/.zattrs")).and_then(Value::as_object);
                let attributes = attributes.cloned().unwrap_or_default();
                copies.insert(format!("{name}{own}/"), Self { json: json.clone(), attributes });
            }
        }
        Ok(copies)
    }

    /// What gives the stored values their meaning.
    pub fn meaning(&self) -> Value {
        let attributes =
            self.attributes.iter().filter(|(key, _)| matters(key) || *key == DIMENSIONS);
        let mut attributes = Map::from_iter(attributes.map(|(k, v)| (k.clone(), v.clone())));
        attributes.sort_keys();
        let keys = ["shape", "dtype", "data_type", "chunks", "chunk_grid", "order", "fill_value"];
        json!([keys.map(|key| &self.json[key]), attributes])
    }

    pub fn means_the_same(&self, other: &Self) -> bool {
        !(self.is_array() || other.is_array()) || self.meaning() == other.meaning()
    }

    fn dimensions(&self, shape: &[usize]) -> Result<Vec<Dimension>> {
        let mut dimensions = unnamed(shape);
        let names = self.json.get("dimension_names").or(self.attributes.get(DIMENSIONS));
        if let Some(names) = names.and_then(Value::as_array) {
            ensure!(names.len() == shape.len(), "it has {} names of dimensions", names.len());
            for (dimension, name) in dimensions.iter_mut().zip(names) {
                *dimension =
                    Dimension::named(name.as_str().unwrap_or(&dimension.name), dimension.len);
            }
        }
        Ok(dimensions)
    }

    /// xarray keeps the marker of missing cells as the fill value in Zarr 2, and in Base64 in Zarr 3.
    /// For other writers the fill value is an ordinary one, mostly 0.
    fn cf_attributes(&self) -> Attributes {
        let own = self.attributes.iter().filter(|(key, _)| matters(key));
        let mut all: Attributes = own.map(|(k, v)| (k.clone(), json::attribute(v))).collect();
        for (_, value) in all.iter_mut().filter(|(key, _)| key == "_FillValue") {
            if let Attribute::Text(text) = value
                && let Some(Ok(bytes)) = base64(text).map(<[u8; 8]>::try_from)
            {
                *value = Attribute::Floats(vec![f64::from_le_bytes(bytes)]);
            }
        }
        let fill = &self.json["fill_value"];
        let is_xarrays = self.attributes.contains_key(DIMENSIONS);
        if json::float(fill).is_some_and(|fill| fill.is_nan() || (is_xarrays && fill != 0.0)) {
            all.push(("_FillValue".into(), json::attribute(fill)));
        }
        all
    }
}

pub struct ArrayLayout {
    pub element: Element,
    pub dimensions: Vec<Dimension>,
    pub attributes: Attributes,
    pub grid: ChunkGrid,
}

impl ArrayLayout {
    /// `None` for a type that has no fixed size, or that probe does not know.
    pub fn of(node: &Node) -> Result<Option<Self>> {
        let json = &node.json;
        let shape = sizes(json, "shape")?;
        let storage = if json["zarr_format"] == 2 { version_2(json) } else { version_3(json) }?;
        let Ok(element) = Element::parse(&storage.dtype) else { return Ok(None) };
        let Some(fill) = fill(&json["fill_value"], &storage.dtype, &element) else {
            return Ok(None);
        };
        let Storage { chunk, shards, codecs, prefix, separator, .. } = storage;
        let file = shards.as_ref().map_or(&chunk, |shards| &shards.shape);
        bytes_of(&shape, element.size)?;
        ensure!(
            [chunk.len(), file.len()] == [shape.len(); 2]
                && file
                    .iter()
                    .zip(&chunk)
                    .all(|(&file, &chunk)| chunk > 0 && file > 0 && file % chunk == 0),
            "its chunks do not fit its shape; write it again"
        );
        ensure!(
            bytes_of(&chunk, element.size)? < 1 << 31 && bytes_of(file, element.size)? < 1 << 40,
            "its chunks are larger than the limit of 2 GiB; write smaller ones"
        );
        let (dimensions, mut attributes) = (node.dimensions(&shape)?, node.cf_attributes());
        let codecs = Codecs::parse(&codecs, shape.len());
        if let Ok(Codecs { kept_bits: Some(bits), .. }) = codecs {
            attributes.push(("quantization_nsb".into(), Attribute::Integers(vec![bits.into()])));
        }
        let codecs = codecs.map_err(|error| error.to_string());
        let grid = ChunkGrid { shape, chunk, shards, codecs, fill, prefix, separator };
        Ok(Some(Self { element, dimensions, attributes, grid }))
    }
}

/// What the two versions spell differently.
struct Storage {
    /// In NumPy's notation.
    dtype: Value,
    chunk: Vec<usize>,
    shards: Option<Shards>,
    /// In the order in which they were applied.
    codecs: Vec<Value>,
    prefix: Option<&'static str>,
    separator: char,
}

fn sizes(json: &Value, key: &str) -> Result<Vec<usize>> {
    serde_json::from_value(json[key].clone()).with_context(|| format!("its {key} is corrupt"))
}

fn list(json: &Value) -> Result<Vec<Value>> {
    let list: Option<_> = serde_json::from_value(json.clone()).context("its codecs are corrupt")?;
    Ok(list.unwrap_or_default())
}

fn separator(given: &Value, default: char) -> Result<char> {
    Ok(match given.as_str() {
        None => default,
        Some(".") => '.',
        Some("/") => '/',
        Some(other) => bail!("the names of its chunks have the unknown separator '{other}'"),
    })
}

fn version_2(json: &Value) -> Result<Storage> {
    let chunk = sizes(json, "chunks")?;
    let mut codecs = match json["order"].as_str() {
        Some("C") => Vec::new(),
        Some("F") => {
            vec![json!({"id": "transpose", "order": Vec::from_iter((0..chunk.len()).rev())})]
        }
        _ => bail!("its order is neither C nor F"),
    };
    codecs.extend(list(&json["filters"])?);
    codecs.extend(json.get("compressor").filter(|codec| !codec.is_null()).cloned());
    let separator = separator(&json["dimension_separator"], '.')?;
    Ok(Storage {
        dtype: json["dtype"].clone(),
        chunk,
        shards: None,
        codecs,
        prefix: None,
        separator,
    })
}

fn version_3(json: &Value) -> Result<Storage> {
    for (key, value) in json.as_object().into_iter().flatten() {
        let is_optional =
            value["must_understand"] == false || *value == json!([]) || value.is_null();
        ensure!(
            is_optional || KEYS.split(' ').any(|known| known == key),
            "it uses the extension {key}, which probe does not know; write it without"
        );
    }
    let (grid, settings) = name_and_settings(&json["chunk_grid"]);
    ensure!(grid == "regular", "its grid of chunks is '{grid}'; write it with a regular one");
    let (mut chunk, mut codecs) = (sizes(settings, "chunk_shape")?, list(&json["codecs"])?);
    let mut shards = None;
    if let [only] = &codecs[..]
        && let ("sharding_indexed", settings) = name_and_settings(only)
    {
        let index = list(&settings["index_codecs"])?;
        ensure!(!is_big_endian(&index), "the index of its shards is big-endian");
        let has_checksum = Codecs::parse(&index, 0)?.of_index()?;
        let is_index_first = settings["index_location"] == "start";
        shards = Some(Shards { shape: chunk, has_checksum, is_index_first });
        (chunk, codecs) = (sizes(settings, "chunk_shape")?, list(&settings["codecs"])?);
    }
    let (prefix, separator) = match name_and_settings(&json["chunk_key_encoding"]) {
        ("default", settings) => (Some("c"), separator(&settings["separator"], '/')?),
        ("v2", settings) => (None, separator(&settings["separator"], '.')?),
        (other, _) => bail!("it names its chunks in the unknown way '{other}'"),
    };
    let order = if is_big_endian(&codecs) { '>' } else { '<' };
    let dtype = numpy_type(&json["data_type"]).map(|code| format!("{order}{code}")).into();
    Ok(Storage { dtype, chunk, shards, codecs, prefix, separator })
}

fn is_big_endian(codecs: &[Value]) -> bool {
    codecs
        .iter()
        .map(name_and_settings)
        .any(|(name, own)| name == "bytes" && own["endian"] == "big")
}

/// NumPy's code for a type of Zarr 3.
fn numpy_type(data_type: &Value) -> Option<String> {
    let (name, settings) = name_and_settings(data_type);
    let (kind, bits) = name.split_at(name.find(|c: char| c.is_ascii_digit()).unwrap_or(name.len()));
    Some(match kind {
        "bool" => "b1".into(),
        "int" | "uint" | "float" | "complex" => {
            let bits = bits.parse::<u8>().ok().filter(|bits| bits % 8 == 0)?;
            format!("{}{}", &kind[..1], bits / 8)
        }
        "numpy.datetime" | "numpy.timedelta" => {
            let kind = if kind == "numpy.datetime" { 'M' } else { 'm' };
            let scale = settings["scale_factor"].as_u64().filter(|scale| *scale != 1);
            let scale = scale.map(|scale| scale.to_string()).unwrap_or_default();
            format!("{kind}8[{scale}{}]", settings["unit"].as_str()?)
        }
        "fixed_length_utf" => format!("U{}", settings["length_bytes"].as_u64()? / 4),
        _ => return None,
    })
}

/// The stored record of the cells that have no chunk.
fn fill(value: &Value, dtype: &Value, element: &Element) -> Option<Vec<u8>> {
    let mut record = match (value, &element.members[..]) {
        (Value::Null, _) => Vec::new(),
        (Value::String(text), _) if text.is_empty() => Vec::new(),
        (Value::String(text), _) if dtype.is_array() => base64(text)?,
        (Value::Array(parts), members) if parts.len() == members.len() => {
            let parts = parts.iter().zip(members).map(|(part, member)| fill_of(part, member));
            parts.collect::<Option<Vec<_>>>()?.concat()
        }
        (_, [only]) if only.scalar != Scalar::Char => fill_of(value, only)?,
        _ => return None,
    };
    if record.is_empty() {
        record.resize(element.size, 0);
    }
    (record.len() == element.size && element.size > 0).then_some(record)
}

fn fill_of(value: &Value, member: &Member) -> Option<Vec<u8>> {
    let mut bytes = match (json::attribute(value), member.scalar) {
        (Attribute::Text(text), Scalar::I64) if text == "NaT" => i64::MIN.to_le_bytes().to_vec(),
        (Attribute::Text(text), scalar) => {
            let bits = u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()?;
            bits.to_le_bytes()[..scalar.size()].to_vec()
        }
        // Only float16 is left, whose fill is either of these in practice.
        _ if !member.is_number() => match json::float(value)? {
            0.0 => vec![0, 0],
            fill if fill.is_nan() => vec![0, 0x7e],
            _ => return None,
        },
        (Attribute::Integers(all), scalar) => {
            with_scalar!(scalar, T => T::wrap(*all.first()?).to_le_bytes().to_vec())
        }
        (Attribute::Floats(all), scalar) => {
            with_scalar!(scalar, T => T::narrow(*all.first()?).to_le_bytes().to_vec())
        }
    };
    member.swap(&mut bytes);
    Some(bytes)
}

fn base64(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fill_values_become_stored_records() {
        let stored = |value: Value, dtype: &str| {
            fill(&value, &dtype.into(), &Element::parse(&dtype.into()).unwrap())
        };
        assert_eq!(stored(json!(-2), ">i2"), Some(vec![0xff, 0xfe]));
        assert_eq!(stored(json!("0x7fc00001"), "<f4"), Some(vec![1, 0, 0xc0, 0x7f]));
        assert_eq!(
            stored(json!([1, "-Infinity"]), ">c8"),
            Some(b"\x3f\x80\0\0\xff\x80\0\0".into())
        );
        assert_eq!(stored(json!("none"), "<f8"), None);
    }
}
