//! Docker Hub's model artifacts, or those of the registry that `SNAPSERVE_DOCKER_URL` names.

use std::collections::HashMap;

use serde::Deserialize;

use crate::{
    shared::store::{StoreError, variant},
    worker::fetch::client::{Endpoint, HubClient, RemoteFile, digest},
};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
     application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json";
const GGUF: &str = "application/vnd.docker.ai.gguf.v3";
const PROJECTOR: &str = "application/vnd.docker.ai.mmproj";
/// The annotation with a layer's file name. An artifact in the CNCF's format is told by it.
const FILE_NAME: &str = "org.cncf.model.filepath";

/// An index has `manifests`, and a manifest has the rest.
#[derive(Deserialize)]
struct Manifest {
    config: Option<Descriptor>,
    #[serde(default)]
    layers: Vec<Descriptor>,
    #[serde(default)]
    manifests: Vec<Descriptor>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    #[serde(default)]
    media_type: String,
    digest: String,
    size: u64,
    #[serde(default)]
    annotations: HashMap<String, String>,
}

impl Descriptor {
    /// The file's name in lower case, if it is a GGUF file that is stored as it is.
    fn gguf_name(&self) -> Option<String> {
        let name = variant::base_name(self.annotations.get(FILE_NAME)?).to_lowercase();
        (self.media_type.ends_with(".raw") && name.ends_with(".gguf")).then_some(name)
    }

    fn is_projector(&self) -> bool {
        self.media_type == PROJECTOR || self.gguf_name().is_some_and(|name| name.contains("mmproj"))
    }

    fn is_weights(&self) -> bool {
        (self.media_type == GGUF || self.gguf_name().is_some()) && !self.is_projector()
    }
}

pub(in crate::worker::fetch) struct Artifact {
    pub client: HubClient,
    /// The digest of its configuration, which names all of its layers.
    pub revision: String,
    /// The model's parts in order, and then any projector, under the names that llama.cpp looks for.
    pub files: Vec<RemoteFile>,
}

/// `name` is `org/repo`.
pub(in crate::worker::fetch) fn artifact(name: &str, tag: &str) -> Result<Artifact, StoreError> {
    let refuse = |cause: &str| StoreError::Docker { name: format!("{name}:{tag}"), cause: cause.into() };
    let endpoint = Endpoint::new("SNAPSERVE_DOCKER_URL", "https://registry-1.docker.io")?;
    let client = HubClient::for_registry()?;
    let read = |reference: &str| {
        let url = endpoint.url(&["v2", name, "manifests", reference]);
        client.json_of_type::<Manifest>(&url, MANIFEST_TYPES, name).map_err(|error| match error {
            StoreError::Denied { .. } => refuse("it has no public model of that name and tag"),
            other => other,
        })
    };
    let mut manifest = read(tag)?;
    if let Some(first) = manifest.manifests.first() {
        manifest = read(&first.digest)?;
    }

    let mut weights = Vec::from_iter(manifest.layers.iter().filter(|layer| layer.is_weights()));
    weights.sort_by_key(|layer| layer.annotations.get(FILE_NAME));
    let count = weights.len();
    if count == 0 {
        return Err(refuse("it has no GGUF file, so it is an image or a model in another format"));
    }
    let part_name = |index: usize| match count {
        1 => "model.gguf".into(),
        _ => format!("model-{:05}-of-{count:05}.gguf", index + 1),
    };
    let parts = weights.into_iter().enumerate().map(|(index, layer)| (part_name(index), layer));
    let projector = manifest.layers.iter().find(|layer| layer.is_projector());
    let file = |(file_name, layer): (String, &Descriptor)| {
        let sha256 = layer.digest.strip_prefix("sha256:").and_then(digest);
        let sha256 = sha256.ok_or_else(|| refuse("a layer has no SHA-256"))?;
        let url = endpoint.url(&["v2", name, "blobs", &layer.digest]);
        Ok(RemoteFile { name: file_name, url, size: Some(layer.size), sha256: Some(sha256) })
    };
    let files = parts
        .chain(projector.map(|layer| ("mmproj.gguf".into(), layer)))
        .map(file)
        .collect::<Result<_, _>>()?;
    Ok(Artifact { client, revision: manifest.config.map(|config| config.digest).unwrap_or_default(), files })
}
