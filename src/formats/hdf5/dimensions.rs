//! Names for the dimensions of datasets, as libnetcdf gives them: users see those in `ncdump`, and
//! stored baselines have them.
//!
//! A dimension is named by its scale. Without one it is `phony_dim_N`, and is shared by the datasets
//! of a group that have its length.

use std::collections::HashMap;

use super::walk::{Content, DatasetHeader, Object};
use crate::formats::{Dimension, UNNAMED};

/// The dimensions of a file. Everything else refers to them by position.
#[derive(Default)]
struct Known {
    all: Vec<Dimension>,
    /// By group, length and whether they are unlimited.
    by_size: HashMap<(usize, usize, bool), Vec<usize>>,
    by_address: HashMap<(u64, u64), usize>,
    by_id: HashMap<i128, usize>,
    next_id: i128,
}

/// The dimensions of each object.
pub(super) fn name(objects: &[Object], is_netcdf: bool) -> Vec<Vec<Dimension>> {
    let mut datasets = Vec::new();
    for (at, object) in objects.iter().enumerate() {
        if let Content::Dataset(stored) = &object.content {
            datasets.push((at, object, &**stored));
        }
    }
    let mut known = Known::default();
    let mut own = HashMap::new();
    for &(at, object, scale) in datasets.iter().filter(|(.., stored)| stored.is_scale) {
        own.insert(at, known.add_scale(object, scale));
    }
    datasets.retain(|(.., stored)| !stored.is_dimension_only);
    // What libnetcdf does not list comes last, so that it changes no other dataset's numbers.
    datasets.sort_by_key(|(_, object, stored)| (!stored.has_netcdf_type, object.group));
    let mut chosen = vec![Vec::new(); objects.len()];
    for &(at, object, stored) in &datasets {
        for d in 0..stored.shape.len() {
            let scale = own.get(&at).copied().filter(|_| d == 0).or_else(|| known.scale(stored, d));
            let dimension = scale.unwrap_or_else(|| known.phony(object.group, stored, &chosen[at]));
            chosen[at].push(dimension);
        }
    }
    // An unlimited dimension is as long as the dataset that was written furthest along it.
    let mut furthest = vec![0; known.all.len()];
    for &(at, _, stored) in &datasets {
        for (&dimension, &len) in chosen[at].iter().zip(&stored.shape) {
            furthest[dimension] = len.max(furthest[dimension]);
        }
    }
    // Plain HDF5 lets any table grow, so more is needed to mark a dimension as one of records.
    let mut has_records = vec![is_netcdf; known.all.len()];
    for &(at, ..) in datasets.iter().filter(|(_, object, stored)| grows_in_time(object, stored)) {
        has_records[chosen[at][0]] = true;
    }
    let dimension = |&at: &usize| Dimension {
        len: furthest[at],
        unlimited: known.all[at].unlimited && has_records[at],
        ..known.all[at].clone()
    };
    chosen.iter().map(|positions| positions.iter().map(dimension).collect()).collect()
}

/// Whether a dataset holds times, or is laid out to grow by one whole field at a time.
fn grows_in_time(object: &Object, stored: &DatasetHeader) -> bool {
    let name = object.name.rsplit('/').next().unwrap_or_default().to_lowercase();
    match &stored.unlimited[..] {
        [true] => ["time", "times"].contains(&&*name),
        [true, others @ ..] => {
            !others.contains(&true) && stored.chunk.as_ref().is_some_and(|chunk| chunk[0] == 1)
        }
        _ => false,
    }
}

impl Known {
    fn add(&mut self, group: usize, name: String, len: usize, unlimited: bool) -> usize {
        // In NetCDF, a length of 0 means unlimited.
        let unlimited = unlimited || len == 0;
        self.by_size.entry((group, len, unlimited)).or_default().push(self.all.len());
        self.all.push(Dimension { name, len, unlimited, axis: None });
        self.all.len() - 1
    }

    fn add_scale(&mut self, object: &Object, scale: &DatasetHeader) -> usize {
        let name = object.name.rsplit('/').next().unwrap_or_default().to_owned();
        let position = self.add(object.group, name, scale.shape[0], scale.unlimited[0]);
        let id = scale.dimension_id.filter(|&id| id >= 0).unwrap_or(self.next_id);
        self.next_id = self.next_id.max(id + 1);
        self.by_id.entry(id).or_insert(position);
        self.by_address.entry((scale.identity.file, scale.identity.address)).or_insert(position);
        position
    }

    /// The scale of a dataset's dimension `d`, unless its length would hide some of the values.
    fn scale(&self, stored: &DatasetHeader, d: usize) -> Option<usize> {
        let by_id = stored.dimension_ids.get(d).and_then(|id| self.by_id.get(id));
        // libnetcdf looks for scales only if the first dimension has one.
        let address = stored.scales.first().and_then(|first| first.and(*stored.scales.get(d)?));
        let by_address = address.and_then(|at| self.by_address.get(&(stored.identity.file, at)));
        let fits = |&at: &usize| self.all[at].unlimited || self.all[at].len == stored.shape[d];
        [by_address, by_id].into_iter().flatten().copied().find(fits)
    }

    /// For the dimension that follows `earlier` in a dataset.
    fn phony(&mut self, group: usize, stored: &DatasetHeader, earlier: &[usize]) -> usize {
        let (len, unlimited) = (stored.shape[earlier.len()], stored.unlimited[earlier.len()]);
        let mut alike = self.by_size.get(&(group, len, unlimited)).into_iter().flatten().copied();
        alike.find(|at| !earlier.contains(at)).unwrap_or_else(|| {
            self.next_id += 1;
            self.add(group, format!("{UNNAMED}{}", self.next_id - 1), len, unlimited)
        })
    }
}
