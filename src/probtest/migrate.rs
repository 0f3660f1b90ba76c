//! A native experiment from probtest's configuration.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use toml::Value;

use super::configuration;
use super::members::{self, fill};
use super::run_ensemble::assignments;
use super::settings::{CommandSettings, Configuration};
use super::stats::{Specification, Specifications};
use crate::experiment::quote;
use crate::formats::run::Output;

/// Stands for the run's own name until the command is quoted.
const RUN: &str = "\u{1}";

/// The experiment's name, and the text of its file.
pub fn experiment(path: &Path) -> Result<(String, String)> {
    let configuration = configuration::read(path)?;
    translate(&configuration)
        .with_context(|| format!("cannot make an experiment of {}", path.display()))
}

fn translate(configuration: &Configuration) -> Result<(String, String)> {
    let [run, stats, perturb, check] = ["run-ensemble", "stats", "perturb", "check"]
        .map(|name| CommandSettings::of(name, configuration));
    let name = run.text("experiment-name")?;
    ensure!(!name.is_empty(), "its experiment_name is empty; set it");
    let factor = Value::from(check.number("factor", 0.0)?);
    let text = format!(
        "# A probe experiment, from probtest's configuration.\n\
         tags = [\"nightly\"]\n\n{}\n{}{}\n[check]\nfactor = {factor}\n\n\
         # A build to test: probe check --build candidate\n\
         # [builds.candidate]\n# vars = {{ build = \"${{CANDIDATE_BUILD}}\" }}\n",
        model(&name, &run, &stats, &perturb)?,
        ensemble(&run, &perturb)?,
        outputs(&stats)?
    );
    Ok((name, text))
}

/// Text of the configuration, safe from the experiment file's placeholders.
fn literal(text: &str) -> String {
    text.replace("${", "$${").replace('{', "{{").replace('}', "}}")
}

/// One word of the command, with the shell's `$id` for `{member_id}`.
fn word(template: &str) -> String {
    let quoted = |part: &str| if part.is_empty() { String::new() } else { literal(&quote(part)) };
    Vec::from_iter(fill(template, RUN).split(RUN).map(quoted)).join("\"$id\"")
}

/// The folder that holds both the scripts and the output. Another build has all of them elsewhere.
struct Build(PathBuf);

impl Build {
    fn spell(&self, path: &Path, spelling: fn(&str) -> String) -> String {
        match path.strip_prefix(&self.0) {
            Ok(rest) => format!("{{build}}/{}", spelling(&rest.to_string_lossy())),
            Err(_) => spelling(&path.to_string_lossy()),
        }
    }
}

fn full(settings: &CommandSettings, flag: &str) -> Result<PathBuf> {
    Ok(std::path::absolute(settings.path(flag)?)?)
}

/// An item of the experiment's `inputs`.
fn staged(from: String, to: &str) -> String {
    format!("{{ from = {}, to = {} }}", Value::from(from), Value::from(to))
}

/// What `perturb` gives a member, each with its name in the run folder.
fn perturbed_inputs(perturb: &CommandSettings) -> Result<Vec<(PathBuf, String)>> {
    let files = perturb.list("files").unwrap_or_default();
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let source = full(perturb, "model-input-dir")?;
    Ok(match perturb.switch("copy-all-files")? {
        true => vec![(source, "input".to_owned())],
        false => files.iter().map(|file| (source.join(file), format!("input/{file}"))).collect(),
    })
}

fn model(
    name: &str,
    run: &CommandSettings,
    stats: &CommandSettings,
    perturb: &CommandSettings,
) -> Result<String> {
    let (folder, output) = (full(run, "run-dir")?, full(stats, "perturbed-model-output-dir")?);
    members::distinct("perturbed-model-output-dir", output.to_string_lossy().into_owned())?;
    let shared = folder.iter().zip(&output).take_while(|(a, b)| a == b);
    let build = Build(shared.map(|(part, _)| part).collect());
    let script = build.spell(&folder.join(run.text("run-script-name")?), literal);
    let mut inputs = vec![staged(script, "script")];

    let home = folder.join(run.text("perturbed-run-dir")?);
    let own = build.spell(&home.join(run.text("perturbed-run-script-name")?), word);
    let home = build.spell(&home, word);
    let mut command = format!("id={{name}}_$$\nown={own}\nmkdir -p {home}\n");
    let perturbed = perturbed_inputs(perturb)?;
    if !perturbed.is_empty() {
        inputs.extend(
            perturbed.iter().map(|(from, to)| staged(literal(&from.to_string_lossy()), to)),
        );
        let target = build.spell(&full(perturb, "perturbed-model-input-dir")?, word);
        writeln!(command, "mkdir -p {target}\ncp -RL input/. {target}")?;
    }
    let submit =
        String::from_iter(run.text("submit-command")?.split_whitespace().map(|w| word(w) + " "));
    write!(
        command,
        "text=$(cat script) old={} new={}\n\
         printf '%s\\n' \"${{text//\"$old\"/\"$new\"}}\" > \"$own\"\n\
         chmod +x \"$own\"\n(cd {home} && {submit}\"$own\")\nrm \"$own\"\nmv {} output\n",
        word(name),
        word(&run.text("perturbed-experiment-name")?),
        build.spell(&output, word)
    )?;
    Ok(format!(
        "[model]\n# Starts the script under a name of the run's own, and then fetches its output.\n\
         command = {}\ninputs = [{}]\nvars = {{ build = {} }}\n",
        Value::from(command),
        inputs.join(", "),
        Value::from(literal(&build.0.to_string_lossy()))
    ))
}

fn ensemble(run: &CommandSettings, perturb: &CommandSettings) -> Result<String> {
    let amplitude = perturb.number("perturb-amplitude", 0.0).unwrap_or(1e-14);
    let (files, assignments) = (perturb.list("files").unwrap_or_default(), assignments(run)?);
    ensure!(
        !files.is_empty() || assignments.iter().any(|assignment| assignment.new.contains("{seed}")),
        "rhs_new holds no {{seed}} and perturb has no files, so no member would differ"
    );
    let count = members::ids(run)?.len().max(10);
    let mut text = format!("[ensemble]\nmembers = {count}\namplitude = {amplitude:e}\n");
    if !files.is_empty() {
        let variables = Value::from(perturb.list("variable-names")?);
        let field = |file| format!("{} = {variables}", Value::from(format!("input/{file}")));
        writeln!(text, "fields = {{ {} }}", Vec::from_iter(files.iter().map(field)).join(", "))?;
    }
    let keys = assignments.iter().map(|assignment| {
        let is_amplitude = assignment.new.trim().parse() == Ok(amplitude);
        let value = if is_amplitude { "{amplitude}" } else { &assignment.new };
        format!("{} = {}", Value::from(assignment.key.as_str()), Value::from(value))
    });
    writeln!(text, "namelist = {{ script = {{ {} }} }}", Vec::from_iter(keys).join(", "))?;
    Ok(text)
}

fn outputs(stats: &CommandSettings) -> Result<String> {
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
