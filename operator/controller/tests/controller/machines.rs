//! Attached machines, for which the operator makes nothing.

use agentws_api::MACHINE_CLASS;
use serde_json::json;

use crate::world::{World, assert_mentions};

#[test]
fn a_machine_gets_a_status_and_nothing_else() {
    let mut world = World::new(json!({"className": MACHINE_CLASS, "machine": {}, "mode": "Privileged"}));
    assert!(world.step().is_empty());
    assert_eq!(world.status()["conditions"][0]["reason"], "Machine");
    let settled = world.status();
    assert_eq!((&settled["conditions"][0]["status"], &settled["owner"]), (&json!("Unknown"), &json!("alice")));

    world.wait(86_400);
    assert!(world.step().is_empty());
    assert_eq!(world.status(), settled);

    world.edit(json!({"className": MACHINE_CLASS, "machine": {}, "suspended": true}));
    assert!(world.step().is_empty());
    assert_eq!(world.status()["phase"], "Suspended");
}

#[test]
fn an_operator_that_cannot_see_the_machine_field_makes_nothing_either() {
    let mut world = World::new(json!({"className": MACHINE_CLASS}));
    assert!(world.step().is_empty());
    assert_mentions(&world.ready(), &["UnknownClass"]);
}
