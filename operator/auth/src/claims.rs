//! Reads a user out of a verified token's claims, which every provider lays out differently.

use std::collections::HashMap;

use agentws_proto::tool::Scopes;
use serde_json::Value;

use crate::{Refusal, User};

/// OpenID Connect's limit on `sub`.
const MAX_SUBJECT_BYTES: usize = 255;

/// Where a provider puts things. A name may be a dotted path, such as `realm_access.roles`.
#[derive(Clone, Debug)]
pub struct ClaimNames {
    pub subject: String,
    /// The user has the scopes in all of these.
    pub scopes: Vec<String>,
    pub groups: String,
    /// Further scopes for the members of a group.
    pub group_scopes: HashMap<String, Scopes>,
}

impl ClaimNames {
    pub(crate) fn user(&self, issuer: &str, claims: &Value) -> Result<User, Refusal> {
        let subject = match find(claims, &self.subject) {
            Some(Value::String(text)) if !text.is_empty() && text.len() <= MAX_SUBJECT_BYTES => text.clone(),
            Some(Value::Number(number)) => number.to_string(),
            _ => {
                return Err(Refusal::InvalidToken(format!(
                    "The token has no `{}` claim of 1 to {MAX_SUBJECT_BYTES} bytes to identify its user by.",
                    self.subject
                )));
            }
        };
        let groups: Vec<String> = strings(claims, &self.groups).map(str::to_owned).collect();
        let listed = self.scopes.iter().flat_map(|name| strings(claims, name)).flat_map(str::split_whitespace);
        let own: Scopes = listed.filter_map(|name| name.parse().ok()).collect();
        let scopes = groups.iter().filter_map(|group| self.group_scopes.get(group)).copied().fold(own, Scopes::union);
        let text = |name: &str| claims[name].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        // Some providers send this flag as a string.
        let email_verified = claims["email_verified"] == true || claims["email_verified"] == "true";
        Ok(User {
            issuer: issuer.to_owned(),
            subject,
            name: text("name").or_else(|| text("preferred_username")),
            email: text("email").filter(|_| email_verified),
            groups,
            scopes,
        })
    }
}

/// A name can hold dots of its own, as a URL or a Keycloak client id does, so every split is tried.
fn find<'a>(claims: &'a Value, path: &str) -> Option<&'a Value> {
    claims
        .get(path)
        .or_else(|| path.match_indices('.').find_map(|(dot, _)| find(claims.get(&path[..dot])?, &path[dot + 1..])))
}

fn strings<'a>(claims: &'a Value, path: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let values = match find(claims, path) {
        Some(Value::Array(values)) => values.as_slice(),
        Some(single) => std::slice::from_ref(single),
        None => &[],
    };
    values.iter().filter_map(Value::as_str)
}
