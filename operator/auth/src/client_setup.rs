//! How to connect each client. The terminal, the console and the manual all show this.

use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

/// How clients prove who they are.
#[derive(Clone, Copy)]
pub enum ClientAuth<'a> {
    None,
    Token(&'a str),
    OAuth,
}

#[derive(Serialize)]
pub struct ClientSetup {
    pub client: &'static str,
    pub steps: Vec<SetupStep>,
    /// What lets it work without asking before each call.
    pub unattended: Option<&'static str>,
}

#[derive(Serialize)]
pub struct SetupStep {
    pub say: &'static str,
    pub paste: Option<String>,
}

/// For a terminal.
impl fmt::Display for ClientSetup {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{}", self.client)?;
        for step in &self.steps {
            writeln!(out, "  {}", step.say)?;
            for line in step.paste.iter().flat_map(|text| text.lines()) {
                writeln!(out, "    {line}")?;
            }
        }
        self.unattended.map_or(Ok(()), |setting| writeln!(out, "  Unattended: {setting}."))
    }
}

fn paste(say: &'static str, text: impl ToString) -> SetupStep {
    SetupStep { say, paste: Some(text.to_string()) }
}

/// `url` is the MCP URL. ChatGPT and Claude accept only OAuth, so they are left out without it.
pub fn client_setups(url: &str, auth: ClientAuth) -> Vec<ClientSetup> {
    let is_oauth = matches!(auth, ClientAuth::OAuth);
    let bearer = if let ClientAuth::Token(token) = auth { Some(format!("Bearer {token}")) } else { None };
    let header = bearer.as_ref().map(|bearer| format!(" --header \"Authorization: {bearer}\"")).unwrap_or_default();
    let add = |program| format!("{program} mcp add --scope user --transport http agentws \"{url}\"{header}");
    let server = |mut fields: Value| {
        fields["url"] = url.into();
        if let Some(bearer) = &bearer {
            fields["headers"] = json!({"Authorization": bearer});
        }
        fields
    };
    let setup = |client, first, sign_in: Option<SetupStep>, unattended| {
        let steps = std::iter::once(first).chain(sign_in.filter(|_| is_oauth)).collect();
        ClientSetup { client, steps, unattended }
    };
    let when_asked = || Some(SetupStep { say: "Sign in when it asks.", paste: None });
    let codex = match &bearer {
        Some(bearer) => paste(
            "Add to ~/.codex/config.toml:",
            format!("[mcp_servers.agentws]\nurl = \"{url}\"\nhttp_headers = {{ Authorization = \"{bearer}\" }}"),
        ),
        None => paste("Run:", format!("codex mcp add agentws --url \"{url}\"")),
    };
    let mut sdk = server(json!({}));
    if is_oauth {
        sdk["headers"] = json!({"Authorization": "Bearer API_KEY"});
    }

    let mut setups = Vec::new();
    if is_oauth {
        let chatgpt = "Turn on developer mode in the settings. Create an app with OAuth, no client id, and this URL:";
        let claude = "In the settings, under Connectors, add a custom connector with this URL:";
        setups.push(setup("ChatGPT", paste(chatgpt, url), when_asked(), None));
        setups.push(setup("Claude", paste(claude, url), when_asked(), None));
    }
    setups.extend([
        setup(
            "Claude Code",
            paste("Run:", add("claude")),
            Some(paste("Sign in:", "claude mcp login agentws")),
            Some("start it with `--allowedTools mcp__agentws`"),
        ),
        setup(
            "Codex",
            codex,
            when_asked(),
            Some(
                "put `default_tools_approval_mode = \"approve\"` under `[mcp_servers.agentws]` in ~/.codex/config.toml",
            ),
        ),
        setup(
            "Gemini CLI",
            paste("Run:", add("gemini")),
            Some(paste("Sign in, in a chat:", "/mcp auth agentws")),
            Some("add `--trust` to that command"),
        ),
        setup(
            "opencode",
            paste(
                "Add to ~/.config/opencode/opencode.json:",
                json!({"mcp": {"agentws": server(json!({"type": "remote"}))}}),
            ),
            Some(paste("Sign in:", "opencode mcp auth agentws")),
            Some("it needs no setting"),
        ),
        setup(
            "Cursor",
            paste("Add to ~/.cursor/mcp.json:", json!({"mcpServers": {"agentws": server(json!({}))}})),
            when_asked(),
            Some("add `agentws:*` to the MCP allowlist in its settings"),
        ),
        setup(
            "VS Code",
            paste(
                "Run the command \"MCP: Open User Configuration\", and add:",
                json!({"servers": {"agentws": server(json!({"type": "http"}))}}),
            ),
            when_asked(),
            Some("run the command \"Chat: Manage Tool Approval\", and tick agentws"),
        ),
        setup(
            "OpenAI Agents SDK",
            paste(
                "Give this to `mcp_servers`, in Python:",
                format!("MCPServerStreamableHttp({sdk}, client_session_timeout_seconds=60)"),
            ),
            Some(paste(
                "Make the key:",
                "agentws key create agents-sdk --scope workspace:read,workspace:write,command:run",
            )),
            Some("keep that timeout, since its default of 5 seconds ends long calls"),
        ),
        setup(
            "Other clients",
            paste("Add to their settings:", json!({"mcpServers": {"agentws": server(json!({"type": "http"}))}})),
            None,
            None,
        ),
    ]);
    setups
}
