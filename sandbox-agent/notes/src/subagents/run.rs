//! A model at work in the background, and the record of how it went.

use std::time::{Duration, Instant};

use agentws_proto::tool::{Outcome, Output, cut_middle};
use agentws_sandbox_core::Context;
use agentws_sandbox_core::process::Task;
use serde::{Deserialize, Serialize};

use crate::live::Live;
use crate::model::{Model, Prompt};
use crate::project::{Notes, Which};
use crate::store::{self, refuse};
use crate::{now, random_id};

const KIND: &str = "run";
const PATIENCE: Duration = Duration::from_secs(25);
const MAX_ANSWER_BYTES: usize = 48_000;
const MAX_ERROR_BYTES: usize = 2000;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    InProgress,
    Success,
    Failure,
}

#[derive(Clone, Serialize, Deserialize)]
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
    let live = Live::claim(&run_id);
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
    let (own, same_project) = (context.clone(), project.clone());
    let work = async move {
        let _live = live;
        match model.answer(prompt, &own).await.map_err(|failure| failure.to_string()) {
            Ok(answer) => {
                (run.status, run.result) = (Status::Success, Some(cut_middle(own.conceal(answer), MAX_ANSWER_BYTES)))
            }
            Err(error) => {
                (run.status, run.error) = (Status::Failure, Some(cut_middle(own.conceal(error), MAX_ERROR_BYTES)))
            }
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
    let (label, folder) = (format!("subagent {run_id}"), context.at_root().resolve_folder(None)?);
    context.start_task(Task { label, folder, timeout: None, takes_input: false }, |_| work).await?;
    report(project, run_id, context).await
}

/// The run's record, once it has ended or a while has passed.
pub(super) async fn report(project: Which, run_id: String, context: &Context) -> Outcome {
    let left = context.deadline().saturating_duration_since(Instant::now());
    tokio::time::timeout(PATIENCE.min(left * 3 / 4), Live::ended(run_id.trim())).await.ok();
    let load = move |notes: &Notes| {
        let Some(mut run) = notes.transient::<Run>(KIND, &run_id)? else {
            return refuse("This project has no run with that `run_id`; it may have expired.");
        };
        if run.status == Status::InProgress && !Live::is(&run.run_id) {
            run.status = Status::Failure;
            run.error = Some("It was stopped, or the workspace restarted. Start it again.".to_owned());
        }
        Ok(run)
    };
    Output::record(project.read(context, load).await?)
}
