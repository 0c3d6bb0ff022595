//! Makes the refusal of a drill that nobody is watching known: to its webhooks, and as a run for `history`.

use std::path::Path;
use std::time::Duration;

use chrono::Utc;
use tokio::time::timeout;

use super::notify::Notifier;
use crate::drill::{self, Options};
use crate::journal::{Entry, Header, Record, Setting};
use crate::k8s::client::{Cluster, identity};
use crate::model::{Stop, StopCause, Time, Verdict};
use crate::playbook::Playbook;
use crate::runs;
use crate::terminal::exit::{Exit, Failure};
use crate::terminal::output::say;

/// A drill as `gameday run` was asked for it.
pub struct Order<'a> {
    pub playbook: &'a Playbook,
    pub cluster: &'a Cluster,
    pub options: &'a Options,
    /// Nobody is asked, so there may be nobody to read a refusal either.
    pub yes: bool,
    pub out: Option<&'a Path>,
}

impl Order<'_> {
    /// Does work that can fail only before the drill begins. `--out` is left free for the next try.
    pub async fn with_refusal_known<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let outcome = Box::pin(work).await;
        if let (Err(failure), true) = (&outcome, self.yes)
            && let Some(refused) = RefusedRun::announce(self.playbook, self.cluster, self.options, failure).await
            && self.out.is_none()
        {
            refused.save().unwrap_or_else(|error| say(&format!("gameday: the refusal was not saved: {error:#}")));
        }
        outcome
    }
}

/// A drill that never began, as a run.
pub struct RefusedRun {
    pub journal: Vec<u8>,
    playbook: String,
}

impl RefusedRun {
    /// Tells the webhooks. `None` if the failure is no refusal, as an interruption is not.
    pub async fn announce(
        playbook: &Playbook,
        cluster: &Cluster,
        options: &Options,
        failure: &Failure,
    ) -> Option<Self> {
        if !matches!(failure.exit, Exit::Refused | Exit::Usage) {
            return None;
        }
        let (now, redactor) = (Utc::now(), playbook.redactor());
        // The refusal may be for want of the cluster.
        let identity = timeout(Duration::from_secs(2), identity::identify(cluster)).await.ok().and_then(Result::ok);
        let setting = Setting {
            cluster_uid: identity.as_ref().and_then(|identity| identity.uid.clone()).unwrap_or_default(),
            kubernetes: identity.map_or("unknown".to_owned(), |identity| identity.kubernetes),
            run: options.id.clone().unwrap_or_else(|| drill::run_id(now)),
            operator: options.operator.clone(),
            context: cluster.context.clone().or(options.checked_context.clone()).unwrap_or_default(),
            server: cluster.server.clone(),
            gameday: env!("CARGO_PKG_VERSION").to_owned(),
            in_cluster: cluster.context.is_none(),
            mode: playbook.mode(),
            command: options.command.clone(),
            ..Setting::default()
        };
        let header = Header::without_load(&playbook.name, now, setting, playbook.recovery);
        let detail = redactor.scrub_written(failure.message.trim_start_matches("refused: "));
        let stop = Stop { cause: StopCause::Refused, detail };
        for warning in Notifier::new(playbook).refused(&header, &stop).await {
            say(&redactor.scrub(&warning));
        }
        let end = Record::End { verdict: Verdict::Aborted, entries: Some(1) };
        let lines = [Record::Header(Box::new(header)), Record::Stopped(stop), end]
            .map(|record| serde_json::json!(Entry { t: Time::ZERO, record }).to_string() + "\n");
        Some(Self { journal: lines.concat().into_bytes(), playbook: redactor.scrub_written(&playbook.redacted) })
    }

    /// Saves it in a new folder under `reports`.
    fn save(&self) -> anyhow::Result<()> {
        let result = runs::replay(&self.journal[..])?;
        let folder = runs::create_for(None, &result.playbook, &self.playbook, result.started_at)?;
        std::fs::write(folder.join(runs::JOURNAL), &self.journal)?;
        runs::write_reports(&folder, &result)
    }
}
