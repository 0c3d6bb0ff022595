//! The files that are mounted in a pod.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::playbook::Playbook;

/// Where they are mounted.
pub const FOLDER: &str = "/etc/gameday";
pub const PLAYBOOK: &str = "playbook.yaml";

/// A file that a playbook names.
pub struct TlsFile<'a> {
    /// In the pod.
    pub name: String,
    pub path: &'a mut PathBuf,
    pub private: bool,
}

impl TlsFile<'_> {
    pub fn content(&self) -> anyhow::Result<String> {
        std::fs::read_to_string(&self.path).with_context(|| format!("cannot read {} as PEM", self.path.display()))
    }
}

/// The certificates and keys that a playbook's targets name.
pub fn tls_files(playbook: &mut Playbook) -> Vec<TlsFile<'_>> {
    let mut files = Vec::new();
    for (index, target) in playbook.targets.iter_mut().enumerate() {
        let file = |role, path| TlsFile { name: format!("target-{index}-{role}.pem"), path, private: role == "key" };
        files.extend(target.tls.ca.as_mut().map(|ca| file("ca", ca)));
        if let Some((cert, key)) = &mut target.tls.identity {
            files.extend([file("cert", cert), file("key", key)]);
        }
    }
    files
}

/// A playbook and the files that it names, by their names in a pod.
pub fn contents(playbook: &Playbook) -> anyhow::Result<BTreeMap<String, String>> {
    let mut files = BTreeMap::from([(PLAYBOOK.to_owned(), playbook.source.reveal()?)]);
    for file in tls_files(&mut playbook.clone()) {
        files.insert(file.name.clone(), file.content()?);
    }
    Ok(files)
}

/// Points a playbook at its files as they are mounted in `folder`.
pub fn relocate(playbook: &mut Playbook, folder: &Path) {
    for file in tls_files(playbook) {
        *file.path = folder.join(file.name);
    }
}
