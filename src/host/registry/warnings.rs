//! Logs once a warning that every request would repeat.

use std::{collections::HashSet, sync::Mutex};

#[derive(Default)]
pub(super) struct Warnings(Mutex<HashSet<String>>);

impl Warnings {
    /// The text must hold nothing that a request chose, because every text is remembered.
    pub(super) fn log_once(&self, warning: String) {
        if self.0.lock().expect("no panic under this lock").insert(warning.clone()) {
            tracing::warn!("{warning}");
        }
    }
}
