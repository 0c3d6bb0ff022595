//! `gameday schedule`.

use std::path::PathBuf;

use chrono_tz::Tz;

use super::{print, say};
use crate::k8s::client::Access;
use crate::playbook;
use crate::pods::Image;
use crate::remote::schedule::{LONGEST_NAME, ScheduleRequest, schedule};
use crate::remote::{image_name, object_name};
use crate::terminal::exit::{Exit, Failure};

#[derive(clap::Args)]
#[command(after_help = "Example, for 11:00 on the first Tuesday of each month:\n  \
    gameday schedule checkout.yaml --cron '0 11 * * TUE#1' --image IMAGE | kubectl apply -f -")]
pub struct Args {
    /// The playbook file
    playbook: PathBuf,
    /// Minute, hour, day, month and weekday. TUE#1 is the first Tuesday, and FRI#L the last Friday
    #[arg(long, value_name = "EXPR")]
    cron: String,
    /// An image whose entrypoint is gameday
    #[arg(long, env = "GAMEDAY_IMAGE", value_parser = image_name)]
    image: String,
    /// The IANA time zone of --cron [default: that of safety.window, or else UTC]
    #[arg(long, value_name = "ZONE", value_parser = playbook::time_zone)]
    timezone: Option<Tz>,
    /// The name of the CronJob and its objects [default: gameday-<the playbook's name>]
    #[arg(long, value_parser = cron_job_name)]
    name: Option<String>,
    /// The Secret that holds the playbook's variables and client keys [default: the CronJob's name]
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    secret: Option<String>,
    /// The Secret with which to pull the image
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    image_pull_secret: Option<String>,
}

fn cron_job_name(text: &str) -> Result<String, String> {
    let name = object_name(text)?;
    (name.len() <= LONGEST_NAME)
        .then_some(name)
        .ok_or(format!("a CronJob's name has at most {LONGEST_NAME} characters"))
}

pub async fn run(args: Args, access: &Access) -> Result<Exit, Failure> {
    let playbook = super::validate::load(&args.playbook)?;
    let request = ScheduleRequest {
        cron: &args.cron,
        timezone: args.timezone,
        image: &Image { name: args.image, pull_secret: args.image_pull_secret },
        name: args.name.as_deref(),
        secret: args.secret.as_deref(),
    };
    let scheduled = schedule(playbook, &request, access).await?;
    print(&scheduled.yaml)?;
    say(&scheduled.notes.join("\n"));
    Ok(Exit::Pass)
}
