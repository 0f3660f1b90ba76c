//! probtest's command line and files, through the binary.

#[path = "../common/mod.rs"]
mod common;
#[path = "../synthetic/mod.rs"]
mod synthetic;

mod cdo;
mod commands;
mod faults;
mod feedback;
mod files;
mod inputs;
mod timers;

use common::{Ended, Scratch};
use synthetic::Run;

const CONFIGURATION: &str = r#"{
  "default": {
    "model_output_dir": "ref", "perturbed_model_output_dir": "m{member_id}",
    "member_ids": [1, 2, 3, 4], "file_id": [["grid", "*.nc"]],
    "ensemble_files": "stats_{member_id}.csv", "tolerance_files": "tolerance.csv",
    "file_specification": [{
      "grid": { "format": "netcdf", "time_dim": "time", "horizontal_dims": ["lat:lon", "cell"] },
      "masked": { "format": "netcdf", "time_dim": "time", "horizontal_dims": ["cell"],
                  "fill_value_key": "_FillValue" },
      "still": { "format": "netcdf", "time_dim": null, "horizontal_dims": ["cell"] }
    }]
  },
  "stats": { "stats_file_name": "stats_{member_id}.csv" },
  "check": { "reference_files": "stats_ref.csv", "current_files": "stats_new.csv" }
}"#;

/// A scratch folder with `probtest.json`.
struct Project(Scratch);

impl std::ops::Deref for Project {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl Project {
    fn new() -> Self {
        let scratch = Scratch::new();
        scratch.write("probtest.json", CONFIGURATION);
        Self(scratch)
    }

    /// With the stats of a reference and four members, which `write` puts into the file it is given.
    fn reduced(write: impl Fn(&Scratch, &str, u64)) -> Self {
        let project = Self::new();
        write(&project, "ref/out.nc", 0);
        (1..=4).for_each(|seed| write(&project, &format!("m{seed}/out.nc"), seed));
        project.run("stats --ensemble").exits(0);
        project
    }

    /// With their tolerance too.
    fn derived(make: impl Fn(u64) -> Run) -> Self {
        let project = Self::reduced(|scratch, name, seed| make(seed).write(scratch, name));
        project.run("tolerance").exits(0);
        project
    }

    fn run(&self, line: &str) -> Ended {
        self.probe(&format!("probtest {line}"))
    }

    fn check(&self, candidate: Run) -> Ended {
        candidate.write(self, "new/out.nc");
        self.check_folder()
    }

    fn check_folder(&self) -> Ended {
        self.run("stats --model-output-dir new").exits(0);
        self.run("check")
    }

    /// The lines of a table below its header.
    fn rows(&self, name: &str) -> Vec<String> {
        self.read(name).lines().skip(3).map(str::to_owned).collect()
    }

    /// The column and the row of each pixel of a picture that has this colour.
    fn pixels(&self, name: &str, colour: [u8; 3]) -> Vec<[usize; 2]> {
        let file = std::io::Cursor::new(std::fs::read(self.path(name)).unwrap());
        let mut reader = png::Decoder::new(file).read_info().unwrap();
        let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
        let width = reader.next_frame(&mut bytes).unwrap().width as usize;
        let found = bytes.chunks(3).enumerate().filter(|(_, pixel)| *pixel == colour);
        found.map(|(at, _)| [at % width, at / width]).collect()
    }

    fn edit(&self, name: &str, edit: impl Fn(&str) -> String) {
        let (old, new) = (self.read(name), edit(&self.read(name)));
        assert_ne!(old, new);
        self.write(name, new);
    }

    /// A stats file with one variable `v` of one level, and one value for all statistics of a step.
    fn table(&self, name: &str, steps: &[f64]) {
        let columns =
            |cells: &dyn Fn(usize) -> String| String::from_iter((0..steps.len()).map(cells));
        let times = columns(&|step| format!(",{step},{step},{step}"));
        let names = columns(&|_| ",mean,max,min".to_owned());
        let values = columns(&|step| format!(",{:?}", steps[step]).repeat(3));
        let header = format!("time,,{times}\nstatistic,,{names}\nfile_ID,variable,height");
        self.write(name, format!("{header}{}\nN:*.nc,v,-1{values}\n", ",,,".repeat(steps.len())));
    }
}
