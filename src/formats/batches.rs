//! Reading small record variables together.
//!
//! A NetCDF file holds one step of every variable, then the next step. If the steps are small,
//! reading one variable after the other takes a pass over the whole file for each, or a call for
//! each step. So all such variables are read together, a batch of steps at a time.

use std::ops::Range;

use rayon::prelude::*;

use super::run::Field;
use super::{Axis, Reader};

/// A batch of this size is still in the core's cache when its last variable is read.
const BATCH_BYTES: usize = 1 << 19;
/// With very many variables a batch grows, so that each has this much, up to [`LARGEST_BATCH_BYTES`].
const VARIABLE_BYTES: usize = 1 << 12;
const LARGEST_BATCH_BYTES: usize = 1 << 22;
/// This bounds what is read of the variables that lie between the wanted ones.
const MOST_STEPS: usize = 2048;
/// Records that are not steps cannot be taken apart, and are held all at once up to this size.
const LARGEST_HELD_BYTES: usize = 1 << 26;

/// The variables of one file that are best read together.
pub struct StepBatches {
    /// Their positions in the dataset, in ascending order.
    pub variables: Vec<usize>,
    /// Of one step of all of them.
    step_bytes: usize,
}

impl StepBatches {
    /// Those of `fields` whose steps are small records, if there are several.
    pub fn of(reader: &dyn Reader, fields: &[&Field]) -> Self {
        Self::among(reader, fields, true)
    }

    /// A reader that holds those of `fields` whose small records are not steps, if they fit.
    pub fn hold_untimed<'a>(
        reader: &'a dyn Reader,
        fields: &[&Field],
    ) -> Option<Box<dyn Reader + 'a>> {
        let untimed = Self::among(reader, fields, false);
        let own = fields.iter().filter(|field| untimed.has(field));
        let records = own.map(|field| field.region.end(0)).max()?;
        (records.saturating_mul(untimed.step_bytes) <= LARGEST_HELD_BYTES)
            .then(|| reader.holding(&untimed.variables, 0..records))?
    }

    fn among(reader: &dyn Reader, fields: &[&Field], are_timed: bool) -> Self {
        let is_wanted = |field: &Field| {
            field.axes.first().is_some_and(|axis| (*axis == Axis::Time) == are_timed)
        };
        let wanted = fields.iter().filter(|field| is_wanted(field));
        let mut variables: Vec<_> = wanted.map(|field| field.variable).collect();
        variables.sort_unstable();
        variables.dedup();
        let sized = |variable| Some((variable, reader.small_record(variable)?));
        let mut small: Vec<_> = variables.into_par_iter().filter_map(sized).collect();
        if small.len() == 1 {
            small.clear();
        }
        let step_bytes = small.iter().map(|(_, bytes)| bytes).sum();
        Self { variables: small.into_iter().map(|(variable, _)| variable).collect(), step_bytes }
    }

    pub fn has(&self, field: &Field) -> bool {
        self.variables.binary_search(&field.variable).is_ok()
    }

    /// The batches that cover `steps`.
    pub fn cut(&self, steps: Range<usize>) -> Vec<Range<usize>> {
        let bytes = (self.variables.len() * VARIABLE_BYTES).clamp(BATCH_BYTES, LARGEST_BATCH_BYTES);
        let len = (bytes / self.step_bytes.max(1)).clamp(1, MOST_STEPS);
        steps.clone().step_by(len).map(|first| first..steps.end.min(first + len)).collect()
    }
}
