//! Edition 2's product definition (section 4).
//!
//! Knowing a template only tells the time and the level, so that fields can be stacked. All other
//! octets go into the definition, and so do all those of a template that is not known.

use anyhow::{Context, Result};
use twox_hash::XxHash3_64;

use super::bits::{Octets, SHORT};
use super::field::Product;
use super::{names, time};

/// Nearly all templates are 4.0 with octets put in after the parameter and after the surfaces.
struct Template {
    /// Which constituent, aerosol, tile or band of waves.
    inserted: usize,
    /// Which ensemble member, or which probability, percentile and the like.
    appended: usize,
    /// The octets of the member's number, if there is one.
    member: usize,
    period: bool,
}

impl Template {
    fn of(number: usize, section: Octets) -> Option<Self> {
        let inserted = match number {
            0..=2 | 5..=12 | 15 | 60 | 61 | 86 | 87 | 117 | 118 => 0,
            40..=43 => 2,
            76..=79 => 3,
            70..=73 => 5,
            // The last two are DWD's, which ICON writes for its tiles.
            55 | 59 | 62 | 63 | 40455 | 40456 => 6,
            103 | 104 | 108..=111 => 11,
            45..=47 | 85 => 13,
            82..=84 => 14,
            48 | 49 => 24,
            80 | 81 => 25,
            57 | 58 | 67 | 68 => 9 + 5 * section.unsigned(20, 1).ok()?,
            _ => return None,
        };
        let member = match number {
            1 | 11 | 41 | 43 | 45 | 47 | 49 | 58..=61 | 63 | 68 | 71 | 73 | 77 | 79 | 81 => 1,
            83..=85 | 104 | 109 | 111 | 40456 => 1,
            117 | 118 => 4,
            _ => 0,
        };
        let appended = match number {
            6 | 10 => 1,
            2 | 12 => 2,
            15 => 3,
            86 | 87 => 4,
            60 | 61 => 10,
            5 | 9 => 13,
            _ => ensemble_octets(member),
        };
        let period = matches!(number, 8..=12 | 42 | 43 | 46 | 47 | 61..=63 | 67 | 68 | 72 | 73)
            || matches!(number, 78 | 79 | 82..=85 | 87 | 110 | 111 | 118);
        Some(Self { inserted, appended, member, period })
    }

    /// Fills in `product`, which has its parameter already.
    fn apply(&self, section: Octets, reference: Octets, mut product: Product) -> Result<Product> {
        let Self { inserted, appended, member, period } = *self;
        let Product { name, time, level, rank, definition, .. } = &mut product;
        *name += &qualifier(section.slice(12, inserted)?);
        let common = Octets(&section.0[inserted..]);
        let surfaces = [common.byte(23)?, common.byte(29)?];
        *name += &names::surfaces(surfaces[0], surfaces[1]);
        *level = [surface(common, 23)?, surface(common, 29)?];
        // The member's number is no part of the name, or no two members could be compared.
        match member {
            0 => *name += &qualifier(common.slice(35, appended)?),
            _ => rank[0] = common.unsigned(36, member)?,
        }
        let start = forecast_time(common, reference)?;
        let (ensemble, mut rest) =
            common.from(35)?.split_at_checked(ensemble_octets(member)).context(SHORT)?;
        *time = Some(start);
        if period {
            *name += &names::process(common.byte(47 + appended)?);
            rank[1] = common.unsigned(50 + appended, 4)?;
            *time = Some(time::seconds(Octets(common.slice(35 + appended, 7)?), 0)?);
            let ranges;
            (rest, ranges) = rest.split_at(appended - ensemble.len());
            definition.period = [&start.to_be_bytes(), ranges].concat();
        }
        definition.member = ensemble.to_vec();
        definition.origin.extend(common.slice(13, 5)?);
        // The level has 0 for a surface without a value.
        let has_value = level.map(|value| u8::from(value.is_some()));
        definition
            .product
            .extend([section.slice(8, inserted + 5)?, &surfaces, &has_value, rest].concat());
        Ok(product)
    }
}

/// The type of ensemble, the member's number and the number of members.
fn ensemble_octets(member: usize) -> usize {
    if member == 0 { 0 } else { 1 + 2 * member }
}

/// `reference` holds the seven octets of the time that the forecast starts from.
pub fn parse(section: Octets, discipline: u8, reference: Octets) -> Result<Product> {
    let (name, units) = names::parameter(discipline, section.byte(10)?, section.byte(11)?);
    let mut product = Product { name, units, ..Product::default() };
    let (number, coefficients) = (section.unsigned(8, 2)?, section.unsigned(6, 2)?);
    // A count that does not fit leaves all octets with the template.
    let len = section.0.len().checked_sub(4 * coefficients).filter(|&len| len >= 11);
    let (template, vertical) = section.0.split_at(len.unwrap_or(section.0.len()));
    product.definition.reference_time = reference.0.to_vec();
    product.definition.set_vertical(vertical);
    product.definition.product = section.slice(6, 2)?.to_vec();
    let known = match Template::of(number, section) {
        Some(known) => known.apply(Octets(template), reference, product.clone()).ok(),
        None if matches!(number, 32 | 33) => {
            image(Octets(template), reference, product.clone()).ok()
        }
        None => None,
    };
    Ok(known.unwrap_or_else(|| {
        product.name += &format!("_template{number}");
        product.definition.product.extend(&template[7..]);
        product
    }))
}

/// A simulated satellite image has spectral bands in place of surfaces, and then perhaps its member.
fn image(section: Octets, reference: Octets, mut product: Product) -> Result<Product> {
    let bands = section.slice(24, 11 * section.unsigned(23, 1)?)?;
    product.name += &qualifier(bands);
    product.time = Some(forecast_time(section, reference)?);
    product.definition.product.extend([section.slice(8, 5)?, bands].concat());
    product.definition.origin = section.slice(13, 5)?.to_vec();
    product.definition.member = section.from(24 + bands.len())?.to_vec();
    Ok(product)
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
    time::after(reference, section.signed(19, 4)?, section.byte(18)?)
}
