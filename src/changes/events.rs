//! Events on the nodes that a run touches, for whoever is on call.

use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::journal::Header;
use crate::k8s::client::{Cluster, nodes};

const LAST_POSTS: Duration = Duration::from_secs(3);

/// Posts Events in the background, so that none holds up a change or an undo.
pub struct NodeEvents {
    cluster: Cluster,
    drill: String,
    run: String,
    posts: Mutex<Vec<JoinHandle<()>>>,
}

impl NodeEvents {
    pub fn new(cluster: Cluster, header: &Header) -> Self {
        let drill = format!("Game day {} by {}", header.playbook, header.setting.operator);
        Self { cluster, drill, run: header.setting.run.clone(), posts: Mutex::default() }
    }

    /// `what` continues "Game day NAME by OPERATOR".
    pub fn post(&self, node: &str, uid: &str, reason: &'static str, what: &str) {
        let message = format!("{} {what} (run {})", self.drill, self.run);
        let (cluster, node, uid) = (self.cluster.clone(), node.to_owned(), uid.to_owned());
        let post = tokio::spawn(async move { nodes::post_event(&cluster, &node, &uid, reason, &message).await });
        self.posts.lock().push(post);
    }

    /// Waits a moment for the posts that are under way.
    pub async fn finish(&self) {
        let posts = std::mem::take(&mut *self.posts.lock());
        let _ = timeout(LAST_POSTS, join_all(posts)).await;
    }
}
