//! The connection to one pod's agent.

use std::io;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agentws_proto::{AGENT_PORT, CallError, Client, ConnectError, tls};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;

/// A new pod's first packets can be dropped while its network is set up; dialling again beats TCP's back-off.
const TCP_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub(crate) enum DialError {
    #[error("its agent does not accept connections: {0}")]
    Connect(io::Error),
    #[error("the gateway's own certificate is not usable: {0}")]
    OwnCertificate(#[from] tls::Error),
    #[error("what answers at its address did not prove to be this workspace: {0}")]
    Handshake(io::Error),
    #[error(transparent)]
    Http(#[from] ConnectError),
    #[error("its agent did not accept the gateway: {0}")]
    Greeting(#[from] CallError),
}

pub(crate) struct Sandbox {
    id: String,
    ip: IpAddr,
    /// Locked while dialling, so that simultaneous calls share one connection.
    client: Mutex<Option<Client>>,
}

impl Sandbox {
    pub fn new(id: String, ip: IpAddr) -> Self {
        Self { id, ip, client: Mutex::new(None) }
    }

    pub fn is(&self, id: &str, ip: IpAddr) -> bool {
        self.id == id && self.ip == ip
    }

    /// The caller bounds the time.
    pub async fn client(&self, tls_dir: &Path) -> Result<Client, DialError> {
        let mut client = self.client.lock().await;
        match &*client {
            Some(open) if !open.is_closed() => Ok(open.clone()),
            _ => Ok(client.insert(self.dial(tls_dir).await?).clone()),
        }
    }

    async fn dial(&self, tls_dir: &Path) -> Result<Client, DialError> {
        let tcp = timeout(TCP_TIMEOUT, TcpStream::connect((self.ip, AGENT_PORT))).await;
        let tcp = tcp.map_err(io::Error::from).flatten().map_err(DialError::Connect)?;
        tcp.set_nodelay(true).map_err(DialError::Connect)?;
        // An address can pass to another user's pod; only this pod has a certificate for this id.
        let name = ServerName::try_from(tls::server_name(&self.id)).map_err(io::Error::other);
        let connector = TlsConnector::from(Arc::new(tls::client_config(tls_dir)?));
        let stream = connector.connect(name.map_err(DialError::Handshake)?, tcp).await.map_err(DialError::Handshake)?;
        let client = Client::connect(stream).await?;
        // In TLS 1.3 a refusal of our certificate comes after the handshake. Met by a call, it would look as if the
        // call might have run.
        client.describe().await?;
        Ok(client)
    }
}
