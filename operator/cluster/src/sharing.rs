//! A workspace's guests, in `spec.sharedWith` and `spec.sharedProjects`.

use std::collections::BTreeMap;

use agentws_api::{AgentWorkspaceSpec, Identity, ProjectShare, ShareAccess};
use agentws_auth::User;
use agentws_backend::{Access, Guest, Share, Shared, Sharing, Target, Workspace};
use agentws_proto::tool::Failure;
use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use crate::ClusterWorkspaces;
use crate::provision::{WriteError, settle};
use crate::record::{Holder, Record, identity};
use crate::request::refused;
use crate::workspaces::REWRITE_PAUSE;

pub(crate) fn from_spec(spec: &AgentWorkspaceSpec) -> Vec<Share> {
    let whole = spec.shared_with.iter().map(|share| (share, None));
    let of_projects = spec.shared_projects.iter().map(|one| (&one.share, Some(one.project.clone())));
    let read = |(share, project): (&agentws_api::Share, _)| {
        let by_email = || share.email.as_ref().map(|email| Guest::Email(email.to_ascii_lowercase()));
        let access = if share.access == ShareAccess::ReadWrite { Access::ReadWrite } else { Access::ReadOnly };
        Some(Share { guest: share.subject.clone().map(Guest::Subject).or_else(by_email)?, access, project })
    };
    whole.chain(of_projects).filter_map(read).collect()
}

/// The merge patch that leaves a spec with just these shares.
fn to_spec(shares: &[&Share]) -> Value {
    let (mut whole, mut of_projects) = (Vec::new(), Vec::new());
    for share in shares {
        let mut spec = ProjectShare::default();
        spec.share.access =
            if share.access == Access::ReadWrite { ShareAccess::ReadWrite } else { ShareAccess::ReadOnly };
        match share.guest.clone() {
            Guest::Subject(subject) => spec.share.subject = Some(subject),
            Guest::Email(email) => spec.share.email = Some(email),
        }
        if let Some(project) = &share.project {
            spec.project.clone_from(project);
            of_projects.push(spec);
        } else {
            whole.push(spec.share);
        }
    }
    json!({
        "sharedWith": Some(whole).filter(|all| !all.is_empty()),
        "sharedProjects": Some(of_projects).filter(|all| !all.is_empty()),
    })
}

impl Record {
    /// An invitation has none until somebody owns it.
    pub fn guests(&self) -> impl Iterator<Item = (Holder, &Share)> {
        self.owner().into_iter().flat_map(|Identity { issuer, .. }| {
            self.shares.iter().map(move |share| match &share.guest {
                Guest::Subject(subject) => (Holder::Owner(Identity::new(issuer, subject)), share),
                Guest::Email(email) => (Holder::invitee(issuer, email), share),
            })
        })
    }

    /// The most that any of its shares gives `user`. Nothing for its owner.
    pub fn shared_with(&self, user: &User) -> Option<Shared> {
        let owner = self.owner().filter(|owner| **owner != identity(user))?;
        let own = self.guests().filter(|(guest, _)| Holder::proved_by(user).any(|proved| proved == *guest));
        let mut shared = Shared { shared_by: owner.subject.clone(), access: None, projects: BTreeMap::new() };
        for (_, share) in own {
            match &share.project {
                None => shared.access = shared.access.max(Some(share.access)),
                Some(project) => {
                    let access = shared.projects.entry(project.clone()).or_insert(share.access);
                    *access = share.access.max(*access);
                }
            }
        }
        (shared.access.is_some() || !shared.projects.is_empty()).then_some(shared)
    }
}

#[async_trait]
impl Sharing for ClusterWorkspaces {
    async fn shares(&self, target: Target<'_>) -> Result<(String, Vec<Share>), Failure> {
        self.record(target).await.map(|record| (record.name.clone(), record.shares.clone()))
    }

    async fn set_share(
        &self,
        target: Target<'_>,
        guest: &Guest,
        project: Option<&str>,
        access: Option<Access>,
    ) -> Result<(), Failure> {
        let wanted = access.map(|access| Share { guest: guest.clone(), access, project: project.map(str::to_owned) });
        // To revoke with no project is to revoke everything, so that nothing is left by oversight.
        let is_meant = |share: &&Share| {
            share.guest == *guest && (share.project.as_deref() == project || (project.is_none() && access.is_none()))
        };
        // It ends only after a write, since a replica that is behind could take a revocation for done.
        let mut is_written = false;
        loop {
            let changed = self.seen.changed.notified();
            let record = self.record(target).await?;
            let (present, mut shares): (Vec<_>, Vec<_>) = record.shares.iter().partition(is_meant);
            if is_written && (present.into_iter().eq(&wanted) || Instant::now() >= target.deadline) {
                return Ok(());
            }
            shares.extend(&wanted);
            let limit = agentws_api::Share::MAX_PER_WORKSPACE;
            if wanted.is_some() && shares.len() > limit {
                return Err(Failure::new(format!("A workspace can have {limit} shares. Revoke one first.")));
            }
            if !is_written {
                let patch = self.patch(&record, json!({"spec": to_spec(&shares)}));
                let written =
                    timeout_at(target.deadline, patch).await.ok().filter(|_| Instant::now() < target.deadline);
                let written =
                    written.ok_or_else(|| Failure::new("The cluster did not confirm the change. Try again."))?;
                is_written = written.is_ok();
                if let Err(WriteError::Refused(cause)) = settle(written) {
                    return Err(refused("share", &cause));
                }
            }
            timeout_at(target.deadline.min(Instant::now() + REWRITE_PAUSE), changed).await.ok();
        }
    }

    fn everyones(&self) -> Vec<(Workspace, Option<String>)> {
        let index = self.seen.index.read();
        let all = index.all().map(|record| {
            (self.summary(&index, record, false, None), record.owner().map(|owner| owner.subject.clone()))
        });
        let mut all: Vec<_> = all.collect();
        all.sort_by(|(left, _), (right, _)| left.name.cmp(&right.name));
        all
    }
}
