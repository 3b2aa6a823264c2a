//! Reads the TOML file of settings, or the same keys in JSON.

use std::{
    ffi::OsString,
    ops::Range,
    path::{Path, PathBuf},
};

use toml::{Table, Value};

use super::{
    models::SHORTHANDS,
    settings::{Config, Layer},
};
use crate::shared::{os, text_file};

/// The settings whose values are paths.
pub(super) const PATHS: [&str; 6] =
    ["data_dir", "models_dir", "chat_template", "mmproj", "certfile", "keyfile"];
/// The settings whose items are `NAME=VALUE`, so that a table can give them.
const NAMED: [&str; 2] = ["alias", "lora"];

/// The file that is read when none is named. It need not exist.
pub(crate) fn default_path() -> PathBuf {
    os::config_dir().join("snapserve").join("config.toml")
}

/// The defaults, with the named file laid over them, or else any default file. An error names the file.
pub(crate) fn read(named: Option<&Path>) -> Result<Config, String> {
    let default = default_path();
    let Some(path) = named.or(default.is_file().then_some(&default)) else { return Ok(Config::default()) };
    let text = text_file::read(path).map_err(|error| error.to_string());
    text.and_then(|text| parse(&text)).map_err(|cause| format!("{}: {cause}", path.display()))
}

impl Config {
    /// Reads a JSON object with the keys of the TOML file. No file or variable is read.
    ///
    /// # Errors
    ///
    /// If the text is not such an object. The error names the setting.
    pub fn from_json(text: &str) -> Result<Self, String> {
        let table = serde_json::from_str(text);
        from_table(table.map_err(|cause| format!("the settings are not a JSON object of values: {cause}"))?)
    }
}

pub(super) fn parse(text: &str) -> Result<Config, String> {
    from_table(text.parse::<Table>().map_err(|error| locate(error.span(), error.message(), text))?)
}

fn from_table(settings: Table) -> Result<Config, String> {
    let mut config = Config::default();
    let mut layer = Layer::new();
    for (key, value) in settings {
        let name = setting_name(&key);
        let added = if name == "model" {
            add_model_tables(&mut config, value)
        } else if let Some((_, setting)) = SHORTHANDS.iter().find(|(shorthand, _)| *shorthand == name) {
            table(value).and_then(|ids| {
                ids.iter().try_for_each(|(id, value)| add_for_model(&mut config, id, setting, value))
            })
        } else {
            add(&mut layer, name, &value)
        };
        added.map_err(|cause| format!("`{key}`: {cause}"))?;
    }
    config.apply(&layer)?;
    Ok(config)
}

/// A key may be in any letter case, and have dashes as its flag does.
pub(super) fn setting_name(key: &str) -> String {
    key.to_lowercase().replace('-', "_")
}

fn add_model_tables(config: &mut Config, tables: Value) -> Result<(), String> {
    for (id, settings) in table(tables)? {
        for (key, value) in table(settings)? {
            add_for_model(config, &id, &setting_name(&key), &value)
                .map_err(|cause| format!("`{id}`: `{key}`: {cause}"))?;
        }
    }
    Ok(())
}

fn add_for_model(config: &mut Config, id: &str, setting: &str, value: &Value) -> Result<(), String> {
    add(config.model_tables.entry(id.to_lowercase()).or_default(), setting.into(), value)
}

fn table(value: Value) -> Result<Table, String> {
    match value {
        Value::Table(table) => Ok(table),
        _ => Err(r#"takes a table for each model, such as [model."org/repo"]"#.into()),
    }
}

/// Adds the value as a flag would have it. A lone value is a list of one.
fn add(layer: &mut Layer, name: String, value: &Value) -> Result<(), String> {
    let values = match value {
        Value::Table(items) if NAMED.contains(&name.as_str()) => {
            let item = |(key, value): (&String, &Value)| Some(format!("{key}={}", value.as_str()?).into());
            items
                .iter()
                .map(item)
                .collect::<Option<_>>()
                .ok_or("takes a text for each name; put a name with a `.` in quotes")?
        }
        Value::Array(items) => items.iter().map(|item| as_argument(&name, item)).collect::<Result<_, _>>()?,
        lone => vec![as_argument(&name, lone)?],
    };
    match layer.insert(name, values) {
        Some(_) => Err("given twice".into()),
        None => Ok(()),
    }
}

fn as_argument(name: &str, value: &Value) -> Result<OsString, &'static str> {
    match value {
        Value::String(text) => {
            // No shell has seen the file, so nothing has expanded a `~` in it.
            let is_path = PATHS.contains(&name);
            match (Path::new(text).strip_prefix("~"), dirs::home_dir()) {
                (Ok(rest), Some(home)) if is_path => Ok(home.join(rest).into()),
                _ => Ok(text.into()),
            }
        }
        // As a number, a key such as 0x1f or 1e3 would silently become another text.
        _ if name.ends_with("_key") => Err("takes a text in quotes, or a list of them"),
        Value::Integer(_) | Value::Float(_) | Value::Boolean(_) => Ok(value.to_string().into()),
        _ => Err("takes a text, a number, true or false, or a list of them"),
    }
}

/// Says where a syntax error is. The library's own wording quotes the line, which may hold a key.
pub(super) fn locate(span: Option<Range<usize>>, message: &str, text: &str) -> String {
    let Some(before) = span.and_then(|span| text.get(..span.start)) else {
        return message.into();
    };
    let line = before.matches('\n').count() + 1;
    let column = before.chars().rev().take_while(|&character| character != '\n').count() + 1;
    format!("line {line}, column {column}: {message}")
}
