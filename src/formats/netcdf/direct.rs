//! The fast path: values straight from their byte offsets, on any thread.

use std::cell::RefCell;
use std::fs::File;
use std::ops::Range;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};

use super::attributes::{fill, fill_bytes};
use super::btree::{self, BAD_INDEX, Chunk};
use super::filters::{Decoded, Decoder, Filter, swap_bytes};
use super::input::{Held, Input, Kept, ReadAhead, TINY};
use super::library::Library;
use crate::formats::{Dataset, Placement, Reader, Region, Source, Variable, hdf5};

/// Below this, reading bytes that are not needed is cheaper than a second system call.
const SMALL_READ: usize = 1 << 16;
/// Records up to this size are read together with their neighbours.
const SMALL_RECORD: usize = 1 << 14;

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

    /// Puts a value into the file's byte order, since all that is read is swapped at the end.
    fn as_stored(&self, mut value: Vec<u8>) -> Vec<u8> {
        if self.big_endian {
            value.reverse();
        }
        value
    }

    /// Whether each index of the first dimension has a chunk of its own.
    fn has_records(&self) -> bool {
        self.chunk.first() == Some(&1) && self.chunk[1..] == self.extent[1..]
    }

    /// Whether one record of all variables is too small to be worth a call of its own.
    fn has_tiny_records(&self) -> bool {
        matches!(self.index, Index::Regular { stride, .. } if (1..=2 * TINY as u64).contains(&stride))
            && self.has_records()
            && self.extent[0] > 1
    }

    /// The row-major number of the chunk that starts at `start`.
    fn number(&self, start: impl Iterator<Item = usize>) -> usize {
        let grid = start.zip(self.chunk.iter().zip(&self.extent));
        grid.fold(0, |number, (start, (chunk, extent))| {
            number * extent.div_ceil(*chunk) + start / chunk
        })
    }

    /// The chunks of a B-tree, sorted by number.
    fn list_chunks(&self, input: Input, root: u64) -> Result<Vec<(usize, Chunk)>> {
        let sides = self.chunk.iter().copied().chain([self.unwritten.len()]);
        let sides: Vec<_> = sides.map(|side| side as u64).collect();
        let mut chunks = Vec::new();
        btree::each_chunk(input, root, &sides, &mut |start, chunk| {
            let start = start.iter().map(|&at| at as usize);
            ensure!(start.clone().zip(&self.extent).all(|(at, extent)| at < *extent), BAD_INDEX);
            ensure!(chunk.address.saturating_add(chunk.len.into()) <= input.len, BAD_INDEX);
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
    /// Reading the times of tiny records takes a pass over the file, which then serves the values too.
    pub kept: OnceLock<Kept>,
}

impl Source for Direct {
    fn open<'a>(&'a self, dataset: &'a Dataset) -> Result<Box<dyn Reader + 'a>> {
        let file = File::open(&dataset.path)?;
        let len = file.metadata()?.len();
        let chunks = self.layouts.iter().map(|_| OnceLock::new()).collect();
        let whole = Vec::from_iter((len <= SMALL_READ as u64).then_some(0..len));
        let has_tiny_records = self.layouts.iter().flatten().any(Layout::has_tiny_records);
        if has_tiny_records && whole.is_empty() && self.kept.get().is_none() {
            let _ = Kept::read(&file, len).map(|kept| self.kept.set(kept));
        }
        Ok(Box::new(Open {
            kept: self.kept.get(),
            held: Held::read(&file, whole).context(UNREADABLE)?,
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
    /// All of a small file.
    held: Held,
    kept: Option<&'a Kept>,
    contents: Option<&'a hdf5::Contents>,
    hdf5: Shared<hdf5::OpenFile>,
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
        self.read_from(self.input(), variable, region, bytes)
    }

    fn small_record(&self, variable: usize) -> Option<usize> {
        let layout = self.layouts[variable].as_ref().filter(|_| self.len > SMALL_READ as u64)?;
        if !layout.has_records() || layout.chunk_bytes() > SMALL_RECORD {
            return None;
        }
        // This also reads the index, while the caller has each variable on a thread of its own.
        let place = |record| self.place_of_record(variable, layout, record).ok().flatten();
        let adjoins_next = |record| {
            place(record).zip(place(record + 1)).is_some_and(|(own, next)| own.end == next.start)
        };
        // Records that follow each other are cheap to read alone.
        (![0, layout.extent[0] / 2].into_iter().any(adjoins_next)).then(|| layout.chunk_bytes())
    }

    fn holding(&self, variables: &[usize], records: Range<usize>) -> Option<Box<dyn Reader + '_>> {
        if self.kept.is_some() {
            return None;
        }
        let mut pieces = Vec::<Range<u64>>::new();
        for record in records {
            for &variable in variables {
                let layout = self.layouts[variable].as_ref()?;
                let Some(place) = self.place_of_record(variable, layout, record).ok()? else {
                    continue;
                };
                match pieces.last_mut().filter(|last| last.end == place.start) {
                    Some(last) => last.end = place.end,
                    None => pieces.push(place),
                }
            }
        }
        Some(Box::new(BatchReader { open: self, held: Held::read(&self.file, pieces).ok()? }))
    }

    fn placement(&self, variable: usize) -> Result<Option<Placement>> {
        let plain = self.layouts[variable].as_ref().filter(|layout| layout.filters.is_empty());
        let Some(layout) = plain else { return Ok(None) };
        let mut addresses = Vec::new();
        for tile in Region::whole(&layout.extent).tiles(&layout.chunk) {
            let number = layout.number(tile.start.iter().copied());
            let Some(chunk) = self.locate(variable, layout, number)? else { return Ok(None) };
            addresses.push(chunk.address);
        }
        let (extent, chunk) = (layout.extent.clone(), layout.chunk.clone());
        Ok(Some(Placement { extent, chunk, addresses, big_endian: layout.big_endian }))
    }
}

/// An open file, with some of its records in memory.
struct BatchReader<'a> {
    open: &'a Open<'a>,
    held: Held,
}

impl Reader for BatchReader<'_> {
    fn unit(&self, variable: usize) -> Option<Vec<usize>> {
        self.open.unit(variable)
    }

    fn read(&self, variable: usize, region: &Region, bytes: &mut [u8]) -> Result<()> {
        self.open.read_from(
            Input { held: &self.held, ..self.open.input() },
            variable,
            region,
            bytes,
        )
    }
}

impl Open<'_> {
    fn input(&self) -> Input<'_> {
        Input {
            file: &self.file,
            len: self.len,
            held: self.kept.map_or(&self.held, |kept| &kept.0),
        }
    }

    fn read_from(
        &self,
        input: Input,
        variable: usize,
        region: &Region,
        bytes: &mut [u8],
    ) -> Result<()> {
        let Some(layout) = &self.layouts[variable] else {
            return self.read_slowly(variable, region, bytes);
        };
        let are_whole_records = layout.has_records()
            && layout.filters.is_empty()
            && layout.chunk_bytes() <= SMALL_RECORD
            && region.count[1..] == layout.extent[1..]
            && region.start[1..].iter().all(|&start| start == 0)
            && region.end(0) <= layout.extent[0];
        match are_whole_records && !bytes.is_empty() {
            true => self.read_records(input, variable, layout, region.start[0], bytes)?,
            false => self.read_chunks(input, variable, layout, region, bytes)?,
        }
        if layout.big_endian {
            swap_bytes(bytes, layout.unwritten.len());
        }
        Ok(())
    }

    /// As [`Self::read_chunks`], without the work of cutting each chunk to a region.
    fn read_records(
        &self,
        input: Input,
        variable: usize,
        layout: &Layout,
        first: usize,
        bytes: &mut [u8],
    ) -> Result<()> {
        let (mut read_ahead, len) = (ReadAhead::new(input), layout.chunk_bytes());
        for (number, record) in (first..).zip(bytes.chunks_exact_mut(len)) {
            match self.locate(variable, layout, number)? {
                None => fill(record, &layout.as_stored(layout.unwritten.clone())),
                Some(chunk) if len <= TINY => record
                    .copy_from_slice(read_ahead.bytes(chunk.address, len).context(UNREADABLE)?),
                Some(chunk) => input.read_at(record, chunk.address).context(UNREADABLE)?,
            }
        }
        Ok(())
    }

    /// Leaves the values in the file's byte order.
    fn read_chunks(
        &self,
        input: Input,
        variable: usize,
        layout: &Layout,
        region: &Region,
        bytes: &mut [u8],
    ) -> Result<()> {
        let size = layout.unwritten.len();
        let written = region.intersection(&Region::whole(&layout.extent));
        if written != *region {
            fill(bytes, &layout.as_stored(fill_bytes(&self.dataset.variables[variable])));
        }
        let mut read_ahead = ReadAhead::new(input);
        let chunk_bytes = layout.chunk_bytes();
        for tile in written.tiles(&layout.chunk) {
            let cut = (!written.contains(&tile)).then(|| tile.intersection(&written));
            let part = cut.as_ref().unwrap_or(&tile);
            match self.locate(variable, layout, layout.number(tile.start.iter().copied()))? {
                None => {
                    let value = layout.as_stored(layout.unwritten.clone());
                    part.runs(region, region, |_, at, len| {
                        fill(&mut bytes[at * size..][..len * size], &value)
                    });
                }
                Some(chunk) if !layout.filters.is_empty() => {
                    read_filtered(layout, chunk, &mut read_ahead, |decoded| {
                        part.runs(&tile, region, |from, to, len| {
                            decoded.copy(from, &mut bytes[to * size..][..len * size])
                        });
                    })
                    .with_context(|| format!("the chunk at {:?}", tile.start))?;
                }
                Some(chunk) if chunk_bytes <= TINY => {
                    let stored =
                        read_ahead.bytes(chunk.address, chunk_bytes).context(UNREADABLE)?;
                    part.copy(size, (&tile, stored), (region, bytes));
                }
                Some(chunk) => read_plain(input, chunk.address, size, &tile, part, region, bytes)
                    .context(UNREADABLE)?,
            }
        }
        Ok(())
    }

    /// The bytes of a small record, if it was written. A damaged index may give any length.
    fn place_of_record(
        &self,
        variable: usize,
        layout: &Layout,
        record: usize,
    ) -> Result<Option<Range<u64>>> {
        let chunk = self.locate(variable, layout, record)?.filter(|_| record < layout.extent[0]);
        Ok(chunk.and_then(|chunk| {
            let len = if chunk.len > 0 { chunk.len as usize } else { layout.chunk_bytes() };
            Some(
                chunk.address
                    ..chunk.address.checked_add(len as u64).filter(|_| len <= SMALL_READ)?,
            )
        }))
    }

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
        let file = shared(&self.hdf5, || hdf5::OpenFile::open(&self.dataset.path))?;
        file.read((contents, variable), described, region, bytes)
    }

    fn locate(&self, variable: usize, layout: &Layout, number: usize) -> Result<Option<Chunk>> {
        Ok(match layout.index {
            Index::Empty => None,
            Index::Regular { first, stride } => {
                Some(Chunk { address: first + number as u64 * stride, len: 0, skipped: 0 })
            }
            Index::Tree(root) => {
                let chunks =
                    shared(&self.chunks[variable], || layout.list_chunks(self.input(), root))?;
                // If no chunk is absent, each lies at its own number.
                let in_place = chunks.get(number).filter(|entry| entry.0 == number);
                let search =
                    || chunks.get(chunks.binary_search_by_key(&number, |entry| entry.0).ok()?);
                in_place.or_else(search).map(|entry| entry.1)
            }
        })
    }
}

fn read_plain(
    input: Input,
    address: u64,
    size: usize,
    tile: &Region,
    part: &Region,
    region: &Region,
    bytes: &mut [u8],
) -> std::io::Result<()> {
    let last: Vec<_> = (0..part.start.len()).map(|d| part.end(d) - 1).collect();
    let span = |within: &Region| within.offset_of(&last) + 1 - within.offset_of(&part.start);
    let (first, cells) = (tile.offset_of(&part.start), part.cells());
    let place = |cell: usize| address.saturating_add((cell * size) as u64);
    let one_run = span(tile) == cells && span(region) == cells;
    if !one_run && span(tile) * size <= (4 * cells * size).max(SMALL_READ) {
        return DECODER.with_borrow_mut(|decoder| {
            let spanned = decoder.input(span(tile) * size);
            input.read_at(spanned, place(first))?;
            part.runs(tile, region, |from, to, len| {
                bytes[to * size..][..len * size]
                    .copy_from_slice(&spanned[(from - first) * size..][..len * size]);
            });
            Ok(())
        });
    }
    if one_run {
        return input.read_at(
            &mut bytes[region.offset_of(&part.start) * size..][..cells * size],
            place(first),
        );
    }
    let mut result = Ok(());
    part.runs(tile, region, |from, to, len| {
        if result.is_ok() {
            result = input.read_at(&mut bytes[to * size..][..len * size], place(from));
        }
    });
    result
}

fn read_filtered(
    layout: &Layout,
    chunk: Chunk,
    read_ahead: &mut ReadAhead,
    take: impl FnOnce(&Decoded),
) -> Result<()> {
    let applied = layout.filters.iter().zip(0..32).filter(|(_, bit)| chunk.skipped >> bit & 1 == 0);
    let filters: Vec<_> = applied.map(|(filter, _)| *filter).collect();
    let len = chunk.len as usize;
    DECODER.with_borrow_mut(|decoder| {
        if len <= TINY {
            decoder
                .input(len)
                .copy_from_slice(read_ahead.bytes(chunk.address, len).context(UNREADABLE)?);
        } else {
            read_ahead.input.read_at(decoder.input(len), chunk.address).context(UNREADABLE)?;
        }
        let decoded = decoder.decode(&filters, len, layout.chunk_bytes(), layout.unwritten.len());
        take(&decoded.map_err(|error| anyhow!("it is corrupt ({error}); write the file again"))?);
        Ok(())
    })
}
