use serde_json::{Value, json};

use super::text_of;
use crate::harness::{Agent, UNTIL_GO, assert_has, record, request};

fn statuses(verified: &Value) -> Value {
    verified["results"].as_object().unwrap().iter().map(|(suite, it)| (suite.clone(), it["status"].clone())).collect()
}

/// A call that leaves little time for what it starts.
async fn hurried(agent: &Agent, tool: &str, arguments: Value) -> Value {
    let mut request = request(tool, arguments);
    request.wait_ms = 1500;
    record(agent.send(request).await)
}

#[tokio::test]
async fn suites_pass_fail_or_are_not_configured_and_asking_for_a_missing_one_fails() {
    let agent = Agent::start().await;
    assert_eq!(agent.record("project_verify", json!({})).await["passed"], false);
    agent.put("sums.py", "def add(a, b):\n    return a - b\n");
    let test = "import unittest, sums\nprint('exit 0')\nclass T(unittest.TestCase):\n    def test(self):\n        \
                self.assertEqual(sums.add(2, 1), 3)\n";
    agent.put("tests/test_sums.py", test);
    let failing = agent.record("project_verify", json!({})).await;
    let absent = "not_configured";
    let expected = json!({"syntax": "passed", "lint": absent, "typecheck": absent, "build": absent, "test": "failed", "compose": absent});
    assert_eq!((statuses(&failing), &failing["passed"]), (expected, &json!(false)));
    assert_has(text_of(&failing["results"]["test"]["commands"][0]["output"]), "1 != 3");

    agent.put("sums.py", "def add(a, b):\n    return a + b\n");
    assert_eq!(agent.record("project_verify", json!({})).await["passed"], true);
    let asked = agent.record("project_verify", json!({"suites": ["test", "lint"]})).await;
    assert_eq!((statuses(&asked), &asked["passed"]), (json!({"lint": absent, "test": "passed"}), &json!(false)));
    agent.put("broken.py", "def (");
    assert_eq!(agent.record("project_verify", json!({"suites": "syntax"})).await["passed"], false);
    assert!(!agent.path("__pycache__").exists());
}

#[tokio::test]
async fn a_long_verification_is_taken_up_by_its_handle_and_a_timeout_fails_it() {
    let agent = Agent::with_programs(&[]).await;
    agent.put("go.mod", "");
    agent.put_program("go", &format!("echo begun; {UNTIL_GO}"));
    let late = agent.record("project_verify", json!({"suites": "test", "timeout_seconds": 3})).await;
    assert_eq!((statuses(&late), &late["timed_out"]), (json!({"test": "failed"}), &json!(true)));

    let running = hurried(&agent, "project_verify", json!({"suites": ["build", "test"]})).await;
    assert_eq!((&running["running"], &running["passed"]), (&json!(true), &Value::Null));
    agent.put("go", "");
    let done = agent.record("project_verify", json!({"process_id": running["process_id"]})).await;
    assert_eq!((statuses(&done), &done["passed"]), (json!({"build": "passed", "test": "passed"}), &json!(true)));
}

#[tokio::test]
async fn one_call_describes_a_project() {
    let agent = Agent::start().await;
    agent.put("package.json", "\u{feff}{\"scripts\": {\"lint\": \"x\", \"test\": \"echo no test specified\"}}");
    agent.put("AGENTS.md", "Use tabs.");
    agent.put("pyproject.toml", "[tool.pytest.ini_options]\n[tool.mypy]\n");
    agent
        .stdout("touch Cargo.toml go.mod pom.xml compose.yaml yarn.lock; mkdir src node_modules; git init -qb main")
        .await;
    assert_eq!(agent.record("self_improvement_readiness", json!({})).await["missing"].as_array().unwrap().len(), 2);
    agent.stdout("git remote add origin https://alice:hunter2@git.test/app && git checkout -qb topic").await;

    let context = agent.record("project_context", json!({})).await;
    assert_eq!(context["stack"], json!(["rust", "go", "java", "node", "python", "compose"]));
    let suites = &context["verification_suites"];
    assert_eq!(suites["test"], json!(["cargo test --workspace", "go test ./...", "mvn -B test", "python3 -m pytest"]));
    assert_eq!((&suites["lint"][2], &context["agents_md"]), (&json!("yarn run lint"), &json!("Use tabs.")));
    assert_eq!([&context["git"]["branch"], &context["git"]["origin"]], ["topic", "https://git.test/app"]);
    assert!(context["root_files"].to_string().contains("src/") && !context["root_files"].to_string().contains("node_"));
    assert_eq!(agent.record("self_improvement_readiness", json!({})).await["ready"], true);
    let info = agent.record("get_project_info", json!({})).await;
    assert_eq!([&info["pytest"], &info["docker_compose"], &info["vite"]], [true, true, false]);
    assert_has(text_of(&agent.record("environment_info", json!({})).await["programs"]["git"]), "git version");
}

#[tokio::test]
async fn only_allowed_scripts_run_with_only_allowed_variables() {
    let on = json!({"enabled": true, "allowedScripts": ["show", "wait", "absent"], "envAllowlist": ["SHARED"]});
    let repository = |id: &str, execution: &Value| json!({"id": id, "root": id, "execution": execution});
    let config = json!({"repositories": [repository("a", &on), repository("b", &on), repository("c", &on), repository("off", &json!({}))]});
    let variables = [("REPOSITORIES_CONFIG", &*config.to_string()), ("SHARED", "shared-value"), ("PRIVATE", "private")];
    let agent = Agent::with_programs(&variables).await;
    let scripts =
        json!({"show": "echo \"[$SHARED|$PRIVATE]\"", "preshow": "touch ran", "other": "touch ran", "wait": UNTIL_GO});
    for id in ["a", "b", "c", "off"] {
        agent.put(&format!("{id}/package.json"), json!({"scripts": scripts}).to_string());
    }
    let check = |repository: &str, script: &str| json!({"repository": repository, "script": script});
    let tasks = agent.record("list_execution_tasks", json!({"repository": "a"})).await;
    assert_eq!(tasks["repositories"][0]["tasks"][1], json!({"script": "wait", "command": UNTIL_GO}));
    for (repository, script, expected) in [
        ("a", "other", "no allowed script"),
        ("a", "absent", "no such script"),
        ("off", "show", "Checks are off"),
        ("d", "show", "There are: a, b, c, off"),
    ] {
        assert_has(agent.failure("run_project_check", check(repository, script)).await, expected);
    }
    assert_has(
        text_of(&agent.succeeds("run_project_check", check("a", "show")).await["stdout"]),
        "[[REDACTED:SHARED]|]",
    );
    assert!(!agent.path("a/ran").exists());

    let waiting = hurried(&agent, "run_project_check", check("a", "wait")).await;
    assert_has(agent.failure("run_project_check", check("a", "show")).await, text_of(&waiting["run_id"]));
    hurried(&agent, "run_project_check", check("b", "wait")).await;
    assert_has(agent.failure("run_project_check", check("c", "show")).await, "2 in all");
    agent.put("a/go", "");
    assert_eq!(agent.record("get_execution_run", json!({"run_id": waiting["run_id"]})).await["status"], "passed");
    let runs = agent.record("list_execution_runs", json!({"repository": "a"})).await;
    assert_eq!([&runs["runs"][0]["script"], &runs["runs"][1]["script"]], ["wait", "show"]);
}

#[tokio::test]
async fn a_configuration_past_its_limits_runs_nothing() {
    let config = json!({"repositories": [{"id": "a", "root": ".", "execution": {"envAllowlist": ["NODE_OPTIONS"]}}]});
    let agent = Agent::with(&[], &[("REPOSITORIES_CONFIG", &config.to_string())]).await;
    assert_has(agent.failure("list_execution_tasks", json!({})).await, "in `a`, envAllowlist cannot hold NODE_OPTIONS");
}
