use crate::exit::{Exit, Failure};

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: Args, _: &crate::cluster::Access) -> Result<Exit, Failure> {
    Err(Failure::usage("`audit` is not built yet"))
}
