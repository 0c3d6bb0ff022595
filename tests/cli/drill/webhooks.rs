//! Notifications. The scripted server stands in for the webhooks too.

use apiserver::Fate;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::harness::{RUN, Site, finish};

/// Webhooks under `/broken` fail, those under `/silent` never answer, and those under `/hooks` work.
pub fn site(changes: &str) -> Site {
    let site = Site::new(changes);
    site.server.script(|call| match call.path.split('/').nth(1) {
        Some("hooks") => Fate::Answer(200, ""),
        Some("broken") => Fate::Fail(500),
        Some("silent") => Fate::Hang,
        _ => Fate::Serve,
    });
    site
}

pub fn posts(site: &Site, prefix: &str) -> Vec<Value> {
    site.server.calls(|call| call.path.starts_with(prefix)).into_iter().map(|logged| logged.call.body).collect()
}

pub fn events(posts: &[Value]) -> Value {
    posts.iter().map(|post| post["event"].clone()).collect()
}

#[test]
fn whoever_is_on_call_is_told_of_the_start_the_abort_and_the_end() {
    let site = site("notify: {url: 'http://SERVER/hooks/a'}");
    let running = site.start_until_cordoned(&mut site.gameday(RUN));
    running.signal(Signal::INT);
    running.finish().expect(4);
    let told = posts(&site, "/hooks");
    assert_eq!(events(&told), json!(["started", "aborted", "ended"]));
    assert_eq!(json!([told[1]["cause"], told[2]["exit_code"], told[2]["restored"]]), json!(["signal", 4, true]));
    let text = |index: usize| told[index]["text"].as_str().unwrap();
    assert!(text(0).contains("on scripted was started") && text(0).contains("steps: cordon n1, wait"), "{}", text(0));
    assert!(text(1).contains("at `cordon n1`") || text(1).contains("at `wait"), "{}", text(1));
}

#[test]
fn a_broken_or_silent_webhook_changes_nothing_and_its_path_stays_secret() {
    let site = site(
        "steps: [wait: 0s], notify: [{url: 'http://SERVER/hooks/s3cret'}, {url: 'http://SERVER/broken/s3cret', format: slack},
                                     {url: 'http://SERVER/silent/s3cret'}]",
    );
    let finished = finish(&mut site.gameday(RUN)).expect(5);
    let finished = finished.says("notify[1] may not have been told").says("notify[2] may not have been told");
    let told = posts(&site, "/hooks");
    assert_eq!(events(&told), json!(["started", "ended"]));
    assert_eq!(told[1]["verdict"], "inconclusive");
    assert!(posts(&site, "/broken")[1]["text"].as_str().unwrap().contains("ended. INCONCLUSIVE"));
    for text in [finished.printed, site.read("run/playbook.yaml"), site.read("run/journal.jsonl")] {
        assert!(!text.contains("s3cret"), "{text}");
    }
}
