//! Finding the here-documents of a shell script, which is where run scripts keep namelists.

use std::collections::HashMap;
use std::ops::Range;

/// The lines of `text` within `span`, each with its line ending.
pub fn lines(text: &[u8], span: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    text[span.clone()].split_inclusive(|&byte| byte == b'\n').scan(span.start, |start, line| {
        *start += line.len();
        Some(*start - line.len()..*start)
    })
}

/// The bodies of all here-documents, in order. A plain namelist file has none.
pub fn here_documents(text: &[u8]) -> Vec<Range<usize>> {
    let all = || lines(text, 0..text.len());
    if !all().any(|line| delimiter(&text[line]).is_some()) {
        return Vec::new();
    }
    // A `<<` whose word closes nothing is a shift, or part of a string.
    let last: HashMap<_, _> =
        all().map(|line| (text[line.clone()].trim_ascii(), line.start)).collect();
    let mut bodies = Vec::new();
    let mut open = None;
    for line in all() {
        let content = text[line.clone()].trim_ascii();
        match open {
            Some((word, start)) if word == content => {
                bodies.push(start..line.start);
                open = None;
            }
            Some(_) => {}
            None => {
                let closed = |word: &&[u8]| last.get(word).is_some_and(|&at| at >= line.end);
                open = delimiter(content).filter(closed).map(|word| (word, line.end));
            }
        }
    }
    bodies
}

/// The `EOF` of `cat > file << 'EOF'`.
fn delimiter(line: &[u8]) -> Option<&[u8]> {
    if matches!(line.trim_ascii_start().first(), Some(b'#' | b'!')) {
        return None;
    }
    let rest = &line[line.windows(2).position(|pair| pair == b"<<")? + 2..];
    let rest = rest.strip_prefix(b"-").unwrap_or(rest).trim_ascii_start();
    let rest = &rest[usize::from(matches!(rest.first(), Some(b'\'' | b'"' | b'\\')))..];
    let len = rest.iter().take_while(|byte| !b" \t\r\n'\"<>|;&()".contains(byte)).count();
    (len > 0).then_some(&rest[..len])
}
