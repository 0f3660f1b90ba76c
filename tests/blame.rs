//! `probe blame`, with a real compiler and linker.

mod c_model;
mod common;
mod shell_model;

use std::process::Stdio;

use c_model::{Project, ROUNDED, WRONG};
use common::{Ended, Transcript};
use serde_json::{Value, json};
use shell_model::eventually;

const LINK: &str = "cc {objects} -o new";

/// Compiles the sources as they are into `good/` or `bad/`. No object of the two is the same.
fn compile(project: &Project, build: &str) {
    let flags = if build == "bad" { "-O1" } else { "-O0" };
    project.shell(&format!("mkdir -p {build}; cd {build}; cc {flags} -c ../*.c"));
}

fn blame(project: &Project, flags: &str, link: &str) -> Ended {
    let line = format!("blame --build new --good good --bad bad {flags} --link");
    Ended::of(&mut project.search(&line, link))
}

#[track_caller]
fn found(project: &Project, flags: &str) -> Value {
    blame(project, &format!("{flags} --format json"), LINK).exits(0).json()
}

fn functions(result: &Value) -> &Value {
    &result["culprits"][0]["functions"]
}

#[test]
fn it_finds_culprits_that_fail_alone_and_together_and_keeps_the_users_program() {
    let (_transcript, project) = (Transcript::start(), Project::new(16));
    project.write("flag.c", "int flag = 0;");
    compile(&project, "good");
    project.write("flag.c", "int flag = 1;");
    project.part(3, WRONG);
    project.part(8, "extern int flag; return x * (flag ? 1.02 : 1.01);");
    project.part(5, ROUNDED);
    compile(&project, "bad");
    let look = "cksum new good/* bad/*; stat -c '%y %i' new";
    let before = project.shell(&format!("cc bad/*.o -o new; {look}"));
    let result = found(&project, "");
    assert_eq!(result["objects"], json!(["bad/part3.o", "bad/flag.o", "bad/part8.o"]));
    assert_eq!(result["culprits"][1]["all_needed"], true);
    assert_eq!(result["culprits"][1]["functions"]["groups"], json!([["flag", "part8"]]));
    assert_eq!(result["innocent"], 15);
    // Three times log2(18) and a few to confirm, and then the functions.
    assert!(result["tried"].as_u64().unwrap() <= 30, "{result}");
    // Such a command would write through a link to the user's program.
    blame(&project, "", "cc {objects} -o linked; cp linked new")
        .exits(0)
        .snapshot_lines("^[^!]|left|suspect");
    assert_eq!(project.shell(look), before);
    assert!(!project.path("linked").exists());
}

#[test]
fn bits_find_what_the_baseline_allows() {
    let project = Project::new(4);
    compile(&project, "good");
    project.part(2, ROUNDED);
    compile(&project, "bad");
    blame(&project, "", LINK).exits(2).says("the bad end").says("passes");
    assert_eq!(found(&project, "--bits")["objects"], json!(["bad/part2.o"]));
}

#[test]
fn a_platform_has_its_own_build_and_baseline() {
    let project = Project::new(2);
    project.use_platform();
    compile(&project, "good");
    project.part(1, WRONG);
    compile(&project, "bad");
    assert_eq!(found(&project, "--platform alps")["objects"], json!(["bad/part1.o"]));
}

#[test]
fn it_looks_into_archives_that_call_each_other() {
    let project = Project::new(4);
    project.part(1, "double gain(void); return x * gain();");
    project.write("unused.c", "void absent(void); int main(void) { absent(); }");
    for (build, gain) in [("good", "1.01"), ("bad", "1.02")] {
        project.write("gain.c", format!("double gain(void) {{ return {gain}; }}"));
        compile(&project, build);
        // Two members have one name, one must not be linked at all, and one archive is thin.
        project.shell(&format!(
            "cd {build}; mkdir thin; mv part[13].o thin; ar qcsT libz.a thin/*.o
             ar qcs liba.a part0.o part2.o unused.o; mv gain.o part0.o; ar q liba.a part0.o
             mkdir tools; cc -g -c ../unused.c -o tools/other.o"
        ));
    }
    // The objects lie beside their archives too, and count once.
    let result = found(&project, "--exclude tools/*");
    assert_eq!(result["innocent"].as_u64().unwrap() + result["identical"].as_u64().unwrap(), 6);
    assert_eq!(result["objects"], json!(["bad/liba.a(part0.o#2)"]));
    assert_eq!(functions(&result)["groups"], json!([["gain"]]));
}

#[test]
fn mixtures_that_do_not_link_or_crash_blame_nobody() {
    let project = Project::new(10);
    for (build, name, size) in [("good", "old", 1), ("bad", "renamed", 2)] {
        project.write("a.c", format!("double {name}(double x) {{ return x * 1.01; }}"));
        project.part(9, &format!("double {name}(double); return {name}(x);"));
        project.write("b.c", format!("int size = {size};"));
        project.part(
            7,
            &format!("extern int size; if (size != {size}) __builtin_trap(); return x * 1.01;"),
        );
        compile(&project, build);
        project.part(4, WRONG);
    }
    let result = found(&project, "--points 2");
    assert_eq!((&result["objects"], &result["innocent"]), (&json!(["bad/part4.o"]), &json!(12)));
    let outcomes = result["skipped"].to_string();
    assert!(outcomes.contains("not-built") && outcomes.contains("crashed"), "{outcomes}");
}

#[test]
fn objects_that_share_a_changed_type_fail_only_when_mixed_and_are_not_blamed() {
    let project = Project::new(4);
    for (build, fields) in [("good", "gain, spare"), ("bad", "spare, gain")] {
        let kind = format!("struct constants {{ double {fields}; }}");
        project.write("constants.c", format!("{kind} constants = {{ .gain = 1.01, .spare = 2 }};"));
        project.part(3, &format!("extern {kind} constants; return x * constants.gain;"));
        compile(&project, build);
        project.part(1, WRONG);
    }
    let result = found(&project, "");
    assert_eq!((&result["objects"], &result["innocent"]), (&json!(["bad/part1.o"]), &json!(5)));
}

#[test]
fn it_resumes_after_a_kill() {
    let project = Project::new(8);
    compile(&project, "good");
    project.part(5, WRONG);
    compile(&project, "bad");
    let links = project.write("links", "");
    let link =
        format!("echo >> {0}; [ $(wc -l < {0}) != 4 ] || sleep 300; {LINK}", links.display());
    let mut search = project.search("blame --build new --good good --bad bad --link", &link);
    let mut probe = search.stderr(Stdio::null()).spawn().unwrap();
    eventually("the fourth link starts", || project.read("links").len() == 4);
    probe.kill().unwrap();
    probe.wait().unwrap();
    let result = blame(&project, "--format json", &link).exits(0).json();
    assert_eq!(result["objects"], json!(["bad/part5.o"]));
    assert_eq!(result["tried"], project.read("links").len() - 1);
}

#[test]
fn what_cannot_be_tried_apart_is_not_called_guilty_or_innocent() {
    let (_transcript, project) = (Transcript::start(), Project::new(3));
    compile(&project, "good");
    // Only the bad build has this file. Part 1 needs it, and part 2 needs part 1.
    project.write("helper.c", "double helper(double x) { return x * 1.02; }");
    project.write("part1.c", "int marker; double helper(double), part1(double x);\ndouble part1(double x) { return helper(x); }");
    project.part(2, "extern int marker; return x * 1.01 + marker;");
    compile(&project, "bad");
    let result = found(&project, "");
    assert_eq!(result["objects"], json!(["bad/helper.o", "bad/part1.o"]));
    assert_eq!(result["culprits"][0]["all_needed"], false);
    assert_eq!(result["untested"], json!(["bad/part2.o"]));
    blame(&project, "", LINK).exits(0).snapshot_lines("^[^!]");
}

#[test]
fn it_names_the_function_unless_static_data_ties_it_to_others() {
    let project = Project::new(1);
    let source = |wrong: usize| {
        let step =
            |n| format!("double f{n}(double x) {{ return x + {}; }}\n", u8::from(n == wrong));
        let calls = String::from_iter((0..6).map(|n| format!("x = f{n}(x);")));
        format!(
            "{}double part0(double x) {{ {calls} return x * 1.01; }}",
            String::from_iter((0..6).map(step))
        )
    };
    let build = |sources: [String; 2], flags: &str| {
        for (build, source) in ["good", "bad"].iter().zip(sources) {
            project.write("part0.c", source);
            project.shell(&format!("mkdir -p {build}; cd {build}; cc {flags} -c ../*.c"));
        }
        found(&project, "")
    };
    assert_eq!(functions(&build([source(9), source(4)], ""))["groups"], json!([["f4"]]));

    // Either of these fails alone, as it sees another copy of the variable.
    let shared = "static double offset = 1; void begin(void) { offset = 0; }\n\
                  double shift(double x) { return x + offset; }\n";
    let tied =
        |wrong| shared.to_owned() + &source(wrong).replace("x = f0(x);", "begin(); x = shift(x);");
    let expected = json!({ "outcome": "found", "groups": [["f4"]], "untested": [] });
    assert_eq!(functions(&build([tied(9), tied(4)], "")), &expected);
    let faulty = tied(9).replace("offset = 0", "offset = 2");
    assert_eq!(functions(&build([tied(9), faulty], ""))["outcome"], "inseparable");

    let result = build([source(9), source(4)], "-flto");
    assert_eq!(
        (&result["objects"], &functions(&result)["outcome"]),
        (&json!(["bad/part0.o"]), &json!("no-symbols"))
    );
}

#[test]
fn the_link_command_finds_the_users_scripts_and_libraries() {
    let project = Project::new(3);
    project.shell(
        "mkdir -p lib 'build here'; cc -c part0.c; ar qcs lib/libfirst.a part0.o; rm part0.*",
    );
    project.edit("../new", "../build here/new");
    project.write("link.sh", "cc \"$@\" -Llib -lfirst -o 'build here/new'");
    compile(&project, "good");
    project.part(2, WRONG);
    compile(&project, "bad");
    blame(&project, "", "sh link.sh {objects}").exits(0).says("bad/part2.o");
    assert_eq!(project.shell("ls 'build here'"), "");
}

#[test]
fn bad_input_is_refused() {
    let (_transcript, project) = (Transcript::start(), Project::new(2));
    let refused = |link| blame(&project, "", link).exits(2).snapshot_lines("^! (error| )");
    refused("cc *.o -o new");
    refused(LINK);
    compile(&project, "good");
    project.shell("mkdir bad");
    refused(LINK);
    project.shell("cp good/* bad");
    refused(LINK);
    project.write("bad/libcut.a", "!<arch>\npart0.o/");
    refused(LINK);
    project.part(1, WRONG);
    project.shell("rm bad/*; cc *.c -o new");
    compile(&project, "bad");
    refused("cc {objects} -o elsewhere");
    compile(&project, "good");
    refused(LINK);
}

#[test]
#[ignore = "needs Slurm; see make test-all"]
fn on_slurm_it_tries_several_mixtures_at_once() {
    let project = Project::new(12);
    compile(&project, "good");
    project.part(7, WRONG);
    compile(&project, "bad");
    project.use_slurm();
    let result = blame(&project, "--format json", LINK).exits(0).says("[3/3]").json();
    assert_eq!(result["objects"], json!(["bad/part7.o"]));
}
