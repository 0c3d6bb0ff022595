//! `gameday runner`, which is what the pod of an in-cluster drill runs.

use crate::k8s::client::Access;
use crate::remote::runner;
use crate::terminal::exit::{Exit, Failure};

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, env = "GAMEDAY_JOB")]
    job: String,
    #[arg(long, env = "GAMEDAY_JOB_UID")]
    job_uid: String,
}

pub async fn run(args: Args, access: &Access) -> Result<Exit, Failure> {
    runner::run(access, &args.job, &args.job_uid).await
}
