//! Who a workspace belongs to.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use sha2::{Digest, Sha256};

use crate::keys::PINNED_OWNER_ANNOTATION;

const PIN_VERSION: u32 = 1;
const NAME_SLUG_CHARS: usize = 20;
const NAME_HASH_BYTES: usize = 12;

/// A workspace's owner, as its spec gives it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.subject) != has(self.email)", "message": "set exactly one of subject and email"},
    {"rule": "self == oldSelf", "message": "the owner cannot be changed; create another workspace instead"},
]))]
#[non_exhaustive]
pub struct Owner {
    /// The identity provider, as in its tokens' `iss` claim. Defaults to the install's issuer.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 2048))]
    pub issuer: Option<String>,

    /// The owner's stable id at the identity provider: the token's `sub` claim, unless the install names another.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub subject: Option<String>,

    /// An invitation. The first person to call with this verified address becomes the owner for good.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 320), extend("x-kubernetes-validations" = [
        {"rule": "self.matches('^[^@ ]+@[^@ ]+$')", "message": "must be an email address"},
    ]))]
    pub email: Option<String>,
}

impl Owner {
    /// This subject of the install's issuer.
    pub fn subject(subject: impl Into<String>) -> Self {
        Self { issuer: None, subject: Some(subject.into()), email: None }
    }

    /// An invitation to whoever first proves this address at the install's issuer.
    pub fn email(email: impl Into<String>) -> Self {
        Self { issuer: None, subject: None, email: Some(email.into()) }
    }

    pub(crate) fn resolve(&self, pin: Option<&str>, default_issuer: &str) -> Result<EffectiveOwner, OwnerError> {
        let issuer = plain_issuer(self.issuer.as_deref().unwrap_or(default_issuer));
        match (&self.subject, &self.email, pin) {
            (Some(subject), None, _) => Ok(EffectiveOwner::Identity(Identity::new(issuer, subject))),
            (None, Some(_), Some(pin)) => Identity::from_pin(pin).map(EffectiveOwner::Identity),
            (None, Some(email), None) => Ok(EffectiveOwner::Invitation { issuer: issuer.into(), email: email.clone() }),
            _ => Err(OwnerError::Ambiguous),
        }
    }
}

impl From<Identity> for Owner {
    fn from(identity: Identity) -> Self {
        Self { issuer: Some(identity.issuer), subject: Some(identity.subject), email: None }
    }
}

/// A person: an identity provider, and their stable id there. Both are compared exactly.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Identity {
    /// Without a trailing slash, which providers and administrators write or omit at will.
    #[serde(deserialize_with = "deserialize_issuer")]
    pub issuer: String,
    pub subject: String,
}

fn plain_issuer(issuer: &str) -> &str {
    issuer.trim_end_matches('/')
}

fn deserialize_issuer<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    String::deserialize(deserializer).map(|issuer| plain_issuer(&issuer).to_owned())
}

#[derive(Deserialize)]
struct PinVersion {
    version: u32,
}

impl Identity {
    pub fn new(issuer: impl Into<String>, subject: impl Into<String>) -> Self {
        Self { issuer: plain_issuer(&issuer.into()).to_owned(), subject: subject.into() }
    }

    /// The name of the workspace that this person gets on their first call: `ws-<slug>-<hash>`.
    ///
    /// Racing gateways agree on it, and a re-created workspace finds its volume by it, so the scheme can never change.
    /// A name proves nothing: compare the owner on every use.
    pub fn workspace_name(&self) -> String {
        let mut hash = Sha256::new();
        for part in [&self.issuer, &self.subject] {
            hash.update((part.len() as u64).to_be_bytes());
            hash.update(part);
        }
        let hash = hex::encode(&hash.finalize()[..NAME_HASH_BYTES]);

        let words = self.subject.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut slug = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
        slug.truncate(NAME_SLUG_CHARS);
        match slug.trim_end_matches('-') {
            "" => format!("ws-{hash}"),
            slug => format!("ws-{slug}-{hash}"),
        }
    }

    /// The value of [`PINNED_OWNER_ANNOTATION`] that gives an invitation to this person.
    pub fn to_pin(&self) -> String {
        serde_json::json!({"version": PIN_VERSION, "issuer": self.issuer, "subject": self.subject}).to_string()
    }

    fn from_pin(pin: &str) -> Result<Self, OwnerError> {
        match serde_json::from_str(pin).map_err(OwnerError::UnreadablePin)? {
            PinVersion { version: PIN_VERSION } => serde_json::from_str(pin).map_err(OwnerError::UnreadablePin),
            PinVersion { version } => Err(OwnerError::UnknownPinVersion(version)),
        }
    }
}

/// Who a workspace belongs to now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EffectiveOwner {
    /// A subject owner, or the person that an invitation is pinned to.
    Identity(Identity),
    /// An invitation that nobody has accepted.
    Invitation { issuer: String, email: String },
}

impl EffectiveOwner {
    /// The owner, unless this is an open invitation.
    pub fn identity(&self) -> Option<&Identity> {
        match self {
            Self::Identity(identity) => Some(identity),
            Self::Invitation { .. } => None,
        }
    }

    /// Whether this is an open invitation to a person who has proved `verified_email` at `issuer`.
    pub fn invites(&self, issuer: &str, verified_email: &str) -> bool {
        matches!(self, Self::Invitation { issuer: own, email } if own == plain_issuer(issuer)
            && email.eq_ignore_ascii_case(verified_email))
    }
}

/// Why a workspace's owner cannot be told.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OwnerError {
    #[error("spec.owner must have exactly one of subject and email")]
    Ambiguous,
    #[error("the annotation {PINNED_OWNER_ANNOTATION} cannot be read: {0}")]
    UnreadablePin(serde_json::Error),
    #[error("the annotation {PINNED_OWNER_ANNOTATION} has version {0}, which this release of agentws does not know")]
    UnknownPinVersion(u32),
}
