//! Pulls from Hugging Face: a repository's GGUF files, or else its safetensors, which are imported.

use std::fs;

use super::publish::publish_import;
use crate::{
    shared::{
        device::Target,
        store::{
            HubModel, LocalModel, Store, StoreError,
            error::At,
            local_store::Locked,
            manifest::{Entry, Manifest},
            projector,
            role::Role,
            variant::{self, Variant},
        },
    },
    worker::fetch::{
        download::{download, remaining},
        hub::{Hub, Listing, RemoteFile},
        import::{Checkpoint, GENERATION_CONFIG, Import},
        room,
    },
};

pub(super) fn pull(
    store: &Store,
    locked: &Locked,
    wanted: &HubModel,
    target: &Target,
) -> Result<LocalModel, StoreError> {
    let quant = wanted.quant.as_deref();
    let snapshots =
        store.foreign.snapshots(&|repository| repository.eq_ignore_ascii_case(&wanted.repository));
    for (repository, snapshot) in snapshots {
        // A snapshot holds only the files that someone asked for, so the hub may have more.
        let checkpoint = Checkpoint::in_folder(&snapshot);
        if let (true, Ok(import)) = (checkpoint.is_whole(), Import::plan(&checkpoint, quant)) {
            let revision = snapshot.file_name().unwrap_or_default().to_string_lossy();
            // Without that file they are not known yet, and the hub is asked for them later.
            let defaults = (import.embeds() || checkpoint.has(GENERATION_CONFIG)).then(|| import.defaults());
            let manifest = Manifest { defaults, ..Manifest::new(&repository, import.quant(), &revision) };
            return publish_import(locked, &import, &checkpoint, manifest);
        }
    }

    let hub = Hub::from_environment()?;
    let listing = hub.list(&wanted.repository)?;
    // A repository that was renamed answers under its new name, but must be found by the old.
    let name =
        if listing.id.eq_ignore_ascii_case(&wanted.repository) { &listing.id } else { &wanted.repository };
    let remote = Remote { hub: &hub, listing: &listing, name, locked };
    let variants = variant::listed(&listing.files());
    let has_only_heads = variants.iter().all(|variant| variant.role == Role::Head);
    let wants_a_model = wanted.file.is_none() && !target.is_draft;
    if variants.is_empty() || has_only_heads && wants_a_model && remote.checkpoint().has_model() {
        return remote.import(quant);
    }
    let variant = variant::choose(variants, (quant, wanted.file.as_deref()), target, name)?;
    // A head that is stored was passed over when a model was looked for.
    let file = variant::base_name(&variant.files[0]);
    let mut stored = store.local_store.read(&wanted.repository).into_iter().map(|(_, stored)| stored);
    match stored.find(|stored| stored.quant == variant.quant && stored.model.path.ends_with(file)) {
        Some(stored) => Ok(stored.model),
        None => remote.download(&variant),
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
        let files =
            self.files(variant.files.iter().chain(projector::choose(&names, &variant.files[0], true)))?;
        let dir = self.locked.downloads()?;
        room::check(&dir, remaining(&files, &dir))?;
        let mut downloaded = Vec::new();
        for file in files {
            downloaded.push((download(self.hub, &file, &dir)?, file));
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
        let mut checkpoint = self.checkpoint();
        if !checkpoint.has_model() {
            return Err(StoreError::NoModel(self.name.into()));
        }
        let fetch =
            |name: &str| download(self.hub, &self.hub.file(self.listing, name)?, &self.locked.downloads()?);
        checkpoint.fetch(&checkpoint.description_files(), fetch)?;
        // Whatever cannot be imported is refused here, before the weights are fetched.
        let import = Import::plan(&checkpoint, quant).inspect_err(|_| checkpoint.delete_fetched())?;
        let weights = checkpoint.weight_files()?;
        self.check_room(&import, &checkpoint.spellings(&weights)?)
            .inspect_err(|_| checkpoint.delete_fetched())?;
        checkpoint.fetch(&weights, fetch)?;
        let manifest = Manifest::new(self.name, import.quant(), &self.listing.revision);
        let manifest = Manifest { defaults: Some(import.defaults()), ..manifest };
        publish_import(self.locked, &import, &checkpoint, manifest).inspect(|_| checkpoint.delete_fetched())
    }

    /// There must be room for the weights and for their unquantised copy. If room is short after that,
    /// the result takes the place of the download.
    fn check_room(&self, import: &Import, weights: &[String]) -> Result<(), StoreError> {
        let files = self.files(weights)?;
        let dir = self.locked.downloads()?;
        let bytes = files.iter().filter_map(|file| file.size).fold(0, u64::saturating_add);
        room::check(&dir, remaining(&files, &dir).saturating_add(bytes.max(import.result_bytes(bytes))))
    }

    fn files<'n>(&self, names: impl IntoIterator<Item = &'n String>) -> Result<Vec<RemoteFile>, StoreError> {
        names.into_iter().map(|name| self.hub.file(self.listing, name)).collect()
    }

    fn checkpoint(&self) -> Checkpoint {
        Checkpoint::remote(self.listing.files().into_iter().map(|(name, _)| name))
    }
}
