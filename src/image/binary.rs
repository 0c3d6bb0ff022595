//! A Linux executable, with the shared libraries that it needs.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use goblin::elf::{Elf, header};
use lddtree::DependencyAnalyzer;

const MOST_BYTES: u64 = 1 << 30;
const WAY_OUT: &str = "pass a static Linux build of gameday with --binary; docs/install.md says how to make one";
/// glibc before 2.34 loads these by name for its first lookup, so no binary lists them.
const RESOLVERS: [&str; 3] = ["libnss_dns.so.2", "libnss_files.so.2", "libresolv.so.2"];

/// What an image must hold for a binary to run.
pub struct Binary {
    pub content: Vec<u8>,
    /// As Kubernetes names it.
    pub architecture: &'static str,
    /// The path at which the binary expects its loader; `None` if it is static.
    pub loader: Option<PathBuf>,
    /// Each library's file on this machine, by the name that it is asked for by.
    pub libraries: BTreeMap<String, PathBuf>,
}

impl Binary {
    pub fn read(path: &Path) -> Result<Self> {
        let shown = path.display();
        let about = fs::metadata(path).with_context(|| format!("cannot read {shown}"))?;
        ensure!(about.is_file(), "{shown} is no file");
        ensure!(about.len() <= MOST_BYTES, "{shown} is larger than 1 GiB, the limit for a binary");
        let content = fs::read(path).with_context(|| format!("cannot read {shown}"))?;
        let elf = Elf::parse(&content).ok().filter(|elf| elf.entry != 0);
        let elf = elf.ok_or_else(|| anyhow!("{shown} is no Linux executable, or is cut short; {WAY_OUT}"))?;
        let architecture = match (elf.header.e_machine, elf.is_64, elf.little_endian) {
            (header::EM_X86_64, true, _) => "amd64",
            (header::EM_AARCH64, true, _) => "arm64",
            (header::EM_PPC64, true, true) => "ppc64le",
            (header::EM_S390, true, _) => "s390x",
            (machine, ..) => {
                bail!("{shown} is for {}, which Kubernetes nodes are not", header::machine_to_str(machine))
            }
        };
        let loader = elf.interpreter.map(PathBuf::from);
        let libraries = if loader.is_some() { libraries(path)? } else { BTreeMap::new() };
        Ok(Self { content, architecture, loader, libraries })
    }
}

fn libraries(path: &Path) -> Result<BTreeMap<String, PathBuf>> {
    let shown = path.display();
    let tree = DependencyAnalyzer::default().analyze(path);
    let tree = tree.with_context(|| format!("cannot find the libraries of {shown}; {WAY_OUT}"))?;
    let mut found = BTreeMap::new();
    for (name, library) in tree.libraries {
        let file = library.realpath.ok_or_else(|| anyhow!("{shown} needs {name}, which is not here; {WAY_OUT}"))?;
        // The loader is among them by its whole path.
        if !name.contains('/') {
            found.insert(name, file);
        }
    }
    if let Some(libc) = found.get("libc.so.6").cloned() {
        let beside = RESOLVERS.map(|name| (name.to_owned(), libc.with_file_name(name)));
        found.extend(beside.into_iter().filter(|(_, file)| file.exists()));
    }
    Ok(found)
}
