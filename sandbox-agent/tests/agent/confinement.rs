//! Where file tools and commands may go.

use std::fs;
use std::path::Path;

use agentws_proto::v1::{Caller, PathPolicy};
use agentws_tests::is_possible;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use serde_json::json;

use crate::harness::{Agent, BINARY, Site, assert_has, failure, record, request, request_by, text};

async fn assert_refused(agent: &Agent, path: &str, reason: &str) {
    assert_has(agent.failure("read_file", json!({"file_path": path})).await, reason);
    assert_has(agent.failure("write_file", json!({"file_path": path, "contents": "changed"})).await, reason);
    assert_has(agent.failure("list_files", json!({"directory": path})).await, reason);
    assert_has(agent.failure("run_command", json!({"command": "true", "cwd": path})).await, reason);
    assert_has(agent.failure("regex_search", json!({"pattern": ".", "directory": path})).await, reason);
    assert_has(agent.failure("copy_path", json!({"source": path, "destination": "copy"})).await, reason);
    assert_has(agent.failure("chmod_path", json!({"path": path, "mode": "777"})).await, reason);
    assert_has(agent.failure("open_project", json!({"path": path})).await, reason);
    assert_has(agent.failure("delete_path", json!({"path": format!("{path}/x")})).await, reason);
    assert_has(agent.failure("move_path", json!({"source": "f", "destination": format!("{path}/x")})).await, reason);
    assert_has(agent.failure("apply_patch", json!({"patch": format!("*** Add File: {path}/x\n+x")})).await, reason);
}

#[tokio::test]
async fn no_path_leads_out_of_the_root() {
    let agent = Agent::start().await;
    let other = agent.site.path("outside/other");
    fs::write(&other, "kept").unwrap();
    agent.link(&other, "absolute");
    agent.link("../../outside", "relative");
    agent.link("../../outside/new", "dangling");
    for path in [
        "../../outside/other",
        "missing/../../../outside/other",
        other.to_str().unwrap(),
        "~/../outside/other",
        "~",
        "../workspace-2/x",
        "absolute",
        "relative/other",
        "relative/../outside",
        "dangling",
    ] {
        assert_refused(&agent, path, "outside the folders").await;
    }
    assert_eq!(fs::read(&other).unwrap(), b"kept");
    assert_eq!(fs::read_dir(agent.site.path("outside")).unwrap().count(), 1);

    agent.link("loop", "loop");
    assert_refused(&agent, "loop", "loop of symlinks").await;
    assert_refused(&agent, "a\0b", "no NUL").await;
}

#[tokio::test]
async fn any_path_that_ends_in_an_allowed_folder_works() {
    let agent = Agent::with(&["--allow", "extra"], &[]).await;
    agent.put("sub/f", "inside");
    agent.link(agent.path("sub"), "absolute");
    agent.link(agent.site.path("extra"), "across");
    for path in ["absolute/f", "~/workspace/sub/f", "../workspace/./sub/f", agent.path("sub/f").to_str().unwrap()] {
        assert_has(agent.read(path).await, "1: inside");
    }
    agent.write("across/new/g", "allowed").await;
    assert_eq!(fs::read(agent.site.path("extra/new/g")).unwrap(), b"allowed");
}

#[tokio::test]
async fn a_folder_swapped_for_a_symlink_during_calls_leads_nowhere() {
    let agent = Agent::start().await;
    agent.put("d/f", "inside");
    fs::write(agent.site.path("outside/f"), "elsewhere").unwrap();
    agent.link(agent.site.path("outside"), "link");
    let (folder, link) = (agent.path("d"), agent.path("link"));
    let (running, stopped) = std::sync::mpsc::channel::<()>();
    let swapper = std::thread::spawn(move || {
        while stopped.try_recv() == Err(std::sync::mpsc::TryRecvError::Empty) {
            renameat_with(CWD, &folder, CWD, &link, RenameFlags::EXCHANGE).unwrap();
        }
    });
    for _ in 0..500 {
        let outcome = agent.send(request("read_file", json!({"file_path": "d/f"}))).await;
        assert!(!format!("{outcome:?}").contains("elsewhere"));
    }
    drop(running);
    swapper.join().unwrap();
}

#[tokio::test]
async fn the_state_folder_is_out_of_reach_even_inside_an_allowed_folder() {
    let agent = Agent::with(&["--allow", "home"], &[]).await;
    agent.link("../.state", "link");
    for path in ["~/.state", "~/.state/format", "link/new", "../.state/x/../format"] {
        assert_refused(&agent, path, "agent's own state").await;
    }
    let listing = agent.text("list_files", json!({"directory": "~"})).await;
    assert!(listing.contains("link") && !listing.contains(".state"), "{listing}");
}

#[tokio::test]
async fn a_root_inside_the_state_folder_is_still_usable() {
    let site = Site::new();
    let mut command = std::process::Command::new(BINARY);
    command.arg("serve").arg("--root").arg(site.path("home/workspace")).arg("--state-dir").arg(site.path("home"));
    command.arg("--allow").arg(site.path(""));
    let agent = Agent::spawn(site, command).await;
    agent.write("f", "mine").await;
    assert_eq!(agent.text("list_files", json!({})).await, "f\n");
    assert_refused(&agent, "../format", "agent's own state").await;
}

#[tokio::test]
async fn unrestricted_goes_anywhere() {
    let agent = Agent::with(&["--unrestricted", "--landlock"], &[]).await;
    agent.write("../../outside/new/f", "free").await;
    assert_eq!(fs::read(agent.site.path("outside/new/f")).unwrap(), b"free");
    assert_has(agent.read("~/.state/format").await, "1: 1");
    assert_eq!(
        agent.client.describe().await.unwrap().confinement,
        "File tools and commands can write wherever this user can."
    );
}

#[tokio::test]
async fn a_fifo_never_hangs_a_call() {
    let agent = Agent::start().await;
    agent.stdout("mkfifo pipe .gitignore").await;
    assert_has(agent.failure("read_file", json!({"file_path": "pipe"})).await, "not a regular file");
    assert_has(agent.failure("write_file", json!({"file_path": "pipe", "contents": "x"})).await, "not a regular file");
    assert_has(agent.failure("list_files", json!({"directory": "pipe"})).await, "where a folder is needed");
    assert_has(agent.text("list_files", json!({})).await, "pipe (FIFO");
    assert_has(agent.text("regex_search", json!({"pattern": "x"})).await, "No match in 0 files");
    assert_has(agent.failure("copy_path", json!({"source": "pipe", "destination": "b"})).await, "not a regular file");
    assert_has(agent.failure("file_hash", json!({"file_path": "pipe"})).await, "not a regular file");
    assert_eq!(agent.record("create_file_snapshot", json!({})).await["files"], 0);
}

#[tokio::test]
async fn the_reviewed_policy_is_the_root_without_secrets_and_generated_folders() {
    let agent = Agent::with(&["--unrestricted"], &[]).await;
    for name in [".env", ".env.example", "app/TLS.PEM", "app/build", "dist/a.js", ".git/config"] {
        agent.put(name, "x");
    }
    agent.link(".env", "innocent");
    let reviewed = |caller: &mut Caller| caller.set_path_policy(PathPolicy::Reviewed);
    for (path, reason) in [
        (".env", "sensitive"),
        (".env.local", "sensitive"),
        ("innocent", "sensitive"),
        ("app/TLS.PEM", "sensitive"),
        (".git/config", "sensitive"),
        ("dist/a.js", "generated"),
        ("~/.state/format", "outside"),
    ] {
        assert_has(failure(agent.send(request_by("read_file", json!({"file_path": path}), reviewed)).await), reason);
    }
    let listing = text(agent.send(request_by("list_files", json!({"include_ignored": true}), reviewed)).await);
    assert_eq!(listing, ".env.example\napp/\napp/build\ninnocent (symlink)\n");
}

#[tokio::test]
async fn relative_paths_start_at_the_callers_project() {
    let agent = Agent::start().await;
    agent.put("app/f", "in the project");
    let of = |project: &'static str| move |caller: &mut Caller| caller.project = project.to_owned();
    assert_eq!(text(agent.send(request_by("list_files", json!({}), of("app"))).await), "f\n");
    let result = record(agent.send(request_by("run_command", json!({"command": "cat f"}), of("app"))).await);
    assert_eq!(result["stdout"], "in the project");
    assert_has(failure(agent.send(request_by("list_files", json!({}), of("../../outside"))).await), "outside");
}

#[tokio::test]
async fn a_deleted_root_comes_back() {
    let agent = Agent::start().await;
    agent.stdout("cd .. && rmdir workspace").await;
    agent.stdout("echo again > f").await;
    assert_has(agent.read("f").await, "1: again");
}

#[tokio::test]
async fn landlock_lets_commands_write_only_where_they_should() {
    // Temporary folders are writable, so the site must lie elsewhere.
    let parent = Path::new(env!("CARGO_TARGET_TMPDIR"));
    if !is_possible(!parent.starts_with("/tmp") && !parent.starts_with("/var/tmp"), "a target folder outside /tmp") {
        return;
    }
    let site = Site::within(parent);
    fs::write(site.path("outside/kept"), "kept").unwrap();
    fs::create_dir_all(site.path("home/.cargo/registry")).unwrap();
    let mut command = site.serve(&[]);
    command.args(["--landlock", "--writable", "extra"]);
    let agent = Agent::spawn(site, command).await;
    let confinement = agent.client.describe().await.unwrap().confinement;
    if !is_possible(confinement.ends_with("stops sudo."), "Landlock as of Linux 6.2") {
        return;
    }
    assert_has(confinement, agent.site.path("extra").to_str().unwrap());

    for allowed in [
        "mkdir a b && touch a/f && ln a/f b/f",
        "touch ../../extra/f ~/.cache/f ~/.cargo/registry/f",
        "f=$(mktemp) && echo x > $f && rm $f",
        "echo x > /dev/null && echo x > /dev/stderr",
        "cat ../../outside/kept",
    ] {
        agent.stdout(allowed).await;
    }
    for denied in [
        "touch ../../outside/new",
        "echo x > ../../outside/kept",
        "rm ../../outside/kept",
        "echo x >> ~/.bashrc",
        "mkdir ~/.cargo/bin",
    ] {
        assert_has(agent.run(denied).await["stderr"].as_str().unwrap(), "Permission denied");
    }
    assert_eq!(fs::read(agent.site.path("outside/kept")).unwrap(), b"kept");
}
