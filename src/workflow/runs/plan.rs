//! Which requests have an answer already, and the jobs for the rest.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::folder::{RunFolder, unique};
use super::job::{Base, Job};
use super::lock::Lock;
use super::task::Task;
use super::{Request, Run, RunOptions, Runner, State};
use crate::experiment::{Executor, Experiment, Resolver, quote};
use crate::formats::run::Reading;
use crate::runner::devices::Devices;
use crate::store::baseline;

const GPU: &str = "gpu";
/// NFS caches what it knows of a folder for 60 s by default.
const FILE_DELAY: Duration = Duration::from_secs(90);

pub(super) struct RunPlan<'a> {
    pub tasks: Vec<Task<'a>>,
    /// The task of each request.
    places: Vec<usize>,
    pub devices: LazyCell<Devices>,
    /// The experiments whose reference is to be made anew, which makes their stored runs stale.
    renewed: HashSet<&'a Path>,
    call: String,
}

impl<'a> RunPlan<'a> {
    pub fn new(requests: &[Request<'a>], options: &RunOptions) -> Self {
        let mut plan = Self {
            tasks: Vec::new(),
            places: Vec::new(),
            devices: LazyCell::new(Devices::detect),
            renewed: HashSet::new(),
            call: unique(),
        };
        let mut resolvers: HashMap<&Path, Resolver> = HashMap::new();
        let mut by_folder: HashMap<RunFolder, usize> = HashMap::new();
        for request in requests {
            let place = *by_folder.entry(request.folder()).or_insert(plan.tasks.len());
            plan.places.push(place);
            if let Some(earlier) = plan.tasks.get_mut(place) {
                earlier.request.alone |= request.alone;
                continue;
            }
            let experiment = request.experiment;
            let base = by_folder.get(&request.base_folder()).copied();
            let mut task = Task::new(request, options, base);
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
        options: &RunOptions,
    ) -> Result<Option<State>> {
        let Request { experiment, variant, name, in_ensemble, .. } = task.request.clone();
        if let Some(reason) = variant.skip(experiment)? {
            return Ok(Some(State::Skipped { reason }));
        }
        let is_fresh = (options.fresh && !task.request.is_twin())
            || task.request.fresh
            || (in_ensemble && self.renewed.contains(&*experiment.path));
        task.choose_executor(is_fresh, task.after.map(|base| self.tasks[base].executor), options)?;
        let (gpus, needs): (Vec<_>, _) =
            variant.needs(experiment)?.into_iter().partition(|need| need.eq_ignore_ascii_case(GPU));
        task.needs_gpu = !gpus.is_empty();
        let is_local = task.executor == Executor::Local;
        let no_gpu = (is_local && task.needs_gpu && self.devices.ids.is_empty())
            .then(|| State::Skipped { reason: "it needs a GPU, and this machine has none".into() });

        let (folder, attempt) = (task.request.folder(), unique());
        let recipe = match resolver.resolve(&variant, &name, &folder.attempt_folder(&attempt)) {
            // A machine without a GPU has no GPU build either.
            Err(_) if no_gpu.is_some() => return Ok(no_gpu),
            recipe => recipe?,
        };
        ensure!(
            variant.member == 0 || recipe.is_perturbed(),
            "{} does not say how to perturb the model; give [ensemble] fields = {{ \"FILE\" = [\"VARIABLE\"] }}, \
             or pass {{seed}} in the command, env or a namelist",
            experiment.path.display()
        );
        let is_trusted = variant.member == 0 && !task.request.is_twin();
        task.notes
            .extend(recipe.unseen_model().filter(|_| in_ensemble && is_trusted).map(Into::into));
        let is_due = task.request.is_twin() && self.open_siblings(&task.request).next().is_some();
        let stored = (!is_fresh && !is_due).then(|| task.stored(&recipe)).flatten();
        if let Some(settled) = stored.or(no_gpu) {
            return Ok(Some(settled));
        }
        let ensemble = &experiment.definition.ensemble;
        let file_delay = experiment.definition.slurm.file_delay.map_or(FILE_DELAY, |span| span.0);
        let job = Job {
            folder,
            attempt,
            call: self.call.clone(),
            recipe,
            reading: self.reading(&task.request),
            needs,
            seed: ensemble.seed_of(variant.member),
            noise: ensemble.noise,
            amplitude: ensemble.amplitude,
            own_amplitude: if variant.member == 0 { 0.0 } else { ensemble.nominal_amplitude() },
            base: self.base_of(task)?,
            keep_output: is_trusted || ensemble.keep_output || options.keep_output,
            in_ensemble,
            shared: experiment.ensemble_folder().join(".inputs"),
            file_delay: if is_local { Duration::ZERO } else { file_delay },
        };
        if let Some(reason) = job.lacking().filter(|_| is_local) {
            return Ok(Some(State::Skipped { reason }));
        }
        // Slurm's preflight looks on the nodes, and a base run may hand over anything.
        if is_local && job.base.is_none() {
            job.ensure_program(&experiment.path)?;
        }
        // Members differ only in their numbers, so the first one's files speak for all.
        if variant.member == 0 || !self.has_member_of(experiment) {
            job.ensure_inputs_take_changes()?;
        }
        task.job = Some(job);
        Ok(None)
    }

    fn has_member_of(&self, experiment: &Experiment) -> bool {
        let planned = self.tasks.iter().rev().filter(|task| task.job.is_some());
        let mut members = planned.map(|task| &task.request).filter(|own| own.variant.member > 0);
        members.any(|member| member.experiment.path == experiment.path)
    }

    fn base_of(&self, task: &Task) -> Result<Option<Base>> {
        let patterns = task.request.taken_from_base().to_vec();
        if patterns.is_empty() {
            return Ok(None);
        }
        let base = task.after.and_then(|base| self.tasks[base].job.clone());
        let Job { folder, attempt, .. } = base.context("the base run cannot be made")?;
        Ok(Some(Base { folder, attempt, patterns }))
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
            known.or_else(|| baseline::older_reading(&experiment.baseline_folder()))
        {
            (reading.axes, reading.manner) = (known.axes, known.manner);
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
                    RunFolder(entry.path()).forget()?;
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
            let path = experiment.pinned(&experiment.path.to_string_lossy());
            let mut remedy = format!("probe ensemble {}", quote(&path));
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
                folder: task.request.folder(),
                state: task.final_state(),
                _lock: locks.next(),
            }
        });
        runs.collect()
    }
}
