//! Every link of a file, and what it leads to.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_void};

use anyhow::{Context, Result, ensure};
use hdf5_sys::h5::{H5_INDEX_CRT_ORDER, H5_INDEX_NAME, H5_ITER_INC};
use hdf5_sys::h5d::{H5D_layout_t, H5Dget_create_plist, H5Dget_offset, H5Dget_space, H5Dget_type};
use hdf5_sys::h5g::H5Gget_create_plist;
use hdf5_sys::h5i::{H5I_DATASET, H5I_GROUP, H5Iget_type, hid_t};
use hdf5_sys::h5l::{H5L_TYPE_HARD, H5L_info_t, H5Lget_val, H5Literate};
use hdf5_sys::h5o::H5Oopen;
use hdf5_sys::h5p::*;
use hdf5_sys::h5s::{H5S_NULL, H5Sget_simple_extent_type};
use hdf5_sys::h5t::{H5T_FLOAT, H5T_INTEGER, H5T_STRING, H5Tcommitted, H5Tget_class};

use super::attributes::{self, Numbers};
use super::handle::{Id, Identity, ask, call, text_of};
use super::order::Groups;
use super::types::{Type, TypeClass};
use crate::formats::statements::{Statements, is_applied, is_structure};
use crate::formats::watch::Watch;
use crate::formats::{Attribute, Scalar};

/// How deeply groups may nest.
pub const MAX_DEPTH: usize = 32;
pub const MAX_GROUPS: usize = 100_000;
const MAX_LINKS: usize = 1 << 20;
/// The format keeps the length of a link's target in 16 bits.
const LONGEST_TARGET: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Tree {
    /// A group's own objects, and then those of each group in it: libnetcdf's order.
    pub objects: Vec<Object>,
    /// For each address in the file itself, the first of its paths in the alphabet.
    pub paths: HashMap<u64, Vec<u8>>,
    pub groups: Groups,
    /// The numeric attributes, each with the name of its object.
    pub numbers: Vec<(String, Numbers)>,
    /// The attributes that hold text.
    pub statements: Statements,
    /// Whether a NetCDF library has left its marks.
    pub is_netcdf: bool,
}

pub(super) struct Object {
    /// `group/name`.
    pub name: String,
    /// Counts the groups in the order in which the walk leaves them.
    pub group: usize,
    pub content: Content,
}

pub(super) enum Content {
    Dataset(Box<DatasetHeader>),
    Other { kind: &'static str, bytes: Vec<u8> },
}

/// A dataset's header.
pub(super) struct DatasetHeader {
    pub path: CString,
    pub identity: Identity,
    pub datatype: Type,
    pub shape: Vec<usize>,
    pub unlimited: Vec<bool>,
    pub chunk: Option<Vec<usize>>,
    pub is_filtered: bool,
    pub is_virtual: bool,
    pub attributes: Vec<(String, Attribute)>,
    /// Where its values start, if they lie in one piece.
    pub offset: Option<u64>,
    /// Whether it lies in another file, behind a link.
    pub is_external: bool,
    /// Whether libnetcdf lists it: it has integers, floats, strings or a named type.
    pub has_netcdf_type: bool,
    /// Whether it is a dimension scale, and so names its first dimension.
    pub is_scale: bool,
    /// Whether it is NetCDF's stand-in for a dimension that has no variable.
    pub is_dimension_only: bool,
    /// NetCDF's number for this scale, and for each dimension of this dataset.
    pub dimension_id: Option<i128>,
    pub dimension_ids: Vec<i128>,
    /// The address of each dimension's scale.
    pub scales: Vec<Option<u64>>,
}

impl DatasetHeader {
    /// Whether each record is one value of a [`crate::formats::Scalar`], in either byte order.
    pub fn is_plain(&self) -> bool {
        match &self.datatype.kind {
            TypeClass::Integer(integer) => integer.is_standard(self.datatype.size),
            TypeClass::Real(real) => real.is_standard(self.datatype.size),
            TypeClass::Text(_) => self.datatype.size == 1,
            _ => false,
        }
    }
}

struct Walk<'a> {
    tree: Tree,
    wanted: fn(&str) -> bool,
    watch: &'a Watch<'a>,
    /// The groups that the walk is in, with their paths.
    ancestors: Vec<(Identity, Vec<u8>)>,
    groups: usize,
}

pub(super) fn tree(file: &Id, wanted: fn(&str) -> bool, watch: &Watch) -> Result<Tree> {
    let root = open(file, c"/")?;
    let identity = root.identity()?;
    let ancestors = vec![(identity, Vec::new())];
    let mut walk = Walk { tree: Tree::default(), wanted, watch, ancestors, groups: 0 };
    walk.tree.paths.insert(identity.address, b"/".to_vec());
    walk.group(&root, "", &[])?;
    let stands_in =
        |own: &Object| matches!(&own.content, Content::Dataset(own) if own.is_dimension_only);
    walk.tree.is_netcdf |= walk.tree.objects.iter().any(stands_in);
    Ok(walk.tree)
}

impl Walk<'_> {
    fn group(&mut self, group: &Id, prefix: &str, within: &[u8]) -> Result<()> {
        ensure!(
            self.ancestors.len() <= MAX_DEPTH + 1,
            "its groups nest deeper than the limit of {MAX_DEPTH}"
        );
        ensure!(self.groups <= MAX_GROUPS, "it has more groups than the limit of {MAX_GROUPS}");
        let (first, mut children) = (self.tree.objects.len(), Vec::new());
        let (links, is_tracked) = links(group)?;
        let mut highest = group.identity()?.address;
        self.add_attributes(group, prefix).with_context(|| format!("in the group /{prefix}"))?;
        for (link, is_hard) in links {
            self.watch.renew();
            let text = text_of(&link);
            let name = format!("{prefix}{}", text.trim_start_matches("_nc4_non_coord_"));
            let path = [within, b"/", link.to_bytes()].concat();
            let found = self.follow(group, &link, is_hard, &path, &name);
            match found.with_context(|| format!("in the object {name}"))? {
                LinkTarget::Group(identity) => children.push((link, text, path, identity)),
                LinkTarget::Content(content) => {
                    if let Content::Dataset(stored) = &content {
                        highest =
                            highest.max(stored.identity.address).max(stored.offset.unwrap_or(0));
                    }
                    self.tree.objects.push(Object { name, group: 0, content })
                }
                LinkTarget::Type => {}
            }
            ensure!(
                self.tree.objects.len() <= MAX_LINKS,
                "it has more datasets than the limit of {MAX_LINKS}"
            );
        }
        self.tree.groups.add(prefix, highest);
        self.tree.groups.is_untracked |= !is_tracked && children.len() > 1;
        let own = first..self.tree.objects.len();
        for (link, text, path, identity) in children {
            self.ancestors.push((identity, path.clone()));
            self.group(&open(group, &link)?, &format!("{prefix}{text}/"), &path)?;
            self.ancestors.pop();
        }
        self.tree.objects[own].iter_mut().for_each(|object| object.group = self.groups);
        self.groups += 1;
        Ok(())
    }

    fn add_attributes(&mut self, object: &Id, owner: &str) -> Result<()> {
        let is_dataset = ask!(H5Iget_type(object.0))? == H5I_DATASET;
        for name in attributes::names(object)? {
            self.watch.renew();
            let text = text_of(&name);
            self.tree.is_netcdf |= is_netcdf_mark(&text);
            // A dataset's values are read through these, so they are compared with them.
            if is_dataset && is_applied(&text) {
                continue;
            }
            let numbers = attributes::numbers(object, &name, &text)?;
            if numbers.is_empty()
                && !is_structure(&text)
                && let Some(value @ Attribute::Text(_)) = attributes::value(object, &name)?
            {
                self.tree.statements.add_attribute(owner, &text, Scalar::Char, &value);
            }
            self.tree.numbers.extend(numbers.into_iter().map(|own| (owner.to_owned(), own)));
        }
        Ok(())
    }

    fn follow(
        &mut self,
        group: &Id,
        link: &CStr,
        is_hard: bool,
        path: &[u8],
        name: &str,
    ) -> Result<LinkTarget> {
        let other = |kind, bytes| Ok(LinkTarget::Content(Content::Other { kind, bytes }));
        let object = match open(group, link) {
            Err(_) if !is_hard => return other("a link that leads nowhere", target(group, link)?),
            opened => opened?,
        };
        let identity = object.identity()?;
        let is_external = identity.file != self.ancestors[0].0.file;
        if !is_external {
            let known = self.tree.paths.entry(identity.address).or_insert_with(|| path.to_vec());
            if path < &known[..] {
                *known = path.to_vec();
            }
        }
        let kind = ask!(H5Iget_type(object.0))?;
        if kind != H5I_GROUP {
            self.add_attributes(&object, name)?;
        }
        match kind {
            H5I_GROUP => match self.ancestors.iter().find(|(outer, _)| *outer == identity) {
                Some((_, outer)) => {
                    other("a link to a group around it", [outer, &b"/"[..]].concat())
                }
                None => Ok(LinkTarget::Group(identity)),
            },
            H5I_DATASET => match dataset(&object, path, identity, self.wanted)? {
                Some(stored) => {
                    Ok(LinkTarget::Content(Content::Dataset(Box::new(DatasetHeader {
                        is_external,
                        ..stored
                    }))))
                }
                None => other("a dataset without a shape", vec![0]),
            },
            _ => Ok(LinkTarget::Type),
        }
    }
}

/// Whether only NetCDF libraries write an attribute of this name.
pub fn is_netcdf_mark(attribute: &str) -> bool {
    ["_NCProperties", "_nc3_strict", "_Netcdf4Dimid", "_Netcdf4Coordinates"].contains(&attribute)
}

enum LinkTarget {
    Group(Identity),
    Content(Content),
    /// A named type, which holds no values.
    Type,
}

fn open(group: &Id, link: &CStr) -> Result<Id> {
    // SAFETY: the name is a C string.
    unsafe { call!(H5Oopen(group.0, link.as_ptr(), H5P_DEFAULT)).map(Id) }
}

/// Each link's name and whether it is a hard one; and whether they are in the order of creation.
fn links(group: &Id) -> Result<(Vec<(CString, bool)>, bool)> {
    unsafe extern "C" fn note(
        _: hid_t,
        name: *const c_char,
        about: *const H5L_info_t,
        links: *mut c_void,
    ) -> i32 {
        // SAFETY: the library passes a C string and a record that starts with the link's kind,
        // which may be one that the enum lacks. `links` is the list below.
        unsafe {
            let is_hard = about.cast::<i32>().read() == H5L_TYPE_HARD as i32;
            (*links.cast::<Vec<(CString, bool)>>())
                .push((CStr::from_ptr(name).to_owned(), is_hard));
        }
        0
    }
    let properties = Id(ask!(H5Gget_create_plist(group.0))?);
    let (mut flags, mut links) = (0, Vec::<(CString, bool)>::new());
    // SAFETY: `flags` and `links` outlive the calls.
    unsafe {
        call!(H5Pget_link_creation_order(properties.0, &mut flags))?;
        let order =
            if flags & H5P_CRT_ORDER_TRACKED == 0 { H5_INDEX_NAME } else { H5_INDEX_CRT_ORDER };
        call!(H5Literate(
            group.0,
            order,
            H5_ITER_INC,
            &mut 0,
            Some(note),
            (&raw mut links).cast()
        ))?;
    }
    Ok((links, flags & H5P_CRT_ORDER_TRACKED != 0))
}

/// What a soft or external link holds, up to a final zero.
fn target(group: &Id, link: &CStr) -> Result<Vec<u8>> {
    let mut bytes = vec![0u8; LONGEST_TARGET];
    let into = bytes.as_mut_ptr().cast();
    // SAFETY: the name is a C string, and `bytes` has the given size.
    unsafe { call!(H5Lget_val(group.0, link.as_ptr(), into, LONGEST_TARGET, H5P_DEFAULT))? };
    bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).map_or(1, |last| last + 2));
    Ok(bytes)
}

/// `None` for a dataset whose space is "null".
fn dataset(
    id: &Id,
    path: &[u8],
    identity: Identity,
    wanted: fn(&str) -> bool,
) -> Result<Option<DatasetHeader>> {
    let space = Id(ask!(H5Dget_space(id.0))?);
    if ask!(H5Sget_simple_extent_type(space.0))? == H5S_NULL {
        return Ok(None);
    }
    let (shape, unlimited) = space.extent()?;
    let type_id = Id(ask!(H5Dget_type(id.0))?);
    let properties = Id(ask!(H5Dget_create_plist(id.0))?);
    let layout = ask!(H5Pget_layout(properties.0))?;
    let is_chunked = layout == H5D_layout_t::H5D_CHUNKED;
    let mut stored = DatasetHeader {
        path: CString::new(path)?,
        identity,
        datatype: Type::of(&type_id)?,
        chunk: is_chunked.then(|| chunk(&properties, shape.len())).transpose()?,
        is_filtered: ask!(H5Pget_nfilters(properties.0))? > 0,
        is_virtual: layout == H5D_layout_t::H5D_VIRTUAL,
        shape,
        unlimited,
        attributes: Vec::new(),
        offset: ask!(H5Dget_offset(id.0)).ok(),
        is_external: false,
        has_netcdf_type: [H5T_INTEGER, H5T_FLOAT, H5T_STRING]
            .contains(&ask!(H5Tget_class(type_id.0))?)
            || ask!(H5Tcommitted(type_id.0))? > 0,
        is_scale: false,
        is_dimension_only: false,
        dimension_id: None,
        dimension_ids: Vec::new(),
        scales: Vec::new(),
    };
    for name in attributes::names(id)? {
        let value = || attributes::value(id, &name);
        let starts_with = |start: &str| {
            anyhow::Ok(matches!(value()?, Some(Attribute::Text(text)) if text.starts_with(start)))
        };
        let integers = || match value()? {
            Some(Attribute::Integers(values)) => anyhow::Ok(values),
            _ => Ok(Vec::new()),
        };
        match text_of(&name).as_str() {
            "CLASS" => {
                stored.is_scale = starts_with("DIMENSION_SCALE")? && !stored.shape.is_empty()
            }
            "NAME" => {
                stored.is_dimension_only =
                    starts_with("This is a netCDF dimension but not a netCDF variable")?
            }
            "_Netcdf4Dimid" => stored.dimension_id = integers()?.first().copied(),
            "_Netcdf4Coordinates" => stored.dimension_ids = integers()?,
            "DIMENSION_LIST" => stored.scales = attributes::scales(id, &name)?,
            key if wanted(key) => stored.attributes.extend(value()?.map(|v| (key.to_owned(), v))),
            _ => {}
        }
    }
    stored.is_dimension_only &= stored.is_scale;
    Ok(Some(stored))
}

fn chunk(properties: &Id, rank: usize) -> Result<Vec<usize>> {
    let mut lens = vec![0; rank];
    // SAFETY: `lens` has the given length.
    let found = unsafe { call!(H5Pget_chunk(properties.0, rank as _, lens.as_mut_ptr()))? };
    ensure!(
        found as usize == rank && !lens.contains(&0),
        "the shape of its chunks is corrupt; write the file again"
    );
    Ok(lens.iter().map(|&len| len as usize).collect())
}
