//! The header of a NetCDF-4 file, from the HDF5 objects that it is made of.
//!
//! A NetCDF dimension is an HDF5 "dimension scale": a dataset that variables point to from
//! their `DIMENSION_LIST`, and that is a variable itself unless its `NAME` says otherwise.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use hdf5_reader::group::Group;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::dataspace::UNLIMITED;
use hdf5_reader::messages::fill_value::FillTime;
use hdf5_reader::messages::layout::DataLayout;
use hdf5_reader::{ByteOrder, Datatype, FileStorage, Hdf5File, StringSize};

use super::direct::{Index, Layout};
use super::filters::{Filter, swap_bytes};
use super::{Header, cut_short, decode_attribute, fill_bytes, matters};
use crate::formats::{Attribute, Dimension, Encoding, Scalar, Variable};

const SIGNATURE: &[u8] = b"\x89HDF\r\n\x1a\n";
/// How deeply groups may nest. It also ends the walk where links form a loop.
pub const MAX_DEPTH: usize = 32;
const MAX_GROUPS: usize = 100_000;

pub fn recognise(head: &[u8]) -> bool {
    // A user block may come first.
    [0, 512, 1024, 2048]
        .iter()
        .any(|&at| head.get(at..).is_some_and(|rest| rest.starts_with(SIGNATURE)))
}

pub fn header(path: &Path) -> Result<Header> {
    let len = path.metadata()?.len();
    let file = Hdf5File::from_storage(Arc::new(FileStorage::open(path)?)).map_err(corrupt)?;
    let superblock = file.superblock();
    if superblock.eof_address > len {
        return Err(cut_short(len, superblock.eof_address));
    }
    if (superblock.base_address, superblock.offset_size, superblock.length_size) != (0, 8, 8) {
        return Ok(Header::default());
    }
    let mut objects = Vec::new();
    match collect(&file.root_group().map_err(corrupt)?, "", 0, &mut 0, &mut objects) {
        Ok(()) => assemble(&file, &objects),
        Err(error) => match error.downcast::<hdf5_reader::error::Error>() {
            // libnetcdf can crash on a damaged file, so it gets only those that are merely unusual.
            Ok(error) if error.to_string().contains("unsupported") => Ok(Header::default()),
            Ok(error) => Err(corrupt(error)),
            Err(error) => Err(error),
        },
    }
}

pub fn corrupt(error: hdf5_reader::error::Error) -> anyhow::Error {
    anyhow::anyhow!("it is cut short or corrupt ({error}); write the file again")
}

/// An HDF5 dataset, with the path of its group.
struct Object {
    prefix: String,
    dataset: hdf5_reader::Dataset,
    attributes: Vec<hdf5_reader::Attribute>,
}

impl Object {
    fn attribute(&self, name: &str) -> Option<&hdf5_reader::Attribute> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    fn starts_with(&self, attribute: &str, text: &str) -> bool {
        self.attribute(attribute).is_some_and(|value| value.raw_data.starts_with(text.as_bytes()))
    }

    fn is_scale(&self) -> bool {
        self.starts_with("CLASS", "DIMENSION_SCALE")
    }

    fn is_variable(&self) -> bool {
        !self.starts_with("NAME", "This is a netCDF dimension but not a netCDF variable")
    }

    /// The address of the scale of each dimension.
    fn scales(&self) -> Option<Vec<u64>> {
        let rank = self.dataset.ndim();
        if self.is_scale() {
            return (rank == 1).then(|| vec![self.dataset.address()]);
        }
        let list = self.attribute("DIMENSION_LIST").map_or(&[][..], |list| &list.raw_data);
        let address = |reference| {
            let bytes = self.dataset.resolve_vlen_reference_bytes(reference, 8).ok()?;
            Some(u64::from_le_bytes(bytes.try_into().ok()?))
        };
        let scales: Vec<_> = list
            .chunks_exact(self.dataset.vlen_reference_size())
            .map(address)
            .collect::<Option<_>>()?;
        (scales.len() == rank).then_some(scales)
    }
}

fn collect(
    group: &Group,
    prefix: &str,
    depth: usize,
    groups: &mut usize,
    objects: &mut Vec<Object>,
) -> Result<()> {
    *groups += 1;
    ensure!(depth <= MAX_DEPTH, "its groups nest deeper than the limit of {MAX_DEPTH}");
    ensure!(*groups <= MAX_GROUPS, "it has more groups than the limit of {MAX_GROUPS}");
    let (children, datasets) = group.members()?;
    let object = |dataset: hdf5_reader::Dataset| Object {
        prefix: prefix.to_owned(),
        attributes: dataset.attributes(),
        dataset,
    };
    objects.extend(datasets.into_iter().map(object));
    for child in children {
        collect(&child, &format!("{prefix}{}/", child.name()), depth + 1, groups, objects)?;
    }
    Ok(())
}

fn assemble(file: &Hdf5File, objects: &[Object]) -> Result<Header> {
    let mut dimensions = HashMap::new();
    for scale in objects.iter().filter(|object| object.is_scale()).map(|object| &object.dataset) {
        let unlimited = scale.max_dims().is_some_and(|limits| limits.first() == Some(&UNLIMITED));
        let len = if unlimited { 0 } else { scale.shape().first().map_or(0, |&len| len as usize) };
        dimensions.insert(
            scale.address(),
            Dimension { name: scale.name().to_owned(), len, unlimited, axis: None },
        );
    }
    let variables: Vec<_> = objects
        .iter()
        .filter(|object| object.is_variable())
        .map(|object| (object, object.scales()))
        .collect();
    // An unlimited dimension is as long as the variable that was written furthest along it.
    for (object, scales) in &variables {
        for (scale, &len) in scales.iter().flatten().zip(object.dataset.shape()) {
            if let Some(dimension) =
                dimensions.get_mut(scale).filter(|dimension| dimension.unlimited)
            {
                dimension.len = dimension.len.max(len as usize);
            }
        }
    }
    let mut header = Header { variables: Vec::new(), complete: true };
    for (object, scales) in variables {
        // These references lie in the one part of the header that has no checksum.
        let is_lost = scales
            .as_ref()
            .is_none_or(|scales| scales.iter().any(|scale| !dimensions.contains_key(scale)));
        ensure!(
            !is_lost
                || object.is_scale()
                || object.attribute("DIMENSION_LIST").is_none()
                || object.attribute("_Netcdf4Coordinates").is_none(),
            "the dimensions of {} are corrupt; write the file again",
            object.dataset.name()
        );
        match scales.and_then(|scales| describe(object, &scales, &dimensions)) {
            Some(variable) => {
                let layout = layout(file, &object.dataset, &variable).ok();
                header.variables.push((variable, layout));
            }
            None => header.complete = false,
        }
    }
    Ok(header)
}

fn describe(object: &Object, scales: &[u64], known: &HashMap<u64, Dimension>) -> Option<Variable> {
    let dataset = &object.dataset;
    let dimensions: Vec<_> =
        scales.iter().map(|scale| known.get(scale).cloned()).collect::<Option<_>>()?;
    if dimensions.iter().zip(dataset.shape()).any(|(d, &len)| !d.unlimited && d.len as u64 != len) {
        return None;
    }
    let attributes = object.attributes.iter().filter(|attribute| matters(&attribute.name));
    let attributes = attributes
        .map(|stored| Some((stored.name.clone(), attribute(stored)?)))
        .collect::<Option<_>>()?;
    let name = format!("{}{}", object.prefix, dataset.name().trim_start_matches("_nc4_non_coord_"));
    Some(Variable {
        name,
        scalar: scalar(dataset.dtype())?.0,
        dimensions,
        attributes,
        encoding: Encoding::Binary,
    })
}

fn attribute(stored: &hdf5_reader::Attribute) -> Option<Attribute> {
    if let Some(strings) = &stored.decoded_strings {
        return Some(Attribute::Text(strings.join(" ")));
    }
    let (scalar, big_endian) = match stored.datatype {
        Datatype::String { size: StringSize::Fixed(_), .. } => (Scalar::Char, false),
        _ => scalar(&stored.datatype)?,
    };
    Some(decode_attribute(scalar, stored.raw_data.clone(), big_endian))
}

/// The type, and whether it is big-endian.
fn scalar(datatype: &Datatype) -> Option<(Scalar, bool)> {
    use Scalar::*;
    let (candidates, size, order): (&[Scalar], _, _) = match *datatype {
        Datatype::FixedPoint { size, signed: true, byte_order } => {
            (&[I8, I16, I32, I64], size, byte_order)
        }
        Datatype::FixedPoint { size, signed: false, byte_order } => {
            (&[U8, U16, U32, U64], size, byte_order)
        }
        Datatype::FloatingPoint { size, byte_order } => (&[F32, F64], size, byte_order),
        Datatype::String { size: StringSize::Fixed(1), .. } => return Some((Char, false)),
        _ => return None,
    };
    let scalar = candidates.iter().find(|scalar| scalar.size() == usize::from(size))?;
    Some((*scalar, order == ByteOrder::BigEndian))
}

/// An error means only that the variable is left to libnetcdf.
fn layout(file: &Hdf5File, dataset: &hdf5_reader::Dataset, variable: &Variable) -> Result<Layout> {
    let (scalar, big_endian) = scalar(dataset.dtype()).context("type")?;
    let extent: Vec<_> = dataset.shape().iter().map(|&len| len as usize).collect();
    let (mut place, mut filters) = (None, Vec::new());
    let object = file.get_or_parse_header(dataset.address())?;
    for message in &object.messages {
        match message {
            HdfMessage::DataLayout(message) => place = Some(&message.layout),
            HdfMessage::FilterPipeline(pipeline) => {
                filters = pipeline
                    .filters
                    .iter()
                    .map(|filter| Filter::from_id(filter.id))
                    .collect::<Option<_>>()
                    .context("filter")?;
            }
            HdfMessage::ExternalFiles(_) | HdfMessage::Shared(_) => bail!("stored elsewhere"),
            _ => {}
        }
    }
    let (chunk, index) = match place.context("layout")? {
        DataLayout::Contiguous { address: u64::MAX, .. } => (extent.clone(), Index::Empty),
        DataLayout::Contiguous { address, .. } => {
            (extent.clone(), Index::Regular { first: *address, stride: 0 })
        }
        DataLayout::Chunked { address, dims, chunk_indexing: None, .. } => {
            let chunk =
                dims.get(..extent.len()).context("rank")?.iter().map(|&len| len as usize).collect();
            (chunk, if *address == u64::MAX { Index::Empty } else { Index::Tree(*address) })
        }
        _ => bail!("layout"),
    };
    let bytes = chunk
        .iter()
        .try_fold(scalar.size(), |bytes, &len| bytes.checked_mul(len))
        .context("size")?;
    ensure!(bytes > 0 && (filters.is_empty() || !matches!(index, Index::Regular { .. })));
    let unwritten = match dataset.fill_value() {
        Some(fill) if fill.fill_time == FillTime::Never => fill_bytes(variable),
        fill => {
            let mut value =
                fill.and_then(|fill| fill.value.clone()).unwrap_or_else(|| vec![0; scalar.size()]);
            ensure!(value.len() == scalar.size());
            if big_endian {
                swap_bytes(&mut value, scalar.size());
            }
            value
        }
    };
    Ok(Layout { extent, chunk, index, filters, big_endian, unwritten })
}
