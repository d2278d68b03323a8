//! A model at work in the background, and the record of how it went.

use std::time::{Duration, Instant};

use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::process::Task;

use crate::model::{Model, Prompt};
use crate::project::{Notes, Which};
use crate::{now, random_id, store};

const KIND: &str = "run";
const PATIENCE: Duration = Duration::from_secs(25);
const MAX_ANSWER_BYTES: usize = 48_000;
const MAX_ERROR_BYTES: usize = 2000;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Status {
    InProgress,
    Success,
    Failure,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(super) struct Run {
    pub run_id: String,
    status: Status,
    pub result: Option<String>,
    pub error: Option<String>,
    created_at: String,
    finished_at: Option<String>,
}

/// Starts a run and waits a while for it. `deliver` puts its end where it belongs.
pub(super) async fn start(
    project: Which,
    model: Model,
    prompt: Prompt,
    context: &Context,
    deliver: impl FnOnce(&Notes, &Run) -> store::Result<()> + Send + 'static,
) -> Outcome {
    let run_id = format!("run-{}", random_id());
    let working = crate::working(context).try_lock(&run_id);
    let mut run = Run {
        run_id: run_id.clone(),
        status: Status::InProgress,
        result: None,
        error: None,
        created_at: now(),
        finished_at: None,
    };
    let begun = run.clone();
    project.clone().write(context, move |notes| notes.keep_transient(KIND, &begun.run_id, &begun)).await?;
    let own = context.clone();
    let same_project = project.clone();
    let work = async move {
        let _working = working;
        let ended = model.answer(prompt, &own).await;
        let excerpt = |text, max_bytes| cut_middle(own.secrets().conceal(text), max_bytes);
        run.status = if ended.is_ok() { Status::Success } else { Status::Failure };
        match ended {
            Ok(answer) => run.result = Some(excerpt(answer, MAX_ANSWER_BYTES)),
            Err(failure) => run.error = Some(excerpt(failure.to_string(), MAX_ERROR_BYTES)),
        }
        run.finished_at = Some(now());
        let exit_code = i32::from(run.status == Status::Failure);
        let record = move |notes: &Notes| {
            // An answer that has been paid for is kept, even if its place has gone.
            match deliver(notes, &run) {
                Err(store::Error::Refused(failure)) => _ = run.error.get_or_insert(failure.to_string()),
                other => other?,
            }
            notes.keep_transient(KIND, &run.run_id, &run)
        };
        same_project.write(&own, record).await.map(|()| exit_code)
    };
    let label = format!("subagent {run_id}");
    let folder = context.at_root().resolve_folder(None)?;
    context.jobs().start_task(Task { label, folder, timeout: None, takes_input: false }, |_| work).await?;
    report(project, run_id, context).await
}

/// The run's record, once it has ended or a while has passed.
pub(super) async fn report(project: Which, run_id: String, context: &Context) -> Outcome {
    let left = context.deadline().saturating_duration_since(Instant::now());
    tokio::time::timeout(PATIENCE.min(left * 3 / 4), crate::working(context).unlocked(run_id.trim())).await.ok();
    let load = move |notes: &Notes| {
        let Some(mut run) = notes.transient::<Run>(KIND, &run_id)? else {
            bail!("This project has no run with that `run_id`; it may have expired.");
        };
        if run.status == Status::InProgress && !crate::working(notes.context).is_locked(&run.run_id) {
            run.status = Status::Failure;
            run.error = Some("It was stopped, or the workspace restarted. Start it again.".to_owned());
        }
        Ok(run)
    };
    Output::record(project.read(context, load).await?)
}
