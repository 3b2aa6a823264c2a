//! The server's settings: defaults < TOML file < environment < flags.

mod file;
mod options;

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use crate::{
    kernels::Isa,
    protocol::{CacheType, KernelChoice, LONGEST_DRAFT},
};
pub(crate) use options::{DeviceOptions, DraftOptions, EngineOptions, Options, StoreOptions};

pub(crate) const DEFAULT_HOST: &str = "127.0.0.1:18181";

/// Everything that [`serve`](crate::serve) is told. Start from [`Config::default`].
///
/// Its `Debug` form leaves out the keys.
#[derive(derive_more::Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Config {
    /// Models to fetch and load at start: `org/repo[:QUANT]`, a GGUF file or a folder.
    pub models: Vec<String>,
    /// The address and port to listen on.
    pub host: String,
    /// The keys of which a request must carry one. With none, it needs none.
    #[debug(skip)]
    pub api_keys: Vec<String>,
    /// Keys that may also run benchmarks and have models downloaded. With no key of either kind, anyone may.
    #[debug(skip)]
    pub admin_keys: Vec<String>,
    /// Whether `/metrics` needs no key.
    pub public_metrics: bool,
    /// The web origins whose pages may call the server. `*` is any.
    pub origins: Vec<String>,
    /// The names that the server may be called by, besides `localhost` and addresses. `*` is any, and
    /// so is an empty list beyond loopback.
    pub allowed_hosts: Vec<String>,
    /// Whether to serve over TLS.
    pub https: bool,
    /// The certificate and its chain, in PEM.
    pub certfile: PathBuf,
    /// Its private key, in PEM.
    pub keyfile: PathBuf,
    /// The connections that may be open. `None` is 256 more than [`Self::max_queue`].
    pub max_connections: Option<usize>,
    /// How long a client may take over its request, or leave its reply unread.
    pub client_timeout: Duration,
    /// How long an engine may take over one step before it is replaced. `None` is for ever.
    pub step_timeout: Option<Duration>,
    /// How long requests get to finish when the server is told to stop.
    pub drain_timeout: Duration,
    /// Where models are stored.
    pub data_dir: PathBuf,
    /// The chipset that bundles are pulled for, by AI Hub's name or an alias. `None` is this machine's.
    pub chipset: Option<String>,
    /// The tokens that one request may use. `None` is the model's own, cut to what fits.
    pub nctx: Option<usize>,
    /// Where models run: `auto`, `cpu`, `gpu`, `npu`, `hybrid`, `split`, a pair or a list of devices.
    pub compute: String,
    /// The layers that accelerators get. `None` or a negative number is all.
    pub ngl: Option<i32>,
    /// [`Self::compute`] for single models, by id.
    pub model_compute: BTreeMap<String, String>,
    /// [`Self::ngl`] for single models, by id.
    pub model_ngl: BTreeMap<String, i32>,
    /// [`Self::nctx`] for single models, by id.
    pub model_nctx: BTreeMap<String, usize>,
    /// ggml-rpc servers, as `host:port`, whose devices may be used.
    pub rpc: Vec<String>,
    /// Speculative decoding: `auto`, `none`, or types such as `ngram-mod,draft-simple`.
    pub spec_type: String,
    /// The model that drafts for the others, named as one of [`Self::models`] is.
    pub draft_model: Option<String>,
    /// The most tokens in a draft. 0 is 15, or 3 from an EAGLE3 or MTP head.
    pub draft_tokens: usize,
    /// A draft with fewer tokens is not made.
    pub draft_min: usize,
    /// A draft ends before a token that is less likely.
    pub draft_p_min: f32,
    /// The bytes in which an engine keeps sequences that have left its cells. `None` is up to an
    /// eighth of the memory budget.
    pub cache_memory: Option<u64>,
    /// The bytes of disk on which reused prefixes outlast their engine. 0 turns that off.
    pub cache_disk: u64,
    /// Where images and sounds are encoded: `cpu`, `gpu`, `npu` or one device.
    pub encoder_compute: String,
    /// An image with more pixels is scaled down before it is encoded.
    pub image_pixels: usize,
    /// The hosts that images and sounds may be fetched from. `*` is any.
    pub media_hosts: Vec<String>,
    /// CPU threads. `None` is one for each performance core that the process may use.
    pub threads: Option<usize>,
    /// Our CPU kernels: `auto` for those that beat ggml's here, `off`, or all with one instruction set, such as `avx2`.
    pub kernels: String,
    /// How a GGUF model's keys and values are kept: `f16` or `q8_0`.
    pub cache_type: String,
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
    /// What the name of every metric begins with.
    pub metrics_prefix: String,
    /// `text` or `json`, for the command line's log and for workers'.
    pub log_format: String,
    /// Where Linux's sysfs is, for temperatures and energy.
    pub sysfs: PathBuf,
    /// Of a benchmark's one model, in place of the one beside it.
    pub(crate) projector: Option<PathBuf>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            models: Vec::new(),
            host: DEFAULT_HOST.into(),
            api_keys: Vec::new(),
            admin_keys: Vec::new(),
            public_metrics: false,
            origins: Vec::new(),
            allowed_hosts: Vec::new(),
            https: false,
            certfile: "cert.pem".into(),
            keyfile: "key.pem".into(),
            max_connections: None,
            client_timeout: Duration::from_secs(60),
            step_timeout: Some(Duration::from_secs(300)),
            drain_timeout: Duration::from_secs(5),
            data_dir: dirs::cache_dir().unwrap_or_else(|| ".cache".into()).join("snapserve"),
            chipset: None,
            nctx: None,
            compute: "auto".into(),
            ngl: None,
            model_compute: BTreeMap::new(),
            model_ngl: BTreeMap::new(),
            model_nctx: BTreeMap::new(),
            rpc: Vec::new(),
            spec_type: "auto".into(),
            draft_model: None,
            draft_tokens: 0,
            draft_min: 0,
            draft_p_min: 0.0,
            cache_memory: None,
            cache_disk: 4 << 30,
            encoder_compute: "cpu".into(),
            image_pixels: 1 << 20,
            media_hosts: Vec::new(),
            threads: None,
            kernels: "auto".into(),
            cache_type: "f16".into(),
            parallel: 8,
            max_queue: 256,
            memory_budget: None,
            keepalive: Some(Duration::from_secs(300)),
            auto_pull: false,
            ping_interval: Some(Duration::from_secs(10)),
            worker_program: None,
            metrics_prefix: "snapserve_".into(),
            log_format: "text".into(),
            sysfs: "/sys".into(),
            projector: None,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConfigError {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error("`{key}` must be from {min} to {max}, not {value}")]
    OutOfRange { key: &'static str, min: usize, max: usize, value: usize },
    #[error("`draft_p_min` must be from 0 to 1, not {0}")]
    Probability(f32),
    #[error("`metrics_prefix` takes letters, digits, `_` and `:`, and no digit first; not `{0}`")]
    Prefix(String),
    #[error("`rpc` takes each server once, as HOST:PORT, and not `{0}`")]
    Server(String),
    #[error("`{key}` takes host names or addresses, with no scheme, port or path, or `*`, and not `{host}`")]
    Host { key: &'static str, host: String },
    #[error("`origins` takes SCHEME://HOST[:PORT], with no path or wildcard, or `*` alone, and not `{0}`")]
    Origin(String),
    #[error("`{0}` must be printable ASCII, with no space, and not empty")]
    Key(&'static str),
    #[error("`{key}` takes {} on this machine, and not `{value}`", choices.join(", "))]
    Choice { key: &'static str, choices: Vec<&'static str>, value: String },
}

impl Config {
    pub(crate) fn kernels(&self) -> Result<KernelChoice, ConfigError> {
        let forced =
            Isa::available().into_iter().map(|isa| (isa.name(), KernelChoice::Forced(isa.name().into())));
        one_of(
            "kernels",
            &self.kernels,
            [("auto", KernelChoice::Auto), ("off", KernelChoice::Off)].into_iter().chain(forced).collect(),
        )
    }

    pub(crate) fn cache_type(&self) -> Result<CacheType, ConfigError> {
        one_of("cache_type", &self.cache_type, CacheType::ALL.map(|kind| (kind.name(), kind)).into())
    }

    pub(crate) fn max_connections(&self) -> usize {
        self.max_connections.unwrap_or(self.max_queue + 256)
    }

    pub(crate) fn logs_json(&self) -> Result<bool, ConfigError> {
        one_of("log_format", &self.log_format, vec![("text", false), ("json", true)])
    }

    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        self.kernels().and(self.cache_type()).and(self.logs_json())?;
        let prefix = &self.metrics_prefix;
        if prefix.starts_with(|c: char| c.is_ascii_digit())
            || !prefix.chars().all(|c| c.is_ascii_alphanumeric() || "_:".contains(c))
        {
            return Err(ConfigError::Prefix(prefix.clone()));
        }
        if !(0.0..=1.0).contains(&self.draft_p_min) {
            return Err(ConfigError::Probability(self.draft_p_min));
        }
        let longest_draft =
            if self.draft_tokens == 0 { LONGEST_DRAFT } else { self.draft_tokens.min(LONGEST_DRAFT) };
        // The upper limits on threads and parallel are ggml's and llama.cpp's.
        let ranges = [
            ("nctx", self.nctx, 2, 1 << 24),
            ("image_pixels", Some(self.image_pixels), 1 << 16, 1 << 22),
            ("threads", self.threads, 1, 512),
            ("parallel", Some(self.parallel), 1, 256),
            ("draft_min", Some(self.draft_min), 0, longest_draft),
            ("max_queue", Some(self.max_queue), 1, 1 << 20),
            ("max_connections", self.max_connections, 1, 1 << 24),
            ("client_timeout", Some(self.client_timeout.as_secs() as usize), 1, 86_400),
        ];
        let models = self.model_nctx.values().map(|&nctx| ("model_nctx", Some(nctx), 2, 1 << 24));
        for (key, value, min, max) in ranges.into_iter().chain(models) {
            if let Some(value) = value.filter(|value| !(min..=max).contains(value)) {
                return Err(ConfigError::OutOfRange { key, min, max, value });
            }
        }
        self.validate_names()
    }

    fn validate_names(&self) -> Result<(), ConfigError> {
        let is_key = |key: &String| !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic());
        for (name, keys) in [("api_key", &self.api_keys), ("admin_key", &self.admin_keys)] {
            if !keys.iter().all(is_key) {
                return Err(ConfigError::Key(name));
            }
        }
        if let Some(text) = self.origins.iter().find(|text| *text != "*" && origin(text).is_none()) {
            return Err(ConfigError::Origin(text.clone()));
        }
        let is_host = |host: &&String| {
            let url = reqwest::Url::parse(&format!("http://{host}")).ok();
            *host == "*"
                || !host.contains('*')
                    && url.is_some_and(|url| url.host_str().is_some_and(|own| own.eq_ignore_ascii_case(host)))
        };
        for (key, hosts) in [("media_hosts", &self.media_hosts), ("allowed_hosts", &self.allowed_hosts)] {
            if let Some(host) = hosts.iter().find(|host| !is_host(host)) {
                return Err(ConfigError::Host { key, host: host.clone() });
            }
        }
        for (index, server) in self.rpc.iter().enumerate() {
            let has_port = server
                .split_once(':')
                .is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok());
            if !has_port || self.rpc[..index].contains(server) {
                return Err(ConfigError::Server(server.clone()));
            }
        }
        Ok(())
    }
}

/// A web origin as a browser sends it: in lower case, with no default port and no last slash.
pub(crate) fn origin(text: &str) -> Option<String> {
    let url = reqwest::Url::parse(text).ok().filter(|url| matches!(url.path(), "" | "/"))?;
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    let host = url.host_str().filter(|host| !host.contains('*'))?;
    Some(format!("{}://{host}{port}", url.scheme()).to_lowercase())
}

fn one_of<T>(key: &'static str, value: &str, choices: Vec<(&'static str, T)>) -> Result<T, ConfigError> {
    let names = choices.iter().map(|(name, _)| *name).collect();
    let chosen = choices.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(value.trim()));
    chosen.map(|(_, choice)| choice).ok_or_else(|| ConfigError::Choice {
        key,
        choices: names,
        value: value.into(),
    })
}
