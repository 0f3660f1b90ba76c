//! The folder of a suite's reports.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use twox_hash::XxHash3_64;

use crate::experiment::is_platform_name;
use crate::formats::files;
use crate::outcome::history::History;
use crate::outcome::suite::Suite;
use crate::report::html::suite::suite_page;
use crate::report::suite::{junit, markdown};

pub const INDEX: &str = "index.html";
const JUNIT: &str = "junit.xml";
const JSON: &str = "suite.json";
const MARKDOWN: &str = "summary.md";
const PAGE_PREFIX: &str = "check.";

/// Where the reports go, as seen from the folder that holds `experiments/`.
pub fn folder(platform: Option<&str>) -> String {
    match platform.filter(|name| is_platform_name(name)) {
        Some(platform) => format!("reports/{platform}"),
        None => "reports".to_owned(),
    }
}

/// The page of one check.
pub struct CheckPage {
    /// Its file's name, which needs no escaping in a link or a shell.
    pub name: String,
    html: String,
}

impl CheckPage {
    pub(super) fn new(experiment: &str, build: &str, html: String) -> Self {
        let safe = |name: &str| {
            let kept = name.chars().filter(|&c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
            match kept.take(60).collect::<String>() {
                kept if kept == name => kept,
                kept => format!("{kept}-{:016x}", XxHash3_64::oneshot(name.as_bytes())),
            }
        };
        Self { name: format!("{PAGE_PREFIX}{}.{}.html", safe(experiment), safe(build)), html }
    }
}

/// Removes the reports of an earlier suite, so that an old pass cannot outlive a suite that is
/// killed. Refuses a folder in which a report would replace another's file.
pub fn clear(folder: &Path) -> Result<()> {
    files::make_folder(folder)?;
    let mut ours = Vec::new();
    for entry in
        fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?
    {
        let path = entry?.path();
        let mark = match &*path.file_name().unwrap_or_default().to_string_lossy() {
            JUNIT => junit::MARK,
            JSON => "{\n  \"probe\": ",
            INDEX | MARKDOWN => markdown::MARK,
            name if name.starts_with(PAGE_PREFIX) && name.ends_with(".html") => markdown::MARK,
            _ => continue,
        };
        let is_ours =
            |head: Vec<u8>| head.is_empty() || String::from_utf8_lossy(&head).contains(mark);
        // Another suite may have removed it just now.
        ensure!(
            files::head(&path, 200).is_ok_and(is_ours) || !path.exists(),
            "{} is not a report of probe's; give --reports another folder",
            path.display()
        );
        ours.push(path);
    }
    ours.iter().try_for_each(|path| files::remove_file(path))
}

/// Writes every report, the index after the pages that it links.
pub fn write(folder: &Path, suite: &Suite, pages: &[CheckPage], history: &History) -> Result<()> {
    // Where the file system can lock, two suites leave the whole set of one of them.
    let _lock = File::open(folder).and_then(|held| held.lock().map(|()| held));
    clear(folder)?;
    files::write(&folder.join(JUNIT), junit::render(suite)?)?;
    files::write(&folder.join(JSON), serde_json::to_string_pretty(suite)? + "\n")?;
    files::write(&folder.join(MARKDOWN), markdown::render(suite))?;
    pages.iter().try_for_each(|page| files::write(&folder.join(&page.name), &page.html))?;
    files::write(&folder.join(INDEX), suite_page(suite, history)?)
}
