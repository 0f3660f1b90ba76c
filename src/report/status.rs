//! A status in words.

use crate::outcome::Status;

impl Status {
    /// As the terminal shows it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "FAILED",
            Self::Error => "ERROR",
            Self::Skipped => "skipped",
            Self::Pending => "pending",
        }
    }

    /// "3 passed, 1 failed".
    pub fn tally(all: impl Iterator<Item = Self>) -> String {
        let mut counts = [0; Self::ALL.len()];
        all.for_each(|status| counts[status as usize] += 1);
        let shown = counts
            .into_iter()
            .zip(Self::ALL)
            .filter(|&(count, status)| count > 0 || status == Self::Passed);
        let words =
            shown.map(|(count, status)| format!("{count} {}", status.word().to_lowercase()));
        Vec::from_iter(words).join(", ")
    }
}
