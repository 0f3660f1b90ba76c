//! Taking things out of a table, with a note of each in its inventory.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, ensure};

use super::{Role, Series, Storage, Table, pair_streams};
use crate::formats::hdf5;
use crate::formats::run::inventory::{Basis, Class, Ignores, Omission, VariableEntry};

impl Table {
    /// Moves to the inventory each series for which `omission` gives a cause. A stream that has
    /// only its labels left goes whole. Tells for each series whether it stays.
    pub fn omit(&mut self, omission: impl Fn(usize, &Series) -> Option<Omission>) -> Vec<bool> {
        let causes: Vec<_> =
            self.series.iter().enumerate().map(|(at, series)| omission(at, series)).collect();
        let mut emptied = HashMap::new();
        for (series, cause) in self.series.iter().zip(&causes) {
            let Some(omission) = cause.clone() else { continue };
            let (stream, variable) = (series.stream.clone(), series.variable.clone());
            emptied.insert(stream.clone(), omission.clone());
            self.inventory.variables.push(VariableEntry { stream, variable, omission });
        }
        for (series, cause) in self.series.iter().zip(&causes) {
            if cause.is_none() && series.role != Role::Label && !counts_rows(series) {
                emptied.remove(&series.stream);
            }
        }
        for file in &mut self.inventory.files {
            if let Class::Numbers { stream } = &file.class
                && let Some(omission) = emptied.get(stream)
            {
                file.class = Class::LeftOut(omission.clone());
            }
        }
        self.inventory.variables.sort();
        let stays = self.series.iter().zip(&causes);
        let stays: Vec<_> = stays
            .map(|(own, cause)| cause.is_none() && !emptied.contains_key(&own.stream))
            .collect();
        keep(&mut self.series, &stays);
        stays
    }

    /// Leaves out the variables that hold the date or the host of the run.
    pub fn omit_stamps(&mut self) {
        let stamps = std::mem::take(&mut self.inventory.stamps);
        self.omit(|_, series| {
            let key = (series.stream.clone(), series.variable.clone());
            stamps.contains(&key).then_some(Omission::Stamp)
        });
        self.inventory.omit_stated(|stream, name, _| {
            stamps.contains(&(stream.to_owned(), name.to_owned())).then_some(Omission::Stamp)
        });
    }

    /// Leaves out what the user's patterns match, as reading the run with them would have.
    pub fn ignore(&mut self, reasons: &BTreeMap<String, String>) -> Result<()> {
        let ignores = Ignores::new(reasons)?;
        let mut files = HashMap::<_, Vec<_>>::new();
        let mut ignored = HashSet::new();
        for file in &mut self.inventory.files {
            let stream = file.stream().map(str::to_owned);
            match ignores.file(&file.name) {
                Some(omission) => {
                    ignored.extend(stream);
                    file.class = Class::LeftOut(omission);
                }
                None => files.entry(stream).or_default().push(file.name.clone()),
            }
        }
        for stream in &ignored {
            ensure!(
                !files.contains_key(&Some(stream.clone())),
                "only some files of {stream} are ignored, and its table holds them all; make the runs \
                 again with `probe ensemble --fresh`"
            );
        }
        self.series.retain(|series| !ignored.contains(&series.stream));
        self.inventory.retain_stated(|stream, _, _| !ignored.contains(stream));
        let omission = |stream: &str, variable: &str| {
            let names = files.get(&Some(stream.to_owned())).into_iter().flatten().take(1);
            let mut holders = names.map(String::as_str).chain([stream]);
            holders.find_map(|holder| ignores.variable(holder, variable))
        };
        self.omit(|_, series| omission(&series.stream, &series.variable));
        self.inventory.drop_orphans();
        self.inventory.omit_stated(|stream, name, _| omission(stream, name));
        self.reading.ignored = reasons.clone();
        Ok(())
    }

    /// Leaves out what is not judged in `measured`, a run of the same model.
    pub fn omit_like(&mut self, measured: &Table) -> Result<()> {
        let (ours, theirs) = (self.streams(), measured.streams());
        let names: HashMap<_, _> = (pair_streams(measured, self)?.into_iter().zip(theirs))
            .filter_map(|(our, their)| Some((ours[our?][0].stream.clone(), &*their[0].stream)))
            .collect();
        let variables = measured.inventory.variables.iter();
        let variables: HashMap<_, _> =
            variables.map(|own| ((&*own.stream, &*own.variable), &own.omission)).collect();
        let mut streams = HashSet::new();
        let pairs = measured.inventory.pair_files(&self.inventory);
        for (their, our) in measured.inventory.files.iter().zip(pairs) {
            if let Some((omission, our)) = their.lasting_omission().zip(our) {
                let our = &mut self.inventory.files[our];
                streams.extend(our.stream().map(str::to_owned));
                our.class = Class::LeftOut(omission.clone());
            }
        }
        // A stream that goes on in files which are judged stays whole.
        let judged = self.inventory.streams(|_| true);
        self.series.retain(|own| !streams.contains(&own.stream) || judged.contains(&*own.stream));
        let printed = measured.series.iter().filter(|own| own.role == Role::Printed);
        let printed: HashSet<_> = printed.map(|own| (&*own.stream, &*own.variable)).collect();
        self.series.retain(|Series { stream, variable, role, .. }| {
            let stream = names.get(stream).copied().unwrap_or(stream);
            *role != Role::Printed || printed.contains(&(stream, variable.as_str()))
        });
        let omission = |stream: &str, variable: &str| {
            let stream = names.get(stream).copied().unwrap_or(stream);
            variables.get(&(stream, variable)).copied().cloned()
        };
        self.omit(|_, series| omission(&series.stream, &series.variable));
        self.inventory.omit_stated(|stream, name, _| omission(stream, name));
        if measured.inventory.is_settled() {
            self.state_like(measured);
        }
        Ok(())
    }

    /// Takes out what a table of format 1 would not hold, so that such a reference gives the
    /// verdicts that it always gave. All of it is listed as left out.
    pub fn narrow_to_format_1(&mut self, reference: &Table) {
        let known: HashSet<_> = reference.series.iter().map(|series| &*series.stream).collect();
        let is_text =
            |series: &Series| series.storage == Storage::Text || series.role == Role::Bytes;
        let is_gridded = |stream: &[Series]| !stream.iter().any(is_text);
        let had_text =
            reference.series.iter().any(|series| !is_gridded(std::slice::from_ref(series)));
        let mut added: HashSet<_> =
            self.inventory.streams(|file| file.auxiliary).into_iter().map(str::to_owned).collect();
        let tables = self.streams().into_iter().filter(|stream| !had_text && !is_gridded(stream));
        added.extend(tables.map(|stream| stream[0].stream.clone()));
        added.retain(|stream| !known.contains(stream.as_str()));
        self.series.retain(|series| {
            !added.contains(&series.stream) && !matches!(series.role, Role::Text | Role::Printed)
        });
        let names: HashSet<_> = reference.series.iter().map(|own| &own.variable).collect();
        self.omit(|_, Series { variable, .. }| {
            let is_new = hdf5::is_attribute(variable) && !names.contains(variable);
            is_new.then(|| Omission::Format1("the baseline has format 1".into()))
        });
        for file in &mut self.inventory.files {
            if file.has_digest() || file.stream().is_some_and(|stream| added.contains(stream)) {
                file.class = Class::LeftOut(Omission::Format1("the baseline has format 1".into()));
            }
        }
        self.inventory.files.retain(|file| !matches!(file.class, Class::FreeText { .. }));
        (self.inventory.basis, self.inventory.stated) = (Basis::Format1, None);
        self.rename_as_in_format_1();
    }

    /// Format 1 numbered the GRIB fields that share a time and level in the order of their messages.
    fn rename_as_in_format_1(&mut self) {
        let names = std::mem::take(&mut self.inventory.format_1_names);
        let mut former = HashMap::new();
        for (stream, name, old) in &names {
            for ending in ["", "_level", "_level_end"] {
                former
                    .insert((stream.clone(), format!("{name}{ending}")), format!("{old}{ending}"));
            }
        }
        for Series { stream, variable, dimensions, .. } in &mut self.series {
            for name in dimensions.iter_mut().map(|own| &mut own.name).chain([variable]) {
                if let Some(old) = former.get(&(stream.clone(), name.clone())) {
                    name.clone_from(old);
                }
            }
        }
        self.series.sort_by(|a, b| (&a.stream, &a.variable).cmp(&(&b.stream, &b.variable)));
    }

    /// Whether it has to be [narrowed](Self::narrow_to_format_1) before it is held against `reference`.
    pub fn is_newer_than(&self, reference: &Table) -> bool {
        reference.inventory.basis == Basis::Format1 && self.inventory.basis != Basis::Format1
    }
}

/// Whether it is a column of a text table that only numbers the rows, as `rank` does beside timers.
fn counts_rows(series: &Series) -> bool {
    let is_count =
        |first: f64| series.rows.iter().zip(0..).all(|(row, at)| row.mean == first + f64::from(at));
    series.storage == Storage::Text && series.rows.len() > 1 && (is_count(0.0) || is_count(1.0))
}

/// Keeps the items whose flag is set.
pub fn keep<T>(items: &mut Vec<T>, stays: &[bool]) {
    let mut stays = stays.iter();
    items.retain(|_| stays.next() == Some(&true));
}
