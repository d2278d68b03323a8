//! What the `docker` program has been told: which engine to use, and how to sign in to registries.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use agentws_sandbox_core::hash;
use agentws_sandbox_core::process::Variables;
use base64::prelude::{BASE64_STANDARD, Engine};
use bollard::auth::DockerCredentials;
use serde_json::Value;

const DEFAULT_HOST: &str = "unix:///var/run/docker.sock";
const DEFAULT_REGISTRY: &str = "index.docker.io";
const MAX_FILE_BYTES: u64 = 1 << 20;

pub(crate) struct ClientConfig {
    pub(crate) host: String,
    /// By the address that `docker login` was given.
    pub(crate) logins: HashMap<String, DockerCredentials>,
}

impl ClientConfig {
    /// Blocks.
    pub(crate) fn load(variables: &Variables) -> Self {
        let variable = |name: &str| variables.get(name).map(|value| value.trim()).filter(|value| !value.is_empty());
        let in_home = || Path::new(variable("HOME").unwrap_or("/")).join(".docker");
        let folder = variable("DOCKER_CONFIG").map_or_else(in_home, PathBuf::from);
        let config = read_json(&folder.join("config.json"));
        let of_context = || {
            let name = variable("DOCKER_CONTEXT").or(config["currentContext"].as_str())?;
            let meta = read_json(&folder.join("contexts/meta").join(hash::sha256(name.as_bytes())).join("meta.json"));
            meta["Endpoints"]["docker"]["Host"].as_str().map(str::to_owned)
        };
        let host = variable("DOCKER_HOST").map(str::to_owned).or_else(of_context).unwrap_or(DEFAULT_HOST.to_owned());
        let logins = config["auths"].as_object().into_iter().flatten();
        Self { host, logins: logins.filter_map(|(at, stored)| Some((at.clone(), login(at, stored)?))).collect() }
    }

    pub(crate) fn login_for(&self, image: &str) -> Option<DockerCredentials> {
        let first = image.split_once('/').map(|(first, _)| first);
        let named = first.filter(|first| first.contains(['.', ':']) || *first == "localhost");
        let registry = named.filter(|named| *named != "docker.io").unwrap_or(DEFAULT_REGISTRY);
        let is_for = |at: &str| at.rsplit("://").next().and_then(|rest| rest.split('/').next()) == Some(registry);
        self.logins.iter().find(|(at, _)| is_for(at)).map(|(_, login)| login.clone())
    }
}

fn login(address: &str, stored: &Value) -> Option<DockerCredentials> {
    let pair = String::from_utf8(BASE64_STANDARD.decode(stored["auth"].as_str()?).ok()?).ok()?;
    let (username, password) = pair.split_once(':')?;
    Some(DockerCredentials {
        username: Some(username.to_owned()),
        password: Some(password.to_owned()),
        serveraddress: Some(address.to_owned()),
        identitytoken: stored["identitytoken"].as_str().map(str::to_owned),
        ..DockerCredentials::default()
    })
}

fn read_json(path: &Path) -> Value {
    let file = path.is_file().then(|| File::open(path).ok()).flatten();
    file.and_then(|file| serde_json::from_reader(BufReader::new(file.take(MAX_FILE_BYTES))).ok()).unwrap_or_default()
}
