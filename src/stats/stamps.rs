//! Variables and attributes that hold the date of the run or the name of its host.
//!
//! A twin that runs on the same day and the same machine cannot show that these change.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::{Role, Series};
use crate::formats::Reader;
use crate::formats::run::inventory::Inventory;
use crate::formats::run::{Field, File, RunFiles, Stream};
use crate::formats::statements::Kind;
use crate::formats::text::FIRST_WORD;

const DAY: Duration = Duration::from_secs(86_400);
/// No stamp is longer, and a long list of names is not given up for one date in it.
const LONGEST_TEXT: usize = 1 << 16;
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// This machine's name without its domain.
static HOST: LazyLock<String> = LazyLock::new(|| {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    name.trim().split('.').next().unwrap_or_default().to_lowercase()
});

/// The characters of `field`, if it is text and not too long. `series` is what it was reduced to.
pub fn short_text(reader: &dyn Reader, field: &Field, series: &Series) -> Result<Option<String>> {
    if series.role != Role::Text || !(1..=LONGEST_TEXT).contains(&field.region.cells()) {
        return Ok(None);
    }
    let mut bytes = vec![0; field.region.cells()];
    reader.read(field.variable, &field.region, &mut bytes)?;
    Ok(Some(String::from_utf8_lossy(&bytes).replace('\0', " ")))
}

/// `series` is what `field` was reduced to, and `text` its [`short_text`].
pub fn is_stamp(file: &File, field: &Field, series: &Series, text: Option<&str>) -> Result<bool> {
    let written = || file.dataset.path.metadata()?.modified();
    if let Some(text) = file.dataset.variables[field.variable].text(FIRST_WORD).or(text) {
        return Ok(is_text_stamp(text, &dates_around(written()?)));
    }
    let means = || series.rows.iter().map(|row| row.mean);
    // Seconds since 1970 have had ten digits since 2001. Arrays in memory have no file, and so no date.
    Ok(matches!(series.role, Role::Field | Role::Printed)
        && series.cells() == 1
        && means().all(|mean| mean > 1e9)
        && written().is_ok_and(|written| count_time_until(&Vec::from_iter(means()), written)))
}

/// Adds the attributes that are stamps to the inventory's.
pub fn note_stated(run: &RunFiles, inventory: &mut Inventory) {
    for Stream { name: stream, files, .. } in &run.streams {
        let Some(all) = inventory.stated.as_ref().and_then(|all| all.get(stream)) else { continue };
        let Ok(written) = files[0].dataset.path.metadata().and_then(|own| own.modified()) else {
            continue;
        };
        let dates = dates_around(written);
        let stamps = all.iter().filter(|(_, own)| match own.kind {
            Kind::Text => is_text_stamp(&own.values[0], &dates),
            _ => count_time_until(&Vec::from_iter(own.numbers(&own.values[0])), written),
        });
        inventory.stamps.extend(stamps.map(|(name, _)| (stream.clone(), name.clone())));
    }
}

fn is_text_stamp(text: &str, dates: &[String]) -> bool {
    let text = text.to_lowercase();
    names_host(&text, &HOST) || dates.iter().any(|date| text.contains(date))
}

/// Whether all count the seconds, or parts of a second, from 1970 to about this time.
fn count_time_until(numbers: &[f64], time: SystemTime) -> bool {
    let Ok(since) = time.duration_since(SystemTime::UNIX_EPOCH) else { return false };
    let is_near = |seconds: f64| (seconds - since.as_secs_f64()).abs() < DAY.as_secs_f64();
    !numbers.is_empty()
        && [1.0, 1e3, 1e6, 1e9].iter().any(|ticks| numbers.iter().all(|own| is_near(own / ticks)))
}

fn names_host(text: &str, host: &str) -> bool {
    let mut names = text.split_whitespace().map(|name| name.split('.').next()).peekable();
    names.peek().is_some() && names.all(|name| name == Some(host))
}

/// The day before and the day after count too, because of time zones and long runs.
fn dates_around(written: SystemTime) -> Vec<String> {
    let days = [written.checked_sub(DAY), Some(written), written.checked_add(DAY)];
    let known = days.into_iter().flatten().filter(|day| *day > SystemTime::UNIX_EPOCH);
    known.flat_map(spellings).collect()
}

fn spellings(day: SystemTime) -> Vec<String> {
    let iso = humantime::format_rfc3339(day).to_string();
    let (year, short, month, day) = (&iso[..4], &iso[2..4], &iso[5..7], &iso[8..10]);
    let mut all = vec![format!("{year}{month}{day}")];
    for mark in ["-", "/", "."] {
        all.push([year, month, day].join(mark));
        all.extend([year, short].map(|year| [month, day, year].join(mark)));
        all.extend([year, short].map(|year| [day, month, year].join(mark)));
    }
    let name = month.parse().map_or("", |number: usize| MONTHS[number - 1]);
    let unpadded = day.trim_start_matches('0');
    all.extend([
        format!("{name} {day} "),
        format!("{name} {unpadded:>2} "),
        format!("{day}-{name}-"),
    ]);
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_day_of_writing_is_a_stamp() {
        let written = humantime::parse_rfc3339("2024-03-05T23:30:00Z").unwrap();
        let holds_date = |text, written| is_text_stamp(text, &dates_around(written));
        for stamp in ["03/05/24", "made 2024-03-06 00:30", "20240305", "tue mar  5 23:30:00 2024"] {
            assert!(holds_date(stamp, written), "{stamp}");
        }
        assert!(!holds_date("2024-03-08_00:00:00", written) && !holds_date("ozone", written));
    }

    #[test]
    fn only_the_bare_name_of_the_host_is_a_stamp() {
        assert!(names_host("dust.example  dust ", "dust"));
        assert!(!names_host("ozone dust", "dust") && !names_host(" ", "dust"));
    }
}
