use crate::exit::{Exit, Failure};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<Exit, Failure> {
    Err(Failure::usage("`validate` is not built yet"))
}
