//! A model, a draft model or an adapter that the settings name. It is fetched at start.

use std::sync::OnceLock;

use crate::{
    host::error::Error,
    shared::{
        device::Target,
        store::{LocalModel, Source, Store},
    },
};

pub(super) struct Named {
    /// As the user typed it.
    pub argument: String,
    /// What requests call it.
    pub name: String,
    /// `None` for one of Ollama's models or a folder's, which needs no fetching.
    pub source: Option<Source>,
    pub found: OnceLock<LocalModel>,
}

impl Named {
    pub(super) fn new(argument: &str, store: &Store) -> Result<Self, String> {
        let source = Source::parse(argument);
        let in_place = store
            .named(argument, &Target::default())
            .filter(|stored| !stored.cache.has_repositories() && !matches!(source, Ok(Source::Path { .. })));
        if let Some(stored) = in_place {
            let name = stored.model.id.clone();
            return Ok(Self { argument: argument.into(), name, source: None, found: stored.model.into() });
        }
        let source = source.map_err(|error| error.to_string())?;
        let name = source.served_name(argument);
        Ok(Self { argument: argument.into(), name, source: Some(source), found: OnceLock::new() })
    }

    /// Its file as that is now.
    pub(super) fn file(&self) -> Result<LocalModel, Error> {
        let found = self.found.get().ok_or_else(|| Error::StillFetching(self.name.clone()))?;
        let now = LocalModel::at(self.name.clone(), found.path.clone())
            .map_err(|error| Error::Load { model: self.name.clone(), cause: error.to_string() })?;
        Ok(LocalModel { extras: found.extras.clone(), ..now })
    }
}
