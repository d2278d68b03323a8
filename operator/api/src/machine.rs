//! A workspace that is someone's own machine, and not a pod.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Identity;

/// The `className` of every machine. No class can have it, so nothing makes a pod or a volume for one.
pub const MACHINE_CLASS: &str = "_machine";
const OWNER_DIGEST_BYTES: usize = 5;

/// An attached machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Machine {
    /// The class whose `quotas.machines` applies while the owner has no default workspace; `default` if unset.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub quota_class_name: Option<String>,
}

impl Machine {
    /// The workspace of the machine that `owner` calls `name`. Everyone can have a `laptop`.
    pub fn workspace_name(owner: &Identity, name: &str) -> String {
        let digest = Sha256::digest(owner.workspace_name());
        format!("machine-{name}-{}", hex::encode(&digest[..OWNER_DIGEST_BYTES]))
    }
}
