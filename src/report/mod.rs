//! Renderings of results. Each writer formats plain data and decides nothing.

pub mod baseline;
pub mod changes;
pub mod diff;
pub mod ect;
pub mod explain;
pub mod failure;
pub mod history;
pub mod html;
pub mod identity;
pub mod inventory;
pub mod reading;
pub mod search;
pub mod sensitivity;
mod status;
pub mod suite;
pub mod text;
pub mod timers;
pub mod verdict;
