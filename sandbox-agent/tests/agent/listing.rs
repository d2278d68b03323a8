//! `list_files`.

use serde_json::json;

use crate::harness::{Agent, assert_has, number_after, request, text};

#[tokio::test]
async fn ignored_folders_are_named_but_not_entered() {
    let agent = Agent::start().await;
    for name in
        [".git/HEAD", "node_modules/a/i.js", "out/o", "src/a.log", "src/keep.log", "src/z.rs", "src-old", "a\nb"]
    {
        agent.put(name, "");
    }
    agent.put(".gitignore", "*.log\n/out/\n");
    agent.put("src/.gitignore", "!keep.log\n");
    agent.link("src", "link");
    assert_eq!(
        agent.text("list_files", json!({})).await,
        ".git/ (ignored)\n.gitignore\na\\u000ab\nlink (symlink)\nnode_modules/ (ignored)\nout/ (ignored)\nsrc/\n\
         src/.gitignore\nsrc/keep.log\nsrc/z.rs\nsrc-old\n[Ignored files left out: 1; include_ignored shows them.]\n"
    );
    assert!(!agent.text("list_files", json!({"directory": "src"})).await.contains("a.log"));
    assert_has(agent.text("list_files", json!({"include_ignored": true})).await, "src/a.log");
    assert_eq!(
        agent.text("list_files", json!({"path": "node_modules", "recursive": false})).await,
        "node_modules/a/\n"
    );
}

#[tokio::test]
async fn a_nested_repository_has_its_own_rules() {
    let agent = Agent::start().await;
    agent.put(".gitignore", "*.txt\n");
    agent.put("inner/.git/info/exclude", "private\n");
    agent.put("inner/private", "");
    agent.put("inner/a.txt", "");
    assert_has(
        agent.text("list_files", json!({"directory": "inner"})).await,
        "inner/a.txt\n[Ignored files left out: 1",
    );
}

#[tokio::test]
async fn a_cut_listing_keeps_the_top_and_can_be_continued() {
    let agent = Agent::start().await;
    let mut expected = vec!["a/".to_owned(), "z".to_owned()];
    agent.put("z", "");
    for n in 0..300 {
        expected.push(format!("a/file-{n:03}"));
        agent.put(&format!("a/file-{n:03}"), "");
    }
    assert_eq!(
        agent.text("list_files", json!({"max_entries": 3})).await,
        "a/\na/file-000\nz\n[There are more entries. List a subfolder, or go on with offset=3.]\n"
    );

    let (mut seen, mut offset) = (Vec::new(), Some(0));
    while let Some(skipped) = offset {
        let mut request = request("list_files", json!({"offset": skipped}));
        request.max_result_bytes = 1000;
        let page = text(agent.send(request).await);
        seen.extend(page.lines().filter(|line| !line.starts_with('[')).map(str::to_owned));
        offset = number_after(&page, "offset=");
    }
    seen.sort();
    expected.sort();
    assert_eq!(seen, expected);
}

#[tokio::test]
async fn what_is_not_a_full_folder_is_explained() {
    let agent = Agent::start().await;
    assert_eq!(agent.text("list_files", json!({})).await, "[`.` is empty.]\n");
    agent.put("docs/a", "");
    assert_has(agent.failure("list_files", json!({"directory": "doc"})).await, "Did you mean `docs`?");
    assert_has(agent.failure("list_files", json!({"directory": "docs/a"})).await, "a file where a folder is needed");
}

#[tokio::test]
async fn a_tree_stops_at_its_depth_and_a_directory_shows_what_is_ignored() {
    let agent = Agent::start().await;
    agent.put("a/b/c/d", "");
    agent.put("a/.gitignore", "*.log");
    agent.put("a/x.log", "");
    assert!(agent.text("tree", json!({"depth": 2})).await.starts_with("a/\na/.gitignore\na/b/\n[Ignored"));
    assert_has(agent.text("get_repo_tree", json!({"repository": "a"})).await, "a/b/c/d\n");
    assert_eq!(agent.text("list_directory", json!({"path": "a"})).await, "a/.gitignore\na/b/\na/x.log\n");
}
