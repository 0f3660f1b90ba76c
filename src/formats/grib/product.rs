//! What a field is, and where and when it is valid (section 4).

use anyhow::{Result, bail, ensure};
use twox_hash::XxHash3_64;

use super::bits::Octets;
use super::names;
use crate::formats::run::calendar;

#[derive(Clone, Debug)]
pub struct Product {
    /// Depends on this message alone, so that every file of a run uses the same.
    pub name: String,
    pub units: &'static str,
    /// Seconds since 1970. For a sum or an extreme, the end of its period.
    pub time: i64,
    /// The first and second fixed surface.
    pub level: [Option<f64>; 2],
    /// Orders fields that agree in all of the above: the member's number, the period's length.
    pub rank: [usize; 2],
}

/// Nearly all templates are 4.0 with octets put in after the parameter and after the surfaces.
struct Template {
    /// Which constituent, aerosol or tile.
    inserted: usize,
    /// Which ensemble member, or which probability, percentile and the like.
    appended: usize,
    member: bool,
    period: bool,
}

impl Template {
    fn of(section: Octets) -> Result<Self> {
        let number = section.unsigned(8, 2)?;
        let inserted = match number {
            0..=2 | 5..=12 | 15 | 60 | 61 => 0,
            40..=43 => 2,
            76..=79 => 3,
            70..=73 => 5,
            55 | 59 | 62 | 63 => 6,
            45 | 46 => 13,
            48 | 49 => 24,
            57 | 58 | 67 | 68 => 9 + 5 * section.unsigned(20, 1)?,
            _ => bail!(
                "product template 4.{number} is not supported; leave such messages out with \
                 `grib_copy -w productDefinitionTemplateNumber!={number}`"
            ),
        };
        let member = [1, 11, 41, 43, 45, 49, 58, 59, 60, 61, 63, 68, 71, 73, 77, 79];
        let member = member.contains(&number);
        let appended = match number {
            6 | 10 => 1,
            2 | 12 => 2,
            15 => 3,
            60 | 61 => 10,
            5 | 9 => 13,
            _ => 3 * usize::from(member),
        };
        let period =
            matches!(number, 8..=12 | 42 | 43 | 46 | 61..=63 | 67 | 68 | 72 | 73 | 78 | 79);
        Ok(Self { inserted, appended, member, period })
    }
}

impl Product {
    /// `reference` holds the seven octets of the time that the forecast starts from.
    pub fn parse(section: Octets, discipline: u8, reference: Octets) -> Result<Self> {
        let (mut name, units) = names::parameter(discipline, section.byte(10)?, section.byte(11)?);
        if matches!(section.unsigned(8, 2)?, 32 | 33) {
            // A simulated satellite image has spectral bands in place of surfaces.
            name += &qualifier(section.slice(24, 11 * section.unsigned(23, 1)?)?);
            let time = forecast_time(section, reference)?;
            return Ok(Self { name, units, time, level: [None; 2], rank: [0; 2] });
        }
        let Template { inserted, appended, member, period } = Template::of(section)?;
        name += &qualifier(section.slice(12, inserted)?);
        let common = Octets(&section.0[inserted..]);
        name += &names::surfaces(common.byte(23)?, common.byte(29)?);
        let level = [surface(common, 23)?, surface(common, 29)?];
        let mut rank = [0; 2];
        // The member's number is no part of the name, or no two members could be compared.
        if member {
            rank[0] = common.unsigned(36, 1)?;
        } else {
            name += &qualifier(common.slice(35, appended)?);
        }
        let time = if period {
            name += &names::process(common.byte(47 + appended)?);
            rank[1] = common.unsigned(50 + appended, 4)?;
            seconds(Octets(common.slice(35 + appended, 7)?), 0)?
        } else {
            forecast_time(common, reference)?
        };
        Ok(Self { name, units, time, level, rank })
    }
}

fn qualifier(octets: &[u8]) -> String {
    match *octets {
        [] => String::new(),
        [number] => format!("_{number}"),
        [high, low] => format!("_{}", u16::from_be_bytes([high, low])),
        _ => format!("_{:08x}", XxHash3_64::oneshot(octets) as u32),
    }
}

fn surface(section: Octets, at: usize) -> Result<Option<f64>> {
    let kind = section.byte(at)?;
    // The ground, cloud base, sea level and the like have no value, though some encoders write 0.
    if matches!(kind, 1..=10 | 101 | u8::MAX) || section.slice(at + 2, 4)? == [u8::MAX; 4] {
        return Ok(None);
    }
    let scale = if section.byte(at + 1)? == u8::MAX { 0 } else { section.signed(at + 1, 1)? };
    let (value, power) = (section.signed(at + 2, 4)? as f64, libm::pow(10.0, scale.abs() as f64));
    Ok(Some(if scale > 0 { value / power } else { value * power }))
}

fn forecast_time(section: Octets, reference: Octets) -> Result<i64> {
    let lead = section.signed(19, 4)?;
    let (months, unit) = match section.byte(18)? {
        0 => (0, 60),
        1 => (0, 3600),
        2 => (0, 86400),
        3 => (1, 0),
        4 => (12, 0),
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
fn seconds(time: Octets, months: i64) -> Result<i64> {
    let year = time.unsigned(1, 2)? as i64;
    let [month, day, hour, minute, second] = [3, 4, 5, 6, 7].map(|at| time.byte(at).map(i64::from));
    let month = month?;
    ensure!(month <= 12, "it has a date in month {month}");
    let months = 12 * year + month - 1 + months;
    let date = [months.div_euclid(12), months.rem_euclid(12) + 1, day?];
    let days = calendar::days(date) - calendar::days([1970, 1, 1]);
    Ok(((days * 24 + hour?) * 60 + minute?) * 60 + second?)
}
