//! Packings that store the codes as a grey image: JPEG 2000 and PNG (templates 5.40 and 5.41).

use std::io::Cursor;

use anyhow::{Context, Result, bail, ensure};
use jpeg2k::{DecodeParameters, DumpImage};

use super::bits::Bits;
use super::scaling::Scaling;
use crate::formats::catch_library_panic;

const OTHER_SIZE: &str = "its image does not have as many values as its header says";

/// By OpenJPEG, which works in integers. Decoders that work in float32 lose the last of 24 bits.
pub fn jpeg2000(data: &[u8], scaling: Scaling, out: &mut [f64]) -> Result<()> {
    const CORRUPT: &str = "its JPEG 2000 data is corrupt";
    // Unless it is strict, the library takes data that was cut for a coarser image.
    let strict = DecodeParameters::new().strict(true);
    let image = catch_library_panic(|| DumpImage::from_bytes_with(data, strict).context(CORRUPT))?;
    let [plane] = image.img.components() else { bail!("its JPEG 2000 image is not grey") };
    ensure!(plane.width() as usize * plane.height() as usize == out.len(), OTHER_SIZE);
    ensure!(!plane.is_signed(), CORRUPT);
    image.decode().context(CORRUPT)?;
    let codes = image.img.components().first().context(CORRUPT)?.data();
    ensure!(codes.len() == out.len(), OTHER_SIZE);
    for (value, &code) in out.iter_mut().zip(codes) {
        *value = scaling.value(code.into());
    }
    Ok(())
}

/// Codes of 24 or 32 bits are spread over the colours of a pixel.
pub fn png(data: &[u8], scaling: Scaling, out: &mut [f64]) -> Result<()> {
    const CORRUPT: &str = "its PNG data is corrupt";
    // One row may hold all values, and the decoder keeps a few rows.
    let limits = png::Limits { bytes: (1 << 26) + 16 * out.len() };
    let decoder = png::Decoder::new_with_limits(Cursor::new(data), limits);
    let mut reader = decoder.read_info().context(CORRUPT)?;
    let info = reader.info();
    let (columns, width) = (info.width as usize, info.bits_per_pixel() as u32);
    ensure!(columns * info.height as usize == out.len(), OTHER_SIZE);
    ensure!(width <= 32 && !info.interlaced, "its kind of PNG image is not one of GRIB's");
    for values in out.chunks_mut(columns) {
        let row = reader.next_row().context(CORRUPT)?.context(CORRUPT)?;
        let mut bits = Bits::new(row.data());
        values.fill_with(|| scaling.value(bits.take(width).into()));
    }
    // The checksum follows the last row.
    reader.finish().context(CORRUPT)
}
