//! `--rules`: values of a variable that may stand for each other, such as two reasons to reject.

use std::collections::HashMap;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::column::FofValue;
use crate::probtest::CommandSettings;

#[derive(Default)]
pub struct Rules(HashMap<String, Vec<Listed>>);

#[derive(Deserialize)]
#[serde(untagged)]
enum Listed {
    Number(f64),
    Text(String),
}

impl Rules {
    pub fn of(settings: &CommandSettings) -> Result<Self> {
        serde_json::from_str(&settings.text("rules")?).ok().map(Self).context(
            r#"--rules takes JSON with a list for each variable, such as '{"state": [1, 5]}'"#,
        )
    }

    pub fn mention(&self, variable: &str) -> bool {
        self.0.contains_key(variable)
    }

    pub fn allow(&self, variable: &str, values: [FofValue; 2]) -> bool {
        let Some(listed) = self.0.get(variable) else { return false };
        values.iter().all(|value| listed.iter().any(|own| own.is(*value)))
    }
}

impl Listed {
    fn is(&self, value: FofValue) -> bool {
        match self {
            Self::Number(number) => value == FofValue::Number(*number),
            Self::Text(text) => value == FofValue::Text(text.as_bytes()),
        }
    }
}
