//! Plans for taking, keeping and deleting snapshots.

use agentws_api::{keys, snapshot::VolumeSnapshot};
use serde_json::{Value, json};

use crate::{
    simulation::Simulation,
    world::{assert_mentions, parse},
};

fn refusal(simulation: &mut Simulation) -> String {
    simulation.request("alice", keys::CREATE_SNAPSHOT_ANNOTATION, "refused");
    simulation.settle();
    simulation.status("alice")["answers"]["createSnapshot"].to_string()
}

/// As `kubectl` would.
pub fn take_by_hand(simulation: &mut Simulation, name: &str, claim: &str, labels: Value) {
    let spec = json!({"source": {"persistentVolumeClaimName": claim}});
    let snapshot: VolumeSnapshot = parse(json!({"metadata": {"name": name, "labels": labels}, "spec": spec}));
    simulation.store.create(snapshot, simulation.now);
    simulation.settle();
}

#[test]
fn what_cannot_be_taken_is_refused_with_its_cause() {
    let mut simulation = Simulation::with_alice(json!({"quotas": {"snapshots": 1}}));
    simulation.has_snapshot_class = false;
    assert_mentions(&refusal(&mut simulation), &["NoSnapshotClass", "disks"]);
    (simulation.has_snapshot_class, simulation.refusing) = (true, vec!["TakeSnapshot"]);
    assert_mentions(&refusal(&mut simulation), &["SnapshotFailed", "The quota is used up"]);
    simulation.refusing.clear();
    simulation.snapshot("alice");
    assert_mentions(&refusal(&mut simulation), &["QuotaExceeded", "may have 1"]);

    let mut simulation = Simulation::with_alice(json!({"snapshots": {"volumeSnapshotClassName": "typo"}}));
    assert_mentions(&refusal(&mut simulation), &["NoSnapshotClass", "typo"]);
}

#[test]
fn a_request_makes_one_snapshot_though_the_operator_dies_before_it_answers() {
    let mut simulation = Simulation::with_alice(json!({}));
    simulation.request("alice", keys::CREATE_SNAPSHOT_ANNOTATION, "once");
    simulation.reconcile("alice", None, 1);
    assert!(simulation.status("alice")["answers"].is_null());
    simulation.settle();
    assert_eq!(
        json!(simulation.store.snapshots.keys().collect::<Vec<_>>()),
        json!([simulation.status("alice")["answers"]["createSnapshot"]["snapshot"]])
    );
}

#[test]
fn a_schedule_keeps_its_number_and_rests_after_one_last_snapshot_of_a_sleeper() {
    let schedules = json!([{"name": "hourly", "every": "1h", "keep": 3}]);
    let mut simulation = Simulation::with_alice(json!({"snapshots": {"schedules": schedules}}));
    let by_hand = simulation.snapshot("alice");
    simulation.agent("alice").unwrap().busy = true;
    simulation.wait("8h");
    assert_eq!(simulation.log.iter().filter(|action| *action == "TakeSnapshot").count(), 9);
    assert!(simulation.store.snapshots.len() == 4 && simulation.store.snapshots.contains_key(&by_hand));

    simulation.agent("alice").unwrap().busy = false;
    simulation.write("alice");
    simulation.wait("40m");
    simulation.log.clear();
    simulation.wait("80h");
    assert_eq!(simulation.log, ["TakeSnapshot", "DeleteSnapshot"]);
}

#[test]
fn a_time_to_keep_reaches_only_later_snapshots() {
    let mut simulation = Simulation::with_alice(json!({}));
    let earlier = simulation.snapshot("alice");
    simulation.config.default_class = parse(json!({"snapshots": {"keepFor": "7d"}}));
    simulation.snapshot("alice");
    simulation.wait("167h");
    assert_eq!(simulation.store.snapshots.len(), 2);
    simulation.wait("2h");
    assert_eq!(simulation.store.snapshots.keys().collect::<Vec<_>>(), [&earlier]);
}

#[test]
fn a_snapshot_that_is_never_taken_is_removed_after_a_deadline() {
    let mut simulation = Simulation::with_alice(json!({}));
    let name = simulation.snapshot("alice");
    simulation
        .store
        .merge::<VolumeSnapshot>(&name, json!({"status": {"readyToUse": null, "error": {"message": "no"}}}));
    let good = simulation.snapshot("alice");
    simulation.wait("9m");
    assert_eq!(simulation.store.snapshots.len(), 2);
    simulation.wait("2m");
    assert_eq!(simulation.store.snapshots.keys().collect::<Vec<_>>(), [&good]);
}

#[test]
fn a_label_does_not_make_a_snapshot_someone_elses() {
    let mut simulation = Simulation::with_alice(json!({}));
    simulation.start("bob", json!({}));
    take_by_hand(&mut simulation, "hers", "alice-home-1", json!({keys::WORKSPACE_LABEL: "alice"}));
    take_by_hand(&mut simulation, "mislabelled", "alice-home-1", json!({keys::WORKSPACE_LABEL: "bob"}));
    assert_eq!(simulation.store.snapshots["hers"].record().unwrap().owner.subject, "alice");
    assert!(simulation.store.snapshots["mislabelled"].record().is_none());
    for name in ["hers", "mislabelled"] {
        simulation.request("bob", keys::DELETE_SNAPSHOT_ANNOTATION, name);
        simulation.settle();
    }
    assert_eq!(simulation.store.snapshots.len(), 2);
}
