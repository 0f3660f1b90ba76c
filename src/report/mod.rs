//! Renderings of results. Each writer formats plain data and decides nothing.

pub mod baseline;
pub mod diff;
pub mod ect;
pub mod html;
pub mod identity;
pub mod reading;
pub mod text;
pub mod verdict;
