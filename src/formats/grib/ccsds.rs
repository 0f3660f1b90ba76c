//! CCSDS packing (template 5.42): the adaptive Rice code of CCSDS 121.0-B.
//!
//! Samples come in intervals of blocks. Each block names its own code, and holds each sample's
//! distance from the one before; an interval starts afresh, with a plain reference sample.

use anyhow::{Result, ensure};

use super::bits::{Bits, Octets};
use super::scaling::{Scaling, TOO_FEW};

const SIGNED: u8 = 1;
const PREPROCESSED: u8 = 8;
const RESTRICTED: u8 = 16;
const PADDED: u8 = 32;

/// Runs of zero blocks end at multiples of this many blocks.
const SEGMENT: usize = 64;

#[derive(Clone, Debug)]
pub struct Ccsds {
    flags: u8,
    /// Samples in a block.
    block: usize,
    /// Blocks in an interval.
    interval: usize,
}

impl Ccsds {
    pub fn parse(section: Octets) -> Result<Self> {
        let (flags, block) = (section.byte(22)?, section.unsigned(23, 1)?);
        let interval = section.unsigned(24, 2)?;
        ensure!(flags & SIGNED == 0, "CCSDS packing of signed samples is not supported");
        ensure!(
            block > 0 && block % 2 == 0 && (1..=4096).contains(&interval),
            "its CCSDS blocks have an impossible size"
        );
        Ok(Self { flags, block, interval })
    }

    pub fn unpack(&self, data: &[u8], width: u32, scaling: Scaling, out: &mut [f64]) -> Result<()> {
        let mut bits = Bits::new(data);
        let mut samples = vec![0; self.block * self.interval];
        for out in out.chunks_mut(samples.len()) {
            self.interval(&mut bits, width, &mut samples, out.len())?;
            ensure!(!bits.overrun(), TOO_FEW);
            if self.flags & PADDED != 0 {
                bits.align();
            }
            if self.flags & PREPROCESSED != 0 {
                accumulate(&mut samples[..out.len()], width);
            }
            for (value, &sample) in out.iter_mut().zip(&samples) {
                *value = scaling.value(sample.into());
            }
        }
        Ok(())
    }

    /// Decodes at least `needed` of an interval's samples.
    fn interval(&self, from: &mut Bits, width: u32, all: &mut [u32], needed: usize) -> Result<()> {
        let code_width = match width {
            17.. => 5,
            9.. => 4,
            3..=4 if self.flags & RESTRICTED != 0 => 2,
            ..=2 if self.flags & RESTRICTED != 0 => 1,
            _ => 3,
        };
        // A copy stays in registers.
        let mut bits = *from;
        let mut block = 0;
        while block * self.block < needed {
            let samples = &mut all[block * self.block..];
            let code = bits.take(code_width);
            let paired = code == 0 && bits.take(1) == 1;
            let first = usize::from(block == 0 && self.flags & PREPROCESSED != 0);
            if first == 1 {
                samples[0] = bits.take(width);
            }
            let (coded, mut blocks) = (&mut samples[first..self.block], 1);
            if paired {
                pairs(&mut bits, &mut samples[..self.block], first);
            } else if code == 0 {
                let mut run = [0];
                bits.unary(&mut run);
                blocks = match run[0] as usize {
                    short @ ..4 => short + 1,
                    4 => (self.interval - block).min(SEGMENT - block % SEGMENT),
                    long => long,
                };
                ensure!(blocks <= self.interval - block, "its CCSDS data is corrupt");
                samples[first..blocks * self.block].fill(0);
            } else if code == (1 << code_width) - 1 {
                coded.fill_with(|| bits.take(width));
            } else {
                // The high parts of all samples in unary, then their low bits.
                bits.unary(coded);
                for sample in coded {
                    *sample = *sample << (code - 1) | bits.take(code - 1);
                }
            }
            block += blocks;
        }
        *from = bits;
        Ok(())
    }
}

/// The "second extension": one unary code, (a + b)(a + b + 1) / 2 + b, for two samples.
#[inline(always)]
fn pairs(bits: &mut Bits, block: &mut [u32], first: usize) {
    for at in (0..block.len()).step_by(2) {
        let mut code = [0];
        bits.unary(&mut code);
        let (mut sum, mut second) = (0, code[0]);
        while second > sum {
            sum += 1;
            second -= sum;
        }
        if at >= first {
            block[at] = sum - second;
        }
        block[at + 1] = second;
    }
}

/// Turns distances into samples. They count 0, -1, 1, -2, ... while both sides are in range, and
/// then go on along the side that is left.
fn accumulate(samples: &mut [u32], width: u32) {
    let largest = u32::MAX >> (32 - width);
    let mut last = samples[0];
    for sample in &mut samples[1..] {
        let nearer_end = if last > largest / 2 { largest } else { 0 };
        last = if sample.div_ceil(2) <= last ^ nearer_end {
            last.wrapping_add((*sample >> 1) ^ (*sample & 1).wrapping_neg())
        } else {
            std::hint::cold_path();
            *sample ^ nearer_end
        };
        *sample = last;
    }
}
