//! Model-like output in the shapes that stress a reader.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use netcdf::Options;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::timing::{is_installed, once};

#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    Plain,
    Deflated,
    /// In chunks of so many cells.
    Chunked(usize),
    Masked,
    Classic,
    LevelLast,
    Grib,
    Text,
}

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    pub files: usize,
    /// In each file.
    pub steps: usize,
    pub fields: usize,
    pub levels: usize,
    pub cells: usize,
    pub storage: Storage,
}

const fn workload(
    name: &'static str,
    [files, steps, fields, levels, cells]: [usize; 5],
    storage: Storage,
) -> Workload {
    Workload { name, files, steps, fields, levels, cells, storage }
}

const WORKLOADS: [Workload; 16] = [
    workload("small", [1, 4, 8, 10, 500], Storage::Plain),
    workload("global", [4, 1, 10, 80, 64_800], Storage::Plain),
    workload("deflated", [2, 1, 8, 80, 64_800], Storage::Deflated),
    workload("masked", [4, 1, 6, 50, 100_000], Storage::Masked),
    workload("classic", [3, 1, 6, 50, 64_800], Storage::Classic),
    workload("level-last", [3, 1, 8, 41, 65_000], Storage::LevelLast),
    workload("many-fields", [1, 12, 200, 65, 300], Storage::Plain),
    workload("many-rows", [1, 12, 200, 65, 15], Storage::Plain),
    workload("one-huge-field", [1, 1, 1, 1, 100_000_000], Storage::Plain),
    workload("tiny-files", [2000, 1, 3, 2, 100], Storage::Plain),
    workload("many-steps", [1, 20_000, 4, 1, 200], Storage::Plain),
    workload("stations", [1, 1000, 100, 1, 50], Storage::Classic),
    workload("scalars", [1, 1000, 400, 1, 1], Storage::Classic),
    workload("tiny-chunks", [1, 4, 4, 40, 64_000], Storage::Chunked(100)),
    workload("grib", [2, 120, 1, 1, 260_000], Storage::Grib),
    workload("text", [1, 50_000, 10, 1, 1], Storage::Text),
];

pub const PROBTEST_CONFIGURATION: &str = r#"{"default": {"file_id": [["NetCDF", "out_*.nc"]], "file_specification":
            [{"NetCDF": {"format": "netcdf", "time_dim": "time", "horizontal_dims": ["ncells"]}}]}}"#;

/// Has a child write the workload, since a timed command starts with this process's peak memory.
pub fn write(name: &str, scale: f64, member: u64, folder: &Path) -> Result<()> {
    let mut child = std::process::Command::new(std::env::current_exe()?);
    child.args(["write", name, "--scale", &scale.to_string(), &member.to_string()]).arg(folder);
    anyhow::ensure!(child.status()?.success(), "cannot write {name}");
    Ok(())
}

impl Workload {
    pub fn named(name: &str) -> Result<Self> {
        let found = WORKLOADS.into_iter().find(|workload| workload.name == name);
        found.with_context(|| format!("the workloads are {:?}", WORKLOADS.map(|known| known.name)))
    }

    /// With no names, all that can be written here. GRIB needs cdo.
    pub fn chosen(names: &[String]) -> Result<Vec<Self>> {
        let possible = |own: &Self| own.storage != Storage::Grib || is_installed("cdo");
        match names {
            [] => Ok(WORKLOADS.into_iter().filter(possible).collect()),
            _ => names.iter().map(|name| Self::named(name)).collect(),
        }
    }

    pub fn is_netcdf(&self) -> bool {
        !matches!(self.storage, Storage::Grib | Storage::Text)
    }

    /// Grows whichever size makes this workload hard.
    pub fn scaled(mut self, scale: f64) -> Self {
        let size = match self.name {
            "tiny-files" => &mut self.files,
            "many-steps" | "many-rows" | "stations" | "scalars" | "text" => &mut self.steps,
            _ => &mut self.cells,
        };
        *size = (*size as f64 * scale).ceil() as usize;
        self
    }

    /// Member 0 is the reference, and any other has noise in its last digits.
    pub fn write(&self, folder: &Path, member: u64) -> Result<()> {
        std::fs::create_dir_all(folder)?;
        let (mut pattern, mut noise) =
            (ChaCha8Rng::seed_from_u64(0), ChaCha8Rng::seed_from_u64(member));
        let mut value = |field: usize, cell: usize| {
            let smooth = 270.0
                + 30.0 * ((cell % 2000) as f64 / 1000.0 - 1.0).powi(2)
                + pattern.random_range(-0.3..0.3);
            let noise = if member == 0 { 0.0 } else { noise.random_range(-1e-7..1e-7) };
            if self.storage == Storage::Masked && cell % 900 < 300 {
                1e20
            } else {
                smooth * (1.0 + noise) * 0.01f64.powi(field as i32 % 5)
            }
        };
        if self.storage == Storage::Text {
            let mut out = std::io::BufWriter::new(std::fs::File::create(folder.join("out_0.txt"))?);
            for step in 0..self.steps {
                (0..self.fields)
                    .try_for_each(|field| write!(out, " {:23.15e}", value(field, step)))?;
                writeln!(out)?;
            }
            return Ok(out.flush()?);
        }
        if self.storage == Storage::Grib {
            let fields = format!(
                "-duplicate,{} -setname,t -random,r1000x{}",
                self.steps,
                self.cells.div_ceil(1000)
            );
            let write = |file| {
                format!(
                    "cdo -s -f grb2 -b 16 -settaxis,{}-01-01,00:00:00,1hour {fields} out_{file}.grb2",
                    2024 + file
                )
            };
            return (0..self.files).try_for_each(|file| {
                once(&format!("{} || exit 2", write(file)), folder).map(drop)
            });
        }
        (0..self.files).try_for_each(|file| {
            self.write_file(&folder.join(format!("out_{file:05}.nc")), file, &mut value)
        })
    }

    fn write_file(
        &self,
        path: &Path,
        number: usize,
        value: &mut impl FnMut(usize, usize) -> f64,
    ) -> Result<()> {
        let is_classic = matches!(self.storage, Storage::Classic | Storage::LevelLast);
        let mut file = netcdf::create_with(
            path,
            if is_classic { Options::_64BIT_OFFSET } else { Options::NETCDF4 },
        )?;
        for (name, len) in [("time", 0), ("height", self.levels), ("ncells", self.cells)] {
            file.add_dimension(name, len)?;
        }
        file.add_variable::<f64>("time", &["time"])?
            .put_attribute("units", "minutes since 2024-01-01 00:00:00")?;
        file.add_variable::<f64>("height", &["height"])?;
        let (dimensions, inner) = match self.storage {
            Storage::LevelLast => (["time", "ncells", "height"], self.levels),
            _ => (["time", "height", "ncells"], self.cells),
        };
        for name in (0..self.fields).map(|field| format!("v{field}")) {
            let mut variable = if is_classic {
                file.add_variable::<f64>(&name, &dimensions)?
            } else {
                file.add_variable::<f32>(&name, &dimensions)?
            };
            match self.storage {
                Storage::Deflated => variable.set_compression(1, true)?,
                Storage::Chunked(cells) => variable.set_chunking(&[1, 1, cells])?,
                _ => {}
            }
        }
        if is_classic {
            file.enddef()?;
        }
        let times: Vec<_> =
            (0..self.steps).map(|step| (10 * (number * self.steps + step)) as f64).collect();
        let mut put = |name: &str, values: &[f64], start: &[usize], count: &[usize]| {
            file.variable_mut(name).expect("defined above").put_values(values, (start, count))
        };
        put("time", &times, &[0], &[self.steps])?;
        put(
            "height",
            &Vec::from_iter((1..=self.levels).map(|level| level as f64)),
            &[0],
            &[self.levels],
        )?;
        // Large, since a compressed chunk is inflated again for each piece that touches it. But HDF5
        // is slow to write very many chunks at once.
        let piece: usize =
            if let Storage::Chunked(cells) = self.storage { 100 * cells } else { 1 << 26 };
        let (outer, lines) = (self.levels * self.cells / inner, (piece / inner).max(1));
        for (field, step) in
            (0..self.steps).flat_map(|step| (0..self.fields).map(move |field| (field, step)))
        {
            for (line, first) in (0..outer)
                .step_by(lines)
                .flat_map(|line| (0..inner).step_by(piece).map(move |first| (line, first)))
            {
                let count = [1, lines.min(outer - line), piece.min(inner - first)];
                let values: Vec<_> =
                    (0..count[1] * count[2]).map(|at| value(field, first + at)).collect();
                put(&format!("v{field}"), &values, &[step, line, first], &count)?;
            }
        }
        Ok(())
    }
}
