use agentws_proto::format::Format;
use std::sync::Arc;

use agentws_controller::authority::{Authorities, Holder, renewal_time, suits_gateway};
use agentws_proto::tls::{GATEWAY_NAME, install_provider, server_name};
use k8s_openapi::{
    api::core::v1::Secret,
    jiff::{SignedDuration, Timestamp},
};
use rustls::{
    RootCertStore,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    crypto::CryptoProvider,
    pki_types::{CertificateDer, UnixTime, pem::PemObject},
    server::WebPkiClientVerifier,
};

const HOUR: SignedDuration = SignedDuration::from_hours(1);
const AUTHORITY_LIFETIME: SignedDuration = SignedDuration::from_hours(60);
const LIFETIME: SignedDuration = SignedDuration::from_hours(15);

fn start() -> Timestamp {
    "2030-01-01T00:00:00Z".parse().unwrap()
}

fn certificates(secret: &Secret, file: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(&secret.data.as_ref().unwrap()[file].0).map(Result::unwrap).collect()
}

fn provider() -> Arc<CryptoProvider> {
    install_provider();
    CryptoProvider::get_default().unwrap().clone()
}

fn roots(secret: &Secret) -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(secret, "ca.crt"));
    roots.into()
}

fn unix(now: Timestamp) -> UnixTime {
    UnixTime::since_unix_epoch(now.as_duration().unsigned_abs())
}

fn accepts_server(client: &Secret, server: &Secret, id: &str, now: Timestamp) -> bool {
    accepts_name(client, server, server_name(id), now)
}

fn accepts_name(client: &Secret, server: &Secret, name: String, now: Timestamp) -> bool {
    let verifier = WebPkiServerVerifier::builder_with_provider(roots(client), provider()).build().unwrap();
    let name = name.try_into().unwrap();
    verifier.verify_server_cert(&certificates(server, "tls.crt")[0], &[], &name, &[], unix(now)).is_ok()
}

fn accepts_client(server: &Secret, client: &Secret, now: Timestamp) -> bool {
    let verifier = WebPkiClientVerifier::builder_with_provider(roots(server), provider()).build().unwrap();
    verifier.verify_client_cert(&certificates(client, "tls.crt")[0], &[], unix(now)).is_ok()
}

fn issue(authorities: &Authorities, holder: Holder<'_>, now: Timestamp) -> Secret {
    authorities.issue(holder, Default::default(), now, LIFETIME).unwrap()
}

#[test]
fn a_sandboxs_certificate_serves_its_own_id_and_nothing_else() {
    let now = start();
    let authorities = Authorities::default().advance(now, AUTHORITY_LIFETIME).unwrap();
    let [gateway, one, two] = [Holder::Gateway, Holder::Sandbox("one"), Holder::Sandbox("two")]
        .map(|holder| issue(&authorities, holder, now));
    assert!(accepts_server(&gateway, &one, "one", now) && accepts_client(&one, &gateway, now));
    assert!(!accepts_server(&gateway, &two, "one", now));
    assert!(!accepts_client(&one, &two, now));
    assert!(!accepts_server(&gateway, &one, "one", now + LIFETIME + HOUR));
}

#[test]
fn only_the_gateways_certificate_is_a_replicas_and_it_is_no_sandboxs() {
    let now = start();
    let authorities = Authorities::default().advance(now, AUTHORITY_LIFETIME).unwrap();
    let [gateway, sandbox] =
        [Holder::Gateway, Holder::Sandbox("gateway")].map(|holder| issue(&authorities, holder, now));
    assert!(accepts_name(&gateway, &gateway, GATEWAY_NAME.into(), now) && accepts_client(&gateway, &gateway, now));
    assert!(!accepts_name(&gateway, &sandbox, GATEWAY_NAME.into(), now) && !accepts_client(&gateway, &sandbox, now));
    assert!(!accepts_server(&gateway, &gateway, "gateway", now));
}

#[test]
fn a_gateways_certificate_that_is_only_a_clients_is_replaced_at_once() {
    let now = start();
    let authorities = Authorities::default().advance(now, AUTHORITY_LIFETIME).unwrap();
    let suits = |holder, time| suits_gateway(&issue(&authorities, holder, now), &authorities.trust_digest(), time);
    assert!(suits(Holder::Gateway, now));
    assert!(!suits(Holder::Operator, now));
    assert!(!suits(Holder::Gateway, now + LIFETIME));
}

/// Mounted files lag behind their Secrets, so each side must also work with the other's previous hour.
#[test]
fn both_sides_keep_trusting_each_other_through_many_authorities() {
    let mut now = start();
    let mut authorities = Authorities::default().advance(now, AUTHORITY_LIFETIME).unwrap();
    let holders = [Holder::Gateway, Holder::Sandbox("id")];
    let mut secrets = holders.map(|holder| issue(&authorities, holder, now));
    let first = secrets.clone();

    for _ in 0..200 {
        now += HOUR;
        authorities = Authorities::from_json(authorities.to_json().as_bytes()).unwrap();
        authorities = authorities.advance(now, AUTHORITY_LIFETIME).unwrap();
        let before = secrets.clone();
        for (secret, holder) in secrets.iter_mut().zip(holders) {
            if renewal_time(secret, &authorities.trust_digest(), now).is_none() {
                *secret = issue(&authorities, holder, now);
            }
        }
        for (gateway, sandbox) in [(&secrets[0], &before[1]), (&before[0], &secrets[1]), (&secrets[0], &secrets[1])] {
            assert!(accepts_server(gateway, sandbox, "id", now) && accepts_client(sandbox, gateway, now), "at {now}");
        }
        for (one, other) in [(&secrets[0], &before[0]), (&before[0], &secrets[0])] {
            assert!(accepts_name(one, other, GATEWAY_NAME.into(), now) && accepts_client(other, one, now), "at {now}");
        }
        assert!(certificates(&secrets[0], "ca.crt").len() <= 2);
    }
    assert!(!accepts_server(&first[0], &secrets[1], "id", now), "the first authority should be gone");
}

#[test]
fn an_operator_that_was_away_past_every_expiry_starts_afresh() {
    let later = start() + AUTHORITY_LIFETIME * 2;
    let old = Authorities::default().advance(start(), AUTHORITY_LIFETIME).unwrap();
    let new = old.advance(later, AUTHORITY_LIFETIME).unwrap();
    assert!(accepts_client(&issue(&new, Holder::Sandbox("id"), later), &issue(&new, Holder::Gateway, later), later));
}

#[test]
fn a_stored_authority_of_another_version_is_refused() {
    let error = Authorities::from_json(br#"{"version":2,"authorities":{}}"#).err().unwrap().to_string();
    assert!(error.contains("version 2") && error.contains("agentws-authority"), "{error}");
}
