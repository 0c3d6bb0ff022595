//! Makes sure that a silent target cannot take the descriptors that the restore will need.

use std::time::Duration;

use super::generator::{CONTROL_RATE, CONTROL_TIMEOUT};
use super::multiplexed::MOST_ADDRESSES;
use super::pauses::LATE;
use crate::model::Connections;
use crate::playbook::Target;
use crate::text::thousands;

/// For the API client, the journal, commands and name lookups.
const RESERVE: u64 = 192;
/// A timer, and the table of source ports twice.
const PER_TARGET: u64 = 3;

/// The most requests that a target has in flight when none is answered.
pub(super) fn most_in_flight(rate: f64, timeout: Duration) -> u64 {
    ((rate * (timeout + 2 * LATE).as_secs_f64()).ceil() as u64).saturating_add(8)
}

/// Raises the limit on open files to what the targets could need, or says why it cannot.
pub fn reserve_descriptors(targets: &[Target]) -> Result<(), String> {
    let needed = needed(targets);
    // Names with several addresses can have two connects under way for one request.
    let limit = rlimit::increase_nofile_limit(needed.saturating_mul(4))
        .map_err(|error| format!("cannot raise the limit on open files: {error}"))?;
    if limit < needed {
        return Err(format!(
            "the load needs up to {} open files (rate × timeout for each target, and some to spare), but the limit \
             is {}; lower `rate` or `timeout`, or raise the hard limit (`ulimit -Hn {needed}`)",
            thousands(needed),
            thousands(limit),
        ));
    }
    // Linux stalls a threaded process each time its table of descriptors doubles, which would be
    // in the middle of an outage. Opening a high one makes it grow now.
    if let Ok(highest) = i32::try_from(needed - 1)
        && let Ok(any) = std::fs::File::open("/dev/null")
    {
        let _ = rustix::io::fcntl_dupfd_cloexec(any, highest);
    }
    Ok(())
}

fn needed(targets: &[Target]) -> u64 {
    let of_target = |target: &Target| {
        let each = if target.protocol.is_round_robin() { MOST_ADDRESSES } else { 1 };
        let kept = if target.connections == Connections::Reused { (target.pool * each) as u64 } else { 0 };
        if target.protocol.channel().is_some() && kept > 0 {
            // Requests share them. One that is closing can stand beside the next.
            return kept + target.pool as u64 + PER_TARGET;
        }
        most_in_flight(target.rate, target.timeout).saturating_add(kept + PER_TARGET)
    };
    targets
        .iter()
        .filter(|target| target.sends_requests())
        .map(of_target)
        .fold(RESERVE + most_in_flight(CONTROL_RATE, CONTROL_TIMEOUT), u64::saturating_add)
}
