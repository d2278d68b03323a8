//! What lets a plan be applied, and what stops it.

use agentws_api::{Identity, Person, keys, rollout::RolloutPhase::*};
use kube::ResourceExt;
use serde_json::json;

use super::{Scene, person};
use crate::world::ISSUER;

fn approved() -> Scene {
    let mut scene = Scene::new_image("Deployment", json!({}));
    scene.expect(AwaitingApproval, &[]);
    scene.pass(3000);
    scene.decide(true, person("alice"));
    assert_eq!(scene.expect(Ready, &[]).approved_by.unwrap(), "alice");
    scene
}

#[test]
fn a_patch_needs_both_the_approval_and_the_request() {
    let mut scene = Scene::new_image("Deployment", json!({}));
    scene.ask_to_apply();
    scene.expect(AwaitingApproval, &[]);
    assert_eq!(scene.patches(), 0);

    let mut scene = approved();
    assert_eq!(scene.patches(), 0);
    scene.pass(3599);
    scene.ask_to_apply();
    scene.expect(Progressing, &[]);
    assert_eq!((scene.patches(), &scene.container()["image"]), (1, &json!("r.test/shop/web:2")));
}

#[test]
fn only_a_named_approvers_decision_on_this_plan_counts() {
    let approvers = json!({"approvers": {"subjects": ["bob"], "emails": ["Carol@example.com"], "groups": ["sre"]}});
    let with = |email: Option<&str>, group: &str| Person {
        identity: Identity::new(ISSUER, "someone"),
        email: email.map(String::from),
        groups: vec![group.into()],
    };
    for (by, agrees, phase) in [
        (person("bob"), true, Progressing),
        (with(Some("carol@example.com"), "dev"), true, Progressing),
        (with(None, "sre"), true, Progressing),
        (person("bob"), false, Declined),
        (person("alice"), true, Refused),
        (with(None, "dev"), true, Refused),
        (Person { identity: Identity::new("https://other.test", "bob"), email: None, groups: vec![] }, true, Refused),
    ] {
        let mut scene = Scene::new_image("Deployment", approvers.clone());
        scene.ask_to_apply();
        scene.expect(AwaitingApproval, &[]);
        scene.decide(agrees, by);
        scene.expect(phase, &[]);
        assert_eq!(scene.patches(), usize::from(phase == Progressing));
    }

    let mut scene = approved();
    let first = scene.next(json!({"change": {"image": "r.test/shop/web:2"}}));
    scene.expect(AwaitingApproval, &[]);
    let copied = first.annotations()[keys::DECISION_ANNOTATION].clone();
    scene.observed.rollout.annotations_mut().insert(keys::DECISION_ANNOTATION.into(), copied);
    scene.expect(Refused, &["not about this plan"]);
}

#[test]
fn a_plan_and_an_approval_each_expire() {
    let mut scene = Scene::new_image("Deployment", json!({"approvalTimeout": "5m"}));
    scene.expect(AwaitingApproval, &[]);
    scene.pass(300);
    scene.decide(true, person("alice"));
    scene.expect(Expired, &["plan", "5m"]);

    let mut scene = approved();
    scene.pass(3600);
    scene.ask_to_apply();
    scene.expect(Expired, &["approval"]);
    assert_eq!(scene.patches(), 0);
}

#[test]
fn an_approval_is_void_once_the_workload_or_the_target_changes() {
    let changes: [fn(&mut Scene); 6] = [
        |scene| scene.container()["command"] = json!(["other"]),
        |scene| scene.workload()["spec"]["replicas"] = 3.into(),
        |scene| scene.workload()["metadata"]["uid"] = "another".into(),
        |scene| scene.observed.workspace.as_mut().unwrap().spec.settings.deploy_targets[0].max_replicas = Some(1),
        |scene| scene.observed.workspace.as_mut().unwrap().spec.settings.deploy_targets.clear(),
        |scene| scene.observed.workspace.as_mut().unwrap().spec.suspended = true,
    ];
    for change in changes {
        let mut scene = approved();
        change(&mut scene);
        scene.ask_to_apply();
        scene.expect(Void, &["Make a new plan"]);
        assert_eq!(scene.patches(), 0);
    }
}

#[test]
fn an_autoscalers_count_neither_voids_a_plan_nor_is_overwritten() {
    let mut scene = Scene::new_image("Deployment", json!({"approval": "None"}));
    scene.observed.autoscaler = Some("web".into());
    scene.expect(Ready, &[]);
    scene.workload()["spec"]["replicas"] = 9.into();
    scene.ask_to_apply();
    scene.expect(Progressing, &[]);
    assert_eq!(scene.workload()["spec"]["replicas"], 9);
}

#[test]
fn rollouts_on_one_workload_take_turns() {
    for (first_ends, image, second_ends) in [(Succeeded, "web:2", Progressing), (RolledBack, "web:1", Void)] {
        let mut scene = Scene::started("Deployment", json!({}));
        scene.observed.predecessor = Some(scene.next(json!({"change": {"env": {"MODE": "b"}}})));
        scene.ask_to_apply();
        scene.expect(Queued, &["first"]);
        scene.container()["image"] = format!("r.test/shop/{image}").into();
        scene.expect(Queued, &[]);
        assert_eq!(scene.patches(), 1);

        scene.observed.predecessor.as_mut().unwrap().status.as_mut().unwrap().phase = Some(first_ends);
        scene.expect(second_ends, &[]);
    }
}

#[test]
fn an_operator_that_dies_after_the_patch_loses_nothing_and_repeats_nothing() {
    let mut scene = approved();
    scene.ask_to_apply();
    scene.reconcile();
    assert_eq!((scene.patches(), scene.observed.rollout.phase()), (1, Some(Ready)));
    scene.pass(7200);
    scene.expect(Progressing, &[]);
    scene.succeed();
    assert_eq!(scene.patches(), 1);
}
