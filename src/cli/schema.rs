//! `gameday schema`: prints the JSON Schema of a playbook.

use crate::terminal::exit::{Exit, Failure};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<Exit, Failure> {
    super::print_json(&crate::playbook::schema())?;
    Ok(Exit::Pass)
}
