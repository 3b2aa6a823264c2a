//! The settings that single models have of their own: the file's `[model."id"]` tables.

use std::{collections::BTreeMap, ffi::OsString, sync::Arc};

use super::settings::{Config, group};

/// The flags and keys that give one setting for several models, each with the setting's name.
pub(super) const SHORTHANDS: [(&str, &str); 3] =
    [("model_compute", "compute"), ("model_ngl", "ngl"), ("model_nctx", "nctx")];

impl Config {
    /// Gives one model its own value of a setting, as a `[model."id"]` table of the TOML file does.
    /// An id with no quantisation covers all of them. The value is checked when the service is made.
    pub fn set_for_model(&mut self, id: &str, setting: &str, value: impl ToString) {
        let table = self.model_tables.entry(id.trim().to_lowercase()).or_default();
        table.insert(setting.into(), vec![OsString::from(value.to_string())]);
    }
}

/// The checked settings of the server, and of every model that has some of its own.
pub(crate) struct ModelSettings {
    pub server: Arc<Config>,
    by_id: BTreeMap<String, Arc<Config>>,
}

impl ModelSettings {
    pub(crate) fn new(server: Config) -> Result<Self, String> {
        server.check()?;
        let mut by_id = BTreeMap::new();
        for id in server.model_tables.keys() {
            let config =
                with_tables(&server, id).map_err(|cause| format!("for the model `{id}`, {cause}"))?;
            by_id.insert(id.clone(), Arc::new(config));
        }
        Ok(Self { server: Arc::new(server), by_id })
    }

    /// The settings that hold for a model.
    pub(crate) fn of(&self, model: &str) -> &Arc<Config> {
        covering_ids(model).iter().rev().find_map(|id| self.by_id.get(id)).unwrap_or(&self.server)
    }

    /// The server's settings, and then each model's.
    pub(crate) fn all(&self) -> impl Iterator<Item = &Arc<Config>> {
        [&self.server].into_iter().chain(self.by_id.values())
    }

    /// The ids that have settings, and cover none of these models.
    pub(crate) fn unmatched(&self, models: &[String]) -> impl Iterator<Item = &String> {
        self.by_id.keys().filter(|id| !models.iter().any(|model| covering_ids(model).contains(id)))
    }
}

fn with_tables(server: &Config, id: &str) -> Result<Config, String> {
    let command = Config::command();
    let is_for_models = |name: &str| {
        let arg = command.get_arguments().find(|arg| arg.get_id() == name);
        matches!(arg.and_then(clap::Arg::get_help_heading), Some(group::MODEL | group::SPECULATION))
    };
    let mut config = server.clone();
    for table in covering_ids(id).iter().filter_map(|id| server.model_tables.get(id)) {
        config.apply(table)?;
        if let Some(name) = table.keys().find(|name| !is_for_models(name)) {
            return Err(format!("`{name}` cannot be set, because it holds for the whole server"));
        }
    }
    config.check()?;
    Ok(config)
}

/// The ids whose settings hold for a model: its repository's, and then its own.
fn covering_ids(model: &str) -> [String; 2] {
    let repository = model.rsplit_once(':').map_or(model, |(repository, _)| repository);
    [repository.to_lowercase(), model.to_lowercase()]
}
