//! Feedback (fof) files: observations, and the model's value for each in `veri_data`.
//!
//! A [`Feedback`] has its reports and observations in an order that does not depend on the ranks
//! that wrote them. In that order, `comparison` holds `veri_data` to a `tolerance` for each value,
//! and wants all else equal, or exchanged as the [`Rules`] allow.

mod column;
mod comparison;
mod file;
mod rules;
pub mod tolerance;

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, ensure};

use super::{CommandSettings, Level, Log};
use crate::formats::files;
use crate::report::text::{hanging, plain};
use comparison::FofComparison;
use file::Feedback;
pub use file::recognise;
use rules::Rules;

const PLACEHOLDER: &str = "{fof_type}";

/// Each set of names, once for each of `--fof-types` if it has the placeholder.
pub fn expand<const N: usize>(
    settings: &CommandSettings,
    sets: Vec<[String; N]>,
) -> Result<Vec<[String; N]>> {
    let (types, mut expanded) = (settings.list("fof-types")?, Vec::new());
    for names in sets {
        let Some(template) = names.iter().find(|name| name.contains(PLACEHOLDER)) else {
            expanded.push(names);
            continue;
        };
        ensure!(!types.is_empty(), "{template} has {PLACEHOLDER}; give --fof-types, such as TEMP");
        for kind in &types {
            expanded.push(names.each_ref().map(|name| name.replace(PLACEHOLDER, kind)));
        }
    }
    Ok(expanded)
}

/// `fof-compare`.
pub fn compare(settings: &CommandSettings, log: &mut dyn Log) -> Result<bool> {
    let (tolerance, mut judge) = (settings.number("tolerance", 0.0)?, FofJudge::new(settings)?);
    let mut passed = true;
    for [ours, theirs] in
        expand(settings, vec![[settings.text("file1")?, settings.text("file2")?]])?
    {
        log.info(&format!("comparing {} with {}", plain(&theirs), plain(&ours)));
        let (reference, current) = (Feedback::reference(&ours)?, Feedback::open(&theirs)?);
        let tolerances = vec![tolerance; reference.model_values.len()];
        let found = FofComparison::of(&reference, &current, &judge.rules, &tolerances, 1.0)?;
        let words = if found.passed() { "consistent" } else { "NOT consistent" };
        log.write(Level::Critical, &format!("Files are {words}!"));
        judge.report(&ours, &found, false, log)?;
        passed &= found.passed();
    }
    Ok(passed)
}

/// Judges pairs of files, and keeps the list of each pair's differences.
pub struct FofJudge {
    rules: Rules,
    /// What this command has written into each list. References in two folders may share a name.
    lists: HashMap<String, String>,
}

impl FofJudge {
    pub fn new(settings: &CommandSettings) -> Result<Self> {
        Ok(Self { rules: Rules::of(settings)?, lists: HashMap::new() })
    }

    /// `files` are the reference, the file to judge and the tolerance.
    pub fn check(&self, files: &[String; 3], factor: f64) -> Result<FofComparison> {
        let (reference, current) = (Feedback::reference(&files[0])?, Feedback::open(&files[1])?);
        let tolerances = tolerance::read(files[2].as_ref(), &reference)?;
        FofComparison::of(&reference, &current, &self.rules, &tolerances, factor)
    }

    pub fn report(
        &mut self,
        reference: &str,
        found: &FofComparison,
        is_verbose: bool,
        log: &mut dyn Log,
    ) -> Result<()> {
        let mut details = String::new();
        for difference in &found.differences {
            let summary = hanging("  ", &difference.summary);
            log.write(Level::Warning, summary.trim_end());
            let shown = if is_verbose { usize::MAX } else { 1 };
            for case in difference.cases.iter().take(shown) {
                log.write(Level::Warning, hanging("    ", case).trim_end());
            }
            details += &summary;
            details.extend(difference.cases.iter().map(|case| format!("    {}\n", plain(case))));
        }
        if !found.unchecked.is_empty() {
            let names = hanging("  not compared: ", &found.unchecked.join(", "));
            log.write(Level::Warning, names.trim_end());
        }
        let name = Path::new(reference).file_name().unwrap_or_default().to_string_lossy();
        let name = format!("error_{}.log", name.replace(".nc", ""));
        let list = self.lists.entry(name.clone()).or_default();
        if !found.passed() {
            *list += &format!("differences from {}\n{details}", plain(reference));
            log.info(&format!("Complete output available in {}", plain(&name)));
            files::write(name.as_ref(), &*list)?;
        } else if list.is_empty() && Path::new(&name).is_file() {
            // Scripts take this file for a failure.
            files::remove_file(name.as_ref())?;
        }
        Ok(())
    }
}
