//! What all packings share: the step from an integer code to a value.

pub const TOO_FEW: &str = "its data section holds fewer values than its header says";

/// `value = (reference + code × 2^E) / 10^D`
#[derive(Clone, Copy, Debug)]
pub struct Scaling {
    pub reference: f64,
    pub binary: f64,
    pub decimal: f64,
}

impl Scaling {
    /// From the reference value and the exponents E and D.
    pub fn new(reference: f64, binary: i64, decimal: i64) -> Self {
        Self {
            reference,
            binary: libm::scalbn(1.0, binary as i32),
            decimal: libm::pow(10.0, -decimal as f64),
        }
    }

    #[inline(always)]
    pub fn value(self, code: f64) -> f64 {
        (code * self.binary + self.reference) * self.decimal
    }
}
