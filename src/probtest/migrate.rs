//! A native experiment from probtest's configuration.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use toml::Value;

use super::members::{self, fill};
use super::run_ensemble::assignments;
use super::settings::{self, Settings};
use super::stats::{Specification, Specifications};
use crate::experiment::quote;
use crate::formats::run::Output;

/// Stands for the run's own name until the command is quoted.
const RUN: &str = "\u{1}";

/// The experiment's name, and the text of its file.
pub fn experiment(path: &Path) -> Result<(String, String)> {
    let configuration = settings::read(path)?;
    let [run, stats, perturb, check] = ["run-ensemble", "stats", "perturb", "check"]
        .map(|name| Settings::of(name, &configuration));
    let text = || {
        let name = run.text("experiment-name")?;
        ensure!(!name.is_empty(), "its experiment_name is empty; set it");
        let factor = Value::from(check.number("factor", 0.0)?);
        let text = format!(
            "# A probe experiment, from probtest's configuration.\n\
             tags = [\"nightly\"]\n\n{}{}\n[check]\nfactor = {factor}\n\n\
             # A build to test, as its changes to [model]: probe check --build candidate\n\
             # [builds.candidate]\n# inputs = [{{ from = \"/other/build/run/script\", to = \"script\" }}]\n",
            model_and_ensemble(&name, &run, &stats, &perturb)?,
            outputs(&stats)?
        );
        Ok((name, text))
    };
    text().with_context(|| format!("cannot make an experiment of {}", path.display()))
}

/// A path or a word of the configuration, safe from the experiment file's placeholders.
fn literal(text: &str) -> String {
    text.replace("${", "$${").replace('{', "{{").replace('}', "}}")
}

/// One word of the command, with the shell's `$id` for `{member_id}`.
fn word(template: &str) -> String {
    let filled = fill(template, RUN);
    let parts = filled
        .split(RUN)
        .map(|part| if part.is_empty() { String::new() } else { literal(&quote(part)) });
    parts.collect::<Vec<_>>().join("\"$id\"")
}

fn full(settings: &Settings, flag: &str) -> Result<String> {
    Ok(std::path::absolute(settings.path(flag)?)?.to_string_lossy().into_owned())
}

fn model_and_ensemble(
    name: &str,
    run: &Settings,
    stats: &Settings,
    perturb: &Settings,
) -> Result<String> {
    let folder = full(run, "run-dir")?;
    let script = Path::new(&folder).join(run.text("run-script-name")?);
    let home =
        Path::new(&folder).join(run.text("perturbed-run-dir")?).to_string_lossy().into_owned();
    let own_script =
        word(&format!("{}/{}", home.trim_end_matches('/'), run.text("perturbed-run-script-name")?));
    let submit: Vec<_> = run.text("submit-command")?.split_whitespace().map(word).collect();
    let output = members::distinct(
        "perturbed-model-output-dir",
        full(stats, "perturbed-model-output-dir")?,
    )?;
    let staged = |from: &Path, to: &str| {
        format!(
            "{{ from = {}, to = {} }}",
            Value::from(literal(&from.to_string_lossy())),
            Value::from(to)
        )
    };
    let mut inputs = vec![staged(&script, "script")];
    let mut lines = vec![
        "id={name}_$$".to_owned(),
        format!("mkdir -p {}", word(&home)),
        "text=$(cat script)".to_owned(),
        format!("old={} new={}", word(name), word(&run.text("perturbed-experiment-name")?)),
        format!("printf '%s\\n' \"${{text//\"$old\"/\"$new\"}}\" > {own_script}"),
        format!("chmod +x {own_script}"),
        format!(
            "(cd {} && {})",
            word(&home),
            [submit, vec![own_script.clone()]].concat().join(" ")
        ),
        format!("rm {own_script}"),
        format!("mv {} output", word(&output)),
    ];

    let amplitude = perturb.number("perturb-amplitude", 0.0).unwrap_or(1e-14);
    let mut ensemble = format!("members = {}\n", members::ids(run)?.len().max(10));
    let files = perturb.list("files").unwrap_or_default();
    if !files.is_empty() {
        let (source, target) =
            (full(perturb, "model-input-dir")?, word(&full(perturb, "perturbed-model-input-dir")?));
        let variables = Value::from(perturb.list("variable-names")?);
        let fields: Vec<_> = files
            .iter()
            .map(|file| format!("{} = {variables}", Value::from(format!("input/{file}"))))
            .collect();
        match perturb.switch("copy-all-files")? {
            true => inputs.push(staged(source.as_ref(), "input")),
            false => inputs.extend(
                files
                    .iter()
                    .map(|file| staged(&Path::new(&source).join(file), &format!("input/{file}"))),
            ),
        }
        lines.insert(1, format!("mkdir -p {target} && cp -RL input/. {target}"));
        writeln!(ensemble, "fields = {{ {} }}", fields.join(", "))?;
    }
    let mut keys = Vec::new();
    let mut is_seeded = false;
    for assignment in assignments(run)? {
        is_seeded |= assignment.new.contains("{seed}");
        let is_amplitude = assignment.new.trim().parse() == Ok(amplitude);
        let value = if is_amplitude { "{amplitude}" } else { &assignment.new };
        keys.push(format!("{} = {}", Value::from(assignment.key), Value::from(value)));
    }
    ensure!(
        is_seeded || !files.is_empty(),
        "neither rhs_new holds {{seed}} nor perturb has files, so no member would differ"
    );
    writeln!(ensemble, "amplitude = {amplitude:e}")?;
    writeln!(ensemble, "namelist = {{ script = {{ {} }} }}", keys.join(", "))?;
    Ok(format!(
        "[model]\n\
         # Like probtest, this starts the script under a name of the run's own. Then it fetches the output.\n\
         command = {}\ninputs = [{}]\n\n[ensemble]\n{ensemble}",
        Value::from(lines.join("\n") + "\n"),
        inputs.join(", ")
    ))
}

fn outputs(stats: &Settings) -> Result<String> {
    let (specifications, ids) = (Specifications::of(stats)?, stats.file_ids()?);
    ensure!(!ids.is_empty(), "its file_id is empty; give init a --file-id");
    let mut text = String::new();
    for (position, (kind, pattern)) in ids.iter().enumerate() {
        let pattern = format!("output/{pattern}");
        let output = match specifications.get(kind)? {
            Specification::Fields(fields) => fields.output(&pattern),
            Specification::Columns(_) => Output { files: vec![pattern], ..Output::default() },
        };
        let name = Value::from(format!("{kind}_{}", position + 1));
        write!(text, "\n[output.{name}]\n{}", toml::to_string(&output)?)?;
    }
    Ok(text)
}
