//! The model's NetCDF files. An initial state and a restart file have the same form.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use netcdf::types::{FloatType, NcVariableType};
use netcdf::{FileMut, Options};

use super::constants::LATITUDE;
use super::{Bug, Grid, ModelSettings, Precision, Prognostic, State};
use crate::formats::{self, files::replace};

/// The output file, which grows by a record for each output step.
pub struct OutputFile<'a> {
    file: FileMut,
    settings: &'a ModelSettings,
    records: usize,
}

impl<'a> OutputFile<'a> {
    /// Has `fill` append to a new output file, which then takes the place of any old one.
    pub fn write(
        settings: &'a ModelSettings,
        fill: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        replace(&settings.output, |draft| {
            let mut file = create(draft, settings.grid)?;
            file.add_unlimited_dimension("time")?;
            let time = [("units", "seconds since 2000-01-01 00:00:00"), ("calendar", "standard")];
            define_coordinate(&mut file, "time", "T", &time)?;
            define_fields(&mut file, &["time"], settings.output_precision)?;
            write_coordinates(&mut file, settings.grid)?;
            let mut history = Self { file, settings, records: 0 };
            fill(&mut history)?;
            Ok(history.file.close()?)
        })
    }

    pub fn append(&mut self, state: &State) -> Result<()> {
        let &ModelSettings { grid, dt, build, .. } = self.settings;
        let record = self.records;
        variable(&mut self.file, "time")?.put_value(f64::from(state.step) * dt, [record])?;
        for field in Prognostic::ALL {
            let mut values = state[field].to_vec();
            if field == Prognostic::Rain && build.has(Bug::ShiftedRain) {
                values.chunks_mut(grid.nlon).for_each(|row| row.rotate_right(1));
            }
            if field == Prognostic::Gas && build.has(Bug::FlippedGas) {
                let layers = state[field].chunks(grid.cells());
                values =
                    layers.flat_map(|layer| layer.rchunks(grid.nlon)).flatten().copied().collect();
            }
            let mut variable = variable(&mut self.file, field.description()[0])?;
            match (field, field.layers()) {
                (Prognostic::Orography, _) if record > 0 => {}
                (Prognostic::Orography, _) => variable.put_values(&values, ..)?,
                (_, 1) => variable.put_values(&values, (record, .., ..))?,
                _ => variable.put_values(&values, (record, .., .., ..))?,
            }
        }
        self.records += 1;
        Ok(())
    }
}

/// Writes all that a run needs to go on from `state`, in double precision.
pub fn write_state(path: &Path, state: &State, settings: &ModelSettings) -> Result<()> {
    replace(path, |draft| {
        let mut file = create(draft, settings.grid)?;
        define_fields(&mut file, &[], Precision::Double)?;
        file.add_variable::<i32>("step", &[])?.put_attribute("long_name", "time steps done")?;
        let cooling = "relative growth of the lower layer per step, by radiation";
        file.add_variable::<f64>("cooling", &["lat"])?.put_attribute("long_name", cooling)?;
        write_coordinates(&mut file, settings.grid)?;
        variable(&mut file, "step")?.put_values(&[state.step], ..)?;
        variable(&mut file, "cooling")?.put_values(&state.cooling, ..)?;
        for field in Prognostic::ALL {
            let mut values = state[field].to_vec();
            if field == Prognostic::RainTotal && settings.build.has(Bug::RestartRain) {
                values.fill(0.0);
            }
            variable(&mut file, field.description()[0])?.put_values(&values, ..)?;
        }
        Ok(file.close()?)
    })
}

pub fn read_state(path: &Path, settings: &ModelSettings) -> Result<State> {
    let grid = settings.grid;
    (|| {
        // libnetcdf would read a cut file as zeros, which probe's own reader refuses.
        formats::open(path)?;
        // libnetcdf would take a relative path such as http://host/file for a URL.
        let file = netcdf::open(path.canonicalize()?)?;
        let read = |name: &str, shape: &[usize], values: &mut [f64]| {
            let variable = file.variable(name).with_context(|| {
                format!(
                    "it has no variable '{name}'; `probe model --write-initial` makes such a file"
                )
            })?;
            let found: Vec<_> = variable.dimensions().iter().map(netcdf::Dimension::len).collect();
            ensure!(
                found == shape,
                "'{name}' has the shape {found:?}, not {shape:?}; check nlat and nlon"
            );
            variable.get_values_into(values, ..)?;
            ensure!(values.iter().all(|value| value.is_finite()), "'{name}' is not finite");
            Ok(())
        };
        let mut state = State::zeros(grid);
        for field in Prognostic::ALL {
            let shape = [2, grid.nlat, grid.nlon];
            read(field.description()[0], &shape[2 - field.layers()..], &mut state[field])?;
        }
        read("cooling", &[grid.nlat], &mut state.cooling)?;
        let mut step = [0.0];
        read("step", &[], &mut step)?;
        state.step = step[0] as u32;
        ensure!(f64::from(state.step) == step[0], "'step' is not a number of steps");
        ensure!(state[Prognostic::H].iter().all(|&h| h > 0.0), "'h' is not positive everywhere");
        Ok(state)
    })()
    .with_context(|| format!("cannot read the initial state {}", path.display()))
}

fn create(path: &Path, grid: Grid) -> Result<FileMut> {
    let mut file = netcdf::create_with(path.canonicalize()?, Options::_64BIT_OFFSET)?;
    file.add_attribute("Conventions", "CF-1.8")?;
    file.add_attribute("title", "probe's bundled model: two layers of moist shallow water")?;
    for (name, len, axis, attributes) in [
        ("lev", 2, "Z", &[("long_name", "layer"), ("units", "1"), ("positive", "up")][..]),
        ("lat", grid.nlat, "Y", &[("standard_name", "latitude"), ("units", "degrees_north")]),
        ("lon", grid.nlon, "X", &[("standard_name", "longitude"), ("units", "degrees_east")]),
    ] {
        file.add_dimension(name, len)?;
        define_coordinate(&mut file, name, axis, attributes)?;
    }
    Ok(file)
}

fn define_coordinate(
    file: &mut FileMut,
    name: &str,
    axis: &str,
    attributes: &[(&str, &str)],
) -> Result<()> {
    let mut variable = file.add_variable::<f64>(name, &[name])?;
    for &(key, value) in attributes.iter().chain(&[("axis", axis)]) {
        variable.put_attribute(key, value)?;
    }
    Ok(())
}

/// Defines the fields, those that change with `time` as their first dimensions.
fn define_fields(file: &mut FileMut, time: &[&str], precision: Precision) -> Result<()> {
    let stored = NcVariableType::Float(match precision {
        Precision::Double => FloatType::F64,
        Precision::Single => FloatType::F32,
    });
    for field in Prognostic::ALL {
        let [name, long_name, units] = field.description();
        let time = if field == Prognostic::Orography { &[] } else { time };
        let dimensions = [time, &["lev", "lat", "lon"][2 - field.layers()..]].concat();
        let mut variable = file.add_variable_with_type(name, &dimensions, &stored)?;
        variable.put_attribute("long_name", long_name)?;
        variable.put_attribute("units", units)?;
    }
    Ok(())
}

/// Ends the definitions. The degrees only label the plane's cells: whatever its size, it spans
/// every longitude and 80° around the latitude that sets its rotation.
fn write_coordinates(file: &mut FileMut, grid: Grid) -> Result<()> {
    file.enddef()?;
    let centres = |len: usize, start: f64, span: f64| -> Vec<f64> {
        (0..len).map(|index| start + span * (index as f64 + 0.5) / len as f64).collect()
    };
    variable(file, "lev")?.put_values(&[1.0, 2.0], ..)?;
    variable(file, "lat")?.put_values(&centres(grid.nlat, LATITUDE - 40.0, 80.0), ..)?;
    Ok(variable(file, "lon")?.put_values(&centres(grid.nlon, 0.0, 360.0), ..)?)
}

fn variable<'f>(file: &'f mut FileMut, name: &str) -> Result<netcdf::VariableMut<'f>> {
    file.variable_mut(name).with_context(|| format!("'{name}' was not defined"))
}
