//! Files that make one dataset together, and so one entry of the inventory.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::inventory::{Class, FileEntry, Inventory};
use super::listing::Listed;
use crate::formats::arrays::{mitgcm, serialbox::Archive};

/// Puts one entry in place of the files of each Serialbox archive, and each pair or set of tiles
/// of MITgcm's.
///
/// A store is found from any of its files, since the list lacks those that equal a staged input.
pub fn gather(files: &mut Vec<Listed>) {
    let stores = find(files);
    let mut places: HashMap<_, _> = files.iter().map(|file| file.path.clone()).zip(0..).collect();
    let mut listed: Vec<_> = files.drain(..).map(Some).collect();
    for store in stores {
        // Whoever ignores the file that names a store means all of it.
        let ignored = places.get(&store[0]).and_then(|&at| listed[at].as_ref()?.class.clone());
        let own: Vec<usize> = store.iter().filter_map(|path| places.remove(path)).collect();
        let mut parts = Vec::new();
        for &at in &own {
            if let Some(file) = listed[at].as_mut().filter(|file| file.class.is_none()) {
                file.class = ignored.clone();
                parts.extend(ignored.is_none().then(|| (at, file.name.clone())));
            }
        }
        parts.iter().for_each(|(at, _)| listed[*at] = None);
        if let Some((at, part)) = parts.first().cloned() {
            let (name, path) = (sibling_name(&part, &store[0]), store[0].clone());
            let parts = parts.into_iter().map(|(_, name)| name).collect();
            listed[at] = Some(Listed { name, path, class: None, parts });
        }
    }
    files.extend(listed.into_iter().flatten());
}

/// The files in `folder` that make one dataset with `name`, starting with the one that names it.
/// For most files that is only `name`. For MITgcm's tiles, it is their files without `name`.
pub fn parts_of(folder: &Path, name: &str) -> Vec<String> {
    let path = folder.join(name);
    let archive = || Archive::at(&path).map(|archive| archive.files());
    let parts = mitgcm::pair(&path)
        .map(Vec::from)
        .or_else(|| mitgcm::tile_files(&path))
        .or_else(archive)
        .unwrap_or_else(|| vec![path.clone()]);
    parts.iter().map(|part| sibling_name(name, part)).collect()
}

/// Whether this is the inventory of an older probe, which judged array files as bytes or as text.
/// If the names mislead, a candidate fails for the streams that it then lacks.
pub fn has_unread_arrays(inventory: &Inventory) -> bool {
    let names: HashSet<_> = inventory.files.iter().map(|file| &*file.name).collect();
    let is_array = |file: &&FileEntry| {
        let own = file.name.rsplit('/').next().unwrap_or_default();
        let data = file.name.strip_suffix(".meta").map(|stem| format!("{stem}.data"));
        [".npy", ".npz", ".zarr", ".zarray", "zarr.json"].iter().any(|end| own.ends_with(end))
            || (own.starts_with("MetaData-") && own.ends_with(".json"))
            || data.is_some_and(|data| names.contains(&*data))
    };
    let judged =
        || inventory.files.iter().filter(|file| file.omission().is_none()).filter(is_array);
    judged().next().is_some() && judged().all(|file| !matches!(file.class, Class::Numbers { .. }))
}

/// The relative name of `file`, which lies in the same folder as `name`.
fn sibling_name(name: &str, file: &Path) -> String {
    let own = Path::new(name).with_file_name(file.file_name().unwrap_or_default());
    own.to_string_lossy().into_owned()
}

/// The files of each store, starting with the one that names it. Tiles come before their pairs.
fn find(files: &[Listed]) -> Vec<Vec<PathBuf>> {
    let paths = || files.iter().map(|file| &file.path);
    let pairs: BTreeSet<_> = paths().filter_map(|path| mitgcm::pair(path)).collect();
    let mut wholes =
        BTreeSet::from_iter(pairs.iter().filter_map(|[data, _]| mitgcm::whole_of(data)));
    // A tile that is left out must not come back as a part of the others.
    for file in files.iter().filter(|file| file.class.is_some()) {
        mitgcm::whole_of(&file.path).map(|whole| wholes.remove(&whole));
    }
    let tiled = wholes.into_iter().filter_map(|whole| {
        let tiles = mitgcm::tile_files(&whole)?;
        Some([vec![whole], tiles].concat())
    });
    let may_be_serialbox =
        |path: &&PathBuf| path.extension().is_some_and(|end| end == "dat" || end == "json");
    let folders: BTreeSet<_> = paths().filter(may_be_serialbox).flat_map(|p| p.parent()).collect();
    let archives = folders.into_iter().flat_map(Archive::all_in);
    archives
        .map(|archive| archive.files())
        .chain(tiled)
        .chain(pairs.into_iter().map(Vec::from))
        .collect()
}
