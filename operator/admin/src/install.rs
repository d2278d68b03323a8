//! What the commands know of an install, and whom a name stands for.

use std::sync::Arc;
use std::time::Duration;

use agentws_api::watch::Watchable;
use agentws_api::{AgentWorkspace, Identity};
use agentws_auth::Person;
use agentws_auth::records::Records;
use agentws_controller::workspace::OwnedVolume;
use agentws_runtime::process;
use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim};
use kube::Api;
use kube::api::ListParams;

const LIST_TIMEOUT: Duration = Duration::from_secs(60);

/// An install as it was when the command began.
pub(crate) struct Install {
    client: kube::Client,
    namespace: String,
    pub issuer: String,
    pub records: Arc<Records>,
    pub workspaces: Vec<AgentWorkspace>,
    pub volumes: Vec<OwnedVolume>,
}

impl Install {
    pub async fn read(release_namespace: &str) -> Result<Self> {
        let client = process::kubernetes().await?;
        let settings = Api::<ConfigMap>::namespaced(client.clone(), release_namespace);
        let setting = async |map: &str, key: &str| {
            let advice = || {
                format!(
                    "cannot read {key} in the ConfigMap {release_namespace}/{map}; is agentws installed there? See --namespace"
                )
            };
            settings
                .get(map)
                .await
                .with_context(advice)?
                .data
                .and_then(|mut data| data.remove(key))
                .with_context(advice)
        };
        let issuer = setting("agentws-urls", "AGENTWS_OIDC_ISSUER").await?;
        let namespace = setting("agentws-gateway-env", "AGENTWS_WORKSPACE_NAMESPACE").await?;
        // Claims first, so that one which is made meanwhile does not look like an orphan.
        let claims = list::<PersistentVolumeClaim>(&Api::namespaced(client.clone(), &namespace)).await?;
        let workspaces = list(&Api::namespaced(client.clone(), &namespace)).await?;
        let records = agentws_cluster::follow_records(client.clone(), &namespace, Arc::default());
        let records = tokio::time::timeout(LIST_TIMEOUT, records)
            .await
            .context("cannot list agentaccessrecords; check your rights")?;
        let volumes = claims.into_iter().filter_map(OwnedVolume::of).collect();
        Ok(Self { client, namespace, issuer, records, workspaces, volumes })
    }

    pub fn api<K: Watchable>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub fn owner_of(&self, workspace: &AgentWorkspace) -> Option<Identity> {
        workspace.owner_identity(&self.issuer)
    }

    pub fn is_offboarded(&self, who: &Identity) -> bool {
        self.records.known.is_offboarded(&Person {
            issuer: who.issuer.clone(),
            subject: who.subject.clone(),
            ..Person::default()
        })
    }

    /// Everyone of this issuer who has left a trace, once for each trace, with the address that it shows.
    pub fn people(&self) -> Vec<(Identity, Option<String>)> {
        let records = self.records.known.matching(|_| true).into_iter();
        let records = records.map(|(_, record)| {
            (Identity::new(&record.person.issuer, &record.person.subject), record.person.email.clone())
        });
        let owners = self
            .workspaces
            .iter()
            .filter_map(|workspace| Some((self.owner_of(workspace)?, workspace.spec.owner.email.clone())));
        let volumes = self.volumes.iter().filter_map(|volume| Some((volume.owner()?, None)));
        records
            .chain(owners)
            .chain(volumes)
            .filter(|(who, _)| *who == Identity::new(&self.issuer, &who.subject))
            .collect()
    }

    /// A name that matches nobody is refused, since a typing mistake would otherwise look like success.
    pub fn identify(&self, user: &str) -> Result<Identity> {
        let user = user.trim();
        if let Some(subject) = user.strip_prefix("subject:") {
            ensure!(!subject.is_empty(), "give a subject after `subject:`");
            return Ok(Identity::new(&self.issuer, subject));
        }
        let is_meant = |(who, email): &(Identity, Option<String>)| {
            who.subject == user || email.as_ref().is_some_and(|email| email.eq_ignore_ascii_case(user))
        };
        let mut meant: Vec<_> = self.people().into_iter().filter(is_meant).map(|(who, _)| who.subject).collect();
        meant.sort();
        meant.dedup();
        match &meant[..] {
            [subject] => Ok(Identity::new(&self.issuer, subject)),
            [] => bail!(
                "nobody here is known as `{user}`. `kubectl -n {} get agentws` shows owners' subjects; for someone who has \
                 never signed in, give subject:SUBJECT",
                self.namespace
            ),
            several => bail!("`{user}` could be any of these; give one after `subject:`: {}", several.join(", ")),
        }
    }
}

/// Empty where the cluster has no such kind.
pub(crate) async fn list<K: Watchable>(api: &Api<K>) -> Result<Vec<K>> {
    match api.list(&ListParams::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(Vec::new()),
        listed => Ok(listed.with_context(|| format!("cannot list {}", K::plural(&())))?.items),
    }
}
