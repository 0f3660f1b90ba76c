//! MITgcm's tiles, which are read as one field, and drafts for runs that have many files.

mod common;

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use common::Scratch;
use probe::internal::{Buffer, Region, open_dataset, unravel};

/// Levels, rows and columns.
const DOMAIN: [usize; 3] = [2, 4, 6];

fn smooth([z, y, x]: [usize; 3]) -> f64 {
    0.5 + (100 * z + 10 * y + x) as f64
}

/// A field as `across` × `up` tiles, or as one file for the whole domain.
fn write(
    scratch: &Scratch,
    stem: &str,
    tiles: Option<[usize; 2]>,
    value: impl Fn([usize; 3]) -> f64,
) {
    let ([nz, ny, nx], [across, up]) = (DOMAIN, tiles.unwrap_or([1, 1]));
    let (width, height) = (nx / across, ny / up);
    for (i, j) in (0..across * up).map(|tile| (tile % across, tile / across)) {
        let name = tiles.map_or(stem.to_owned(), |_| format!("{stem}.{:03}.{:03}", i + 1, j + 1));
        let (x, y) = (i * width, j * height);
        let cells = (0..nz * height * width).map(|at| unravel(at, &[nz, height, width]));
        let bytes = cells.flat_map(|at| value([at[0], y + at[1], x + at[2]]).to_be_bytes());
        scratch.write(&format!("{name}.data"), Vec::from_iter(bytes));
        let list = format!(
            "{nx}, {}, {}, {ny}, {}, {}, {nz}, 1, {nz}",
            x + 1,
            x + width,
            y + 1,
            y + height
        );
        let time = stem.rsplit_once('.').map(|(_, step)| format!("timeStepNumber = [ {step} ];"));
        let meta = format!(
            "nDims = [ 3 ];\ndimList = [ {list} ];\ndataprec = [ 'float64' ];\nnrecords = [ 1 ];\n"
        );
        scratch.write(&format!("{name}.meta"), meta + &time.unwrap_or_default());
    }
}

fn write_run(scratch: &Scratch, run: &str, tiles: Option<[usize; 2]>) {
    for stem in ["Depth", "T.1", "T.2"] {
        write(scratch, &format!("{run}/{stem}"), tiles, smooth);
    }
}

#[test]
fn any_box_across_tiles_has_the_domain_s_values() {
    let scratch = Scratch::new();
    write(&scratch, "T.1", Some([3, 2]), smooth);
    let dataset = open_dataset(&scratch.path("T.1.data")).unwrap();
    let (position, mut buffer) = (dataset.position("T").unwrap(), Buffer::default());
    assert_eq!(dataset.variables[position].shape(), DOMAIN);
    for region in [Region::whole(&DOMAIN), Region { start: vec![1, 1, 1], count: vec![1, 2, 4] }] {
        let bytes = buffer.bytes(region.cells() * 8);
        dataset.open().unwrap().read(position, &region, bytes).unwrap();
        let cells = (0..region.cells()).map(|at| unravel(at, &region.count));
        let expected = cells.map(|at| smooth([0, 1, 2].map(|d| region.start[d] + at[d])));
        assert_eq!(dataset.variables[position].scalar.widen_all(bytes), Vec::from_iter(expected));
    }
}

#[test]
fn other_tiles_give_the_same_run_and_one_cell_does_not() {
    let scratch = Scratch::new();
    write_run(&scratch, "a", Some([2, 2]));
    for (run, tiles) in [("b", Some([3, 1])), ("c", None)] {
        write_run(&scratch, run, tiles);
        scratch.probe(&format!("diff a {run}")).exits(0).says("IDENTICAL");
    }
    write(&scratch, "b/T.2", Some([3, 1]), |at| smooth(at) + f64::from(at == [1, 3, 5]));
    scratch.probe("diff a b").exits(1).says("[step=1, z=1, y=3, x=5]");
    write(&scratch, "c/Depth", None, |_| 1.0);
    scratch.probe("diff a c --ignore Depth.data=fixed").exits(0);
}

#[test]
fn a_lost_damaged_or_misplaced_tile_never_passes() {
    let spoilt = |spoil: &dyn Fn(&Scratch)| {
        let scratch = Scratch::new();
        write_run(&scratch, "a", Some([2, 2]));
        write_run(&scratch, "b", Some([2, 2]));
        spoil(&scratch);
        scratch.probe("diff a b")
    };
    let [data, meta] = ["b/T.2.002.002.data", "b/T.2.002.002.meta"];
    spoilt(&|own| [data, meta].iter().for_each(|name| fs::remove_file(own.path(name)).unwrap()))
        .exits(1);
    spoilt(&|own| drop(own.write(data, [0; 8]))).exits(2).says(data);
    spoilt(&|own| drop(own.write(meta, own.read("b/T.2.001.002.meta")))).exits(1);
    spoilt(&|own| drop(own.write(meta, own.read(meta).replace("[ 2 ]", "[ 3 ]")))).exits(1);
}

#[test]
fn an_ignored_tile_hides_no_other() {
    let scratch = Scratch::new();
    write_run(&scratch, "a", Some([2, 2]));
    write_run(&scratch, "b", Some([2, 2]));
    let diff = || scratch.probe("diff a b --ignore T.*.001.001.data=land");
    for (cell, status) in [([0, 0, 0], 0), ([0, 3, 5], 1)] {
        write(&scratch, "b/T.2", Some([2, 2]), |at| smooth(at) + f64::from(at == cell));
        diff().exits(status);
    }
}

#[test]
fn a_draft_perturbs_all_tiles_and_stages_no_state_that_the_run_wrote() {
    let scratch = Scratch::new();
    write(&scratch, "run/pickup.0", Some([2, 2]), smooth);
    scratch.write("run/namelist", "&run\n steps = 2\n/\n");
    let earlier = SystemTime::now() - Duration::from_secs(600);
    for file in scratch.path("run").read_dir().unwrap() {
        File::open(file.unwrap().path()).unwrap().set_modified(earlier).unwrap();
    }
    for field in 'A'..='P' {
        write(&scratch, &format!("run/{field}.1"), Some([2, 2]), smooth);
    }
    write(&scratch, "run/pickup.2", Some([2, 2]), smooth);
    scratch.probe("init run --name case").exits(0);
    let text = scratch.read("experiments/case.toml");
    let draft: toml::Table = text.parse().unwrap();
    assert_eq!(draft["model"]["inputs"].as_array().unwrap().len(), 9, "{text}");
    assert_eq!(draft["ensemble"]["fields"].as_table().unwrap().len(), 4, "{text}");
    assert!(!text.contains("pickup.2") && !draft.contains_key("output"), "{text}");
}
