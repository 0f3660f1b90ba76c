//! Reading GRIB's big-endian numbers, of any width.

use anyhow::{Context, Result};

pub const SHORT: &str = "a section is shorter than its template";

/// The octets of one section, numbered from 1 as in WMO's tables.
#[derive(Clone, Copy)]
pub struct Octets<'a>(pub &'a [u8]);

impl<'a> Octets<'a> {
    pub fn slice(self, first: usize, len: usize) -> Result<&'a [u8]> {
        self.0.get(first - 1..first - 1 + len).context(SHORT)
    }

    /// The octet `first` and all after it.
    pub fn from(self, first: usize) -> Result<&'a [u8]> {
        self.0.get(first - 1..).context(SHORT)
    }

    pub fn byte(self, at: usize) -> Result<u8> {
        Ok(self.slice(at, 1)?[0])
    }

    pub fn unsigned(self, first: usize, len: usize) -> Result<usize> {
        Ok(self.slice(first, len)?.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
    }

    /// GRIB writes a sign bit and a magnitude, not two's complement.
    pub fn signed(self, first: usize, len: usize) -> Result<i64> {
        let (value, sign) = (self.unsigned(first, len)? as i64, 1 << (8 * len - 1));
        Ok(if value & sign == 0 { value } else { sign - value })
    }
}

/// A stream of bits. Past its end it gives zeros, so that loops need no checks: ask
/// [`Self::overrun`] afterwards.
#[derive(Clone, Copy)]
pub struct Bits<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Bits<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0 }
    }

    /// At least 57 of the next bits, from the top down.
    #[inline(always)]
    fn peek(&self) -> u64 {
        let byte = self.at / 8;
        let word = match self.bytes.get(byte..byte + 8) {
            Some(word) => word.try_into().expect("eight bytes"),
            None => Self::padded(self.bytes, byte),
        };
        u64::from_be_bytes(word) << (self.at % 8)
    }

    #[cold]
    fn padded(bytes: &[u8], first: usize) -> [u8; 8] {
        std::array::from_fn(|i| bytes.get(first + i).copied().unwrap_or(0))
    }

    /// The next `width` bits, from 0 to 32.
    #[inline(always)]
    pub fn take(&mut self, width: u32) -> u32 {
        let value = self.peek() >> 32 >> (32 - width);
        self.at += width as usize;
        value as u32
    }

    /// Fills `counts` with unary codes: each the number of zeros before the next one.
    #[inline(always)]
    pub fn unary(&mut self, counts: &mut [u32]) {
        const WINDOW: usize = 56;
        let (mut done, mut start) = (0, self.at);
        while done < counts.len() && !self.overrun() {
            // Reversed, since clearing the lowest one is the cheapest way to the next.
            let mut ones = self.peek().reverse_bits() & ((1 << WINDOW) - 1);
            while ones != 0 && done < counts.len() {
                let end = self.at + ones.trailing_zeros() as usize;
                counts[done] = (end - start) as u32;
                (done, start) = (done + 1, end + 1);
                ones &= ones - 1;
            }
            self.at = if done == counts.len() { start } else { self.at + WINDOW };
        }
    }

    pub fn skip(&mut self, bits: usize) {
        self.at += bits;
    }

    pub fn align(&mut self) {
        self.at = self.at.next_multiple_of(8);
    }

    pub fn overrun(&self) -> bool {
        self.at > 8 * self.bytes.len()
    }
}
