//! `stats` and `diff` on a file system where each call takes a millisecond. `slow_disk.c` simulates it.

use std::path::Path;

use anyhow::{Context, Result};
use probe::internal::quote;

use crate::peers::megabytes;
use crate::timing::{medians, once};
use crate::workload::{Workload, write};

pub fn print(names: &[String], scale: f64) -> Result<()> {
    println!(
        "\n| workload | MB | `stats`: calls | MB read | cached | slow | peak MB | `diff`: calls | MB read | cached | slow | peak MB |\n|---|{}",
        "--:|".repeat(11)
    );
    let tools = tempfile::tempdir()?;
    let source = quote(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/benchmark/slow_disk.c"));
    once(&format!("cc -O2 -shared -fPIC -o slow.so {source} -ldl || exit 2"), tools.path())?;
    for workload in Workload::chosen(names)? {
        let scratch = tempfile::tempdir()?;
        let folder = scratch.path();
        write(workload.name, scale, 0, &folder.join("run"))?;
        once("cp -Rl run same && sync", folder)?;
        let stats = cells("stats run -o new.parquet", folder, tools.path())?;
        let diff = cells("diff run same", folder, tools.path())?;
        println!("| {} | {} | {stats} | {diff} |", workload.name, megabytes(&folder.join("run"))?);
    }
    Ok(())
}

fn cells(arguments: &str, folder: &Path, tools: &Path) -> Result<String> {
    let [library, log] =
        ["slow.so", "log"].map(|name| quote(&tools.join(name).to_string_lossy()).to_string());
    let cached = format!("exec \"$PROBE\" {arguments}");
    let slow = format!("export LD_PRELOAD={library} SLOW_DISK_LOG={log}; {cached}");
    let costs = medians(&[&cached, &slow], folder)?;
    let log = std::fs::read_to_string(tools.join("log"))?;
    let (calls, bytes) = log.trim().split_once(' ').context("the log has two numbers")?;
    Ok(format!(
        "{calls} | {:.0} | {:.3} s | {:.3} s | {:.0}",
        bytes.parse::<f64>()? / 1e6,
        costs[0].seconds,
        costs[1].seconds,
        costs[1].megabytes
    ))
}
