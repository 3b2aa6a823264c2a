//! Turns a bundle's configurations into those that Genie is given.
//!
//! Some of Genie's interfaces take only text, in which a client's `<|im_end|>` would become a control
//! token. So Genie gets a tokenizer whose words are the numbers of the tokens, and prompts in those words.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Map, Value, json};
use tempfile::TempDir;

use crate::{
    shared::{
        device::PowerMode,
        job::Token,
        store::{
            Bundle, StoreError,
            bundle::{SELF_SPECULATIVE, Vision, read_json},
            error::At,
        },
    },
    worker::genie::SAMPLER,
};

/// Where a configuration names the file of its backend's settings, and where that has the power mode.
const BACKEND_FILE: &str = "/engine/backend/extensions";
const POWER_MODE: &str = "/devices/0/cores/0/perf_profile";

/// The text that Genie's tokenizer turns into these tokens.
pub(super) fn spell(tokens: &[Token]) -> String {
    Vec::from_iter(tokens.iter().map(Token::to_string)).join(" ")
}

/// It holds files that the configurations name, and must last until Genie has loaded the bundle.
pub(super) struct Configs {
    dialog: Value,
    tokenizer: PathBuf,
    dir: TempDir,
}

impl Configs {
    /// The model is to add no token, to leave sampling to our callback, and to stop only at `end_token`.
    pub(super) fn new(bundle: &Bundle, end_token: Token, work_dir: &Path) -> Result<Self, StoreError> {
        let dir = TempDir::new_in(work_dir).at(work_dir)?;
        let tokenizer = dir.path().join("numbers.json");
        let numbers = Map::from_iter((0..bundle.vocabulary_size()).map(|id| (id.to_string(), id.into())));
        let model = json!({"type": "WordLevel", "vocab": numbers, "unk_token": "0"});
        let file = json!({"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "WhitespaceSplit"}, "model": model});
        fs::write(&tokenizer, file.to_string()).at(&tokenizer)?;

        let mut dialog = bundle.dialog.clone();
        dialog["max-num-tokens"] = json!(bundle.size());
        dialog["context"]["bos-token"] = json!(-1);
        dialog["context"]["eos-token"] = json!(end_token);
        dialog["sampler"] = json!({"version": 1, "type": "custom", "callback-name": SAMPLER});
        dialog["tokenizer"] = json!({"version": 1, "path": tokenizer.to_string_lossy()});
        for (object, key) in [("", "stop-sequence"), ("/context", "eot-token"), ("/context", "grammar")] {
            remove(&mut dialog, object, key);
        }
        // AI Hub turns this on, and Genie's threads then spin for as long as the model is loaded.
        replace(&mut dialog, "/engine/backend/QnnHtp/poll", json!(false));
        // A Gemma that was exported for GenieX has a key of its own for what Genie takes as a list.
        if let Some(Value::Object(mut local)) =
            remove(&mut dialog, "/engine/model", "local-positional-encoding")
        {
            local.insert("prefix".into(), json!("swa_"));
            let global = &mut dialog["engine"]["model"]["positional-encoding"];
            *global = json!([global.take(), local]);
        }
        Ok(Self { dialog, tokenizer, dir })
    }

    /// Has a self-speculative bundle run as a plain one, which gives the same replies.
    pub(super) fn drop_speculation(&mut self) {
        self.dialog["type"] = json!("basic");
        remove(&mut self.dialog, "", SELF_SPECULATIVE);
    }

    /// The mode that the bundle's files choose. Genie's own call for it does not give that.
    pub(super) fn own_power_mode(&self) -> PowerMode {
        let stated = || {
            let settings = read_json(self.dialog.pointer(BACKEND_FILE)?.as_str()?.as_ref()).ok()?;
            settings.pointer(POWER_MODE)?.as_str()?.parse().ok()
        };
        stated().unwrap_or(PowerMode::Burst)
    }

    pub(super) fn for_dialog(&self) -> String {
        json!({"dialog": self.dialog}).to_string()
    }

    /// Those of the image encoder, the text encoder and the generator.
    pub(super) fn for_pipeline(
        &self,
        vision: &Vision,
        mode: Option<PowerMode>,
    ) -> Result<[String; 3], StoreError> {
        let mut image_encoder = vision.image_encoder.clone();
        let mut text_encoder = vision.text_encoder.clone();
        let mut generator = self.dialog.clone();
        replace(&mut text_encoder, "/tokenizer/path", json!(self.tokenizer.to_string_lossy()));
        if let Some(mode) = mode {
            self.set_power_mode(&mut image_encoder, mode, "encoder.json")?;
            self.set_power_mode(&mut generator, mode, "generator.json")?;
        }
        let nodes =
            [("image-encoder", image_encoder), ("text-encoder", text_encoder), ("text-generator", generator)];
        Ok(nodes.map(|(kind, config)| json!({kind: config}).to_string()))
    }

    /// A pipeline has no call for this. So the node gets a changed copy of the backend's settings, under `name`.
    fn set_power_mode(&self, node: &mut Value, mode: PowerMode, name: &str) -> Result<(), StoreError> {
        let Some(own) = node.pointer(BACKEND_FILE).and_then(Value::as_str).map(Path::new) else {
            return Ok(());
        };
        let mut settings = read_json(own)?;
        replace(&mut settings, POWER_MODE, json!(mode.name()));
        let copy = self.dir.path().join(name);
        fs::write(&copy, settings.to_string()).at(&copy)?;
        replace(node, BACKEND_FILE, json!(copy.to_string_lossy()));
        Ok(())
    }
}

fn remove(config: &mut Value, object: &str, key: &str) -> Option<Value> {
    config.pointer_mut(object)?.as_object_mut()?.remove(key)
}

/// A value that the configuration lacks is not added.
fn replace(config: &mut Value, pointer: &str, value: Value) {
    if let Some(old) = config.pointer_mut(pointer) {
        *old = value;
    }
}
