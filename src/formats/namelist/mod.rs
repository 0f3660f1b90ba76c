//! Fortran namelists, edited in place.
//!
//! A [`Namelist`] is a file's bytes and an index of where its values lie. An edit replaces one
//! value and keeps every other byte. The file may be a plain namelist, a shell script with
//! namelists in here-documents, or assignments without groups, like CAM's `user_nl_cam` and
//! MOM6's `MOM_input`.
//!
//! ```
//! # use probe::internal::Namelist;
//! let mut namelist = Namelist::parse("&run\n  DT = 60.0, ! seconds\n/\n")?;
//! namelist.set("run/dt", "30.0")?;
//! assert_eq!(namelist.text(), "&run\n  DT = 30.0, ! seconds\n/\n");
//! # anyhow::Ok(())
//! ```

mod edit;
mod entry;
mod key;
mod mom6;
mod scan;
mod script;
mod target;

use std::collections::HashSet;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use entry::Assignment;
use key::Key;
use scan::Group;
use target::Target;

const LARGEST_FILE: usize = 16 << 20;

/// Keys ignore case and are written `key`, `key(2)`, `group/key`, or `group(2)/key` for the second
/// of several groups of one name.
#[derive(Clone, Debug)]
pub struct Namelist {
    bytes: Vec<u8>,
    groups: Vec<Group>,
    script: bool,
}

impl Namelist {
    pub fn parse(text: &str) -> Result<Self> {
        Self::from_bytes(text.into())
    }

    /// Comments and strings may be in any encoding that extends ASCII.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        let limit = LARGEST_FILE >> 20;
        ensure!(bytes.len() <= LARGEST_FILE, "it is over the limit of {limit} MB for a namelist");
        ensure!(!bytes.contains(&0), "it is binary or UTF-16; save it as plain text");
        let (groups, script) = scan::scan(&bytes)?;
        Ok(Self { bytes, groups, script })
    }

    pub fn read(path: &Path) -> Result<Self> {
        super::files::refuse_lfs_pointer(path)?;
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes))
            .map_err(anyhow::Error::from)
            .and_then(|_| Self::from_bytes(bytes))
            .with_context(|| format!("cannot read the namelist {}", path.display()))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The whole file. Use [`Self::bytes`] unless it is known to be UTF-8.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    /// Each key once, in lower case and in the file's order: `group/key`, or `key` without groups.
    pub fn keys(&self) -> Vec<String> {
        let mut seen = HashSet::new();
        let all = self.groups.iter().flat_map(|g| g.entries.iter().map(|e| qualified(g, e)));
        all.filter(|key| seen.insert(key.clone())).collect()
    }

    /// The text of the value last assigned to `key`, with quotes and commas as they stand.
    /// `a(2)` finds only an assignment to `a(2)`.
    pub fn get(&self, key: &str) -> Result<Option<&str>> {
        let parsed = self.resolve(key)?;
        let mut values = self.holders(&parsed)?.into_iter().filter_map(|group| {
            let exact = group.entries.iter().filter(|entry| entry.key == parsed.name);
            let entry = exact.max_by_key(|entry| entry.form.overrides())?;
            Some((&group.name, &self.bytes[entry.value()]))
        });
        let Some((group, value)) = values.next() else { return Ok(None) };
        ensure!(
            values.all(|(_, other)| other == value),
            "'{key}' has different values in several groups &{group}; choose one, as in \
             {group}(1)/{}",
            parsed.name
        );
        str::from_utf8(value).map(Some).with_context(|| format!("'{key}' is not UTF-8 text"))
    }

    /// Whether its assignments stand alone, as MOM6's do.
    pub fn has_no_groups(&self) -> bool {
        self.groups.iter().all(|group| group.name.is_empty())
    }

    /// Whether it is more than lines of `key = value`, which many other formats have too.
    pub fn has_groups_or_overrides(&self) -> bool {
        !self.has_no_groups() || self.entries().any(|entry| entry.form.overrides())
    }

    /// The group and the key of each assignment, and where its values lie, without repeat counts.
    pub fn assignments(&self) -> impl Iterator<Item = (&str, String, Vec<Range<usize>>)> {
        let entries = self.groups.iter().flat_map(|g| g.entries.iter().map(move |e| (g, e)));
        entries.map(|(group, entry)| {
            let values = entry.items.iter().filter_map(|item| {
                Some(item.end - entry::repeated(&self.bytes[item.clone()])?.1.len()..item.end)
            });
            let written = String::from_utf8_lossy(&self.bytes[entry.start..entry.list_start]);
            let mut words = written.split([' ', '\t', '=']);
            let key = words.find(|word| word.eq_ignore_ascii_case(&entry.key));
            (&*group.name, key.unwrap_or(&entry.key).to_owned(), values.collect())
        })
    }

    /// Whether one of MOM6's `#override` lines sets `key`, so that other files cannot.
    pub fn overrides(&self, key: &str) -> bool {
        let Ok(key) = Key::parse(key) else { return false };
        let in_block = format!("%{}", key.name);
        let mut overriding = self.entries().filter(|entry| entry.form.overrides());
        overriding.any(|entry| entry.key == key.name || entry.key.ends_with(&in_block))
    }

    /// The quotation mark around the values of `key`, or of the array that it is part of.
    pub fn quote(&self, key: &str) -> Option<char> {
        let key = self.resolve(key).ok()?;
        let depth = |name: &str| name.matches('%').count();
        let entries = self.holders(&key).ok()?.into_iter().flat_map(|group| &group.entries);
        let mut alike =
            entries.filter(|e| self.touches(e, &key) && depth(&e.key) == depth(&key.name));
        let item = alike.rfind(|entry| !entry.items.is_empty())?.items[0].clone();
        let mark = *entry::repeated(&self.bytes[item])?.1.first()?;
        b"'\"".contains(&mark).then_some(mark.into())
    }

    fn entries(&self) -> impl Iterator<Item = &Assignment> {
        self.groups.iter().flat_map(|group| &group.entries)
    }

    /// A parameter in one of MOM6's blocks may be named without the block.
    fn resolve<'a>(&self, key: &'a str) -> Result<Key<'a>> {
        let mut key = Key::parse(key)?;
        if self.entries().all(|entry| entry.key != key.name) {
            let ending = format!("%{}", key.name);
            let mut found = self.entries().filter(|e| e.in_block && e.key.ends_with(&ending));
            let Some(first) = found.next() else { return Ok(key) };
            if let Some(other) = found.find(|other| other.key != first.key) {
                bail!(
                    "'{}' is in more than one block; write {} or {}",
                    key.spelling,
                    first.key,
                    other.key
                );
            }
            key.name.clone_from(&first.key);
        }
        Ok(key)
    }

    /// Whether `entry` can set `key`, or a part of it.
    fn touches(&self, entry: &Assignment, key: &Key) -> bool {
        entry.target(&self.bytes).overlaps(Target { key: &key.name, is_single: true })
    }

    /// The groups that `key` names, whether they have it or not.
    fn named(&self, key: &Key) -> Vec<&Group> {
        let named = |group: &&Group| key.group.is_none_or(|g| g.eq_ignore_ascii_case(&group.name));
        let groups = self.groups.iter().filter(named).zip(1..);
        groups.filter(|&(_, n)| key.occurrence.is_none_or(|o| o == n)).map(|(g, _)| g).collect()
    }

    /// The groups, all of one name, that assign to `key` or to a part of it.
    fn holders(&self, key: &Key) -> Result<Vec<&Group>> {
        let mut groups = self.named(key);
        groups.retain(|group| group.entries.iter().any(|entry| self.touches(entry, key)));
        if let Some(other) = groups.iter().find(|group| group.name != groups[0].name) {
            let (name, first, second) = (key.spelling, &groups[0].name, &other.name);
            bail!("'{name}' is in more than one group; write {first}/{name} or {second}/{name}");
        }
        Ok(groups)
    }
}

fn qualified(group: &Group, entry: &Assignment) -> String {
    if group.name.is_empty() { entry.key.clone() } else { format!("{}/{}", group.name, entry.key) }
}
