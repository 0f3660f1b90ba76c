//! A feedback file, with its reports and observations in probtest's order.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;

use super::column::{FofColumn, FofValue};
use crate::formats::{Dataset, Format, Scalar, Sniffed};

/// The model's value for each observation.
pub const MODEL_VALUES: &str = "veri_data";
/// How many observations each report has. They follow each other in the order of the reports.
const LENGTHS: &str = "l_body";
/// Where each report's observations start, from 1.
const STARTS: &str = "i_body";

/// Tables are text, so a NetCDF file in place of one can only be meant as a feedback file.
pub fn recognise(path: &str) -> bool {
    Sniffed::new(path.as_ref()).is_ok_and(|file| file.format == Some(Format::Netcdf))
}

/// The two tables of a feedback file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FofTable {
    Reports,
    Observations,
}

impl FofTable {
    pub const ALL: [Self; 2] = [Self::Reports, Self::Observations];

    /// The variables to sort by. An observation takes those that it lacks from its report.
    pub fn keys(self) -> &'static [&'static str] {
        match self {
            Self::Reports => &["lat", "lon", "statid", "time_nomi", "codetype"],
            Self::Observations => &["lat", "lon", "statid", "varno", "level", "time_nomi"],
        }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Reports => "report",
            Self::Observations => "observation",
        }
    }
}

pub struct Feedback {
    pub dataset: Dataset,
    /// By part: the name of its dimension, and the file's rows in sorted order.
    dimensions: [String; 2],
    order: [Vec<usize>; 2],
    /// By the file's row. Rows that were allocated but not used belong to no report.
    report_of: Vec<usize>,
    keys: HashMap<&'static str, (FofTable, FofColumn)>,
    /// By sorted observation, then by model run; NaN where there is none.
    pub model_values: Vec<f64>,
    /// Whether each report points at its own observations.
    pub is_linked: bool,
}

impl Feedback {
    pub fn open(path: &str) -> Result<Self> {
        let file = Sniffed::new(Path::new(path))?;
        let dataset = file.open()?;
        ensure!(
            file.format == Some(Format::Netcdf),
            "{path} is not NetCDF; give a feedback file here, like the reference"
        );
        Self::of(dataset).with_context(|| format!("cannot use {path} as a feedback (fof) file"))
    }

    /// One that others can be judged by.
    pub fn reference(path: &str) -> Result<Self> {
        let reference = Self::open(path)?;
        if let Some(value) = reference.model_values.iter().position(|value| value.is_infinite()) {
            let place = reference.place_of_model_value(value);
            bail!("{MODEL_VALUES} of {path} is infinite for {place}; take the file of a sound run");
        }
        Ok(reference)
    }

    fn of(dataset: Dataset) -> Result<Self> {
        ensure!(
            dataset.position(MODEL_VALUES).is_some(),
            "it has no {MODEL_VALUES}; reduce other model output with `stats` first"
        );
        let mut file = Self {
            dimensions: [first_dimension(&dataset, LENGTHS)?, first_dimension(&dataset, "varno")?],
            dataset,
            order: Default::default(),
            report_of: Vec::new(),
            keys: HashMap::new(),
            model_values: Vec::new(),
            is_linked: true,
        };
        for part in FofTable::ALL {
            file.add_keys(part)?;
        }
        file.link()?;
        file.order = FofTable::ALL.map(|part| file.sorted(part));
        file.model_values = file.read_model_values()?;
        Ok(file)
    }

    fn add_keys(&mut self, part: FofTable) -> Result<()> {
        for &key in part.keys() {
            if !self.keys.contains_key(key) {
                self.keys.insert(key, (part, self.single(key, part)?));
            }
        }
        Ok(())
    }

    /// Gives each observation its report.
    fn link(&mut self) -> Result<()> {
        let lengths = self.single(LENGTHS, FofTable::Reports)?;
        let starts = self.column(STARTS, FofTable::Reports)?.filter(|starts| starts.width == 1);
        let observations = self.len(FofTable::Observations);
        for report in 0..self.len(FofTable::Reports) {
            let (length, first) = (lengths.get(report, 0).number() as usize, self.report_of.len());
            ensure!(
                length <= observations - first,
                "{LENGTHS} counts more than its {observations} observations; write it again"
            );
            let start = starts.as_ref().filter(|_| length > 0).map(|all| all.get(report, 0));
            self.is_linked &= start.is_none_or(|start| start.number() == (first + 1) as f64);
            self.report_of.resize(first + length, report);
        }
        Ok(())
    }

    /// Rows with equal keys keep the file's order.
    fn sorted(&self, part: FofTable) -> Vec<usize> {
        let keys = Vec::from_iter(part.keys().iter().map(|key| &self.keys[key]));
        let mut rows = Vec::from_iter(0..self.len(part));
        rows.par_sort_by(|&a, &b| {
            let mut orders =
                keys.iter().map(|key| self.value(key, part, a).order(self.value(key, part, b)));
            orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        });
        rows
    }

    fn read_model_values(&self) -> Result<Vec<f64>> {
        let column = self.column(MODEL_VALUES, FofTable::Observations)?;
        let column = column.filter(|_| self.model_scalar() != Scalar::Char).with_context(|| {
            format!("its {MODEL_VALUES} is not a number for each observation; write it again")
        })?;
        let mut values = Vec::new();
        for &row in self.rows(FofTable::Observations) {
            values.extend((0..column.width).map(|run| column.get(row, run).number()));
        }
        Ok(values)
    }

    pub fn model_scalar(&self) -> Scalar {
        let position = self.dataset.position(MODEL_VALUES).expect("it was found on opening");
        self.dataset.variables[position].scalar
    }

    pub fn len(&self, part: FofTable) -> usize {
        let mut all = self.dataset.variables.iter().flat_map(|variable| &variable.dimensions);
        all.find(|own| own.name == self.dimensions[part as usize]).map_or(0, |own| own.len)
    }

    /// The file's rows in sorted order.
    pub fn rows(&self, part: FofTable) -> &[usize] {
        &self.order[part as usize]
    }

    /// The variable's position and that of its dimension of rows, if it belongs to this part.
    fn locate(&self, name: &str, part: FofTable) -> Option<(usize, usize)> {
        let position = self.dataset.position(name)?;
        let mut dimensions = self.dataset.variables[position].dimensions.iter();
        Some((position, dimensions.position(|own| own.name == self.dimensions[part as usize])?))
    }

    pub fn has(&self, name: &str, part: FofTable) -> bool {
        self.locate(name, part).is_some()
    }

    pub fn column(&self, name: &str, part: FofTable) -> Result<Option<FofColumn>> {
        let found = self.locate(name, part);
        found.map(|(position, along)| FofColumn::read(&self.dataset, position, along)).transpose()
    }

    fn single(&self, name: &str, part: FofTable) -> Result<FofColumn> {
        let column = self.column(name, part)?.filter(|column| column.width == 1);
        column.with_context(|| format!("it needs one {name} for each {}", part.noun()))
    }

    fn value<'a>(
        &self,
        (own, column): &'a (FofTable, FofColumn),
        part: FofTable,
        row: usize,
    ) -> FofValue<'a> {
        let row = if *own == part { Some(row) } else { self.report_of.get(row).copied() };
        row.map_or(FofValue::Missing, |row| column.get(row, 0))
    }

    /// One of [`FofTable::keys`] of the row that has this rank in the sorted order.
    pub fn key(&self, name: &str, part: FofTable, rank: usize) -> FofValue<'_> {
        self.value(&self.keys[name], part, self.rows(part)[rank])
    }

    /// Names the row that has this rank in the sorted order.
    pub fn place(&self, part: FofTable, rank: usize) -> String {
        let keys = part.keys().iter().map(|key| format!("{key} {}", self.key(key, part, rank)));
        format!("{} {rank} ({})", part.noun(), Vec::from_iter(keys).join(", "))
    }

    /// Names the observation behind an index into `model_values`.
    pub fn place_of_model_value(&self, index: usize) -> String {
        let runs = self.model_values.len() / self.len(FofTable::Observations);
        let place = self.place(FofTable::Observations, index / runs);
        if runs == 1 { place } else { format!("run {} of {place}", index % runs) }
    }
}

fn first_dimension(dataset: &Dataset, name: &str) -> Result<String> {
    let found = dataset.position(name).and_then(|at| dataset.variables[at].dimensions.first());
    Ok(found.with_context(|| format!("it has no list {name}; write it again"))?.name.clone())
}
