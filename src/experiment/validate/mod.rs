//! What can be checked of an experiment without its inputs or its environment.

mod checker;
mod modes;
mod variables;

use std::collections::HashSet;

use anyhow::{Result, anyhow, ensure};

use super::template::{BUILT_IN, is_name, placeholders};
use super::{
    Commands, Experiment, LEAST_SINGLE_NOISE, MOST_MEMBERS, Mode, Noise, Resources, Settings,
    TimerSettings, Value,
};
use crate::formats::run::Patterns;
use checker::{Checker, Place, expression};

/// sbatch options that probe sets itself, to find its jobs again.
const RESERVED_OPTIONS: [&str; 15] = [
    "--array",
    "-a",
    "--job-name",
    "-J",
    "--output",
    "-o",
    "--wrap",
    "--wait",
    "-W",
    "--chdir",
    "-D",
    "--dependency",
    "-d",
    "--clusters",
    "-M",
];

pub(super) fn validate(experiment: &Experiment, place: Place) -> Result<()> {
    let checker = Checker { experiment, place };
    let definition = &experiment.definition;
    let has_command = definition.model.command.is_some() || definition.platform.command.is_some();
    checker.demand(has_command, &["model"], "give the model's command, as command = \"...\"")?;
    checker.demand(definition.jobs != Some(0), &["jobs"], "it has to be 1 or more")?;
    checker.at(&["check"], definition.check.validate())?;
    for build in definition.check.builds() {
        checker.at(&["check"], checker.declared(build))?;
    }
    for (name, output) in &definition.output {
        checker.demand(!output.files.is_empty(), &["output", name], "give files = \"PATTERN\"")?;
        checker.at(&["output", name, "files"], Patterns::paths(&output.files))?;
        checker.at(&["output", name, "include"], Patterns::names(&output.include))?;
        checker.at(&["output", name, "exclude"], Patterns::names(&output.exclude))?;
    }
    for (pattern, reason) in &definition.ignore {
        let key = ["ignore", pattern];
        checker.demand(!pattern.trim().is_empty(), &key, "the pattern is empty")?;
        checker.at(&key, Patterns::paths(&[pattern]))?;
        checker.explained(&key, reason)?;
    }
    checker.at(&["slurm"], resources(&definition.slurm.resources()))?;
    checker.ensemble()?;
    definition.timers.iter().try_for_each(|timers| checker.timers(timers))?;
    checker.settings(&["model"], &definition.model)?;
    let runs = definition.model.skip.is_none();
    checker.demand(runs, &["model", "skip"], "only builds and modes can be skipped")?;
    checker.baseline()?;
    if let Some(name) = &experiment.platform {
        checker.settings(&["platforms", name], &definition.platform)?;
    }
    for (name, build) in &definition.builds {
        let key = ["builds", name];
        checker.demand(name != "reference", &key, "that is [model]'s name; choose another")?;
        checker.settings(&key, build)?;
    }
    for (name, settings) in &definition.modes {
        checker.settings(&["modes", name], settings)?;
        let mode = Mode::new(name, settings.clone());
        checker.mode(name, &mode)?;
        checker.convergence(name, &mode)?;
    }
    let platform =
        experiment.platform.iter().map(|name| (name.clone(), definition.platform.clone()));
    let describing = definition.baseline.describing();
    let variants = definition.builds.values().chain(definition.modes.values()).chain([&describing]);
    checker.variables_are_used("platforms", &platform.collect(), variants)?;
    checker.variables_are_used("builds", &definition.builds, definition.modes.values())?;
    checker.variables_are_used("modes", &definition.modes, definition.builds.values())
}

impl Checker<'_> {
    fn baseline(&self) -> Result<()> {
        let baseline = &self.experiment.definition.baseline;
        if let Some(from) = &baseline.from {
            // The file is at fault here, whichever platform was asked for.
            let known = self.experiment.ensure_platform(from).map_err(|error| anyhow!("{error}"));
            self.at(&["baseline", "from"], known)?;
        }
        if let Some(store) = &baseline.store {
            let is_full = ["/", "~/", "${"].iter().any(|start| store.starts_with(start));
            self.demand(
                is_full && placeholders(store).next().is_none(),
                &["baseline", "store"],
                "give a path that starts with /, ~/ or ${NAME}, and has no {placeholder}",
            )?;
        }
        let mut commands = baseline.describe.iter().flat_map(Commands::all);
        self.at(&["baseline", "describe"], commands.try_for_each(|text| self.known(text, false)))
    }

    fn ensemble(&self) -> Result<()> {
        let ensemble = &self.experiment.definition.ensemble;
        let key = |last| ["ensemble", last];
        let range = format!("it has to be from 1 to {MOST_MEMBERS}");
        let mut numbers = ensemble.listed().iter().chain([&ensemble.members]);
        let members = numbers.all(|number| (1..=MOST_MEMBERS).contains(number));
        let distinct =
            ensemble.listed().iter().collect::<HashSet<_>>().len() == ensemble.listed().len();
        self.demand(distinct, &key("members"), "a member is listed twice")?;
        self.demand(members, &key("members"), &range)?;
        let in_ulps = ensemble.noise == Noise::Ulps;
        let fits = ensemble.amplitude.is_none_or(|a| a > 0.0 && (a < 1.0 || in_ulps));
        self.demand(fits, &key("amplitude"), "it has to be a fraction above 0 and below 1")?;
        self.demand(
            ensemble.single_amplitude.is_none_or(|a| (LEAST_SINGLE_NOISE..1.0).contains(&a)),
            &key("single_amplitude"),
            "it has to be below 1 and at least 5e-7, so that the noise is larger than float32's rounding",
        )?;
        let has_fields = ensemble.noise == Noise::Uniform || !ensemble.fields.is_empty();
        self.demand(
            has_fields,
            &key("noise"),
            "it applies to `fields`, which is not set; add `fields`, or remove this key",
        )?;
        for (file, variables) in &ensemble.fields {
            self.demand(!variables.is_empty(), &["ensemble", "fields", file], "name a variable")?;
        }
        for (n, build) in ensemble.builds.iter().enumerate() {
            self.at(&key("builds"), self.declared(build))?;
            let once = !ensemble.builds[..n].contains(build);
            self.demand(once, &key("builds"), &format!("{build} is named twice"))?;
        }
        self.settings(&["ensemble"], &ensemble.settings())
    }

    fn settings(&self, table: &[&str], settings: &Settings) -> Result<()> {
        let key = |rest: &[&'static str]| [table, rest].concat();
        if let [_, name] = table {
            let plain =
                !name.is_empty() && !name.starts_with('.') && !name.contains(['/', ',', '\0']);
            self.demand(plain, table, "a name must not contain '/' or ',', or start with '.'")?;
        }
        let (command, lists) = (key(&["command"]), settings.command.iter().map(Commands::all));
        self.demand(!lists.clone().any(<[_]>::is_empty), &command, "the list is empty")?;
        for script in lists.flatten() {
            self.demand(!script.trim().is_empty(), &command, "it is empty")?;
            let advice = "it contains no-break spaces, which do not separate words in the shell; \
                          replace them with plain spaces";
            self.demand(!script.contains('\u{a0}'), &command, advice)?;
            self.at(&command, self.known(script, table.len() >= 2))?;
        }

        for (kind, values) in [("vars", &settings.vars), ("env", &settings.env)] {
            for (name, value) in values {
                let key = [table, &[kind, name]].concat();
                let is_free = kind == "env" || !(BUILT_IN.contains(&&**name) || name == "command");
                self.demand(is_free, &key, "probe sets this variable itself; choose another name")?;
                let advice = "a name may contain only letters, digits and '_'";
                self.demand(is_name(name), &key, advice)?;
                self.demand(!matches!(value, Value::Group(_)), &key, "it cannot be a table")?;
                self.at(&key, self.value(value))?;
            }
        }
        for (kind, files) in
            [("namelist", &settings.namelist), ("namelist_add", &settings.namelist_add)]
        {
            for (file, values) in files {
                for (name, value) in values {
                    self.at(&[table, &[kind, file, name]].concat(), self.value(value))?;
                }
            }
        }
        self.at(&key(&["writable"]), Patterns::paths(&settings.writable))?;
        self.at(&key(&["from_base"]), Patterns::paths(&settings.from_base))?;
        self.at(&key(&["failed"]), expression(settings.failed.as_deref()))?;
        self.at(&key(&["harmless"]), expression(settings.harmless.as_deref()))?;
        if let Some(finished) = &settings.finished {
            let key = key(&["finished"]);
            self.demand(*finished != Default::default(), &key, "give it a file, a line, or both")?;
            self.at(&key, Patterns::paths(finished.file.as_slice()))?;
            self.at(&key, expression(finished.line.as_deref()))?;
        }
        settings.skip.iter().try_for_each(|reason| self.explained(&key(&["skip"]), reason))?;
        self.at(&key(&["slurm"]), resources(&settings.slurm))?;
        for (name, given) in [
            ("precision", settings.precision.is_some()),
            ("compare", settings.compare.is_some()),
            ("build", settings.build.is_some()),
            ("from_base", !settings.from_base.is_empty()),
            ("after", settings.after.is_some()),
            ("shorter", settings.shorter),
            ("waive", !settings.waive.is_empty()),
            ("timer", settings.timer.is_some()),
            ("seconds", settings.seconds.is_some()),
            ("order", settings.order.is_some()),
            ("ratio", settings.ratio.is_some()),
            ("refine", !settings.refine.is_empty()),
        ] {
            let home = if name == "precision" { "builds" } else { "modes" };
            let advice = format!("this key belongs in a [{home}.NAME] table");
            self.demand(
                !given || matches!(table, [own, _] if *own == home),
                &key(&[name]),
                &advice,
            )?;
        }
        Ok(())
    }

    fn timers(&self, timers: &TimerSettings) -> Result<()> {
        let fits = timers.bound > 0.0 && timers.bound.is_finite();
        self.demand(
            fits,
            &["timers", "bound"],
            "it has to be a fraction above 0; for 20 %, give 0.2",
        )?;
        self.at(&["timers", "files"], Patterns::paths(&timers.files))?;
        for (name, pattern) in &timers.named {
            let key = ["timers", "named", name];
            self.demand(
                name != TimerSettings::RUN_TIME,
                &key,
                "probe measures this timer itself; choose another name",
            )?;
            let groups =
                self.at(&key, expression(Some(pattern)))?.map(|own| own.captures_len() - 1);
            self.demand(
                matches!(groups, Some(1 | 2)),
                &key,
                "put the seconds in brackets, as in 'total: +([0-9.]+)', or a name and the seconds; \
                 write any other brackets as (?:...)",
            )?;
        }
        for (pattern, reason) in &timers.waive {
            let key = ["timers", "waive", pattern];
            self.at(&key, Patterns::names(&[pattern]))?;
            self.explained(&key, reason)?;
        }
        Ok(())
    }
}

fn resources(resources: &Resources) -> Result<()> {
    let counts = [resources.nodes, resources.tasks, resources.cpus_per_task];
    ensure!(!counts.contains(&Some(0)), "nodes, tasks and cpus_per_task have to be 1 or more");
    for option in &resources.options {
        let flag = option.split('=').next().unwrap_or_default();
        ensure!(
            flag.starts_with('-') && !flag.contains(' '),
            "write each of the options as \"--name\" or \"--name=value\", not \"{option}\""
        );
        let reserved = |own: &&str| flag == *own || (own.len() == 2 && flag.starts_with(own));
        ensure!(
            !RESERVED_OPTIONS.iter().any(reserved),
            "probe cannot follow jobs with {flag}; take it out"
        );
    }
    Ok(())
}
