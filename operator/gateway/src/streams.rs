//! The one way in to every stream of bytes: authorises it as a call would be, and opens it.

use std::sync::Arc;
use std::time::Duration;

use agentws_auth::{Delegation, User};
use agentws_proto::stream::{self, Broken, Inlet, Kind, Outlet, Target};
use agentws_proto::tool::{Failure, Scopes, cut_middle};
use agentws_proto::{CallError, v1};
use bytes::Bytes;
use futures::StreamExt;
use serde::Serialize;
use tokio::io::DuplexStream;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::dispatch::RESEND_PAUSE;
use crate::observe::Observed;
use crate::{Access, Connection, Gateway};

/// A transfer in which nothing moves for this long is given up.
pub const MAX_STALL: Duration = Duration::from_secs(300);
/// How soon an open shell or port ends once its user may no longer have it.
const RECHECK_INTERVAL: Duration = Duration::from_secs(5);
/// For the last bytes to leave after a socket is dropped.
const FLUSH_GRACE: Duration = Duration::from_secs(10);
const MAX_NAME_CHARS: usize = 255;
const MAX_FAILURE_BYTES: usize = 2000;

/// Why there is no stream.
#[derive(Debug, thiserror::Error)]
pub enum StreamError {
    /// By the profile, the user's scopes or their share.
    #[error("{0}")]
    Forbidden(String),
    #[error(transparent)]
    Failed(#[from] Failure),
}

impl From<StreamError> for Failure {
    fn from(error: StreamError) -> Self {
        Self::new(error.to_string())
    }
}

/// An open stream. Whatever comes out of it is the sandbox's word.
pub struct Stream {
    pub outlet: Outlet,
    pub inlet: Inlet,
    pub opened: v1::Opened,
    pub workspace: String,
    /// A file's transfer is recorded when it ends.
    observed: Option<Arc<Observed>>,
}

#[derive(Serialize)]
pub struct Uploaded {
    pub path: String,
    pub size_bytes: u64,
    pub files: u64,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub sha256: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub note: String,
}

/// A stream is allowed where the install publishes one of these, which can do as much.
fn equal_tools(target: &Target) -> &'static [&'static str] {
    match target {
        Target::Download(_) => &["export_file", "read_file", "read_binary_file", "run_command", "exec_vps"],
        Target::Upload(_) => &["import_file", "write_file", "write_binary_file", "run_command", "exec_vps"],
        Target::Command(_) => &["run_command", "terminal_open", "exec_vps"],
        Target::Port(_) => &["port_preview", "run_command", "exec_vps"],
        _ => &[],
    }
}

impl Gateway {
    /// Opens a stream for a person, and records that.
    pub async fn open(&self, user: &User, workspace: Option<&str>, target: Target) -> Result<Stream, StreamError> {
        let observed = Observed::begin(user, target.spec().name, None, None);
        let (detail, is_file) = match &target {
            Target::Download(v1::Download { path, .. }) | Target::Upload(v1::Upload { path, .. }) => {
                (Some(path.clone()), true)
            }
            Target::Port(port) => (Some(format!("port {port}")), false),
            _ => (None, false),
        };
        detail.inspect(|detail| observed.note_detail(detail));
        match self.reach(user, workspace, target, None, Some(&observed), self.deadline()).await {
            Ok(stream) if is_file => Ok(Stream { observed: Some(observed), ..stream }),
            Err(StreamError::Forbidden(reason)) => {
                Err(observed.refuse(&reason.clone(), StreamError::Forbidden(reason)))
            }
            opened => opened.inspect(|_| observed.end(true)),
        }
    }

    /// For one request of a preview. A page makes hundreds, so only the visit is recorded.
    pub async fn open_port(&self, user: &User, workspace: &str, port: u16) -> Result<Stream, StreamError> {
        self.reach(user, Some(workspace), Target::Port(port.into()), None, None, self.deadline()).await
    }

    pub(crate) async fn reach(
        &self,
        user: &User,
        workspace: Option<&str>,
        target: Target,
        conversation: Option<String>,
        observed: Option<&Observed>,
        deadline: Instant,
    ) -> Result<Stream, StreamError> {
        let needed = self.authorise(user, &target)?;
        loop {
            let Connection { client, workspace, shared } = self.workspaces.connect(user, workspace, deadline).await?;
            observed.inspect(|observed| observed.note_workspace(&workspace, shared.as_ref()));
            let grant = shared.map(|shared| shared.grant_whole(needed)).transpose();
            let grant = grant.map_err(|refusal| StreamError::Forbidden(refusal.into_message()))?;
            let caller = self.caller(user, conversation.clone(), grant.as_ref(), String::new());
            let opening = async {
                let (outlet, mut inlet) = if caller.guest || user.is_link {
                    client.open_for_visitor(caller, target.clone()).await?
                } else {
                    client.open(caller, target.clone()).await?
                };
                Ok((inlet.next().await, outlet, inlet))
            };
            let failure = match timeout_at(deadline, opening).await {
                Ok(Ok((Ok(Kind::Opened(opened)), outlet, inlet))) => {
                    return Ok(Stream { outlet, inlet, opened, workspace, observed: None });
                }
                Ok(Ok((first, ..))) => first.err().unwrap_or_else(|| Broken.into()).into_message(),
                Ok(Err(CallError::NotStarted(_))) if Instant::now() + RESEND_PAUSE < deadline => {
                    sleep(RESEND_PAUSE).await;
                    continue;
                }
                Ok(Err(error)) => format!("The workspace did not take this: {error}."),
                Err(_) => "The workspace did not answer in time. It may have too many connections open.".to_owned(),
            };
            return Err(Failure::new(cut_middle(failure, MAX_FAILURE_BYTES)).into());
        }
    }

    /// Returns the scopes that `target` needs.
    fn authorise(&self, user: &User, target: &Target) -> Result<Scopes, StreamError> {
        let (spec, tools) = (target.spec(), equal_tools(target));
        if !tools.iter().any(|tool| self.publishes(tool)) {
            return Err(StreamError::Forbidden(format!(
                "This install's tool profile, `{}`, does not allow that: it has none of {}. Ask its administrator.",
                self.catalogue.profile,
                tools.join(", ")
            )));
        }
        let needed: Scopes = spec.scopes.iter().copied().collect();
        match needed.without(user.scopes) {
            missing if missing.is_empty() => Ok(needed),
            missing => Err(StreamError::Forbidden(format!("That needs scopes that you lack: {missing}."))),
        }
    }

    /// Returns, with the reason, once `user` may no longer run commands in `workspace`.
    pub async fn until_withdrawn(&self, user: &User, workspace: &str) -> String {
        self.until_below(Access::ReadWrite, user, workspace).await
    }

    /// The same, once they no longer have `access` to it.
    pub async fn until_below(&self, access: Access, user: &User, workspace: &str) -> String {
        let delegation = Delegation::of(user, Scopes::all());
        loop {
            sleep(RECHECK_INTERVAL).await;
            if let Some(Err(refusal)) = self.links().ok().map(|links| links.authenticator.resume(&delegation)) {
                return refusal.to_string();
            }
            match self.workspaces.find(user, Some(workspace), self.deadline()).await.map(|found| found.shared) {
                Ok(Some(shared)) if shared.access < Some(access) => {
                    return shared.owners_only().into_message();
                }
                Err(failure) => return failure.into_message(),
                Ok(_) => {}
            }
        }
    }
}

impl Stream {
    /// What to save a download as.
    pub fn file_name(&self) -> String {
        let name: String = self.opened.name.chars().take(MAX_NAME_CHARS).collect();
        if self.opened.is_folder { name + ".tar" } else { name }
    }

    /// The next part of a download, or nothing once all of it has come.
    pub async fn download(&mut self) -> Result<Option<Bytes>, Failure> {
        let data = timeout(MAX_STALL, self.inlet.data()).await.map_err(|_| Broken)??;
        if data.is_none() {
            self.succeed();
        }
        Ok(data.map(Bytes::from))
    }

    /// Sends all of `body`. If that ends in an error, nothing is written.
    pub async fn upload<E>(mut self, body: impl futures::Stream<Item = Result<Bytes, E>>) -> Result<Uploaded, Failure> {
        let outlet = self.outlet.clone();
        let sending = async {
            let mut body = std::pin::pin!(body);
            let copy = async {
                while let Some(chunk) = timeout(MAX_STALL, body.next()).await.ok()? {
                    let chunk = chunk.ok()?;
                    if timeout(MAX_STALL, outlet.write(&chunk)).await.ok()?.is_err() {
                        break;
                    }
                }
                timeout(MAX_STALL, outlet.end()).await.ok()
            };
            if copy.await.is_none() {
                return Failure::new("The upload broke off, so nothing was written. Send it again.");
            }
            sleep(MAX_STALL).await;
            Failure::new("The workspace did not confirm the upload. Check whether the file is there.")
        };
        let end = tokio::select! {
            biased;
            answer = self.inlet.next() => if let Kind::End(end) = answer? { end } else { return Err(Broken.into()) },
            failure = sending => return Err(failure),
        };
        self.succeed();
        Ok(Uploaded {
            path: self.opened.path,
            size_bytes: end.size,
            files: end.files,
            sha256: end.sha256,
            note: end.note,
        })
    }

    /// Gives `work` a port's connection as a socket, which is closed when `work` ends.
    pub async fn with_socket<F: Future>(mut self, work: impl FnOnce(DuplexStream) -> F) {
        let (near, far) = tokio::io::duplex(stream::CHUNK_BYTES);
        let mut carrying = Box::pin(stream::carry(&self.outlet, &mut self.inlet, far));
        let mut working = Box::pin(work(near));
        tokio::select! {
            _ = &mut carrying => {
                drop(carrying);
                working.await;
            }
            _ = &mut working => {
                drop(working);
                timeout(FLUSH_GRACE, carrying).await.ok();
            }
        }
    }

    fn succeed(&self) {
        self.observed.iter().for_each(|observed| observed.end(true));
    }
}
