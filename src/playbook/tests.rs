use std::time::Duration;

use super::*;

const FULL: &str = r#"version: 1
name: checkout-drain
targets:
  - name: checkout
    service: shop/checkout:http
    rate: 200
    timeout: 1m30s
    expect: {status: [200, 404]}
  - name: edge
    url: https://shop.invalid/cart
    rate: 2
    objectives: {max_gap: 0s}
steps:
  - drain:
      nodes: {hosting: checkout, labels: {pool: web, spot: true}, count: all}
      force: true
  - uncordon
  - wait: {until: recovered}
objectives: {max_gap: 1s, min_availability: 99.9%}
safety:
  window: {days: [mon, tue], from: "10:00", to: "16:00", timezone: Europe/Berlin, except: [2027-01-01]}
"#;

fn read(bytes: &[u8]) -> Result<Playbook, String> {
    let path = Path::new("p.yaml");
    let text = text_of(bytes).map_err(|error| error.in_file(path).to_string())?;
    parse(&text, path).map_err(|error| error.to_string())
}

fn meaning(bytes: &[u8]) -> String {
    format!("{:?}", Playbook { redacted: String::new(), ..read(bytes).unwrap() })
}

#[track_caller]
fn edited(from: &str, to: &str) -> String {
    assert!(FULL.contains(from), "{from}");
    FULL.replacen(from, to, 1)
}

#[test]
fn a_key_that_does_not_fit_its_protocol_is_an_error() {
    for (keys, says) in [
        ("protocol: grpc, path: /x", "path: does not apply to `protocol: grpc`; it is for http, http2"),
        ("protocol: grpc, headers: {a: b}", "write `metadata`"),
        ("protocol: grpc, method: GET", "package.Service/Method"),
        ("protocol: grpc, message: AAAA", "needs the `method`"),
        ("protocol: grpc, method: a.B/C, message: '!'", "base64"),
        ("protocol: grpc, expect: {status: 200}", "expected a gRPC status"),
        ("protocol: grpc, connections: fresh, keepalive: {time: 1s}", "only with `connections: reused`"),
        ("protocol: grpc, url: 'http://a/'", "grpc://HOST:PORT"),
        ("url: 'grpc://a:1', tls: {insecure: true}", "needs a grpcs://"),
        ("url: 'tcp://a'", "tcp://HOST:PORT"),
        ("expect: {status: OK}", "found a gRPC status"),
        ("send: PING", "it is for tcp"),
        ("keepalive: {time: 1s}", "it is for http2, grpc"),
        ("protocol: http2, via: api-proxy", "it is for http"),
        ("protocol: tcp, expect: {status: 200}", "expect.status: does not apply"),
        ("protocol: tcp, connections: reused", "needs something to `send`"),
        ("protocol: dns", "needs a name to look up"),
        ("protocol: dns, query: 'a b'", "expected a DNS name"),
        ("protocol: dns, query: a, expect: {answer: '::1'}", "set `query_type: AAAA`"),
        ("url: 'dns://a/b', query: c", "has a name already"),
        ("protocol: none, rate: 5", "rate: does not apply"),
        ("protocol: none, objectives: {max_p99: 1s}", "max_p99: does not apply"),
        ("protocol: redis", "one of http, http2, grpc, tcp, dns, none"),
    ] {
        let text = format!("version: 1\nname: t\ntargets: [{{service: web, {keys}}}]\nsteps: [wait: 1s]");
        let error = parse(&text, Path::new("p.yaml")).unwrap_err().to_string();
        assert!(error.contains(says), "{keys}: {error}");
    }
}

#[test]
fn metadata_is_as_secret_as_headers() {
    let target = "{service: web, protocol: grpc, metadata: {authorization: Bearer hunter2hunter2, x-key: {env: KEY}}}";
    let playbook =
        parse(&format!("version: 1\nname: t\ntargets: [{target}]\nsteps: [wait: 1s]"), Path::new("p")).unwrap();
    assert!(!playbook.redacted.contains("hunter2") && playbook.variables().contains("KEY"), "{}", playbook.redacted);
}

#[test]
fn defaults_and_overrides_are_applied() {
    let playbook = read(FULL.as_bytes()).unwrap();
    let [checkout, edge] = &playbook.targets[..] else { panic!() };
    assert_eq!(checkout.service.as_ref().unwrap().port.as_deref(), Some("http"));
    assert_eq!((checkout.timeout.as_secs(), checkout.gap_merge.as_secs(), edge.gap_merge.as_secs()), (90, 1, 5));
    assert_eq!(
        (checkout.objectives.max_gap, edge.objectives.max_gap),
        (Some(Duration::from_secs(1)), Some(Duration::ZERO))
    );
    assert_eq!(edge.objectives.min_availability, Some(999.0 / 1000.0));
    let [
        Step::Drain(Drain { nodes, options, .. }),
        Step::Uncordon(Uncordon { nodes: None }),
        Step::Wait(Wait::UntilRecovered { timeout }),
    ] = &playbook.steps[..]
    else {
        panic!("{:?}", playbook.steps)
    };
    let labels = "pool=web,spot=true".parse().ok();
    assert_eq!(*nodes, Selection::Matching(Criteria { labels, hosting: Some(0), ..Criteria::default() }));
    assert!(options.force);
    assert_eq!((timeout.as_secs(), playbook.safety.max_nodes, playbook.baseline.min_availability), (600, 1, 1.0));
}

#[test]
fn it_reads_the_same_however_it_was_saved_or_spelled() {
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let marked = format!("\u{feff}{}", FULL.replace('\n', "\r\n"));
    let mut variants = vec![
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(FULL, u16::to_le_bytes),
        utf16(FULL, u16::to_be_bytes),
    ];
    let texts = [
        marked,
        FULL.replace('\n', "\r"),
        format!("---\n{FULL}---\n"),
        format!("{FULL}...\n# the end"),
        format!("---\n# nothing\n---\n{FULL}\x1a"),
        format!("{FULL}abort:\nrecovery: ~\n"),
        edited("rate: 200", "rate: !!int 200\n    connections: Fresh\n    headers:"),
        edited("- uncordon", "- Uncordon"),
        edited("version: 1", "version: '1'"),
        edited("rate: 200", "rate: \"200\""),
        edited("1m30s", "90s"),
        edited("1m30s", "1.5 min"),
        edited("[mon, tue]", "[Mon, TUESDAY]"),
        edited("\"10:00\"", "10:00"),
        edited("\"16:00\"", "4:00 PM"),
        edited("force: true", "force: Yes"),
        edited("99.9%", "99.90 %"),
        edited("- uncordon", "- uncordon: {}"),
        edited("rate: 200", "<<: {rate: 200, timeout: 5s}"),
        edited("name: checkout\n", "name: &main checkout\n").replace("hosting: checkout", "hosting: *main"),
        read(FULL.as_bytes()).unwrap().redacted,
    ];
    variants.extend(texts.map(String::into_bytes));
    for variant in variants {
        assert_eq!(meaning(&variant), meaning(FULL.as_bytes()), "{}", String::from_utf8_lossy(&variant));
    }
}

#[test]
fn an_error_names_its_line_its_key_and_what_was_expected() {
    let kill = |command: &str| format!("- kill: {{nodes: n1, command: {command}, undo: [up]}}");
    let cases = [
        ("timeout: 1m30s", "timout: 1s", ":7:5: targets[0].timout: unknown key; did you mean `timeout`?"),
        ("1m30s", "90", ":7:5: targets[0].timeout: expected a duration with its unit"),
        ("1m30s", "1M", "`m` is minutes"),
        ("rate: 200", "rate: .nan", ":6:5: targets[0].rate: expected requests a second"),
        ("rate: 200", "rate: 200\n    rate: 300", ":7:5: duplicate key `rate`; it is first set on line 6"),
        ("rate: 200", "rate: 200\n    via: api-proxy", "capped at 50"),
        ("rate: 200", "path: /a/%2e%2e/b", "no `..`"),
        ("rate: 200", "headers: {Accept: a, accept: b}", "duplicate header"),
        ("rate: 200", "headers: {Authorization: 'Bearer ${TOKEN}'}", "is not expanded"),
        ("rate: 2\n", "path: /x\n", ":11:5: targets[1].path: is not used with `url`"),
        ("name: edge", "name: checkout", ":9:5: targets[1].name: another target is named"),
        ("404", "4040", ":8:28: targets[0].expect.status[1]: expected a whole number from 100 to 599"),
        ("- drain:", "- drian:", ":14:5: steps[0]: `drian` is not known; did you mean `drain`?"),
        ("      force", "    force", ":16:5: steps[0].force: indent it under `drain`"),
        ("      force", "\tforce", "indent with spaces"),
        ("      force", "\u{a0}     force", ":16:1: is indented with a no-break space"),
        (
            "hosting: checkout",
            "hosting: chekout",
            "steps[0].drain.nodes.hosting: no target is named `chekout`; did you",
        ),
        ("hosting: checkout", "hosting: edge", "needs a `service`"),
        ("count: all", "count: 0", "expected `all` or a number"),
        ("{pool: web, spot: true}", "'pool in web'", ":15:34: steps[0].drain.nodes.labels: "),
        ("- uncordon", "- cordon: {nodes: [../secrets]}", "expected a node's name"),
        ("- uncordon", "- cordon: {nodes: []}", "is empty"),
        ("- uncordon", "- drain", ":17:5: steps[1].drain: the key `nodes` is missing"),
        ("- uncordon", &kill("[down, '{nod}']"), "command[1]: unknown placeholder `{nod}`; did you mean `node`?"),
        ("- uncordon", &kill("[down, {node}]"), "quote one that starts with `{`"),
        ("- uncordon", &kill("[shutdown now]"), "there is no shell"),
        ("- uncordon", "- exec: {command: [echo, '{node}']}", "only in a `kill` step"),
        ("99.9%", "0.999", "expected a percentage with its sign"),
        ("safety:", "safety:\n  context:", ":21:3: safety.context: has no value"),
        ("safety:", "safety:\n  context: “staging”", "typographic quotes"),
        ("safety:", "---\nsafety:", ":20:1: a second YAML document"),
        ("Berlin", "Berln", "did you mean `Europe/Berlin`?"),
        ("2027-01-01", "01-02-27", "year-month-day"),
        ("version: 1", "version: 2\nnew_key: 1", ":1:1: version: expected 1"),
        ("- uncordon", "- drain: n1", ":17:5: steps[1].drain: expected keys and values (nodes, parallel, timeout"),
        ("- uncordon", "- drain: {nodes: }", ":17:13: steps[1].drain.nodes: has no value"),
        ("- uncordon", "- uncordon: {nodes: }", "steps[1].uncordon.nodes: has no value"),
        ("- uncordon", "- [drain]", "steps[1]: expected one of: cordon, uncordon"),
        ("- uncordon", "- exec: {command: ls}", "expected a list, as `[a, b]`"),
        ("- uncordon", "- exec: {command: [test, ! -f, x]}", "YAML tags are not read"),
        ("rate: 200", "connections:", ":6:5: targets[0].connections: has no value"),
        ("force: true", "force: maybe", ":16:7: steps[0].drain.force: expected true or false"),
        ("hosting: checkout,", "covering: true,", "covering: chooses the nodes itself"),
        ("- uncordon", "- cordon: {nodes: {covering: true}}", "covering: applies only to a `drain`"),
        ("- uncordon", "- drain: {nodes: {covering: true}, parallel: true}", "takes one node at a time"),
        ("force: true", "on_trouble: ignore", "expected one of: stop, continue"),
        ("version: 1", "apiVersion: v1", "a Kubernetes manifest"),
    ];
    for (from, to, expected) in cases {
        let message = read(edited(from, to).as_bytes()).expect_err(to);
        assert!(message.starts_with("p.yaml:") && message.contains(expected), "{to}: {message}");
    }
}

#[test]
fn text_that_yaml_could_take_for_something_else_stays_as_written() {
    for text in ["1.10", "no", "Y", "0755", "0x1F", "1e3", "+1", "-0", "1_000", ".inf", "True", "99999999999999999999"]
    {
        let keys = format!("body: &it {text}\n    headers: {{{text}: *it}} # é");
        let yaml = edited("rate: 200", &keys).replace("- uncordon", "- exec: {command: [echo, *it]}");
        let playbook = read(format!("# Касса\n{yaml}").as_bytes()).unwrap();
        for playbook in [read(playbook.source.reveal().unwrap().as_bytes()).unwrap(), playbook] {
            let Protocol::Http(http) = &playbook.targets[0].protocol else { panic!() };
            let Step::Exec(action) = &playbook.steps[1] else { panic!() };
            assert_eq!(http.body, Some(Secret::Literal(text.into())));
            assert_eq!(http.headers, [(text.parse().unwrap(), Secret::Literal(text.into()))]);
            assert_eq!(action.command, ["echo", text]);
        }
    }
}

#[test]
fn any_text_survives_quoting_and_decoding() {
    let mut random = fastrand::Rng::with_seed(11);
    let characters: Vec<_> = " \n\r\t:-[]{},&*!|>'\"\\#%?~<0.ny\0\x7f\u{85}\u{a0}\u{2028}\u{feff}é".chars().collect();
    for _ in 0..300 {
        let text: String = (0..random.usize(..6)).map(|_| random.choice(&characters).unwrap()).collect();
        let yaml = format!(
            "version: 1\nname: a\nsteps: [uncordon]\ntargets:\n- service: a\n  body: {}",
            starter::quoted(&text)
        );
        let Protocol::Http(http) = read(yaml.as_bytes()).unwrap().targets.remove(0).protocol else { panic!() };
        assert_eq!(http.body.unwrap().reveal().unwrap(), text);
    }
}

#[test]
fn an_ignored_key_that_is_tolerated_gets_a_warning() {
    let cases = [
        ("https://shop.invalid/cart", "http://shop.invalid\n    tls: {insecure: true}", "11:5: targets[1].tls"),
        ("rate: 2\n", "tls: {insecure: true, ca: ca.pem}\n", "11:27: targets[1].tls.ca"),
        ("rate: 200", "via: api-proxy\n    connections: reused", "7:5: targets[0].connections"),
    ];
    for (from, to, place) in cases {
        let [warning] = &read(edited(from, to).as_bytes()).unwrap().warnings[..] else { panic!("{to}") };
        assert!(warning.to_string().starts_with(&format!("p.yaml:{place}: is ignored")), "{warning}");
    }
    assert!(read(edited("rate: 2\n", "tls: {ca: ca.pem}\n").as_bytes()).unwrap().warnings.is_empty());
}

#[test]
fn braces_that_are_not_placeholders_are_left_alone() {
    let command = r#"- kill: {nodes: n1, command: [sh, '${x} {{name}} {"a":1} {.status} {node}'], undo: [up]}"#;
    read(edited("- uncordon", command).as_bytes()).unwrap();
}

#[test]
fn a_selection_that_says_nothing_is_left_for_the_guard() {
    for (nodes, empty) in
        [("{}", true), ("{count: all, random: true}", true), ("{labels: {}}", true), ("{random: true}", false)]
    {
        let playbook = read(edited("- uncordon", &format!("- cordon: {{nodes: {nodes}}}")).as_bytes()).unwrap();
        let Step::Cordon(Cordon { nodes: Selection::Matching(criteria) }) = &playbook.steps[1] else { panic!() };
        assert_eq!(criteria.labels.as_ref().is_some_and(|labels| labels.is_empty()), empty, "{nodes}");
    }
}

#[test]
fn input_beyond_the_limits_is_refused() {
    let level = |n: usize| format!("a{}: &a{} [{}]\n", n + 1, n + 1, format!("*a{n},").repeat(9));
    let laughs = format!("a0: &a0 ha\n{}", (0..12).map(level).collect::<String>());
    let tower = format!("a0: &a0 x\n{}", (0..99).map(|n| format!("a{0}: &a{0} [*a{n}]\n", n + 1)).collect::<String>());
    let cases = [
        (laughs.into_bytes(), "8 MiB"),
        (tower.into_bytes(), "32 deep"),
        ("- ".repeat(100_000).into_bytes(), "32 deep"),
        (b"a: &a [*a]".to_vec(), "its own anchor"),
        (edited("  - uncordon\n", &"  - uncordon\n".repeat(999)).into_bytes(), "1 to 1000 steps"),
        (b"# nothing\n".to_vec(), "is empty"),
        (b"version: 1\nname: caf\xe9".to_vec(), ":2:10: is not UTF-8"),
    ];
    for (bytes, expected) in cases {
        let message = read(&bytes).unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn damaged_playbooks_are_read_or_refused_by_name() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut refused = 0;
    for _ in 0..2000 {
        let mut bytes = FULL.as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            bytes[at] = random.choice(*b" \n\t:-[]{},&*!|>'\"#%?09e\xc3\0").unwrap();
        }
        if let Err(message) = read(&bytes) {
            assert!(message.starts_with("p.yaml"), "{message}");
            refused += 1;
        }
    }
    assert!(refused > 1000, "{refused}");
}

#[test]
fn secrets_reach_neither_the_kept_copy_nor_a_message() {
    let text = r#"version: 1
name: secrets # was: hunter0
targets:
  - name: a
    url: https://me:hunter1%21@shop.invalid/cart?api_key=hunter2&page=1
    headers: {authorization: &token Bearer hunter3hunter3, Cookie: id=hunter4, Accept: text/html}
  - {service: b, path: "/?token=hunter5", body: {env: PATH}}
steps: [exec: {command: [curl, -H, *token]}]
notify: {url: "https://hooks.invalid/T0/hunter6", format: slack}
"#;
    let playbook = read(text.as_bytes()).unwrap();
    assert!(!playbook.redacted.contains("hunter"), "{}", playbook.redacted);
    assert!(playbook.redacted.contains("text/html") && playbook.redacted.contains("env: PATH"));
    assert_eq!(read(playbook.redacted.as_bytes()).unwrap().literal_secrets(), [""; 0]);

    let redactor = playbook.redactor();
    let path = std::env::var("PATH").unwrap();
    for value in
        ["hunter1!", "hunter2", "hunter3hunter3", "id=hunter4", "hunter5", "https://hooks.invalid/T0/hunter6", &path]
    {
        assert_eq!(redactor.scrub(value), "REDACTED", "{value}");
    }
    assert_eq!(redactor.scrub("page=1"), "page=1");
    let unset = read(text.replace("PATH", "GAMEDAY_NEVER_SET").as_bytes()).unwrap().check_variables().unwrap_err();
    assert!(unset.to_string().contains("GAMEDAY_NEVER_SET"));

    for (from, to) in [
        ("{url: \"https://hooks.invalid/T0/hunter6\", format: slack}", "https://hooks.invalid/hunter6"),
        ("{env: PATH}", "!!int hunter7"),
        ("{env: PATH}", "*hunter7"),
        ("https://me", "htps://me"),
        ("Cookie: id", "Cookie:id"),
        ("{env: PATH}", "{env: hunter-7}"),
    ] {
        let message = read(text.replace(from, to).as_bytes()).unwrap_err();
        assert!(!message.contains("hunter"), "{message}");
    }
}

#[test]
fn a_redacted_url_keeps_its_host_and_path() {
    assert_eq!(redact_url("https://a:b@shop.invalid/x?k=v&bare#f"), "https://shop.invalid/x?k=REDACTED&REDACTED");
    assert_eq!(redact_url("me:secret@shop.invalid"), "REDACTED");
}
