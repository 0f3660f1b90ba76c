//! Which requests have an answer already, and the jobs for the rest.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::job::{Base, Job};
use super::lock::Lock;
use super::slot::{Slot, unique};
use super::ticket::Ticket;
use super::{Options, Request, Run, Runner, State};
use crate::experiment::{Executor, Experiment, Recipe, Resolver, Span, Variant, misplaced, quote};
use crate::formats::run::Reading;
use crate::runner::devices::Devices;
use crate::store::baseline;

const GPU: &str = "gpu";
/// NFS caches what it knows of a folder for 60 s by default.
const FILE_DELAY: Duration = Duration::from_secs(90);
/// What a Slurm job gets beyond the model's timeout, to stage and to reduce.
const MARGIN: Duration = Duration::from_secs(300);

pub(super) struct Plan<'a> {
    pub tasks: Vec<Task<'a>>,
    /// The task of each request.
    places: Vec<usize>,
    pub devices: LazyCell<Devices>,
    /// The experiments whose reference is to be made anew, which makes their stored runs stale.
    renewed: HashSet<&'a Path>,
    call: String,
}

pub(super) struct Task<'a> {
    pub request: Request<'a>,
    pub executor: Executor,
    pub needs_gpu: bool,
    /// The task whose files it takes.
    pub after: Option<usize>,
    /// `None` if it was settled when it was planned.
    pub job: Option<Job>,
    /// What Slurm has for this run, from an earlier call or from this one.
    pub ticket: Option<Ticket>,
    /// What an earlier call left with Slurm, and this one was told not to take.
    pub abandoned: Option<Ticket>,
    /// What a report on the run should say.
    pub notes: Vec<String>,
    /// `None` while it is open.
    pub state: Option<State>,
}

impl<'a> Plan<'a> {
    pub fn new(requests: &[Request<'a>], options: &Options) -> Self {
        let mut plan = Self {
            tasks: Vec::new(),
            places: Vec::new(),
            devices: LazyCell::new(Devices::detect),
            renewed: HashSet::new(),
            call: unique(),
        };
        let mut resolvers: HashMap<&Path, Resolver> = HashMap::new();
        let mut by_slot: HashMap<Slot, usize> = HashMap::new();
        for request in requests {
            let place = *by_slot.entry(request.slot()).or_insert(plan.tasks.len());
            plan.places.push(place);
            if let Some(earlier) = plan.tasks.get_mut(place) {
                earlier.request.alone |= request.alone;
                continue;
            }
            let experiment = request.experiment;
            let takes_files = request
                .variant
                .mode
                .as_ref()
                .is_some_and(|mode| !mode.settings.from_base.is_empty());
            let mut task = Task {
                request: request.clone(),
                executor: options.executor_of(experiment),
                needs_gpu: false,
                after: by_slot.get(&request.base_slot()).copied().filter(|_| takes_files),
                job: None,
                ticket: None,
                abandoned: None,
                notes: Vec::new(),
                state: None,
            };
            let resolver =
                resolvers.entry(&experiment.path).or_insert_with(|| Resolver::new(experiment));
            task.state = plan
                .prepare(&mut task, resolver, options)
                .unwrap_or_else(|error| Some(State::error(&error)));
            if request.is_reference() && task.state.is_none() && task.ticket.is_none() {
                plan.renewed.insert(&experiment.path);
            }
            plan.tasks.push(task);
        }
        plan.hold_back_faulty_ensembles();
        plan
    }

    /// Settles the task, or gives it its job.
    fn prepare(
        &self,
        task: &mut Task,
        resolver: &mut Resolver,
        options: &Options,
    ) -> Result<Option<State>> {
        let Request { experiment, variant, name, in_ensemble, .. } = &task.request;
        let (slot, ensemble) = (task.request.slot(), &experiment.definition.ensemble);
        if let Some(reason) = variant.skip(experiment)? {
            return Ok(Some(State::Skipped { reason }));
        }
        task.ticket = slot.ticket();
        let is_fresh = (options.fresh && !task.request.is_twin())
            || task.request.fresh
            || (*in_ensemble && self.renewed.contains(&*experiment.path));
        if is_fresh || options.executor == Some(Executor::Local) {
            task.abandoned = task.ticket.take();
        }
        // What an earlier call submitted is collected, whatever the experiment says.
        if task.ticket.is_some()
            || task.after.is_some_and(|base| self.tasks[base].executor == Executor::Slurm)
        {
            task.executor = Executor::Slurm;
        }
        let is_local = task.executor == Executor::Local;
        ensure!(
            !(options.detach && is_local),
            "only Slurm can be left with runs; add --executor slurm"
        );
        let mut needs = variant.needs(experiment)?;
        task.needs_gpu = needs.iter().any(|need| need.eq_ignore_ascii_case(GPU));
        needs.retain(|need| !need.eq_ignore_ascii_case(GPU));
        let no_gpu = is_local && task.needs_gpu && self.devices.ids.is_empty();
        let no_gpu = no_gpu
            .then(|| State::Skipped { reason: "it needs a GPU, and this machine has none".into() });

        let attempt = unique();
        let mut recipe = match resolver.resolve(variant, name, &slot.run_folder(&attempt)) {
            // A machine without a GPU has no GPU build either.
            Err(_) if no_gpu.is_some() => return Ok(no_gpu),
            recipe => recipe?,
        };
        ensure!(
            variant.member == 0 || recipe.seeded || !recipe.fields.is_empty(),
            "{} does not say how to perturb the model; give [ensemble] fields = {{ \"FILE\" = [\"VARIABLE\"] }}, \
             or pass {{seed}} in the command, env or a namelist",
            experiment.path.display()
        );
        if *in_ensemble && variant.member == 0 && !task.request.is_twin() {
            task.notes.extend(recipe.unseen_model().map(str::to_owned));
        }
        let is_due = task.request.is_twin() && self.open_siblings(&task.request).next().is_some();
        if *in_ensemble && !is_fresh && !is_due && task.ticket.is_none() && task.abandoned.is_none()
        {
            // More can be left out of a stored table, but nothing can be put back.
            let ignored = &experiment.definition.ignore;
            let stored = slot.record().filter(|record| {
                record.key == recipe.key
                    && record.ignored.iter().all(|own| ignored.contains_key(own))
            });
            if let Some(done @ State::Done(_)) = stored.and_then(|record| slot.state(record, true))
            {
                return Ok(Some(done));
            }
        }
        if no_gpu.is_some() {
            return Ok(no_gpu);
        }
        let resources = &mut recipe.resources;
        resources.time = resources.time.or(recipe.timeout.map(|limit| Span(limit.0 + MARGIN)));
        if task.needs_gpu
            && !resources.options.iter().any(|option| {
                ["--gres", "--gpus", "-G"].iter().any(|flag| option.starts_with(flag))
            })
        {
            resources.gpus.get_or_insert(1);
        }
        let mut base = None;
        if let Some(mode) = variant.mode.as_ref().filter(|mode| !mode.settings.from_base.is_empty())
        {
            let planned = task.after.and_then(|base| self.tasks[base].job.as_ref());
            let Job { slot, attempt, .. } =
                planned.cloned().context("the base run cannot be made")?;
            base = Some(Base { slot, attempt, patterns: mode.settings.from_base.clone() });
        }
        let file_delay = experiment.definition.slurm.file_delay.map_or(FILE_DELAY, |span| span.0);
        let job = Job {
            slot,
            attempt,
            call: self.call.clone(),
            recipe,
            reading: self.reading(&task.request),
            needs,
            seed: ensemble.seed_of(variant.member),
            noise: ensemble.noise,
            amplitude: ensemble.amplitude,
            own_amplitude: if variant.member == 0 { 0.0 } else { ensemble.nominal_amplitude() },
            base,
            keep_output: (variant.member == 0 && !task.request.is_twin())
                || ensemble.keep_output
                || options.keep_output,
            in_ensemble: *in_ensemble,
            shared: experiment.ensemble_folder().join(".inputs"),
            file_delay: if is_local { Duration::ZERO } else { file_delay },
        };
        if let Some(reason) = job.lacking().filter(|_| is_local) {
            return Ok(Some(State::Skipped { reason }));
        }
        // Slurm's preflight looks on the nodes, and a base run may hand over anything.
        if let Some(path) = job.recipe.absent.as_ref().filter(|_| is_local && job.base.is_none()) {
            let file = experiment.path.display();
            if Path::new(path).is_relative() {
                return Err(misplaced(path).context(format!("{file}: there is no program {path}")));
            }
            bail!("there is no program {path}; build it, or correct its path in {file}");
        }
        // Members differ only in their numbers, so the first one's files speak for all.
        let same_kind = |other: &Task| {
            other.job.is_some()
                && other.request.variant.member > 0
                && other.request.experiment.path == experiment.path
        };
        if variant.member == 0 || !self.tasks.iter().rev().any(same_kind) {
            job.recipe.namelists()?;
            for (name, perturbation) in job.perturbations() {
                // A folder may be put together from several sources, so only staging can open it.
                if let Some(input) = job.recipe.inputs.get(name) {
                    perturbation.resolve(&input.source)?;
                }
            }
        }
        task.job = Some(job);
        Ok(None)
    }

    /// A run under test takes its dimensions from a baseline of format 1, as a given folder does.
    fn reading(&self, Request { experiment, in_ensemble, .. }: &Request) -> Reading {
        let mut reading = experiment.reading();
        if *in_ensemble {
            return reading;
        }
        let mut earlier = self.tasks.iter().rev().take_while(|task| {
            !task.request.in_ensemble
                && task.request.experiment.baseline_folder() == experiment.baseline_folder()
        });
        let known = earlier.find_map(|task| Some(task.job.as_ref()?.reading.clone()));
        if let Some(known) =
            known.or_else(|| baseline::reading_of_format_1(&experiment.baseline_folder()))
        {
            reading.axes = known.axes;
        }
        reading
    }

    /// Nothing of an ensemble starts if a part of it cannot even be planned.
    fn hold_back_faulty_ensembles(&mut self) {
        let faulty = |task: &&Task| {
            task.request.in_ensemble && task.state.as_ref().is_some_and(State::is_failure)
        };
        let mut faulty: Vec<_> =
            self.tasks.iter().filter(faulty).map(|task| &task.request.experiment.path).collect();
        faulty.dedup();
        for task in
            self.tasks.iter_mut().filter(|task| task.request.in_ensemble && task.state.is_none())
        {
            if faulty.contains(&&task.request.experiment.path) {
                task.state = Some(task.missing());
            }
        }
    }

    /// Marks the builds under test that would run just what `[model]` does. Their pass says nothing.
    pub fn note_copies_of_model(&mut self) {
        let is_copy = |Request { experiment, variant, in_ensemble, .. }: &Request| {
            if *in_ensemble || variant.mode.is_some() || variant.build.is_none() {
                return false;
            }
            let (mut resolver, folder) = (Resolver::new(experiment), experiment.ensemble_folder());
            let trusted = Variant::default();
            let mut recipe =
                |variant| resolver.resolve(variant, "run", &folder).map(Recipe::by_content);
            let (Ok(own), Ok(model)) = (recipe(variant), recipe(&trusted)) else { return false };
            own.fingerprint.executable == model.fingerprint.executable
                && own.fingerprint.inputs == model.fingerprint.inputs
                && own.differs_from(&model).is_ok_and(|differs| !differs)
        };
        for task in
            self.tasks.iter_mut().filter(|task| task.job.is_some() && is_copy(&task.request))
        {
            task.notes.push(format!(
                "{} has the program, inputs and settings of [model]; is it the build you meant?",
                task.request.name
            ));
        }
    }

    /// The open tasks of a twin's ensemble that go before it. Twins go last, in the order of their names.
    fn open_siblings(&self, request: &Request) -> impl Iterator<Item = (usize, &Task<'a>, &Job)> {
        self.open().filter(|(_, Task { request: other, .. }, _)| {
            other.is_sibling(request) && (!other.is_twin() || other.name < request.name)
        })
    }

    /// The tasks that have to end before this one starts.
    pub fn before(&self, task: &Task) -> Vec<usize> {
        match task.request.is_twin() {
            true => self.open_siblings(&task.request).map(|(place, ..)| place).collect(),
            false => Vec::from_iter(task.after),
        }
    }

    /// Removes the records that the planned runs outdate: all of an ensemble that gets a new
    /// reference, and the twins of one that gets any new run. If probe is killed, none then
    /// vouches for runs that it has not seen.
    pub fn forget_outdated(&self) -> Result<()> {
        for (_, Task { request, .. }, _) in self.open().filter(|(_, task, _)| task.ticket.is_none())
        {
            let prefix = match request.is_reference() {
                true => "",
                false if request.is_twin() => &request.name,
                false => continue,
            };
            for entry in request.experiment.ensemble_folder().read_dir()?.flatten() {
                if entry.file_name().to_string_lossy().starts_with(prefix) && entry.path().is_dir()
                {
                    Slot(entry.path()).forget()?;
                }
            }
        }
        Ok(())
    }

    /// The tasks that are still to be settled, with their jobs.
    pub fn open(&self) -> impl Iterator<Item = (usize, &Task<'a>, &Job)> {
        let tasks = self.tasks.iter().enumerate().filter(|(_, task)| task.state.is_none());
        tasks.filter_map(|(place, task)| Some((place, task, task.job.as_ref()?)))
    }

    pub fn open_on(&self, executor: Executor) -> impl Iterator<Item = (usize, &Task<'a>, &Job)> {
        self.open().filter(move |(_, task, _)| task.executor == executor)
    }

    pub fn settle(&mut self, place: usize, state: State, runner: &Runner) {
        runner.progress.ended(&self.tasks[place].request.label(), &state);
        self.tasks[place].state = Some(state);
    }

    pub fn into_runs(self, locks: Vec<Arc<Lock>>) -> Vec<Run> {
        let mut locks = locks.into_iter();
        let mut members: HashMap<&Path, usize> = HashMap::new();
        for Task { request, .. } in self.tasks.iter().filter(|task| task.request.variant.member > 0)
        {
            *members.entry(&request.experiment.path).or_default() += 1;
        }
        let runs = self.places.iter().map(|&place| {
            let task = &self.tasks[place];
            let Request { experiment, variant, name, .. } = &task.request;
            let mut remedy =
                format!("probe ensemble {}", quote(&experiment.path.to_string_lossy()));
            match members.get(experiment.path.as_path()) {
                Some(&count) if count > experiment.definition.ensemble.members => {
                    remedy += &format!(" --members {count}");
                }
                _ => {}
            }
            Run {
                remedy,
                notes: task.notes.clone(),
                name: name.clone(),
                seed: experiment.definition.ensemble.seed_of(variant.member),
                folder: task.request.slot().0,
                state: task
                    .state
                    .clone()
                    .or_else(|| task.submitted())
                    .unwrap_or_else(|| task.missing()),
                _lock: locks.next(),
            }
        });
        runs.collect()
    }
}

impl Task<'_> {
    pub fn missing(&self) -> State {
        let command = self.job.as_ref().map(|job| job.recipe.command_shown()).unwrap_or_default();
        State::Missing { command }
    }

    /// The state of an open task whose job Slurm has, as far as the files tell.
    fn submitted(&self) -> Option<State> {
        let (ticket, job) = self.ticket.as_ref().zip(self.job.as_ref())?;
        let id = ticket.job_id().filter(|_| ticket.job.recipe.key == job.recipe.key)?;
        let finished =
            ticket.result().filter(|state| self.request.in_ensemble && !state.is_failure());
        finished
            .filter(|_| ticket.end_in_output(self.request.experiment).is_none())
            .or(Some(State::Queued { job: id }))
    }
}

impl Options {
    pub fn executor_of(&self, experiment: &Experiment) -> Executor {
        self.executor.unwrap_or(experiment.definition.executor)
    }
}
