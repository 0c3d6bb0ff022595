//! What a drill reaches besides the cluster.

use std::sync::Arc;

use crate::command::Commands;
use crate::fleet::Fleet;
use crate::isolator::Attacher;
use crate::journal::JournalStore;
use crate::probe::source::Source;
use crate::prometheus::AlertSource;
use crate::recorder::Sink;

/// A drill's surroundings. With stand-ins for them, it needs no thread, file, socket or process.
pub struct Ports {
    pub journal: Arc<dyn JournalStore>,
    pub source: Arc<dyn Source>,
    /// The probes that send the requests in place of `source`, if the plan has any.
    pub fleet: Option<Fleet>,
    pub commands: Arc<dyn Commands>,
    /// The way to the pods that isolate nodes.
    pub attacher: Arc<dyn Attacher>,
    /// The way to the playbook's Prometheus, if it has one.
    pub alerts: Option<Arc<dyn AlertSource>>,
    /// The outputs that follow the run live.
    pub sinks: Vec<Arc<dyn Sink>>,
}
