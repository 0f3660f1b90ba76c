//! What an experiment file may hold. The comments on fields are the JSON Schema's descriptions.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::acceptance::Acceptance;
use super::{Commands, Comparison, Input, Names, Precision, Span, TimerSettings, Value};
use crate::formats::run::Output;

/// The limit on an ensemble's size.
pub const MOST_MEMBERS: usize = 100_000;
const MEMBERS: usize = 10;

/// Values by namelist file, then by key.
pub type Namelists = BTreeMap<String, BTreeMap<String, Value>>;

/// A probe experiment: how to run one model case, what it writes, and how to perturb it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "probe experiment")]
pub struct Definition {
    /// Files, relative to this one, whose keys count as if they stood here. This file is laid over them.
    pub extends: Option<Names>,
    /// This file is only there to be extended, and is no experiment.
    pub common: bool,
    /// What the case is for.
    pub description: String,
    /// Commands take this experiment when none is named.
    pub default: bool,
    /// `probe suite --tag` chooses experiments by these.
    pub tags: Vec<String>,
    /// Where runs go.
    pub executor: Executor,
    /// The most runs at once. Locally, the default is as many as the cores hold.
    pub jobs: Option<usize>,
    /// How to run the trusted build.
    pub model: Settings,
    /// The streams of output files, by name. With none, they are inferred.
    pub output: BTreeMap<String, Output>,
    /// Patterns for files, or FILE:VARIABLE, that are not judged, each with the reason.
    pub ignore: BTreeMap<String, String>,
    /// Patterns for files of bare values, each with their type and shape: "big-endian float32 50x40x30".
    #[schemars(with = "BTreeMap<String, String>")]
    pub raw: BTreeMap<String, crate::formats::arrays::raw::Raw>,
    /// How to perturb the model.
    pub ensemble: EnsembleSettings,
    /// Builds to test, each as its changes to `model`.
    pub builds: BTreeMap<String, Settings>,
    /// Identity modes, each as its changes to the base run.
    pub modes: BTreeMap<String, Settings>,
    /// What a candidate is allowed.
    pub check: Acceptance,
    /// The timers that a suite follows from night to night.
    pub timers: Option<TimerSettings>,
    /// What jobs ask of Slurm.
    pub slurm: Slurm,
    /// Whose baseline is used, where it is kept, and what is recorded with it.
    pub baseline: BaselineSettings,
    /// Machines and compilers, each as its changes to `model` and to the top-level tables.
    #[schemars(with = "BTreeMap<String, bool>")]
    pub platforms: BTreeMap<String, serde::de::IgnoredAny>,
    /// What the chosen platform lays over `model`.
    #[serde(skip)]
    pub(super) platform: Settings,
}

/// Whose baseline is used, where it is kept, and what is recorded with it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BaselineSettings {
    /// The platform whose baseline is used. "default" is the experiment without a platform.
    pub from: Option<String>,
    /// A folder outside the repository for the baseline's tables. It may hold `${ENV}`. The repository keeps their checksums.
    pub store: Option<String>,
    /// A command whose output is recorded with the baseline, such as the compiler's version. It runs in this file's folder.
    pub describe: Option<Commands>,
}

/// Where runs take place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Executor {
    /// As processes on this machine
    #[default]
    Local,
    /// As Slurm jobs
    Slurm,
}

/// How to run the model, or how a build or a mode changes that.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// A script for bash, or a list of them, run in a fresh folder. In a build or mode, `{command}` is the one it replaces.
    pub command: Option<Commands>,
    /// Files, folders and patterns, relative to the experiment file, to stage into the run folder.
    pub inputs: Vec<Input>,
    /// Patterns for the large staged files that the model writes to. Each run gets its own copy.
    pub writable: Vec<String>,
    /// Further files and folders that decide the result, such as libraries or what a script starts.
    pub depends: Vec<String>,
    /// Values for `{name}` placeholders. They may hold `${ENV}` and `${ENV:-default}`.
    pub vars: BTreeMap<String, Value>,
    /// Environment variables for the command.
    pub env: BTreeMap<String, Value>,
    /// Keys to set in staged namelist files. Each has to be there already.
    pub namelist: Namelists,
    /// Like `namelist`, but a key that is not there is added.
    pub namelist_add: Namelists,
    /// A run is stopped, and fails, after this long: "90s", "10min", "2h".
    pub timeout: Option<Span>,
    /// What marks the end of a run whose command only submits a job and returns.
    pub finished: Option<Finished>,
    /// A regular expression. A line of the run's text output that matches fails it, whatever its exit status.
    pub failed: Option<String>,
    /// A regular expression for reports of a crash, and lines that match `failed`, that fail nothing.
    pub harmless: Option<String>,
    /// "gpu", or the names of programs. Where one is missing, the run is skipped.
    pub needs: Vec<String>,
    /// Builds and modes: do not run this one, for the reason given here.
    pub skip: Option<String>,
    /// Builds: "single" if it computes or writes in float32, wholly or in part, where `model` has float64.
    pub precision: Option<Precision>,
    /// Resources that differ from those in the top-level `slurm` table.
    pub slurm: Resources,
    /// Modes: what is compared. The standard modes know; for others the default is "exact".
    pub compare: Option<Comparison>,
    /// Modes: the build or builds to test; "reference" is `model`. By default a suite tests all.
    pub build: Option<Names>,
    /// Modes: patterns for files to copy from the base run's folder, such as its restart file.
    pub from_base: Vec<String>,
    /// Restart modes: the time of the restart, as a value of the output's time variable.
    pub after: Option<f64>,
    /// Modes: the mode is meant to write fewer steps than the reference.
    pub shorter: bool,
    /// For a mode that compares bits: patterns for the variables that may differ, each with the reason.
    pub waive: BTreeMap<String, String>,
    /// Timing modes: a regular expression whose first group is a time in seconds in the log.
    pub timer: Option<String>,
    /// Timing modes: the reference's time in seconds, in place of a run of the reference build.
    pub seconds: Option<f64>,
    /// Convergence modes: the expected order.
    pub order: Option<f64>,
    /// Convergence modes: how many times finer each run is than the one before. Default: 2.
    pub ratio: Option<f64>,
    /// Convergence modes: two or more ever finer runs, each as its changes to the mode's own run.
    pub refine: Vec<Settings>,
}

/// With `file` alone, the run is over once that exists. With `line`, once a line matches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Finished {
    /// A pattern for a file in the run folder.
    pub file: Option<String>,
    /// A regular expression for a line of `file`, or else of the command's own output.
    pub line: Option<String>,
}

/// How many members there are, and how they are perturbed.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EnsembleSettings {
    /// How many perturbed runs to make, or their numbers, as `probe select` gives them.
    #[serde(rename = "members")]
    pub(super) given: Members,
    /// How many perturbed runs that makes.
    #[serde(skip)]
    pub members: usize,
    /// The relative size of the noise. The default is 1e-14, or 1e-6 for float32 `fields`.
    pub amplitude: Option<f64>,
    /// The relative size of the noise for the builds with `precision = "single"`. The default is 1e-6.
    pub single_amplitude: Option<f64>,
    pub noise: Noise,
    /// The variables to perturb, by staged file or folder.
    pub fields: BTreeMap<String, Vec<String>>,
    /// Namelist keys that take `{seed}`, `{amplitude}` or `{pertlim}`, for a model that perturbs itself.
    pub namelist: Namelists,
    /// Like `namelist`, but a key that is not there is added.
    pub namelist_add: Namelists,
    /// Environment variables that take `{seed}`, `{amplitude}` or `{pertlim}`.
    pub env: BTreeMap<String, Value>,
    /// Another number gives the members other seeds.
    pub seed: u32,
    /// What `{seed}` is in the runs without noise, for a model that refuses a seed of 0.
    pub reference_seed: u32,
    /// Builds known to be sound, whose runs count as members.
    pub builds: Vec<String>,
    /// Those of them that count only at single precision.
    #[serde(skip)]
    pub(super) single_builds: Vec<String>,
    /// Keep each member's run folder once it is reduced to its table.
    pub keep_output: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a whole number of members, or a list of their numbers")]
pub(super) enum Members {
    Count(usize),
    Numbers(Vec<usize>),
}

impl Default for EnsembleSettings {
    fn default() -> Self {
        Self {
            given: Members::Count(MEMBERS),
            members: MEMBERS,
            amplitude: None,
            single_amplitude: None,
            noise: Noise::Uniform,
            fields: BTreeMap::new(),
            namelist: BTreeMap::new(),
            namelist_add: BTreeMap::new(),
            env: BTreeMap::new(),
            seed: 0,
            reference_seed: 0,
            builds: Vec::new(),
            single_builds: Vec::new(),
            keep_output: false,
        }
    }
}

/// How values are moved.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Noise {
    /// By a fraction of the value, uniform between plus and minus the amplitude
    #[default]
    Uniform,
    /// By a fraction of the value, normal with the amplitude as its standard deviation
    Normal,
    /// By at least one and at most `amplitude` units in the last place, up or down
    Ulps,
}

// serde cannot both flatten a table and refuse unknown keys, so the shared fields are pasted in.
macro_rules! with_resources {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $kind:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            /// The account to charge.
            pub account: Option<String>,
            /// The partition to run in.
            pub partition: Option<String>,
            /// Nodes per run.
            pub nodes: Option<u32>,
            /// Tasks (MPI ranks) per run.
            pub tasks: Option<u32>,
            /// Cores per task.
            pub cpus_per_task: Option<u32>,
            /// GPUs per run. The default is one on each node for a run that needs "gpu".
            pub gpus: Option<u32>,
            /// The job's time limit: "30min" or "00:30:00". The default follows from `timeout`.
            pub time: Option<Span>,
            /// Any other options of sbatch, one each: ["--qos=debug", "--mem=8G"].
            pub options: Vec<String>,
            /// The probe binary for the nodes, where they cannot run this one. It has to be of the same version.
            pub probe: Option<PathBuf>,
            $($(#[$field_doc])* pub $field: $kind,)*
        }
    };
}

with_resources! {
    /// What one job asks of Slurm.
    Resources {}
}

with_resources! {
    /// What jobs ask of Slurm, and how they are followed.
    Slurm {
        /// Run one short job first, to see that a node can start probe and the model. Default: true.
        preflight: Option<bool>,
        /// Runs that ask for the same resources take turns in one job, and so wait in the queue once.
        one_allocation: bool,
        /// The time between two looks at the queue. By default it grows from 1 s to 60 s.
        poll: Option<Span>,
        /// How late the shared file system may show a file. Default: 90 s.
        file_delay: Option<Span>,
        /// How long the controller may be away. Default: 10 min.
        patience: Option<Span>,
    }
}

impl Slurm {
    pub(super) fn resources(&self) -> Resources {
        let Self {
            account,
            partition,
            nodes,
            tasks,
            cpus_per_task,
            gpus,
            time,
            options,
            probe,
            ..
        } = self.clone();
        Resources { account, partition, nodes, tasks, cpus_per_task, gpus, time, options, probe }
    }
}

impl Resources {
    pub(super) fn under(self, top: &Self) -> Self {
        let top = top.clone();
        Self {
            account: top.account.or(self.account),
            partition: top.partition.or(self.partition),
            nodes: top.nodes.or(self.nodes),
            tasks: top.tasks.or(self.tasks),
            cpus_per_task: top.cpus_per_task.or(self.cpus_per_task),
            gpus: top.gpus.or(self.gpus),
            time: top.time.or(self.time),
            options: [self.options, top.options].concat(),
            probe: top.probe.or(self.probe),
        }
    }
}
