//! Sorting files into streams, and a stream's files into order.
//!
//! Files whose names differ only in their numbers are one stream, unless they cannot be one time
//! series. Then one of the numbers tells them apart: a domain, a tile, a rank, or 2d from 3d.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;

use super::File;
use crate::formats::{Axis, Scalar};

/// A name as text and numbers in turn.
fn pieces(name: &str) -> Vec<&str> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| str::from_utf8(run).expect("digits are whole characters")).collect()
}

fn is_number(piece: &str) -> bool {
    piece.starts_with(|c: char| c.is_ascii_digit())
}

/// The name with every number as a slash, which no other name can have in its place.
pub fn template(name: &str) -> String {
    pieces(name).into_iter().map(|piece| if is_number(piece) { "//" } else { piece }).collect()
}

/// The numbers in a name that never count time: a domain, a tile, or one of CESM's history tapes.
fn identity(name: &str) -> Vec<&str> {
    let is_identity = |before: &str, number: &str| {
        let before = before.to_lowercase();
        ["dom", "domain", "tile", "nest", "rank"].iter().any(|word| before.ends_with(word))
            || (before.ends_with("_d") && number.len() == 2 && number.starts_with('0'))
            || (before.ends_with(".t") && number.len() == 3)
            || (before.ends_with(".h") && number.len() == 1)
    };
    pieces(name)
        .windows(2)
        .filter(|pair| is_identity(pair[0], pair[1]))
        .map(|pair| pair[1])
        .collect()
}

/// The streams, each named by a pattern for its files.
pub fn infer(files: Vec<File>, run_name: &str) -> Vec<(String, Vec<File>)> {
    let mut alike: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (position, file) in files.iter().enumerate() {
        alike.entry((template(&file.name), identity(&file.name))).or_default().push(position);
    }
    let groups: Vec<_> = alike.into_values().flat_map(|group| split(&files, group)).collect();
    let mut names: Vec<_> = groups.iter().map(|group| pattern(&files, group)).collect();
    let anonymous: Vec<_> = names.iter().map(|name| without_run_name(name, run_name)).collect();
    if anonymous.iter().collect::<HashSet<_>>().len() == names.len() {
        names = anonymous;
    }
    let mut files: Vec<_> = files.into_iter().map(Some).collect();
    let take = |group: Vec<usize>| {
        group.into_iter().filter_map(|position| files[position].take()).collect()
    };
    names.into_iter().zip(groups.into_iter().map(take)).collect()
}

fn split(files: &[File], group: Vec<usize>) -> Vec<Vec<usize>> {
    let by_number = |place: usize| {
        let mut parts: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for &position in &group {
            parts.entry(pieces(&files[position].name)[place]).or_default().push(position);
        }
        parts.into_values().collect::<Vec<_>>()
    };
    let (is_series, is_uniform) =
        (|part: &Vec<usize>| is_series(files, part), |part: &Vec<usize>| is_uniform(files, part));
    let whole = is_series(&group);
    if whole && is_uniform(&group) {
        return vec![group];
    }
    let choices =
        (0..pieces(&files[group[0]].name).len()).map(by_number).filter(|parts| parts.len() > 1);
    // A first file with fewer variables than the rest is common, and no reason to split: only a
    // number that is not the last one to vary can tell such streams apart.
    let mut choices: Vec<_> = choices.collect();
    if whole {
        choices.pop();
        choices.retain(|parts| parts.len() < group.len() && parts.iter().all(is_uniform));
    }
    let best = choices.into_iter().min_by_key(|parts| (!parts.iter().all(is_series), parts.len()));
    match best {
        Some(parts) => parts.into_iter().flat_map(|part| split(files, part)).collect(),
        None => vec![group],
    }
}

fn names(file: &File) -> impl Iterator<Item = &str> {
    file.dataset.variables.iter().map(|variable| variable.name.as_str())
}

fn is_uniform(files: &[File], group: &[usize]) -> bool {
    group.iter().all(|&position| names(&files[position]).eq(names(&files[group[0]])))
}

/// No two files start at the same time or overlap, and no variable changes its shape or type.
fn is_series(files: &[File], group: &[usize]) -> bool {
    let files = || group.iter().map(|&position| &files[position]);
    let clocks = files().filter_map(|file| file.clocks.first());
    let mut spans: Vec<_> = clocks
        .filter_map(|clock| Some((&clock.units, *clock.values.first()?, *clock.values.last()?)))
        .collect();
    spans.sort_by(|a, b| a.0.cmp(b.0).then(a.1.total_cmp(&b.1)));
    // A record that was never written has a huge time, which is no overlap.
    let clash = |pair: &[(&String, f64, f64)]| {
        pair[0].0 == pair[1].0
            && (pair[0].1 == pair[1].1 || (pair[1].1 < pair[0].2 && pair[0].2 < 1e30))
    };
    let mut forms = HashMap::new();
    !spans.windows(2).any(clash)
        && files().all(|file| {
            file.fields.iter().all(|field| {
                let variable = &file.dataset.variables[field.variable];
                let form = (field.len(Axis::Level), field.len(Axis::Horizontal), variable.scalar);
                variable.scalar == Scalar::Char
                    || *forms.entry(&variable.name).or_insert(form) == form
            })
        })
}

/// The first file's name, with a star from the first number that varies to the last.
fn pattern(files: &[File], group: &[usize]) -> String {
    let all: Vec<_> = group.iter().map(|&position| pieces(&files[position].name)).collect();
    let varies = |place: usize| all.iter().any(|name| name[place] != all[0][place]);
    (0..all[0].len()).map(|place| if varies(place) { "*" } else { all[0][place] }).collect()
}

pub fn without_run_name(name: &str, run_name: &str) -> String {
    let apart = |c: Option<char>| c.is_none_or(|c| !c.is_alphanumeric());
    let whole_word = |&(at, _): &(usize, &str)| {
        apart(name[..at].chars().next_back()) && apart(name[at + run_name.len()..].chars().next())
    };
    // "out" is as likely the model's word as the run's name, and a number is as likely a rank.
    let telling = run_name.len() > 2
        && run_name.contains(char::is_alphabetic)
        && !["out", "output", "run", "history"].contains(&run_name);
    match name.match_indices(run_name).find(whole_word).filter(|_| telling) {
        Some((at, _)) => format!("{}*{}", &name[..at], &name[at + run_name.len()..]),
        None => name.to_owned(),
    }
}

/// Sorts files by their first time, and puts all times in the units of the earliest file. Files
/// come in natural order of name, and stay so if any has no time.
pub fn order(files: &mut [File]) -> Result<()> {
    let first = |file: &File| {
        file.clocks
            .first()
            .filter(|clock| clock.values.first().is_some_and(|time| time.is_finite()))
            .cloned()
    };
    if let Some(clocks) = files.iter().map(first).collect::<Option<Vec<_>>>() {
        let starts: Option<Vec<_>> =
            clocks.iter().map(|clock| Some(clock.values_in(&clocks[0].units)?[0])).collect();
        if let Some(starts) = starts {
            let by_name: HashMap<_, _> =
                files.iter().map(|file| file.name.clone()).zip(starts).collect();
            files.sort_by(|a, b| by_name[&a.name].total_cmp(&by_name[&b.name]));
        }
    }
    let mut units: HashMap<String, String> = HashMap::new();
    for file in files {
        for clock in &mut file.clocks {
            let wanted = units.entry(clock.name.clone()).or_insert_with(|| clock.units.clone());
            let Some(values) = clock.values_in(wanted) else {
                anyhow::bail!(
                    "{} has its times in '{}', but the files before it in '{wanted}'; read them as separate streams",
                    file.dataset.path.display(),
                    clock.units
                );
            };
            (clock.values, clock.units) = (values, wanted.clone());
        }
    }
    Ok(())
}
