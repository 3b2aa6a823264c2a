//! Follows a name through the aliases, the adapters and the default model, to a model's file.

use std::sync::Arc;

use super::{catalog::Catalog, choice::ModelChoice};
use crate::{
    host::error::Error,
    shared::{
        config::{Config, ModelSettings},
        store::LocalModel,
    },
};

/// What a name stands for.
pub(crate) struct Resolved {
    /// What replies call it: the name as it was given, unless the default model answers in its place.
    pub name: String,
    pub file: LocalModel,
    /// The settings that hold for requests under this name.
    pub config: Arc<Config>,
    /// The alias, if the model is loaded apart for it.
    pub(super) preset: Option<String>,
    /// The adapter, if the name is one's.
    pub(super) adapter: Option<String>,
}

/// A name, followed as far as the settings lead.
struct Followed<'a> {
    id: &'a str,
    alias: Option<&'a str>,
    adapter: Option<&'a str>,
}

impl Catalog {
    /// The model that is to answer a request. It may be pulled first.
    pub(super) async fn resolve(&self, choice: &ModelChoice) -> Result<Resolved, Error> {
        let server = &self.settings.server;
        let mut name = self.name(choice.id.as_deref())?;
        // A name with no organisation is far likelier another provider's than one to pull from AI Hub.
        let may_be_pulled = server.auto_pull && name.contains('/');
        if let Some(default) =
            server.default_model().filter(|_| !may_be_pulled && server.alias(&name).is_none())
            && matches!(self.look_up(&name).await, Err(Error::UnknownModel(_)))
        {
            name = default.into();
        }
        let followed = self.follow(&name);
        let config = choice.over(self.settings.under(followed.alias).of(followed.id))?;
        let file = self.find_or_pull(followed.id, &config, choice.caller.is_admin).await?;
        Ok(self.resolved(&name, &followed, file))
    }

    /// What a name stands for, with neither the network nor the default model.
    pub(crate) async fn look_up(&self, name: &str) -> Result<Resolved, Error> {
        let followed = self.follow(name);
        Ok(self.resolved(name, &followed, self.find(followed.id).await?))
    }

    /// The aliases and the adapters, of those models that are stored.
    pub(crate) async fn other_names(&self) -> Vec<Resolved> {
        let aliases = self.settings.server.aliases().map(|(alias, _)| alias);
        let names = Vec::from_iter(aliases.chain(self.adapters.iter().map(|own| own.adapter.name.as_str())));
        let mut found = Vec::new();
        for name in names {
            found.extend(self.look_up(name).await);
        }
        found
    }

    /// The adapters that are loaded with a model.
    pub(super) fn adapters_of(&self, model: &Resolved) -> Result<Vec<LocalModel>, Error> {
        let is_owner = |owner: &str| {
            ModelSettings::covers(owner, &model.file.id)
                || model.preset.as_ref().is_some_and(|alias| alias.eq_ignore_ascii_case(owner))
        };
        self.adapters.iter().filter(|own| is_owner(&own.owner)).map(|own| own.adapter.file()).collect()
    }

    /// An alias may stand for an adapter, and an adapter may be in an alias's table.
    fn follow<'a>(&'a self, name: &'a str) -> Followed<'a> {
        let through_alias =
            |name| self.settings.server.alias(name).map_or((None, name), |(own, id)| (Some(own), id));
        let (alias, id) = through_alias(name);
        let Some(declared) = self.adapters.iter().find(|own| own.adapter.name.eq_ignore_ascii_case(id))
        else {
            return Followed { id, alias, adapter: None };
        };
        let (owning_alias, id) = through_alias(&declared.owner);
        Followed { id, alias: owning_alias.or(alias), adapter: Some(&declared.adapter.name) }
    }

    fn resolved(&self, name: &str, followed: &Followed, file: LocalModel) -> Resolved {
        Resolved {
            name: name.into(),
            config: self.settings.under(followed.alias).of(&file.id).clone(),
            file,
            preset: followed.alias.filter(|alias| self.settings.loads_apart(alias)).map(String::from),
            adapter: followed.adapter.map(String::from),
        }
    }
}
