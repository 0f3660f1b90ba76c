//! The keys that only a `[modes.NAME]` table has.

use anyhow::Result;

use super::checker::{Checker, expression};
use crate::experiment::{Comparison, Mode, Settings, modes};
use crate::formats::run::Patterns;

impl Checker<'_> {
    pub fn mode(&self, name: &str, mode: &Mode) -> Result<()> {
        let Mode { settings, comparison, name: own, .. } = mode;
        let key = |last| ["modes", name, last];
        let mut others = self.experiment.definition.modes.keys().filter(|other| *other != name);
        let single = others.all(|other| modes::canonical(other) != own);
        self.demand(single, &["modes", name], &format!("the mode {own} is declared twice"))?;
        if let Some(builds) = &settings.build {
            self.demand(!builds.all().is_empty(), &key("build"), "name a build, or use skip")?;
            for build in builds.all().iter().filter(|build| *build != "reference") {
                self.at(&key("build"), self.declared(build))?;
            }
        }
        if let Some(timer) = self.at(&key("timer"), expression(settings.timer.as_deref()))? {
            let advice = "put the number in brackets, as in 'total: +([0-9.]+)'";
            self.demand(timer.captures_len() > 1, &key("timer"), advice)?;
        }
        let has_bits =
            !matches!(comparison, Comparison::Status | Comparison::Timing | Comparison::Tolerance);
        for (pattern, reason) in &settings.waive {
            self.demand(
                has_bits,
                &key("waive"),
                "this mode compares no bits; use [[check.waive]]",
            )?;
            self.demand(!reason.trim().is_empty(), &key("waive"), "give each pattern a reason")?;
            self.at(&key("waive"), Patterns::names(&[pattern]))?;
        }
        let (timing, restart) =
            (*comparison == Comparison::Timing, *comparison == Comparison::AfterRestart);
        for (last, given) in
            [("timer", settings.timer.is_some()), ("seconds", settings.seconds.is_some())]
        {
            self.demand(!given || timing, &key(last), "it needs compare = \"timing\"")?;
        }
        let seconds = settings.seconds.is_none_or(|seconds| seconds.is_finite() && seconds >= 0.0);
        self.demand(seconds, &key("seconds"), "it has to be a finite number, 0 or more")?;
        let after = settings.after.is_none_or(|time| restart && time.is_finite());
        self.demand(
            after,
            &key("after"),
            "it has to be a finite time, and needs compare = \"after-restart\"",
        )
    }

    pub fn convergence(&self, name: &str, mode: &Mode) -> Result<()> {
        let (key, Settings { order, ratio, refine, .. }) =
            (|last| ["modes", name, last], &mode.settings);
        if mode.comparison != Comparison::Convergence {
            return self.demand(
                order.is_none() && ratio.is_none() && refine.is_empty(),
                &["modes", name],
                "order, ratio and refine need compare = \"convergence\"",
            );
        }
        if mode.settings.skip.is_some() {
            return Ok(());
        }
        let is_above = |least: f64, value: f64| value > least && value.is_finite();
        let has_order = order.is_some_and(|order| is_above(0.0, order));
        self.demand(has_order, &key("order"), "give the expected order, as order = 2")?;
        let refines = ratio.is_none_or(|ratio| is_above(1.0, ratio));
        self.demand(refines, &key("ratio"), "it has to be above 1; for half the step, give 2")?;
        self.demand(
            refine.len() >= 2,
            &key("refine"),
            "give two or more finer runs, as refine = [{ vars.steps = 32 }, { vars.steps = 64 }]",
        )?;
        for finer in mode.refinements() {
            let is_free = !self.experiment.definition.modes.contains_key(&finer.name);
            let advice = "a convergence mode's run has that name; choose another";
            self.demand(is_free, &["modes", &finer.name], advice)?;
        }
        refine.iter().try_for_each(|finer| self.settings(&key("refine"), finer))
    }
}
