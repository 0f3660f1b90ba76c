//! `stats` on each format but NetCDF, beside the Python library that wrote it.

use anyhow::{Result, ensure};
use probe::internal::quote;

use crate::peers::megabytes;
use crate::timing::{medians, once};

/// As `readers.py` names them, each with its library.
const FORMATS: [(&str, &str); 13] = [
    ("hdf5", "h5py"),
    ("zarr2", "zarr"),
    ("zarr3", "zarr"),
    ("zarr3-sharded", "zarr"),
    ("npy", "NumPy"),
    ("npz", "NumPy"),
    ("serialbox", "NumPy"),
    ("mitgcm", "NumPy"),
    ("grib1", "ecCodes"),
    ("grib2-ccsds", "ecCodes"),
    ("grib2-jpeg2000", "ecCodes"),
    ("grib2-png", "ecCodes"),
    ("table", "pandas"),
];

/// Python's status 1 is a failure, not "differs".
fn python(arguments: &str) -> String {
    let script = quote(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/benchmark/readers.py"));
    format!("${{PYTHON:-python3}} {script} {arguments} || exit 2")
}

pub fn stats(names: &[String], scale: f64) -> Result<()> {
    let known = FORMATS.map(|(name, _)| name);
    ensure!(names.iter().all(|name| known.contains(&&**name)), "the formats are {known:?}");
    println!(
        "\n| format | MB | `probe stats` | peak MB | library | its time | of which start-up | its peak MB |\n|---|--:|--:|--:|---|--:|--:|--:|"
    );
    for (name, library) in FORMATS {
        if !names.is_empty() && !names.iter().any(|own| own == name) {
            continue;
        }
        let scratch = tempfile::tempdir()?;
        let (folder, start) = (scratch.path(), python(&format!("start {name}")));
        if once(&start, folder).is_err() {
            println!("| {name} | | | | {library} is not installed | | | |");
            continue;
        }
        once(
            &format!("mkdir run; {}; sync", python(&format!("write {name} run {scale}"))),
            folder,
        )?;
        let read = python(&format!("read {name} run"));
        let costs = medians(&["exec \"$PROBE\" stats run -o new.parquet", &read, &start], folder)?;
        let [ours, theirs, start] = costs[..] else { unreachable!("a cost for each command") };
        println!(
            "| {name} | {} | {:.3} s | {:.0} | {library} | {:.3} s ({:.1}×) | {:.3} s | {:.0} |",
            megabytes(&folder.join("run"))?,
            ours.seconds,
            ours.megabytes,
            theirs.seconds,
            theirs.seconds / ours.seconds,
            start.seconds,
            theirs.megabytes
        );
    }
    Ok(())
}
