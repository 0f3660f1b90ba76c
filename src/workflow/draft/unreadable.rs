//! The files of a run's folder that probe cannot read. Most are inputs, which it need not read.

use std::path::Path;

use walkdir::WalkDir;

use crate::formats::parallel;
use crate::formats::run::{Reading, has_data_extension};
use crate::formats::{Format, Sniffed};
use crate::stats;

/// Their names, relative to `folder`.
pub(super) fn files(folder: &Path, reading: &Reading) -> Vec<String> {
    let (mut files, mut unlisted) = (Vec::new(), Vec::new());
    for entry in WalkDir::new(folder).follow_links(true).min_depth(1) {
        match entry {
            Ok(entry) => files.extend(entry.file_type().is_file().then(|| entry.into_path())),
            Err(error) => unlisted.extend(error.path().map(Path::to_owned)),
        }
    }
    let verdicts = parallel::in_groups(&files, |path| is_unreadable(path, reading));
    let unreadable = files.iter().zip(verdicts).filter(|(_, is)| *is).map(|(path, _)| path);
    let name = |path: &Path| Some(path.strip_prefix(folder).ok()?.to_string_lossy().into_owned());
    unreadable.chain(&unlisted).filter_map(|path| name(path)).collect()
}

/// Text and bytes of no known format are never in the way, since they are judged as they are.
fn is_unreadable(path: &Path, reading: &Reading) -> bool {
    let Ok(Sniffed { format, .. }) = Sniffed::new(path) else { return true };
    let is_data = has_data_extension(&path.to_string_lossy())
        || !matches!(format, None | Some(Format::Text | Format::Unformatted | Format::Table));
    // The user's dimensions are those of the output, and need not be in an input.
    let plain = Reading { ignored: reading.ignored.clone(), ..Reading::default() };
    is_data && stats::reduce(path, &plain).is_err()
}
