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
mod successor;
mod uploader;

pub use launch::run;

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
