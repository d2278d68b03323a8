//! Moving, copying, deleting and making entries.

use serde_json::json;

use crate::harness::{Agent, Site, assert_has, can_unshare, failure};
use crate::trees::tree_at;

#[tokio::test]
async fn delete_and_move_act_on_a_symlink_itself() {
    let agent = Agent::start().await;
    agent.put("real/f", "kept");
    agent.link("real", "alias");
    agent.link("../../outside", "away");
    agent.text("move_path", json!({"source": "alias", "destination": "renamed"})).await;
    assert!(agent.path("renamed").is_symlink());
    for path in ["renamed/", "away"] {
        assert_has(agent.text("delete_path", json!({"path": path, "recursive": true})).await, "the symlink");
    }
    assert_eq!(agent.stdout("ls . ../../outside; cat real/f").await, ".:\nreal\n\n../../outside:\nkept");
}

#[tokio::test]
async fn nothing_is_replaced_or_emptied_unless_asked() {
    let agent = Agent::start().await;
    agent.stdout("mkdir d; echo a > a; echo b > b; echo f > d/f").await;
    let before = agent.tree();
    for tool in ["move_path", "copy_path"] {
        for (source, destination, reason) in [
            ("a", "b", "overwrite=true"),
            ("a", "d", "with `/`"),
            ("d", "d/e", "inside it"),
            ("c", "e", "does not exist"),
        ] {
            assert_has(agent.failure(tool, json!({"source": source, "destination": destination})).await, reason);
        }
    }
    assert_has(agent.failure("delete_path", json!({"path": "d"})).await, "recursive=true");
    assert_has(agent.failure("create_directory", json!({"path": "a"})).await, "not a folder");
    assert_has(agent.failure("create_symlink", json!({"target": "a", "link_path": "b"})).await, "exists already");
    assert_has(agent.failure("create_symlink", json!({"target": "../x", "link_path": "l"})).await, "outside");
    let other = "0".repeat(64);
    for (tool, arguments) in [
        ("delete_file", json!({"path": "a", "expectedSha256": other})),
        ("move_file", json!({"source": "a", "destination": "c", "expectedSha256": other})),
        ("copy_file", json!({"source": "a", "destination": "c", "expectedSourceSha256": other})),
        ("copy_file", json!({"source": "a", "destination": "b", "expectedDestinationSha256": other})),
    ] {
        assert_has(agent.failure(tool, arguments).await, "has changed");
    }
    assert_eq!(agent.tree(), before);

    agent.text("copy_file", json!({"source": "a", "destination": "d/"})).await;
    agent.text("move_file", json!({"source": "b", "destination": "d/f", "overwrite": true})).await;
    agent.text("delete_file", json!({"path": "a"})).await;
    assert_eq!(agent.stdout("ls -A; cat d/a d/f").await, "d\na\nb\n");
}

#[tokio::test]
async fn a_copied_folder_has_the_same_modes_and_links() {
    let agent = Agent::start().await;
    agent
        .stdout(
            "mkdir -p s/empty s/.git; echo x > s/run; chmod 750 s/run s/empty; ln -s /etc s/link; echo y > s/$'\\xff'",
        )
        .await;
    agent.text("copy_path", json!({"source": "s", "destination": "new/t"})).await;
    assert_eq!(tree_at(&agent.path("new/t")), tree_at(&agent.path("s")));
    let before = agent.tree();
    agent.text("delete_path", json!({"path": "new", "recursive": true})).await;
    assert_eq!(agent.stdout("ls -A").await, "s\n");
    agent.undo(1).await;
    assert_eq!(agent.tree(), before);
}

#[tokio::test]
async fn a_folder_that_holds_a_root_the_state_or_withheld_files_stays() {
    let agent = Agent::with(&["--unrestricted"], &[]).await;
    for (path, reason) in [(".", "a root"), ("~", "a root"), ("~/.state", "own state")] {
        assert_has(agent.failure("delete_path", json!({"path": path, "recursive": true})).await, reason);
        assert_has(agent.failure("move_path", json!({"source": path, "destination": "../../outside/x"})).await, reason);
    }
    agent.put("app/.env", "secret");
    assert_has(failure(agent.reviewed("delete_path", json!({"path": "app", "recursive": true})).await), "cannot reach");

    let site = Site::new();
    let mut command = std::process::Command::new(crate::harness::BINARY);
    command.arg("serve").arg("--root").arg(site.path("home")).arg("--state-dir").arg(site.path("home/.local/state"));
    let agent = Agent::spawn(site, command).await;
    assert_has(agent.failure("delete_path", json!({"path": ".local", "recursive": true})).await, "own state");
    assert_has(agent.failure("move_path", json!({"source": ".local", "destination": "x"})).await, "own state");
}

#[tokio::test]
async fn a_move_to_another_file_system_works_and_can_be_undone() {
    if !can_unshare(&["unshare", "-rm"]) {
        return;
    }
    let agent = Agent::through(&["unshare", "-rm"]).await;
    agent.stdout("mkdir disk d; mount -t tmpfs none disk; echo x > d/f").await;
    agent.text("move_path", json!({"source": "d", "destination": "disk/"})).await;
    assert_eq!(agent.stdout("ls; cat disk/d/f").await, "disk\nx\n");
    agent.undo(1).await;
    assert_eq!(agent.stdout("ls -A disk; cat d/f").await, "x\n");
}

#[tokio::test]
async fn modes_are_octal_or_symbolic() {
    let agent = Agent::start().await;
    agent.put("f", "");
    for (mode, bits) in [(json!(600), 0o600), (json!("+x"), 0o711), (json!("0o644"), 0o644), (json!("g=rw,o-r"), 0o660)]
    {
        agent.text("chmod_path", json!({"path": "f", "mode": mode})).await;
        assert_eq!(agent.mode("f"), bits);
    }
    for mode in ["999", "77777", "rwx", "z+x"] {
        assert_has(agent.failure("chmod_path", json!({"path": "f", "mode": mode})).await, "must be octal");
    }
}
