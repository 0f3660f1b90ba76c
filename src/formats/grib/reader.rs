//! Decoding regions of variables from their messages.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::field::GribField;
use super::packing::Method;
use crate::formats::known::Known;
use crate::formats::watch::Watch;
use crate::formats::{Dataset, Reader, Region, Source, unravel};

/// Where the values of each of a dataset's variables are.
pub struct GribSource(pub Vec<Content>);

pub enum Content {
    Known(Known),
    Fields {
        /// By their row-major position in the outer dimensions.
        fields: BTreeMap<usize, GribField>,
        /// The number of dimensions before the grid's: time and level, if it has them.
        outer: usize,
    },
}

impl Source for GribSource {
    fn open<'a>(&'a self, dataset: &'a Dataset) -> Result<Box<dyn Reader + 'a>> {
        let file = File::open(&dataset.path)
            .with_context(|| format!("cannot read {}", dataset.path.display()))?;
        let decoder = Decoder { path: &dataset.path, file };
        Ok(Box::new(Messages { dataset, contents: &self.0, decoder }))
    }
}

struct Messages<'a> {
    dataset: &'a Dataset,
    contents: &'a [Content],
    decoder: Decoder<'a>,
}

impl Reader for Messages<'_> {
    fn unit(&self, variable: usize) -> Option<Vec<usize>> {
        let Content::Fields { fields, outer } = &self.contents[variable] else { return None };
        let mut unit = self.dataset.variables[variable].shape();
        unit[..*outer].fill(1);
        fields.values().any(|field| !field.is_direct()).then_some(unit)
    }

    fn read(&self, variable: usize, region: &Region, bytes: &mut [u8]) -> Result<()> {
        let shape = self.dataset.variables[variable].shape();
        let (fields, outer) = match &self.contents[variable] {
            Content::Fields { fields, outer } => (fields, *outer),
            Content::Known(values) => {
                values.read(&shape, region, bytes);
                return Ok(());
            }
        };
        if region.cells() == 0 {
            return Ok(());
        }
        let cut = |range: Range<usize>| Region {
            start: region.start[range.clone()].to_vec(),
            count: region.count[range].to_vec(),
        };
        let (planes, part) = (cut(0..outer), cut(outer..shape.len()));
        let (all_planes, grid) = (Region::whole(&shape[..outer]), Region::whole(&shape[outer..]));
        for (n, out) in bytemuck::cast_slice_mut(bytes).chunks_mut(part.cells()).enumerate() {
            let mut index = unravel(n, &planes.count);
            index.iter_mut().zip(&planes.start).for_each(|(index, start)| *index += start);
            match fields.get(&all_planes.offset_of(&index)) {
                None => out.fill(f64::NAN),
                Some(field) => self.decoder.part(field, &grid, &part, out).with_context(|| {
                    format!(
                        "cannot read {}: message {}",
                        self.dataset.path.display(),
                        field.message
                    )
                })?,
            }
        }
        Ok(())
    }
}

/// An open GRIB file.
pub struct Decoder<'a> {
    pub path: &'a Path,
    pub file: File,
}

impl Decoder<'_> {
    /// Decodes as little of the field as covers `part`.
    fn part(&self, field: &GribField, grid: &Region, part: &Region, out: &mut [f64]) -> Result<()> {
        let last: Vec<_> = (0..part.start.len()).map(|d| part.end(d) - 1).collect();
        let cells = match field.is_direct() {
            true => grid.offset_of(&part.start)..grid.offset_of(&last) + 1,
            false => 0..grid.cells(),
        };
        if cells.len() == out.len() {
            return self.decode(field, cells.start, out);
        }
        let mut values = vec![0.0; cells.len()];
        self.decode(field, cells.start, &mut values)?;
        part.runs(grid, part, |from, to, len| {
            out[to..][..len].copy_from_slice(&values[from - cells.start..][..len]);
        });
        Ok(())
    }

    /// From the cell `first` on, which has to be 0 unless the field is direct.
    pub fn decode(&self, field: &GribField, first: usize, out: &mut [f64]) -> Result<()> {
        let GribField { packing, data, .. } = field;
        if field.is_direct() {
            let bit = |cell: usize| (cell * packing.width as usize) as u64;
            let (start, end) = (bit(first) / 8, bit(first + out.len()).div_ceil(8));
            let span = (data.start + start).min(data.end)..(data.start + end).min(data.end);
            return packing.unpack(&self.bytes(&span)?, bit(first) as usize % 8, out);
        }
        let in_c = matches!(packing.method, Method::Jpeg2000);
        let _watch = in_c.then(|| Watch::start(self.path, 8 * packing.count as u64));
        packing.unpack(&self.bytes(data)?, 0, &mut out[..packing.count])?;
        match &field.bitmap {
            Some(bitmap) => spread(&self.bytes(bitmap)?, packing.count, out),
            None => Ok(()),
        }
    }

    fn bytes(&self, span: &Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (span.end - span.start) as usize];
        self.file.read_exact_at(&mut bytes, span.start)?;
        Ok(bytes)
    }
}

/// Moves the first `count` values out to the cells whose bits are set, last first.
fn spread(bitmap: &[u8], mut count: usize, values: &mut [f64]) -> Result<()> {
    const MISMATCH: &str = "its bitmap does not match its number of values";
    for (index, &byte) in bitmap[..values.len().div_ceil(8)].iter().enumerate().rev() {
        let cells = 8 * index..values.len().min(8 * index + 8);
        if byte == 0 {
            values[cells].fill(f64::NAN);
        } else if byte == u8::MAX && cells.len() == 8 && count >= 8 {
            count -= 8;
            values.copy_within(count..count + 8, cells.start);
        } else {
            for cell in cells.rev() {
                let present = byte & 0x80 >> (cell % 8) != 0;
                count = count.checked_sub(present.into()).context(MISMATCH)?;
                values[cell] = if present { values[count] } else { f64::NAN };
            }
        }
    }
    ensure!(count == 0, MISMATCH);
    Ok(())
}
