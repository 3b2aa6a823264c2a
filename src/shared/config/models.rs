//! The settings that single models have of their own: the file's `[model."id"]` tables. An alias may have
//! a table too, which lies over those of its model.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    sync::{Arc, LazyLock},
};

use super::settings::{Config, group};

/// The flags and keys that give one setting for several models, each with the setting's name.
pub(super) const SHORTHANDS: [(&str, &str); 3] =
    [("model_compute", "compute"), ("model_ngl", "ngl"), ("model_nctx", "nctx")];

/// A request can have its own value of these, or they only fill in for it. An alias that sets no other
/// shares the engines of its model.
const OF_A_REQUEST: [&str; 5] = ["compute", "ngl", "encoder_compute", "power_mode", "think"];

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
    /// For each alias that has a table, all of the above with that table laid over them.
    presets: BTreeMap<String, Self>,
}

impl ModelSettings {
    pub(crate) fn new(server: Config) -> Result<Self, String> {
        server.check()?;
        let is_alias = |id: &&String| server.alias(id).is_some();
        let (aliases, ids): (Vec<_>, Vec<_>) = server.model_tables.keys().partition(is_alias);
        let with = |alias: Option<&String>| -> Result<Self, String> {
            let of = |id: &str| with_tables(&server, covering_ids(id).iter().chain(alias)).map(Arc::new);
            let by_id = ids.iter().map(|&id| Ok((id.clone(), of(id)?))).collect::<Result<_, String>>()?;
            Ok(Self { server: of("")?, by_id, presets: BTreeMap::new() })
        };
        let presets = aliases.into_iter().map(|alias| Ok((alias.clone(), with(Some(alias))?)));
        Ok(Self { presets: presets.collect::<Result<_, String>>()?, ..with(None)? })
    }

    /// The settings that hold for a model.
    pub(crate) fn of(&self, model: &str) -> &Arc<Config> {
        covering_ids(model).iter().rev().find_map(|id| self.by_id.get(id)).unwrap_or(&self.server)
    }

    /// The settings as they are for the requests that use this alias, if they use one.
    pub(crate) fn under(&self, alias: Option<&str>) -> &Self {
        alias.and_then(|alias| self.presets.get(&alias.to_lowercase())).unwrap_or(self)
    }

    /// Whether an alias has a setting with which its model must be loaded again.
    pub(crate) fn loads_apart(&self, alias: &str) -> bool {
        let is_of_a_request = |name: &String| {
            OF_A_REQUEST.contains(&name.as_str())
                || matches!(GROUPS[name].as_str(), group::REQUESTS | group::SPECULATION)
        };
        self.server
            .model_tables
            .get(&alias.to_lowercase())
            .is_some_and(|table| !table.keys().all(is_of_a_request))
    }

    /// The server's settings, and then each model's and each alias's.
    pub(crate) fn all(&self) -> impl Iterator<Item = &Arc<Config>> {
        let sets = [self].into_iter().chain(self.presets.values());
        sets.flat_map(|set| [&set.server].into_iter().chain(set.by_id.values()))
    }

    /// Each id or alias whose table names adapters, with its settings.
    pub(crate) fn with_adapters(&self) -> impl Iterator<Item = (&String, &Arc<Config>)> {
        let presets = self.presets.iter().map(|(alias, preset)| (alias, &preset.server));
        self.by_id.iter().chain(presets).filter(|(id, _)| self.server.model_tables[*id].contains_key("lora"))
    }

    /// Whether the table of this id holds for a model.
    pub(crate) fn covers(id: &str, model: &str) -> bool {
        covering_ids(model).iter().any(|own| own == id)
    }

    /// The ids that have settings, and cover none of these models.
    pub(crate) fn unmatched(&self, models: &[String]) -> impl Iterator<Item = &String> {
        self.by_id.keys().filter(|id| !models.iter().any(|model| Self::covers(id, model)))
    }
}

/// The group of each setting.
static GROUPS: LazyLock<BTreeMap<String, String>> = LazyLock::new(|| {
    let group =
        |arg: &clap::Arg| (arg.get_id().to_string(), arg.get_help_heading().unwrap_or_default().into());
    Config::command().get_arguments().map(group).collect()
});

/// Lays the tables of these ids over the server's settings, in order.
fn with_tables<'a>(server: &Config, ids: impl Iterator<Item = &'a String>) -> Result<Config, String> {
    let is_for_models =
        |name: &String| matches!(GROUPS[name].as_str(), group::MODEL | group::SPECULATION | group::REQUESTS);
    let mut config = server.clone();
    let mut about = String::new();
    for (id, table) in ids.filter_map(|id| server.model_tables.get_key_value(id)) {
        about = format!("for the model `{id}`, ");
        config.apply(table).map_err(|cause| format!("{about}{cause}"))?;
        if let Some(name) = table.keys().find(|name| !is_for_models(name)) {
            return Err(format!("{about}`{name}` cannot be set, because it holds for the whole server"));
        }
    }
    config.check().map_err(|cause| format!("{about}{cause}"))?;
    Ok(config)
}

/// The ids whose settings hold for a model: its repository's, and then its own.
fn covering_ids(model: &str) -> [String; 2] {
    let repository = model.rsplit_once(':').map_or(model, |(repository, _)| repository);
    [repository.to_lowercase(), model.to_lowercase()]
}
