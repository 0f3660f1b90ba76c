//! Programs that are linked from some objects of the good build and some of the bad one.

use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;

use super::build_folder::BuildFolder;
use super::builder::Builder;
use super::journal::hash;
use super::objects::{ObjectName, Objects, pack};
use super::point::Point;
use super::symbols;
use crate::experiment::quote;
use crate::formats::files;
use crate::report::text::counted;

pub(super) const OBJECTS: &str = "{objects}";
pub(super) const GOOD: usize = 0;
pub(super) const BAD: usize = 1;

pub(super) struct Mixer<'a> {
    pub builds: &'a [Objects; 2],
    /// Every object of either build. An object's number is its place here.
    pub names: Vec<&'a ObjectName>,
    pub differing: Vec<usize>,
    /// Where the objects are copied to, so that the user may go on building.
    pub copies: PathBuf,
    pub builder: Builder<'a>,
    pub command: &'a str,
}

/// What a program is linked from. All that it does not list is the good build's.
#[derive(Clone, Debug, Default)]
struct Mixture {
    /// The objects that are the bad build's.
    bad: Vec<usize>,
    split: Option<LinkedTwice>,
}

/// Objects that are linked twice, so that single symbols can come from the second copy.
#[derive(Clone, Debug)]
struct LinkedTwice {
    objects: Vec<usize>,
    /// The build that the second copies are from.
    second: usize,
    /// The symbols that the first copies give, and those that the second ones give.
    symbols: [Vec<String>; 2],
}

impl Mixer<'_> {
    /// The good build with these objects of the bad one.
    pub fn whole_objects(&self, bad: Vec<usize>) -> Point<'_> {
        let label = format!("a mixture with {}", counted(bad.len(), "bad object"));
        self.point(Mixture { bad, split: None }, label)
    }

    /// The good build, in which the `chosen` of the `symbols` of `objects` come from `second`.
    pub fn split_objects(
        &self,
        objects: &[usize],
        second: usize,
        symbols: &[String],
        chosen: Vec<String>,
    ) -> Point<'_> {
        let label = match second {
            BAD => format!("a mixture with {}", counted(chosen.len(), "bad symbol")),
            _ => "a mixture of two good copies".to_owned(),
        };
        let others = symbols.iter().filter(|name| !chosen.contains(name)).cloned().collect();
        let split = LinkedTwice { objects: objects.to_vec(), second, symbols: [others, chosen] };
        self.point(Mixture { bad: Vec::new(), split: Some(split) }, label)
    }

    /// The symbols that both builds define in `objects`. Empty if one of those is in one build only.
    pub fn symbols(&self, objects: &[usize]) -> Vec<String> {
        let mut names = Vec::new();
        for &object in objects {
            let [good, bad] = [GOOD, BAD].map(|build| fs::read(self.copy(build, object)));
            let (Ok(good), Ok(bad)) = (good, bad) else { return Vec::new() };
            let bad = symbols::defined(&bad);
            names.extend(symbols::defined(&good).into_keys().filter(|name| bad.contains_key(name)));
        }
        names
    }

    fn point(&self, mixture: Mixture, label: String) -> Point<'_> {
        Point {
            id: hash(&mixture),
            label,
            prepare: Rc::new(move |folder| self.prepare(&mixture, folder)),
        }
    }

    fn prepare(&self, Mixture { bad, split }: &Mixture, folder: &BuildFolder) -> Result<String> {
        folder.mirror(self.builder.named())?;
        let own = folder.root.join(".mixture");
        fs::create_dir_all(&own)?;
        let (mut loose, mut members) = (Vec::new(), Vec::new());
        for (object, name) in self.names.iter().enumerate() {
            let build = if bad.binary_search(&object).is_ok() { BAD } else { GOOD };
            match split.as_ref().filter(|split| split.objects.contains(&object)) {
                // Never in the archive, where the linker would stop at the first of the two.
                Some(split) => loose.extend(self.write_copies(object, split, &own)?),
                None if !self.builds[build].all.contains_key(name) => {}
                None if name.is_member() => members.push(self.copy(build, object)),
                None => loose.push(self.copy(build, object)),
            }
        }
        if !members.is_empty() {
            loose.push(own.join("members.a"));
            pack(&own.join("members.a"), &members)?;
        }
        let words: Vec<_> = loose.iter().map(|path| quote(&path.to_string_lossy())).collect();
        Ok(self.command.replace(OBJECTS, &words.join(" ")))
    }

    /// Writes an object twice into `folder`. Each copy has the other's symbols weak.
    fn write_copies(
        &self,
        object: usize,
        split: &LinkedTwice,
        folder: &Path,
    ) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for (copy, build) in [GOOD, split.second].into_iter().enumerate() {
            let bytes = fs::read(self.copy(build, object))?;
            let path = folder.join(format!("{object}-{copy}")).join(self.names[object].file_name());
            files::write(&path, symbols::weakened(bytes, &split.symbols[1 - copy]))?;
            paths.push(path);
        }
        Ok(paths)
    }

    fn copy(&self, build: usize, object: usize) -> PathBuf {
        let folder = self.copies.join(["good", "bad"][build]).join(object.to_string());
        folder.join(self.names[object].file_name())
    }

    pub fn copy_objects(&self) -> Result<()> {
        let bad = self.differing.iter().map(|&object| (BAD, object));
        for (build, object) in (0..self.names.len()).map(|object| (GOOD, object)).chain(bad) {
            let copy = self.copy(build, object);
            match self.builds[build].all.get(self.names[object]) {
                Some(original) if !copy.exists() => files::write(&copy, original.read()?)?,
                _ => {}
            }
        }
        Ok(())
    }

    pub fn shown(&self, object: usize) -> String {
        let name = self.names[object];
        self.builds[if self.builds[BAD].all.contains_key(name) { BAD } else { GOOD }].shown(name)
    }
}
