//! Reads the Kubernetes Secrets that a workspace is given. Nothing is cached, so a rotated value is seen at once.

use std::time::Duration;

use agentws_api::{SecretGrant, SecretKeyRef, Settings, keys};
use agentws_proto::v1;
use futures::future::{OptionFuture, join_all};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};
use tokio::time::{Instant, timeout_at};

use crate::Config;
use crate::entry::IndexEntry;
use crate::index::Index;

const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// What the cluster itself uses, whoever made the Secret.
const WITHHELD_TYPES: &[&str] =
    &["kubernetes.io/dockerconfigjson", "kubernetes.io/dockercfg", "kubernetes.io/service-account-token"];

/// The workspace's secrets, with those that it inherits. A fork inherits none.
pub(crate) fn granted(record: &IndexEntry, index: &Index, config: &Config) -> Vec<SecretGrant> {
    let class = index.class(&record.class_name, config).filter(|_| record.parent.is_none());
    let own = Settings { secrets: record.secrets.clone(), ..Default::default() };
    own.inherit(class.map(|class| class.settings.clone()).unwrap_or_default()).secrets
}

pub(crate) async fn read(
    api: &Api<Secret>,
    grants: &[SecretGrant],
    wanted: &[String],
    deadline: Instant,
) -> Vec<v1::Secret> {
    let deadline = deadline.min(Instant::now() + READ_TIMEOUT);
    let reads = grants.iter().map(|grant| async move {
        let read = wanted.contains(&grant.name).then(|| value(api, &grant.secret_key_ref, deadline));
        v1::Secret::new(&grant.name, OptionFuture::from(read).await)
    });
    join_all(reads).await
}

async fn value(api: &Api<Secret>, source: &SecretKeyRef, deadline: Instant) -> Result<Vec<u8>, String> {
    let SecretKeyRef { name, key, .. } = source;
    let secret = match timeout_at(deadline, api.get_opt(name)).await {
        Ok(Ok(secret)) => secret.ok_or_else(|| format!("the Kubernetes Secret `{name}` does not exist"))?,
        Ok(Err(kube::Error::Api(refusal))) => return Err(format!("the cluster refused: {}", refusal.message)),
        // Another error might quote the answer, which holds the values.
        Ok(Err(_)) | Err(_) => return Err("the cluster did not answer".to_owned()),
    };
    let is_operators = secret.labels().get(keys::MANAGED_BY_LABEL).is_some_and(|manager| manager == keys::MANAGER);
    if is_operators || secret.type_.as_deref().is_some_and(|kind| WITHHELD_TYPES.contains(&kind)) {
        return Err(format!(
            "the Kubernetes Secret `{name}` holds the install's own credentials, which no workspace gets"
        ));
    }
    let value = secret.data.unwrap_or_default().remove(key);
    value.map(|value| value.0).ok_or_else(|| format!("the Kubernetes Secret `{name}` has no key `{key}`"))
}
