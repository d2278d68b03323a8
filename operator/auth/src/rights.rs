//! The install's rules: who is admitted, and what they get.

use agentws_audit::{Person, User, scopes_in};
use agentws_proto::tool::{Scope, Scopes};
use serde::{Deserialize, Deserializer};

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Rights {
    admit: People,
    /// For everyone who is admitted.
    #[serde(deserialize_with = "scope_list")]
    scopes: Scopes,
    grants: Vec<Grant>,
}

/// One match is enough.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct People {
    everyone: bool,
    groups: Vec<String>,
    roles: Vec<String>,
    email_domains: Vec<String>,
    emails: Vec<String>,
    subjects: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Grant {
    to: People,
    #[serde(default, deserialize_with = "scope_list")]
    scopes: Scopes,
    #[serde(default)]
    classes: Vec<String>,
    #[serde(default)]
    admin: bool,
}

fn scope_list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Scopes, D::Error> {
    let names = Vec::<String>::deserialize(deserializer)?;
    names.iter().map(|name| name.parse::<Scope>().map_err(serde::de::Error::custom)).collect()
}

impl Default for Rights {
    fn default() -> Self {
        let scopes = Scope::ALL.iter().copied().filter(|scope| *scope != Scope::DeployRun).collect();
        Self { admit: People::default(), scopes, grants: Vec::new() }
    }
}

impl People {
    fn includes(&self, person: &Person) -> bool {
        let has = |listed: &[String], text: Option<&str>| {
            text.is_some_and(|text| listed.iter().any(|other| other.trim_start_matches('@').eq_ignore_ascii_case(text)))
        };
        let email = person.email.as_deref();
        self.everyone
            || self.subjects.contains(&person.subject)
            || self.groups.iter().any(|group| person.groups.contains(group))
            || self.roles.iter().any(|role| person.roles.contains(role))
            || has(&self.emails, email)
            || has(&self.email_domains, email.and_then(|email| Some(email.rsplit_once('@')?.1)))
    }
}

impl Rights {
    /// For a gateway whose only user is its owner.
    pub fn everything() -> Self {
        let everyone = People { everyone: true, ..People::default() };
        let grants = vec![Grant { to: everyone.clone(), admin: true, ..Grant::default() }];
        Self { admit: everyone, scopes: Scopes::all(), grants }
    }

    pub fn grant_to_group(&mut self, group: String, scopes: Scopes) {
        self.grants.push(Grant { to: People { groups: vec![group], ..People::default() }, scopes, ..Grant::default() });
    }

    pub fn admits_nobody(&self) -> bool {
        self.admit == People::default()
    }

    /// Nothing for someone who is not admitted. A role with a scope's name gives that scope.
    pub(crate) fn admit(&self, person: Person) -> Option<User> {
        let scopes = person.roles.iter().map(|role| scopes_in(role)).fold(self.scopes, Scopes::union);
        self.admit.includes(&person).then(|| self.with_grants(User::new(person, scopes)))
    }

    pub(crate) fn with_grants(&self, mut user: User) -> User {
        for grant in self.grants.iter().filter(|grant| grant.to.includes(&user.person)) {
            user.scopes = user.scopes.union(grant.scopes);
            user.classes.extend_from_slice(&grant.classes);
            user.is_admin |= grant.admin;
        }
        user
    }

    /// Drops the groups and roles that decide nothing. Hundreds of them would not fit in a header or a cookie.
    pub(crate) fn trim(&self, person: &mut Person, is_named_elsewhere: impl Fn(&str) -> bool) {
        let rules = || self.grants.iter().map(|grant| &grant.to).chain([&self.admit]);
        person.groups.retain(|group| rules().any(|rule| rule.groups.contains(group)) || is_named_elsewhere(group));
        person.roles.retain(|role| rules().any(|rule| rule.roles.contains(role)) || !scopes_in(role).is_empty());
    }
}
