//! Modules depend one way, as docs/ARCHITECTURE.md draws them.

use std::collections::BTreeMap;
use std::path::Path;

use regex::Regex;

/// Lowest first. A module may use those in the layers before its own, and those before it in its own.
const LAYERS: [&[&str]; 5] = [
    &["formats", "experiment", "runner"],
    &["perturb", "stats", "tolerance", "check", "explain", "diff", "ect"],
    &["store"],
    &["outcome", "report", "workflow"],
    &["model", "probtest", "library", "cli"],
];

/// Each source file's path, module and code, without comments.
fn sources() -> Vec<(String, String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = walkdir::WalkDir::new(&root)
        .min_depth(2)
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    let describe = |path: std::path::PathBuf| {
        let name = path.strip_prefix(&root).unwrap().display().to_string();
        let text = std::fs::read_to_string(&path).unwrap();
        let code: Vec<_> =
            text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
        (name.clone(), name.split('/').next().unwrap().to_owned(), code.join("\n"))
    };
    files.filter(|path| path.extension().is_some_and(|end| end == "rs")).map(describe).collect()
}

#[test]
fn imports_go_downwards() {
    let order = LAYERS.concat();
    let rank = |module: &str| order.iter().position(|known| *known == module);
    let import = Regex::new(r"crate::(\w+|\{[^;]*)").unwrap();
    let first_word = Regex::new(r"(?:^|[{,]\s*)(\w+)").unwrap();
    let mut seen = 0;
    for (path, module, code) in sources() {
        let own = rank(&module).unwrap_or_else(|| panic!("{module} is in no layer"));
        let named = import
            .captures_iter(&code)
            .flat_map(|found| first_word.captures_iter(found.get(1).unwrap().as_str()));
        for used in named
            .map(|word| word[1].to_owned())
            .filter(|used| rank(used).is_some() && *used != module)
        {
            let allowed = match (module.as_str(), used.as_str()) {
                ("model", used) => used == "formats",
                (module, "model") => module == "cli",
                (_, used) => rank(used) < Some(own),
            };
            assert!(allowed, "{path} uses {used}");
            seen += 1;
        }
    }
    assert!(seen > 50);
}

#[test]
fn workflows_use_only_those_listed_before_them() {
    let sources = sources();
    let list = &sources.iter().find(|(path, ..)| path == "workflow/mod.rs").unwrap().2;
    let declared = Regex::new(r"mod (\w+);").unwrap();
    let order: Vec<_> = declared.captures_iter(list).map(|found| found[1].to_owned()).collect();
    assert!(order.len() > 5);
    for (path, _, code) in &sources {
        let Some(own) = order.iter().position(|name| path.starts_with(&format!("workflow/{name}")))
        else {
            continue;
        };
        for later in &order[own + 1..] {
            let import = Regex::new(&format!(r"(workflow|super)::{later}\b")).unwrap();
            assert!(!import.is_match(code), "{path} uses {later}");
        }
    }
}

/// The file that defines `name` of the module in `folder`: a child, the child that the module takes
/// it from, or else the module's own file.
fn home_of(name: &str, folder: &str, files: &BTreeMap<String, String>) -> String {
    let own = format!("{folder}/mod.rs");
    let taken = Regex::new(&format!(r"use (\w+)::[^;]*\b{name}\b")).unwrap();
    let sources = taken.captures_iter(&files[&own]).map(|found| found[1].to_owned());
    let mut children = [name.to_owned()]
        .into_iter()
        .chain(sources)
        .flat_map(|child| [format!("{folder}/{child}.rs"), format!("{folder}/{child}/mod.rs")]);
    children.find(|child| files.contains_key(child)).unwrap_or(own)
}

/// The files that `path` uses, among its siblings, its children and those of its top module.
fn used_by(path: &str, files: &BTreeMap<String, String>) -> Vec<String> {
    let (folder, top) = (path.rsplit_once('/').unwrap().0, path.split('/').next().unwrap());
    let is_parent = path.ends_with("/mod.rs");
    let above = if is_parent { folder.rsplit_once('/').map_or(folder, |up| up.0) } else { folder };
    let import = Regex::new(&format!(r"(super|crate::{top})::(\w+|\{{[^;]*)")).unwrap();
    let first_word = Regex::new(r"(?:^|[{,]\s*)(\w+)").unwrap();
    let mut used = Vec::new();
    // In a file's own tests, `super` is that file.
    for found in import.captures_iter(files[path].split("#[cfg(test)]").next().unwrap()) {
        let folder = if &found[1] == "super" { above } else { top };
        used.extend(
            first_word.captures_iter(&found[2]).map(|name| home_of(&name[1], folder, files)),
        );
    }
    let is_child = |other: &&String| is_parent && other.starts_with(&format!("{folder}/"));
    used.extend(files.keys().filter(is_child).cloned());
    used.retain(|other| other != path);
    used
}

#[test]
fn files_import_one_way_within_these_modules() {
    let files = sources().into_iter().map(|(path, _, code)| (path, code)).collect();
    let files: &BTreeMap<_, _> = &files;
    let modules = [
        "probtest/",
        "formats/netcdf/",
        "formats/grib/",
        "model/",
        "experiment/",
        "workflow/runs/",
        "workflow/search/",
    ];
    for module in modules {
        let own = files.keys().filter(|path| path.starts_with(module));
        let mut left: BTreeMap<_, _> = own.map(|path| (path, used_by(path, files))).collect();
        assert!(left.len() > 5, "{module}");
        // A file that uses none of those that are left is in no circle.
        while let Some((&free, _)) =
            left.iter().find(|(_, used)| !used.iter().any(|other| left.contains_key(other)))
        {
            left.remove(free);
        }
        assert!(left.is_empty(), "there is a circle among {left:#?}");
    }
}

#[test]
fn only_the_command_line_prints_or_exits() {
    let speaks = Regex::new(r"\b(e?print(ln)?!|process::exit|io::stdout\(|io::stderr\()").unwrap();
    for (path, _, code) in sources().iter().filter(|(_, module, _)| module != "cli") {
        assert!(!speaks.is_match(code), "{path} prints or exits");
    }
}
