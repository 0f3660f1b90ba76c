//! Modules depend one way, as docs/ARCHITECTURE.md draws them.

use std::path::Path;

use regex::Regex;

/// Lowest first. A module may use those in the layers before its own, and those before it in its own.
const LAYERS: [&[&str]; 5] = [
    &["formats", "experiment", "runner"],
    &["perturb", "stats", "tolerance", "check", "diff", "ect"],
    &["store"],
    &["report", "workflow"],
    &["model", "probtest", "cli"],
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

#[test]
fn only_the_command_line_prints_or_exits() {
    let speaks = Regex::new(r"\b(e?print(ln)?!|process::exit|io::stdout\(|io::stderr\()").unwrap();
    for (path, _, code) in sources().iter().filter(|(_, module, _)| module != "cli") {
        assert!(!speaks.is_match(code), "{path} prints or exits");
    }
}
