use super::address::Address;
use super::*;

fn yaml<T: serde::de::DeserializeOwned>(text: &str) -> T {
    serde_json::from_value(serde_yaml::from_str(text).unwrap()).unwrap()
}

fn checkout() -> Service {
    yaml("{metadata: {name: checkout, namespace: shop}, spec: {ports: [{name: web, port: 80, targetPort: app}]}}")
}

fn served<'a>(service: &'a Service, path: &str) -> ServedPort<'a> {
    let request = Box::leak(Box::new(Request { path: path.into(), ..Request::default() }));
    ServedPort { service, port: &service.spec.ports[0], request }
}

fn shown(addresses: Vec<Address>) -> Vec<String> {
    addresses.into_iter().map(|address| format!("{} {}", address.url, address.host.unwrap_or_default())).collect()
}

/// The keys of each request that would be tried at the ClusterIP of a port, with comments left out.
fn tried(port: &str, probe: &str, around: &Surroundings) -> Vec<String> {
    let service: Service = yaml(&format!(
        "{{metadata: {{name: checkout, namespace: shop}}, spec: {{clusterIP: 10.0.0.1, ports: [{port}]}}}}"
    ));
    let pod: Pod = yaml(&format!(
        "spec: {{containers: [{{ports: [{{name: app, containerPort: 8080}}, {{name: store, containerPort: 6379}}], {probe}}}]}}"
    ));
    let ways = ways_by_place(&service, &service.spec.ports[0], &[&pod], around).into_iter().flatten();
    let keys = |way: Way| {
        let bare = way.keys.iter().map(|key| key.split('#').next().unwrap().trim()).filter(|key| !key.is_empty());
        Vec::from_iter(bare).join(", ")
    };
    ways.filter(|way| way.kind == WayKind::ClusterIp).map(keys).collect()
}

#[test]
fn the_root_is_tried_before_the_path_of_a_probe_on_the_served_port() {
    for (probed, paths) in [("8080", &["/", "/ready"][..]), ("app", &["/", "/ready"]), ("9090", &["/"])] {
        let probe = format!("readinessProbe: {{httpGet: {{path: ready, port: {probed}}}}}");
        let expected: Vec<_> = paths.iter().map(|path| format!("protocol: http, path: {path}")).collect();
        assert_eq!(tried("{port: 80, targetPort: app}", &probe, &Surroundings::default()), expected);
    }
}

#[test]
fn a_port_is_sent_only_what_it_is_known_to_speak() {
    let redis = r#"protocol: tcp, send: "PING\r\n", expect: {body_contains: PONG}"#;
    for (port, probe, first) in [
        ("{name: http-web, port: 3000}", "", Some("protocol: http, path: /")),
        ("{name: https, port: 8443}", "", Some("protocol: http, path: /, scheme: https, tls: {insecure: true}")),
        ("{port: 8080}", "livenessProbe: {httpGet: {port: app}}", Some("protocol: http, path: /")),
        ("{name: redis-exporter, port: 9121}", "", Some("protocol: http, path: /")),
        ("{port: 80, appProtocol: kubernetes.io/h2c}", "", Some("protocol: http2, path: /")),
        ("{name: grpc, port: 8080}", "readinessProbe: {httpGet: {port: app}}", Some("protocol: grpc")),
        (
            "{name: http, port: 8080}",
            "readinessProbe: {grpc: {port: 8080, service: cart}}",
            Some("protocol: grpc, health_service: cart"),
        ),
        ("{name: tcp-redis, port: 7000}", "", Some(redis)),
        ("{name: http, port: 80, targetPort: 6379}", "", Some(redis)),
        ("{name: web, port: 80, targetPort: store}", "", Some(redis)),
        ("{port: 53, protocol: UDP}", "", Some("protocol: dns, query: kubernetes.default.svc.cluster.local")),
        ("{port: 8080}", "readinessProbe: {tcpSocket: {port: app}}", Some("protocol: tcp")),
        ("{port: 443}", "", Some("protocol: tcp")),
        ("{name: tcp, port: 80}", "", Some("protocol: tcp")),
        ("{port: 3306}", "", None),
        ("{name: statsd, port: 8125, protocol: UDP}", "", None),
    ] {
        assert_eq!(tried(port, probe, &Surroundings::default()).first().map(String::as_str), first, "{port}");
    }
}

#[test]
fn a_port_that_an_ingress_publishes_speaks_http() {
    let ingress = yaml(
        "spec: {rules: [{host: a.invalid, http: {paths: [{path: /, backend: {service: {name: checkout, port: {number: 3000}}}}]}}]}",
    );
    let around = Surroundings { ingresses: vec![ingress], ..Surroundings::default() };
    assert_eq!(tried("{port: 3000}", "", &around), ["protocol: http, path: /"]);
}

#[test]
fn an_ingress_is_also_tried_at_the_controller_of_its_class() {
    let service = checkout();
    let ingress = yaml(
        "spec: {ingressClassName: traefik, rules: [{host: a.invalid, http: {paths: [
           {path: /cart, backend: {service: {name: checkout, port: {name: web}}}}]}}]}",
    );
    let controller = |service: &str, port, https| surroundings::ControllerAddress {
        service: service.into(),
        kind: "the NodePort",
        host: "192.0.2.1".into(),
        port,
        https,
    };
    let all = [
        controller("a/kong", 30001, false),
        controller("a/traefik", 30443, true),
        controller("a/traefik", 30080, false),
    ];
    let addresses = shown(ingress::addresses(&ingress, &served(&service, "/"), &all));
    assert_eq!(addresses, ["http://a.invalid/cart ", "http://192.0.2.1:30080/cart a.invalid"]);
}

#[test]
fn probes_take_a_route_where_there_is_one_and_never_the_services_own_load_balancer() {
    let service: Service = yaml(
        "{metadata: {name: checkout, namespace: shop, annotations: {gameday.dev/path: /}},
          spec: {type: LoadBalancer, clusterIP: 10.0.0.1, ports: [{name: web, port: 80}]},
          status: {loadBalancer: {ingress: [{ip: 192.0.2.9}]}}}",
    );
    let ingress = || {
        yaml(
            "{spec: {defaultBackend: {service: {name: checkout, port: {name: web}}}},
              status: {loadBalancer: {ingress: [{ip: 192.0.2.1}]}}}",
        )
    };
    let (kind, host) = (surroundings::CLUSTER_IP, "10.0.0.2".into());
    let controller =
        surroundings::ControllerAddress { service: "a/traefik".into(), kind, host, port: 80, https: false };
    for (ingresses, controllers, url) in [
        (vec![], vec![], "http://10.0.0.1/"),
        (vec![ingress()], vec![], "http://192.0.2.1/"),
        (vec![ingress()], vec![controller], "http://10.0.0.2/"),
    ] {
        let around = Surroundings { ingresses, controllers, ..Surroundings::default() };
        let ways = harmless::ways(&service, &service.spec.ports[0], None, &around);
        assert_eq!(harmless::for_probes(&ways, &service, &around).unwrap().url, url);
    }
}

#[test]
fn an_ingress_gives_a_path_that_it_sends_to_this_service() {
    let service = checkout();
    let served = served(&service, "/ready");
    for (routed, path) in [("/", "/ready"), ("/*", "/ready"), ("/cart(/|$)(.*)", "/cart"), ("/re", "/re")] {
        let ingress = "
            spec:
              tls: [{hosts: ['*.shop.invalid']}]
              rules:
                - {host: other.invalid, http: {paths: [{backend: {service: {name: other, port: {name: web}}}}]}}
                - {host: a.shop.invalid, http: {paths: [{path: 'P', backend: {service: {name: checkout, port: {name: web}}}}]}}
            status: {loadBalancer: {ingress: [{ip: '2001:db8::1'}]}}";
        let expected =
            [format!("https://a.shop.invalid{path} "), format!("https://[2001:db8::1]{path} a.shop.invalid")];
        assert_eq!(
            shown(ingress::addresses(&yaml(&ingress.replace("'P'", &format!("'{routed}'"))), &served, &[])),
            expected
        );
    }
}

#[test]
fn a_path_that_the_router_may_answer_itself_is_not_used() {
    let service = checkout();
    let served = served(&service, "/healthz");
    let ingress = yaml(
        "{spec: {defaultBackend: {service: {name: checkout, port: {number: 80}}}},
          status: {loadBalancer: {ingress: [{ip: 192.0.2.1}]}}}",
    );
    assert_eq!(shown(ingress::addresses(&ingress, &served, &[])), ["http://192.0.2.1/ "]);
}

#[test]
fn a_route_takes_its_scheme_and_port_from_its_listener() {
    let service = checkout();
    let route = yaml(
        "spec: {hostnames: [shop.invalid], parentRefs: [{name: edge, sectionName: plain}],
                rules: [{matches: [{path: {value: /cart}}], backendRefs: [{name: checkout, port: 80}]}]}",
    );
    let gateway = yaml(
        "{spec: {listeners: [{name: plain, protocol: HTTP, port: 8080}, {name: tls, protocol: HTTPS, port: 443}]},
          status: {addresses: [{value: 192.0.2.1}]}}",
    );
    let path = gateway::routed_path(&route, &served(&service, "/ready")).unwrap();
    let expected = ["http://shop.invalid:8080/cart ", "http://192.0.2.1:8080/cart shop.invalid"];
    assert_eq!(shown(gateway::addresses(&route, &gateway, &path)), expected);
}

#[test]
fn a_route_to_another_port_or_namespace_gives_no_way() {
    let service = checkout();
    for (backend, path) in [
        ("{name: checkout, port: 80, namespace: shop}", Some("/ready")),
        ("{name: checkout, port: 81}", None),
        ("{name: checkout, port: 80, namespace: other}", None),
        ("{name: cart, port: 80}", None),
    ] {
        let route = yaml(&format!("spec: {{rules: [{{backendRefs: [{backend}]}}]}}"));
        assert_eq!(gateway::routed_path(&route, &served(&service, "/ready")).as_deref(), path, "{backend}");
    }
}

#[test]
fn the_port_that_users_call_is_chosen_unless_one_is_named() {
    let service: Service = yaml(
        "{metadata: {name: a, namespace: shop}, spec: {ports: [{name: dns, port: 53, protocol: UDP},
          {name: metrics, port: 9090, protocol: TCP}, {name: http, port: 3000, protocol: TCP}]}}",
    );
    let chosen = |wanted| choose_port(&service, wanted).map(|port| port.port).map_err(|error| error.to_string());
    assert_eq!([chosen(None), chosen(Some("metrics")), chosen(Some("dns"))], [Ok(3000), Ok(9090), Ok(53)]);
    let refusal = "Service shop/a has no port web; its ports are [53/UDP, 9090/TCP, 3000/TCP]";
    assert_eq!(chosen(Some("web")), Err(refusal.into()));

    let dns: Service = yaml(
        "spec: {ports: [{name: metrics, port: 9153}, {name: dns-tcp, port: 53}, {name: dns, port: 53, protocol: UDP}]}",
    );
    assert_eq!(choose_port(&dns, None).unwrap().name, "dns");
}
