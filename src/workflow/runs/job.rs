//! One run from start to end, wherever it takes place.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::folder::{RunFolder, RunRecord};
use super::stage::{Stage, ensure_space};
use super::{Done, State};
use crate::experiment::{Recipe, find_program, misplaced};
use crate::formats::files;
use crate::formats::run::{NoOutput, Patterns, RawFiles, Reading};
use crate::perturb::{Noise, Perturbation, perturb_file};
use crate::runner::{Ending, Process, files_matching, interrupt, log};
use crate::{stats, store};

/// What the command printed gets this name in a run that has no other output.
const PRINTED: &str = "printed.txt";

/// A planned run. It holds all that it needs, so the experiment file may change meanwhile.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Job {
    #[serde(rename = "slot")]
    pub folder: RunFolder,
    pub attempt: String,
    /// It is the same for all jobs that were planned together.
    pub call: String,
    pub recipe: Recipe,
    pub reading: Reading,
    /// The programs that have to be on the search path.
    pub needs: Vec<String>,
    pub seed: u32,
    pub noise: Noise,
    /// As the experiment gives it.
    pub amplitude: Option<f64>,
    /// What `{amplitude}` is, if the model perturbs itself, and else 0.
    pub own_amplitude: f64,
    pub base: Option<Base>,
    pub keep_output: bool,
    /// It is part of a baseline, so every declared stream has to be there.
    pub in_ensemble: bool,
    /// Where the experiment's shared copies of large inputs lie.
    pub shared: PathBuf,
    /// How late the file system may show what another machine wrote.
    pub file_delay: Duration,
}

/// The run that a mode takes files from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Base {
    #[serde(rename = "slot")]
    pub folder: RunFolder,
    pub attempt: String,
    pub patterns: Vec<String>,
}

/// The files that a mode has taken from the base run.
struct Taken {
    names: Vec<String>,
    /// The base run's folder, and the inputs that it left untouched.
    folder: PathBuf,
    untouched: Vec<String>,
}

/// Refuses a run that others are to be held against, if it lacks a declared stream.
pub(in crate::workflow) fn ensure_streams(table: &stats::Table) -> Result<()> {
    for (name, output) in &table.reading.streams {
        ensure!(
            table.has_stream(name),
            "it wrote no output for stream '{name}' (an unchanged input does not count); correct \
             files = {:?} in [output.{name}], or remove that table",
            output.files
        );
    }
    Ok(())
}

fn temporary_file(folder: &Path, bytes: &[u8]) -> Result<NamedTempFile> {
    let file = NamedTempFile::new_in(folder)?;
    fs::write(&file, bytes)?;
    Ok(file)
}

pub(super) fn appearing<T>(delay: Duration, find: impl Fn() -> Option<T>) -> Result<Option<T>> {
    let start = Instant::now();
    loop {
        match find() {
            None if start.elapsed() < delay => interrupt::pause(Duration::from_millis(250))?,
            found => return Ok(found),
        }
    }
}

impl Job {
    /// Makes the run and writes its record. `device` is an environment variable and its value.
    /// An interrupted run leaves no record.
    pub fn perform(&self, device: Option<(&str, &str)>) -> Result<RunRecord> {
        self.folder.clear()?;
        let state = self.attempt(device).unwrap_or_else(|error| State::error(&error));
        interrupt::check()?;
        let is_done = state.is_done();
        let record = RunRecord {
            key: self.recipe.key.clone(),
            attempt: self.attempt.clone(),
            call: self.call.clone(),
            confirmed: false,
            ignored: self.reading.ignored.keys().cloned().collect(),
            tables: self.folder.digests(),
            state,
        };
        if is_done && !self.keep_output {
            self.folder.drop_output();
        }
        match self.folder.write_record(&record) {
            // Why the run failed matters more than that its failure could not be noted.
            Err(error) if is_done => Err(error),
            _ => Ok(record),
        }
    }

    pub fn is_same_run(&self, other: &Self) -> bool {
        self.recipe.key == other.recipe.key && self.reading == other.reading
    }

    /// Why this machine cannot make the run, if it lacks a program.
    pub fn lacking(&self) -> Option<String> {
        let search_path = self.recipe.env.get("PATH").map(String::as_str);
        let program = self.needs.iter().find(|name| find_program(name, search_path).is_none())?;
        Some(format!("it needs {program}, which is not on the search path"))
    }

    /// Refuses a command whose program is not there. `file` is the experiment's.
    pub fn ensure_program(&self, file: &Path) -> Result<()> {
        let (Some(path), file) = (&self.recipe.absent, file.display()) else { return Ok(()) };
        if Path::new(path).is_relative() {
            return Err(misplaced(path).context(format!("{file}: there is no program {path}")));
        }
        bail!("there is no program {path}; build it, or correct its path in {file}")
    }

    /// Tries its namelist keys and its noise on the inputs, and writes nothing.
    pub fn ensure_inputs_take_changes(&self) -> Result<()> {
        self.recipe.namelists()?;
        for (name, perturbation) in self.perturbations() {
            // A folder may be put together from several sources, so only staging can open it.
            if let Some(input) = self.recipe.inputs.get(name) {
                perturbation.resolve(&input.source)?;
            }
        }
        Ok(())
    }

    /// The perturbation of each staged file.
    pub fn perturbations(&self) -> impl Iterator<Item = (&String, Perturbation)> {
        let noise = self.noise;
        let streams = self.reading.streams.values();
        let missing: Vec<_> = streams.flat_map(|stream| stream.missing.clone()).collect();
        self.recipe.fields.iter().zip(0..).map(move |((name, variables), place): (_, u64)| {
            // Two files, such as a domain's and its nest's, must not get the same noise.
            let seed = u64::from(self.seed) + (place << 32);
            let (variables, missing) = (variables.clone(), missing.clone());
            let raw = RawFiles::new(&self.reading.raw).ok().and_then(|all| all.of(name).cloned());
            (name, Perturbation { variables, amplitude: self.amplitude, noise, seed, missing, raw })
        })
    }

    fn attempt(&self, device: Option<(&str, &str)>) -> Result<State> {
        if let Some(reason) = self.lacking() {
            return Ok(State::Skipped { reason });
        }
        let (recipe, folder) = (&self.recipe, self.folder.attempt_folder(&self.attempt));
        files::make_folder(&folder)?;
        // The link is a convenience, which not every file system has.
        let _ = std::os::unix::fs::symlink(
            folder.file_name().unwrap_or_default(),
            self.folder.output(),
        );
        let mut stage = Stage::new(&folder, &self.shared, &recipe.writable)?;
        let amplitude = self.stage_inputs(&mut stage, &folder)?;
        let from_base =
            self.base.as_ref().map(|base| self.stage_from(base, &mut stage)).transpose()?;

        let (ending, took) = self.process(&folder, device).run()?;
        ensure_space(&folder)?;
        // The command did not make it, so it cannot have run it either.
        if let Some(path) = recipe.programs_by_file.iter().find(|path| !folder.join(path).exists())
        {
            return Err(misplaced(path));
        }
        recipe.programs.iter().try_for_each(|program| program.verify())?;
        let (untouched, copies) = stage.untouched(&recipe.inputs)?;
        if ending != Ending::Succeeded {
            return self.crash(&ending, &stage);
        }
        let patterns = self.reading.file_patterns();
        let outputs = Patterns::paths(&patterns)?;
        for name in from_base.iter().flat_map(|taken| &taken.names) {
            ensure!(
                !outputs.matches(name)
                    || (untouched.iter().any(|old| Path::new(name).starts_with(old))
                        && copies.iter().all(|(copy, _)| copy != name)),
                "from_base copies {name}, which is output of the base run, so probe cannot tell \
                 which steps this run wrote itself; take it out of from_base or out of [output]"
            );
        }
        match self.reduce_own(&folder, untouched) {
            Err(error) if error.is::<NoOutput>() => {
                let copy = copies.iter().find(|(name, _)| outputs.matches(name)).or(copies.first());
                return Ok(self.folder.crash(no_output(&patterns, copy)));
            }
            reduced => reduced?,
        }
        if let Some(Taken { folder, untouched, .. }) = from_base {
            self.reduce(&folder, untouched, &self.folder.base_table())
                .context("cannot read the base run without the files in from_base")?;
        }
        Ok(State::Done(Done { seconds: took.as_secs_f64(), amplitude, ..Done::default() }))
    }

    fn process(&self, folder: &Path, device: Option<(&str, &str)>) -> Process {
        let Recipe { commands, mut env, timeout, watch, .. } = self.recipe.clone();
        if let Some((variable, id)) = device {
            env.entry(variable.to_owned()).or_insert_with(|| id.to_owned());
        }
        Process {
            commands,
            folder: folder.to_owned(),
            env,
            log: self.folder.log(),
            timeout: timeout.map(|span| span.0),
            watch: Some(watch),
        }
    }

    /// A full disk is an error, since it is no verdict on the build.
    fn crash(&self, ending: &Ending, stage: &Stage) -> Result<State> {
        let tail = log::tail(&self.folder.log());
        let full = ["No space left on device", "Disk quota exceeded"];
        if let Some(line) = tail.iter().find(|line| full.iter().any(|words| line.contains(words))) {
            bail!("the model ran out of disk space; make room and run again ({line})");
        }
        Ok(self.folder.crash(format!("{ending}{}", stage.hint(&tail))))
    }

    /// Returns the perturbation's relative amplitude.
    fn stage_inputs(&self, stage: &mut Stage, folder: &Path) -> Result<f64> {
        let recipe = &self.recipe;
        for name in &recipe.folders {
            fs::create_dir_all(folder.join(name))
                .with_context(|| format!("cannot stage {name}"))?;
        }
        let namelists = recipe.namelists()?;
        let perturbations: Vec<_> = self.perturbations().collect();
        let mut amplitude = if perturbations.is_empty() { self.own_amplitude } else { 0.0 };
        for (name, input) in &recipe.inputs {
            let source = &input.source;
            files::refuse_lfs_pointer(source)?;
            let noise = perturbations.iter().find(|(file, _)| *file == name);
            let staged = match (namelists.get(name.as_str()), noise) {
                (None, None) => stage.input(name, input),
                (Some(bytes), None) => {
                    stage.put(name, source, |target| Ok(fs::write(target, bytes)?))
                }
                (edited, Some((_, noise))) => stage.put(name, source, |target| {
                    let copy = edited.map(|bytes| temporary_file(folder, bytes)).transpose()?;
                    let from = copy.as_ref().map_or(&**source, NamedTempFile::path);
                    amplitude =
                        perturb_file(from, target, noise)?.amplitude.relative.max(amplitude);
                    Ok(())
                }),
            };
            staged.with_context(|| format!("cannot stage {}", source.display()))?;
            input.verify()?;
        }
        for (name, noise) in
            perturbations.iter().filter(|(name, _)| !recipe.inputs.contains_key(*name))
        {
            let applied = stage.replace_folder(name, |old, new| perturb_file(old, new, noise))?;
            amplitude = applied.amplitude.relative.max(amplitude);
        }
        Ok(amplitude)
    }

    fn stage_from(&self, base: &Base, stage: &mut Stage) -> Result<Taken> {
        let record = appearing(self.file_delay, || {
            base.folder.record().filter(|record| record.attempt == base.attempt)
        })?;
        ensure!(
            record.is_some_and(|record| record.state.is_done()),
            "the base run did not end well"
        );
        let untouched = store::table::read(&base.folder.table())?.reading.not_written;
        let folder = base.folder.attempt_folder(&base.attempt);
        let mut taken = Vec::new();
        for pattern in &base.patterns {
            let mut names = files_matching(&folder, std::slice::from_ref(pattern))?;
            names.retain(|name| !untouched.iter().any(|old| Path::new(name).starts_with(old)));
            ensure!(
                !names.is_empty(),
                "from_base: the base run wrote no {pattern}; see {}",
                super::shown(&base.folder.output()).display()
            );
            for name in names {
                stage
                    .copy(&name, &folder.join(&name))
                    .with_context(|| format!("cannot take {name} from the base run"))?;
                taken.push(name);
            }
        }
        Ok(Taken { names: taken, folder, untouched })
    }

    /// Takes what the command printed for its output, if the folder has none.
    fn reduce_own(&self, folder: &Path, untouched: Vec<String>) -> Result<()> {
        match self.reduce(folder, untouched.clone(), &self.folder.table()) {
            Err(error) if error.is::<NoOutput>() && self.reading.file_patterns().is_empty() => {
                // A file of that name may be a link to the user's input.
                let Ok(mut copy) = fs::File::create_new(folder.join(PRINTED)) else {
                    return Err(error);
                };
                std::io::copy(&mut fs::File::open(self.folder.log())?, &mut copy)?;
                self.reduce(folder, untouched, &self.folder.table())
            }
            reduced => reduced,
        }
    }

    fn reduce(&self, folder: &Path, mut ignore: Vec<String>, table: &Path) -> Result<()> {
        let reading = &self.reading;
        if let Some(base) = &self.base {
            // Restart files are no answer of the model's, unless the experiment declares them so.
            let declared = Patterns::paths(&reading.file_patterns())?;
            let taken = files_matching(folder, &base.patterns)?;
            ignore.extend(taken.into_iter().filter(|name| !declared.matches(name)));
        }
        let reading = Reading { not_written: ignore, ..reading.clone() };
        let reduced = stats::reduce(folder, &reading)?;
        if self.in_ensemble {
            ensure_streams(&reduced)?;
        }
        store::table::write(table, &reduced)
    }
}

/// The cause of a run without output. `copy` is a file that equals an input, and that input.
fn no_output(patterns: &[&String], copy: Option<&(String, String)>) -> String {
    let mut cause = "ended without output".to_owned();
    if !patterns.is_empty() {
        cause += &format!(": no new file matches {patterns:?}");
    }
    if let Some((name, input)) = copy {
        cause += &format!(
            "; {name} counts as a copy of the input {input}; remove old output from `inputs`"
        );
    }
    cause
}
