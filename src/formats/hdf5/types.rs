//! What one record of a dataset holds, and where.

use std::ffi::CStr;

use anyhow::{Result, ensure};
use hdf5_sys::h5::H5free_memory;
use hdf5_sys::h5t::*;

use super::handle::{Id, ask, call, text_of};
use super::numbers::{Integer, Real};

const MAX_NESTING: usize = 32;
/// `H5T_COMPLEX`, which only version 2 of the library has.
const COMPLEX: i32 = 11;
const CORRUPT: &str = "its type is corrupt; write the file again";

/// A type as the library lays it out in memory: numbers as the file has them, but pointers where
/// the file has a place in its heap.
#[derive(Clone, Debug)]
pub struct Type {
    pub size: usize,
    pub kind: TypeClass,
}

#[derive(Clone, Debug)]
pub enum TypeClass {
    /// Enums, booleans and bit fields too.
    Integer(Integer),
    Real(Real),
    Text(Padding),
    /// A pointer to a C string.
    VariableText,
    Compound(Vec<TypeMember>),
    Array(Vec<usize>, Box<Type>),
    /// A length, and a pointer to that many values.
    Sequence(Box<Type>),
    Reference,
    /// Any other type, taken for its bytes.
    Opaque,
}

#[derive(Clone, Debug)]
pub struct TypeMember {
    pub name: String,
    pub offset: usize,
    pub datatype: Type,
}

/// What follows a text that is shorter than its room.
#[derive(Clone, Copy, Debug)]
pub enum Padding {
    /// A zero, and then anything.
    Terminator,
    Zeros,
    Spaces,
}

impl Padding {
    pub fn strip(self, text: &[u8]) -> &[u8] {
        let without = |pad: u8| text.iter().rposition(|&byte| byte != pad).map_or(0, |at| at + 1);
        &text[..match self {
            Self::Terminator => text.iter().position(|&byte| byte == 0).unwrap_or(text.len()),
            Self::Zeros => without(0),
            Self::Spaces => without(b' '),
        }]
    }
}

impl Type {
    pub(super) fn of(id: &Id) -> Result<Self> {
        Self::nested(id, 0)
    }

    fn nested(id: &Id, depth: usize) -> Result<Self> {
        ensure!(depth <= MAX_NESTING, "its types nest deeper than the limit of {MAX_NESTING}");
        let size = ask!(H5Tget_size(id.0))?;
        let base = || Self::nested(&Id(ask!(H5Tget_super(id.0))?), depth + 1);
        let kind = match ask!(H5Tget_class(id.0))? {
            H5T_INTEGER => integer(id, size, ask!(H5Tget_sign(id.0))? == H5T_SGN_2)?,
            H5T_BITFIELD => integer(id, size, false)?,
            H5T_FLOAT => real(id, size)?,
            H5T_ENUM => {
                let base = base()?;
                ensure!(base.size == size, CORRUPT);
                base.kind
            }
            H5T_STRING if ask!(H5Tis_variable_str(id.0))? > 0 => TypeClass::VariableText,
            H5T_STRING => TypeClass::Text(match ask!(H5Tget_strpad(id.0))? as i32 {
                pad if pad == H5T_STR_NULLTERM as i32 => Padding::Terminator,
                pad if pad == H5T_STR_SPACEPAD as i32 => Padding::Spaces,
                _ => Padding::Zeros,
            }),
            H5T_COMPOUND => {
                let count = ask!(H5Tget_nmembers(id.0))? as u32;
                TypeClass::Compound(
                    (0..count).map(|at| member(id, at, depth)).collect::<Result<_>>()?,
                )
            }
            H5T_ARRAY => {
                let mut lens = vec![0; ask!(H5Tget_array_ndims(id.0))? as usize];
                // SAFETY: `lens` has a place for each dimension.
                unsafe { call!(H5Tget_array_dims2(id.0, lens.as_mut_ptr()))? };
                TypeClass::Array(lens.iter().map(|&len| len as usize).collect(), Box::new(base()?))
            }
            H5T_VLEN => TypeClass::Sequence(Box::new(base()?)),
            H5T_REFERENCE => TypeClass::Reference,
            class if class as i32 == COMPLEX => {
                let part = base()?;
                let parts = [("r", 0), ("i", part.size)].map(|(name, offset)| TypeMember {
                    name: name.to_owned(),
                    offset,
                    datatype: part.clone(),
                });
                TypeClass::Compound(parts.into())
            }
            _ => TypeClass::Opaque,
        };
        let found = Self { size, kind };
        ensure!(found.is_consistent(), CORRUPT);
        Ok(found)
    }

    /// Whether all its parts lie within it, and apart. Pointers are followed on the strength of this.
    fn is_consistent(&self) -> bool {
        self.size > 0
            && match &self.kind {
                TypeClass::Integer(integer) => integer.fits(self.size),
                TypeClass::Real(real) => real.fits(self.size),
                TypeClass::VariableText => self.size == size_of::<usize>(),
                TypeClass::Sequence(_) => self.size == size_of::<hvl_t>(),
                TypeClass::Array(lens, base) => {
                    lens.iter().try_fold(base.size, |size, &len| size.checked_mul(len))
                        == Some(self.size)
                }
                TypeClass::Compound(members) => {
                    let span =
                        |m: &TypeMember| (m.offset, m.offset.saturating_add(m.datatype.size));
                    let mut spans: Vec<_> = members.iter().map(span).collect();
                    spans.sort_unstable();
                    spans.push((self.size, self.size));
                    spans.is_sorted_by(|a, b| a.1 <= b.0)
                }
                TypeClass::Text(_) | TypeClass::Reference | TypeClass::Opaque => true,
            }
    }

    /// Whether reading it makes the library allocate memory.
    pub fn has_pointers(&self) -> bool {
        match &self.kind {
            TypeClass::VariableText | TypeClass::Sequence(_) => true,
            TypeClass::Array(_, base) => base.has_pointers(),
            TypeClass::Compound(members) => {
                members.iter().any(|member| member.datatype.has_pointers())
            }
            _ => false,
        }
    }

    /// What reports call a type that has no numbers.
    pub fn description(&self) -> &'static str {
        match self.kind {
            TypeClass::Sequence(_) => "a variable-length type",
            TypeClass::Reference => "references",
            _ => "an opaque type",
        }
    }
}

fn member(compound: &Id, at: u32, depth: usize) -> Result<TypeMember> {
    let datatype = Type::nested(&Id(ask!(H5Tget_member_type(compound.0, at))?), depth + 1)?;
    let _lock = hdf5_sys::LOCK.lock();
    // SAFETY: the library returns null, or a C string that is ours to free.
    let name = unsafe {
        let given = H5Tget_member_name(compound.0, at);
        ensure!(!given.is_null(), CORRUPT);
        let name = text_of(CStr::from_ptr(given));
        H5free_memory(given.cast());
        name
    };
    Ok(TypeMember { name, offset: ask!(H5Tget_member_offset(compound.0, at))?, datatype })
}

/// Whether a number is big-endian; `None` for one that is too odd or too wide to decode.
fn byte_order(id: &Id, size: usize) -> Result<Option<bool>> {
    Ok(match ask!(H5Tget_order(id.0))? {
        H5T_ORDER_LE if size <= 16 => Some(false),
        H5T_ORDER_BE if size <= 16 => Some(true),
        _ => None,
    })
}

fn integer(id: &Id, size: usize, signed: bool) -> Result<TypeClass> {
    let bits = ask!(H5Tget_precision(id.0))?;
    let Some(big_endian) = byte_order(id, size)?.filter(|_| bits <= 64) else {
        return Ok(TypeClass::Opaque);
    };
    let first = ask!(H5Tget_offset(id.0))? as usize;
    Ok(TypeClass::Integer(Integer { big_endian, signed, bits: first..first + bits }))
}

fn real(id: &Id, size: usize) -> Result<TypeClass> {
    let Some(big_endian) = byte_order(id, size)? else { return Ok(TypeClass::Opaque) };
    let mut fields = [0; 5];
    let [a, b, c, d, e] = fields.each_mut();
    // SAFETY: each pointer is to one number.
    unsafe { call!(H5Tget_fields(id.0, a, b, c, d, e))? };
    let [sign, exponent, exponent_bits, mantissa, mantissa_bits] = fields;
    Ok(TypeClass::Real(Real {
        big_endian,
        sign,
        exponent: exponent..exponent + exponent_bits,
        mantissa: mantissa..mantissa + mantissa_bits,
        bias: ask!(H5Tget_ebias(id.0))? as i64,
        implied_bit: ask!(H5Tget_norm(id.0))? == H5T_NORM_IMPLIED,
    }))
}

#[cfg(test)]
mod tests {
    use super::Padding;

    #[test]
    fn only_padding_is_stripped() {
        assert_eq!(Padding::Terminator.strip(b"ab\0junk"), b"ab");
        assert_eq!(Padding::Zeros.strip(b"ab\0c \0\0"), b"ab\0c ");
        assert_eq!(Padding::Spaces.strip(b" a b  "), b" a b");
    }
}
