//! `gameday image`, and how commands come by an image.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;

use flate2::read::GzDecoder;
use serde_json::{Value, json};

use crate::drill::harness::{RUN, Site, finish};
use crate::elf::{ARM64, executable};
use crate::probe::server::{Server, answer};

/// `sre:hunter2`.
const LOGIN: &str = "c3JlOmh1bnRlcjI=";

fn site() -> Site {
    let site = Site::new("");
    fs::write(site.path("arm"), executable(ARM64)).unwrap();
    site
}

fn files(archive: impl Read) -> BTreeMap<String, Vec<u8>> {
    let mut archive = tar::Archive::new(archive);
    let read = |mut entry: tar::Entry<_>| {
        let mut content = Vec::new();
        entry.read_to_end(&mut content).unwrap();
        (entry.path().unwrap().to_str().unwrap().to_owned(), content)
    };
    archive.entries().unwrap().map(Result::unwrap).map(read).collect()
}

/// A registry that wants `LOGIN` for everything.
fn registry() -> Server {
    Server::new(|seen, out| match seen.text.split(' ').next() {
        _ if !seen.text.contains(LOGIN) => answer(out, 401, "WWW-Authenticate: Basic realm=\"test\"\r\n", ""),
        Some("POST") => answer(out, 202, "Location: /v2/gameday/blobs/uploads/1\r\n", ""),
        Some("PUT") => answer(out, 201, "Location: /v2/gameday/stored\r\n", ""),
        _ => answer(out, 404, "", ""),
    })
}

#[test]
fn a_saved_image_has_the_binary_its_architecture_and_this_machines_authorities() {
    let site = site();
    let authority = rcgen::generate_simple_self_signed(["ca.test".to_owned()]).unwrap().cert.pem();
    site.write("roots.pem", &authority);
    let save = || {
        let mut command = site.gameday("image save image.tar --binary arm");
        finish(command.env("SSL_CERT_FILE", "roots.pem").env("GAMEDAY_IMAGE", "example.com/gameday:7"))
            .expect(0)
            .says("linux/arm64");
        fs::read(site.path("image.tar")).unwrap()
    };
    let archive = save();
    assert!(archive == save(), "the same files gave another image");

    let archive = files(&archive[..]);
    let parse = |name: &str| serde_json::from_slice::<Value>(&archive[name]).unwrap();
    let manifest = &parse("manifest.json")[0];
    assert_eq!(manifest["RepoTags"], json!(["example.com/gameday:7"]));
    let config = parse(manifest["Config"].as_str().unwrap());
    assert_eq!(json!([config["architecture"], config["config"]["User"]]), json!(["arm64", "65532:65532"]));
    let layer = files(GzDecoder::new(&archive[manifest["Layers"][0].as_str().unwrap()][..]));
    assert_eq!(layer["usr/local/bin/gameday"], executable(ARM64));
    assert_eq!(layer["etc/ssl/certs/ca-certificates.crt"], authority.as_bytes());
}

#[test]
fn what_is_no_linux_binary_is_refused_and_no_other_file_is_written_over() {
    let site = site();
    fs::write(site.path("mac"), b"\xcf\xfa\xed\xfe\x0c\0\0\x01").unwrap();
    fs::write(site.path("short"), &executable(ARM64)[..30]).unwrap();
    fs::write(site.path("mips"), executable(8)).unwrap();
    let playbook = site.read("playbook.yaml");
    for (arguments, words) in [
        ("save i.tar --binary mac", "mac is no Linux executable"),
        ("save i.tar --binary short", "or is cut short"),
        ("save i.tar --binary mips", "which Kubernetes nodes are not"),
        ("save i.tar --binary absent", "cannot read absent"),
        ("save i.tar --binary .", "is no file"),
        ("save playbook.yaml --binary arm", "exists, and is no image"),
        ("push Example.com/UPPER --binary arm", "in lower case"),
    ] {
        finish(&mut site.gameday(&format!("image {arguments}"))).expect(2).says(words);
    }
    assert!(!site.path("i.tar").exists() && site.read("playbook.yaml") == playbook);
}

#[test]
fn a_push_uses_dockers_login_and_says_what_to_do_without_one() {
    let (site, registry) = (site(), registry());
    let host = format!("127.0.0.1:{}", registry.port);
    let push = || finish(&mut site.gameday(&format!("image push {host}/gameday:1 --binary arm")));
    push().expect(3).says("no login for it was found");

    fs::create_dir(site.path(".docker")).unwrap();
    let log_in = |auth| site.write(".docker/config.json", &json!({"auths": {&host: {"auth": auth}}}).to_string());
    log_in("c3JlOndyb25n");
    push().expect(3).says("log in to it again");
    log_in(LOGIN);
    assert!(!push().expect(0).says("Pushed").printed.contains("hunter2"));
    assert!(registry.seen().last().unwrap().text.starts_with("PUT /v2/gameday/manifests/1 "));
}

#[test]
fn a_playbook_with_probes_needs_an_image_and_the_variable_alone_adds_none() {
    let with_probes = Site::new("probes: {}");
    finish(&mut with_probes.gameday(RUN)).expect(2).says("needs --image or GAMEDAY_IMAGE");

    let plain = Site::new("steps: [wait: 0s]");
    finish(plain.gameday(RUN).env("GAMEDAY_IMAGE", "gameday:1")).expect(5);
    assert!(plain.server.calls(|call| call.is("create", "daemonsets")).is_empty());
}

#[test]
fn probes_that_the_cluster_refuses_leave_nothing_and_no_fault_begins() {
    let site = Site::new("");
    site.server.script(|call| {
        if call.is("create", "daemonsets") { apiserver::Fate::Fail(403) } else { apiserver::Fate::Serve }
    });
    finish(&mut site.gameday(&format!("{RUN} --image gameday:1"))).expect(3).says("cannot make the probes");
    assert_eq!((site.server.list("jobs").len(), site.server.list("secrets").len(), site.is_cordoned()), (0, 0, false));
    assert_eq!(site.server.calls(|call| call.is("create", "jobs")).len(), 1);
}
