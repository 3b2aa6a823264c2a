//! Declares every setting. A field's doc comment is also its flag's help.

use std::{collections::BTreeMap, ffi::OsString, path::PathBuf, time::Duration};

use clap::{ArgAction, Args, FromArgMatches, builder::BoolishValueParser};

use super::units::{Limit, bytes, seconds, unless_negative, unless_zero};
use crate::shared::os;

/// The headings of `--help`. A command other than `serve` takes some groups of settings and not others.
pub(crate) mod group {
    pub(crate) const SERVER: &str = "Server";
    pub(crate) const ACCESS: &str = "Access";
    pub(crate) const STORE: &str = "Store";
    pub(crate) const RESOURCES: &str = "Resources";
    /// A model may have its own value of any setting in this group.
    pub(crate) const MODEL: &str = "Running a model";
    /// A model may have its own value of any setting in this group.
    pub(crate) const SPECULATION: &str = "Speculative decoding";

    /// A model may have its own value of any setting in this group.
    pub(crate) const REQUESTS: &str = "Where a request sets none";

    /// The settings of a command that runs models for itself.
    pub(crate) const ENGINE: &[&str] = &[
        STORE,
        RESOURCES,
        SPECULATION,
        "compute",
        "ngl",
        "nctx",
        "threads",
        "kernels",
        "cache_type",
        "cache_memory",
        "power_mode",
        "sliding_window",
        "think",
        "chat_template",
    ];

    /// Every group, and the settings that are in none.
    pub(crate) const ALL: &[&str] = &[
        SERVER,
        ACCESS,
        STORE,
        RESOURCES,
        MODEL,
        SPECULATION,
        REQUESTS,
        "models",
        "model_compute",
        "model_ngl",
        "model_nctx",
    ];
}
use group::{ACCESS, MODEL, REQUESTS, RESOURCES, SERVER, SPECULATION, STORE};

/// Settings as text, by name.
pub(super) type Layer = BTreeMap<String, Vec<OsString>>;

/// Every setting of a [`Service`](crate::Service) or a [`Server`](crate::Server). Start from
/// [`Config::default`].
///
/// A time that a flag switches off with 0 or -1 is `None` here. The `Debug` form leaves out the keys.
#[derive(derive_more::Debug, Clone, PartialEq, Args)]
#[non_exhaustive]
pub struct Config {
    /// Models to fetch and load at start: `org/repo[:QUANT]`, a .gguf file or a folder.
    #[arg(value_name = "MODEL", value_delimiter = ',')]
    pub models: Vec<String>,

    /// The model that answers when a request names none, or a name that no model has.
    #[arg(long, help_heading = SERVER, value_name = "MODEL")]
    pub default_model: Option<String>,
    /// Another name for a model, such as `gpt-4o=org/repo`. It may have settings of its own.
    #[arg(id = "alias", long = "alias", help_heading = SERVER, value_name = "NAME=MODEL", list = ())]
    pub aliases: Vec<String>,
    /// The address and port to listen on.
    #[arg(long, help_heading = SERVER, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:18181")]
    pub host: String,
    /// The requests that may wait. One more gets a 429.
    #[arg(long, help_heading = SERVER, value_name = "N", default_value = "256")]
    pub max_queue: usize,
    /// The connections that may be open. One more gets a 503. The default is 256 more than --max-queue.
    #[arg(long, help_heading = SERVER, value_name = "N")]
    pub max_connections: Option<usize>,
    /// How long a client may take over its request, or leave its reply unread.
    #[arg(long, help_heading = SERVER, value_name = "TIME", value_parser = seconds, default_value = "60")]
    pub client_timeout: Duration,
    /// How long an engine may take over one step before it is replaced. 0 is for ever.
    #[arg(long, help_heading = SERVER, value_name = "TIME", value_parser = unless_zero, default_value = "300")]
    pub step_timeout: Limit,
    /// How long requests get to finish when the server is told to stop.
    #[arg(long, help_heading = SERVER, value_name = "TIME", value_parser = seconds, default_value = "5")]
    pub drain_timeout: Duration,
    /// How long an idle model stays loaded, in seconds or as in `24h`. -1 is for ever.
    #[arg(long, help_heading = SERVER, value_name = "TIME", default_value = "300")]
    #[arg(value_parser = unless_negative, allow_hyphen_values = true)]
    pub keepalive: Limit,
    /// How long a stream may be silent before it is sent a comment. 0 sends none.
    #[arg(long, help_heading = SERVER, value_name = "TIME", value_parser = unless_zero, default_value = "10")]
    pub ping_interval: Limit,
    /// Refuse a request that has a field which would be ignored, where by default it is served with a warning.
    #[arg(long, help_heading = SERVER, switch = ())]
    pub strict_fields: bool,
    /// The memory for stored responses, from which `previous_response_id` goes on. 0 stores none.
    #[arg(long, help_heading = SERVER, value_name = "SIZE", value_parser = bytes, default_value = "128MiB")]
    pub response_memory: u64,
    /// Let a request download a model that is not stored.
    #[arg(long, help_heading = SERVER, switch = ())]
    pub auto_pull: bool,
    /// The program that child processes run, such as a wrapper for an emulator. The default is this one.
    #[arg(long, help_heading = SERVER, value_name = "FILE")]
    pub worker_program: Option<PathBuf>,
    /// What the name of every metric begins with. `vllm:` suits vLLM's dashboards.
    #[arg(long, help_heading = SERVER, value_name = "TEXT", default_value = "snapserve_")]
    pub metrics_prefix: String,
    /// The log's format: text or json.
    #[arg(long, help_heading = SERVER, value_name = "FORMAT", default_value = "text")]
    pub log_format: String,
    /// Where Linux's sysfs is, for temperatures and energy.
    #[arg(long, help_heading = SERVER, value_name = "DIR", default_value = "/sys")]
    pub sysfs: PathBuf,

    /// A key that requests must carry. Repeat it, or separate keys by commas. By default none is needed.
    #[arg(id = "api_key", long = "api-key", help_heading = ACCESS, value_name = "KEY", list = ())]
    #[debug(skip)]
    pub api_keys: Vec<String>,
    /// A key that may also run benchmarks, and pull, load, unload and delete models.
    #[arg(id = "admin_key", long = "admin-key", help_heading = ACCESS, value_name = "KEY", list = ())]
    #[debug(skip)]
    pub admin_keys: Vec<String>,
    /// Give /metrics without a key.
    #[arg(long, help_heading = ACCESS, switch = ())]
    pub public_metrics: bool,
    /// The web origins whose pages may call the server, such as `http://localhost:3000` or
    /// `chrome-extension://*`. `*` is any.
    #[arg(long, help_heading = ACCESS, value_name = "ORIGIN", list = ())]
    pub origins: Vec<String>,
    /// The names that the server may be called by, besides localhost and addresses. `*` is any, which is
    /// the default beyond loopback.
    #[arg(long, help_heading = ACCESS, value_name = "HOST", list = ())]
    pub allowed_hosts: Vec<String>,
    /// The hosts that a request's images and sounds may be fetched from. `*` is any.
    #[arg(long, help_heading = ACCESS, value_name = "HOST", list = ())]
    pub media_hosts: Vec<String>,
    /// Serve over TLS. The flags --certfile and --keyfile imply it.
    #[arg(long, help_heading = ACCESS, switch = ())]
    pub https: bool,
    /// The certificate and its chain, in PEM.
    #[arg(long, help_heading = ACCESS, value_name = "FILE", default_value = "cert.pem")]
    pub certfile: PathBuf,
    /// The certificate's private key, in PEM.
    #[arg(long, help_heading = ACCESS, value_name = "FILE", default_value = "key.pem")]
    pub keyfile: PathBuf,

    /// Where models are stored.
    #[arg(long, help_heading = STORE, value_name = "DIR", default_value_os_t = default_data_dir())]
    pub data_dir: PathBuf,
    /// A folder whose GGUF files and bundles are served where they lie, each under its own name. May be repeated.
    #[arg(id = "models_dir", long = "models-dir", help_heading = STORE, value_name = "DIR")]
    pub models_dirs: Vec<PathBuf>,
    /// The chipset that AI Hub's bundles are pulled for, such as SM8750. The default is this machine's.
    #[arg(long, help_heading = STORE, value_name = "NAME")]
    pub chipset: Option<String>,
    /// The release of AI Hub's models that is pulled from, such as v0.65.0. The default is the latest.
    #[arg(long, help_heading = STORE, value_name = "VERSION")]
    pub aihub_release: Option<String>,

    /// The memory that all loaded models together may use, such as 6GiB. The default is 75% of memory.
    #[arg(long, help_heading = RESOURCES, value_name = "SIZE", value_parser = bytes)]
    pub memory_budget: Option<u64>,
    /// The disk space in which reused prompts outlast an unload or a restart. 0 keeps them off the disk.
    #[arg(long, help_heading = RESOURCES, value_name = "SIZE", value_parser = bytes, default_value = "4GiB")]
    pub cache_disk: u64,
    /// The disk space for copies of weights in the layout of the CPU's kernels, from which a model loads at once.
    /// 0 keeps none.
    #[arg(long, help_heading = RESOURCES, value_name = "SIZE", value_parser = bytes, default_value = "16GiB")]
    pub packed_disk: u64,
    /// ggml-rpc servers whose devices may be used.
    #[arg(long, help_heading = RESOURCES, value_name = "HOST:PORT", list = ())]
    pub rpc: Vec<String>,

    /// auto, cpu, gpu, npu, hybrid, split, a pair such as gpu+cpu, or devices such as HTP0,HTP1.
    #[arg(short, long, help_heading = MODEL, value_name = "DEVICE", default_value = "auto")]
    pub compute: String,
    /// The layers that accelerators get. 0 means the CPU, and -1, which is the default, is all.
    #[arg(short, long, help_heading = MODEL, value_name = "N", allow_negative_numbers = true)]
    pub ngl: Option<i32>,
    /// The tokens that one request may use. The default is the model's own, cut to what fits in memory.
    #[arg(long, help_heading = MODEL, value_name = "N")]
    pub nctx: Option<usize>,
    /// The requests that one model runs at once.
    #[arg(long, help_heading = MODEL, value_name = "N", default_value = "8")]
    pub parallel: usize,
    /// CPU threads. The default is one for each performance core, within the cgroup's limit.
    #[arg(long, help_heading = MODEL, value_name = "N")]
    pub threads: Option<usize>,
    /// Our CPU kernels: auto (with the CPU's best instruction set), off, or one of
    /// avx512, avx-vnni, avx2, i8mm, dotprod and neon.
    #[arg(long, help_heading = MODEL, value_name = "CHOICE", default_value = "auto")]
    pub kernels: String,
    /// How a GGUF model's keys and values are kept: f16, or q8_0 in about half the memory.
    #[arg(long, help_heading = MODEL, value_name = "TYPE", default_value = "f16")]
    pub cache_type: String,
    /// The memory in which a model keeps prompts that have left its context. The default is up to an
    /// eighth of the memory budget.
    #[arg(long, help_heading = MODEL, value_name = "SIZE", value_parser = bytes)]
    pub cache_memory: Option<u64>,
    /// The projector file with which a GGUF model takes images or audio. The default is the one beside the model.
    #[arg(id = "mmproj", long = "mmproj", help_heading = MODEL, value_name = "FILE")]
    pub projector: Option<PathBuf>,
    /// Where images and sounds are encoded: cpu, gpu, npu or one device.
    #[arg(long, visible_alias = "vit-compute", help_heading = MODEL, value_name = "DEVICE", default_value = "cpu")]
    pub encoder_compute: String,
    /// An image with more pixels is scaled down before it is encoded.
    #[arg(long, help_heading = MODEL, value_name = "N", default_value = "1048576")]
    pub image_pixels: usize,
    /// The NPU's clocks: low_power_saver, power_saver, high_power_saver, low_balanced, balanced,
    /// high_performance, sustained_high_performance or burst. The default is a bundle's own, or burst.
    #[arg(long, help_heading = MODEL, value_name = "MODE")]
    pub power_mode: Option<String>,
    /// Let a chat outgrow a QAIRT bundle's context. The model then no longer sees its oldest turns.
    #[arg(long, help_heading = MODEL, switch = ())]
    pub sliding_window: bool,
    /// Whether a model that can reason does so, unless a request says otherwise.
    #[arg(long, help_heading = MODEL, switch = (), default_value = "true")]
    pub think: bool,
    /// A file with a Jinja chat template, in place of the model's own.
    #[arg(long, help_heading = MODEL, value_name = "FILE")]
    pub chat_template: Option<PathBuf>,
    /// A LoRA adapter that requests may choose: `org/repo`, a PEFT folder or a .gguf file. It is pulled if missing.
    #[arg(id = "lora", long = "lora", help_heading = MODEL, value_name = "[NAME=]ADAPTER", list = ())]
    pub adapters: Vec<String>,

    /// The system message of a chat that has none.
    #[arg(long, help_heading = REQUESTS, value_name = "TEXT")]
    pub system_prompt: Option<String>,
    /// 0 is greedy. For this and the following, the default is the model's own.
    #[arg(long, help_heading = REQUESTS, value_name = "X")]
    pub temperature: Option<f32>,
    /// Sample from this many tokens; 0 is all.
    #[arg(long, help_heading = REQUESTS, value_name = "N")]
    pub top_k: Option<usize>,
    /// Sample from the likeliest tokens that together have this probability.
    #[arg(long, help_heading = REQUESTS, value_name = "X")]
    pub top_p: Option<f32>,
    /// Drop tokens below this share of the best one's probability.
    #[arg(long, help_heading = REQUESTS, value_name = "X")]
    pub min_p: Option<f32>,
    /// Lower the logit of every token that is already in the reply.
    #[arg(long, help_heading = REQUESTS, value_name = "X", allow_negative_numbers = true)]
    pub presence_penalty: Option<f32>,
    /// Lower a token's logit once for each time that it is in the reply.
    #[arg(long, help_heading = REQUESTS, value_name = "X", allow_negative_numbers = true)]
    pub frequency_penalty: Option<f32>,
    /// Scale down the logits of recent tokens; 1 leaves them.
    #[arg(long, help_heading = REQUESTS, value_name = "X")]
    pub repetition_penalty: Option<f32>,

    /// auto, none, or any of draft-simple, draft-eagle3, draft-mtp, ngram-simple, ngram-map-k,
    /// ngram-map-k4v, ngram-mod and ngram-cache, with commas.
    #[arg(long, help_heading = SPECULATION, value_name = "TYPE", default_value = "auto")]
    pub spec_type: String,
    /// The model that drafts: `org/repo[:QUANT]`, a .gguf file or a folder. It is pulled if missing.
    #[arg(long, help_heading = SPECULATION, value_name = "MODEL")]
    pub draft_model: Option<String>,
    /// The most tokens in a draft, up to 31. 0 means 15, or 3 from an EAGLE3 or MTP head.
    #[arg(long, help_heading = SPECULATION, value_name = "N", default_value = "0")]
    pub draft_tokens: usize,
    /// A draft with fewer tokens is not made.
    #[arg(long, help_heading = SPECULATION, value_name = "N", default_value = "0")]
    pub draft_min: usize,
    /// A draft ends before a token that is less likely than this.
    #[arg(long, help_heading = SPECULATION, value_name = "X", default_value = "0")]
    pub draft_p_min: f32,

    /// The models' own settings, by id in lower case.
    #[arg(skip)]
    pub(crate) model_tables: BTreeMap<String, Layer>,
}

impl Default for Config {
    fn default() -> Self {
        Self::from_arg_matches(&Self::command().get_matches_from([""])).expect("the defaults are valid")
    }
}

impl Config {
    /// A command that has every setting as an argument, and reads no variable.
    pub(super) fn command() -> clap::Command {
        Self::augment_args(clap::Command::new("snapserve"))
    }
}

/// Kinds of argument that several settings share. `#[arg(switch = ())]` calls the method of that name.
trait ArgKinds {
    /// A flag that is true when given alone, and also takes `=false`.
    fn switch(self, _: ()) -> Self;
    /// A flag that may be repeated, or take several items with commas.
    fn list(self, _: ()) -> Self;
}

impl ArgKinds for clap::Arg {
    fn switch(self, (): ()) -> Self {
        let arg = self.action(ArgAction::Set).value_name("BOOL").value_parser(BoolishValueParser::new());
        arg.num_args(0..=1).require_equals(true).default_missing_value("true").default_value("false")
    }

    fn list(self, (): ()) -> Self {
        self.value_delimiter(',').value_parser(|item: &str| Ok::<_, String>(item.trim().to_owned()))
    }
}

fn default_data_dir() -> PathBuf {
    os::cache_dir().join("snapserve")
}
