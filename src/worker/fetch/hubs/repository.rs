//! What Hugging Face and ModelScope have in common.

use crate::{
    shared::store::StoreError,
    worker::fetch::client::{HubClient, RemoteFile},
};

/// A hub's repository of plain files, at one revision.
pub(in crate::worker::fetch) trait Repository {
    fn client(&self) -> &HubClient;

    fn revision(&self) -> &str;

    /// Names and sizes. Some mirrors give no sizes, and those count as 0.
    fn files(&self) -> Vec<(String, u64)>;

    fn file(&self, name: &str) -> Result<RemoteFile, StoreError>;
}
