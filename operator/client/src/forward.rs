//! `agentws forward`.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use agentws_gateway::websocket;
use agentws_runtime::output;
use anyhow::{Context, Result};
use axum::serve::Listener;
use tokio::net::{TcpListener, TcpStream};

use crate::remote::{Remote, Which};

#[derive(clap::Args)]
pub struct Options {
    /// A port in the workspace, or LOCAL:REMOTE. A local port of 0 takes any free one.
    #[arg(value_name = "PORT", required = true, value_parser = ports)]
    ports: Vec<(u16, u16)>,
    #[command(flatten)]
    which: Which,
}

fn ports(text: &str) -> Result<(u16, u16), &'static str> {
    let (local, remote) = text.split_once(':').unwrap_or((text, text));
    let local = if local.is_empty() { Some(0) } else { local.parse().ok() };
    local.zip(remote.parse().ok().filter(|port| *port != 0)).ok_or("give a port from 1 to 65535, or LOCAL:REMOTE")
}

pub async fn run(options: Options) -> Result<()> {
    let remote = Arc::new(Remote::open().await?.in_workspace(options.which.workspace));
    let mut serving = Vec::new();
    for (local, port) in options.ports {
        let listener = TcpListener::bind(SocketAddr::from((Ipv4Addr::LOCALHOST, local))).await;
        let listener =
            listener.with_context(|| format!("cannot listen on port {local}; choose another, as in 0:{port}"))?;
        output::print(&format!("Forwarding {} to port {port} of the workspace.\n", listener.local_addr()?));
        serving.push(serve(listener, remote.clone(), port));
    }
    eprintln!("Press Ctrl-C to stop.");
    futures::future::join_all(serving).await;
    Ok(())
}

async fn serve(mut listener: TcpListener, remote: Arc<Remote>, port: u16) {
    loop {
        let (stream, _) = Listener::accept(&mut listener).await;
        let remote = remote.clone();
        tokio::spawn(
            async move { carry(stream, &remote, port).await.inspect_err(|error| eprintln!("error: {error:#}")) },
        );
    }
}

async fn carry(stream: TcpStream, remote: &Remote, port: u16) -> Result<()> {
    stream.set_nodelay(true).ok();
    let socket = remote.dial(&["ports", &port.to_string()]).await?;
    // Browsers drop connections all the time, and that is no news.
    websocket::carry(socket, stream).await.ok();
    Ok(())
}
