//! Just enough of CF's calendars to order files and to change the origin of their times.

/// Seconds from 0001-01-01 to a date such as `2024-01-31 12:00:00` or WRF's `2024-01-31_12:00:00`.
/// The standard calendar is taken as Gregorian throughout.
pub fn seconds(date: &str, calendar: &str) -> Option<f64> {
    let mut numbers =
        date.split(|c: char| !(c.is_ascii_digit() || c == '.')).filter(|part| !part.is_empty());
    let mut whole = || numbers.next()?.parse::<u32>().ok().map(i64::from);
    let (year, month, day) = (whole()?, whole()?, whole()?);
    if !(1..=12).contains(&month) {
        return None;
    }
    let clock: f64 = [3600.0, 60.0, 1.0]
        .iter()
        .zip(numbers)
        .map(|(unit, part)| unit * part.parse().unwrap_or(0.0))
        .sum();
    Some(days([year, month, day], calendar) as f64 * 86400.0 + clock)
}

/// Days from 0001-01-01 to a date whose month is from 1 to 12.
pub fn days([year, month, day]: [i64; 3], calendar: &str) -> i64 {
    let before = year - 1;
    let (leap_days, is_leap) = match calendar {
        "noleap" | "365_day" | "360_day" => (0, false),
        "all_leap" | "366_day" => (before, true),
        "julian" => (before.div_euclid(4), year % 4 == 0),
        _ => (
            before.div_euclid(4) - before.div_euclid(100) + before.div_euclid(400),
            year % 4 == 0 && (year % 100 != 0 || year % 400 == 0),
        ),
    };
    const DAYS_BEFORE_MONTH: [i64; 12] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334];
    let days = match calendar {
        "360_day" => 360 * before + 30 * (month - 1),
        _ => {
            365 * before
                + leap_days
                + DAYS_BEFORE_MONTH[month as usize - 1]
                + i64::from(is_leap && month > 2)
        }
    };
    days + day - 1
}

/// For units such as `hours since 2024-01-01 (noleap)`: the seconds in a unit and to the origin,
/// and the calendar.
pub fn parse_units(units: &str) -> Option<(f64, f64, &str)> {
    let (units, calendar) =
        units.strip_suffix(')').and_then(|units| units.rsplit_once(" (")).unwrap_or((units, ""));
    let (unit, origin) = units.split_once(" since ")?;
    let unit = match unit.trim().to_lowercase().as_str() {
        "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "min" | "mins" | "minute" | "minutes" => 60.0,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3600.0,
        "d" | "day" | "days" => 86400.0,
        _ => return None,
    };
    Some((unit, seconds(origin, calendar)?, calendar))
}

/// Whether they are equal, or name the same unit of time and origin in another spelling.
pub fn same_units(a: &str, b: &str) -> bool {
    a == b || parse_units(a).is_some_and(|parsed| parse_units(b) == Some(parsed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn days_between_dates_follow_the_calendar() {
        let days = |calendar| {
            (seconds("2001-03-01", calendar).unwrap()
                - seconds("2000-02-01T00:00Z", calendar).unwrap())
                / 86400.0
        };
        assert_eq!(
            [days(""), days("noleap"), days("360_day"), days("all_leap")],
            [394.0, 393.0, 390.0, 395.0]
        );
        assert_eq!(seconds("1970-01-01_00:00:30.5", ""), Some(62_135_596_830.5));
    }
}
