//! The scheduled service.
