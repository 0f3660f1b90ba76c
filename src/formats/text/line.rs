//! One line of a table: how it splits into cells, and what each cell is.

use super::number::Printed;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    Number(Printed),
    /// Nothing, or `NA`.
    Empty,
    /// A name or a date.
    Word,
    /// Fortran's stars, for a number that did not fit its field.
    Stars,
    /// Holds a number, but is not one: `1.0-2.0`, `E=1.5`.
    Garbled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    /// With none, any run of blanks.
    pub separator: Option<char>,
    /// The decimal mark.
    pub point: u8,
}

impl Dialect {
    pub const BLANKS: Self = Self { separator: None, point: b'.' };

    /// The likeliest dialect in which `line` is a row of values.
    pub fn of_row(line: &str) -> Option<Self> {
        let separators = [Some(';'), Some('\t'), Some(','), None].into_iter();
        let mut present = separators.filter(|separator| separator.is_none_or(|s| line.contains(s)));
        present.find_map(|separator| {
            let dialect = Self { separator, point: b'.' }.with_point_of(line);
            dialect.is_row(line).then_some(dialect)
        })
    }

    /// Where commas do not separate cells, they may be decimal marks.
    pub fn with_point_of(self, line: &str) -> Self {
        let commas = Self { point: b',', ..self };
        let has_one = |text: &str| text.contains(',') && Printed::parse(text, b',').is_some();
        let possible = matches!(self.separator, Some(';' | '\t')) && line.contains(',');
        if possible && self.split(line).any(has_one) { commas } else { self }
    }

    /// A title or header has few numbers. NaN and stars count as numbers, so that a row that has
    /// blown up is never taken for one.
    pub fn is_row(self, line: &str) -> bool {
        let (mut numbers, mut words, mut labels) = (0, 0, 0);
        for (position, text) in self.split(line).enumerate() {
            match self.cell(text) {
                Cell::Number(_) | Cell::Stars => numbers += 1,
                Cell::Garbled if !text.contains(char::is_whitespace) && is_numeric(text) => {
                    numbers += 1;
                }
                Cell::Word if position == 0 || is_date(text) => labels += 1,
                Cell::Word | Cell::Garbled => words += 1,
                Cell::Empty => {}
            }
        }
        numbers > words + usize::from(labels > 0 && words > 0 && self.separator.is_none())
            || (numbers > 0 && numbers == words && self.separator.is_some())
    }

    /// The cells' texts, without blanks or quotes around them.
    pub fn split(self, line: &str) -> impl Iterator<Item = &str> {
        let mut rest = Some(line);
        std::iter::from_fn(move || {
            let text = if self.separator.is_some() { rest? } else { rest?.trim_start() };
            if text.is_empty() && self.separator.is_none() {
                return None;
            }
            let (cell, after) = text.split_at(self.cell_len(text));
            rest = after.chars().next().map(|separator| &after[separator.len_utf8()..]);
            let is_bare = |end: Option<&u8>| end.is_some_and(|end| is_plain(*end));
            Some(match is_bare(cell.as_bytes().first()) && is_bare(cell.as_bytes().last()) {
                true => cell,
                false => cell.trim().trim_matches('"').trim(),
            })
        })
    }

    /// The number that `line` starts with and the rest of the line, if its first cell is a plain
    /// number. Most cells are, and this takes one pass over them.
    #[inline(always)]
    pub fn leading_number(self, line: &str) -> Option<(Printed, Option<&str>)> {
        let text = &line[line.bytes().take_while(|&byte| byte == b' ').count()..];
        let (number, len) = Printed::leading(text, self.point)?;
        match text.as_bytes().get(len) {
            None => Some((number, None)),
            Some(&after) => (after == self.mark()).then(|| (number, Some(&text[len + 1..]))),
        }
    }

    fn mark(self) -> u8 {
        self.separator.map_or(b' ', |separator| separator as u8)
    }

    fn cell_len(self, text: &str) -> usize {
        let mark = self.mark();
        let plain = text.bytes().take_while(|&byte| is_plain(byte) && byte != mark).count();
        let mut quoted = false;
        let ends = |c: char| {
            quoted ^= c == '"';
            !quoted && self.separator.map_or(c.is_whitespace(), |separator| c == separator)
        };
        text[plain..].find(ends).map_or(text.len(), |len| plain + len)
    }

    pub fn cell(self, text: &str) -> Cell {
        if let Some(number) = Printed::parse(text, self.point) {
            Cell::Number(number)
        } else if ["", "NA", "N/A", "n/a", "null", "NULL"].contains(&text) {
            Cell::Empty
        } else if text.contains("**") || text == "*" {
            Cell::Stars
        } else if !is_date(text) && (is_numeric(text) || has_fraction(text)) {
            Cell::Garbled
        } else {
            Cell::Word
        }
    }
}

/// Neither a blank nor a quote, nor a part of a wider character.
fn is_plain(byte: u8) -> bool {
    (b'#'..=b'~').contains(&byte)
}

/// The text of a comment line, after its mark.
pub fn comment(line: &str) -> Option<&str> {
    let line = line.trim_start();
    line.starts_with(['#', '!', '%']).then(|| line.trim_start_matches(['#', '!', '%']))
}

/// A line without the `!!!` by which a model flags a number that is past a limit. Noise may move
/// the number there, and the file has to stay the same table.
pub fn unflagged(line: &str) -> &str {
    Some(line.trim_end().trim_end_matches('!'))
        .filter(|rest| rest.ends_with(' ') && !rest.trim_start().is_empty())
        .unwrap_or(line)
}

/// Whether a line holds only blanks, separators or a ruler.
pub fn is_blank(line: &str) -> bool {
    let is_ruler = |c| matches!(c, ',' | ';' | '"' | '-' | '=' | '_' | '+' | '|' | '\u{1a}');
    line.chars().all(|c| c.is_whitespace() || is_ruler(c))
}

/// Made of nothing but what numbers are made of.
fn is_numeric(text: &str) -> bool {
    let bare = ["NaN", "Infinity", "Inf"].iter().fold(text.to_owned(), |t, w| t.replace(w, "0"));
    let part = |c: char| c.is_ascii_digit() || c.is_whitespace() || "+-.,*eEdD\u{2212}".contains(c);
    let start = |c: char| c.is_ascii_digit() || "+-.\u{2212}".contains(c);
    bare.chars().all(part) && bare.starts_with(start) && bare.contains(|c: char| c.is_ascii_digit())
}

fn has_fraction(text: &str) -> bool {
    text.as_bytes()
        .windows(3)
        .any(|w| w[0].is_ascii_digit() && b".,".contains(&w[1]) && w[2].is_ascii_digit())
}

/// Such as `2024-01-31`, `31.01.2024`, `2024-01` or `12:00:00.5`.
pub fn is_date(text: &str) -> bool {
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let parts = |mark: char| text.split(mark).all(digits).then(|| text.split(mark).count());
    let clock = text.contains(':') && text.starts_with(|c: char| c.is_ascii_digit());
    clock || matches!(parts('-'), Some(2 | 3)) || parts('/') == Some(3) || parts('.') == Some(3)
}
