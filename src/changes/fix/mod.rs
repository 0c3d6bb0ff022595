//! Applies a fix to one object, and takes it out again, but never over someone else's later edit.
//!
//! The old values go on the object itself, in the same write. The Lease only points to it, so it holds no secret, and
//! whoever can write the Lease cannot have `restore` edit a workload.

pub mod edits;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use self::edits::Edit;
use super::{NotUndone, Undone};
use crate::k8s::client::fixable::{Effect, Fixable};
use crate::k8s::client::{ApiError, Cluster, WriteTracker, retry};
use crate::model::FixedObject;
use crate::text;

/// The annotation that holds a [`FixMark`].
pub const FIX_MARK: &str = "gameday.dev/fix";
/// The API server gives up on a request after this long, so one that has not arrived by then never will.
const LONGEST_REQUEST: Duration = Duration::from_secs(60);
const OWN_MANAGER: &str = "gameday";

/// What a fix does to one object.
#[derive(Debug, Clone)]
pub enum Alteration {
    /// Creates it from this manifest.
    Create(Value),
    Edit(Vec<Edit>),
}

/// Which run has fixed an object, and how. This is a stored format.
#[derive(Debug, Serialize, Deserialize)]
struct FixMark {
    run: String,
    /// Empty if the run has created the object.
    edits: Vec<Edit>,
}

/// One run's fix of one object.
pub struct ObjectFix<'a> {
    pub cluster: &'a Cluster,
    pub object: &'a FixedObject,
    pub run: &'a str,
}

impl ObjectFix<'_> {
    /// One attempt at it.
    pub async fn make(&self, alteration: &Alteration, effect: Effect, writes: &WriteTracker) -> Result<(), ApiError> {
        let api = Fixable::new(self.cluster, self.object)?;
        let refusal = |why: String| Err(ApiError::refusal(&self.object.to_string(), why));
        match (alteration, api.read().await?) {
            // An earlier attempt has arrived, although its answer did not.
            (_, Some(seen)) if matches!(self.mark_on(&seen), Ok(Some(_))) => Ok(()),
            (_, Some(seen)) if mark_text(&seen).is_some() => refusal(format!(
                "it has the fix of another run; run `gameday restore`, or keep that fix with `{}`",
                self.unmarking_command()
            )),
            // Nothing can fence a creation, and the first might arrive after the second has been deleted again.
            (Alteration::Create(_), None) if writes.may_take_effect() => {
                refusal("the request to create it went unanswered".to_owned())
            }
            (Alteration::Create(manifest), None) => {
                writes.send(api.create(&self.marked(manifest.clone(), Vec::new()), effect)).await.map(drop)
            }
            (Alteration::Edit(edits), Some(mut seen)) => match edits.iter().find(|edit| !edit.make(&mut seen)) {
                Some(edit) => refusal(format!("something else has just changed its {}", edit.field())),
                None => writes.send(api.replace(&self.marked(seen, edits.clone()), effect)).await.map(drop),
            },
            (Alteration::Create(_), Some(_)) => refusal("something else has just created it".to_owned()),
            (Alteration::Edit(_), None) => refusal("something else has just deleted it".to_owned()),
        }
    }

    /// Takes it out. One that is `in_doubt` is given time to arrive first.
    pub async fn undo(&self, in_doubt: bool, patience: Duration) -> Result<Undone, NotUndone> {
        let api = Fixable::new(self.cluster, self.object)?;
        let deadline = Instant::now() + if in_doubt { LONGEST_REQUEST } else { Duration::ZERO };
        let mark = loop {
            let seen = retry(patience, || api.read()).await?;
            match seen {
                Some(seen) if self.mark_on(&seen)?.is_some() => break mark_text(&seen).unwrap_or_default().to_owned(),
                _ if Instant::now() < deadline => sleep(Duration::from_secs(1)).await,
                _ if in_doubt => return Ok(Undone::NeverMade),
                Some(_) => return Ok(Undone::FixMarkGone),
                None => return Ok(Undone::WorkloadGone),
            }
        };
        let undone = retry(patience, || self.take_out(&api))
            .await
            .map_err(|error| NotUndone(format!("{error}; its old values are in its annotation {FIX_MARK}")))?;
        // A copy that stays has no effect.
        let _ = api.remove_copies(FIX_MARK, &mark).await;
        Ok(undone)
    }

    async fn take_out(&self, api: &Fixable<'_>) -> Result<Undone, ApiError> {
        // With no object or no mark, an earlier attempt has arrived.
        let Some(mut seen) = api.read().await? else { return Ok(Undone::Reversed) };
        let Ok(Some(FixMark { edits, .. })) = self.mark_on(&seen) else { return Ok(Undone::Reversed) };
        let outcome = if edits.is_empty() {
            match (other_writer(&seen), api.user().await?) {
                (Some(other), _) => Undone::AdoptedBy(other),
                (None, Some(user)) => Undone::NeededBy(user),
                (None, None) => return api.delete(&seen).await.map(|()| Undone::Reversed),
            }
        } else {
            let left: Vec<_> = edits.iter().filter(|edit| !edit.undo(&mut seen)).map(Edit::field).collect();
            if left.is_empty() { Undone::Reversed } else { Undone::EditedSince(left) }
        };
        api.replace(&unmarked(seen), Effect::Stored).await.map(|_| outcome)
    }

    /// Leaves it in place for good, by removing its mark.
    pub async fn keep(&self) -> Result<(), ApiError> {
        let api = Fixable::new(self.cluster, self.object)?;
        let Some(seen) = api.read().await?.filter(|seen| matches!(self.mark_on(seen), Ok(Some(_)))) else {
            return Ok(());
        };
        api.replace(&unmarked(seen.clone()), Effect::Stored).await?;
        let _ = api.remove_copies(FIX_MARK, mark_text(&seen).unwrap_or_default()).await;
        Ok(())
    }

    /// `kubectl -n shop annotate deployment web gameday.dev/fix-`.
    pub fn unmarking_command(&self) -> String {
        let FixedObject { kind, namespace, name } = self.object;
        text::shell(&["kubectl", "-n", namespace, "annotate", &kind.to_lowercase(), name, &format!("{FIX_MARK}-")])
    }

    /// The mark, if the object has this run's.
    fn mark_on(&self, object: &Value) -> Result<Option<FixMark>, NotUndone> {
        let mark: Option<FixMark> = mark_text(object).map(serde_json::from_str).transpose().map_err(|_| {
            NotUndone(format!(
                "its annotation {FIX_MARK} is damaged or from a newer gameday; upgrade, or put the object right by hand \
                 and run `{}`",
                self.unmarking_command()
            ))
        })?;
        Ok(mark.filter(|mark| mark.run == self.run))
    }

    fn marked(&self, mut object: Value, edits: Vec<Edit>) -> Value {
        object["metadata"]["annotations"][FIX_MARK] =
            json!(FixMark { run: self.run.to_owned(), edits }).to_string().into();
        object
    }
}

fn mark_text(object: &Value) -> Option<&str> {
    object["metadata"]["annotations"][FIX_MARK].as_str()
}

fn unmarked(mut object: Value) -> Value {
    if let Some(annotations) = object["metadata"]["annotations"].as_object_mut() {
        annotations.remove(FIX_MARK);
    }
    object
}

/// The last client to have written the object itself since gameday did, and not just its status or its scale.
pub fn other_writer(object: &Value) -> Option<String> {
    let writes = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    let (own, others): (Vec<_>, Vec<_>) =
        writes.filter(|write| write["subresource"].is_null()).partition(|write| write["manager"] == OWN_MANAGER);
    let since = own.iter().filter_map(|write| write["time"].as_str()).max();
    let later = others.into_iter().filter(|write| write["time"].as_str() >= since);
    later.max_by_key(|write| write["time"].as_str())?["manager"].as_str().map(str::to_owned)
}
