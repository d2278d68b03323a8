//! The groups of flags that commands share.

mod oidc;
mod tools;

use std::path::Path;

use agentws_auth::Authenticator;
use agentws_gateway::{HttpConfig, PublicUrl};
use anyhow::{Context, Result};
use url::Url;

pub use oidc::Oidc;
pub use tools::{ToolSelection, Tools};

#[derive(clap::Args)]
pub struct Log {
    /// How to write the log, which goes to standard error. RUST_LOG sets its level.
    #[arg(long = "log-format", value_name = "FORMAT", env = "AGENTWS_LOG_FORMAT", default_value = "text")]
    pub format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Sites {
    /// Host names to answer to, besides the public URL's, localhost and addresses.
    #[arg(long = "allowed-host", value_name = "NAME", env = "AGENTWS_ALLOWED_HOSTS", value_delimiter = ',')]
    pub allowed_hosts: Vec<String>,
    /// Origins whose pages may call the gateway, such as https://inspector.example.com.
    #[arg(long = "allowed-origin", value_name = "URL", env = "AGENTWS_ALLOWED_ORIGINS", value_delimiter = ',')]
    #[arg(value_parser = web_origin)]
    allowed_origins: Vec<Url>,
}

impl Sites {
    pub fn http_config(self, public_url: PublicUrl, authenticator: Authenticator, oidc: &Oidc) -> HttpConfig {
        HttpConfig {
            public_url,
            allowed_hosts: tidy_list(&self.allowed_hosts),
            allowed_origins: self.allowed_origins,
            authenticator,
            request_scopes: oidc.request_scopes(),
        }
    }
}

/// Any other kind of URL has the origin `null`, which every sandboxed page shares.
fn web_origin(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("give an origin as https://HOST or http://HOST:PORT")
}

/// People write `a, b,` for `a,b`.
pub fn tidy_list(items: &[String]) -> Vec<String> {
    items.iter().map(|item| item.trim().to_owned()).filter(|item| !item.is_empty()).collect()
}

fn read_text(path: &Path) -> Result<String> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

pub fn read_yaml<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    serde_yaml::from_str(&read_text(path)?).with_context(|| format!("{} is not valid", path.display()))
}
