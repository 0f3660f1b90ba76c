//! Complex packing (templates 5.2 and 5.3): values in groups, each with its own base and width,
//! and possibly differenced along the grid first.

use anyhow::{Result, ensure};

use super::bits::{Bits, Octets};
use super::scaling::{Scaling, TOO_FEW};

#[derive(Clone, Debug)]
pub struct Complex {
    pub groups: usize,
    /// How many of the largest codes of a width mark a missing value: 0, 1 or 2.
    markers: u32,
    least_width: u32,
    width_bits: u32,
    least_length: usize,
    length_step: usize,
    last_length: usize,
    length_bits: u32,
    /// Of the differences: 0, 1 or 2.
    order: usize,
    /// The octets of each starting value.
    start_size: usize,
}

impl Complex {
    pub fn parse(section: Octets, differenced: bool) -> Result<Self> {
        let optional = |at| if differenced { section.unsigned(at, 1) } else { Ok(0) };
        let complex = Self {
            markers: section.byte(23)?.into(),
            groups: section.unsigned(32, 4)?,
            least_width: section.byte(36)?.into(),
            width_bits: section.byte(37)?.into(),
            least_length: section.unsigned(38, 4)?,
            length_step: section.unsigned(42, 1)?,
            last_length: section.unsigned(43, 4)?,
            length_bits: section.byte(47)?.into(),
            order: optional(48)?,
            start_size: optional(49)?,
        };
        let Self { markers, width_bits, length_bits, order, start_size, .. } = complex;
        ensure!(
            markers <= 2 && width_bits.max(length_bits) <= 32 && order <= 2 && start_size <= 6,
            "its complex packing has impossible settings"
        );
        Ok(complex)
    }

    pub fn unpack(&self, data: &[u8], width: u32, scaling: Scaling, out: &mut [f64]) -> Result<()> {
        ensure!(self.groups <= out.len(), "it has more groups than values");
        let (mut sums, mut bits) = self.starts(data)?;
        // Three lists, each padded to whole octets, come before the values.
        let [mut bases, mut widths, mut lengths] =
            [width, self.width_bits, self.length_bits].map(|width| {
                let list = bits;
                bits.skip(self.groups * width as usize);
                bits.align();
                list
            });
        let is_marker = |code: u32, width: u32| {
            self.markers > 0 && u64::from(code) + u64::from(self.markers) >= 1 << width
        };
        let mut rest = out;
        for group in 1..=self.groups {
            let base = bases.take(width);
            let group_width = self.least_width.saturating_add(widths.take(self.width_bits));
            let listed = lengths.take(self.length_bits) as usize * self.length_step;
            let len =
                if group < self.groups { self.least_length + listed } else { self.last_length };
            ensure!(group_width <= 32 && len <= rest.len(), "its groups of values are corrupt");
            let values;
            (values, rest) = rest.split_at_mut(len);
            if group_width == 0 && is_marker(base, width) {
                values.fill(f64::NAN);
                continue;
            }
            for value in values {
                let code = bits.take(group_width);
                *value = if group_width > 0 && is_marker(code, group_width) {
                    f64::NAN
                } else {
                    scaling.value(sums.next(i64::from(base) + i64::from(code)) as f64)
                };
            }
        }
        ensure!(rest.is_empty() && !bits.overrun(), TOO_FEW);
        Ok(())
    }

    /// The data of a differenced field opens with its first values and the least difference.
    fn starts<'a>(&self, data: &'a [u8]) -> Result<(Sums, Bits<'a>)> {
        let mut sums = Sums { order: self.order, ..Sums::default() };
        let mut bits = Bits::new(data);
        if self.order > 0 && self.start_size > 0 {
            let size = self.start_size;
            for i in 0..self.order {
                sums.starts[i] = Octets(data).unsigned(1 + i * size, size)? as i64;
            }
            sums.least = Octets(data).signed(1 + self.order * size, size)?;
            bits.skip(8 * size * (self.order + 1));
        }
        Ok((sums, bits))
    }
}

/// Undoes the differencing, value by value.
#[derive(Default)]
struct Sums {
    order: usize,
    starts: [i64; 2],
    least: i64,
    seen: usize,
    last: i64,
    slope: i64,
}

impl Sums {
    #[inline(always)]
    fn next(&mut self, code: i64) -> i64 {
        if self.order == 0 {
            return code;
        }
        if self.seen < self.order {
            self.slope = self.starts[self.seen] - self.last;
            self.seen += 1;
        } else {
            let carried = if self.order == 2 { self.slope } else { 0 };
            self.slope = carried.wrapping_add(code + self.least);
        }
        self.last = self.last.wrapping_add(self.slope);
        self.last
    }
}
