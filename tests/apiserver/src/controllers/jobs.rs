//! Runs one pod for each Job that names its node, and removes both at the Job's deadline. Other Jobs are only stored.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::{Controllers, terminate};
use crate::store::{Key, Store, number, text};

impl Controllers {
    pub(super) fn reconcile_jobs(&mut self, store: &mut Store) {
        for job in store.all("jobs") {
            let spec = &job.value["spec"];
            if spec["template"]["spec"]["nodeName"].is_null() {
                continue;
            }
            if !self.jobs.contains_key(job.uid()) {
                let lifetime = number(&spec["activeDeadlineSeconds"]) + number(&spec["ttlSecondsAfterFinished"]);
                self.jobs.insert(job.uid().to_owned(), Instant::now() + Duration::from_secs(lifetime));
                let mut pod = spec["template"].clone();
                pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": job.key.name, "uid": job.uid(), "controller": true}]);
                store.put(&Key::new("pods", &job.key.namespace, &format!("{}-{}", job.key.name, job.uid())), pod);
            }
            if self.has_come(self.jobs[job.uid()]) {
                store.remove(&job.key);
            }
        }
        let jobs = store.all("jobs");
        for pod in store.all("pods") {
            let owner = text(&pod.value["metadata"]["ownerReferences"][0]["uid"]);
            if self.jobs.contains_key(owner) && jobs.iter().all(|job| job.uid() != owner) {
                terminate(store, &pod.key);
            }
        }
    }
}
