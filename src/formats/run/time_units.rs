//! Units such as `hours since 2024-01-01 00:00 +06:00 (noleap)`, and converting between them.
//!
//! Tables keep the calendar in brackets after the units. There are no brackets where it is the
//! standard or the proleptic Gregorian one, and either the two agree or it is not known which.

use super::calendar::{Calendar, Moment, REFORM};

/// The symbol, the names and the seconds of each unit whose length is the same in all calendars.
const UNITS: [(&str, &[&str], f64); 8] = [
    ("ns", &["nanosecond", "nsec"], 1e-9),
    ("us", &["microsecond", "usec"], 1e-6),
    ("ms", &["millisecond", "msec"], 1e-3),
    ("s", &["second", "sec"], 1.0),
    ("min", &["minute", "min"], 60.0),
    ("h", &["hour", "hr", "h"], 3600.0),
    ("d", &["day", "d"], 86400.0),
    ("week", &["week"], 604_800.0),
];

/// What UDUNITS accepts between a unit and its origin.
const SHIFTS: [&str; 5] = ["since", "after", "from", "ref", "@"];

/// Turns times in some units into others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conversion {
    /// The seconds in the old unit and in the new.
    lengths: [f64; 2],
    /// The seconds from the new origin to the old.
    shift: f64,
    /// False if it assumes something, as that an unknown calendar is Gregorian.
    pub is_certain: bool,
}

impl Conversion {
    pub const NONE: Self = Self { lengths: [1.0; 2], shift: 0.0, is_certain: true };

    /// There is none between different calendars, or if different text follows the two origins.
    pub fn between(from: &str, to: &str) -> Option<Self> {
        let ((from, from_name), (to, to_name)) = (split_calendar(from), split_calendar(to));
        let calendar = shared_calendar(from_name, to_name);
        if calendar.is_none() && from_name != to_name {
            return None;
        }
        if from == to && from_name == to_name {
            return Some(Self::NONE);
        }
        let (Some(from), Some(to)) = (Count::parse(from), Count::parse(to)) else {
            return (from == to).then_some(Self::NONE);
        };
        let (old, new) = (from.origin, to.origin);
        let own = |name| Calendar::named(name).or(calendar).unwrap_or(Calendar::Proleptic);
        let (old_calendar, new_calendar) = (own(from_name), own(to_name));
        let days = old_calendar.days(old.date) - new_calendar.days(new.date);
        let shift = days as f64 * 86400.0 + (old.seconds - new.seconds);
        let lengths = match (length(from.unit), length(to.unit)) {
            (Some(from), Some(to)) if from != to || shift != 0.0 => [from, to],
            (Some(_), Some(_)) => [1.0; 2],
            // Months and years have no length that all programs agree on.
            _ if shift == 0.0 && singular(from.unit) == singular(to.unit) => [1.0; 2],
            _ => return None,
        };
        let is_understood = calendar.is_some()
            && old.rest.is_empty()
            && old_calendar.has(old.date)
            && new_calendar.has(new.date);
        let is_certain = is_understood || (old == new && old_calendar == new_calendar);
        (old.rest == new.rest).then_some(Self { lengths, shift, is_certain })
    }

    pub fn apply(self, time: f64) -> f64 {
        if self == Self::NONE {
            time
        } else {
            (time * self.lengths[0] + self.shift) / self.lengths[1]
        }
    }
}

/// Whether they are equal, or name the same unit of time and origin in another spelling.
pub fn same_units(a: &str, b: &str) -> bool {
    Conversion::between(a, b) == Some(Conversion::NONE)
}

/// Whether these are units of time, with an origin or without.
pub fn measures_time(units: &str) -> bool {
    length(units).is_some() || Count::parse(units).is_some()
}

/// The units and the calendar of a time coordinate as one text.
pub fn with_calendar(units: &str, calendar: &str) -> String {
    let name = if calendar.is_empty() { "standard".into() } else { calendar.to_lowercase() };
    let is_early = Count::parse(units).is_some_and(|count| count.origin.date < REFORM);
    match Calendar::named(&name) {
        Some(Calendar::Standard | Calendar::Proleptic) if !is_early => units.to_owned(),
        _ => format!("{units} ({name})"),
    }
}

/// The reverse of [`with_calendar`]. The calendar is empty if there are no brackets.
pub fn split_calendar(units: &str) -> (&str, &str) {
    let split = units.strip_suffix(')').and_then(|units| units.rsplit_once(" ("));
    split.map_or((units, ""), |(units, name)| (units, name.trim()))
}

/// The calendar for a side that names none, if both names are known and count the same days.
fn shared_calendar(a: &str, b: &str) -> Option<Calendar> {
    let known = |name: &str| {
        if name.is_empty() { Some(Calendar::Proleptic) } else { Calendar::named(name) }
    };
    match (known(a)?, known(b)?) {
        (a, b) if a == b => Some(a),
        (Calendar::Standard, Calendar::Proleptic) | (Calendar::Proleptic, Calendar::Standard) => {
            Some(Calendar::Standard)
        }
        _ => None,
    }
}

struct Count<'a> {
    unit: &'a str,
    origin: Moment<'a>,
}

impl<'a> Count<'a> {
    fn parse(units: &'a str) -> Option<Self> {
        let (unit, rest) = units.trim_start().split_once(' ')?;
        let (word, origin) = rest.trim_start().split_once(' ')?;
        SHIFTS.iter().find(|shift| shift.eq_ignore_ascii_case(word))?;
        Some(Self { unit, origin: Moment::parse(origin)? })
    }
}

/// In seconds.
fn length(unit: &str) -> Option<f64> {
    let name = singular(unit);
    let found = UNITS.iter().find(|(symbol, names, _)| *symbol == unit || names.contains(&&*name));
    found.map(|&(_, _, seconds)| seconds)
}

/// Two letters are a symbol with a prefix, as `ds` is, and no plural.
fn singular(unit: &str) -> String {
    let name = unit.to_lowercase();
    name.strip_suffix('s').filter(|stem| stem.len() > 1).unwrap_or(&name).to_owned()
}
