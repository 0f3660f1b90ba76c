//! Walking a file's messages and sections, without reading their values.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use twox_hash::XxHash3_64;

use super::bits::Octets;
use super::packing::{Method, Packing};
use super::product::Product;
use super::scaling::TOO_FEW;

/// Bulletin headers and Fortran's record marks may stand between messages, besides any zeros.
pub const LONGEST_GAP: usize = 120;

/// A global grid of 1 km has fewer.
const MOST_POINTS: usize = 1 << 29;

/// For the sections that are read whole.
const LONGEST_HEADER: u64 = 1 << 24;

/// One level of one variable at one time.
#[derive(Clone, Debug)]
pub struct Field {
    /// The number of its message in the file, from 1.
    pub message: usize,
    pub product: Product,
    pub grid: Grid,
    pub packing: Packing,
    /// Positions in the file.
    pub bitmap: Option<Range<u64>>,
    pub data: Range<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grid {
    pub points: usize,
    /// The dimensions of a rectangular grid, the slower one first.
    pub rectangle: Option<[(&'static str, usize); 2]>,
    /// Of its definition.
    pub checksum: u32,
}

impl Grid {
    fn parse(section: Octets) -> Result<Self> {
        let points = section.unsigned(7, 4)?;
        ensure!(
            (1..=MOST_POINTS).contains(&points),
            "its grid has {points} points; probe reads from 1 to {MOST_POINTS}"
        );
        let scanning_mode = match section.unsigned(13, 2)? {
            0..=3 | 40..=43 => Some(72),
            10 => Some(60),
            20 | 30 | 31 => Some(65),
            _ => None,
        };
        let mut rectangle = None;
        if let Some(at) = scanning_mode {
            let (x, y) = (("x", section.unsigned(31, 4)?), ("y", section.unsigned(35, 4)?));
            let by_columns = section.byte(at)? & 0x20 != 0;
            // A reduced grid has rows of different lengths.
            rectangle = (x.1 * y.1 == points).then_some(if by_columns { [x, y] } else { [y, x] });
        }
        Ok(Self { points, rectangle, checksum: XxHash3_64::oneshot(section.0) as u32 })
    }
}

pub fn fields(file: File) -> Result<Vec<Field>> {
    let len = file.metadata()?.len();
    let mut scanner = Scanner { file: BufReader::with_capacity(2048, file), at: 0, len };
    let mut fields = Vec::new();
    for message in 1.. {
        if !scanner.next_message()? {
            break;
        }
        scanner.message(message, &mut fields).with_context(|| format!("message {message}"))?;
    }
    ensure!(!fields.is_empty(), "it holds no GRIB message");
    Ok(fields)
}

struct Scanner {
    file: BufReader<File>,
    at: u64,
    len: u64,
}

impl Scanner {
    /// Appends the next `len` bytes.
    fn read(&mut self, len: u64, into: &mut Vec<u8>) -> Result<()> {
        ensure!(len <= LONGEST_HEADER, "it has a header section of {len} bytes");
        let found = self.file.by_ref().take(len).read_to_end(into)?;
        ensure!(found as u64 == len, "the file is cut short; write or copy it again");
        self.at += len;
        Ok(())
    }

    /// Goes past the next "GRIB", if there is one.
    fn next_message(&mut self) -> Result<bool> {
        let (start, mut last, mut filler) = (self.at, [0; 4], 0);
        while let Some(&byte) = self.file.fill_buf()?.first() {
            self.file.consume(1);
            self.at += 1;
            last = [last[1], last[2], last[3], byte];
            if &last == b"GRIB" {
                return Ok(true);
            }
            filler += usize::from(byte != 0);
            let lost = &last == b"7777" || filler >= LONGEST_GAP + 4;
            ensure!(!lost, "it is corrupt: no message starts at byte {start}");
        }
        let begun = (1..4).any(|len| last.ends_with(&b"GRIB"[..len]));
        ensure!(!begun, "the file is cut short; write or copy it again");
        Ok(false)
    }

    /// A message may repeat its sections from 2, 3 or 4 on, for further fields.
    fn message(&mut self, message: usize, fields: &mut Vec<Field>) -> Result<()> {
        let (start, mut bytes) = (self.at - 4, b"GRIB".to_vec());
        self.read(12, &mut bytes)?;
        let (discipline, edition) = (bytes[6], bytes[7]);
        ensure!(
            edition == 2,
            "GRIB edition {edition} is not supported; convert the file with `grib_set -s edition=2`"
        );
        let len = Octets(&bytes).unsigned(9, 8)? as u64;
        ensure!(len <= self.len - start, "the file is cut short; write or copy it again");
        let end = (start + len).saturating_sub(4);
        let (mut reference, mut grid, mut product, mut packing) = (Vec::new(), None, None, None);
        let (mut bitmap, mut last_bitmap, mut previous) = (None, None, 0);
        while self.at < end {
            bytes.clear();
            self.read(5, &mut bytes)?;
            let (len, number) = (Octets(&bytes).unsigned(1, 4)? as u64, bytes[4]);
            let in_order =
                number == previous + 1 || matches!((previous, number), (1, 3) | (7, 2..=4));
            let section_end = self.at - 5 + len;
            let fits = len >= 5 + u64::from(number == 6) && section_end <= end;
            ensure!(in_order && number <= 7 && fits, "its sections are corrupt");
            let header = match number {
                2 | 7 => 0,
                6 => 1,
                _ => len - 5,
            };
            self.read(header, &mut bytes)?;
            let (section, body) = (Octets(&bytes), self.at..section_end);
            match number {
                1 => reference = section.slice(13, 7)?.to_vec(),
                3 => grid = Some(Grid::parse(section)?),
                4 => product = Some(Product::parse(section, discipline, Octets(&reference))?),
                5 => packing = Some(Packing::parse(section)?),
                6 => match bytes[5] {
                    0 => (bitmap, last_bitmap) = (Some(body.clone()), Some(body)),
                    254 if last_bitmap.is_some() => bitmap.clone_from(&last_bitmap),
                    255 => bitmap = None,
                    other => bail!("it refers to bitmap {other}, which is not in the message"),
                },
                7 => {
                    let parts = grid.zip(product.take()).zip(packing.take());
                    let ((grid, product), packing) = parts.context("a section is missing")?;
                    let bitmap = bitmap.take();
                    fields.push(
                        Field { message, product, grid, packing, bitmap, data: body }.checked()?,
                    );
                }
                _ => {}
            }
            self.file.seek_relative((section_end - self.at) as i64)?;
            (self.at, previous) = (section_end, number);
        }
        bytes.clear();
        self.read(4, &mut bytes)?;
        ensure!(previous == 7 && bytes == b"7777", "it does not end where its header says");
        Ok(())
    }
}

impl Field {
    fn checked(self) -> Result<Self> {
        let bits = |span: &Range<u64>| 8 * (span.end - span.start) as usize;
        let (points, Packing { count, width, .. }) = (self.grid.points, &self.packing);
        let covered = match &self.bitmap {
            Some(bitmap) => *count <= points && bits(bitmap) >= points,
            None => *count == points,
        };
        ensure!(covered, "its {count} values do not fit its grid of {points} points");
        let simple = matches!(self.packing.method, Method::Simple);
        ensure!(!simple || count * *width as usize <= bits(&self.data), TOO_FEW);
        Ok(self)
    }

    /// Whether a part of it can be read without the rest.
    pub fn is_direct(&self) -> bool {
        self.bitmap.is_none() && self.packing.is_direct()
    }
}
