//! What a file states beside its variables: its attributes, or the integers between its words.

use std::fmt::Write;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::{Attribute, Scalar};

/// Of a longer text, the rest is kept as a hash.
const LONGEST_TEXT: usize = 1 << 16;

/// What sort of value a file states.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Text,
    Integers,
    Float32,
    Float64,
    /// The numbers at one place in a series of lines. All other kinds are attributes.
    Printed,
}

/// Named values as text. They share one buffer, since a run may have thousands of files with
/// hundreds of attributes each.
#[derive(Clone, Debug, Default)]
pub struct Statements {
    text: String,
    /// Where each name ends and its value starts, and where that ends.
    ends: Vec<(Kind, usize, usize)>,
}

impl Statements {
    /// `owner` is a variable, a group with its final slash, or nothing for the file. `scalar` is the
    /// stored type.
    pub fn add_attribute(&mut self, owner: &str, name: &str, scalar: Scalar, value: &Attribute) {
        // A variable's values are read through these, so they are compared with them.
        let is_variable = !owner.is_empty() && !owner.ends_with('/');
        if is_variable && (is_applied(name) || name == "units") || is_structure(name) {
            return;
        }
        self.text.extend([owner, "@", name]);
        let (start, out) = (self.text.len(), &mut self.text);
        let kind = match value {
            Attribute::Text(text) => {
                out.push_str(&abridged(text.trim_end_matches('\0')));
                Kind::Text
            }
            Attribute::Integers(values) => {
                write_all(out, values, |out, value| write!(out, "{value}"));
                Kind::Integers
            }
            Attribute::Floats(values) => {
                write_all(out, values, |out, &value| write_real(out, value, scalar));
                if scalar == Scalar::F32 { Kind::Float32 } else { Kind::Float64 }
            }
        };
        self.ends.push((kind, start, self.text.len()));
    }

    pub fn add_printed(&mut self, name: &str, values: &[f64]) {
        self.text.push_str(name);
        let start = self.text.len();
        self.text.push_str(&listed(values));
        self.ends.push((Kind::Printed, start, self.text.len()));
    }

    /// Each name, with the kind and the text of its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Kind, &str)> {
        let starts = [0].into_iter().chain(self.ends.iter().map(|&(.., end)| end));
        (starts.zip(&self.ends))
            .map(|(start, &(kind, cut, end))| (&self.text[start..cut], kind, &self.text[cut..end]))
    }
}

/// Whether a variable's values are read through an attribute of this name.
pub fn is_applied(attribute: &str) -> bool {
    ["_FillValue", "missing_value", "scale_factor", "add_offset"].contains(&attribute)
}

/// Whether libraries keep their own books in an attribute of this name.
pub fn is_structure(attribute: &str) -> bool {
    ["CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST", "_ARRAY_DIMENSIONS"].contains(&attribute)
        || super::hdf5::is_netcdf_mark(attribute)
}

/// Numbers with blanks between them, in digits that give each back exactly.
pub fn listed(values: &[f64]) -> String {
    let mut out = String::new();
    write_all(&mut out, values, |out, &value| write_real(out, value, Scalar::F64));
    out
}

fn abridged(text: &str) -> std::borrow::Cow<'_, str> {
    if text.len() <= LONGEST_TEXT {
        return text.into();
    }
    let hash = XxHash3_64::oneshot(text.as_bytes());
    format!("{}…{hash:016x}", &text[..text.floor_char_boundary(LONGEST_TEXT)]).into()
}

fn write_all<T>(
    out: &mut String,
    values: &[T],
    write: impl Fn(&mut String, &T) -> std::fmt::Result,
) {
    for (at, value) in values.iter().enumerate() {
        out.extend((at > 0).then_some(' '));
        write(out, value).expect("a string takes any text");
    }
}

fn write_real(out: &mut String, value: f64, scalar: Scalar) -> std::fmt::Result {
    match scalar {
        _ if value.fract() == 0.0 && value.abs() < 1e16 => write!(out, "{value}"),
        Scalar::F32 => write!(out, "{:?}", value as f32),
        _ => write!(out, "{value:?}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_keep_their_digits_and_what_is_applied_is_left_out() {
        let mut all = Statements::default();
        let floats = Attribute::Floats(vec![0.1_f32.into(), -0.0, 1e30_f32.into()]);
        all.add_attribute("T", "range", Scalar::F32, &floats);
        all.add_attribute("T", "scale_factor", Scalar::F32, &floats);
        all.add_attribute("", "units", Scalar::Char, &Attribute::Text("cgs".into()));
        let expected = [("T@range", Kind::Float32, "0.1 -0 1e30"), ("@units", Kind::Text, "cgs")];
        assert_eq!(Vec::from_iter(all.iter()), expected);
    }
}
