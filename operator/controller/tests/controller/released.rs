//! Today's plans for the objects of a released cluster, as an upgrade finds them. See `tests/fixtures/released`.

use agentws_api::{AgentWorkspace, keys, rollout::RolloutPhase};
use agentws_controller::{
    Config,
    authority::{Authorities, Holder},
    rollout,
    workspace::{Action, Observed, Plan, plan},
};
use k8s_openapi::{
    api::core::v1::Secret,
    jiff::{SignedDuration, Timestamp},
};
use kube::ResourceExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::world::{self, name_of, parse};

const OBJECTS: &str = include_str!("../../../../tests/fixtures/released/0.1.0/cluster/objects.json");
const ISSUER: &str = "https://issuer.agentws-dev.svc.cluster.local";
const ALICE: &str = "released-alice";
const BOB: &str = "released-bob";

fn objects(kind: &str) -> impl Iterator<Item = Value> {
    let list: Value = serde_json::from_str(OBJECTS).unwrap();
    parse::<Vec<Value>>(list["items"].clone()).into_iter().filter(move |object| object["kind"] == kind)
}

fn named(kind: &str, prefix: &str) -> Value {
    objects(kind).find(|object| object["metadata"]["name"].as_str().unwrap().starts_with(prefix)).unwrap()
}

fn of_workspace<T: DeserializeOwned>(kind: &str, workspace: &str) -> Vec<T> {
    objects(kind).filter(|object| object["metadata"]["labels"][keys::WORKSPACE_LABEL] == workspace).map(parse).collect()
}

/// Soon after the recording, before the approval or the replaced claim has expired.
fn upgrade_time() -> Timestamp {
    let last_made = named("AgentRollout", "")["metadata"]["creationTimestamp"].take();
    parse::<Timestamp>(last_made) + SignedDuration::from_mins(10)
}

fn config() -> Config {
    let mut config = world::config();
    config.issuer = ISSUER.into();
    config.rollouts.namespaces = vec!["default".into()];
    config
}

/// A workspace whose pod has gone, so that the plan has to choose a volume for the next.
fn observe(prefix: &str) -> Observed {
    let workspace: AgentWorkspace = parse(named("AgentWorkspace", prefix));
    let name = workspace.name_any();
    let mut observed = Observed::alone(workspace, upgrade_time(), "trust".into());
    let class = objects("AgentWorkspaceClass").find(|class| class["metadata"]["name"] == "released");
    observed.class = class.map(|mut class| parse(class["spec"].take()));
    observed.claims = of_workspace("PersistentVolumeClaim", &name);
    observed.snapshots = of_workspace("VolumeSnapshot", &name);
    observed
}

/// The claim of the pod that a plan starts. The plan must not touch a claim or a snapshot, or repeat a request.
#[track_caller]
fn started_on(plan: &Plan) -> String {
    let others = plan.actions.iter().map(name_of).filter(|name| name != "ApplyPolicy");
    assert_eq!(others.collect::<Vec<_>>(), ["CreatePod"], "{:?}", plan.status);
    let Some(Action::CreatePod(pod)) = plan.actions.last() else { panic!("{:?}", plan.actions) };
    let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    volumes.find_map(|volume| volume.persistent_volume_claim.clone()).unwrap().claim_name
}

#[test]
fn an_invited_owner_stays_pinned_and_keeps_the_claim() {
    let observed = observe(ALICE);
    assert_eq!(observed.workspace.owner_identity(ISSUER).unwrap().subject, ALICE);
    assert_eq!(started_on(&plan(&observed, &config(), "id")), "released-alice-home-1");
}

#[test]
fn a_finished_restore_is_not_repeated_and_its_replaced_claim_is_kept() {
    let mut observed = observe(BOB);
    let released = observed.workspace.status.take().unwrap();
    // With no status, only the records on the claims say what has happened.
    observed.workspace.annotations_mut().remove(keys::CREATE_SNAPSHOT_ANNOTATION);
    let planned = plan(&observed, &config(), "id");
    assert_eq!(started_on(&planned), "released-bob-home-2");
    assert_eq!(json!(planned.status.replaced_claims), json!(released.replaced_claims));
    assert_eq!(json!(planned.status.answers.restore), json!(released.answers.restore));
}

#[test]
fn a_fork_keeps_its_own_claim() {
    let mut observed = observe("fork-released");
    observed.parent = Some(parse(named("AgentWorkspace", BOB)));
    assert_eq!(started_on(&plan(&observed, &config(), "id")), format!("{}-home-1", observed.workspace.name_any()));
}

#[test]
fn a_snapshot_is_restored_for_its_owner_and_nobody_else() {
    let snapshot = named("VolumeSnapshot", ALICE);
    let is_copied_for = |workspace: &str| {
        let mut observed = observe(workspace);
        observed.snapshots = vec![parse(snapshot.clone())];
        observed.workspace.spec.restore = Some(parse(json!({"id": "today", "snapshot": snapshot["metadata"]["name"]})));
        plan(&observed, &config(), "id").actions.iter().any(|action| matches!(action, Action::CreateTrialClaim(_)))
    };
    assert!(is_copied_for(ALICE));
    assert!(!is_copied_for(BOB));
}

#[test]
fn an_approval_lets_its_rollout_be_applied() {
    let mut approved = named("AgentRollout", "");
    // As it was before the released operator read the decision, so that today's has to.
    approved["status"]["approvedBy"].take();
    approved["status"]["phase"] = "AwaitingApproval".into();
    let mut observed = rollout::Observed::alone(parse(approved), upgrade_time());
    observed.workspace = Some(parse(named("AgentWorkspace", BOB)));
    observed.workload = Ok(rollout::Workload { kind: parse("Deployment".into()), object: named("Deployment", "") });

    let status = rollout::plan(&observed, &config()).status;
    assert_eq!(status.phase, Some(RolloutPhase::Ready), "{status:?}");
    assert_eq!(status.approved_by.as_deref(), Some("released-bob@example.test"));

    observed.rollout.status = Some(status);
    observed.rollout.annotations_mut().insert(keys::APPLY_ANNOTATION.into(), "true".into());
    let planned = rollout::plan(&observed, &config());
    let Some(rollout::Action::Patch(patch)) = planned.action else { panic!("{planned:?}") };
    assert_eq!(patch["spec"]["template"]["spec"]["containers"][0]["env"], json!([{"name": "VERSION", "value": "2"}]));
}

#[test]
fn the_certificate_authority_goes_on_signing() {
    let secret: Secret = parse(named("Secret", "agentws-authority"));
    let stored = &secret.data.unwrap()["authorities.json"].0;
    let lifetimes = config().certificates;
    let authorities = Authorities::from_json(stored).unwrap();
    let authorities = authorities.advance(upgrade_time(), lifetimes.authority_lifetime).unwrap();
    let issued = authorities.issue(Holder::Gateway, Default::default(), upgrade_time(), lifetimes.lifetime).unwrap();

    let trusted = String::from_utf8(issued.data.unwrap()["ca.crt"].0.clone()).unwrap();
    assert_eq!(trusted, serde_json::from_slice::<Value>(stored).unwrap()["authorities"][0]["certificate"]);
}
