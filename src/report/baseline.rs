//! What a baseline can promise, and a selection of members, for the terminal.

use super::sensitivity::{Sharpness, coverage};
use super::text::{counted, distinct_names, line, number, some_of};
use crate::tolerance::{Assessment, FalseAlarms, Reliability, Selection, Weakness, members_for};

/// How many members the others fail at `factor`, and what that means for a sound build.
pub fn false_alarms(reliability: &Reliability, factor: f64) -> String {
    let FalseAlarms { failed, tried, .. } = reliability.false_alarms;
    let is_quiet = |weak: &Weakness| matches!(weak, Weakness::FineNoise | Weakness::CoarseOutput);
    let meaning = match reliability.weaknesses.iter().any(is_quiet) {
        true => "a sound build may differ more than these members, and so fail more often",
        false => "a sound build fails less often if its rounding errors are smaller than the noise",
    };
    format!("{failed} of {tried} members fail against the others at factor {factor}; {meaning}")
}

/// What leaving members out proves. It holds for further members, and not for builds.
fn bound(FalseAlarms { upper_bound, .. }: &FalseAlarms) -> String {
    let percent = (upper_bound * 100.0).ceil();
    format!("under {percent:.0}% of further members would fail (95% confidence)")
}

pub fn weakness(weakness: &Weakness) -> String {
    match weakness {
        Weakness::NotReproducible { variables } => format!(
            "the model is not reproducible: two runs of the reference differ in {}, so the second counts as a member",
            some_of(variables, 4)
        ),
        Weakness::CoarseOutput => {
            "no member differs from the reference, so only the floors apply. If the model computes in single \
             precision, it rounded the noise away: use an amplitude of 1e-6. Otherwise the output is stored too \
             coarsely to show the noise, and finer output gives a sharper check"
                .to_owned()
        }
        Weakness::FineNoise => {
            "the noise is about one float32 step, so sound builds of a single-precision model may fail; run the \
             members with an amplitude of 1e-6"
                .to_owned()
        }
        Weakness::RepeatedMembers { members } => {
            format!(
                "{}: the same as the reference or another member; check that each member gets \
                 its own seed",
                some_of(members, 4)
            )
        }
        Weakness::MovingMask { variables } => format!(
            "{}: the missing cells differ between members, so the check is less sharp",
            some_of(variables, 4)
        ),
        Weakness::ReferenceApart { variables } => format!(
            "{}: all members differ from the reference in the same way; check that the reference \
             had the same inputs and settings",
            some_of(variables, 4)
        ),
        Weakness::LikelyMarker { variable, value } => format!(
            "{variable}: {value:e} looks like a marker for missing cells; if it is one, declare it for a sharper check"
        ),
        Weakness::NonFinite { variables } => format!(
            "{}: the reference has NaN or infinite cells; only their places are compared",
            some_of(variables, 4)
        ),
    }
}

pub fn assessment(assessment: &Assessment) -> String {
    let Assessment { provenance, reliability, variables, unreached, finer_than_noise, inventory } =
        assessment;
    let members = counted(provenance.members.len(), "member");
    let (amplitude, fields) = (provenance.amplitude, counted(variables.len(), "field"));
    let mut out =
        line("derived", &format!("from {members} at amplitude {amplitude:e}, for {fields}"));
    out += &line("fields", &coverage(variables.iter().map(|variable| &variable.sensitivity)));
    out += &line("false alarms", &false_alarms(reliability, provenance.factor));
    if !reliability.apart.is_empty() {
        let apart = some_of(&reliability.apart, 4);
        let why = "which would fail against the other members";
        out += &line("", &format!("the limits depend strongly on {apart}, {why}"));
    }
    let goal = [0.05, 0.01].into_iter().find(|&goal| reliability.false_alarms.upper_bound > goal);
    let further = goal.map_or_else(String::new, |goal| {
        format!("; to get under {}%, use {} members", goal * 100.0, members_for(goal))
    });
    out += &line("", &(bound(&reliability.false_alarms) + &further));
    out += &line("least factor", &match reliability.smallest_factor {
        Some(factor) => format!("{} lets each member pass against the others", number(factor)),
        None => "no factor lets each member pass against the others, since only one member changes a \
             mask or integers; add members".to_owned(),
    });
    let names =
        distinct_names(variables.iter().map(|variable| (&*variable.stream, &*variable.variable)));
    let named = || names.iter().zip(variables);
    let sharpness = Sharpness::of(named().map(|(name, variable)| (name, &variable.sensitivity)));
    out.extend(sharpness.sentence().map(|text| line("reveals", &text)));
    let blind: Vec<_> = named()
        .filter_map(|(name, v)| {
            Some(format!("{name} from step {} of {}", v.sensitivity.blind_from?, v.steps))
        })
        .collect();
    out += &line(
        "blind",
        &if blind.is_empty() { "at no step".to_owned() } else { some_of(&blind, 6) },
    );
    if !unreached.is_empty() {
        let advice = "if they are prognostic fields, perturb them too";
        out += &line("no noise", &format!("in {}; {advice}", some_of(unreached, 8)));
    }
    if !finer_than_noise.is_empty() {
        let advice = "but the noise is of float32's size. Unless you judge float32 builds, perturb a \
                      float64 input by 1e-14: far smaller bugs then fail";
        let fields = some_of(finer_than_noise, 4);
        out += &line(
            "coarse noise",
            &format!("the output has float64's digits in {fields}, {advice}"),
        );
    }
    out.extend(super::inventory::lines(inventory).iter().map(|(kind, text)| line(kind, text)));
    reliability.weaknesses.iter().fold(out, |out, weak| out + &line("weak", &weakness(weak)))
}

pub fn selection(selection: &Selection) -> String {
    let names: Vec<_> = selection.members.iter().map(|member| member.name.as_str()).collect();
    let Selection { pool, factor, false_alarms: alarms, .. } = selection;
    let (least, FalseAlarms { failed, tried, .. }) = (number(selection.smallest_factor), alarms);
    let alarms =
        format!("{failed} of {tried} fail when left out of the choice, so {}", bound(alarms));
    line("chosen", &format!("{} of {pool}: {}", names.len(), names.join(", ")))
        + &line("factor", &format!("{factor}; the rest of the pool needs {least}"))
        + &line("false alarms", &alarms)
}
