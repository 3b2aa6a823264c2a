//! `snapserve config`.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::Result;

use crate::shared::config::{Editor, file};

#[derive(clap::Args)]
pub(super) struct Config {
    #[command(subcommand)]
    action: Action,
    /// The TOML file [default: snapserve/config.toml in the user's folder of settings]
    #[arg(long, global = true, env = "SNAPSERVE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print a setting's value in the file, or else its default
    Get {
        /// A flag of `serve`, without its first dashes
        key: String,
    },
    /// Keep a setting for every later command
    Set {
        /// A flag of `serve`, without its first dashes
        key: String,
        /// As the flag takes it; "" goes back to the default
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Print every setting, but hide the API keys
    List,
}

impl Config {
    pub(super) fn run(self) -> Result<()> {
        let mut editor = Editor::open(self.config.unwrap_or_else(file::default_path))?;
        let mut out = io::stdout().lock();
        match self.action {
            Action::Get { key } => writeln!(out, "{}", editor.get(&key)?)?,
            Action::Set { key, value } => {
                editor.set(&key, &value)?;
                eprintln!("Saved in {}.", editor.path.display());
            }
            Action::List => {
                eprintln!("The settings are kept in {}.", editor.path.display());
                for name in Editor::names() {
                    let value = editor.get(&name)?;
                    let is_secret = name.ends_with("_key") && !value.is_empty();
                    writeln!(out, "{name}: {}", if is_secret { "(hidden)" } else { &value })?;
                }
            }
        }
        Ok(())
    }
}
