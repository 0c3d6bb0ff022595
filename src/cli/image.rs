//! `gameday image`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::say;
use crate::image::{self, Binary, Packed, Reference};
use crate::terminal::exit::{Exit, Failure};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// A Linux build of gameday, for the nodes' architecture [default: this one]
    #[arg(long, value_name = "FILE", global = true)]
    binary: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Push the image to a registry, with your Docker or Podman login
    Push {
        /// Its name, such as registry.example.com/gameday:1
        #[arg(value_name = "REF", env = "GAMEDAY_IMAGE", value_parser = image::reference)]
        name: Reference,
        /// Use no TLS, as with a registry on localhost
        #[arg(long)]
        plain_http: bool,
    },
    /// Write the image as an archive, for `kind load image-archive`, `ctr images import` or `docker load`
    Save {
        /// The archive, which is replaced if it is one already
        file: PathBuf,
        /// The image's name
        #[arg(long, value_name = "REF", env = "GAMEDAY_IMAGE", value_parser = image::reference,
              default_value = concat!("localhost/gameday:", env!("CARGO_PKG_VERSION")))]
        name: Reference,
    },
}

pub async fn run(args: Args) -> Result<Exit, Failure> {
    let binary = args.binary.map_or_else(std::env::current_exe, Ok).map_err(Failure::usage)?;
    let packed = Binary::read(&binary).and_then(Packed::new).map_err(Failure::usage)?;
    if packed.trust_roots == 0 {
        say("warning: this machine has no certificate authorities to put in the image; targets will need `tls.ca`");
    }
    let what = format!("{:.0} MiB, for linux/{}", packed.bytes() as f64 / f64::from(1 << 20), packed.architecture);
    match args.command {
        Command::Push { name, plain_http } => {
            image::push(packed, &name, plain_http).await.map_err(Failure::refused)?;
            say(&format!("Pushed {name} ({what}). Pass it as --image, or set GAMEDAY_IMAGE."));
        }
        Command::Save { file, name } => {
            image::save(&packed, &name).and_then(|archive| write(&file, &archive)).map_err(Failure::usage)?;
            say(&format!("Saved {name} ({what}) as {}.", file.display()));
        }
    }
    Ok(Exit::Pass)
}

/// A slip of the hand must not cost a playbook, or the binary itself.
fn write(file: &Path, archive: &[u8]) -> anyhow::Result<()> {
    let shown = file.display();
    if fs::metadata(file).is_ok_and(|it| it.is_file() && it.len() > 0) {
        let mut present = tar::Archive::new(fs::File::open(file).with_context(|| format!("cannot read {shown}"))?);
        let is_image = present.entries()?.map_while(Result::ok).any(|entry| *entry.path_bytes() == *b"manifest.json");
        anyhow::ensure!(is_image, "{shown} exists, and is no image; choose another name");
    }
    fs::write(file, archive).with_context(|| format!("cannot write {shown}"))
}
