//! Reading and editing a Deployment, StatefulSet or DaemonSet.
//!
//! It stays JSON, so that a patch keeps the fields that are newer than this program.

use std::collections::BTreeMap;

use agentws_api::rollout::{Edit, Field};
use agentws_api::{WorkloadKind, WorkloadRef, keys};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::objects;

/// The one that `kubectl rollout restart` sets, which GitOps tools are used to.
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";
const CONTAINER_LISTS: [&str; 2] = ["containers", "initContainers"];

pub(super) fn api(client: &Client, kind: WorkloadKind, namespace: &str) -> Api<DynamicObject> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("apps", "v1", &format!("{kind:?}")));
    Api::namespaced_with(client.clone(), namespace, &resource)
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub kind: WorkloadKind,
    pub object: Value,
}

pub(super) fn items(list: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Of a pod or a pod template, with the init containers.
fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    CONTAINER_LISTS.iter().flat_map(|list| items(&pod["spec"][list]))
}

pub(super) fn images(pod: &Value) -> BTreeMap<String, String> {
    containers(pod).map(|container| (text(&container["name"]).into(), text(&container["image"]).into())).collect()
}

/// Of two entries with one name, a container gets the last.
pub(super) fn variable<'a>(pod: &'a Value, container: &str, name: &str) -> Option<&'a Value> {
    let container = containers(pod).find(|candidate| candidate["name"] == container)?;
    items(&container["env"]).rfind(|variable| variable["name"] == name)
}

/// What a pod or a pod template has in the edit's field.
pub(super) fn value_in(pod: &Value, edit: &Edit) -> Option<String> {
    match edit.field {
        Field::Image => images(pod).remove(edit.container.as_ref()?),
        Field::Env => variable(pod, edit.container.as_ref()?, edit.name.as_ref()?).map(|variable| {
            variable.get("valueFrom").map_or_else(|| text(&variable["value"]).to_owned(), Value::to_string)
        }),
        Field::Restart => pod["metadata"]["annotations"][RESTARTED_AT].as_str().map(String::from),
        Field::Replicas => None,
    }
}

impl Workload {
    pub(super) fn spec(&self) -> &Value {
        &self.object["spec"]
    }

    pub(super) fn template(&self) -> &Value {
        &self.spec()["template"]
    }

    pub(super) fn uid(&self) -> &str {
        text(&self.object["metadata"]["uid"])
    }

    pub(super) fn last_rollout(&self) -> Option<&str> {
        self.object["metadata"]["annotations"][keys::ROLLOUT_ANNOTATION].as_str()
    }

    pub(super) fn value_of(&self, edit: &Edit) -> Option<String> {
        match edit.field {
            Field::Replicas => self.spec()["replicas"].as_i64().map(|replicas| replicas.to_string()),
            _ => value_in(self.template(), edit),
        }
    }

    pub(super) fn has(&self, edit: &Edit) -> bool {
        self.value_of(edit) == edit.to
    }

    /// Of its content and not its generation, so that a plan outlasts another's that was tried and undone.
    pub(super) fn digest(&self, without_replicas: bool) -> String {
        let mut spec = self.spec().clone();
        if let Some(fields) = spec.as_object_mut().filter(|_| without_replicas) {
            fields.remove("replicas");
        }
        spec.sort_all_objects();
        objects::digest(&format!("{}{spec}", self.uid()))
    }

    /// A merge patch that changes only the edits' fields, and only of this version. Such a patch replaces a list whole.
    pub(super) fn patch(&self, edits: &[Edit], rollout: &str) -> Value {
        let version = &self.object["metadata"]["resourceVersion"];
        let mut patch =
            json!({"metadata": {"resourceVersion": version, "annotations": {keys::ROLLOUT_ANNOTATION: rollout}}});
        let mut pod = self.template()["spec"].clone();
        for edit in edits {
            match edit.field {
                Field::Replicas => {
                    patch["spec"]["replicas"] = json!(edit.to.as_ref().and_then(|count| count.parse::<i32>().ok()));
                }
                Field::Restart => patch["spec"]["template"]["metadata"]["annotations"][RESTARTED_AT] = json!(edit.to),
                Field::Image | Field::Env => {
                    for list in CONTAINER_LISTS {
                        let mut containers = pod[list].as_array_mut().into_iter().flatten();
                        if let Some(container) =
                            containers.find(|one| one["name"].as_str() == edit.container.as_deref())
                        {
                            set(container, edit);
                            patch["spec"]["template"]["spec"][list] = pod[list].clone();
                        }
                    }
                }
            }
        }
        patch
    }
}

fn set(container: &mut Value, edit: &Edit) {
    if edit.field == Field::Image {
        container["image"] = json!(edit.to);
        return;
    }
    let mut variables: Vec<_> = items(&container["env"]).cloned().collect();
    let position = variables.iter().rposition(|variable| variable["name"].as_str() == edit.name.as_deref());
    match (position, &edit.to) {
        (Some(position), Some(value)) => variables[position]["value"] = json!(value),
        (Some(position), None) => _ = variables.remove(position),
        (None, Some(value)) => variables.push(json!({"name": edit.name, "value": value})),
        (None, None) => {}
    }
    container["env"] = variables.into();
}

/// Why there is no workload to look at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    Missing,
    NotPermitted,
}

impl Unreadable {
    pub(super) fn explain(self, workload: &WorkloadRef) -> String {
        match self {
            Self::Missing => format!("The {workload} does not exist."),
            Self::NotPermitted => format!(
                "The operator has no rights in the namespace {}. The administrator must list it in the chart's \
                 rollouts.namespaces.",
                workload.namespace
            ),
        }
    }
}
