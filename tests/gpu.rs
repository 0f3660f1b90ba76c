//! The CUDA port, without a GPU: NVRTC compiles its kernels, and a mock driver (tests/gpu/) runs
//! the same source on the host, under the port's own host code.

mod common;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use common::{Ended, PROBE, Scratch};
use probe::internal::{Bug, Compiled, Precision, compile_cuda, cuda_card};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/gpu");
/// As NVRTC does, the compiler fuses what it can, if the host has the instruction.
const FUSED: &str = "-march=native -ffp-contract=fast";
const STRICT: &str = "-ffp-contract=off";

/// The folder of the mock libraries.
static MOCK: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("mock-cuda");
    let _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir_all(&folder).unwrap();
    for (source, library) in [("driver.cpp", "libcuda.so"), ("nvrtc.cpp", "libnvrtc.so.13")] {
        let mut compiler = Command::new(std::env::var_os("CXX").unwrap_or("c++".into()));
        compiler.args(["-std=c++17", "-shared", "-fPIC", source, "-ldl", "-o"]);
        Ended::of(compiler.arg(folder.join(library)).current_dir(SOURCES)).exits(0);
    }
    folder
});

fn on_mock(mut command: Command, rounding: &str) -> Command {
    for (variable, first) in [("LD_LIBRARY_PATH", MOCK.as_path()), ("PATH", Path::new(SOURCES))] {
        let others = std::env::var_os(variable).unwrap_or_default();
        let path = [first.to_owned()].into_iter().chain(std::env::split_paths(&others));
        command.env(variable, std::env::join_paths(path).unwrap());
    }
    command.env("MOCK_FOLDER", &*MOCK).env("MOCK_HEADERS", SOURCES).env("MOCK_FLAGS", rounding);
    command.env("CUDA_VISIBLE_DEVICES", "0");
    command
}

/// The bytes of a run's output.
fn output(scratch: &Scratch, rounding: &str, flags: &str) -> Vec<u8> {
    let model = scratch.command(["model"].into_iter().chain(flags.split_whitespace()));
    Ended::of(&mut on_mock(model, rounding)).exits(0);
    std::fs::read(scratch.path("output.nc")).unwrap()
}

#[test]
#[ignore = "needs NVRTC; see make test-all"]
fn nvrtc_compiles_the_kernels_without_warnings_or_spills() {
    // SAFETY: this only loads the library.
    let is_present = unsafe { cudarc::nvrtc::sys::is_culib_present() };
    assert!(is_present, "set LD_LIBRARY_PATH=$(scripts/gpu-nvrtc)");
    for (precision, capability) in [(Precision::Double, 90), (Precision::Single, 80)] {
        let Compiled { image, log } = compile_cuda(precision, Bug::None, capability).unwrap();
        assert!(image.starts_with(b"\x7fELF") && !log.contains("warning"), "{log}");
        let mut frames = log.lines().filter(|line| line.contains("stack frame"));
        assert!(frames.all(|line| line.contains(" 0 bytes stack")), "{log}");
    }

    // A card that is newer than the compiler gets PTX, which also shows the instructions.
    let ptx = |precision, bug| {
        String::from_utf8(compile_cuda(precision, bug, 999).unwrap().image).unwrap()
    };
    let (double, single) = (ptx(Precision::Double, Bug::None), ptx(Precision::Single, Bug::None));
    assert!(double.ends_with('\0') && double.contains("fma.rn.f64") && !single.contains(".f64"));
    let narrows = |ptx: &str| ptx.contains("cvt.rn.f32.f64");
    assert!(!narrows(&double) && narrows(&ptx(Precision::Double, Bug::SingleIntrinsic)));
}

#[test]
fn unfused_dynamics_give_the_bits_of_the_cpu() {
    let scratch = Scratch::new();
    for precision in ["double", "single"] {
        let case =
            format!("--nlon 37 --nlat 13 --nsteps 20 --physics false --precision {precision}");
        let port = output(&scratch, STRICT, &format!("{case} --device cuda --block-size 16"));
        assert!(port == output(&scratch, STRICT, &case), "{precision}");
    }
}

#[test]
fn block_size_graphs_and_restarts_change_no_bit() {
    let scratch = Scratch::new();
    for precision in ["double", "single"] {
        let case = format!("--device cuda --nsteps 45 --output-steps 32 --precision {precision}");
        let base = output(&scratch, FUSED, &format!("{case} --restart-step 25"));
        for mode in ["", "--block-size 7", "--block-size 512", "--graph", "--initial restart.nc"] {
            assert!(
                output(&scratch, FUSED, &format!("{case} {mode}")) == base,
                "{precision} {mode}"
            );
        }
    }
}

/// The script for real hardware fails unless the sound port passes at factor 5, each port bug
/// fails, and the identity modes hold.
#[test]
fn the_port_passes_against_the_cpu_baseline_and_its_bugs_fail() {
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/gpu-run"));
    script.env("PROBE", PROBE).env("SIDE", "8");
    let shown = Ended::of(&mut on_mock(script, FUSED)).exits(0).says("on Mock GPU").stdout;
    assert_eq!(shown.matches("$ probe check --build gpu --factor 5\nPASS").count(), 2);
    for line in Scratch::new().probe("model --list").stdout.lines() {
        if let ["port-bug", bug, _] = line.split('\t').collect::<Vec<_>>()[..] {
            assert!(shown.contains(&format!("={bug} probe check --build gpu --factor 5\nFAIL")));
        }
    }
    assert!(!shown.contains("crash") && !shown.contains("skipped"));
}

#[test]
fn the_demo_includes_the_port_where_there_is_a_gpu() {
    let scratch = Scratch::new();
    (Ended::of(&mut on_mock(scratch.command(["demo", "--keep", "kept"]), FUSED)).exits(0))
        .says("$ probe check --build gpu --factor 5 PASS")
        .says("=single-intrinsic probe check --build gpu --factor 5 FAIL")
        .says("The port ran on Mock GPU");
    assert!(scratch.path("kept/tolerances/shallow-water").exists());
}

#[test]
fn trouble_with_the_device_is_an_error_and_never_a_run_on_the_cpu() {
    let scratch = Scratch::new();
    for (variable, value, message) in [
        ("CUDA_VISIBLE_DEVICES", "", "no usable CUDA device"),
        ("MOCK_FULL", "1", "cannot hold the grid on the GPU"),
        ("MOCK_NO_GRAPHS", "1", "CUDA_ERROR_INVALID_VALUE"),
        ("MOCK_FLAGS", "--no-such-flag", "NVRTC cannot compile"),
    ] {
        let mut command = on_mock(scratch.command(["model", "--device", "cuda", "--graph"]), FUSED);
        Ended::of(command.env(variable, value)).exits(2).says(message);
    }
    if let Err(reason) = cuda_card() {
        scratch.probe("model --device cuda").exits(2).says(&reason.to_string());
    }
    assert!(!scratch.path("output.nc").exists());
}
