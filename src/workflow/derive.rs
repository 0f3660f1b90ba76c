//! Deriving a baseline from an ensemble.
