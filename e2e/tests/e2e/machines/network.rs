//! A network like an office's: nothing gets in, and the only way out is an HTTP proxy.

use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;

use agentws_e2e::{setting, unique};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

/// The two ends of a link inside the test cluster's own network namespace, from the range for benchmarks.
const OUTSIDE: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
pub const INSIDE: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 2);

pub struct Office {
    name: String,
    proxy: SocketAddr,
}

fn run(line: &str) {
    let words: Vec<_> = line.split(' ').collect();
    let output = Command::new(words[0]).args(&words[1..]).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
}

impl Office {
    pub async fn build() -> Self {
        let name = unique("net");
        run(&format!("ip netns add {name}"));
        let mut office = Self { name: name.clone(), proxy: (OUTSIDE, 0).into() };
        run(&format!("ip link add {name} type veth peer name inside netns {name}"));
        run(&format!("ip address add {OUTSIDE}/30 dev {name}"));
        run(&format!("ip link set {name} up"));
        for line in [
            &format!("ip address add {INSIDE}/30 dev inside"),
            "ip link set inside up",
            "ip link set lo up",
            "iptables --append INPUT --in-interface inside --protocol tcp --syn --jump REJECT",
        ] {
            run(&format!("ip netns exec {name} {line}"));
        }
        let listener = TcpListener::bind(office.proxy).await.unwrap();
        office.proxy = listener.local_addr().unwrap();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(proxy(client));
            }
        });
        office
    }

    /// The same command, run inside.
    pub fn inside(&self, command: &Command) -> Command {
        let mut inside = Command::new("ip");
        inside.args(["netns", "exec", &self.name]).arg(command.get_program()).args(command.get_args()).env_clear();
        inside.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        inside.env("HTTP_PROXY", format!("http://{}", self.proxy));
        inside
    }
}

/// It leads only to the install's Service, which takes a request as it is written for a proxy.
async fn proxy(client: TcpStream) -> std::io::Result<()> {
    let (mut client, url) = (BufReader::new(client), setting("AGENTWS_URL"));
    let origin = url.trim_end_matches("/mcp");
    assert!(String::from_utf8_lossy(client.fill_buf().await?).contains(&format!(" {origin}/")));
    let mut service = TcpStream::connect(origin.trim_start_matches("http://")).await?;
    tokio::io::copy_bidirectional(&mut client, &mut service).await.map(drop)
}

impl Drop for Office {
    fn drop(&mut self) {
        for words in [["link", "delete"], ["netns", "delete"]] {
            Command::new("ip").args(words).arg(&self.name).status().ok();
        }
    }
}
