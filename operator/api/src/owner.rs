//! Who a workspace belongs to.

use agentws_proto::format::{Format, FormatError};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use sha2::{Digest, Sha256};

use crate::keys::PINNED_OWNER_ANNOTATION;

const NAME_SLUG_CHARS: usize = 20;
const NAME_HASH_BYTES: usize = 12;

/// A workspace's owner, as its spec gives it.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.subject) != has(self.email)", "message": "set exactly one of subject and email"},
    {"rule": "self == oldSelf", "message": "the owner cannot be changed; create another workspace instead"},
]))]
pub struct Owner {
    /// The identity provider, as in its tokens' `iss` claim. Defaults to the install's issuer.
    #[schemars(length(min = 1, max = 2048))]
    pub issuer: Option<String>,

    /// The owner's stable id at the identity provider: the token's `sub` claim, unless the install names another.
    #[schemars(length(min = 1, max = 1024))]
    pub subject: Option<String>,

    /// An invitation. The first person to call with this verified address becomes the owner for good.
    #[schemars(length(max = 320), extend("x-kubernetes-validations" = [
        {"rule": "self.matches('^[^@ ]+@[^@ ]+$')", "message": "must be an email address"},
    ]))]
    pub email: Option<String>,
}

impl Owner {
    pub(crate) fn resolve(&self, pin: Option<&str>, default_issuer: &str) -> Result<EffectiveOwner, OwnerError> {
        let issuer = plain_issuer(self.issuer.as_deref().unwrap_or(default_issuer));
        match (&self.subject, &self.email, pin) {
            (Some(subject), None, _) => Ok(EffectiveOwner::Identity(Identity::new(issuer, subject))),
            (None, Some(_), Some(pin)) => Ok(EffectiveOwner::Identity(Identity::from_json(pin)?)),
            (None, Some(email), None) => {
                Ok(EffectiveOwner::Invitation { issuer: issuer.into(), email: email.to_ascii_lowercase() })
            }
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
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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

/// As [`PINNED_OWNER_ANNOTATION`] holds it, to give an invitation to this person.
impl Format for Identity {
    const VERSION: u32 = 1;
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
}

/// Who a workspace belongs to now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EffectiveOwner {
    /// A subject owner, or the person that an invitation is pinned to.
    Identity(Identity),
    /// An invitation that nobody has accepted. The address is in lower case.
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
}

/// Why a workspace's owner cannot be told.
#[derive(Debug, thiserror::Error)]
pub enum OwnerError {
    #[error("spec.owner must have exactly one of subject and email")]
    Ambiguous,
    #[error("the annotation {PINNED_OWNER_ANNOTATION} cannot be read: {0}")]
    UnreadablePin(#[from] FormatError),
}
