//! What the workflows find, as plain data. `workflow` makes these types, and `report` shows them.

pub mod changes;
pub mod history;
pub mod identity;
pub mod search;
mod status;
pub mod suite;
pub mod timers;

pub use status::Status;
