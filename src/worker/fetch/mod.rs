//! Puts models into the store: from Hugging Face, from AI Hub or from files on disk. All of it blocks.

mod bundle;
mod download;
mod hub;
mod import;
mod pull;
mod room;

pub(super) use self::bundle::vocabulary_gguf;
pub(crate) use self::pull::amend;
use crate::shared::{
    device::Target,
    store::{LocalModel, Source, Store, StoreError},
};

/// Gives a loadable model, and uses the network only if there is no other way.
pub(crate) fn model(store: &Store, source: &Source, target: &Target) -> Result<LocalModel, StoreError> {
    match source {
        Source::Hub(wanted) => pull::repository(store, wanted, target),
        Source::Path { path, quant } => pull::local(&store.local_store, path, quant.as_deref(), target),
    }
}
