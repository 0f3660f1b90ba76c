//! Timers in words.

use super::history::label;
use crate::outcome::timers::{Rise, Slowdown};

/// Three significant digits, and the unit.
pub fn seconds(value: f64) -> String {
    match value {
        ..0.9995 => format!("{value:.3} s"),
        ..9.995 => format!("{value:.2} s"),
        ..99.95 => format!("{value:.1} s"),
        _ => format!("{value:.0} s"),
    }
}

impl Slowdown {
    pub fn describe(&self, timer: &str) -> String {
        let rise = format!("from {} to {}", seconds(self.usual), seconds(self.now));
        let [good, bad] =
            [&self.last_good, &self.first_bad].map(|own| label(&own.time, &own.revision));
        match self.kind {
            Rise::Step => format!("{timer} stepped up {rise}; first slow {bad}, after {good}"),
            Rise::Creep => {
                format!("{timer} crept up {rise} since {good}; first over its limit {bad}")
            }
        }
    }
}
