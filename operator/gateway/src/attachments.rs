//! Fetching a chat's attachment. A caller chooses the URL, so the gateway goes only where its administrator said.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use agentws_auth::{http_client, trusted_url, with_causes};
use agentws_backend::Workspace;
use agentws_proto::stream::MAX_STALL;
use agentws_proto::tool::Failure;
use http::header;
use url::{Position, Url};

const MAX_REDIRECTS: usize = 3;
const MAX_FETCH_TIME: Duration = Duration::from_secs(3600);
const INSTEAD: &str = "Call import_file without `file`, and give the user its upload link.";

pub struct Attachments {
    /// `HOST` or `HOST:PORT`. A `*` stands for any text, and such a host must have only public addresses.
    pub hosts: Vec<String>,
    pub extra_ca_pem: Option<Vec<u8>>,
}

impl Attachments {
    /// The response whose body is the file. No failure repeats the URL, which is a credential.
    pub(crate) async fn fetch(&self, url: &str, into: &Workspace) -> Result<reqwest::Response, Failure> {
        let failed = |cause: String| Failure::new(format!("The attachment was not fetched: {cause}. {INSTEAD}"));
        let mut url = url.trim().to_owned();
        for _ in 0..=MAX_REDIRECTS {
            let asked = trusted_url(&url, false).map_err(|_| failed("its `download_url` is not https".to_owned()))?;
            let response = self.client_for(&asked, into).await.map_err(failed)?.get(asked.clone()).send().await;
            let response = response.map_err(|error| failed(with_causes(&error.without_url())))?;
            let location = response.headers().get(header::LOCATION).and_then(|to| asked.join(to.to_str().ok()?).ok());
            match (response.status(), location) {
                (http::StatusCode::OK, _) => return Ok(response),
                (status, Some(next)) if status.is_redirection() => url = next.into(),
                (status, _) => return Err(failed(format!("its server answered {status}; the URL may have expired"))),
            }
        }
        Err(failed("it redirects too often".to_owned()))
    }

    async fn client_for(&self, url: &Url, into: &Workspace) -> Result<reqwest::Client, String> {
        let authority = &url[Position::BeforeHost..Position::AfterPort];
        let host = url.host_str().unwrap_or_default();
        let is_named = self.hosts.iter().any(|listed| listed.eq_ignore_ascii_case(authority));
        let mut pinned = None;
        if !is_named {
            // A stranger can register a name that matches a `*`, and a URL can carry the workspace's data there.
            if into.has_closed_egress {
                return Err(format!(
                    "this workspace's egress is closed, and the administrator has not listed {authority} in full"
                ));
            }
            if url.domain().is_none() || !self.hosts.iter().any(|pattern| matches(pattern, authority)) {
                return Err(format!("{authority} is not among the hosts that the administrator allows"));
            }
            // Behind a proxy, outside names may not resolve. With no addresses, only that proxy can be reached.
            let found = tokio::net::lookup_host((host, 0)).await;
            let addresses: Vec<SocketAddr> = found.map(Iterator::collect).unwrap_or_default();
            if !addresses.iter().all(|address| is_public(address.ip())) {
                return Err(format!("{host} has an internal address"));
            }
            pinned = Some(addresses);
        }
        let client = http_client(self.extra_ca_pem.as_deref(), |http| {
            let http = http.redirect(reqwest::redirect::Policy::none()).timeout(MAX_FETCH_TIME).read_timeout(MAX_STALL);
            // The name is not looked up again, so a second answer cannot differ from the one that was checked.
            pinned.iter().fold(http, |http, addresses| http.resolve_to_addrs(host, addresses))
        });
        client.map_err(|error| error.to_string())
    }
}

fn matches(pattern: &str, authority: &str) -> bool {
    pattern.to_ascii_lowercase().split_once('*').is_some_and(|(start, end)| {
        authority.strip_prefix(start).and_then(|rest| rest.strip_suffix(end)).is_some_and(|any| !any.contains(':'))
    })
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            // "This network", carrier-grade NAT, protocol assignments, benchmarking, and multicast and above.
            let is_reserved = matches!(
                address.octets(),
                [0, ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18 | 19, ..] | [224..=255, ..]
            );
            !(is_reserved || address.is_private() || address.is_loopback() || address.is_link_local())
        }
        IpAddr::V6(address) => match address.segments() {
            // NAT64, which an IPv6-only cluster reaches all of IPv4 through.
            [0x64, 0xff9b, 0, 0, 0, 0, ..] => is_public(IpAddr::V4((address.to_bits() as u32).into())),
            // Teredo and 6to4 hold an IPv4 address too.
            [0x2001, 0, ..] | [0x2002, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}
