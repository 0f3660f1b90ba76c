//! NumPy's `.npy` files, and `.npz`, which is a ZIP archive of them.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::Value;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::flat::{Flat, transpose};
use super::{Arrays, Element, RecordStore, bytes_of, unnamed};
use crate::formats::{Dataset, Region, files};

const MAGIC: &[u8] = b"\x93NUMPY";
/// The array of a file that has no name for it. The file's own name differs from step to step.
pub const ONLY_NAME: &str = "values";
const LARGEST_HEADER: usize = 1 << 20;
const LARGEST_WHOLE_READ: usize = 4 << 30;
const CUT: &str = "it is cut short; wait for the run or the copy to finish, or write it again";

pub fn recognise(head: &[u8]) -> bool {
    // A ZIP archive starts with its first member, whose name follows 30 bytes of header.
    let first_name = || {
        let len = u16::from_le_bytes(head.get(26..28)?.try_into().ok()?);
        head.strip_prefix(b"PK\x03\x04")?.get(26..26 + usize::from(len))
    };
    head.starts_with(MAGIC) || first_name().is_some_and(|name| name.ends_with(b".npy"))
}

pub fn open(path: &Path, head: &[u8]) -> Result<Dataset> {
    let (mut arrays, file) = (Arrays::default(), File::open(path)?);
    match head.starts_with(MAGIC) {
        true => add_npy(&mut arrays, file)?,
        false => add_npz(&mut arrays, file)?,
    }
    arrays.finish(path)
}

/// `numpy.save` on an open file puts one array after another.
fn add_npy(arrays: &mut Arrays, mut file: File) -> Result<()> {
    let (len, mut at, mut number) = (file.metadata()?.len(), 0, 0);
    while at < len {
        file.seek(SeekFrom::Start(at))?;
        let (element, array) = Array::parse(&mut file, at..len)?;
        (at, number) = (array.end(), number + 1);
        let name = if number == 1 { ONLY_NAME.into() } else { format!("{ONLY_NAME}{number}") };
        array.add_to(arrays, &name, &element)?;
    }
    Ok(())
}

fn add_npz(arrays: &mut Arrays, file: File) -> Result<()> {
    let len = file.metadata()?.len();
    let mut archive = ZipArchive::new(BufReader::new(file)).context(CUT)?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
        let member = ZipEntry {
            index,
            start: entry.data_start().context("a member has no place")?,
            stored: entry.compressed_size(),
            size: entry.size(),
            checksum: entry.crc32(),
            is_deflated: entry.compression() != CompressionMethod::Stored,
        };
        // Deflate cannot do better than 1032 to 1, so a false size takes no memory.
        let most = member.stored.saturating_mul(if member.is_deflated { 1100 } else { 1 });
        ensure!(
            member.start.saturating_add(member.stored) <= len && member.size <= most,
            "the size of {name} is corrupt; write the file again"
        );
        let (element, array) = match name.ends_with(".npy") {
            true => {
                Array::parse(&mut entry, 0..member.size).with_context(|| format!("in {name}"))?
            }
            false => Array::bytes(0..member.size),
        };
        ensure!(array.end() == member.size, "{name} is longer than its array; write it again");
        let array = Array { member: Some(member), ..array };
        array.add_to(arrays, name.strip_suffix(".npy").unwrap_or(&name), &element)?;
    }
    Ok(())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    descr: Value,
    fortran_order: bool,
    shape: Vec<usize>,
}

/// A header is a Python dictionary, which differs from JSON only in its spelling.
fn as_json(python: &str) -> String {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"'([^']*)'|"([^"]*)"|,?\s*[)\]}]|\(|True|False|L"#).expect("it is valid")
    });
    let translate = |found: &Captures| match (found.get(1).or(found.get(2)), &found[0]) {
        (Some(text), _) => Value::from(text.as_str()).to_string(),
        (_, "(") => "[".into(),
        // Python 2's mark of a long integer.
        (_, "L") => String::new(),
        (_, "True" | "False") => found[0].to_lowercase(),
        (_, closing) => if closing.ends_with('}') { "}" } else { "]" }.into(),
    };
    TOKEN.replace_all(python, translate).into_owned()
}

struct Array {
    /// Within the file, or within the member.
    offset: u64,
    shape: Vec<usize>,
    record_size: usize,
    is_fortran: bool,
    member: Option<ZipEntry>,
}

/// A file within a ZIP archive.
struct ZipEntry {
    index: usize,
    start: u64,
    stored: u64,
    size: u64,
    checksum: u32,
    is_deflated: bool,
}

impl Array {
    /// `input` is at the start of the `room` that the array may take.
    fn parse(input: &mut impl Read, room: std::ops::Range<u64>) -> Result<(Element, Self)> {
        let mut take = |len: usize| {
            let mut bytes = vec![0; len];
            input.read_exact(&mut bytes).context(CUT).map(|()| bytes)
        };
        let width = match take(8)?.strip_prefix(MAGIC) {
            Some([1, 0]) => 2,
            Some([2 | 3, 0]) => 4,
            _ => bail!("an array does not start as version 1, 2 or 3 of .npy does; write it again"),
        };
        let len = take(width)?.iter().rev().fold(0, |len, &byte| len << 8 | usize::from(byte));
        ensure!(len <= LARGEST_HEADER, "its header is larger than the limit of 1 MB");
        let text = as_json(&String::from_utf8_lossy(&take(len)?));
        let Header { descr, fortran_order, shape } =
            serde_json::from_str(&text).context("its header is corrupt; write it again")?;
        let offset = room.start + (8 + width + len) as u64;
        ensure!(offset <= room.end, CUT);
        // Python objects are pickled, and only Python can tell where a pickle ends.
        if text.contains("\"|O\"") {
            return Ok(Self::bytes(room));
        }
        let element = Element::parse(&descr)?;
        ensure!(offset + bytes_of(&shape, element.size)? as u64 <= room.end, CUT);
        let (record_size, is_fortran) = (element.size, fortran_order && shape.len() > 1);
        Ok((element, Self { offset, shape, record_size, is_fortran, member: None }))
    }

    fn bytes(room: std::ops::Range<u64>) -> (Element, Self) {
        let (offset, shape) = (room.start, vec![(room.end - room.start) as usize]);
        (Element::byte(), Self { offset, shape, record_size: 1, is_fortran: false, member: None })
    }

    fn add_to(self, arrays: &mut Arrays, name: &str, element: &Element) -> Result<()> {
        ensure!(
            self.unit().is_none() || self.len() <= LARGEST_WHOLE_READ,
            "{name} is larger than the limit of 4 GiB for an array that is compressed or in \
             Fortran's order; save it uncompressed and in C's order"
        );
        arrays.add(name, &unnamed(&self.shape), &Vec::new(), element, self);
        arrays.check_count()
    }

    fn len(&self) -> usize {
        self.shape.iter().product::<usize>() * self.record_size
    }

    fn end(&self) -> u64 {
        self.offset + self.len() as u64
    }

    /// As it lies in the file, unless it is deflated.
    fn flat(&self) -> Flat {
        let offset = self.offset + self.member.as_ref().map_or(0, |member| member.start);
        Flat { file: None, offset, shape: self.shape.clone(), record_size: self.record_size }
    }

    fn deflated(&self) -> Option<&ZipEntry> {
        self.member.as_ref().filter(|member| member.is_deflated)
    }

    /// Between Fortran's order and row-major order. `shape` is that of `from` as it is stored.
    fn reorder(&self, from: &[u8], shape: &[usize], to: &mut [u8]) {
        match self.is_fortran {
            true => transpose(from, shape, &Vec::from_iter((0..shape.len()).rev()), to),
            false => to.copy_from_slice(from),
        }
    }

    fn stored_shape(&self) -> Vec<usize> {
        self.shape.iter().rev().copied().collect()
    }

    fn edit_whole(&self, stored: &mut [u8], edit: &dyn Fn(&mut [u8])) {
        let mut records = vec![0; stored.len()];
        self.reorder(stored, &self.stored_shape(), &mut records);
        edit(&mut records);
        self.reorder(&records, &self.shape, stored);
    }
}

impl RecordStore for Array {
    fn unit(&self) -> Option<Vec<usize>> {
        (self.is_fortran || self.deflated().is_some()).then(|| self.shape.clone())
    }

    fn read(&self, path: &Path, region: &Region, bytes: &mut [u8]) -> Result<()> {
        if self.unit().is_none() {
            return self.flat().read(path, region, bytes);
        }
        let whole = Region::whole(&self.shape);
        let stored = match self.deflated() {
            Some(member) => member.inflate(path)?,
            None => {
                let mut stored = vec![0; self.len()];
                self.flat().read(path, &whole, &mut stored).map(|()| stored)?
            }
        };
        let stored = &stored[stored.len() - self.len()..];
        if *region == whole {
            self.reorder(stored, &self.stored_shape(), bytes);
        } else {
            let mut records = vec![0; self.len()];
            self.reorder(stored, &self.stored_shape(), &mut records);
            region.copy(self.record_size, (&whole, &records), (region, bytes));
        }
        Ok(())
    }

    fn write_unit(&self) -> Option<Vec<usize>> {
        (self.is_fortran || self.member.is_some()).then(|| self.shape.clone())
    }

    fn update(&self, path: &Path, region: &Region, edit: &dyn Fn(&mut [u8])) -> Result<()> {
        match &self.member {
            Some(member) => member
                .rewrite(path, |bytes| self.edit_whole(&mut bytes[self.offset as usize..], edit)),
            None if self.is_fortran => {
                self.flat().update(path, region, &|stored| self.edit_whole(stored, edit))
            }
            None => self.flat().update(path, region, edit),
        }
    }
}

impl ZipEntry {
    fn inflate(&self, path: &Path) -> Result<Vec<u8>> {
        let (mut stored, mut bytes) = (vec![0; self.stored as usize], vec![0; self.size as usize]);
        File::open(path)?.read_exact_at(&mut stored, self.start)?;
        let len = libdeflater::Decompressor::new().deflate_decompress(&stored, &mut bytes);
        ensure!(
            len == Ok(bytes.len()) && libdeflater::crc32(&bytes) == self.checksum,
            "it is corrupt; write the file again"
        );
        Ok(bytes)
    }

    /// Writes the archive again. The other members are copied as they are stored.
    fn rewrite(&self, path: &Path, edit: impl Fn(&mut [u8])) -> Result<()> {
        let mut archive = ZipArchive::new(crate::formats::files::stream(path)?)?;
        files::write_with(path, |out| {
            let mut copy = ZipWriter::new(out);
            for index in 0..archive.len() {
                if index != self.index {
                    copy.raw_copy_file(archive.by_index_raw(index)?)?;
                    continue;
                }
                let (mut entry, mut bytes) = (archive.by_index(index)?, Vec::new());
                entry.read_to_end(&mut bytes)?;
                edit(&mut bytes);
                let name = String::from_utf8_lossy(entry.name_raw());
                copy.start_file(name, entry.options().large_file(true))?;
                copy.write_all(&bytes)?;
            }
            copy.finish()?;
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_header_becomes_json() {
        let python = "{'descr': [('L (m)', '<f8', (2L,))], 'fortran_order': True, 'shape': (), }  ";
        let json = r#"{"descr": [["L (m)", "<f8", [2]]], "fortran_order": true, "shape": []}  "#;
        assert_eq!(super::as_json(python), json);
    }
}
