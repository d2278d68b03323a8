//! AgentWorkspaceClass: defaults for workspaces, and who may have one without asking.

#![allow(clippy::duplicated_attributes, reason = "it takes two print columns of one type for a repetition")]

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Settings;

/// The class of a workspace that names none. It comes from the install's configuration unless an object has this name.
pub const DEFAULT_CLASS: &str = "default";

/// The defaults that workspaces of this class inherit, and who gets one on their first call.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "agentws.dev",
    version = "v1alpha1",
    kind = "AgentWorkspaceClass",
    plural = "agentworkspaceclasses",
    shortname = "agentwsclass",
    namespaced,
    derive = "PartialEq",
    doc = "Defaults for AgentWorkspaces, and who gets one on their first call.",
    printcolumn(name = "Mode", type_ = "string", json_path = ".spec.mode"),
    printcolumn(name = "Size", type_ = "string", json_path = ".spec.storage.size"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AgentWorkspaceClassSpec {
    /// Who gets a workspace of this class on their first call; nobody if unset. One match is enough. The class must
    /// also be in the install's `selfServiceClasses`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub self_service: Option<SelfService>,

    #[serde(flatten)]
    pub settings: Settings,
}

/// Who gets a workspace on their first call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SelfService {
    /// Everyone whose token the gateway accepts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub everyone: bool,

    /// Members of these groups, as the token's groups claim names them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub groups: Vec<String>,

    /// These subjects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1024))]
    pub subjects: Vec<String>,

    /// People with a verified email address at one of these domains, such as `example.com`. Subdomains do not match.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(min = 1, max = 253), pattern(r"^[^@*\s]+$")))]
    pub email_domains: Vec<String>,
}

impl AgentWorkspaceClassSpec {
    /// Whether this person gets a workspace of this class on their first call.
    ///
    /// Pass an email address only if the identity provider says that it has verified it.
    pub fn admits(&self, subject: &str, groups: &[String], verified_email: Option<&str>) -> bool {
        let Some(allowed) = &self.self_service else { return false };
        let domain = verified_email.and_then(|email| email.rsplit_once('@')).map(|(_, domain)| domain);
        allowed.everyone
            || allowed.subjects.iter().any(|allowed| allowed == subject)
            || allowed.groups.iter().any(|allowed| groups.contains(allowed))
            || domain.is_some_and(|domain| allowed.email_domains.iter().any(|own| own.eq_ignore_ascii_case(domain)))
    }
}
