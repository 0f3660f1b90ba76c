//! Attributes, and the fill value that they give.

use super::filters::swap_bytes;
use crate::formats::{Attribute, Number, Scalar, Variable};

/// Whether an attribute bears on the values or their axes. The rest would only cost memory.
pub fn matters(attribute: &str) -> bool {
    const NAMES: [&str; 15] = [
        "units",
        "_FillValue",
        "missing_value",
        "scale_factor",
        "add_offset",
        "_Unsigned",
        "axis",
        "standard_name",
        "positive",
        "calendar",
        "coordinates",
        "bounds",
        "climatology",
        "cf_role",
        "elem_type",
    ];
    NAMES.contains(&attribute)
        || attribute == "least_significant_digit"
        || attribute.starts_with("_Quantize")
        || attribute.starts_with("quantization_")
        || attribute.ends_with("_dimension")
        || attribute.ends_with("_coordinates")
}

/// An attribute from its stored bytes.
pub fn decode_attribute(scalar: Scalar, mut bytes: Vec<u8>, big_endian: bool) -> Attribute {
    if scalar == Scalar::Char {
        return Attribute::Text(String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned());
    }
    if big_endian {
        swap_bytes(&mut bytes, scalar.size());
    }
    let items = bytes.chunks_exact(scalar.size());
    crate::with_scalar!(scalar, T => {
        let values = items.map(bytemuck::pod_read_unaligned::<T>);
        #[allow(clippy::unnecessary_cast)]
        if T::FLOAT {
            Attribute::Floats(values.map(T::widen).collect())
        } else {
            Attribute::Integers(values.map(|value| value as i128).collect())
        }
    })
}

/// What a cell that was never written reads as, in the host's byte order.
pub fn fill_bytes(variable: &Variable) -> Vec<u8> {
    if variable.scalar == Scalar::Char {
        return vec![0];
    }
    crate::with_scalar!(variable.scalar, T => match variable.attribute("_FillValue") {
        Some(Attribute::Floats(values)) if !values.is_empty() => T::narrow(values[0]),
        Some(Attribute::Integers(values)) if !values.is_empty() => T::wrap(values[0]),
        _ => T::DEFAULT_FILL,
    }
    .to_ne_bytes()
    .to_vec())
}

pub fn fill(bytes: &mut [u8], value: &[u8]) {
    bytes.chunks_exact_mut(value.len()).for_each(|cell| cell.copy_from_slice(value));
}
