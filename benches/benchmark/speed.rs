//! Every command, timed through the binary with the page cache warm. The tables are Markdown.

use std::path::Path;

use anyhow::Result;

use crate::timing::{Cost, is_installed, medians, once};
use crate::workload::{Storage, WORKLOADS, Workload, write};

fn each_file(command: &str) -> String {
    format!("ls run/out_* | xargs -P{} -I@ {command}", rayon::current_num_threads())
}

fn megabytes(folder: &Path) -> Result<u64> {
    folder
        .read_dir()?
        .map(|file| Ok(file?.metadata()?.len()))
        .sum::<Result<u64>>()
        .map(|bytes| bytes / 1_000_000)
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
    names.iter().try_for_each(|name| Workload::named(name).map(drop))?;
    println!(
        "\n| workload | MB | `probe stats` | peak MB | bare read | `cdo infon` | probtest |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    let has_cdo = is_installed("cdo");
    let chosen = WORKLOADS
        .iter()
        .filter(|workload| names.is_empty() || names.iter().any(|name| name == workload.name));
    for workload in chosen.filter(|workload| has_cdo || workload.storage != Storage::Grib) {
        let scratch = tempfile::tempdir()?;
        write(workload.name, scale, 0, &scratch.path().join("run"))?;
        let probtest = r#"{"default": {"file_id": [["NetCDF", "out_*.nc"]], "file_specification":
            [{"NetCDF": {"format": "netcdf", "time_dim": "time", "horizontal_dims": ["ncells"]}}]}}"#;
        std::fs::write(scratch.path().join("probtest.json"), probtest)?;
        once("sync", scratch.path())?;
        let is_netcdf = !matches!(workload.storage, Storage::Grib | Storage::Text);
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
            Some("$PROBTEST stats --no-ensemble --model-output-dir run --stats-file-name peer.csv")
                .filter(|_| is_netcdf && std::env::var_os("PROBTEST").is_some()),
        ];
        let (ours, peers) = side_by_side(
            "rm -f table.csv; exec \"$PROBE\" stats run -o table.csv",
            peers,
            scratch.path(),
        )?;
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

/// Each with its name. They run in a folder that `prepare` has filled.
const COMMANDS: [(&str, &str); 9] = [
    (
        "`tolerance`, 10 tables",
        "tolerance --reference t0.parquet --members t[1-9].parquet t10.parquet --amplitude 1e-7 -o baseline",
    ),
    ("`check`, a table", "check --baseline baseline --candidate t11.parquet"),
    ("`check --html`", "check --baseline baseline --candidate t11.parquet --html page.html"),
    ("`check`, output", "check --baseline whole --candidate other"),
    (
        "`select`, 50 tables",
        "select --reference t0.parquet --members t[1-9].parquet t[1-5]?.parquet --amplitude 1e-7",
    ),
    ("`diff`, two tables", "diff t0.parquet t1.parquet"),
    (
        "`perturb`, 2 variables",
        "perturb run/out_00000.nc -o perturbed.nc --variables v0,v1 --seed 3",
    ),
    ("`init`", "init run -o drafted/$$.toml"),
    (
        "`probtest stats`",
        "probtest stats --no-ensemble --model-output-dir run --stats-file-name peer.csv --file-id NetCDF 'out_*.nc'",
    ),
];

/// These run the bundled model.
const ON_THE_MODEL: [&str; 8] =
    ["--version", "model", "demo", "ensemble --fresh", "tolerance", "check", "identity", "suite"];

fn prepare(folder: &Path, workload: &str, scale: f64) -> Result<()> {
    write(workload, scale, 0, &folder.join("run"))?;
    write(workload, scale, 1, &folder.join("other"))?;
    // The work on a table does not depend on how many cells it came from.
    for member in 0..=50 {
        write(workload, 0.05, member, &folder.join("member"))?;
        once(&format!("\"$PROBE\" stats member -o t{member}.parquet"), folder)?;
    }
    once("\"$PROBE\" tolerance --reference run --members other --amplitude 1e-7 -o whole", folder)?;
    let specification = r#"{"default": {"file_specification": [{"NetCDF": {"format": "netcdf", "time_dim": "time", "horizontal_dims": ["ncells"]}}]}}"#;
    std::fs::write(folder.join("probtest.json"), specification)?;
    once("cp run/out_00000.nc copy.nc && sync", folder).map(drop)
}

pub fn commands(scale: f64) -> Result<()> {
    let (small, large) = (tempfile::tempdir()?, tempfile::tempdir()?);
    prepare(small.path(), "small", 1.0)?;
    prepare(large.path(), "many-fields", scale)?;
    println!("\n| command | small | many-fields | peak MB |\n|---|--:|--:|--:|");
    for (name, command) in COMMANDS {
        let command = format!("exec \"$PROBE\" {command}");
        let (quick, slow) =
            (medians(&[&command], small.path())?[0], medians(&[&command], large.path())?[0]);
        println!(
            "| {name} | {:.3} s | {:.3} s | {:.0} |",
            quick.seconds, slow.seconds, slow.megabytes
        );
    }

    let folder = tempfile::tempdir()?;
    let experiments = probe::experiment::quote(concat!(env!("CARGO_MANIFEST_DIR"), "/experiments"));
    once(
        &format!("mkdir experiments && cp -R {experiments}/shallow-water* experiments"),
        folder.path(),
    )?;
    println!("\n| on the bundled model | time |\n|---|--:|");
    let last = [
        "history",
        "ect --members ensembles/*/member-*/table.parquet --candidates ensembles/*/member-00[1-3]/table.parquet",
    ];
    for command in ON_THE_MODEL.into_iter().chain(last) {
        if command.starts_with("ect") {
            once("\"$PROBE\" ensemble -n 100", folder.path())?;
        }
        let cost = medians(&[&format!("exec \"$PROBE\" {command}")], folder.path())?[0];
        println!(
            "| `{}` | {:.3} s |",
            command.split(" --members").next().unwrap_or_default(),
            cost.seconds
        );
    }
    Ok(())
}
