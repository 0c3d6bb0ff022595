//! What a dead run's journal adds to the marks and notes in the cluster.

use std::collections::BTreeMap;
use std::io::BufRead;

use super::leftover::{Leftover, Work};
use crate::changes::{NotUndone, notes};
use crate::command::Commands;
use crate::journal::{CommandState, Line, Reader, Record, Setting};
use crate::model::{Change, HIDDEN, ScaledWorkload};
use crate::text;

/// The changes and commands in a run's journal.
pub struct DeadRun {
    pub setting: Setting,
    changes: BTreeMap<usize, Journaled>,
}

/// What the journal says under one id.
#[derive(Default)]
struct Journaled {
    /// `None` for a command with no undo.
    change: Option<Change>,
    /// A later version wrote the change.
    is_unreadable: bool,
    /// Its fault's action was seen to end well.
    is_applied: bool,
    is_undone: bool,
    command: Option<CommandState>,
    undo_command: Option<CommandState>,
}

impl DeadRun {
    pub fn read(journal: impl BufRead) -> anyhow::Result<Self> {
        let (header, mut lines) = Reader::open(journal)?;
        let mut run = Self { setting: header.setting, changes: BTreeMap::new() };
        while let Some(line) = lines.next_line()? {
            match line {
                Line::Entry(entry) => run.add(entry.record),
                Line::Damaged => run.doubt_planned_commands(),
            }
        }
        Ok(run)
    }

    /// Takes a change as undone, since an earlier `restore` has undone it.
    pub fn mark_undone(&mut self, id: usize) {
        self.changes.entry(id).or_default().is_undone = true;
    }

    /// Takes in how far an earlier `restore` got with a change's undo command.
    pub fn set_undo_state(&mut self, id: usize, state: CommandState) {
        self.changes.entry(id).or_default().undo_command = Some(state);
    }

    /// Takes a line that cannot be read for the one that said a command had started.
    fn doubt_planned_commands(&mut self) {
        for journaled in self.changes.values_mut().filter(|it| it.command == Some(CommandState::Planned)) {
            journaled.command = Some(CommandState::Starting);
        }
    }

    fn add(&mut self, record: Record) {
        match record {
            Record::Changing { id, change } => self.changes.entry(id).or_default().change = Some(change),
            Record::UnknownChange { id, .. } => self.changes.entry(id).or_default().is_unreadable = true,
            Record::CommandState { id, undo: false, state } => {
                self.changes.entry(id).or_default().command = Some(state)
            }
            Record::CommandState { id, undo: true, state } => self.set_undo_state(id, state),
            Record::Undone { id, ok: true, .. } => self.mark_undone(id),
            Record::FaultApplied => self.changes.values_mut().for_each(|it| it.is_applied = true),
            // In a journal with no command states, the first sign that a failed command has ended.
            Record::Undoing { id, .. } => {
                let journaled = self.changes.entry(id).or_default();
                journaled.command.get_or_insert(CommandState::Ended { ok: journaled.is_applied });
            }
            _ => {}
        }
    }

    /// Puts the journal's fuller account in place of the cluster's.
    pub(super) fn complete(&self, found: &mut Vec<Leftover>, commands: &dyn Commands) {
        let run = &self.setting.run;
        for (&id, journaled) in &self.changes {
            let key = notes::key(run, id);
            let noted = found.iter().position(|it| it.note.as_ref() == Some(&key)).map(|index| found.remove(index));
            let Some(mut leftover) = journaled.leftover(noted, commands) else { continue };
            (leftover.run, leftover.id) = (Some(run.clone()), Some(id));
            if let Some(node) = leftover.cordoned_node() {
                found.retain(|marked| marked.cordoned_node() != Some(node));
            }
            found.push(leftover);
        }
        found.sort_by_key(|leftover| leftover.id);
    }
}

impl Journaled {
    /// `noted` is what the Lease says of the same change.
    fn leftover(&self, noted: Option<Leftover>, commands: &dyn Commands) -> Option<Leftover> {
        let is_settled = self.is_undone || self.command == Some(CommandState::Planned);
        if is_settled {
            return noted.map(|noted| Leftover { work: Work::Nothing, command: None, ..noted });
        }
        let command = self.running_command();
        let note = noted.as_ref().and_then(|noted| noted.note.clone());
        let leftover = |what: &str, work| Leftover {
            run: None,
            id: None,
            what: what.to_owned(),
            work,
            note: note.clone(),
            command: command.clone(),
        };
        let Some(change) = &self.change else {
            if self.is_unreadable {
                let why = NotUndone("its journal is from a newer gameday; upgrade".to_owned());
                return Some(leftover("made a change that cannot be read", Work::ByHand(why)));
            }
            // A line of the journal may be damaged, so a note of any other kind stands as it is.
            return match noted {
                Some(noted) if !matches!(noted.work, Work::Nothing) => Some(noted),
                None if command.is_none() => None,
                _ => Some(leftover("started a command", Work::Nothing)),
            };
        };
        let is_pending = noted.as_ref().is_some_and(|noted| matches!(noted.work, Work::Undo { in_doubt: true, .. }));
        let undo_succeeded = self.undo_command == Some(CommandState::Ended { ok: true });
        let work = match change {
            Change::Scale { resource, namespace, name, from, to } if note.is_none() => {
                let workload =
                    ScaledWorkload { resource: resource.clone(), namespace: namespace.clone(), name: name.clone() };
                Work::UnnotedScale { workload, from: *from, to: *to }
            }
            // A cordon with no note was either confirmed or never sent.
            Change::Cordon { .. } | Change::Scale { .. } => {
                Work::Undo { change: change.clone(), in_doubt: is_pending && !self.is_applied }
            }
            // With no note it was never made, or has been seen to. A Job of that name would now be another run's.
            Change::Isolate { .. } if note.is_none() => return None,
            Change::Isolate { .. } => Work::Undo { change: change.clone(), in_doubt: false },
            // With no note it was never made, or it was kept.
            Change::Fix { .. } => return noted,
            Change::Kill { node, ready_timeout, .. } if undo_succeeded => {
                Work::AwaitUndoneNode { node: node.clone(), limit: *ready_timeout }
            }
            Change::Kill { node, undo, .. } => match why_not_runnable(undo, commands) {
                // With no note, someone has seen to the node already.
                None => Work::Undo { change: change.clone(), in_doubt: !self.has_succeeded() || note.is_none() },
                Some(why_no_undo) => {
                    Work::AwaitNode { node: node.clone(), why_no_undo, command_failed: !self.has_succeeded() }
                }
            },
            Change::Exec { .. } if undo_succeeded => Work::Nothing,
            Change::Exec { undo, .. } => match why_not_runnable(undo, commands) {
                None => Work::Undo { change: change.clone(), in_doubt: false },
                Some(why) => Work::MissingUndo(NotUndone(why)),
            },
            // The one has no undo, and the other is on the Lease under its own id if it is anywhere.
            Change::DeleteNode { .. } | Change::LeaseNote { .. } => return None,
        };
        Some(leftover(&change.describe(), work))
    }

    fn has_succeeded(&self) -> bool {
        self.command.as_ref().map_or(self.is_applied, |state| *state == CommandState::Ended { ok: true })
    }

    /// The state of its command or its undo, if either may still act.
    fn running_command(&self) -> Option<CommandState> {
        match self.undo_command.as_ref().or(self.command.as_ref()) {
            Some(state @ (CommandState::Starting | CommandState::Running { .. })) => Some(state.clone()),
            Some(CommandState::Planned | CommandState::Ended { .. }) => None,
            // The journal has no command states, so only the end of the fault's action shows that it is over.
            None => {
                let has_command = self.change.as_ref().is_some_and(|change| change.undo_command().is_some());
                (has_command && !self.is_applied).then_some(CommandState::Starting)
            }
        }
    }
}

/// A secret may have been taken out of an undo, or it may name a path from another folder.
fn why_not_runnable(undo: &[String], commands: &dyn Commands) -> Option<String> {
    let is_whole = !undo.iter().any(|word| word.contains(HIDDEN));
    let is_runnable = is_whole && undo.first().is_some_and(|program| commands.exists(program));
    (!is_runnable).then(|| format!("its undo cannot be run from here as it stands: {}", text::shell(undo)))
}
