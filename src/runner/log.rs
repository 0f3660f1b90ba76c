//! Looking into logs, which may be huge and in any encoding.

use std::fs::File;
use std::io::{BufRead, Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, Result};

use crate::formats::{Format, Sniffed, files};

const TAIL_LINES: usize = 12;
const LONGEST_LINE: u64 = 1 << 20;
const HEAD: usize = 64 << 10;

/// Whether the file may be a log. It leans towards yes: a log may hold some garbage, such as a
/// string that was never set, and to search a small binary file does no harm.
pub fn is_text(path: &Path) -> bool {
    let is_data = |found: Sniffed| found.format.is_some_and(|format| format != Format::Text);
    // One that cannot be read is for the search to report.
    let head = files::head(path, HEAD).unwrap_or_default();
    !looks_binary(&head) && !Sniffed::new(path).is_ok_and(is_data)
}

/// In binary numbers about one byte in ten is a control character, unless most are zeros.
fn looks_binary(head: &[u8]) -> bool {
    let zeros = head.iter().filter(|byte| **byte == 0).count();
    let controls = head.iter().filter(|byte| matches!(byte, 1..=6 | 14..=26 | 28..=31)).count();
    zeros > HEAD / 2 || controls > head.len().max(4096) / 50
}

/// The last lines that hold anything, safe to show on a terminal. A missing log has none.
pub fn tail(path: &Path) -> Vec<String> {
    let mut bytes = Vec::new();
    let _ = File::open(path).and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(16 << 10)))?;
        file.take(16 << 10).read_to_end(&mut bytes)
    });
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(TAIL_LINES)..].iter().map(|line| printable(line)).collect()
}

/// At most 200 characters of `line`, with spaces for control characters.
pub fn printable(line: &str) -> String {
    line.trim_end().chars().take(200).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// Visits the lines from byte `from` on. Returns where to go on once the log has grown, which is
/// before a last line that has no end yet.
pub fn scan(path: &Path, from: u64, mut visit: impl FnMut(&str)) -> Result<u64> {
    (|| {
        let mut file = crate::formats::files::stream(path)?;
        let mut offset = file.seek(SeekFrom::Start(from))?;
        let mut line = Vec::new();
        loop {
            line.clear();
            let len = file.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? as u64;
            if len > 0 {
                visit(String::from_utf8_lossy(&line).trim_end_matches(['\n', '\r']));
            }
            if !line.ends_with(b"\n") && len < LONGEST_LINE {
                return anyhow::Ok(offset);
            }
            offset += len;
        }
    })()
    .with_context(|| format!("cannot read {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::{HEAD, looks_binary};

    #[test]
    fn garbage_in_a_log_does_not_make_it_binary() {
        let garbage: Vec<u8> = (0..=255).chain([0; 1000]).collect();
        assert!(!looks_binary(&[b"name: ", &garbage[..], b"\nSTOP\n"].concat()));
        let field = (0..HEAD / 8).flat_map(|cell| (280.0 + (cell as f64).sin()).to_le_bytes());
        assert!(looks_binary(&field.collect::<Vec<_>>()));
        assert!(looks_binary(&[0; HEAD]));
    }
}
