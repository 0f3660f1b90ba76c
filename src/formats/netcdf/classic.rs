//! The header of CDF-1, CDF-2 and CDF-5 files, after NetCDF's "File Format Specifications".

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::attributes::{decode_attribute, fill_bytes, matters};
use super::direct::{Header, Index, Layout, cut_short};
use crate::formats::statements::Statements;
use crate::formats::{Attribute, Dimension, Encoding, MAX_RANK, Scalar, Variable};

const CORRUPT: &str = "its NetCDF header is corrupt; write the file again";

pub fn header(path: &Path, statements: &mut Statements) -> Result<Header> {
    let file = File::open(path)?;
    let file_len = file.metadata()?.len();
    let mut input = Input { reader: BufReader::new(file), left: file_len, version: 1 };
    input.version = input.padded(4)?[3];
    let records = input.count()?;
    let streaming = records == if input.version == 5 { u64::MAX } else { u32::MAX.into() };

    let dimensions = input.list(0x0A, |input| {
        let (name, len) = (input.name()?, input.count()? as usize);
        Ok(Dimension { name, len, unlimited: len == 0, axis: None })
    })?;
    input.attributes("", statements)?;
    let mut entries = input.list(0x0B, |input| input.variable(&dimensions, statements))?;

    let in_records = || entries.iter().filter(|entry| entry.has_records());
    let stride = match in_records().count() {
        // The only record variable is not padded.
        1 => in_records().map(|entry| entry.bytes).sum(),
        _ => in_records()
            .try_fold(0u64, |sum, entry| sum.checked_add(entry.bytes.next_multiple_of(4)))
            .context(CORRUPT)?,
    };
    let records = match in_records().map(|entry| entry.begin).min() {
        Some(first) if streaming => file_len.saturating_sub(first).div_ceil(stride),
        _ => records,
    };
    ensure!(records <= MAX_BYTES, CORRUPT);

    for entry in &mut entries {
        ensure!(entry.begin >= file_len - input.left, CORRUPT);
        let mut last = Some(entry.begin);
        if entry.has_records() {
            entry.variable.dimensions[0].len = records as usize;
            let Some(before) = records.checked_sub(1) else { continue };
            last = before.checked_mul(stride).and_then(|offset| offset.checked_add(entry.begin));
        }
        let end = last.and_then(|last| last.checked_add(entry.bytes)).context(CORRUPT)?;
        if end > file_len {
            return Err(cut_short(file_len, end));
        }
    }
    let variables = entries.into_iter().map(|entry| entry.with_layout(stride)).collect();
    Ok(variables)
}

/// Far beyond any real file, and low enough that offsets cannot overflow.
const MAX_BYTES: u64 = 1 << 56;

struct Entry {
    variable: Variable,
    begin: u64,
    /// Of one record, or of the whole variable if it has none.
    bytes: u64,
}

impl Entry {
    fn has_records(&self) -> bool {
        self.variable.dimensions.first().is_some_and(|dimension| dimension.unlimited)
    }

    fn with_layout(self, stride: u64) -> (Variable, Option<Layout>) {
        let extent = self.variable.shape();
        let mut chunk = extent.clone();
        if self.has_records() {
            chunk[0] = 1;
        }
        let index = Index::Regular { first: self.begin, stride };
        let fill = fill_bytes(&self.variable);
        let layout =
            Layout { extent, chunk, index, filters: Vec::new(), big_endian: true, unwritten: fill };
        (self.variable, Some(layout))
    }
}

struct Input {
    reader: BufReader<File>,
    /// Bounds every length in the header before memory is taken for it.
    left: u64,
    version: u8,
}

impl Input {
    fn padded(&mut self, len: u64) -> Result<Vec<u8>> {
        let padded = len.checked_next_multiple_of(4).filter(|&padded| padded <= self.left);
        let padded = padded
            .context("it is cut short or corrupt within its NetCDF header; write the file again")?;
        ensure!(padded <= 1 << 26, CORRUPT);
        let mut bytes = vec![0; padded as usize];
        self.reader.read_exact(&mut bytes)?;
        self.left -= padded;
        bytes.truncate(len as usize);
        Ok(bytes)
    }

    fn integer(&mut self, width: u64) -> Result<u64> {
        Ok(self.padded(width)?.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    fn count(&mut self) -> Result<u64> {
        self.integer(if self.version == 5 { 8 } else { 4 })
    }

    fn name(&mut self) -> Result<String> {
        let len = self.count()?;
        ensure!((1..=1024).contains(&len), CORRUPT);
        Ok(String::from_utf8_lossy(&self.padded(len)?).into_owned())
    }

    fn scalar(&mut self) -> Result<Scalar> {
        use Scalar::*;
        let types = [I8, Char, I16, I32, F32, F64, U8, U16, U32, I64, U64];
        types.get((self.integer(4)? as usize).wrapping_sub(1)).copied().context(CORRUPT)
    }

    fn list<T>(
        &mut self,
        tag: u64,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (found, len) = (self.integer(4)?, self.count()?);
        ensure!(found == tag || (found, len) == (0, 0), CORRUPT);
        (0..len).map(|_| item(self)).collect()
    }

    fn attributes(
        &mut self,
        owner: &str,
        statements: &mut Statements,
    ) -> Result<Vec<(String, Attribute)>> {
        let all = self.list(0x0C, |input| {
            let (name, scalar) = (input.name()?, input.scalar()?);
            let len = input.count()?.saturating_mul(scalar.size() as u64);
            let bytes = input.padded(len)?;
            let value = decode_attribute(scalar, bytes, true);
            statements.add_attribute(owner, &name, scalar, &value);
            Ok(matters(&name).then_some((name, value)))
        })?;
        Ok(all.into_iter().flatten().collect())
    }

    fn variable(&mut self, known: &[Dimension], statements: &mut Statements) -> Result<Entry> {
        let (name, rank) = (self.name()?, self.count()?);
        if rank > MAX_RANK as u64 {
            bail!("variable {name} has {rank} dimensions, and the limit is {MAX_RANK}");
        }
        let dimensions: Vec<Dimension> = (0..rank)
            .map(|_| known.get(self.count()? as usize).cloned().context(CORRUPT))
            .collect::<Result<_>>()?;
        ensure!(dimensions.iter().skip(1).all(|dimension| !dimension.unlimited), CORRUPT);
        let (attributes, scalar) = (self.attributes(&name, statements)?, self.scalar()?);
        // The stored size is of no use: it saturates at 4 GiB.
        self.count()?;
        let begin = self.integer(if self.version == 1 { 4 } else { 8 })?;
        let bytes = dimensions
            .iter()
            .try_fold(scalar.size() as u64, |bytes, d| bytes.checked_mul(d.len.max(1) as u64));
        let bytes = bytes.filter(|&bytes| bytes <= MAX_BYTES).context(CORRUPT)?;
        Ok(Entry {
            variable: Variable { name, scalar, dimensions, attributes, encoding: Encoding::Binary },
            begin,
            bytes,
        })
    }
}
