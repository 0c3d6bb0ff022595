//! Takes the secrets out of a record.

use crate::journal::Record;
use crate::model::{Change, Parameter, Redactor};
use crate::text::clipped;

const LONGEST_MESSAGE: usize = 600;

/// Scrubs free text only, since a short secret would garble names and ids.
///
/// A command's run is scrubbed as it ends, by `Started::finish`.
pub fn record(redactor: &Redactor, record: &mut Record) {
    let scrub = |text: &mut String| *text = redactor.scrub(text);
    let scrub_written = |text: &mut String| *text = redactor.scrub_written(text);
    // Cut only afterwards, or half a secret could be left at the edge.
    let scrub_and_clip = |text: &mut String| *text = clipped(&redactor.scrub(text), LONGEST_MESSAGE);
    match record {
        Record::StepBegan { detail, .. } => scrub_written(detail),
        Record::FaultBegan(start) => {
            scrub_written(&mut start.options);
            for parameter in start.parameters.values_mut() {
                match parameter {
                    Parameter::Command(words) => words.iter_mut().for_each(scrub_written),
                    Parameter::Count(_) | Parameter::Duration(_) | Parameter::Text(_) => {}
                }
            }
        }
        Record::Changing { change, .. } => match change {
            Change::Kill { undo, .. } | Change::Exec { undo, .. } => undo.iter_mut().for_each(scrub_written),
            Change::Cordon { .. }
            | Change::Isolate { .. }
            | Change::Scale { .. }
            | Change::DeleteNode { .. }
            | Change::Fix { .. }
            | Change::LeaseNote { .. } => {}
        },
        Record::StepEnded { detail: Some(detail), .. } | Record::Undone { detail: Some(detail), .. } => scrub(detail),
        Record::Alert(change) => change
            .labels
            .values_mut()
            .for_each(|value| *value = clipped(&redactor.scrub_written(value), LONGEST_MESSAGE)),
        Record::Stopped(stop) => scrub(&mut stop.detail),
        Record::Event(event) | Record::WorkloadWarning(event) => scrub_and_clip(&mut event.message),
        Record::Pod(pod) => pod.trouble.iter_mut().for_each(scrub_and_clip),
        Record::WorkloadPod(change) => change.pod.trouble.iter_mut().for_each(scrub_and_clip),
        Record::JobEnded { failure, .. } => failure.iter_mut().for_each(scrub_and_clip),
        Record::Findings { findings, .. } => findings.iter_mut().for_each(|finding| scrub(&mut finding.message)),
        Record::Note { text } | Record::FaultBlocked { detail: text } => scrub(text),
        _ => {}
    }
}
