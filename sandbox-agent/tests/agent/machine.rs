//! Interpreters, and the tools that see every process of the machine.

use std::fs;
use std::net::{TcpListener, UdpSocket};

use serde_json::{Value, json};

use crate::harness::{Agent, assert_has, has_program, is_alive};

async fn agent_with_every_program() -> Agent {
    Agent::with(
        &[],
        &[
            ("PATH", &std::env::var("PATH").unwrap()),
            ("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1"),
            ("POWERSHELL_TELEMETRY_OPTOUT", "1"),
        ],
    )
    .await
}

fn outcome(result: &Value) -> Value {
    json!([result["code"], result["stdout"]])
}

#[tokio::test]
async fn python_and_node_get_their_arguments_as_they_are() {
    if !has_program("python3") || !has_program("node") {
        return;
    }
    let agent = agent_with_every_program().await;
    agent.put("sub/a.py", "import sys; print(sys.argv[1]); sys.exit(3)");
    agent.put("sub/a.js", "console.log(process.argv[2]); process.exitCode = 3");
    for (tool, script) in [("run_python", "a.py"), ("run_node", "a.js")] {
        let result = agent.record(tool, json!({"args": [script, "$(x) y"], "cwd": "sub"})).await;
        assert_eq!(outcome(&result), json!([3, "$(x) y\n"]), "{result}");
    }
    let started = agent.record("run_python", json!({"args": ["a.py", "later"], "cwd": "sub", "async": true})).await;
    assert_eq!(agent.finished(started["jobId"].as_str().unwrap()).await["stdout"], "later\n");
}

#[tokio::test]
async fn powershell_runs_a_script() {
    if !has_program("pwsh") {
        return;
    }
    let script = "$n = 6 * 7\nWrite-Output \"é $n `\"q`\"\"; exit 4";
    let result = agent_with_every_program().await.record("execute_powershell", json!({"command": script})).await;
    assert_eq!(outcome(&result), json!([4, "é 42 \"q\"\n"]), "{result}");
}

#[tokio::test]
async fn a_missing_interpreter_is_named() {
    let agent = Agent::with(&[], &[("PATH", "/nonexistent")]).await;
    assert_has(agent.failure("execute_powershell", json!({"command": "1"})).await, "(`pwsh`) is not installed");
    assert_has(agent.failure("run_python", json!({})).await, "`python3` is not in");
    assert_has(agent.failure("run_node", json!({})).await, "`node` is not in");
}

#[tokio::test]
async fn a_listed_process_is_killed_with_its_children() {
    let agent = Agent::start().await;
    let id = agent.launch("trap '' TERM; echo $$ >> pids; setsid sleep 600 & echo $! >> pids; wait").await;
    let bystander = agent.record("start_process", json!({"command": "sleep 600"})).await["pid"].as_u64().unwrap();
    let pids = agent.pids(2).await;
    let listed = agent.text("process_list", json!({})).await;
    let row = listed.lines().find(|row| row.starts_with(&format!("{} {} ", pids[0], agent.process.0.id()))).unwrap();
    assert!(row.contains(&id) && row.ends_with("wait"), "{row}");

    assert_eq!(agent.record("kill_process", json!({"pid": pids[0]})).await, json!({"ok": true, "pid": pids[0]}));
    assert!(!pids.into_iter().any(is_alive) && is_alive(bystander as u32));
}

#[tokio::test]
async fn the_agent_will_not_kill_itself_a_thread_of_its_own_or_its_parent() {
    let agent = Agent::start().await;
    // This leaves a second thread waiting for more work.
    agent.text("process_list", json!({})).await;
    let threads = fs::read_dir(format!("/proc/{}/task", agent.process.0.id())).unwrap().flatten();
    let threads: Vec<u32> = threads.map(|entry| entry.file_name().to_str().unwrap().parse().unwrap()).collect();
    for pid in threads.into_iter().chain([std::process::id()]) {
        assert_has(agent.failure("kill_process", json!({"pid": pid})).await, "the workspace's agent");
    }
    assert_has(agent.failure("kill_process", json!({"pid": u32::MAX})).await, "no such process");
    agent.stdout("true").await;
}

#[tokio::test]
async fn a_ports_owner_is_found() {
    let agent = Agent::start().await;
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    for (protocol, address) in [("tcp", tcp.local_addr()), ("udp", udp.local_addr())] {
        let found = agent.record("port_owner", json!({"port": address.unwrap().port()})).await;
        let mut listeners = found["listeners"].as_array().unwrap().iter();
        let is_ours = |one: &Value| {
            json!([one["protocol"], one["address"], one["pid"]]) == json!([protocol, "127.0.0.1", std::process::id()])
        };
        assert!(listeners.any(is_ours), "{found}");
    }
    assert_has(agent.failure("port_owner", json!({"port": 70_000})).await, "at most 65535");
}

#[tokio::test]
async fn the_system_is_described_as_its_own_programs_would() {
    let agent = Agent::start().await;
    let about = agent.record("get_system_info", json!({})).await;
    let facts = ["hostname", "release", "arch", "workspace"].map(|field| about[field].as_str().unwrap());
    assert_eq!(agent.stdout("echo $(uname -nrm) $PWD").await, facts.join(" ") + "\n");
    assert_eq!((&about["platform"], &about["commandExecutionEnabled"]), (&json!("linux"), &json!(true)));
}
