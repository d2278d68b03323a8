//! A folder with a Compose file, its containers, and running the Compose program on it.

use std::path::Path;

use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::process::{Launch, Program, State};
use agentws_sandbox_core::{hash, named};

use crate::containers::Container;
use crate::engine::{Engine, cannot};

const FILES: &[&str] = &["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"];
const PROJECT_LABEL: &str = "com.docker.compose.project";
const FOLDER_LABEL: &str = "com.docker.compose.project.working_dir";
/// Of what `docker compose run` has started.
const ONE_OFF_LABEL: &str = "com.docker.compose.oneoff";
const STOP_GRACE_SECONDS: i32 = 10;
const OWNER_HASH_CHARS: usize = 12;
const PASSING: &str = "Containers and Docker volumes here are lost when the workspace sleeps or restarts.";

#[derive(Clone)]
pub(super) struct Project {
    pub(super) engine: Engine,
    pub(super) folder: Place,
    /// Within the folder.
    pub(super) context: Context,
}

/// A project's files, as Compose understands them.
pub(super) struct Config {
    pub(super) name: String,
    pub(super) services: Vec<String>,
    pub(super) warnings: Vec<String>,
    /// Compose sees no change in such files, and would leave their containers as they are.
    pub(super) mounts_own_files: bool,
}

impl Project {
    pub(super) async fn open(cwd: Option<&str>, context: &Context) -> Result<Self, Failure> {
        let folder = context.resolve_folder(cwd)?;
        if !FILES.iter().any(|name| folder.join(name).is_ok_and(|file| file.stat().is_ok())) {
            bail!(
                "{} has no Compose file, such as compose.yaml. Name the folder that has one in `cwd`.",
                folder.path().display()
            );
        }
        Self::at(cwd, context).await
    }

    /// As [`Self::open`], whatever the folder holds now.
    pub(super) async fn at(cwd: Option<&str>, context: &Context) -> Result<Self, Failure> {
        let folder = context.resolve_folder(cwd)?;
        Ok(Self { engine: Engine::connect(context).await?, folder, context: context.within(cwd)? })
    }

    pub(super) fn path(&self) -> String {
        self.folder.path().display().to_string()
    }

    /// On another machine's engine, other workspaces have the same paths, so Compose's own name would not be unique.
    fn imposed_name(&self) -> Option<String> {
        let hash = hash::sha256(format!("{}\0{}", self.engine.owner, self.path()).as_bytes());
        (!self.engine.shares_files).then(|| format!("agentws-{}", &hash[..OWNER_HASH_CHARS]))
    }

    pub(super) async fn containers(&self) -> Result<Vec<Container>, Failure> {
        let mut found = match self.imposed_name() {
            Some(name) => self.engine.labelled(PROJECT_LABEL, &name).await?,
            None => self.engine.labelled(FOLDER_LABEL, &self.path()).await?,
        };
        found.retain(|container| container.labels.get(ONE_OFF_LABEL).is_none_or(|is| is != "True"));
        Ok(found)
    }

    pub(super) fn launch(&self, arguments: &[&str], services: &[String]) -> Result<Launch, Failure> {
        let program: &[&str] =
            match ["docker-compose", "docker"].map(|name| self.context.environment().has_program(name)) {
                [true, _] => &["docker-compose"],
                [_, true] => &["docker", "compose"],
                _ => bail!("This workspace has no Compose. Install Docker Compose 2 or later in it."),
            };
        let words = program.iter().chain(arguments).map(|word| (*word).to_owned()).chain(services.iter().cloned());
        let mut launch = Launch::new(Program::from_words(words)?, self.folder.clone());
        launch.timeout = self.context.limits().command_timeout(None);
        launch.environment.insert("DOCKER_HOST".to_owned(), self.engine.config.host.clone());
        launch.environment.extend(self.imposed_name().map(|name| ("COMPOSE_PROJECT_NAME".to_owned(), name)));
        Ok(launch)
    }

    /// Fails unless the files are valid and have these services, and their project's name is nobody else's.
    pub(super) async fn check(&self, services: &[String]) -> Result<Config, Failure> {
        services.iter().try_for_each(|service| named::check_name("services", service))?;
        // Naming a service brings it in even if its profile is off.
        let mut launch = self.launch(&["config", "--format", "json"], services)?;
        launch.verbatim = true;
        let job = self.context.jobs().run_to_end(launch).await?;
        let [stdout, stderr] = job.inspect(State::whole_output);
        let model = serde_json::from_str::<Value>(&stdout).ok().filter(|_| job.origin().exit_code() == Some(0));
        let model = model.ok_or_else(|| {
            failure!("Compose cannot use the project in {}. Correct what it names; version 2 or later is needed. It said:\n{}",
                self.path(),
                stderr.trim())
        })?;
        let name = model["name"].as_str().unwrap_or_default().to_owned();
        let namesakes = self.engine.labelled(PROJECT_LABEL, &name).await?;
        let mut folders = namesakes.iter().filter_map(|container| container.labels.get(FOLDER_LABEL));
        if let Some(other) = folders.find(|other| **other != self.path()) {
            bail!(
                "The engine has a Compose project `{name}` from another folder, {other}, whose containers this one \
                 would replace. Give this one a `name` of its own in its Compose file."
            );
        }
        let services = model["services"].as_object().cloned().unwrap_or_default();
        let said = stderr.lines().map(|line| {
            line.split_once(" msg=")
                .and_then(|(_, quoted)| serde_json::from_str(quoted).ok())
                .unwrap_or(line.to_owned())
        });
        let mounts = services.iter().flat_map(|(name, service)| {
            service["volumes"].as_array().into_iter().flatten().filter_map(|volume| self.warn_of(name, volume))
        });
        let warnings = said.chain(mounts).chain(self.engine.is_sidecar.then(|| PASSING.to_owned())).collect();
        let mut volumes = services.values().flat_map(|service| service["volumes"].as_array().into_iter().flatten());
        let mounts_own_files = volumes.any(|volume| self.own_source(volume).is_some());
        Ok(Config { name, warnings, mounts_own_files, services: services.keys().cloned().collect() })
    }

    /// So that no service has its files replaced under it.
    pub(super) async fn stop(&self) -> Result<(), Failure> {
        let containers = self.containers().await?;
        let running = containers.iter().filter(|container| container.state != "exited");
        let stops = running.map(|container| self.engine.stop(&container.id, STOP_GRACE_SECONDS));
        futures::future::try_join_all(stops).await.map(drop).map_err(cannot("stop the project"))
    }

    /// The whole path of a bind mount in the project, and its path from there.
    fn own_source<'a>(&self, volume: &'a Value) -> Option<(&'a str, &'a Path)> {
        let source = volume["source"].as_str().filter(|_| volume["type"] == "bind")?;
        Some((source, Path::new(source).strip_prefix(self.folder.path()).ok()?))
    }

    fn warn_of(&self, service: &str, volume: &Value) -> Option<String> {
        let (source, inside) = self.own_source(volume)?;
        if !self.engine.shares_files {
            return Some(format!("`{service}` mounts {source}, but the engine does not see this workspace's files."));
        }
        (volume["read_only"] != true).then(|| {
            format!(
                "`{service}` can write to ./{}. A rollback restores that too, unless .gitignore names it.",
                inside.display()
            )
        })
    }
}
