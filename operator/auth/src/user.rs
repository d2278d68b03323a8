//! Who someone is, and what they may do with the credential that they showed.

use std::sync::Arc;

use agentws_proto::tool::Scopes;
use serde::{Deserialize, Serialize};

/// What the identity provider says of someone. Tokens and records hold this and not rights, so that a change to the
/// install's rules reaches them at once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Person {
    pub issuer: String,
    pub subject: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Present only where the provider has verified it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub email: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<String>,
}

impl Person {
    /// The one person of a gateway that has no identity provider.
    pub(crate) fn local() -> Self {
        Self { issuer: "local".to_owned(), subject: "local".to_owned(), ..Self::default() }
    }

    pub fn is(&self, other: &Self) -> bool {
        self.subject == other.subject && crate::provider::same_issuer(&self.issuer, &other.issuer)
    }
}

/// What a request was authenticated by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Credential {
    /// A token that an MCP client holds, and so perhaps a model.
    Client,
    ApiKey,
    /// A browser session, or the token of `agentws login`.
    Personal,
}

/// Someone whose credentials were accepted.
#[derive(Clone, Debug)]
pub struct User {
    pub person: Person,
    pub scopes: Scopes,
    /// The classes that the install's rules give them, in order of preference.
    pub classes: Vec<String>,
    pub is_admin: bool,
    pub credential: Credential,
    /// The request came by a link that they made with that credential, and that anyone may hold.
    pub is_link: bool,
    /// The name of the MCP client or of the key.
    pub client: Option<String>,
    /// The id of the sign-in or of the key.
    pub credential_id: Option<String>,
}

impl std::ops::Deref for User {
    type Target = Person;

    fn deref(&self) -> &Person {
        &self.person
    }
}

impl User {
    pub(crate) fn new(person: Person, scopes: Scopes) -> Self {
        Self {
            person,
            scopes,
            classes: Vec::new(),
            is_admin: false,
            credential: Credential::Client,
            is_link: false,
            client: None,
            credential_id: None,
        }
    }

    pub(crate) fn local() -> Arc<Self> {
        Arc::new(Self::new(Person::local(), Scopes::all()))
    }
}

/// The scopes among some words. Others, such as `openid`, grant nothing.
pub(crate) fn scopes_in(words: &str) -> Scopes {
    words.split_whitespace().filter_map(|name| name.parse().ok()).collect()
}
