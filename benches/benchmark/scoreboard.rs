//! How often each rule is right, on runs whose truth is known.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use probe::internal::{
    MeasuredEnsemble, Member, ProbtestRule, Provenance, Table, judge, load_table,
};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

const FACTOR: f64 = 5.0;
const MEMBERS: usize = 10;
const POOL: usize = 60;
const DRAWS: u64 = 40;

/// The bundled model's settings: name, flags, and the amplitude of the noise.
const SETTINGS: [(&str, &str, f64); 3] = [
    ("float64", "", 1e-14),
    ("float32 output", "--output-precision float32", 1e-14),
    ("single precision", "--precision single --output-precision float32", 1e-6),
];

pub fn print(folders: &[PathBuf], amplitude: f64) -> Result<()> {
    println!(
        "\n| runs | rule | false alarms | sound builds failed | bugs missed | which |\n|---|---|--:|--:|--:|---|"
    );
    for folder in folders {
        score(&folder.file_name().unwrap_or_default().to_string_lossy(), folder, amplitude)?;
    }
    for (name, flags, amplitude) in SETTINGS.into_iter().filter(|_| folders.is_empty()) {
        let scratch = tempfile::tempdir()?;
        run_the_model(scratch.path(), flags, amplitude)?;
        score(name, scratch.path(), amplitude)?;
    }
    Ok(())
}

fn run_the_model(folder: &Path, flags: &str, amplitude: f64) -> Result<()> {
    let shell = |command: &String| crate::timing::once(command, folder).map(drop);
    shell(&format!("\"$PROBE\" model {flags} --write-initial init"))?;
    let model = |run: &str, more: &str| format!("\"$PROBE\" model {flags} -o {run} {more}");
    let mut commands = vec![model("ref", "--initial init")];
    for seed in 1..=POOL {
        let perturb = format!(
            "\"$PROBE\" perturb init -o init{seed} --variables h,u,v,q --amplitude {amplitude:e} --seed {seed}"
        );
        commands.push(format!(
            "{perturb} && {}",
            model(&format!("member-{seed}"), &format!("--initial init{seed}"))
        ));
    }
    let list =
        String::from_utf8(Command::new(crate::PROBE).args(["model", "--list"]).output()?.stdout)?;
    for line in list.lines() {
        match line.split('\t').collect::<Vec<_>>()[..] {
            ["sound", name, _] => commands
                .push(model(&format!("sound-{name}"), &format!("--initial init --variant {name}"))),
            // A bug that makes the model stop is judged by what it wrote until then.
            ["bug", name, _] => commands.push(model(
                &format!("bug-{name}"),
                &format!("--initial init --bug {name} || true"),
            )),
            _ => {}
        }
    }
    commands.par_iter().try_for_each(shell)
}

/// The runs whose names start with one of `starts`.
fn load(folder: &Path, starts: &[&str]) -> Result<Vec<(String, Table)>> {
    let mut names: Vec<_> = folder
        .read_dir()?
        .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
        .collect::<Result<_>>()?;
    names.retain(|name| starts.iter().any(|start| name.starts_with(start)));
    names.sort();
    names
        .into_iter()
        .map(|name| Ok((name.clone(), load_table(&folder.join(name), &Default::default())?)))
        .collect()
}

/// The wrong verdicts of one rule, for members, sound builds and bugs.
#[derive(Default)]
struct Tally {
    wrong: [usize; 3],
    all: [usize; 3],
    misjudged: BTreeSet<String>,
}

fn score(name: &str, folder: &Path, amplitude: f64) -> Result<()> {
    let (_, reference) = load(folder, &["ref"])?
        .pop()
        .with_context(|| format!("{} has no run named ref", folder.display()))?;
    let (pool, sound, mut bugs) =
        (load(folder, &["member"])?, load(folder, &["sound", "legit"])?, load(folder, &["bug"])?);
    ensure!(pool.len() > MEMBERS, "{} needs more than {MEMBERS} members", folder.display());
    // A bug that changes no bit of the output is none in this setting.
    let digests = |table: &Table| {
        Vec::from_iter(table.series.iter().flat_map(|series| &series.steps).map(|step| step.digest))
    };
    bugs.retain(|(_, table)| digests(table) != digests(&reference));
    let mut tallies = [Tally::default(), Tally::default()];
    for draw in 0..DRAWS {
        let mut drawn: Vec<_> = pool.iter().collect();
        drawn.shuffle(&mut ChaCha8Rng::seed_from_u64(draw));
        let (chosen, held_out) = drawn.split_at(MEMBERS);
        let provenance = Provenance {
            factor: FACTOR,
            ..Provenance::new(
                chosen.iter().map(|(name, _)| Member::named(name)).collect(),
                amplitude,
            )
        };
        let ours =
            MeasuredEnsemble::measure_with_twin(reference.clone(), None, provenance, |at, _| {
                Ok(chosen[at].1.clone())
            })?
            .derive()?
            .baseline;
        let theirs = ProbtestRule::derive(
            &reference,
            &Vec::from_iter(chosen.iter().map(|(_, table)| table)),
        )?;
        for (kind, runs) in [held_out.to_vec(), sound.iter().collect(), bugs.iter().collect()]
            .into_iter()
            .enumerate()
        {
            for (name, table) in runs {
                let passes = [
                    judge(&ours, name, table, &Default::default())?.passed,
                    theirs.passes(table, FACTOR),
                ];
                for (tally, passes) in tallies.iter_mut().zip(passes) {
                    let is_wrong = passes == (kind == 2);
                    tally.all[kind] += 1;
                    tally.wrong[kind] += usize::from(is_wrong);
                    tally.misjudged.extend((is_wrong && kind > 0).then(|| name.clone()));
                }
            }
        }
    }
    for (rule, Tally { wrong, all, misjudged }) in ["probe", "probtest"].into_iter().zip(tallies) {
        let shares = [0, 1, 2].map(|kind| {
            format!(
                "{} of {} ({:.1}%)",
                wrong[kind],
                all[kind],
                100.0 * wrong[kind] as f64 / all[kind].max(1) as f64
            )
        });
        println!(
            "| {name} | {rule} | {} | {} |",
            shares.join(" | "),
            Vec::from_iter(misjudged).join(", ")
        );
    }
    Ok(())
}
