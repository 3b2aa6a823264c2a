//! Lays settings that are given as text over a [`Config`]. clap parses and applies them, wherever they came from.

use std::{error::Error, ffi::OsString};

use clap::{Arg, FromArgMatches};

use super::settings::{Config, Layer};

impl Config {
    /// Changes the settings that the layer has, and leaves the others. An error names the setting.
    pub(super) fn apply(&mut self, layer: &Layer) -> Result<(), String> {
        // The values are already split, and the defaults are already in `self`.
        let as_text = |arg: Arg| {
            let name = arg.get_id().to_string();
            arg.long(name).required(false).default_value(None).value_delimiter(None)
        };
        let mut parser = Self::command().no_binary_name(true).mut_args(as_text);
        for (name, values) in layer {
            if !parser.get_arguments().any(|arg| arg.get_id() == name) {
                return Err(format!("`{name}`: no such setting; `snapserve serve --help` lists them"));
            }
            let arguments = values
                .iter()
                .map(|value| OsString::from_iter(["--".as_ref(), name.as_ref(), "=".as_ref(), &**value]));
            let matches = parser.try_get_matches_from_mut(arguments);
            matches.and_then(|matches| self.update_from_arg_matches(&matches)).map_err(|error| {
                let cause = error.source().map_or_else(|| error.kind().to_string(), ToString::to_string);
                format!("`{name}`: invalid value: {cause}")
            })?;
        }
        if !layer.contains_key("https") && (layer.contains_key("certfile") || layer.contains_key("keyfile")) {
            self.https = true;
        }
        Ok(())
    }
}
