//! What one record of an array holds, from NumPy's notation for types, which Zarr 2 uses too.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::{Attributes, bytes_of};
use crate::formats::hdf5::{REMAINDER, Real};
use crate::formats::netcdf::swap_bytes;
use crate::formats::{Attribute, Axis, Dimension, Encoding, Scalar, Variable};

const LARGEST_RECORD: usize = 1 << 28;

pub struct Element {
    pub size: usize,
    pub members: Vec<Member>,
}

/// The part of each record that makes one variable.
#[derive(Clone)]
pub struct Member {
    /// Added to the array's name, as in `psi.r`.
    suffix: String,
    offset: usize,
    pub scalar: Scalar,
    /// Of the values within one record.
    pub shape: Vec<usize>,
    big_endian: bool,
    form: Form,
    units: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// Stored as the scalar.
    Plain,
    /// float16, read as float32.
    Half,
    /// A long double, read as the nearest float64.
    Long,
    /// What that has beyond float64, as [`Real::remainder`] gives it.
    Remainder,
    /// UTF-32, read as UTF-8.
    Unicode,
    /// Of no type that probe knows.
    Bytes,
}

impl Element {
    pub fn plain(scalar: Scalar, big_endian: bool) -> Self {
        let (suffix, shape, form) = (String::new(), Vec::new(), Form::Plain);
        let member = Member { suffix, offset: 0, scalar, shape, big_endian, form, units: None };
        Self { size: scalar.size(), members: vec![member] }
    }

    /// A byte that can only be equal or not.
    pub fn byte() -> Self {
        Self::plain(Scalar::U8, false).with_form(Form::Bytes)
    }

    /// A type such as `"<f8"`, or a list of `[name, type]` or `[name, type, shape]`.
    pub fn parse(dtype: &Value) -> Result<Self> {
        let unknown = || format!("probe does not know the type {dtype}");
        let element = match dtype {
            Value::String(code) => Self::of_code(code).with_context(unknown)?,
            Value::Array(fields) => Self::structured(fields)?,
            _ => bail!(unknown()),
        };
        ensure!(element.size <= LARGEST_RECORD, "a record is larger than the limit of 256 MB");
        Ok(element)
    }

    fn of_code(code: &str) -> Option<Self> {
        use Scalar::*;
        let (order, kind, rest) = (code.get(..1)?, code.get(1..2)?, code.get(2..)?);
        let size = rest.split('[').next()?.parse::<u32>().ok()? as usize;
        let plain = |scalar| Self::plain(scalar, order == ">");
        let sized = |all: &[Scalar], size| all.iter().copied().find(|scalar| scalar.size() == size);
        Some(match (kind, size) {
            _ if !"<>|=".contains(order) => return None,
            ("b", 1) => plain(U8),
            ("i", _) => plain(sized(&[I8, I16, I32, I64], size)?),
            ("u", _) => plain(sized(&[U8, U16, U32, U64], size)?),
            ("f", _) => Self::float(size, order == ">"),
            ("c", 8 | 16 | 32) => Self::joined(
                ["r", "i"].map(|part| (part.into(), Self::float(size / 2, order == ">"))),
            ),
            ("M" | "m", 8) => {
                let mut ticks = plain(I64);
                let what = if kind == "M" { "datetime" } else { "timedelta" };
                ticks.members[0].units = Some(format!("{what}64{}", rest.get(1..)?));
                ticks
            }
            ("S", _) => plain(Char).repeated(&[size]),
            ("U", _) => plain(Char).with_form(Form::Unicode).repeated(&[4 * size]),
            ("c" | "V", _) => Self::byte().repeated(&[size]),
            _ => return None,
        })
    }

    fn float(size: usize, big_endian: bool) -> Self {
        let read_as =
            |scalar, form| Self { size, ..Self::plain(scalar, big_endian).with_form(form) };
        match size {
            2 => read_as(Scalar::F32, Form::Half),
            4 => read_as(Scalar::F32, Form::Plain),
            8 => read_as(Scalar::F64, Form::Plain),
            16 => {
                let mut long = read_as(Scalar::F64, Form::Long);
                let (suffix, form) = (REMAINDER.into(), Form::Remainder);
                long.members.push(Member { suffix, form, ..long.members[0].clone() });
                long
            }
            _ => Self::byte().repeated(&[size]),
        }
    }

    fn structured(fields: &[Value]) -> Result<Self> {
        let mut parts = Vec::new();
        for field in fields {
            // A field with a title has both in place of its name.
            let name = field[0].as_str().or(field[0][1].as_str()).context("a field has no name")?;
            let mut part = Self::parse(&field[1])?;
            if let Some(shape) = field.get(2) {
                let shape: Vec<usize> = serde_json::from_value(shape.clone())?;
                ensure!(bytes_of(&shape, part.size)? <= LARGEST_RECORD, "{name} is too large");
                part = part.repeated(&shape);
            }
            if name.is_empty() {
                // Padding, which holds whatever was in memory.
                part.members.clear();
            }
            parts.push((name.to_owned(), part));
        }
        Ok(Self::joined(parts))
    }

    fn joined(parts: impl IntoIterator<Item = (String, Self)>) -> Self {
        let mut whole = Self { size: 0, members: Vec::new() };
        for (name, part) in parts {
            for member in part.members {
                let (suffix, offset) =
                    (format!(".{name}{}", member.suffix), whole.size + member.offset);
                whole.members.push(Member { suffix, offset, ..member });
            }
            whole.size += part.size;
        }
        whole
    }

    fn repeated(mut self, shape: &[usize]) -> Self {
        let size = self.size * shape.iter().product::<usize>();
        match &mut self.members[..] {
            [only] if only.stored_size() == self.size => only.shape = [shape, &only.shape].concat(),
            _ => return Self::byte().repeated(&[size]),
        }
        Self { size, ..self }
    }

    fn with_form(mut self, form: Form) -> Self {
        self.members[0].form = form;
        self
    }
}

impl Member {
    pub fn variable(&self, array: &str, outer: &[Dimension], attributes: &Attributes) -> Variable {
        let inner = (0..).zip(&self.shape).map(|(d, &len)| match self.scalar {
            Scalar::Char if d + 1 == self.shape.len() => Dimension::named("string_length", len),
            _ => Dimension::named(&format!("array{d}_of_{len}"), len),
        });
        let mut dimensions: Vec<_> = outer.iter().cloned().chain(inner).collect();
        if self.form == Form::Bytes {
            // One row is enough for a digest.
            dimensions.iter_mut().for_each(|dimension| dimension.axis = Some(Axis::Horizontal));
        }
        let mut attributes = attributes.clone();
        attributes.extend(self.units.clone().map(|units| ("units".into(), Attribute::Text(units))));
        if self.form == Form::Remainder {
            attributes = vec![("add_offset".into(), Attribute::Floats(vec![1.0]))];
        }
        if !self.scalar.is_float() {
            // A fill that no integer equals, so that libnetcdf's default is data. An earlier one wins.
            attributes.push(("_FillValue".into(), Attribute::Floats(vec![f64::NAN])));
        }
        Variable {
            name: format!("{array}{}", self.suffix),
            scalar: self.scalar,
            dimensions,
            attributes,
            encoding: match self.form {
                Form::Bytes => Encoding::Unsupported("a type that is not a number"),
                _ => Encoding::Binary,
            },
        }
    }

    /// The stored bytes of one value.
    fn width(&self) -> usize {
        match self.form {
            Form::Half => 2,
            Form::Long | Form::Remainder => 16,
            _ => self.scalar.size(),
        }
    }

    fn stored_size(&self) -> usize {
        self.width() * self.shape.iter().product::<usize>()
    }

    /// Whether its values are stored as they are read, but for the order of their bytes.
    pub fn is_number(&self) -> bool {
        self.form == Form::Plain
    }

    pub fn is_all_of(&self, record_size: usize) -> bool {
        self.is_number() && self.shape.is_empty() && self.scalar.size() == record_size
    }

    /// Between the file's byte order and the host's.
    pub fn swap(&self, bytes: &mut [u8]) {
        match self.form {
            _ if !self.big_endian => {}
            Form::Unicode => swap_bytes(bytes, 4),
            _ => swap_bytes(bytes, self.width()),
        }
    }

    /// Its values in all `records`, as the variable has them.
    pub fn gather(&self, records: &[u8], record_size: usize) -> Vec<u8> {
        let size = self.stored_size();
        let mut bytes = Vec::with_capacity(records.len() / record_size * size);
        for record in records.chunks_exact(record_size) {
            bytes.extend_from_slice(&record[self.offset..][..size]);
        }
        self.swap(&mut bytes);
        match self.form {
            Form::Half => {
                let halves = bytes.as_chunks().0.iter().map(|half| u16::from_le_bytes(*half));
                return halves.flat_map(|half| widen_half(half).to_le_bytes()).collect();
            }
            Form::Long | Form::Remainder => {
                let decode = if self.form == Form::Long { Real::value } else { Real::remainder };
                let real = Real::long_double();
                return bytes.chunks(16).flat_map(|one| decode(&real, one).to_le_bytes()).collect();
            }
            Form::Unicode => bytes.chunks_mut(self.shape[self.shape.len() - 1]).for_each(to_utf8),
            Form::Plain | Form::Bytes => {}
        }
        bytes
    }

    /// Puts stored `values` in their places among the `records`.
    pub fn scatter(&self, values: &[u8], records: &mut [u8], record_size: usize) {
        let size = self.stored_size();
        if size == record_size {
            return records.copy_from_slice(values);
        }
        for (record, value) in records.chunks_mut(record_size).zip(values.chunks(size)) {
            record[self.offset..][..size].copy_from_slice(value);
        }
    }
}

/// A float16 has float32's layout with a smaller bias, which the factor 2¹¹² makes up.
fn widen_half(half: u16) -> f32 {
    let (sign, rest) = (u32::from(half & 0x8000) << 16, u32::from(half & 0x7fff) << 13);
    match half & 0x7c00 {
        0x7c00 => f32::from_bits(sign | 0x7f80_0000 | rest),
        _ => f32::from_bits(sign | rest) * f32::from_bits((127 + 112) << 23),
    }
}

/// Leaves a string that is not valid UTF-32 as it is.
fn to_utf8(string: &mut [u8]) {
    let letters = string.as_chunks().0.iter().map(|code| char::from_u32(u32::from_le_bytes(*code)));
    if let Some(text) = letters.collect::<Option<String>>() {
        string.fill(0);
        string[..text.len()].copy_from_slice(text.as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_floats_keep_their_values() {
        let halves = [0x3c00, 0xc000, 0x7bff, 0x0001, 0xfc00].map(widen_half);
        assert_eq!(halves, [1.0, -2.0, 65504.0, 2f32.powi(-24), f32::NEG_INFINITY]);
        assert!(widen_half(0x7e00).is_nan());
    }

    #[test]
    fn padding_takes_room_and_is_no_member() {
        let dtype =
            serde_json::json!([["n", "|u1"], ["", "|V7"], ["z", ">c16"], ["v", "<f4", [3]]]);
        let element = Element::parse(&dtype).unwrap();
        let members = element.members.iter().map(|member| (&*member.suffix, member.offset));
        assert_eq!(Vec::from_iter(members), [(".n", 0), (".z.r", 8), (".z.i", 16), (".v", 24)]);
        assert_eq!(element.size, 36);
    }
}
