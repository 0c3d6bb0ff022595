//! Drift in an audit, which has one or two looks at the cluster where a run has one a second.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::compare::{Kind, Mismatch, mismatches};
use super::describe::{census, describe};
use super::{View, by_rule};
use crate::audit::rules::Findings;
use crate::k8s::objects::{Endpoints, Resource, Service, Snapshot};
use crate::k8s::sim::index::Index;
use crate::model::Severity;
use crate::text::seconds;

/// The Services that disagree with their pods, and so call for a second look.
pub fn suspects(snapshot: &Snapshot) -> Vec<&Service> {
    let mut keys = HashSet::new();
    if [Resource::Pods, Resource::Slices].iter().all(|resource| snapshot.has(*resource)) {
        for_each_view(&Index::new(snapshot), |view| {
            if mismatches(&view).iter().any(|mismatch| mismatch.kind != Kind::Unready) {
                keys.insert(view.service.metadata.key());
            }
        });
    }
    snapshot.services.iter().filter(|service| keys.contains(&service.metadata.key())).collect()
}

/// `again` holds the suspects as they stood a while later. Without it, the objects' own timestamps must do.
pub fn check(
    index: &Index<'_>,
    again: Option<&Snapshot>,
    is_wanted: impl Fn(&Service) -> bool,
    findings: &mut Findings,
) {
    let taken_at = index.snapshot.taken_at;
    let mut persisting = HashSet::new();
    if let Some(again) = again {
        for_each_view(&Index::new(again), |view| {
            let service = view.service.metadata.key();
            persisting.extend(mismatches(&view).iter().map(|it| (service.clone(), it.kind, it.id.to_owned())));
        });
    }
    let between = again.and_then(|again| (again.taken_at - taken_at).to_std().ok());
    for_each_view(index, |view| {
        if !is_wanted(view.service) {
            return;
        }
        let service = view.service.metadata.key();
        let age = |it: &Mismatch<'_>| it.changed_at.and_then(|at| (taken_at - at).to_std().ok()).unwrap_or_default();
        let mut lasting = Vec::new();
        let mut undecided = Vec::new();
        for mismatch in mismatches(&view) {
            let (kind, is_old) =
                (mismatch.kind, mismatch.changed_at.is_none() || age(&mismatch) >= mismatch.kind.patience());
            match between {
                _ if kind == Kind::Unready => lasting.extend(is_old.then(|| (mismatch, age(&mismatch)))),
                _ if kind == Kind::ConditionStuck && !is_old => {}
                Some(between) if persisting.contains(&(service.clone(), kind, mismatch.id.to_owned())) => {
                    lasting.push((mismatch, between));
                }
                Some(_) => {}
                None if is_old => lasting.push((mismatch, Duration::ZERO)),
                None => undecided.push((mismatch, Duration::ZERO)),
            }
        }
        for (rule, group) in by_rule(lasting) {
            let mut finding = describe(&view, &group);
            if rule != Kind::Unready.rule() {
                if let Some(oldest) = group.iter().map(|(it, _)| age(it)).max().filter(|age| !age.is_zero()) {
                    let ago = seconds(oldest.as_secs_f64());
                    finding.message += &format!(" The oldest change of readiness among them was {ago} ago.");
                }
                if between.is_none() {
                    finding.message += " This is from one look; a live audit looks twice.";
                    finding.severity = finding.severity.min(Severity::Medium);
                }
            }
            findings.add(&view.service.metadata, finding);
        }
        for rule in by_rule(undecided).into_keys() {
            findings.skip(
                rule,
                format!("one look at Service {service} ({}) cannot tell drift from a change under way", census(&view)),
            );
        }
    });
}

fn for_each_view(index: &Index<'_>, mut visit: impl FnMut(View<'_>)) {
    let snapshot = index.snapshot;
    let nodes: HashMap<_, _> = snapshot.nodes.iter().map(|node| (node.name(), node)).collect();
    let legacy: HashMap<_, &Endpoints> =
        snapshot.endpoints.iter().map(|it| ((&*it.metadata.namespace, &*it.metadata.name), it)).collect();
    let mut slices = HashMap::<_, Vec<_>>::new();
    for slice in &snapshot.slices {
        slices.entry((&*slice.metadata.namespace, slice.service().unwrap_or_default())).or_default().push(slice);
    }
    let mut events = HashMap::<_, Vec<_>>::new();
    for event in &snapshot.events {
        events.entry(&event.involved_object.uid).or_default().push(event);
    }
    for service in &snapshot.services {
        let key = (&*service.metadata.namespace, &*service.metadata.name);
        let pods: Vec<_> = index.behind(service).into_iter().map(|pod| index.pod(pod)).collect();
        visit(View {
            service,
            slices: slices.remove(&key).unwrap_or_default(),
            endpoints: legacy.get(&key).copied(),
            nodes: snapshot.has(Resource::Nodes).then_some(&nodes),
            events: pods.iter().filter_map(|pod| events.get(&pod.metadata.uid)).flatten().copied().collect(),
            pods,
        });
    }
}
