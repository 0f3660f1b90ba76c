//! The pieces that terminal reports are made of.

use std::collections::HashMap;

use indexmap::IndexMap;

use crate::formats::run::inventory::Omission;

/// No line is longer than this.
pub const WIDTH: usize = 100;

/// Users' text as one line, without the control characters that could repaint a terminal.
pub fn plain(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// At most `width` characters, with the middle left out if need be.
pub fn clip(text: &str, width: usize) -> String {
    let characters: Vec<_> = plain(text).chars().collect();
    if characters.len() <= width {
        return characters.into_iter().collect();
    }
    let (head, tail) = (width / 2, width.saturating_sub(width / 2 + 1));
    characters[..head].iter().chain(&['…']).chain(&characters[characters.len() - tail..]).collect()
}

/// `lead`, then `text` wrapped and indented to where `lead` ends. It ends with a newline.
pub fn hanging(lead: &str, text: &str) -> String {
    let indent = lead.chars().count();
    let (mut out, mut column) = (lead.to_owned(), indent);
    for word in
        plain(text).split_whitespace().map(|word| clip(word, WIDTH.saturating_sub(indent).max(8)))
    {
        let len = word.chars().count();
        if column > indent && column + 1 + len > WIDTH {
            out += &format!("\n{:indent$}", "");
            column = indent;
        } else if column > indent {
            out.push(' ');
            column += 1;
        }
        out += &word;
        column += len;
    }
    out + "\n"
}

/// A word for what `text` is about, right-aligned, and then `text`.
pub fn line(kind: &str, text: &str) -> String {
    hanging(&format!("{kind:>14}  "), text)
}

/// The same in one line, for lists that have no column of kinds.
pub fn labelled((kind, text): (&str, String)) -> String {
    format!("{kind}: {text}")
}

/// At `most` so many lines, and then what `rest` says of the number of the others.
pub fn first_lines(
    all: impl IntoIterator<Item = String>,
    most: usize,
    rest: impl Fn(usize) -> String,
) -> Vec<String> {
    let mut lines = Vec::from_iter(all);
    if lines.len() > most {
        let more = lines.split_off(most).len();
        lines.push(rest(more));
    }
    lines
}

/// " (time 3.5)", or nothing.
pub fn at_time(time: Option<f64>) -> String {
    time.map_or(String::new(), |time| format!(" (time {})", crate::stats::show_time(time)))
}

/// " (K)", or nothing for a pure number.
pub fn in_units(units: &str) -> String {
    if matches!(units, "" | "1") { String::new() } else { format!(" ({units})") }
}

/// "a, b, c and 4 more".
pub fn some_of(names: impl IntoIterator<Item = impl ToString>, most: usize) -> String {
    let mut names = names.into_iter();
    let shown = Vec::from_iter(names.by_ref().take(most).map(|name| name.to_string()));
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// [`some_of`] things that were left out, with those that differ only in their numbers as one.
pub fn some_kinds_of(names: &[String], most: usize) -> String {
    some_kinds_with_causes(names.iter().map(|name| (name, None)), most)
}

/// The same, with a cause in brackets after each row of things that share it.
pub fn some_kinds_with_causes<'a>(
    things: impl Iterator<Item = (&'a String, Option<&'a Omission>)>,
    most: usize,
) -> String {
    let mut kinds = IndexMap::new();
    for (name, cause) in things {
        let kind = (name.replace(|c: char| c.is_ascii_digit(), ""), cause.map(Omission::to_string));
        kinds.entry(kind).and_modify(|(_, like)| *like += 1).or_insert((name, 0));
    }
    let texts = kinds.iter().enumerate().map(|(at, ((_, cause), (name, like)))| {
        let like = if *like == 0 { String::new() } else { format!(" and {like} like it") };
        let next = kinds.get_index(at + 1).filter(|_| at + 1 < most);
        match cause {
            Some(own) if next.is_none_or(|(next, _)| next.1 != *cause) => {
                format!("{name}{like} ({own})")
            }
            _ => format!("{name}{like}"),
        }
    });
    some_of(texts, most)
}

/// What a waiver or an override for `pattern` has let off, and why.
pub fn excused(pattern: &str, variables: &[String], reason: &str) -> String {
    match variables {
        [] => format!("{pattern}, which matches nothing: {reason}"),
        _ => format!("{}: {reason}", some_of(variables, 6)),
    }
}

/// "1 step", "2 steps".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Two significant digits.
pub fn number(value: f64) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        f64::MAX => "inf".to_owned(),
        0.095..0.995 => format!("{value:.2}"),
        0.995..9.95 => format!("{value:.1}"),
        9.95..1000.0 => format!("{value:.0}"),
        _ => format!("{value:.1e}"),
    }
}

/// Each variable's name, after its stream where another stream has that name too.
pub fn distinct_names<'a>(
    variables: impl Iterator<Item = (&'a str, &'a str)> + Clone,
) -> Vec<String> {
    let mut uses = HashMap::<_, usize>::new();
    variables.clone().for_each(|(_, variable)| *uses.entry(variable).or_default() += 1);
    let name = |(stream, variable): (&str, &str)| match uses[variable] {
        1 => variable.to_owned(),
        _ => format!("{stream}:{variable}"),
    };
    variables.map(name).collect()
}
