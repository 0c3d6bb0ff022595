//! Makes changes: the journal first, then the note on the Lease, and only then the change itself.

use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{Attempt, ChangeContext, Ledger, OpenChange};
use crate::changes::fix::{Alteration, ObjectFix};
use crate::changes::marks::{NodeCordon, before_cordon};
use crate::changes::notes::{self, Note, NoteKind};
use crate::changes::scales;
use crate::command;
use crate::journal::{CommandRun, CommandState, Record};
use crate::k8s::client::fixable::Effect;
use crate::k8s::client::manifests::{self, Manifest};
use crate::k8s::client::{ApiError, SHORT_RETRY, WriteTracker, nodes, retry};
use crate::k8s::objects::Node;
use crate::model::{Change, FixedObject, ScaledWorkload, StopCause};
use crate::recorder::Stopped;

const CORDON_PATIENCE: Duration = Duration::from_secs(30);
/// How long a step or an undo waits for a record that it could do without.
pub(super) const RECORD_PATIENCE: Duration = Duration::from_secs(1);
const STOPPING: &str = "the drill was stopping";

/// Why a change is not known to have been made.
pub enum ChangeError {
    Stopped,
    Failed(String),
}

impl From<Stopped> for ChangeError {
    fn from(_: Stopped) -> Self {
        Self::Stopped
    }
}

/// A playbook's command, as a step runs it.
pub struct StepCommand {
    pub words: Vec<String>,
    pub timeout: Duration,
    /// Whether a stop ends it. If not, it is left to finish.
    pub interruptible: bool,
}

impl Ledger {
    /// Cordons a node, unless this run has done so already.
    pub async fn cordon(&self, node: &Node) -> Result<(), ChangeError> {
        let (name, uid) = (node.name().to_owned(), node.metadata.uid.clone());
        if self.open.lock().iter().any(|open| matches!(&open.change, Change::Cordon { node, .. } if *node == name)) {
            return Ok(());
        }
        let change = Change::Cordon { node: name.clone(), uid: uid.clone(), before: Some(before_cordon(node)) };
        let context = self.context.clone();
        self.make(change, |_| async move {
            let cordon = NodeCordon { cluster: &context.cluster, node: &name, uid: &uid, run: context.run() };
            let (by, writes) = (&context.recorder.header.setting.operator, WriteTracker::default());
            judge(context.switch.unless(retry(CORDON_PATIENCE, || cordon.make(by, &writes))).await, &writes)
        })
        .await
    }

    pub async fn scale(&self, workload: ScaledWorkload, from: u32, to: u32) -> Result<(), ChangeError> {
        let ScaledWorkload { resource, namespace, name } = workload.clone();
        let context = self.context.clone();
        self.make(Change::Scale { resource, namespace, name, from, to }, |_| async move {
            let writes = WriteTracker::default();
            let scaling = retry(SHORT_RETRY, || scales::make(&context.cluster, &workload, (from, to), &writes));
            judge(context.switch.unless(scaling).await, &writes)
        })
        .await
    }

    pub async fn delete_node(&self, node: &Node) -> Result<(), ChangeError> {
        let (context, name, uid) = (self.context.clone(), node.name().to_owned(), node.metadata.uid.clone());
        self.make(Change::DeleteNode { node: name.clone() }, |_| async move {
            let writes = WriteTracker::default();
            let deleting = retry(SHORT_RETRY, || writes.send(nodes::delete(&context.cluster, &name, &uid)));
            judge(Ok(deleting.await), &writes)
        })
        .await
    }

    /// A stop does not cut it short, since its undo would then have to wait for a request that may yet arrive.
    pub async fn fix(&self, object: FixedObject, alteration: Alteration) -> Result<(), ChangeError> {
        let context = self.context.clone();
        self.make(Change::Fix { object: object.clone() }, |_| async move {
            let fix = ObjectFix { cluster: &context.cluster, object: &object, run: context.run() };
            let writes = WriteTracker::default();
            judge(Ok(retry(SHORT_RETRY, || fix.make(&alteration, Effect::Stored, &writes)).await), &writes)
        })
        .await
    }

    /// Makes the Job that is to cut a node off. One that arrives after its undo drops nothing, and expires.
    pub async fn isolate(
        &self,
        node: &str,
        namespace: &str,
        job: Box<dyn Manifest>,
        ready_timeout: Duration,
    ) -> Result<(), ChangeError> {
        let context = self.context.clone();
        self.make(Change::Isolate { node: node.into(), namespace: namespace.into(), ready_timeout }, |_| async move {
            let writes = WriteTracker::default();
            let creating = retry(SHORT_RETRY, || writes.send(manifests::create_once(&context.cluster, &*job)));
            judge(context.switch.unless(creating).await, &writes)
        })
        .await
    }

    /// Makes a change by running a command.
    pub async fn run(&self, change: Change, command: StepCommand) -> Result<(), ChangeError> {
        let context = self.context.clone();
        self.make(change, |id| {
            context.record_command(id, false, CommandState::Planned);
            async move { context.attempt_command(id, &command).await }
        })
        .await
    }

    /// Runs a command that has no undo. It is noted while it runs, since it would outlive a dead runner.
    pub async fn run_without_undo(&self, command: StepCommand) -> Result<(), ChangeError> {
        let context = &self.context;
        context.lock.check()?;
        let id = self.next_id.fetch_add(1, Ordering::SeqCst);
        context.record_command(id, false, CommandState::Planned);
        let running = async {
            let attempt = match context.write_down(id, Some(NoteKind::Command)).await {
                Ok(()) => context.attempt_command(id, &command).await,
                Err(why) => Attempt::Refused(why),
            };
            context.notes.remove([notes::key(context.run(), id)]).await;
            attempt
        };
        let attempt = self.despite_stop(running).await;
        context.switch.check()?;
        attempt.into_result()
    }

    async fn make<F>(&self, change: Change, action: impl FnOnce(usize) -> F) -> Result<(), ChangeError>
    where
        F: Future<Output = Attempt> + Send + 'static,
    {
        let context = self.context.clone();
        context.lock.check()?;
        let id = self.next_id.fetch_add(1, Ordering::SeqCst);
        context.recorder.record(Record::Changing { id, change: change.clone() });
        self.history.lock().push(change.clone());

        let (action, note) = (action(id), NoteKind::of(&change));
        let (done, outcome) = oneshot::channel();
        let attempt = tokio::spawn(async move {
            let attempt = match context.write_down(id, note.clone()).await {
                Ok(()) => action.await,
                Err(why) => Attempt::Refused(why),
            };
            // What is not written in time goes with the next note.
            let _ = timeout(RECORD_PATIENCE, context.confirm(id, note, &attempt)).await;
            let _ = done.send(attempt.clone());
            attempt
        });
        self.open.lock().push(OpenChange { id, change, attempt });
        let outcome = self.context.switch.unless(outcome).await?;
        self.context.switch.check()?;
        outcome.unwrap_or_else(|_| Attempt::panicked()).into_result()
    }
}

impl ChangeContext {
    /// Makes sure that a change which is about to be made could be found after this process has died.
    async fn write_down(&self, id: usize, note: Option<NoteKind>) -> Result<(), String> {
        self.sync_journal().await;
        if let Some(kind) = note {
            let note = Note { pending: true, ..Note::new(self.run(), id, kind) };
            let noted = self.switch.unless(self.notes.write(&note)).await.map_err(|_| STOPPING)?;
            noted.map_err(|error| format!("cannot note the change on the Lease: {error}"))?;
        }
        self.lock.check().map_err(|_| STOPPING.to_owned())
    }

    /// Says on the Lease that nothing more of a change is on its way, if that is so.
    async fn confirm(&self, id: usize, note: Option<NoteKind>, attempt: &Attempt) {
        let Some(kind) = note else { return };
        match (&kind, attempt) {
            (_, Attempt::Refused(_))
            | (
                NoteKind::Cordon { .. } | NoteKind::Scale { .. } | NoteKind::Isolate { .. } | NoteKind::Fix { .. },
                Attempt::Doubtful(_),
            ) => {}
            // The mark has taken over.
            (NoteKind::Cordon { .. }, Attempt::Made) => self.notes.remove([notes::key(self.run(), id)]).await,
            (
                NoteKind::Scale { .. }
                | NoteKind::Kill { .. }
                | NoteKind::Isolate { .. }
                | NoteKind::Fix { .. }
                | NoteKind::Exec
                | NoteKind::Command,
                _,
            ) => {
                let command_failed = matches!(attempt, Attempt::Doubtful(_));
                let _ = self.notes.write(&Note { command_failed, ..Note::new(self.run(), id, kind) }).await;
            }
        }
    }

    /// A command that failed may still have done some of its work.
    async fn attempt_command(&self, id: usize, command: &StepCommand) -> Attempt {
        self.record_command(id, false, CommandState::Starting);
        self.sync_journal().await;
        if self.switch.check().is_err() {
            self.record_command(id, false, CommandState::Planned);
            return Attempt::Refused(STOPPING.to_owned());
        }
        let run = self.run_command(id, false, command).await;
        if run.ok { Attempt::Made } else { Attempt::Doubtful(command::complaint(&run)) }
    }

    /// Runs a command, and records its processes so that `restore` can find them.
    pub(super) async fn run_command(&self, id: usize, undo: bool, command: &StepCommand) -> CommandRun {
        let (cancel, patience) = if command.interruptible {
            (self.switch.token(), Duration::ZERO)
        } else {
            (CancellationToken::new(), command.timeout)
        };
        self.running.fetch_add(1, Ordering::SeqCst);
        let started = self.commands.start(&command.words, command.timeout, cancel);
        if let Some(group) = started.group.clone() {
            self.record_command(id, undo, CommandState::Running { group, patience });
        }
        let run = CommandRun { undo, ..started.finish(&self.recorder.redactor).await };
        self.running.fetch_sub(1, Ordering::SeqCst);
        self.record_command(id, undo, CommandState::Ended { ok: run.ok });
        self.recorder.record(Record::Command(run.clone()));
        run
    }

    pub(super) fn record_command(&self, id: usize, undo: bool, state: CommandState) {
        self.recorder.record(Record::CommandState { id, undo, state });
    }

    async fn sync_journal(&self) {
        if let Err(error) = self.recorder.journal.sync().await {
            self.switch.stop(StopCause::JournalFailed, format!("the journal cannot be written: {error}"));
        }
    }
}

impl Attempt {
    pub(super) fn panicked() -> Self {
        Self::Doubtful("an internal error".to_owned())
    }

    fn into_result(self) -> Result<(), ChangeError> {
        match self {
            Self::Made => Ok(()),
            Self::Refused(why) | Self::Doubtful(why) => Err(ChangeError::Failed(why)),
        }
    }
}

/// What a series of writes came to. An earlier one may arrive, whatever the last was told.
fn judge(outcome: Result<Result<(), ApiError>, Stopped>, writes: &WriteTracker) -> Attempt {
    let why = match outcome {
        Ok(Ok(())) => return Attempt::Made,
        Ok(Err(error)) => error.to_string(),
        Err(Stopped) => STOPPING.to_owned(),
    };
    if writes.may_take_effect() { Attempt::Doubtful(why) } else { Attempt::Refused(why) }
}
