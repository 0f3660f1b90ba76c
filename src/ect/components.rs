//! Principal components of standardised means.

use nalgebra::{DMatrix, DVector, SymmetricEigen};

/// Each column's mean and standard deviation.
pub struct Standard {
    pub mean: DVector<f64>,
    pub sigma: DVector<f64>,
}

impl Standard {
    /// `runs` has a row for each run and a column for each variable, here as everywhere.
    pub fn of(runs: &DMatrix<f64>) -> Self {
        let mean = runs.row_mean_tr();
        let sigma = |variable: usize, _| {
            let anomalies = runs.column(variable).add_scalar(-mean[variable]);
            // Scaled first, since the squares of a trace gas can leave float64's range.
            match anomalies.amax() {
                0.0 => 1.0,
                unit => unit * (anomalies / unit).norm() / (runs.nrows() as f64 - 1.0).sqrt(),
            }
        };
        Self { sigma: DVector::from_fn(runs.ncols(), sigma), mean }
    }

    /// The distance from the mean, in standard deviations.
    pub fn apply(&self, runs: &DMatrix<f64>) -> DMatrix<f64> {
        runs.map_with_location(|_, variable, value| {
            (value - self.mean[variable]) / self.sigma[variable]
        })
    }
}

pub struct Components {
    /// A column for each component, largest variance first, divided by its score's deviation.
    pub weights: DMatrix<f64>,
    pub variances: Vec<f64>,
    pub standard: Standard,
}

impl Components {
    pub fn fit(members: &DMatrix<f64>) -> Self {
        let standard = Standard::of(members);
        let anomalies = standard.apply(members);
        let eigen = SymmetricEigen::new(
            anomalies.transpose() * &anomalies / (members.nrows() as f64 - 1.0),
        );
        let mut order = Vec::from_iter(0..members.ncols());
        order.sort_by(|&a, &b| eigen.eigenvalues[b].total_cmp(&eigen.eigenvalues[a]));
        // With fewer members than variables, the last eigenvalues are rounding, of either sign.
        let variances: Vec<_> =
            order.iter().map(|&at| eigen.eigenvalues[at].max(f64::EPSILON)).collect();
        let weights = eigen
            .eigenvectors
            .select_columns(&order)
            .map_with_location(|_, at, loading| loading / variances[at].sqrt());
        Self { weights, variances, standard }
    }

    /// On the first `count` components, in standard deviations of the members' scores.
    pub fn scores(&self, runs: &DMatrix<f64>, count: usize) -> DMatrix<f64> {
        self.standard.apply(runs) * self.weights.columns(0, count)
    }

    /// The share of the variance that the first `count` components hold.
    pub fn explained(&self, count: usize) -> f64 {
        self.variances[..count].iter().sum::<f64>() / self.variances.iter().sum::<f64>()
    }
}

/// The columns that span all the others to within single precision, in their order, found by
/// Gram-Schmidt with pivoting.
pub fn independent(anomalies: &DMatrix<f64>) -> Vec<usize> {
    let largest = (anomalies.transpose() * anomalies).symmetric_eigenvalues().max().sqrt();
    // The usual tolerance for a rank, at the precision of most model output.
    let tolerance =
        largest * anomalies.nrows().max(anomalies.ncols()) as f64 * f64::from(f32::EPSILON);
    let (mut rest, mut chosen) = (anomalies.clone(), Vec::new());
    loop {
        let norms =
            DVector::from_iterator(rest.ncols(), rest.column_iter().map(|column| column.norm()));
        // All start with the same length, so without a margin rounding would choose among them.
        let longest = norms.max() * (1.0 - 1e-9);
        let Some(pivot) = norms.iter().position(|&norm| norm >= longest.max(tolerance)) else {
            break;
        };
        let direction = rest.column(pivot) / norms[pivot];
        let along = rest.tr_mul(&direction);
        rest.ger(-1.0, &direction, &along, 1.0);
        chosen.push(pivot);
    }
    chosen.sort_unstable();
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_variables_have_the_closed_form() {
        // Their correlation is 0.8, so the eigenvalues are 1 ± 0.8.
        let members =
            DMatrix::from_column_slice(4, 2, &[1.0, 2.0, 3.0, 4.0, 1e-200, 3e-200, 2e-200, 4e-200]);
        let components = Components::fit(&members);
        assert!(
            (components.variances[0] - 1.8).abs() < 1e-14
                && (components.explained(1) - 0.9).abs() < 1e-14
        );
        let sigma = Standard::of(&components.scores(&members, 2)).sigma;
        assert!(sigma.iter().all(|sigma| (sigma - 1.0).abs() < 1e-14));
    }
}
