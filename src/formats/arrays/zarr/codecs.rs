//! Between a chunk's records and its stored bytes.

use std::cell::RefCell;
use std::ffi::CString;

use anyhow::{Context, Result, bail, ensure};
use libdeflater::{CompressionLvl, Compressor, Decompressor};
use serde_json::Value;

use super::name_and_settings;
use crate::formats::arrays::flat::transpose;

/// The codecs of an array, in the order in which they are applied.
pub struct Codecs {
    steps: Vec<Codec>,
    /// Set if the values were rounded to so many bits, which leaves nothing to undo.
    pub kept_bits: Option<u8>,
}

enum Codec {
    Transpose(Vec<usize>),
    Shuffle(usize),
    Checksum,
    Blosc { name: CString, level: i32, shuffle: i32 },
    Zstd { level: i32, checksum: bool },
    Gzip(i32),
    Zlib(i32),
    Lz4,
}

thread_local! {
    static ZSTD: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

impl Codecs {
    pub fn parse(codecs: &[Value], rank: usize) -> Result<Self> {
        let (mut steps, mut kept_bits) = (Vec::new(), None);
        for (name, settings) in codecs.iter().map(name_and_settings) {
            let number = |key: &str, default| settings[key].as_i64().map_or(default, |n| n as i32);
            steps.push(match name.trim_start_matches("numcodecs.") {
                // The type has the byte order.
                "bytes" => continue,
                "bitround" => {
                    kept_bits = Some(number("keepbits", 0) as u8);
                    continue;
                }
                "transpose" => {
                    let order: Vec<usize> = serde_json::from_value(settings["order"].clone())?;
                    let is_whole = order.len() == rank && (0..rank).all(|d| order.contains(&d));
                    ensure!(is_whole && steps.is_empty(), "its codec transpose is corrupt");
                    Codec::Transpose(order)
                }
                "shuffle" => Codec::Shuffle(number("elementsize", 4).max(1) as usize),
                "crc32c" if settings["location"] != "start" => Codec::Checksum,
                "blosc" => {
                    ensure!(
                        settings["cname"] != "snappy",
                        "probe's Blosc has no Snappy; write it with lz4"
                    );
                    let mut kinds = ["noshuffle", "shuffle", "bitshuffle"].into_iter();
                    let named = kinds.position(|kind| settings["shuffle"] == kind);
                    Codec::Blosc {
                        name: CString::new(settings["cname"].as_str().unwrap_or("lz4"))?,
                        level: number("clevel", 5),
                        // -1 leaves the choice to the writer.
                        shuffle: named
                            .map_or(number("shuffle", 1).saturating_abs(), |at| at as i32),
                    }
                }
                "zstd" => Codec::Zstd {
                    level: number("level", 0),
                    checksum: settings["checksum"] == true,
                },
                "gzip" => Codec::Gzip(number("level", 1)),
                "zlib" => Codec::Zlib(number("level", 1)),
                "lz4" => Codec::Lz4,
                _ => bail!(
                    "probe does not know its codec '{name}' in that place; write it with zstd, \
                     blosc, gzip, zlib or lz4"
                ),
            });
        }
        Ok(Self { steps, kept_bits })
    }

    /// Whether the index of a shard, which has these codecs, ends in a checksum.
    pub fn of_index(&self) -> Result<bool> {
        ensure!(
            matches!(self.steps[..], [] | [Codec::Checksum]),
            "probe does not know the codecs of its shards' index"
        );
        Ok(!self.steps.is_empty())
    }

    /// Fills `records`, a whole chunk of `shape`.
    pub fn decode(&self, stored: &[u8], shape: &[usize], records: &mut [u8]) -> Result<()> {
        let mut between: Option<Vec<u8>> = None;
        for step in self.steps.iter().skip(1).rev() {
            // Room for what a checksum adds, or a compressor to bytes that it cannot compress.
            let mut output = vec![0; room_for(records.len())];
            let len = step.decode(between.as_deref().unwrap_or(stored), shape, &mut output)?;
            output.truncate(len);
            between = Some(output);
        }
        let input = between.as_deref().unwrap_or(stored);
        let len = match self.steps.first() {
            Some(step) => step.decode(input, shape, records)?,
            None => copy(input, records)?,
        };
        ensure!(len == records.len(), "{len} bytes instead of {}", records.len());
        Ok(())
    }

    pub fn encode(&self, records: &[u8], shape: &[usize]) -> Result<Vec<u8>> {
        self.steps.iter().try_fold(records.to_vec(), |bytes, step| step.encode(bytes, shape))
    }
}

fn room_for(len: usize) -> usize {
    len + len / 64 + 1024
}

fn copy(input: &[u8], output: &mut [u8]) -> Result<usize> {
    output.get_mut(..input.len()).context("too many bytes")?.copy_from_slice(input);
    Ok(input.len())
}

/// The bytes before a CRC-32C that matches them.
pub fn checked(input: &[u8]) -> Result<&[u8]> {
    let (data, stored) = input.split_last_chunk().context("no room for its checksum")?;
    ensure!(crc32c::crc32c(data) == u32::from_le_bytes(*stored), "wrong checksum");
    Ok(data)
}

pub fn add_checksum(bytes: &mut Vec<u8>) {
    bytes.extend(crc32c::crc32c(bytes).to_le_bytes());
}

/// Transposes the array of `shape` that `input` holds.
fn reordered(input: &[u8], shape: &[usize], order: &[usize], output: &mut [u8]) -> Result<usize> {
    ensure!(input.len().is_multiple_of(shape.iter().product()), "{} bytes", input.len());
    transpose(input, shape, order, output.get_mut(..input.len()).context("too many bytes")?);
    Ok(input.len())
}

impl Codec {
    /// Gives the number of bytes that it wrote to `output`.
    fn decode(&self, input: &[u8], shape: &[usize], output: &mut [u8]) -> Result<usize> {
        let (from, to, room) = (input.as_ptr(), output.as_mut_ptr(), output.len());
        let len = match self {
            Self::Transpose(order) => {
                let stored: Vec<_> = order.iter().map(|&d| shape[d]).collect();
                let back = (0..order.len()).filter_map(|d| order.iter().position(|&own| own == d));
                return reordered(input, &stored, &Vec::from_iter(back), output);
            }
            Self::Shuffle(size) => {
                return reordered(input, &[*size, input.len() / size], &[1, 0], output);
            }
            Self::Checksum => return copy(checked(input)?, output),
            Self::Zstd { .. } => {
                return Ok(ZSTD.with_borrow_mut(|zstd| zstd.decompress_to_buffer(input, output))?);
            }
            Self::Gzip(_) => {
                return Ok(Decompressor::new().gzip_decompress(input, output)?);
            }
            Self::Zlib(_) => {
                return Ok(Decompressor::new().zlib_decompress(input, output)?);
            }
            Self::Blosc { .. } => {
                // SAFETY: it reads no more than the length that it is given.
                let is_whole =
                    unsafe { blosc_src::blosc_cbuffer_validate(from.cast(), input.len(), &mut 0) };
                ensure!(is_whole == 0, "its Blosc header does not match it");
                // SAFETY: the header's length is that of `input`, and no more than `room` is written.
                unsafe { blosc_src::blosc_decompress_ctx(from.cast(), to.cast(), room, 1) }
            }
            Self::Lz4 => {
                // numcodecs puts the decoded length first.
                let block = input.get(4..).context("too short")?;
                let (len, room) = (block.len().try_into()?, room.try_into()?);
                // SAFETY: both lengths are those of the buffers, and the function keeps within them.
                unsafe { lz4_sys::LZ4_decompress_safe(block.as_ptr().cast(), to.cast(), len, room) }
            }
        };
        usize::try_from(len).ok().context("it cannot be decompressed")
    }

    fn encode(&self, mut input: Vec<u8>, shape: &[usize]) -> Result<Vec<u8>> {
        let mut output = vec![0; room_for(input.len())];
        let (from, to, room) = (input.as_ptr(), output.as_mut_ptr(), output.len());
        let deflater = |level| Compressor::new(CompressionLvl::new(level).unwrap_or_default());
        let written = |len: i32| {
            usize::try_from(len).ok().filter(|len| *len > 0).context("it cannot be compressed")
        };
        let len = match self {
            Self::Transpose(order) => reordered(&input, shape, order, &mut output)?,
            Self::Shuffle(size) => {
                reordered(&input, &[input.len() / size, *size], &[1, 0], &mut output)?
            }
            Self::Checksum => {
                add_checksum(&mut input);
                return Ok(input);
            }
            Self::Zstd { level, checksum } => {
                let mut zstd = zstd::bulk::Compressor::new(*level)?;
                zstd.include_checksum(*checksum)?;
                zstd.compress_to_buffer(&input, &mut output[..])?
            }
            Self::Gzip(level) => deflater(*level).gzip_compress(&input, &mut output)?,
            Self::Zlib(level) => deflater(*level).zlib_compress(&input, &mut output)?,
            Self::Blosc { name, level, shuffle } => {
                let (len, size) =
                    (input.len(), (input.len() / shape.iter().product::<usize>()).max(1));
                // SAFETY: both lengths are those of the buffers, and the name is a C string.
                written(unsafe {
                    blosc_src::blosc_compress_ctx(
                        *level,
                        *shuffle,
                        size,
                        len,
                        from.cast(),
                        to.cast(),
                        room,
                        name.as_ptr(),
                        0,
                        1,
                    )
                })?
            }
            Self::Lz4 => {
                let (len, room): (i32, _) = (input.len().try_into()?, (room - 4).try_into()?);
                output[..4].copy_from_slice(&len.to_le_bytes());
                let to = output[4..].as_mut_ptr();
                // SAFETY: both lengths are those of the buffers.
                4 + written(unsafe {
                    lz4_sys::LZ4_compress_default(from.cast(), to.cast(), len, room)
                })?
            }
        };
        output.truncate(len);
        Ok(output)
    }
}
