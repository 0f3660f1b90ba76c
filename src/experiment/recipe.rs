//! A variant with everything filled in, and the fingerprint of what it would run.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::digests::{Digests, hash};
use super::edits::Edit;
use super::inputs::{Listings, inside_run};
use super::shell::{self, Word, find_program, is_executable};
use super::template::{Scope, Text};
use super::validate::suggestion;
use super::{Experiment, Fingerprint, Finished, Input, Resources, Settings, Span, Staged, Variant};
use crate::formats::namelist::Namelist;

/// All that it takes to make one run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recipe {
    pub command: String,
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
    edits: BTreeMap<String, Vec<Edit>>,
    /// The variables to perturb, by staged file. Only a member has any.
    pub fields: BTreeMap<String, Vec<String>>,
    /// Whether the model is told which member it is.
    pub seeded: bool,
    pub timeout: Option<Span>,
    pub finished: Option<Finished>,
    pub failed: Vec<String>,
    /// Patterns for the files that the command redirects its output to.
    #[serde(default)]
    pub logs: Vec<String>,
    pub resources: Resources,
    pub fingerprint: Fingerprint,
    /// The fingerprint together with the paths that it leaves out. A stored run stands for this
    /// recipe only if it has this key.
    pub key: String,
}

/// The system's own tools are not the model, and differ between machines.
fn is_system_tool(path: &Path) -> bool {
    ["/bin", "/usr/bin", "/sbin", "/usr/sbin"].iter().any(|own| path.starts_with(own))
}

impl Recipe {
    /// What to say if the fingerprint holds no program that could be the model.
    pub fn unseen_model(&self) -> Option<&'static str> {
        let mut files = self.programs.iter().chain(self.inputs.values());
        (!files.any(|file| file.stamp.executable && !is_system_tool(&file.source))).then_some(
            "probe cannot tell which program is the model, and will not notice a rebuilt one; \
             name it in `depends`",
        )
    }

    /// The command as one could type it, after the variables that carry its awkward values.
    pub fn command_shown(&self) -> String {
        let carried = self.env.iter().filter(|(name, _)| name.starts_with(shell::CARRIER));
        let carried = carried.map(|(name, value)| format!("{name}={}; ", shell::quote(value)));
        carried.collect::<String>() + self.command.trim()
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
            hash(&(&recipe.command, env, files))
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
            self.command =
                self.command.replace(&format!("\"{variable}\""), &value).replace(&variable, &value);
        }
        for text in self.env.values_mut().chain([&mut self.command]) {
            for file in &self.programs {
                *text = text.replace(&*file.source.to_string_lossy(), &file.digest.to_string());
            }
        }
        self
    }
}

/// Resolves the variants of one experiment. It looks at each file once, so make a new one for
/// each batch of runs.
pub struct Resolver<'a> {
    experiment: &'a Experiment,
    digests: Digests,
    listings: Listings,
    on_path: HashMap<(String, Option<String>), Option<PathBuf>>,
}

impl<'a> Resolver<'a> {
    pub fn new(experiment: &'a Experiment) -> Self {
        let digests = Digests::new(&experiment.ensemble_folder());
        Self {
            experiment,
            digests,
            listings: Listings::new(&experiment.root),
            on_path: HashMap::new(),
        }
    }

    /// The recipe for a run that is called `name` and takes place in `folder`.
    pub fn resolve(&mut self, variant: &Variant, name: &str, folder: &Path) -> Result<Recipe> {
        let layers = variant.layers(self.experiment)?;
        self.combine(&layers, variant.member, name, folder)
            .with_context(|| self.experiment.path.display().to_string())
    }

    fn combine(
        &mut self,
        layers: &[Settings],
        member: usize,
        name: &str,
        folder: &Path,
    ) -> Result<Recipe> {
        let experiment = self.experiment;
        let ensemble = &experiment.definition.ensemble;
        let scope = scope(experiment, layers, member, name, folder)?;
        let (inputs, folders) = self.inputs(layers, &scope)?;
        let staged = |name: &str| {
            let plain = inside_run(Path::new(name))?;
            if !inputs.contains_key(&plain) {
                let advice = suggestion(name, inputs.keys().map(String::as_str).take(50));
                bail!("{name} is not among the staged inputs, so probe cannot change it; {advice}");
            }
            Ok(plain)
        };

        let mut env = BTreeMap::new();
        for (name, value) in layers.iter().flat_map(|layer| &layer.env).collect::<BTreeMap<_, _>>()
        {
            env.insert(name.clone(), scope.text(value).with_context(|| format!("env.{name}"))?);
        }
        let mut edits = BTreeMap::<_, Vec<_>>::new();
        for layer in layers {
            for (files, add) in [(&layer.namelist, false), (&layer.namelist_add, true)] {
                for (file, keys) in files {
                    let edits = edits.entry(staged(file)?).or_default();
                    keys.iter().try_for_each(|(key, value)| {
                        Edit::collect(key, value, add, &scope, edits)
                    })?;
                }
            }
        }
        let mut fields = BTreeMap::new();
        for (file, variables) in ensemble.fields.iter().filter(|_| member > 0) {
            fields.insert(staged(file)?, variables.clone());
        }
        let commands = layers.iter().filter_map(|layer| layer.command.as_deref());
        let is_staged = |name: &str| staged(name).is_ok();
        let command =
            super::command::fill(commands, &scope, &env, &is_staged).context("command")?;
        let logs = command.logs();
        let exe = scope.has_used("exe").then(|| scope.expand("{exe}").ok()).flatten();
        let absent = command.first_program(exe.map(|text| text.real).as_deref()).filter(|text| {
            let path = Path::new(text);
            match path.is_absolute() {
                true => !path.starts_with(folder) && !path.exists(),
                false => !is_staged(text),
            }
        });

        let mut settings = vec![("", &command.text)];
        settings
            .extend(env.iter().chain(&command.outside).map(|(name, text)| (name.as_str(), text)));
        settings.extend(edits.values().flatten().map(|(edit, text)| (edit.key(), text)));
        let values = settings[1..].iter().map(|(_, text)| Word {
            text: text.real.clone(),
            chosen: true,
            ..Word::default()
        });
        let values: Vec<_> = values.filter(|word| word.text.starts_with('/')).collect();
        let search_path = env.get("PATH").map(|text| text.real.clone());
        let mut named = self.named_files(command.words.iter().chain(&values), search_path)?;
        for path in layers.iter().flat_map(|layer| &layer.depends) {
            let path = experiment.folder.join(scope.expand(path).context("depends")?.real);
            let entries = self.listings.of(path, None).context("depends")?.to_vec();
            for source in entries.into_iter().filter_map(|(_, source)| source) {
                named.push(self.file(source)?);
            }
        }

        let resources = layers
            .iter()
            .fold(experiment.definition.slurm.resources(), |all, layer| all.under(&layer.slurm));
        let finished = layers.iter().rev().find_map(|layer| layer.finished.clone());
        let failed: Vec<_> = layers.iter().filter_map(|layer| layer.failed.clone()).collect();
        let noise = (member > 0)
            .then(|| (ensemble.seed_of(member), ensemble.amplitude, ensemble.noise, &fields));
        let layout = [resources.nodes, resources.tasks, resources.cpus_per_task, resources.gpus];
        let portable: Vec<_> = settings.iter().map(|(name, text)| (name, &text.portable)).collect();
        let files = inputs
            .iter()
            .map(|(name, file)| (name.as_str(), file))
            .chain(named.iter().map(|file| ("", file)));
        let (programs, data): (Vec<_>, Vec<_>) = files.partition(|(_, file)| file.stamp.executable);
        let content = |files: Vec<(&str, &Staged)>| {
            hash(&files.iter().map(|(name, file)| (name, file.digest)).collect::<BTreeSet<_>>())
        };
        let fingerprint = Fingerprint {
            executable: content(programs)?,
            inputs: content(data)?,
            settings: hash(&(portable, noise, layout, experiment.reading(), &finished, &failed))?,
        };
        let (run, root) = (folder.to_string_lossy(), experiment.root.to_string_lossy());
        let local = settings.iter().map(|(_, text)| &text.real).chain(command.carried.values());
        let local: Vec<_> = local.map(|text| text.replace(&*run, "").replace(&*root, "")).collect();
        let order: Vec<_> = named.iter().map(|file| file.digest).collect();
        named.retain(|file| file.stamp.executable);

        Ok(Recipe {
            key: hash(&(&fingerprint, local, order, env!("CARGO_PKG_VERSION")))?,
            fingerprint,
            command: command.text.real,
            env: env
                .into_iter()
                .map(|(name, text)| (name, text.real))
                .chain(command.carried)
                .collect(),
            edits: edits
                .into_iter()
                .map(|(file, edits)| (file, edits.into_iter().map(|(edit, _)| edit).collect()))
                .collect(),
            inputs,
            folders,
            writable: layers.iter().flat_map(|layer| layer.writable.clone()).collect(),
            programs: named,
            absent,
            fields,
            seeded: ["seed", "pertlim", "member"].iter().any(|name| scope.has_used(name)),
            timeout: layers.iter().rev().find_map(|layer| layer.timeout),
            finished,
            failed,
            logs,
            resources,
        })
    }

    /// A later layer's file takes the place of an earlier one's of the same name.
    fn inputs(
        &mut self,
        layers: &[Settings],
        scope: &Scope,
    ) -> Result<(BTreeMap<String, Staged>, BTreeSet<String>)> {
        let (mut files, mut folders) = (BTreeMap::new(), BTreeSet::new());
        for layer in layers {
            let mut own = BTreeMap::<_, Staged>::new();
            for input in &layer.inputs {
                let (from, to) = match input {
                    Input::Path(from) => (from, None),
                    Input::Renamed { from, to } => (from, Some(scope.expand(to)?.real)),
                };
                let from = self.experiment.folder.join(scope.expand(from).context("inputs")?.real);
                for (name, source) in self.listings.of(from, to).context("inputs")?.to_vec() {
                    let Some(source) = source else {
                        folders.insert(name);
                        continue;
                    };
                    if let Some(other) = own.get(&name).filter(|other| other.source != source) {
                        bail!(
                            "{} and {} would both be staged as {name}; write one as {{ from = \"PATH\", to = \"NAME\" }}",
                            other.source.display(),
                            source.display()
                        );
                    }
                    own.insert(name, self.file(source)?);
                }
            }
            files.append(&mut own);
        }
        Ok((files, folders))
    }

    /// The files that `words` name: by absolute path, or as programs on the search path.
    fn named_files<'w>(
        &mut self,
        words: impl Iterator<Item = &'w Word>,
        search_path: Option<String>,
    ) -> Result<Vec<Staged>> {
        let mut files = Vec::new();
        for word in words {
            let after_equals = word.text.split_once('=').map(|(_, value)| value);
            let parts = word.text.split_whitespace().filter(|part| part.starts_with('/'));
            for text in [word.text.as_str()].into_iter().chain(after_equals).chain(parts) {
                let path = if text.contains('/') {
                    Some(PathBuf::from(text)).filter(|path| path.is_absolute() && path.is_file())
                } else {
                    let key = (text.to_owned(), search_path.clone());
                    let search = || find_program(text, search_path.as_deref());
                    self.on_path
                        .entry(key)
                        .or_insert_with(search)
                        .clone()
                        .filter(|path| word.chosen || !is_system_tool(path))
                };
                let is_volatile = |path: &PathBuf| {
                    ["/proc", "/sys", "/dev/std", "/dev/fd"].iter().any(|own| text.starts_with(own))
                        && !is_executable(path)
                };
                if let Some(path) = path.filter(|path| !is_volatile(path)) {
                    files.push(self.file(path)?);
                }
            }
        }
        files.dedup();
        Ok(files)
    }

    fn file(&mut self, source: PathBuf) -> Result<Staged> {
        let (stamp, digest) = self.digests.of(&source)?;
        Ok(Staged { source, stamp, digest })
    }
}

fn scope<'a>(
    experiment: &'a Experiment,
    layers: &'a [Settings],
    member: usize,
    name: &str,
    folder: &Path,
) -> Result<Scope<'a>> {
    let ensemble = &experiment.definition.ensemble;
    let real = |text: String| Text::plain(if member == 0 { "0".to_owned() } else { text });
    let probe = std::env::current_exe().context("cannot tell where probe itself lies")?;
    let built_in = [
        Text::plain(ensemble.seed_of(member)),
        real(format!("{:e}", ensemble.nominal_amplitude())),
        real(format!("{:.9e}", ensemble.pertlim_of(member))),
        Text::plain(member),
        Text::local(name),
        Text::local(folder.display()),
        Text::local(experiment.folder.display()),
        Text::local(probe.display()),
    ];
    let vars =
        layers.iter().flat_map(|layer| &layer.vars).map(|(name, value)| (name.as_str(), value));
    Ok(Scope::new(vars.collect(), built_in, &experiment.folder))
}
