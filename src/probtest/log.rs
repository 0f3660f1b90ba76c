//! Where a command's messages go.

/// How urgent a line of the log is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Level {
    Debug,
    Info,
    #[value(alias = "warn")]
    Warning,
    Error,
    Critical,
}

/// Takes a command's messages.
pub trait Log {
    fn write(&mut self, level: Level, text: &str);

    /// A line that the model printed. It is shown, but kept out of the log file.
    fn pass_on(&mut self, line: &str);

    fn info(&mut self, text: &str) {
        self.write(Level::Info, text);
    }

    fn warn(&mut self, text: &str) {
        self.write(Level::Warning, &format!("WARNING: {text}"));
    }

    /// Scripts look for these lines, so no level hides them.
    fn result(&mut self, text: &str) {
        self.write(Level::Critical, &format!("RESULT: {text}"));
    }
}
