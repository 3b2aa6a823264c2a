//! Gets a model by the cheapest way: as it is stored, from files on disk, or from the hub.

use std::{fs, path::Path};

use sha2::{Digest, Sha256};

use super::{
    HubModel, LocalModel, Store, StoreError,
    download::{download, hex_digest},
    error::At,
    folder::files_in,
    hub::{Hub, Listing},
    import::{Checkpoint, Import},
    manifest::{self, Entry, Manifest},
    shelf::{Locked, Shelf},
    source::is_name_char,
    variant::{self, Variant},
};

/// The organisation under which imported folders are stored.
const LOCAL: &str = "local";

pub(super) fn repository(store: &Store, wanted: &HubModel) -> Result<LocalModel, StoreError> {
    if let Some(model) = stored(store, wanted)? {
        return Ok(model);
    }
    let locked = store.shelf.lock(&wanted.repository)?;
    // The process that held the lock may have pulled it.
    if let Some(model) = stored(store, wanted)? {
        return Ok(model);
    }
    let quant = wanted.quant.as_deref();
    let snapshots =
        store.foreign.snapshots(&|repository| repository.eq_ignore_ascii_case(&wanted.repository));
    for (repository, snapshot) in snapshots {
        // A snapshot holds only the files that someone asked for, so the hub may have more.
        let checkpoint = Checkpoint::in_folder(&snapshot);
        if let (true, Ok(import)) = (checkpoint.is_whole(), Import::plan(&checkpoint, quant)) {
            let revision = snapshot.file_name().unwrap_or_default().to_string_lossy();
            return publish_import(
                &locked,
                &import,
                &checkpoint,
                manifest(&repository, import.quant(), &revision),
            );
        }
    }

    let hub = Hub::from_environment()?;
    let listing = hub.list(&wanted.repository)?;
    // A repository that was renamed answers under its new name, but must be found by the old.
    let name =
        if listing.id.eq_ignore_ascii_case(&wanted.repository) { &listing.id } else { &wanted.repository };
    let remote = Remote { hub: &hub, listing: &listing, name, locked: &locked };
    match &variant::variants(&listing.files())[..] {
        [] => remote.import(quant),
        variants => remote.download(&variant::choose(variants, quant, wanted.file.as_deref(), name)?),
    }
}

/// A GGUF file, or a folder of them, is used in place. A folder of safetensors is imported.
pub(super) fn local(shelf: &Shelf, path: &Path, quant: Option<&str>) -> Result<LocalModel, StoreError> {
    let place = path.display().to_string();
    if !path.is_dir() {
        if quant.is_some() {
            return Err("a file has one quantisation; name it without a :QUANT").at(path);
        }
        let first = variant::parts(&path.file_name().unwrap_or_default().to_string_lossy()).remove(0);
        return LocalModel::at(place, path.with_file_name(first));
    }
    let checkpoint = Checkpoint::in_folder(path);
    let variants = variant::variants(&files_in(path));
    if !variants.is_empty() {
        match variant::choose(&variants, quant, None, &place) {
            Ok(variant) => return LocalModel::at(place, path.join(&variant.files[0])),
            Err(error) if !checkpoint.has_model() => return Err(error),
            Err(_) => {}
        }
    }
    if !checkpoint.has_model() {
        return Err(StoreError::NoModel(place));
    }
    import_folder(shelf, path, &checkpoint, quant)
}

fn import_folder(
    shelf: &Shelf,
    folder: &Path,
    checkpoint: &Checkpoint,
    quant: Option<&str>,
) -> Result<LocalModel, StoreError> {
    let origin = Some(folder.display().to_string());
    let name = folder.file_name().unwrap_or_default().to_string_lossy().replace(|c| !is_name_char(c), "-");
    let name = format!("{LOCAL}/{}", name.trim_start_matches('.'));
    // Another folder of the same name keeps its id.
    let digest = hex_digest(Sha256::new_with_prefix(folder.as_os_str().as_encoded_bytes()));
    let distinct = format!("{name}-{}", &digest[..8]);
    let taken = shelf.read(&name).iter().any(|(manifest, _)| manifest.folder != origin);
    let repository = if taken || !shelf.read(&distinct).is_empty() { distinct } else { name };

    let locked = shelf.lock(&repository)?;
    let revision = checkpoint.fingerprint();
    let current = shelf.read(&repository).into_iter().filter(|(manifest, _)| {
        manifest.revision == revision && quant.is_none_or(|quant| manifest.quant == quant)
    });
    if let Some((_, stored)) =
        current.min_by_key(|(_, stored)| variant::rank(&stored.quant, stored.model.size))
    {
        return Ok(stored.model);
    }
    let import = Import::plan(checkpoint, quant)?;
    let manifest = Manifest { folder: origin, ..manifest(&repository, import.quant(), &revision) };
    publish_import(&locked, &import, checkpoint, manifest)
}

fn stored(store: &Store, wanted: &HubModel) -> Result<Option<LocalModel>, StoreError> {
    match (store.find(wanted), &wanted.file) {
        (Some(model), Some(file)) if !model.path.ends_with(variant::base_name(file)) => {
            Err(StoreError::OtherFile { id: model.id, wanted: file.clone() })
        }
        (found, _) => Ok(found),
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
        let mut downloaded = Vec::new();
        for name in &variant.files {
            let file = self.hub.file(self.listing, name)?;
            downloaded.push((download(self.hub, &file, &self.locked.downloads()?)?, file));
        }
        self.locked.publish(&variant.quant, |dir| {
            let mut manifest = manifest(self.name, &variant.quant, &self.listing.revision);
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
        let manifest = manifest(self.name, import.quant(), &self.listing.revision);
        publish_import(self.locked, &import, &checkpoint, manifest).inspect(|_| checkpoint.delete_fetched())
    }
}

fn publish_import(
    locked: &Locked,
    import: &Import,
    checkpoint: &Checkpoint,
    mut manifest: Manifest,
) -> Result<LocalModel, StoreError> {
    tracing::info!("importing {} at {}", manifest.repository, manifest.quant);
    locked.publish(import.quant(), |dir| {
        let name = format!("{}-{}.gguf", variant::base_name(&manifest.repository), manifest.quant);
        let path = dir.join(&name);
        import.write(checkpoint, &manifest.repository, &path)?;
        manifest.files.push(Entry { name, size: path.metadata().at(&path)?.len(), sha256: None });
        Ok(manifest)
    })
}

/// A manifest that has no files yet.
fn manifest(repository: &str, quant: &str, revision: &str) -> Manifest {
    Manifest {
        version: manifest::VERSION,
        repository: repository.into(),
        quant: quant.into(),
        revision: revision.into(),
        folder: None,
        files: Vec::new(),
    }
}
