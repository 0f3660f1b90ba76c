//! What to run, and where it lives.
//!
//! ```text
//! ensembles/EXPERIMENT/reference, member-001, build-NAME, twin   the ensemble
//!                      builds/NAME                           a build under test
//!                      reruns/BUILD/NAME                     its further runs after a failure
//!                      modes/BUILD/NAME                      its identity modes
//! ```

use super::folder::RunFolder;
use crate::experiment::{Experiment, Mode, Recipe, Resolver, Variant};
use crate::tolerance::TWIN;

const REFERENCE: &str = "reference";

/// A variant of an experiment that is to be run.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    pub experiment: &'a Experiment,
    pub variant: Variant,
    pub name: String,
    /// It is timed, so nothing else runs beside it on this machine.
    pub alone: bool,
    /// It is run again although it is stored.
    pub fresh: bool,
    pub(in crate::workflow) in_ensemble: bool,
    pub(in crate::workflow) is_rerun: bool,
}

impl<'a> Request<'a> {
    /// The reference first, then that many members, the sound builds that are not skipped, and last
    /// the twin.
    pub fn ensemble(experiment: &'a Experiment, members: usize) -> Vec<Self> {
        let definition = &experiment.definition;
        let sound = definition
            .ensemble
            .builds
            .iter()
            .filter(|name| definition.builds[*name].skip.is_none());
        let sound = sound.map(|build| Self {
            name: format!("build-{build}"),
            in_ensemble: true,
            ..Self::build(experiment, Some(build))
        });
        [0].into_iter()
            .chain(definition.ensemble.numbers(members))
            .map(|member| Self::member(experiment, member))
            .chain(sound)
            .chain([Self::twin(experiment)])
            .collect()
    }

    /// Member 0 is the reference.
    pub fn member(experiment: &'a Experiment, member: usize) -> Self {
        let name = if member == 0 { REFERENCE.to_owned() } else { format!("member-{member:03}") };
        let variant = Variant::member(member);
        Self { variant, name, in_ensemble: true, ..Self::build(experiment, None) }
    }

    /// The reference once more, after the runs that are requested before it.
    pub fn twin(experiment: &'a Experiment) -> Self {
        Self { name: TWIN.to_owned(), ..Self::member(experiment, 0) }
    }

    /// A third run of the reference, for when the first two differ.
    pub fn second_twin(experiment: &'a Experiment) -> Self {
        Self::member(experiment, 0).again("2")
    }

    /// The same run once more, as `twin-NAME`. It is stored until the twin runs again.
    pub fn again(&self, name: &str) -> Self {
        Self { name: format!("{TWIN}-{name}"), fresh: false, ..self.clone() }
    }

    pub(super) fn is_reference(&self) -> bool {
        self.in_ensemble && self.name == REFERENCE
    }

    pub(super) fn is_twin(&self) -> bool {
        self.in_ensemble && self.name.starts_with(TWIN)
    }

    /// Whether both are parts of one ensemble.
    pub(super) fn is_sibling(&self, other: &Request) -> bool {
        self.in_ensemble && other.in_ensemble && self.experiment.path == other.experiment.path
    }

    /// A fresh run of a build, or with `None` of `[model]`. It is its modes' base run too.
    pub fn build(experiment: &'a Experiment, build: Option<&str>) -> Self {
        let name = build.unwrap_or(REFERENCE).to_owned();
        Self {
            experiment,
            variant: Variant::build(build),
            name,
            alone: false,
            fresh: false,
            in_ensemble: false,
            is_rerun: false,
        }
    }

    /// A build once more, with the noise of `member`, or with none for 0. Its first run is kept.
    pub fn rerun(experiment: &'a Experiment, build: Option<&str>, member: usize) -> Self {
        Self {
            variant: Variant { member, ..Variant::build(build) },
            name: if member == 0 { "repeat" } else { "noisy" }.to_owned(),
            is_rerun: true,
            ..Self::build(experiment, build)
        }
    }

    /// A fresh run of a mode. If it takes files from the base run, request that before it.
    pub fn mode(experiment: &'a Experiment, build: Option<&str>, mode: &Mode) -> Self {
        let variant = Variant { mode: Some(mode.clone()), ..Variant::build(build) };
        Self { variant, name: mode.name.clone(), ..Self::build(experiment, build) }
    }

    /// Patterns for the files that it takes from its build's own run.
    pub(super) fn taken_from_base(&self) -> &[String] {
        self.variant.mode.as_ref().map_or(&[], |mode| &mode.settings.from_base)
    }

    /// Whether it is a build under test that would run just what `[model]` does.
    pub(super) fn is_copy_of_model(&self) -> bool {
        if self.in_ensemble || self.variant.mode.is_some() || self.variant.build.is_none() {
            return false;
        }
        let mut resolver = Resolver::new(self.experiment);
        let recipes = [&self.variant, &Variant::default()]
            .map(|own| resolver.preview(own).map(Recipe::by_content));
        let [Ok(own), Ok(model)] = recipes else { return false };
        own.fingerprint.executable == model.fingerprint.executable
            && own.fingerprint.inputs == model.fingerprint.inputs
            && own.differs_from(&model).is_ok_and(|differs| !differs)
    }

    fn build_name(&self) -> &str {
        self.variant.build.as_deref().unwrap_or(REFERENCE)
    }

    pub(super) fn folder(&self) -> RunFolder {
        let home = self.experiment.ensemble_folder();
        match &self.variant.mode {
            _ if self.in_ensemble => RunFolder(home.join(&self.name)),
            _ if self.is_rerun => {
                RunFolder(home.join("reruns").join(self.build_name()).join(&self.name))
            }
            None => self.base_folder(),
            Some(_) => RunFolder(home.join("modes").join(self.build_name()).join(&self.name)),
        }
    }

    pub(super) fn base_folder(&self) -> RunFolder {
        RunFolder(self.experiment.ensemble_folder().join("builds").join(self.build_name()))
    }

    /// Each build has a lock of its own, so that separate CI jobs can test builds side by side.
    pub(super) fn lock_name(&self) -> Option<&str> {
        (!self.in_ensemble).then(|| self.build_name())
    }

    /// Tells it from the runs of other experiments and builds.
    pub(super) fn label(&self) -> String {
        match (self.variant.mode.is_some() || self.is_rerun, &self.variant.build) {
            (true, Some(build)) => format!("{} {build} {}", self.experiment.name, self.name),
            _ => format!("{} {}", self.experiment.name, self.name),
        }
    }
}
