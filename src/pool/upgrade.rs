//! Brings what an earlier release stored up to date. A child does the work, and a failure is a warning.

use serde::de::DeserializeOwned;

use super::Pool;
use crate::{
    protocol::Assignment,
    store::{LocalModel, PlainFile},
};

impl Pool {
    /// Encrypts the saved sequences of format 1, of every model.
    pub(super) async fn seal_prefixes(&self) {
        let data_dir = self.config.data_dir.clone();
        let has_any = tokio::task::spawn_blocking(move || !PlainFile::all(&data_dir).is_empty());
        if !has_any.await.expect("listing files does not panic") {
            return;
        }
        let seal = async |models| {
            self.run_child::<usize>(&Assignment::SealPrefixes {
                data_dir: self.config.data_dir.clone(),
                models,
            })
            .await
        };
        // A damaged model aborts the child that opens it. The files can be sealed without any model.
        let sealed = match seal(self.catalog.list().await.into_iter().map(|file| file.path).collect()).await {
            Err(_) => seal(Vec::new()).await,
            sealed => sealed,
        };
        match sealed {
            Ok(count) => tracing::info!("encrypted {count} saved prefixes of an earlier release"),
            Err(cause) => tracing::warn!("cannot encrypt the saved prefixes of an earlier release: {cause}"),
        }
    }

    /// Gives an import the sampling defaults and end tokens that it lacks.
    pub(super) async fn amend(&self, file: &LocalModel) {
        if !self.catalog.lacks_defaults(file).await {
            return;
        }
        let assignment =
            Assignment::Amend { data_dir: self.config.data_dir.clone(), path: file.path.clone() };
        if let Err(cause) = self.run_child::<()>(&assignment).await {
            tracing::warn!(
                "{} is served without its own sampling defaults and end tokens, until a later start can read \
                 its generation_config.json: {cause}",
                file.id
            );
        }
    }

    async fn run_child<T: DeserializeOwned>(&self, assignment: &Assignment) -> Result<T, String> {
        self.launcher.start(assignment).await?.answer().await?
    }
}
