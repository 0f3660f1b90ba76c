//! One command from those of `[model]`, a build and a mode.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

use super::Commands;
use super::shell::{Scripts, Word, read};
use super::template::{Scope, Text};

pub(super) const INNER: &str = "{command}";

/// The command of a run. Each of `layers` may wrap the one before it, as `{command}`.
pub(super) fn fill<'a>(
    layers: impl Iterator<Item = &'a Commands>,
    scope: &Scope,
    env: &BTreeMap<String, Text>,
) -> Result<Scripts> {
    let mut templates = Vec::<String>::new();
    for layer in layers {
        let inner = std::mem::take(&mut templates);
        for script in layer.all() {
            // A file saved on Windows keeps its line ends inside a string of several lines.
            let script = script.replace("\r\n", "\n");
            match &inner[..] {
                _ if !script.contains(INNER) => templates.push(script),
                [only] => {
                    ensure_wraps_whole(&script, only, scope, env)?;
                    templates.push(script.replace(INNER, only.trim()));
                }
                several => {
                    ensure!(
                        script.trim() == INNER,
                        "{INNER} is a list, so it has to be a whole item, as in [\"first\", \
                         \"{INNER}\"]; to wrap the model, put a variable such as {{launcher}} \
                         before it and set that in vars"
                    );
                    templates.extend_from_slice(several);
                }
            }
        }
    }
    read(&templates, scope, env)
}

/// Words before or after `{command}` reach only one of its statements, which may not be the model's.
fn ensure_wraps_whole(
    outer: &str,
    inner: &str,
    scope: &Scope,
    env: &BTreeMap<String, Text>,
) -> Result<()> {
    const MARK: &str = "probe-inner-command";
    // Inside quotes, the space stays part of the word.
    let outer = read(&[outer.replace(INNER, &format!("{MARK} "))], scope, env)?.words;
    let is_added = |word: &&Word| {
        word.arrows == 0 && ![MARK, "$", "{", "then", "else", "do"].contains(&&*word.text)
    };
    let marks: BTreeSet<_> =
        outer.iter().filter(|word| word.text == MARK).map(|word| word.statement).collect();
    if outer.iter().filter(is_added).any(|word| marks.contains(&word.statement)) {
        let mut statements = read(&[inner], scope, env)?.words;
        statements.retain(|word| !word.nested);
        statements.dedup_by_key(|word| word.statement);
        ensure!(
            statements.iter().skip(1).all(|first_word| first_word.text == "tee"),
            "the words around {INNER} would reach only one of its several statements; put a \
             variable such as {{launcher}} before the model and set that in vars, or use env"
        );
    }
    Ok(())
}
