//! Puts models into the store: from a hub, or from files on disk. All of it blocks.

mod available;
mod bundle;
mod client;
mod download;
mod hubs;
mod import;
mod progress;
mod pull;
mod ranges;
mod refusals;
mod room;
mod turns;

pub(crate) use self::{
    available::{Offer, available, chipsets, quantisations},
    progress::{bar as progress_bar, current as progress},
    pull::{amend, store_as},
};
pub(super) use self::{bundle::vocabulary_gguf, import::write_adapter};
use crate::shared::{
    device::Target,
    store::{LocalModel, Source, Store, StoreError},
};

/// Gives a loadable model, and uses the network only if there is no other way.
pub(crate) fn model(store: &Store, source: &Source, target: &Target) -> Result<LocalModel, StoreError> {
    match source {
        Source::Hub(wanted) => pull::hub_model(store, wanted, target),
        Source::Path { path, quant } => pull::local(&store.local_store, path, quant.as_deref(), target),
    }
}
