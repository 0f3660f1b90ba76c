//! A copy of a file in which the bytes of some variables are replaced where they lie.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result};

use super::cells::{NewValues, SLAB_CELLS};
use crate::formats::netcdf::swap_bytes;
use crate::formats::{Placement, Region, files, grow};

/// A smaller chunk is copied with the bytes around it, and then overwritten.
const WORTH_SKIPPING: u64 = 1 << 16;

/// Writes to `draft`, a file that exists, the bytes of `input` with new values for the variables
/// that are `placed` in it, each given by its position.
pub(super) fn write(
    values: &NewValues,
    placed: &[(usize, Placement)],
    input: &Path,
    draft: &Path,
) -> Result<()> {
    let size = |position: usize| values.dataset.variables[position].scalar.size();
    let holes = placed.iter().flat_map(|(position, place)| large_chunks(place, size(*position)));
    let file = files::open_draft(draft)?;
    copy_around(&File::open(input)?, &file, holes.collect())?;
    for (position, placement) in placed {
        let mut unit = vec![1; placement.chunk.len()];
        grow(&mut unit, &placement.chunk, SLAB_CELLS);
        values.each_slab(*position, Some(&unit), |region, bytes| {
            put(&file, placement, size(*position), region, bytes)
        })?;
    }
    Ok(())
}

/// The bytes that need no copying. A chunk at the edge may have padding, which has to stay.
fn large_chunks(placement: &Placement, size: usize) -> Vec<Range<u64>> {
    let len = (placement.chunk.iter().product::<usize>() * size) as u64;
    if len < WORTH_SKIPPING {
        return Vec::new();
    }
    let stored = Region::whole(&placement.extent);
    let chunks = stored.tiles(&placement.chunk).zip(&placement.addresses);
    let whole = chunks.filter(|(tile, _)| stored.contains(tile));
    whole.map(|(_, &address)| address..address.saturating_add(len)).collect()
}

fn copy_around(mut from: &File, mut to: &File, mut holes: Vec<Range<u64>>) -> io::Result<()> {
    let len = from.metadata()?.len();
    // Writing into reserved space is quicker. Not every file system can reserve it.
    let _ = rustix::fs::fallocate(to, rustix::fs::FallocateFlags::empty(), 0, len);
    holes.sort_by_key(|hole| hole.start);
    holes.push(len..len);
    let mut done = 0;
    for hole in holes {
        from.seek(SeekFrom::Start(done))?;
        to.seek(SeekFrom::Start(done))?;
        io::copy(&mut from.take(hole.start.saturating_sub(done)), &mut to)?;
        done = done.max(hole.end);
    }
    to.set_len(len)
}

fn put(
    file: &File,
    placement: &Placement,
    size: usize,
    region: &Region,
    bytes: &mut [u8],
) -> Result<()> {
    let Placement { extent, chunk, addresses, big_endian } = placement;
    if *big_endian {
        swap_bytes(bytes, size);
    }
    let stored = region.intersection(&Region::whole(extent));
    for tile in stored.tiles(chunk) {
        let number = (0..chunk.len())
            .fold(0, |number, d| number * extent[d].div_ceil(chunk[d]) + tile.start[d] / chunk[d]);
        let address = addresses.get(number).context("a chunk has no place in the file")?;
        let mut result = Ok(());
        tile.intersection(&stored).runs(region, &tile, |from, to, len| {
            if result.is_ok() {
                let run = &bytes[from * size..][..len * size];
                result = file.write_all_at(run, address + (to * size) as u64);
            }
        });
        result?;
    }
    Ok(())
}
