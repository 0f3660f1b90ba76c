//! What the files of a run state beside their variables, stream by stream.
//!
//! Most of it is settings and provenance, which a sound build may change, so it has no rows in the
//! table. Only an ensemble shows which values are answers, and those then get a series.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::inventory::{Inventory, Omission, VariableEntry};
use crate::formats::statements::{Kind, Statements};

/// By stream, and then by name: `@title`, `T@actual_range`, `group/@time` or a label in a log.
pub type AllStated = BTreeMap<String, BTreeMap<String, Stated>>;

/// A table's label holds them, and other tools read no label of more than 100 MB.
const MOST_BYTES: usize = 64 << 20;
/// What a stored entry takes beside its name and values.
const ENTRY_BYTES: usize = 48;

/// One attribute in the files of a stream, or one number in a series of lines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stated {
    pub kind: Kind,
    /// One for each file that has it, or one for all if they agree.
    pub values: Vec<String>,
    /// How many files have it.
    pub files: usize,
    /// An ensemble has shown it to be an answer, so the baseline has a series of its name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_judged: bool,
}

impl Stated {
    pub fn new(kind: Kind, values: &[&str]) -> Self {
        let kept = if values.iter().all(|own| *own == values[0]) { &values[..1] } else { values };
        let kept = kept.iter().map(|&own| own.to_owned()).collect();
        Self { kind, values: kept, files: values.len(), is_judged: false }
    }

    /// Whether it is an attribute that holds numbers.
    pub fn is_numeric(&self) -> bool {
        matches!(self.kind, Kind::Integers | Kind::Float32 | Kind::Float64)
    }

    /// Whether it is an attribute of a floating-point type.
    pub fn is_real(&self) -> bool {
        matches!(self.kind, Kind::Float32 | Kind::Float64)
    }

    /// The numbers in one of its values.
    pub fn numbers<'a>(&self, value: &'a str) -> impl Iterator<Item = f64> + use<'a> {
        let is_single = self.kind == Kind::Float32;
        let numbers = value.split(' ').flat_map(str::parse::<f64>);
        numbers.map(move |number| if is_single { f64::from(number as f32) } else { number })
    }
}

/// The variable that an attribute of this name belongs to. For a group's, that is no variable's name.
pub fn owner(name: &str) -> &str {
    name.rsplit_once('@').map_or("", |(owner, _)| owner)
}

impl Inventory {
    /// Adds what the files of a stream state, in their order.
    pub fn add_stated<'a>(&mut self, stream: &str, files: impl Iterator<Item = &'a Statements>) {
        let mut all = HashMap::<_, (Kind, Vec<&str>)>::new();
        for (name, kind, value) in files.flat_map(Statements::iter) {
            all.entry(name).or_insert((kind, Vec::new())).1.push(value);
        }
        let streams = self.stated.get_or_insert_default();
        for (name, (kind, values)) in all {
            let stream = streams.entry(stream.to_owned()).or_default();
            stream.insert(name.to_owned(), Stated::new(kind, &values));
        }
    }

    /// Gives up the numbers of logs that are beyond the limit and not judged, in the last streams
    /// first. Fails if the attributes alone are too many.
    pub fn limit_stated(&mut self) -> Result<()> {
        let bytes = |name: &str, own: &Stated| {
            ENTRY_BYTES + name.len() + own.values.iter().map(|value| value.len() + 3).sum::<usize>()
        };
        let may_go = |own: &Stated| own.kind == Kind::Printed && !own.is_judged;
        let needed = self.all_stated().filter(|(.., own)| !may_go(own));
        let mut room = MOST_BYTES.checked_sub(needed.map(|(_, name, own)| bytes(name, own)).sum());
        ensure!(
            room.is_some(),
            "its attributes take more than the limit of {} MB; leave some out, or all with --ignore \
             '**:*@*=REASON'",
            MOST_BYTES >> 20
        );
        self.retain_stated(|_, name, own| {
            if may_go(own) {
                room = room.and_then(|room| room.checked_sub(bytes(name, own)));
            }
            room.is_some() || !may_go(own)
        });
        Ok(())
    }

    /// Each with its stream and name.
    pub fn all_stated(&self) -> impl Iterator<Item = (&str, &str, &Stated)> {
        self.stated.iter().flatten().flat_map(|(stream, all)| {
            all.iter().map(move |(name, stated)| (&**stream, &**name, stated))
        })
    }

    /// The names of the stated values that are judged, in any stream.
    pub fn judged_names(&self) -> HashSet<&str> {
        self.all_stated().filter(|(.., own)| own.is_judged).map(|(_, name, _)| name).collect()
    }

    pub fn find_stated(&self, stream: &str, name: &str) -> Option<&Stated> {
        self.stated.as_ref()?.get(stream)?.get(name)
    }

    /// `stays` gets the stream and the name too.
    pub fn retain_stated(&mut self, mut stays: impl FnMut(&str, &str, &mut Stated) -> bool) {
        let Some(streams) = &mut self.stated else { return };
        streams.retain(|stream, all| {
            all.retain(|name, stated| stays(stream, name, stated));
            !all.is_empty()
        });
    }

    /// Leaves out each stated value for which `omission` gives a cause, and lists it. A log has too
    /// many dates and process numbers to list those that are volatile.
    pub fn omit_stated(&mut self, omission: impl Fn(&str, &str, &Stated) -> Option<Omission>) {
        let mut omitted = Vec::new();
        self.retain_stated(|stream, name, stated| {
            let Some(omission) = omission(stream, name, stated) else { return true };
            if stated.kind != Kind::Printed || !omission.is_volatile() {
                let (stream, variable) = (stream.to_owned(), name.to_owned());
                omitted.push(VariableEntry { stream, variable, omission });
            }
            false
        });
        self.variables.append(&mut omitted);
        self.variables.sort();
        self.variables.dedup_by(|a, b| (&a.stream, &a.variable) == (&b.stream, &b.variable));
    }

    /// The attributes of a variable that the user leaves out go with it.
    pub fn drop_orphans(&mut self) {
        let omitted = self.variables.iter().filter(|own| !own.omission.is_volatile());
        let omitted: HashSet<_> =
            omitted.map(|own| (own.stream.clone(), own.variable.clone())).collect();
        self.retain_stated(|stream, name, _| {
            omitted.is_empty() || !omitted.contains(&(stream.to_owned(), owner(name).to_owned()))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn beyond_the_limit_logs_give_way_and_attributes_are_refused() {
        let half = "1".repeat(MOST_BYTES / 2);
        let of = |kinds: [Kind; 2]| {
            let all = ["a", "b"]
                .map(String::from)
                .into_iter()
                .zip(kinds.map(|own| Stated::new(own, &[&half])));
            let stated = Some([(String::new(), all.collect())].into());
            let mut inventory = Inventory { stated, ..Inventory::default() };
            inventory
                .limit_stated()
                .map(|()| String::from_iter(inventory.all_stated().map(|own| own.1)))
        };
        assert_eq!(of([Kind::Printed, Kind::Text]).unwrap(), "b");
        assert!(of([Kind::Text; 2]).is_err());
    }
}
