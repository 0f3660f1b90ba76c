//! The object files that make a build fail, and the functions in them.

use std::path::Path;

use anyhow::{Result, ensure};

use super::Search;
use super::binary_search::rounds;
use super::builder::Builder;
use super::culprits::{self, FailingSet, Oracle};
use super::journal::hash;
use super::mixture::{BAD, GOOD, Mixer, OBJECTS};
use super::objects::Objects;
use super::point::{Answer, Point};
use super::tester::Tester;
use crate::formats::run::Patterns;
use crate::outcome::search::{Blame, Culprit, Functions};
use crate::report::text::{counted, some_of};

/// `good` and `bad` are each a build's folder, or its one archive.
pub fn run(search: &Search, [good, bad]: [&Path; 2], exclude: &[String]) -> Result<Blame> {
    ensure!(
        search.command.contains(OBJECTS),
        "the link command needs {OBJECTS} where the object files go, as in 'cc {OBJECTS} -o model'"
    );
    let builder = Builder::new(search, &std::env::current_dir()?)?;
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
    let mut tester = Tester::open(search, builder.clone(), "blame", &subject)?;
    let (command, copies) = (search.command, tester.work().join("objects"));
    let mixer = Mixer { builds: &builds, names, differing, copies, builder, command };
    let result = objects(&mixer, &mut tester);
    tester.close(result)
}

fn objects(mixer: &Mixer, tester: &mut Tester) -> Result<Blame> {
    let (differing, all) = (&mixer.differing, mixer.names.len());
    mixer.copy_objects()?;
    tester.search.note(&format!("{} of {} differ", differing.len(), counted(all, "object")));
    let point = |parts: &[usize]| mixer.whole_objects(pick(differing, parts));
    let advice = "correct --bad; if it is right, the failure comes from the link flags, a library \
                  or the build's settings";
    tester.verify_ends(&point(&[]), &mixer.whole_objects(differing.clone()), advice)?;
    let names: Vec<_> = differing.iter().map(|&object| mixer.shown(object)).collect();
    let mut sets =
        SetTester { tester, point: &point, names: &names, noun: "object", progress: None };
    let found = culprits::find(names.len(), &mut sets)?;
    let mut culprits = Vec::new();
    for FailingSet { parts, all_needed } in found.groups {
        culprits.push(Culprit {
            objects: pick(&names, &parts),
            all_needed,
            failure: tester.trial(&point(&parts).id).clone(),
            functions: functions(mixer, &pick(differing, &parts), tester)?,
        });
    }
    let trials = tester.trials().map(|(_, trial)| trial);
    Ok(Blame {
        objects: culprits.iter().flat_map(|culprit| culprit.objects.clone()).collect(),
        culprits,
        untested: pick(&names, &found.untested),
        innocent: found.innocent.len(),
        identical: all - names.len(),
        skipped: trials.filter(|trial| tester.answer(trial) == Answer::Unknown).cloned().collect(),
        tried: tester.trials().count(),
    })
}

/// Goes on from objects that fail together to their symbols.
fn functions(mixer: &Mixer, objects: &[usize], tester: &mut Tester) -> Result<Functions> {
    let names = mixer.symbols(objects);
    if names.is_empty() {
        return Ok(Functions::NoSymbols);
    }
    let point = |parts: &[usize]| mixer.split_objects(objects, BAD, &names, pick(&names, parts));
    let ends = [point(&[]), point(&Vec::from_iter(0..names.len()))];
    if tester.answers(&ends)? != [Answer::Passes, Answer::Fails] {
        return Ok(Functions::Inseparable);
    }
    let mut sets =
        SetTester { tester, point: &point, names: &names, noun: "symbol", progress: None };
    let found = culprits::find(names.len(), &mut sets)?;
    let (mut groups, mut untested) = (Vec::new(), pick(&names, &found.untested));
    for FailingSet { parts, all_needed } in found.groups {
        let group = pick(&names, &parts);
        // Each copy has its own static variables. If that alone fails, so do two good copies.
        let control = mixer.split_objects(objects, GOOD, &names, group.clone());
        if all_needed && tester.answers(&[control])? == [Answer::Passes] {
            groups.push(group);
        } else {
            untested.extend(group);
        }
    }
    Ok(if groups.is_empty() {
        Functions::Inseparable
    } else {
        Functions::Found { groups, untested }
    })
}

fn pick<T: Clone>(items: &[T], places: &[usize]) -> Vec<T> {
    places.iter().map(|&place| items[place].clone()).collect()
}

/// Has the tester answer for sets of objects or of symbols.
struct SetTester<'a, 'b, 'p> {
    tester: &'a mut Tester<'b>,
    point: &'a dyn Fn(&[usize]) -> Point<'p>,
    names: &'a [String],
    noun: &'a str,
    /// What to say of the search before the next runs.
    progress: Option<String>,
}

impl Oracle for SetTester<'_, '_, '_> {
    fn width(&self) -> usize {
        self.tester.width
    }

    fn ask(&mut self, sets: &[Vec<usize>]) -> Result<Vec<Answer>> {
        let points: Vec<_> = sets.iter().map(|set| (self.point)(set)).collect();
        if let Some(line) = self.progress.take().filter(|_| self.tester.lacks(&points)) {
            self.tester.search.note(&line);
        }
        self.tester.answers(&points)
    }

    fn narrowed(&mut self, suspects: usize) {
        let rounds = counted(rounds(suspects, self.width()) as usize, "round");
        self.progress = Some(format!(
            "{} left, about {rounds} to the next culprit",
            counted(suspects, self.noun)
        ));
    }

    fn found(&mut self, group: &[usize]) {
        self.tester.search.note(&format!("suspect: {}", some_of(pick(self.names, group), 4)));
    }
}
