//! One repository, and the two ways to run git in it: to read, and to change.

use agentws_sandbox_core::git;
use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::process::{Launch, Variables};
use futures::FutureExt;

use crate::developer::DeveloperTools;
use crate::developer::programs::{self, Captured, Words, words};

/// Settings by which a read would run a program or take the index's lock. Filters, external diffs and text conversion
/// have names of the repository's choosing, and are turned off apart from these.
const READ_SETTINGS: &[(&str, &str)] = &[
    ("color.ui", "never"),
    ("core.fsmonitor", "false"),
    ("core.hooksPath", "/dev/null"),
    ("core.quotePath", "false"),
    ("diff.autoRefreshIndex", "false"),
    ("diff.submodule", "short"),
    ("gpg.openpgp.program", "false"),
    ("gpg.ssh.program", "false"),
    ("gpg.x509.program", "false"),
    ("log.diffMerges", "separate"),
    ("log.showSignature", "false"),
    ("status.submoduleSummary", "false"),
];

/// A partial clone fetches what it lacks, through programs that its configuration names.
const READ_VARIABLES: &[(&str, &str)] =
    &[("GIT_ALLOW_PROTOCOL", "none"), ("GIT_NO_LAZY_FETCH", "1"), ("GIT_OPTIONAL_LOCKS", "0"), ("LANGUAGE", "en")];

#[derive(Default, Deserialize, JsonSchema)]
pub(in crate::developer) struct Where {
    /// Default: the project.
    pub(in crate::developer) cwd: Option<String>,
}

impl Where {
    pub(in crate::developer) async fn open<'a>(&self, context: &'a Context) -> Result<Repository<'a>, Failure> {
        Repository::open(context.resolve_folder(self.cwd.as_deref())?, context).await
    }
}

pub(in crate::developer) struct Repository<'a> {
    pub(super) context: &'a Context,
    pub(super) folder: Place,
    /// Shared by all of its work trees.
    git_dir: String,
    read_variables: Variables,
}

impl<'a> Repository<'a> {
    pub(in crate::developer) async fn open(folder: Place, context: &'a Context) -> Result<Self, Failure> {
        let read_variables = READ_VARIABLES.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect();
        let mut this = Self { context, folder, git_dir: String::new(), read_variables };
        let (found, listed) = tokio::try_join!(
            this.ask(["rev-parse", "--path-format=absolute", "--git-common-dir"]),
            this.ask(["config", "-z", "--show-scope", "--name-only", "--get-regexp", r"^filter\."]),
        )?;
        if found.stderr.contains("not a git repository") {
            bail!(
                "`{}` is not in a git repository. Pass a repository's folder as `cwd`, open it as the project, or \
                 clone or `git init` one.",
                this.folder.path().display()
            );
        }
        this.git_dir = succeeded(found)?.trim_end_matches('\n').into();
        let mut settings: Vec<_> = READ_SETTINGS.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect();
        let mut fields = listed.stdout.split_terminator('\0');
        while let Some((scope, key)) = fields.next().zip(fields.next()) {
            if key.contains(char::REPLACEMENT_CHARACTER) || !key.starts_with("filter.") {
                bail!("This repository's filters cannot be turned off. Use git in run_command.");
            }
            // The user's own filters, such as Git LFS, stay on. An empty value is also false, for `required`.
            if let Some((filter, _)) = key.rsplit_once('.').filter(|_| !matches!(scope, "system" | "global")) {
                let parts = ["clean", "smudge", "process", "required"];
                settings.extend(parts.map(|part| (format!("{filter}.{part}"), String::new())));
            }
        }
        git::configure(&mut this.read_variables, settings);
        Ok(this)
    }

    /// Runs a command that only reads, and that may fail.
    pub(super) async fn ask(&self, arguments: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Captured, Failure> {
        let mut launch = self.launch(words(arguments))?;
        launch.environment.clone_from(&self.read_variables);
        programs::capture(launch, self.context).await
    }

    /// The one line that a command prints, if it succeeds.
    pub(in crate::developer) async fn line(&self, arguments: &[&str]) -> Result<Option<String>, Failure> {
        let answer = self.ask(arguments).await?;
        Ok(answer.stdout.lines().next().filter(|_| answer.succeeded).map(str::to_owned))
    }

    /// What a command that only reads prints. It must succeed.
    pub(super) async fn read(&self, arguments: Words) -> Result<String, Failure> {
        succeeded(self.ask(arguments).await?)
    }

    /// The same as a result, which says `if_empty` rather than nothing.
    pub(super) async fn show(&self, arguments: Words, if_empty: &str) -> Outcome {
        let text = self.read(arguments).await?;
        Ok(Output::Text(if text.is_empty() { if_empty.to_owned() } else { text }))
    }

    pub(super) fn launch(&self, arguments: Words) -> Result<Launch, Failure> {
        programs::launch([words(["git"]), arguments].concat(), &self.folder, self.context)
    }

    /// Runs a command that changes the repository, after any other that a tool is running there.
    pub(super) async fn change(&self, launch: Launch) -> Outcome {
        let changing = &self.context.family::<DeveloperTools>().changing;
        let Ok(guard) = tokio::time::timeout_at(self.context.deadline().into(), changing.lock(&self.git_dir)).await
        else {
            let holder = changing.holder(&self.git_dir).unwrap_or_else(|| "another call".to_owned());
            bail!(Conflict, "Nothing was run: {holder} is still changing {}. Wait for it.", self.git_dir);
        };
        let report = programs::run(launch, self.context).await?;
        // A command that outlasts its call keeps the lock.
        if let Some(job) = report.process_id.as_ref().and_then(|id| self.context.jobs().process(id).ok()) {
            guard.name_holder(format!("the process {}", job.id()));
            tokio::spawn(job.finished().map(|()| drop(guard)));
        }
        report.into_outcome(self.context)
    }

    /// Where `path` leads from the folder, if the call may go there.
    pub(super) fn resolve(&self, path: &str) -> Result<Place, Failure> {
        self.context.resolve_entry(&self.folder.path().join(path).to_string_lossy())
    }

    /// `--`, then each path in a form that is neither an option nor a pattern. Nothing if there are none.
    pub(super) fn pathspecs(&self, paths: &[String]) -> Result<Words, Failure> {
        let mut specs = if paths.is_empty() { Vec::new() } else { words(["--"]) };
        for path in paths {
            let place = self.resolve(path)?;
            let relative = place.path().strip_prefix(self.folder.path()).unwrap_or(place.path()).to_string_lossy();
            specs.push(format!(":(literal){}", if relative.is_empty() { "." } else { &relative }));
        }
        Ok(specs)
    }
}

fn succeeded(answer: Captured) -> Result<String, Failure> {
    if answer.succeeded { Ok(answer.stdout) } else { Err(failure!("git failed: {}", answer.stderr.trim())) }
}
