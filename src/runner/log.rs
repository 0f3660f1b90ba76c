//! Looking into logs, which may be huge and in any encoding.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, Result};

const TAIL_LINES: usize = 12;
const LONGEST_LINE: u64 = 1 << 20;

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
        let mut file = BufReader::new(File::open(path)?);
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
