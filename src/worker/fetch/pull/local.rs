//! Models that are already on disk.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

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
            manifest::{Entry, Manifest},
            peft,
            role::Role,
            source::is_name_char,
            variant,
        },
    },
    worker::fetch::{
        import::{Checkpoint, Import},
        room,
    },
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
    open_or_import(local_store, (path, None), quant, target)
}

/// Stores a model from the disk as the repository `name`. GGUF files are copied, with their projector.
pub(crate) fn store_as(
    local_store: &LocalStore,
    (path, name): (&Path, &str),
    quant: Option<&str>,
    target: &Target,
) -> Result<LocalModel, StoreError> {
    let model = open_or_import(local_store, (path, Some(name)), quant, target)?;
    if local_store
        .manifest_of(&model.path)
        .is_some_and(|manifest| manifest.repository.eq_ignore_ascii_case(name))
    {
        return Ok(model);
    }
    let first = model.path.file_name().unwrap_or_default().to_string_lossy();
    let quant = variant::quant_of(&first)
        .ok_or("it is no GGUF model, so it cannot be stored under a name")
        .at(path)?;
    let parts = variant::parts(&first).into_iter().map(|part| model.path.with_file_name(part));
    let files = Vec::from_iter(parts.chain(model.projector()));
    import(local_store, (path, Some(name)), (Some(&quant), target), &files, |locked, manifest| {
        copy(locked, &files, manifest(&quant))
    })
}

fn copy(locked: &Locked, files: &[PathBuf], mut manifest: Manifest) -> Result<LocalModel, StoreError> {
    locked.publish(&manifest.quant.clone(), |dir| {
        room::check(dir, files.iter().filter_map(|file| Some(file.metadata().ok()?.len())).sum())?;
        for file in files {
            let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
            // Not `fs::copy`, which would carry over a read-only file's permissions.
            let copied = File::open(file)
                .and_then(|mut from| io::copy(&mut from, &mut File::create(dir.join(&name))?));
            manifest.files.push(Entry { name, size: copied.at(file)?, sha256: None });
        }
        Ok(manifest)
    })
}

/// `name` is the repository that an import is stored as, if the user chose one.
fn open_or_import(
    local_store: &LocalStore,
    (path, name): (&Path, Option<&str>),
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
        return import(local_store, (path, name), (None, target), &files, |locked, manifest| {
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
    import(local_store, (path, name), (quant, target), &checkpoint.paths(), |locked, manifest| {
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
    (source, name): (&Path, Option<&str>),
    (quant, target): (Option<&str>, &Target),
    files: &[impl AsRef<Path>],
    publish: impl FnOnce(&Locked, &dyn Fn(&str) -> Manifest) -> Result<LocalModel, StoreError>,
) -> Result<LocalModel, StoreError> {
    let origin = Some(source.display().to_string());
    let repository = name.map_or_else(|| own_name(local_store, source), String::from);
    let locked = local_store.lock(&repository)?;
    if is_of_another(local_store, &repository, source) {
        return Err(format!("`{repository}` is the name of another stored model; remove that first"))
            .at(source);
    }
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

/// `local/`, and the name of the file or the folder. Another source of the same name keeps its id.
fn own_name(local_store: &LocalStore, source: &Path) -> String {
    let name = if source.is_dir() { source.file_name() } else { source.file_stem() };
    let name = name.unwrap_or_default().to_string_lossy().replace(|c| !is_name_char(c), "-");
    let name = format!("{LOCAL}/{}", name.trim_start_matches('.'));
    let digest = hex_digest(Sha256::new_with_prefix(source.as_os_str().as_encoded_bytes()));
    let distinct = format!("{name}-{}", &digest[..8]);
    let is_taken = is_of_another(local_store, &name, source);
    if is_taken || !local_store.read(&distinct).is_empty() { distinct } else { name }
}

fn is_of_another(local_store: &LocalStore, repository: &str, source: &Path) -> bool {
    let origin = Some(source.display().to_string());
    local_store.read(repository).iter().any(|(manifest, _)| manifest.folder != origin)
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
