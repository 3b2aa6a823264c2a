//! Pulls from Hugging Face: a repository's GGUF files, or else its safetensors, which are imported.

use std::fs;

use super::publish_import;
use crate::protocol::Module;
use crate::store::{
    HubModel, LocalModel, Store, StoreError,
    download::download,
    error::At,
    hub::{Hub, Listing},
    import::{Checkpoint, Import},
    manifest::{Entry, Manifest},
    projector,
    shelf::Locked,
    variant::{self, Variant},
};

pub(super) fn pull(
    store: &Store,
    locked: &Locked,
    wanted: &HubModel,
    modules: &[Module],
) -> Result<LocalModel, StoreError> {
    let quant = wanted.quant.as_deref();
    let snapshots =
        store.foreign.snapshots(&|repository| repository.eq_ignore_ascii_case(&wanted.repository));
    for (repository, snapshot) in snapshots {
        // A snapshot holds only the files that someone asked for, so the hub may have more.
        let checkpoint = Checkpoint::in_folder(&snapshot);
        if let (true, Ok(import)) = (checkpoint.is_whole(), Import::plan(&checkpoint, quant)) {
            let revision = snapshot.file_name().unwrap_or_default().to_string_lossy();
            return publish_import(
                locked,
                &import,
                &checkpoint,
                Manifest::new(&repository, import.quant(), &revision),
            );
        }
    }

    let hub = Hub::from_environment()?;
    let listing = hub.list(&wanted.repository)?;
    // A repository that was renamed answers under its new name, but must be found by the old.
    let name =
        if listing.id.eq_ignore_ascii_case(&wanted.repository) { &listing.id } else { &wanted.repository };
    let remote = Remote { hub: &hub, listing: &listing, name, locked };
    match &variant::variants(&listing.files(), modules)[..] {
        [] => remote.import(quant),
        variants => remote.download(&variant::choose(variants, quant, wanted.file.as_deref(), name)?),
    }
}

struct Remote<'a> {
    hub: &'a Hub,
    listing: &'a Listing,
    name: &'a str,
    locked: &'a Locked,
}

impl Remote<'_> {
    fn download(&self, variant: &Variant) -> Result<LocalModel, StoreError> {
        let names = Vec::from_iter(self.listing.files().into_iter().map(|(name, _)| name));
        let mut downloaded = Vec::new();
        for name in variant.files.iter().chain(projector::choose(&names, &variant.files[0], true)) {
            let file = self.hub.file(self.listing, name)?;
            downloaded.push((download(self.hub, &file, &self.locked.downloads()?)?, file));
        }
        self.locked.publish(&variant.quant, |dir| {
            let mut manifest = Manifest::new(self.name, &variant.quant, &self.listing.revision);
            for (path, file) in downloaded {
                let name = variant::base_name(&file.name).to_owned();
                let size = path.metadata().at(&path)?.len();
                fs::rename(&path, dir.join(&name)).at(&path)?;
                manifest.files.push(Entry { name, size, sha256: file.sha256 });
            }
            Ok(manifest)
        })
    }

    fn import(&self, quant: Option<&str>) -> Result<LocalModel, StoreError> {
        let mut checkpoint = Checkpoint::remote(self.listing.files().into_iter().map(|(name, _)| name));
        if !checkpoint.has_model() {
            return Err(StoreError::NoModel(self.name.into()));
        }
        let fetch =
            |name: &str| download(self.hub, &self.hub.file(self.listing, name)?, &self.locked.downloads()?);
        checkpoint.fetch(&checkpoint.description_files(), fetch)?;
        // Whatever cannot be imported is refused here, before the weights are fetched.
        let import = Import::plan(&checkpoint, quant).inspect_err(|_| checkpoint.delete_fetched())?;
        checkpoint.fetch(&checkpoint.weight_files()?, fetch)?;
        let manifest = Manifest::new(self.name, import.quant(), &self.listing.revision);
        publish_import(self.locked, &import, &checkpoint, manifest).inspect(|_| checkpoint.delete_fetched())
    }
}
