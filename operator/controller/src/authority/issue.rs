//! The authorities, their succession, and the certificates that they sign. The time is always passed in.

use agentws_api::keys;
use agentws_proto::tls;
use k8s_openapi::{
    ByteString,
    api::core::v1::Secret,
    jiff::{SignedDuration, Timestamp},
};
use kube::{Resource, api::ObjectMeta};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use crate::{Error, objects};

const FORMAT_VERSION: u32 = 1;
/// Certificates start this far in the past, for nodes whose clocks are behind.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

/// The authorities that everyone trusts, oldest first.
///
/// When a third of an authority's life is left, its successor is added. The successor starts to sign half way through
/// what remains, by which time everyone has been given it. An authority is dropped when it expires.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Authorities(Vec<Authority>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Authority {
    certificate: String,
    key: String,
    signs_from: Timestamp,
    renew_at: Timestamp,
    expires_at: Timestamp,
}

#[derive(Deserialize)]
struct Stored<T> {
    version: u32,
    authorities: T,
}

/// Who a certificate is for. A server cannot stand in for a client, nor a client for a server.
#[derive(Clone, Copy)]
pub enum Holder<'a> {
    /// A server, known by its pod's random id.
    Sandbox(&'a str),
    /// A client.
    Gateway,
    /// A client too.
    Operator,
}

impl Authorities {
    /// Reads what [`Self::to_json`] wrote.
    pub fn from_json(json: &[u8]) -> Result<Self, Error> {
        let unreadable = |error: serde_json::Error| Error::StoredAuthority(error.to_string());
        match serde_json::from_slice::<Stored<serde_json::Value>>(json).map_err(unreadable)? {
            Stored { version: FORMAT_VERSION, authorities } => serde_json::from_value(authorities).map_err(unreadable),
            Stored { version, .. } => {
                Err(Error::StoredAuthority(format!("this release cannot read version {version}")))
            }
        }
    }

    /// The stored form, keys included.
    pub fn to_json(&self) -> String {
        serde_json::json!({"version": FORMAT_VERSION, "authorities": self}).to_string()
    }

    /// The authorities as they should be at `now`.
    pub fn advance(&self, now: Timestamp, lifetime: SignedDuration) -> Result<Self, Error> {
        let mut valid: Vec<_> = self.0.iter().filter(|authority| now < authority.expires_at).cloned().collect();
        let signs_from = match valid.last() {
            Some(newest) if now < newest.renew_at => return Ok(Self(valid)),
            Some(newest) => now + newest.expires_at.duration_since(now).min(lifetime / 3) / 2,
            None => now,
        };
        valid.push(Authority::generate(now, lifetime, signs_from)?);
        Ok(Self(valid))
    }

    /// Changes whenever the set of authorities does.
    pub fn trust_digest(&self) -> String {
        objects::digest(&self.bundle())
    }

    fn bundle(&self) -> String {
        self.0.iter().map(|authority| authority.certificate.as_str()).collect()
    }

    /// A TLS Secret with a new key and certificate, annotated with what [`renewal_time`] needs.
    pub fn issue(
        &self,
        holder: Holder<'_>,
        mut metadata: ObjectMeta,
        now: Timestamp,
        lifetime: SignedDuration,
    ) -> Result<Secret, Error> {
        let mut valid = self.0.iter().filter(|authority| now < authority.expires_at);
        let signer = valid.clone().rfind(|authority| authority.signs_from <= now).or(valid.next());
        let signer = signer.ok_or_else(|| Error::Issue("every authority has expired".into()))?;
        let expires_at = signer.expires_at.min(now + lifetime);

        let (name, usage) = match holder {
            Holder::Sandbox(id) => (tls::server_name(id), ExtendedKeyUsagePurpose::ServerAuth),
            Holder::Gateway => ("gateway.agentws.internal".into(), ExtendedKeyUsagePurpose::ClientAuth),
            Holder::Operator => ("operator.agentws.internal".into(), ExtendedKeyUsagePurpose::ClientAuth),
        };
        let mut params = params(&name, now, expires_at)?;
        params.subject_alt_names = vec![rcgen::SanType::DnsName(name.try_into()?)];
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![usage];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let issuer = Issuer::from_ca_cert_pem(&signer.certificate, KeyPair::from_pem(&signer.key)?)?;
        let certificate = params.signed_by(&key, &issuer)?;

        metadata.annotations.get_or_insert_default().extend([
            (keys::RENEW_AT_ANNOTATION.into(), format!("{:.0}", two_thirds(now, expires_at))),
            (keys::TRUST_DIGEST_ANNOTATION.into(), self.trust_digest()),
        ]);
        let files = [
            (tls::CERTIFICATE_FILE, certificate.pem()),
            (tls::KEY_FILE, key.serialize_pem()),
            (tls::AUTHORITIES_FILE, self.bundle()),
        ];
        Ok(Secret {
            metadata,
            type_: Some("kubernetes.io/tls".into()),
            data: Some(files.map(|(file, pem)| (file.into(), ByteString(pem.into()))).into()),
            ..Default::default()
        })
    }
}

/// When an issued Secret is to be replaced, or `None` if that is now.
pub fn renewal_time(secret: &impl Resource, trust_digest: &str, now: Timestamp) -> Option<Timestamp> {
    let renew_at = objects::annotation(secret, keys::RENEW_AT_ANNOTATION)?.parse().ok()?;
    let trusted = objects::annotation(secret, keys::TRUST_DIGEST_ANNOTATION) == Some(trust_digest);
    (trusted && now < renew_at).then_some(renew_at)
}

impl Authority {
    fn generate(now: Timestamp, lifetime: SignedDuration, signs_from: Timestamp) -> Result<Self, Error> {
        let expires_at = now + lifetime;
        let mut params = params(&format!("agentws authority {now:.0}"), now, expires_at)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate()?;
        let certificate = params.self_signed(&key)?.pem();
        Ok(Self {
            certificate,
            key: key.serialize_pem(),
            signs_from,
            renew_at: two_thirds(now, expires_at),
            expires_at,
        })
    }
}

fn params(common_name: &str, now: Timestamp, expires_at: Timestamp) -> Result<CertificateParams, Error> {
    let date = |time: Timestamp| {
        OffsetDateTime::from_unix_timestamp(time.as_second()).map_err(|error| Error::Issue(error.to_string()))
    };
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = date(now - CLOCK_SKEW)?;
    params.not_after = date(expires_at)?;
    Ok(params)
}

fn two_thirds(from: Timestamp, to: Timestamp) -> Timestamp {
    to - to.duration_since(from) / 3
}

impl From<rcgen::Error> for Error {
    fn from(error: rcgen::Error) -> Self {
        Self::Issue(error.to_string())
    }
}
