//! What a project is built with, and the commands that check it, told from its files alone.

use std::collections::BTreeMap;

use agentws_sandbox_core::paths::{Folder, Kind};
use agentws_sandbox_core::prelude::*;

pub(super) const COMPOSE_FILES: &[&str] = &["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"];
const PYTHON_FILES: &[&str] = &["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "tox.ini"];
const GRADLE_FILES: &[&str] = &["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"];
/// How many test files are read to tell which framework they are for.
const MAX_SAMPLED_TESTS: usize = 20;
/// How much of a manifest or a settings file is looked at.
const MAX_TEXT_BYTES: u64 = 1024 * 1024;

/// In the order in which they run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Suite {
    Syntax,
    Lint,
    Typecheck,
    Build,
    Test,
    Compose,
}

impl Suite {
    pub(super) const ALL: [Self; 6] =
        [Self::Syntax, Self::Lint, Self::Typecheck, Self::Build, Self::Test, Self::Compose];
}

#[derive(Default)]
pub(super) struct Survey {
    /// What lies at the top and is not ignored. A folder's name ends with a slash.
    pub(super) names: Vec<String>,
    pub(super) stack: Vec<&'static str>,
    /// Those of package.json.
    pub(super) scripts: Map<String, Value>,
    /// Shell commands, none of which holds the project's own text.
    pub(super) suites: BTreeMap<Suite, Vec<String>>,
}

impl Survey {
    pub(super) async fn of(folder: &Place, context: &Context) -> Result<Self, Failure> {
        let folder = folder.clone();
        context
            .blocking(move |context| {
                let mut survey = Self { names: names_in(&folder)?, ..Self::default() };
                survey.compiled_languages(&folder);
                survey.node(&folder, context);
                survey.python(&folder, context);
                if survey.has(COMPOSE_FILES) {
                    survey.add("compose", [(Suite::Compose, "docker compose config --quiet")]);
                }
                Ok(survey)
            })
            .await
    }

    pub(super) fn has(&self, any_of: &[&str]) -> bool {
        self.names.iter().any(|name| any_of.contains(&name.as_str()))
    }

    fn add(&mut self, language: &'static str, checks: impl IntoIterator<Item = (Suite, impl Into<String>)>) {
        self.stack.push(language);
        for (suite, command) in checks {
            self.suites.entry(suite).or_default().push(command.into());
        }
    }

    fn compiled_languages(&mut self, folder: &Place) {
        use Suite::{Build, Lint, Test, Typecheck};
        if self.has(&["Cargo.toml"]) {
            let checks = [(Lint, "clippy"), (Typecheck, "check"), (Build, "build"), (Test, "test")];
            self.add("rust", checks.map(|(suite, command)| (suite, format!("cargo {command} --workspace"))));
        }
        if self.has(&["go.mod"]) {
            let checks = [(Lint, "vet"), (Build, "build -o /dev/null"), (Test, "test")];
            self.add("go", checks.map(|(suite, command)| (suite, format!("go {command} ./..."))));
        }
        if self.has(&["pom.xml"]) {
            let maven = if exists(folder, "mvnw") { "sh mvnw" } else { "mvn" };
            self.add("java", [(Build, format!("{maven} -B -DskipTests package")), (Test, format!("{maven} -B test"))]);
        } else if self.has(GRADLE_FILES) {
            let checks = [(Build, "assemble"), (Test, "test")];
            self.add("java", checks.map(|(suite, task)| (suite, format!("{} --console=plain {task}", gradle(folder)))));
        }
    }

    fn node(&mut self, folder: &Place, context: &Context) {
        if !self.has(&["package.json"]) {
            return;
        }
        self.scripts = package_scripts(folder, context);
        let program = node_program(folder, context);
        let scripts = [
            (Suite::Lint, "lint"),
            (Suite::Typecheck, "typecheck"),
            (Suite::Typecheck, "type-check"),
            (Suite::Build, "build"),
            (Suite::Test, "test"),
        ];
        // `npm init` writes a test script that only says that there is none.
        let is_real = |script: &Value| script.as_str().is_some_and(|script| !script.contains("no test specified"));
        let present = scripts.into_iter().filter(|(_, name)| self.scripts.get(*name).is_some_and(is_real));
        let mut checks: Vec<_> = present.map(|(suite, name)| (suite, format!("{program} run {name}"))).collect();
        // Otherwise a broken manifest would look like a project with nothing to check.
        if manifest(folder, context).is_none() {
            checks.push((Suite::Syntax, r#"node --eval 'require("./package.json")'"#.to_owned()));
        }
        self.add("node", checks);
    }

    fn python(&mut self, folder: &Place, context: &Context) {
        let has_only_scripts = self.stack.is_empty() && self.names.iter().any(|name| name.ends_with(".py"));
        if !self.has(PYTHON_FILES) && !has_only_scripts {
            return;
        }
        let python = if exists(folder, ".venv/pyvenv.cfg") { ".venv/bin/python" } else { "python3" };
        let settings: String = PYTHON_FILES.iter().filter_map(|name| read_text(folder, name, context)).collect();
        let uses = |tool: &str, files: &[&str]| {
            self.has(files)
                || [format!("[tool.{tool}"), format!("[{tool}]")].iter().any(|table| settings.contains(table))
        };
        let skipped = r"'/(\.[^/]+|venv|node_modules|site-packages)/'";
        let compile =
            format!(r#"{python} -X pycache_prefix="${{TMPDIR:-/tmp}}/pycache" -m compileall -fq -x {skipped} ."#);
        let mut checks = vec![(Suite::Syntax, compile)];
        if uses("ruff", &["ruff.toml", ".ruff.toml"]) {
            checks.push((Suite::Lint, format!("{python} -m ruff check .")));
        }
        if uses("mypy", &["mypy.ini", ".mypy.ini"]) {
            checks.push((Suite::Typecheck, format!("{python} -m mypy .")));
        }
        let runner = match self.has(&["pytest.ini", "conftest.py"]) || settings.contains("pytest") {
            true => Some("pytest".to_owned()),
            false => python_test_runner(folder, context),
        };
        checks.extend(runner.map(|runner| (Suite::Test, format!("{python} -m {runner}"))));
        self.add("python", checks);
    }
}

/// unittest passes when it finds nothing, so it is chosen only where it is sure to find the tests.
fn python_test_runner(project: &Place, context: &Context) -> Option<String> {
    ["tests", "test", "."].into_iter().find_map(|start| {
        let folder = if start == "." { project.clone() } else { project.join(start).ok()? };
        let names = names_in(&folder).ok()?;
        let is_test =
            |name: &&String| (name.starts_with("test") && name.ends_with(".py")) || name.ends_with("_test.py");
        let tests: Vec<_> = names.iter().filter(is_test).take(MAX_SAMPLED_TESTS).collect();
        let has_more = start != "." && names.iter().any(|name| name.ends_with('/') && name != "__pycache__/");
        let is_unittest = |name: &&String| {
            name.starts_with("test") && read_text(&folder, name, context).is_some_and(|text| text.contains("TestCase"))
        };
        let top = if start != "." && exists(&folder, "__init__.py") { " -t ." } else { "" };
        match (tests.is_empty(), !has_more && tests.iter().all(is_unittest)) {
            (true, _) if !has_more => None,
            (false, true) => Some(format!("unittest discover -s {start}{top}")),
            _ => Some("pytest".to_owned()),
        }
    })
}

fn names_in(folder: &Place) -> Result<Vec<String>, Failure> {
    let found = Folder::new(folder.clone()).entries().map_err(|error| folder.failure("list", &error))?;
    let names = found.entries.iter().filter(|entry| !entry.ignored).map(|entry| {
        let slash = if entry.kind == Kind::Folder { "/" } else { "" };
        format!("{}{slash}", entry.place.name())
    });
    Ok(names.collect())
}

pub(in crate::developer) fn exists(folder: &Place, name: &str) -> bool {
    folder.join(name).is_ok_and(|place| place.stat().is_ok())
}

/// The start of a file in `folder`, if there is one that the call may read.
pub(super) fn read_text(folder: &Place, name: &str, context: &Context) -> Option<String> {
    let bytes = context.resolve(folder.path().join(name).to_str()?).ok()?.read_start(MAX_TEXT_BYTES).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}

fn manifest(folder: &Place, context: &Context) -> Option<Value> {
    serde_json::from_str(&read_text(folder, "package.json", context)?).ok()
}

pub(super) fn package_scripts(folder: &Place, context: &Context) -> Map<String, Value> {
    manifest(folder, context).and_then(|manifest| manifest["scripts"].as_object().cloned()).unwrap_or_default()
}

/// The package manager that package.json names, else the one whose lock file is there.
pub(in crate::developer) fn node_program(folder: &Place, context: &Context) -> &'static str {
    const MANAGERS: [(&str, &str); 3] =
        [("pnpm", "pnpm-lock.yaml"), ("yarn", "yarn.lock"), ("npm", "package-lock.json")];
    let manifest = manifest(folder, context).unwrap_or_default();
    let declared =
        MANAGERS.iter().find(|(name, _)| manifest["packageManager"].as_str().is_some_and(|it| it.starts_with(name)));
    declared.or_else(|| MANAGERS.iter().find(|(_, lock)| exists(folder, lock))).map_or("npm", |(name, _)| name)
}

/// The wrapper often loses its executable bit on the way into a repository.
pub(in crate::developer) fn gradle(folder: &Place) -> &'static str {
    if exists(folder, "gradlew") { "bash gradlew" } else { "gradle" }
}
