//! Settings as users give them. Each is a flag, a `SNAPSERVE_*` variable and a TOML key.

use std::{collections::BTreeMap, fmt::Display, path::PathBuf, str::FromStr, time::Duration};

use bytesize::ByteSize;
use clap::{Args, builder::BoolishValueParser};

use super::{Config, ConfigError};

/// The settings of every command that opens the store.
#[derive(Default, Args)]
pub(crate) struct StoreOptions {
    /// Where models are stored [default: snapserve in the platform's cache directory]
    #[arg(long, env = "SNAPSERVE_DATA_DIR", value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// The chipset that AI Hub's bundles are pulled for, such as SM8750 [default: this machine's]
    #[arg(long, env = "SNAPSERVE_CHIPSET", value_name = "NAME")]
    pub chipset: Option<String>,
    /// A TOML file of settings; variables and flags override it
    #[arg(long, env = "SNAPSERVE_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl StoreOptions {
    pub(crate) fn resolve(self) -> Result<Config, ConfigError> {
        Options { store: self, ..Options::default() }.resolve()
    }
}

/// The settings of every command that depends on the devices.
#[derive(Default, Args)]
pub(crate) struct DeviceOptions {
    /// auto, cpu, gpu, npu, hybrid, split, a pair such as gpu+cpu, or devices such as HTP0,HTP1 [default: auto]
    #[arg(short, long, env = "SNAPSERVE_COMPUTE", value_name = "DEVICE")]
    pub compute: Option<String>,
    /// ggml-rpc servers whose devices may be used
    #[arg(long, env = "SNAPSERVE_RPC", value_name = "HOST:PORT", value_delimiter = ',')]
    pub rpc: Option<Vec<String>>,
}

impl DeviceOptions {
    pub(crate) fn resolve(self, store: StoreOptions) -> Result<Config, ConfigError> {
        Options {
            store,
            engine: EngineOptions { device: self, ..EngineOptions::default() },
            ..Options::default()
        }
        .resolve()
    }
}

/// The settings of speculative decoding.
#[derive(Default, Args)]
pub(crate) struct DraftOptions {
    /// Speculative decoding: auto, none, or any of draft-simple, draft-eagle3, draft-mtp, ngram-simple,
    /// ngram-map-k, ngram-map-k4v, ngram-mod and ngram-cache, with commas [default: auto]
    #[arg(long, env = "SNAPSERVE_SPEC_TYPE", value_name = "TYPE")]
    pub spec_type: Option<String>,
    /// The model that drafts: org/repo[:QUANT], a .gguf file or a folder; it is pulled if missing
    #[arg(long, env = "SNAPSERVE_DRAFT_MODEL", value_name = "MODEL")]
    pub draft_model: Option<String>,
    /// The most tokens in a draft, up to 31 [default: 15, or 3 from an EAGLE3 or MTP head]
    #[arg(long, env = "SNAPSERVE_DRAFT_TOKENS", value_name = "N")]
    pub draft_tokens: Option<usize>,
    /// A draft with fewer tokens is not made [default: 0]
    #[arg(long, env = "SNAPSERVE_DRAFT_MIN", value_name = "N")]
    pub draft_min: Option<usize>,
    /// A draft ends before a token that is less likely than this [default: 0]
    #[arg(long, env = "SNAPSERVE_DRAFT_P_MIN", value_name = "X")]
    pub draft_p_min: Option<f32>,
}

/// The settings of every command that runs a model.
#[derive(Default, Args)]
pub(crate) struct EngineOptions {
    #[command(flatten)]
    pub device: DeviceOptions,
    /// The layers that accelerators get; -1 is all, and 0 means the CPU [default: -1]
    #[arg(short, long, env = "SNAPSERVE_NGL", value_name = "N", allow_negative_numbers = true)]
    pub ngl: Option<i32>,
    #[command(flatten)]
    pub draft: DraftOptions,
    /// The tokens that one request may use [default: the model's own, cut to what fits in memory]
    #[arg(long, env = "SNAPSERVE_NCTX", value_name = "N")]
    pub nctx: Option<usize>,
    /// CPU threads [default: the performance cores, within the cgroup's limit]
    #[arg(long, env = "SNAPSERVE_THREADS", value_name = "N")]
    pub threads: Option<usize>,
    /// Our CPU kernels: auto (those that beat ggml's here), off, or all with avx512, avx-vnni, avx2 or neon [default: auto]
    #[arg(long, env = "SNAPSERVE_KERNELS", value_name = "CHOICE")]
    pub kernels: Option<String>,
    /// How a GGUF model's keys and values are kept: f16, or q8_0 in about half the memory [default: f16]
    #[arg(long, env = "SNAPSERVE_CACHE_TYPE", value_name = "TYPE")]
    pub cache_type: Option<String>,
    /// The memory that all loaded models together may use, such as 6GiB [default: 75% of memory]
    #[arg(long, env = "SNAPSERVE_MEMORY_BUDGET", value_name = "SIZE")]
    pub memory_budget: Option<ByteSize>,
    /// The memory in which a model keeps prompts that have left its context [default: up to an eighth of the budget]
    #[arg(long, env = "SNAPSERVE_CACHE_MEMORY", value_name = "SIZE")]
    pub cache_memory: Option<ByteSize>,
    /// The disk space in which reused prompts outlast an unload or a restart; 0 keeps them off the disk [default: 4GiB]
    #[arg(long, env = "SNAPSERVE_CACHE_DISK", value_name = "SIZE")]
    pub cache_disk: Option<ByteSize>,
}

/// The settings that say who may use a server.
#[derive(Default, Args)]
pub(crate) struct AccessOptions {
    /// A key that requests must carry. Repeat it, or separate keys by commas [default: none is needed]
    #[arg(
        long,
        env = "SNAPSERVE_API_KEY",
        hide_env_values = true,
        value_name = "KEY",
        value_delimiter = ','
    )]
    pub api_key: Option<Vec<String>>,
    /// A key that may also run benchmarks and have models downloaded
    #[arg(
        long,
        env = "SNAPSERVE_ADMIN_KEY",
        hide_env_values = true,
        value_name = "KEY",
        value_delimiter = ','
    )]
    pub admin_key: Option<Vec<String>>,
    /// Give /metrics without a key
    #[arg(long, env = "SNAPSERVE_PUBLIC_METRICS", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub public_metrics: Option<bool>,
    /// The web origins whose pages may call the server, such as http://localhost:3000; * is any [default: none]
    #[arg(long, env = "SNAPSERVE_ORIGINS", value_name = "ORIGIN", value_delimiter = ',')]
    pub origins: Option<Vec<String>>,
    /// The names that the server may be called by, besides localhost; * is any [default: on loopback none, else any]
    #[arg(long, env = "SNAPSERVE_ALLOWED_HOSTS", value_name = "HOST", value_delimiter = ',')]
    pub allowed_hosts: Option<Vec<String>>,
    /// Serve over TLS [default: if --certfile or --keyfile is given]
    #[arg(long, env = "SNAPSERVE_HTTPS", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub https: Option<bool>,
    /// The certificate and its chain, in PEM [default: cert.pem]
    #[arg(long, env = "SNAPSERVE_CERTFILE", value_name = "FILE")]
    pub certfile: Option<PathBuf>,
    /// Its private key, in PEM [default: key.pem]
    #[arg(long, env = "SNAPSERVE_KEYFILE", value_name = "FILE")]
    pub keyfile: Option<PathBuf>,
}

#[derive(Default, Args)]
pub(crate) struct Options {
    /// Models to fetch and load at start: org/repo[:QUANT], a .gguf file or a folder
    #[arg(env = "SNAPSERVE_MODELS", value_name = "MODEL", value_delimiter = ',')]
    pub models: Option<Vec<String>>,
    /// The address and port to listen on [default: 127.0.0.1:18181]
    #[arg(long, env = "SNAPSERVE_HOST", value_name = "ADDRESS:PORT")]
    pub host: Option<String>,
    #[command(flatten)]
    pub access: AccessOptions,
    #[command(flatten)]
    pub store: StoreOptions,
    #[command(flatten)]
    pub engine: EngineOptions,
    /// --compute for one model. Repeat it, or separate models by semicolons
    #[arg(long, env = "SNAPSERVE_MODEL_COMPUTE", value_name = "ID=DEVICE", value_delimiter = ';', value_parser = for_model::<String>)]
    pub model_compute: Option<Vec<(String, String)>>,
    /// --ngl for one model
    #[arg(long, env = "SNAPSERVE_MODEL_NGL", value_name = "ID=N", value_delimiter = ';', value_parser = for_model::<i32>)]
    pub model_ngl: Option<Vec<(String, i32)>>,
    /// --nctx for one model
    #[arg(long, env = "SNAPSERVE_MODEL_NCTX", value_name = "ID=N", value_delimiter = ';', value_parser = for_model::<usize>)]
    pub model_nctx: Option<Vec<(String, usize)>>,
    /// Where images and sounds are encoded: cpu, gpu, npu or one device [default: cpu]
    #[arg(long, env = "SNAPSERVE_ENCODER_COMPUTE", value_name = "DEVICE")]
    pub encoder_compute: Option<String>,
    /// An image with more pixels is scaled down before it is encoded [default: 1048576]
    #[arg(long, env = "SNAPSERVE_IMAGE_PIXELS", value_name = "N")]
    pub image_pixels: Option<usize>,
    /// The hosts that a request's images and sounds may be fetched from; * is any [default: none]
    #[arg(long, env = "SNAPSERVE_MEDIA_HOSTS", value_name = "HOST", value_delimiter = ',')]
    pub media_hosts: Option<Vec<String>>,
    /// The requests that one model runs at once [default: 8]
    #[arg(long, env = "SNAPSERVE_PARALLEL", value_name = "N")]
    pub parallel: Option<usize>,
    /// The requests that may wait; one more gets a 429 [default: 256]
    #[arg(long, env = "SNAPSERVE_MAX_QUEUE", value_name = "N")]
    pub max_queue: Option<usize>,
    /// The connections that may be open; one more gets a 503 [default: 256 more than --max-queue]
    #[arg(long, env = "SNAPSERVE_MAX_CONNECTIONS", value_name = "N")]
    pub max_connections: Option<usize>,
    /// How long a client may take over its request, or leave its reply unread [default: 60]
    #[arg(long, env = "SNAPSERVE_CLIENT_TIMEOUT", value_name = "SECONDS")]
    pub client_timeout: Option<u32>,
    /// How long an engine may take over one step before it is replaced; 0 is for ever [default: 300]
    #[arg(long, env = "SNAPSERVE_STEP_TIMEOUT", value_name = "SECONDS")]
    pub step_timeout: Option<u32>,
    /// How long requests get to finish when the server is told to stop [default: 5]
    #[arg(long, env = "SNAPSERVE_DRAIN_TIMEOUT", value_name = "SECONDS")]
    pub drain_timeout: Option<u32>,
    /// How long an idle model stays loaded; -1 is for ever [default: 300]
    #[arg(long, env = "SNAPSERVE_KEEPALIVE", value_name = "SECONDS", allow_negative_numbers = true)]
    pub keepalive: Option<i32>,
    /// Let a request download a model that is not stored
    #[arg(long, env = "SNAPSERVE_AUTO_PULL", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub auto_pull: Option<bool>,
    /// How long a stream may be silent before it is sent a comment; 0 sends none [default: 10]
    #[arg(long, env = "SNAPSERVE_PING_INTERVAL", value_name = "SECONDS")]
    pub ping_interval: Option<u32>,
    /// The program that child processes run, such as a wrapper for an emulator [default: this one]
    #[arg(long, env = "SNAPSERVE_WORKER_PROGRAM", value_name = "FILE")]
    pub worker_program: Option<PathBuf>,
    /// What the name of every metric begins with; vllm: suits vLLM's dashboards [default: snapserve_]
    #[arg(long, env = "SNAPSERVE_METRICS_PREFIX", value_name = "TEXT")]
    pub metrics_prefix: Option<String>,
    /// The log's format: text or json [default: text]
    #[arg(long, env = "SNAPSERVE_LOG_FORMAT", value_name = "FORMAT")]
    pub log_format: Option<String>,
    /// Where Linux's sysfs is, for temperatures and energy [default: /sys]
    #[arg(long, env = "SNAPSERVE_SYSFS", value_name = "DIR")]
    pub sysfs: Option<PathBuf>,
}

pub(super) fn for_model<T: FromStr<Err: Display>>(text: &str) -> Result<(String, T), String> {
    let (id, value) = text.rsplit_once('=').ok_or("it needs a model's id, then `=`, then the value")?;
    Ok((id.trim().into(), value.trim().parse().map_err(|error: T::Err| error.to_string())?))
}

impl Options {
    /// Lays these options over the file that they name, and that over the defaults.
    pub(crate) fn resolve(self) -> Result<Config, ConfigError> {
        let mut config = Config::default();
        if let Some(path) = &self.store.config {
            let file = Self::read(path).map_err(|cause| ConfigError::File { path: path.clone(), cause })?;
            file.apply(&mut config);
        }
        self.apply(&mut config);
        config.validate()?;
        Ok(config)
    }

    fn apply(self, config: &mut Config) {
        fn set<T>(setting: &mut T, value: Option<T>) {
            if let Some(value) = value {
                *setting = value;
            }
        }
        fn add<T>(setting: &mut BTreeMap<String, T>, values: Option<Vec<(String, T)>>) {
            setting.extend(values.into_iter().flatten().map(|(id, value)| (id.to_lowercase(), value)));
        }
        let seconds = |seconds: u32| Duration::from_secs(seconds.into());
        set(&mut config.models, self.models);
        set(&mut config.host, self.host);
        let trimmed = |list: Option<Vec<String>>| Some(list?.iter().map(|item| item.trim().into()).collect());
        set(&mut config.api_keys, trimmed(self.access.api_key));
        set(&mut config.admin_keys, trimmed(self.access.admin_key));
        set(&mut config.public_metrics, self.access.public_metrics);
        set(&mut config.origins, trimmed(self.access.origins));
        set(&mut config.allowed_hosts, trimmed(self.access.allowed_hosts));
        let has_file = self.access.certfile.is_some() || self.access.keyfile.is_some();
        set(&mut config.https, self.access.https.or(has_file.then_some(true)));
        set(&mut config.certfile, self.access.certfile);
        set(&mut config.keyfile, self.access.keyfile);
        set(&mut config.max_connections, self.max_connections.map(Some));
        set(&mut config.client_timeout, self.client_timeout.map(seconds));
        set(&mut config.step_timeout, self.step_timeout.map(|time| (time > 0).then(|| seconds(time))));
        set(&mut config.drain_timeout, self.drain_timeout.map(seconds));
        set(&mut config.data_dir, self.store.data_dir);
        set(&mut config.chipset, self.store.chipset.map(Some));
        set(&mut config.nctx, self.engine.nctx.map(Some));
        set(&mut config.compute, self.engine.device.compute);
        set(&mut config.rpc, self.engine.device.rpc);
        set(&mut config.ngl, self.engine.ngl.map(Some));
        set(&mut config.spec_type, self.engine.draft.spec_type);
        set(&mut config.draft_model, self.engine.draft.draft_model.map(Some));
        set(&mut config.draft_tokens, self.engine.draft.draft_tokens);
        set(&mut config.draft_min, self.engine.draft.draft_min);
        set(&mut config.draft_p_min, self.engine.draft.draft_p_min);
        set(&mut config.cache_memory, self.engine.cache_memory.map(|size| Some(size.as_u64())));
        set(&mut config.cache_disk, self.engine.cache_disk.map(|size| size.as_u64()));
        add(&mut config.model_compute, self.model_compute);
        add(&mut config.model_ngl, self.model_ngl);
        add(&mut config.model_nctx, self.model_nctx);
        set(&mut config.threads, self.engine.threads.map(Some));
        set(&mut config.kernels, self.engine.kernels);
        set(&mut config.cache_type, self.engine.cache_type);
        set(&mut config.memory_budget, self.engine.memory_budget.map(|size| Some(size.as_u64())));
        set(&mut config.encoder_compute, self.encoder_compute);
        set(&mut config.image_pixels, self.image_pixels);
        set(&mut config.media_hosts, self.media_hosts);
        set(&mut config.parallel, self.parallel);
        set(&mut config.max_queue, self.max_queue);
        set(&mut config.keepalive, self.keepalive.map(|time| time.try_into().ok().map(seconds)));
        set(&mut config.worker_program, self.worker_program.map(Some));
        set(&mut config.metrics_prefix, self.metrics_prefix);
        set(&mut config.log_format, self.log_format);
        set(&mut config.sysfs, self.sysfs);
        set(&mut config.auto_pull, self.auto_pull);
        set(&mut config.ping_interval, self.ping_interval.map(|time| (time > 0).then(|| seconds(time))));
    }
}
