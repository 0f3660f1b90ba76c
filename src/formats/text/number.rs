//! Numbers as Fortran and others print them, and how finely they were printed.

use std::sync::LazyLock;

/// C's `%g` prints this many digits, and no writer that drops trailing zeros prints fewer.
const FEWEST_FREE_DIGITS: i32 = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Printed {
    pub value: f64,
    /// The power of ten of the last digit.
    last: i32,
    /// Significant digits: none for zero and for non-finite values.
    digits: i32,
    style: Style,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Style {
    /// Shows nothing of the format: an integer, NaN, or zero with an exponent.
    Exact,
    /// May have lost trailing zeros, as `1.5` and `2.0` may.
    Free,
    /// Has a trailing zero that only a fixed format prints, as `1.50` has.
    Padded,
}

/// A real as Fortran reads or prints it.
pub fn real(text: &str) -> Option<f64> {
    Printed::parse(text, b'.').map(|number| number.value)
}

impl Printed {
    /// Takes `1.0D-03`, `1.0-103`, `NaN` and `-Infinity` too. `point` is the decimal mark.
    pub fn parse(text: &str, point: u8) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text).as_bytes();
        let digits = |bytes: &[u8]| bytes.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (whole, rest) = unsigned.split_at(digits(unsigned));
        let pointed = rest.first() == Some(&point);
        let rest = &rest[usize::from(pointed)..];
        let (fraction, rest) = rest.split_at(digits(rest));
        if whole.is_empty() && fraction.is_empty() {
            let value = non_finite(unsigned)? * if text.starts_with('-') { -1.0 } else { 1.0 };
            return Some(Self { value, last: 0, digits: 0, style: Style::Exact });
        }
        let exponent = match rest {
            [] => &b"0"[..],
            [b'e' | b'E' | b'd' | b'D' | b'q' | b'Q', exponent @ ..] => exponent,
            // Fortran drops the letter to make room for a third digit.
            [b'+' | b'-', _, _, _] if pointed => rest,
            _ => return None,
        };
        let exponent = i32::from(str::from_utf8(exponent).ok()?.parse::<i16>().ok()?);
        let value = text.parse().ok().or_else(|| {
            let mantissa = text[..text.len() - rest.len()].replace(char::from(point), ".");
            format!("{mantissa}e{exponent}").parse().ok()
        })?;
        let digits = whole.iter().chain(fraction).skip_while(|&&digit| digit == b'0').count();
        let style = match fraction {
            _ if rest.is_empty() && !pointed => Style::Exact,
            _ if !rest.is_empty() && digits == 0 => Style::Exact,
            [_, .., b'0'] => Style::Padded,
            _ => Style::Free,
        };
        Some(Self { value, last: exponent - fraction.len() as i32, digits: digits as i32, style })
    }

    /// Whether it was printed as an integer.
    pub fn is_integer(&self) -> bool {
        !self.shows_format() && self.value.is_finite()
    }

    fn shows_format(&self) -> bool {
        self.style != Style::Exact
    }
}

/// Whether C's `%g` printed the column, whatever printed its neighbours. That gives six digits to
/// nine numbers in ten and never more, and no point to those from 100000 to 999999.
fn is_general(column: &[&Printed]) -> bool {
    let full = column.iter().filter(|number| number.digits == FEWEST_FREE_DIGITS).count();
    2 * full > column.iter().filter(|number| number.digits > 0).count()
        && column
            .iter()
            .all(|number| number.digits <= FEWEST_FREE_DIGITS && number.style != Style::Padded)
}

fn power_of_ten(power: i32) -> f64 {
    const REACH: i32 = 400;
    static POWERS: LazyLock<Vec<f64>> =
        LazyLock::new(|| (-REACH..=REACH).map(|power| libm::exp10(power.into())).collect());
    POWERS[(power.clamp(-REACH, REACH) + REACH) as usize]
}

fn non_finite(word: &[u8]) -> Option<f64> {
    let is = |name: &str| word.eq_ignore_ascii_case(name.as_bytes());
    if is("inf") || is("infinity") {
        return Some(f64::INFINITY);
    }
    // IBM's compilers say which kind of NaN, and some C libraries give its payload.
    let payload = word.get(..4).is_some_and(|start| start.eq_ignore_ascii_case(b"nan("));
    (is("nan") || is("nanq") || is("nans") || payload).then_some(f64::NAN)
}

/// The format that a column was printed in, as far as its numbers show it.
///
/// A number's own last digit will not do: `1.5` from a writer that drops trailing zeros is as
/// precise as its longest neighbour. In doubt the resolution is taken too fine, never too coarse.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    digits: i32,
    /// The finest last digit, if the format is known to be a fixed one.
    last: Option<i32>,
}

impl Format {
    /// The most digits among `numbers`, to be assumed where a column's own do not tell.
    pub fn free<'a>(numbers: impl Iterator<Item = &'a Printed>) -> Self {
        let digits = numbers.filter(|number| number.shows_format()).map(|number| number.digits);
        Self { digits: digits.fold(FEWEST_FREE_DIGITS, i32::max), last: None }
    }

    /// `None` for a column of integers, which are exact.
    pub fn of<'a>(column: impl Iterator<Item = &'a Printed>, free: Self) -> Option<Self> {
        let column: Vec<_> = column.collect();
        if is_general(&column) {
            return Some(Self { digits: FEWEST_FREE_DIGITS, last: None });
        }
        let column = column.into_iter();
        let shown = column.filter(|number| number.shows_format());
        let (digits, last, padded) = shown
            .map(|number| (number.digits, number.last, number.style == Style::Padded))
            .reduce(|a, b| (a.0.max(b.0), a.1.min(b.1), a.2 || b.2))?;
        Some(if padded { Self { digits, last: Some(last) } } else { free })
    }

    /// The distance from `number` to the next one that this format can print.
    pub fn resolution(self, number: &Printed) -> f64 {
        let by_digits = (number.digits > 0).then(|| number.last + number.digits - self.digits);
        let by_place = self.last.filter(|_| number.shows_format());
        let printed = by_digits.max(by_place).map_or(0.0, power_of_ten);
        // Digits beyond float64's are lost in parsing.
        if number.value.is_finite() { printed.max(number.value.abs() * f64::EPSILON) } else { 0.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of the first number of a column, in a table that has 17 digits elsewhere.
    fn resolution(column: &str) -> f64 {
        let column: Vec<_> =
            column.split(' ').flat_map(|text| Printed::parse(text, b'.')).collect();
        let format = Format::of(column.iter(), Format { digits: 17, last: None });
        format.map_or(0.0, |format| format.resolution(&column[0]))
    }

    #[test]
    fn six_digits_are_rounded_with_or_without_a_point() {
        assert_eq!(resolution("101324 101326 0"), 1.0);
        assert_eq!(resolution("101324 99999.5 99999"), 1.0);
        assert_eq!(resolution("101324 1013260"), 0.0);
        assert_eq!(resolution("101324 512 1024"), 0.0);
        assert!(resolution("1.5 2.25 3.03125") < 1e-15);
    }
}
