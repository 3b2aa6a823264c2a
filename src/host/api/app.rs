//! What every route is given.

use std::sync::Arc;

use super::stored::ResponseStore;
use crate::host::service::Service;

#[derive(Clone)]
pub(crate) struct App {
    pub service: Arc<Service>,
    pub(super) responses: Arc<ResponseStore>,
}

impl App {
    pub(crate) fn new(service: Arc<Service>) -> Self {
        Self { responses: Arc::new(ResponseStore::new(service.config.response_memory)), service }
    }
}
