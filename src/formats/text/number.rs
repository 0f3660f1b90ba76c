//! Numbers as Fortran and others print them, and how finely they were printed.

use std::sync::LazyLock;

/// C's `%g` prints this many digits, and no writer that drops trailing zeros prints fewer.
const FEWEST_FREE_DIGITS: i32 = 6;
/// No power of ten in float64 is further from 0.
const LARGEST_POWER: i32 = 400;
/// So many decimal digits always fit into 64 bits.
const MOST_DIGITS: usize = 19;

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
        if let Some((number, len)) = Self::leading(text, point) {
            return (len == text.len()).then_some(number);
        }
        let size = non_finite(text.strip_prefix(['+', '-']).unwrap_or(text).as_bytes())?;
        let value = if text.starts_with('-') { -size } else { size };
        Some(Self { value, last: 0, digits: 0, style: Style::Exact })
    }

    /// The number in digits that `text` starts with, and its length.
    #[inline(always)]
    pub fn leading(text: &str, point: u8) -> Option<(Self, usize)> {
        let bytes = text.as_bytes();
        let start = usize::from(matches!(bytes.first()?, b'+' | b'-'));
        let (mut mantissa, mut end) = (0, start);
        end += take_digits(&bytes[end..], &mut mantissa);
        let pointed = bytes.get(end) == Some(&point);
        let decimals = if pointed { take_digits(&bytes[end + 1..], &mut mantissa) } else { 0 };
        let all = end - start + decimals;
        if all == 0 {
            return None;
        }
        end += usize::from(pointed) + decimals;
        let (exponent, len) = exponent(&text[end..], pointed).unwrap_or((0, 0));
        let zeros = bytes[start..end].iter().filter(|&&c| c != point).take_while(|&&c| c == b'0');
        let digits = if bytes[start] > b'0' { all } else { all - zeros.count() };
        let last = exponent - decimals as i32;
        let value = match exact_product(mantissa, digits, last) {
            Some(size) if bytes[0] == b'-' => -size,
            Some(size) => size,
            None => text[..end + len].parse().ok().or_else(|| {
                format!("{}e{exponent}", text[..end].replace(char::from(point), ".")).parse().ok()
            })?,
        };
        let style = match () {
            () if len == 0 && !pointed || len > 0 && digits == 0 => Style::Exact,
            () if decimals > 1 && bytes[end - 1] == b'0' => Style::Padded,
            () => Style::Free,
        };
        Some((Self { value, last, digits: digits as i32, style }, end + len))
    }

    /// Whether it was printed as an integer.
    pub fn is_integer(&self) -> bool {
        !self.shows_format() && self.value.is_finite()
    }

    fn shows_format(&self) -> bool {
        self.style != Style::Exact
    }
}

/// Appends to `number` the digits that `bytes` start with, and counts them. Too many wrap around.
#[inline]
fn take_digits(bytes: &[u8], number: &mut u64) -> usize {
    let mut len = 0;
    while let Some(eight) = bytes[len..].first_chunk().and_then(eight_digits) {
        *number = number.wrapping_mul(100_000_000).wrapping_add(eight);
        len += 8;
    }
    while let Some(digit @ ..10) = bytes.get(len).map(|byte| byte.wrapping_sub(b'0')) {
        *number = number.wrapping_mul(10).wrapping_add(digit.into());
        len += 1;
    }
    len
}

/// Their value, if all are digits. Neighbours are joined to pairs, then to fours, then to one.
#[inline]
fn eight_digits(bytes: &[u8; 8]) -> Option<u64> {
    let ones = u64::from_le_bytes(*bytes) ^ u64::from_le_bytes([b'0'; 8]);
    // Adding 118 carries a byte above 9 into its highest bit.
    if (ones | ones.wrapping_add(u64::from_le_bytes([118; 8]))) & 0x8080_8080_8080_8080 != 0 {
        return None;
    }
    let pairs = (ones * 10 + (ones >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((fours & 0xffff) * 10_000 + (fours >> 32))
}

/// The power of ten that `text` starts with, and its length.
#[inline]
fn exponent(text: &str, pointed: bool) -> Option<(i32, usize)> {
    let bytes = text.as_bytes();
    let letter = usize::from(matches!(bytes.first()?, b'e' | b'E' | b'd' | b'D' | b'q' | b'Q'));
    let sign = usize::from(matches!(bytes.get(letter)?, b'+' | b'-'));
    if letter + sign == 0 {
        return None;
    }
    let mut size = 0;
    let digits = take_digits(&bytes[letter + sign..], &mut size);
    // Fortran drops the letter to make room for a third digit.
    if letter == 0 && !(pointed && digits == 3) || !(1..=MOST_DIGITS).contains(&digits) {
        return None;
    }
    let size = i32::from(i16::try_from(size).ok()?);
    Some((if bytes[letter] == b'-' { -size } else { size }, letter + sign + digits))
}

/// The float64 that is nearest to `mantissa` × 10^`power`, if 128 bits can tell.
///
/// 10^n is 5^n × 2^n, and only the first factor rounds. A quotient has over 60 bits, and its last
/// one notes a remainder, so it rounds as the exact fraction does.
#[inline]
fn exact_product(mantissa: u64, digits: usize, power: i32) -> Option<f64> {
    const FIVES: [u64; 28] = {
        let (mut fives, mut at) = ([1; 28], 1);
        while at < fives.len() {
            fives[at] = 5 * fives[at - 1];
            at += 1;
        }
        fives
    };
    let five = *FIVES.get(power.unsigned_abs() as usize).filter(|_| digits <= MOST_DIGITS)?;
    let two_to = |power: i32| f64::from_bits(((1023 + power) as u64) << 52);
    if (mantissa | five) >> f64::MANTISSA_DIGITS == 0 {
        // Float64 holds both, so one operation rounds once (Clinger, 1990).
        let (size, five) = (mantissa as i64 as f64, five as i64 as f64);
        return Some(if power < 0 { size / five } else { size * five } * two_to(power));
    }
    if power >= 0 || mantissa == 0 {
        return Some((u128::from(mantissa) * u128::from(five)) as f64 * two_to(power));
    }
    let shift = 61 + five.ilog2() + 1 - mantissa.ilog2();
    let (shifted, five) = (u128::from(mantissa) << shift, u128::from(five));
    let quotient = shifted / five;
    let rounded = (quotient as i64 | i64::from(quotient * five != shifted)) as f64;
    Some(rounded * two_to(power - shift as i32))
}

/// What the storage step of a number depends on, beside its value and its column's [`Format`].
/// A long table keeps one for each cell, so it is packed: the power of ten above the first digit,
/// then one bit for having any digit, and one for showing the format.
#[derive(Clone, Copy, Debug, Default)]
pub struct Digits(i16);

impl From<&Printed> for Digits {
    fn from(number: &Printed) -> Self {
        let first = (number.last + number.digits).clamp(-LARGEST_POWER, 2 * LARGEST_POWER) as i16;
        Self(first << 2 | i16::from(number.digits > 0) << 1 | i16::from(number.shows_format()))
    }
}

/// What the numbers of a column show of their format.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// Of the numbers that show the format: the most digits, and the finest last digit.
    shown: Option<(i32, i32)>,
    is_padded: bool,
    most_digits: i32,
    nonzero: usize,
    with_six_digits: usize,
}

impl Tally {
    pub fn of<'a>(numbers: impl Iterator<Item = &'a Printed>) -> Self {
        let mut tally = Self::default();
        numbers.for_each(|number| tally.add(number));
        tally
    }

    #[inline]
    pub fn add(&mut self, number: &Printed) {
        self.merge(Self {
            shown: number.shows_format().then_some((number.digits, number.last)),
            is_padded: number.style == Style::Padded,
            most_digits: number.digits,
            nonzero: usize::from(number.digits > 0),
            with_six_digits: usize::from(number.digits == FEWEST_FREE_DIGITS),
        });
    }

    #[inline]
    pub fn merge(&mut self, other: Self) {
        if let Some((digits, last)) = other.shown {
            let (most, finest) = self.shown.unwrap_or((0, i32::MAX));
            self.shown = Some((most.max(digits), finest.min(last)));
        }
        self.is_padded |= other.is_padded;
        self.most_digits = self.most_digits.max(other.most_digits);
        self.nonzero += other.nonzero;
        self.with_six_digits += other.with_six_digits;
    }

    /// `None` for a column of integers, which are exact.
    pub fn format(&self, free: Format) -> Option<Format> {
        if self.is_general() {
            return Some(Format { digits: FEWEST_FREE_DIGITS, last: None });
        }
        let (digits, last) = self.shown?;
        Some(if self.is_padded { Format { digits, last: Some(last) } } else { free })
    }

    /// Whether C's `%g` printed the column, whatever printed its neighbours. That gives six digits to
    /// nine numbers in ten and never more, and no point to those from 100000 to 999999.
    fn is_general(&self) -> bool {
        2 * self.with_six_digits > self.nonzero
            && self.most_digits <= FEWEST_FREE_DIGITS
            && !self.is_padded
    }
}

fn power_of_ten(power: i32) -> f64 {
    static POWERS: LazyLock<Vec<f64>> = LazyLock::new(|| {
        (-LARGEST_POWER..=LARGEST_POWER).map(|power| libm::exp10(power.into())).collect()
    });
    POWERS[(power.clamp(-LARGEST_POWER, LARGEST_POWER) + LARGEST_POWER) as usize]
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
    /// The most digits in these columns, to be assumed where a column's own do not tell.
    pub fn free(columns: impl IntoIterator<Item = Tally>) -> Self {
        let digits = columns.into_iter().filter_map(|column| Some(column.shown?.0));
        Self { digits: digits.fold(FEWEST_FREE_DIGITS, i32::max), last: None }
    }

    /// The distance from `value` to the next number that this format can print.
    pub fn resolution(self, value: f64, digits: Digits) -> f64 {
        self.coarsest([(value, digits)].into_iter())
    }

    /// The largest [`Self::resolution`] of these numbers.
    #[inline]
    pub fn coarsest(self, numbers: impl Iterator<Item = (f64, Digits)>) -> f64 {
        let (mut first, mut shows_format, mut size) = (i16::MIN, false, 0.0);
        for (value, Digits(packed)) in numbers.filter(|(value, _)| value.is_finite()) {
            first = first.max(if packed & 2 != 0 { packed >> 2 } else { i16::MIN });
            shows_format |= packed & 1 != 0;
            size = if value.abs() > size { value.abs() } else { size };
        }
        let by_digits = (first > i16::MIN).then(|| i32::from(first) - self.digits);
        let printed = by_digits.max(self.last.filter(|_| shows_format)).map_or(0.0, power_of_ten);
        // Digits beyond float64's are lost in parsing.
        printed.max(size * f64::EPSILON)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of the first number of a column, in a table that has 17 digits elsewhere.
    fn resolution(column: &str) -> f64 {
        let column: Vec<_> =
            column.split(' ').flat_map(|text| Printed::parse(text, b'.')).collect();
        let format = Tally::of(column.iter()).format(Format { digits: 17, last: None });
        format.map_or(0.0, |format| format.resolution(column[0].value, (&column[0]).into()))
    }

    #[test]
    fn every_value_has_the_bits_that_the_standard_library_gives() {
        let mut state = 1u64;
        for _ in 0..20_000 {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let value = (state as i64) as f64 * 10f64.powi((state >> 20) as i32 % 40 - 19);
            let decimals = (state >> 8) as usize % 22;
            for text in [format!("{value:.decimals$e}"), format!("{value:.decimals$}")] {
                assert_eq!(real(&text).map(f64::to_bits), text.parse().ok().map(f64::to_bits));
            }
        }
        // Halfway between two floats, and just beside that.
        for text in ["9007199254740993.0", "9007199254740993.001", "4503599627370496.5", "1e27"] {
            assert_eq!(real(text), text.parse().ok());
        }
        assert!(["", "-", ".", "1e", "1e+", "1.0-10", "1-103", "1.5x"].map(real) == [None; 8]);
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
