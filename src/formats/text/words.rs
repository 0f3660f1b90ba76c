//! One line of free text, as its numbers and the words between them.

use std::ops::Range;

use super::number::Printed;

/// The names in a time stamp, which change as its numbers do.
const CALENDAR: &[u8] = b"MonTueWedThuFriSatSunJanFebMarAprMayJunJulAugSepOctNovDec";
/// Larger numbers are markers such as Fortran's HUGE, and would overflow in sums.
const LARGEST: f64 = 1e150;
/// A label may have this many digits in a row, as `tracer01` has. More count steps, files or hosts.
const DIGITS_IN_A_LABEL: usize = 2;
const SEPARATORS: &[u8] = b",;\t";
/// Stands for a number among the words.
pub const NUMBER: u8 = 0;

#[derive(Default)]
pub struct Split {
    /// What two lines of one series have in common.
    pub words: Vec<u8>,
    pub numbers: Vec<Found>,
}

pub struct Found {
    pub number: Printed,
    /// Where it stands in the line.
    pub span: Range<usize>,
    /// It is an integer in a word, as in `node12` and `c[2]`.
    pub is_in_word: bool,
}

impl Found {
    /// Whether it is no part of a word, a date, a time or a path.
    pub fn stands_alone(&self, line: &[u8]) -> bool {
        let (before, after) = (&line[..self.span.start], &line[self.span.end..]);
        let joins = |mark: &u8, next: &u8| b"-:/.".contains(mark) && next.is_ascii_digit();
        !self.is_in_word
            && !matches!(before, [.., b'/' | b'.'])
            && !matches!(before, [.., next, mark] if joins(mark, next))
            && !matches!(after, [mark, next, ..] if joins(mark, next))
            && !after.first().is_some_and(u8::is_ascii_alphabetic)
    }

    pub fn fills_cell(&self, line: &[u8]) -> bool {
        let is_content = |c: &&u8| !b" \"".contains(c);
        let before = line[..self.span.start].iter().rfind(is_content);
        let after = line[self.span.end..].iter().find(is_content);
        [before, after].into_iter().flatten().all(|c| SEPARATORS.contains(c))
    }
}

impl Split {
    /// Blanks count only between letters, since a sign or another digit may take their place.
    pub fn read(&mut self, line: &[u8]) {
        self.read_with::<true>(line);
    }

    /// Takes every digit for a number, and `NaN` for a word.
    pub fn read_digits_only(&mut self, line: &[u8]) {
        self.read_with::<false>(line);
    }

    fn read_with<const WHOLE_WORDS: bool>(&mut self, line: &[u8]) {
        self.words.clear();
        self.numbers.clear();
        let mut at = 0;
        while let rest @ [first, tail @ ..] = &line[at..] {
            let starts_word = WHOLE_WORDS && (at == 0 || !is_word_part(line[at - 1]));
            let number = leading_number(rest).or_else(|| non_finite(rest).filter(|_| starts_word));
            at += if let Some((number, len)) = number {
                let is_in_word = number.is_integer() && ends_in_word(&line[..at]);
                self.numbers.push(Found { number, span: at..at + len, is_in_word });
                self.words.push(NUMBER);
                len
            } else if first.is_ascii_whitespace() {
                let parts_words = self.words.last().is_some_and(u8::is_ascii_alphabetic)
                    && tail.first().is_some_and(u8::is_ascii_alphabetic);
                self.words.extend(parts_words.then_some(b' '));
                1
            } else if !self.words.last().is_some_and(u8::is_ascii_alphabetic) && is_date_name(rest)
            {
                3
            } else {
                let len = starts_word.then(|| label_len(rest)).flatten().unwrap_or(1);
                self.words.extend(&rest[..len]);
                len
            };
        }
        // A model flags a line with `!!!` or `*` when a number passes a limit, as noise may make it.
        let unflagged = self.words.iter().rposition(|c| !b"!*".contains(c));
        if let Some(last) = unflagged.filter(|&last| WHOLE_WORDS && self.words[last] == NUMBER) {
            self.words.truncate(last + 1);
        }
    }

    /// Whether the line holds nothing but numbers and separators.
    pub fn is_row(&self) -> bool {
        !self.numbers.is_empty() && self.words.iter().all(|c| *c == NUMBER || b",;|".contains(c))
    }

    /// How many numbers follow the line's last word, if that is all of them and more than one.
    pub fn width_after_label(&self) -> Option<usize> {
        let tail = self.words.iter().rev().take_while(|c| !c.is_ascii_alphabetic());
        let width = tail.filter(|c| **c == NUMBER).count();
        (width > 1 && width >= self.apart().count() && !self.is_row()).then_some(width)
    }

    /// How many cells the line has between commas, semicolons or tabs, if one is just a number.
    pub fn cells(&self, line: &[u8]) -> Option<usize> {
        let count = || 1 + line.iter().filter(|c| SEPARATORS.contains(c)).count();
        self.apart().any(|found| found.fills_cell(line)).then(count).filter(|cells| *cells > 1)
    }

    /// The numbers that are no part of a word.
    pub fn apart(&self) -> impl Iterator<Item = &Found> {
        self.numbers.iter().filter(|found| !found.is_in_word)
    }
}

fn is_word_part(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

fn ends_in_word(text: &[u8]) -> bool {
    let text = text.strip_suffix(b"[").or(text.strip_suffix(b"(")).unwrap_or(text);
    text.last().is_some_and(|&byte| is_word_part(byte))
}

/// The length of the word that `text` starts with, if a number follows it. Its digits tell
/// `tracer1 = 0.5` from `tracer2 = 7e-9`.
fn label_len(text: &[u8]) -> Option<usize> {
    let (word, after) = text.split_at(text.iter().take_while(|&&c| is_word_part(c)).count());
    let gap = after.iter().take_while(|c| b" \t=:".contains(c)).count();
    let digits = word.split(|c| !c.is_ascii_digit()).map(<[u8]>::len).max()?;
    let has_number = || leading_number(&after[gap..]).or_else(|| non_finite(&after[gap..]));
    ((1..=DIGITS_IN_A_LABEL).contains(&digits) && gap > 0 && has_number().is_some())
        .then_some(word.len())
}

/// The number that `text` starts with, and its length.
fn leading_number(text: &[u8]) -> Option<(Printed, usize)> {
    let digits =
        |from: usize| from + text[from..].iter().take_while(|c| c.is_ascii_digit()).count();
    let signed = |from: usize| from + usize::from(matches!(text.get(from), Some(b'+' | b'-')));
    let start = signed(0);
    let mut end = digits(start);
    let has_point = text.get(end) == Some(&b'.');
    if has_point {
        end = digits(end + 1);
    }
    if end - start <= usize::from(has_point) {
        return None;
    }
    let with_exponent = match text.get(end) {
        Some(b'e' | b'E' | b'd' | b'D') => digits(signed(end + 1)),
        // Fortran drops the letter to make room for a third digit.
        Some(b'+' | b'-') if has_point => digits(end + 1),
        _ => end,
    };
    [with_exponent, end].into_iter().find_map(|len| {
        let number = Printed::parse(str::from_utf8(&text[..len]).ok()?, b'.')?;
        (number.value.abs() < LARGEST).then_some((number, len))
    })
}

/// The `NaN` or `-Infinity` that `text` starts with, and its length.
fn non_finite(text: &[u8]) -> Option<(Printed, usize)> {
    let sign = usize::from(matches!(text.first(), Some(b'+' | b'-')));
    text.get(sign).filter(|first| b"nNiI".contains(first))?;
    let len = sign + text[sign..].iter().take(9).take_while(|&&c| is_word_part(c)).count();
    Some((Printed::parse(str::from_utf8(&text[..len]).ok()?, b'.')?, len))
}

fn is_date_name(text: &[u8]) -> bool {
    text[0].is_ascii_uppercase()
        && CALENDAR.chunks(3).any(|name| text.starts_with(name))
        && !text.get(3).is_some_and(u8::is_ascii_alphabetic)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(line: &str) -> Split {
        let mut split = Split::default();
        split.read(line.as_bytes());
        split
    }

    #[test]
    fn numbers_are_found_as_fortran_prints_them() {
        let split = split("step=12, En -1.25D+03-2.5e-1 dt .5 q 1.0-103 e3x 4.e -Inf info end.");
        let values: Vec<_> = split.apart().map(|found| found.number.value).collect();
        assert_eq!(values, [12.0, -1250.0, -0.25, 0.5, 1e-103, 4.0, f64::NEG_INFINITY]);
    }

    #[test]
    fn lines_may_differ_in_numbers_blanks_and_time_stamps_but_not_in_labels() {
        let alike = |a, b| split(a).words == split(b).words;
        assert!(alike("  9, En  1.50, on node3", " 10, En -2.00, on node12"));
        assert!(alike("at Sat Jan  2 10:15 e=1.5", "at Mon Feb 14 09:00 e=NaN"));
        assert!(alike("2024-01-01T09:59:59 1.5", "2024-01-01T10:00:00 1.5"));
        assert!(alike("PT 1.5 0.0", "PT 1.5 1e-14 !!!!") && !alike("PT 1.5 0.0", "PT 1.5 ***"));
        assert!(!alike("Sun e=1.5", "Sunlight e=1.5") && !alike("q1 = 1.5", "q2 = 1.5"));
    }
}
