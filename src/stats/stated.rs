//! A table's [stated values](crate::formats::run::stated): as series where they are answers, and
//! else as changes to name.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::reduce::series_of;
use super::{Role, Series, Table, Timing, pair_streams};
use crate::formats::known::{self, Known};
use crate::formats::run::stated::Stated;
use crate::formats::statements::{Kind, listed};
use crate::formats::text::free;
use crate::formats::{Axis, Dimension, Encoding, Scalar, Variable};

/// A baseline keeps this many numbers of a series of lines that it does not judge, or else their sum.
const MOST_LISTED: usize = 4;
/// A message shows this many characters of a value.
const LONGEST_SHOWN: usize = 40;

/// A stated value that another run has otherwise.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    pub stream: String,
    pub name: String,
    /// Each as it is shown, or `None` if that run lacks it.
    pub was: Option<String>,
    pub is: Option<String>,
    #[serde(skip)]
    pub values: [Option<Stated>; 2],
}

impl Change {
    /// Whether `test` holds for the value in either run.
    pub fn any(&self, test: impl Fn(&Stated) -> bool) -> bool {
        self.values.iter().flatten().any(test)
    }

    /// What has happened, to follow the name.
    pub fn detail(&self) -> String {
        match (&self.was, &self.is) {
            (Some(was), Some(is)) => format!("is {is} instead of {was}"),
            (_, None) => "is missing".to_owned(),
            (None, _) => "is new".to_owned(),
        }
    }
}

impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{} {}", self.stream, self.name, self.detail())
    }
}

/// Both texts, from a little before the place where they part.
pub fn contrast(texts: [&str; 2]) -> [String; 2] {
    let same = texts[0].chars().zip(texts[1].chars()).take_while(|(a, b)| a == b).count();
    let skipped = if same < LONGEST_SHOWN * 3 / 4 { 0 } else { same - LONGEST_SHOWN / 2 };
    texts.map(|text| {
        let mut rest = text.chars().skip(skipped).map(|c| if c.is_control() { ' ' } else { c });
        let shown: String = rest.by_ref().take(LONGEST_SHOWN).collect();
        let [before, after] =
            [skipped > 0, rest.next().is_some()].map(|is_cut| if is_cut { "…" } else { "" });
        format!("{before}{shown}{after}")
    })
}

impl Stated {
    /// Its numbers. `None` if it has none, or not equally many in each file.
    pub fn series(&self, stream: &str, name: &str) -> Option<Series> {
        let part = match self.is_real() {
            true => self.reals(name)?,
            false => {
                let each = self.values.iter().cycle().take(self.files);
                free::numbers_in(name, each.map(String::as_str))?
            }
        };
        let mut series =
            series_of(stream, known::dataset(Path::new(""), vec![part])).ok()?.pop()?;
        series.role = Role::Printed;
        if self.is_real() {
            series.timing = Timing::Static;
        } else if series.is_count() {
            // A count depends on thresholds, which a sound build may cross where no member did.
            series.rows.iter_mut().for_each(|row| row.resolution = 1.0);
        }
        Some(series)
    }

    fn reals(&self, name: &str) -> Option<(Variable, Known)> {
        let each = Vec::from_iter(self.values.iter().map(|own| Vec::from_iter(self.numbers(own))));
        let width = each[0].len();
        (width > 0 && each.iter().all(|own| own.len() == width)).then_some(())?;
        let mut dimensions = vec![Dimension::along(Axis::Time, "file", each.len())];
        dimensions.extend((width > 1).then(|| Dimension::along(Axis::Level, "index", width)));
        let all = each.into_iter().flatten();
        let (scalar, values) = match self.kind {
            Kind::Float32 => (Scalar::F32, Known::of(all.map(|own| own as f32))),
            _ => (Scalar::F64, Known::of(all)),
        };
        let (name, attributes, encoding) = (name.to_owned(), Vec::new(), Encoding::Binary);
        Some((Variable { name, scalar, dimensions, attributes, encoding }, values))
    }

    /// For a number in free text that is not judged.
    pub fn of_printed(series: &Series) -> Self {
        let means = Vec::from_iter(series.rows.iter().map(|row| row.mean));
        Self::new(Kind::Printed, &[&listed(&means)]).abridged()
    }

    /// With no more of a log's numbers than it takes to see a change that is not mere rounding.
    pub fn abridged(self) -> Self {
        let numbers = self.values.iter().flat_map(|value| value.split(' ')).map(str::parse);
        let numbers: Vec<f64> = match numbers.collect() {
            Ok(numbers) if self.kind == Kind::Printed && !self.is_judged => numbers,
            _ => return self,
        };
        let rounded = |number: &f64| match number.fract() == 0.0 && number.abs() < 1e12 {
            true => *number,
            false => format!("{number:.9e}").parse().unwrap_or(*number),
        };
        let text = match numbers.len() {
            ..=MOST_LISTED => listed(&Vec::from_iter(numbers.iter().map(rounded))),
            len => format!("{len} numbers of sum {}", listed(&[rounded(&numbers.iter().sum())])),
        };
        Self { values: vec![text], ..self }
    }

    /// Whether it is a real attribute with more digits than a version or a round setting has.
    pub fn looks_computed(&self) -> bool {
        let numbers = || self.values.iter().flat_map(|value| self.numbers(value));
        let is_long = |number: f64| format!("{number:.4e}").parse() != Ok(shortest(number));
        self.is_real() && numbers().any(|own| own.is_finite() && own.fract() != 0.0 && is_long(own))
    }
}

/// Without the digits that a setting gains when it passes through a float32.
fn shortest(number: f64) -> f64 {
    let single = number as f32;
    if f64::from(single) == number { single.to_string().parse().unwrap_or(number) } else { number }
}

impl Table {
    /// For each stream of this table that `other` has too, its name there.
    fn stream_names<'a>(&'a self, other: &'a Self) -> Result<HashMap<&'a str, &'a str>> {
        let files = self.inventory.files.iter().zip(self.inventory.pair_files(&other.inventory));
        let by_file = files
            .filter_map(|(our, their)| our.stream().zip(other.inventory.files[their?].stream()));
        let mut names: HashMap<_, _> = by_file.collect();
        let theirs = other.streams();
        for (our, their) in self.streams().into_iter().zip(pair_streams(self, other)?) {
            names.extend(their.map(|their| (&*our[0].stream, &*theirs[their][0].stream)));
        }
        Ok(names)
    }

    /// The stated values that `other` has otherwise, unless one of the two leaves them out. There
    /// are none if an older probe wrote either table.
    pub fn changes(&self, other: &Self) -> Result<Vec<Change>> {
        let (Some(ours), Some(theirs)) = (&self.inventory.stated, &other.inventory.stated) else {
            return Ok(Vec::new());
        };
        if ours.is_empty() && theirs.is_empty() {
            return Ok(Vec::new());
        }
        let omitted = [self, other].map(|table| {
            let variables = table.inventory.variables.iter();
            HashSet::<_>::from_iter(variables.map(|own| (&*own.stream, &*own.variable)))
        });
        let mut changes = Vec::new();
        for (stream, their_stream) in BTreeSet::from_iter(self.stream_names(other)?) {
            let all = [ours.get(stream), theirs.get(their_stream)];
            for name in BTreeSet::from_iter(all.into_iter().flatten().flat_map(|own| own.keys())) {
                let is_omitted = omitted[0].contains(&(stream, &**name))
                    || omitted[1].contains(&(their_stream, &**name));
                let values = all.map(|own| own?.get(name));
                if is_omitted || matches!(values, [Some(a), Some(b)] if a.values == b.values) {
                    continue;
                }
                let printed =
                    other.find(their_stream, name).filter(|own| own.role == Role::Printed);
                let is = values[1].cloned().or_else(|| printed.map(Stated::of_printed));
                changes.push(Change::new(stream, name, [values[0].cloned(), is]));
            }
        }
        Ok(changes)
    }

    /// The [changes](Self::changes) that are worth a line: not in a value that has a series in this
    /// table, nor in a line that only one run prints.
    pub fn unjudged_changes(&self, other: &Self) -> Result<Vec<Change>> {
        let mut changes = self.changes(other)?;
        changes.retain(|change| self.find(&change.stream, &change.name).is_none());
        let news = changes.into_iter().filter_map(|change| {
            if !change.any(|own| own.kind == Kind::Printed) {
                return Some(change);
            }
            let [was, is] = change.values.map(|own| own.map(Stated::abridged));
            let differs = was.as_ref()?.values != is.as_ref()?.values;
            differs.then(|| Change::new(&change.stream, &change.name, [was, is]))
        });
        Ok(news.collect())
    }

    /// Takes out the series that stand for stated values, so that those are compared only as such.
    pub fn drop_stated_series(&mut self) {
        let Self { series, inventory, .. } = self;
        series.retain(|own| inventory.find_stated(&own.stream, &own.variable).is_none());
    }

    /// Marks the stated values that `measured` judges.
    pub fn state_like(&mut self, measured: &Self) {
        let judged = measured.inventory.judged_names();
        self.inventory.retain_stated(|_, name, stated| {
            stated.is_judged = judged.contains(name);
            true
        });
        self.drop_stated_series();
    }

    /// Whether [`Self::prepare_for`] would change its series.
    pub fn is_unprepared_for(&self, reference: &Self) -> bool {
        let judged = reference.inventory.judged_names();
        self.inventory.all_stated().any(|(_, name, own)| !own.is_judged && judged.contains(name))
    }

    /// Gives it a series for each stated value that the reference of a baseline judges.
    pub fn prepare_for(&mut self, reference: &Self) {
        if !self.is_unprepared_for(reference) {
            return;
        }
        self.state_like(reference);
        let judged = self.inventory.all_stated().filter(|(.., own)| own.is_judged);
        self.series.extend(judged.filter_map(|(stream, name, own)| own.series(stream, name)));
        self.series.sort_by(|a, b| (&a.stream, &a.variable).cmp(&(&b.stream, &b.variable)));
    }
}

impl Change {
    fn new(stream: &str, name: &str, values: [Option<Stated>; 2]) -> Self {
        let texts = values.each_ref().map(|own| own.as_ref().map(|own| own.values.join(", ")));
        let [was, is] = contrast(texts.each_ref().map(|own| own.as_deref().unwrap_or_default()));
        let shown = |text: String, value: &Option<Stated>| {
            Some(if value.as_ref()?.kind == Kind::Text { format!("'{text}'") } else { text })
        };
        let (was, is) = (shown(was, &values[0]), shown(is, &values[1]));
        Self { stream: stream.to_owned(), name: name.to_owned(), was, is, values }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_or_a_round_setting_does_not_look_computed() {
        let computed = |kind, value| Stated::new(kind, &[value]).looks_computed();
        assert!(computed(Kind::Float64, "0 1234.5678") && computed(Kind::Float32, "280.123"));
        assert!(!computed(Kind::Float32, "4.68") && !computed(Kind::Float64, "4.679999828338623"));
        assert!(!computed(Kind::Float64, "1798765432 NaN") && !computed(Kind::Text, "1.2345678"));
    }

    #[test]
    fn a_log_is_abridged_once_and_loses_its_rounding() {
        let brief = |value| Stated::new(Kind::Printed, &[value]).abridged().abridged().values;
        assert_eq!(brief("0.30000000000000004 123456789012"), ["0.3 123456789012"]);
        assert_eq!(brief("1 2 3 4 5.5"), ["5 numbers of sum 15.5"]);
    }

    #[test]
    fn long_texts_are_shown_where_they_part() {
        let [a, b] = ["gcc", "nvc"].map(|end| format!("{}{end}", "-".repeat(99)));
        let expected = ["gcc", "nvc"].map(|end| format!("…{}{end}", "-".repeat(20)));
        assert_eq!(contrast([&a, &b]), expected);
    }
}
