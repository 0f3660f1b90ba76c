//! Tiles, such as `T.0000000010.001.002.data`, read as the one file `T.0000000010.data`.
//!
//! They are joined only if they fill the domain and agree in all else. Any others stay files of
//! their own, so a run that has lost a tile is unlike its reference.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::{Meta, pair};
use crate::formats::Region;
use crate::formats::arrays::RecordStore;
use crate::formats::arrays::flat::Flat;

pub(super) struct Tile {
    pub files: [PathBuf; 2],
    /// Its cells in the domain.
    place: Region,
}

/// The file that MITgcm would write in place of the tiles, if `data` is named like one of them.
pub fn whole_of(data: &Path) -> Option<PathBuf> {
    let mut parts = data.file_name()?.to_str()?.strip_suffix(".data")?.rsplitn(3, '.');
    let is_index = |part: &str| part.len() == 3 && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_tile = is_index(parts.next()?) && is_index(parts.next()?);
    Some(data.with_file_name(format!("{}.data", parts.next().filter(|_| is_tile)?)))
}

/// The `.data` and the `.meta` file of each tile of `whole`.
pub fn tile_files(whole: &Path) -> Option<Vec<PathBuf>> {
    Some(tiles(whole)?.into_iter().flat_map(|tile| tile.files).collect())
}

/// The tiles that make up `whole`, which is no file itself.
pub(super) fn tiles(whole: &Path) -> Option<Vec<Tile>> {
    whole.extension().filter(|end| *end == "data" && !whole.exists() && pair(whole).is_none())?;
    let at = |x: usize, y: usize| pair(&whole.with_extension(format!("{x:03}.{y:03}.data")));
    let columns = (1..).map(|x| Vec::from_iter((1..).map_while(|y| at(x, y))));
    let (mut tiles, mut shared) = (Vec::new(), None);
    for files in columns.take_while(|column| !column.is_empty()).flatten() {
        let mut meta = Meta::read(&files[1]).ok()?;
        let (domain, place) = meta.place().ok()?;
        let own = (domain, place.count.clone(), meta);
        match &shared {
            Some(first) if *first != own => return None,
            _ => shared = Some(own),
        }
        tiles.push(Tile { files, place });
    }
    fill(&tiles, &shared?.0).then_some(tiles)
}

/// Whether tiles of one size hold each cell of the domain once.
fn fill(tiles: &[Tile], domain: &[usize]) -> bool {
    let size = &tiles[0].place.count;
    let is_multiple = |cells: &[usize]| cells.iter().zip(size).all(|(own, len)| own % len == 0);
    let starts: HashSet<_> = tiles.iter().map(|tile| &tile.place.start).collect();
    let needed =
        domain.iter().zip(size).try_fold(1, |count, (all, len)| (all / len).checked_mul(count));
    is_multiple(domain)
        && starts.iter().all(|start| is_multiple(start))
        && starts.len() == tiles.len()
        && needed == Some(tiles.len())
}

/// One variable's records in all tiles, with the place of each part.
pub(super) struct Tiled(Vec<(Region, Flat)>);

impl Tiled {
    /// `records` are those of the first tile. All have them at the same offset.
    pub fn new(tiles: &[Tile], records: &Flat) -> Self {
        let part = |Tile { files: [data, _], place }: &Tile| {
            let mut start = vec![0; records.shape.len() - place.start.len()];
            start.extend(&place.start);
            let file = data.file_name().map(|name| name.to_string_lossy().into_owned());
            let shape = records.shape.clone();
            (Region { start, count: shape.clone() }, Flat { file, shape, ..*records })
        };
        Self(tiles.iter().map(part).collect())
    }
}

impl RecordStore for Tiled {
    fn read(&self, path: &Path, region: &Region, bytes: &mut [u8]) -> Result<()> {
        let mut stored = Vec::new();
        for (place, records) in &self.0 {
            let part = region.intersection(place);
            if part.cells() > 0 {
                let start = part.start.iter().zip(&place.start).map(|(own, first)| own - first);
                let within = Region { start: start.collect(), count: part.count.clone() };
                stored.resize(part.cells() * records.record_size, 0);
                records.read(path, &within, &mut stored)?;
                part.copy(records.record_size, (&part, &stored), (region, bytes));
            }
        }
        Ok(())
    }

    fn update(&self, _: &Path, _: &Region, _: &dyn Fn(&mut [u8])) -> Result<()> {
        bail!("it is stored in tiles; name the file of each tile")
    }
}
