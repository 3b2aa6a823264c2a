//! geniex-bench's flags, and ours beside them.

use std::{ffi::OsString, path::PathBuf};

use clap::{ValueEnum, builder::RangedU64ValueParser};

use crate::{
    host::service::bench::{MAX_RUNS, MAX_TOKENS},
    shared::config::{Flags, TakesSettings, group},
};

#[derive(clap::Args)]
#[command(after_help = "Speculation is off unless --spec-type or --draft-model is given.")]
pub(in crate::cli) struct Bench {
    /// org/repo[:QUANT], a .gguf file or a folder; it is pulled if missing
    #[arg(short, long, required_unless_present = "matrix_file")]
    pub(super) model: Option<String>,
    /// The runtime that the model must be for [default: the model's]
    #[arg(long, value_parser = ["llama_cpp", "qairt"], ignore_case = true)]
    pub(super) plugin: Option<String>,
    /// As serve's --compute. Repeat it for a cell on each [default: auto]
    #[arg(long)]
    pub(super) device: Vec<String>,
    /// Devices by name, such as HTP0,HTP1, in place of --device
    #[arg(long, value_name = "NAME")]
    pub(super) device_id: Option<String>,
    /// The layers that accelerators get; -1 is all. Also -ngl
    #[arg(long, alias = "ngl", value_name = "N", allow_negative_numbers = true)]
    pub(super) n_gpu_layers: Option<i32>,
    /// The context; 0 is the model's own, cut to what fits in memory
    #[arg(short, long, value_name = "N", default_value_t = 0)]
    pub(super) ctx_size: usize,
    /// CPU threads; 0 is the performance cores. With commas, a cell for each
    #[arg(short, long, value_name = "N", value_delimiter = ',', value_parser = count(0, 512))]
    pub(super) threads: Vec<usize>,
    /// Tokens in the context before the prompt, not timed. With commas, a cell for each [default: 0]
    #[arg(short = 'd', long, value_name = "N", value_delimiter = ',', value_parser = count(0, MAX_TOKENS))]
    pub(super) n_depth: Vec<usize>,
    /// The requests in each run. With commas, a cell for each [default: 1]
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = count(1, 256))]
    pub(super) concurrency: Vec<usize>,
    /// The length of a prompt of random tokens [default: 512]
    #[arg(short = 'p', long, value_name = "N", value_parser = count(1, MAX_TOKENS))]
    pub(super) n_prompt: Option<usize>,
    /// The tokens to generate [default: 128]
    #[arg(short, long, value_name = "N", value_parser = count(1, MAX_TOKENS))]
    pub(super) n_gen: Option<usize>,
    /// The runs that count [default: 5]
    #[arg(short, long, value_name = "N", value_parser = count(1, 10 * MAX_RUNS))]
    pub(super) repetitions: Option<usize>,
    /// The runs before those [default: 1]
    #[arg(long, value_name = "N", value_parser = count(0, 10 * MAX_RUNS))]
    pub(super) warmup: Option<usize>,
    /// The same as --warmup 0
    #[arg(long)]
    pub(super) no_warmup: bool,
    /// Up to 2; 0 or less is greedy [default: 0]
    #[arg(long, value_name = "X", allow_negative_numbers = true, value_parser = temperature)]
    pub(super) temperature: Option<f32>,
    /// Of the random prompt and the sampler [default: 42]
    #[arg(long, value_name = "N")]
    pub(super) seed: Option<u64>,
    /// The longest wait before a run while the machine is hot [default: 60]
    #[arg(long, value_name = "SECONDS")]
    pub(super) cool_down: Option<u64>,
    /// Prompts in place of random tokens, with lines of --- between them. No template is applied
    #[arg(long, value_name = "FILE")]
    pub(super) prompt_file: Option<PathBuf>,
    /// Run once, let the reply end, and print it
    #[arg(long)]
    pub(super) accuracy: bool,
    /// Report the prompt's logits, and no speed
    #[arg(long, conflicts_with_all = ["accuracy", "output_md", "n_depth", "concurrency"])]
    pub(super) logits: bool,
    /// Only those after its last token
    #[arg(long, requires = "logits")]
    pub(super) logits_last_only: bool,
    /// The highest of each row; 0 is all
    #[arg(long, value_name = "N", default_value_t = 20)]
    pub(super) logits_top_n: usize,
    /// Send the prompt as a chat, with the images and sounds. Either of them implies it
    #[arg(long)]
    pub(super) vlm: bool,
    /// An image. Repeat it for more
    #[arg(long, value_name = "FILE")]
    pub(super) image: Vec<PathBuf>,
    /// A sound. Repeat it for more
    #[arg(long, value_name = "FILE")]
    pub(super) audio: Vec<PathBuf>,
    /// The projector [default: the one beside the model]
    #[arg(long, value_name = "FILE")]
    pub(super) mmproj_path: Option<PathBuf>,
    /// A bundle's own tokenizer.json, which is found without it
    #[arg(long, value_name = "FILE")]
    pub(super) tokenizer_path: Option<PathBuf>,
    /// The cell's name in lines and reports [default: cell]
    #[arg(long, value_name = "ID")]
    pub(super) cell_id: Option<String>,
    /// Cells, one a line, with tabs between: id, plugin, device, model, [tokenizer, mmproj, images, vlm]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["model", "device", "device_id", "cell_id"])]
    pub(super) matrix_file: Option<PathBuf>,
    /// Write the report, or of several cells an array of them
    #[arg(long, value_name = "FILE")]
    pub(super) output_json: Option<PathBuf>,
    /// Write each report, as DIR/ID.json
    #[arg(long, value_name = "DIR")]
    pub(super) output_json_dir: Option<PathBuf>,
    /// Write a table of the cells
    #[arg(long, value_name = "FILE")]
    pub(super) output_md: Option<PathBuf>,
    /// The hub that the model's id must be for
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub(super) hub: Hub,
    /// The same as --data-dir
    #[arg(long, value_name = "DIR")]
    pub(super) mm_data_dir: Option<PathBuf>,
    #[command(flatten)]
    pub(super) settings: Flags<Self>,
}

impl TakesSettings for Bench {
    const SETTINGS: &[&str] =
        &[group::STORE, group::SPECULATION, "kernels", "cache_type", "memory_budget", "rpc", "sysfs"];
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub(super) enum Hub {
    #[default]
    Auto,
    Hf,
    Aihub,
}

fn count(least: usize, most: usize) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least as u64..=most as u64)
}

fn temperature(text: &str) -> Result<f32, &'static str> {
    let temperature = text.parse().ok().filter(|&temperature: &f32| temperature <= 2.0);
    temperature.map(|temperature| temperature.max(0.0)).ok_or("it takes a number up to 2")
}

/// Gives `bench` its `-ngl` with two dashes. With one, it would be read as `-n gl`.
pub(in crate::cli) fn spell_out(arguments: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut arguments = Vec::from_iter(arguments);
    if arguments.get(1).is_some_and(|command| command == "bench") {
        for word in arguments.iter_mut().filter(|word| *word == "-ngl") {
            *word = "--ngl".into();
        }
    }
    arguments
}
