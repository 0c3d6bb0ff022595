use super::address::Address;
use super::*;

fn yaml<T: serde::de::DeserializeOwned>(text: &str) -> T {
    serde_json::from_value(serde_yaml::from_str(text).unwrap()).unwrap()
}

fn checkout() -> Service {
    yaml("{metadata: {name: checkout, namespace: shop}, spec: {ports: [{name: web, port: 80, targetPort: app}]}}")
}

fn served<'a>(service: &'a Service, path: &str) -> ServedPort<'a> {
    ServedPort { service, port: &service.spec.ports[0], path: path.into(), https: false }
}

fn shown(addresses: Vec<Address>) -> Vec<String> {
    addresses.into_iter().map(|address| format!("{} {}", address.url, address.host.unwrap_or_default())).collect()
}

#[test]
fn only_a_probe_on_the_served_port_gives_the_path() {
    for (probed, path) in [("8080", "/ready"), ("app", "/ready"), ("9090", "/")] {
        let container = format!(
            "{{ports: [{{name: app, containerPort: 8080}}], readinessProbe: {{httpGet: {{path: ready, port: {probed}}}}}}}"
        );
        let pod = yaml(&format!("spec: {{containers: [{container}]}}"));
        let service = checkout();
        assert_eq!(ServedPort::new(&service, &service.spec.ports[0], &[pod]).path, path);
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
            shown(ingress::addresses(&yaml(&ingress.replace("'P'", &format!("'{routed}'"))), &served)),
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
    assert_eq!(shown(ingress::addresses(&ingress, &served)), ["http://192.0.2.1/ "]);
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
    assert_eq!([chosen(None), chosen(Some("metrics")), chosen(Some("9090"))], [Ok(3000), Ok(9090), Ok(9090)]);
    let refusal = "Service shop/a has no TCP port dns to send HTTP to; its ports are [53/UDP, 9090/TCP, 3000/TCP]";
    assert_eq!(chosen(Some("dns")), Err(refusal.into()));
}
