//! The server's settings: defaults < TOML file < environment < flags.

mod options;

use std::{path::PathBuf, time::Duration};

pub(crate) use options::{EngineOptions, Options, StoreOptions};

pub(crate) const DEFAULT_HOST: &str = "127.0.0.1:18181";

/// Everything that [`serve`](crate::serve) is told. Start from [`Config::default`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Config {
    /// Models to fetch and load at start: `org/repo[:QUANT]`, a GGUF file or a folder.
    pub models: Vec<String>,
    /// The address and port to listen on.
    pub host: String,
    /// Where models are stored.
    pub data_dir: PathBuf,
    /// The chipset that bundles are pulled for, by AI Hub's name or an alias. `None` is this machine's.
    pub chipset: Option<String>,
    /// The tokens that one request may use. `None` is the model's own, cut to what fits.
    pub nctx: Option<usize>,
    /// CPU threads. `None` is one for each performance core that the process may use.
    pub threads: Option<usize>,
    /// The requests that one engine runs at once, from 1 to 256.
    pub parallel: usize,
    /// The requests that may wait; one more is refused.
    pub max_queue: usize,
    /// The bytes that all engines together may use. `None` is three quarters of the memory.
    pub memory_budget: Option<u64>,
    /// How long an idle model stays loaded. `None` is for ever.
    pub keepalive: Option<Duration>,
    /// Whether a request for a model that is not stored downloads it.
    pub auto_pull: bool,
    /// How long a stream may be silent before it is sent a comment. `None` sends none.
    pub ping_interval: Option<Duration>,
    /// The program that child processes run. `None` is the current executable.
    pub worker_program: Option<PathBuf>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            models: Vec::new(),
            host: DEFAULT_HOST.into(),
            data_dir: dirs::cache_dir().unwrap_or_else(|| ".cache".into()).join("snapserve"),
            chipset: None,
            nctx: None,
            threads: None,
            parallel: 8,
            max_queue: 256,
            memory_budget: None,
            keepalive: Some(Duration::from_secs(300)),
            auto_pull: false,
            ping_interval: Some(Duration::from_secs(10)),
            worker_program: None,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConfigError {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error("`{key}` must be from {min} to {max}, not {value}")]
    OutOfRange { key: &'static str, min: usize, max: usize, value: usize },
}

impl Config {
    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        // The upper limits on threads and parallel are ggml's and llama.cpp's.
        let ranges = [
            ("nctx", self.nctx, 2, 1 << 24),
            ("threads", self.threads, 1, 512),
            ("parallel", Some(self.parallel), 1, 256),
            ("max_queue", Some(self.max_queue), 1, 1 << 20),
        ];
        for (key, value, min, max) in ranges {
            if let Some(value) = value.filter(|value| !(min..=max).contains(value)) {
                return Err(ConfigError::OutOfRange { key, min, max, value });
            }
        }
        Ok(())
    }
}
