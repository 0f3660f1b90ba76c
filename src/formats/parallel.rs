//! Work on all cores whose result does not depend on their number or their luck.

use anyhow::Result;
use rayon::prelude::*;

/// The results in order, or the error of the earliest item that has one.
pub fn each<I: IntoParallelIterator, R: Send>(
    items: I,
    work: impl Fn(I::Item) -> Result<R> + Sync + Send,
) -> Result<Vec<R>> {
    items.into_par_iter().map(work).collect::<Vec<_>>().into_iter().collect()
}

/// The results in order, made a few at a time as they are asked for. A waiting thread takes up
/// other work, so in one go it could start every item and hold them all in memory.
pub fn in_groups<'a, T: Sync, R: Send>(
    items: &'a [T],
    work: impl Fn(&'a T) -> R + Sync,
) -> impl Iterator<Item = R> {
    let groups = items.chunks(4 * rayon::current_num_threads());
    groups.flat_map(move |group| group.par_iter().map(&work).collect::<Vec<_>>())
}
