use crate::exit::{Exit, Failure};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<Exit, Failure> {
    Err(Failure::usage("`report` is not built yet"))
}
