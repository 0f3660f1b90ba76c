//! `stats` and `diff` beside other tools, with the page cache warm. The tables are Markdown.

use std::path::Path;

use anyhow::Result;

use crate::timing::{Cost, is_installed, medians, once};
use crate::workload::{PROBTEST_CONFIGURATION, Storage, Workload, write};

fn each_file(command: &str) -> String {
    format!("ls run/out_* | xargs -P{} -I@ {command}", rayon::current_num_threads())
}

pub fn megabytes(folder: &Path) -> Result<u64> {
    let sizes = walkdir::WalkDir::new(folder).into_iter().map(|entry| Ok(entry?.metadata()?.len()));
    Ok(sizes.sum::<Result<u64>>()? / 1_000_000)
}

/// Our cost, and the cells of a table's row for the peers that are there.
fn side_by_side<const N: usize>(
    ours: &str,
    peers: [Option<&str>; N],
    folder: &Path,
) -> Result<(Cost, String)> {
    let commands: Vec<_> = [ours].into_iter().chain(peers.into_iter().flatten()).collect();
    let mut costs = medians(&commands, folder)?.into_iter();
    let ours = costs.next().expect("probe comes first");
    let cell = |peer: Cost| format!("{:.3} s ({:.1}×)", peer.seconds, peer.seconds / ours.seconds);
    Ok((
        ours,
        peers.map(|peer| peer.and_then(|_| costs.next()).map_or(String::new(), cell)).join(" | "),
    ))
}

pub fn stats(names: &[String], scale: f64) -> Result<()> {
    println!(
        "\n| workload | MB | `probe stats` | peak MB | bare read | `cdo infon` | probtest |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    let has_cdo = is_installed("cdo");
    for workload in Workload::chosen(names)? {
        let scratch = tempfile::tempdir()?;
        write(workload.name, scale, 0, &scratch.path().join("run"))?;
        std::fs::write(scratch.path().join("probtest.json"), PROBTEST_CONFIGURATION)?;
        once("sync", scratch.path())?;
        let is_netcdf = workload.is_netcdf();
        // Thousands of processes would time their own start, so small files share one.
        let (read, cdo) = match workload.files {
            ..100 => (each_file("dd if=@ of=/dev/null bs=256k"), each_file("cdo -s infon @")),
            _ => (
                "cat run/out_*".to_owned(),
                format!(
                    "ls run/out_* | xargs -P{} -n200 cdo -s infon",
                    rayon::current_num_threads()
                ),
            ),
        };
        let peers = [
            Some(read.as_str()),
            Some(cdo.as_str()).filter(|_| has_cdo && workload.storage != Storage::Text),
            Some("$PROBTEST stats --no-ensemble --model-output-dir run --stats-file-name new.csv")
                .filter(|_| is_netcdf && std::env::var_os("PROBTEST").is_some()),
        ];
        let (ours, peers) =
            side_by_side("exec \"$PROBE\" stats run -o new.csv", peers, scratch.path())?;
        println!(
            "| {} | {} | {:.3} s | {:.0} | {} |",
            workload.name,
            megabytes(&scratch.path().join("run"))?,
            ours.seconds,
            ours.megabytes,
            peers
        );
    }
    Ok(())
}

/// `probe diff` on one file of each workload, against a copy and against another member.
pub fn diff(scale: f64) -> Result<()> {
    println!(
        "\n| workload | MB | files | `probe diff` | peak MB | `cdo diffn` | `nccmp -d` |\n|---|--:|---|--:|--:|--:|--:|"
    );
    for name in ["global", "deflated", "masked", "classic"] {
        let scratch = tempfile::tempdir()?;
        let folder = scratch.path();
        write(name, scale, 0, &folder.join("run"))?;
        write(name, scale, 1, &folder.join("other"))?;
        once(
            "mv run/out_00000.nc a.nc && mv other/out_00000.nc differing && rm -r run other && cp a.nc equal && sync",
            folder,
        )?;
        for other in ["equal", "differing"] {
            // Both peers are told to go through all of the file, as probe does.
            let peers = [("cdo", "-s diffn"), ("nccmp", "-dfqS")].map(|(peer, flags)| {
                is_installed(peer).then(|| format!("{peer} {flags} a.nc {other}"))
            });
            let (ours, peers) = side_by_side(
                &format!("exec \"$PROBE\" diff a.nc {other}"),
                peers.each_ref().map(Option::as_deref),
                folder,
            )?;
            let size = folder.join("a.nc").metadata()?.len() / 1_000_000;
            println!(
                "| {name} | {size} | {other} | {:.3} s | {:.0} | {peers} |",
                ours.seconds, ours.megabytes
            );
        }
    }
    Ok(())
}
