//! Cutting a record into variables: a member of a compound adds to the name, and an array adds
//! dimensions.

use super::numbers::{Integer, Real};
use super::types::{Padding, Type, TypeClass};
use crate::formats::Scalar;

/// How the name of a long double's second variable ends.
pub const REMAINDER: &str = ".beyond_float64";

/// The part of each record that makes one variable.
#[derive(Clone, Debug)]
pub struct Leaf {
    /// Such as `.position.x`.
    pub suffix: String,
    offset: usize,
    /// The arrays that it lies in, the outermost first.
    pub arrays: Vec<ArrayAxis>,
    /// The stored bytes of one value.
    pub size: usize,
    pub value: Value,
}

#[derive(Clone, Copy, Debug)]
pub struct ArrayAxis {
    pub len: usize,
    stride: usize,
}

#[derive(Clone, Debug)]
pub enum Value {
    Integer(Integer),
    Real(Real),
    /// What a long double has beyond float64.
    Remainder(Real),
    Text {
        padding: Padding,
    },
    VariableText,
    Digest(Type),
}

impl Value {
    /// The type that a number is read as. `None` for all that is no number.
    pub fn scalar(&self) -> Option<Scalar> {
        match self {
            Self::Integer(integer) => Some(integer.scalar()),
            Self::Real(real) => Some(real.scalar()),
            Self::Remainder(_) => Some(Scalar::F64),
            _ => None,
        }
    }

    /// Puts a `stored` number into `cell`, which has the size of [`Self::scalar`].
    pub fn decode(&self, stored: &[u8], cell: &mut [u8]) {
        match self {
            Self::Integer(integer) => {
                cell.copy_from_slice(&integer.value(stored).to_le_bytes()[..cell.len()])
            }
            // Copied, since a NaN has to keep its bits.
            Self::Real(real) if real.is_standard(stored.len()) => {
                cell.copy_from_slice(stored);
                if real.big_endian {
                    cell.reverse();
                }
            }
            Self::Real(real) if cell.len() == size_of::<f32>() => {
                cell.copy_from_slice(&(real.value(stored) as f32).to_le_bytes())
            }
            Self::Real(real) => cell.copy_from_slice(&real.value(stored).to_le_bytes()),
            Self::Remainder(real) => cell.copy_from_slice(&real.remainder(stored).to_le_bytes()),
            _ => {}
        }
    }
}

impl Leaf {
    /// The stored bytes of each of its values, in row-major order. A record has `size` bytes.
    pub fn values<'a>(
        &'a self,
        records: &'a [u8],
        size: usize,
        offsets: &'a [usize],
    ) -> impl Iterator<Item = &'a [u8]> {
        let records = records.chunks_exact(size);
        records.flat_map(move |record| offsets.iter().map(move |&at| &record[at..][..self.size]))
    }

    /// Where each of its values starts within a record, in row-major order.
    pub fn offsets(&self) -> Vec<usize> {
        self.arrays.iter().fold(vec![self.offset], |starts, &ArrayAxis { len, stride }| {
            starts.iter().flat_map(|start| (0..len).map(move |at| start + at * stride)).collect()
        })
    }
}

/// At least one leaf, and together they hold all of a record but its padding.
pub fn of(record: &Type) -> Vec<Leaf> {
    let leaf = |suffix: &str, value| Leaf {
        suffix: suffix.to_owned(),
        offset: 0,
        arrays: Vec::new(),
        size: record.size,
        value,
    };
    match &record.kind {
        TypeClass::Integer(integer) => vec![leaf("", Value::Integer(integer.clone()))],
        TypeClass::Real(real) if real.is_beyond_float64() => vec![
            leaf("", Value::Real(real.clone())),
            leaf(REMAINDER, Value::Remainder(real.clone())),
        ],
        TypeClass::Real(real) => vec![leaf("", Value::Real(real.clone()))],
        TypeClass::Text(padding) => vec![leaf("", Value::Text { padding: *padding })],
        TypeClass::VariableText => vec![leaf("", Value::VariableText)],
        TypeClass::Compound(members) if !members.is_empty() => {
            let parts = members.iter().flat_map(|member| {
                of(&member.datatype).into_iter().map(|inner| Leaf {
                    suffix: format!(".{}{}", member.name, inner.suffix),
                    offset: member.offset + inner.offset,
                    ..inner
                })
            });
            parts.collect()
        }
        TypeClass::Array(lens, base) => {
            let axis = |d: usize| ArrayAxis {
                len: lens[d],
                stride: base.size * lens[d + 1..].iter().product::<usize>(),
            };
            let within = |inner: Leaf| Leaf {
                arrays: (0..lens.len()).map(axis).chain(inner.arrays.iter().copied()).collect(),
                ..inner
            };
            of(base).into_iter().map(within).collect()
        }
        TypeClass::Compound(_)
        | TypeClass::Sequence(_)
        | TypeClass::Reference
        | TypeClass::Opaque => {
            vec![leaf("", Value::Digest(record.clone()))]
        }
    }
}
