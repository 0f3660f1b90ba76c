//! The PNG files that scripts expect. `check` and `timers` each draw theirs on a `canvas`.

mod canvas;
pub mod check;
pub mod timers;
