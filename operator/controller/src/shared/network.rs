//! The sandboxes' NetworkPolicies.
//!
//! One policy isolates every sandbox, and the others each open something to the pods with a certain label. A missing
//! one therefore only ever closes. None has an owner, so they stay with the sandboxes when the chart is uninstalled.

use std::collections::BTreeSet;

use agentws_api::{EgressMode, keys};
use ipnet::IpNet;
use k8s_openapi::api::networking::v1::{
    IPBlock, NetworkPolicy, NetworkPolicyEgressRule, NetworkPolicyIngressRule, NetworkPolicyPeer, NetworkPolicyPort,
    NetworkPolicySpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;

use crate::{Config, objects};

const DNS_PORT: u16 = 53;
/// OpenShift's DNS Service forwards to this port, and policies see the address after forwarding.
const OPENSHIFT_DNS_PORT: u16 = 5353;

/// All of IPv4, and IPv6's global unicast range, which leaves out its local ranges and NAT64.
const PUBLIC: [&str; 2] = ["0.0.0.0/0", "2000::/3"];
const NOT_PUBLIC: [&str; 19] = [
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    // Azure's platform services, at an address that looks public.
    "168.63.129.16/32",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.0.2.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "198.51.100.0/24",
    "203.0.113.0/24",
    "224.0.0.0/4",
    "240.0.0.0/4",
    // Teredo and 6to4 wrap IPv4 addresses; the other two are for documentation.
    "2001::/32",
    "2002::/16",
    "2001:db8::/32",
    "3fff::/20",
];

/// Admits only the gateway and the operator, and lets nothing out.
pub fn isolation(config: &Config) -> NetworkPolicy {
    let from = ["gateway", "operator"].map(|component| NetworkPolicyPeer {
        pod_selector: Some(selector(&[("app.kubernetes.io/name", "agentws"), (keys::COMPONENT_LABEL, component)])),
        ..in_namespace(&config.namespace)
    });
    let spec = NetworkPolicySpec {
        pod_selector: Some(selector(&[(keys::COMPONENT_LABEL, keys::SANDBOX_COMPONENT)])),
        policy_types: Some(vec!["Ingress".into(), "Egress".into()]),
        ingress: Some(vec![NetworkPolicyIngressRule {
            from: Some(from.into()),
            ports: Some(vec![port("TCP", agentws_proto::AGENT_PORT)]),
        }]),
        egress: None,
    };
    NetworkPolicy { metadata: objects::managed("agentws-sandbox"), spec: Some(spec) }
}

/// What opens an egress mode, if it opens anything.
pub fn for_mode(mode: EgressMode, config: &Config) -> Option<NetworkPolicy> {
    let (name, rules) = match mode {
        EgressMode::Internet => ("agentws-egress-internet", internet(&config.sandbox.private_cidrs)),
        EgressMode::Unrestricted => ("agentws-egress-unrestricted", vec![NetworkPolicyEgressRule::default()]),
        EgressMode::None => return None,
    };
    Some(egress(name, (keys::EGRESS_LABEL, &mode.to_string()), rules))
}

/// What opens a list of ranges. Workspaces with the same list share it.
pub fn for_cidrs(cidrs: &BTreeSet<IpNet>) -> Option<NetworkPolicy> {
    let digest = cidrs_label(cidrs)?;
    let to = cidrs.iter().map(|cidr| block(cidr, vec![])).collect();
    let rules = vec![NetworkPolicyEgressRule { to: Some(to), ports: None }];
    let mut policy = egress(&format!("agentws-egress-{digest}"), (keys::EGRESS_CIDRS_LABEL, &digest), rules);
    policy.labels_mut().insert(keys::EGRESS_CIDRS_LABEL.into(), digest);
    Some(policy)
}

/// The label by which [`for_cidrs`] selects pods.
pub(crate) fn cidrs_label(cidrs: &BTreeSet<IpNet>) -> Option<String> {
    (!cidrs.is_empty()).then(|| objects::digest(&cidrs.iter().map(IpNet::to_string).collect::<Vec<_>>().join(",")))
}

fn internet(also_private: &[IpNet]) -> Vec<NetworkPolicyEgressRule> {
    let reserved = NOT_PUBLIC.iter().filter_map(|cidr| cidr.parse().ok());
    let private: BTreeSet<IpNet> = reserved.chain(also_private.iter().map(IpNet::trunc)).collect();
    let public = PUBLIC.iter().filter_map(|cidr| cidr.parse::<IpNet>().ok());
    let public = public
        .filter(|range| !private.iter().any(|private| private.contains(range)))
        .map(|range| block(&range, private.iter().filter(|&private| range.contains(private)).collect()));
    let both = |number| Some(vec![port("UDP", number), port("TCP", number)]);

    // The resolver may be a pod, a node-local cache, a host process or a cloud address, and network plugins differ on
    // which selectors match those. Only a rule without a destination covers them all.
    let mut rules = vec![
        NetworkPolicyEgressRule { to: None, ports: both(DNS_PORT) },
        NetworkPolicyEgressRule { to: Some(vec![in_namespace("openshift-dns")]), ports: both(OPENSHIFT_DNS_PORT) },
    ];
    // One rule for each range, since a rule with no ranges left would allow everything.
    rules.extend(public.map(|peer| NetworkPolicyEgressRule { to: Some(vec![peer]), ports: None }));
    rules
}

fn egress(name: &str, label: (&str, &str), rules: Vec<NetworkPolicyEgressRule>) -> NetworkPolicy {
    let spec = NetworkPolicySpec {
        pod_selector: Some(selector(&[(keys::COMPONENT_LABEL, keys::SANDBOX_COMPONENT), label])),
        policy_types: Some(vec!["Egress".into()]),
        egress: Some(rules),
        ingress: None,
    };
    NetworkPolicy { metadata: objects::managed(name), spec: Some(spec) }
}

fn selector(labels: &[(&str, &str)]) -> LabelSelector {
    let labels = labels.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    LabelSelector { match_labels: Some(labels), match_expressions: None }
}

fn in_namespace(name: &str) -> NetworkPolicyPeer {
    let namespace_selector = Some(selector(&[("kubernetes.io/metadata.name", name)]));
    NetworkPolicyPeer { namespace_selector, ..Default::default() }
}

fn block(cidr: &IpNet, except: Vec<&IpNet>) -> NetworkPolicyPeer {
    let except = (!except.is_empty()).then(|| except.iter().map(ToString::to_string).collect());
    NetworkPolicyPeer { ip_block: Some(IPBlock { cidr: cidr.to_string(), except }), ..Default::default() }
}

fn port(protocol: &str, number: u16) -> NetworkPolicyPort {
    NetworkPolicyPort { protocol: Some(protocol.into()), port: Some(IntOrString::Int(number.into())), end_port: None }
}
