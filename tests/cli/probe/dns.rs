//! DNS queries, over UDP and TCP.

use std::io::{Read, Write};
use std::net::{SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex};
use std::thread;

use super::server::listen;
use super::*;

const SERVFAIL: u8 = 2;
const NXDOMAIN: u8 = 3;
const TRUNCATED: u8 = 2;

/// The query as an answer, with 10.0.0.7 if it is to have a record.
fn answered(query: &[u8], code: u8, has_record: bool) -> Vec<u8> {
    let mut answer = query.to_vec();
    (answer[2], answer[3], answer[7]) = (0x81, 0x80 | code, has_record.into());
    answer.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 5, 0, 4, 10, 0, 0, 7].iter().filter(|_| has_record));
    answer
}

fn good(query: &[u8]) -> Vec<Vec<u8>> {
    vec![answered(query, 0, true)]
}

/// Gives the messages that answer a query.
type Script = fn(&[u8]) -> Vec<Vec<u8>>;

/// A server on one port of both transports. Returns its URL, and the source port of each datagram.
fn serving(udp: Script, tcp: Script) -> (String, Arc<Mutex<Vec<u16>>>) {
    let over_tcp = || {
        listen(move |mut socket| {
            loop {
                let mut length = [0; 2];
                socket.read_exact(&mut length)?;
                let mut query = vec![0; u16::from_be_bytes(length).into()];
                socket.read_exact(&mut query)?;
                for answer in tcp(&query) {
                    socket.write_all(&[&(answer.len() as u16).to_be_bytes(), &answer[..]].concat())?;
                }
            }
        })
    };
    let bind = |address: SocketAddr| Some((UdpSocket::bind(address).ok()?, address));
    let (socket, address) = (0..100).find_map(|_| bind(over_tcp())).unwrap();
    let ports = Arc::new(Mutex::new(Vec::new()));
    let seen = ports.clone();
    thread::spawn(move || {
        let mut buffer = [0; 512];
        while let Ok((length, from)) = socket.recv_from(&mut buffer) {
            seen.lock().unwrap().push(from.port());
            udp(&buffer[..length]).iter().for_each(|answer| _ = socket.send_to(answer, from));
        }
    });
    (format!("dns://{address}/web.shop.svc.cluster.local"), ports)
}

#[test]
fn only_the_expected_record_is_a_success() {
    let cases: [(&str, &str, Script); 7] = [
        ("ok", "", good),
        ("ok", "--expect-answer 10.0.0.7", good),
        ("body", "--expect-answer 10.0.0.70", good),
        ("body", "", |query| vec![answered(query, 0, false)]),
        ("body", "", |query| vec![query.to_vec()]),
        ("status", "", |query| vec![answered(query, SERVFAIL, false)]),
        ("status", "", |query| vec![answered(query, NXDOMAIN, false)]),
    ];
    for (class, flags, script) in cases {
        let (url, _) = serving(script, script);
        for transport in ["udp", "tcp"] {
            assert_all(class, &url, &format!("{BRIEF} --transport {transport} {flags}"));
        }
    }
}

#[test]
fn a_fixed_socket_outlasts_its_timeouts_and_nothing_is_asked_twice() {
    for (flags, sockets) in [("--connections reused --pool 2", 2..=2), ("--connections fresh", 10..=20)] {
        let (url, ports) = serving(|_| Vec::new(), good);
        assert_fails(
            "timeout",
            "no complete answer",
            &url,
            &format!("--rate 20 --duration 1s --timeout 300ms {flags}"),
        );
        let ports = ports.lock().unwrap();
        assert!(ports.len() <= 20 && sockets.contains(&BTreeSet::from_iter(ports.iter()).len()), "{ports:?}");
    }
}

#[test]
fn an_answer_under_another_id_is_passed_over() {
    let stray = |query: &[u8]| {
        let mut other = answered(query, SERVFAIL, false);
        other[0] ^= 0x80;
        vec![vec![], vec![1], other, answered(query, 0, true)]
    };
    assert_all("ok", &serving(stray, good).0, BRIEF);
}

#[test]
fn a_truncated_answer_is_asked_for_over_tcp() {
    let truncated = |query: &[u8]| {
        let mut answer = answered(query, 0, false);
        answer[2] |= TRUNCATED;
        vec![answer]
    };
    assert_all("ok", &serving(truncated, good).0, BRIEF);
}

#[test]
fn a_port_that_takes_no_datagram_is_refused() {
    // Connected elsewhere, it holds the port and takes nothing from the probe.
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.connect("127.0.0.1:1").unwrap();
    assert_all("refused", &format!("dns://{}/a", socket.local_addr().unwrap()), BRIEF);
}
