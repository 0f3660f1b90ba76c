//! What the cells of a failure show, and what usually causes that, in words.

use super::text::{counted, hanging, number, some_of};
use super::verdict::{self, headline, lines, mismatches};
use crate::check::Verdict;
use crate::explain::{Among, Confinement, Examined, Explanation, Pattern, Seams, Side, Start};

const MOST_MISMATCHES: usize = 3;

/// For `probe explain`. Without an explanation, it is the verdict and the `reason` for that.
pub fn render(
    verdict: &Verdict,
    explanation: Option<&Explanation>,
    reason: Option<&str>,
) -> String {
    let Some(explanation) = explanation else {
        return verdict::render(verdict) + &lines(reason.map(|own| ("no cells", own.to_owned())));
    };
    let differs = mismatches(verdict).into_iter().take(MOST_MISMATCHES).map(|own| ("differs", own));
    let notes = verdict.notes.iter().map(|note| ("note", note.clone()));
    hanging("FAIL  ", &format!("{}: {}", verdict.candidate, headline(verdict)))
        + "\n"
        + &lines(facts(explanation).into_iter().chain(differs).chain(notes))
}

/// The first finding, to follow a check's report.
pub fn brief(explanation: &Explanation) -> String {
    let Examined { first, patterns } = &explanation.lead;
    let seen = format!("{} at step {} {}", first.variable, first.step, seen(&patterns[0], first));
    "\n".to_owned() + &lines([("pattern", seen), ("cause", cause(&patterns[0], first))])
}

/// The same as one line.
pub fn finding(explanation: &Explanation) -> String {
    let Examined { first, patterns } = &explanation.lead;
    let (seen, cause) = (seen(&patterns[0], first), cause(&patterns[0], first));
    format!("{} at step {} {seen}; the cause is {cause}", first.variable, first.step)
}

/// All that was found, each with a word for its kind.
pub fn facts(explanation: &Explanation) -> Vec<(&'static str, String)> {
    let Examined { first, patterns } = &explanation.lead;
    let mut facts = vec![("first", start(first))];
    facts.extend((first.differing > 0).then(|| ("furthest", furthest(first))));
    for pattern in patterns {
        facts.push(("pattern", format!("{} {}", first.variable, seen(pattern, first))));
        facts.push(("cause", cause(pattern, first)));
    }
    for Examined { first, patterns } in &explanation.others {
        facts.push(("also", format!("{} {}", first.variable, seen(&patterns[0], first))));
    }
    if let Some(earlier) = &explanation.earlier {
        facts.push(("note", format!("{earlier} fails earlier, but has no cells to look at")));
    }
    if !explanation.exact_reference {
        let note = "the run used as the reference passes the baseline, but is not bit-identical to the \
             original reference";
        facts.push(("note", note.to_owned()));
    }
    facts
}

fn start(Start { stream, variable, step, cells, differing, invalid, .. }: &Start) -> String {
    let invalid = match invalid {
        0 => String::new(),
        _ => format!(", of which {invalid} missing, NaN or infinite in only one run"),
    };
    let cells = counted(*cells, "cell");
    format!(
        "{variable} in {stream}, at step {step}: {differing} of {cells} beyond rounding{invalid}"
    )
}

fn furthest(Start { furthest: cell, units, .. }: &Start) -> String {
    let index = Vec::from_iter(cell.index.iter().map(|(name, index)| format!("{name}={index}")));
    let place = if index.is_empty() { String::new() } else { format!(" at {}", index.join(", ")) };
    let values = [cell.candidate, cell.reference];
    // The digits that a float32 gains when it is widened mean nothing.
    let is_single = values.iter().all(|&own| own.is_nan() || f64::from(own as f32) == own);
    let [theirs, ours] =
        values.map(|own| if is_single { format!("{:?}", own as f32) } else { format!("{own:?}") });
    let (found, off) = (format!("{theirs} instead of {ours}{place}"), values[0] - values[1]);
    if !off.is_finite() {
        return found;
    }
    let off = with_units(number(off), units);
    format!("{found}: off by {off}, where rounding explains {}", number(cell.limit))
}

fn with_units(value: String, units: &str) -> String {
    if matches!(units, "" | "1") { value } else { format!("{value} {units}") }
}

/// Reads on from the variable's name.
fn seen(pattern: &Pattern, start: &Start) -> String {
    let (claim, evidence) = match pattern {
        Pattern::Edge { sides, seams, evidence } => {
            (format!("differs {}", edge(sides, seams)), confined(evidence, start))
        }
        Pattern::Stride { dimensions, period, first, width, evidence } => {
            let (along, cells) = (dimensions.join(" × "), counted(*width, "cell"));
            let claim = format!(
                "differs in {cells} of every {period} along {along}, from index {first} on"
            );
            (claim, confined(evidence, start))
        }
        Pattern::FewCells { cells, among, .. } => {
            let how = if *among == Among::Core { "most in" } else { "in" };
            (format!("differs {how} {}", counted(*cells, "isolated cell")), differing(start))
        }
        Pattern::Level { dimension, level, of_levels, evidence } => {
            let which = match level {
                0 => "the first",
                _ if level + 1 == *of_levels => "the last",
                _ => "one",
            };
            let on = dimension.as_ref().map_or("on level".to_owned(), |own| format!("at {own} ="));
            (format!("differs {on} {level}, {which} of {of_levels}"), confined(evidence, start))
        }
        Pattern::Mask { variable, value, equal, evidence } => {
            let value = value.map_or("missing".to_owned(), |value| {
                format!("{value:?}").trim_end_matches(".0").to_owned()
            });
            let is = if *equal { "is" } else { "is not" };
            let evidence = format!(
                "{}, and make up {} of its cells",
                confined(evidence, start),
                percent(evidence.filled)
            );
            (format!("differs where the reference's {variable} {is} {value}"), evidence)
        }
        Pattern::Shift { dimension: Some(along), by, misfit } => {
            let cells = counted(by.unsigned_abs(), "cell");
            let way = if *by > 0 { "higher" } else { "lower" };
            (
                format!("is shifted by {cells} towards {way} indices of {along}"),
                fits(*misfit, start),
            )
        }
        Pattern::Shift { dimension: None, by, misfit } => {
            let step = if *by > 0 { "previous" } else { "next" };
            (format!("has the values of the reference's {step} step"), fits(*misfit, start))
        }
        Pattern::Flip { dimension, misfit } => {
            (format!("is reversed along {dimension}"), fits(*misfit, start))
        }
        Pattern::Constant { value } => {
            (format!("is {value:?} in at least 90% of the cells that differ"), differing(start))
        }
        Pattern::Scale { change, misfit, .. } => {
            (format!("is the reference times {}", factor(*change)), fits(*misfit, start))
        }
        Pattern::Tendency { change, misfit, .. } => {
            let claim = format!(
                "has changed {} times as much as the reference since the previous step",
                factor(*change)
            );
            (claim, fits(*misfit, start))
        }
        Pattern::Offset { offset, misfit } => {
            let offset = with_units(format!("{offset:.3e}"), &start.units);
            (format!("is off by a constant {offset}"), fits(*misfit, start))
        }
        Pattern::SinglePrecision { size, rounded } => {
            let claim = match rounded {
                true => "holds float32 numbers, and the reference does not",
                false => "has an error of float32's size",
            };
            let size = format!("by up to {} of the field's magnitude", number(*size));
            (claim.to_owned(), format!("{}, {size}", differing(start)))
        }
        Pattern::Everywhere => ("differs widely, in no known pattern".to_owned(), differing(start)),
        Pattern::None if start.cells == 1 => return "is a single number".to_owned(),
        Pattern::None => ("differs in no known pattern".to_owned(), differing(start)),
    };
    format!("{claim} ({evidence})")
}

fn cause(pattern: &Pattern, start: &Start) -> String {
    let usual = match pattern {
        Pattern::FewCells { .. } | Pattern::Everywhere | Pattern::None
            if 2 * start.invalid > start.differing =>
        {
            "an invalid operation, or a value that is never set"
        }
        Pattern::Level { dimension: Some(_), .. } => "a loop bound or an index of that dimension",
        Pattern::Constant { .. } => "a field that is not computed, or not copied from the device",
        Pattern::Scale { digit: 1, .. } => "a wrong constant, unit or sign",
        Pattern::Edge { sides, .. } if sides.is_empty() => {
            "a halo exchange or a loop bound at the edges of subdomains"
        }
        Pattern::Edge { .. } => "a halo that is not updated, a boundary condition or a loop bound",
        Pattern::Stride { .. } => "a loop over blocks, vectors or subdomains of that length",
        Pattern::FewCells { .. } => "a threshold that rounding flipped, or a race",
        Pattern::Level { level, of_levels, .. } if *level == 0 || level + 1 == *of_levels => {
            "a vertical loop's bound, or a process at the top or the surface"
        }
        Pattern::Level { .. } => "a wrong level index, or a process that acts on that level",
        Pattern::Mask { .. } => "code that runs only in such cells, like a land or a cloud scheme",
        Pattern::Shift { dimension: Some(_), .. } => "an index that is off, or a wrong staggering",
        Pattern::Shift { .. } => "a wrong time level, a stale copy, or an update that is left out",
        Pattern::Flip { .. } => "a loop or an output that runs the other way",
        Pattern::Tendency { digit, .. } => {
            return format!(
                "usually a rate that is wrong in about digit {digit}, a wrong time step or an old time level"
            );
        }
        Pattern::Scale { change, digit, .. } => {
            let is_literal = (1e-9..f32::EPSILON.into()).contains(&change.abs());
            let literal = if is_literal { ", as a single-precision literal is" } else { "" };
            return format!("usually a constant that is wrong in about digit {digit}{literal}");
        }
        Pattern::Offset { .. } => "a wrong constant that is added, such as a reference value",
        Pattern::SinglePrecision { rounded: true, .. } => {
            "a variable or a file in single precision"
        }
        Pattern::SinglePrecision { .. } => {
            "a single-precision literal, intrinsic or temporary; any other error of that size looks the same"
        }
        Pattern::None if start.cells == 1 => {
            return "not clear; the field behind this number may show more".to_owned();
        }
        Pattern::Everywhere | Pattern::None => {
            return "not clear from the cells; output from an earlier step may show more"
                .to_owned();
        }
    };
    format!("usually {usual}")
}

fn edge(sides: &[Side], seams: &[Seams]) -> String {
    match (sides, seams) {
        ([], []) => "along thin lines across the map".to_owned(),
        ([], _) => {
            format!("along the lines {}", Vec::from_iter(seams.iter().map(seam)).join(" and "))
        }
        _ => {
            let by_dimension = sides.chunk_by(|a, b| a.dimension == b.dimension).map(ends);
            format!("at the edge, in {}", Vec::from_iter(by_dimension).join(", and in "))
        }
    }
}

fn seam(Seams { dimension, indices }: &Seams) -> String {
    format!("{dimension} = {}", some_of(indices, 8))
}

/// One or both sides of one dimension.
fn ends(sides: &[Side]) -> String {
    let Side { dimension, width, .. } = &sides[0];
    let words = if width.is_some() { ["first", "last"] } else { ["lowest", "highest"] };
    let which = Vec::from_iter(sides.iter().map(|own| words[usize::from(own.last)])).join(" and ");
    match width {
        Some(1) => format!("the {which} cell of {dimension}"),
        Some(width) => format!("the {which} {width} cells of {dimension}"),
        None => format!("the cells of {which} {dimension}"),
    }
}

fn differing(start: &Start) -> String {
    format!("{} of {} beyond rounding", start.differing, counted(start.cells, "cell"))
}

fn confined(Confinement { among, inside, area, .. }: &Confinement, start: &Start) -> String {
    let cells = match among {
        Among::Differing => format!("{} cells that differ", start.differing),
        Among::Core => format!("{} cells that differ most", start.core),
    };
    format!("{} of the {cells} lie in that {} of the field", percent(*inside), percent(*area))
}

fn fits(misfit: f64, start: &Start) -> String {
    let explained = match (1e3 * (1.0 - misfit)).floor() / 10.0 {
        100.0.. => "all".to_owned(),
        percent => format!("at least {percent}%"),
    };
    format!(
        "in 90% of the {} cells that differ, that explains {explained} of the difference",
        start.differing
    )
}

fn percent(share: f64) -> String {
    if share < 0.001 { "0.1% or less".to_owned() } else { format!("{}%", number(100.0 * share)) }
}

/// With the digits that matter: "1.50000" or "1 + 3.000e-6".
fn factor(change: f64) -> String {
    match change.abs() {
        0.01.. if (1.0 + change).abs() < 0.01 => format!("{:.3e}", 1.0 + change),
        0.01.. => format!("{:.5}", 1.0 + change),
        size => format!("1 {} {size:.3e}", if change < 0.0 { '−' } else { '+' }),
    }
}
