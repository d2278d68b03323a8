//! Reads a person out of a verified token's claims, which every provider lays out differently.

use agentws_audit::{Person, scopes_in};
use agentws_proto::tool::Scopes;
use serde_json::Value;

use crate::{Preset, Rights};

/// OpenID Connect's limit on `sub`.
const MAX_SUBJECT_BYTES: usize = 255;
const MAX_NAME_CHARS: usize = 100;

/// Where a provider puts things. A name may be a dotted path, such as `realm_access.roles`.
#[derive(Clone, Debug)]
pub struct ClaimNames {
    pub subject: String,
    /// A provider's access token has the scopes in all of these.
    pub scopes: Vec<String>,
    pub groups: String,
    pub roles: Vec<String>,
}

impl ClaimNames {
    pub(crate) fn scopes(&self, claims: &Value) -> Scopes {
        let listed = self.scopes.iter().flat_map(|name| strings(claims, name));
        listed.map(scopes_in).fold(Scopes::default(), Scopes::union)
    }
}

impl OidcConfig {
    /// Fails with a sentence for the person.
    pub(crate) fn person(&self, claims: &Value) -> Result<Person, String> {
        let names = &self.claims;
        self.preset.check_tenant(&self.issuer, claims)?;
        let subject = match find(claims, &names.subject) {
            Some(Value::String(text)) if !text.is_empty() && text.len() <= MAX_SUBJECT_BYTES => text.clone(),
            Some(Value::Number(number)) => number.to_string(),
            _ => {
                return Err(format!(
                    "The token has no `{}` claim of 1 to {MAX_SUBJECT_BYTES} bytes to identify its user by.",
                    names.subject
                ));
            }
        };
        let mut person = Person { issuer: self.issuer.clone(), subject, ..Person::default() };
        self.update(&mut person, claims);
        Ok(person)
    }

    /// Replaces whatever `claims` speak of.
    pub(crate) fn update(&self, person: &mut Person, claims: &Value) {
        let names = &self.claims;
        let text = |name: &str| claims[name].as_str().filter(|text| !text.is_empty());
        if let Some(name) = text("name").or_else(|| text("preferred_username")) {
            person.name = Some(name.chars().take(MAX_NAME_CHARS).collect());
        }
        if let Some(email) = text("email") {
            person.email = self.preset.vouches_for(email, claims).then(|| email.to_owned());
        }
        if find(claims, &names.groups).is_some() {
            person.groups = strings(claims, &names.groups).map(str::to_owned).collect();
        }
        if names.roles.iter().any(|name| find(claims, name).is_some()) {
            person.roles = names.roles.iter().flat_map(|name| strings(claims, name)).map(str::to_owned).collect();
        }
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

#[derive(Clone, Debug)]
pub struct OidcConfig {
    pub issuer: String,
    /// A token must be for one of these.
    pub audiences: Vec<String>,
    pub claims: ClaimNames,
    pub preset: Preset,
    pub rights: Rights,
    /// Where the keys are, for a provider that the gateway reaches by another name than its users do.
    pub jwks_url: Option<String>,
    pub allow_http: bool,
    pub extra_ca_pem: Option<Vec<u8>>,
}
