//! A whole change, from a private clone to a pull request, with the default profile in a restricted pod.

use agentws_e2e::{Cluster, eventually, unique};
use serde_json::{Value, json};

use crate::gateway::when_ready;

const TOKEN: &str = "ghp_only_for_this_test_0123456789";
/// The stand-in runs in the pod, and is given only this.
const TOKEN_SHA256: &str = "3c3af47abadb2f52198109b55cb5cdfdeb3f719686e168f43d1fdad5c00bee57";
const STAND_IN: &str = include_str!("../../../tests/fixtures/github.py");
const PORT: u16 = 8929;
const SEED: &str = r#"mkdir -p /tmp/github/seed/vendor/double && cd /tmp/github/seed && cat > ../github.py &&
    echo '{"name": "double", "version": "1.0.0"}' > vendor/double/package.json &&
    echo 'module.exports = (n) => 2 * n' > vendor/double/index.js &&
    echo '{"scripts": {"test": "node test.js"}, "dependencies": {"double": "file:vendor/double"}}' > package.json &&
    echo 'module.exports = require("double")(20)' > answer.js && echo node_modules > .gitignore &&
    echo 'require("assert").strictEqual(require("./answer"), 42)' > test.js &&
    git init -qb main && git add . && git commit -qm first && git clone -q --bare . ../alice/app.git"#;

#[tokio::test]
async fn a_private_repository_is_fixed_and_proposed_and_the_token_stays_unseen() {
    let cluster = Cluster::shared().await;
    let name = unique("alice");
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"token": TOKEN}});
    cluster.apply(secret).await;
    let spec = json!({
        "owner": {"subject": name},
        "secrets": [{"name": "GITHUB_TOKEN", "secretKeyRef": {"name": name, "key": "token"}}],
        "env": [
            {"name": "GITHUB_SERVER_URL", "value": format!("http://127.0.0.1:{PORT}")},
            {"name": "npm_config_offline", "value": "true"},
        ],
    });
    cluster.apply_workspace(&name, spec).await;
    cluster.workspace_with_reason(&name, "Running").await;
    let person = json!({"name": "Alice", "email": format!("{name}@example.com"), "email_verified": true});
    let alice = cluster.user_with(&name, person).await;
    assert_eq!(when_ready(&alice).await["mode"], "Restricted");

    // Had a result held the token, the agent would have masked it, so the mask must be absent too.
    let call = async |tool: &str, arguments: Value| {
        let result = alice.call(tool, arguments).await;
        let record = result.raw["structuredContent"].clone();
        assert!(!result.is_error && record.get("exit_code").is_none_or(|code| code == 0), "{tool}: {}", result.text);
        assert!(!result.text.contains(TOKEN) && !result.text.contains("REDACTED"), "{tool}: {}", result.text);
        record
    };
    call("run_command", json!({"command": SEED, "stdin": STAND_IN})).await;
    let serve = format!("python3 /tmp/github/github.py /tmp/github {TOKEN_SHA256} {PORT}");
    alice.record("start_process", json!({"command": serve})).await;
    let private = json!({"url": format!("http://localhost:{PORT}/alice/app.git/info/refs")});
    eventually("the stand-in to refuse a stranger", async || {
        (alice.call("http_request", private.clone()).await.raw["structuredContent"]["status"] == 401).then_some(())
    })
    .await;

    let clone = call("git_clone", json!({"url": "alice/app"})).await;
    call("open_project", json!({"path": clone["path"]})).await;
    assert_eq!(call("project_context", json!({})).await["verification_suites"], json!({"test": ["npm run test"]}));
    call("git_checkout", json!({"branch": "fix", "create": true})).await;
    call("package_install", json!({"manager": "npm"})).await;
    let failing = call("project_verify", json!({})).await;
    assert!(failing["passed"] == false && failing.to_string().contains("40 !== 42"), "{failing}");
    call("replace_in_file", json!({"file_path": "answer.js", "old_text": "20", "new_text": "21"})).await;
    assert_eq!(call("project_verify", json!({})).await["passed"], true);
    call("git_commit", json!({"message": "Fix the answer"})).await;
    call("git_push", json!({})).await;
    let pull = call("github_create_pull_request", json!({"title": "Fix the answer"})).await;

    assert_eq!([&pull["state"], &pull["head"], &pull["base"]], ["open", "fix", "main"]);
    let pushed = alice.shell("git -C /tmp/github/alice/app.git log -1 --format='%an <%ae> %s' fix").await;
    assert_eq!(pushed, format!("Alice <{name}@example.com> Fix the answer\n"));
    let search = json!({"command": "grep -rlsFf - /home; test $? != 0", "stdin": TOKEN});
    assert_eq!(call("run_command", search).await["stdout"], "");
}
