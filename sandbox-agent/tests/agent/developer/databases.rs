use std::path::PathBuf;
use std::process::{Command, Stdio};

use agentws_proto::v1::Secret;
use agentws_tests::is_possible;
use serde_json::json;
use tempfile::TempDir;

use crate::harness::{Agent, Process, assert_has, can_unshare, eventually, failure, record, request};

#[tokio::test]
async fn sqlite_gives_typed_bounded_rows_and_undoes_a_script_that_fails() {
    let agent = Agent::start().await;
    let sql =
        |query: &str| json!({"engine": "sqlite", "database": "my data?.db", "query": query, "timeout_seconds": 1});
    assert_has(agent.failure("database_query", sql("select 1")).await, "there is no file");
    let script =
        "create table t (n, s); insert into t values (1, 'a;ñ'), (2.5, null), (9007199254740993, x'00ff'); -- end";
    assert_eq!(agent.record("database_query", sql(script)).await["rows_affected"], 3);
    assert_has(agent.failure("database_query", sql("delete from t; select oops")).await, "no such column: oops");
    let all = agent.record("database_query", sql("select * from t")).await;
    assert_eq!(all["columns"], json!(["n", "s"]));
    assert_eq!(all["rows"], json!([[1, "a;ñ"], [2.5, null], ["9007199254740993", "\\x00ff"]]));

    let mut bound = sql("select ?");
    bound["parameters"] = json!(["'; drop table t; --"]);
    assert_eq!(agent.record("database_query", bound).await["rows"], json!([["'; drop table t; --"]]));
    let endless = "with recursive c(n) as (select 1 union all select n + 1 from c)";
    let first = agent.record("database_query", sql(&format!("{endless} select n from c"))).await;
    assert_eq!((first["rows"].as_array().unwrap().len(), &first["truncated"]), (200, &json!(true)));
    let wide = agent.record("database_query", sql(&format!("{endless} select printf('%.3000c', '\"') from c"))).await;
    assert!(wide["truncated"] == true && wide["rows"][0][0] == "\"".repeat(3000));
    assert_has(agent.failure("database_query", sql(&format!("{endless} select max(n) from c"))).await, "longer than");
}

fn postgres_programs() -> Option<PathBuf> {
    let debian = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    debian.map(|version| version.path().join("bin")).find(|folder| folder.join("initdb").exists())
}

#[tokio::test]
async fn postgres_gives_typed_bounded_rows_and_never_the_password() {
    // PostgreSQL refuses to run as root.
    const UNPRIVILEGED: &[&str] = &["unshare", "--map-user=1000", "--map-group=1000"];
    let programs = postgres_programs();
    if !is_possible(programs.is_some(), "PostgreSQL's server") || !can_unshare(UNPRIVILEGED) {
        return;
    }
    let folder = TempDir::new().unwrap();
    let program = |name: &str| {
        let mut command = Command::new(UNPRIVILEGED[0]);
        command.args(&UNPRIVILEGED[1..]).arg(programs.as_ref().unwrap().join(name)).current_dir(&folder);
        command.env("LC_ALL", "C").stdout(Stdio::null());
        command
    };
    std::fs::write(folder.path().join("password"), "open-sesame").unwrap();
    let options = "-D data -U alice -A scram-sha-256 --pwfile password -E UTF8 --no-sync".split(' ');
    assert!(program("initdb").args(options).status().unwrap().success());
    let mut postgres = program("postgres");
    postgres.args(["-D", "data", "-F", "-h", "", "-k"]).arg(folder.path()).stderr(Stdio::null());
    let _server = Process(postgres.spawn().unwrap());
    let status = || std::fs::read_to_string(folder.path().join("data/postmaster.pid")).ok();
    eventually("PostgreSQL is ready", || status().filter(|status| status.contains("ready"))).await;

    let agent = Agent::start().await;
    let send = async |secret: &str, query: &str, parameters: &[&str]| {
        let arguments = json!({"engine": "postgres", "secret_ref": "DB", "query": query, "parameters": parameters});
        let mut request = request("database_query", arguments);
        request.secrets = vec![Secret::new("DB", Some(Ok(secret.into())))];
        agent.send(request).await
    };
    let url = format!("postgresql://alice:open-sesame@/postgres?host={}", folder.path().display());
    let typed = r#"select 1, 2.5::float8, 0.10::numeric, true, null, '', '{"a": [1]}'::jsonb, 'NaN'::float8, $1::text"#;
    let row = json!([1, 2.5, "0.10", true, null, "", {"a": [1]}, "NaN", "it's ñ"]);
    assert_eq!(record(send(&url, typed, &["it's ñ"]).await)["rows"][0], row);

    let script = "create table t (n int); insert into t select generate_series(1, 1000) returning n";
    let inserted = record(send(&url, script, &[]).await);
    assert_eq!((inserted["rows"].as_array().unwrap().len(), &inserted["rows_affected"]), (200, &json!(1000)));
    assert_has(failure(send(&url, "delete from t; select oops", &[]).await), "\"oops\" does not exist");
    assert_eq!(record(send(&url, "select count(*) from t", &[]).await)["rows"], json!([[1000]]));
    for (wrong, expected) in [("-sesam", "password authentication failed"), ("-sesam%zz", "is not valid")] {
        let refusal = failure(send(&url.replace("-sesame", wrong), "select 1", &[]).await);
        assert!(refusal.contains(expected) && !refusal.contains("sesam"), "{refusal}");
    }
}
