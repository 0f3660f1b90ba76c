//! Snapshots of what probe says: one transcript for each test, in `tests/snapshots`.
//!
//! ```ignore
//! let _transcript = Transcript::start();
//! scratch.probe("check").exits(2).snapshot(); // all that it printed
//! scratch.probe("suite").exits(0).snapshot_lines("baseline"); // a part of a long report
//! ```
//!
//! A snapshot is accepted with one command, so it guards only the wording. Assert exit statuses,
//! facts and numbers directly.

use std::cell::RefCell;
use std::sync::LazyLock;

use regex::Regex;

use super::Ended;

/// The column at which probe wraps its reports.
const WIDTH: usize = 100;

thread_local! {
    /// Each test has its own thread.
    static ENTRIES: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

/// Collects a test's messages, and compares them with its snapshot when the test ends.
#[must_use]
pub struct Transcript(());

impl Transcript {
    pub fn start() -> Self {
        assert!(ENTRIES.replace(Some(Vec::new())).is_none(), "a test has one transcript");
        Self(())
    }

    /// Adds text that no command printed, such as a file that probe wrote.
    #[track_caller]
    pub fn add(title: &str, text: &str) {
        let entry = steady(&format!("{title}\n{text}"));
        let added = ENTRIES.with_borrow_mut(|entries| {
            entries.as_mut().map(|entries| entries.push(entry.trim_end().to_owned()))
        });
        added.expect("begin the test with `let _transcript = Transcript::start();`");
    }
}

impl Drop for Transcript {
    fn drop(&mut self) {
        // A test that failed must not update its snapshot.
        let Some(entries) = ENTRIES.take().filter(|_| !std::thread::panicking()) else { return };
        let folder =
            concat!(env!("CARGO_MANIFEST_DIR"), "/tests/snapshots/", env!("CARGO_CRATE_NAME"));
        let name = std::thread::current().name().unwrap().replace("::", "-");
        insta::with_settings!(
            { snapshot_path => folder, prepend_module_to_snapshot => false, omit_expression => true },
            { insta::assert_snapshot!(name, entries.join("\n\n")) }
        );
    }
}

impl Ended {
    /// Tells apart the cases of a loop that all run the same command.
    pub fn given(mut self, case: &str) -> Self {
        self.command = format!("# {}\n{}", case.trim_end().replace('\n', "\\n"), self.command);
        self
    }

    /// Adds the command, its exit status and all that it printed to the test's transcript.
    #[track_caller]
    pub fn snapshot(self) -> Self {
        self.snapshot_lines("")
    }

    /// Adds only the lines that match the regular expression. Choose a name or a label, which
    /// outlasts a rewording. A wrapped sentence counts as one line.
    #[track_caller]
    pub fn snapshot_lines(self, pattern: &str) -> Self {
        let wanted = Regex::new(pattern).unwrap();
        let mut lines = unwrapped(without_progress(&self.stdout));
        lines.extend(
            without_progress(&self.stderr).map(|line| format!("! {line}").trim_end().to_owned()),
        );
        lines.retain(|line| wanted.is_match(line));
        assert!(!lines.is_empty(), "no line matches '{pattern}' in {self:#?}");
        let title = format!("{}  (exit {})", self.command, self.status);
        Transcript::add(&title, &lines.join("\n"));
        self
    }
}

/// Which runs end first, and how many start before probe gives up, depends on the cores and the load.
fn without_progress(text: &str) -> impl Iterator<Item = &str> {
    static PROGRESS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^\[\d+/\d+\] |^also failed: ").unwrap());
    text.lines().filter(|line| !PROGRESS.is_match(line))
}

/// What differs between runs and machines, and what stands for it.
static UNSTEADY: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    [
        (regex::escape(super::PROBE).as_str(), "probe"),
        (&regex::escape(env!("CARGO_MANIFEST_DIR")), "[repository]"),
        (r"(/[^\s/'`]+)*/\.tmp[[:alnum:]]{6}", "[scratch]"),
        (&format!("probe {}", regex::escape(env!("CARGO_PKG_VERSION"))), "probe [version]"),
        (r"\b(in|took|median) \d+(\.\d)? (s|min|h)\b", "$1 [time]"),
        (r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d)?Z?", "[date]"),
        (r"[A-Z][a-z][\w /]+ \(os error \d+\)", "[system's words]"),
        // Only for brevity.
        (r"(--members m\d+)( m\d+){2,} (m\d+)", "$1 … $3"),
    ]
    .map(|(pattern, stand_in)| (Regex::new(pattern).unwrap(), stand_in))
    .into()
});

fn steady(text: &str) -> String {
    UNSTEADY.iter().fold(text.to_owned(), |text, (pattern, stand_in)| {
        pattern.replace_all(&text, *stand_in).into_owned()
    })
}

/// Joins wrapped lines, because the length of a temporary path or of a time moves the breaks.
fn unwrapped<'a>(wrapped: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    let mut above = "";
    for line in wrapped {
        match lines.last_mut() {
            Some(last) if continues(above, line) => *last += &format!(" {}", line.trim_start()),
            _ => lines.push(line.to_owned()),
        }
        above = line;
    }
    lines
}

/// Whether `line` is prose whose first word had no room in the line above.
fn continues(above: &str, line: &str) -> bool {
    let words = line.trim_start();
    let Some(first) = words.split_whitespace().next() else { return false };
    let starts_anew = first == "|" || words.contains("  ") || words == line && first.ends_with(':');
    let room = WIDTH.checked_sub(above.chars().count());
    !starts_anew && room.is_some_and(|room| room <= first.chars().count())
}
