// From folders of output to a verdict, with the library alone.
//
// cargo run --release --example judge -- CANDIDATE REFERENCE MEMBER...

use std::path::Path;

use anyhow::{Result, bail};
use probe::experiment::acceptance::Acceptance;
use probe::formats::run::Reading;
use probe::tolerance::{Ensemble, Member, Provenance};
use probe::{check, stats};

fn main() -> Result<()> {
    let runs: Vec<_> = std::env::args().skip(1).collect();
    let [candidate, reference, members @ ..] = &runs[..] else {
        bail!("usage: judge CANDIDATE REFERENCE MEMBER...")
    };

    let reference = stats::reduce(Path::new(reference), &Reading::default())?;
    // It now holds what was inferred, so that the other runs are read in the same way.
    let reading = reference.reading.clone();
    let reduce = |run: &str| stats::reduce(Path::new(run), &reading);

    let provenance = Provenance::new(members.iter().map(Member::named).collect(), 1e-14);
    let baseline = Ensemble::measure(reference, provenance, |_, member| reduce(&member.name))?
        .derive()?
        .baseline;
    let verdict = check::judge(&baseline, candidate, &reduce(candidate)?, &Acceptance::default())?;

    for failure in verdict.failures() {
        println!(
            "{} is {:.1e} times over its limit at step {}",
            failure.variable, failure.worst.ratio, failure.worst.step
        );
    }
    for mismatch in &verdict.mismatches {
        println!("{} {}", mismatch.variable, mismatch.detail);
    }
    println!("{}", if verdict.passed { "passed" } else { "failed" });
    Ok(())
}
