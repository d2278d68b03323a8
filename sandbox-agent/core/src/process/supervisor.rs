//! The task that sees one job through.

use std::io::ErrorKind;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::FusedFuture;
use tokio::io::AsyncWriteExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::job::STOP_GRACE;
use super::{Job, Log, State};
use crate::os;

/// How long output is awaited after the program has exited, if a child in the background keeps the pipes open.
const DRAIN: Duration = Duration::from_millis(100);
/// What a pipe holds, so that one read empties it.
const READ_BYTES: usize = 64 * 1024;
/// The exit code of a job whose own could not be had.
const UNKNOWN_EXIT_CODE: i32 = -1;

pub(super) struct Supervisor {
    pub(super) job: Arc<Job>,
    pub(super) process: os::Spawned,
    pub(super) input: Option<Vec<u8>>,
    pub(super) timeout: Option<Duration>,
    /// The job's place among those that are running.
    pub(super) slot: OwnedSemaphorePermit,
    /// Places for finished jobs whose pipes are still open.
    pub(super) lingering: Arc<Semaphore>,
}

impl Supervisor {
    pub(super) async fn run(self) {
        let Self { job, process: os::Spawned { mut child, stdin, stdout, stderr }, input, timeout, slot, lingering } =
            self;
        let stdout = collect(stdout, Arc::downgrade(&job), |state| &mut state.stdout);
        let stderr = collect(stderr, Arc::downgrade(&job), |state| &mut state.stderr);
        let mut pipes = pin!(futures::future::join3(stdout, stderr, feed(stdin, input)).fuse());

        let exit_code = {
            let mut exit = pin!(await_exit(&job, &mut child, timeout));
            tokio::select! {
                biased;
                _ = &mut pipes => exit.await,
                exit_code = &mut exit => {
                    tokio::time::timeout(DRAIN, &mut pipes).await.ok();
                    exit_code
                }
            }
        };
        drop((child, slot));
        job.state.send_modify(|state| {
            state.stdout.close();
            state.stderr.close();
            state.exit_code = Some(exit_code);
            state.finished_at = Some(Instant::now());
        });
        drop(job);

        // A server that was left in the background would die of SIGPIPE if nobody read its output.
        if !pipes.is_terminated()
            && let Ok(_place) = lingering.try_acquire()
        {
            pipes.await;
        }
    }
}

async fn await_exit(job: &Job, child: &mut os::Child, timeout: Option<Duration>) -> i32 {
    let mut reaped = pin!(async {
        let exit_code = child.wait().await.unwrap_or_else(|error| {
            tracing::warn!(%error, job = job.id(), "cannot learn an exit code");
            UNKNOWN_EXIT_CODE
        });
        job.state.send_modify(|state| state.reaped = true);
        exit_code
    });
    if let Ok(exit_code) = tokio::time::timeout(timeout.unwrap_or(Duration::MAX), &mut reaped).await {
        return exit_code;
    }
    job.state.send_modify(|state| state.timed_out = true);
    tokio::join!(job.end_tree(STOP_GRACE), reaped).1
}

async fn feed(pipe: Option<os::Input>, input: Option<Vec<u8>>) {
    if let Some((mut pipe, input)) = pipe.zip(input) {
        // A program need not read all of its input.
        pipe.write_all(&input).await.ok();
    }
}

/// Reads a pipe to its end, into the job's log for as long as anyone remembers the job.
async fn collect(pipe: os::Output, job: Weak<Job>, log: fn(&mut State) -> &mut Log) {
    while pipe.readable().await.is_ok() {
        // The buffer is not held across a wait, so an idle job costs none.
        let read = {
            let mut buffer = [0; READ_BYTES];
            pipe.try_read(&mut buffer).inspect(|count| {
                if let Some(job) = job.upgrade().filter(|_| *count > 0) {
                    job.state.send_modify(|state| log(state).append(&buffer[..*count]));
                }
            })
        };
        match read {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Ok(0) | Err(_) => break,
            // A program that floods its output must not keep the thread from other calls.
            Ok(_) => tokio::task::yield_now().await,
        }
    }
}
