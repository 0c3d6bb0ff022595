//! Finds the ways to a Service, tries each, and writes a playbook for the best that works.

use std::path::Path;

use futures_util::future::join_all;

use super::{print, say};
use crate::k8s::client::routes::{self, Endpoint, Entrance};
use crate::k8s::client::{Access, Cluster, proxy};
use crate::k8s::objects::{Meta, Service, ServicePort};
use crate::playbook::starter::{Starter, quoted};
use crate::playbook::{self, ServiceRef};
use crate::probe::Generator;
use crate::terminal::exit::{Exit, Failure};
use crate::text::some_of;

#[derive(clap::Args)]
#[command(after_help = "Example: gameday init --service shop/checkout > checkout.yaml")]
pub struct Args {
    /// The Service to drill
    #[arg(long, value_name = "[NS/]NAME[:PORT]")]
    service: ServiceRef,
}

/// A way for requests to reach the Service.
struct Way {
    description: String,
    url: String,
    /// The target's keys that choose it.
    keys: Vec<String>,
    through_api: bool,
}

pub async fn run(args: Args, access: &Access) -> Result<Exit, Failure> {
    let cluster = access.connect().await?;
    let service = find_service(&cluster, &args.service).await?;
    let port = choose_port(&service, args.service.port.as_deref())?;
    let (ways, inside) = find_ways(&cluster, &service, port).await?;
    let reference = format!("{}:{}", service.metadata.key(), port.port);
    let guard = guard(&cluster).await;
    let text = |way: &Way, others: &[String]| {
        let (name, guard) = (&service.metadata.name, guard.clone());
        Starter { name, service: &reference, way: &way.keys, through_api: way.through_api, others, guard }.text()
    };

    let answers = join_all(ways.iter().map(|way| try_way(&cluster, way, text(way, &[])))).await;
    let working = answers.iter().position(Result::is_ok);
    let chosen = working.unwrap_or(inside);
    let outcome = |(way, answer): (&Way, &Result<(), String>)| match answer {
        Ok(()) => format!("{} works", way.description),
        Err(cause) => format!("{} fails: {cause}", way.description),
    };
    let mut outcomes: Vec<_> = ways.iter().zip(&answers).map(outcome).collect();
    say(&format!("From this machine to {reference}:\n  {}", outcomes.join("\n  ")));
    outcomes.remove(chosen);
    let text = text(&ways[chosen], &outcomes);
    playbook::parse(&text, Path::new("the playbook for this Service"))?;
    say(&advice(working.map(|index| &ways[index])));
    print(&text)?;
    Ok(Exit::Pass)
}

fn advice(working: Option<&Way>) -> String {
    match working {
        Some(way) if way.through_api => {
            "The playbook goes through the API server, which bypasses kube-proxy: it can prove an \
            outage, but not its absence. For a full measurement, remove `via` and either set a `url` or use \
            `gameday run --in-cluster --image IMAGE`."
                .into()
        }
        Some(way) => {
            format!("The playbook uses {}. Next: `gameday plan FILE`, then `gameday run FILE`.", way.description)
        }
        None => {
            "No way works from here as it stands. If the Service answered, set the playbook's `path`, `headers` or \
            `expect`. If not, set a `url`, or use `gameday run --in-cluster --image IMAGE`."
                .into()
        }
    }
}

async fn find_service(cluster: &Cluster, wanted: &ServiceRef) -> Result<Service, Failure> {
    let (namespace, name) = (wanted.namespace.as_ref().unwrap_or(&cluster.namespace), &wanted.name);
    let services = format!("/api/v1/namespaces/{namespace}/services");
    match cluster.find::<Service>(&format!("{services}/{name}")).await? {
        Some(service) if service.spec.r#type == "ExternalName" => Err(Failure::refused(format!(
            "Service {namespace}/{name} is an ExternalName, and has no pods here to drill; name the Service behind it"
        ))),
        Some(service) => Ok(service),
        None => {
            let known = cluster.list::<Service>(&services, &[]).await.map(|page| page.items).unwrap_or_default();
            let hint = match some_of(known.iter().map(|service| &service.metadata.name), 10) {
                names if names.is_empty() => "`kubectl get services -A` lists them".into(),
                names => format!("that namespace has: {names}"),
            };
            Err(Failure::refused(format!("there is no Service {namespace}/{name}; {hint}")))
        }
    }
}

fn choose_port<'a>(service: &'a Service, wanted: Option<&str>) -> Result<&'a ServicePort, Failure> {
    let tcp = || service.spec.ports.iter().filter(|port| matches!(port.protocol.as_str(), "TCP" | ""));
    let for_users = |port: &&ServicePort| {
        let named =
            [&port.name, &port.app_protocol].iter().any(|name| matches!(name.as_str(), "http" | "https" | "web"));
        (!named, !matches!(port.port, 80 | 443 | 8080), port.name.contains("metrics"))
    };
    let port = match wanted {
        Some(wanted) => tcp().find(|port| port.name == wanted || wanted.parse() == Ok(port.port)),
        None => tcp().min_by_key(for_users),
    };
    port.ok_or_else(|| {
        let ports = some_of(service.spec.ports.iter().map(|port| format!("{}/{}", port.port, port.protocol)), 10);
        let (service, wanted) = (service.metadata.key(), wanted.map(|port| format!(" {port}")).unwrap_or_default());
        Failure::refused(format!("Service {service} has no TCP port{wanted} to send HTTP to; its ports are [{ports}]"))
    })
}

/// The nearest to what users take comes first. Also returns the index of the one to use inside the cluster.
async fn find_ways(cluster: &Cluster, service: &Service, port: &ServicePort) -> Result<(Vec<Way>, usize), Failure> {
    let pods = routes::pods_of(cluster, service).await?;
    if pods.is_empty() {
        say(&format!("Service {} selects no pod now, so a drill would be refused.", service.metadata.key()));
    }
    let endpoint = Endpoint::of(port, &pods);
    let mut keys = vec![format!("path: {}", quoted(&endpoint.path))];
    keys.extend(endpoint.https.then(|| "scheme: https".into()));

    let mut ways: Vec<_> = routes::public(cluster, service, port, &endpoint).await.into_iter().map(by_url).collect();
    let inside = ways.len();
    if let Some(address) = service.cluster_ip() {
        let way = by_url(endpoint.at("the ClusterIP", address, port.port));
        ways.push(Way { keys: [&keys, &way.keys[1..]].concat(), ..way });
    }
    ways.extend(routes::node_port(cluster, service, port, &endpoint, &pods).await.map(by_url));

    keys.push("via: api-proxy # bypasses kube-proxy: it can prove an outage, but not its absence".into());
    let Meta { namespace, name, .. } = &service.metadata;
    let url = proxy::url(namespace, name, port.port, Some(&port.name), endpoint.https, &endpoint.path);
    ways.push(Way { description: "the API server's proxy (via: api-proxy)".into(), url, keys, through_api: true });
    Ok((ways, inside))
}

fn by_url(Entrance { through, url, host, insecure }: Entrance) -> Way {
    let mut keys = vec![format!("url: {}", quoted(&url))];
    keys.extend(host.map(|host| format!("headers: {{Host: {}}}", quoted(&host))));
    keys.extend(insecure.then(|| "tls: {insecure: true} # or give the pods' `ca` and `server_name`".into()));
    Way { description: format!("{through} ({url})"), url, keys, through_api: false }
}

/// With the very request that the drill would send.
async fn try_way(cluster: &Cluster, way: &Way, text: String) -> Result<(), String> {
    let playbook = playbook::parse(&text, Path::new("its playbook")).map_err(|error| error.to_string())?;
    let relay = way.through_api.then(|| proxy::relay(cluster));
    let generator = Generator::new(&playbook.targets[0], &way.url, relay).map_err(|error| format!("{error:#}"))?;
    generator.try_once().await.map_err(|trouble| trouble.to_string())
}

async fn guard(cluster: &Cluster) -> Option<(&'static str, String)> {
    let system = cluster.get::<serde_json::Value>("/api/v1/namespaces/kube-system").await.unwrap_or_default();
    let uid = system["metadata"]["uid"].as_str().map(|uid| ("cluster_uid", uid.to_owned()));
    uid.or(cluster.context.clone().map(|context| ("context", context)))
}
