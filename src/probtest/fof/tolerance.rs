//! A feedback file's tolerance: one for each value of `veri_data`, in a numbered list.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::comparison::{FofComparison, deviations};
use super::file::{Feedback, MODEL_VALUES, recognise};
use crate::formats::{files, parallel};
use crate::probtest::tables::number;
use crate::probtest::tables::records::{self, CsvLines};
use crate::probtest::tables::rule::{DERIVE_AGAIN, is_usable};
use crate::probtest::{CommandSettings, Log, members};
use crate::report::text::{counted, plain};

/// The feedback files that a template with `{member_id}` names.
pub struct MemberFiles {
    reference: String,
    members: Vec<String>,
}

impl MemberFiles {
    /// Both placeholders are empty for the reference. For a member, `{member_type}` is the infix
    /// of ICON's folders, with the first of the types.
    pub fn of(template: &str, settings: &CommandSettings) -> Result<Self> {
        let infix = match settings.list("member-type")?.first() {
            Some(kind) => format!("_member_id_{}_", kind.trim()),
            None => "_member_id_".to_owned(),
        };
        let ids = members::ids(settings)?.into_iter();
        let members = ids.map(|id| fill(template, &infix, &id.to_string())).collect();
        Ok(Self { reference: fill(template, "", ""), members })
    }

    /// Whether any of the files is there, and NetCDF.
    pub fn exists(&self) -> bool {
        self.files().any(|path| recognise(path))
    }

    fn files(&self) -> impl Iterator<Item = &String> {
        [&self.reference].into_iter().chain(&self.members)
    }

    pub fn write_tolerance(&self, path: &Path, minimum: f64, log: &mut dyn Log) -> Result<()> {
        ensure!(
            !self.files().any(|input| files::replaces(path, input.as_ref())),
            "{} is a feedback file; write the tolerance elsewhere",
            path.display()
        );
        let reference = Feedback::reference(&self.reference)?;
        let largest = self.largest_deviations(&reference, log)?;
        if let Some(place) = first_uncovered(&reference, &largest) {
            bail!("no member has {MODEL_VALUES} for {place}; see whether the members are sound");
        }
        if !largest.iter().any(|&deviation| deviation > 0.0) {
            log.warn("every member equals the reference; see whether the noise reached the model");
        }
        let mut text = ",0\n".to_owned();
        for (index, &deviation) in largest.iter().enumerate() {
            let tolerance = if deviation < minimum { minimum } else { deviation };
            writeln!(text, "{index},{}", number::text(tolerance))?;
        }
        log.info(&format!("writing tolerance file to {}", path.display()));
        files::write(path, text)
    }

    fn largest_deviations(&self, reference: &Feedback, log: &mut dyn Log) -> Result<Vec<f64>> {
        let mut largest = vec![f64::NAN; reference.model_values.len()];
        let measured = parallel::in_groups(&self.members, |path| measure(reference, path));
        for (path, found) in self.members.iter().zip(measured) {
            let (deviations, lone) = found?;
            largest.iter_mut().zip(deviations).for_each(|(old, new)| *old = old.max(new));
            if lone > 0 {
                log.warn(&format!(
                    "{} and the reference differ in whether they have {} of {MODEL_VALUES}; a \
                     check fails for that",
                    plain(path),
                    counted(lone, "value")
                ));
            }
        }
        Ok(largest)
    }
}

fn fill(template: &str, infix: &str, id: &str) -> String {
    template.replace("{member_type}", infix).replace("{member_id}", id)
}

/// A member's deviations, and how many values only one of the two files has.
fn measure(reference: &Feedback, path: &str) -> Result<(Vec<f64>, usize)> {
    const AGAIN: &str = "run that member again, or leave it out";
    let member = Feedback::open(path)?;
    if let Some(first) = FofComparison::of_keys(reference, &member).differences.first() {
        bail!("{path} has other observations than the reference: {}; {AGAIN}", first.summary);
    }
    let deviations = deviations(reference, &member);
    if let Some(index) = deviations.iter().position(|deviation| deviation.is_infinite()) {
        let place = member.place_of_model_value(index);
        bail!("{MODEL_VALUES} of {path} is infinite for {place}; {AGAIN}");
    }
    let pairs = reference.model_values.iter().zip(&member.model_values);
    Ok((deviations, pairs.filter(|(a, b)| a.is_nan() != b.is_nan()).count()))
}

/// A stored tolerance, which has to cover every value of the reference.
pub(super) fn read(path: &Path, reference: &Feedback) -> Result<Vec<f64>> {
    parse(&records::read_text(path)?, reference)
        .with_context(|| format!("cannot use the tolerance {}", path.display()))
}

fn parse(text: &str, reference: &Feedback) -> Result<Vec<f64>> {
    let mut records = CsvLines::new(text, 0, records::separator(text).unwrap_or(b','));
    let mut listed = Vec::new();
    while let Some(record) = records.next()? {
        let (index, is_pair) = (record.cell(0).parse::<usize>().ok(), record.require(2).is_ok());
        // A header. Scripts that write their own tolerances give it any words.
        if is_pair && index.is_none() && listed.is_empty() {
            continue;
        }
        let index = index.filter(|_| is_pair).with_context(|| {
            format!(
                "line {} is not a number from 0 and a tolerance; give the file that `tolerance` \
                 wrote for this feedback file",
                record.line
            )
        })?;
        listed.push((index, record.number(1).with_context(|| format!("line {}", record.line))?));
    }
    records::require_end(text, listed.last().map_or(0.0, |last| last.1))?;
    let wanted = reference.model_values.len();
    listed.sort_by_key(|(index, _)| *index);
    ensure!(
        listed.iter().map(|(index, _)| *index).eq(0..wanted),
        "it has {}, and needs one for each of the reference's {wanted} values, numbered from 0; \
         {DERIVE_AGAIN}",
        counted(listed.len(), "row")
    );
    let tolerances = Vec::from_iter(listed.into_iter().map(|(_, tolerance)| tolerance));
    match first_uncovered(reference, &tolerances) {
        Some(place) => bail!("it has no finite value of at least 0 for {place}; {DERIVE_AGAIN}"),
        None => Ok(tolerances),
    }
}

/// Names the first of the reference's values that has no usable tolerance.
fn first_uncovered(reference: &Feedback, tolerances: &[f64]) -> Option<String> {
    let mut pairs = reference.model_values.iter().zip(tolerances);
    let index = pairs.position(|(value, &own)| !value.is_nan() && !is_usable(own));
    index.map(|index| reference.place_of_model_value(index))
}
