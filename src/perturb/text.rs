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
    for (start, (end, number)) in edits.into_inner().expect("no thread panics with it") {
        out.write_all(&input.bytes[done..start])?;
        out.write_all(number.as_bytes())?;
        done = end;
    }
    out.write_all(&input.bytes[done..])?;
    Ok(out.flush()?)
}
