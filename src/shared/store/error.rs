//! Why a model could not be found, fetched or imported.

use std::{
    error::Error,
    fmt::Display,
    path::{Path, PathBuf},
};

use bytesize::ByteSize;

#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error("`{text}` is not a model: {cause}")]
    BadName { text: String, cause: &'static str },
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error("{url}: {cause}")]
    Network { url: String, cause: String },
    #[error("the hub answered {status} for {what}. {advice}")]
    Denied { what: String, status: u16, advice: String },
    #[error("the hub answered {status} for {what}, and {cause}. Try again later")]
    Busy { what: String, status: u16, cause: String },
    #[error("`{model}` is not stored, and {variable} forbids asking the hub for it")]
    Offline { model: String, variable: &'static str },
    #[error("{file} is damaged: {cause}. The download was discarded")]
    Damaged { file: String, cause: String },
    #[error(
        "there is not enough room on the disk: it needs {needed} in {}, and {free} are free. Free some space, or \
         set --data-dir",
        dir.display()
    )]
    NoRoom { dir: PathBuf, needed: ByteSize, free: ByteSize },
    #[error("there is no {wanted} in {place}; it has {}", available.join(", "))]
    NoSuchQuant { place: String, wanted: String, available: Vec<String> },
    #[error("{0} has neither a whole GGUF model nor safetensors weights with a config.json")]
    NoModel(String),
    #[error("{0}. Pull a GGUF repository of this model instead; their names usually end in -GGUF")]
    CannotImport(String),
    #[error("`{id}` is stored, but as another file than {wanted}; remove it first")]
    OtherFile { id: String, wanted: String },
    #[error("`{id}` is stored, but for the chipset {chipset}; remove it first")]
    OtherChipset { id: String, chipset: String },
    #[error("AI Hub cannot give `{name}`: {cause}")]
    AiHub { name: String, cause: String },
    #[error("Docker Hub cannot give `{name}`: {cause}")]
    Docker { name: String, cause: String },
    #[error("`{0}` is not stored")]
    NotStored(String),
    #[error("`{id}` is used where it lies ({cache}), and is only read; it is at {}", path.display())]
    Foreign { id: String, cache: &'static str, path: PathBuf },
}

impl StoreError {
    /// HTTP errors keep their real cause at the end of a chain.
    pub(crate) fn network(url: impl Display, error: &dyn Error) -> Self {
        let root = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
        Self::Network { url: url.to_string(), cause: root.to_string() }
    }
}

/// Names the file that an error is about.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T, StoreError>;
}

impl<T, E: Display> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T, StoreError> {
        self.map_err(|cause| StoreError::File { path: path.into(), cause: cause.to_string() })
    }
}
