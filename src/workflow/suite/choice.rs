//! Which experiments a suite runs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use crate::experiment::{Definition, Experiment, UnknownPlatform};
use crate::formats::files::folder_of;
use crate::report::text::some_of;

/// The name under which a fault of the whole suite is reported.
pub(super) const WHOLE_SUITE: &str = "suite";

/// The experiments of a suite, and those that could not be loaded.
pub struct Choice {
    /// The folder beside `experiments/` that gets `reports/` and `history/`.
    pub root: PathBuf,
    pub experiments: Vec<Experiment>,
    /// What was asked for and cannot be run, by name.
    pub faults: Vec<(String, anyhow::Error)>,
}

/// The folder that holds the nearest `experiments/`.
pub fn nearest_root() -> Result<PathBuf> {
    Ok(folder_of(&Experiment::nearest_folder()?).canonicalize()?)
}

impl Choice {
    /// The experiments that are named, and those that have any of the tags. With neither, all.
    pub fn new(names: &[String], tags: &[String], platform: Option<&str>) -> Result<Self> {
        let mut choice = Self { root: PathBuf::new(), experiments: Vec::new(), faults: Vec::new() };
        for name in names {
            choice.add(Path::new(name), Experiment::find(Some(name), platform));
        }
        if names.is_empty() || !tags.is_empty() {
            match Experiment::files_in(&Experiment::nearest_folder()?) {
                Ok(files) => choice.add_tagged(&files, tags, platform),
                Err(error) => choice.faults.push((WHOLE_SUITE.to_owned(), error)),
            }
        }
        choice.root = match (choice.experiments.first(), nearest_root()) {
            (Some(first), _) => first.root.clone(),
            (None, Ok(root)) => root,
            (None, Err(error)) => {
                return Err(choice.faults.pop().map_or(error, |(_, fault)| fault));
            }
        };
        Ok(choice)
    }

    fn add_tagged(&mut self, files: &[PathBuf], tags: &[String], platform: Option<&str>) {
        let mut known = BTreeSet::new();
        for file in files {
            // The tags of a faulty file are unknown, so it counts as chosen.
            let loaded = Experiment::load_on(file, platform);
            let own = match &loaded {
                Ok(experiment) => Some(experiment.definition.tags.clone()),
                Err(error) if error.is::<UnknownPlatform>() => {
                    Definition::of(file).ok().map(|own| own.tags)
                }
                Err(_) => None,
            };
            if tags.is_empty()
                || own.as_ref().is_none_or(|own| own.iter().any(|tag| tags.contains(tag)))
            {
                self.add(file, loaded);
            }
            known.extend(own.into_iter().flatten());
        }

        for tag in tags.iter().filter(|tag| !known.contains(*tag)) {
            let advice = match known.is_empty() {
                true => "put tags = [\"NAME\"] at the top of an experiment".to_owned(),
                false => format!("the tags are {}", some_of(&known, 12)),
            };
            let fault = anyhow!("no experiment has the tag '{tag}'; {advice}");
            self.faults.push((WHOLE_SUITE.to_owned(), fault));
        }
    }

    fn add(&mut self, asked: &Path, found: Result<Experiment>) {
        let experiment = match found {
            Ok(experiment) => experiment,
            Err(error) => {
                let name = asked.file_name().unwrap_or_default().to_string_lossy();
                return self.faults.push((name.trim_end_matches(".toml").to_owned(), error));
            }
        };
        match self.experiments.iter().find(|other| other.name == experiment.name) {
            None => {
                let companion = experiment.companion();
                self.experiments.push(experiment);
                companion.into_iter().for_each(|single| self.add(asked, Ok(single)));
            }
            Some(other) if other.folder == experiment.folder => {}
            Some(other) => {
                let (a, b) = (other.path.display(), experiment.path.display());
                let error =
                    anyhow!("{a} and {b} would share one history; rename one, or run two suites");
                self.faults.push((experiment.name, error));
            }
        }
    }
}
