//! One `gameday watch`.

use std::path::Path;
use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::journal::MemoryJournal;
use super::runner::ports;
use super::{World, probes, seconds};
use crate::analysis::result::RunResult;
use crate::drill::{self, Options, Ports, Watch};
use crate::playbook::{self, Purpose};
use crate::recorder::Recorder;

/// The name that its calls bear.
const CLIENT: &str = "watcher";

/// A watch that is under way.
pub struct Watcher {
    pub journal: Arc<MemoryJournal>,
    pub recorder: Recorder,
    world: World,
    end: oneshot::Sender<()>,
    task: JoinHandle<RunResult>,
}

impl Watcher {
    /// `keys` is YAML with the targets of its playbook. It returns once the watch has seen a quiet while.
    pub async fn start(world: &World, keys: &str) -> Self {
        let text = format!("{{version: 1, name: watch, recovery: {{settle: 2s, timeout: 1m}}, {keys}}}");
        let playbook = playbook::parse_for(Purpose::Watch, &text, Path::new("watch.yaml")).unwrap();
        let prepared =
            drill::prepare(None, playbook, world.cluster(CLIENT), Options::default(), &world.shell).await.unwrap();
        assert_eq!(prepared.plan.refusals, []);
        let journal = Arc::new(MemoryJournal::default());
        let fleet = probes::launch(world, &prepared).await.unwrap();
        let ports = Ports { fleet, ..ports(world, &prepared.playbook, journal.clone(), world.shell.clone()) };
        let watch = Watch::start(prepared, ports).unwrap();
        let (recorder, (end, ended)) = (watch.recorder(), oneshot::channel());
        let task = tokio::spawn(async { watch.run(async { drop(ended.await) }).await.unwrap() });
        sleep(seconds(5)).await;
        Self { journal, recorder, world: world.clone(), end, task }
    }

    /// Ends it as Ctrl-C does, and checks that it has written nothing.
    pub async fn finish(self) -> RunResult {
        self.end.send(()).unwrap();
        let result = self.task.await.unwrap();
        let writes = self.world.server.calls(|call| call.is_write() && call.client == CLIENT);
        assert_eq!(Vec::from_iter(writes.iter().map(|logged| logged.call.to_string())), [""; 0]);
        result
    }
}
