//! What can be checked of an experiment without its inputs or its environment.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context, Result, anyhow, bail, ensure};
use regex::Regex;

use super::suggestion::suggestion;
use super::template::{BUILT_IN, is_name, placeholders};
use super::{
    Commands, Comparison, Experiment, Input, LEAST_SINGLE_NOISE, MOST_MEMBERS, Mode, Noise,
    Resources, Settings, TimerSettings, Value, modes,
};
use crate::formats::run::Patterns;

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

/// Gives the file and the line of a key.
type Place<'a> = &'a dyn Fn(&[&str]) -> String;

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
        checker.demand(
            !reason.trim().is_empty(),
            &key,
            "give the reason, which reports will show",
        )?;
    }
    checker.at(&["slurm"], resources(&definition.slurm.resources()))?;
    checker.ensemble()?;
    definition.timers.iter().try_for_each(|timers| checker.timers(timers))?;
    checker.settings(&["model"], &definition.model)?;
    checker.demand(
        definition.model.skip.is_none(),
        &["model", "skip"],
        "only builds and modes can be skipped",
    )?;
    checker.baseline()?;
    if let Some(name) = &experiment.platform {
        checker.settings(&["platforms", name], &definition.platform)?;
    }
    for (name, build) in &definition.builds {
        checker.demand(
            name != "reference",
            &["builds", name],
            "that is [model]'s name; choose another",
        )?;
        checker.settings(&["builds", name], build)?;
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

type Tables = std::collections::BTreeMap<String, Settings>;

/// The names of all placeholders in a table.
fn used_in(settings: &Settings) -> Vec<&str> {
    let files = settings.namelist.values().chain(settings.namelist_add.values());
    let tables = files.chain([&settings.vars, &settings.env]);
    let mut values: Vec<_> = tables.flat_map(|table| table.values()).collect();
    let mut texts: Vec<_> =
        settings.command.iter().flat_map(Commands::all).chain(&settings.depends).collect();
    for input in &settings.inputs {
        match input {
            Input::Path(path) => texts.push(path),
            Input::Renamed { from, to } => texts.extend([from, to]),
        }
    }
    while let Some(value) = values.pop() {
        match value {
            Value::Text(text) => texts.push(text),
            Value::List(items) => values.extend(items),
            Value::Group(keys) => values.extend(keys.values()),
            _ => {}
        }
    }
    let refined = settings.refine.iter().flat_map(used_in);
    texts.into_iter().flat_map(|text| placeholders(text)).chain(refined).collect()
}

/// The names of the variables that a table sets.
fn set_in(settings: &Settings) -> impl Iterator<Item = &String> {
    settings.vars.keys().chain(settings.refine.iter().flat_map(|finer| finer.vars.keys()))
}

/// What is left of `model` under `platform`.
fn not_replaced(model: &Settings, platform: &Settings) -> Settings {
    let mut left = model.clone();
    let mut scripts = platform.command.iter().flat_map(Commands::all);
    if platform.command.is_some() && !scripts.any(|script| script.contains("{command}")) {
        left.command = None;
    }
    left.vars.retain(|name, _| !platform.vars.contains_key(name));
    left.env.retain(|name, _| !platform.env.contains_key(name));
    for (file, keys) in left.namelist.iter_mut().chain(&mut left.namelist_add) {
        for set in
            [&platform.namelist, &platform.namelist_add].iter().filter_map(|all| all.get(file))
        {
            keys.retain(|key, _| !set.keys().any(|other| other.eq_ignore_ascii_case(key)));
        }
    }
    left
}

struct Checker<'a> {
    experiment: &'a Experiment,
    place: Place<'a>,
}

impl Checker<'_> {
    /// Puts the file, line and key before an error.
    fn at<T>(&self, key: &[&str], result: Result<T>) -> Result<T> {
        result.with_context(|| format!("{}: {}", (self.place)(key), key.join(".")))
    }

    fn demand(&self, holds: bool, key: &[&str], otherwise: &str) -> Result<()> {
        self.at(key, if holds { Ok(()) } else { Err(anyhow!("{otherwise}")) })
    }

    fn declared(&self, build: &str) -> Result<()> {
        let builds = &self.experiment.definition.builds;
        let advice = || suggestion(build, builds.keys().map(String::as_str));
        ensure!(builds.contains_key(build), "there is no [builds.{build}]; {}", advice());
        Ok(())
    }

    /// A variable that nothing reads would leave the run as `[model]`'s, which passes.
    fn variables_are_used<'s>(
        &self,
        kind: &str,
        tables: &Tables,
        combined: impl Iterator<Item = &'s Settings>,
    ) -> Result<()> {
        let definition = &self.experiment.definition;
        let ensemble = definition.ensemble.settings();
        let model = not_replaced(&definition.model, &definition.platform);
        let mut shared: BTreeSet<_> = combined.flat_map(used_in).collect();
        shared.extend([&model, &definition.platform, &ensemble].into_iter().flat_map(used_in));
        for (table, settings) in tables {
            let own = used_in(settings);
            let is_used = |name: &str| shared.contains(name) || own.contains(&name);
            if let Some(name) = set_in(settings).find(|name| !is_used(name)) {
                let used = shared.iter().chain(&own).copied();
                let used = used.filter(|name| !BUILT_IN.contains(name) && *name != "command");
                let advice = match used.collect::<BTreeSet<_>>() {
                    used if used.is_empty() => "put it in the command".to_owned(),
                    used => suggestion(name, used),
                };
                let fault = anyhow!("nothing uses {{{name}}}, so it changes nothing; {advice}");
                return self.at(&[kind, table, "vars", name], Err(fault));
            }
        }
        Ok(())
    }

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
        let range = format!("it has to be from 1 to {MOST_MEMBERS}");
        let mut numbers = ensemble.listed().iter().chain([&ensemble.members]);
        let members = numbers.all(|number| (1..=MOST_MEMBERS).contains(number));
        let distinct =
            ensemble.listed().iter().collect::<HashSet<_>>().len() == ensemble.listed().len();
        self.demand(distinct, &["ensemble", "members"], "a member is listed twice")?;
        self.demand(members, &["ensemble", "members"], &range)?;
        let in_ulps = ensemble.noise == Noise::Ulps;
        let fits = ensemble.amplitude.is_none_or(|a| a > 0.0 && (a < 1.0 || in_ulps));
        self.demand(
            fits,
            &["ensemble", "amplitude"],
            "it has to be a fraction above 0 and below 1",
        )?;
        self.demand(
            ensemble.single_amplitude.is_none_or(|a| (LEAST_SINGLE_NOISE..1.0).contains(&a)),
            &["ensemble", "single_amplitude"],
            "it has to be below 1 and at least 5e-7, so that the noise is larger than float32's rounding",
        )?;
        let has_fields = ensemble.noise == Noise::Uniform || !ensemble.fields.is_empty();
        self.demand(
            has_fields,
            &["ensemble", "noise"],
            "it applies to `fields`, which is not set; add `fields`, or remove this key",
        )?;
        for (file, variables) in &ensemble.fields {
            self.demand(!variables.is_empty(), &["ensemble", "fields", file], "name a variable")?;
        }
        for (n, build) in ensemble.builds.iter().enumerate() {
            self.at(&["ensemble", "builds"], self.declared(build))?;
            let once = !ensemble.builds[..n].contains(build);
            self.demand(once, &["ensemble", "builds"], &format!("{build} is named twice"))?;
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
        let is_empty = settings.command.as_ref().is_some_and(|list| list.all().is_empty());
        self.demand(!is_empty, &key(&["command"]), "the list is empty")?;
        for command in settings.command.iter().flat_map(Commands::all) {
            self.demand(!command.trim().is_empty(), &key(&["command"]), "it is empty")?;
            let advice = "it contains no-break spaces, which do not separate words in the shell; replace \
                 them with plain spaces";
            self.demand(!command.contains('\u{a0}'), &key(&["command"]), advice)?;
            self.at(&key(&["command"]), self.known(command, table.len() >= 2))?;
        }
        for name in settings.vars.keys() {
            let free = !BUILT_IN.contains(&name.as_str()) && name != "command";
            self.demand(
                free,
                &[table, &["vars", name]].concat(),
                "probe sets this variable itself; choose another name",
            )?;
        }
        for (kind, values) in [("vars", &settings.vars), ("env", &settings.env)] {
            for (name, value) in values {
                let key = [table, &[kind, name]].concat();
                self.demand(
                    is_name(name),
                    &key,
                    "a name may contain only letters, digits and '_'",
                )?;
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
        let explained = settings.skip.as_ref().is_none_or(|reason| !reason.trim().is_empty());
        self.demand(explained, &key(&["skip"]), "give the reason, which reports will show")?;
        self.at(&key(&["slurm"]), resources(&settings.slurm))?;
        let may_declare = settings.precision.is_none() || table[0] == "builds";
        self.demand(
            may_declare,
            &key(&["precision"]),
            "this key belongs in a [builds.NAME] table",
        )?;
        for (name, given) in [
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
            self.demand(
                !given || matches!(table, ["modes", _]),
                &key(&[name]),
                "this key belongs in a [modes.NAME] table",
            )?;
        }
        Ok(())
    }

    fn mode(&self, name: &str, Mode { settings, comparison, name: own, .. }: &Mode) -> Result<()> {
        let key = |last| ["modes", name, last];
        let mut others = self.experiment.definition.modes.keys().filter(|other| *other != name);
        let single = others.all(|other| modes::canonical(other) != own);
        self.demand(single, &["modes", name], &format!("the mode {own} is declared twice"))?;
        if let Some(builds) = &settings.build {
            self.demand(!builds.all().is_empty(), &key("build"), "name a build, or use skip")?;
            for build in builds.all().iter().filter(|build| *build != "reference") {
                self.at(&key("build"), self.declared(build))?;
            }
        }
        if let Some(timer) = self.at(&key("timer"), expression(settings.timer.as_deref()))? {
            let advice = "put the number in brackets, as in 'total: +([0-9.]+)'";
            self.demand(timer.captures_len() > 1, &key("timer"), advice)?;
        }
        for (pattern, reason) in &settings.waive {
            let has_bits = !matches!(
                comparison,
                Comparison::Status | Comparison::Timing | Comparison::Tolerance
            );
            self.demand(
                has_bits,
                &key("waive"),
                "this mode compares no bits; use [[check.waive]]",
            )?;
            self.demand(!reason.trim().is_empty(), &key("waive"), "give each pattern a reason")?;
            self.at(&key("waive"), Patterns::names(&[pattern]))?;
        }
        let (timing, restart) =
            (*comparison == Comparison::Timing, *comparison == Comparison::AfterRestart);
        for (last, given) in
            [("timer", settings.timer.is_some()), ("seconds", settings.seconds.is_some())]
        {
            self.demand(!given || timing, &key(last), "it needs compare = \"timing\"")?;
        }
        let seconds = settings.seconds.is_none_or(|seconds| seconds.is_finite() && seconds >= 0.0);
        self.demand(seconds, &key("seconds"), "it has to be a finite number, 0 or more")?;
        let after = settings.after.is_none_or(|time| restart && time.is_finite());
        self.demand(
            after,
            &key("after"),
            "it has to be a finite time, and needs compare = \"after-restart\"",
        )
    }

    fn convergence(&self, name: &str, mode: &Mode) -> Result<()> {
        let (key, Settings { order, ratio, refine, .. }) =
            (|last| ["modes", name, last], &mode.settings);
        if mode.comparison != Comparison::Convergence {
            return self.demand(
                order.is_none() && ratio.is_none() && refine.is_empty(),
                &["modes", name],
                "order, ratio and refine need compare = \"convergence\"",
            );
        }
        if mode.settings.skip.is_some() {
            return Ok(());
        }
        let is_above = |least: f64, value: f64| value > least && value.is_finite();
        let has_order = order.is_some_and(|order| is_above(0.0, order));
        self.demand(has_order, &key("order"), "give the expected order, as order = 2")?;
        let refines = ratio.is_none_or(|ratio| is_above(1.0, ratio));
        self.demand(refines, &key("ratio"), "it has to be above 1; for half the step, give 2")?;
        self.demand(
            refine.len() >= 2,
            &key("refine"),
            "give two or more finer runs, as refine = [{ vars.steps = 32 }, { vars.steps = 64 }]",
        )?;
        for finer in mode.refinements() {
            let is_free = !self.experiment.definition.modes.contains_key(&finer.name);
            let advice = "a convergence mode's run has that name; choose another";
            self.demand(is_free, &["modes", &finer.name], advice)?;
        }
        refine.iter().try_for_each(|finer| self.settings(&key("refine"), finer))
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
            self.demand(
                !reason.trim().is_empty(),
                &key,
                "give the reason, which reports will show",
            )?;
        }
        Ok(())
    }

    fn value(&self, value: &Value) -> Result<()> {
        match value {
            Value::Text(text) => self.known(text, false),
            Value::List(items) => items.iter().try_for_each(|item| self.value(item)),
            Value::Group(keys) => keys.values().try_for_each(|item| self.value(item)),
            _ => Ok(()),
        }
    }

    /// A mode may use a variable that only some builds set, so any table's variables will do here.
    fn known(&self, text: &str, may_wrap: bool) -> Result<()> {
        ensure!(!text.contains('\0'), "it holds a NUL character");
        let definition = &self.experiment.definition;
        let tables = || {
            definition
                .builds
                .values()
                .chain(definition.modes.values())
                .chain([&definition.model, &definition.platform])
        };
        for name in placeholders(text).filter(|name| !(may_wrap && *name == "command")) {
            if !BUILT_IN.contains(&name) && !tables().flat_map(set_in).any(|set| set == name) {
                let vars = tables().flat_map(set_in).map(String::as_str);
                let advice = suggestion(name, vars.chain(BUILT_IN));
                bail!(
                    "{{{name}}} is not defined in vars (to keep the braces as text, write \
                     {{{{{name}}}}}); {advice}"
                );
            }
        }
        Ok(())
    }
}

fn expression(text: Option<&str>) -> Result<Option<Regex>> {
    ensure!(text != Some(""), "an empty pattern matches every line");
    text.map(Regex::new).transpose().context("it is not a regular expression")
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
