//! Dates, as the seven octets of edition 2: the year in two, then month, day, hour, minute, second.

use anyhow::{Result, bail, ensure};

use super::bits::Octets;
use crate::formats::run::calendar;

/// Seconds from 1970 to `lead` units of code table 4.4 after `reference`.
pub fn after(reference: Octets, lead: i64, unit: u8) -> Result<i64> {
    let (months, unit) = match unit {
        0 => (0, 60),
        1 => (0, 3600),
        2 => (0, 86400),
        3 => (1, 0),
        4 => (12, 0),
        5 => (10 * 12, 0),
        6 => (30 * 12, 0),
        7 => (100 * 12, 0),
        10 => (0, 3 * 3600),
        11 => (0, 6 * 3600),
        12 => (0, 12 * 3600),
        13 => (0, 1),
        // DWD's own.
        14 => (0, 900),
        15 => (0, 1800),
        _ if lead == 0 => (0, 0),
        other => bail!("time unit {other} of code table 4.4 is not supported"),
    };
    Ok(seconds(reference, lead * months)? + lead * unit)
}

/// Seconds from 1970 to `months` after a Gregorian date and time.
pub fn seconds(time: Octets, months: i64) -> Result<i64> {
    let year = time.unsigned(1, 2)? as i64;
    let [month, day, hour, minute, second] = [3, 4, 5, 6, 7].map(|at| time.byte(at).map(i64::from));
    let month = month?;
    ensure!(month <= 12, "it has a date in month {month}");
    let months = 12 * year + month - 1 + months;
    let date = [months.div_euclid(12), months.rem_euclid(12) + 1, day?];
    ensure!(date[0].abs() < 1 << 20, "it has a date in the year {}", date[0]);
    let days = calendar::days(date) - calendar::days([1970, 1, 1]);
    Ok(((days * 24 + hour?) * 60 + minute?) * 60 + second?)
}
