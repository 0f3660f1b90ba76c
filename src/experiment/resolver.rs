//! From a variant to its recipe, and to the fingerprint of what that would run.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::digests::{Digests, hash};
use super::edits::Edit;
use super::inputs::{Listings, inside_run};
use super::programs::{find_program, is_executable, is_per_process, is_system_tool, misplaced};
use super::shell::Word;
use super::suggestion::suggestion;
use super::template::{Scope, Text, placeholders};
use super::{Experiment, Fingerprint, Input, Recipe, Settings, Staged, Variant};
use crate::formats::run::Reading;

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
        // Paths in `inputs` do start at the experiment file.
        scope.take_path_above();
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
            let plain = inside_run(Path::new(file))?;
            let is_folder = plain.is_empty()
                || inputs
                    .keys()
                    .any(|own| Path::new(own).parent().is_some_and(|own| own.starts_with(&plain)));
            fields.insert(if is_folder { plain } else { staged(file)? }, variables.clone());
        }
        let commands = layers.iter().filter_map(|layer| layer.command.as_ref());
        let is_staged = |name: &str| staged(name).is_ok();
        let command = super::command::fill(commands, &scope, &env).context("command")?;
        let is_above =
            |path: &&str| path.starts_with("../") && experiment.folder.join(path).is_file();
        let in_command = command.relative_paths().find(is_above).map(str::to_owned);
        // In `LD_LIBRARY_PATH`, say, such a path would fail nothing and test the wrong build.
        if let Some(path) = scope.take_path_above().or(in_command) {
            return Err(misplaced(&path));
        }
        let beside = command.relative_paths().filter(|path| !is_staged(path));
        let beside = beside.filter(|path| is_executable(&experiment.folder.join(path)));
        let beside = beside.map(str::to_owned).collect();
        let exe = scope.has_used("exe").then(|| scope.expand("{exe}").ok()).flatten();
        let absent = command.first_program(exe.map(|text| text.real).as_deref()).filter(|text| {
            let path = Path::new(text);
            match path.is_absolute() {
                true => !path.starts_with(folder) && !path.exists(),
                false => !is_staged(text),
            }
        });

        let mut settings: Vec<_> = command.scripts.iter().map(|script| ("", script)).collect();
        settings
            .extend(env.iter().chain(&command.outside).map(|(name, text)| (name.as_str(), text)));
        settings.extend(edits.values().flatten().map(|(edit, text)| (edit.key(), text)));
        let values = settings[command.scripts.len()..].iter().map(|(_, text)| Word {
            text: text.real.clone(),
            chosen: true,
            ..Word::default()
        });
        let values: Vec<_> = values.filter(|word| word.text.starts_with('/')).collect();
        let search_path = env.get("PATH").map(|text| text.real.clone());
        let mut named = self.named_files(command.arguments().chain(&values), search_path)?;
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
        let harmless: Vec<_> = layers.iter().filter_map(|layer| layer.harmless.clone()).collect();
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
        let settings_with =
            |reading: Reading| hash(&(&portable, noise, layout, reading, &finished, &failed));
        let fingerprint = Fingerprint {
            executable: content(programs)?,
            inputs: content(data)?,
            settings: settings_with(experiment.reading())?,
        };
        // A baseline depends on `[ignore]`. A stored run does not, as it is applied to its table.
        let unignored = Reading { ignored: BTreeMap::new(), ..experiment.reading() };
        let of_run = Fingerprint { settings: settings_with(unignored)?, ..fingerprint.clone() };
        let (run, root) = (folder.to_string_lossy(), experiment.root.to_string_lossy());
        let local = settings.iter().map(|(_, text)| &text.real).chain(command.carried.values());
        let local: Vec<_> = local.map(|text| text.replace(&*run, "").replace(&*root, "")).collect();
        let order: Vec<_> = named.iter().map(|file| file.digest).collect();
        named.retain(|file| file.stamp.executable);

        Ok(Recipe {
            key: hash(&(of_run, local, order, &harmless, env!("CARGO_PKG_VERSION")))?,
            fingerprint,
            outer_paths: command.outer_paths(),
            commands: command.scripts.into_iter().map(|script| script.real).collect(),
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
            beside,
            fields,
            seeded: ["seed", "pertlim", "member"].iter().any(|name| scope.has_used(name)),
            timeout: layers.iter().rev().find_map(|layer| layer.timeout),
            finished,
            failed,
            harmless,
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
        let mut templates = HashMap::<String, &str>::new();
        for (position, layer) in layers.iter().enumerate() {
            let mut own = BTreeMap::<_, Staged>::new();
            for input in &layer.inputs {
                let (from, to) = match input {
                    Input::Path(from) => (from, None),
                    Input::Renamed { from, to } => (from, Some(scope.expand(to)?.real)),
                };
                let template = from.as_str();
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
                    if let Some(replaced) = templates.insert(name.clone(), template) {
                        ensure_still_chosen(&name, [replaced, template], &layers[position + 1..])?;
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
            for text in word.parts() {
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
                if let Some(path) = path.filter(|path| !is_per_process(text) || is_executable(path))
                {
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

/// A build that chooses its program by a variable must not get the one that a platform stages.
fn ensure_still_chosen(name: &str, [old, new]: [&str; 2], above: &[Settings]) -> Result<()> {
    let mut lost = placeholders(old).filter(|var| placeholders(new).all(|kept| kept != *var));
    match lost.find(|var| above.iter().any(|layer| layer.vars.contains_key(*var))) {
        Some(var) => bail!(
            "{new} replaces the input {name}, so {{{var}}} would not choose that file; set {var} in place of that input"
        ),
        None => Ok(()),
    }
}

pub(super) fn scope<'a>(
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
        Text::plain(if member == 0 { ensemble.reference_seed } else { ensemble.seed_of(member) }),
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

impl Experiment {
    /// The fingerprint of the whole ensemble, whatever its size: the reference, the perturbation
    /// and the sound builds. It reads their files and runs nothing.
    pub fn fingerprint(&self) -> Result<Fingerprint> {
        let sound = self.definition.ensemble.builds.iter().map(|build| Variant::build(Some(build)));
        let mut resolver = Resolver::new(self);
        let mut all = Vec::new();
        for variant in [Variant::default(), Variant::member(1)].into_iter().chain(sound) {
            if variant.skip(self)?.is_none() {
                all.push(
                    resolver
                        .resolve(&variant, "run", &self.ensemble_folder().join("run"))?
                        .fingerprint,
                );
            }
        }
        let part =
            |part: fn(&Fingerprint) -> &String| hash(&all.iter().map(part).collect::<Vec<_>>());
        Ok(Fingerprint {
            executable: part(|one| &one.executable)?,
            inputs: part(|one| &one.inputs)?,
            settings: part(|one| &one.settings)?,
        })
    }
}
