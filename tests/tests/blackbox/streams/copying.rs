//! `agentws cp`.

use std::path::Path;

use agentws_tests::Ran;
use serde_json::json;

use super::alice_at;

async fn sh(folder: &Path, script: &str) -> String {
    Ran::of(tokio::process::Command::new("sh").args(["-ec", script]).current_dir(folder), "").await.output()
}

#[tokio::test]
async fn a_folder_goes_there_and_back_unchanged() {
    let (install, alice, _) = alice_at(&[]).await;
    let make = r#"mkdir -p app/empty app/.git; cd app; echo x > .git/HEAD; : > 'a&b=c #1'; head -c 3000000 /dev/urandom > big
                  echo run > run.sh; chmod 755 run.sh; ln -s ../nowhere link; echo deep > $(printf 'long%.0s' $(seq 40)); echo latin > "$(printf 'caf\351')""#;
    sh(alice.home(), make).await;
    assert!(alice.run(&["cp", "app", ":"]).await.stderr.contains("Copied app to "));
    alice.run(&["cp", "-r", "local:app", "back"]).await.output();
    sh(alice.home(), "diff -r --no-dereference app back; test -x back/run.sh; test ! -x back/big").await;

    // Into folders that exist, each side keeps what the other lacks.
    sh(alice.home(), "echo new > app/run.sh; rm app/big; echo mine > back/mine").await;
    alice.run(&["cp", "app/", ":"]).await.output();
    alice.run(&["cp", ":app/.", "back"]).await.output();
    assert_eq!(
        sh(alice.home(), "cat back/run.sh back/mine; test -s back/big; find . -name '.agentws-*'").await,
        "new\nmine\n"
    );
    assert_eq!(sh(&install.local.path(""), "test -s app/big; ls -A").await, "app\n");
}

#[tokio::test]
async fn files_are_named_as_cp_would_and_a_failure_changes_nothing() {
    let (install, alice, mcp) = alice_at(&[]).await;
    sh(alice.home(), "echo one > a:1; echo two > b; chmod 700 b; mkdir clash; echo kept > clash/a:1; mkdir clash/b")
        .await;
    alice.run(&["cp", "./a:1", "b", ":in/clash"]).await.output();
    alice.run_with(&["cp", "-", ":piped"], "three\n").await.output();
    assert_eq!(mcp.shell("cat in/clash/* piped; stat -c %a in/clash/b").await, "one\ntwo\nthree\n700\n");
    alice.run(&["cp", ":in/clash/b", ":piped", "out"]).await.output();
    assert_eq!(sh(alice.home(), "cat out/b out/piped; test -x out/b").await, "two\nthree\n");

    for (arguments, reason) in [
        (["cp", ":absent", "b"], "does not exist"),
        (["cp", "absent", ":piped"], "cannot read absent"),
        (["cp", "b", "c"], "exactly one side"),
        (["cp", "-", ":in"], "is a folder"),
        (["cp", "b", ":../b"], "outside the folders"),
        (["cp", ":in/clash", "."], "a folder on one side"),
        (["cp", "clash", ":in"], "where a folder is needed"),
    ] {
        let refusal = alice.run(&arguments).await.refusal();
        assert!(refusal.contains(reason), "{arguments:?}: {refusal}");
    }
    assert_eq!(sh(alice.home(), "cat b clash/a:1").await, "two\nkept\n");
    assert_eq!(std::fs::read_to_string(install.local.path("in/clash/a:1")).unwrap(), "one\n");

    // Progress is drawn only on a terminal.
    let program = alice.command(&[]).get_program().to_owned();
    let script =
        r#"mkfifo slow; (head -c 2097152 /dev/zero; while echo; do sleep 0.1; done) > slow & "$0" cp slow :slowly"#;
    let window = json!({"session_id": "t", "argv": ["sh", "-c", script, program.to_str()], "environment": {"HOME": alice.home()}});
    mcp.record("terminal_open", window).await;
    let read = mcp.call("terminal_read", json!({"session_id": "t", "wait_for_text": "B/s", "wait_seconds": 40})).await;
    assert!(read.text.contains("B/s"), "{}", read.text);
}

#[tokio::test]
async fn a_link_that_came_from_the_workspace_is_not_written_through() {
    let (_install, alice, mcp) = alice_at(&[]).await;
    sh(alice.home(), "mkdir private here").await;
    mcp.shell("mkdir first second; ln -s ../private first/second; echo planted > second/file").await;
    alice.run(&["cp", ":first/.", "here"]).await.output();
    assert!(alice.run(&["cp", ":second", "here"]).await.refusal().contains("is a symlink"));
    assert_eq!(sh(alice.home(), "ls private").await, "");
}
