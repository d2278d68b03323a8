//! Files on their way to and from a worker.

use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use super::{Shop, assert_has};

#[tokio::test]
async fn files_and_folders_are_copied_both_ways_and_a_copy_can_be_undone() {
    let Some(shop) = Shop::open() else { return };
    let worker = shop.idle_worker().await;
    let at = |path: &str| format!("{worker}:{path}");
    let copy =
        async |from: &str, to: &str| shop.record("worker_copy", json!({"source": from, "destination": to})).await;
    let long = format!("tree/{}/é.txt", "n".repeat(150));
    shop.put(&long, "deep");
    shop.put("tree/run.sh", "echo ran");
    std::fs::set_permissions(shop.local.path("tree/run.sh"), PermissionsExt::from_mode(0o755)).unwrap();
    symlink("run.sh", shop.local.path("tree/link")).unwrap();
    shop.exec(&worker, "ln -s /tmp /short").await;

    assert_eq!(copy("tree", &at("/short")).await["files"], 3);
    copy("tree/.", &at("/new/place")).await;
    copy("tree/run.sh", &at("/tmp/renamed")).await;
    let script = "/tmp/tree/link; /tmp/renamed; cat /new/place/*/é.txt; ln /tmp/renamed /tmp/tree/a; ln /tmp/renamed /tmp/tree/b";
    assert_eq!(shop.exec(&worker, script).await["stdout"], "ran\nran\ndeep");

    assert_eq!(copy(&at("/tmp/tree"), "back").await["files"], 5);
    assert_eq!(shop.shell("back/link; back/b").await, "ran\nran\n");
    assert_eq!(shop.get(&long.replace("tree", "back")), "deep");
    assert_eq!(copy(&at("/tmp/renamed"), "back").await["destination"], "back/renamed");
    shop.put("precious", "mine");
    copy(&at("/tmp/renamed"), "precious").await;
    assert_eq!(shop.get("precious"), "echo ran");
    shop.text("undo_changes", json!({"count": 1})).await;
    assert_eq!(shop.get("precious"), "mine");

    for (source, destination, part) in [
        ("tree".to_owned(), "other".to_owned(), "Exactly one"),
        ("absent".to_owned(), at("/tmp"), "does not exist"),
        (at("/absent"), "here".to_owned(), "has no file or folder /absent"),
        (at("/tmp/tree"), "precious".to_owned(), "is a folder on one side"),
        ("tree".to_owned(), at("/tmp/renamed"), "cannot overwrite"),
        (at("/tmp/renamed"), "../outside".to_owned(), "outside the folders"),
    ] {
        assert_has(shop.failure("worker_copy", json!({"source": source, "destination": destination})).await, part);
    }
    assert_eq!(shop.get("precious"), "mine");
}

#[tokio::test]
async fn an_engine_that_does_not_see_the_files_gets_a_copy_of_the_project() {
    let Some(shop) = Shop::with(|builder| builder.env("AGENTWS_DOCKER_OWNER", "spaces/alice")) else { return };
    shop.put("in.txt", "sent");
    let ran = shop.run("cat in.txt; echo made >out.txt", json!({"remove": false})).await;
    assert_eq!(ran["stdout"], "sent");
    assert_has(&ran["note"], "copied, not mounted");
    assert!(!shop.local.path("out.txt").exists());
    let source = format!("{}:/workspace/out.txt", ran["container"].as_str().unwrap());
    shop.record("worker_copy", json!({"source": source, "destination": "."})).await;
    assert_eq!(shop.get("out.txt"), "made\n");
    let relative = json!({"image": "base", "volumes": [{"source": "./in.txt", "destination": "/in"}]});
    assert_has(shop.failure("worker_run", relative).await, "does not see this workspace's files");
}
