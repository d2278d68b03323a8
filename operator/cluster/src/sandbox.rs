//! The connection to one pod's agent.

use std::net::IpAddr;
use std::path::Path;

use agentws_proto::{Client, DialError, dial, tls};
use tokio::sync::Mutex;

pub(crate) struct Sandbox {
    pub id: String,
    pub ip: IpAddr,
    /// Locked while dialling, so that simultaneous calls share one connection.
    client: Mutex<Option<Client>>,
}

impl Sandbox {
    pub fn new(id: String, ip: IpAddr) -> Self {
        Self { id, ip, client: Mutex::new(None) }
    }

    /// The caller bounds the time.
    pub async fn client(&self, tls_dir: &Path) -> Result<Client, DialError> {
        let mut client = self.client.lock().await;
        match &*client {
            Some(open) if !open.is_closed() => Ok(open.clone()),
            _ => Ok(client.insert(dial(self.ip, &self.id, tls::client_config(tls_dir)?).await?).clone()),
        }
    }
}
