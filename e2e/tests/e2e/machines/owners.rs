//! What a machine's owner and the administrator decide.

use std::fs;

use agentws_e2e::{Cluster, eventually, kubectl, setting, try_kubectl, unique};
use agentws_tests::{Browser, Person};
use serde_json::json;

use super::{Attached, NAME, assert_has, attach, await_online, await_refusal, root, there, workspace_of};
use crate::operator_admission::AS_GATEWAY;
use crate::people::{self, logged_in};
use crate::snapshots::children;

#[tokio::test]
async fn a_machine_signs_in_once_and_offers_only_the_files_in_its_root() {
    let cluster = Cluster::shared().await;
    let (subject, person) = (unique("alice"), Person::default());
    let (alice, workspace) = (cluster.user(&subject).await, workspace_of(&cluster, &subject));
    let machine = Attached::start(&person, attach(&person, &[]));
    machine.says("Paste that address").await;
    let address = machine.log().lines().find(|line| line.starts_with("  http")).unwrap().trim().to_owned();
    Browser::new(&subject).sign_in(&address).await;
    await_online(&cluster, &alice).await;
    assert_has(person.run(&["key", "list"]).await.refusal(), "not signed in");
    assert_has(Attached::start(&person, attach(&person, &[])).refusal().await, "is running already");

    // It is her oldest workspace, and still not her default.
    let listed = alice.record("workspace_list", json!({})).await;
    let [default, shown] = &listed["workspaces"].as_array().unwrap()[..] else { panic!("{listed}") };
    assert_eq!((&default["name"], &default["default"]), (&json!(people::workspace_of(&subject)), &json!(true)));
    assert_eq!((&shown["name"], &shown["default"]), (&json!(workspace), &json!(false)));
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    assert_eq!((&shown["machine"]["host"], &shown["machine"]["online"]), (&json!(host.trim()), &json!(true)));
    assert_has(shown["machine"]["platform"].to_string(), "linux/");
    assert!(shown["machine"]["last_seen"].is_string(), "{shown}");
    cluster.workspace_with_reason(&workspace, "Machine").await;
    assert!(children("pods,pvc", &workspace).await.is_empty());

    alice.text("write_file", there(json!({"file_path": "notes", "contents": "kept"}))).await;
    assert_has(alice.failure("read_file", there(json!({"file_path": machine.log}))).await, "outside the folders");
    assert_has(alice.failure("run_command", there(json!({"command": "true"}))).await, "--allow-commands");
    assert_has(alice.failure("workspace_fork", there(json!({}))).await, "is an attached machine");
    assert_eq!(alice.record("create_snapshot", there(json!({}))).await["kind"], "files");

    drop(machine);
    await_refusal(&cluster, &alice, "is offline, and was last seen at").await;
    assert_eq!(alice.record("workspace_status", there(json!({}))).await["phase"], "Offline");

    let machine = Attached::start(&person, attach(&person, &["--allow-commands"]));
    await_online(&cluster, &alice).await;
    let process = alice.record("start_process", there(json!({"command": "sleep 600"}))).await["process_id"].clone();
    assert_eq!(alice.record("workspace_restart", there(json!({}))).await["ready"], true);
    assert_has(alice.failure("get_process_output", there(json!({"process_id": process}))).await, "last restarted");

    kubectl(&["delete", "agentws", &workspace]).await;
    assert_has(machine.refusal().await, "credential has been revoked");
    await_refusal(&cluster, &alice, "You have no workspace named").await;
    assert_eq!(fs::read_to_string(root(&person).join("notes")).unwrap(), "kept");
    eventually("its record to go", async || {
        (!kubectl(&["get", "agentwsaccess", "--output=yaml"]).await.contains(&workspace)).then_some(())
    })
    .await;
}

#[tokio::test]
async fn only_its_owner_replaces_a_machine_and_only_by_asking() {
    let cluster = Cluster::shared().await;
    let subject = unique("alice");
    let (alice, person) = (cluster.user(&subject).await, logged_in(&subject).await);
    let (workspace, elsewhere) = (workspace_of(&cluster, &subject), person.home().join("elsewhere"));
    let first = Attached::start(&person, attach(&person, &[]));
    await_online(&cluster, &alice).await;

    person.run_with(&["cp", "-", "laptop:copied"], "streamed").await.output();
    assert_eq!(person.run(&["cp", "laptop:copied", "-"]).await.output(), "streamed");
    assert_has(person.run(&["cp", "laptop:~/", "-"]).await.refusal(), "outside the folders");
    assert_has(person.run(&["exec", "-w", NAME, "true"]).await.refusal(), "--allow-commands");

    let second = ["--state-dir", elsewhere.to_str().unwrap(), "--replace"];
    assert_has(Attached::start(&person, attach(&person, &second[..2])).refusal().await, "add --replace");
    let second = Attached::start(&person, attach(&person, &second));
    assert_has(first.refusal().await, "another machine has taken its name");
    await_online(&cluster, &alice).await;

    assert_has(person.run(&["detach", "Laptop"]).await.stderr, &format!("Removed {workspace}"));
    assert_has(second.refusal().await, "credential has been revoked");
}

#[tokio::test]
async fn an_administrator_forbids_suspends_and_offboards() {
    let cluster = Cluster::shared().await;
    let (subject, class) = (unique("alice"), unique("class"));
    let with_quota = |machines: u16| json!({"quotas": {"machines": machines}});
    cluster.apply_class(&class, with_quota(1)).await;
    cluster
        .apply_workspace(&subject, json!({"owner": {"subject": subject}, "className": class, "suspended": true}))
        .await;
    let (alice, person) = (cluster.user(&subject).await, logged_in(&subject).await);
    let workspace = workspace_of(&cluster, &subject);
    let machine = Attached::start(&person, attach(&person, &[]));
    await_online(&cluster, &alice).await;
    let (url, root) = (setting("AGENTWS_URL"), root(&person));
    let another = ["attach", &url, "--allow-http", "--name", "desk", "--root", root.to_str().unwrap()];
    assert_has(person.run(&another).await.refusal(), "limit of 1 machines");
    assert_has(person.run(&[&another[..2], &another[3..]].concat()).await.refusal(), "without TLS");

    cluster.apply_class(&class, with_quota(0)).await;
    await_refusal(&cluster, &alice, "does not allow attaching").await;
    machine.says("does not allow attaching").await;
    assert_has(person.run(&another).await.refusal(), "does not allow attaching");
    cluster.apply_class(&class, with_quota(1)).await;
    await_online(&cluster, &alice).await;

    kubectl(&["patch", "agentws", &workspace, "--type=merge", "--patch", r#"{"spec": {"suspended": true}}"#]).await;
    await_refusal(&cluster, &alice, "has suspended this machine").await;
    assert_has(person.run(&["detach", NAME]).await.refusal(), "only they can remove it");

    let report = Person::default().run(&["admin", "offboard", &subject]).await.output();
    assert_has(report, &format!("Deleted the AgentWorkspace {workspace}"));
    assert_has(machine.refusal().await, "credential has been revoked");
}

#[tokio::test]
async fn the_gateway_gains_no_pod_or_class_by_calling_a_workspace_a_machine() {
    let _cluster = Cluster::shared().await;
    let create = async |name: &str, mut spec: serde_json::Value| {
        spec["owner"] = json!({"issuer": setting("AGENTWS_E2E_ISSUER"), "subject": "alice"});
        let object = json!({"apiVersion": "agentws.dev/v1alpha1", "kind": "AgentWorkspace", "metadata": {"name": name}, "spec": spec});
        try_kubectl(&["create", "--dry-run=server", "--filename=-", AS_GATEWAY], &object.to_string()).await
    };
    create("machine-a", json!({"className": "_machine", "machine": {}})).await.output();
    for (name, spec, refusal) in [
        ("ws-a", json!({"className": "_machine", "machine": {}}), "machine-*"),
        ("machine-a", json!({"className": "privileged", "machine": {}}), "className _machine"),
        ("machine-a", json!({"machine": {}}), "className _machine"),
        ("machine-a", json!({"className": "_machine", "machine": {}, "image": "alpine"}), "may set only"),
    ] {
        assert_has(create(name, spec).await.refusal(), refusal);
    }
}
