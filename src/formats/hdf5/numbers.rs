//! Integers and floats of any width, from the bits that HDF5 says they have.

use std::ops::Range;

use twox_hash::XxHash3_64;

use crate::formats::Scalar;

#[derive(Clone, Debug)]
pub struct Integer {
    pub big_endian: bool,
    pub signed: bool,
    pub bits: Range<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Real {
    pub big_endian: bool,
    pub sign: usize,
    pub exponent: Range<usize>,
    pub mantissa: Range<usize>,
    pub bias: i64,
    /// Whether the mantissa's leading 1 is left out. The x87 long double stores it.
    pub implied_bit: bool,
}

fn word(bytes: &[u8], big_endian: bool) -> u128 {
    let append = |word: u128, byte: &u8| word << 8 | u128::from(*byte);
    if big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rev().fold(0, append) }
}

fn field(word: u128, bits: &Range<usize>) -> u128 {
    word >> bits.start & u128::MAX >> (128 - bits.len())
}

fn lies_within(bits: &Range<usize>, size: usize) -> bool {
    !bits.is_empty() && bits.end <= 8 * size
}

impl Integer {
    pub fn fits(&self, size: usize) -> bool {
        lies_within(&self.bits, size)
    }

    pub fn scalar(&self) -> Scalar {
        use Scalar::*;
        let choice = if self.signed { [I8, I16, I32, I64] } else { [U8, U16, U32, U64] };
        choice.into_iter().find(|scalar| 8 * scalar.size() >= self.bits.len()).unwrap_or(choice[3])
    }

    /// Whether its `size` bytes are those of [`Self::scalar`], in either order.
    pub fn is_standard(&self, size: usize) -> bool {
        self.bits == (0..8 * size) && self.scalar().size() == size
    }

    pub fn value(&self, bytes: &[u8]) -> i128 {
        let value = field(word(bytes, self.big_endian), &self.bits) as i128;
        let spare = 128 - self.bits.len();
        if self.signed { value << spare >> spare } else { value }
    }
}

impl Real {
    fn ieee(exponent_bits: usize, mantissa_bits: usize) -> Self {
        let sign = exponent_bits + mantissa_bits;
        Self {
            big_endian: false,
            sign,
            exponent: mantissa_bits..sign,
            mantissa: 0..mantissa_bits,
            bias: (1 << (exponent_bits - 1)) - 1,
            implied_bit: true,
        }
    }

    /// C's `long double` on this machine, which is what NumPy takes any float of 16 bytes for.
    pub fn long_double() -> Self {
        match cfg!(target_arch = "x86_64") {
            true => Self { implied_bit: false, ..Self::ieee(15, 64) },
            false => Self::ieee(15, 112),
        }
    }

    pub fn fits(&self, size: usize) -> bool {
        [&self.exponent, &self.mantissa].iter().all(|bits| lies_within(bits, size))
            && self.sign < 8 * size
            && self.exponent.len() <= 32
            && self.mantissa.len() <= 120
    }

    /// Whether `wider` holds each of its values exactly.
    fn is_held_by(&self, wider: &Self) -> bool {
        let largest = |real: &Self| (1i64 << real.exponent.len()) - real.bias;
        self.mantissa.len() <= wider.mantissa.len()
            && self.bias <= wider.bias
            && largest(self) <= largest(wider)
    }

    pub fn scalar(&self) -> Scalar {
        if self.is_held_by(&Self::ieee(8, 23)) { Scalar::F32 } else { Scalar::F64 }
    }

    pub fn is_beyond_float64(&self) -> bool {
        !self.is_held_by(&Self::ieee(11, 52))
    }

    /// Whether its `size` bytes are those of [`Self::scalar`], in either order.
    pub fn is_standard(&self, size: usize) -> bool {
        let ieee = if size == 4 { Self::ieee(8, 23) } else { Self::ieee(11, 52) };
        [4, 8].contains(&size) && *self == Self { big_endian: self.big_endian, ..ieee }
    }

    /// The sign, exponent and mantissa, without the padding around them.
    pub fn fields(&self, bytes: &[u8]) -> [u128; 3] {
        let word = word(bytes, self.big_endian);
        [word >> self.sign & 1, field(word, &self.exponent), field(word, &self.mantissa)]
    }

    /// The nearest float64, and whether that is the exact value.
    fn convert(&self, bytes: &[u8]) -> (f64, bool) {
        let [sign, exponent, mantissa] = self.fields(bytes);
        let fraction_bits = self.mantissa.len() - usize::from(!self.implied_bit);
        let (magnitude, is_exact) = if exponent == (1 << self.exponent.len()) - 1 {
            let is_infinite = mantissa & ((1 << fraction_bits) - 1) == 0;
            (if is_infinite { f64::INFINITY } else { f64::NAN }, true)
        } else {
            let digits = mantissa | u128::from(self.implied_bit && exponent > 0) << fraction_bits;
            let power = exponent.max(1) as i64 - self.bias - fraction_bits as i64;
            let power = power.clamp(-9999, 9999) as i32;
            let nearest = libm::scalbn(digits as f64, power);
            (nearest, libm::scalbn(nearest, -power) as u128 == digits)
        };
        (if sign == 1 { -magnitude } else { magnitude }, is_exact)
    }

    pub fn value(&self, bytes: &[u8]) -> f64 {
        self.convert(bytes).0
    }

    /// 0 if [`Self::value`] loses nothing, and else a checksum of all the digits, scaled to below
    /// 2⁻⁶⁶. Its variable has an offset of 1, which hides that from statistics and from any
    /// allowance, while an exact comparison still sees the stored bits.
    pub fn remainder(&self, bytes: &[u8]) -> f64 {
        if self.convert(bytes).1 {
            return 0.0;
        }
        let checksum = XxHash3_64::oneshot(bytemuck::cast_slice(&self.fields(bytes)));
        libm::scalbn(((checksum >> 11) + 1) as f64, -120)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn x87(exponent: u128, mantissa: u128) -> (Real, [u8; 16]) {
        let padding = 0xdead << 96;
        let real = Real { implied_bit: false, ..Real::ieee(15, 64) };
        (real, (padding | exponent << 64 | mantissa).to_le_bytes())
    }

    #[test]
    fn floats_decode_as_the_processor_reads_them() {
        for value in [0.0, -0.0, 1.5, -280.15, f64::MAX, 5e-324, f64::NEG_INFINITY] {
            let (found, is_exact) = Real::ieee(11, 52).convert(&value.to_le_bytes());
            assert!(found.to_bits() == value.to_bits() && is_exact, "{value}");
        }
        let half = Real { big_endian: true, ..Real::ieee(5, 10) };
        assert_eq!(half.scalar(), Scalar::F32);
        assert_eq!(half.value(&[0x7b, 0xff]), 65504.0);
        assert!(half.value(&[0x7e, 0]).is_nan());
    }

    #[test]
    fn what_float64_loses_is_in_the_remainder() {
        let both = |(real, bytes): (Real, [u8; 16])| (real.value(&bytes), real.remainder(&bytes));
        assert_eq!(both(x87(16383, 3 << 62)), (1.5, 0.0));
        assert_eq!(both(x87(32767, 1 << 63)), (f64::INFINITY, 0.0));
        let [a, b] = [1, 2].map(|last| both(x87(16383, 3 << 62 | last)));
        assert!(a.0 == 1.5 && b.0 == 1.5 && a.1 != b.1 && a.1 > 0.0 && 1.0 + a.1 == 1.0);
        for (exponent, nearest) in [(1, 0.0), (32766, f64::INFINITY)] {
            let (value, remainder) = both(x87(exponent, 1 << 63));
            assert!(value == nearest && remainder > 0.0);
        }
    }

    #[test]
    fn integers_lose_their_padding_and_keep_their_sign() {
        let integer = Integer { big_endian: true, signed: true, bits: 2..14 };
        assert_eq!((integer.scalar(), integer.value(&[0x7f, 0xf9])), (Scalar::I16, -2));
    }
}
