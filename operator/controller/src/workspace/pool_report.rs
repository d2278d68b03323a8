//! Tells the gateways how full the warm pools are, since they have no right to see pods.

use std::{collections::BTreeMap, time::Duration};

use agentws_api::keys;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use tokio::time::timeout;

use super::{
    Context, pod,
    pool::{self, Pools},
};
use crate::objects;

const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Reporter {
    written: BTreeMap<String, usize>,
}

impl Reporter {
    /// Writes only when a count has changed. A failure is logged, and the next pass tries again.
    pub(super) async fn report(&mut self, pools: &Pools, context: &Context) {
        let ready = ready_members(pools);
        if ready == self.written {
            return;
        }
        match timeout(WRITE_TIMEOUT, write(&ready, context)).await {
            Ok(Ok(())) => self.written = ready,
            failed => tracing::warn!(error = ?failed.map(Result::err), "cannot report on the warm pools"),
        }
    }
}

async fn write(ready: &BTreeMap<String, usize>, context: &Context) -> kube::Result<()> {
    let data = Some([(keys::POOLS_KEY.into(), ByteString(serde_json::json!(ready).to_string().into()))].into());
    let api = context.api::<Secret>();
    if api.get_opt(keys::POOLS_SECRET).await?.is_some_and(|present| present.data == data) {
        return Ok(());
    }
    objects::apply(&api, &Secret { metadata: objects::managed(keys::POOLS_SECRET), data, ..Default::default() }).await
}

fn ready_members(pools: &Pools) -> BTreeMap<String, usize> {
    let count = |class: &str| {
        let label = pool::label(class);
        let members = pools.claims.iter().filter(|claim| objects::label(*claim, keys::WARM_POOL_LABEL) == Some(&label));
        members
            .filter(|claim| pools.pods.iter().any(|pod| pod::is_on(pod, claim) && pool::is_ready(claim, pod)))
            .count()
    };
    let pooled = pools.classes.iter().filter(|(_, class)| class.warm_pool.as_ref().is_some_and(|pool| pool.size > 0));
    pooled.map(|(name, _)| (name.clone(), count(name))).collect()
}
