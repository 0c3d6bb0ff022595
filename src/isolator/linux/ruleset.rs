//! Which packets an isolation drops: those that enter or leave the machine, as a pulled cable would.
//!
//! The kubelet still reaches its own pods. If it did not, their liveness probes would fail and it would restart them.

use std::ffi::CStr;

const TCP: u8 = 6;
const UDP: u8 = 17;
const ICMP_V6: u8 = 58;
const IP_IN_IP: u8 = 4;
const LOOPBACK: u32 = 1;
/// Router advertisements and neighbour discovery, without which the runner's stream would lose its way over IPv6.
const DISCOVERY: [u8; 3] = [134, 135, 136];
/// The kinds of interface by which network plugins join pods to their node.
const POD_LINKS: [&str; 4] = ["veth", "netkit", "bridge", "openvswitch"];
/// VXLAN, Geneve and WireGuard, as network plugins use them to carry pods' packets.
const TUNNEL_PORTS: [u16; 5] = [4789, 8472, 6081, 51820, 51871];

/// What decides which packets are spared.
pub struct Spared {
    pub kubelet_port: u16,
    /// The other ends of the connections to the kubelet that may be the runner's stream.
    pub peer_ports: Vec<u16>,
    /// The index of the interface with the node's address.
    pub uplink: Option<u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    In,
    Out,
}

pub struct Chain {
    pub name: &'static CStr,
    pub direction: Direction,
    pub rules: Vec<Rule>,
}

pub struct Rule {
    pub tests: Vec<Test>,
    pub action: Action,
}

/// Something that a packet must have. An interface is the one that it comes in or goes out by.
#[derive(Clone, Copy)]
pub enum Test {
    Interface(u32),
    OtherInterface(u32),
    InterfaceKind(&'static str),
    Protocol(u8),
    SourcePort(u16),
    DestinationPort(u16),
    IcmpType(u8),
    /// It is addressed to some other host than the node, so to a pod.
    Forwarded,
    /// The isolation is in force. The kernel ends that by a timer.
    Armed,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Accept,
    Drop,
    /// The packet was on its way to a pod, which shows that pods' traffic passes through these rules.
    CountAndDrop,
}

pub fn chains(spared: &Spared) -> [Chain; 2] {
    [(c"in", Direction::In), (c"out", Direction::Out)].map(|(name, direction)| Chain {
        name,
        direction,
        rules: rules(spared, direction),
    })
}

fn rules(spared: &Spared, direction: Direction) -> Vec<Rule> {
    let mut accepted = vec![vec![Test::Interface(LOOPBACK)]];
    for &peer in &spared.peer_ports {
        let (from, to) =
            if direction == Direction::In { (peer, spared.kubelet_port) } else { (spared.kubelet_port, peer) };
        accepted.push(vec![Test::Protocol(TCP), Test::SourcePort(from), Test::DestinationPort(to)]);
    }
    accepted.extend(DISCOVERY.map(|kind| vec![Test::Protocol(ICMP_V6), Test::IcmpType(kind)]));
    for kind in POD_LINKS {
        accepted.push(spared.uplink.map(Test::OtherInterface).into_iter().chain([Test::InterfaceKind(kind)]).collect());
    }

    let mut counted = Vec::new();
    if direction == Direction::In {
        counted.extend([vec![Test::Armed, Test::Forwarded], vec![Test::Armed, Test::Protocol(IP_IN_IP)]]);
        counted.extend(TUNNEL_PORTS.map(|port| vec![Test::Armed, Test::Protocol(UDP), Test::DestinationPort(port)]));
    }
    let groups = [(accepted, Action::Accept), (counted, Action::CountAndDrop), (vec![vec![Test::Armed]], Action::Drop)];
    groups.into_iter().flat_map(|(all, action)| all.into_iter().map(move |tests| Rule { tests, action })).collect()
}
