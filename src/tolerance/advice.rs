//! How to ignore what a baseline cannot judge, as lines to paste.

use std::collections::{BTreeMap, BTreeSet};

use crate::experiment::quote;

/// More files than this in one folder are named by the folder, as the chunks of a Zarr store are.
const MOST_NAMED: usize = 5;

/// `names` are files, or `STREAM:VARIABLE`. There is at least one.
pub fn how_to_ignore(names: &BTreeSet<String>) -> String {
    let patterns = patterns(names);
    let line = |pattern: &String| format!("\n    {} = \"REASON\"", toml::Value::from(&**pattern));
    let mut lines: String = patterns.iter().take(MOST_NAMED).map(line).collect();
    if patterns.len() > MOST_NAMED {
        lines += &format!("\n    # and {} more", patterns.len() - MOST_NAMED);
    }
    let flag = quote(&format!("{}=REASON", patterns[0]));
    format!("leave it out with --ignore {flag} or, in an experiment, with\n    [ignore]{lines}")
}

fn patterns(names: &BTreeSet<String>) -> Vec<String> {
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for name in names {
        folders.entry(name.split_once('/').map(|(folder, _)| folder)).or_default().push(&**name);
    }
    let named = folders.into_iter().flat_map(|(folder, names)| match folder {
        Some(folder) if names.len() > MOST_NAMED => vec![folder],
        _ => names,
    });
    named.map(pattern).collect()
}

/// A star in a name stands for numbers or for the run's name. `=` would end the flag's pattern.
fn pattern(name: &str) -> String {
    Vec::from_iter(name.split('*').map(globset::escape)).join("*").replace('=', "?")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_their_names_and_cover_a_crowded_folder() {
        let chunks = (0..9).map(|chunk| format!("o.zarr/t/{chunk}"));
        let names = chunks.chain(["u[0].bin", "dt=1/*_a.bin"].map(String::from)).collect();
        assert_eq!(patterns(&names), ["u[[]0[]].bin", "dt?1/*_a.bin", "o.zarr"]);
    }
}
