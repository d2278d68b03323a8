//! Whether a project that has been started is working.

use std::time::{Duration, Instant};

use agentws_sandbox_core::http;
use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::process::Console;
use bollard::models::{ContainerStateStatusEnum as Status, HealthStatusEnum as Health};
use reqwest::redirect::Policy;
use tokio::time::sleep;
use url::Url;

use super::project::Project;
use super::services::print_logs;
use crate::containers::Container;
use crate::engine::cannot;

/// A container without a health check counts as working once it has lasted this long.
const SETTLE_TIME: Duration = Duration::from_secs(3);
const MAX_HEALTH_CHECK_TIME: Duration = Duration::from_secs(300);
const MAX_URL_TIME: Duration = Duration::from_secs(30);
const URL_ATTEMPT_TIME: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const FAILURE_LOG_LINES: u32 = 30;

/// Waits until these services' containers run and are healthy, or have done their job. Prints the log of one that fails.
pub(super) async fn await_containers(project: &Project, services: &[String], console: &Console) -> Result<(), Failure> {
    let started = Instant::now();
    let mut containers = project.containers().await?;
    containers.retain(|container| container.service.as_ref().is_some_and(|service| services.contains(service)));
    let mut restarts = vec![None; containers.len()];
    loop {
        let mut is_settled = started.elapsed() > SETTLE_TIME;
        for (container, restarts) in containers.iter().zip(&mut restarts) {
            let found = project.engine.api.inspect_container(&container.id, None).await;
            let found = found.map_err(cannot(format!("inspect `{}`", container.name)))?;
            let state = found.state.unwrap_or_default();
            let has_restarted = *restarts.get_or_insert(found.restart_count) != found.restart_count;
            let problem = match (state.status, state.health.and_then(|health| health.status)) {
                (Some(Status::EXITED), _) if state.exit_code == Some(0) => continue,
                (Some(Status::EXITED), _) => format!("exited with code {}", state.exit_code.unwrap_or_default()),
                (status, _) if has_restarted || status == Some(Status::RESTARTING) => "keeps restarting".to_owned(),
                (_, Some(Health::UNHEALTHY)) => "fails its health check".to_owned(),
                (_, Some(Health::STARTING)) if started.elapsed() < MAX_HEALTH_CHECK_TIME => {
                    is_settled = false;
                    continue;
                }
                (_, Some(Health::STARTING)) => "did not become healthy in time".to_owned(),
                (Some(Status::RUNNING), _) => continue,
                _ => "is not running".to_owned(),
            };
            show(project, |other| other.id == container.id, console).await;
            bail!("`{}` {problem}.", container.name);
        }
        if is_settled {
            return Ok(());
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// Prints the last lines of some containers, as far as that can be done.
pub(super) async fn show(project: &Project, is_wanted: impl Fn(&Container) -> bool, console: &Console) {
    let mut containers = project.containers().await.unwrap_or_default();
    containers.retain(is_wanted);
    print_logs(&project.engine, &containers, FAILURE_LOG_LINES, console).await.ok();
}

/// Waits until the URL answers with success or a redirect.
pub(super) async fn await_url(project: &Project, url: &Url, console: &Console) -> Result<(), Failure> {
    let client = http::client(url, Policy::none(), &project.context).await?;
    let started = Instant::now();
    loop {
        let problem = match client.get(url.clone()).timeout(URL_ATTEMPT_TIME).send().await.map(|got| got.status()) {
            Ok(status) if status.is_success() || status.is_redirection() => return Ok(()),
            Ok(status) => format!("answers {status}"),
            Err(error) => format!("does not answer: {}", agentws_sandbox_core::http::root_cause(&error)),
        };
        if started.elapsed() > MAX_URL_TIME {
            show(project, |_| true, console).await;
            bail!("After {} s, {url} {problem}.", MAX_URL_TIME.as_secs());
        }
        sleep(POLL_INTERVAL).await;
    }
}
