//! `performance` and `performance-check`.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::Project;
use crate::common::{Scratch, Transcript};
use crate::files::mutated;

fn log(total: u32, finish: &str) -> String {
    let heading = " name        # calls   t_min   min rank   t_max   total min (s)   total max (s)";
    let timer = |name: &str, seconds: u32| {
        format!("{name:14} 3  0.5s  [2]  1h02m03s  1.0  {seconds}.000 \n")
    };
    let others =
        [" io", "  L read", "     L wait", "  L write", " last"].map(|name| timer(name, 1));
    format!(
        "Sun Jun 26 20:06:46 CEST 2022\n Revision  : abc123\n step: 1 at 00:00:10\n\
         {heading}\n{}{heading}\n ------\n{}{}{finish}\n",
        timer(" output", 1),
        timer(" total", total),
        others.concat()
    )
}

fn read(project: &Project, name: &str) -> Value {
    serde_json::from_str(&project.read(name)).unwrap()
}

#[test]
fn a_log_becomes_probtests_database() {
    let _transcript = Transcript::start();
    let project = Project(Scratch::new());
    project.write("run/LOG.1.o", log(100, "Mon 27 Jun 2022 01:02:03 PM CEST"));
    project.run("performance --timing-regex run/LOG.* --timing-database db/a").exits(0);
    let meta = json!({
        "start_time": "2022-06-26T20:06:46", "finish_time": "2022-06-27T13:02:03",
        "revision": "abc123", "branch": null, "n_tables": 1, "entries": [6],
    });
    assert_eq!(read(&project, "db/a_meta.json"), meta);
    let wait = &read(&project, "db/a_0_tree.json")["children"][1]["children"][0]["children"][0];
    assert_eq!(
        *wait,
        json!({ "name": "wait", "ancestry": ["root", "io", "read"], "children": [] })
    );
    let total = &read(&project, "db/a_0_data.json")["data"][0];
    assert_eq!(
        [&total["t_max"], &total["min rank"], &total["total max (s)"]],
        [3723.0, 2.0, 100.0]
    );
    project.write("run/LOG.2.o", "");
    project
        .run("performance --log_file run/LOG.* --timing-database db/a")
        .exits(2)
        .says("2 files")
        .snapshot();
    project.run("performance --log_file run/LOG.2.o --timing-database db/a").exits(2).snapshot();
}

#[test]
fn the_latest_run_is_judged() {
    let project = Project(Scratch::new());
    let store = |base: &str, total: u32, day: u32| {
        project.write("log", log(total, &format!("2022-07-{day:02} 10:00:00")));
        project
            .run(&format!("performance --log_file log --timing-database {base} --append-time True"))
            .exits(0)
    };
    let check = "performance-check --timing-current now --timing-reference then";
    store("then", 100, 1);
    store("now", 112, 2);
    project.run(check).exits(0).says("RESULT: performance_check PASSED!").says("allowed= 112.200");
    store("now", 113, 3);
    store("now", 113, 3).says("already");
    assert_eq!(read(&project, "now_meta.json")["entries"], json!([[6], [6]]));
    project
        .run(&format!("{check} --timer-sections total,io --i-table -1"))
        .exits(1)
        .says("FAILED (regions: total)");
    for flags in ["--timer-sections absent", "--tolerance-factor nan", "--i-table 1"] {
        project.run(&format!("{check} {flags}")).exits(2).says("CRASHED");
    }
}

#[test]
fn mutated_logs_and_text_tables_never_panic() {
    let (project, mut random) = (Project(Scratch::new()), ChaCha8Rng::seed_from_u64(3));
    let table = "title\n1 0.5 1 10 0\n1 0.5 2 20 0\n2 1.0 1 30 0\n2 1.0 2 40 0\n";
    for _ in 0..40 {
        project.write("log", mutated(&log(1, "2022-07-01T10:00:00"), &mut random));
        project.write("t", mutated(table, &mut random));
        for line in [
            "performance --log_file log --timing-database a",
            "stats --model-output-dir . --stats-file-name s --file-id tracer_total_integrals t",
        ] {
            let ended = project.run(line);
            assert!(
                [0, 2].contains(&ended.status) && !ended.stderr.contains("panicked"),
                "{ended:?}"
            );
        }
    }
}

/// Five runs of four revisions. The first is more than 20 weeks before the last.
fn with_history() -> Project {
    let project = Project(Scratch::new());
    for (total, day, revision) in [
        (500, "01-03", "0000000000"),
        (100, "06-01", "aaaaaaaaaa"),
        (103, "06-11", "aaaaaaaaaa"),
        (120, "07-01", "bbbbbbbbbb"),
        (110, "07-21", "cccccccccc"),
    ] {
        project
            .write("log", log(total, &format!("2022-{day} 10:00:00")).replace("abc123", revision));
        project.run("performance --log_file log --timing-database db --append-time True").exits(0);
    }
    project
}

const PLOT: &str = "--timing-database db --experiment-name amip --savedir plots --timing-names";

#[test]
fn changes_by_revision_are_those_that_probtest_draws() {
    let project = with_history();
    let ended = project.run(&format!("performance-meta-data {PLOT} total")).exits(0);
    let ended =
        ended.says("total aaaaaaaa +0.000 s total bbbbbbbb +18.500 s total cccccccc -10.000 s");
    assert!(!ended.stdout.contains("00000000"));
    let blue = project.pixels("plots/perf_meta_amip_total.png", [0, 114, 178]);
    let [rise, fall] = [430, 670].map(|x| blue.iter().filter(|pixel| pixel[0] == x).count() as f64);
    assert!((rise / fall - 1.85).abs() < 0.03, "{rise} and {fall}");
}

#[test]
fn a_timer_is_drawn_by_date_with_its_children() {
    let _transcript = Transcript::start();
    let project = with_history();
    project.run(&format!("performance-plot {PLOT} total,io")).exits(0).snapshot();
    let children = [[0, 114, 178], [230, 140, 0], [0, 158, 115]];
    let drawn = children.map(|colour| !project.pixels("plots/perf_amip_io.png", colour).is_empty());
    assert_eq!(drawn, [true, true, false]);
    // The axes span 140 days and 140 s, and the slowest run is 21 days before their end.
    let black = project.pixels("plots/perf_amip_total.png", [0; 3]);
    let inside = black.into_iter().filter(|[x, y]| (73..791).contains(x) && (37..505).contains(y));
    let [x, y] = inside.min_by_key(|[_, y]| *y).unwrap();
    assert!(
        x.abs_diff(72 + 719 * 119 / 140) <= 2 && y.abs_diff(36 + 469 * 20 / 140) <= 2,
        "{x}, {y}"
    );
    project.run(&format!("performance-plot {PLOT} total,absent")).exits(2).snapshot();
    project.run(&format!("performance-meta-data {PLOT} total --i-table 1")).exits(2).snapshot();
}
