//! How one feedback file differs from another.

use anyhow::Result;

use super::column::FofValue;
use super::file::{Feedback, FofTable, MODEL_VALUES};
use super::rules::Rules;
use crate::formats::Scalar;
use crate::probtest::tables::rule;
use crate::report::text::counted;

/// These tell where and in what order the ranks read and wrote a report, so sound runs differ.
const BOOKKEEPING: [&str; 4] = ["source", "record", "i_body", "l_body"];
/// For one variable.
const MOST_CASES: usize = 10_000;

#[derive(Default)]
pub struct FofComparison {
    /// Each fails the file.
    pub differences: Vec<FofDifference>,
    /// Variables that are new, or that belong to neither the reports nor the observations.
    pub unchecked: Vec<String>,
}

pub struct FofDifference {
    pub summary: String,
    /// A line for each of the first values that differ.
    pub cases: Vec<String>,
}

impl FofComparison {
    /// There is a tolerance for each of the reference's `model_values`.
    pub fn of(
        ours: &Feedback,
        theirs: &Feedback,
        rules: &Rules,
        tolerances: &[f64],
        factor: f64,
    ) -> Result<Self> {
        let mut found = Self::of_sizes(ours, theirs);
        if !found.passed() {
            return Ok(found);
        }
        if ours.is_linked && !theirs.is_linked {
            found.fail("i_body does not point at the first observation of each report".to_owned());
        }
        found.compare_keys(ours, theirs, rules);
        for variable in &ours.dataset.variables {
            let name = variable.name.as_str();
            let is_exact =
                rules.mention(name) || !(BOOKKEEPING.contains(&name) || name == MODEL_VALUES);
            match FofTable::ALL.into_iter().find(|&part| ours.has(name, part)) {
                _ if theirs.dataset.position(name).is_none() => {
                    found.fail(format!("{name} is missing"));
                }
                None => found.unchecked.push(name.to_owned()),
                Some(part) if is_exact && !part.keys().contains(&name) => {
                    found.compare_column(ours, theirs, name, part, rules)?;
                }
                Some(_) => {}
            }
        }
        found.compare_model_values(ours, theirs, tolerances, factor);
        let names = theirs.dataset.variables.iter().map(|variable| &variable.name);
        found.unchecked.extend(names.filter(|name| ours.dataset.position(name).is_none()).cloned());
        Ok(found)
    }

    /// Whether two files have the same reports and observations, whatever became of them.
    pub fn of_keys(ours: &Feedback, theirs: &Feedback) -> Self {
        let mut found = Self::of_sizes(ours, theirs);
        if found.passed() {
            found.compare_keys(ours, theirs, &Rules::default());
        }
        found
    }

    pub fn passed(&self) -> bool {
        self.differences.is_empty()
    }

    fn of_sizes(ours: &Feedback, theirs: &Feedback) -> Self {
        let mut found = Self::default();
        for part in FofTable::ALL.into_iter().filter(|&part| ours.len(part) != theirs.len(part)) {
            let count = counted(theirs.len(part), part.noun());
            found.fail(format!("it has {count}, and the reference {}", ours.len(part)));
        }
        let (wanted, count) = (ours.model_values.len(), theirs.model_values.len());
        if found.passed() && wanted != count {
            found.fail(format!("{MODEL_VALUES} has {count} values, and the reference's {wanted}"));
        }
        found
    }

    fn fail(&mut self, summary: String) {
        self.differences.push(FofDifference { summary, cases: Vec::new() });
    }

    fn compare_keys(&mut self, ours: &Feedback, theirs: &Feedback, rules: &Rules) {
        for part in FofTable::ALL {
            for key in part.keys() {
                let pairs = (0..ours.len(part))
                    .map(|rank| (rank, [ours, theirs].map(|file| file.key(key, part, rank))));
                self.compare_values(ours, key, part, rules, pairs);
            }
        }
    }

    fn compare_column(
        &mut self,
        ours: &Feedback,
        theirs: &Feedback,
        name: &str,
        part: FofTable,
        rules: &Rules,
    ) -> Result<()> {
        let columns = ours.column(name, part)?.zip(theirs.column(name, part)?);
        let Some((a, b)) = columns.filter(|(a, b)| a.width == b.width) else {
            self.fail(format!("{name} has other dimensions"));
            return Ok(());
        };
        let (a, b, rows) = (&a, &b, ours.rows(part).iter().zip(theirs.rows(part)));
        let pairs = rows.enumerate().flat_map(|(rank, (&our, &their))| {
            (0..a.width).map(move |item| (rank, [a.get(our, item), b.get(their, item)]))
        });
        self.compare_values(ours, name, part, rules, pairs);
        Ok(())
    }

    /// Each pair comes with the rank of its row.
    fn compare_values<'a>(
        &mut self,
        ours: &Feedback,
        name: &str,
        part: FofTable,
        rules: &Rules,
        pairs: impl Iterator<Item = (usize, [FofValue<'a>; 2])>,
    ) {
        let mut unequal = pairs.filter(|(_, [a, b])| a != b && !rules.allow(name, [*a, *b]));
        let first = unequal.by_ref().take(MOST_CASES);
        let cases: Vec<_> = first
            .map(|(rank, [a, b])| format!("{a} became {b} for {}", ours.place(part, rank)))
            .collect();
        if !cases.is_empty() {
            let count = counted(cases.len() + unequal.count(), "value");
            let rows = counted(ours.len(part), part.noun());
            let summary = format!("{name} differs in {count} of {rows}");
            self.differences.push(FofDifference { summary, cases });
        }
    }

    fn compare_model_values(
        &mut self,
        ours: &Feedback,
        theirs: &Feedback,
        tolerances: &[f64],
        factor: f64,
    ) {
        let magnitude = ours.model_values.iter().map(|value| value.abs()).fold(0.0, f64::max);
        let limits = rule::Limit::new(tolerances, magnitude, factor);
        // With how many times its limit each is.
        let mut beyond: Vec<(f64, usize)> = Vec::new();
        let deviations = deviations(ours, theirs);
        for (index, &deviation) in deviations.iter().enumerate() {
            let limit = limits.of(tolerances[index]);
            let is_lone = ours.model_values[index].is_nan() != theirs.model_values[index].is_nan();
            if is_lone || deviation > limit {
                beyond.push((if is_lone { f64::INFINITY } else { deviation / limit }, index));
            }
        }
        if beyond.is_empty() {
            return;
        }
        beyond.sort_by(|a, b| b.0.total_cmp(&a.0));
        let cases = beyond.iter().take(MOST_CASES).map(|&(_, index)| {
            let [a, b] = [ours, theirs].map(|file| FofValue::from(file.model_values[index]));
            let (deviation, limit) = (deviations[index], limits.of(tolerances[index]));
            let by = match deviation.is_nan() {
                true => String::new(),
                false => format!(", a deviation of {deviation:.2e} > {limit:.2e},"),
            };
            format!("{a} became {b}{by} for {}", ours.place_of_model_value(index))
        });
        let (count, total) = (beyond.len(), counted(deviations.len(), "value"));
        let summary = format!("{MODEL_VALUES} is beyond its limit in {count} of {total}");
        self.differences.push(FofDifference { summary, cases: cases.collect() });
    }
}

/// Of each of the `model_values`; NaN where either file has none.
pub fn deviations(ours: &Feedback, theirs: &Feedback) -> Vec<f64> {
    let pairs = ours.model_values.iter().zip(&theirs.model_values);
    // numpy stays in float32, and the same files have to give the same tolerances.
    if [ours, theirs].map(Feedback::model_scalar) == [Scalar::F32; 2] {
        let narrow = pairs.map(|(&a, &b)| (a as f32, b as f32));
        return narrow.map(|(a, b)| ((a - b) / (1.0 + a.abs())).abs().into()).collect();
    }
    pairs.map(|(&a, &b)| rule::deviation(a, b)).collect()
}
