//! What every route is given.

use std::sync::Arc;

use crate::host::service::Service;

#[derive(Clone)]
pub(crate) struct App {
    pub service: Arc<Service>,
}
