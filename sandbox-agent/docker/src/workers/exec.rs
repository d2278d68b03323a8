//! `worker_exec`.

use std::time::Duration;

use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::process::report::RAN;
use agentws_sandbox_core::process::{Console, Program, Task};
use bollard::exec::StartExecResults;
use bollard::models::ExecConfig;

use super::{Terms, converse};
use crate::MANAGES;
use crate::engine::{Engine, cannot};

const MARK_VARIABLE: &str = "AGENTWS_EXEC_ID";
/// An engine cannot end what it has run in a container, so a shell there kills whatever has inherited the mark.
const KILL_MARKED: &str =
    r#"command -v grep || exit; for p in /proc/[0-9]*; do grep -qs "$0" $p/environ && kill -9 ${p#/proc/}; done; true"#;
const EXIT_POLL: Duration = Duration::from_millis(50);

/// Run a program in a running worker. Returns its output as run_command does.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Exec {
    /// The worker's name or id.
    container: String,
    /// The program, then each argument; no shell reads them.
    argv: Vec<String>,
    #[serde(flatten)]
    terms: Terms,
}

impl Tool<Context> for Exec {
    const SPEC: Spec =
        MANAGES.programs().network().tool("worker_exec", Destructive, Callers::WRITERS, &[Subject::Text("argv")]);
    const RETURNS: Returns = RAN;

    async fn run(self, context: &Context) -> Outcome {
        Program::from_words(self.argv.clone())?;
        let mut variables = self.terms.variables(context)?;
        let engine = Engine::connect(context).await?;
        let worker = engine.worker(&self.container).await?;
        if !worker.is_running {
            bail!(
                "Nothing was run: `{}` has stopped. worker_logs shows its output, and worker_run starts another.",
                worker.name
            );
        }
        let label = format!("worker_exec {} {}", worker.name, self.argv.join(" "));
        let mut task = Task::new(label, self.terms.timeout_seconds, context)?;
        task.takes_input = self.terms.interactive;
        let mark = format!("{MARK_VARIABLE}={:016x}", fastrand::u64(..));
        variables.push(mark.clone());
        let config = ExecConfig {
            cmd: Some(self.argv),
            env: Some(variables),
            attach_stdin: Some(self.terms.interactive),
            ..ExecConfig::default()
        };
        let work = move |console: Console| async move {
            console.if_stopped(kill_marked(engine.clone(), worker.id.clone(), mark, console.clone()));
            execute(&engine, &worker.id, config, Some(&console)).await
        };
        context.jobs().run_task(task, work).await?.into_outcome(context)
    }
}

async fn execute(engine: &Engine, id: &str, config: ExecConfig, console: Option<&Console>) -> Result<i32, Failure> {
    let config = ExecConfig { attach_stdout: Some(true), attach_stderr: Some(true), ..config };
    let exec = engine.api.create_exec(id, config).await.map_err(cannot("run that"))?.id;
    let started = engine.api.start_exec(&exec, None).await.map_err(cannot("run that"))?;
    let _unread = match (started, console) {
        (StartExecResults::Attached { output, input }, Some(console)) => {
            converse(output, input, console).await.map(|()| None)?
        }
        (started, _) => Some(started),
    };
    loop {
        let state = engine.api.inspect_exec(&exec).await.map_err(cannot("tell how the program ended"))?;
        match state.exit_code.filter(|_| state.running != Some(true)) {
            Some(code) => return Ok(code.try_into().unwrap_or(i32::MAX)),
            None => tokio::time::sleep(EXIT_POLL).await,
        }
    }
}

async fn kill_marked(engine: Engine, id: String, mark: String, console: Console) {
    let cmd = Some(["sh", "-c", KILL_MARKED, &mark].map(str::to_owned).into());
    if execute(&engine, &id, ExecConfig { cmd, ..ExecConfig::default() }, None).await != Ok(0) {
        console
            .stderr("\nThe program may still be running, since ending it takes sh and grep. Use worker_stop.\n")
            .await;
    }
}
