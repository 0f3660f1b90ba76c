//! `probe perturb`.

use std::path::PathBuf;

use anyhow::Result;

use super::{Exit, output};
use crate::formats::arrays::{mitgcm, raw::Raw};
use crate::perturb::{Changed, Noise, Perturbation, perturb_file};

/// Copy an input, with noise in the last digits of some variables
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  probe perturb init.nc -o member3/init.nc --variables T,QV --seed 3"
)]
pub struct Args {
    /// The file or store to copy; it is never changed
    input: PathBuf,
    /// The copy, or a folder to put it in
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    /// The variables to change; group/name for one in a group
    #[arg(long, value_name = "NAMES", value_delimiter = ',', required = true)]
    variables: Vec<String>,
    /// A fraction of each value, or a number of ULPs [default: 1e-14, 1e-6 for float32, or 1 ULP]
    #[arg(long, allow_negative_numbers = true)]
    amplitude: Option<f64>,
    /// How values are moved
    #[arg(long, value_enum, default_value_t)]
    noise: Noise,
    /// Chooses the noise; give each member its own
    #[arg(long)]
    seed: u64,
    /// Values that mark a missing cell although the file does not say so
    #[arg(long, value_name = "VALUE", value_delimiter = ',', allow_hyphen_values = true)]
    missing: Vec<f64>,
    /// The type of a file of bare values, such as 'big-endian float32'; its variable is `values`
    #[arg(long, value_name = "TYPE")]
    raw: Option<Raw>,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let Self { input, mut output, variables, amplitude, noise, seed, missing, raw } = self;
        let is_folder = output.is_dir() || output.as_os_str().as_encoded_bytes().ends_with(b"/");
        if is_folder && !input.is_dir() {
            output.extend(input.file_name());
        }
        let perturbation = Perturbation { variables, amplitude, noise, seed, missing, raw };
        let applied = perturb_file(&input, &output, &perturbation)?;
        mitgcm::copy_meta(&input, &output)?;
        let size = match (noise, applied.amplitude.value) {
            (Noise::Uniform, value) => format!("uniform noise of {value:e}"),
            (Noise::Normal, value) => format!("normal noise of {value:e}"),
            (Noise::Ulps, value) => format!("noise of up to {value} ULP"),
        };
        let mut text = format!("wrote {} with {size}, seed {seed}\n", output.display());
        for Changed { variable, cells, changed, .. } in &applied.variables {
            text += &format!("  {variable}: {changed} of {cells} cells changed\n");
        }
        output::print(&text)?;
        Ok(Exit::Passed)
    }
}
