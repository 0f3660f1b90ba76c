//! Which storage an assignment can set.
//!
//! A namelist does not say what its variables are, so these answers err towards "it can".
//! `q(2) = 1, 2, 3` goes on past `q(2)`, and `t(1) = 1, 2` may fill components or further elements.

/// A key as Fortran compares it, and whether its value is sure to be one item.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub key: &'a str,
    pub is_single: bool,
}

impl Target<'_> {
    /// Whether both can set some of the same storage, as `a`, `a(1:2)` and `a(2)` do.
    pub fn overlaps(self, other: Self) -> bool {
        self.parts().zip(other.parts()).all(|(ours, theirs)| ours.overlaps(&theirs))
    }

    fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        let last = self.key.matches('%').count();
        self.key.split('%').enumerate().map(move |(place, part)| Part {
            name: part.split('(').next().unwrap_or(part),
            subscripts: subscripts(part),
            goes_on: place == last && !self.is_single,
        })
    }
}

/// Whether the key ends in the subscripts of one element, as `a%b(1,2)` does.
pub fn is_element(key: &str) -> bool {
    key.rsplit('%').next().and_then(subscripts).is_some()
}

/// What stands between two `%` of a key.
struct Part<'a> {
    name: &'a str,
    /// None for a whole array or a section.
    subscripts: Option<Vec<i64>>,
    /// Whether later elements may be set too.
    goes_on: bool,
}

impl Part<'_> {
    fn overlaps(&self, other: &Self) -> bool {
        self.name == other.name
            && self.subscripts.as_ref().zip(other.subscripts.as_ref()).is_none_or(|(a, b)| {
                // Fortran stores arrays with the first subscript varying fastest.
                match a.iter().rev().cmp(b.iter().rev()) {
                    std::cmp::Ordering::Less => self.goes_on,
                    std::cmp::Ordering::Equal => true,
                    std::cmp::Ordering::Greater => other.goes_on,
                }
            })
    }
}

fn subscripts(part: &str) -> Option<Vec<i64>> {
    let list = part.split_once('(')?.1.strip_suffix(')')?;
    list.split(',').map(|subscript| subscript.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::Target;

    #[test]
    fn a_list_reaches_later_elements_only() {
        let reaches = |list, key| {
            Target { key: list, is_single: false }.overlaps(Target { key, is_single: true })
        };
        assert!(reaches("q(2)", "q(3)") && reaches("q(2)", "q(+02)") && !reaches("q(2)", "q(1)"));
        assert!(reaches("m(2,1)", "m(1,2)") && reaches("t(1)", "t(2)%a"));
        assert!(!reaches("t(1)%b", "t(2)%b") && !reaches("t%a", "t%b"));
    }
}
