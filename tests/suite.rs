//! `probe suite`: statuses, reports and Slurm.

mod browser;
mod common;
mod nightly;
mod shell_model;

use common::{Ended, Transcript};
use nightly::{EXPERIMENT, case, contents, shifted, statuses, with_baseline};
use shell_model::Case;

const REPORTS: [&str; 4] = ["junit.xml", "suite.json", "summary.md", "index.html"];

fn listed(ended: &Ended) -> Vec<String> {
    statuses(&ended.json()).iter().map(|(item, status)| format!("{item} {status}")).collect()
}

#[test]
fn it_carries_on_past_every_kind_of_failure() {
    let _transcript = Transcript::start();
    let case = with_baseline(
        r#"[builds.off]
vars = { shift = "1e-9" }
[builds.crash]
command = "echo out of bounds; exit 3"
[builds.gone]
vars = { exe = "${NO_SUCH_BUILD}/model" }
[builds.gpu]
needs = ["gpu"]
[modes.repeat]
[modes.nproma]
build = "reference"
vars = { shift = "1e-15" }
[modes.gpu-repeat]
build = "gpu"
compare = "repeat""#,
    );
    case.write("experiments/young.toml", EXPERIMENT);
    case.write("experiments/typo.toml", "tag = ['nightly']");
    case.write("experiments/weekly.toml", EXPERIMENT.replace("nightly", "weekly"));
    let run = |line: &str| Ended::of(case.command(line.split(' ')).env("CUDA_VISIBLE_DEVICES", ""));
    let ended = run("suite --tag nightly --format json").exits(2);
    let expected = [
        "case: check crash failed",
        "case: check gone error",
        "case: check gpu skipped",
        "case: check new passed",
        "case: check off failed",
        "case: mode gpu-repeat (gpu) skipped",
        "case: mode nproma failed",
        "case: mode repeat passed",
        "case: mode repeat (new) passed",
        "case: mode repeat (off) passed",
        "typo: setup error",
        "young: check new pending",
    ];
    assert_eq!(listed(&ended), expected);
    assert_eq!(case.read("reports/suite.json"), ended.stdout);
    let junit = case.read("reports/junit.xml");
    for count in [
        "tests=\"12\"",
        "failures=\"3\"",
        "errors=\"3\"",
        "<error message=\"there is no baseline yet",
    ] {
        assert!(junit.contains(count), "{junit}");
    }
    for report in REPORTS {
        assert!(case.read(&format!("reports/{report}")).contains("it needs a GPU"), "{report}");
    }
    assert!(case.read("reports/index.html").contains("href=\"check.case.off.html\""));
    assert!(case.read("reports/check.case.off.html").contains("FAIL"));

    let text = run("suite --tag nightly")
        .says("4 passed, 3 failed, 2 error, 2 skipped, 1 pending")
        .says("| out of bounds");
    assert!(
        text.stdout.lines().all(|line| line.chars().count() <= 100 || line.contains("next: ")),
        "{}",
        text.stdout
    );
    run("suite case --build off")
        .exits(1)
        .says("t in out leaves its limit at step 1")
        .says("mode repeat (off)")
        .snapshot();
    assert!(!case.path("reports/check.case.new.html").exists());
    run("check case --build off").exits(1).snapshot();
    run("suite young").exits(2).says("probe suite young --refresh");
    run("suite case --build gpu").exits(2).snapshot_lines("setup");
}

#[test]
fn a_mode_runs_on_every_build_unless_it_names_some() {
    let case = with_baseline(
        "command = '{exe} {seed} ${LEAK:-0} {noise}'\n[modes.openmp]\nenv.LEAK = '1e-9'",
    );
    let expected =
        ["case: check new passed", "case: mode openmp passed", "case: mode openmp (new) failed"];
    assert_eq!(listed(&case.probe("suite --format json").exits(1)), expected);
    case.edit("env.LEAK", "build = ['reference']\nenv.LEAK");
    assert_eq!(listed(&case.probe("suite --format json").exits(0)), expected[..2]);
}

#[test]
fn what_is_asked_for_and_not_there_is_an_error_in_the_reports() {
    let _transcript = Transcript::start();
    let case = with_baseline("");
    for line in [
        "suite --tag nighty",
        "suite --tag nightly,weekly",
        "suite case cse",
        "suite --build new,old",
    ] {
        case.probe(line).exits(2).snapshot_lines("setup");
        assert!(case.read("reports/junit.xml").contains("errors=\"1\""), "{line}");
    }
    let once = case.probe("suite case experiments/case.toml --tag nightly --format json").exits(0);
    assert_eq!(once.json()["experiments"].as_array().unwrap().len(), 1);

    case.write("experiments/blocked.toml", EXPERIMENT);
    case.write("ensembles/blocked", "a file where its folder should be");
    assert_eq!(
        listed(&case.probe("suite --format json").exits(2)),
        ["blocked: setup error", "case: check new passed"]
    );
    case.write("tolerances/case/spread.csv", "");
    case.probe("suite case").exits(2).says("ERROR check new");
    common::Scratch::new().probe("suite").exits(2).snapshot_lines("experiments");
}

#[test]
fn without_builds_the_model_is_checked_unless_it_cannot_have_a_baseline() {
    let case = case("[modes.tolerance]");
    case.edit("[builds.new]\nvars = { shift = \"${SHIFT:-0}\" }", "");
    let plain = "[model]\ncommand = '{dir}/model 0 0 0'\n[modes.repeat]";
    case.write("experiments/plain.toml", plain);
    let expected = [
        "case: check reference passed",
        "case: mode tolerance passed",
        "case: refresh passed",
        "plain: mode repeat passed",
    ];
    assert_eq!(listed(&case.probe("suite --refresh --format json").exits(0)), expected);
}

#[test]
fn waivers_and_overrides_show_in_every_report_of_a_pass() {
    let case = with_baseline(
        "[[check.waive]]\nvariable = 'q'\nreason = 'tracer is noisy'\n\
         [[check.override]]\nvariable = 't'\nfactor = 50\nreason = 'new solver'",
    );
    let ended = shifted(&case, "suite", 5.0).exits(0).says("× in t");
    let reports = REPORTS.map(|report| case.read(&format!("reports/{report}")));
    for report in reports.iter().chain([&ended.stdout]) {
        assert!(
            report.contains("waived: q: tracer is noisy")
                && report.contains("overridden: t: new solver"),
            "{report}"
        );
    }
}

const NAME: &str = "=<img src=x>&\"`@all` | $(touch x) ]]>";

/// Writes the reports of an experiment whose names and log are markup, and checks their text.
fn reports_with_markup() -> Case {
    let case = with_baseline(&format!(
        "[builds.'{NAME}']\ncommand = '''printf '<b>\\033[2J\\001\\357\\277\\276\\n'; exit 1'''\n\
         [[check.waive]]\nvariable = 'q'\nreason = \"<script>\\n# [x](y)\""
    ));
    std::fs::rename(
        case.path("experiments/case.toml"),
        case.path(&format!("experiments/{NAME}.toml")),
    )
    .unwrap();
    std::fs::rename(case.path("tolerances/case"), case.path(&format!("tolerances/{NAME}")))
        .unwrap();
    let run = || Ended::of(&mut case.command(["suite", "--revision", NAME])).exits(1);
    run();
    assert!(!run().stdout.contains('\x1b'));
    for report in ["junit.xml", "index.html"].map(|report| case.read(&format!("reports/{report}")))
    {
        for markup in ["<img", "<script", "<b>\x1b", "]]>"] {
            assert!(!report.contains(markup), "{markup} in {report}");
        }
        assert!(report.contains("=&lt;img src=x&gt;&amp;&quot;"));
    }
    assert!(!case.read("reports/junit.xml").contains(['\x01', '\x1b', '\u{fffe}']));
    let markdown = case.read("reports/summary.md");
    let spans = regex::Regex::new("`` .*? ``|`[^`\n]*`").unwrap();
    let outside = spans.replace_all(markdown.split_once('\n').unwrap().1, "");
    assert!(markdown.contains(NAME) && !outside.contains(['<', '@', '[', '`', '|']), "{markdown}");
    let pages: Vec<_> =
        contents(&case, "reports").into_keys().filter(|name| name.starts_with("check.")).collect();
    assert!(pages.len() == 2 && !pages.concat().contains(['<', ' ', '$', '"']), "{pages:?}");

    case
}

#[test]
fn hostile_names_stay_text() {
    reports_with_markup();
}

#[test]
#[ignore = "needs Chromium; see make test-all"]
fn a_browser_shows_markup_in_names_as_text() {
    let case = reports_with_markup();
    let mut browser = browser::Browser::start();
    browser.open(&case.path("reports/index.html"), 1100);
    assert_eq!(browser.text("h2").trim(), NAME);
    assert_eq!(browser.ask("document.querySelectorAll('img, script').length"), 0);
    assert_eq!(browser.ask("document.querySelectorAll('svg.plot').length"), 1);
}

#[test]
fn reports_replace_only_reports_and_no_old_pass_outlives_a_killed_suite() {
    let _transcript = Transcript::start();
    let case = with_baseline("");
    case.write("site/index.html", "<html>mine</html>");
    case.probe("suite -o site").exits(2).snapshot();
    assert_eq!(case.read("site/index.html"), "<html>mine</html>");

    case.write("reports/notes.txt", "mine");
    case.probe("suite").exits(0);
    case.edit("[builds.new]", "[builds.new]\ncommand = 'touch {dir}/started; sleep 5'");
    let mut suite = case.command(["suite"]).spawn().unwrap();
    shell_model::eventually("the model starts", || case.path("experiments/started").exists());
    shell_model::signal(suite.id(), "TERM");
    assert_eq!(suite.wait().unwrap().code(), Some(2));
    assert_eq!(Vec::from_iter(contents(&case, "reports").into_keys()), ["notes.txt"]);
    assert_eq!(contents(&case, "history").len(), 1);
}

#[test]
fn a_suite_may_have_more_experiments_than_open_files() {
    let text = format!(
        "[model]\ncommand = '''{}'''\n[modes.repeat]",
        shell_model::SOLVE.replace("{seed}", "")
    );
    let case = Case::of(&text);
    for number in 1..50 {
        case.write(&format!("experiments/{number}.toml"), &text);
    }
    let mut probe = std::process::Command::new("sh");
    probe.args(["-c", "ulimit -n 40 && exec \"$0\" suite --jobs 2", env!("CARGO_BIN_EXE_probe")]);
    Ended::of(probe.current_dir(case.root())).exits(0);
    assert_eq!(case.take_calls().len(), 100);
}

/// Mock commands, whose jobs wait until `release` runs them.
fn cluster(case: &Case) {
    let sbatch = r#"cd "$(dirname "$0")"
echo "$*" >> submitted
id=$(wc -l < submitted) last=
cat > "job$id"
for flag; do case $flag in
    --job-name=*) name=${flag#*=} ;;
    --array=*) last=${flag#*=0-} ;;
esac; done
for task in $([ -n "$last" ] && seq 0 "$last" || echo N/A); do echo "$id|$task|PENDING|$name" >> queue; done
echo "$id""#;
    let release = r#"cd "$(dirname "$0")"
grep "^$1|.*PENDING" queue | while IFS='|' read -r id task rest; do SLURM_ARRAY_TASK_ID=$task bash "job$id"; done
sed "/^$1|/s/PENDING/COMPLETED/" queue > next && mv next queue"#;
    case.script("mock/sbatch", sbatch);
    case.script("mock/release", release);
    case.script("mock/squeue", r#"cat "$(dirname "$0")/queue" 2>/dev/null || true"#);
    case.script("mock/scontrol", "echo 'MaxArraySize = 100'");
    case.script("mock/scancel", "exit 1");
}

#[test]
fn a_detached_suite_is_no_pass_until_all_is_collected_and_submits_nothing_twice() {
    let _transcript = Transcript::start();
    let case = case("[builds.other]\nvars = { noise = '2e-14' }\n[slurm]\npreflight = false");
    cluster(&case);
    let collect = || {
        let mut command = case.command("suite --refresh --executor slurm --detach".split(' '));
        Ended::of(command.env("PATH", case.search_path("mock")))
    };
    let release = |id: &str| {
        Ended::of(std::process::Command::new("sh").arg(case.path("mock/release")).arg(id)).exits(0)
    };
    collect().exits(2).says("Slurm has 5 runs of the ensemble").says("0 passed, 3 pending");
    release("1");
    collect().exits(2).says("Slurm has 1 run of the ensemble");
    release("2");
    collect().exits(2).snapshot_lines("refresh").says("1 passed, 2 pending");
    release("3");
    for _ in 0..2 {
        collect().exits(2).says("1 passed, 1 pending");
    }
    assert!(contents(&case, "history").is_empty());
    release("4");
    collect().exits(0).says("2 passed");
    assert_eq!(case.read("mock/submitted").lines().count(), 4);
    assert_eq!(contents(&case, "history").len(), 1);
}
