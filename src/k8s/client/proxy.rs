//! Requests to a Service through the API server, for `via: api-proxy`.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Method, Request, Response, Uri};
use http_body_util::BodyExt;
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::Cluster;
use crate::probe::{MOST_BODY_BYTES, Relay, RelayFailed};
use crate::text::clipped;

/// The host only stands for the API server: the relay uses the path alone.
pub fn url(namespace: &str, service: &str, port: u16, port_name: Option<&str>, https: bool, path: &str) -> String {
    let scheme = if https { "https:" } else { "" };
    let port = port_name.filter(|name| !name.is_empty()).map_or(port.to_string(), str::to_owned);
    format!(
        "https://kubernetes.default.svc/api/v1/namespaces/{namespace}/services/{scheme}{service}:{port}/proxy{path}"
    )
}

pub fn relay(cluster: &Cluster) -> Arc<dyn Relay> {
    Arc::new(ServiceProxy { cluster: cluster.clone(), runtime: Handle::current() })
}

struct ServiceProxy {
    cluster: Cluster,
    runtime: Handle,
}

impl ServiceProxy {
    /// The client's connections are shared with the restore, so none may belong to the load's runtime.
    async fn at_home<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> Option<T> {
        let (mut sender, receiver) = oneshot::channel();
        self.runtime.spawn(async move {
            tokio::select! {
                done = work => drop(sender.send(done)),
                () = sender.closed() => {}
            }
        });
        receiver.await.ok()
    }
}

impl Relay for ServiceProxy {
    fn name(&self) -> &str {
        "the API server"
    }

    fn send(&self, request: Request<Bytes>) -> BoxFuture<'_, Result<Response<Bytes>, RelayFailed>> {
        let answer = self.at_home(exchange(self.cluster.clone(), request));
        Box::pin(async { answer.await.unwrap_or_else(|| Err(RelayFailed("the run is ending".into()))) })
    }

    fn answers(&self) -> BoxFuture<'_, bool> {
        let cluster = self.cluster.clone();
        // Not /version, which priority and fairness may let through while it queues the rest.
        let answer = self.at_home(async move { cluster.call::<Value>(Method::GET, "/api", None).await.is_ok() });
        Box::pin(async { answer.await == Some(true) })
    }
}

async fn exchange(cluster: Cluster, mut request: Request<Bytes>) -> Result<Response<Bytes>, RelayFailed> {
    *request.uri_mut() = request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
    let answer = cluster.send(request.map(Into::into)).await.map_err(|error| RelayFailed(error.message))?;
    let (head, mut rest) = answer.into_parts();
    let mut body = Vec::new();
    while body.len() <= MOST_BODY_BYTES
        && let Some(frame) = rest.frame().await
    {
        let frame = frame.map_err(|_| RelayFailed("the API server's answer broke off".into()))?;
        body.extend_from_slice(frame.data_ref().map_or(&[][..], |data| data));
    }
    let response = Response::from_parts(head, Bytes::from(body));
    match own_trouble(&response) {
        Some(trouble) => Err(RelayFailed(format!("the API server answered {}: {trouble}", response.status()))),
        None => Ok(response),
    }
}

/// Why an answer tells of the API server, or of what stands before it, and not of the Service.
fn own_trouble(response: &Response<Bytes>) -> Option<String> {
    let code = response.status().as_u16();
    if code < 400 {
        return None;
    }
    let status: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    let plain = String::from_utf8_lossy(response.body());
    if status["kind"] == "Status" {
        let message = status["message"].as_str().unwrap_or_default();
        // "No agent available" is the control plane's tunnel to the nodes, which a drain can move.
        let dialled = message.starts_with("error trying to reach service") && !message.contains("No agent available");
        (!dialled && !message.starts_with("no endpoints available")).then(|| clipped(message, 300))
    } else if plain.starts_with("Too many requests, please try again later") || plain.starts_with("The apiserver ") {
        Some(clipped(plain.trim(), 300))
    } else {
        // The API server stamps everything that passes through it.
        (!response.headers().contains_key("audit-id")).then(|| "a proxy in front of it gave that answer".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_api_servers_own_trouble_is_not_the_services() {
        let status = |message: &str| serde_json::json!({"kind": "Status", "message": message}).to_string();
        let cases = [
            (503, status("no endpoints available for service \"checkout\""), true, false),
            (503, status("error trying to reach service: dial tcp: connection refused"), true, false),
            (500, "the application's own error".into(), true, false),
            (429, "slow down, says the application".into(), true, false),
            (503, status("error trying to reach service: No agent available"), true, true),
            (403, status("services \"checkout\" is forbidden"), true, true),
            (500, status("etcdserver: request timed out"), true, true),
            (429, "Too many requests, please try again later.\n".into(), true, true),
            (502, "<h1>Bad Gateway</h1>".into(), false, true),
        ];
        for (code, body, stamped, own) in cases {
            let response = Response::builder().status(code).header(if stamped { "audit-id" } else { "via" }, "1");
            assert_eq!(own_trouble(&response.body(body.clone().into()).unwrap()).is_some(), own, "{body}");
        }
    }
}
