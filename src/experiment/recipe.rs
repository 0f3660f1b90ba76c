//! A variant with everything filled in.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::digests::hash;
use super::edits::Edit;
use super::programs::is_system_tool;
use super::shell;
use super::{Fingerprint, Finished, Resources, Span, Staged};
use crate::formats::namelist::Namelist;

/// All that it takes to make one run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recipe {
    /// Scripts for bash, one after the other.
    pub commands: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// By their names in the run folder.
    pub inputs: BTreeMap<String, Staged>,
    /// The staged folders, some of which may be empty.
    pub folders: BTreeSet<String>,
    pub writable: Vec<String>,
    /// The programs that are run from where they lie.
    pub programs: Vec<Staged>,
    /// The program that the command begins with, if its path leads nowhere.
    pub absent: Option<String>,
    /// The relative paths in the command that are programs as seen from the experiment file.
    #[serde(rename = "beside")]
    pub programs_by_file: Vec<String>,
    pub(super) edits: BTreeMap<String, Vec<Edit>>,
    /// The variables to perturb, by staged file. Only a member has any.
    pub fields: BTreeMap<String, Vec<String>>,
    /// Whether the model is told which member it is.
    pub seeded: bool,
    pub timeout: Option<Span>,
    #[serde(flatten)]
    pub watch: LogWatch,
    pub resources: Resources,
    pub fingerprint: Fingerprint,
    /// The fingerprint together with the paths that it leaves out. A stored run stands for this
    /// recipe only if it has this key.
    pub key: String,
}

/// What tells how a run went, besides its exit status. Reports of a crash always do.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LogWatch {
    /// What to wait for once the command has returned.
    pub finished: Option<Finished>,
    /// Regular expressions for lines that mean failure.
    pub failed: Vec<String>,
    /// Regular expressions for lines that mean none, whatever else they match.
    pub harmless: Vec<String>,
    /// Where else `failed` is looked for, if the run changes the file; with `true`, only in what it adds.
    pub outer_paths: Vec<(String, bool)>,
}

impl Recipe {
    /// Whether noise reaches the run: through its files, or through a seed that the model is told.
    pub fn is_perturbed(&self) -> bool {
        self.seeded || !self.fields.is_empty()
    }

    /// What to say if the fingerprint holds no program that could be the model.
    pub fn unseen_model(&self) -> Option<&'static str> {
        self.own_programs().is_empty().then_some(
            "probe cannot tell which program is the model, and will not notice a rebuilt one; \
             name it in `depends`",
        )
    }

    /// The hashes of the programs that may be the model.
    pub fn own_programs(&self) -> BTreeSet<u64> {
        let files = self.programs.iter().chain(self.inputs.values());
        let own = files.filter(|file| file.stamp.executable && !is_system_tool(&file.source));
        own.map(|file| file.digest).collect()
    }

    /// The command as one could type it, after the variables that carry its awkward values.
    pub fn command_shown(&self) -> String {
        let carried = self.env.iter().filter(|(name, _)| name.starts_with(shell::CARRIER));
        let carried = carried.map(|(name, value)| format!("{name}={}; ", shell::quote(value)));
        let commands: Vec<_> = self.commands.iter().map(|command| command.trim()).collect();
        carried.collect::<String>() + &commands.join("\n")
    }

    /// The content of each staged namelist that has keys to set.
    pub fn namelists(&self) -> Result<BTreeMap<&str, Vec<u8>>> {
        let mut edited = BTreeMap::new();
        for (name, edits) in &self.edits {
            let source = &self.inputs[name].source;
            let mut namelist = Namelist::read(source)?;
            for edit in edits {
                let context = || format!("cannot set {} in {}", edit.key(), source.display());
                edit.apply(&mut namelist).with_context(context)?;
            }
            if namelist.has_no_groups() {
                super::overrides::ensure_none(name, &self.edits, &self.inputs)?;
            }
            edited.insert(name.as_str(), namelist.bytes().to_vec());
        }
        Ok(edited)
    }

    /// Whether the model could tell the two apart, Slurm's resources aside. Both have to be
    /// resolved for the same name and folder.
    pub fn differs_from(&self, other: &Self) -> Result<bool> {
        let effect = |recipe: &Self| {
            let mut files: BTreeMap<_, _> =
                recipe.inputs.iter().map(|(name, file)| (name.as_str(), file.digest)).collect();
            for (name, bytes) in recipe.namelists()? {
                files.insert(name, twox_hash::XxHash3_64::oneshot(&bytes));
            }
            // A variable that is set to what it would have been anyway changes nothing.
            let mut env = recipe.env.clone();
            env.retain(|name, value| std::env::var(name).ok().as_ref() != Some(value));
            hash(&(&recipe.commands, env, files))
        };
        Ok(effect(self)? != effect(other)?)
    }

    /// The same recipe with hashes for its programs' paths, so that copies of a program are alike.
    /// It is for comparing, not for running.
    pub fn by_content(mut self) -> Self {
        let (carried, env): (BTreeMap<_, _>, _) =
            self.env.into_iter().partition(|(name, _)| name.starts_with(shell::CARRIER));
        self.env = env;
        for (name, value) in carried {
            let variable = format!("${{{name}}}");
            for command in &mut self.commands {
                *command =
                    command.replace(&format!("\"{variable}\""), &value).replace(&variable, &value);
            }
        }
        for text in self.env.values_mut().chain(&mut self.commands) {
            for file in &self.programs {
                *text = text.replace(&*file.source.to_string_lossy(), &file.digest.to_string());
            }
        }
        self
    }
}
