//! What a tour runs on: `agentws local` with every tool, and servers on loopback for those that need one.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::sync::Arc;

use agentws_tests::{Local, Mcp, repository, serve};
use axum::response::Html;
use axum::routing::{get, post};
use axum::{Json, Router};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;

const TOKEN: &str = "ghp_only_for_this_test_0123456789";
const TOKEN_SHA256: &str = "3c3af47abadb2f52198109b55cb5cdfdeb3f719686e168f43d1fdad5c00bee57";
const CHECKS: &str =
    r#"{"repositories": [{"id": "shop", "root": "shop", "execution": {"enabled": true, "allowedScripts": ["test"]}}]}"#;
/// Tours signal processes by id, and a sweep makes ids up, so nothing else may have one.
const OWN_PROCESSES: &[&str] =
    &["unshare", "--map-root-user", "--pid", "--kill-child", "--mount-proc", "sh", "-c", r#""$@"; exit"#, "-"];

pub struct Stage {
    pub mcp: Mcp,
    pub local: Local,
    pub variables: BTreeMap<String, Value>,
    /// Of the tools that have one, by name.
    pub output_schemas: BTreeMap<String, Value>,
    _github: (tokio::process::Child, tempfile::TempDir),
}

impl Stage {
    pub async fn set(flags: &[&str]) -> Self {
        let (port, tls_port, folder) =
            (serve("127.0.0.1", pages()).await, serve_tls().await, tempfile::tempdir().unwrap());
        let mut python = tokio::process::Command::new("python3");
        python.arg(repository().join("tests/fixtures/github.py")).arg(folder.path()).arg(TOKEN_SHA256);
        let mut github = python.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let github_port = BufReader::new(github.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();

        let site = format!("http://127.0.0.1:{port}");
        // The usual place may be inside this repository, which git would then find.
        let builder =
            Local::builder_in(&std::env::temp_dir()).file("secrets.json", json!({"GITHUB_TOKEN": TOKEN}).to_string());
        // A version manager's shims need the real home folder.
        let own_path = std::env::var("PATH").unwrap();
        let programs: Vec<_> = own_path.split(':').filter(|folder| !folder.ends_with("/shims")).collect();
        let path = format!("{}/.local/bin:{}", builder.home().display(), programs.join(":"));
        let local = builder
            .args(["--profile", "full", "--secrets-file", "secrets.json", "--ai-api-type", "compat"])
            .args(["--ai-model", "echo", "--ai-base-endpoint", &site])
            .args(flags)
            .env("PATH", path)
            .env("REPOSITORIES_CONFIG", CHECKS)
            .env("GITHUB_SERVER_URL", format!("http://127.0.0.1:{github_port}"))
            .file(".npmrc", "offline=true\n")
            .file(".config/pip/pip.conf", "[global]\nno-index = true\n")
            .through(OWN_PROCESSES)
            .start();
        let variables = json!({"site": site, "port": port, "tls_port": tls_port, "github": folder.path()});
        let tools = local.mcp().with_results("records").tools().await;
        let schema = |tool: &Value| Some((tool["name"].as_str()?.to_owned(), tool.get("outputSchema")?.clone()));
        Self {
            output_schemas: tools.iter().filter_map(schema).collect(),
            mcp: local.mcp(),
            local,
            variables: serde_json::from_value(variables).unwrap(),
            _github: (github, folder),
        }
    }

    /// A value that is only a variable takes its type.
    pub fn fill(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => {
                let whole = text.strip_prefix('$').and_then(|name| self.variables.get(name));
                whole.cloned().unwrap_or_else(|| self.fill_text(text).into())
            }
            Value::Array(items) => items.iter().map(|item| self.fill(item)).collect(),
            Value::Object(fields) => fields.iter().map(|(name, field)| (name.clone(), self.fill(field))).collect(),
            other => other.clone(),
        }
    }

    pub fn fill_text(&self, text: &str) -> String {
        self.variables.iter().fold(text.to_owned(), |text, (name, value)| {
            text.replace(&format!("${name}"), &value.as_str().map_or_else(|| value.to_string(), str::to_owned))
        })
    }

    pub fn succeeds(&self, script: &str) -> bool {
        let mut shell = Command::new("sh");
        shell.args(["-ec", &self.fill_text(script)]).current_dir(self.local.path("")).env("HOME", self.local.home());
        shell.output().is_ok_and(|ran| ran.status.success())
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        // `unshare` passes no gentler signal on.
        self.local.stop(Signal::KILL);
    }
}

fn pages() -> Router {
    let answer =
        json!({"choices": [{"message": {"role": "assistant", "content": "Modelled."}, "finish_reason": "stop"}]});
    Router::new()
        .route("/", get(async || Html(include_str!("tours/page.html"))))
        .route("/frame", get(async || Html("<title>Inner</title><h1>Inside</h1>")))
        .route("/text", get(async || "Served text"))
        .route("/echo", post(async |body: String| body).put(async |body: String| body))
        .route("/chat/completions", post(async || Json(answer)))
}

async fn serve_tls() -> u16 {
    let made = rcgen::generate_simple_self_signed(["tour.example.test".to_owned()]).unwrap();
    let key = made.signing_key.serialize_der().try_into().unwrap();
    let config = ServerConfig::builder_with_provider(agentws_proto::tls::provider().into());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key);
    let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(acceptor.accept(stream));
        }
    });
    port
}
