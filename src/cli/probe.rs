use crate::exit::{Exit, Failure};

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: Args) -> Result<Exit, Failure> {
    Err(Failure::usage("`probe` is not built yet"))
}
