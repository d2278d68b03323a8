//! `database_query`. A Python program does the work, so that the agent links no database library.

use agentws_proto::tool::{Callers, Effect, Failure, Outcome, Output, Scope, Spec, Subject, Tool};
use agentws_sandbox_core::Context;
use agentws_sandbox_core::process::Stdin;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::programs::{self, words};
use super::{advice, outward};

const PROGRAM: &str = include_str!("query.py");
const DEFAULT_ROWS: u32 = 200;
const DEFAULT_SECONDS: u64 = 30;
/// Well within what a job keeps of its output.
const MAX_ROW_BYTES: usize = 512 * 1024;
/// The database's own timeout gives the better message, so it has this long to act first.
const KILL_MARGIN_SECONDS: u64 = 10;

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Engine {
    Sqlite,
    Postgres,
}

/// Run SQL on SQLite or PostgreSQL. Returns the last statement's `columns` and typed `rows`, and `rows_affected`.
/// Several statements are one transaction.
#[derive(Deserialize, JsonSchema)]
pub(super) struct DatabaseQuery {
    /// The kind of database.
    engine: Engine,
    /// The SQL.
    #[schemars(extend("x-aliases" = ["sql"]))]
    query: String,
    /// SQLite's file, which only a CREATE makes. Or PostgreSQL's connection string, without a password.
    database: Option<String>,
    /// Stored secret that holds PostgreSQL's whole connection string.
    #[schemars(extend("x-secret" = true))]
    secret_ref: Option<String>,
    /// Values for `?` in SQLite or `$1` in PostgreSQL, in a single statement.
    #[serde(default)]
    parameters: Vec<String>,
    /// Default: 200.
    #[schemars(range(min = 1, max = 10_000))]
    max_rows: Option<u32>,
    /// Default: 30.
    #[schemars(range(min = 1, max = 86_400))]
    timeout_seconds: Option<u64>,
}

impl DatabaseQuery {
    fn target(&self, context: &Context) -> Result<String, Failure> {
        match (&self.engine, &self.database, &self.secret_ref) {
            (Engine::Sqlite, Some(memory), None) if memory == ":memory:" => Ok(memory.clone()),
            (Engine::Sqlite, Some(path), None) => Ok(context.resolve(path)?.path().to_string_lossy().into_owned()),
            (Engine::Sqlite, ..) => Err(Failure::new("For SQLite, give its file as `database`, and no `secret_ref`.")),
            (Engine::Postgres, None, Some(name)) => Ok(context.secret(name)?.trim().to_owned()),
            (Engine::Postgres, Some(connection), None) => Ok(connection.clone()),
            (Engine::Postgres, ..) => Err(Failure::new("For PostgreSQL, give either `secret_ref` or `database`.")),
        }
    }
}

impl Tool for DatabaseQuery {
    type Context = Context;
    const SPEC: Spec = outward(
        "database_query",
        &[Scope::DatabaseUse, Scope::WorkspaceRead, Scope::CommandRun],
        Effect::Destructive,
        &[],
        Callers::WRITERS,
        &[Subject::Text("query")],
    );

    async fn run(self, context: &Context) -> Outcome {
        if self.query.trim().is_empty()
            || [&self.query].into_iter().chain(&self.parameters).any(|text| text.contains('\0'))
        {
            return Err(Failure::new("`query` cannot be empty, and neither it nor a parameter can hold a NUL."));
        }
        let seconds = self.timeout_seconds.unwrap_or(DEFAULT_SECONDS);
        let request = json!({
            "engine": self.engine,
            "target": self.target(context)?,
            "query": self.query,
            "parameters": self.parameters,
            "max_rows": self.max_rows.unwrap_or(DEFAULT_ROWS),
            "max_bytes": MAX_ROW_BYTES.min(context.max_result_bytes() / 4 * 3),
            "seconds": seconds,
        });
        let command = words(["python3", "-I", "-X", "utf8", "-c", PROGRAM]);
        let mut launch = programs::launch(command, &context.resolve_folder(None)?, context)?;
        launch.name = Some(Self::SPEC.name.to_owned());
        launch.timeout = context.limits().command_timeout(Some(seconds + KILL_MARGIN_SECONDS));
        launch.stdin = Stdin::Bytes(request.to_string().into_bytes());
        let report = programs::run(launch, context).await?;
        if report["running"] == true {
            return Output::record(report);
        }
        let [stdout, stderr] = ["stdout", "stderr"].map(|stream| report[stream].as_str().unwrap_or_default().trim());
        match serde_json::from_str::<Value>(stdout) {
            Ok(answer) => Output::record(answer),
            Err(_) if report["exit_code"] == 0 => {
                Err(Failure::new("The query ran, but its rows do not fit. Ask for less."))
            }
            Err(_) if report["timed_out"] == true => {
                Err(Failure::new("The query was stopped after `timeout_seconds`."))
            }
            Err(_) => {
                let egress = advice::egress().filter(|_| stderr.contains("timeout expired")).or(advice::after(stderr));
                Err(Failure::new(format!("The query failed: {stderr} {}", egress.unwrap_or_default()).trim_end()))
            }
        }
    }
}
