//! From the pieces of one file id to profiles whose steps are numbered from 0.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, ensure};

use super::piece::Piece;
use crate::probtest::tables::{Profile, SUPPLEMENT, Triple};
use crate::stats::MAX_ROWS;

/// probtest's profiles, then those that supplement them.
pub fn arrange(id: &str, pieces: &[Piece], is_supplemented: bool) -> Result<Vec<Profile>> {
    let seen = pieces.iter().filter(|piece| piece.stored.is_some());
    let seen = seen.map(|own| Times { file: own.file, variable: &own.variable, times: &own.times });
    let mut places = places(&Vec::from_iter(seen)).into_iter();
    let mut variables: BTreeMap<_, Vec<(&Piece, Vec<usize>)>> = BTreeMap::new();
    for piece in pieces.iter().filter(|piece| piece.stored.is_some() || is_supplemented) {
        let earlier = variables.entry((&piece.variable, piece.stored.is_some())).or_default();
        // What probtest leaves out must not shift the steps that it counts.
        let next = earlier.last().and_then(|(_, steps)| steps.last()).map_or(0, |last| last + 1);
        let steps = piece.stored.as_ref().and_then(|_| places.next());
        earlier.push((piece, steps.unwrap_or_else(|| (next..next + piece.times.len()).collect())));
    }
    let steps =
        variables.values().flatten().flat_map(|(_, steps)| steps).max().map_or(0, |last| last + 1);
    let levels: usize = variables.values().map(|parts| parts[0].0.heights.len()).sum();
    ensure!(
        levels.saturating_mul(steps) <= MAX_ROWS,
        "the table would have more values than the limit of {MAX_ROWS}"
    );
    let (mut profiles, mut supplements) = (Vec::new(), Vec::new());
    for ((variable, is_seen), parts) in variables {
        let heights = &parts[0].0.heights;
        ensure!(
            parts.iter().all(|(piece, _)| piece.heights.len() == heights.len()),
            "{variable} has other levels in some files; choose the files of one series by a narrower pattern"
        );
        if is_seen {
            profiles.push(join(id, &parts, steps, |own| own.stored.as_deref().unwrap_or_default()));
        }
        if is_supplemented && parts.iter().any(|(piece, _)| piece.adds_something) {
            supplements
                .push(join(&format!("{SUPPLEMENT}{id}"), &parts, steps, |own| &own.physical));
        }
    }
    profiles.extend(supplements);
    Ok(profiles)
}

/// One variable's pieces, each with the places of its steps, as a profile.
fn join(
    id: &str,
    parts: &[(&Piece, Vec<usize>)],
    steps: usize,
    values: fn(&Piece) -> &[Triple],
) -> Profile {
    let Piece { variable, heights, .. } = parts[0].0;
    let mut profile = Profile::empty(id, variable, heights.clone(), steps);
    for (piece, places) in parts {
        for (levels, &place) in values(piece).chunks(heights.len()).zip(places) {
            profile.set(place, levels.iter().copied());
        }
    }
    profile
}

/// The steps of one variable in one file.
pub struct Times<'a> {
    /// The file's position among those of its id.
    pub file: usize,
    pub variable: &'a str,
    pub times: &'a [Option<f64>],
}

/// The table's step for each time of each piece.
pub fn places(pieces: &[Times]) -> Vec<Vec<usize>> {
    by_time(pieces).unwrap_or_else(|| by_file(pieces))
}

/// Each piece's steps as the ranks of its times, unless one is unknown or comes twice.
fn by_time(pieces: &[Times]) -> Option<Vec<Vec<usize>>> {
    let (mut all, mut taken) = (Vec::new(), HashSet::new());
    for piece in pieces {
        for time in piece.times {
            let time = (*time)?;
            taken.insert((&piece.variable, time.to_bits())).then(|| all.push(time))?;
        }
    }
    all.sort_by(f64::total_cmp);
    all.dedup();
    let rank = |time: &f64| all.partition_point(|earlier| earlier < time);
    Some(pieces.iter().map(|piece| piece.times.iter().flatten().map(rank).collect()).collect())
}

/// Each file's steps after those of the files before it.
fn by_file(pieces: &[Times]) -> Vec<Vec<usize>> {
    let (mut first, mut places) = (0, Vec::new());
    for file in pieces.chunk_by(|a, b| a.file == b.file) {
        places.extend(file.iter().map(|piece| (first..first + piece.times.len()).collect()));
        first += file.iter().map(|piece| piece.times.len()).max().unwrap_or(0);
    }
    places
}
