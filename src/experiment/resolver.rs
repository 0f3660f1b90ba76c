//! From a variant to its recipe, and to the fingerprint of what that would run.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::digests::{Digests, hash};
use super::edits::Edit;
use super::hashed::Hashed;
use super::inputs::{Listings, inside_run};
use super::programs::{find_program, is_executable, is_per_process, is_system_tool, misplaced};
use super::shell::{Scripts, Word};
use super::suggestion::suggestion;
use super::template::{Scope, Text, placeholders};
use super::texts::{Edits, Texts};
use super::{Experiment, Fingerprint, Input, LogWatch, Mode, Recipe, Settings, Staged, Variant};

/// The staged files, by their names in the run folder.
type Inputs = BTreeMap<String, Staged>;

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
        let listings = Listings::new(&experiment.root);
        Self { experiment, digests, listings, on_path: HashMap::new() }
    }

    /// The recipe for a run that is called `name` and takes place in `folder`.
    pub fn resolve(&mut self, variant: &Variant, name: &str, folder: &Path) -> Result<Recipe> {
        let layers = variant.layers(self.experiment)?;
        self.combine(&layers, variant.member, name, folder)
            .with_context(|| self.experiment.path.display().to_string())
    }

    /// The recipe for a run that is only looked at, or compared with others.
    pub fn preview(&mut self, variant: &Variant) -> Result<Recipe> {
        self.resolve(variant, "run", &self.experiment.ensemble_folder().join("run"))
    }

    fn combine(
        &mut self,
        layers: &[Settings],
        member: usize,
        name: &str,
        folder: &Path,
    ) -> Result<Recipe> {
        let experiment = self.experiment;
        let scope = scope(experiment, layers, member, name, folder)?;
        let (inputs, folders) = self.inputs(layers, &scope)?;
        // Paths in `inputs` do start at the experiment file.
        scope.take_path_above();
        let (env, edits) = (environment(layers, &scope)?, namelist_edits(layers, &scope, &inputs)?);
        let fields = perturbed_fields(experiment, member, &inputs)?;
        let commands = layers.iter().filter_map(|layer| layer.command.as_ref());
        let command = super::command::fill(commands, &scope, &env).context("command")?;
        ensure_no_path_above(experiment, &command, &scope)?;
        let absent = absent_program(&command, &scope, &inputs, folder);
        let programs_by_file = command.relative_paths().filter(|path| {
            staged_name(&inputs, path).is_err() && is_executable(&experiment.folder.join(path))
        });
        let programs_by_file = programs_by_file.map(str::to_owned).collect();
        let texts = Texts { command, env, edits };
        let named = self.used_files(&texts, layers, &scope)?;

        let mut recipe = Recipe {
            commands: texts.command.scripts.iter().map(|script| script.real.clone()).collect(),
            env: texts.real_env(),
            edits: texts.real_edits(),

            inputs,
            folders,
            writable: layers.iter().flat_map(|layer| layer.writable.clone()).collect(),
            programs: named.iter().filter(|file| file.stamp.executable).cloned().collect(),
            absent,
            programs_by_file,
            fields,
            seeded: ["seed", "pertlim", "member"].iter().any(|name| scope.has_used(name)),
            timeout: layers.iter().rev().find_map(|layer| layer.timeout),
            watch: LogWatch {
                outer_paths: texts.command.outer_paths(),
                finished: layers.iter().rev().find_map(|layer| layer.finished.clone()),
                failed: layers.iter().filter_map(|layer| layer.failed.clone()).collect(),
                harmless: layers.iter().filter_map(|layer| layer.harmless.clone()).collect(),
            },
            resources: layers.iter().fold(experiment.definition.slurm.resources(), |all, layer| {
                all.under(&layer.slurm)
            }),
            fingerprint: Fingerprint::default(),
            key: String::new(),
        };
        let hashed = Hashed { experiment, member, recipe: &recipe, texts: &texts, named: &named };
        (recipe.fingerprint, recipe.key) = hashed.fingerprint_and_key(folder)?;
        Ok(recipe)
    }

    /// The files that a run uses where they lie: those that its texts name, and `depends`.
    fn used_files(
        &mut self,
        texts: &Texts,
        layers: &[Settings],
        scope: &Scope,
    ) -> Result<Vec<Staged>> {
        let paths = texts.values().filter(|(_, text)| text.real.starts_with('/'));
        let paths: Vec<_> = paths
            .map(|(_, text)| Word { text: text.real.clone(), chosen: true, ..Word::default() })
            .collect();
        let search_path = texts.env.get("PATH").map(|text| text.real.clone());
        let mut named = self.named_files(texts.command.arguments().chain(&paths), search_path)?;
        for path in layers.iter().flat_map(|layer| &layer.depends) {
            let path = self.experiment.folder.join(scope.expand(path).context("depends")?.real);
            let entries = self.listings.of(path, None).context("depends")?.to_vec();
            for source in entries.into_iter().filter_map(|(_, source)| source) {
                named.push(self.file(source)?);
            }
        }
        Ok(named)
    }

    /// A later layer's file takes the place of an earlier one's of the same name.
    fn inputs(&mut self, layers: &[Settings], scope: &Scope) -> Result<(Inputs, BTreeSet<String>)> {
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
                    let found = self.on_path.entry(key).or_insert_with(search).clone();
                    found.filter(|path| word.chosen || !is_system_tool(path))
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

/// The name in the run folder of an input that probe is to change.
fn staged_name(inputs: &Inputs, name: &str) -> Result<String> {
    let plain = inside_run(Path::new(name))?;
    if !inputs.contains_key(&plain) {
        let advice = suggestion(name, inputs.keys().map(String::as_str).take(50));
        bail!("{name} is not among the staged inputs, so probe cannot change it; {advice}");
    }
    Ok(plain)
}

fn environment(layers: &[Settings], scope: &Scope) -> Result<BTreeMap<String, Text>> {
    let mut env = BTreeMap::new();
    for (name, value) in layers.iter().flat_map(|layer| &layer.env).collect::<BTreeMap<_, _>>() {
        env.insert(name.clone(), scope.text(value).with_context(|| format!("env.{name}"))?);
    }
    Ok(env)
}

fn namelist_edits(layers: &[Settings], scope: &Scope, inputs: &Inputs) -> Result<Edits> {
    let mut edits = Edits::new();
    for layer in layers {
        for (files, add) in [(&layer.namelist, false), (&layer.namelist_add, true)] {
            for (file, keys) in files {
                let edits = edits.entry(staged_name(inputs, file)?).or_default();
                keys.iter()
                    .try_for_each(|(key, value)| Edit::collect(key, value, add, scope, edits))?;
            }
        }
    }
    Ok(edits)
}

/// The variables that get noise, by staged file or folder. The reference has none.
fn perturbed_fields(
    experiment: &Experiment,
    member: usize,
    inputs: &Inputs,
) -> Result<BTreeMap<String, Vec<String>>> {
    let mut fields = BTreeMap::new();
    for (file, variables) in experiment.definition.ensemble.fields.iter().filter(|_| member > 0) {
        let plain = inside_run(Path::new(file))?;
        let mut parents = inputs.keys().filter_map(|own| Path::new(own).parent());
        let is_folder = plain.is_empty() || parents.any(|own| own.starts_with(&plain));
        fields
            .insert(if is_folder { plain } else { staged_name(inputs, file)? }, variables.clone());
    }
    Ok(fields)
}

/// In `LD_LIBRARY_PATH`, say, a path that starts with `../` would fail nothing and test the wrong build.
fn ensure_no_path_above(experiment: &Experiment, command: &Scripts, scope: &Scope) -> Result<()> {
    let in_command = command
        .relative_paths()
        .find(|path| path.starts_with("../") && experiment.folder.join(path).is_file());
    match scope.take_path_above().as_deref().or(in_command) {
        Some(path) => Err(misplaced(path)),
        None => Ok(()),
    }
}

/// The program that the command begins with, if it will not be there for the run in `folder`.
fn absent_program(
    command: &Scripts,
    scope: &Scope,
    inputs: &Inputs,
    folder: &Path,
) -> Option<String> {
    let exe = scope.has_used("exe").then(|| scope.expand("{exe}").ok()).flatten();
    command.first_program(exe.map(|text| text.real).as_deref()).filter(|text| {
        let path = Path::new(text);
        match path.is_absolute() {
            true => !path.starts_with(folder) && !path.exists(),
            false => staged_name(inputs, text).is_err(),
        }
    })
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
    /// `baseline.describe`, with the reference's variables and environment.
    pub fn describing_recipe(&self) -> Result<Recipe> {
        let mode = Mode::new("describe", self.definition.baseline.describing());
        let variant = Variant { mode: Some(mode), ..Variant::default() };
        Resolver::new(self).resolve(&variant, "reference", &self.folder)
    }

    /// The fingerprint of the whole ensemble, whatever its size: the reference, the perturbation
    /// and the sound builds. It reads their files and runs nothing.
    pub fn fingerprint(&self) -> Result<Fingerprint> {
        let sound = self.definition.ensemble.builds.iter().map(|build| Variant::build(Some(build)));
        let mut resolver = Resolver::new(self);
        let mut all = Vec::new();
        for variant in [Variant::default(), Variant::member(1)].into_iter().chain(sound) {
            if variant.skip(self)?.is_none() {
                all.push(resolver.preview(&variant)?.fingerprint);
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
