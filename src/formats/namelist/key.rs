//! How users name an assignment: `key`, `group/key`, `key(2)` or `group(2)/key`.

use anyhow::{Context, Result};

use super::scan::{folded, key_len, name_len};

pub struct Key<'a> {
    pub group: Option<&'a str>,
    /// Which of the groups of that name, from 1. With none, all are meant.
    pub occurrence: Option<usize>,
    /// As the user spelled it.
    pub spelling: &'a str,
    /// As Fortran compares it.
    pub name: String,
}

impl<'a> Key<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        Self::split(text).with_context(|| {
            format!("'{text}' is not a namelist key; write key, key(2) or group/key")
        })
    }

    fn split(text: &'a str) -> Option<Self> {
        let (group, spelling) = text.split_once('/').map_or((None, text), |(g, k)| (Some(g), k));
        let spelling = spelling.trim();
        (key_len(spelling.as_bytes())? == spelling.len()).then_some(())?;
        let name = folded(spelling.as_bytes());
        let mut key = Self { group: None, occurrence: None, spelling, name };
        if let Some(group) = group.map(|group| group.trim().trim_start_matches('&')) {
            let (name, index) = group.split_at(name_len(group.as_bytes())?);
            key.group = Some(name);
            if !index.is_empty() {
                let index = index.strip_prefix('(')?.strip_suffix(')')?;
                key.occurrence = Some(index.trim().parse().ok()?);
            }
        }
        Some(key)
    }

    /// Whether this names elements of an array.
    pub fn is_indexed(&self) -> bool {
        self.name.contains('(')
    }
}
