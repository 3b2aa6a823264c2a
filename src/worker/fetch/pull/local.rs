//! Models that are already on disk.

use std::{path::Path, time::UNIX_EPOCH};

use sha2::{Digest, Sha256};

use super::{archive, publish::publish_import};
use crate::{
    shared::{
        device::Target,
        store::{
            LocalModel, StoreError, bundle,
            digest::hex_digest,
            error::At,
            local_store::{LocalStore, Locked},
            manifest::Manifest,
            peft,
            role::Role,
            source::is_name_char,
            variant,
        },
    },
    worker::fetch::import::{Checkpoint, Import},
};

/// The organisation under which imports from disk are stored.
const LOCAL: &str = "local";

/// GGUF files and adapters are used in place. Safetensors and QAIRT bundles are imported.
pub(in crate::worker::fetch) fn local(
    local_store: &LocalStore,
    path: &Path,
    quant: Option<&str>,
    target: &Target,
) -> Result<LocalModel, StoreError> {
    let place = path.display().to_string();
    let is_bundle = archive::is_zip(path) || path.join(bundle::CONFIG).is_file();
    if quant.is_some() && (is_bundle || !path.is_dir()) {
        return Err("it has one quantisation; name it without a :QUANT").at(path);
    }
    if is_bundle {
        let files = if path.is_dir() {
            archive::files_of(path).into_iter().map(|(_, file)| file).collect()
        } else {
            vec![path.into()]
        };
        return import(local_store, path, (None, target), &files, |locked, manifest| {
            archive::publish(locked, path, manifest(bundle::QUANT))
        });
    }
    if !path.is_dir() {
        let first = variant::parts(&path.file_name().unwrap_or_default().to_string_lossy()).remove(0);
        return LocalModel::at(place, path.with_file_name(first));
    }
    let checkpoint = Checkpoint::in_folder(path);
    let mut variants = variant::in_folder(path);
    variants.retain(|variant| variant.role != Role::Head || target.is_draft || !checkpoint.has_model());
    if !variants.is_empty() {
        match variant::choose(variants, (quant, None), target, &place) {
            Ok(variant) => return LocalModel::at(place, path.join(&variant.files[0])),
            Err(error) if !checkpoint.has_model() => return Err(error),
            Err(_) => {}
        }
    }
    if !checkpoint.has_model() && path.join(peft::WEIGHTS).is_file() {
        return LocalModel::at(place, path.join(peft::WEIGHTS));
    }
    if !checkpoint.has_model() {
        return Err(StoreError::NoModel(place));
    }
    import(local_store, path, (quant, target), &checkpoint.paths(), |locked, manifest| {
        let import = Import::plan(&checkpoint, quant)?;
        publish_import(
            locked,
            &import,
            &checkpoint,
            Manifest { defaults: Some(import.defaults()), ..manifest(import.quant()) },
        )
    })
}

/// Has `publish` store the model, unless it is stored already and none of its `files` has changed.
fn import(
    local_store: &LocalStore,
    source: &Path,
    (quant, target): (Option<&str>, &Target),
    files: &[impl AsRef<Path>],
    publish: impl FnOnce(&Locked, &dyn Fn(&str) -> Manifest) -> Result<LocalModel, StoreError>,
) -> Result<LocalModel, StoreError> {
    let origin = Some(source.display().to_string());
    let name = if source.is_dir() { source.file_name() } else { source.file_stem() };
    let name = name.unwrap_or_default().to_string_lossy().replace(|c| !is_name_char(c), "-");
    let name = format!("{LOCAL}/{}", name.trim_start_matches('.'));
    // Another source of the same name keeps its id.
    let digest = hex_digest(Sha256::new_with_prefix(source.as_os_str().as_encoded_bytes()));
    let distinct = format!("{name}-{}", &digest[..8]);
    let taken = local_store.read(&name).iter().any(|(manifest, _)| manifest.folder != origin);
    let repository = if taken || !local_store.read(&distinct).is_empty() { distinct } else { name };

    let locked = local_store.lock(&repository)?;
    let revision = fingerprint(files);
    let current = local_store.read(&repository).into_iter().filter(|(manifest, _)| {
        manifest.revision == revision
            && quant.map_or(!manifest.is_coarse_by_default(), |quant| manifest.quant == quant)
    });
    match current.min_by_key(|(_, stored)| stored.rank(target)) {
        Some((_, stored)) => Ok(stored.model),
        None => publish(&locked, &|quant| Manifest {
            folder: origin.clone(),
            ..Manifest::new(&repository, quant, &revision)
        }),
    }
}

fn fingerprint(files: &[impl AsRef<Path>]) -> String {
    let mut hasher = Sha256::new();
    for path in files.iter().map(AsRef::as_ref) {
        if let Ok(file) = path.metadata() {
            let time = file.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
            hasher.update(format!(
                "{} {} {}\n",
                path.display(),
                file.len(),
                time.unwrap_or_default().as_nanos()
            ));
        }
    }
    hex_digest(hasher)
}
