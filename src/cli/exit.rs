//! Exit statuses. Scripts rely on them.

/// How a command ended. An `Err` from any command is [`Exit::CannotJudge`]. Later is worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    /// The candidate passed, or the command did its work.
    Passed = 0,
    /// The candidate differs, is incomplete, or crashed.
    Failed = 1,
    /// Bad usage, a corrupt or cut file, no baseline, an unusable ensemble.
    CannotJudge = 2,
}

impl Exit {
    pub fn passed_if(passed: bool) -> Self {
        if passed { Self::Passed } else { Self::Failed }
    }
}
