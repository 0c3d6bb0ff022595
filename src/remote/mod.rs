//! Drills that run inside the cluster, once or on a schedule.
//!
//! ```text
//! launch   -> Job     -+-> a pod: runner -> uploader -> the archive's ConfigMaps -> collect, fetch -> a run folder
//! schedule -> CronJob -'             `----> the pod's log -> follow -> the live display
//! ```

mod assignment;
mod calendar;
mod collect;
mod exit;
pub mod fetch;
mod fetched_run;
mod follow;
mod launch;
mod log_tail;
mod manifests;
pub mod runner;
pub mod schedule;
mod startup;
mod successor;
mod uploader;

pub use launch::run;
pub use manifests::job::Image;

// The flags of `gameday run` for a drill in the cluster. clap would make a doc comment the command's help.
// The flags of `run --in-cluster`.
#[derive(Debug, Clone, clap::Args)]
pub struct Flags {
    /// Run the drill as a Job inside the cluster, where ClusterIPs can be reached
    #[arg(long, requires = "image")]
    pub in_cluster: bool,
    /// An image whose entrypoint is gameday
    #[arg(long, requires = "in_cluster", value_parser = image_name)]
    pub image: Option<String>,
    /// The Secret with which to pull the image
    #[arg(long, requires = "in_cluster", value_name = "NAME", value_parser = object_name)]
    pub image_pull_secret: Option<String>,
}

/// Parses the value of `--image`.
pub fn image_name(text: &str) -> Result<String, &'static str> {
    let valid = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c));
    (valid && !text.contains("//"))
        .then(|| text.to_owned())
        .ok_or("expected an image, such as registry.example.com/gameday:1")
}

/// Parses a flag that names a Kubernetes object.
pub fn object_name(text: &str) -> Result<String, &'static str> {
    let valid = crate::playbook::is_object_name(text);
    valid.then(|| text.to_owned()).ok_or("expected a Kubernetes name: lower-case letters, digits and dashes")
}

/// A run's id, on Nodes and on the Lease: the start of its Job's UID.
fn run_id(job_uid: &str) -> String {
    job_uid.chars().take(8).collect()
}
