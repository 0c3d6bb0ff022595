//! Finds the Services that a workload's configuration names.

use std::collections::{BTreeMap, HashMap};

use crate::k8s::objects::{Service, Snapshot};

/// Aliases can form a loop.
const MOST_ALIASES: usize = 8;

/// A cluster's Services, by what a client could call them.
pub struct Directory<'a> {
    by_address: HashMap<&'a str, &'a Service>,
    /// By namespace and name.
    by_name: HashMap<(&'a str, &'a str), &'a Service>,
}

/// What some configuration refers to.
#[derive(Debug, Default)]
pub struct Mentions<'a> {
    /// By `namespace/name`.
    pub services: BTreeMap<String, &'a Service>,
    /// It has a host name, which takes DNS to resolve.
    pub has_names: bool,
}

impl<'a> Directory<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let services = || snapshot.services.iter();
        Self {
            by_address: services().filter_map(|service| Some((service.cluster_ip()?, service))).collect(),
            by_name: services().map(|it| ((it.metadata.namespace.as_str(), it.metadata.name.as_str()), it)).collect(),
        }
    }

    /// Reads values and files as a pod in `namespace` would. A bare word counts only where a host could stand.
    pub fn mentions(&self, texts: &[String], namespace: &str) -> Mentions<'a> {
        let mut mentions = Mentions::default();
        let lines = texts.iter().flat_map(|text| text.lines()).map(str::trim).filter(|line| !line.starts_with('#'));
        for (word, is_host) in lines.flat_map(words) {
            let by_address = self.by_address.get(word).copied();
            let by_name = self.named(word, namespace).filter(|_| is_host || word.contains('.'));
            let is_domain = is_host && word.contains('.') && word.ends_with(|c: char| c.is_ascii_alphabetic());
            mentions.has_names |= by_name.is_some() || is_domain;
            let service = by_address.or(by_name).map(|service| self.behind_aliases(service));
            mentions.services.extend(service.map(|service| (service.metadata.key(), service)));
        }
        mentions
    }

    /// The Service that one of type ExternalName stands for, or else itself.
    fn behind_aliases(&self, service: &'a Service) -> &'a Service {
        let aliased =
            |it: &&'a Service| self.named(it.spec.external_name.trim_end_matches('.'), &it.metadata.namespace);
        std::iter::successors(Some(service), aliased).take(MOST_ALIASES).last().unwrap_or(service)
    }

    /// The Service of `web`, `web.shop`, `web.shop.svc.cluster.local`, or any of those after one pod's name.
    fn named(&self, host: &str, namespace: &str) -> Option<&'a Service> {
        let find = |namespace: &str, name: &str| self.by_name.get(&(namespace, name)).copied();
        let labels: Vec<_> = host.split('.').take_while(|label| *label != "svc").collect();
        match labels[..] {
            [name] => find(namespace, name),
            [first, second] => {
                find(second, first).or_else(|| find(namespace, second).filter(|it| it.cluster_ip().is_none()))
            }
            [_, name, namespace] => find(namespace, name),
            _ => None,
        }
    }
}

/// The words of a line, each with whether it stands where a host does: in a URL, before a port, or as a whole value.
fn words(line: &str) -> Vec<(&str, bool)> {
    let is_separator = |c: char| !c.is_ascii_alphanumeric() && !"-._".contains(c);
    let mut words = Vec::new();
    let mut start = 0;
    for piece in line.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        let (before, after) = (&line[..start], &line[start + word.len()..]);
        let has_port = after.strip_prefix(':').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        let is_value = after.is_empty() && (before.is_empty() || before.ends_with('='));
        words.push((
            word.trim_end_matches('.'),
            before.ends_with("//") || before.ends_with('@') || has_port || is_value,
        ));
        start += piece.len();
    }
    words
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_service_is_found_by_its_address_or_where_its_name_is_a_host() {
        let service = |namespace, name, ip| json!({"metadata": {"namespace": namespace, "name": name}, "spec": {"clusterIP": ip}});
        let alias = |name, to| json!({"metadata": {"namespace": "shop", "name": name}, "spec": {"externalName": to}});
        let services = json!([
            alias("books", "ledger.pay.svc.cluster.local."),
            alias("loop", "loop.shop.svc"),
            service("shop", "api", "10.0.0.1"),
            service("shop", "db", "None"),
            service("pay", "ledger", "10.0.0.12")
        ]);
        let snapshot = Snapshot { services: serde_json::from_value(services).unwrap(), ..Snapshot::default() };
        let cases = [
            ("proxy_pass http://10.0.0.1;", "shop/api", false),
            ("10.0.0.123", "", false),
            ("http://api/cart", "shop/api", true),
            ("api", "shop/api", true),
            ("--upstream=api", "shop/api", true),
            ("é server api:8080; é", "shop/api", true),
            ("set $to ledger.pay.svc.cluster.local.;", "pay/ledger", true),
            ("postgres://me:secret@db-0.db/shop", "shop/db", true),
            ("db-0.db.shop.svc", "shop/db", true),
            ("https://example.com/api", "", true),
            ("location /api { the api is slow }", "", false),
            ("http://books/", "pay/ledger", true),
            ("http://loop/", "shop/loop", true),
            ("ledger:80", "", false),
            ("  # proxy_pass http://api;", "", false),
        ];
        for (text, wanted, has_names) in cases {
            let found = Directory::new(&snapshot).mentions(&[text.to_owned()], "shop");
            assert_eq!(
                (found.services.into_keys().collect::<String>().as_str(), found.has_names),
                (wanted, has_names),
                "{text}"
            );
        }
    }
}
