//! The header of a NetCDF-4 file, from the HDF5 objects that it is made of.
//!
//! A NetCDF dimension is an HDF5 "dimension scale": a dataset that variables point to from
//! their `DIMENSION_LIST`, and that is a variable itself unless its `NAME` says otherwise.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use hdf5_reader::btree_v2::BTreeV2Header;
use hdf5_reader::group::Group;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::dataspace::UNLIMITED;
use hdf5_reader::messages::fill_value::FillTime;
use hdf5_reader::messages::layout::DataLayout;
use hdf5_reader::{BlockCacheStorage, ByteOrder, Datatype, FileStorage, Hdf5File, StringSize};

use super::attributes::{decode_attribute, fill_bytes, matters};
use super::direct::{Header, Index, Layout, cut_short};
use super::filters::{Filter, swap_bytes};
use crate::formats::hdf5::{Contents, Groups, MAX_DEPTH, MAX_GROUPS, is_netcdf_mark};
use crate::formats::statements::{Statements, is_structure};
use crate::formats::watch::Watch;
use crate::formats::{Attribute, Dimension, Encoding, Scalar, Variable, catch_library_panic};

const SIGNATURE: &[u8] = b"\x89HDF\r\n\x1a\n";

pub fn recognise(head: &[u8]) -> bool {
    // A user block may come first.
    [0, 512, 1024, 2048]
        .iter()
        .any(|&at| head.get(at..).is_some_and(|rest| rest.starts_with(SIGNATURE)))
}

/// `None` unless a NetCDF library wrote the file, and every link leads to a group, a dimension, or
/// a variable of numbers or characters. The HDF5 library lists any other file, or says how it is damaged.
pub fn header(path: &Path, statements: &mut Statements) -> Result<Option<(Header, Groups)>> {
    let watch = Watch::header(path);
    let Ok(file) = catch_library_panic(|| open(path)) else { return Ok(None) };
    let (len, promised) = (file.storage().len(), file.superblock().eof_address);
    if promised > len {
        return Err(cut_short(len, promised));
    }
    let mut walk = Walk {
        file: &file,
        watch: &watch,
        objects: Vec::new(),
        groups: Groups::default(),
        entered: 0,
        statements,
    };
    let listed = catch_library_panic(|| walk.collect(&file.root_group()?, "", 0));
    if listed.is_err() || !has_usual_addresses(&file) || !walk.objects.iter().any(Object::is_netcdf)
    {
        return Ok(None);
    }
    let header = catch_library_panic(|| assemble(&file, &walk.objects, &watch))?;
    Ok(header.map(|header| (header, walk.groups)))
}

/// The layouts of variables that the HDF5 library has listed.
pub fn layouts(
    path: &Path,
    variables: &[Variable],
    contents: &Contents,
) -> Result<Vec<Option<Layout>>> {
    let watch = Watch::header(path);
    let file = open(path)?;
    let find = |(position, variable): (usize, &Variable)| {
        watch.renew();
        let (path, address) =
            contents.plain_dataset(position).filter(|_| has_usual_addresses(&file))?;
        let dataset = file.dataset(path).ok().filter(|dataset| dataset.address() == address)?;
        let agrees = scalar(dataset.dtype())?.0 == variable.scalar
            && dataset.ndim() == variable.dimensions.len();
        layout(&file, &dataset, variable).ok().filter(|_| agrees)
    };
    Ok(variables.iter().enumerate().map(find).collect())
}

fn open(path: &Path) -> Result<Hdf5File> {
    // A header is thousands of small objects, most of which lie close together.
    let blocks = BlockCacheStorage::new(Arc::new(FileStorage::open(path)?), 1 << 15, 32);
    Ok(Hdf5File::from_storage(Arc::new(blocks))?)
}

fn has_usual_addresses(file: &Hdf5File) -> bool {
    let superblock = file.superblock();
    (superblock.base_address, superblock.offset_size, superblock.length_size) == (0, 8, 8)
}

/// How many links a group has, whatever they lead to. NetCDF writes no groups of the old style.
fn count_links(file: &Hdf5File, group: &Group) -> Result<u64> {
    let mut count = 0;
    for message in &file.get_or_parse_header(group.address())?.messages {
        count += match message {
            HdfMessage::Link(_) => 1,
            HdfMessage::LinkInfo(dense) if dense.fractal_heap_address != u64::MAX => {
                let index = dense.btree_name_index_address;
                BTreeV2Header::parse_at_storage(file.storage(), index, 8, 8)?.total_records
            }
            HdfMessage::SymbolTable(_) => bail!("a group of the old style"),
            _ => 0,
        };
    }
    Ok(count)
}

/// An HDF5 dataset, with the path of its group.
struct Object {
    prefix: String,
    dataset: hdf5_reader::Dataset,
    attributes: Vec<hdf5_reader::Attribute>,
}

impl Object {
    fn name(&self) -> String {
        format!("{}{}", self.prefix, self.dataset.name().trim_start_matches("_nc4_non_coord_"))
    }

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
        !self.is_scale()
            || !self.starts_with("NAME", "This is a netCDF dimension but not a netCDF variable")
    }

    fn is_netcdf(&self) -> bool {
        !self.is_variable() || self.attributes.iter().any(|own| is_netcdf_mark(&own.name))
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

struct Walk<'a> {
    file: &'a Hdf5File,
    watch: &'a Watch<'a>,
    objects: Vec<Object>,
    groups: Groups,
    entered: usize,
    statements: &'a mut Statements,
}

impl Walk<'_> {
    /// An error means only that the file is left to the HDF5 library.
    fn collect(&mut self, group: &Group, prefix: &str, depth: usize) -> Result<()> {
        self.entered += 1;
        ensure!(depth <= MAX_DEPTH && self.entered <= MAX_GROUPS);
        self.watch.renew();
        self.groups.add(prefix, group.address());
        let links = count_links(self.file, group)?;
        // This passes over named types, and links that lead nowhere or to another file.
        let (children, datasets) = group.members()?;
        ensure!((children.len() + datasets.len()) as u64 == links);
        self.state(prefix, &group.attributes()?)?;
        for dataset in datasets {
            let object =
                Object { prefix: prefix.to_owned(), attributes: dataset.attributes(), dataset };
            self.state(&object.name(), &object.attributes)?;
            self.objects.push(object);
        }
        for child in children {
            self.collect(&child, &format!("{prefix}{}/", child.name()), depth + 1)?;
        }
        Ok(())
    }

    fn state(&mut self, owner: &str, attributes: &[hdf5_reader::Attribute]) -> Result<()> {
        for stored in attributes.iter().filter(|own| !is_structure(&own.name)) {
            let value = attribute(stored).context("an attribute of another type")?;
            let scalar = scalar(&stored.datatype).map_or(Scalar::Char, |(scalar, _)| scalar);
            self.statements.add_attribute(owner, &stored.name, scalar, &value);
        }
        Ok(())
    }
}

fn assemble(file: &Hdf5File, objects: &[Object], watch: &Watch) -> Result<Option<Header>> {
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
    let mut header = Header::new();
    for (object, scales) in variables {
        watch.renew();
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
                header.push((variable, layout));
            }
            None => return Ok(None),
        }
    }
    let names: HashSet<_> = header.iter().map(|(variable, _)| &variable.name).collect();
    Ok((names.len() == header.len()).then_some(header))
}

fn describe(object: &Object, scales: &[u64], known: &HashMap<u64, Dimension>) -> Option<Variable> {
    let dataset = &object.dataset;
    // A dataset without a shape would pass for a scalar.
    (dataset.num_elements().ok()? > 0 || dataset.ndim() > 0).then_some(())?;
    let dimensions: Vec<_> =
        scales.iter().map(|scale| known.get(scale).cloned()).collect::<Option<_>>()?;
    if dimensions.iter().zip(dataset.shape()).any(|(d, &len)| !d.unlimited && d.len as u64 != len) {
        return None;
    }
    let attributes = object.attributes.iter().filter(|attribute| matters(&attribute.name));
    let attributes = attributes
        .map(|stored| Some((stored.name.clone(), attribute(stored)?)))
        .collect::<Option<_>>()?;
    Some(Variable {
        name: object.name(),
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

/// An error means only that the variable is left to a library.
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
