//! The gateway's back end for one workspace on this machine.

use std::sync::Arc;

use agentws_auth::User;
use agentws_backend::{Connection, Counts, Phase, Workspace, Workspaces};
use agentws_proto::tool::Failure;
use agentws_proto::v1::Secret;
use async_trait::async_trait;
use tokio::time::Instant;

use super::{Agent, SecretsFile};

const NAME: &str = "local";

pub struct LocalWorkspace {
    pub agent: Arc<Agent>,
    pub secrets: Option<SecretsFile>,
}

#[async_trait]
impl Workspaces for LocalWorkspace {
    async fn list(&self, user: &User, deadline: Instant) -> Result<Vec<Workspace>, Failure> {
        Ok(vec![self.find(user, None, deadline).await?])
    }

    async fn find(&self, _: &User, name: Option<&str>, _: Instant) -> Result<Workspace, Failure> {
        check_name(name)?;
        Ok(Workspace { name: NAME.to_owned(), default: true, phase: Phase::Running, ..Workspace::default() })
    }

    async fn connect(&self, _: &User, name: Option<&str>, _: Instant) -> Result<Connection, Failure> {
        check_name(name)?;
        let client = self.agent.client().await;
        let client = client.map_err(|error| Failure::new(format!("{error:#}. Ask the user to restart agentws.")))?;
        Ok(Connection { client, workspace: NAME.to_owned(), shared: None })
    }

    async fn secrets(&self, _: &User, _: Option<&str>, wanted: &[String], _: Instant) -> Result<Vec<Secret>, Failure> {
        let read = self.secrets.as_ref().map_or(Ok(Vec::new()), |file| file.read(wanted));
        read.map_err(|error| Failure::new(format!("Nothing was run: {error:#}. Ask the user to mend that.")))
    }

    async fn restart(&self, _: &User, name: Option<&str>, _: Instant) -> Result<(), Failure> {
        check_name(name)?;
        // The next call starts another.
        self.agent.stop().await;
        Ok(())
    }

    fn counts(&self) -> Counts {
        Counts { workspaces: 1, running: 1 }
    }
}

fn check_name(name: Option<&str>) -> Result<(), Failure> {
    if name.is_none_or(|name| name.trim().eq_ignore_ascii_case(NAME)) {
        return Ok(());
    }
    Err(Failure::new(format!("There is no workspace of that name; the only one is `{NAME}`. Leave `workspace` out.")))
}
