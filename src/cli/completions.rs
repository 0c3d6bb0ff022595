use crate::terminal::exit::{Exit, Failure};

#[derive(clap::Args)]
#[command(after_help = "Example: source <(gameday completions bash)")]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    // Into memory first, since the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::command(), "gameday", &mut script);
    super::print(&String::from_utf8_lossy(&script))?;
    Ok(Exit::Pass)
}
