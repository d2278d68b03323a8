//! From what is asked for to the fields that change, within the target's bounds. Errors are worded for a model.

use agentws_api::rollout::{AgentRollout, Change, Edit, Field, RolloutPhase};
use agentws_api::{DeployTarget, WorkloadKind};
use jiff::Timestamp;
use kube::ResourceExt;

use super::workload::{self, Workload, items, text};

const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

pub(super) fn of_change(
    change: &Change,
    target: &DeployTarget,
    workload: &Workload,
    asked_at: Timestamp,
) -> Result<Vec<Edit>, String> {
    let mut edits = vec![];
    let mut add = |field, container: Option<&str>, name: Option<&str>, to: String| {
        let container = container.map(String::from);
        let mut edit = Edit { field, container, name: name.map(String::from), from: None, to: Some(to) };
        edit.from = workload.value_of(&edit);
        edits.extend((edit.from != edit.to).then_some(edit));
    };

    let mut images = change.images.clone();
    if let Some(image) = &change.image {
        let container = container(change.container.as_deref(), workload)?;
        if images.insert(container.clone(), image.clone()).is_some_and(|other| other != *image) {
            return Err(format!("`image` and `images` name different images for {container}. Give one."));
        }
    }
    for (name, image) in images {
        check_image(&image, target)?;
        add(Field::Image, Some(&container(Some(&name), workload)?), None, image);
    }
    for (name, value) in &change.env {
        let container = container(change.container.as_deref(), workload)?;
        check_variable(name, value, &container, workload)?;
        add(Field::Env, Some(&container), Some(name), value.clone());
    }
    if let Some(replicas) = change.replicas {
        if workload.kind == WorkloadKind::DaemonSet {
            return Err("A DaemonSet has one pod on each node, and no replica count.".into());
        }
        if replicas > target.max_replicas() {
            return Err(format!("This target allows at most {} replicas.", target.max_replicas()));
        }
        add(Field::Replicas, None, None, replicas.to_string());
    }
    if change.restart {
        add(Field::Restart, None, None, asked_at.to_string());
    }
    if edits.is_empty() {
        return Err("There is nothing to change. Give an image, a variable or a replica count that differs from the \
                    present one, or `restart: true`."
            .into());
    }
    Ok(edits)
}

/// The values come from the operator's own record, so the bounds on new ones do not apply.
pub(super) fn of_rollback(undone: &AgentRollout, workload: &Workload) -> Result<Vec<Edit>, String> {
    let name = undone.name_any();
    let plan = match (undone.phase(), undone.plan()) {
        (Some(RolloutPhase::Succeeded | RolloutPhase::Superseded | RolloutPhase::Failed), Some(plan))
            if undone.has_started() =>
        {
            plan
        }
        (Some(RolloutPhase::RolledBack), _) => return Err(format!("{name} failed, and was undone at the time.")),
        (Some(RolloutPhase::Queued | RolloutPhase::Progressing | RolloutPhase::RollingBack), _) => {
            return Err(format!("{name} is not over. Follow it with deployment_status; if it fails, it is undone."));
        }
        _ => return Err(format!("{name} was never applied, so there is nothing to undo.")),
    };
    if plan.workload_uid != workload.uid() {
        return Err(format!("The workload is no longer the one that {name} changed."));
    }
    let reversed = plan.edits.iter().filter(|edit| edit.field != Field::Restart).map(Edit::reversed);
    let edits: Vec<_> = reversed.filter(|edit| !workload.has(edit)).collect();
    if let Some(edit) = edits.iter().find(|edit| workload.value_of(edit) != edit.from) {
        return Err(format!(
            "{edit} has been changed again since {name}. Roll the later rollout back first, or plan the values that \
             you want with deployment_preflight."
        ));
    }
    if edits.is_empty() {
        return Err(format!("The workload already has the values from before {name}."));
    }
    Ok(edits)
}

fn container(named: Option<&str>, workload: &Workload) -> Result<String, String> {
    let template = workload.template();
    let main: Vec<_> = items(&template["spec"]["containers"]).map(|container| text(&container["name"])).collect();
    let only = main.first().copied().filter(|_| main.len() == 1);
    let chosen = named.or(only).or(template["metadata"]["annotations"][DEFAULT_CONTAINER].as_str());
    let all: Vec<_> = workload::images(template).into_keys().collect();
    match chosen {
        Some(name) if all.iter().any(|known| known == name) => Ok(name.to_owned()),
        Some(name) => Err(format!("The workload has no container {name:?}. It has: {}.", all.join(", "))),
        None => Err(format!("Say which `container` is meant: {}.", all.join(", "))),
    }
}

fn check_image(image: &str, target: &DeployTarget) -> Result<(), String> {
    // The API server takes any text for an image. Parts such as `..` could lead out of a prefix.
    let is_part = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.chars().all(|character| character.is_ascii_alphanumeric() || "._-:@".contains(character))
    };
    if !image.split('/').all(is_part) {
        return Err(format!("{image:?} is not an image's name. Write it like registry.example.com/shop/web:1.2."));
    }
    match target.image_prefixes.as_deref() {
        _ if target.allows_image(image) => Ok(()),
        None | Some([]) => Err("This target allows no change of image.".into()),
        Some(prefixes) => Err(format!("This target allows only images under {}, not {image}.", prefixes.join(" or "))),
    }
}

fn check_variable(name: &str, value: &str, container: &str, workload: &Workload) -> Result<(), String> {
    if name.is_empty() || !name.chars().all(|character| character.is_ascii_alphanumeric() || "._-".contains(character))
    {
        return Err(format!("{name:?} is not a variable's name. Use letters, digits and underscores."));
    }
    if workload::variable(workload.template(), container, name).is_some_and(|entry| entry.get("valueFrom").is_some()) {
        return Err(format!("{name} comes from a Secret, a ConfigMap or the pod. Only plain values can be changed."));
    }
    if value.contains("$(") {
        return Err(format!(
            "The value of {name} has `$(`, which Kubernetes would fill from other variables, secret ones included. \
             Only plain values can be set."
        ));
    }
    Ok(())
}
