//! Reads and changes single settings in a TOML file, and keeps the file's comments and other keys.

use std::{
    fs, io,
    path::{self, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use clap::Arg;
use toml_edit::{DocumentMut, Item, Value};

use super::{
    file::{self, PATHS, setting_name},
    models::ModelSettings,
    settings::Config,
};
use crate::shared::{device::Chipset, os, text_file};

pub(crate) struct Editor {
    pub path: PathBuf,
    document: DocumentMut,
}

impl Editor {
    /// A file that does not exist is an empty one.
    pub(crate) fn open(path: PathBuf) -> Result<Self> {
        let text = match text_file::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            text => text.with_context(|| path.display().to_string())?,
        };
        let document = text.parse().map_err(|error: toml_edit::TomlError| {
            anyhow!("{}: {}", path.display(), file::locate(error.span(), error.message(), &text))
        })?;
        Ok(Self { path, document })
    }

    pub(crate) fn names() -> Vec<String> {
        Config::command().get_arguments().map(|arg| arg.get_id().to_string()).collect()
    }

    /// The file's value, or else the default. It is empty for a setting that has neither.
    pub(crate) fn get(&self, key: &str) -> Result<String> {
        let setting = setting(key)?;
        let as_text = |value: &Value| {
            value.as_str().map_or_else(|| value.clone().decorated("", "").to_string(), str::to_owned)
        };
        let values = match self.document.get(&self.key_of(&setting)).and_then(Item::as_value) {
            Some(Value::Array(items)) => items.iter().map(as_text).collect(),
            Some(value) => vec![as_text(value)],
            None if setting.get_id() == "chipset" => Vec::from_iter(Chipset::detect()),
            None => setting.get_default_values().iter().map(|value| value.to_string_lossy().into()).collect(),
        };
        Ok(values.join(",").trim().into())
    }

    /// Takes the value as the setting's flag does. An empty one removes the setting from the file.
    /// Nothing is written unless the file is then valid.
    pub(crate) fn set(&mut self, key: &str, text: &str) -> Result<()> {
        let setting = setting(key)?;
        let key = self.key_of(&setting);
        if text.is_empty() {
            self.document.remove(&key);
        } else {
            let mut value = value_of(&setting, text)?;
            if let Some(old) = self.document.get(&key).and_then(Item::as_value) {
                value.decor_mut().clone_from(old.decor());
            }
            self.document[&key] = value.into();
        }
        let text = self.document.to_string();
        file::parse(&text).and_then(ModelSettings::new).map_err(anyhow::Error::msg)?;
        self.write(&text).with_context(|| format!("cannot write {}", self.path.display()))
    }

    /// A new file is private, because it may come to hold keys.
    fn write(&self, text: &str) -> io::Result<()> {
        if !self.path.exists() {
            os::create_private_file(&self.path)?;
        }
        fs::write(&self.path, text)
    }

    /// The setting's key as the file spells it.
    fn key_of(&self, setting: &Arg) -> String {
        let name = setting.get_id().as_str();
        self.document.iter().map(|(key, _)| key).find(|key| setting_name(key) == name).unwrap_or(name).into()
    }
}

fn setting(key: &str) -> Result<Arg> {
    let name = setting_name(key);
    let found = Config::command().get_arguments().find(|arg| arg.get_id() == &name).cloned();
    found.ok_or_else(|| anyhow!("`{key}`: no such setting; `snapserve config list` shows them"))
}

fn value_of(setting: &Arg, text: &str) -> io::Result<Value> {
    Ok(if setting.get_value_delimiter().is_some() {
        Value::from_iter(text.split(',').map(str::trim))
    } else if PATHS.contains(&setting.get_id().as_str()) && !text.starts_with('~') {
        // The file is read from any working directory.
        path::absolute(text)?.to_string_lossy().as_ref().into()
    } else {
        text.parse::<i64>()
            .map(Value::from)
            .or(text.parse::<bool>().map(Value::from))
            .unwrap_or_else(|_| text.into())
    })
}
