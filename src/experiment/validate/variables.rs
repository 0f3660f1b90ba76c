//! Each placeholder has to be defined, and each variable has to be used.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail, ensure};

use super::checker::Checker;
use crate::experiment::suggestion::suggestion;
use crate::experiment::template::{BUILT_IN, placeholders};
use crate::experiment::{Commands, Input, Settings, Value};

type Tables = std::collections::BTreeMap<String, Settings>;

/// The names of all placeholders in a table.
fn used_in(settings: &Settings) -> Vec<&str> {
    let files = settings.namelist.values().chain(settings.namelist_add.values());
    let tables = files.chain([&settings.vars, &settings.env]);

    let mut texts: Vec<_> =
        settings.command.iter().flat_map(Commands::all).chain(&settings.depends).collect();
    for input in &settings.inputs {
        match input {
            Input::Path(path) => texts.push(path),
            Input::Renamed { from, to } => texts.extend([from, to]),
        }
    }
    texts.extend(tables.flat_map(|table| table.values()).flat_map(Value::texts));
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

impl Checker<'_> {
    /// A variable that nothing reads would leave the run as `[model]`'s, which passes.
    pub fn variables_are_used<'s>(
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

    pub fn value(&self, value: &Value) -> Result<()> {
        value.texts().into_iter().try_for_each(|text| self.known(text, false))
    }

    /// A mode may use a variable that only some builds set, so any table's variables will do here.
    pub fn known(&self, text: &str, may_wrap: bool) -> Result<()> {
        ensure!(!text.contains('\0'), "it holds a NUL character");
        let definition = &self.experiment.definition;
        let tables = definition.builds.values().chain(definition.modes.values());
        let vars = tables.chain([&definition.model, &definition.platform]).flat_map(set_in);
        let known = Vec::from_iter(vars.map(String::as_str).chain(BUILT_IN));
        for name in placeholders(text).filter(|name| !(may_wrap && *name == "command")) {
            if !known.contains(&name) {
                let advice = suggestion(name, known);
                bail!(
                    "{{{name}}} is not defined in vars (to keep the braces as text, write \
                     {{{{{name}}}}}); {advice}"
                );
            }
        }
        Ok(())
    }
}
