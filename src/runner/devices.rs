//! The GPUs of this machine.

use std::process::{Command, Stdio};

/// GPUs, by the ids that their vendor's environment variable takes.
#[derive(Clone, Debug, Default)]
pub struct Devices {
    pub variable: &'static str,
    pub ids: Vec<String>,
}

impl Devices {
    /// Those that the environment allows, as in a Slurm allocation, or else all of NVIDIA's.
    pub fn detect() -> Self {
        let variables = ["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"];
        for variable in variables {
            if let Ok(list) = std::env::var(variable) {
                // CUDA ends the list at the first id that is not valid.
                let valid =
                    |id: &&str| !id.is_empty() && !id.starts_with('-') && *id != "NoDevFiles";
                let ids = list.split(',').map(str::trim).take_while(valid).map(str::to_owned);
                return Self { variable, ids: ids.collect() };
            }
        }
        let listing = Command::new("nvidia-smi").arg("-L").stdin(Stdio::null()).output();
        let listing = listing.ok().filter(|output| output.status.success());
        let text = listing.map(|output| String::from_utf8_lossy(&output.stdout).into_owned());
        let count =
            text.unwrap_or_default().lines().filter(|line| line.starts_with("GPU ")).count();
        Self { variable: variables[0], ids: (0..count).map(|id| id.to_string()).collect() }
    }
}
