//! A QAIRT bundle: context binaries compiled for an NPU, with `genie_config.json` and a tokenizer.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::bytes::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Defaults, StoreError, error::At, folder::children, variant::base_name};
use crate::shared::{job::Token, text_file};

pub(crate) const CONFIG: &str = "genie_config.json";

/// The quantisation of a bundle that came without one.
pub(crate) const QUANT: &str = "QAIRT";

/// The files that a dialog's configuration names, besides its context binaries.
const FILES: [&str; 3] = ["/tokenizer/path", "/engine/backend/extensions", "/embedding/lut-path"];
const BINARIES: &str = "/engine/model/binary/ctx-bins";
/// AI Hub's, for a bundle that does not say.
const USUAL_PREFILL_WIDTH: usize = 128;
/// A context binary names its graphs within this many bytes of its start.
const HEADER_BYTES: u64 = 1 << 20;

static GRAPH_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)(?:\b|_)ar([0-9]{1,4})_c(?:l[0-9]|tx)").expect("the pattern is valid")
});

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Context {
    size: usize,
    n_vocab: u32,
    eos_token: EndTokens,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected `eos-token` to be a token id or a list of them")]
enum EndTokens {
    One(Token),
    Many(Vec<Token>),
}

pub(crate) struct Bundle {
    pub dir: PathBuf,
    /// Its paths are absolute, since Genie is given only the text.
    dialog: Value,
    binaries: Vec<PathBuf>,
    context: Context,
    prefill_width: usize,
}

impl Bundle {
    /// Reads a `genie_config.json`, and checks what Genie would refuse without saying why.
    pub(crate) fn open(config: &Path) -> Result<Self, StoreError> {
        let dir = config.parent().unwrap_or(config).to_owned();
        let mut dialog = text_file::read(config)
            .at(config)?
            .parse::<Value>()
            .at(config)?
            .get("dialog")
            .cloned()
            .unwrap_or_default();
        if dialog["type"] != "basic" {
            return Err(format!("only dialogs of type \"basic\" are supported, not {}", dialog["type"]))
                .at(config);
        }
        let context = Context::deserialize(&dialog["context"])
            .map_err(|error| format!("dialog.context: {error}"))
            .at(config)?;

        // Bundles are flat, though a configuration may still have the folders of its export.
        let locate = |name: &mut Value| {
            let path = dir.join(base_name(name.as_str().unwrap_or_default()));
            *name = json!(path.to_string_lossy());
            if path.is_file() {
                Ok(path)
            } else {
                Err(format!("{CONFIG} names this file, and it is missing")).at(&path)
            }
        };
        for pointer in FILES {
            dialog.pointer_mut(pointer).filter(|name| **name != "").map(locate).transpose()?;
        }
        let names = dialog.pointer_mut(BINARIES).and_then(Value::as_array_mut).into_iter().flatten();
        let binaries = names.map(locate).collect::<Result<Vec<_>, _>>()?;
        if binaries.is_empty() {
            return Err("it names no context binaries").at(config);
        }
        let prefill_width =
            binaries.iter().filter_map(|path| widest_graph(path)).max().unwrap_or(USUAL_PREFILL_WIDTH);
        if context.size < prefill_width + 2 {
            return Err(format!(
                "a context of {} leaves no room beside a prefill of {prefill_width}",
                context.size
            ))
            .at(config);
        }
        Ok(Self { dir, dialog, binaries, context, prefill_width })
    }

    /// Names its binaries, for an error of Genie's, which does not say which of them it was reading.
    pub(crate) fn binaries(&self) -> String {
        Vec::from_iter(self.binaries.iter().map(|path| path.display().to_string())).join(", ")
    }

    /// The context that it was compiled for.
    pub(crate) fn size(&self) -> usize {
        self.context.size
    }

    /// The context that can be used. Genie refuses a prompt that leaves no room for one more
    /// prefill step, and some versions never recover from a reply that has grown into that room.
    pub(crate) fn vocabulary_size(&self) -> u32 {
        self.context.n_vocab
    }

    pub(crate) fn context(&self) -> usize {
        self.context.size - self.prefill_width
    }

    pub(crate) fn bytes(&self) -> u64 {
        size_of_folder(&self.dir)
    }

    pub(crate) fn defaults(&self) -> Defaults {
        Defaults::of_dialog(&self.dialog)
    }

    pub(crate) fn end_tokens(&self) -> &[Token] {
        match &self.context.eos_token {
            EndTokens::One(token) => std::slice::from_ref(token),
            EndTokens::Many(tokens) => tokens,
        }
    }

    /// The configuration for a dialog that adds no BOS, as the prompt has one already, that ends
    /// only at `end_token`, and that leaves sampling to the callback named `sampler`.
    pub(crate) fn dialog_config(&self, sampler: &str, end_token: Token) -> String {
        let mut dialog = self.dialog.clone();
        dialog["context"]["bos-token"] = json!(-1);
        dialog["context"]["eos-token"] = json!(end_token);
        dialog["sampler"] = json!({"version": 1, "type": "custom", "callback-name": sampler});
        for (object, key) in [("", "stop-sequence"), ("/context", "eot-token"), ("/context", "grammar")] {
            dialog.pointer_mut(object).and_then(Value::as_object_mut).map(|object| object.remove(key));
        }
        json!({"dialog": dialog}).to_string()
    }
}

pub(crate) fn size_of_folder(dir: &Path) -> u64 {
    children(dir)
        .iter()
        .filter_map(|(_, path)| path.metadata().ok())
        .filter(|file| file.is_file())
        .map(|file| file.len())
        .sum()
}

/// The most tokens that a graph in this binary takes at once: the `128` of `ar128_cl4096`.
fn widest_graph(binary: &Path) -> Option<usize> {
    let mut text = format!("{} ", binary.file_name()?.display()).into_bytes();
    File::open(binary).ok()?.take(HEADER_BYTES).read_to_end(&mut text).ok()?;
    GRAPH_NAME.captures_iter(&text).filter_map(|found| str::from_utf8(&found[1]).ok()?.parse().ok()).max()
}
