//! Finds the models in the folders that the setting `models_dir` names. They are read anew each time,
//! and never written to.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use super::{Cache, LocalModel, Stored, bundle, folder::children, kind::Kind, variant};

/// So many levels of folders are searched.
const DEPTH: usize = 4;

/// The models whose ids `keep` takes.
///
/// An id is the file's stem, or the name of a bundle's folder. Where several have one, it goes to the one
/// that is least deep, and of those to the oldest. The others have their paths for ids.
pub(super) fn scan(folders: &[PathBuf], keep: &dyn Fn(&str) -> bool) -> Vec<Stored> {
    let mut found = Vec::new();
    for folder in folders {
        search(folder, &[folder.file_name().unwrap_or_default().to_string_lossy().into()], &mut found);
    }
    found.sort_by_key(|(names, model)| (names.len(), model.modified));
    let mut taken = HashSet::new();
    let mut models = Vec::new();
    for (names, model) in found {
        let mut ids = [names.len() - 1, 1, 0].map(|first| names[first..].join("/")).into_iter();
        if let Some(id) = ids.find(|id| taken.insert(id.to_lowercase()))
            && keep(&id)
            && Kind::of(&model).is_some()
        {
            let quant = variant::tag_of(&names.join("/")).unwrap_or(variant::UNTAGGED.into());
            models.push(Stored::of(LocalModel { id: id.clone(), ..model }, &id, &quant, Cache::Folder));
        }
    }
    models
}

/// Adds each model with the names that lead to it. `names` lead to `dir`.
fn search(dir: &Path, names: &[String], found: &mut Vec<(Vec<String>, LocalModel)>) {
    for (name, path) in children(dir).into_iter().filter(|(name, _)| !name.starts_with('.')) {
        let (own, file) = if !path.is_dir() {
            let is_first = variant::quant_of(&name).is_some() && variant::parts(&name)[0] == name;
            (variant::stem(&name), is_first.then(|| path.clone()))
        } else {
            (name.as_str(), Some(path.join(bundle::CONFIG)).filter(|config| config.is_file()))
        };
        let names = [names, &[own.into()]].concat();
        match file {
            Some(file) => found.extend(LocalModel::at(String::new(), file).ok().map(|model| (names, model))),
            None if path.is_dir() && names.len() <= DEPTH && !leads_back(&path, dir) => {
                search(&path, &names, found)
            }
            None => {}
        }
    }
}

/// Whether a link in `dir` points to that folder or to one above it, so that its models would be found again.
fn leads_back(link: &Path, dir: &Path) -> bool {
    matches!((link.canonicalize(), dir.canonicalize()), (Ok(target), Ok(dir)) if dir.starts_with(&target))
}
