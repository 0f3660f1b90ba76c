//! The variables that a mode is allowed to change.

use anyhow::Result;

use crate::check::Selector;
use crate::experiment::Settings;
use crate::report::text::excused;
use crate::stats::{Series, Table};

/// Takes the mode's waived variables out of the tables, and returns a note for each waiver.
pub(super) fn apply<const N: usize>(
    settings: &Settings,
    mut tables: [&mut Table; N],
) -> Result<Vec<String>> {
    let note = |(pattern, reason): (&String, &String)| {
        let selector = Selector::new(pattern)?;
        let matches = |series: &mut Series| selector.matches(&series.stream, &series.variable);
        let mut names = Vec::new();
        for table in &mut tables {
            names.extend(table.series.extract_if(.., matches).map(|series| series.variable));
            table.inventory.retain_stated(|stream, name, _| {
                let is_waived = selector.matches(stream, name);
                names.extend(is_waived.then(|| name.to_owned()));
                !is_waived
            });
            let files = table.inventory.files.extract_if(.., |file| {
                file.has_digest() && selector.matches(&file.name, &file.name)
            });
            names.extend(files.map(|file| file.name));
        }
        names.sort();
        names.dedup();
        Ok(format!("waived: {}", excused(pattern, &names, reason)))
    };
    settings.waive.iter().map(note).collect()
}
