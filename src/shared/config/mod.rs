//! The settings. Each is declared once, as a field of [`Config`], and is thereby a flag, a
//! `SNAPSERVE_*` variable and a key of the TOML file.
//!
//! A flag overrides a variable, a variable the file, and the file the default. A model's own settings
//! override all four.

mod check;
mod editor;
pub(crate) mod file;
mod flags;
mod layer;
mod models;
mod origins;
mod settings;
#[cfg(test)]
mod tests;
mod units;
mod worker;

pub use self::settings::Config;
pub(crate) use self::{
    editor::Editor,
    flags::{Flags, TakesSettings},
    models::ModelSettings,
    origins::Origins,
    settings::group,
    worker::WorkerSettings,
};
