//! The octets that define a field, beyond its name, time and level.
//!
//! probe need not understand them to compare them. They are in parts, so that a report can say
//! what differs, and so that a part that is volatile or ignored does not take the others with it.

use twox_hash::XxHash3_64;

/// Fields that share a place are sorted by this. A part that a message lacks is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Definition {
    pub reference_time: Vec<u8>,
    /// Of a sum, a mean or an extreme.
    pub period: Vec<u8>,
    /// Whatever is in no other part, and the grid's checksum.
    pub product: Vec<u8>,
    /// A hash of the vertical coefficients, which each message repeats.
    vertical: Vec<u8>,
    pub member: Vec<u8>,
    /// The centre, its model and tables, and its local section.
    pub origin: Vec<u8>,
}

impl Definition {
    /// Each with the ending of its variable's name.
    pub fn parts(&self) -> [(&'static str, &[u8]); 6] {
        [
            ("reference_time", &self.reference_time),
            ("period", &self.period),
            ("definition", &self.product),
            ("vertical", &self.vertical),
            ("member", &self.member),
            ("origin", &self.origin),
        ]
    }

    pub fn set_vertical(&mut self, coefficients: &[u8]) {
        if !coefficients.is_empty() {
            self.vertical = XxHash3_64::oneshot(coefficients).to_be_bytes().to_vec();
        }
    }
}

/// A local section of this edition, without the time of writing.
///
/// ICON and COSMO put the wall clock into DWD's local definitions 252 to 254. In edition 2 it
/// follows the definition's number, of one octet or two, and the host's number.
pub fn without_clock(local: &[u8], edition: u8) -> Vec<u8> {
    let mut local = local.to_vec();
    match (edition, &mut local[..]) {
        (1, [252..=254, _, _, _, _, _, _, _year, 1..=12, 1..=31, 0..24, 0..60, ..]) => {
            local[7..12].fill(0);
        }
        (2, [0, 252..=254, rest @ ..] | [252..=254, rest @ ..]) => {
            if let [_host, 7..=8, _, 1..=12, 1..=31, 0..24, 0..60, 0..=60, ..] = rest {
                rest[..8].fill(0);
            }
        }
        _ => {}
    }
    local
}

#[cfg(test)]
mod tests {
    use super::without_clock;

    #[test]
    fn only_the_clock_in_a_local_section_of_dwd_is_dropped() {
        let icon = [254, 3, 7, 229, 11, 20, 20, 32, 17, 9];
        assert_eq!(without_clock(&icon, 2), [254, 0, 0, 0, 0, 0, 0, 0, 0, 9]);
        assert_eq!(without_clock(&[&[0], &icon[..]].concat(), 2)[1..], without_clock(&icon, 2));
        let cosmo = [254, 1, 1, 1, 1, 1, 1, 124, 3, 5, 23, 30, 9];
        assert_eq!(without_clock(&cosmo, 1), [254, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 9]);
        for other in [[1, 3, 7, 229, 11, 20, 20, 32, 17, 9], [254, 3, 7, 229, 13, 1, 1, 1, 1, 9]] {
            assert_eq!(without_clock(&other, 2), other);
        }
    }
}
