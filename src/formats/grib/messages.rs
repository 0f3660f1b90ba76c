//! The fields of all messages in a file, of either edition.

use std::fs::File;

use anyhow::{Context, Result, bail, ensure};

use super::field::GribField;
use super::scan::Scanner;
use super::{edition1, edition2};

/// Also gives a checksum of what follows the last message, if that is more than padding.
pub fn fields(file: &File) -> Result<(Vec<GribField>, Option<u64>)> {
    let mut scanner = Scanner::new(file)?;
    let mut fields = Vec::new();
    for message in 1.. {
        if !scanner.next_message()? {
            break;
        }
        add_fields(&mut scanner, message, &mut fields)
            .with_context(|| format!("message {message}"))?;
    }
    ensure!(!fields.is_empty(), "it holds no GRIB message");
    Ok((fields, scanner.stray))
}

/// Adds the fields of the message whose "GRIB" was just read.
fn add_fields(scanner: &mut Scanner, message: usize, fields: &mut Vec<GribField>) -> Result<()> {
    let mut head = b"GRIB".to_vec();
    scanner.read(4, &mut head)?;
    match head[7] {
        1 => fields.push(edition1::message(scanner, &head, message)?),
        2 => edition2::message(scanner, head, message, fields)?,
        other => bail!("GRIB edition {other} is not supported; write edition 1 or 2"),
    }
    let mut end = Vec::new();
    scanner.read(4, &mut end)?;
    ensure!(end == b"7777", "it does not end where its header says");
    Ok(())
}
