//! Self-contained pages: no script, and nothing to fetch.
//!
//! A page is plain data and a template that extends `base.html`. Drawings are laid out here
//! ([`plot`], `heat`) and become SVG in templates, so that every piece of text is escaped.

mod cells;
mod check;
mod heat;
mod map;
pub mod plot;
pub mod suite;
mod variable;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde::Serialize;

use super::text;
use crate::formats::files;
pub use check::check_page;

/// Fills `template`, which may use `base.html`, `plot.html` and the filters `number` and `clip`.
pub fn render(template: &str, page: &impl Serialize) -> Result<String> {
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.add_filter("number", text::number);
    templates.add_filter("clip", text::clip);
    templates.add_global("version", env!("CARGO_PKG_VERSION"));
    templates.add_template("style.css", include_str!("style.css"))?;
    templates.add_template("base.html", include_str!("base.html"))?;
    templates.add_template("plot.html", include_str!("plot.html"))?;
    templates.add_template("cells.html", include_str!("cells.html"))?;
    // The name's ending turns escaping on.
    templates.render_named_str("page.html", template, Serde(page)).context("cannot draw the page")
}

/// Removes probe's earlier page at `path`, so that an old pass does not outlive a check that cannot
/// judge. Refuses a place that holds something other than a page.
pub fn clear_place(path: &Path) -> Result<()> {
    const OURS: &str = "<!doctype html>\n<!-- Written by probe. -->";
    let Ok(found) = path.metadata() else { return Ok(()) };
    if found.is_file() && files::head(path, OURS.len()).is_ok_and(|head| head == OURS.as_bytes()) {
        return files::remove_file(path);
    }
    let is_page = found.len() == 0 || path.extension().is_some_and(|ending| ending == "html");
    ensure!(
        found.is_file() && is_page,
        "{} exists and is not a page; give --html another name",
        path.display()
    );
    Ok(())
}

/// How many of `len` positions have to share a mark, so that there are at most `most` marks.
fn stride(len: usize, most: usize) -> usize {
    len.div_ceil(most).max(1)
}

/// At most `most` round positions below `len`, to put labels at.
fn round_positions(len: usize, most: usize) -> impl Iterator<Item = usize> {
    let least = stride(len, most);
    let power = 10_usize.pow(least.ilog10());
    let gap = [1, 2, 5].map(|digit| digit * power).into_iter().find(|&gap| gap >= least);
    (0..len).step_by(gap.unwrap_or(10 * power))
}

/// A label on an axis, `at` so many pixels along it.
#[derive(Debug, Serialize)]
pub struct Tick {
    at: i32,
    label: String,
}
