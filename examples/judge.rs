// From folders of output to a verdict, with the library alone.
//
// cargo run --release --example judge -- CANDIDATE REFERENCE MEMBER...

use std::process::ExitCode;

use probe::{Ensemble, Error, Reading, Table, Verdict};

fn judge(candidate: &str, reference: &str, members: &[String]) -> Result<Verdict, Error> {
    let reference = Table::read(reference, &Reading::default())?;
    // It holds what was inferred, so that the other runs are read in the same way.
    let reading = reference.reading();
    let mut ensemble = Ensemble::new(reference, 1e-14);
    for member in members {
        ensemble = ensemble.member(member, Table::read(member, &reading)?);
    }
    ensemble.derive()?.judge(candidate, &Table::read(candidate, &reading)?)
}

fn main() -> ExitCode {
    let runs: Vec<_> = std::env::args().skip(1).collect();
    let [candidate, reference, members @ ..] = &runs[..] else {
        eprintln!("usage: judge CANDIDATE REFERENCE MEMBER...");
        return ExitCode::from(2);
    };
    let verdict = match judge(candidate, reference, members) {
        Ok(verdict) => verdict,
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::from(2);
        }
    };
    for failure in verdict.failures() {
        let (variable, ratio, step) = (failure.variable, failure.ratio, failure.step);
        println!("{variable} is {ratio:.1e} times over its limit at step {step}");
    }
    for mismatch in verdict.mismatches() {
        println!("{} {}", mismatch.variable, mismatch.detail);
    }
    println!("{}", if verdict.passed() { "passed" } else { "failed" });
    ExitCode::from(u8::from(!verdict.passed()))
}
