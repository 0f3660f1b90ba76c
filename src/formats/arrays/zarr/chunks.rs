//! Finding the chunks of an array: each in a file of its own, or many in a shard with an index.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::codecs::{Codecs, add_checksum, checked};
use crate::formats::arrays::RecordStore;
use crate::formats::{Buffer, Region, files};

/// In place of the offset and the length of a chunk that a shard does not have.
const ABSENT: [u64; 2] = [u64::MAX; 2];
const MOST_CHUNKS: usize = 1 << 26;

pub struct ChunkGrid {
    pub shape: Vec<usize>,
    pub chunk: Vec<usize>,
    pub shards: Option<Shards>,
    /// An unknown codec is an error only when the array is read, so that it can be left out.
    pub codecs: Result<Codecs, String>,
    /// One stored record.
    pub fill: Vec<u8>,
    /// The name of a file is this, and then its place in the grid.
    pub prefix: Option<&'static str>,
    pub separator: char,
}

pub struct Shards {
    pub shape: Vec<usize>,
    pub has_checksum: bool,
    pub is_index_first: bool,
}

pub struct Chunks {
    /// Within the store.
    folder: String,
    grid: ChunkGrid,
    /// The files that exist. Zarr writes none for a chunk that holds only the fill value.
    keys: HashSet<String>,
}

thread_local! {
    /// For a chunk's stored bytes, and for its records.
    static BUFFERS: RefCell<[Buffer; 2]> = RefCell::default();
}

impl ChunkGrid {
    /// The shape of what one file holds.
    fn file(&self) -> &[usize] {
        self.shards.as_ref().map_or(&self.chunk, |shards| &shards.shape)
    }

    fn key(&self, start: &[usize]) -> String {
        let place = start.iter().zip(self.file()).map(|(start, len)| (start / len).to_string());
        let parts: Vec<_> = self.prefix.map(str::to_owned).into_iter().chain(place).collect();
        if parts.is_empty() { "0".into() } else { parts.join(&self.separator.to_string()) }
    }

    fn has_key(&self, key: &str) -> bool {
        let place = key.split(self.separator).skip(self.prefix.iter().len()).zip(self.file());
        let start = place.map(|(number, len)| number.parse::<usize>().ok()?.checked_mul(*len));
        start.collect::<Option<Vec<_>>>().is_some_and(|start| {
            start.len() == self.shape.len()
                && start.iter().zip(&self.shape).all(|(start, len)| start < len)
                && self.key(&start) == key
        })
    }

    fn codecs(&self) -> Result<&Codecs> {
        self.codecs.as_ref().map_err(|error| anyhow!("{error}"))
    }

    /// The position of the chunk `tile` among those of its file.
    fn number(&self, tile: &Region) -> usize {
        let sides = tile.start.iter().zip(self.file().iter().zip(&self.chunk));
        sides.fold(0, |number, (start, (file, chunk))| {
            number * (file / chunk) + start % file / chunk
        })
    }

    fn chunks_in_a_file(&self) -> usize {
        self.file().iter().zip(&self.chunk).map(|(file, chunk)| file / chunk).product()
    }

    /// The bytes of each chunk of a file.
    fn index(&self, file: &File) -> Result<Vec<Option<Range<u64>>>> {
        let len = file.metadata()?.len();
        let Some(shards) = &self.shards else { return Ok(vec![Some(0..len)]) };
        let size = 16 * self.chunks_in_a_file() + 4 * usize::from(shards.has_checksum);
        let last = len.checked_sub(size as u64).context("no room for its index")?;
        let mut bytes = vec![0; size];
        file.read_exact_at(&mut bytes, if shards.is_index_first { 0 } else { last })?;
        let entries = if shards.has_checksum { checked(&bytes)? } else { &bytes };
        let place = |entry: &[u8]| match bytemuck::pod_read_unaligned(entry) {
            ABSENT => Ok(None),
            [start, size] if start.saturating_add(size) <= len => Ok(Some(start..start + size)),
            _ => bail!("its index points past its end"),
        };
        entries.chunks(16).map(place).collect()
    }

    /// The content of a file with these encoded chunks.
    fn joined(&self, chunks: Vec<Option<Vec<u8>>>) -> Vec<u8> {
        let Some(shards) = &self.shards else {
            return chunks.into_iter().flatten().flatten().collect();
        };
        let size = 16 * chunks.len() + 4 * usize::from(shards.has_checksum);
        let first = if shards.is_index_first { size } else { 0 };
        let (mut index, mut data) = (Vec::new(), Vec::new());
        for chunk in chunks {
            let entry =
                chunk.as_ref().map(|chunk| [first + data.len(), chunk.len()].map(|n| n as u64));
            index.extend(entry.unwrap_or(ABSENT).map(u64::to_le_bytes).concat());
            data.extend(chunk.unwrap_or_default());
        }
        if shards.has_checksum {
            add_checksum(&mut index);
        }
        if shards.is_index_first { [index, data] } else { [data, index] }.concat()
    }
}

impl Chunks {
    pub fn new(folder: &str, grid: ChunkGrid, keys: HashSet<String>) -> Result<Self> {
        if let Some(stray) = keys.iter().filter(|key| !grid.has_key(key)).min() {
            bail!("the file {stray} is none of its chunks; remove it, or write the array anew");
        }
        let across = grid.shape.iter().zip(&grid.chunk).map(|(len, chunk)| len.div_ceil(*chunk));
        ensure!(
            across.product::<usize>().max(grid.chunks_in_a_file()) <= MOST_CHUNKS,
            "it has more chunks than the limit of {MOST_CHUNKS}; write larger ones"
        );
        Ok(Self { folder: folder.to_owned(), grid, keys })
    }

    /// Fills the `part` of `region` that lies in one file, or would.
    fn read_file(
        &self,
        file: Option<File>,
        part: &Region,
        region: &Region,
        bytes: &mut [u8],
    ) -> Result<()> {
        let (grid, size) = (&self.grid, self.grid.fill.len());
        let index = file.as_ref().map(|file| grid.index(file)).transpose()?;
        for tile in part.tiles(&grid.chunk) {
            let part = tile.intersection(part);
            let place = index.as_ref().and_then(|index| index[grid.number(&tile)].clone());
            let Some((file, place)) = file.as_ref().zip(place) else {
                part.runs(region, region, |_, at, len| {
                    let records = bytes[at * size..][..len * size].chunks_exact_mut(size);
                    records.for_each(|record| record.copy_from_slice(&grid.fill));
                });
                continue;
            };
            BUFFERS.with_borrow_mut(|[stored, records]| {
                let stored = stored.bytes((place.end - place.start) as usize);
                file.read_exact_at(stored, place.start)?;
                if tile == *region {
                    return grid.codecs()?.decode(stored, &grid.chunk, bytes);
                }
                let records = records.bytes(tile.cells() * size);
                grid.codecs()?.decode(stored, &grid.chunk, records)?;
                part.copy(size, (&tile, records), (region, bytes));
                Ok(())
            })?;
        }
        Ok(())
    }

    fn read_with(
        &self,
        root: &Path,
        exists: impl Fn(&str) -> bool,
        region: &Region,
        bytes: &mut [u8],
    ) -> Result<()> {
        self.grid.codecs()?;
        for tile in region.tiles(self.grid.file()) {
            let key = self.grid.key(&tile.start);
            let name = format!("{}{key}", self.folder);
            let file = exists(&key).then(|| File::open(root.join(&name))).transpose();
            let file = file.with_context(|| format!("cannot open {name}"))?;
            self.read_file(file, &tile.intersection(region), region, bytes).map_err(|error| {
                let pointer = files::refuse_lfs_pointer(&root.join(&name)).err();
                pointer.unwrap_or_else(|| {
                    anyhow!("{name} is cut short or corrupt ({error}); write it again")
                })
            })?;
        }
        Ok(())
    }
}

impl RecordStore for Chunks {
    fn unit(&self) -> Option<Vec<usize>> {
        Some(self.grid.chunk.clone())
    }

    fn read(&self, root: &Path, region: &Region, bytes: &mut [u8]) -> Result<()> {
        self.read_with(root, |key| self.keys.contains(key), region, bytes)
    }

    fn write_unit(&self) -> Option<Vec<usize>> {
        Some(self.grid.file().to_vec())
    }

    fn update(&self, root: &Path, region: &Region, edit: &dyn Fn(&mut [u8])) -> Result<()> {
        let (grid, folder) = (&self.grid, root.join(&self.folder));
        let mut old = vec![0; region.cells() * grid.fill.len()];
        // Another member of the same records may have added files.
        self.read_with(root, |key| folder.join(key).exists(), region, &mut old)?;
        let mut new = old.clone();
        edit(&mut new);
        for file in region.tiles(grid.file()) {
            let (mut chunks, mut has_changed) = (vec![None; grid.chunks_in_a_file()], false);
            for tile in file.intersection(region).tiles(&grid.chunk) {
                let unwritten = grid.fill.repeat(tile.cells());
                let [old, new] = [&old, &new].map(|all| {
                    let mut records = unwritten.clone();
                    tile.intersection(region).copy(
                        grid.fill.len(),
                        (region, all),
                        (&tile, &mut records),
                    );
                    records
                });
                has_changed |= new != old;
                if new != unwritten || grid.shards.is_none() {
                    chunks[grid.number(&tile)] = Some(grid.codecs()?.encode(&new, &grid.chunk)?);
                }
            }
            if has_changed {
                files::write(&folder.join(grid.key(&file.start)), grid.joined(chunks))?;
            }
        }
        Ok(())
    }
}
