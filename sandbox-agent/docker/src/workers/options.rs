//! Ports, devices, GPUs and mounts, from the way that `docker run` writes them to the way that the engine does.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use agentws_sandbox_core::named;
use agentws_sandbox_core::prelude::*;
use bollard::models::{DeviceMapping, DeviceRequest, Mount, MountType, PortBinding, PortMap};

use crate::engine::Engine;

const MAX_PORTS: usize = 256;

/// `default_address` is for those that name none.
pub(super) fn ports(wanted: &[String], default_address: &str) -> Result<PortMap, Failure> {
    let mut map = PortMap::new();
    for text in wanted {
        let bindings = port(text.trim(), default_address).ok_or_else(|| {
            failure!(
                "{text:?} in `ports` is not like 80, 8080:80, 0.0.0.0:8080:80 or 5353:53/udp. A range such as \
                 8000-8009:8000-8009 has at most {MAX_PORTS} ports, and as many on each side."
            )
        })?;
        for (inner, binding) in bindings {
            map.entry(inner).or_default().get_or_insert_default().push(binding);
        }
    }
    Ok(map)
}

fn port(text: &str, default_address: &str) -> Option<Vec<(String, PortBinding)>> {
    let (text, protocol) = text.split_once('/').unwrap_or((text, "tcp"));
    let protocol = ["tcp", "udp", "sctp"].into_iter().find(|known| known.eq_ignore_ascii_case(protocol))?;
    let mut parts = text.rsplitn(3, ':');
    let inner = range(parts.next()?).filter(|inner| *inner.start() > 0)?;
    let outer = match parts.next().filter(|outer| !outer.is_empty()) {
        Some(outer) => Some(range(outer).filter(|outer| outer.len() == inner.len())?),
        None => None,
    };
    let address = match parts.next() {
        Some("localhost") => "127.0.0.1".to_owned(),
        Some(address) => address.trim_matches(['[', ']']).parse::<IpAddr>().ok()?.to_string(),
        None => default_address.to_owned(),
    };
    let bind = |number: u16| {
        let host_port = outer.as_ref().map(|outer| (outer.start() + (number - inner.start())).to_string());
        (format!("{number}/{protocol}"), PortBinding { host_ip: Some(address.clone()), host_port })
    };
    Some(inner.clone().map(bind).collect())
}

fn range(text: &str) -> Option<RangeInclusive<u16>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(first.parse().ok()?..=last.parse().ok()?).filter(|range| (1..=MAX_PORTS).contains(&range.len()))
}

pub(super) fn device(text: &str) -> Result<DeviceMapping, Failure> {
    let is_rights = |part: &str| !part.is_empty() && part.chars().all(|right| "rwm".contains(right));
    let mut parts: Vec<_> = text.trim().split(':').collect();
    let rights = parts.pop_if(|last| is_rights(last)).unwrap_or("rwm");
    match parts[..] {
        [outer] | [outer, _] if parts.iter().all(|path| path.starts_with('/')) => Ok(DeviceMapping {
            path_on_host: Some(outer.to_owned()),
            path_in_container: parts.last().map(|inner| (*inner).to_owned()),
            cgroup_permissions: Some(rights.to_owned()),
        }),
        _ => Err(failure!("{text:?} in `devices` is not like /dev/fuse or /dev/sda:/dev/xvdc:r.")),
    }
}

pub(super) fn gpus(text: &str) -> Result<DeviceRequest, Failure> {
    let request = DeviceRequest { capabilities: Some(vec![vec!["gpu".to_owned()]]), ..DeviceRequest::default() };
    let wanted = text.trim().trim_matches(['"', '\'']);
    if let Some(ids) = wanted.strip_prefix("device=").filter(|ids| !ids.is_empty() && !ids.contains('=')) {
        let device_ids = Some(ids.split(',').map(|id| id.trim().to_owned()).collect());
        return Ok(DeviceRequest { device_ids, ..request });
    }
    let count = match wanted.trim_start_matches("count=") {
        all if all.eq_ignore_ascii_case("all") => Some(-1),
        number => number.parse::<u16>().ok().map(i64::from),
    };
    let wrong = || failure!("`gpus` is all, a number, or like device=0,1, but it is {text:?}.");
    Ok(DeviceRequest { count: Some(count.ok_or_else(wrong)?), ..request })
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Volume {
    /// A path that exists, or else the name of a Docker volume.
    source: String,
    /// An absolute path in the container.
    #[schemars(extend("x-aliases" = ["target"]))]
    destination: String,
    /// Whether to mount it read-only.
    #[serde(default)]
    read_only: bool,
}

impl Volume {
    pub(super) fn mount(&self, engine: &Engine) -> Result<Mount, Failure> {
        let target = inner_path("destination", &self.destination)?;
        let source = self.source.trim();
        let is_name = named::check_name("source", source).is_ok();
        let (kind, source) = if engine.shares_files {
            let place = engine.context.resolve(source)?;
            match place.stat() {
                Ok(_) => (MountType::BIND, place.path().display().to_string()),
                Err(_) if is_name => (MountType::VOLUME, source.to_owned()),
                Err(error) => return Err(place.failure("mount", &error)),
            }
        } else if is_name || source.starts_with('/') {
            (if is_name { MountType::VOLUME } else { MountType::BIND }, source.to_owned())
        } else {
            bail!(
                "`{source}` cannot be mounted, since the engine does not see this workspace's files. A `source` is a \
                 volume's name or an absolute path on the engine's machine; send other files with worker_copy."
            );
        };
        Ok(Mount { typ: Some(kind), read_only: Some(self.read_only), ..bind(source, target) })
    }
}

pub(super) fn bind(source: String, target: String) -> Mount {
    Mount { typ: Some(MountType::BIND), source: Some(source), target: Some(target), ..Mount::default() }
}

/// An absolute path in a container, other than its root.
pub(super) fn inner_path(argument: &str, path: &str) -> Result<String, Failure> {
    let tidy = path.trim().trim_end_matches('/');
    if !tidy.starts_with('/') || tidy.split('/').any(|step| step == "..") {
        bail!("`{argument}` must be an absolute path such as /data, but it is {path:?}.");
    }
    Ok(tidy.to_owned())
}
