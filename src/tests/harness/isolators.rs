//! A stand-in for the isolators' pods: the real agent as a task, whose firewall silences a scripted machine.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::io::{copy_bidirectional, duplex, split};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::World;
use crate::isolator::agent::{self, Firewall};
use crate::isolator::{Attacher, Terms};
use crate::k8s::client::attach::Attached;
use crate::k8s::client::{ApiError, Cluster};
use crate::k8s::objects::Pod;

const BUFFER: usize = 4096;

/// The state of all the isolators.
#[derive(Default)]
pub struct Isolators {
    /// What each reports to have dropped for its pods.
    pub dropped: AtomicU64,
    /// The node whose kernel refuses the rules.
    pub old_kernel: Mutex<Option<&'static str>>,
    drops_nothing: AtomicBool,
    silence: CancellationToken,
    agents: Mutex<JoinSet<()>>,
    streams: Mutex<JoinSet<()>>,
}

impl Isolators {
    /// Has their rules take no effect at all.
    pub fn drop_nothing(&self) {
        self.drops_nothing.store(true, Ordering::SeqCst);
    }

    /// From now on no bytes arrive, and nobody is told.
    pub fn cut_streams(&self) {
        self.silence.cancel();
    }

    /// Ends their processes, as SIGKILL does.
    pub fn kill(&self) {
        self.agents.lock().abort_all();
    }

    pub fn are_idle(&self) -> bool {
        let mut agents = self.agents.lock();
        while agents.try_join_next().is_some() {}
        agents.is_empty()
    }
}

impl World {
    /// The nodes for which there is an isolator's Job or pod.
    pub fn nodes_with_isolators(&self) -> BTreeSet<String> {
        let jobs = self.server.list("jobs").into_iter().map(|job| job["spec"]["template"].clone());
        let all = jobs.chain(self.server.list("pods"));
        let own = all.filter(|pod| pod["metadata"]["labels"]["app.kubernetes.io/component"] == "isolator");
        own.map(|pod| pod["spec"]["nodeName"].as_str().unwrap().to_owned()).collect()
    }
}

impl Attacher for World {
    fn attach<'a>(&'a self, _: &'a Cluster, pod: &'a Pod) -> BoxFuture<'a, Result<Attached, ApiError>> {
        let ((runner, mut near), (mut far, process)) = (duplex(BUFFER), duplex(BUFFER));
        let firewall = Kernel { world: self.clone(), node: pod.spec.node_name.clone(), timer: JoinSet::new() };
        let ((input, output), (stdout, stdin)) = (split(process), split(runner));
        self.isolators.agents.lock().spawn(async {
            let _ = agent::serve(firewall, Box::new(input), Box::new(output)).await;
        });
        let silence = self.isolators.silence.clone();
        self.isolators.streams.lock().spawn(async move {
            if silence.run_until_cancelled(copy_bidirectional(&mut near, &mut far)).await.is_none() {
                pending().await
            }
        });
        Box::pin(async { Ok(Attached { stdin: Box::new(stdin), stdout: Box::new(stdout), carrier: Box::new(()) }) })
    }
}

struct Kernel {
    world: World,
    node: String,
    timer: JoinSet<()>,
}

impl Firewall for Kernel {
    fn prepare(&mut self, _: &Terms) -> Result<()> {
        ensure!(*self.world.isolators.old_kernel.lock() != Some(&self.node), "the kernel is too old");
        Ok(())
    }

    fn arm(&mut self, time: Duration) -> Result<()> {
        let (server, node) = (self.world.server.clone(), self.node.clone());
        server.set_power(&node, self.world.isolators.drops_nothing.load(Ordering::SeqCst));
        self.timer.abort_all();
        self.timer.spawn(async move {
            sleep(time).await;
            server.set_power(&node, true);
        });
        Ok(())
    }

    fn disarm(&mut self) -> Result<()> {
        self.timer.abort_all();
        self.world.server.set_power(&self.node, true);
        Ok(())
    }

    fn dropped(&mut self) -> Result<u64> {
        Ok(self.world.isolators.dropped.load(Ordering::SeqCst))
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        self.world.server.set_power(&self.node, true);
    }
}
