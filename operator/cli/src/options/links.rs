//! Previews and file hand-over.

use std::sync::Arc;

use agentws_gateway::{Attachments, HttpConfig};
use agentws_keys::Sealer;
use agentws_runtime::tidy_list;
use anyhow::Result;
use url::Host;

use super::Oidc;

#[derive(clap::Args)]
#[command(next_help_heading = "Links")]
pub struct Links {
    /// The wildcard host of previews, such as *.previews.example.com. [default: *.localhost, if the URL is on loopback]
    #[arg(long, value_name = "HOST", env = "AGENTWS_PREVIEW_HOST", value_parser = wildcard)]
    preview_host: Option<String>,
    /// The hosts that import_file fetches attachments from, or `none`. One with a * must have public addresses.
    #[arg(long = "attachment-host", value_name = "HOST", env = "AGENTWS_ATTACHMENT_HOSTS", value_delimiter = ',')]
    #[arg(default_value = "files.oaiusercontent.com,*.oaiusercontent.com,oaisdmntpr*.blob.core.windows.net")]
    attachment_hosts: Vec<String>,
}

/// Returns what follows the `*.`, which may be left out.
fn wildcard(text: &str) -> Result<String, &'static str> {
    match Host::parse(text.trim().trim_start_matches("*.").trim_matches('.')) {
        Ok(Host::Domain(domain)) if !domain.contains('*') => Ok(domain),
        _ => Err("give a name such as *.previews.example.com; the scheme and port are the public URL's"),
    }
}

impl Links {
    pub fn load(self, sealer: Arc<Sealer>, http: &HttpConfig, oidc: &Oidc) -> Result<agentws_gateway::links::Links> {
        let hosts = tidy_list(&self.attachment_hosts).into_iter().filter(|host| host != "none").collect();
        Ok(agentws_gateway::links::Links {
            sealer,
            authenticator: http.authenticator.clone(),
            public_url: http.public_url.clone(),
            preview_domain: self.preview_host.or_else(|| http.public_url.is_loopback().then(|| "localhost".to_owned())),
            attachments: Attachments { hosts, extra_ca_pem: oidc.extra_ca_pem()? },
        })
    }
}
