//! The fast path: values straight from their byte offsets, on any thread.

use std::cell::RefCell;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};

use super::attributes::{fill, fill_bytes};
use super::btree::{self, BAD_INDEX, Chunk};
use super::filters::{Decoded, Decoder, Filter, swap_bytes};
use super::library::Library;
use super::read_ahead::{ReadAhead, TINY};
use crate::formats::{Dataset, Placement, Reader, Region, Source, Variable, hdf5};

/// Below this, reading bytes that are not needed is cheaper than a second system call.
const SMALL_READ: usize = 1 << 16;

/// A variable without a layout is read by a library.
pub type Header = Vec<(Variable, Option<Layout>)>;

pub fn cut_short(actual: u64, promised: u64) -> anyhow::Error {
    anyhow!(
        "it is cut short: {actual} bytes, where its header promises {promised}. \
         Wait for the run or the copy to finish, or write the file again"
    )
}

/// Where a variable's values lie. A contiguous variable is one chunk, and a classic record
/// variable has a chunk per record.
pub struct Layout {
    /// What was written of the variable's shape.
    pub extent: Vec<usize>,
    pub chunk: Vec<usize>,
    pub index: Index,
    /// In the order in which they were applied.
    pub filters: Vec<Filter>,
    pub big_endian: bool,
    /// The value, in the host's byte order, of cells within the extent that have no chunk.
    pub unwritten: Vec<u8>,
}

pub enum Index {
    Empty,
    Regular {
        first: u64,
        stride: u64,
    },
    /// The address of a version 1 B-tree.
    Tree(u64),
}

impl Layout {
    fn chunk_bytes(&self) -> usize {
        self.chunk.iter().product::<usize>() * self.unwritten.len()
    }

    /// The row-major number of the chunk that starts at `start`.
    fn number(&self, start: impl Iterator<Item = usize>) -> usize {
        let grid = start.zip(self.chunk.iter().zip(&self.extent));
        grid.fold(0, |number, (start, (chunk, extent))| {
            number * extent.div_ceil(*chunk) + start / chunk
        })
    }

    /// The chunks of a B-tree, sorted by number.
    fn list_chunks(&self, file: &File, len: u64, root: u64) -> Result<Vec<(usize, Chunk)>> {
        let sides = self.chunk.iter().copied().chain([self.unwritten.len()]);
        let sides: Vec<_> = sides.map(|side| side as u64).collect();
        let mut chunks = Vec::new();
        btree::each_chunk(file, root, &sides, &mut |start, chunk| {
            let start = start.iter().map(|&at| at as usize);
            ensure!(start.clone().zip(&self.extent).all(|(at, extent)| at < *extent), BAD_INDEX);
            ensure!(chunk.address.saturating_add(chunk.len.into()) <= len, BAD_INDEX);
            ensure!(
                !self.filters.is_empty() || chunk.len as usize == self.chunk_bytes(),
                BAD_INDEX
            );
            chunks.push((self.number(start), chunk));
            Ok(())
        })?;
        Ok(chunks)
    }
}

const UNREADABLE: &str = "it is cut short or unreadable";

pub struct Direct {
    pub layouts: Vec<Option<Layout>>,
    /// Set if the HDF5 library listed the file. It then reads the variables without a layout.
    pub contents: Option<hdf5::Contents>,
}

impl Source for Direct {
    fn open<'a>(&'a self, dataset: &'a Dataset) -> Result<Box<dyn Reader + 'a>> {
        let file = File::open(&dataset.path)?;
        let len = file.metadata()?.len();
        let chunks = self.layouts.iter().map(|_| OnceLock::new()).collect();
        Ok(Box::new(Open {
            dataset,
            layouts: &self.layouts,
            file,
            len,
            contents: self.contents.as_ref(),
            hdf5: OnceLock::new(),
            chunks,
            library: OnceLock::new(),
        }))
    }
}

/// Done once, by whichever thread needs it first.
type Shared<T> = OnceLock<Result<T, String>>;

fn shared<T>(cell: &Shared<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get_or_init(|| make().map_err(|error| format!("{error:#}")))
        .as_ref()
        .map_err(|message| anyhow!("{message}"))
}

struct Open<'a> {
    dataset: &'a Dataset,
    layouts: &'a [Option<Layout>],
    file: File,
    len: u64,
    contents: Option<&'a hdf5::Contents>,
    hdf5: Shared<hdf5::File>,
    chunks: Vec<Shared<Vec<(usize, Chunk)>>>,
    library: Shared<Library>,
}

thread_local! {
    static DECODER: RefCell<Decoder> = RefCell::default();
}

impl Reader for Open<'_> {
    fn unit(&self, variable: usize) -> Option<Vec<usize>> {
        match &self.layouts[variable] {
            Some(layout) => {
                let whole = !layout.filters.is_empty() || layout.chunk_bytes() <= SMALL_READ;
                whole.then(|| layout.chunk.clone())
            }
            None => match self.contents {
                Some(contents) => contents.unit(variable, &self.dataset.variables[variable]),
                None => self.library().ok()?.chunk(&self.dataset.variables[variable]),
            },
        }
    }

    fn read(&self, variable: usize, region: &Region, bytes: &mut [u8]) -> Result<()> {
        let described = &self.dataset.variables[variable];
        let Some(layout) = &self.layouts[variable] else {
            return self.read_slowly(variable, region, bytes);
        };
        let size = layout.unwritten.len();
        // Fills are put in the file's byte order, since everything is swapped at the end.
        let stored = |mut value: Vec<u8>| {
            if layout.big_endian {
                value.reverse();
            }
            value
        };
        let written = region.intersection(&Region::whole(&layout.extent));
        if written != *region {
            fill(bytes, &stored(fill_bytes(described)));
        }
        let mut ahead = ReadAhead::new(&self.file, self.len);
        let chunk_bytes = layout.chunk_bytes();
        for tile in written.tiles(&layout.chunk) {
            let cut = (!written.contains(&tile)).then(|| tile.intersection(&written));
            let part = cut.as_ref().unwrap_or(&tile);
            match self.locate(variable, layout, &tile)? {
                None => {
                    let value = stored(layout.unwritten.clone());
                    part.runs(region, region, |_, at, len| {
                        fill(&mut bytes[at * size..][..len * size], &value)
                    });
                }
                Some(chunk) if !layout.filters.is_empty() => {
                    self.read_filtered(layout, chunk, &mut ahead, |decoded| {
                        part.runs(&tile, region, |from, to, len| {
                            decoded.copy(from, &mut bytes[to * size..][..len * size])
                        });
                    })
                    .with_context(|| format!("the chunk at {:?}", tile.start))?;
                }
                Some(chunk) if chunk_bytes <= TINY => {
                    let stored = ahead.bytes(chunk.address, chunk_bytes).context(UNREADABLE)?;
                    part.copy(size, (&tile, stored), (region, bytes));
                }
                Some(chunk) => self.read_plain(chunk.address, size, &tile, part, region, bytes)?,
            }
        }
        if layout.big_endian {
            swap_bytes(bytes, size);
        }
        Ok(())
    }

    fn placement(&self, variable: usize) -> Result<Option<Placement>> {
        let plain = self.layouts[variable].as_ref().filter(|layout| layout.filters.is_empty());
        let Some(layout) = plain else { return Ok(None) };
        let mut addresses = Vec::new();
        for tile in Region::whole(&layout.extent).tiles(&layout.chunk) {
            let Some(chunk) = self.locate(variable, layout, &tile)? else { return Ok(None) };
            addresses.push(chunk.address);
        }
        let (extent, chunk) = (layout.extent.clone(), layout.chunk.clone());
        Ok(Some(Placement { extent, chunk, addresses, big_endian: layout.big_endian }))
    }
}

impl Open<'_> {
    fn library(&self) -> Result<&Library> {
        shared(&self.library, || Library::open(&self.dataset.path))
    }

    fn read_slowly(&self, variable: usize, region: &Region, bytes: &mut [u8]) -> Result<()> {
        let described = &self.dataset.variables[variable];
        let Some(contents) = self.contents else {
            return self.library()?.read(described, region, bytes);
        };
        // As in libnetcdf, a compound that was never written holds zeros.
        fill(bytes, &if contents.is_member(variable) { vec![0] } else { fill_bytes(described) });
        let file = shared(&self.hdf5, || hdf5::File::open(&self.dataset.path))?;
        file.read((contents, variable), described, region, bytes)
    }

    fn locate(&self, variable: usize, layout: &Layout, tile: &Region) -> Result<Option<Chunk>> {
        let number = layout.number(tile.start.iter().copied());
        Ok(match layout.index {
            Index::Empty => None,
            Index::Regular { first, stride } => {
                Some(Chunk { address: first + number as u64 * stride, len: 0, skipped: 0 })
            }
            Index::Tree(root) => {
                let chunks = shared(&self.chunks[variable], || {
                    layout.list_chunks(&self.file, self.len, root)
                })?;
                chunks
                    .binary_search_by_key(&number, |entry| entry.0)
                    .ok()
                    .map(|found| chunks[found].1)
            }
        })
    }

    fn read_at(&self, bytes: &mut [u8], address: u64) -> Result<()> {
        self.file.read_exact_at(bytes, address).context(UNREADABLE)
    }

    fn read_plain(
        &self,
        address: u64,
        size: usize,
        tile: &Region,
        part: &Region,
        region: &Region,
        bytes: &mut [u8],
    ) -> Result<()> {
        let last: Vec<_> = (0..part.start.len()).map(|d| part.end(d) - 1).collect();
        let span = |within: &Region| within.offset_of(&last) + 1 - within.offset_of(&part.start);
        let (first, cells) = (tile.offset_of(&part.start), part.cells());
        let place = |cell: usize| address.saturating_add((cell * size) as u64);
        let one_run = span(tile) == cells && span(region) == cells;
        if !one_run && span(tile) * size <= (4 * cells * size).max(SMALL_READ) {
            return DECODER.with_borrow_mut(|decoder| {
                let spanned = decoder.input(span(tile) * size);
                self.read_at(spanned, place(first))?;
                part.runs(tile, region, |from, to, len| {
                    bytes[to * size..][..len * size]
                        .copy_from_slice(&spanned[(from - first) * size..][..len * size]);
                });
                Ok(())
            });
        }
        if one_run {
            return self.read_at(
                &mut bytes[region.offset_of(&part.start) * size..][..cells * size],
                place(first),
            );
        }
        let mut result = Ok(());
        part.runs(tile, region, |from, to, len| {
            if result.is_ok() {
                result = self.read_at(&mut bytes[to * size..][..len * size], place(from));
            }
        });
        result
    }

    fn read_filtered(
        &self,
        layout: &Layout,
        chunk: Chunk,
        ahead: &mut ReadAhead,
        take: impl FnOnce(&Decoded),
    ) -> Result<()> {
        let applied =
            layout.filters.iter().zip(0..32).filter(|(_, bit)| chunk.skipped >> bit & 1 == 0);
        let filters: Vec<_> = applied.map(|(filter, _)| *filter).collect();
        let len = chunk.len as usize;
        DECODER.with_borrow_mut(|decoder| {
            if len <= TINY {
                decoder
                    .input(len)
                    .copy_from_slice(ahead.bytes(chunk.address, len).context(UNREADABLE)?);
            } else {
                self.read_at(decoder.input(len), chunk.address)?;
            }
            let decoded =
                decoder.decode(&filters, len, layout.chunk_bytes(), layout.unwritten.len());
            take(
                &decoded
                    .map_err(|error| anyhow!("it is corrupt ({error}); write the file again"))?,
            );
            Ok(())
        })
    }
}
