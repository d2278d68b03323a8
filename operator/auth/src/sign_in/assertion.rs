//! `private_key_jwt` (RFC 7523): a client signs its request with a key that its metadata document publishes.
//!
//! An assertion is worth nothing without a code or a refresh token, so its `jti` is not remembered.

use std::time::Duration;

use agentws_keys::now;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, Validation};
use serde_json::Value;

use super::documents::{CACHE_TIME, Documents};
use crate::provider::{Published, keys_in};
use crate::signing_keys::KeySet;

pub(super) const METHOD: &str = "private_key_jwt";
pub(super) const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
pub(super) const ALGORITHMS: [Algorithm; 3] = [Algorithm::RS256, Algorithm::PS256, Algorithm::ES256];
const MAX_LIFETIME_MINUTES: u64 = 10;
const CLOCK_SKEW_SECONDS: u64 = 60;
/// An unknown signature causes at most one fetch of the keys in this time.
const REFETCH_INTERVAL: Duration = Duration::from_secs(5);

pub(super) enum Verdict {
    Verified,
    /// It has no listed document that asks for assertions, so it is a public client.
    NotAskedFor,
    KeysUnavailable,
}

pub(super) struct Assertion<'a> {
    pub jwt: &'a str,
    pub client_id: &'a str,
    pub audiences: &'a [String],
}

/// Whether a metadata document leaves its client no other way.
pub(super) fn is_required_by(document: &Value) -> bool {
    offers(document, METHOD) && !offers(document, "none")
}

fn offers(document: &Value, method: &str) -> bool {
    let mut others = document["token_endpoint_auth_methods_supported"].as_array().into_iter().flatten();
    document["token_endpoint_auth_method"] == method || others.any(|other| other == method)
}

/// The client that an assertion claims to be from, unchecked.
pub(super) fn claimed_client(jwt: &str) -> Option<String> {
    let claims: Value = jsonwebtoken::dangerous::insecure_decode_claims(jwt).ok()?;
    claims["sub"].as_str().map(str::to_owned)
}

impl Assertion<'_> {
    /// An error is a sentence on what is wrong with it.
    pub async fn verify(&self, documents: &Documents) -> Result<Verdict, String> {
        let Some(location) = documents.listed(self.client_id) else { return Ok(Verdict::NotAskedFor) };
        let document = match documents.get(&location, CACHE_TIME).await {
            Ok(document) if offers(&document, METHOD) => document,
            Ok(_) => return Ok(Verdict::NotAskedFor),
            Err(_) => return Ok(Verdict::KeysUnavailable),
        };
        let Some(address) = document["jwks_uri"].as_str() else {
            return self.is_signed_by(&document["jwks"])?.then_some(Verdict::Verified).ok_or_else(not_signed);
        };
        let location = documents.listed(address).ok_or(
            "The client's jwks_uri is not on a host that this install fetches from. Its administrator can list that \
             in signIn.clientMetadataHosts.",
        )?;
        let Ok(keys) = documents.get(&location, CACHE_TIME).await else { return Ok(Verdict::KeysUnavailable) };
        if self.is_signed_by(&keys)? {
            return Ok(Verdict::Verified);
        }
        // The client may have a new key.
        match documents.get(&location, REFETCH_INTERVAL).await {
            Ok(keys) if self.is_signed_by(&keys)? => Ok(Verdict::Verified),
            _ => Err(not_signed()),
        }
    }

    /// False where the fault is in the signature, which newer keys may still fit.
    fn is_signed_by(&self, jwks: &Value) -> Result<bool, String> {
        let header = jsonwebtoken::decode_header(self.jwt).ok().filter(|header| ALGORITHMS.contains(&header.alg));
        let header =
            header.ok_or_else(|| format!("Send a client_assertion that is signed with one of {ALGORITHMS:?}."))?;
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "iss", "sub", "aud"]);
        validation.set_issuer(&[self.client_id]);
        validation.set_audience(self.audiences);
        validation.sub = Some(self.client_id.to_owned());
        validation.validate_nbf = true;
        validation.leeway = CLOCK_SKEW_SECONDS;
        let keys = KeySet::new(Published { issuer: self.client_id.to_owned(), keys: keys_in(jwks) });
        for key in keys.candidates(header.kid.as_deref(), header.alg) {
            match jsonwebtoken::decode::<Value>(self.jwt, key, &validation) {
                Ok(decoded) => return check_lifetime(&decoded.claims).map(|()| true),
                Err(error) => self.explain(error.kind()).map_or(Ok(()), Err)?,
            }
        }
        Ok(false)
    }

    fn explain(&self, fault: &ErrorKind) -> Option<String> {
        Some(match fault {
            ErrorKind::ExpiredSignature => "The client_assertion has expired. Sign a new one.".to_owned(),
            ErrorKind::ImmatureSignature => {
                "The client_assertion is not valid yet. Check the client's clock.".to_owned()
            }
            ErrorKind::InvalidIssuer | ErrorKind::InvalidSubject => {
                "The client_assertion's `iss` and `sub` must both be the client_id.".to_owned()
            }
            ErrorKind::InvalidAudience => {
                format!("The client_assertion's `aud` must be {}.", self.audiences.join(" or "))
            }
            ErrorKind::MissingRequiredClaim(claim) | ErrorKind::InvalidClaimFormat(claim) => {
                format!("The client_assertion needs a usable `{claim}` claim.")
            }
            _ => return None,
        })
    }
}

fn check_lifetime(claims: &Value) -> Result<(), String> {
    let latest = now() + MAX_LIFETIME_MINUTES * 60 + CLOCK_SKEW_SECONDS;
    if claims["exp"].as_f64().is_some_and(|expires_at| expires_at <= latest as f64) {
        return Ok(());
    }
    Err(format!("The client_assertion lasts too long. Let it expire within {MAX_LIFETIME_MINUTES} minutes."))
}

fn not_signed() -> String {
    "The client_assertion is not signed by a key that the client publishes. Sign it with one of those.".to_owned()
}
