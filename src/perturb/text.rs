//! A copy of a text input in which only the chosen numbers are written anew.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::Mutex;

use anyhow::Result;

use super::cells::NewValues;
use crate::formats::text::input::Input;
use crate::formats::{Dataset, files};

const MOST_NAMES: usize = 20;
/// Some models copy a namelist through a buffer of fixed length, and lose what is beyond it.
const NAMELIST_WIDTH: usize = 72;

pub(super) fn open(input: &Path) -> Result<Dataset> {
    Ok(Input::read(input)?.dataset(input))
}

/// What a user may choose, in words.
pub(super) fn names(dataset: &Dataset) -> String {
    let reals = dataset.variables.iter().filter(|own| own.scalar.is_float());
    match Vec::from_iter(reals.map(|own| own.name.as_str()).take(MOST_NAMES)).join(", ") {
        names if names.is_empty() => "probe finds no key or column of real numbers in it".into(),
        names => format!("it has real numbers under names such as {names}"),
    }
}

pub(super) fn write(values: &NewValues, draft: &Path) -> Result<()> {
    let input = Input::read(&values.dataset.path)?;
    // By where they start. A number that two names choose gets the noise of the later one.
    let edits = Mutex::new(BTreeMap::new());
    for &position in values.chosen {
        let name = &values.dataset.variables[position].name;
        let spans = input.numbers.get(name).map_or(&[][..], Vec::as_slice);
        values.each_slab(position, None, |region, bytes| {
            let pairs = spans.iter().skip(region.start[0]).zip(bytemuck::cast_slice(bytes));
            let new = pairs
                .filter_map(|(own, &value)| Some((own.start, (own.end, input.spell(own, value)?))));
            edits.lock().expect("no thread panics with it").extend(new);
            Ok(())
        })?;
    }
    let (mut out, mut done) = (BufWriter::new(files::open_draft(draft)?), 0);
    let new_line = if input.bytes.contains(&b'\r') { "\r\n " } else { "\n " };
    let mut column = 0;
    for (start, (end, number)) in edits.into_inner().expect("no thread panics with it") {
        let (kept, repeat) = split_off_repeat(&input.bytes[done..start]);
        out.write_all(kept)?;
        column = kept.iter().rev().position(|&byte| byte == b'\n').unwrap_or(column + kept.len());
        let len = repeat.len() + number.len();
        if input.may_wrap && column + len > NAMELIST_WIDTH && follows_value(kept) {
            out.write_all(new_line.as_bytes())?;
            column = 1;
        }
        out.write_all(repeat)?;
        out.write_all(number.as_bytes())?;
        (done, column) = (end, column + len);
    }
    out.write_all(&input.bytes[done..])?;
    Ok(out.flush()?)
}

/// The text before a number, and the `3*` that belongs to that number.
fn split_off_repeat(before: &[u8]) -> (&[u8], &[u8]) {
    let digits = |rest: &[u8]| rest.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    before
        .split_at(before.strip_suffix(b"*").map_or(before.len(), |rest| rest.len() - digits(rest)))
}

/// Whether the text before a number ends with a separator of values, on the number's own line.
fn follows_value(before: &[u8]) -> bool {
    matches!(before.iter().rfind(|byte| !b" \t".contains(byte)), Some(b',') | None)
}
