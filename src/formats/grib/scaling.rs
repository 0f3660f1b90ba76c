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
    #[inline(always)]
    pub fn value(self, code: f64) -> f64 {
        (code * self.binary + self.reference) * self.decimal
    }
}
