//! probtest's CSV files. Two header lines give each column's step and statistic. Rows are named by
//! file id, variable and height; those of a tolerance have no height.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;

use super::{MAX, MEAN, MIN, Profile, Profiles, number};
use crate::formats::{Format, Scalar, Sniffed, files};
use crate::stats::MAX_ROWS;

const LARGEST_FILE: u64 = 1 << 30;
const NAMES: [&str; 3] = ["mean", "min", "max"];

/// Why a command cannot take probtest's observation files.
pub const NO_FOF: &str =
    "feedback (fof) files are not supported; `probe diff A B` compares two of them cell by cell";

/// probtest's two kinds of table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Stats,
    Tolerance,
}

impl Kind {
    fn labels(self) -> &'static [&'static str] {
        &["file_ID", "variable", "height"][..if self == Self::Stats { 3 } else { 2 }]
    }
}

/// Whether `path` is one of these files, going by its content.
pub fn recognise(path: &Path) -> bool {
    let mut head = Vec::new();
    path.is_file()
        && std::fs::File::open(path)
            .and_then(|file| file.take(1 << 20).read_to_end(&mut head))
            .is_ok()
        && header(String::from_utf8_lossy(&head).trim_start_matches('\u{feff}')).is_some()
}

/// Where the header starts, below any title, and the separator that it uses.
fn header(text: &str) -> Option<(usize, u8)> {
    let separator = |line: &str, word: &str| {
        let (first, rest) = line.split_at(line.find([',', ';', '\t', '|'])?);
        first.trim().trim_matches('"').eq_ignore_ascii_case(word).then(|| rest.as_bytes()[0])
    };
    let lines = text.split(['\n', '\r']).filter(|line| line.contains(char::is_alphanumeric));
    let pairs = lines.clone().zip(lines.skip(1)).take(16);
    pairs.into_iter().find_map(|(times, statistics)| {
        let found = separator(times, "time").and(separator(statistics, "statistic"))?;
        Some((times.as_ptr().addr() - text.as_ptr().addr(), found))
    })
}

pub fn read(path: &Path, kind: Kind) -> Result<Profiles> {
    let text = files::read_text(path, LARGEST_FILE).map_err(|error| {
        match Sniffed::new(path).map(|file| file.format) {
            Ok(Some(Format::Netcdf)) => anyhow::anyhow!(
                "{} is NetCDF, not a table: reduce model output with `stats` first; {NO_FOF}",
                path.display()
            ),
            _ => error,
        }
    })?;
    parse(&text, kind).with_context(|| format!("cannot read {}", path.display()))
}

pub fn parse(text: &str, kind: Kind) -> Result<Profiles> {
    let (start, separator) = header(text).context(
        "it does not start with probtest's header lines, 'time' and 'statistic'; give a file that \
         its stats or tolerance command wrote",
    )?;
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .from_reader(&text.as_bytes()[start..]);
    let mut next = |record: &mut StringRecord| -> Result<bool> {
        while reader.read_record(record)? {
            if record.iter().any(|cell| !cell.trim().is_empty()) {
                return Ok(true);
            }
        }
        Ok(false)
    };
    let (mut times, mut record) = (StringRecord::new(), StringRecord::new());
    ensure!(next(&mut times)? && next(&mut record)?, "its header has an unclosed quote");
    let columns = columns(&times, &record, kind)?;
    let mut rows = Rows { kind, columns, summary: Profiles::default(), places: HashMap::new() };
    rows.summary.steps = rows.columns.len() / 3;
    let title_lines = text[..start].matches('\n').count() as u64;
    while next(&mut record)? {
        if !record[0].trim().eq_ignore_ascii_case("file_ID") {
            let line = record.position().map_or(0, csv::Position::line) + title_lines;
            rows.add(&record, separator != b',').with_context(|| format!("line {line}"))?;
        }
    }
    ensure!(!rows.summary.profiles.is_empty(), "it has a header but no rows; write it again");
    // 1.5e-14 cut to 1.5 would pass anything.
    let is_small = |profile: &Profile| {
        let (step, at) = rows.columns[rows.columns.len() - 1];
        profile.values[step][at].is_nan() || profile.values[step][at] < 1e-9
    };
    ensure!(
        kind == Kind::Stats
            || text.ends_with(['\n', '\r'])
            || rows.summary.profiles.last().is_some_and(is_small),
        "its last line has no end, so that number may be cut; if it is whole, add a line break"
    );
    Ok(rows.summary)
}

/// The step and statistic of each column of values.
fn columns(times: &StringRecord, names: &StringRecord, kind: Kind) -> Result<Vec<(usize, usize)>> {
    let labels = 1 + times.iter().skip(1).take_while(|cell| cell.trim().is_empty()).count();
    match (labels, kind) {
        _ if labels == kind.labels().len() => {}
        (2, _) => bail!("it holds tolerances, where statistics are expected; swap the files"),
        (3, _) => bail!("it holds statistics, where tolerances are expected; swap the files"),
        _ => bail!("its first line does not number the steps; write it again"),
    }
    let column = |(time, name): (&str, &str)| {
        let step = time.trim().parse().ok();
        let at = NAMES.iter().position(|known| name.trim().eq_ignore_ascii_case(known));
        step.zip(at).with_context(|| {
            format!("a column is headed '{time}', '{name}', not a step and mean, max or min")
        })
    };
    let headed = times.iter().zip(names).skip(labels).filter(|pair| *pair != ("", ""));
    let columns: Vec<_> = headed.map(column).collect::<Result<_>>()?;
    let mut sorted = columns.clone();
    sorted.sort_unstable();
    let mut wanted = (0..sorted.len().div_ceil(3).max(1) * 3).map(|n| (n, (n / 3, n % 3)));
    if let Some((_, (step, at))) = wanted.find(|(n, column)| sorted.get(*n) != Some(column)) {
        bail!("it needs exactly one column for the {} of step {step}; write it again", NAMES[at]);
    }
    Ok(columns)
}

struct Rows {
    kind: Kind,
    columns: Vec<(usize, usize)>,
    summary: Profiles,
    places: HashMap<(String, String), usize>,
}

impl Rows {
    fn add(&mut self, record: &StringRecord, has_decimal_commas: bool) -> Result<()> {
        let labels = self.kind.labels().len();
        let width = labels + self.columns.len();
        ensure!(
            record.len() >= width && record.iter().skip(width).all(|cell| cell.trim().is_empty()),
            "it has {} cells, and the header {width}; the file may be cut, so write it again",
            record.len()
        );
        let value = |cell: &str| {
            let comma =
                || number::parse(&cell.trim().replace(',', ".")).filter(|_| has_decimal_commas);
            let parsed = number::parse(cell.trim()).or_else(comma);
            parsed.with_context(|| format!("'{cell:.40}' is not a number"))
        };
        let (Profiles { steps, profiles, .. }, key) =
            (&mut self.summary, (record[0].trim(), record[1].trim()));
        let place = match profiles.last().filter(|last| last.key() == key) {
            Some(_) => profiles.len() - 1,
            None => *self.places.entry((key.0.to_owned(), key.1.to_owned())).or_insert_with(|| {
                profiles.push(Profile::empty(key.0, key.1, Vec::new(), 0));
                profiles.len() - 1
            }),
        };
        let profile = &mut profiles[place];
        ensure!(
            self.kind == Kind::Stats || profile.heights.is_empty(),
            "it repeats {}; keep one of the lines",
            profile.name()
        );
        profile.heights.push(if self.kind == Kind::Stats { value(&record[2])? } else { f64::NAN });
        let first = profile.values.len();
        ensure!(first < MAX_ROWS, "a variable has more values than the limit of {MAX_ROWS}");
        profile.values.resize(first + *steps, [f64::NAN; 3]);
        for (cell, &(step, at)) in record.iter().skip(labels).zip(&self.columns) {
            profile.values[first + step][at] = value(cell)?;
        }
        Ok(())
    }
}

pub fn write(path: &Path, summary: &Profiles, kind: Kind) -> Result<()> {
    files::write(path, render(summary, kind))
}

pub fn render(summary: &Profiles, kind: Kind) -> String {
    let order = if kind == Kind::Stats { [MEAN, MAX, MIN] } else { [MAX, MEAN, MIN] };
    let columns = || (0..summary.steps).flat_map(|step| order.map(|at| (step, at)));
    let gap = ",".repeat(kind.labels().len() - 1);
    let mut out = format!("time{gap}");
    out.extend(columns().map(|(step, _)| format!(",{step}")));
    out += &format!("\nstatistic{gap}");
    out.extend(columns().flat_map(|(_, at)| [",", NAMES[at]]));
    out += &format!("\n{}{}\n", kind.labels().join(","), ",".repeat(3 * summary.steps));
    for profile in &summary.profiles {
        let labels = format!("{},{}", quoted(&profile.file_id), quoted(&profile.variable));
        for (level, &height) in profile.heights.iter().enumerate() {
            out += &labels;
            if kind == Kind::Stats {
                out += &format!(",{}", label(height, summary.labels));
            }
            for value in profile.level(level).iter().flat_map(|step| order.map(|at| step[at])) {
                out.push(',');
                number::push(&mut out, value);
            }
            out.push('\n');
        }
    }
    out
}

/// probtest drops a level whose height reads back as another number.
fn label(height: f64, scalar: Option<Scalar>) -> String {
    match scalar {
        Some(Scalar::F32) => number::text((height as f32).to_string().parse().unwrap_or(height)),
        Some(scalar) if !scalar.is_float() => height.to_string(),
        _ => number::text(height),
    }
}

fn quoted(text: &str) -> String {
    let is_plain = !text.contains([',', '"', '\n', '\r']);
    if is_plain { text.to_owned() } else { format!("\"{}\"", text.replace('"', "\"\"")) }
}
