//! What `agentws local` prints when it is ready: where it is, and what to paste into a client.

use std::io::Write;

use agentws_auth::Authenticator;
use agentws_gateway::PublicUrl;
use agentws_proto::v1::DescribeResponse;
use serde_json::json;

pub fn print(url: &PublicUrl, authenticator: &Authenticator, agent: &DescribeResponse) {
    let mut claude = format!("claude mcp add --transport http agentws {url}");
    let mut codex = format!("[mcp_servers.agentws]\n  url = \"{url}\"");
    let mut other = json!({"type": "http", "url": url.to_string()});
    let credentials = match authenticator {
        Authenticator::Token(token) => {
            let bearer = format!("Bearer {}", token.expose());
            claude.push_str(&format!(" --header \"Authorization: {bearer}\""));
            codex.push_str(&format!("\n  http_headers = {{ Authorization = \"{bearer}\" }}"));
            other["headers"] = json!({"Authorization": bearer});
            format!("Token: {}", token.expose())
        }
        Authenticator::None => "Token: none; every program and user on this machine can connect".to_owned(),
        Authenticator::Oidc(oidc) => format!("Sign-in: {}", oidc.issuer()),
    };
    let text = format!(
        "URL: {url}\n{credentials}\nRoot: {}\nConfinement: {}\n\n\
         Claude Code:\n  {claude}\n\n\
         Codex, in ~/.codex/config.toml:\n  {codex}\n\n\
         Other clients:\n  {}\n\n\
         Press Ctrl-C to stop.\n",
        agent.root,
        agent.confinement,
        json!({"mcpServers": {"agentws": other}}),
    );
    // A service manager may have closed standard output, which is no reason not to serve.
    std::io::stdout().write_all(text.as_bytes()).ok();
}
