//! Drills that run inside the cluster, once or on a schedule.
//!
//! ```text
//! once     -> Job     -+-> a pod: runner -> ConfigMaps (cluster::archive) -> kept -> a run folder
//! schedule -> CronJob -'             `----> the pod's log -> follow -> the live display
//! ```

mod assignment;
mod calendar;
mod follow;
mod job;
pub mod kept;
mod once;
mod placement;
mod rbac;
pub mod runner;
pub mod schedule;
mod start;
mod successor;
mod tail;

pub use calendar::Calendar;
pub use once::run;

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

pub fn image_name(text: &str) -> Result<String, &'static str> {
    let valid = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c));
    (valid && !text.contains("//"))
        .then(|| text.to_owned())
        .ok_or("expected an image, such as registry.example.com/gameday:1")
}

pub fn object_name(text: &str) -> Result<String, &'static str> {
    let valid = crate::playbook::is_object_name(text);
    valid.then(|| text.to_owned()).ok_or("expected a Kubernetes name: lower-case letters, digits and dashes")
}

/// A run's id, on Nodes and on the Lease, is the start of its Job's UID.
fn run_id(job_uid: &str) -> String {
    job_uid.chars().take(8).collect()
}
