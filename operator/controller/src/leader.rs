//! Leader election.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client};
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::Error;

const LEASE: &str = "agentws-operator";
const LEASE_SECONDS: u64 = 20;
/// The lease is renewed when this much of it is left.
const RENEW_WITH_SECONDS_LEFT: u64 = 15;
const POLL_INTERVAL: Duration = Duration::from_secs(2);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// A leader stops when less than this is left: more than can pass before its next look at the lease.
const SAFETY_MARGIN: SignedDuration = SignedDuration::from_secs(8);

pub(crate) struct Election {
    pub client: Client,
    pub namespace: String,
    pub identity: String,
}

impl Election {
    /// Runs `work` whenever this replica leads, and drops it when that is in doubt. Releases the lease on `shutdown`.
    pub(crate) async fn run<F: Future<Output = ()>>(&self, work: impl Fn() -> F, shutdown: CancellationToken) {
        let terms = async {
            loop {
                if let Err(error) = self.term(&work).await {
                    tracing::warn!(%error, "not leading");
                }
                sleep(POLL_INTERVAL).await;
            }
        };
        shutdown.run_until_cancelled(terms).await;
        if let Err(error) = timeout(REQUEST_TIMEOUT, self.release()).await.unwrap_or(Err(Error::TimedOut("releasing")))
        {
            tracing::warn!(%error, "the lease was not released, and will expire");
        }
    }

    async fn term<F: Future<Output = ()>>(&self, work: impl Fn() -> F) -> Result<(), Error> {
        // The manager would sleep until another's lease expires. Looking first lets a released one be taken at once.
        if self.holder(SignedDuration::ZERO).await?.is_some_and(|holder| holder != self.identity) {
            return Ok(());
        }
        let campaign = async {
            let manager = self.manager().await?;
            manager.changed().await.map_err(Box::new)?;
            Ok::<_, Error>(manager)
        };
        let Ok(manager) = timeout(Duration::from_secs(LEASE_SECONDS), campaign).await else { return Ok(()) };
        let manager = manager?;

        tracing::info!(identity = self.identity, "leading");
        tokio::select! {
            () = work() => {}
            // Renews the lease for as long as it is polled.
            changed = manager.changed() => drop(changed.map_err(Box::new)?),
            lost = self.lost() => lost?,
        }
        tracing::warn!("no longer leading");
        Ok(())
    }

    /// The manager cannot tell when its own request hangs, so the lease is also checked from outside.
    async fn lost(&self) -> Result<(), Error> {
        loop {
            sleep(POLL_INTERVAL).await;
            if self.holder(SAFETY_MARGIN).await?.as_ref() != Some(&self.identity) {
                return Ok(());
            }
        }
    }

    /// Who holds the lease for at least `margin` more.
    async fn holder(&self, margin: SignedDuration) -> Result<Option<String>, Error> {
        let leases = Api::<Lease>::namespaced(self.client.clone(), &self.namespace);
        let lease = timeout(REQUEST_TIMEOUT, leases.get_opt(LEASE)).await;
        let lease = lease.map_err(|_| Error::TimedOut("reading the lease"))?.map_err(Error::read("the lease"))?;
        Ok(lease.and_then(|lease| {
            let spec = lease.spec?;
            let duration = SignedDuration::from_secs(spec.lease_duration_seconds?.into());
            let left = duration - Timestamp::now().duration_since(spec.renew_time?.0);
            spec.holder_identity.filter(|_| left > margin)
        }))
    }

    async fn manager(&self) -> Result<LeaseManager, Error> {
        let builder = LeaseManagerBuilder::new(self.client.clone(), LEASE)
            .with_namespace(&self.namespace)
            .with_identity(&self.identity)
            // Replicas exclude each other through conflicts between their field managers.
            .with_field_manager(&self.identity)
            .with_duration(LEASE_SECONDS)
            .with_grace(RENEW_WITH_SECONDS_LEFT);
        Ok(builder.build().await.map_err(Box::new)?)
    }

    async fn release(&self) -> Result<(), Error> {
        if self.holder(SignedDuration::ZERO).await?.as_ref() == Some(&self.identity) {
            self.manager().await?.release().await.map_err(Box::new)?;
        }
        Ok(())
    }
}
