//! The index page of a suite.
