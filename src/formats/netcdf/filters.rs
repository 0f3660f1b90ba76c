//! Undoing what HDF5 does to a chunk's bytes.

use anyhow::{Context, Result, ensure};
use multiversion::multiversion;

use crate::formats::Buffer;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Filter {
    Deflate,
    Shuffle,
    Fletcher32,
}

impl Filter {
    pub fn from_id(id: u16) -> Option<Self> {
        match id {
            1 => Some(Self::Deflate),
            2 => Some(Self::Shuffle),
            3 => Some(Self::Fletcher32),
            _ => None,
        }
    }
}

/// A thread's memory for one chunk at a time.
#[derive(Default)]
pub struct Decoder {
    current: Buffer,
    spare: Buffer,
    inflater: Option<libdeflater::Decompressor>,
}

/// A chunk with every filter undone but a final shuffle, which is cheaper to undo while copying.
pub struct Decoded<'a> {
    bytes: &'a [u8],
    shuffled: bool,
    size: usize,
}

impl Decoder {
    /// Where the chunk's `len` stored bytes go.
    pub fn input(&mut self, len: usize) -> &mut [u8] {
        self.current.bytes(len)
    }

    /// Undoes `filters`, given in the order of writing, on `len` bytes of input. They must come
    /// to `expected` bytes, in values of `size` bytes.
    pub fn decode(
        &mut self,
        filters: &[Filter],
        mut len: usize,
        expected: usize,
        size: usize,
    ) -> Result<Decoded<'_>> {
        let shuffled = filters.first() == Some(&Filter::Shuffle);
        for filter in filters[usize::from(shuffled)..].iter().rev() {
            let input = &*self.current.bytes(len);
            match filter {
                Filter::Fletcher32 => {
                    let (data, stored) =
                        input.split_last_chunk().context("no room for its checksum")?;
                    ensure!(
                        hdf5_reader::checksum::fletcher32(data) == u32::from_le_bytes(*stored),
                        "wrong checksum"
                    );
                    len = data.len();
                    continue;
                }
                Filter::Deflate => {
                    // Deflate cannot do better than 1032 to 1, so a false size takes no memory.
                    ensure!(expected <= (len + 1) * 1100, "too short");
                    let output = self.spare.bytes(expected + 4 * filters.len());
                    len = self.inflater.get_or_insert_default().zlib_decompress(input, output)?;
                }
                Filter::Shuffle => {
                    let whole = len / size * size;
                    let output = self.spare.bytes(len);
                    Decoded { bytes: &input[..whole], shuffled: true, size }
                        .copy(0, &mut output[..whole]);
                    output[whole..].copy_from_slice(&input[whole..]);
                }
            }
            std::mem::swap(&mut self.current, &mut self.spare);
        }
        ensure!(len == expected, "{len} bytes instead of {expected}");
        Ok(Decoded { bytes: self.current.bytes(len), shuffled, size })
    }
}

impl Decoded<'_> {
    /// Fills `output` with the values from number `first` on.
    pub fn copy(&self, first: usize, output: &mut [u8]) {
        match (self.shuffled, self.size) {
            (true, 2) => unshuffle::<2>(self.bytes, first, output),
            (true, 4) => unshuffle::<4>(self.bytes, first, output),
            (true, 8) => unshuffle::<8>(self.bytes, first, output),
            _ => output.copy_from_slice(&self.bytes[first * self.size..][..output.len()]),
        }
    }
}

/// A shuffled chunk has the first byte of every value, then every second byte, and so on.
#[multiversion(targets("x86_64+avx2"))]
fn unshuffle<const SIZE: usize>(shuffled: &[u8], first: usize, output: &mut [u8]) {
    let (values, _) = output.as_chunks_mut::<SIZE>();
    let plane = shuffled.len() / SIZE;
    let planes: [&[u8]; SIZE] =
        std::array::from_fn(|byte| &shuffled[byte * plane + first..][..values.len()]);
    for (i, value) in values.iter_mut().enumerate() {
        let word =
            (0..SIZE).fold(0u64, |word, byte| word | u64::from(planes[byte][i]) << (8 * byte));
        value.copy_from_slice(&word.to_le_bytes()[..SIZE]);
    }
}

/// Reverses each value of `size` bytes.
#[multiversion(targets("x86_64+avx2"))]
pub fn swap_bytes(bytes: &mut [u8], size: usize) {
    macro_rules! swap {
        ($word:ty) => {
            for value in bytes.as_chunks_mut().0 {
                *value = <$word>::from_be_bytes(*value).to_le_bytes();
            }
        };
    }
    match size {
        2 => swap!(u16),
        4 => swap!(u32),
        8 => swap!(u64),
        16 => swap!(u128),
        _ => {}
    }
}
