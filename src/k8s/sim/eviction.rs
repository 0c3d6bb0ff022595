//! Which pods a drain takes: the filters of `kubectl drain`, in its order.

use std::time::Duration;

use crate::k8s::objects::{Pod, Selector};

/// The flags of `kubectl drain` that choose pods, and their time to stop.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct DrainOptions {
    pub force: bool,
    pub delete_emptydir_data: bool,
    pub grace_period: Option<Duration>,
    pub pod_selector: Option<Selector>,
    /// How long the pods are waited for.
    pub timeout: Option<Duration>,
    /// The pods are deleted whatever their budgets, and `grace_period` only ever shortens their own.
    pub is_reclaim: bool,
}

impl DrainOptions {
    /// The seconds that a pod gets to stop. They are rounded up, since zero would mean a deletion by force.
    pub fn grace_s(&self, pod: &Pod) -> u64 {
        let own = pod.spec.termination_grace_s();
        let given = self.grace_period.map_or(own, |grace| grace.as_secs_f64().ceil() as u64);
        if self.is_reclaim { given.min(own).max(1) } else { given }
    }
}

/// What a drain does with a pod.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Treatment {
    Evict,
    Leave(&'static str),
    /// No pod on the node may be evicted. The reason names the step's key that overrides it.
    Refuse(&'static str),
}

/// `daemonset_exists` matters only for a pod that a DaemonSet controls.
pub fn filter(pod: &Pod, options: &DrainOptions, daemonset_exists: bool) -> Treatment {
    if pod.metadata.is_instrument() {
        return Treatment::Leave("it is gameday's own");
    }
    if options.is_reclaim && pod.is_terminating() {
        return Treatment::Leave("it is stopping already, which a kubelet does not hurry");
    }
    if options.pod_selector.as_ref().is_some_and(|selector| !selector.matches(&pod.metadata.labels)) {
        return Treatment::Leave("`pod_selector` does not select it");
    }
    if !pod.is_finished() && pod.daemon_set().is_some() {
        if daemonset_exists {
            return Treatment::Leave("it belongs to a DaemonSet");
        }
        if !options.force {
            return Treatment::Refuse("its DaemonSet is gone, so nothing would replace it; `force: true` evicts it");
        }
    }
    filter_chosen(pod, options)
}

/// The filters that hold for a pod that was chosen by name, whose node stays in use.
pub fn filter_chosen(pod: &Pod, options: &DrainOptions) -> Treatment {
    let is_live = !pod.is_finished();
    if pod.is_mirror() {
        return Treatment::Leave("it is a static pod");
    }
    if is_live && !options.delete_emptydir_data && pod.has_empty_dir() {
        return Treatment::Refuse("its emptyDir data would be lost; `delete_emptydir_data: true` evicts it");
    }
    if is_live && !options.force && pod.metadata.controller().is_none() {
        return Treatment::Refuse("it has no controller, so nothing would replace it; `force: true` evicts it");
    }
    Treatment::Evict
}

/// Whether a pod is still on its node when an isolation of this length ends.
pub fn outlasts(pod: &Pod, hold: Duration) -> bool {
    pod.belongs_to_node() || pod.unreachable_toleration_s().is_none_or(|seconds| seconds as f64 >= hold.as_secs_f64())
}

/// An isolation takes every pod, and needs a drain's consent for those that it has Kubernetes evict.
pub fn filter_isolated(pod: &Pod, hold: Duration, options: &DrainOptions) -> Treatment {
    if outlasts(pod, hold) || pod.is_terminating() || pod.metadata.is_instrument() {
        return Treatment::Evict;
    }
    filter_chosen(pod, options)
}

/// Whether only `delete_emptydir_data` stands between a pod and its eviction.
pub fn would_lose_data(pod: &Pod) -> bool {
    let [keep, wipe] =
        [false, true].map(|delete_emptydir_data| DrainOptions { delete_emptydir_data, ..DrainOptions::default() });
    matches!(filter(pod, &keep, true), Treatment::Refuse(_)) && filter(pod, &wipe, true) == Treatment::Evict
}

#[cfg(test)]
mod tests {
    use super::*;

    const OWNED: &str = "metadata: {ownerReferences: [{kind: Anything, controller: true}]}";
    const DAEMON: &str = "metadata: {ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, controller: true}]}";
    const SCRATCH: &str = "spec: {volumes: [{emptyDir: {medium: Memory}}]}";

    #[test]
    fn pods_are_treated_as_kubectl_treats_them() {
        let plain = DrainOptions::default();
        let force = DrainOptions { force: true, ..plain.clone() };
        let wipe = DrainOptions { delete_emptydir_data: true, ..plain.clone() };
        let some = DrainOptions { pod_selector: "app=web".parse().ok(), ..plain.clone() };
        let cases: [(&[&str], _, _, _); 15] = [
            (&[OWNED], &plain, true, "Evict"),
            (&[], &plain, true, "`force: true`"),
            (&[], &force, true, "Evict"),
            (&["status: {phase: Failed}", SCRATCH], &plain, true, "Evict"),
            (&[DAEMON, SCRATCH], &force, true, "Leave"),
            (&[DAEMON], &plain, false, "DaemonSet is gone"),
            (&[DAEMON], &force, false, "Evict"),
            (&[DAEMON, "status: {phase: Succeeded}"], &plain, true, "Evict"),
            (&["metadata: {annotations: {kubernetes.io/config.mirror: ''}}", SCRATCH], &plain, true, "Leave"),
            (&[OWNED, SCRATCH], &force, true, "`delete_emptydir_data: true`"),
            (&[OWNED, SCRATCH], &wipe, true, "Evict"),
            (&[OWNED, "spec: {volumes: [{hostPath: {path: /}}]}"], &plain, true, "Evict"),
            (&[], &some, true, "Leave"),
            (&["metadata: {labels: {app: web}}"], &some, true, "Refuse"),
            (&["metadata: {ownerReferences: [{kind: ReplicaSet}]}"], &plain, true, "Refuse"),
        ];
        for (parts, options, daemonset_exists, wanted) in cases {
            let pod = serde_yaml::from_str(&format!("{{{}}}", parts.join(", "))).unwrap();
            let treatment = format!("{:?}", filter(&pod, options, daemonset_exists));
            assert!(treatment.contains(wanted), "{parts:?}: {treatment}");
        }
    }
}
