//! A QAIRT bundle: context binaries compiled for an NPU, with `genie_config.json` and a tokenizer.

mod files;
mod graphs;
mod vision;

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use self::{files::METADATA, graphs::Graphs};
pub(crate) use self::{
    files::read_json,
    vision::{FixedInput, ImageFormat, PixelLayout, Vision},
};
use super::{Defaults, StoreError, error::At, folder::children};
use crate::shared::job::Token;

pub(crate) const CONFIG: &str = "genie_config.json";
pub(crate) const TOKENIZER: &str = "tokenizer.json";
/// The folders of an export that have files which are needed to run it.
pub(crate) const SUBFOLDERS: [&str; 2] = ["sample_inputs", "forecast-prefix"];

/// The quantisation of a bundle that came without one.
pub(crate) const QUANT: &str = "QAIRT";

/// The type of a dialog that drafts for itself, and the key of its settings.
pub(crate) const SELF_SPECULATIVE: &str = "ssd-q1";

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Context {
    size: usize,
    n_vocab: u32,
    bos_token: Option<Token>,
    eos_token: EndTokens,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected `eos-token` to be a token id or a list of them")]
enum EndTokens {
    One(Token),
    Many(Vec<Token>),
}

/// How a self-speculative (SSD) bundle drafts.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Forecast {
    /// The cells that a trained prefix takes, before any prompt.
    forecast_prefix: u16,
    /// How many tokens are tried at each place of a draft.
    branches: Vec<u8>,
}

impl Forecast {
    /// A step has a tree of drafted tokens, and after each of them a forecast for every level of the next tree.
    fn cells(&self) -> usize {
        let grow = |below: usize, &count: &u8| below.saturating_mul(count.into()).saturating_add(1);
        let tree = self.branches.iter().rev().fold(1, grow);
        usize::from(self.forecast_prefix).saturating_add(tree.saturating_mul(self.branches.len() + 1))
    }
}

pub(crate) struct Bundle {
    pub dir: PathBuf,
    /// Genie's configuration, with absolute paths.
    pub dialog: Value,
    /// Null for a bundle that has none.
    pub metadata: Value,
    pub graphs: Graphs,
    /// If it has an image encoder: that, or why it cannot be used.
    pub vision: Option<Result<Vision, String>>,
    binaries: Vec<PathBuf>,
    context: Context,
    /// The cells of the context that a sequence cannot use.
    reserved: usize,
}

impl Bundle {
    /// Reads a `genie_config.json`, and checks what Genie would refuse without saying why.
    pub(crate) fn open(config: &Path) -> Result<Self, StoreError> {
        let dir = config.parent().unwrap_or(config).to_owned();
        let mut dialog = read_json(config)?.get("dialog").cloned().unwrap_or_default();
        let mut reserved = 0;
        if dialog["type"] == SELF_SPECULATIVE {
            reserved = Forecast::deserialize(&dialog[SELF_SPECULATIVE]).at(config)?.cells();
            files::locate(&dir, "kv-cache.primary.qnn-htp")?;
            dialog[SELF_SPECULATIVE]["forecast-prefix-name"] = json!(dir.to_string_lossy());
        } else if dialog["type"] != "basic" {
            let kind = &dialog["type"];
            return Err(format!("a dialog must be of type \"basic\" or \"{SELF_SPECULATIVE}\", not {kind}"))
                .at(config);
        }
        let context = Context::deserialize(&dialog["context"])
            .map_err(|error| format!("dialog.context: {error}"))
            .at(config)?;
        let binaries = files::make_absolute(&mut dialog, &dir)?;
        if binaries.is_empty() {
            return Err("it names no context binaries").at(config);
        }
        let graphs = Graphs::read(&binaries);
        // Genie refuses a prompt that leaves no room for one more prefill step, and some versions never
        // recover from a reply that has grown into that room.
        let reserved = graphs.prefill_width.saturating_add(reserved);
        if context.size.saturating_sub(reserved) < 2 {
            let size = context.size;
            return Err(format!("a context of {size} leaves no room beside the {reserved} that Genie needs"))
                .at(config);
        }
        let metadata = metadata(&dir);
        let vision =
            sees(&metadata).then(|| Vision::read(&dir, &metadata).map_err(|error| error.to_string()));
        Ok(Self { dir, dialog, metadata, graphs, vision, binaries, context, reserved })
    }

    /// Names its binaries, for an error of Genie's, which does not say which of them it was reading.
    pub(crate) fn binaries(&self) -> String {
        Vec::from_iter(self.binaries.iter().map(|path| path.display().to_string())).join(", ")
    }

    /// The context that it was compiled for.
    pub(crate) fn size(&self) -> usize {
        self.context.size
    }

    /// The most tokens that a sequence can have on the NPU.
    pub(crate) fn context(&self) -> usize {
        self.context.size - self.reserved
    }

    pub(crate) fn vocabulary_size(&self) -> u32 {
        self.context.n_vocab
    }

    pub(crate) fn bytes(&self) -> u64 {
        size_of_folder(&self.dir)
    }

    pub(crate) fn defaults(&self) -> Defaults {
        Defaults::of_dialog(&self.dialog)
    }

    /// The token that Qualcomm's runtimes put before every prompt, whatever the tokenizer says.
    pub(crate) fn bos(&self) -> Option<Token> {
        self.context.bos_token.filter(|&token| token >= 0)
    }

    pub(crate) fn end_tokens(&self) -> &[Token] {
        match &self.context.eos_token {
            EndTokens::One(token) => std::slice::from_ref(token),
            EndTokens::Many(tokens) => tokens,
        }
    }

    /// Its image encoder, if it has one that can be used.
    pub(crate) fn usable_vision(&self) -> Option<&Vision> {
        self.vision.as_ref()?.as_ref().ok()
    }
}

/// Whether the bundle with this configuration has an image encoder.
pub(crate) fn has_vision(config: &Path) -> bool {
    config.parent().is_some_and(|dir| sees(&metadata(dir)))
}

fn metadata(dir: &Path) -> Value {
    read_json(&dir.join(METADATA)).unwrap_or_default()
}

fn sees(metadata: &Value) -> bool {
    metadata["genie"]["supports_vision"] == true
}

pub(crate) fn size_of_folder(dir: &Path) -> u64 {
    children(dir)
        .iter()
        .filter_map(|(_, path)| path.metadata().ok())
        .filter(|file| file.is_file())
        .map(|file| file.len())
        .sum()
}
