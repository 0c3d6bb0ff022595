//! Drills that run inside the cluster, once or on a schedule.

use std::path::Path;

use crate::cluster::Cluster;
use crate::exit::{Exit, Failure};
use crate::playbook::Playbook;

#[derive(Debug, Clone, clap::Args)]
pub struct Flags {
    /// Run the drill as a Job inside the cluster, where ClusterIPs can be reached
    #[arg(long, requires = "image")]
    pub in_cluster: bool,
    /// An image whose entrypoint is gameday
    #[arg(long, requires = "in_cluster")]
    pub image: Option<String>,
}

pub async fn run<Options>(
    _: &Path,
    _: Playbook,
    _: Cluster,
    _: Options,
    _: &Flags,
    _: bool,
    _: Option<&Path>,
) -> Result<Exit, Failure> {
    Err(Failure::usage("`run --in-cluster` is not built yet"))
}
