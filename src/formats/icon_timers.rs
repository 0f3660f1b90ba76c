//! The lines of the timer reports in an ICON log.

/// The column with the slowest rank's sum.
pub const TOTAL: &str = "total max (s)";

/// A row of a report.
pub struct Timer {
    pub name: String,
    pub depth: usize,
    pub values: Vec<f64>,
}

/// The headings after `name`. They have single blanks inside, and more between them.
pub fn heading(line: &str) -> Option<Vec<String>> {
    let rest = line.trim_start().strip_prefix("name ").filter(|rest| rest.contains("calls"))?;
    Some(
        rest.split("  ")
            .map(str::trim)
            .filter(|name| !name.is_empty())
            .map(str::to_owned)
            .collect(),
    )
}

pub fn timer(line: &str) -> Option<Timer> {
    let text = line.trim_start();
    let text = text.strip_prefix("L ").unwrap_or(text).trim_start();
    let mut words = text.split_whitespace();
    let name =
        words.next().filter(|name| name.starts_with(|c: char| c.is_alphabetic() || c == '_'))?;
    let values: Vec<_> = words.map(seconds).collect::<Option<_>>()?;
    // Each level is three columns further in.
    let depth = (line.len() - text.len()) / 3;
    (values.len() >= 6 && line.starts_with(' ')).then(|| Timer {
        name: name.to_owned(),
        depth,
        values,
    })
}

/// From `1h02m03s`, `2m03s`, `3.5s`, a plain number, or a rank in brackets.
pub fn seconds(word: &str) -> Option<f64> {
    let part = |part: &str| {
        let unit = [('h', 3600.0), ('m', 60.0)].into_iter().find(|(mark, _)| part.ends_with(*mark));
        let digits = part.trim_end_matches(['h', 'm', 's']);
        let number: f64 =
            digits.parse().ok().filter(|_| digits.starts_with(|c: char| c.is_ascii_digit()))?;
        Some(number * unit.map_or(1.0, |(_, unit)| unit))
    };
    word.trim_matches(['[', ']']).split_inclusive(['h', 'm']).map(part).sum()
}
