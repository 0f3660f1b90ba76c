//! CF's calendars, and dates as UDUNITS writes them.

use std::sync::LazyLock;

use regex::Regex;

/// The first day on which the standard calendar is the Gregorian one.
pub const REFORM: [i64; 3] = [1582, 10, 15];

/// How dates are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Calendar {
    /// Julian before [`REFORM`], and Gregorian from then on.
    Standard,
    Proleptic,
    Julian,
    NoLeap,
    AllLeap,
    Day360,
}

impl Calendar {
    /// By any of the names in section 4.4 of the CF conventions.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "standard" | "gregorian" => Self::Standard,
            "proleptic_gregorian" => Self::Proleptic,
            "julian" => Self::Julian,
            "noleap" | "365_day" => Self::NoLeap,
            "all_leap" | "366_day" => Self::AllLeap,
            "360_day" => Self::Day360,
            _ => return None,
        })
    }

    /// The number of a day whose month is from 1 to 12. The Gregorian 0001-01-01 is day 0.
    pub fn days(self, date: [i64; 3]) -> i64 {
        const DAYS_BEFORE_MONTH: [i64; 12] =
            [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334];
        let [year, month, day] = date;
        // The years whose February has passed.
        let past = year - i64::from(month <= 2);
        let leap_days = match self {
            Self::Day360 => return 360 * (year - 1) + 30 * (month - 1) + day - 1,
            Self::Standard if date < REFORM => return Self::Julian.days(date),
            Self::NoLeap => 0,
            Self::AllLeap => past,
            // The Julian year 1 began two days before the Gregorian.
            Self::Julian => past.div_euclid(4) - 2,
            Self::Standard | Self::Proleptic => {
                past.div_euclid(4) - past.div_euclid(100) + past.div_euclid(400)
            }
        };
        365 * (year - 1) + leap_days + DAYS_BEFORE_MONTH[month as usize - 1] + day - 1
    }

    /// Whether there is such a day. Programs disagree on the real world's years before 1.
    pub fn has(self, date: [i64; 3]) -> bool {
        let [year, month, day] = date;
        let next_month = [year + month / 12, month % 12 + 1, 1];
        let skipped = self == Self::Standard && ([1582, 10, 5]..REFORM).contains(&date);
        let disputed = year < 1 && matches!(self, Self::Standard | Self::Julian);
        day >= 1 && self.days(date) < self.days(next_month) && !skipped && !disputed
    }
}

/// Days from 0001-01-01 to a Gregorian date whose month is from 1 to 12.
pub fn days(date: [i64; 3]) -> i64 {
    Calendar::Proleptic.days(date)
}

/// A date, a time of day and a zone. Each part has a form with separators and one without.
static STAMP: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?xi-u)^
        (?: (-?\d{1,9})[-/](\d\d?)(?:[-/](\d\d?))? | (\d{4})(\d\d)(\d\d) | (\d{1,4}) )
        (?: (?:[T_]|\s+) (?: (\d\d)(\d\d)(\d\d(?:\.\d*)?)? | (\d\d?)(?::(\d\d?)(?::(\d\d?(?:\.\d*)?))?)? ) )?
        (?: \s*(?:Z|UTC|GMT) | (?:\s*([+-])|\s+) (2[0-3]|[01]?\d) (?::?([0-5]\d))? \b )?";
    Regex::new(pattern).expect("the pattern is valid")
});

/// A moment such as `2024-01-31 12:00:00 +06:00`, or WRF's `2024-01-31_12:00:00`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moment<'a> {
    pub date: [i64; 3],
    /// From that date's midnight in UTC.
    pub seconds: f64,
    /// What follows and was not understood.
    pub rest: &'a str,
}

impl<'a> Moment<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let text = text.trim_matches([' ', '\t', '\0']);
        let found = STAMP.captures(text)?;
        let number = |forms: &[usize]| -> Option<f64> {
            forms.iter().find_map(|&form| found.get(form))?.as_str().parse().ok()
        };
        let date =
            [&[1, 4, 7][..], &[2, 5], &[3, 6]].map(|forms| number(forms).unwrap_or(1.0) as i64);
        let [hour, minute, second, zone_hour, zone_minute] =
            [&[8, 11][..], &[9, 12], &[10, 13], &[15], &[16]].map(|f| number(f).unwrap_or(0.0));
        let sign = if found.get(14).is_some_and(|sign| sign.as_str() == "-") { -1.0 } else { 1.0 };
        let zone = sign * (3600.0 * zone_hour + 60.0 * zone_minute);
        let seconds = (3600.0 * hour + 60.0 * minute - zone) + second;
        let rest = &text[found[0].len()..];
        (1..=12).contains(&date[1]).then_some(Self { date, seconds, rest })
    }
}

/// Seconds from 0001-01-01 to a date in a text variable, which names no calendar.
pub fn seconds(text: &str) -> Option<f64> {
    let mut numbers =
        text.split(|c: char| !(c.is_ascii_digit() || c == '.')).filter(|part| !part.is_empty());
    let mut whole = || numbers.next()?.parse::<u32>().ok().map(i64::from);
    let date = [whole()?, whole().filter(|month| (1..=12).contains(month))?, whole()?];
    // Models use any separators, but only the usual ones let a zone be told from the time of day.
    let seconds = match Moment::parse(text)
        .filter(|stamp| stamp.rest.is_empty() && text.contains(':'))
    {
        Some(stamp) => stamp.seconds,
        None => numbers.zip([3600.0, 60.0, 1.0]).map(|(n, s)| s * n.parse().unwrap_or(0.0)).sum(),
    };
    Some(days(date) as f64 * 86400.0 + seconds)
}

#[cfg(test)]
mod tests {
    use super::Calendar::*;
    use super::*;

    #[test]
    fn days_between_dates_follow_the_calendar() {
        let between =
            |calendar: Calendar| calendar.days([2001, 3, 1]) - calendar.days([2000, 2, 1]);
        assert_eq!([Standard, NoLeap, Day360, AllLeap].map(between), [394, 393, 390, 395]);
        assert_eq!(Standard.days(REFORM) - Standard.days([1582, 10, 4]), 1);
        assert!(Day360.has([2001, 2, 30]) && !NoLeap.has([2000, 2, 29]));
    }

    #[test]
    fn dates_in_text_are_read_with_their_zone() {
        for text in ["1970-01-01_00:00:30.5", "1970-01-01T06:00:30.5+06:00", "1970 1 1 0h0m30.5s"] {
            assert_eq!(seconds(text), Some(62_135_596_830.5), "{text}");
        }
    }
}
