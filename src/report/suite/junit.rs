//! A suite's result as JUnit XML: a test suite for each experiment, and a case for each item.

use std::time::Duration;

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::outcome::Status;
use crate::outcome::suite::{Item, Section, Suite};
use crate::report::text::plain;

/// Near the start of every report.
pub const MARK: &str = "<testsuites name=\"probe suite\"";

/// One line, without the characters that XML has no way to write.
fn clean(text: &str) -> String {
    plain(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn joined(lines: &[String]) -> String {
    lines.iter().map(|line| clean(line) + "\n").collect()
}

pub fn render(suite: &Suite) -> Result<String> {
    let mut report = Report::new("probe suite");
    report.set_time(Duration::from_secs_f64(suite.seconds));
    for section in &suite.experiments {
        let mut cases = TestSuite::new(clean(&section.name));
        cases.add_property(("revision".to_owned(), clean(&suite.revision)));
        cases.add_test_cases(section.items.iter().map(|item| case(section, item)));
        report.add_test_suite(cases);
    }
    Ok(report.to_string()?)
}

fn case(section: &Section, item: &Item) -> TestCase {
    let mut status = match item.status {
        Status::Passed => TestCaseStatus::success(),
        Status::Skipped => TestCaseStatus::skipped(),
        Status::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        // As a skip, a pending item would leave the report green.
        Status::Error | Status::Pending => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    let next = item.next.iter().map(|next| format!("next: {next}")).collect();
    let text = joined(
        &[vec![item.summary.clone()], item.log.clone(), item.lines(), section.notes.clone(), next]
            .concat(),
    );
    status.set_message(clean(&item.summary));
    if item.status == Status::Pending {
        status.set_type("pending");
    }
    // Viewers show either the description or the output.
    status.set_description(&text);
    let mut case = TestCase::new(clean(&item.name), status);
    case.set_classname(clean(&section.name)).set_system_out(text);
    case.time = item.seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    case
}
