//! `perturb`: each member's input files.

mod noise;
mod widen;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use rand_mt::Mt;
use walkdir::WalkDir;

use super::members::{self, fill};
use super::{CommandSettings, Log};
use crate::formats::{Scalar, Variable, files};
use crate::perturb::{Perturbation, Targets};
use noise::Noise;

pub fn run(settings: &CommandSettings, log: &mut dyn Log) -> Result<bool> {
    let (input, names) = (settings.path("model-input-dir")?, settings.list("files")?);
    let (members, mut template) =
        (members::of(settings)?, settings.text("perturbed-model-input-dir")?);
    let full = input.canonicalize().with_context(|| format!("cannot read {}", input.display()))?;
    let folders: Vec<PathBuf> =
        members.iter().map(|member| fill(&template, &member.name).into()).collect();
    let seeds: Vec<_> = members.iter().map(|member| member.seed()).collect::<Result<_>>()?;
    if let Some(same) = folders.iter().find(|folder| folder.canonicalize().is_ok_and(|f| f == full))
    {
        anyhow::bail!(
            "{} holds the inputs, which probe never overwrites; choose another --perturbed-model-input-dir",
            same.display()
        );
    }
    if members.len() > 1 {
        template = members::distinct("perturbed-model-input-dir", template)?;
    }
    for folder in &folders {
        fs::create_dir_all(folder).with_context(|| format!("cannot make {template}"))?;
    }
    let mut generators: Vec<_> = seeds.into_iter().map(Mt::new).collect();
    for name in names.iter().filter(|_| !folders.is_empty()) {
        let (original, amplitude) = (input.join(name), settings.number("perturb-amplitude", 0.0)?);
        let variables = settings.list("variable-names")?;
        let widened = widened(&original, &variables, amplitude, &folders[0], log)?;
        let source = widened.as_ref().map_or(original.as_path(), |file| file.path());
        let wanted =
            Perturbation { variables, amplitude: Some(amplitude), ..Perturbation::default() };
        if amplitude > 0.0 {
            wanted.resolve(source)?;
        } else {
            log.warn(&format!("--perturb-amplitude is 0, so each member gets a copy of {name}"));
        }
        let targets = Targets::find(source, None, &wanted.variables, &[])?;
        for (folder, generator) in folders.iter().zip(&mut generators) {
            let output = folder.join(name);
            ensure!(
                !files::replaces(&output, &original),
                "{} is the input; give --files relative to --model-input-dir",
                output.display()
            );
            log.info(&format!("writing {}", output.display()));
            match amplitude > 0.0 {
                true => write(&targets, &output, amplitude, generator)?,
                false => copy(&original, &output)?,
            }
        }
    }
    if names.is_empty() {
        log.warn("--files is empty, so nothing got noise");
    }
    if settings.switch("copy-all-files")? {
        copy_others(&full, &names, &folders)?;
    }
    Ok(true)
}

/// A temporary copy in `folder` with float64 for the float32 variables, if they cannot hold the noise.
fn widened(
    input: &Path,
    variables: &[String],
    amplitude: f64,
    folder: &Path,
    log: &mut dyn Log,
) -> Result<Option<tempfile::NamedTempFile>> {
    let targets = Targets::find(input, None, variables, &[])?;
    let is_coarse = |v: &&Variable| v.scalar == Scalar::F32 && amplitude < v.scalar.epsilon() / 2.0;
    let names: Vec<_> =
        targets.variables().into_iter().filter(is_coarse).map(|v| v.name.as_str()).collect();
    if names.is_empty() || amplitude == 0.0 {
        return Ok(None);
    }
    log.info(&format!(
        "storing {} as float64, since float32 cannot hold this noise",
        names.join(", ")
    ));
    let copy = tempfile::Builder::new().prefix(".probe-").tempfile_in(folder)?;
    widen::copy(input, copy.path(), &names)
        .with_context(|| format!("cannot copy {}", input.display()))?;
    Ok(Some(copy))
}

fn write(targets: &Targets, output: &Path, amplitude: f64, generator: &mut Mt) -> Result<()> {
    let noise = Mutex::new(Noise::new(targets.variables(), amplitude, generator.clone()));
    let in_turn = |variable: &Variable, first: usize, values: &mut [f64]| {
        noise.lock().expect("no thread panics with it").apply(variable, first, values)
    };
    targets.write(output, &in_turn, |variables| {
        ensure!(
            variables.iter().any(|variable| variable.changed > 0),
            "the noise changed nothing; use a larger amplitude, or other variables"
        );
        Ok(())
    })?;
    *generator = noise.into_inner().expect("no thread panics with it").end();
    Ok(())
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    files::replace(to, |draft| Ok(fs::copy(from, draft).map(drop)?))
}

fn copy_others(input: &Path, perturbed: &[String], folders: &[PathBuf]) -> Result<()> {
    let own: Vec<_> =
        folders.iter().map(|folder| folder.canonicalize()).collect::<Result<_, _>>()?;
    let is_input = |entry: &walkdir::DirEntry| {
        let path = entry.path();
        !own.iter().any(|folder| folder.starts_with(path))
            && !perturbed.iter().any(|name| input.join(name) == path)
    };
    let entries =
        WalkDir::new(input).min_depth(1).follow_links(true).into_iter().filter_entry(is_input);
    for entry in
        entries.collect::<Result<Vec<_>, _>>()?.iter().filter(|entry| entry.file_type().is_file())
    {
        for folder in folders {
            let target = folder.join(entry.path().strip_prefix(input)?);
            ensure!(
                !files::replaces(&target, entry.path()),
                "{} is an input; remove the link that leads to it",
                target.display()
            );
            copy(entry.path(), &target)?;
        }
    }
    Ok(())
}
