use agentws_proto::format::Format;
use std::collections::BTreeSet;

use agentws_api::{AgentWorkspace, AgentWorkspaceSpec, EffectiveOwner, Identity, Owner, keys};
use kube::ResourceExt;
use serde_json::json;

const ISSUER: &str = "https://id.example.com";

fn workspace(owner: Owner, pin: Option<&str>) -> AgentWorkspace {
    let mut workspace = AgentWorkspace::new("test", AgentWorkspaceSpec::new(owner));
    workspace.annotations_mut().extend(pin.map(|pin| (keys::PINNED_OWNER_ANNOTATION.into(), pin.into())));
    workspace
}

/// People find their volumes by these names, so a change here loses their files.
#[test]
fn the_naming_scheme_is_frozen() {
    let name = |subject| Identity::new(ISSUER, subject).workspace_name();
    assert_eq!(name("alice"), "ws-alice-b780945376f4151076ea402b");
    assert_eq!(name("auth0|Alice.Example@example.com"), "ws-auth0-alice-example-e91047d522a08aa9b3f036f2");
    assert_eq!(name("日本"), "ws-038a4360d38be07201ce7ba7");
}

#[test]
fn awkward_identities_get_distinct_valid_names() {
    let long = "x".repeat(200);
    let longer = "x".repeat(201);
    let identities = [
        ("i", &*long),
        ("i", &longer),
        ("i", "_x"),
        ("i", "A.b"),
        ("i", "a-b"),
        ("a-b", "c"),
        ("a", "b-c"),
        ("ab", "c"),
        ("a", "bc"),
    ];
    let names: BTreeSet<_> = identities.iter().map(|&(i, s)| Identity::new(i, s).workspace_name()).collect();
    assert_eq!(names.len(), identities.len());
    for name in names {
        assert!(name.len() <= 48 && !name.contains("--"), "{name}");
        assert!(name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-')), "{name}");
    }
}

#[test]
fn a_first_call_sets_only_the_owner_and_class() {
    let workspace = AgentWorkspace::for_first_call(&Identity::new(ISSUER, "alice"), "default");
    assert_eq!(json!(workspace.spec), json!({"owner": {"issuer": ISSUER, "subject": "alice"}, "className": "default"}));
}

#[test]
fn a_subject_owner_defaults_to_the_installs_issuer_and_ignores_a_pin() {
    let pin = Identity::new(ISSUER, "bob").to_json();
    let owner = workspace(by_subject("alice"), Some(&pin)).effective_owner(ISSUER).unwrap();
    assert_eq!(owner, EffectiveOwner::Identity(Identity::new(ISSUER, "alice")));

    let elsewhere = Identity::new("https://other.example.com", "alice");
    let owner = workspace(elsewhere.clone().into(), None).effective_owner(ISSUER).unwrap();
    assert_eq!(owner.identity(), Some(&elsewhere));
}

/// As the gateway looks one up for a caller.
fn invitation_to(issuer: &str, email: &str) -> EffectiveOwner {
    EffectiveOwner::Invitation { issuer: Identity::new(issuer, "").issuer, email: email.to_owned() }
}

#[test]
fn an_invitation_is_open_until_it_is_pinned() {
    let open = workspace(by_email("Alice@example.com"), None).effective_owner(ISSUER).unwrap();
    assert_eq!(open, invitation_to(ISSUER, "alice@example.com"));
    assert_ne!(open, invitation_to(ISSUER, "bob@example.com"));
    assert_ne!(open, invitation_to("https://other.example.com", "alice@example.com"));

    let alice = Identity::new(ISSUER, "alice");
    assert_eq!(alice.to_json(), r#"{"version":1,"issuer":"https://id.example.com","subject":"alice"}"#);
    let pinned = workspace(by_email("alice@example.com"), Some(&alice.to_json())).effective_owner(ISSUER).unwrap();
    assert_eq!(pinned.identity(), Some(&alice));
    assert_ne!(pinned, invitation_to(ISSUER, "alice@example.com"));
}

#[test]
fn an_unreadable_pin_does_not_reopen_the_invitation() {
    for (pin, cause) in
        [("", "cannot be read"), (r#"{"version":1}"#, "cannot be read"), (r#"{"version":2}"#, "version 2")]
    {
        let error = workspace(by_email("alice@example.com"), Some(pin)).effective_owner(ISSUER).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_trailing_slash_on_the_issuer_makes_no_difference() {
    let slashed = format!("{ISSUER}/");
    let alice = Identity::new(ISSUER, "alice");
    assert_eq!(Identity::new(&slashed, "alice"), alice);
    assert_eq!(serde_json::from_value::<Identity>(json!({"issuer": slashed, "subject": "alice"})).unwrap(), alice);

    let invitation = workspace(by_email("alice@example.com"), None);
    assert_eq!(invitation.effective_owner(&slashed).unwrap(), invitation_to(ISSUER, "alice@example.com"));
    assert_eq!(invitation.effective_owner(ISSUER).unwrap(), invitation_to(&slashed, "alice@example.com"));
}

fn by_subject(subject: &str) -> Owner {
    Owner { subject: Some(subject.into()), ..Owner::default() }
}

fn by_email(email: &str) -> Owner {
    Owner { email: Some(email.into()), ..Owner::default() }
}
