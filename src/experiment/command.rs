//! One command from those of `[model]`, a build and a mode.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

use super::shell::{Command, KEYWORDS, Word, read};
use super::template::{Scope, Text};

/// The command of a run. Each of `layers` may wrap the one before it, as `{command}`.
pub(super) fn fill<'a>(
    layers: impl Iterator<Item = &'a str>,
    scope: &Scope,
    env: &BTreeMap<String, Text>,
    is_staged: &dyn Fn(&str) -> bool,
) -> Result<Command> {
    let mut template = String::new();
    for layer in layers {
        // A file saved on Windows keeps its line ends inside a string of several lines.
        let layer = layer.replace("\r\n", "\n");
        if layer.contains("{command}") {
            ensure_wraps_whole(&layer, &template, scope, env)?;
        }
        template = layer.replace("{command}", template.trim());
    }
    let mut command = read(&template, scope, env)?;
    for path in scope.relocated.borrow().iter() {
        ensure!(
            !command.writes_under(&scope.folder.join(path)),
            "it may write to or remove {path}, which exists beside the experiment file; give that value \
             as {{dir}}/{path} if you mean that one, or as {{run}}/NAME for one of the run's own"
        );
    }
    let folder = format!("{}/", scope.folder.display());
    let mut places = command.beside(scope.folder, is_staged)?;
    places.sort_by_key(|&place| command.words[place].start);
    for place in places.into_iter().rev() {
        command.prefix(place, &folder);
    }
    if let Some(first) = command.words.iter_mut().min_by_key(|word| word.start) {
        first.chosen = true;
    }
    Ok(command)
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
    let outer = read(&outer.replace("{command}", &format!("{MARK} ")), scope, env)?;
    let is_added = |word: &Word| word.text != MARK && !KEYWORDS.contains(&&*word.text);
    let mut marks = outer.words.iter().filter(|word| word.text == MARK && word.statement.is_some());
    if marks.any(|mark| outer.beside_in_statement(mark).any(is_added)) {
        let inner = read(inner, scope, env)?;
        let acts = |word: &&Word| !word.nested && is_added(word) && inner.program_of(word) != "tee";
        let statements = inner.words.iter().filter(acts).filter_map(|word| word.statement);
        ensure!(
            statements.collect::<BTreeSet<_>>().len() <= 1,
            "the words around {{command}} would reach only one of its several statements; put a \
             variable such as {{launcher}} before the model and set that in vars, or use env"
        );
    }
    Ok(())
}
