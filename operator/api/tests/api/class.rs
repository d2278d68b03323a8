use agentws_api::{AgentWorkspaceClassSpec, Settings};
use serde_json::{from_value, json};

#[test]
fn self_service_needs_one_match() {
    let class: AgentWorkspaceClassSpec = from_value(json!({
        "selfService": {"subjects": ["alice"], "groups": ["dev"], "emailDomains": ["example.com"]},
    }))
    .unwrap();
    assert!(class.admits("alice", &[], None));
    assert!(class.admits("bob", &["ops".into(), "dev".into()], None));
    assert!(class.admits("bob", &[], Some("bob@Example.COM")));

    assert!(!class.admits("Alice", &["developers".into()], None));
    for email in ["bob@sub.example.com", "bob@notexample.com", "\"bob@example.com\"@example.org", "example.com"] {
        assert!(!class.admits("bob", &[], Some(email)), "{email}");
    }
}

#[test]
fn a_class_admits_nobody_unless_it_says_so() {
    let admits = |spec| from_value::<AgentWorkspaceClassSpec>(spec).unwrap().admits("alice", &[], None);
    assert!(!admits(json!({})));
    assert!(!admits(json!({"selfService": {}})));
    assert!(admits(json!({"selfService": {"everyone": true}})));
}

#[test]
fn settings_are_inherited_field_by_field() {
    let settings = |value| from_value::<Settings>(value).unwrap();
    let class = settings(json!({
        "mode": "Privileged",
        "image": "class",
        "storage": {"size": "5Gi", "storageClassName": "fast"},
        "resources": {"limits": {"cpu": 2, "memory": "1Gi"}},
        "env": [{"name": "A", "value": "class"}, {"name": "B", "value": "class"}],
        "egress": {"mode": "None", "cidrs": ["10.0.0.0/8"]},
    }));
    let own = settings(json!({
        "mode": "Restricted",
        "storage": {"size": "20Gi"},
        "resources": {"limits": {"memory": "8Gi"}},
        "env": [{"name": "A", "value": "own"}],
        "egress": {"cidrs": []},
    }));
    let expected = settings(json!({
        "mode": "Restricted",
        "image": "class",
        "storage": {"size": "20Gi", "storageClassName": "fast"},
        "resources": {"limits": {"cpu": "2", "memory": "8Gi"}},
        "env": [{"name": "B", "value": "class"}, {"name": "A", "value": "own"}],
        "egress": {"mode": "None", "cidrs": []},
    }));
    assert_eq!(own.inherit(class), expected);
}
