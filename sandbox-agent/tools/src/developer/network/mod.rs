//! Requests and probes from inside the sandbox.

pub(super) mod client;
mod http;
mod probes;
mod tls;

use agentws_proto::tool::{Callers, Effect, Profile, Reach, Scope, Spec, Subject, Toolbox};
use agentws_sandbox_core::Context;

const FETCH: &[Scope] = &[Scope::NetworkFetch];

pub(super) fn register(tools: &mut Toolbox<Context>) {
    tools
        .add::<http::HttpRequest>()
        .add::<http::FetchUrl>()
        .add::<http::HttpDownload>()
        .add::<http::HttpUpload>()
        .add::<probes::DnsLookup>()
        .add::<probes::TcpCheck>()
        .add::<tls::TlsCertificate>()
        .add::<probes::WaitForHttpHealth>();
}

/// A tool that the agent itself carries out over the network.
const fn connects(
    name: &'static str,
    scopes: &'static [Scope],
    effect: Effect,
    profiles: &'static [Profile],
    callers: Callers,
    subject: &'static [Subject],
) -> Spec {
    Spec {
        name,
        scopes,
        effect,
        open_world: true,
        starts_programs: false,
        profiles,
        callers,
        reach: Reach::Itself,
        subject,
    }
}
