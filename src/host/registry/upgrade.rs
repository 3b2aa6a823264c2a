//! Brings what an earlier release stored up to date. A child does the work, and a failure is a warning.

use super::catalog::Catalog;
use crate::{
    host::supervisor::Launcher,
    shared::{
        ipc::Assignment,
        store::{Kind, LocalModel, PlainFile},
    },
};

/// Encrypts the saved sequences of format 1, of every model.
pub(super) async fn seal_prefixes(catalog: &Catalog, launcher: &Launcher) {
    let data_dir = &catalog.settings.server.data_dir;
    let folder = data_dir.clone();
    let has_any = tokio::task::spawn_blocking(move || !PlainFile::all(&folder).is_empty());
    if !has_any.await.expect("listing files does not panic") {
        return;
    }
    let seal = async |models| {
        launcher.run::<usize>(&Assignment::SealPrefixes { data_dir: data_dir.clone(), models }).await
    };
    // A damaged model aborts the child that opens it. The files can be sealed without any model.
    let models = catalog.list().await.into_iter().filter(|listed| listed.kind != Some(Kind::Adapter));
    let sealed = match seal(models.map(|listed| listed.file.path).collect()).await {
        Err(_) => seal(Vec::new()).await,
        sealed => sealed,
    };
    match sealed {
        Ok(count) => tracing::info!("encrypted {count} saved prefixes of an earlier release"),
        Err(cause) => tracing::warn!("cannot encrypt the saved prefixes of an earlier release: {cause}"),
    }
}

/// Gives an import the sampling defaults and end tokens that it lacks.
pub(super) async fn amend(file: &LocalModel, catalog: &Catalog, launcher: &Launcher) {
    if !catalog.lacks_defaults(file).await {
        return;
    }
    let assignment =
        Assignment::Amend { data_dir: catalog.settings.server.data_dir.clone(), path: file.path.clone() };
    if let Err(cause) = launcher.run::<()>(&assignment).await {
        tracing::warn!(
            "{} is served without its own sampling defaults and end tokens, until a later start can read \
             its generation_config.json: {cause}",
            file.id
        );
    }
}
