//! An image as one file: an OCI layout, with the index that `docker load` reads besides.

use std::collections::BTreeMap;
use std::path::PathBuf;

use oci_client::manifest::OCI_IMAGE_MEDIA_TYPE;
use serde_json::json;

use super::pack::{archive, digest};
use super::{Packed, Reference};

/// The content of the archive of an image by this name.
pub fn save(image: &Packed, name: &Reference) -> anyhow::Result<Vec<u8>> {
    let manifest = serde_json::to_vec(&image.manifest)?;
    let path_of = |blob: &[u8]| format!("blobs/{}", digest(blob).replace(':', "/"));
    let (config, layer) = (path_of(&image.config.data), path_of(&image.layer.data));
    let index = json!({"schemaVersion": 2, "manifests": [{
        "mediaType": OCI_IMAGE_MEDIA_TYPE,
        "digest": digest(&manifest),
        "size": manifest.len(),
        "platform": {"architecture": image.architecture, "os": "linux"},
        "annotations": {"io.containerd.image.name": name.whole(), "org.opencontainers.image.ref.name": name.tag()},
    }]});
    let for_docker = json!([{"Config": config, "RepoTags": [name.whole()], "Layers": [layer]}]);
    let (index, for_docker) = (index.to_string(), for_docker.to_string());
    let files: [(PathBuf, &[u8]); 6] = [
        ("oci-layout".into(), br#"{"imageLayoutVersion":"1.0.0"}"#),
        ("index.json".into(), index.as_bytes()),
        ("manifest.json".into(), for_docker.as_bytes()),
        (path_of(&manifest).into(), &manifest),
        (config.into(), &image.config.data),
        (layer.into(), &image.layer.data),
    ];
    archive(&BTreeMap::from(files))
}
