//! Numbers as probtest's libraries print and read them.

use std::fmt::Write;
use std::sync::LazyLock;

/// Appends the shortest text that gives `value` back, in Python's layout. NaN is left empty.
pub fn push(out: &mut String, value: f64) {
    if value == 0.0 || (1e-4..1e16).contains(&value.abs()) {
        out.push_str(zmij::Buffer::new().format_finite(value));
    } else if !value.is_nan() {
        let _ = write!(out, "{value:e}");
        if let Some(mark) = out.rfind('e').filter(|_| value.is_finite()) {
            if !out[mark..].starts_with("e-") {
                out.insert(mark + 1, '+');
            } else if out.len() - mark == 3 {
                out.insert(mark + 2, '0');
            }
        }
    }
}

pub fn text(value: f64) -> String {
    let mut out = String::new();
    push(&mut out, value);
    out
}

/// A cell's value; NaN for an empty one.
///
/// pandas does not round to the nearest float, and is off by a unit or two in the last place. A
/// tolerance is a difference of a few such units, so the same files give the same tolerances only
/// if they are read in the same way.
pub fn parse(cell: &str) -> Option<f64> {
    match cell {
        "" | "NA" | "N/A" | "#N/A" => Some(f64::NAN),
        _ => like_pandas(cell).or_else(|| crate::formats::text::real(cell)),
    }
}

/// The first 17 digits are summed in floating point, and then scaled by a power of ten.
fn like_pandas(cell: &str) -> Option<f64> {
    static POWERS: LazyLock<Vec<f64>> =
        LazyLock::new(|| (0..=308).filter_map(|n| format!("1e{n}").parse().ok()).collect());
    let unsigned = cell.strip_prefix('-').unwrap_or(cell);
    // Python never writes this, and its leading zeros would push out the digits that matter.
    if unsigned.starts_with("0.0000") {
        return None;
    }
    let (mut number, mut digits, mut exponent, mut is_fraction) = (0.0, 0, 0i64, false);
    for (at, byte) in unsigned.bytes().enumerate() {
        match byte {
            b'0'..=b'9' if digits < 17 => {
                number = number * 10.0 + f64::from(byte - b'0');
                digits += 1;
                exponent -= i64::from(is_fraction);
            }
            b'0'..=b'9' => exponent += i64::from(!is_fraction),
            b'.' if !is_fraction => is_fraction = true,
            b'e' | b'E' => {
                exponent += i64::from(unsigned[at + 1..].parse::<i16>().ok()?);
                break;
            }
            _ => return None,
        }
    }
    let power = POWERS.get(exponent.unsigned_abs() as usize).filter(|_| digits > 0)?;
    let size = if exponent > 0 { number * power } else { number / power };
    Some(if unsigned.len() < cell.len() { -size } else { size })
}
