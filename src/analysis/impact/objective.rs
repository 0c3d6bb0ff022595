//! Judges `objectives.bystanders`.

use std::time::Duration;

use super::harm::{self, Harm};
use super::{down_s, is_bystander, is_ended_by_hold};
use crate::analysis::doubts::DoubtKind;
use crate::analysis::log::{FaultId, RunLog};
use crate::model::{Manner, Time};

/// The ruling on one bystander in one fault's time. Where none misses the limit, the worst stands for all.
#[derive(Debug, Clone)]
pub struct BystanderRuling {
    pub fault: FaultId,
    pub limit: Duration,
    /// `None` if none was down.
    pub object: Option<String>,
    pub down_s: f64,
    pub is_gone_for_good: bool,
    /// `None` if it could not be judged.
    pub met: Option<bool>,
}

/// The rulings, and what is in doubt about them. `window_ends` has the end of each fault's window.
pub fn judge(log: &RunLog, window_ends: &[(FaultId, Time)]) -> (Vec<BystanderRuling>, Vec<DoubtKind>) {
    let (mut rulings, mut doubts) = (Vec::new(), Vec::new());
    let Some(limit) = log.header.max_bystander_down else { return (rulings, doubts) };
    let bystanders: Vec<_> = harm::all(log).filter(|harm| harm.is_by_fault() && is_bystander(harm)).collect();
    for &(fault, end) in window_ends {
        let mut all: Vec<_> = bystanders.iter().filter_map(|harm| ruling(harm, fault, limit)).collect();
        all.sort_by(|a, b| b.down_s.total_cmp(&a.down_s));
        let unjudged = all.iter().filter(|ruling| ruling.met.is_none()).filter_map(|ruling| ruling.object.clone());
        doubts.extend(unjudged.map(|object| DoubtKind::BystanderNotBack { object }));
        let was_seen = log.workloads.were_in_sight(log.fault(fault).at, end);
        if !was_seen && !doubts.contains(&DoubtKind::BystandersUnseen) {
            doubts.push(DoubtKind::BystandersUnseen);
        }
        if all.iter().any(|ruling| ruling.met != Some(true)) {
            rulings.extend(all.into_iter().filter(|ruling| ruling.met != Some(true)));
        } else {
            let none = BystanderRuling { fault, limit, object: None, down_s: 0.0, is_gone_for_good: false, met: None };
            rulings.push(BystanderRuling { met: was_seen.then_some(true), ..all.into_iter().next().unwrap_or(none) });
        }
    }
    (rulings, doubts)
}

fn ruling(harm: &Harm<'_>, fault: FaultId, limit: Duration) -> Option<BystanderRuling> {
    let log = harm.log;
    let mut outages = harm.outages();
    outages.retain(|outage| outage.by_fault && outage.fault == fault);
    let is_gone_for_good = harm.is_gone_for_good() && harm.fault == fault;
    if outages.is_empty() && !is_gone_for_good {
        return None;
    }
    // An uncordon gives a stranded pod its node back, which a real loss of that node would not.
    let uncordoned = log.undone_at(fault).filter(|_| log.fault(fault).start.manner() == Manner::Graceful);
    let is_cut_short = outages.iter().map(|outage| outage.stretch).any(|(from, to)| {
        to > log.now
            || is_ended_by_hold(log, fault, (from, to))
            || uncordoned.is_some_and(|at| (from..to).contains(&at) && harm.is_stranded_at(at))
    });
    let down_s = down_s(log, outages.iter());
    let met =
        if is_gone_for_good || down_s > limit.as_secs_f64() { Some(false) } else { (!is_cut_short).then_some(true) };
    Some(BystanderRuling { fault, limit, object: Some(harm.object().to_owned()), down_s, is_gone_for_good, met })
}
