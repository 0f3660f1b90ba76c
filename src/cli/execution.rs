//! The flags that say where and how runs are made, shared by every command that makes any.

use std::io::IsTerminal;
use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::output::note;
use crate::experiment::Executor;
use crate::workflow::runs::{Progress, RunOptions, Runner, State};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Running the model")]
pub struct ExecutionArgs {
    /// How many runs to start at once [default: the experiment's, or as many as fit on the cores]
    #[arg(short, long, value_name = "N", env = "PROBE_JOBS")]
    jobs: Option<NonZeroUsize>,
    /// Where to run the model [default: the experiment's, or local]
    #[arg(long, value_enum, env = "PROBE_EXECUTOR")]
    executor: Option<Executor>,
    /// Submit the jobs to Slurm and return at once; run the same command later to collect the results
    #[arg(long)]
    detach: bool,
    /// Keep each member's output once it is reduced to its table
    #[arg(long)]
    keep_output: bool,
}

impl ExecutionArgs {
    /// A runner that reports to standard error.
    pub fn runner(&self) -> Runner {
        let Self { jobs, executor, detach, keep_output } = *self;
        let options =
            RunOptions { jobs: jobs.map(usize::from), executor, detach, keep_output, fresh: false };
        Runner { options, progress: Box::new(Display::default()) }
    }
}

/// A bar on a terminal, and a line for each run in a log.
#[derive(Default)]
struct Display {
    bar: Mutex<Option<ProgressBar>>,
    total: AtomicUsize,
    ended: AtomicUsize,
}

impl Display {
    fn bar(&self) -> std::sync::MutexGuard<'_, Option<ProgressBar>> {
        self.bar.lock().unwrap_or_else(|poison| poison.into_inner())
    }
}

impl Progress for Display {
    fn begin(&self, runs: usize) {
        self.total.store(runs, Relaxed);
        self.ended.store(0, Relaxed);
        if runs > 0 && std::io::stderr().is_terminal() {
            let template = "{bar:30} {pos}/{len} runs, {elapsed}  {wide_msg}";
            let style = ProgressStyle::with_template(template).expect("the template is valid");
            let bar = ProgressBar::new(runs as u64).with_style(style);
            bar.enable_steady_tick(Duration::from_millis(500));
            *self.bar() = Some(bar).filter(|bar| !bar.is_hidden());
        }
    }

    fn ended(&self, label: &str, state: &State) {
        let line = match state {
            State::Done(done) => format!("{label} ran in {:.1} s", done.seconds),
            State::Crashed(_) | State::Error { .. } => format!("{label} failed"),
            State::Skipped { .. } => format!("{label} was skipped"),
            State::Queued { .. } | State::Missing { .. } => return,
        };
        let count = self.ended.fetch_add(1, Relaxed) + 1;
        match &*self.bar() {
            Some(bar) => {
                bar.set_position(count as u64);
                bar.set_message(line);
            }
            None => note(format_args!("[{count}/{}] {line}", self.total.load(Relaxed))),
        }
    }

    fn note(&self, line: &str) {
        match &*self.bar() {
            Some(bar) => bar.println(line),
            None => note(line),
        }
    }

    fn finish(&self) {
        if let Some(bar) = self.bar().take() {
            bar.finish_and_clear();
        }
    }
}
