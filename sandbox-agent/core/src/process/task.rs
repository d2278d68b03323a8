//! Jobs that the agent does itself, such as following a container. To a caller, each is a process like any other.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt, OptionFuture};
use parking_lot::Mutex;
use tokio::io::AsyncRead;
use tokio::sync::{OwnedSemaphorePermit, mpsc};

use super::job::STOP_GRACE;
use super::supervisor::{Collector, finish};
use super::{Job, Launch, State, Window};
use crate::os;
use crate::prelude::*;
use crate::secrets::KnownSecrets;

/// How long a task that is stopped has to end what it began.
const CLEAN_UP_TIME: Duration = Duration::from_secs(6);
const MAX_QUEUED_CHUNKS: usize = 16;
const RELAY_BYTES: usize = 64 * 1024;
/// As `docker run` has it, for a failure that is not the program's own.
const FAILED_EXIT_CODE: i32 = 125;
/// As if by TERM.
const STOPPED_EXIT_CODE: i32 = 143;

pub struct Task {
    /// What stands for its command line.
    pub label: String,
    pub folder: Place,
    pub timeout: Option<Duration>,
    /// Whether [`Job::send`] reaches it.
    pub takes_input: bool,
}

impl Task {
    /// In the project, under the usual limit on a command's time.
    pub fn new(label: String, timeout_seconds: Option<u64>, context: &Context) -> Result<Self, Failure> {
        let timeout = context.limits().command_timeout(timeout_seconds);
        Ok(Self { label, folder: context.resolve_folder(None)?, timeout, takes_input: false })
    }
}

#[derive(Clone)]
pub struct Console {
    /// Each chunk with the index of its stream.
    chunks: mpsc::Sender<(usize, Vec<u8>)>,
    is_merged: bool,
    input: Arc<Mutex<Option<os::Output>>>,
    clean_up: Arc<Mutex<Option<BoxFuture<'static, ()>>>>,
}

impl Console {
    /// Prints. Secrets are masked and the amount is bounded, as for any job.
    pub async fn stdout(&self, output: impl Into<Vec<u8>>) {
        self.chunks.send((0, output.into())).await.ok();
    }

    /// The same for the other stream.
    pub async fn stderr(&self, output: impl Into<Vec<u8>>) {
        self.chunks.send((usize::from(!self.is_merged), output.into())).await.ok();
    }

    /// The same console, with both streams going to standard output in the order in which they come.
    #[must_use]
    pub fn merged(&self) -> Self {
        Self { is_merged: true, ..self.clone() }
    }

    pub fn take_input(&self) -> Option<impl AsyncRead + Send + Unpin + use<>> {
        self.input.lock().take()
    }

    /// Says what to do if the task is stopped or times out, after its work has been dropped.
    pub fn if_stopped(&self, clean_up: impl Future<Output = ()> + Send + 'static) {
        *self.clean_up.lock() = Some(clean_up.boxed());
    }

    /// Runs a program as a part of the task, and returns its exit code. It takes the place of [`Self::if_stopped`].
    pub async fn run(&self, launch: Launch, context: &Context) -> Result<i32, Failure> {
        let job = context.jobs().start(launch).await?;
        let stopped = job.clone();
        self.if_stopped(async move { drop(stopped.end_tree(STOP_GRACE).await) });
        let mut changes = job.state.subscribe();
        let mut offsets = [0; 2];
        loop {
            let (exit_code, [stdout, stderr]) = {
                let state = changes.borrow_and_update();
                let read =
                    |(log, offset): (&super::Log, _)| log.read(Window::From { offset, lines: usize::MAX }, RELAY_BYTES);
                (state.exit_code, [(&state.stdout, offsets[0]), (&state.stderr, offsets[1])].map(read))
            };
            let has_moved = std::mem::replace(&mut offsets, [stdout.next, stderr.next]) != offsets;
            self.stdout(stdout.text).await;
            self.stderr(stderr.text).await;
            match exit_code {
                _ if has_moved => {}
                Some(exit_code) => {
                    context.jobs().forget(&job);
                    return Ok(exit_code);
                }
                None => drop(changes.changed().await),
            }
        }
    }
}

pub(super) struct Runner {
    pub(super) job: Arc<Job>,
    pub(super) input: Option<os::Output>,
    pub(super) timeout: Option<Duration>,
    pub(super) secrets: Arc<KnownSecrets>,
    pub(super) slot: OwnedSemaphorePermit,
}

impl Runner {
    pub(super) async fn run<F: Future<Output = Result<i32, Failure>>>(self, work: impl FnOnce(Console) -> F) {
        let Self { job, input, timeout, secrets, slot } = self;
        let (chunks, mut queued) = mpsc::channel(MAX_QUEUED_CHUNKS);
        let console = Console { chunks, is_merged: false, input: Arc::new(input.into()), clean_up: Arc::default() };
        let clean_up = console.clean_up.clone();
        let working = async {
            let work = std::panic::AssertUnwindSafe(work(console)).catch_unwind();
            let crashed = |_| Err(Failure::new("It crashed. This is a fault in agentws; report it."));
            let ended = tokio::select! {
                ended = tokio::time::timeout(timeout.unwrap_or(Duration::MAX), work) => {
                    job.state.send_modify(|state| state.timed_out = ended.is_err());
                    ended.ok().map(|ended| ended.unwrap_or_else(crashed))
                }
                () = job.stop_asked.notified() => None,
            };
            let clean_up = clean_up.lock().take().filter(|_| ended.is_none());
            tokio::time::timeout(CLEAN_UP_TIME, OptionFuture::from(clean_up)).await.ok();
            ended.unwrap_or(Ok(STOPPED_EXIT_CODE))
        };
        let logs: [fn(&mut State) -> &mut super::Log; 2] = [|state| &mut state.stdout, |state| &mut state.stderr];
        let mut collectors = logs.map(|log| Collector::new(&job, log, &secrets));
        // An empty chunk would mean the end of its stream.
        let mut record = |(stream, chunk): (usize, Vec<u8>)| {
            if !chunk.is_empty() {
                collectors[stream].take(&chunk);
            }
        };
        let mut working = pin!(working);
        let ended = loop {
            tokio::select! {
                ended = &mut working => break ended,
                Some(chunk) = queued.recv() => record(chunk),
            }
        };
        std::iter::from_fn(|| queued.try_recv().ok()).for_each(record);
        collectors.iter_mut().for_each(|collector| drop(collector.take(&[])));
        drop(slot);
        let failure = ended.clone().err().map(|failure| failure.map_text(|text| secrets.mask().text(text)));
        job.state.send_modify(|state| state.failure = failure);
        finish(&job, ended.unwrap_or(FAILED_EXIT_CODE), false);
    }
}
