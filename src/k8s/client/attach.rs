//! A container's stdin and stdout, through the API server.

use std::any::Any;

use kube::api::{Api, AttachParams};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;

use super::api::ANSWER_DEADLINE;
use super::credentials::cause_of;
use super::{ApiError, Cluster};
use crate::k8s::objects::Meta;

const BUFFER: usize = 16 << 10;

/// The streams end when `carrier` is dropped. The container goes on.
pub struct Attached {
    pub stdin: Box<dyn AsyncWrite + Send + Unpin>,
    pub stdout: Box<dyn AsyncRead + Send + Unpin>,
    pub carrier: Box<dyn Any + Send>,
}

pub async fn attach(cluster: &Cluster, pod: &Meta, container: &str) -> Result<Attached, ApiError> {
    let what = format!("attach to pod {}", pod.key());
    let pods: Api<k8s_openapi::api::core::v1::Pod> = Api::namespaced(cluster.client().await, &pod.namespace);
    let streams = AttachParams::default().container(container).stdin(true).stdout(true).stderr(false);
    let streams = streams.max_stdin_buf_size(BUFFER).max_stdout_buf_size(BUFFER);
    let mut process = match timeout(ANSWER_DEADLINE, pods.attach(&pod.name, &streams)).await {
        Ok(Ok(process)) => process,
        Ok(Err(error)) => return Err(ApiError::unanswered(&what, cause_of(error))),
        Err(_) => return Err(ApiError::unanswered(&what, "no answer came")),
    };
    match (process.stdin(), process.stdout()) {
        (Some(stdin), Some(stdout)) => {
            Ok(Attached { stdin: Box::new(stdin), stdout: Box::new(stdout), carrier: Box::new(process) })
        }
        _ => Err(ApiError::refusal(&what, "it has no streams")),
    }
}
