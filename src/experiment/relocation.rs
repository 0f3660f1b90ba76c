//! The paths that a build's settings name, and copies of the build that lead elsewhere.
//!
//! A search makes many programs, and may put none of them in the place of the user's own.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use regex::{Captures, Regex};

use super::resolver::scope;
use super::template::Scope;
use super::{Commands, Experiment, Input, Settings, Value, Variant};

/// A word of a command. It may hold `${NAME:-default}`.
static WORD: LazyLock<Regex> = LazyLock::new(|| pieces_between(r#"\s:=;,'"`|&<>()*?"#));
/// A part of a value such as `PATH`. It may hold spaces too.
static PART: LazyLock<Regex> = LazyLock::new(|| pieces_between(":="));
static SHELL_VARIABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$(\w+)").unwrap());

fn pieces_between(separators: &str) -> Regex {
    Regex::new(&format!(r"(\$\{{([^{{}}]|\{{\w+\}})*\}}|[^{separators}])+")).unwrap()
}

/// A path in a build's settings. Nothing need be there yet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NamedPath {
    /// Absolute, and without `..`.
    pub path: PathBuf,
    pub is_input: bool,
}

impl Experiment {
    /// The paths in the command, `inputs`, `depends` and `env` of a build, or of `[model]`.
    pub fn paths_of(&self, build: Option<&str>) -> Result<Vec<NamedPath>> {
        let mut paths = BTreeSet::new();
        self.rewrite(build, &mut |path| {
            paths.insert(path);
            None
        })?;
        Ok(paths.into_iter().collect())
    }

    /// The value of a build's `{exe}`, if that is a path.
    pub fn exe_of(&self, build: Option<&str>) -> Result<Option<PathBuf>> {
        let layers = Variant::build(build).layers(self)?;
        if !layers.iter().any(|layer| layer.vars.contains_key("exe")) {
            return Ok(None);
        }
        let exe = self.scope_of(&layers, build)?.expand("{exe}")?.real;
        Ok(exe.starts_with('/').then(|| normalized(Path::new(&exe))))
    }

    /// The experiment with further builds. Each is `build` under another name, and has the paths
    /// that go with that name in the place of `moved`.
    pub fn relocated(
        &self,
        build: Option<&str>,
        moved: &[PathBuf],
        copies: &[(String, Vec<PathBuf>)],
    ) -> Result<Self> {
        let variable = |number| format!("probe_moved_{number}");
        let [model, platform, settings] = self.rewrite(build, &mut |named| {
            let number = moved.iter().position(|path| *path == named.path)?;
            Some(format!("{{{}}}", variable(number)))
        })?;
        let mut relocated = self.clone();
        relocated.definition.model = model;
        relocated.definition.platform = platform;
        for (name, paths) in copies {
            let values = paths.iter().map(|path| Value::Text(path.display().to_string()));
            let mut copy = settings.clone();
            copy.vars.extend((0..).map(variable).zip(values));
            relocated.definition.builds.insert(name.clone(), copy);
        }
        Ok(relocated)
    }

    fn scope_of<'a>(&'a self, layers: &'a [Settings], build: Option<&str>) -> Result<Scope<'a>> {
        // Paths into the run folder stay relative, and so are passed over.
        scope(self, layers, 0, build.unwrap_or("reference"), Path::new("."))
    }

    /// The settings of `[model]`, the platform and `build`, with what `replace` gives for each path.
    fn rewrite(
        &self,
        build: Option<&str>,
        replace: &mut dyn FnMut(NamedPath) -> Option<String>,
    ) -> Result<[Settings; 3]> {
        let layers = Variant::build(build).layers(self)?;
        let scope = self.scope_of(&layers, build)?;
        let mut rewriter = Rewriter { scope, folder: &self.folder, replace };
        let own = build.map(|name| self.build(name).cloned()).transpose()?.unwrap_or_default();
        let all = [self.definition.model.clone(), self.definition.platform.clone(), own];
        Ok(all.map(|settings| rewriter.settings(settings)))
    }
}

struct Rewriter<'a> {
    scope: Scope<'a>,
    folder: &'a Path,
    replace: &'a mut dyn FnMut(NamedPath) -> Option<String>,
}

impl Rewriter<'_> {
    fn settings(&mut self, mut settings: Settings) -> Settings {
        if let Some(commands) = &mut settings.command {
            let scripts = commands.all().iter().map(|script| self.text(script, &WORD));
            *commands = Commands::Many(scripts.collect());
        }
        for Input::Path(from) | Input::Renamed { from, .. } in &mut settings.inputs {
            self.listed(from, true);
        }
        settings.depends.iter_mut().for_each(|path| self.listed(path, false));
        settings.env.values_mut().for_each(|value| self.value(value));
        for value in settings.vars.values_mut() {
            // Such a variable is replaced where it is used, since `{root}/model` may move while
            // `{root}/grid.nc` stays.
            let is_one_path = matches!(value, Value::Text(text)
                if self.absolute(text).is_some_and(|path| !path.contains(':')));
            if !is_one_path {
                self.value(value);
            }
        }
        settings
    }

    fn value(&mut self, value: &mut Value) {
        match value {
            Value::Text(text) => *text = self.text(text, &PART),
            Value::List(items) => items.iter_mut().for_each(|item| self.value(item)),
            _ => {}
        }
    }

    /// An item of `inputs` or `depends`, which starts at the experiment file.
    fn listed(&mut self, item: &mut String, is_input: bool) {
        let Ok(text) = self.scope.expand(item) else { return };
        let path = normalized(&self.folder.join(text.real));
        if let Some(new) = (self.replace)(NamedPath { path, is_input }) {
            *item = new;
        }
    }

    fn text(&mut self, text: &str, pieces: &Regex) -> String {
        pieces.replace_all(text, |found: &Captures| self.piece(&found[0])).into_owned()
    }

    fn piece(&mut self, piece: &str) -> String {
        let path = self.absolute(&SHELL_VARIABLE.replace_all(piece, "$${$1}"));
        let named =
            path.map(|path| NamedPath { path: normalized(Path::new(&path)), is_input: false });
        match named.and_then(&mut self.replace) {
            Some(new) if piece.ends_with('/') => new + "/",
            Some(new) => new,
            None => piece.to_owned(),
        }
    }

    fn absolute(&self, template: &str) -> Option<String> {
        Some(self.scope.expand(template).ok()?.real).filter(|text| text.starts_with('/'))
    }
}

/// `path` without `.` and `..`. Links are not followed, since a fresh checkout may lack them.
fn normalized(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            part => plain.push(part),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::super::Resolver;
    use super::*;

    #[test]
    fn a_path_moves_wherever_it_is_named_and_its_neighbours_stay() {
        let text = r#"
            [model]
            command = "{launcher} {exe} --grid={root}/grid {run}/out; '{dir}/../x/a.sh' ./b"
            vars = { root = "/opt/my model", exe = "/trusted", launcher = [] }
            [builds.new]
            vars = { exe = "{root}/bin/model", launcher = ["env", "/opt/wrap"] }
            env.LIBS = "{root}/lib:${PROBE_UNSET:-/usr/lib}"
        "#;
        let experiment = Experiment::parse(Path::new("/usr/case.toml"), text).unwrap();
        let named = experiment.paths_of(Some("new")).unwrap();
        let named: Vec<_> = named.iter().map(|named| named.path.to_str().unwrap()).collect();
        let (exe, lib) = ("/opt/my model/bin/model", "/opt/my model/lib");
        assert_eq!(named, [exe, "/opt/my model/grid", lib, "/opt/wrap", "/usr/lib", "/x/a.sh"]);

        let moved = [exe, lib, "/opt/wrap"].map(PathBuf::from);
        let copy = ("copy".to_owned(), ["/a", "/b", "/c"].map(PathBuf::from).into());
        let relocated = experiment.relocated(Some("new"), &moved, &[copy]).unwrap();
        let variant = Variant::build(Some("copy"));
        let recipe = Resolver::new(&relocated).resolve(&variant, "copy", Path::new("/r")).unwrap();
        assert_eq!(recipe.env["LIBS"], "/b:/usr/lib");
        let command = recipe.command_shown();
        assert!(command.contains("env /c /a --grid=") && command.contains("my model"), "{command}");
    }
}
