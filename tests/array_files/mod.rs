//! Zarr, NumPy, Serialbox and MITgcm files that their own libraries wrote, through `make.py`.

use std::io::Cursor;

use crate::common::Scratch;

/// A folder that holds them all.
pub fn samples() -> Scratch {
    let scratch = Scratch::new();
    let archive = zip::ZipArchive::new(Cursor::new(include_bytes!("samples.zip")));
    archive.unwrap().extract(scratch.root()).unwrap();
    scratch
}
