//! The recipes in `examples/ci`: their commands against a mock forge, and a real CTest.

mod common;
mod nightly;
mod shell_model;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use common::{Ended, PROBE};
use nightly::{LIMIT, case};
use regex::Regex;
use serde_json::{Value, json};
use shell_model::Case;

const RECIPES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/ci");
const TOKEN: &str = "made-up";

/// How a forge's documentation says that comments are reached, and what its jobs are given.
struct Forge {
    recipe: &'static str,
    comments: &'static str,
    update: &'static str,
    api_variable: &'static str,
    env: &'static [(&'static str, &'static str)],
}

const GITLAB: Forge = Forge {
    recipe: "gitlab-ci.yml",
    comments: "/projects/5/merge_requests/7/notes",
    update: "PUT /projects/5/merge_requests/7/notes/",
    api_variable: "CI_API_V4_URL",
    env: &[
        ("CI_MERGE_REQUEST_PROJECT_ID", "5"),
        ("CI_MERGE_REQUEST_IID", "7"),
        ("CI_JOB_URL", "job-9"),
        ("CI_PROJECT_PATH_SLUG", "model"),
    ],
};

const GITHUB: Forge = Forge {
    recipe: "github-pull-request.yml",
    comments: "/repos/group/model/issues/7/comments",
    update: "PATCH /repos/group/model/issues/comments/",
    api_variable: "GITHUB_API_URL",
    env: &[
        ("GITHUB_ACTIONS", "true"),
        ("GITHUB_EVENT_PATH", "event.json"),
        ("GITHUB_REPOSITORY", "group/model"),
        ("GITHUB_SERVER_URL", "forge"),
        ("GITHUB_RUN_ID", "9"),
    ],
};

impl Forge {
    /// The status and the body of the answer to a request. A comment's id is its place.
    fn answer(&self, request: &str, body: &[u8], comments: &mut Vec<String>) -> (u16, Value) {
        let list = format!("GET {}?per_page=100&page=", self.comments);
        if let Some(page) = request.strip_prefix(&list) {
            let all = comments.iter().enumerate().map(|(id, body)| json!({"id": id, "body": body}));
            return (200, all.skip(100 * (page.parse::<usize>().unwrap() - 1)).take(100).collect());
        }
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let Some(text) = body["body"].as_str().filter(|text| text.chars().count() <= 65_536) else {
            return (422, Value::Null);
        };
        match request.strip_prefix(self.update).map(|id| id.parse::<usize>().unwrap()) {
            Some(id) if comments[id].ends_with("by someone else") => return (403, Value::Null),
            Some(id) => comments[id] = text.to_owned(),
            None if request == format!("POST {}", self.comments) => comments.push(text.to_owned()),
            None => return (404, Value::Null),
        }
        (200, json!({}))
    }

    fn serve(&self, mut stream: TcpStream, comments: &mut Vec<String>) {
        let mut reader = BufReader::new(stream.try_clone().unwrap());
        let lines = reader.by_ref().lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
        let mut body = vec![0; header("Content-Length: ").map_or(0, |n| n.parse().unwrap())];
        reader.read_exact(&mut body).unwrap();
        let (status, answer) = match header("Authorization: Bearer ") {
            Some(TOKEN) => self.answer(head[0].trim_end_matches(" HTTP/1.1"), &body, comments),
            _ => (401, Value::Null),
        };
        write!(stream, "HTTP/1.1 {status} -\r\nConnection: close\r\n\r\n{answer}").unwrap();
    }

    /// The one command of the recipe that holds `words`.
    fn step(&self, words: &str) -> String {
        let text = std::fs::read_to_string(Path::new(RECIPES).join(self.recipe)).unwrap();
        let step = Regex::new(&format!("(?m)^ +(?:- run: |run: |- )(.*{words}.*)$")).unwrap();
        step.captures(&text).unwrap()[1].to_owned()
    }
}

/// A shell line with probe on the `PATH`, and nothing of the CI system that runs this test.
fn shell(case: &Case, line: &str) -> Command {
    let own = Path::new(PROBE).parent().unwrap().display();
    let mut command = Command::new("bash");
    command.args(["-ec", line]).current_dir(case.root()).env_clear().env("HOME", case.root());
    command.env("PATH", format!("{own}:{}", std::env::var("PATH").unwrap()));
    command.envs(std::env::var("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
    command
}

fn keeps_one_comment_for_each_platform(forge: &'static Forge) {
    let case = case("[platforms.alps]\n[platforms.lumi]\nbaseline.from = 'alps'");
    case.edit("[\"nightly\"]", "['quick', 'nightly']");
    case.probe("suite --refresh --platform alps").exits(0);
    case.write("event.json", r#"{"pull_request": {"number": 7}}"#);
    std::os::unix::fs::symlink(RECIPES, case.path("ci")).unwrap();

    // Ours come on the second page.
    let mut others = vec!["> <!-- probe-comment alps -->".to_owned(); 120];
    others[3] = "<!-- probe-comment lumi --> by someone else".to_owned();
    let comments = Arc::new(Mutex::new(others.clone()));
    let (listener, served) = (TcpListener::bind("127.0.0.1:0").unwrap(), comments.clone());
    let api = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        listener.incoming().for_each(|own| forge.serve(own.unwrap(), &mut served.lock().unwrap()));
    });
    let run = |words: &str, env: &[(&str, &str)]| {
        let mut step = shell(&case, &forge.step(words));
        step.envs(forge.env.iter().copied()).env(forge.api_variable, &api);
        Ended::of(step.env("PROBE_COMMENT_TOKEN", TOKEN).envs(env.iter().copied()))
    };
    let comment = |platform: &str| {
        run("probe-comment", &[("PROBE_PLATFORM", platform)]).exits(0);
        let all = comments.lock().unwrap();
        assert_eq!(all[..120], others);
        all[120..].to_vec()
    };

    let shift = format!("{:e}", 9.0 * LIMIT);
    run("--tag quick", &[("PROBE_PLATFORM", "alps"), ("SHIFT", &shift)]).exits(1);
    let failed = comment("alps").concat();
    assert!(failed.contains(&case.read("reports/alps/summary.md")) && failed.contains("FAILED"));
    for platform in ["lumi", "alps", "lumi"] {
        run("--tag quick", &[("PROBE_PLATFORM", platform)]).exits(0);
        comment(platform);
    }
    let [alps, lumi] = &comment("alps")[..] else { panic!("{comments:?}") };
    assert!(
        alps.contains("suite: passed") && alps.contains("case@alps") && lumi.contains("case@lumi")
    );

    let line = "- `\"$(é)\" \\ @all`\n";
    case.write("reports/alps/summary.md", line.repeat(9000));
    assert!(comment("alps")[0].contains(&format!("{line}\nThe rest is")));
    std::fs::remove_dir_all(case.path("reports")).unwrap();
    assert!(comment("alps")[0].contains("no result"));
    assert_ne!(run("probe-comment", &[("PROBE_COMMENT_TOKEN", "old")]).says("401").status, 0);

    if forge.recipe == GITLAB.recipe {
        run("--tag nightly", &[("PROBE_PLATFORM", "lumi")]).exits(0);
        case.probe("history case@lumi --history probe-history/model").exits(0);
    }
}

#[test]
fn a_gitlab_merge_request_has_one_comment_for_each_platform() {
    keeps_one_comment_for_each_platform(&GITLAB);
}

#[test]
fn a_github_pull_request_has_one_comment_for_each_platform() {
    keeps_one_comment_for_each_platform(&GITHUB);
}

#[test]
fn ctest_judges_the_target_that_cmake_has_built() {
    let case = case("[platforms.alps]\n[platforms.lumi]");
    case.edit("{ shift = \"${SHIFT:-0}\" }", "{ exe = '${CANDIDATE_EXE:-/bin/false}' }");
    case.probe("ensemble case@alps").exits(0);
    case.probe("tolerance case@alps").exits(0);
    case.write(
        "CMakeLists.txt",
        format!(
            "cmake_minimum_required(VERSION 3.18)\nproject(model C)\nadd_executable(model model.c)\n\
             include(\"{RECIPES}/probe.cmake\")\nenable_testing()\n\
             add_probe_test(EXPERIMENT case BUILD new TARGET model)\n"
        ),
    );
    let ctest = |t: &str, platform: &str| {
        let table = format!(r"time,t,q\n0,1.5,1.0\n1,{t},1.00000000000000000\n");
        case.write(
            "model.c",
            format!("#include <stdio.h>\nint main(void) {{ fputs(\"{table}\", fopen(\"out.csv\", \"w\")); return 0; }}\n"),
        );
        let line = format!(
            "cmake -S . -B 'my build' -DPROBE_PLATFORM={platform}; cmake --build 'my build' --clean-first; \
             cd 'my build'; ctest -L probe --output-on-failure --no-tests=error"
        );
        Ended::of(&mut shell(&case, &line))
    };
    ctest("2.50000000000000000", "alps").exits(0);
    ctest("2.50000001000000000", "alps").exits(8).says("t in out leaves its limit");
    assert!(case.read("my build/reports/probe.case.new/junit.xml").contains("<failure"));
    ctest("2.50000000000000000", "lumi").exits(8).says("no baseline");
}
