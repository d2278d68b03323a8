//! Jobs as a call, and the agent itself, reach them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use agentws_proto::tool::Failure;

use super::job::STOP_GRACE;
use super::{Console, Job, Kind, Launch, Origin, Task, Variables};
use crate::named::Named;
use crate::{Context, Sandbox, os};

/// On one machine, the gateway names here the agent that this one replaces.
const PREVIOUS_BOOT_VARIABLE: &str = "AGENTWS_PREVIOUS_BOOT_ID";

/// Whether a sandbox is in use.
#[derive(Clone, Copy, Debug)]
pub struct Activity {
    /// Whether a command or terminal is running, or a process that one left in the background and that is not yet forgotten.
    pub is_running: bool,
    /// When a call last began or ended, or a job last had input or output, or ended.
    pub last: Instant,
}

/// While one is held, the sandbox counts as running something.
#[derive(Default)]
pub struct Awake(Arc<()>);

impl Sandbox {
    /// Whether anything is running, and when something last happened. It knows nothing of calls in flight.
    pub async fn activity(&self) -> Activity {
        Activity {
            is_running: Arc::strong_count(&self.awake.0) > 1 || self.jobs.is_any_alive().await,
            last: self.jobs.last_active(),
        }
    }

    /// Counts this moment as activity.
    pub fn note_activity(&self) {
        self.jobs.note_activity();
    }

    /// Stops what has been idle for too long, and drops expired output, at the configured interval. Never returns.
    pub async fn clean_up(self: Arc<Self>) {
        let Some(interval) = self.limits.cleanup_interval else { return std::future::pending().await };
        loop {
            tokio::time::sleep(interval).await;
            self.jobs.clean_up();
        }
    }

    /// Ends what an agent that was killed has left running, since no handle reaches it any more. Blocks.
    pub fn end_abandoned_processes(&self) {
        if let Ok(boot_id) = std::env::var(PREVIOUS_BOOT_VARIABLE) {
            os::Tree::of_earlier_jobs(&format!("{boot_id}-")).end(STOP_GRACE);
        }
    }

    /// Ends every process that a call has started, and starts no more.
    pub async fn end_processes(&self) {
        self.jobs.end_all().await;
    }
}

impl Context {
    /// For work that outlives its call and is not a job.
    pub fn stay_awake(&self) -> Awake {
        Awake(self.sandbox.awake.0.clone())
    }

    /// Starts a program, which then lives apart from this call.
    pub async fn start(&self, mut launch: Launch) -> Result<Arc<Job>, Failure> {
        self.prepare_git(&mut launch.environment);
        if let Some(traceparent) = Some(&self.caller().traceparent).filter(|text| !text.is_empty()) {
            launch.environment.entry("TRACEPARENT".to_owned()).or_insert_with(|| traceparent.clone());
        }
        self.sandbox.jobs.start(launch, self.deadline()).await
    }

    /// Starts work of the agent's own as a job. It gives an exit code, or why it could not be done.
    pub async fn start_task<F: Future<Output = Result<i32, Failure>> + Send + 'static>(
        &self,
        task: Task,
        work: impl FnOnce(Console) -> F + Send + 'static,
    ) -> Result<Arc<Job>, Failure> {
        let runner = self.sandbox.jobs.admit_task(task, self.deadline()).await?;
        let job = runner.job.clone();
        tokio::spawn(runner.run(work));
        Ok(job)
    }

    /// The job with this id, or why there is none. Asking counts as using it.
    pub fn job(&self, id: &str) -> Result<Arc<Job>, Failure> {
        self.sandbox.jobs.get(id, Kind::Process)
    }

    /// The terminal with this id or name, or why there is none. Asking counts as using it.
    pub fn terminal(&self, id: &str) -> Result<Arc<Job>, Failure> {
        self.sandbox.jobs.get(id, Kind::Terminal)
    }

    /// The jobs of one kind that are running or whose output is kept, oldest first.
    pub fn jobs(&self, kind: Kind) -> Vec<Arc<Job>> {
        self.sandbox.jobs.list(kind)
    }

    /// The latest jobs since the agent started, forgotten ones included, oldest first.
    pub fn job_history(&self) -> Vec<Arc<Origin>> {
        self.sandbox.jobs.history()
    }

    /// Drops a finished job whose result has been delivered.
    pub fn forget(&self, job: &Job) {
        self.sandbox.jobs.forget(job);
    }

    /// The sets of variables that callers have saved.
    pub fn environment_profiles(&self) -> &Named<Variables> {
        &self.sandbox.jobs.profiles
    }

    /// The variables that every command starts with.
    pub fn base_variables(&self) -> Variables {
        let variables = self.sandbox.jobs.environment.variables(Kind::Process).into_iter();
        variables.map(|(name, value)| (name.display().to_string(), value.display().to_string())).collect()
    }

    /// Whether commands find a program of this name.
    pub fn has_program(&self, name: &str) -> bool {
        self.find_program(name).is_some()
    }

    /// Where commands find a program of this name.
    pub fn find_program(&self, name: &str) -> Option<PathBuf> {
        let variables = self.sandbox.jobs.environment.variables(Kind::Process);
        os::find_program(name, variables.get(std::ffi::OsStr::new("PATH"))?)
    }

    /// The certificate authorities that commands trust, in PEM. Blocks.
    pub fn trusted_authorities(&self) -> Vec<u8> {
        let chosen = self.base_variables().remove("SSL_CERT_FILE");
        let mut files = chosen.as_deref().into_iter().chain(os::SYSTEM_CA_BUNDLES.iter().copied());
        files.find_map(|path| std::fs::read(path).ok()).unwrap_or_default()
    }

    /// Ends any process of this machine and its descendants, as [`Job::stop`] does, but never the agent.
    pub async fn end_process(&self, pid: u32) -> Result<(), Failure> {
        self.blocking(move |_| {
            let failure = |cause: &dyn std::fmt::Display| Failure::new(format!("Cannot kill process {pid}: {cause}."));
            let mut tree = os::Tree::of_process(pid).map_err(|error| failure(&error))?;
            tree.end(STOP_GRACE);
            if tree.is_alive() { Err(failure(&"it, or a child of it, has outlasted KILL")) } else { Ok(()) }
        })
        .await
    }
}
