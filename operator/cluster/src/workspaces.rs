//! Finds a caller's workspace and waits for it.

use std::sync::Arc;
use std::time::Duration;

use agentws_api::{AgentWorkspace, AgentWorkspaceClass, Phase, Request, snapshot::VolumeSnapshot};
use agentws_auth::User;
use agentws_backend::{
    Access, Connection, Counts, MachineConnections, Machines, Overview, Shared, Sharing, Target, Volumes, Workspace,
    Workspaces,
};
use agentws_proto::tool::{Failure, FailureKind, cut_middle};
use agentws_proto::v1::Secret;
use async_trait::async_trait;
use kube::Api;
use parking_lot::RwLock;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};

use crate::index::Index;
use crate::provision::{self, WriteError};
use crate::record::{Holder, Record};
use crate::request::{Reply, refused};
use crate::{Config, secrets, watch};

/// How long the watch gets to show a write before it is made again.
pub(crate) const REWRITE_PAUSE: Duration = Duration::from_secs(1);
/// An agent listens moments after its pod has an address, so dialling starts eagerly and then slows.
const FIRST_REDIAL_PAUSE: Duration = Duration::from_millis(10);
const LAST_REDIAL_PAUSE: Duration = Duration::from_millis(250);
const DIAL_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_QUOTED_NAME_BYTES: usize = 128;

#[derive(Default)]
pub(crate) struct Seen {
    pub index: RwLock<Index>,
    pub changed: Notify,
}

impl Seen {
    fn change(&self, change: impl FnOnce(&mut Index)) {
        change(&mut self.index.write());
        self.changed.notify_waiters();
    }
}

pub struct ClusterWorkspaces {
    pub(crate) config: Config,
    pub(crate) api: Api<AgentWorkspace>,
    pub(crate) snapshots: Api<VolumeSnapshot>,
    pub(crate) seen: Arc<Seen>,
    pub(crate) switchboard: Arc<dyn MachineConnections>,
}

/// A workspace that the caller may use.
struct Usable {
    record: Arc<Record>,
    is_default: bool,
    shared: Option<Shared>,
}

enum Step {
    Use(Usable),
    Pin(Arc<Record>),
    Create(Box<AgentWorkspace>),
}

impl ClusterWorkspaces {
    /// Returns once every workspace has been seen. Serving sooner would make second workspaces for their owners.
    pub async fn start(client: kube::Client, config: Config, switchboard: Arc<dyn MachineConnections>) -> Self {
        let seen = Arc::new(Seen::default());
        let (for_workspaces, for_classes, issuer) = (seen.clone(), seen.clone(), config.default_issuer.clone());
        tokio::join!(
            watch::follow(Api::namespaced(client.clone(), &config.namespace), move |name, workspace| {
                for_workspaces.change(|index| index.set_workspace(name, workspace.as_ref(), &issuer));
            }),
            watch::follow(Api::namespaced(client.clone(), &config.namespace), move |name, class| {
                for_classes.change(|index| match class {
                    Some(AgentWorkspaceClass { spec, .. }) => _ = index.classes.insert(name.to_owned(), spec),
                    None => _ = index.classes.remove(name),
                });
            }),
        );
        let snapshots = Api::namespaced(client.clone(), &config.namespace);
        Self { api: Api::namespaced(client, &config.namespace), snapshots, config, seen, switchboard }
    }

    fn next_step(&self, user: &User, name: Option<&str>) -> Result<Step, Failure> {
        let index = self.seen.index.read();
        let usable = index.usable_by(user);
        let position = match name {
            None if usable.first().is_none_or(|first| !first.may_be_default()) => {
                return provision::first_workspace(&self.config, &index, user).map(Box::new).map(Step::Create);
            }
            None => 0,
            Some(name) => match usable.iter().position(|record| record.is_named(name)) {
                Some(position) => position,
                None => return as_guest(&index, user, name, &usable).map(Step::Use),
            },
        };
        let record = usable[position].clone();
        Ok(match record.holder {
            Holder::Owner(_) => {
                Step::Use(Usable { is_default: position == 0 && record.may_be_default(), record, shared: None })
            }
            Holder::Invitee(_) => Step::Pin(record),
        })
    }

    /// A workspace that the caller owns.
    pub(crate) async fn record(&self, target: Target<'_>) -> Result<Arc<Record>, Failure> {
        let usable = self.resolve(target.user, target.workspace, target.deadline).await?;
        usable.shared.map_or(Ok(usable.record), |shared| Err(shared.owners_only()))
    }

    /// A workspace that the caller owns, or is fully trusted with.
    pub(crate) async fn writable(&self, target: Target<'_>) -> Result<Arc<Record>, Failure> {
        let usable = self.resolve(target.user, target.workspace, target.deadline).await?;
        let read_only = usable.shared.filter(|shared| shared.access != Some(Access::ReadWrite));
        read_only.map_or(Ok(usable.record), |shared| Err(shared.owners_only()))
    }

    /// A workspace that the caller may use in any way, with their share if they are a guest.
    pub(crate) async fn usable(&self, target: Target<'_>) -> Result<(Arc<Record>, Option<Shared>), Failure> {
        self.resolve(target.user, target.workspace, target.deadline).await.map(|usable| (usable.record, usable.shared))
    }

    /// Whether a class gives workspaces to this group, or a deploy target lets it approve.
    pub fn names_group(&self, group: &str) -> bool {
        let index = self.seen.index.read();
        let classes = self.config.self_service_classes.iter().filter_map(|name| index.class(name, &self.config));
        let served = classes.filter_map(|class| class.self_service.as_ref()).flat_map(|who| &who.groups);
        let targets = index.all().flat_map(|record| &record.deploy_targets);
        let approving = targets.filter_map(|target| target.approvers.as_ref()).flat_map(|who| &who.groups);
        served.chain(approving).any(|named| named == group)
    }

    /// Only what the watch has shown is used, never the answer to a write, so every replica decides alike.
    async fn resolve(&self, user: &User, name: Option<&str>, deadline: Instant) -> Result<Usable, Failure> {
        let mut write_after = Instant::now();
        let mut written_version = None;
        let mut obstacle = "the cluster has not recorded it yet".to_owned();
        loop {
            let changed = self.seen.changed.notified();
            let step = match self.next_step(user, name)? {
                Step::Use(usable) => return Ok(usable),
                step => step,
            };
            if Instant::now() >= deadline {
                return Err(Failure::new(format!(
                    "Your workspace could not be set up in time: {obstacle}. Nothing was run; try again shortly."
                )));
            }
            let is_due = Instant::now() >= write_after;
            let written = match &step {
                Step::Create(workspace) if is_due => {
                    timeout_at(deadline, provision::create(&self.api, workspace)).await
                }
                Step::Pin(record) if is_due || written_version.as_ref() != Some(&record.resource_version) => {
                    written_version = Some(record.resource_version.clone());
                    timeout_at(deadline, provision::pin(&self.api, record, user)).await
                }
                _ => {
                    timeout_at(write_after.min(deadline), changed).await.ok();
                    continue;
                }
            };
            write_after = Instant::now() + REWRITE_PAUSE;
            match written {
                Ok(Ok(())) | Err(_) => {}
                Ok(Err(WriteError::Unavailable(cause))) => obstacle = cause,
                Ok(Err(WriteError::Refused(cause))) => {
                    return Err(Failure::new(format!(
                        "The cluster refused to set up your workspace: {cause}. Tell the administrator."
                    )));
                }
            }
        }
    }
}

#[async_trait]
impl Workspaces for ClusterWorkspaces {
    async fn list(&self, user: &User, deadline: Instant) -> Result<Vec<Workspace>, Failure> {
        let default = self.resolve(user, None, deadline).await;
        let listed = self.existing(user);
        // A guest need not have one of their own, and nor need the owner of a machine.
        if listed.iter().all(|workspace| workspace.shared.is_none() && workspace.machine.is_none()) {
            default?;
        }
        Ok(listed)
    }

    async fn find(&self, user: &User, name: Option<&str>, deadline: Instant) -> Result<Workspace, Failure> {
        let usable = self.resolve(user, name, deadline).await?;
        Ok(self.summary(&self.seen.index.read(), &usable.record, usable.is_default, usable.shared))
    }

    async fn connect(&self, user: &User, name: Option<&str>, deadline: Instant) -> Result<Connection, Failure> {
        let mut redial_pause = FIRST_REDIAL_PAUSE;
        let mut dial_fault = None;
        let mut woken_version = None;
        loop {
            let changed = self.seen.changed.notified();
            let Usable { record, shared, .. } = self.resolve(user, name, deadline).await?;
            if record.machine.is_some() {
                let client = self.reach_machine(&record, deadline).await?;
                return Ok(Connection { client, workspace: record.name.clone(), shared });
            }
            let time_left = || deadline.saturating_duration_since(Instant::now());
            let mut pause = time_left();
            if record.phase == Phase::Sleeping && woken_version.as_ref() != Some(&record.resource_version) {
                match timeout_at(deadline, self.wake(&record)).await {
                    Ok(Ok(())) => woken_version = Some(record.resource_version.clone()),
                    Ok(Err(WriteError::Refused(cause))) => return Err(refused("wake", &cause)),
                    Ok(Err(WriteError::Unavailable(cause))) => dial_fault = Some(cause),
                    Err(_) => {}
                }
                pause = REWRITE_PAUSE.min(time_left());
            }
            // Dialled whatever the phase: the agent answers before the cluster calls its pod ready.
            if let Some(sandbox) = &record.sandbox {
                match timeout(DIAL_TIMEOUT.min(time_left()), sandbox.client(&self.config.tls_dir)).await {
                    Ok(Ok(client)) => return Ok(Connection { client, workspace: record.name.clone(), shared }),
                    Ok(Err(error)) => dial_fault = Some(error.to_string()),
                    Err(_) => _ = dial_fault.get_or_insert_with(|| "its agent does not answer".to_owned()),
                }
                pause = redial_pause.min(time_left());
                redial_pause = LAST_REDIAL_PAUSE.min(redial_pause.mul_f32(1.25));
            }
            if matches!(record.phase, Phase::Failed | Phase::Suspended) || time_left().is_zero() {
                return Err(unavailable(&record, dial_fault));
            }
            timeout(pause, changed).await.ok();
        }
    }

    async fn secrets(
        &self,
        user: &User,
        name: Option<&str>,
        wanted: &[String],
        deadline: Instant,
    ) -> Result<Vec<Secret>, Failure> {
        let record = self.writable(Target { user, workspace: name, deadline }).await?;
        let grants = secrets::granted(&record, &self.seen.index.read(), &self.config);
        let api = Api::namespaced(self.api.clone().into_client(), &self.config.namespace);
        Ok(secrets::read(&api, &grants, wanted, deadline).await)
    }

    async fn restart(&self, user: &User, workspace: Option<&str>, deadline: Instant) -> Result<(), Failure> {
        let target = Target { user, workspace, deadline };
        let record = unless_suspended(self.writable(target).await?)?;
        if record.machine.is_some() {
            return self.restart_machine(&record, deadline).await;
        }
        match self.ask(target, Request::Restart, None).await? {
            // If it could not start again, connecting to it will say why.
            Reply::Answered(..) => Ok(()),
            Reply::Waiting(record) if record.sandbox.is_none() => Ok(()),
            Reply::Waiting(record) => Err(Failure::new(format!(
                "The restart has been asked for, but is not over ({}). Do not ask again; see workspace_status shortly.",
                record.obstacle()
            ))),
        }
    }

    fn sharing(&self) -> Option<&dyn Sharing> {
        Some(self)
    }

    fn volumes(&self) -> Option<&dyn Volumes> {
        Some(self)
    }

    fn rollouts(&self) -> Option<&dyn agentws_backend::Rollouts> {
        Some(self)
    }

    fn machines(&self) -> Option<&dyn Machines> {
        Some(self)
    }

    fn overview(&self) -> Option<&dyn Overview> {
        Some(self)
    }

    fn counts(&self) -> Counts {
        self.seen.index.read().counts()
    }
}

fn as_guest(index: &Index, user: &User, name: &str, own: &[Arc<Record>]) -> Result<Usable, Failure> {
    let shared = index.shared_with(user);
    match shared.iter().find(|(record, _)| record.name.eq_ignore_ascii_case(name.trim())).cloned() {
        Some((record, shared)) => Ok(Usable { record, is_default: false, shared: Some(shared) }),
        None => Err(not_yours(name, own.iter().chain(shared.iter().map(|(record, _)| record)))),
    }
}

/// An administrator's stop also keeps the files as they are.
pub(crate) fn unless_suspended(record: Arc<Record>) -> Result<Arc<Record>, Failure> {
    if record.phase == Phase::Suspended { Err(unavailable(&record, None)) } else { Ok(record) }
}

/// The same whether the name is someone else's or nobody's, so that names cannot be probed.
fn not_yours<'a>(name: &str, usable: impl Iterator<Item = &'a Arc<Record>>) -> Failure {
    let name = cut_middle(name.to_owned(), MAX_QUOTED_NAME_BYTES);
    let names: Vec<_> = usable.map(|record| record.name.as_str()).collect();
    let choices = if names.is_empty() { String::new() } else { format!(", or name one of: {}", names.join(", ")) };
    Failure::of(FailureKind::NoWorkspace, format!("You have no workspace named `{name}`."))
        .advise(format!("Leave `workspace` out to use your default one{choices}."))
}

pub(crate) fn unavailable(record: &Record, dial_fault: Option<String>) -> Failure {
    let name = &record.name;
    let cause = record.problem.clone().or(dial_fault);
    let cause = cause.as_deref().unwrap_or("the operator has not started it").trim_end_matches('.');
    Failure::of(
        FailureKind::Unavailable,
        match record.phase {
            Phase::Suspended => {
                format!(
                    "An administrator has suspended the workspace `{name}`. Its files are kept; ask them to resume it."
                )
            }
            Phase::Failed => format!(
                "The workspace `{name}` cannot start. {cause}. Nothing was run. Tell the user to pass this on to their \
             administrator."
            ),
            _ => {
                tracing::warn!(workspace = name, cause, "a workspace was not ready in time");
                format!(
                    "The workspace `{name}` is not ready yet ({cause}). Nothing was run. Try again shortly; if this goes \
                 on, tell the user to pass it on to their administrator."
                )
            }
        },
    )
}
