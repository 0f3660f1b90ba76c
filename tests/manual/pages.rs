//! The pages of the manual, and the code in them.

use std::path::{Path, PathBuf};

use regex::Regex;

pub fn all() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = root.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut pages = Vec::from_iter(docs.filter(|page| page.extension() == Some("md".as_ref())));
    pages.push(root.join("README.md"));
    pages.sort();
    pages
}

pub struct Code {
    /// The page and the line.
    pub place: String,
    pub text: String,
}

/// The fenced blocks in a language, which is a regular expression.
pub fn blocks(language: &str) -> Vec<Code> {
    matches(&format!(r"(?ms)^ *```(?:{language})\n(.*?)^ *```$"))
}

/// The first group of each match, in all pages.
pub fn matches(pattern: &str) -> Vec<Code> {
    let (pattern, mut found) = (Regex::new(pattern).unwrap(), Vec::new());
    for page in all() {
        let text = std::fs::read_to_string(&page).unwrap();
        for code in pattern.captures_iter(&text).filter_map(|groups| groups.get(1)) {
            let line = text[..code.start()].matches('\n').count() + 1;
            let place = format!("{}:{line}", page.display());
            found.push(Code { place, text: code.as_str().to_owned() });
        }
    }
    assert!(!found.is_empty(), "no page has {pattern}");
    found
}
