//! Every command, timed through the binary with the page cache warm. The tables are Markdown.

use std::path::Path;

use anyhow::Result;

use crate::timing::{medians, once};
use crate::workload::{PROBTEST_CONFIGURATION, Workload, write};

/// Each with its name, and whether it needs NetCDF. `run` and `other` are two members.
const ON_OUTPUT: [(&str, &str, bool); 8] = [
    ("`stats`, Parquet", "stats run -o new.parquet", false),
    ("`init`", "init run -o new.toml", false),
    (
        "`tolerance`",
        "tolerance --reference run --members other --amplitude 1e-7 -o baseline",
        false,
    ),
    ("`check`", "check --baseline baseline --candidate other", false),
    ("`check --html`", "check --baseline baseline --candidate other --html new.html", false),
    ("`diff`", "diff run other", false),
    ("`perturb`", "perturb run/out_00000.nc -o new.nc --variables v0 --seed 3", true),
    (
        "`probtest stats`",
        "probtest stats --no-ensemble --model-output-dir run --stats-file-name new.csv",
        true,
    ),
];

/// `@` is the tables' extension.
const ON_TABLES: [(&str, &str); 5] = [
    ("`stats`, to the other format", "stats t0.@ -o new.$OTHER"),
    (
        "`tolerance`, 10 members",
        "tolerance --reference t0.@ --members t[1-9].@ t10.@ --amplitude 1e-7 -o baseline",
    ),
    ("`check`", "check --baseline baseline --candidate t11.@"),
    (
        "`select`, 20 members",
        "select --reference t0.@ --members t[1-9].@ t[12]?.@ --amplitude 1e-7",
    ),
    ("`diff`", "diff t0.@ t1.@"),
];

const ON_THE_MODEL: [&str; 10] = [
    "--version",
    "model",
    "demo",
    "ensemble --fresh",
    "tolerance",
    "check",
    "identity",
    "suite",
    "history",
    "ect --members ensembles/*/member-*/table.parquet --candidates ensembles/*/member-00[1-3]/table.parquet",
];

fn cell(command: &str, folder: &Path) -> Result<String> {
    let cost = medians(&[&format!("exec \"$PROBE\" {command}")], folder)?[0];
    Ok(format!("{:.3} s, {:.0} MB", cost.seconds, cost.megabytes))
}

fn heading(first: &str, columns: &[&str]) {
    println!("\n| {first} | {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len()));
}

pub fn on_output(names: &[String], scale: f64) -> Result<()> {
    heading("workload", &ON_OUTPUT.map(|(name, ..)| name));
    for workload in Workload::chosen(names)? {
        let scratch = tempfile::tempdir()?;
        let folder = scratch.path();
        write(workload.name, scale, 0, &folder.join("run"))?;
        write(workload.name, scale, 1, &folder.join("other"))?;
        std::fs::write(folder.join("probtest.json"), PROBTEST_CONFIGURATION)?;
        once("sync", folder)?;
        let is_netcdf = workload.is_netcdf();
        let cells =
            ON_OUTPUT.iter().map(|(_, command, needs_netcdf)| match is_netcdf || !needs_netcdf {
                true => cell(command, folder),
                false => Ok(String::new()),
            });
        println!("| {} | {} |", workload.name, cells.collect::<Result<Vec<_>>>()?.join(" | "));
    }
    Ok(())
}

pub fn on_tables(scale: f64) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    for member in 0..=20 {
        write("many-rows", scale, member, &folder.join("member"))?;
        let reduce = |end| format!("\"$PROBE\" stats member -o t{member}.{end}");
        once(&format!("{} && {} && sync", reduce("csv"), reduce("parquet")), folder)?;
    }
    heading("command", &["Parquet", "CSV"]);
    for (name, command) in ON_TABLES {
        let of = |own, other| cell(&command.replace('@', own).replace("$OTHER", other), folder);
        println!("| {name} | {} | {} |", of("parquet", "csv")?, of("csv", "parquet")?);
    }
    Ok(())
}

pub fn on_the_model() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    let experiments = probe::internal::quote(concat!(env!("CARGO_MANIFEST_DIR"), "/experiments"));
    once(&format!("mkdir experiments && cp -R {experiments}/shallow-water* experiments"), folder)?;
    heading("on the bundled model", &["time, memory"]);
    for command in ON_THE_MODEL {
        if command.starts_with("ect") {
            once("\"$PROBE\" ensemble -n 100", folder)?;
        }
        let name = command.split(" --members").next().unwrap_or_default();
        println!("| `{name}` | {} |", cell(command, folder)?);
    }
    Ok(())
}

/// probe's own work on many runs of a model that takes no time, and on a long history.
pub fn on_many_runs(scale: f64) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    let model = r#"awk -v seed={seed} 'BEGIN { for (step = 0; step < 2; step++) {
        for (v = 1; v <= COLUMNS; v++) printf " %.16e", v * (1.5 + step + seed % 1000 * 1e-16); print "" } }' > out.txt"#;
    for (name, columns) in [("quick", "2"), ("wide", "2000")] {
        let text = format!("[model]\ncommand = '''{}'''", model.replace("COLUMNS", columns));
        std::fs::write(folder.join(format!("{name}.toml")), text)?;
    }
    let count = (100.0 * scale).ceil();
    heading("job", &["time, memory"]);
    let ensemble = cell(&format!("ensemble quick.toml --fresh -n {count}"), folder)?;
    println!("| `ensemble` of {count} members of a one-line model | {ensemble} |");
    let copies = format!("for n in $(seq 2 {count}); do cp $1 ${{1%.parquet}}$n.parquet; done");
    once(&format!("\"$PROBE\" suite wide.toml --refresh && set history/* && {copies}"), folder)?;
    println!(
        "| `suite` with a history of {count} runs × 2,000 variables | {} |",
        cell("suite wide.toml", folder)?
    );
    Ok(())
}
