//! The TOLERANCE files of COSMO's testsuite: lines of `NAME = numbers`.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::check::foreign::cosmo::Thresholds;
use crate::formats::files;

const LARGEST_FILE: u64 = 1 << 20;

pub fn read(path: &Path) -> Result<Thresholds> {
    parse(&files::read_text(path, LARGEST_FILE)?)
        .with_context(|| format!("cannot read {} as a COSMO TOLERANCE file", path.display()))
}

fn parse(text: &str) -> Result<Thresholds> {
    let mut rows = HashMap::new();
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.split('#').next().unwrap_or_default();
        if line.trim().is_empty() {
            continue;
        }
        let (names, values) = line
            .split_once('=')
            .with_context(|| format!("line {number} is not NAME = numbers; correct it"))?;
        let value = |text: &str| {
            let value = crate::formats::text::real(text).filter(|v| v.is_finite());
            value.with_context(|| format!("line {number} has '{text:.40}', not a finite number"))
        };
        let values: Vec<_> = values.split_whitespace().map(value).collect::<Result<_>>()?;
        for name in names.split(',').map(str::trim) {
            let keyword = ["minval", "steps"].into_iter().find(|k| name.eq_ignore_ascii_case(k));
            ensure!(rows.len() * values.len() < 1 << 24, "it is larger than any model needs");
            let before = rows.insert(keyword.unwrap_or(name).to_owned(), values.clone());
            ensure!(before.is_none(), "line {number} repeats {name}; keep one of the lines");
        }
    }
    let Some(&[minval]) = rows.remove("minval").as_deref() else {
        bail!("it needs one line such as 'minval = 1e-12'")
    };
    let steps = rows.remove("steps").unwrap_or_default();
    ensure!(
        !steps.is_empty() && steps.is_sorted_by(|a, b| a < b),
        "it needs a line of rising steps, such as 'steps = 3 8 20'"
    );
    let is_unfit = |row: &Vec<f64>| row.len() != steps.len() || row.iter().any(|&v| v < 0.0);
    if let Some(name) = rows.iter().filter(|(_, row)| is_unfit(row)).map(|(name, _)| name).min() {
        bail!("{name} needs a threshold of at least 0 for each of the {} steps", steps.len());
    }
    Ok(Thresholds { minval, steps, rows })
}
