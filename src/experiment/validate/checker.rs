//! Faults that name their file, line and key.

use anyhow::{Context, Result, anyhow, ensure};
use regex::Regex;

use crate::experiment::Experiment;
use crate::experiment::suggestion::suggestion;

/// Gives the file and the line of a key.
pub(in crate::experiment) type Place<'a> = &'a dyn Fn(&[&str]) -> String;

pub(super) struct Checker<'a> {
    pub experiment: &'a Experiment,
    pub place: Place<'a>,
}

impl Checker<'_> {
    /// Puts the file, line and key before an error.
    pub fn at<T>(&self, key: &[&str], result: Result<T>) -> Result<T> {
        result.with_context(|| format!("{}: {}", (self.place)(key), key.join(".")))
    }

    pub fn demand(&self, holds: bool, key: &[&str], otherwise: &str) -> Result<()> {
        self.at(key, if holds { Ok(()) } else { Err(anyhow!("{otherwise}")) })
    }

    pub fn explained(&self, key: &[&str], reason: &str) -> Result<()> {
        self.demand(!reason.trim().is_empty(), key, "give the reason, which reports will show")
    }

    pub fn declared(&self, build: &str) -> Result<()> {
        let builds = &self.experiment.definition.builds;
        let advice = || suggestion(build, builds.keys().map(String::as_str));
        ensure!(builds.contains_key(build), "there is no [builds.{build}]; {}", advice());
        Ok(())
    }
}

pub(super) fn expression(text: Option<&str>) -> Result<Option<Regex>> {
    ensure!(text != Some(""), "an empty pattern matches every line");
    text.map(Regex::new).transpose().context("it is not a regular expression")
}
