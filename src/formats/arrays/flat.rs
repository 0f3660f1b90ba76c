//! Records that lie one after another in a file.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::RecordStore;
use crate::formats::{Region, files};

/// Below this, reading bytes that are not needed is cheaper than a second system call.
const SMALL_READ: usize = 1 << 16;

pub struct Flat {
    /// A file in the dataset's folder. With none, it is the dataset's own file.
    pub file: Option<String>,
    pub offset: u64,
    pub shape: Vec<usize>,
    pub record_size: usize,
}

impl Flat {
    fn path(&self, dataset: &Path) -> PathBuf {
        match &self.file {
            None => dataset.to_owned(),
            Some(name) if dataset.is_dir() => dataset.join(name),
            Some(name) => files::folder_of(dataset).join(name),
        }
    }

    fn place(&self, record: usize) -> u64 {
        self.offset + (record * self.record_size) as u64
    }

    /// Visits the runs of a region as their place in the file and their bytes in the region.
    fn each_run(
        &self,
        region: &Region,
        mut visit: impl FnMut(u64, std::ops::Range<usize>) -> std::io::Result<()>,
    ) -> std::io::Result<()> {
        let (size, mut result) = (self.record_size, Ok(()));
        region.runs(&Region::whole(&self.shape), region, |from, to, len| {
            if result.is_ok() {
                result = visit(self.place(from), to * size..(to + len) * size);
            }
        });
        result
    }

    fn read_from(&self, file: &File, region: &Region, bytes: &mut [u8]) -> std::io::Result<()> {
        let whole = Region::whole(&self.shape);
        let last: Vec<_> = (0..self.shape.len()).map(|d| region.end(d) - 1).collect();
        let first = self.place(whole.offset_of(&region.start));
        let span = (self.place(whole.offset_of(&last) + 1) - first) as usize;
        if span == bytes.len() || span > (4 * bytes.len()).max(SMALL_READ) {
            return self.each_run(region, |at, run| file.read_exact_at(&mut bytes[run], at));
        }
        let mut spanned = vec![0; span];
        file.read_exact_at(&mut spanned, first)?;
        self.each_run(region, |at, run| {
            let from = &spanned[(at - first) as usize..][..run.len()];
            bytes[run].copy_from_slice(from);
            Ok(())
        })
    }
}

impl RecordStore for Flat {
    fn read(&self, path: &Path, region: &Region, bytes: &mut [u8]) -> Result<()> {
        let path = self.path(path);
        File::open(&path)
            .and_then(|file| self.read_from(&file, region, bytes))
            .with_context(|| format!("cannot read {}", path.display()))
    }

    fn update(&self, path: &Path, region: &Region, edit: &dyn Fn(&mut [u8])) -> Result<()> {
        let file = File::options().read(true).write(true).open(self.path(path))?;
        let mut bytes = vec![0; region.cells() * self.record_size];
        self.read_from(&file, region, &mut bytes)?;
        edit(&mut bytes);
        Ok(self.each_run(region, |at, run| file.write_all_at(&bytes[run], at))?)
    }
}

/// Copies an array of `shape` so that its dimension `order[d]` becomes dimension `d`.
pub fn transpose(from: &[u8], shape: &[usize], order: &[usize], to: &mut [u8]) {
    let Some((&inner, outer)) = order.split_last().filter(|_| !to.is_empty()) else {
        return to.copy_from_slice(from);
    };
    let size = to.len() / shape.iter().product::<usize>();
    let stride = |d: usize| size * shape[d + 1..].iter().product::<usize>();
    let outer: Vec<_> = outer.iter().rev().map(|&d| (shape[d], stride(d))).collect();
    for (mut number, row) in to.chunks_mut(shape[inner] * size).enumerate() {
        let mut first = 0;
        for (len, stride) in &outer {
            (first, number) = (first + number % len * stride, number / len);
        }
        let records = from[first..].chunks(stride(inner));
        match size {
            4 => copy_each(records, row, 4),
            8 => copy_each(records, row, 8),
            _ => copy_each(records, row, size),
        }
    }
}

/// Inlined, so that a constant `size` makes each copy one move.
#[inline(always)]
fn copy_each<'a>(records: impl Iterator<Item = &'a [u8]>, row: &mut [u8], size: usize) {
    row.chunks_exact_mut(size)
        .zip(records)
        .for_each(|(to, from)| to.copy_from_slice(&from[..size]));
}

#[cfg(test)]
mod tests {
    #[test]
    fn dimensions_change_places() {
        let (from, mut to) = (Vec::from_iter(0..12), [0; 12]);
        super::transpose(&from, &[2, 3, 2], &[2, 0, 1], &mut to);
        assert_eq!(to, [0, 2, 4, 6, 8, 10, 1, 3, 5, 7, 9, 11]);
        super::transpose(&from, &[2, 3], &[1, 0], &mut to);
        assert_eq!(to, [0, 1, 6, 7, 2, 3, 8, 9, 4, 5, 10, 11]);
    }
}
