//! Docker in a privileged pod, which the install must first allow.

use agentws_e2e::{Cluster, eventually, unique};
use agentws_tests::{Engine, Mcp};
use serde_json::{Value, json};

use crate::gateway::when_ready;
use crate::operator::{pod_is_gone, run};
use crate::operator_disruptive::Upgrade;

/// There is no registry, so the image is made of the sandbox's own programs.
const MAKE_PROJECT: &str = r#"mkdir root && programs='/bin/sh /bin/cat /bin/sleep'
cp --parents -Lt root $programs $(ldd $programs | grep -o '/lib[^ ]*' | sort -u)
printf 'FROM scratch\nCOPY root /\nARG WORD\nRUN echo $WORD >/word\n' >Dockerfile
echo 'services: {web: {image: app, command: [sh, -c, "cat /word; exec sleep 600"], ports: ["127.0.0.1:8080:80"]}}' >compose.yaml"#;

async fn workspace_with(cluster: &Cluster, name: &str, docker: Value) -> Mcp {
    run(cluster, name, json!({"mode": "Privileged", "docker": docker})).await;
    // Each replica learns of the workspace a moment after the API server, and would until then make another.
    let user = cluster.user(name).await.at(&cluster.replica_urls().await[0]);
    eventually("the gateway to see the workspace", async || {
        (user.record("workspace_list", json!({})).await["workspaces"][0]["name"] == name).then_some(())
    })
    .await;
    when_ready(&user).await;
    user
}

/// The output of a call that must end well, however long it takes.
async fn stdout(user: &Mcp, tool: &str, arguments: Value) -> Value {
    let mut result = user.record(tool, arguments).await;
    while let Some(id) = result["process_id"].as_str().filter(|_| result["running"] != false) {
        result = user.record("get_process_output", json!({"process_id": id, "wait_seconds": 40})).await;
    }
    assert!(result["exit_code"] == 0 || result["state"] == "running" || result["deployed"] == true, "{result}");
    result["stdout"].take()
}

#[tokio::test]
async fn a_privileged_workspace_builds_runs_execs_and_copies_with_a_sidecar_or_a_named_socket() {
    let cluster = Cluster::exclusive().await;
    let upgrade = Upgrade;
    let tools =
        "workspace_delete,delete_snapshot,worker_build,worker_run,worker_exec,worker_copy,worker_list,compose_logs";
    upgrade.with(&["--set=sandbox.allowPrivileged=true", &format!("--set=tools.include={{{tools}}}")]).await;

    let restricted = cluster.user(&unique("plain")).await;
    when_ready(&restricted).await;
    let refusal = restricted.failure("worker_list", json!({})).await;
    assert!(refusal.contains("no Docker engine") && refusal.contains("docker: {mode: Sidecar}"), "{refusal}");

    let nodes_engine = Engine::shared().expect("tests/run installs what an engine needs");
    for docker in [json!({"mode": "Sidecar"}), json!({"mode": "Socket", "socketPath": nodes_engine.socket()})] {
        let (name, is_sidecar) = (unique("docker"), docker["mode"] == "Sidecar");
        let user = workspace_with(&cluster, &name, docker).await;
        user.shell(MAKE_PROJECT).await;
        eventually("the engine", async || (!user.call("worker_list", json!({})).await.is_error).then_some(())).await;
        stdout(&user, "worker_build", json!({"tag": "app", "build_args": {"WORD": "built"}})).await;
        let once = json!({"image": "app", "argv": ["sh", "-c", "cat /word >made; cat made; test -e Dockerfile"]});
        assert_eq!(stdout(&user, "worker_run", once).await, "built\n");
        assert_eq!(user.shell("cat made || true").await, if is_sidecar { "built\n" } else { "" });

        stdout(&user, "worker_run", json!({"image": "app", "name": "box", "argv": ["sleep", "600"], "detach": true}))
            .await;
        user.record("worker_copy", json!({"source": "Dockerfile", "destination": "box:/in/"})).await;
        let inside = json!({"container": "box", "argv": ["sh", "-c", "cat /word /in/Dockerfile >/out"]});
        stdout(&user, "worker_exec", inside).await;
        user.record("worker_copy", json!({"source": "box:/out", "destination": "out"})).await;
        assert_eq!(user.shell("head -2 out").await, "built\nFROM scratch\n");

        if is_sidecar {
            assert_eq!(user.shell("docker ps --format '{{.Names}}'").await, "box\n");
            stdout(&user, "deployment_apply", json!({"approval": "I_APPROVE_DEPLOYMENT"})).await;
            assert!(stdout(&user, "compose_logs", json!({})).await.to_string().contains("built"));
            assert_eq!(user.shell("docker compose port web 80; : </dev/tcp/127.0.0.1/8080").await, "127.0.0.1:8080\n");
        } else {
            assert_eq!(nodes_engine.docker(&["ps", "--format", "{{.Names}}"]), "box");
        }
        agentws_e2e::kubectl(&["delete", "agentws", &name, "--wait=false"]).await;
        pod_is_gone(&cluster, &name).await;
    }
}
