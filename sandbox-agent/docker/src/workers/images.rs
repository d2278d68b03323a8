//! `worker_pull` and `worker_build`.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;
use std::pin::pin;
use std::time::{Duration, Instant};

use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::process::report::RAN;
use agentws_sandbox_core::process::{Console, Task};
use bollard::errors::Error;
use bollard::query_parameters::{BuildImageOptions, CreateImageOptions};
use futures::StreamExt;

use crate::archive::{self, Exclusions, Packer};
use crate::engine::{Engine, cannot};
use crate::{MANAGES, READS_FILES};

const MAX_REFERENCE_BYTES: usize = 512;
const MAX_RECIPE_BYTES: u64 = 1 << 20;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);
const BUILD_SECONDS: u64 = 86_400;
const IGNORE_FILE: &str = ".dockerignore";
/// The Dockerfile goes under this name, since it may be ignored or lie outside the context.
const SENT_DOCKERFILE: &str = ".agentws.Dockerfile";

/// An image's name, with a tag, since an engine would otherwise pull them all.
pub(super) fn reference(argument: &str, image: &str) -> Result<String, Failure> {
    let image = image.trim();
    let is_valid = image.starts_with(|first: char| first.is_ascii_alphanumeric())
        && image.len() <= MAX_REFERENCE_BYTES
        && image.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-/:@".contains(&byte));
    if !is_valid {
        bail!("`{argument}` must be an image's name, such as app:1, but it is {image:?}.");
    }
    let is_id = image.len() >= 12 && image.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_exact = is_id || image.rsplit('/').next().is_some_and(|last| last.contains([':', '@']));
    Ok(if is_exact { image.to_owned() } else { format!("{image}:latest") })
}

/// Tells of its progress on standard error, in a few lines.
pub(super) async fn pull(engine: &Engine, image: &str, console: &Console) -> Result<(), Failure> {
    let options = CreateImageOptions { from_image: Some(image.to_owned()), ..CreateImageOptions::default() };
    let mut events = pin!(engine.api.create_image(Some(options), None, engine.config.login_for(image)));
    let mut downloaded = BTreeMap::new();
    let mut told = Instant::now();
    console.stderr(format!("Pulling {image}\n")).await;
    while let Some(event) = events.next().await {
        let event = event.map_err(cannot(format!("pull {image}"))).map_err(|failure| {
            failure.followed_by(" Check the name, the network, and for a private image `docker login`.")
        })?;
        let status = event.status.unwrap_or_default();
        match (event.id, event.progress_detail.and_then(|progress| progress.current)) {
            (None, _) => console.stderr(format!("{status}\n")).await,
            (Some(layer), Some(bytes)) if status == "Downloading" => drop(downloaded.insert(layer, bytes)),
            _ => {}
        }
        if told.elapsed() > PROGRESS_INTERVAL {
            told = Instant::now();
            console.stderr(format!("{status}; {} MiB so far\n", downloaded.values().sum::<i64>() >> 20)).await;
        }
    }
    Ok(())
}

/// Pull a Docker image. One that outlasts the call goes on: pass its `process_id` to get_process_output.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Pull {
    /// Such as python:3.13.
    image: String,
}

impl Tool<Context> for Pull {
    const SPEC: Spec = MANAGES.network().tool("worker_pull", Ensures, Callers::WRITERS, &[]);
    const RETURNS: Returns = RAN;

    async fn run(self, context: &Context) -> Outcome {
        let image = reference("image", &self.image)?;
        let engine = Engine::connect(context).await?;
        let task = Task::new(format!("worker_pull {image}"), None, context)?;
        let work = move |console: Console| async move { pull(&engine, &image, &console).await.map(|()| 0) };
        context.jobs().run_task(task, work).await?.into_outcome(context)
    }
}

/// Build a Docker image, with the classic builder. A step that fails gives `exit_code` 1. A build that outlasts the
/// call goes on: pass its `process_id` to get_process_output.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Build {
    /// The image's name, such as app:1.
    tag: String,
    /// The folder to build, less what its .dockerignore names. Default: the project.
    context: Option<String>,
    /// Relative to `context`, or else to the project. Default: Dockerfile.
    dockerfile: Option<String>,
    /// Values for ARG. They stay in the image's history, so pass no secrets.
    #[serde(default)]
    build_args: BTreeMap<String, String>,
    /// Run every step again.
    #[serde(default)]
    no_cache: bool,
    /// Pull newer base images.
    #[serde(default)]
    pull: bool,
    /// If still running then, cancel it. Default: the longest allowed.
    timeout_seconds: Option<u64>,
}

impl Tool<Context> for Build {
    const SPEC: Spec = READS_FILES.programs().network().tool("worker_build", Destructive, Callers::WRITERS, &[]);
    const RETURNS: Returns = RAN;

    async fn run(self, context: &Context) -> Outcome {
        let tag = reference("tag", &self.tag)?;
        let folder = self.context;
        let dockerfile = self.dockerfile;
        let recipe = context.blocking(move |context| Recipe::read(folder.as_deref(), dockerfile.as_deref(), context));
        let recipe = recipe.await?;
        let engine = Engine::connect(context).await?;
        let seconds = self.timeout_seconds.filter(|seconds| *seconds > 0).unwrap_or(BUILD_SECONDS);
        let task = Task::new(format!("worker_build {tag}"), Some(seconds), context)?;
        let options = BuildImageOptions {
            dockerfile: SENT_DOCKERFILE.to_owned(),
            t: Some(tag.clone()),
            nocache: self.no_cache,
            pull: self.pull.then(|| "true".to_owned()),
            rm: true,
            forcerm: true,
            buildargs: Some(self.build_args.into_iter().collect()),
            ..BuildImageOptions::default()
        };
        let mut report = context.jobs().run_task(task, |console| build(engine, recipe, options, console)).await?;
        report.add("image", (report.exit_code == Some(0)).then_some(tag));
        report.into_outcome(context)
    }
}

/// What a build is made from.
struct Recipe {
    folder: Place,
    dockerfile: String,
    ignored: String,
    exclusions: Exclusions,
}

impl Recipe {
    fn read(folder: Option<&str>, dockerfile: Option<&str>, context: &Context) -> Result<Self, Failure> {
        let inside = context.within(folder)?;
        let mut file = inside.resolve(dockerfile.unwrap_or("Dockerfile"))?;
        if let Some(named) = dockerfile.filter(|_| file.stat().is_err()) {
            file = context.resolve(named)?;
        }
        let missing = || file.failure("read", &ErrorKind::NotFound.into());
        let dockerfile = read_text(&file)?.ok_or_else(missing)?;
        let ignored = read_text(&inside.resolve(IGNORE_FILE)?)?.unwrap_or(IGNORE_FILE.to_owned());
        Ok(Self {
            folder: context.resolve_folder(folder)?,
            dockerfile,
            exclusions: Exclusions::parse(&ignored)?,
            ignored,
        })
    }

    /// The engine drops these two files from the context if the second names them.
    fn pack(self, packer: &mut Packer) -> Result<(), Failure> {
        packer.add_tree(&self.folder, Path::new(""), &self.exclusions)?;
        packer.add_text(SENT_DOCKERFILE, &self.dockerfile)?;
        packer.add_text(IGNORE_FILE, &format!("{}\n{SENT_DOCKERFILE}\n", self.ignored))
    }
}

fn read_text(place: &Place) -> Result<Option<String>, Failure> {
    match place.read_start(MAX_RECIPE_BYTES + 1) {
        Ok(bytes) if bytes.len() as u64 > MAX_RECIPE_BYTES => {
            Err(place.failure("read", &ErrorKind::FileTooLarge.into()))
        }
        Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).into_owned())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(place.failure("read", &error)),
    }
}

async fn build(engine: Engine, recipe: Recipe, options: BuildImageOptions, console: Console) -> Result<i32, Failure> {
    let context = engine.context.clone();
    let request = |body| async move {
        let logins = engine.config.logins.clone();
        let body = bollard::body_try_stream(body);
        let mut events = pin!(engine.api.build_image(options, Some(logins), Some(body)));
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => console.stdout(event.stream.unwrap_or_default()).await,
                Err(Error::DockerStreamError { error }) => {
                    let advice = if error.contains("BuildKit") { "\nUse `docker build` in run_command." } else { "" };
                    console.stderr(format!("{error}{advice}\n")).await;
                    return Ok(1);
                }
                Err(error) => return Err(cannot("build that")(error)),
            }
        }
        Ok(0)
    };
    Ok(archive::send(&context, |packer| recipe.pack(packer), request).await?.0)
}
