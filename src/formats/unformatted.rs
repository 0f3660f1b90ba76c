//! Fortran unformatted sequential files: records, each between two copies of its length.
//!
//! The file does not say what a record holds. Each is a variable of bytes, `record1` and so on,
//! unless the user names a type.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{
    Attribute, Axis, Dataset, Dimension, Encoding, Reader, Region, Scalar, Source, Variable,
};

const MOST_RECORDS: usize = 1 << 20;

/// Marks the variables that are records.
const RECORD: &str = "fortran_record";

/// Where a record's bytes lie. Compilers split one of over 2 GB into pieces.
type Record = Vec<Range<u64>>;

/// How lengths are written.
#[derive(Clone, Copy)]
struct Marks {
    size: u64,
    big_endian: bool,
}

struct RecordIndex {
    records: Vec<Record>,
    big_endian: bool,
}

/// Whether the file starts with a whole record.
pub fn recognise(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| !Marks::possible(&file).is_empty())
}

/// Whether the whole file is records, and their marks put values of `size` bytes out of step.
pub fn is_misaligned(path: &Path, size: usize) -> bool {
    let is_off = |piece: &Range<u64>| !piece.start.is_multiple_of(size as u64);
    scan(path).is_ok_and(|found| found.records.iter().flatten().any(is_off))
}

pub fn open(path: &Path) -> Result<Dataset> {
    open_as(path, Scalar::U8)
}

/// Whether `dataset` came from [`open`].
pub fn is_unformatted(dataset: &Dataset) -> bool {
    dataset.variables.first().is_some_and(is_record)
}

/// Whether its type is only the user's word.
pub fn is_record(variable: &Variable) -> bool {
    variable.attribute(RECORD).is_some()
}

/// Reads as `scalar` each record that holds a whole number of them, and the others as bytes.
pub fn open_as(path: &Path, scalar: Scalar) -> Result<Dataset> {
    let records = scan(path).with_context(|| format!("cannot read {}", path.display()))?;
    let variables = (1..).zip(&records.records).map(|(number, pieces)| {
        let bytes = pieces.iter().map(|piece| (piece.end - piece.start) as usize).sum::<usize>();
        let scalar = if bytes % scalar.size() == 0 { scalar } else { Scalar::U8 };
        let unit = if scalar == Scalar::U8 { "byte" } else { "value" };
        let mut attributes = vec![(RECORD.into(), Attribute::Integers(vec![number]))];
        if !scalar.is_float() {
            // A fill that no integer equals, since every byte is data.
            attributes.push(("_FillValue".into(), Attribute::Floats(vec![f64::NAN])));
        }
        let dimensions = vec![Dimension::along(Axis::Horizontal, unit, bytes / scalar.size())];
        let name = format!("record{number}");
        Variable { name, scalar, dimensions, attributes, encoding: Encoding::Binary }
    });
    Ok(Dataset::new(path, variables.collect(), Box::new(records)))
}

fn scan(path: &Path) -> Result<RecordIndex> {
    let file = File::open(path)?;
    let len = file.metadata()?.len();
    let read = |marks: Marks| {
        let (mut records, mut at) = (Vec::new(), 0);
        while at < len {
            ensure!(
                records.len() < MOST_RECORDS,
                "it has more records than the limit of {MOST_RECORDS}; write shorter files"
            );
            records.push(marks.record(&file, &mut at).with_context(|| {
                format!(
                    "record {} is cut short or corrupt; write the file again",
                    records.len() + 1
                )
            })?);
        }
        Ok(RecordIndex { records, big_endian: marks.big_endian })
    };
    let attempts = Marks::possible(&file).into_iter().map(read);
    attempts.reduce(|first, next| first.or_else(|error| next.or(Err(error)))).context(
        "it does not start with a Fortran record; direct-access and stream files cannot be read",
    )?
}

impl Marks {
    /// Those under which the first record that is not empty is whole.
    fn possible(file: &File) -> Vec<Self> {
        let all = [(4, false), (4, true), (8, false), (8, true)];
        let fits = |marks: &Self| {
            let mut at = 0;
            let mut records = std::iter::from_fn(|| marks.record(file, &mut at)).take(16);
            records.any(|pieces| pieces.iter().any(|piece| !piece.is_empty()))
        };
        all.into_iter().map(|(size, big_endian)| Self { size, big_endian }).filter(fits).collect()
    }

    /// Reads the record at `at`, and moves that on. A negative length says that more pieces follow.
    fn record(self, file: &File, at: &mut u64) -> Option<Record> {
        let mut pieces = Vec::new();
        loop {
            let opening = self.length(file, *at)?;
            let start = *at + self.size;
            let end = start.checked_add(opening.unsigned_abs())?;
            if self.length(file, end)?.unsigned_abs() != opening.unsigned_abs() {
                return None;
            }
            pieces.push(start..end);
            *at = end + self.size;
            if opening >= 0 {
                return Some(pieces);
            }
        }
    }

    fn length(self, file: &File, at: u64) -> Option<i64> {
        let mut bytes = [0; 8];
        let mark = &mut bytes[..self.size as usize];
        file.read_exact_at(mark, at).ok()?;
        if !self.big_endian {
            mark.reverse();
        }
        Some(i64::from_be_bytes(bytes) >> (64 - 8 * self.size))
    }
}

impl Source for RecordIndex {
    fn open<'a>(&'a self, dataset: &'a Dataset) -> Result<Box<dyn Reader + 'a>> {
        let file = File::open(&dataset.path)
            .with_context(|| format!("cannot read {}", dataset.path.display()))?;
        Ok(Box::new(Opened { records: self, dataset, file }))
    }
}

struct Opened<'a> {
    records: &'a RecordIndex,
    dataset: &'a Dataset,
    file: File,
}

impl Reader for Opened<'_> {
    fn read(&self, variable: usize, region: &Region, bytes: &mut [u8]) -> Result<()> {
        let size = self.dataset.variables[variable].scalar.size();
        let (mut skip, mut done) = ((region.start[0] * size) as u64, 0);
        for piece in &self.records.records[variable] {
            let start = piece.end.min(piece.start + skip);
            skip -= start - piece.start;
            let len = (bytes.len() - done).min((piece.end - start) as usize);
            self.file
                .read_exact_at(&mut bytes[done..][..len], start)
                .with_context(|| format!("cannot read {}", self.dataset.path.display()))?;
            done += len;
        }
        if self.records.big_endian && size > 1 {
            bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
        Ok(())
    }
}
