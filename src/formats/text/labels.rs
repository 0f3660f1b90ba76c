//! Names for the numbers of a line, from the words beside them.
//!
//! They are guesses. Which lines form a series does not depend on them.

use std::collections::HashMap;

use super::words::Split;

const MOST_WORDS: usize = 3;
const LONGEST_LABEL: usize = 60;

/// A name for each number of the line, none twice. `header` has one for each number that is no
/// part of a word, or is empty.
pub fn of_line(line: &[u8], split: &Split, header: &[String]) -> Vec<String> {
    let spans: Vec<_> = split.apart().map(|found| found.span.clone()).collect();
    let gap = |before: usize| {
        let start = before.checked_sub(1).map_or(0, |previous| spans[previous].end);
        let end = spans.get(before).map_or(line.len(), |next| next.start);
        String::from_utf8_lossy(&line[start..end])
    };
    let mut names: Vec<String> = Vec::new();
    // The last label, which the numbers of a list share.
    let mut label = None;
    for at in 0..spans.len() {
        let (before, after) = (gap(at), gap(at + 1));
        let is_new_part = before.trim_end().ends_with([',', ';']);
        let named = header.get(at).filter(|name| !name.is_empty()).cloned();
        label = match label_before(&before).filter(|_| !is_new_part) {
            None if named.is_some() => named,
            None if is_new_part || label.is_none() => word_after(&after).or(label),
            own => own.or(label),
        };
        let is_labelled = !split.is_row() || header.get(at).is_some_and(|name| !name.is_empty());
        let name = label.clone().filter(|_| is_labelled);
        names.push(name.unwrap_or_else(|| format!("column{}", at + 1)));
    }
    let mut apart = numbered(names).into_iter();
    let each =
        split.numbers.iter().map(|found| (!found.is_in_word).then(|| apart.next()).flatten());
    each.map(|name| name.unwrap_or_else(|| "number".into())).collect()
}

/// The second `max` is `max.2`.
fn numbered(mut names: Vec<String>) -> Vec<String> {
    let mut counts = HashMap::<_, usize>::new();
    for name in &mut names {
        let count = *counts.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
        if count > 1 {
            *name = format!("{name}.{count}");
        }
    }
    names
}

/// The last words of `text`, back to a mark or a wide gap.
fn label_before(text: &str) -> Option<String> {
    let text = text.trim_end_matches(|c: char| c.is_whitespace() || "=:|([{<>~.\"'".contains(c));
    let phrase = text.rsplit([',', ';', ':', '=', '\t', '"']).next()?.rsplit("  ").next()?;
    let mut words = phrase.split(' ').rev();
    let mut label = words.next().filter(|word| word.contains(char::is_alphabetic))?.to_owned();
    // A name from the source code is a whole label.
    let further = if label.contains('_') { 0 } else { MOST_WORDS - 1 };
    for word in words.take(further).take_while(|word| word.starts_with(char::is_alphabetic)) {
        label = format!("{word} {label}");
    }
    Some(clean(label.trim_start_matches(|c: char| !c.is_alphanumeric() && !"|_".contains(c))))
}

/// The word that `text` starts with, such as a unit.
fn word_after(text: &str) -> Option<String> {
    let word = text.trim_start_matches([' ', '%']).split([' ', ',', ';', ':', '=']).next()?;
    word.starts_with(char::is_alphabetic).then(|| clean(word))
}

/// The first words of a line, to tell it from another line with the same label.
pub fn first_words(line: &str) -> String {
    let words = line.split(|c: char| !(c.is_alphanumeric() || c == '_'));
    let words = words.filter(|word| word.starts_with(char::is_alphabetic) && word.len() > 1);
    let words = words.map(|word| word.trim_end_matches(|c: char| c.is_ascii_digit()));
    clean(&Vec::from_iter(words.take(2 * MOST_WORDS)).join(" "))
}

/// A colon would part a file from a variable in patterns.
pub fn clean(label: &str) -> String {
    label.chars().filter(|c| !c.is_control() && *c != ':').take(LONGEST_LABEL).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(line: &str, header: &[&str]) -> String {
        let mut split = Split::default();
        split.read(line.as_bytes());
        let header: Vec<_> = header.iter().map(|name| name.to_string()).collect();
        of_line(line.as_bytes(), &split, &header).join("+")
    }

    #[test]
    fn a_label_comes_before_a_header_and_that_before_a_unit() {
        assert_eq!(names("4, 0.5, En 1.5", &["Step", "Day", "Energy"]), "Step+Day+En");
        assert_eq!(names(" it : 1  |U|_max: 0.2 S_min: 0.3", &[]), "it+|U|_max+S_min");
        assert_eq!(names("(PID 0.1) %MON eta_del2    =  1.5", &[]), "PID+eta_del2");
        assert_eq!(names("Speed: 1.5 ns/day, 2.5 steps/s", &[]), "Speed+steps/s");
        assert_eq!(names("the mean wind is = 1.5 2.5", &[]), "mean wind is+mean wind is.2");
        assert_eq!(names("1 2.5 3.5", &["", "T"]), "column1+T+column3");
    }
}
