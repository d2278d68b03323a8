//! What an approver should know about a plan, besides its diff.

use agentws_api::WorkloadKind;
use agentws_api::rollout::{Edit, Field};

use super::Observed;
use super::workload::{Workload, items, text};

/// Programs that put a workload back as their source has it: the name, its labels or annotations, its field managers.
const GITOPS: [(&str, &[&str], &[&str]); 2] = [
    ("Argo CD", &["argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance"], &["argocd-controller"]),
    (
        "Flux",
        &["kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"],
        &["kustomize-controller", "helm-controller"],
    ),
];

pub(super) fn about(edits: &[Edit], workload: &Workload, observed: &Observed) -> Vec<String> {
    let mut warnings = vec![];
    if edits.iter().any(|edit| edit.field != Field::Restart) {
        warnings.extend(other_manager(workload));
    }
    if let Some(scale) = edits.iter().find(|edit| edit.field == Field::Replicas) {
        warnings.extend(
            observed
                .autoscaler
                .as_ref()
                .map(|name| format!("The HorizontalPodAutoscaler {name} sets the replicas, and will undo this count.")),
        );
        if scale.to.as_deref() == Some("0") {
            warnings.push("With 0 replicas, nothing will be served.".into());
        }
    }
    let takes_many = |name: &str| {
        items(&workload.template()["spec"]["containers"])
            .any(|container| container["name"] == name && container.get("envFrom").is_some())
    };
    if edits.iter().any(|edit| {
        edit.field == Field::Env && edit.from.is_none() && edit.container.as_deref().is_some_and(takes_many)
    }) {
        warnings.push(
            "The container takes variables from a Secret or ConfigMap, and a new one overrides any of its name.".into(),
        );
    }
    if edits.iter().any(|edit| edit.field != Field::Replicas) {
        warnings.extend(on_replacing_pods(workload, observed));
    }
    warnings
}

fn other_manager(workload: &Workload) -> Option<String> {
    let metadata = &workload.object["metadata"];
    let is_marked = |key: &&str| metadata["labels"].get(key).or(metadata["annotations"].get(key)).is_some();
    let has_written = |manager: &&str| items(&metadata["managedFields"]).any(|entry| entry["manager"] == *manager);
    let gitops =
        GITOPS.iter().find(|(_, keys, managers)| keys.iter().any(is_marked) || managers.iter().any(has_written));
    if let Some((name, ..)) = gitops {
        return Some(format!("{name} manages this workload, and will undo the change unless it is also made in Git."));
    }
    if let Some(owner) = items(&metadata["ownerReferences"]).find(|owner| owner["controller"] == true) {
        let kind = text(&owner["kind"]);
        let name = text(&owner["name"]);
        return Some(format!("The {kind} {name} controls this workload, and may undo the change."));
    }
    let release = metadata["annotations"]["meta.helm.sh/release-name"].as_str()?;
    Some(format!("The next upgrade of the Helm release {release} will undo the change, or conflict with it."))
}

fn on_replacing_pods(workload: &Workload, observed: &Observed) -> Vec<String> {
    let mut warnings = vec![];
    let strategy = &workload.spec()["strategy"];
    let surge = &strategy["rollingUpdate"]["maxSurge"];
    if strategy["type"] == "Recreate" {
        warnings.push("The strategy is Recreate: nothing is served until the new pods are ready.".into());
    } else if workload.kind == WorkloadKind::Deployment && *surge != 0 && *surge != "0%" {
        warnings.extend(observed.single_node_claims.iter().map(|claim| {
            format!(
                "Only one node at a time can mount the claim {claim}, and a new pod starts before the old one stops. \
                 The rollout may stall until it times out; the strategy Recreate avoids that."
            )
        }));
    }
    if let Some(partition) = workload.spec()["updateStrategy"]["rollingUpdate"]["partition"].as_i64().filter(|n| *n > 0)
    {
        warnings.push(format!("The StatefulSet has a partition: its first {partition} pods stay as they are."));
    }
    if items(&workload.template()["spec"]["containers"]).all(|container| container.get("readinessProbe").is_none()) {
        warnings.push("No container has a readiness probe, so working pods may be replaced by broken ones.".into());
    }
    warnings
}
