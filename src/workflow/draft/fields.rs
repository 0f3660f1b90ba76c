//! Which variables of an input file a draft proposes for the noise.
//!
//! Every prognostic field needs it, but a model compares its masks and its grid with exact values.
//! No file says which is which, so this guesses, and the draft names what it left out.

use std::collections::HashSet;
use std::path::Path;

use crate::formats::arrays::raw::Raw;
use crate::formats::run::{Reading, RunFiles, is_named_so};
use crate::formats::text::input::{self, Input};
use crate::formats::{self, Axis, Encoding, Scalar, Variable, hdf5};
use crate::stats::{self, Role, Series, Storage, Table, Timing};

/// Categories of land and indices of levels stay below this. Kelvins and pascals do not.
const MOST_CATEGORIES: f64 = 200.0;

/// The floating-point fields of one file, by name.
#[derive(Default)]
pub(super) struct FloatFields {
    pub proposed: Vec<String>,
    pub left_out: Vec<String>,
}

impl FloatFields {
    /// `output` is what the run wrote. A file that cannot be read has no fields.
    pub fn of(path: &Path, raw: Option<&Raw>, output: &Table) -> Self {
        let read = || {
            let raw = raw.map(|raw| ("*".to_owned(), raw.clone())).into_iter().collect();
            let run = RunFiles::open(path, &Reading { raw, ..Reading::default() }).ok()?;
            let table = stats::reduce_run(&run).ok()?;
            let variables = &run.streams.first()?.files.first()?.dataset.variables;
            Some(Self::among(&table.series, variables, output))
        };
        read().unwrap_or_default()
    }

    /// The long columns and sections of a text input.
    pub fn of_text(path: &Path) -> Self {
        let text = input::recognise(path).then(|| Input::read(path).ok()).flatten();
        Self { proposed: text.map(|text| text.fields()).unwrap_or_default(), left_out: Vec::new() }
    }

    fn among(series: &[Series], variables: &[Variable], output: &Table) -> Self {
        let mut fields: Vec<_> = series.iter().filter(|own| is_real_field(own)).collect();
        // A folder of archives may hold the expected results too.
        prefer(&mut fields, |own| is_named_so(&own.stream, ""));
        // Profiles and budgets lie beside the fields, unless the model is a single column.
        prefer(&mut fields, |own| own.cells() > 1 || own.dimensions.len() > 1);
        let (mut chosen, unfit) = (fields.clone(), unfit(variables));
        chosen.retain(|own| !unfit.contains(&*own.variable) && !is_zero(own) && !is_mask(own));
        prefer(&mut chosen, |own| own.timing != Timing::Static);
        prefer(&mut chosen, |own| !stays_fixed(&own.variable, output));
        // The coarsest type sets the amplitude, so a stray float32 would blunt a float64 model's check.
        if 2 * values_in(&chosen, Some(Scalar::F64)) > values_in(&chosen, None) {
            chosen.retain(|own| own.storage == Storage::Plain(Scalar::F64));
        }
        let proposed: Vec<_> = chosen.iter().map(|own| own.variable.clone()).collect();
        let all = fields.iter().map(|own| own.variable.clone());
        Self { left_out: all.filter(|name| !proposed.contains(name)).collect(), proposed }
    }
}

/// Whether the header shows a field that could take noise. It reads no values.
pub(super) fn holds_fields(path: &Path) -> bool {
    formats::open(path).is_ok_and(|dataset| {
        let unfit = unfit(&dataset.variables);
        dataset.variables.iter().any(|variable| {
            variable.scalar.is_float()
                && variable.dimensions.len() > 1
                && variable.encoding == Encoding::Binary
                && !unfit.contains(&*variable.name)
        })
    })
}

/// Keeps the fields that pass the test, or all if none does.
fn prefer(fields: &mut Vec<&Series>, test: impl Fn(&Series) -> bool) {
    if fields.iter().any(|own| test(own)) {
        fields.retain(|own| test(own));
    }
}

fn is_real_field(series: &Series) -> bool {
    series.role == Role::Field
        && !hdf5::is_attribute(&series.variable)
        && matches!(series.storage, Storage::Plain(scalar) if scalar.is_float())
}

/// The variables whose header says that they are the grid or a mask, or would lose the noise.
fn unfit(variables: &[Variable]) -> HashSet<&str> {
    let describing = variables.iter().flat_map(|variable| {
        ["bounds", "cell_measures"].into_iter().filter_map(|key| variable.text(key))
    });
    let is_unfit = |own: &&Variable| {
        own.quantization().is_some()
            || own.attribute("flag_values").is_some()
            || own.text("units").is_some_and(is_position_unit)
            || is_grid_name(own.short_name())
    };
    let named = variables.iter().filter(is_unfit).map(|own| own.name.as_str());
    let long_doubles = variables.iter().filter_map(|own| own.name.strip_suffix(hdf5::REMAINDER));
    describing.flat_map(str::split_whitespace).chain(named).chain(long_doubles).collect()
}

fn is_position_unit(units: &str) -> bool {
    let units = units.to_lowercase();
    units.starts_with("degree") && (units.ends_with("north") || units.ends_with("east"))
}

fn is_grid_name(name: &str) -> bool {
    let name = name.to_lowercase();
    let is_position = |word: &str| {
        let word = word.strip_prefix('x').unwrap_or(word);
        ["lat", "lats", "latitude", "lon", "lons", "long", "longitude"].contains(&word)
    };
    ["bnd", "bounds", "vertices", "mask", "lsm"].iter().any(|mark| name.contains(mark))
        || name.split(|c: char| !c.is_alphabetic()).any(is_position)
}

/// Noise is a fraction of each value, so it cannot move these.
fn is_zero(series: &Series) -> bool {
    series.rows.iter().all(|row| row.magnitude() == 0.0)
}

/// Whether each level's extremes are small whole numbers, as in a mask, a category or a fraction.
fn is_mask(series: &Series) -> bool {
    let has_levels = series.extents(Axis::Level).any(|extent| extent.len > 1);
    let most = if has_levels { 1.0 } else { MOST_CATEGORIES };
    let valid = series.rows.iter().filter(|row| row.valid > 0);
    valid.flat_map(|row| [row.min, row.max]).all(|end| end.fract() == 0.0 && end.abs() <= most)
}

/// Whether the run wrote a variable of this name, and it did not change with time.
fn stays_fixed(name: &str, output: &Table) -> bool {
    let mut written = output.series.iter().filter(|own| own.variable == name).peekable();
    written.peek().is_some()
        && written.all(|own| {
            (own.timing == Timing::Static || own.steps.len() > 1)
                && own.steps.iter().all(|step| step.digest == own.steps[0].digest)
        })
}

/// How many values the fields of this type have at one step; with `None`, of any type.
fn values_in(fields: &[&Series], scalar: Option<Scalar>) -> usize {
    let typed =
        fields.iter().filter(|own| scalar.is_none_or(|is| own.storage == Storage::Plain(is)));
    typed.map(|own| own.cells() * own.levels()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_is_a_whole_word() {
        assert!(["XLONG_U", "nav_lat", "corner_lons", "tmask"].into_iter().all(is_grid_name));
        assert!(!["latent_heat", "longwave", "tha"].into_iter().any(is_grid_name));
    }

    #[test]
    fn a_uniform_temperature_is_no_mask() {
        assert!(is_mask(&Series::of_scalars(&[2.0])) && !is_mask(&Series::of_scalars(&[300.0])));
    }
}
