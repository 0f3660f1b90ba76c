//! The `[ensemble]` table of a draft: the likeliest way to perturb the model, and the others as comments.

use indexmap::IndexMap;

use super::fields::FloatFields;
use super::setup::Setup;
use crate::formats::arrays::serialbox::Archive;
use crate::formats::run::{RawFiles, template};
use crate::perturb::Targets;
use crate::report::text::{hanging, plain, some_of};
use crate::stats::Table;

/// How many files are offered for the noise, beside those whose names mark them as the state.
const OFFERED: usize = 5;
const MOST_LEFT_OUT: usize = 40;
const WIDTH: usize = 100;
/// The namelist keys by which ICON and CAM perturb themselves, and their placeholders.
const SWITCHES: [(&str, &str); 3] =
    [("pinit_seed", "{seed}"), ("pinit_amplitude", "{amplitude}"), ("pertlim", "{pertlim}")];

const ADVICE: &str = "# EDIT: what gets the noise: every prognostic field that the model reads, but no grid or mask\n";
const NO_WAY: &str = "# EDIT: give noise to an input, or let the model perturb itself:\n\
    # fields = { \"init.nc\" = [\"T\"] }\n\
    # namelist = { \"model.nml\" = { seed = \"{seed}\", size = \"{amplitude}\" } }\n\
    # Or start the command with a script of yours that takes {seed} and {amplitude}.\n\
    # reference_seed = 1  # if the model refuses the seed 0, which runs without noise get\n";

pub(super) fn table(setup: &Setup, inputs: &[&str], raw: &RawFiles, output: &Table) -> String {
    let (states, others): (Vec<&str>, Vec<_>) = inputs.iter().partition(|name| is_state(name));
    // An archive takes its noise as a folder, and a table has room for one such key.
    let is_archive = |name: &&&str| Archive::at(&setup.folder.join(name)).is_some();
    let archive = states.iter().chain(&others).find(is_archive);
    let entry = |name: &&str| {
        let target = if archive == Some(name) { "." } else { name };
        let [path, whole] = [name, target].map(|name| setup.folder.join(name));
        Targets::find(&whole, raw.of(name), &[], &[]).ok()?;
        entry(target, &FloatFields::of(&path, raw.of(name), output))
    };
    // A restart often comes in several files, which need the noise together.
    let state: String = states.iter().filter_map(entry).collect();
    let mut ways = switches(setup);
    ways.extend((!state.is_empty()).then_some(state));
    // So do tiles and ranks, whose names differ only in their numbers.
    let alike = by_template(&others).into_iter();
    let entries = alike.map(|names| names.iter().filter_map(entry).collect::<String>());
    ways.extend(entries.filter(|way| !way.is_empty()).take(OFFERED));
    if ways.is_empty() {
        ways.extend(inputs.iter().filter_map(|name| text_entry(setup, name)).take(OFFERED));
    }
    let lines = match ways.split_first() {
        Some((first, others)) => format!("{ADVICE}{first}{}", commented(&others.concat())),
        None => NO_WAY.to_owned(),
    };
    format!("\n[ensemble]\nmembers = 10\n{lines}")
}

/// In the order of each kind's first name.
fn by_template<'a>(names: &[&'a str]) -> Vec<Vec<&'a str>> {
    let mut kinds = IndexMap::<_, Vec<_>>::new();
    names.iter().for_each(|&name| kinds.entry(template(name)).or_default().push(name));
    kinds.into_values().collect()
}

/// Text is the last choice, since its long lists are as often a grid or a forcing.
fn text_entry(setup: &Setup, name: &str) -> Option<String> {
    entry(name, &FloatFields::of_text(&setup.folder.join(name)))
}

fn switches(setup: &Setup) -> Vec<String> {
    let mut ways = Vec::new();
    for (name, namelist) in &setup.namelists {
        let has = |key: &str| namelist.get(key).is_ok_and(|value| value.is_some());
        let keys = SWITCHES.iter().filter(|(key, _)| has(key));
        let keys: Vec<_> = keys.map(|(key, value)| format!("{key} = \"{value}\"")).collect();
        if !keys.is_empty() {
            let name = toml::Value::from(name.as_str());
            ways.push(format!("namelist = {{ {name} = {{ {} }} }}\n", keys.join(", ")));
        }
    }
    ways
}

/// Whether a file is named like an initial state or a restart.
pub(super) fn is_state(name: &str) -> bool {
    name.to_lowercase().split(|c: char| !c.is_alphabetic()).any(|word| {
        word.starts_with("ini")
            || word == "res"
            || ["init", "restart", "rst", "input"].iter().any(|end| word.ends_with(end))
    })
}

/// The lines that give noise to one file, if it has a field for that.
fn entry(name: &str, FloatFields { proposed, left_out }: &FloatFields) -> Option<String> {
    let mut lines = vec![format!("fields.{} = [", toml::Value::from(name))];
    for variable in proposed {
        let item = format!("{}, ", toml::Value::from(variable.as_str()));
        match lines.last_mut().filter(|line| line.len() + item.len() <= WIDTH) {
            Some(line) => *line += &item,
            None => lines.push(format!("    {item}")),
        }
    }
    let lines: Vec<_> = lines.iter().map(|line| line.trim_end()).collect();
    let mut text = format!("{}]\n", lines.join("\n").strip_suffix(',')?);
    if !left_out.is_empty() {
        let names = plain(&some_of(left_out, MOST_LEFT_OUT));
        text += &commented(&hanging("", &format!("left out, as fixed, zero or a mask: {names}")));
    }
    Some(text)
}

fn commented(text: &str) -> String {
    text.lines().map(|line| format!("# {}\n", line.trim_start_matches("# "))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn states_are_known_by_a_word_of_their_name() {
        let states = ["cm1rst_000001.nc", "wrfinput_d01", "fv_core.res.tile1.nc", "x1.init.nc"];
        assert!(states.into_iter().all(is_state) && !is_state("salinity.nc"));
    }

    #[test]
    fn a_long_list_is_wrapped_and_stays_toml() {
        let proposed: Vec<_> = (0..60).map(|number| format!("tracer \"{number}\"")).collect();
        let fields = FloatFields { proposed: proposed.clone(), left_out: proposed };
        let text = entry("a.nc", &fields).unwrap();
        let parsed: toml::Table = text.parse().unwrap();
        assert_eq!(parsed["fields"]["a.nc"].as_array().unwrap().len(), 60);
        assert!(entry("a.nc", &FloatFields::default()).is_none());
    }
}
