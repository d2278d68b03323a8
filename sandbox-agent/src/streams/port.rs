//! A connection to a server on this machine.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use agentws_proto::stream::{self, Inlet, Kind, Outlet};
use agentws_proto::v1;
use agentws_sandbox_core::prelude::*;
use tokio::net::TcpStream;
use tokio::time::timeout;

/// A server that is told `localhost` may listen on either alone.
const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) async fn serve(port: u32, outlet: &Outlet, mut inlet: Inlet) -> Result<(), Failure> {
    let socket = connect(port).await.ok_or_else(|| {
        failure!("Nothing listens on port {port} of 127.0.0.1 or ::1. Start the server, and try again.")
    })?;
    socket.set_nodelay(true).ok();
    outlet.send(Kind::Opened(v1::Opened::default())).await?;
    tokio::select! {
        carried = stream::carry(outlet, &mut inlet, socket) => carried,
        // A server that reads nothing must not keep the stream for ever.
        () = async { outlet.closed().await; tokio::time::sleep(CONNECT_TIMEOUT).await } => Ok(()),
    }
}

async fn connect(port: u32) -> Option<TcpStream> {
    let port = u16::try_from(port).ok()?;
    for address in LOOPBACK {
        if let Ok(Ok(socket)) = timeout(CONNECT_TIMEOUT, TcpStream::connect((address, port))).await {
            return Some(socket);
        }
    }
    None
}
