//! The identity modes that ICON and CIME have names for.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use indexmap::IndexMap;

use super::suggestion::suggestion;
use super::{Comparison, Experiment, Settings};

/// A mode's names in lower case, probe's own first, and what it compares. For a mode that cannot run
/// undeclared, the last part is what its table might hold.
type Standard = (&'static [&'static str], Comparison, Option<&'static str>);

const RESTART: Option<&str> =
    Some("from_base = [\"restart.nc\"] and the key that makes it restart");
const NPROMA: Option<&str> = Some("namelist = { \"model.nml\" = { nproma = 17 } }");
const REFINE: Option<&str> =
    Some("order = 2 and refine = [{ vars.steps = 32 }, { vars.steps = 64 }]");
const SANITIZER: Option<&str> = Some("command = \"compute-sanitizer {command}\"");

const STANDARD: [Standard; 14] = [
    (&["base", "b", "sms"], Comparison::Status, None),
    (&["repeat", "rep"], Comparison::Repeat, None),
    (&["update", "u", "baseline"], Comparison::Reference, None),
    (&["restart", "r", "ers"], Comparison::AfterRestart, RESTART),
    (&["nproma", "n"], Comparison::Exact, NPROMA),
    (&["mpi", "m", "pem"], Comparison::Exact, Some("vars = { ranks = 2 }")),
    (&["openmp", "o", "pet", "omp"], Comparison::Exact, Some("env.OMP_NUM_THREADS = 1")),
    (&["restart-layout", "erp"], Comparison::AfterRestart, RESTART),
    (&["output"], Comparison::CommonTimes, Some("another output interval")),
    (&["graph", "g", "graphs"], Comparison::Exact, Some("the key that turns graphs on")),
    (&["sanitizer", "c", "compute-sanitizer"], Comparison::Status, SANITIZER),
    (&["tolerance", "t"], Comparison::Tolerance, None),
    (&["performance", "p"], Comparison::Timing, None),
    (&["convergence"], Comparison::Convergence, REFINE),
];

fn standard_named(name: &str) -> Option<&'static Standard> {
    STANDARD.iter().find(|(names, ..)| names.iter().any(|known| known.eq_ignore_ascii_case(name)))
}

/// probe's name for a standard mode, and any other as it is.
pub(super) fn canonical(name: &str) -> &str {
    standard_named(name).map_or(name, |(names, ..)| names[0])
}

/// One identity mode of an experiment.
#[derive(Clone, Debug)]
pub struct Mode {
    pub name: String,
    pub comparison: Comparison,
    pub settings: Settings,
    /// One of its `refine` tables, which is laid over `settings`.
    pub(super) refinement: Option<Settings>,
}

impl Mode {
    pub(super) fn new(name: &str, mut settings: Settings) -> Self {
        let usual = standard_named(name).map_or(Comparison::Exact, |(_, usual, _)| *usual);
        let name = canonical(name).to_owned();
        if name == "sanitizer" {
            // compute-sanitizer passes on the model's exit status, whatever it found.
            settings.failed.get_or_insert_with(|| "SUMMARY: [1-9][0-9]* (error|hazard)".into());
        }
        Self { name, comparison: settings.compare.unwrap_or(usual), settings, refinement: None }
    }

    /// The finer runs of a convergence mode, each as a mode of its own.
    pub fn refinements(&self) -> impl Iterator<Item = Self> {
        self.settings.refine.iter().zip(1..).map(|(refinement, number)| Self {
            name: format!("{}.refine-{number}", self.name),
            refinement: Some(refinement.clone()),
            ..self.clone()
        })
    }

    /// The builds that it names, with `None` for `[model]`.
    pub fn builds(&self) -> impl Iterator<Item = Option<&str>> {
        let names = self.settings.build.iter().flat_map(|names| names.all());
        names.map(|name| Some(name.as_str()).filter(|name| *name != "reference"))
    }

    /// A mode that names no build applies to all.
    pub fn applies_to(&self, build: Option<&str>) -> bool {
        self.settings.build.is_none() || self.builds().any(|own| own == build)
    }
}

impl Experiment {
    /// The modes that the file declares: the standard ones in their usual order, then the others.
    pub fn modes(&self) -> Vec<Mode> {
        let declared = self.definition.modes.iter();
        let mut modes: Vec<_> = declared.map(|(name, own)| Mode::new(name, own.clone())).collect();
        let place = |mode: &Mode| STANDARD.iter().position(|(names, ..)| names[0] == mode.name);
        modes.sort_by_key(|mode| place(mode).unwrap_or(usize::MAX));
        modes
    }

    /// The modes that `words` ask for, each once. A word is a name or ICON's letters such as rnmo.
    pub fn modes_named(&self, words: &[String]) -> Result<Vec<Mode>> {
        let declared = self.modes();
        let mut modes = IndexMap::new();
        for word in words.iter().map(|word| word.trim()) {
            ensure!(!word.is_empty(), "a mode's name is empty");
            let known = standard_named(word).is_some() || declared.iter().any(|m| m.name == word);
            let letters: Vec<_> = word.chars().map(String::from).collect();
            let are_letters = letters.iter().all(|letter| standard_named(letter).is_some());
            for name in if !known && are_letters { letters } else { vec![word.to_owned()] } {
                let mode = self.mode(&name, &declared)?;
                modes.entry(mode.name.clone()).or_insert(mode);
            }
        }
        Ok(modes.into_values().collect())
    }

    fn mode(&self, name: &str, declared: &[Mode]) -> Result<Mode> {
        if let Some(mode) = declared.iter().find(|mode| mode.name == canonical(name)) {
            return Ok(mode.clone());
        }
        let file = self.path.display();
        match standard_named(name) {
            Some((.., None)) => Ok(Mode::new(name, Settings::default())),
            Some(([name, ..], _, Some(example))) => bail!(
                "{file} does not declare the mode {name}; add [modes.{name}] with {example}, or \
                 with skip = \"REASON\""
            ),
            _ => {
                let own = declared.iter().map(|mode| mode.name.as_str());
                let known =
                    BTreeSet::from_iter(own.chain(STANDARD.iter().map(|(names, ..)| names[0])));
                bail!("{file} has no mode '{name}'; {}", suggestion(name, known))
            }
        }
    }
}
