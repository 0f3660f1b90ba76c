//! The one test behind every claim about a place: do the cells keep to it, beyond chance?

use super::pattern::{Among, Confinement};
use super::survey::{CellSurvey, Sample};

/// So many of the cells must lie in a part. The rest may be noise, or an error that has spread.
pub const INSIDE: f64 = 0.9;
/// Cells must be this many times as dense in the part as outside it.
const CONTRAST: f64 = 10.0;
/// Cells that lie at random may give rise to a claim this often.
const CHANCE: f64 = 1e-3;

/// If this many times as many cells are nearly out, those that are out are only the peaks of a wider
/// error, and their places mean little.
const PEAKS: usize = 3;

/// The cells in which a pattern is sought.
pub struct Marked<'a> {
    pub survey: &'a CellSurvey,
    pub among: Among,
    pub sample: &'a Sample,
    /// The sample's columns, in order and each once. An error usually takes a whole column, so its
    /// levels are not separate evidence.
    pub columns: Vec<usize>,
}

impl<'a> Marked<'a> {
    /// All cells that differ, and then their core if that is smaller. There are none for mere peaks.
    pub fn of(survey: &'a CellSurvey) -> Vec<Self> {
        let mut sets = vec![(Among::Differing, &survey.differing), (Among::Core, &survey.core)];
        sets.dedup_by_key(|(_, sample)| sample.count);
        sets.retain(|(_, sample)| sample.count > 0 && survey.nearly <= PEAKS * survey.core.count);
        sets.into_iter().map(|(among, sample)| Self::new(survey, among, sample)).collect()
    }

    fn new(survey: &'a CellSurvey, among: Among, sample: &'a Sample) -> Self {
        let per_level = survey.grid.columns();
        let mut columns = Vec::from_iter(sample.cells.iter().map(|cell| cell.position % per_level));
        columns.sort_unstable();
        columns.dedup();
        Self { survey, among, sample, columns }
    }

    /// Whether the cells keep to the positions that a part `holds`. `tried` is the number of parts
    /// that it was chosen from.
    pub fn confined(&self, tried: usize, holds: impl Fn(usize) -> bool) -> Option<Confinement> {
        let inside = self.sample.share(|cell| holds(cell.position));
        if inside < INSIDE {
            return None;
        }
        let field = &self.survey.field;
        let hits = inside * self.sample.count as f64;
        // The field's sample may miss a small part, but that is at least as large as what is in it.
        let area = field.share(|cell| holds(cell.position)).max(hits / field.count as f64);
        let filled = hits / (area * field.count as f64);
        let is_denser = CONTRAST * (1.0 - inside) * area < inside * (1.0 - area);
        (is_denser && tried as f64 * chance(self.columns.len(), inside, area) <= CHANCE)
            .then_some(Confinement { among: self.among, inside, area, filled })
    }

    /// Whether `taken` is at least half of all `places`, or half of what a sample could show, if
    /// `share_of_sample` of it fell there.
    pub fn fill_half(&self, taken: usize, places: usize, share_of_sample: f64) -> bool {
        let most = match self.sample.is_whole() {
            true => places as f64,
            false => (places as f64).min(share_of_sample * self.sample.cells.len() as f64),
        };
        2.0 * taken as f64 >= most
    }
}

/// How likely it is, at most, that the share `inside` of `cells` random cells falls into `area`.
/// This is Chernoff's bound on the binomial distribution's tail, exp(−n KL(inside ‖ area)).
fn chance(cells: usize, inside: f64, area: f64) -> f64 {
    let term = |p: f64, q: f64| if p > 0.0 { p * (p / q).ln() } else { 0.0 };
    (-(cells as f64) * (term(inside, area) + term(1.0 - inside, 1.0 - area))).exp()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explain::made_up::marks;

    /// Whether the cells that `differ`, of 1000, keep to the first `part` of them.
    fn keep_to(part: usize, tried: usize, differ: impl Fn(usize) -> bool) -> bool {
        let survey = marks([1, 1, 1000], |[.., x]| differ(x));
        Marked::of(&survey)[0].confined(tried, |position| position < part).is_some()
    }

    #[test]
    fn a_tenth_of_the_cells_may_stray() {
        assert!(keep_to(100, 1, |x| !(91..991).contains(&x)));
        assert!(!keep_to(100, 1, |x| !(89..989).contains(&x)));
    }

    #[test]
    fn a_large_part_needs_a_contrast() {
        assert!(keep_to(800, 1, |x| x < 819));
        assert!(!keep_to(800, 1, |x| x < 821));
        assert!(!keep_to(1000, 1, |_| true));
    }

    #[test]
    fn too_few_cells_may_be_chance_and_more_so_among_many_parts() {
        assert!(!keep_to(100, 1, |x| x < 2) && keep_to(100, 1, |x| x < 4));
        assert!(!keep_to(100, 100, |x| x < 4));
        assert!((chance(3, 1.0, 0.5) - 0.125).abs() < 1e-12);
    }
}
