//! Gives a command the settings that it takes, as flags and `SNAPSERVE_*` variables.

use std::{marker::PhantomData, path::PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, parser::ValueSource, value_parser};

use super::{
    file,
    models::{ModelSettings, SHORTHANDS},
    settings::{Config, Layer, group},
};

/// A command that has some of the settings as flags. The file may give it any of them.
pub(crate) trait TakesSettings {
    /// Each is the name of a [`group`] or of one setting.
    const SETTINGS: &[&str];
}

/// The settings that the command `C` was given.
pub(crate) struct Flags<C> {
    file: Option<PathBuf>,
    layer: Layer,
    /// Each is a model's id, a setting and its value.
    for_models: Vec<(String, &'static str, String)>,
    command: PhantomData<C>,
}

impl<C> Flags<C> {
    /// Whether a flag or a variable gave this setting.
    pub(crate) fn has(&self, setting: &str) -> bool {
        self.layer.contains_key(setting)
    }

    /// Lays the flags and variables over the file, and that over the defaults.
    pub(crate) fn resolve(&self) -> anyhow::Result<Config> {
        let mut config = file::read(self.file.as_deref()).map_err(anyhow::Error::msg)?;
        config.apply(&self.layer).map_err(anyhow::Error::msg)?;
        for (id, setting, value) in &self.for_models {
            config.set_for_model(id, setting, value);
        }
        ModelSettings::new(config.clone()).map_err(anyhow::Error::msg)?;
        Ok(config)
    }
}

impl<C: TakesSettings> Args for Flags<C> {
    fn augment_args(command: Command) -> Command {
        let file = Arg::new("config").long("config").value_name("FILE").value_parser(value_parser!(PathBuf));
        let file = file.help("A TOML file of settings, in place of the one that `snapserve config` keeps. Variables and flags override it");
        let with_variable = |arg: Arg| {
            let name = arg.get_id().to_string();
            let is_key = arg.get_id().as_str().ends_with("_key");
            arg.env(format!("SNAPSERVE_{}", name.to_uppercase())).hide_env_values(is_key)
        };
        command.args([file].into_iter().chain(settings::<C>()).chain(shorthands::<C>()).map(with_variable))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<C: TakesSettings> FromArgMatches for Flags<C> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut layer = Layer::new();
        for arg in settings::<C>() {
            let name = arg.get_id().as_str();
            // A default must not override the file.
            if matches.value_source(name) != Some(ValueSource::DefaultValue)
                && let Some(values) = matches.get_raw(name)
            {
                layer.insert(name.into(), values.map(Into::into).collect());
            }
        }
        let mut for_models = Vec::new();
        for (name, setting) in SHORTHANDS.into_iter().filter(|(name, _)| C::SETTINGS.contains(name)) {
            for (id, value) in matches.get_many::<(String, String)>(name).into_iter().flatten() {
                for_models.push((id.clone(), setting, value.clone()));
            }
        }
        Ok(Self { file: matches.get_one("config").cloned(), layer, for_models, command: PhantomData })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

fn settings<C: TakesSettings>() -> Vec<Arg> {
    let is_taken = |arg: &&Arg| {
        let is_group = |heading| C::SETTINGS.contains(&heading);
        C::SETTINGS.contains(&arg.get_id().as_str()) || arg.get_help_heading().is_some_and(is_group)
    };
    Config::command().get_arguments().filter(is_taken).cloned().collect()
}

fn shorthands<C: TakesSettings>() -> impl Iterator<Item = Arg> {
    let parse = |text: &str| match text.rsplit_once('=') {
        Some((id, value)) => Ok((id.to_owned(), value.trim().to_owned())),
        None => Err("it needs a model's id, then `=`, then the value"),
    };
    SHORTHANDS.into_iter().filter(|(name, _)| C::SETTINGS.contains(name)).map(move |(name, setting)| {
        let help = format!("--{setting} for one model. Repeat it, or separate models by semicolons");
        let arg = Arg::new(name).long(name.replace('_', "-")).help(help).help_heading(group::MODEL);
        arg.value_name("ID=VALUE").action(ArgAction::Append).value_delimiter(';').value_parser(parse)
    })
}
