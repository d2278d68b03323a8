//! Works out a workspace's settings from its spec, its class and the install.

use std::collections::BTreeSet;

use agentws_api::{DEFAULT_CLASS, EgressMode, Mode, Reason, Settings};
use ipnet::IpNet;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::{Observed, quantity, report::Report};
use crate::Config;

const DEFAULT_VOLUME_SIZE: &str = "10Gi";

/// Settings that are known to be usable.
pub(super) struct Resolved {
    pub settings: Settings,
    pub mode: Mode,
    pub egress: EgressMode,
    pub cidrs: BTreeSet<IpNet>,
    pub size: Quantity,
    pub storage_class: Option<String>,
    pub retain: bool,
}

/// The settings of the workspace's class, if it exists.
pub(super) fn of_class<'a>(observed: &'a Observed, config: &'a Config) -> Option<&'a Settings> {
    let configured = (observed.workspace.class_name() == DEFAULT_CLASS).then_some(&config.default_class);
    observed.class.as_ref().or(configured).map(|class| &class.settings)
}

/// The mode that is asked for, whether or not it is allowed.
pub(super) fn mode(observed: &Observed, config: &Config) -> Mode {
    observed.workspace.spec.settings.mode.or_else(|| of_class(observed, config)?.mode).unwrap_or_default()
}

pub(super) fn resolve(observed: &Observed, config: &Config) -> Result<Resolved, Report> {
    let own = &observed.workspace.spec.settings;
    let class = of_class(observed, config).ok_or_else(|| {
        let name = observed.workspace.class_name();
        let message = format!("There is no AgentWorkspaceClass {name:?}. Create it, or change spec.className.");
        Report::failed(Reason::UnknownClass, message)
    })?;

    let mode = mode(observed, config);
    if mode == Mode::Privileged && !config.sandbox.allow_privileged {
        return Err(Report::failed(
            Reason::PrivilegedNotAllowed,
            "This install does not allow privileged sandboxes. \
             Set spec.mode to Restricted, or the chart's sandbox.allowPrivileged to true.",
        ));
    }
    if mode != Mode::Privileged && own.host_mounts.as_ref().is_some_and(|mounts| !mounts.is_empty()) {
        return Err(Report::failed(
            Reason::InvalidSpec,
            "spec.hostMounts needs mode Privileged. Remove it, or set that.",
        ));
    }

    let mut install = Settings::default();
    install.resources = Some(config.sandbox.resources.clone());
    let settings = layer(own.clone(), layer(class.clone(), install));

    let egress = settings.egress.clone().unwrap_or_default();
    let cidrs = egress.cidrs.iter().flatten().map(|cidr| {
        let message = || format!("{cidr:?} in egress.cidrs is not a CIDR. Write it like 10.20.0.0/16.");
        cidr.parse().map(|cidr: IpNet| cidr.trunc()).map_err(|_| Report::failed(Reason::InvalidSpec, message()))
    });
    let storage = settings.storage.clone().unwrap_or_default();
    Ok(Resolved {
        mode,
        egress: egress.mode.unwrap_or_default(),
        cidrs: cidrs.collect::<Result<_, _>>()?,
        size: storage.size.unwrap_or(Quantity(DEFAULT_VOLUME_SIZE.into())),
        storage_class: storage.storage_class_name,
        retain: storage.retain.unwrap_or(true),
        settings,
    })
}

/// Inherits, except for a request above the limit that is set over it, which Kubernetes would refuse.
fn layer(own: Settings, mut base: Settings) -> Settings {
    if let (Some(own), Some(base)) = (&own.resources, &mut base.resources) {
        base.requests
            .retain(|name, request| !own.limits.get(name).is_some_and(|limit| quantity::exceeds(request, limit)));
    }
    own.inherit(base)
}
