//! How much limits can reveal, in words.

use super::text::number;
use crate::stats::median;
use crate::tolerance::Sensitivity;

/// How many fields are named with their sharpness.
const MAIN_FIELDS: usize = 5;

/// The fields that can reveal a change, the main ones first.
pub struct Sharpness<'a>(Vec<FieldGrowth<'a>>);

struct FieldGrowth<'a> {
    name: &'a str,
    reveals: f64,
    sensitivity: &'a Sensitivity,
}

impl<'a> Sharpness<'a> {
    /// The main fields are taken to be those that fill most of the grid. Constants count only
    /// where there is nothing else, since their limits are always tight.
    pub fn of(fields: impl Iterator<Item = (&'a String, &'a Sensitivity)>) -> Self {
        let mut fields: Vec<_> = fields
            .filter_map(|(name, sensitivity)| {
                Some(FieldGrowth { name, reveals: sensitivity.reveals?, sensitivity })
            })
            .collect();
        if fields.iter().any(|field| field.sensitivity.live_cells > 0) {
            fields.retain(|field| field.sensitivity.live_cells > 0);
        }
        fields.sort_by(|a, b| {
            let by_size = b.sensitivity.live_cells.cmp(&a.sensitivity.live_cells);
            by_size.then(a.reveals.total_cmp(&b.reveals)).then(a.name.cmp(b.name))
        });
        Self(fields)
    }

    /// What the median field reveals at its sharpest step.
    pub fn median(&self) -> Option<f64> {
        median(self.0.iter().map(|field| field.reveals))
    }

    /// To follow the word "reveals".
    pub fn sentence(&self) -> Option<String> {
        let bluntest = self.0.iter().max_by(|a, b| a.reveals.total_cmp(&b.reveals))?;
        let main: Vec<_> = self.0.iter().take(MAIN_FIELDS).map(FieldGrowth::words).collect();
        let mut text =
            format!("a relative change of {} at the most sensitive step", main.join(", "));
        if self.0.len() > MAIN_FIELDS {
            text += &format!(
                "; of all {} fields, the median is {} and the least sensitive is {}",
                self.0.len(),
                number(self.median()?),
                bluntest.words()
            );
        }
        let at_end = median(self.0.iter().filter_map(|field| field.sensitivity.reveals_at_end));
        if let Some(change) = at_end.filter(|&change| Some(change) > self.median()) {
            text += &format!("; at the last step, the median is {}", number(change));
        }
        Some(text)
    }
}

impl FieldGrowth<'_> {
    fn words(&self) -> String {
        format!("{} in {}", number(self.reveals), self.name)
    }
}

/// "12 judged to the end, 2 blind".
pub fn coverage<'a>(sensitivities: impl Iterator<Item = &'a Sensitivity>) -> String {
    let (blind, not_blind): (Vec<_>, Vec<_>) =
        sensitivities.partition(|sensitivity| sensitivity.blind_from.is_some());
    let throughout = blind.iter().filter(|sensitivity| sensitivity.blind_from == Some(0)).count();
    let blind = match (throughout, blind.len() - throughout) {
        (0, 0) => "0 blind".to_owned(),
        (always, 0) => format!("{always} blind throughout"),
        (0, later) => format!("{later} blind from some step on"),
        (always, later) => format!("{later} blind from some step on, {always} blind throughout"),
    };
    format!("{} judged to the end, {blind}", not_blind.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_fields_are_named_and_constants_do_not_flatter_the_median() {
        let names = ["mask", "a", "b", "c", "d", "e", "rain"].map(String::from);
        let sensitivities =
            [(0, 1e-9), (9, 5e-6), (9, 4e-6), (9, 3e-6), (9, 2e-6), (20, 6e-6), (1, 0.5)].map(
                |(live_cells, change)| Sensitivity {
                    live_cells,
                    reveals: Some(change),
                    ..Sensitivity::default()
                },
            );
        assert_eq!(
            Sharpness::of(names.iter().zip(&sensitivities)).sentence().unwrap(),
            "a relative change of 6.0e-6 in e, 2.0e-6 in d, 3.0e-6 in c, 4.0e-6 in b, 5.0e-6 in \
             a at the most sensitive step; of all 6 fields, the median is 5.0e-6 and the least \
             sensitive is 0.50 in rain"
        );
    }

    #[test]
    fn blind_variables_are_counted_by_kind() {
        let sensitivities = [None, None, Some(0), Some(3)]
            .map(|blind_from| Sensitivity { blind_from, ..Sensitivity::default() });
        assert_eq!(
            coverage(sensitivities.iter()),
            "2 judged to the end, 1 blind from some step on, 1 blind throughout"
        );
    }
}
