//! Connecting to the agent of a pod.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::{AGENT_PORT, CallError, Client, ConnectError, tls};

/// A new pod's first packets can be dropped while its network is set up; dialling again beats TCP's back-off.
const TCP_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum DialError {
    /// Nothing listens there.
    #[error("its agent does not accept connections: {0}")]
    Connect(io::Error),
    /// The caller has no identity to present.
    #[error("the control plane's own certificate is not usable: {0}")]
    OwnCertificate(#[from] tls::Error),
    /// Something else listens there.
    #[error("what answers at its address did not prove to be this workspace: {0}")]
    Handshake(io::Error),
    /// It does not speak HTTP/2.
    #[error(transparent)]
    Http(#[from] ConnectError),
    /// It refused the caller's certificate.
    #[error("its agent did not accept the control plane: {0}")]
    Greeting(#[from] CallError),
}

/// Connects to the sandbox with this id, and to no other. The caller bounds the time.
pub async fn dial(ip: IpAddr, sandbox_id: &str, config: ClientConfig) -> Result<Client, DialError> {
    let tcp = timeout(TCP_TIMEOUT, TcpStream::connect((ip, AGENT_PORT))).await;
    let tcp = tcp.map_err(io::Error::from).flatten().map_err(DialError::Connect)?;
    tcp.set_nodelay(true).map_err(DialError::Connect)?;
    // An address can pass to another user's pod; only this pod has a certificate for this id.
    let name = ServerName::try_from(tls::server_name(sandbox_id)).map_err(io::Error::other);
    let connector = TlsConnector::from(Arc::new(config));
    let stream = connector.connect(name.map_err(DialError::Handshake)?, tcp).await.map_err(DialError::Handshake)?;
    let client = Client::connect(stream).await?;
    // In TLS 1.3 a refusal of our certificate comes after the handshake. Met by a call, it would look as if the call
    // might have run.
    client.describe().await?;
    Ok(client)
}
