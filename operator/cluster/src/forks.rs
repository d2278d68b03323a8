//! Making and deleting forks. The checks here give a quick answer; the operator's are the ones that count.

use std::sync::Arc;

use agentws_api::{AgentWorkspace, AgentWorkspaceSpec, Phase, Request, Source, Storage};
use agentws_backend::{Taken, Target, Volumes, Workspace};
use agentws_proto::tool::Failure;
use kube::api::{DeleteParams, PostParams, Preconditions};
use tokio::time::{Instant, timeout_at};

use crate::ClusterWorkspaces;
use crate::provision::{WriteError, settle};
use crate::record::{Record, identity};
use crate::request::{random_token, refused};

/// The admission policy demands it, so that a fork can never take the name of somebody's first workspace.
const NAME_PREFIX: &str = "fork-";
const MAX_LABEL_CHARS: usize = 30;
const SUFFIX_CHARS: usize = 6;

impl ClusterWorkspaces {
    pub(crate) async fn make_fork(
        &self,
        target: Target<'_>,
        label: Option<&str>,
        snapshot_id: Option<&str>,
    ) -> Result<Workspace, Failure> {
        let copied = self.changeable(target).await?;
        let parent = copied.parent.as_ref().unwrap_or(&copied.name);
        self.check_quota(target, parent)?;
        let name = fork_name(label)?;

        let mut source = Source::default();
        source.workspace = Some(parent.clone());
        source.snapshot = match snapshot_id {
            Some(wanted) => Some(self.find_snapshot(target, wanted).await?.snapshot_id),
            // A fork's forks are its siblings, so the operator would copy the wrong volume.
            None if copied.parent.is_some() => match self.create_snapshot(target, Some(&name)).await? {
                Taken::Snapshot(snapshot) => Some(snapshot.snapshot_id),
                Taken::Unsupported(cause) => return Err(Failure::new(format!("A fork needs a snapshot. {cause}"))),
            },
            None => None,
        };
        if copied.replaced_claims.iter().any(|claim| Some(&claim.name) == source.snapshot.as_ref()) {
            return Err(Failure::new("That is a volume which a restore replaced. It can be restored, but not forked."));
        }
        let mut spec = AgentWorkspaceSpec::new(identity(target.user).into());
        spec.source = Some(source);
        spec.settings.storage.insert(Storage::default()).retain = Some(false);

        let fork = AgentWorkspace::new(&name, spec);
        let created = timeout_at(target.deadline, self.api.create(&PostParams::default(), &fork)).await;
        confirm(created.ok(), "fork")?;
        self.await_fork(target, &name).await
    }

    pub(crate) async fn remove_fork(&self, fork: &Record, target: Target<'_>) -> Result<(), Failure> {
        if fork.parent.is_none() {
            let name = &fork.name;
            return Err(Failure::new(format!("`{name}` is not a fork, so only an administrator can delete it.")));
        }
        self.delete(fork, target).await
    }

    /// Deletes this very workspace, and returns once this replica has seen it go.
    pub(crate) async fn delete(&self, doomed: &Record, target: Target<'_>) -> Result<(), Failure> {
        let mut version = doomed.resource_version.clone();
        loop {
            let only_this = Preconditions { uid: doomed.uid.clone(), resource_version: Some(version.clone()) };
            let only_this = DeleteParams::default().preconditions(only_this);
            match timeout_at(target.deadline, self.api.delete(&doomed.name, &only_this)).await {
                Ok(Err(kube::Error::Api(status))) if status.code == 404 => {}
                deleted => confirm(deleted.ok(), "delete")?,
            }
            // It was deleted or it had changed, and either way the watch is about to show that.
            let is_news = |seen: Option<&Record>| seen.is_none_or(|seen| seen.resource_version != version);
            match self.await_record(target, &doomed.name, is_news).await.filter(|seen| seen.uid == doomed.uid) {
                None => return Ok(()),
                Some(_) if Instant::now() >= target.deadline => return Err(unconfirmed()),
                Some(changed) => version.clone_from(&changed.resource_version),
            }
        }
    }

    fn check_quota(&self, target: Target<'_>, parent: &str) -> Result<(), Failure> {
        let index = self.seen.index.read();
        let usable = index.usable_by(target.user);
        let class = usable
            .iter()
            .find(|record| record.name == parent)
            .and_then(|parent| index.class(&parent.class_name, &self.config));
        let forks = usable.iter().filter(|record| record.parent.as_deref() == Some(parent));
        let forks: Vec<_> = forks.map(|fork| fork.name.as_str()).collect();
        match class.map(|class| class.max_forks()) {
            Some(0) => Err(Failure::new("The administrator allows no forks of this workspace.")),
            Some(limit) if forks.len() >= limit => Err(Failure::new(format!(
                "No fork was made: the limit of {limit} is reached. Reuse one of {}, or delete one with workspace_delete. If you lack that tool, the administrator can.",
                forks.join(", ")
            ))),
            _ => Ok(()),
        }
    }

    /// A fork that cannot get its files is taken away again, so that it does not count against the quota.
    async fn await_fork(&self, target: Target<'_>, name: &str) -> Result<Workspace, Failure> {
        let has_settled = |fork: &Record| fork.open_request(Request::Fork).is_none() || fork.phase == Phase::Failed;
        let fork =
            self.await_record(target, name, |fork| fork.is_some_and(has_settled)).await.ok_or_else(unconfirmed)?;
        if fork.phase == Phase::Failed && fork.open_request(Request::Fork).is_some() {
            self.remove_fork(&fork, target).await?;
            return Err(Failure::new(format!("No fork was made. {}.", fork.obstacle())));
        }
        Ok(fork.summary(false, None))
    }

    /// The caller's workspace of this name, once it is as wanted or the time is up.
    pub(crate) async fn await_record(
        &self,
        target: Target<'_>,
        name: &str,
        is_wanted: impl Fn(Option<&Record>) -> bool,
    ) -> Option<Arc<Record>> {
        loop {
            let changed = self.seen.changed.notified();
            let record = self.seen.index.read().usable_by(target.user).into_iter().find(|record| record.name == name);
            if is_wanted(record.as_deref()) || Instant::now() >= target.deadline {
                return record;
            }
            timeout_at(target.deadline, changed).await.ok();
        }
    }
}

fn fork_name(label: Option<&str>) -> Result<String, Failure> {
    let words = label.unwrap_or_default().split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut label = words.map(|word| format!("{}-", word.to_ascii_lowercase())).collect::<String>();
    if label.len() > MAX_LABEL_CHARS {
        label = format!("{}-", label[..MAX_LABEL_CHARS].trim_end_matches('-'));
    }
    Ok(format!("{NAME_PREFIX}{label}{}", &random_token()?[..SUFFIX_CHARS]))
}

/// `None` is a write that was not answered in time.
pub(crate) fn confirm<T>(written: Option<kube::Result<T>>, verb: &str) -> Result<(), Failure> {
    match written.map(settle) {
        Some(Ok(())) => Ok(()),
        Some(Err(WriteError::Refused(cause))) => Err(refused(verb, &cause)),
        Some(Err(WriteError::Unavailable(_))) | None => Err(unconfirmed()),
    }
}

pub(crate) fn unconfirmed() -> Failure {
    Failure::new("The cluster's API server did not confirm this in time. See workspace_list before you repeat it.")
}
