//! Judging a candidate against a baseline.
