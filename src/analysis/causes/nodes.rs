//! The causes of a gap that are nodes, which only probes can show.

use std::time::Duration;

use super::suspect::{Failure, Suspect};
use crate::analysis::fault_on_target::FaultOnTarget;
use crate::analysis::log::workloads::Stretch;
use crate::analysis::places::routing::NodeRouting;
use crate::analysis::result::{Gap, Promptness};
use crate::model::Link;

/// How long a node that was cut off can take to hear what changed meanwhile, since its watches back off.
const CATCHING_UP: Duration = Duration::from_mins(2);

pub fn late(on: FaultOnTarget, routing: &NodeRouting) -> Suspect {
    let failure = Failure::RoutedLate { for_good: routing.promptness == Promptness::Never };
    suspect(on, &routing.node, failure, (routing.withdrawn, routing.last_request))
}

/// The isolated nodes, for a gap that they alone suffered as they came back.
pub fn rejoined(on: FaultOnTarget, gap: &Gap, (start, end): Stretch) -> Option<Vec<Suspect>> {
    let fault = &on.fault.start;
    let healed = on.log.healed_at(on.id)?;
    let is_theirs = !gap.spared_nodes.is_empty() && gap.nodes.iter().all(|node| fault.nodes.contains(node));
    let suspects = gap.nodes.iter().map(|node| suspect(on, node, Failure::Rejoined, (healed, end)));
    (is_theirs && healed <= start && end <= healed + CATCHING_UP).then(|| suspects.collect())
}

fn suspect(on: FaultOnTarget, node: &str, failure: Failure, (from, to): Stretch) -> Suspect {
    Suspect {
        object: format!("Node {node}"),
        service: on.target.info.service.clone().unwrap_or_default(),
        link: Some(Link::Own),
        failure,
        from,
        served_until: from,
        to,
        by_fault: true,
        was_moved: false,
    }
}
