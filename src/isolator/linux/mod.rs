//! The firewall of a real node.

mod ruleset;
mod table;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use procfs::net::{TcpState, tcp, tcp6};

use self::ruleset::Spared;
use self::table::Table;
use super::Terms;
use super::agent::Firewall;

/// The host's nftables.
pub struct Nftables {
    /// The connections from before any runner could have attached.
    earlier: BTreeSet<Connection>,
    table: Table,
}

/// An established TCP connection with another machine.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Connection {
    port: u16,
    peer: SocketAddr,
}

impl Nftables {
    /// It changes nothing yet.
    pub fn new() -> Result<Self> {
        Ok(Self { earlier: connections()?, table: Table::new() })
    }
}

impl Firewall for Nftables {
    fn prepare(&mut self, terms: &Terms) -> Result<()> {
        // The runner's stream is a new connection to the kubelet. Those of scrapers and probes are older, and are cut.
        let now = connections()?;
        let newer = now.difference(&self.earlier).filter(|it| it.port == terms.kubelet_port);
        let peer_ports: Vec<_> = newer.map(|connection| connection.peer.port()).collect();
        ensure!(
            !peer_ports.is_empty(),
            "the API server reaches this kubelet by a tunnel from the node itself, as in k3s and RKE2, so the \
             isolation would cut its own renewals; use `kill`"
        );
        let interfaces = if_addrs::get_if_addrs().context("cannot list the node's interfaces")?;
        let uplink = interfaces.iter().find(|it| Some(it.ip()) == terms.address).and_then(|it| it.index);
        let chains = ruleset::chains(&Spared { kubelet_port: terms.kubelet_port, peer_ports, uplink });
        self.table.create(&chains).context(
            "the node's kernel refused the rules; `isolate` needs Linux 5.12 or later with nftables, and no other \
             isolator on the node",
        )
    }

    fn arm(&mut self, time: Duration) -> Result<()> {
        self.table.set_armed(Some(time))
    }

    fn disarm(&mut self) -> Result<()> {
        self.table.set_armed(None)
    }

    fn dropped(&mut self) -> Result<u64> {
        self.table.counted()
    }
}

fn connections() -> Result<BTreeSet<Connection>> {
    // A kernel may have no IPv6.
    let all = tcp().context("cannot list the node's connections")?.into_iter().chain(tcp6().unwrap_or_default());
    let established = all.filter(|it| it.state == TcpState::Established);
    let remote = established.filter(|it| it.remote_address.ip() != it.local_address.ip());
    Ok(remote.map(|it| Connection { port: it.local_address.port(), peer: it.remote_address }).collect())
}
