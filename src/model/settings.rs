//! What a run is to do. Each setting is a namelist key and a flag; the flag wins.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;

use super::{Build, Detection, Grid, Variant};
use crate::formats::files::folder_of;
use crate::formats::namelist::Namelist;

/// A setting of the model, as a namelist key and a flag.
pub struct Key {
    pub name: &'static str,
    /// What the value is, for a usage line.
    pub value: &'static str,
    pub default: &'static str,
    pub help: &'static str,
}

const fn key(
    name: &'static str,
    value: &'static str,
    default: &'static str,
    help: &'static str,
) -> Key {
    Key { name, value, default, help }
}

/// Every setting.
#[rustfmt::skip]
pub const KEYS: [Key; 22] = [
    key("initial", "FILE", "", "The initial state or a restart file; without it, the built-in state"),
    key("output", "FILE", "output.nc", "The output file"),
    key("nsteps", "N", "1152", "The step at which the run ends"),
    key("output_steps", "N,...", "0,2,8,32,96,192,384,576,768,960", "Steps to write, besides the last"),
    key("restart_step", "N", "0", "Write a restart file after this step; 0 for none"),
    key("restart", "FILE", "restart.nc", "The restart file to write"),
    key("nlon", "N", "32", "Cells from west to east"),
    key("nlat", "N", "24", "Cells from south to north"),
    key("dx", "METRES", "375e3", "A cell's length"),
    key("dy", "METRES", "350e3", "A cell's width"),
    key("dt", "SECONDS", "900", "The time step"),
    key("viscosity", "M2/S", "1e5", "The diffusivity of every field"),
    key("physics", "BOOL", "true", "Rain, radiation, drag, and the gas's source and decay"),
    key("precision", "KIND", "double", "Compute in double or single precision"),
    key("output_precision", "KIND", "double", "Write double (float64) or single (float32) values"),
    key("variant", "NAME", "reference", "Round as another sound build would; see --list"),
    key("bug", "NAME", "none", "Plant a bug; see --list"),
    key("threads", "N", "1", "Threads on the CPU"),
    key("nproma", "N", "16", "The block length on the CPU"),
    key("device", "NAME", "cpu", "Run on cpu or cuda"),
    key("block_size", "N", "128", "Threads per CUDA block"),
    key("graph", "BOOL", "false", "Replay the time step as a CUDA graph"),
];

/// The floats that the model works with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Precision {
    #[value(alias = "float64")]
    Double,
    #[value(alias = "float32")]
    Single,
}

/// What the model computes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Device {
    Cpu,
    Cuda,
}

/// The values of [`KEYS`], checked.
#[derive(Clone, Debug)]
pub struct ModelSettings {
    pub initial: Option<PathBuf>,
    pub output: PathBuf,
    pub nsteps: u32,
    pub output_steps: BTreeSet<u32>,
    pub restart_step: Option<u32>,
    pub restart: PathBuf,
    pub grid: Grid,
    pub dt: f64,
    pub viscosity: f64,
    pub physics: bool,
    pub precision: Precision,
    pub output_precision: Precision,
    pub build: Build,
    pub threads: usize,
    pub nproma: usize,
    pub device: Device,
    pub block_size: u32,
    pub graph: bool,
}

impl ModelSettings {
    /// The defaults, overridden by a namelist file and then by `flags`, which are named as keys.
    pub fn new(namelist: Option<&Path>, flags: &[(&'static str, String)]) -> Result<Self> {
        let mut given = Given::default();
        for key in &KEYS {
            given.set(key.name, key.default, "the default".to_owned());
        }
        if let Some(path) = namelist {
            let namelist = Namelist::read(path)?;
            given
                .read(&namelist, path)
                .with_context(|| format!("cannot use {}", path.display()))?;
        }
        for (name, value) in flags {
            given.set(name, value, format!("--{}", name.replace('_', "-")));
        }
        let settings = given.settings()?;
        let in_time = settings.restart_step.is_none_or(|step| step <= settings.nsteps);
        ensure!(in_time, "the run ends before restart_step; lower it, or raise nsteps");
        settings.check_build()?;
        settings.check_files(namelist)?;
        Ok(settings)
    }

    /// A variant or bug that the device lacks would silently give the reference's answer.
    fn check_build(&self) -> Result<()> {
        let Build { variant, bug } = self.build;
        match self.device {
            Device::Cpu => {
                ensure!(
                    bug.kind() != Detection::PortBug,
                    "that bug is in the port; add --device cuda"
                );
                ensure!(!self.graph, "only CUDA has graphs; add --device cuda");
            }
            Device::Cuda => ensure!(
                variant == Variant::Reference
                    && matches!(bug.kind(), Detection::Sound | Detection::PortBug),
                "the CUDA port has no variants, and only the bugs listed as port-bug by --list"
            ),
        }
        Ok(())
    }

    fn check_files(&self, namelist: Option<&Path>) -> Result<()> {
        let place = |path: &Path| {
            let new = || Some(folder_of(path).canonicalize().ok()?.join(path.file_name()?));
            path.canonicalize().ok().or_else(new).unwrap_or_else(|| path.to_owned())
        };
        let restart = self.restart_step.map(|_| self.restart.as_path());
        let files = [namelist, self.initial.as_deref(), Some(&self.output), restart];
        let mut seen = BTreeSet::new();
        match files.into_iter().flatten().find(|path| !seen.insert(place(path))) {
            Some(path) => {
                bail!("the run would overwrite its own {}; use another name", path.display())
            }
            None => Ok(()),
        }
    }
}

/// For each key, its text and where that came from.
#[derive(Default)]
struct Given(BTreeMap<&'static str, (String, String)>);

impl Given {
    fn set(&mut self, name: &'static str, text: &str, origin: String) {
        self.0.insert(name, (text.trim().to_owned(), origin));
    }

    fn read(&mut self, namelist: &Namelist, path: &Path) -> Result<()> {
        for found in namelist.keys() {
            let name = found.rsplit('/').next().unwrap_or_default().to_lowercase();
            let key = KEYS.iter().find(|key| key.name == name).with_context(|| {
                format!("unknown key '{name}'; `probe model --help` lists the settings")
            })?;
            let value = namelist.get(key.name)?.unwrap_or_default();
            let value = match value.chars().next() {
                Some(quote @ ('\'' | '"')) => value.trim_matches(quote),
                _ => value,
            };
            self.set(key.name, value, format!("{name} in {}", path.display()));
        }
        Ok(())
    }

    fn settings(&self) -> Result<ModelSettings> {
        const SIDE: RangeInclusive<u32> = 4..=4096;
        const STEPS: RangeInclusive<u32> = 0..=100_000_000;
        let steps = |text: &str| {
            let words = text.split([',', ' ', '\t', '\r', '\n']).filter(|word| !word.is_empty());
            words.map(|word| word.parse().ok()).collect()
        };
        let file =
            |name| self.parse(name, "a file name", |text| (!text.is_empty()).then(|| text.into()));
        Ok(ModelSettings {
            initial: file("initial").ok(),
            output: file("output")?,
            nsteps: self.integer("nsteps", STEPS)?,
            output_steps: self.parse("output_steps", "step numbers", steps)?,
            restart_step: Some(self.integer("restart_step", STEPS)?).filter(|&step| step > 0),
            restart: file("restart")?,
            grid: Grid {
                nlon: self.integer("nlon", SIDE)? as usize,
                nlat: self.integer("nlat", SIDE)? as usize,
                dx: self.real("dx", 1.0..=1e7)?,
                dy: self.real("dy", 1.0..=1e7)?,
            },
            dt: self.real("dt", 1e-3..=1e5)?,
            viscosity: self.real("viscosity", 0.0..=1e8)?,
            physics: self.logical("physics")?,
            precision: self.choice("precision")?,
            output_precision: self.choice("output_precision")?,
            build: Build { variant: self.choice("variant")?, bug: self.choice("bug")? },
            threads: self.integer("threads", 1..=1024)? as usize,
            nproma: self.integer("nproma", 1..=1_000_000)? as usize,
            device: self.choice("device")?,
            block_size: self.integer("block_size", 1..=512)?,
            graph: self.logical("graph")?,
        })
    }

    fn parse<T>(&self, name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<T> {
        let (text, origin) = &self.0[name];
        parse(text).ok_or_else(|| anyhow!("{origin} is '{text}'; expected {expected}"))
    }

    fn integer(&self, name: &str, range: RangeInclusive<u32>) -> Result<u32> {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        self.parse(name, &expected, |text| text.parse().ok().filter(|value| range.contains(value)))
    }

    fn real(&self, name: &str, range: RangeInclusive<f64>) -> Result<f64> {
        let expected = format!("a number from {} to {}", range.start(), range.end());
        self.parse(name, &expected, |text| {
            crate::formats::text::real(text).filter(|value| range.contains(value))
        })
    }

    fn logical(&self, name: &str) -> Result<bool> {
        self.parse(name, "true or false", |text| {
            match text.trim_matches('.').to_lowercase().as_str() {
                "t" | "true" => Some(true),
                "f" | "false" => Some(false),
                _ => None,
            }
        })
    }

    fn choice<T: ValueEnum>(&self, name: &str) -> Result<T> {
        let values = T::value_variants().iter().filter_map(T::to_possible_value);
        let names: Vec<_> = values.map(|value| value.get_name().to_owned()).collect();
        self.parse(name, &format!("one of {}", names.join(", ")), |text| {
            T::from_str(text, true).ok()
        })
    }
}
