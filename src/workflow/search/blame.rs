//! The object files that make a build fail, and the functions in them.

use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, ensure};

use super::bench::{Bench, Point};
use super::boundary::{Answer, rounds};
use super::culprits::{self, Group, Oracle};
use super::journal::hash;
use super::maker::Maker;
use super::objects::{Name, Objects, pack};
use super::workshop::Workshop;
use super::{Search, symbols};
use crate::experiment::quote;
use crate::formats::files;
use crate::formats::run::Patterns;
use crate::outcome::search::{Blame, Culprit, Functions};
use crate::report::text::{counted, some_of};

const OBJECTS: &str = "{objects}";
const GOOD: usize = 0;
const BAD: usize = 1;

/// `good` and `bad` are each a build's folder, or its one archive.
pub fn run(search: &Search, [good, bad]: [&Path; 2], exclude: &[String]) -> Result<Blame> {
    ensure!(
        search.command.contains(OBJECTS),
        "the link command needs {OBJECTS} where the object files go, as in 'cc {OBJECTS} -o model'"
    );
    let maker = Maker::new(search, &std::env::current_dir()?)?;
    let runs = search.experiment.ensemble_folder();
    let apart: Vec<_> =
        [good, bad, &runs].iter().filter_map(|folder| folder.canonicalize().ok()).collect();
    let exclude = Patterns::paths(exclude)?;
    let builds = [Objects::list(good, &apart, &exclude)?, Objects::list(bad, &apart, &exclude)?];
    let names = Vec::from_iter(builds[GOOD].names(&builds[BAD]));
    let digests = |name| builds.each_ref().map(|build| Some(build.all.get(name)?.digest));
    let differing: Vec<_> = (0..names.len())
        .filter(|&object| digests(names[object])[GOOD] != digests(names[object])[BAD])
        .collect();
    let (good, bad) = (good.display(), bad.display());
    ensure!(!differing.is_empty(), "{good} and {bad} hold the same objects; give two builds");
    ensure!(
        names.iter().any(|name| digests(name).iter().all(Option::is_some)),
        "no object has the same path in {good} and in {bad}; give folders that are laid out alike"
    );
    let subject = hash(Vec::from_iter(names.iter().map(|name| (name, digests(name)))));
    let mut bench = Bench::open(search, maker.clone(), "blame", &subject)?;
    let (command, copies) = (search.command, bench.work().join("objects"));
    let mixer = Mixer { builds: &builds, names, differing, copies, maker, command };
    let result = mixer.blame(&mut bench);
    bench.close(result)
}

struct Mixer<'a> {
    builds: &'a [Objects; 2],
    /// Every object of either build. An object's number is its place here.
    names: Vec<&'a Name>,
    differing: Vec<usize>,
    /// Where the objects are copied to, so that the user may go on building.
    copies: PathBuf,
    maker: Maker<'a>,
    command: &'a str,
}

/// What a program is linked from. All that it does not list is the good build's.
#[derive(Clone, Debug, Default)]
struct Mixture {
    /// The objects that are the bad build's.
    bad: Vec<usize>,
    split: Option<Split>,
}

/// Objects that are linked twice, so that single symbols can come from the second copy.
#[derive(Clone, Debug)]
struct Split {
    objects: Vec<usize>,
    /// The build that the second copies are from.
    second: usize,
    /// The symbols that the first copies give, and those that the second ones give.
    symbols: [Vec<String>; 2],
}

impl Mixer<'_> {
    fn blame(&self, bench: &mut Bench) -> Result<Blame> {
        self.copy_objects()?;
        let whole = |parts: &[usize]| self.whole_objects(pick(&self.differing, parts));
        bench.note(&format!(
            "{} of {} differ",
            self.differing.len(),
            counted(self.names.len(), "object")
        ));
        bench.verify_ends(&whole(&[]), &self.whole_objects(self.differing.clone()))?;
        let names: Vec<_> = self.differing.iter().map(|&object| self.shown(object)).collect();
        let mut asker =
            Asker { bench, point: &whole, names: &names, noun: "object", progress: None };
        let found = culprits::find(names.len(), &mut asker)?;
        let mut culprits = Vec::new();
        for Group { parts, all_needed } in found.groups {
            culprits.push(Culprit {
                objects: pick(&names, &parts),
                all_needed,
                failure: bench.trial(&whole(&parts).id).clone(),
                functions: self.functions(pick(&self.differing, &parts), bench)?,
            });
        }
        let trials = bench.trials().map(|(_, trial)| trial);
        Ok(Blame {
            objects: culprits.iter().flat_map(|culprit| culprit.objects.clone()).collect(),
            culprits,
            untested: pick(&names, &found.untested),
            innocent: found.innocent.len(),
            identical: self.names.len() - names.len(),
            skipped: trials
                .filter(|trial| bench.answer(trial) == Answer::Unknown)
                .cloned()
                .collect(),
            tried: bench.trials().count(),
        })
    }

    /// Goes on from objects that fail together to their symbols.
    fn functions(&self, objects: Vec<usize>, bench: &mut Bench) -> Result<Functions> {
        let mut names = Vec::new();
        for &object in &objects {
            let [good, bad] = [GOOD, BAD].map(|build| fs::read(self.copy(build, object)));
            let (Ok(good), Ok(bad)) = (good, bad) else { return Ok(Functions::NoSymbols) };
            let bad = symbols::defined(&bad);
            names.extend(symbols::defined(&good).into_keys().filter(|name| bad.contains_key(name)));
        }
        if names.is_empty() {
            return Ok(Functions::NoSymbols);
        }
        let split = |second, parts: &[usize]| self.split_objects(&objects, second, &names, parts);
        let point = |parts: &[usize]| split(BAD, parts);
        let ends = [point(&[]), point(&Vec::from_iter(0..names.len()))];
        if bench.answers(&ends)? != [Answer::Passes, Answer::Fails] {
            return Ok(Functions::Inseparable);
        }
        let mut asker =
            Asker { bench, point: &point, names: &names, noun: "symbol", progress: None };
        let found = culprits::find(names.len(), &mut asker)?;
        let (mut groups, mut untested) = (Vec::new(), pick(&names, &found.untested));
        for Group { parts, all_needed } in found.groups {
            // Each copy has its own static variables. If that alone fails, so do two good copies.
            if all_needed && bench.answers(&[split(GOOD, &parts)])? == [Answer::Passes] {
                groups.push(pick(&names, &parts));
            } else {
                untested.extend(pick(&names, &parts));
            }
        }
        Ok(if groups.is_empty() {
            Functions::Inseparable
        } else {
            Functions::Found { groups, untested }
        })
    }

    fn whole_objects(&self, bad: Vec<usize>) -> Point<'_> {
        let label = format!("the link with {}", counted(bad.len(), "bad object"));
        self.point(Mixture { bad, split: None }, label)
    }

    /// `parts` are the places in `names` of the symbols that the `second` build gives.
    fn split_objects(
        &self,
        objects: &[usize],
        second: usize,
        names: &[String],
        parts: &[usize],
    ) -> Point<'_> {
        let chosen = pick(names, parts);
        let label = match second {
            BAD => format!("the link with {}", counted(chosen.len(), "bad symbol")),
            _ => "the link with two good copies".to_owned(),
        };
        let others = names.iter().filter(|name| !chosen.contains(name)).cloned().collect();
        let split = Split { objects: objects.to_vec(), second, symbols: [others, chosen] };
        self.point(Mixture { bad: Vec::new(), split: Some(split) }, label)
    }

    fn point(&self, mixture: Mixture, label: String) -> Point<'_> {
        Point {
            id: hash(&mixture),
            label,
            lay: Rc::new(move |workshop| self.lay(&mixture, workshop)),
        }
    }

    fn lay(&self, Mixture { bad, split }: &Mixture, workshop: &Workshop) -> Result<String> {
        workshop.mirror(self.maker.named())?;
        let own = workshop.folder.join(".mixture");
        fs::create_dir_all(&own)?;
        let (mut loose, mut members) = (Vec::new(), Vec::new());
        for (object, name) in self.names.iter().enumerate() {
            if let Some(split) = split.as_ref().filter(|split| split.objects.contains(&object)) {
                // Never in the archive, where the linker would stop at the first of the two.
                for (copy, build) in [GOOD, split.second].into_iter().enumerate() {
                    let (bytes, weak) =
                        (fs::read(self.copy(build, object))?, &split.symbols[1 - copy]);
                    let path = own.join(format!("{object}-{copy}")).join(name.file_name());
                    files::write(
                        &path,
                        symbols::weakened(bytes, |name| weak.iter().any(|own| own == name)),
                    )?;
                    loose.push(path);
                }
                continue;
            }
            let build = if bad.binary_search(&object).is_ok() { BAD } else { GOOD };
            if self.builds[build].all.contains_key(name) {
                if name.is_member() { &mut members } else { &mut loose }
                    .push(self.copy(build, object));
            }
        }
        if !members.is_empty() {
            loose.push(own.join("members.a"));
            pack(&own.join("members.a"), &members)?;
        }
        let words: Vec<_> = loose.iter().map(|path| quote(&path.to_string_lossy())).collect();
        Ok(self.command.replace(OBJECTS, &words.join(" ")))
    }

    fn copy(&self, build: usize, object: usize) -> PathBuf {
        let folder = self.copies.join(["good", "bad"][build]).join(object.to_string());
        folder.join(self.names[object].file_name())
    }

    fn copy_objects(&self) -> Result<()> {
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

    fn shown(&self, object: usize) -> String {
        let name = self.names[object];
        self.builds[if self.builds[BAD].all.contains_key(name) { BAD } else { GOOD }].shown(name)
    }
}

fn pick<T: Clone>(items: &[T], places: &[usize]) -> Vec<T> {
    places.iter().map(|&place| items[place].clone()).collect()
}

/// Has the bench answer for sets of objects or of symbols.
struct Asker<'a, 'b, 'p> {
    bench: &'a mut Bench<'b>,
    point: &'a dyn Fn(&[usize]) -> Point<'p>,
    names: &'a [String],
    noun: &'a str,
    /// What to say of the search before the next runs.
    progress: Option<String>,
}

impl Oracle for Asker<'_, '_, '_> {
    fn width(&self) -> usize {
        self.bench.width
    }

    fn ask(&mut self, sets: &[Vec<usize>]) -> Result<Vec<Answer>> {
        let points: Vec<_> = sets.iter().map(|set| (self.point)(set)).collect();
        if let Some(line) = self.progress.take().filter(|_| self.bench.lacks(&points)) {
            self.bench.note(&line);
        }
        self.bench.answers(&points)
    }

    fn narrowed(&mut self, suspects: usize) {
        let rounds = counted(rounds(suspects, self.width()) as usize, "round");
        self.progress = Some(format!(
            "{} left, about {rounds} to the next culprit",
            counted(suspects, self.noun)
        ));
    }

    fn found(&mut self, group: &[usize]) {
        self.bench.note(&format!("found {}", some_of(&pick(self.names, group), 4)));
    }
}
