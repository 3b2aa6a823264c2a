//! Seals the saved sequences that an earlier release left unencrypted.

use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
};

use super::segments::Segmented;
use crate::{
    shared::{
        job::Token,
        store::{PlainFile, Sealing},
    },
    worker::engine::LoadedModel,
};

/// A file of one of these `models` is cut at the ends of its messages, and any other evenly. A file
/// that cannot be sealed is removed. Gives the number that were sealed.
pub(crate) fn seal_plain_files(data_dir: &Path, models: &[PathBuf]) -> usize {
    let mut end_tokens = HashMap::new();
    let mut count = 0;
    for file in PlainFile::all(data_dir) {
        let model = models.iter().find(|model| file.is_of(model));
        let end_tokens = end_tokens.entry(model).or_insert_with(|| {
            let loaded = model.and_then(|model| LoadedModel::without_weights(model).ok());
            loaded.map(|loaded| loaded.end_tokens()).unwrap_or_default()
        });
        match seal(&file, end_tokens) {
            Ok(()) => count += 1,
            Err(error) => {
                tracing::warn!("{} cannot be encrypted, so it is removed: {error}", file.path.display());
                _ = fs::remove_file(&file.path);
            }
        }
    }
    count
}

fn seal(file: &PlainFile, end_tokens: &[Token]) -> io::Result<()> {
    let Some((prefix, state)) = file.read()? else { return Ok(()) };
    let segmented = Segmented::new(&state, &prefix.tokens, end_tokens);
    let sealing = Sealing::new(&file.path, prefix.scope, &prefix.tokens, &segmented.segments());
    file.replace(sealing, segmented.states())
}
