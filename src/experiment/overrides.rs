//! MOM6 reads several files, and an `#override` line in one undoes an edit in another.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::edits::Edit;
use super::inputs::Staged;
use crate::formats::namelist::Namelist;

/// Larger inputs are taken for data.
const LARGEST_PARAMETER_FILE: u64 = 1 << 20;

/// Fails if another input overrides a key that is set in the file `edited`, and is not set too.
pub(super) fn ensure_none(
    edited: &str,
    edits: &BTreeMap<String, Vec<Edit>>,
    inputs: &BTreeMap<String, Staged>,
) -> Result<()> {
    for (name, input) in inputs {
        if input.source.metadata().is_ok_and(|file| file.len() > LARGEST_PARAMETER_FILE) {
            continue;
        }
        let Ok(other) = Namelist::read(&input.source) else { continue };
        for key in edits[edited].iter().map(Edit::key).filter(|key| other.overrides(key)) {
            ensure!(
                edits.get(name).into_iter().flatten().any(|edit| edit.key() == key),
                "setting {key} in {edited} has no effect, since {name} has an #override line for it; set it in {name}"
            );
        }
    }
    Ok(())
}
