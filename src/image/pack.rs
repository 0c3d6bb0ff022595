//! The one layer of an image, its configuration and its manifest. The same files always give the same digest.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use oci_client::client::{Config, ImageLayer};
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest};
use serde_json::json;

use super::Binary;

const ENTRYPOINT: &str = "/usr/local/bin/gameday";
const LIBRARIES: &str = "/usr/local/lib/gameday";
const TRUST_ROOTS: &str = "/etc/ssl/certs/ca-certificates.crt";
/// A number, since the kubelet cannot tell whether a name is root's.
const USER: &str = "65532:65532";

/// An image, in memory.
pub struct Packed {
    pub(super) layer: ImageLayer,
    pub(super) config: Config,
    pub(super) manifest: OciImageManifest,
    pub architecture: &'static str,
    /// How many certificate authorities it trusts, which are this machine's.
    pub trust_roots: usize,
}

impl Packed {
    pub fn new(binary: Binary) -> Result<Self> {
        let read = |file: &Path| fs::read(file).with_context(|| format!("cannot read {}", file.display()));
        let mut files = BTreeMap::from([(PathBuf::from(ENTRYPOINT), binary.content)]);
        for (name, file) in &binary.libraries {
            files.insert(Path::new(LIBRARIES).join(name), read(file)?);
        }
        if let Some(loader) = binary.loader {
            files.insert(loader.clone(), read(&loader)?);
        }
        let roots = rustls_native_certs::load_native_certs().certs;
        let pems: BTreeSet<_> = roots.iter().map(|root| pem(root)).collect();
        let trust_roots = pems.len();
        files.insert(TRUST_ROOTS.into(), String::from_iter(pems).into_bytes());

        let tar = archive(&files)?;
        let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
        packer.write_all(&tar)?;
        let layer = ImageLayer::oci_v1_gzip(packer.finish()?, None);
        let config = json!({
            "architecture": binary.architecture,
            "os": "linux",
            "config": {
                "Entrypoint": [ENTRYPOINT],
                "Env": ["PATH=/usr/local/bin", format!("LD_LIBRARY_PATH={LIBRARIES}")],
                "User": USER,
                "WorkingDir": "/tmp",
            },
            "rootfs": {"type": "layers", "diff_ids": [digest(&tar)]},
        });
        let config = Config::oci_v1(config.to_string().into_bytes(), None);
        let mut manifest = OciImageManifest::build(std::slice::from_ref(&layer), &config, None);
        manifest.media_type = Some(OCI_IMAGE_MEDIA_TYPE.into());
        Ok(Self { layer, config, manifest, architecture: binary.architecture, trust_roots })
    }

    /// What a node downloads.
    pub fn bytes(&self) -> usize {
        self.layer.data.len()
    }
}

fn pem(certificate: &[u8]) -> String {
    let lines: Vec<_> = certificate.chunks(48).map(|chunk| BASE64_STANDARD.encode(chunk)).collect();
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
}

pub(super) fn digest(content: &[u8]) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, content);
    format!("sha256:{}", String::from_iter(hash.as_ref().iter().map(|byte| format!("{byte:02x}"))))
}

/// A tar of files that any user can read and run, with their folders.
pub(super) fn archive(files: &BTreeMap<PathBuf, impl AsRef<[u8]>>) -> Result<Vec<u8>> {
    let mut tar = tar::Builder::new(Vec::new());
    let mut add = |path: &Path, kind, content: &[u8]| {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(0o755);
        header.set_uid(0);
        header.set_gid(0);
        header.set_size(content.len() as u64);
        tar.append_data(&mut header, path.strip_prefix("/").unwrap_or(path), content)
    };
    let folders: BTreeSet<_> = files.keys().flat_map(|path| path.ancestors().skip(1)).collect();
    for folder in folders.into_iter().filter(|folder| folder.file_name().is_some()) {
        add(folder, tar::EntryType::Directory, &[])?;
    }
    for (path, content) in files {
        add(path, tar::EntryType::Regular, content.as_ref())?;
    }
    Ok(tar.into_inner()?)
}
