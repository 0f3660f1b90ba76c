//! `probe diff`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::Exit;
use super::output::FormatArg;
use super::reading::ReadingArgs;
use crate::diff::{self, Allowances, Bound, Diff};
use crate::formats::Scalar;
use crate::formats::run::RunFiles;
use crate::report;
use crate::workflow::compare::{candidate, cells, comparable, stored};

/// Compare two runs cell by cell: bit for bit, or within bounds
#[derive(clap::Args)]
#[command(after_help = "Examples:
  probe diff reference/ candidate/
  probe diff a.nc b.nc --ulps 4 --atol 'Q*=1e-20' -o differences.nc")]
pub struct Args {
    /// The reference: a file, a folder, a stats table or a baseline
    a: PathBuf,
    /// The run to compare with A: a file, a folder, a stats table or a baseline
    b: PathBuf,
    /// Allow |a - b| <= ATOL + RTOL * |a|; for some variables only as PATTERN=ATOL (repeatable)
    #[arg(long, value_delimiter = ',', value_parser = real_bound, allow_negative_numbers = true)]
    atol: Vec<Bound<f64>>,
    /// The relative part of the bound; for some variables only as PATTERN=RTOL
    #[arg(long, value_delimiter = ',', value_parser = real_bound, allow_negative_numbers = true)]
    rtol: Vec<Bound<f64>>,
    /// Also allow this many units in the last place; for some variables only as PATTERN=ULPS
    #[arg(long, value_delimiter = ',', value_parser = ulps_bound)]
    ulps: Vec<Bound<u64>>,
    /// Write B - A of the variables that differ to this NetCDF file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Give indices from 1 and in Fortran's order
    #[arg(long)]
    fortran: bool,
    /// What the records of Fortran unformatted files hold [default: bytes]
    #[arg(long, value_enum, value_name = "TYPE")]
    records: Option<RecordType>,
    /// List every variable that differs, not only the first few
    #[arg(long)]
    all: bool,
    /// List only the differences at this step; the verdict still covers all steps
    #[arg(long, value_name = "N", conflicts_with = "format")]
    step: Option<usize>,
    #[command(flatten)]
    format: FormatArg,
    #[command(flatten)]
    reading: ReadingArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum RecordType {
    Float64,
    Float32,
    Int64,
    Int32,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let Self { atol, rtol, ulps, .. } = &self;
        let allowances = Allowances { atol: atol.clone(), rtol: rtol.clone(), ulps: ulps.clone() };
        let from_zero = |step: usize| {
            step.checked_sub(self.fortran.into()).context("with --fortran, steps count from 1")
        };
        let step = self.step.map(from_zero).transpose()?;
        let (mut diff, mut at_step) = match [stored(&self.a)?, stored(&self.b)?] {
            [None, None] => self.cells(&allowances, step)?,
            tables => {
                ensure!(
                    allowances.is_empty() && self.output.is_none() && self.records.is_none(),
                    "a stats table or a baseline holds no cell values, so probe can only say \
                     whether it is identical; compare the model's output, or use `probe check` \
                     for a tolerance"
                );
                ensure!(
                    !self.reading.is_given(),
                    "a stats table or a baseline already records how to read runs; leave out the \
                     options for reading"
                );
                let open =
                    |side: usize, reading: &_| RunFiles::open([&self.a, &self.b][side], reading);
                let [a, b] = comparable(tables, open)?;
                (diff::tables(&a, &b, None)?, step.map(|_| diff::tables(&a, &b, step)).transpose()?)
            }
        };
        if self.fortran {
            diff.add_fortran_indices();
            at_step.iter_mut().for_each(Diff::add_fortran_indices);
        }
        self.format.print(&diff, |diff| match self.step.zip(at_step.as_ref()) {
            Some((step, part)) => report::diff::text_at(diff, part, step, self.all),
            None => report::diff::text(diff, self.all),
        })?;
        Ok(Exit::passed_if(diff.passed()))
    }

    /// The differences at all steps, and those at `step`.
    fn cells(&self, allowances: &Allowances, step: Option<usize>) -> Result<(Diff, Option<Diff>)> {
        let mut a = RunFiles::open(&self.a, &self.reading.reading().with_whole_fields())?;
        let mut b = candidate(RunFiles::open(&self.b, &a.reading), &a.reading)?;
        if let Some(scalar) = self.records.map(RecordType::scalar) {
            let retyped = a.retype_records(scalar)? + b.retype_records(scalar)?;
            ensure!(
                retyped > 0,
                "--records applies only to Fortran unformatted files, and these runs have none; \
                 leave it out"
            );
        }
        let at_step = step.map(|_| diff::runs(&a, &b, allowances, step)).transpose()?;
        let diff = cells(&a, &b, allowances)?;
        if let Some(path) = &self.output {
            diff::write_differences([&a, &b], &diff, path)?;
        }
        Ok((diff, at_step))
    }
}

impl RecordType {
    fn scalar(self) -> Scalar {
        [Scalar::F64, Scalar::F32, Scalar::I64, Scalar::I32][self as usize]
    }
}

fn real_bound(text: &str) -> Result<Bound<f64>> {
    bound(text, |value| value.parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0))
}

fn ulps_bound(text: &str) -> Result<Bound<u64>> {
    bound(text, |value| value.parse().ok())
}

fn bound<T>(text: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Bound<T>> {
    let (pattern, value) = text.rsplit_once('=').map_or((None, text), |(p, v)| (Some(p.trim()), v));
    Bound::new(pattern, parse(value.trim()).context("expected N or PATTERN=N, with N from 0 up")?)
}
