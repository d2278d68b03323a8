//! The NetworkPolicies, which the test cluster accepts and does not enforce.

use std::net::IpAddr;

use agentws_api::EgressMode;
use agentws_controller::{Config, shared::network};
use ipnet::IpNet;

use crate::world::{config, yaml};

/// Whether mode Internet lets a sandbox connect to any port of the address.
fn reaches(config: &Config, address: &str) -> bool {
    let covers = |cidr: &String| cidr.parse::<IpNet>().unwrap().contains(&address.parse::<IpAddr>().unwrap());
    let rules = network::for_mode(EgressMode::Internet, config).unwrap().spec.unwrap().egress.unwrap();
    rules.into_iter().filter(|rule| rule.ports.is_none()).any(|rule| {
        let mut blocks = rule.to.iter().flatten().map(|peer| peer.ip_block.as_ref().unwrap()).peekable();
        blocks.peek().is_none() || blocks.any(|block| covers(&block.cidr) && !block.except.iter().flatten().any(covers))
    })
}

#[test]
fn internet_means_public_addresses_only() {
    let mut config = config();
    for address in ["1.1.1.1", "172.32.0.1", "2600::1"] {
        assert!(reaches(&config, address), "{address}");
    }
    for address in ["10.0.0.1", "172.31.0.1", "192.168.1.1", "100.64.0.1", "169.254.1.1", "fd00::1", "fe80::1"] {
        assert!(!reaches(&config, address), "{address}");
    }

    config.sandbox.private_cidrs = ["0.0.0.0/0", "2600::/32"].map(|cidr| cidr.parse().unwrap()).into();
    assert!(!reaches(&config, "1.1.1.1") && !reaches(&config, "2600::1") && reaches(&config, "2a00::1"));
}

#[test]
fn the_other_modes_and_listed_ranges() {
    let cidrs = ["10.20.0.0/16", "fd00::/8"].map(|cidr| cidr.parse().unwrap()).into();
    assert!(network::for_mode(EgressMode::None, &config()).is_none());
    assert!(network::for_cidrs(&[].into()).is_none());
    insta::assert_snapshot!(yaml(&[
        network::for_mode(EgressMode::Unrestricted, &config()),
        network::for_cidrs(&cidrs)
    ]));
}
