//! Comparing every cell of two runs, on all threads.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, bail};
use rayon::prelude::*;

use super::cells::{Comparer, Meaning};
use super::figures::Tally;
use super::file_pair::FilePair;
use super::kernel::Ordinal;
use super::outline::{Outline, Piece};
use super::step_cache::StepCache;
use super::{Allowance, Allowances, Diff, Differing, Evidence, structure};
use crate::formats::run::{Field, RunFiles};
use crate::formats::{Buffer, Packing, Reader, Region, Scalar, StepBatches, crew, parallel};
use crate::stats::{MismatchKind, ROUNDING, Series};
use crate::with_scalar;

/// A thread takes slabs of about this many cells in all. Sums are formed in the order of these
/// tasks, so no figure depends on the number of threads.
const TASK_CELLS: usize = 1 << 19;

thread_local! {
    static BUFFERS: Cell<[Buffer; 2]> = Cell::default();
}

struct Work<'a> {
    /// The position of its variable among the pairs.
    pair: usize,
    file_pair: FilePair<'a>,
    allowance: Allowance,
}

/// Compares all values of two runs that were opened with the same reading. With a `step` of run A,
/// only the values at that step are compared.
pub fn runs(
    a: &RunFiles,
    b: &RunFiles,
    allowances: &Allowances,
    step: Option<usize>,
) -> Result<Diff> {
    let outlines = [Outline::of(a), Outline::of(b)];
    let tables = [&outlines[0].table, &outlines[1].table];
    super::ensure_step(tables[0], step)?;
    let is_wanted = |own: usize| step.is_none_or(|step| own == step);
    let mut names: Vec<_> = tables[0].series.iter().map(|series| &*series.variable).collect();
    names.extend(a.inventory.all_stated().map(|(_, name, _)| name));
    if let Some(pattern) = allowances.unused(&names) {
        bail!("a bound is given for '{pattern}', but no variable of run A has that name");
    }
    let structure::Structure { pairs, mut mismatches } = structure::of(tables[0], tables[1])?;
    let mut works = Vec::new();
    for (pair, series) in pairs.iter().enumerate() {
        let pieces = [0, 1].map(|side| outlines[side].pieces(series[side]));
        let allowance = allowance(&pieces[0][0], allowances);
        let steps = series[0].step_pairs(series[1]).filter(|&(own, _)| is_wanted(own));
        for file_pair in
            FilePair::all(pieces, steps).into_iter().filter(|own| is_wanted(own.first_step))
        {
            let mismatch = file_pair.mismatch();
            if mismatch.as_ref().is_none_or(|mismatch| mismatch.kind != MismatchKind::Shape) {
                works.push(Work { pair, file_pair, allowance });
            }
            mismatches.extend(mismatch);
        }
    }
    let files = |run: &RunFiles| run.streams.iter().map(|stream| stream.files.len()).sum::<usize>();
    let mut totals = vec![(Tally::default(), true); pairs.len()];
    let (works, outer) = (Vec::from_iter(&works), usize::from(files(b) < files(a)));
    for (work, tally) in a.crew.or(&b.crew).run(|| perform(&works, outer))? {
        totals[work.pair].0.add(tally);
        totals[work.pair].1 &= stored_alike(&work.file_pair);
    }
    let compared = totals.iter().filter(|(tally, _)| tally.cells > 0).count();
    let differing = pairs.iter().zip(totals).filter(|(_, (tally, _))| tally.differing > 0);
    let differing = differing.map(|([series, _], (tally, alike))| {
        describe(series, &outlines[0].pieces(series)[0], allowances, tally, alike)
    });
    Diff::new(tables, compared, structure::distinct(mismatches), differing.collect(), allowances)
}

/// A bound that suits the fields must not let other text, counts, times or levels pass.
fn allowance(piece: &Piece, allowances: &Allowances) -> Allowance {
    let (variable, given) = (piece.variable(), allowances.of(&piece.variable().name, true));
    if !variable.scalar.is_float() && Packing::of(variable).is_none() {
        let is_text = variable.scalar == Scalar::Char;
        return if is_text { Allowance::default() } else { allowances.of(&variable.name, false) };
    }
    if !piece.is_label() {
        return given;
    }
    let rounding = ROUNDING.max(variable.scalar.epsilon());
    let rtol = given.atol.map(|_| rounding).or(given.rtol.map(|rtol| rtol.min(rounding)));
    Allowance { atol: None, rtol, ..given }
}

fn describe(
    series: &Series,
    piece: &Piece,
    allowances: &Allowances,
    tally: Tally,
    alike: bool,
) -> Differing {
    let first_step = tally.first.as_ref().map(|cell| cell.step);
    Differing {
        stream: series.stream.clone(),
        variable: series.variable.clone(),
        units: series.units.clone(),
        first_step,
        first_time: first_step.and_then(|step| series.steps.get(step)?.time),
        evidence: Evidence::Cells {
            dimensions: piece.space_names(),
            allowance: allowance(piece, allowances),
            figures: Box::new(tally.figures(alike)),
        },
    }
}

type Done<'a> = Vec<(&'a Work<'a>, Tally)>;

/// The works grouped by `key`, in its order.
fn grouped<'a, K: Ord>(
    works: &[&'a Work<'a>],
    key: impl Fn(&Work) -> K,
) -> BTreeMap<K, Vec<&'a Work<'a>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    works.iter().for_each(|&work| groups.entry(key(work)).or_default().push(work));
    groups
}

/// Opens each file of `side` once, in parallel, for the works that read it.
fn by_file<'a>(
    works: &[&'a Work<'a>],
    side: usize,
    task: impl Fn(&[&'a Work<'a>], &dyn Reader) -> Result<Done<'a>> + Sync,
) -> Result<Done<'a>> {
    let files: Vec<_> =
        grouped(works, |work| work.file_pair.pieces[side].number).into_values().collect();
    let done =
        each(&files, |works| task(works, &*works[0].file_pair.pieces[side].file.dataset.open()?))?;
    Ok(done.into_iter().flatten().collect())
}

/// `outer` is the side with fewer files, and so with the larger headers.
fn perform<'a>(works: &[&'a Work<'a>], outer: usize) -> Result<Done<'a>> {
    let against = |works: &[&'a Work<'a>], first: &dyn Reader| {
        by_file(works, 1 - outer, |works, second| {
            in_two_files(works, if outer == 0 { [first, second] } else { [second, first] })
        })
    };
    by_file(works, outer, |works, reader| {
        let step_cache =
            |work: &Work| Some((work.pair, StepCache::number(&work.file_pair, outer, reader)?));
        let mut done = Vec::new();
        // One cache at a time, to bound the memory.
        for (step_cache, works) in grouped(works, step_cache) {
            let (first, last) = (&works[0].file_pair, &works[works.len() - 1].file_pair);
            let steps = first.offsets[outer]..last.offsets[outer] + last.steps;
            done.extend(match step_cache {
                Some(_) => crew::holding(usize::MAX, || {
                    against(&works, &StepCache::read(first.pieces[outer], steps, reader)?)
                })?,
                None => against(&works, reader)?,
            });
        }
        Ok(done)
    })
}

fn fields_of<'a>(works: &[&Work<'a>], side: usize) -> Vec<&'a Field> {
    works.iter().map(|work| work.file_pair.pieces[side].field).collect()
}

/// Works that all read the same two files.
fn in_two_files<'a>(works: &[&'a Work<'a>], readers: [&dyn Reader; 2]) -> Result<Done<'a>> {
    let batches = [0, 1].map(|side| StepBatches::of(readers[side], &fields_of(works, side)));
    // If both files have small records, those of the first set the batches.
    let side = usize::from(batches[0].variables.is_empty());
    let (batched, others): (Vec<_>, Vec<_>) = works
        .iter()
        .copied()
        .partition(|work| batches[side].has(work.file_pair.pieces[side].field));
    let steps = cover(batched.iter().map(|work| work.file_pair.range(side))).unwrap_or(0..0);
    let mut done: Done = batched.iter().map(|&work| (work, Tally::default())).collect();
    let cut = batches[side].cut(steps);
    for tallies in
        parallel::in_groups(&cut, |steps| in_batch(&batched, side, steps, &batches, readers))
    {
        done.iter_mut().zip(tallies?).for_each(|((_, total), tally)| total.add(tally));
    }
    let held =
        [0, 1].map(|side| StepBatches::hold_untimed(readers[side], &fields_of(&others, side)));
    let readers = [0, 1].map(|side| held[side].as_deref().unwrap_or(readers[side]));
    done.extend(each(&others, |&work| Ok((work, work.tally(readers)?)))?);
    Ok(done)
}

/// The tally of each work within `steps` of the file on `side`.
fn in_batch(
    works: &[&Work],
    side: usize,
    steps: &Range<usize>,
    batches: &[StepBatches; 2],
    readers: [&dyn Reader; 2],
) -> Result<Vec<Tally>> {
    let part = |work: &&Work<'_>| {
        work.file_pair.within(side, steps).map(|own| [0, 1].map(|side| own.range(side)))
    };
    let held = [0, 1].map(|side| {
        let wanted = cover(works.iter().filter_map(part).map(|ranges| ranges[side].clone()))?;
        // Variables whose steps pair up in different ways have no batch in common.
        (wanted.len() <= 2 * steps.len())
            .then(|| readers[side].holding(&batches[side].variables, wanted))?
    });
    let readers = [0, 1].map(|side| held[side].as_deref().unwrap_or(readers[side]));
    parallel::each(works, |&work| match work.file_pair.within(side, steps) {
        Some(file_pair) => Work { file_pair, ..*work }.tally(readers),
        None => Ok(Tally::default()),
    })
}

/// The shortest range that holds all of `ranges`.
fn cover(ranges: impl Iterator<Item = Range<usize>>) -> Option<Range<usize>> {
    ranges.reduce(|all, own| all.start.min(own.start)..all.end.max(own.end))
}

/// Items differ widely in size, so each is a task of its own.
fn each<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    parallel::each(items.par_iter().with_max_len(1), &work)
}

fn stored_alike(file_pair: &FilePair) -> bool {
    let [a, b] = file_pair.pieces.map(Piece::variable);
    a.scalar == b.scalar && Packing::of(a) == Packing::of(b)
}

impl Work<'_> {
    fn tally(&self, readers: [&dyn Reader; 2]) -> Result<Tally> {
        let slabs = self.file_pair.slabs(readers);
        let largest = slabs.iter().map(Region::cells).max().unwrap_or(1);
        let tasks: Vec<_> = slabs.chunks(TASK_CELLS.div_ceil(largest)).collect();
        let compare = |slabs: &&[Region]| match stored_alike(&self.file_pair) {
            true => with_scalar!(self.file_pair.pieces[0].variable().scalar, T => {
                self.stored::<T>(readers, slabs)
            }),
            false => self.physical(readers, slabs),
        };
        let slab_bytes = largest * self.file_pair.pieces[0].variable().scalar.size();
        let tallies = crew::holding(slab_bytes, || each(&tasks, compare))?;
        let mut total = Tally::default();
        tallies.into_iter().for_each(|tally| total.add(tally));
        Ok(total)
    }

    fn stored<T: Ordinal>(&self, readers: [&dyn Reader; 2], slabs: &[Region]) -> Result<Tally> {
        let meaning = |piece: &Piece| Meaning::<T>::of(piece.variable(), &piece.stream.missing);
        let mut comparer = Comparer::new(self.file_pair.pieces.map(meaning), self.allowance);
        let ([mut ours, mut theirs], mut total) = (BUFFERS.take(), Tally::default());
        for slab in slabs {
            let a = self.file_pair.read(0, readers[0], slab, &mut ours)?;
            let b = self.file_pair.read(1, readers[1], slab, &mut theirs)?;
            self.add(slab, comparer.compare([&*a, &*b].map(bytemuck::cast_slice)), &mut total);
        }
        BUFFERS.set([ours, theirs]);
        Ok(total)
    }

    /// For other types or packings, between which there is no distance in ULPs.
    fn physical(&self, readers: [&dyn Reader; 2], slabs: &[Region]) -> Result<Tally> {
        let allowance = Allowance { ulps: None, ..self.allowance };
        let mut comparer = Comparer::new([Meaning::physical(), Meaning::physical()], allowance);
        let mut total = Tally::default();
        for slab in slabs {
            let [a, b] = [0, 1].map(|side| self.file_pair.physical(side, readers[side], slab));
            self.add(slab, comparer.compare([&a?, &b?]), &mut total);
        }
        Ok(total)
    }

    fn add(&self, slab: &Region, mut tally: Tally, total: &mut Tally) {
        for cell in tally.first.iter_mut().chain(&mut tally.worst) {
            self.file_pair.locate(slab, cell);
        }
        total.add(tally);
    }
}
